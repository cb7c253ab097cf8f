"""The real models of the tests and benchmarks, fetched or exported once, and inputs for them.

In tests/, `python -m support.models [NAME...]` prepares them ahead of time and prints their paths.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from support import CACHE, unavailable
from support.oracle import oracle

# Names an interpreter that can run `export_models.py`.
EXPORTER_VARIABLE = "TENVOY_TORCH_PYTHON"

HUB_FILES = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
EXPORTED = ("mlp", "silero_vad", "mobilenetv2", "resnet50", "distilgpt2", "distilgpt2_4bit")
EXPORTED += ("whisper_encoder", "vit")
# These have no `feeds`, since `generate` makes a decoder's inputs.
WHISPER_FILES = {
    "whisper_tiny_encoder": ("Xenova/whisper-tiny", "onnx/encoder_model.onnx"),
    "whisper_tiny_decoder": ("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
}
BUILT = ("smollm2", "smollm2_4bit", "random_gemma2", "random_gpt_oss")
# The benchmarks also export "detr" and "wav2vec2", which no test waits for.
NAMES = (*HUB_FILES, "forest", *EXPORTED)


def model_path(name):
    """Where the model is. Runs in CPython only."""
    path = CACHE / "models" / f"{name}.onnx"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial.onnx")
    if hub_file := (HUB_FILES | WHISPER_FILES).get(name):
        from huggingface_hub import hf_hub_download

        partial.symlink_to(hf_hub_download(*hub_file))
    elif name == "forest":
        partial.write_bytes(_forest())
    else:
        script = Path(__file__).with_name(
            "build_decoders.py" if name in BUILT else "export_models.py"
        )
        exporter = os.environ.get(EXPORTER_VARIABLE, sys.executable)
        subprocess.run([exporter, "-P", "-W", "ignore", script, name, partial], check=True)
    return partial.replace(path)


@oracle
def path_for_test(name):
    """As `model_path`, from any host; a test skips if the model cannot be had."""
    try:
        return str(model_path(name))
    except (OSError, subprocess.CalledProcessError) as error:
        return unavailable(f"{name} needs the model hub, and PyTorch if it is exported: {error}")


def _forest():
    from skl2onnx import to_onnx
    from sklearn.datasets import load_digits
    from sklearn.ensemble import RandomForestClassifier

    x, y = load_digits(return_X_y=True)
    forest = RandomForestClassifier(100, random_state=0).fit(x, y)
    return to_onnx(forest, x[:1].astype(np.float32), options={"zipmap": False}).SerializeToString()


def feeds(name, batch=1, length=None, seed=0):
    """Seeded inputs. `length` counts tokens or phonemes; a decoder gets a prompt and no past."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    if name.startswith("minilm"):
        ids = rng.integers(1000, 20000, (batch, length or 128))
        # As in a padded batch, each row after the first is shorter.
        used = ids.shape[1] - np.arange(batch) * ids.shape[1] // (2 * batch)
        mask = (np.arange(ids.shape[1]) < used[:, None]).astype(np.int64)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    if name.startswith("distilgpt2"):
        ids = rng.integers(1000, 20000, (batch, length or 16))
        positions = np.tile(np.arange(ids.shape[1], dtype=np.int64), (batch, 1))
        past = {f"past_key_values.{part}": normal(batch, 12, 0, 64) for part in _CACHE_PARTS}
        return dict(past, input_ids=ids, attention_mask=np.ones_like(ids), position_ids=positions)
    match name:
        case "resnet50" | "mobilenetv2" | "vit":
            return {"pixel_values": normal(batch, 3, 224, 224)}
        case "whisper_encoder":
            return {"input_features": normal(batch, 80, 3000) / 2}
        case "detr":
            return {"pixel_values": normal(batch, 3, 320, 416)}
        case "wav2vec2":
            return {"input_values": normal(batch, 32000)}
        case "piper":
            ids = rng.integers(14, 60, (batch, length or 60))
            lengths = np.full(batch, ids.shape[1], np.int64)
            # Noise scales of 0 make the speech repeatable.
            return {"input": ids, "input_lengths": lengths, "scales": np.float32([0, 1, 0])}
        case "kokoro":
            ids = np.pad(rng.integers(43, 68, (1, length or 10)), ((0, 0), (1, 1)))
            return {"input_ids": ids, "style": normal(1, 256) / 80, "speed": np.float32([1])}
        case "silero_vad":
            state = np.zeros((2, batch, 128), np.float32)
            rate = np.array(16000, np.int64)
            return {"input": normal(batch, 576) / 8, "state": state, "sr": rate}
        case "mlp":
            return {"x": normal(batch, 32)}
        case "forest":
            return {"X": rng.integers(0, 17, (batch, 64)).astype(np.float32)}
    raise ValueError(f"there is no model {name!r}")


_CACHE_PARTS = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]


def next_token_feeds(previous, outputs):
    """The inputs of a decoder's next greedy step, from the last step's inputs and outputs."""
    return {f"past_key_values.{part}": outputs[f"present.{part}"] for part in _CACHE_PARTS} | {
        "input_ids": outputs["logits"][:, -1:].argmax(-1).astype(np.int64),
        "attention_mask": np.pad(previous["attention_mask"], ((0, 0), (0, 1)), constant_values=1),
        "position_ids": previous["position_ids"][:, -1:] + 1,
    }


if __name__ == "__main__":
    for model in sys.argv[1:] or (*NAMES, *WHISPER_FILES, *BUILT):
        print(model_path(model), flush=True)
