"""Onnxruntime's idiom of one large buffer that is bound as both past and present."""

import numpy as np
import pytest

import tenvoy as tv
from support.decoders import decoder, greedy_by_onnxruntime
from support.graphs import assert_same
from support.models import path_for_test
from tenvoy import ort

PROMPT = [5, 9, 2, 40]


def decoded(session, buffers, count, mask_length=None):
    binding, tokens, unread, rows = session.io_binding(), [*PROMPT], PROMPT, []
    for name, buffer in buffers.items():
        value = ort.OrtValue.ortvalue_from_numpy(buffer)
        binding.bind_ortvalue_input(name, value)
        present = name.replace("past_key_values", "present").replace("past", "present")
        binding.bind_ortvalue_output(present, value)
    binding.bind_output("logits")
    for _ in range(count):
        places = np.arange(mask_length or len(tokens))[None]
        made = {"input_ids": np.int64([unread]), "attention_mask": np.int64(places < len(tokens))}
        made["position_ids"] = places[:, len(tokens) - len(unread) : len(tokens)]
        for it in session.get_inputs():
            if it.name in made:
                binding.bind_cpu_input(it.name, made[it.name])
        session.run_with_iobinding(binding)
        rows.append(binding.get_outputs()[-1].numpy()[0, -1])
        tokens += (unread := [int(rows[-1].argmax())])
    return np.array(rows)


@pytest.mark.parametrize("mask_length", [None, 1 << 17])
def test_only_the_positions_in_use_cost_anything(mask_length):
    """Each buffer is as large as the memory limit."""
    model = decoder("grouped")
    session = ort.InferenceSession(model, memory_limit=16 << 20)
    buffers = {it.name: np.full((1, 2, 1 << 17, 16), 7, "f4") for it in session.get_inputs()[3:]}
    expected = greedy_by_onnxruntime(model, PROMPT, 9)[1]
    assert_same(decoded(session, buffers, 9, mask_length), expected)
    for buffer in buffers.values():
        assert (buffer[:, :, :12] != 7).all()
        assert (buffer[:, :, 12:] == 7).all()


def test_sliding_caches_beside_full_ones():
    path = path_for_test("random_gemma2")
    session = ort.InferenceSession(path)
    buffers = {
        it.name: np.zeros((1, 2, 11 if "sliding" in it.shape[2] else 64, 16), np.float32)
        for it in session.get_inputs()
        if it.name.startswith("past")
    }
    sizes = {"kv_cache_dim": 16, "past_sliding_length": 11}
    expected = greedy_by_onnxruntime(path, PROMPT, 24, cache=sizes)[1]
    assert_same(decoded(session, buffers, 24), expected, 1e-4)


def test_a_buffer_that_is_full_or_that_the_model_outgrows_is_refused():
    for kind in ["grouped", "concat"]:
        session = ort.InferenceSession(decoder(kind))
        buffers = {it.name: np.zeros((1, 2, 6, 16), "f4") for it in session.get_inputs()[3:]}
        with pytest.raises(tv.InputError):
            decoded(session, buffers, 9)


def test_predict_never_writes_to_a_buffer():
    model = tv.load(decoder("grouped"))
    past = {info.name: np.zeros((1, 2, 32, 16), np.float32) for info in model.inputs[3:]}
    outputs = model.predict(past | {info.name: [[1]] for info in model.inputs[:3]})
    assert outputs["present_value"].any()
    assert not any(buffer.any() for buffer in past.values())
