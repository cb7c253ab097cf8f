"""Exports one model of `models.py` to ONNX: `python export_models.py NAME PATH`.

Runs in an interpreter that has PyTorch, transformers, timm, onnx and onnxruntime.
"""

import logging
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import torch
import transformers

BATCH = {0: "batch"}


class Wrapped(torch.nn.Module):
    """`call(model, *inputs)` as a module."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def export(module, path, inputs, outputs):
    """`inputs` maps names to an example and its dynamic axes, `outputs` names to their axes."""
    torch.onnx.export(
        module.eval(),
        tuple(example for example, _ in inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={name: axes for name, (_, axes) in inputs.items()} | outputs,
        opset_version=17,
        dynamo=False,
    )


def export_classifier(module, path):
    export(module, path, {"pixel_values": (torch.zeros(2, 3, 224, 224), BATCH)}, {"logits": BATCH})


def hub_classifier(name, path):
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    export_classifier(Wrapped(model, lambda model, x: model(x).logits), path)


def mobilenetv2(path):
    import timm

    export_classifier(timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True), path)


def whisper_encoder(path):
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    module = Wrapped(encoder, lambda model, x: model(x).last_hidden_state)
    inputs = {"input_features": (torch.zeros(2, 80, 3000), BATCH)}
    export(module, path, inputs, {"last_hidden_state": BATCH})


def distilbert(path):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    module = Wrapped(model, lambda model, ids, mask: model(ids, attention_mask=mask).logits)
    ids, tokens = torch.ones(2, 8, dtype=torch.int64), {0: "batch", 1: "length"}
    inputs = {"input_ids": (ids, tokens), "attention_mask": (ids.tril(6), tokens)}
    export(module, path, inputs, {"logits": BATCH})


def detr(path):
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    module = Wrapped(model, lambda model, x: model(x).to_tuple()[:2])
    inputs = {"pixel_values": (torch.zeros(2, 3, 320, 416), BATCH)}
    export(module, path, inputs, {"logits": BATCH, "boxes": BATCH})


def wav2vec2(path):
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    inputs = {"input_values": (torch.zeros(2, 8000), {0: "batch", 1: "samples"})}
    module = Wrapped(model, lambda model, x: model(x).logits)
    export(module, path, inputs, {"logits": {0: "batch", 1: "frames"}})


def decode(model, input_ids, attention_mask, position_ids, *past):
    cache = transformers.DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    logits = model(
        input_ids, attention_mask=attention_mask, position_ids=position_ids, past_key_values=cache
    ).logits
    return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def distilgpt2(path, change=lambda model: None):
    model = transformers.GPT2LMHeadModel.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager"
    )
    change(model)
    parts = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
    tokens = {0: "batch", 1: "length"}
    inputs = {
        "input_ids": (torch.ones(2, 3, dtype=torch.int64), tokens),
        "attention_mask": (torch.ones(2, 8, dtype=torch.int64), {0: "batch", 1: "total"}),
        "position_ids": (torch.ones(2, 3, dtype=torch.int64), tokens),
    }
    for part in parts:
        inputs[f"past_key_values.{part}"] = (torch.zeros(2, 12, 5, 64), {0: "batch", 2: "past"})
    outputs = {"logits": tokens} | {f"present.{part}": {0: "batch", 2: "total"} for part in parts}
    export(Wrapped(model, decode), path, inputs, outputs)


def use_linear_layers(model):
    """GPT-2's own layers export as Gemm, which the quantizer leaves alone."""
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, transformers.pytorch_utils.Conv1D):
                linear = torch.nn.Linear(*layer.weight.shape)
                linear.weight.data, linear.bias.data = layer.weight.T.contiguous(), layer.bias.data
                setattr(parent, name, linear)


def distilgpt2_4bit(path):
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.disable(logging.INFO)
    distilgpt2(path, use_linear_layers)
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def mlp(path):
    torch.manual_seed(0)
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    module = torch.nn.Sequential(linear(32, 64), relu(), linear(64, 64), relu(), linear(64, 4))
    export(module, path, {"x": (torch.zeros(2, 32), BATCH)}, {"y": BATCH})


def silero_vad(path):
    """The model is in its makers' wheel, whose own dependencies are not needed."""
    with tempfile.TemporaryDirectory() as folder:
        download = ["pip", "download", "-q", "--no-deps", "-d", folder, "silero-vad>=6,<7"]
        subprocess.run([sys.executable, "-m", *download], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            path.write_bytes(wheel.read("silero_vad/data/silero_vad.onnx"))


EXPORTS = {
    "resnet50": lambda path: hub_classifier("microsoft/resnet-50", path),
    "mobilenetv2": mobilenetv2,
    "vit": lambda path: hub_classifier("google/vit-base-patch16-224", path),
    "whisper_encoder": whisper_encoder,
    "distilbert": distilbert,
    "distilgpt2": distilgpt2,
    "distilgpt2_4bit": distilgpt2_4bit,
    "detr": detr,
    "wav2vec2": wav2vec2,
    "mlp": mlp,
    "silero_vad": silero_vad,
}

if __name__ == "__main__":
    with torch.no_grad():
        EXPORTS[sys.argv[1]](Path(sys.argv[2]))
