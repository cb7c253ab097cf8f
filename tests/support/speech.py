"""Speech to transcribe, which Piper speaks, and Whisper's features of it."""

import json
import runpy

import numpy as np

from support import ROOT
from support.graphs import onnxruntime_outputs
from support.models import HUB_FILES, path_for_test
from support.oracle import oracle

SENTENCE = "The weather is very nice today"
_PHONEMES = "ðə wˈɛðɚ ɪz vˈɛɹi nˈaɪs tədˈeɪ."  # noqa: RUF001


@oracle
def spoken_sentence():
    """`SENTENCE` at 16 kHz."""
    from huggingface_hub import hf_hub_download
    from scipy.signal import resample_poly

    voice, (repository, name) = path_for_test("piper"), HUB_FILES["piper"]
    with open(hf_hub_download(repository, f"{name}.json"), encoding="utf-8") as file:
        codes = json.load(file)["phoneme_id_map"]
    ids = np.int64([[codes[sign][0] for sign in "_".join(f"^{_PHONEMES}$")]])
    feeds = {"input": ids, "input_lengths": np.int64([ids.size]), "scales": np.float32([0, 1, 0])}
    sound = onnxruntime_outputs(voice, feeds, optimize=True)[0].ravel()
    return resample_poly(sound, 320, 441).astype(np.float32)


@oracle
def log_mel(sound):
    return runpy.run_path(str(ROOT / "examples" / "whisper_features.py"))["log_mel"](sound)
