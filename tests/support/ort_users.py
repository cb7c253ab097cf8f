"""Packages that are written for onnxruntime, and a typical job for each.

`python -m support.ort_users NAME RUNTIME` does that job on "tenvoy" or on the package's "own"
runtime, and prints some text and some numbers as JSON.
"""

import json
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from support import CACHE, ROOT

# Each package, with those of its dependencies that the tests' environment does not ask for by name.
_REQUESTS = "requests==2.34.2 certifi charset-normalizer urllib3 idna"
WHEELS = {
    "fastembed": f"fastembed==0.10.1 loguru mmh3 pillow py-rust-stemmers tqdm {_REQUESTS}",
    "magika": "magika==1.0.3 click",
    "piper": "piper-tts==1.8.0 pathvalidate",
    "rapidocr": "rapidocr==3.10.0 colorlog omegaconf opencv-python-headless pillow pyclipper "
    f"pyyaml shapely six tqdm {_REQUESTS}",
    "optimum": "optimum==2.1.0 optimum-onnx==0.1.0 transformers==4.57.6 tokenizers==0.22.2 "
    f"huggingface-hub==0.36.2 {_REQUESTS}",
}
MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_FILES = "config.json tokenizer.json tokenizer_config.json special_tokens_map.json".split()
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCES = ["The cat sat on the mat.", "A much longer sentence, so that the other is padded."]


def prepared(name):
    """The interpreter for a package's job, and a folder that has the package."""
    from huggingface_hub import hf_hub_download

    # optimum needs PyTorch.
    python = (
        os.environ.get("TENVOY_TORCH_PYTHON", sys.executable)
        if name == "optimum"
        else sys.executable
    )
    # A change to the list must not find the folder of the earlier one.
    folder = CACHE / "packages" / f"{name}-{zlib.crc32(WHEELS[name].encode()):08x}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=folder.parent))
        install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--no-deps", "--target"]
        subprocess.run([*install, partial, *WHEELS[name].split()], check=True)
        if name in ("fastembed", "optimum"):
            (partial / "model" / "onnx").mkdir(parents=True)
            for file in (*MINILM_FILES, "onnx/model.onnx"):
                (partial / "model" / file).symlink_to(hf_hub_download(MINILM, file))
        elif name == "piper":
            for suffix in ("", ".json"):
                link = partial / f"voice.onnx{suffix}"
                link.symlink_to(hf_hub_download(VOICE[0], VOICE[1] + suffix))
        if not folder.exists():
            partial.rename(folder)
    return python, folder


def _beside(package):
    return Path(package.__path__[0]).parent


def fastembed():
    import fastembed
    from fastembed.common.model_description import ModelSource, PoolingType

    fastembed.TextEmbedding.add_custom_model(
        MINILM, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=MINILM), dim=384
    )
    folder = str(_beside(fastembed) / "model")
    model = fastembed.TextEmbedding(MINILM, specific_model_path=folder, local_files_only=True)
    return "", [vector.tolist() for vector in model.embed(SENTENCES)]


def magika():
    from magika import Magika

    files = [ROOT / "README.md", ROOT / "Cargo.toml", ROOT / "wasm/src/lib.rs", Path(__file__)]
    found = Magika().identify_paths(files)
    return [each.output.label for each in found], [each.score for each in found]


def piper():
    import piper

    voice = piper.PiperVoice.load(_beside(piper) / "voice.onnx")
    without_noise = piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    [chunk] = voice.synthesize("Hello.", without_noise)
    return chunk.phonemes, chunk.audio_float_array.tolist()


def rapidocr():
    import cv2
    import numpy as np
    from rapidocr import RapidOCR

    image = np.full((96, 416, 3), 255, np.uint8)
    cv2.putText(image, "Invoice 2048", (12, 62), cv2.FONT_HERSHEY_SIMPLEX, 1.6, (0, 0, 0), 3)
    found = RapidOCR(params={"Det.limit_side_len": 96})(image)
    return found.txts, [float(score) for score in found.scores]


def optimum():
    import transformers
    from optimum.onnxruntime import ORTModelForFeatureExtraction

    folder = _beside(transformers) / "model"
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(
        SENTENCES, padding=True, return_tensors="pt"
    )
    options = {"subfolder": "onnx", "file_name": "model.onnx"}
    models = [
        ORTModelForFeatureExtraction.from_pretrained(folder, use_io_binding=binds, **options)
        for binds in (False, True)
    ]
    return "", [model(**tokens).last_hidden_state[:, 0].tolist() for model in models]


if __name__ == "__main__":
    name, runtime = sys.argv[1:]
    if runtime == "tenvoy":
        import tenvoy

        tenvoy.ort.install()
    outcome = globals()[name]()
    assert sys.modules["onnxruntime"].__name__.startswith("tenvoy") == (runtime == "tenvoy")
    print(json.dumps(outcome))
