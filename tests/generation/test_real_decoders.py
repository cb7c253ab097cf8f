"""Published decoders, unchanged, give onnxruntime's greedy tokens."""

import numpy as np

import tenvoy as tv
from support.decoders import greedy_by_onnxruntime
from support.graphs import onnxruntime_outputs
from support.models import path_for_test
from support.speech import log_mel, spoken_sentence

# "What is the capital of France?" in SmolLM2's chat template.
QUESTION = [1, 4093, 198, 1780, 314, 260, 3575, 282, 4649, 47, 2, 198, 1, 520, 9531, 198]


def test_smollm2_as_onnxruntime_genai_builds_it():
    path = path_for_test("smollm2")
    expected, _ = greedy_by_onnxruntime(path, QUESTION, 16, cache={"kv_cache_dim": 64})
    with tv.load(path) as model:
        assert list(model.generate(QUESTION, max_new_tokens=16)) == expected


def test_smollm2_at_four_bits():
    path = path_for_test("smollm2_4bit")
    expected, _ = greedy_by_onnxruntime(path, QUESTION, 7, cache={"kv_cache_dim": 64})
    with tv.load(path) as model:
        assert list(model.generate(QUESTION, max_new_tokens=7)) == expected


def test_distilgpt2_as_torch_exports_it():
    path, prompt = path_for_test("distilgpt2"), [464, 3139, 286, 4881, 318]
    with tv.load(path) as model:
        given = list(model.generate(prompt, max_new_tokens=10))
    assert given == greedy_by_onnxruntime(path, prompt, 10)[0]


def test_whisper_as_optimum_merges_it():
    encoder, decoder = (path_for_test(f"whisper_tiny_{part}") for part in ("encoder", "decoder"))
    sound, start = {"input_features": log_mel(spoken_sentence())}, [50258, 50259, 50359, 50363]
    heard = {"encoder_hidden_states": onnxruntime_outputs(encoder, sound, optimize=True)[0]}
    expected, _ = greedy_by_onnxruntime(decoder, start, 12, heard)
    assert len(np.unique(expected)) > 6
    with tv.load(encoder) as model:
        heard = {"encoder_hidden_states": model.predict(sound)["last_hidden_state"]}
    with tv.load(decoder) as model:
        state = model.stateful()
        given = list(model.generate(start, max_new_tokens=3, feeds=heard, state=state))
        assert given == expected[:3]
        rest = model.generate(expected[3:5], max_new_tokens=7, feeds=heard, state=state)
        assert list(rest) == expected[5:]
