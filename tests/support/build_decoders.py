"""Makes one decoder of `models.py` with onnxruntime-genai's builder: `build_decoders.py NAME PATH`.

Runs in the interpreter that `export_models.py` does.
"""

import contextlib
import logging
import runpy
import sys
import tempfile
from pathlib import Path

# PyTorch comes first, since it needs a newer C++ library than the one that onnx would load.
import torch  # isort: skip
import onnx
import transformers

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = {
    "vocab_size": 211,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 1024,
    "initializer_range": 0.3,
    "sliding_window": 8,
    "layer_types": ["sliding_attention", "full_attention"],
    "tie_word_embeddings": False,
}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}


def build(source, precision, path):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        sys.argv[1:] = ["-i", source, "-o", folder, "-c", f"{folder}/cache", "-p", precision]
        sys.argv += ["-e", "cpu", "--extra_options", "hf_token=false"]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
        model = onnx.load(f"{folder}/model.onnx")
        # With its settings inside, the one file serves onnxruntime-genai too.
        settings = Path(folder, "genai_config.json").read_text()
        onnx.helper.set_model_props(model, {"genai_config.json": settings})
        onnx.save(model, path)


def smollm2(precision, path):
    from huggingface_hub import hf_hub_download

    for name in ["config.json", "generation_config.json", "tokenizer_config.json"]:
        hf_hub_download(SMOLLM2, name)
    hf_hub_download(SMOLLM2, "tokenizer.json")
    build(str(Path(hf_hub_download(SMOLLM2, "model.safetensors")).parent), precision, path)


def random_model(config, path):
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        # The builder copies a tokenizer beside the model, and any will do.
        transformers.AutoTokenizer.from_pretrained(SMOLLM2).save_pretrained(folder)
        build(folder, "fp32", path)


BUILDS = {
    "smollm2": lambda path: smollm2("fp32", path),
    "smollm2_4bit": lambda path: smollm2("int4", path),
    "random_gemma2": lambda path: random_model(transformers.Gemma2Config(**SMALL), path),
    "random_gpt_oss": lambda path: random_model(
        transformers.GptOssConfig(**SMALL, **EXPERTS), path
    ),
}

if __name__ == "__main__":
    logging.disable(logging.INFO)
    BUILDS[sys.argv[1]](Path(sys.argv[2]))
