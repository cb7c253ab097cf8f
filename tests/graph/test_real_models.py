"""Models from the hub and from PyTorch give onnxruntime's results."""

import os

import numpy as np
import pytest

import tenvoy as tv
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


PHASE, SPECTRUM = (f"/decoder/decoder/generator/{node}_output_0" for node in ("Where_1", "STFT"))


@oracle
def kokoro_with_phase_input(path, inputs):
    """The changed model's path, and the original's outputs with the phase and its spectrum."""
    import onnx

    model = onnx.load(path)
    for name in (SPECTRUM, PHASE):
        model.graph.output.append(onnx.helper.make_tensor_value_info(name, 1, None))
    expected = session(model.SerializeToString())(inputs)
    model.graph.input.append(model.graph.output.pop())
    model.graph.node.remove(next(node for node in model.graph.node if PHASE in node.output))
    changed = path.removesuffix(".onnx") + "_with_phase_input.onnx"
    if not os.path.exists(changed):
        onnx.save(model, partial := f"{changed}.{os.getpid()}")
        os.replace(partial, changed)
    return changed, expected


def test_kokoro():
    """The vocoder reads the phase of near-silent bins, where rounding decides between pi and -pi.

    onnxruntime disagrees with its own unoptimised run there, so both sides get the same phase.
    """
    inputs = feeds("kokoro", length=5)
    path, expected = kokoro_with_phase_input(path_for_test("kokoro"), inputs)
    actual = tv.load(path).predict(inputs | {PHASE: expected.pop(PHASE)})
    assert actual.keys() == expected.keys()
    for name in expected:
        # The source takes sines of thousands of radians, in float32.
        assert_matches(actual[name], expected[name], 1e-2)
