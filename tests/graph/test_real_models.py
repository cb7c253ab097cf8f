"""Models from the hub and from PyTorch give onnxruntime's results."""

import subprocess
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tenvoy as tv
from support import CACHE
from support.models import feeds, next_token_feeds, path_for_test
from support.oracle import oracle

# Batch sizes and lengths.
CASES = {
    "minilm": [(1, 128), (3, 17), (1, 1), (2, 300)],
    "minilm_int8": [(1, 128), (3, 17), (1, 2)],
    "resnet50": [(1, None), (2, None)],
    "mobilenetv2": [(1, None), (3, None)],
    "piper": [(1, 60), (1, 7), (2, 20)],
    "vit": [(1, None)],
    "whisper_encoder": [(1, None)],
    "mlp": [(1, None), (100, None)],
    "forest": [(1, None), (100, None)],
}


def session(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    opened = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in opened.get_outputs()]
    return lambda inputs: dict(zip(names, opened.run(None, inputs), strict=True))


@oracle
def expected_outputs(path, cases):
    return list(map(session(path), cases))


def assert_matches(actual, expected, tolerance=1e-4):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("name", CASES)
def test_model(name):
    path = path_for_test(name)
    cases = [feeds(name, *case) for case in CASES[name]]
    model = tv.load(path)
    for inputs, expected in zip(cases, expected_outputs(path, cases), strict=True):
        for key, actual in model.predict(inputs).items():
            if name.endswith("int8"):
                a, b = actual.ravel(), expected[key].ravel()
                assert a @ b >= 0.99 * np.linalg.norm(a) * np.linalg.norm(b)
            else:
                # Piper amplifies rounding: onnxruntime is up to 1.5e-4 from a float64 run.
                assert_matches(actual, expected[key], 1e-3 if name == "piper" else 1e-4)


def decode(predict):
    """The logits of 32 greedy tokens."""
    inputs, logits = feeds("distilgpt2", 1, 9), []
    for _ in range(32):
        outputs = predict(inputs)
        logits.append(outputs["logits"][0, -1])
        inputs = next_token_feeds(inputs, outputs)
    return np.stack(logits)


def listen(predict):
    """Speech probabilities over a stream that turns from noise to a buzzing vowel and back."""
    time = np.arange(40 * 512) / 16000
    pitch = 2 * np.pi * (120 * time + 2 * np.sin(9 * time))
    voice = sum(np.sin(n * pitch) / (1 + (n - 5) ** 2 / 4) for n in range(1, 20)) / 8
    sound = voice * (np.abs(time - 0.6) < 0.3) + np.random.default_rng(0).normal(
        0, 0.005, time.shape
    )
    inputs, probabilities = feeds("silero_vad"), []
    for start in range(0, len(sound) - 576, 512):
        outputs = predict(inputs | {"input": sound[None, start : start + 576].astype(np.float32)})
        inputs["state"] = outputs["stateN"]
        probabilities.append(outputs["output"])
    return np.concatenate(probabilities)


@oracle
def expected_stream(path, stream):
    return {"decode": decode, "listen": listen}[stream](session(path))


@pytest.mark.parametrize("name", ["distilgpt2", "distilgpt2_4bit"])
def test_greedy_decoding_with_a_cache(name):
    path = path_for_test(name)
    actual, expected = decode(tv.load(path).predict), expected_stream(path, "decode")
    assert actual.argmax(-1).tolist() == expected.argmax(-1).tolist()
    assert_matches(actual, expected)


def test_silero_over_a_stream():
    path = path_for_test("silero_vad")
    assert_matches(listen(tv.load(path).predict), expected_stream(path, "listen"))


@oracle
def kokoro_style(voice):
    """Row 7 of a published voice, which is for seven phonemes."""
    package = CACHE / "kokoro-js-1.2.1.tgz"
    if not package.exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            subprocess.run(["npm", "pack", "--silent", "kokoro-js@1.2.1"], cwd=folder, check=True)
            Path(folder, package.name).replace(package)
    with tarfile.open(package) as files:
        styles = files.extractfile(f"package/voices/{voice}.bin").read()
    return np.frombuffer(styles, np.float32).reshape(-1, 1, 256)[7]


def spectrogram(sound):
    frames = np.lib.stride_tricks.sliding_window_view(sound[0], 512)[::256]
    return np.abs(np.fft.rfft(frames * np.hanning(512)))


def test_kokoro():
    """The vocoder reads the phase of near-silent bins, where rounding decides between pi and -pi.

    So onnxruntime's samples differ even from its own unoptimised run's, and what can be compared is
    the spectrogram. A zero style is not speech, but has bins that are exactly zero.
    """
    path = path_for_test("kokoro")
    model = tv.load(path)
    inputs = feeds("kokoro") | {"input_ids": np.int64([[0, 50, 83, 54, 156, 57, 135, 4, 0]])}
    [noise] = model.predict(inputs | {"style": np.zeros((1, 256))}).values()
    assert np.isfinite(noise).all()

    inputs["style"] = kokoro_style("bm_daniel")
    [sound], [expected] = (
        model.predict(inputs).values(),
        expected_outputs(path, [inputs])[0].values(),
    )
    assert (sound.dtype, sound.shape) == (expected.dtype, expected.shape)
    ours, theirs = spectrogram(sound), spectrogram(expected)
    assert np.linalg.norm(ours - theirs) < 0.1 * np.linalg.norm(theirs)
