"""`Model.stateful`, against onnxruntime and against feeding the carried values by hand."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenvoy as tv
from support.decoders import KINDS, VOCABULARY, decoder, greedy_by_onnxruntime
from support.graphs import assert_same, model_of, node, onnxruntime_outputs
from support.models import path_for_test
from support.onnx_text import parsed

RNG = np.random.default_rng(0)


def tokens(*shape):
    return RNG.integers(0, VOCABULARY, shape)


def logits_of(state, ids):
    return state.predict({"input_ids": ids})["logits"]


def at_once(model, ids):
    return logits_of(model.stateful(), ids)


def counter(**options):
    """Adds each `x` to a total, and keeps every `x`."""
    nodes = [node("Add", "total x", "sum"), node("Concat", "seen x", "all", axis=0)]
    feeds = dict.fromkeys(["x", "total", "seen"], np.zeros((1, 1), np.float32))
    model = tv.load(model_of(nodes, feeds, outputs=["sum", "all"]), **options)
    state = model.stateful(carry={"sum": "total", "all": "seen"})
    state.predict({"x": [[0]], "total": [[0]], "seen": np.zeros((0, 1), np.float32)})
    return state


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_steps_of_any_length_give_the_logits_of_one_long_call(kind, optimize):
    model, ids = tv.load(decoder(kind), optimize=optimize), tokens(2, 330)
    state, cuts = model.stateful(), [3, *range(4, 40), 47, 280, *range(281, 330)]
    steps = np.concatenate([logits_of(state, part) for part in np.split(ids, cuts, 1)], 1)
    assert_same(steps, at_once(model, ids))
    assert_same(steps[1, -1], greedy_by_onnxruntime(decoder(kind), ids[1].tolist(), 1)[1][0])
    assert state.length == 330
    state.reset()
    assert_same(logits_of(state, ids[:1, :5]), steps[:1, :5])


@pytest.mark.parametrize("kind", KINDS)
def test_copies_go_their_own_ways(kind):
    model, start = tv.load(decoder(kind)), tokens(1, 6)
    states = [(model.stateful(), start)]
    logits_of(states[0][0], start)
    for _ in range(60):
        at = RNG.integers(len(states))
        state, seen = states[at]
        if RNG.random() < 0.2:
            states.append((state.copy(), seen))
        else:
            seen = np.concatenate([seen, tokens(1, 1)], 1)
            assert_same(logits_of(state, seen[:, -1:]), at_once(model, seen)[:, -1:])
            states[at] = state, seen


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_that_fails_after_writing_its_cache_leaves_the_state_as_it_was(kind):
    model, ids = tv.load(decoder(kind, positions=12)), tokens(1, 12)
    state = model.stateful()
    logits_of(state, ids[:, :9])
    with pytest.raises(tv.TenvoyError, match="out of range"):
        logits_of(state, tokens(1, 4))
    with pytest.raises(tv.InputError, match="no input 'ids'"):
        state.predict({"ids": ids})
    with pytest.raises(tv.DeadlineError):
        state.predict({"input_ids": ids[:, 9:]}, timeout=1e-9)
    assert state.length == 9
    assert_same(logits_of(state, ids[:, 9:]), at_once(model, ids)[:, 9:])


@pytest.mark.hosts("native")
@pytest.mark.parametrize("kind", KINDS)
def test_a_cache_grows_where_it_lies(kind):
    """The peak would pass twice the cache if any step held an old and a new one."""
    model = tv.load(decoder(kind, positions=4096), memory_limit=1 << 30)
    empty, state = model.stats().memory, model.stateful()
    for _ in range(300):
        logits_of(state, tokens(1, 8))
    changes = 0
    for _ in range(100):
        before = model.stats().memory
        logits_of(state, tokens(1, 1))
        changes += abs(model.stats().memory - before) >= 256
    assert changes <= 1
    assert 1 <= (model.stats().memory - empty) / (state.length * 256) < 1.7


def test_states_count_against_the_memory_limit():
    state = counter(memory_limit=16 << 20)
    row, states = np.ones((1 << 18, 1), np.float32), []

    def fill():
        for _ in range(40):
            states.append(state.copy())
            states[-1].predict({"x": row})

    with pytest.raises(tv.MemoryLimitError):
        fill()
    assert 2 < len(states) < 8
    states.clear()
    assert state.predict({"x": row}, outputs=["all"])["all"].sum() == len(row)


def test_carried_values_share_nothing_with_inputs_or_outputs():
    nodes = [node("Identity", "x", "kept"), node("Identity", "old", "y")]
    x = np.float32([1, 2])
    model = tv.load(model_of(nodes, {"x": x, "old": x}, outputs=["kept", "y"]))
    state = model.stateful(carry={"kept": "old"})
    given = state.predict({"x": x, "old": x}, outputs=["kept"])["kept"]
    x[:] = given[:] = 9
    assert state.predict([x])["y"].tolist() == [1, 2]

    state = counter()
    early = state.predict({"x": [[1]]}, outputs=["all"])["all"]
    early[:] = 7
    assert state.predict({"x": [[2]]}, outputs=["all"])["all"].tolist() == [[0], [1], [2]]


def test_a_cache_that_two_nodes_extend_gives_each_its_own():
    nodes = [node("Concat", "past a", "present", axis=0), node("Concat", "past b", "y", axis=0)]
    feeds = dict.fromkeys(["past", "a", "b"], np.zeros(1, np.float32))
    state = tv.load(model_of(nodes, feeds, outputs=["present", "y"])).stateful()
    state.predict({"past": [], "a": [0], "b": [0]})
    for step in range(1, 40):
        assert state.predict({"a": [step], "b": [-1]})["y"].tolist() == [*range(step), -1]


@pytest.mark.parametrize("batch", [1, 3])
def test_silero_follows_onnxruntime_through_a_recording(batch):
    path = path_for_test("silero_vad")
    state, carried = tv.load(path).stateful(), np.zeros((2, batch, 128), np.float32)
    assert state.carry == {"stateN": "state"}
    for _ in range(4):
        sound = RNG.standard_normal((batch, 576), np.float32) / 8
        feeds = {"input": sound, "sr": np.array(16000, np.int64)}
        expected, carried = onnxruntime_outputs(path, feeds | {"state": carried})
        np.testing.assert_allclose(state.predict(feeds)["output"], expected, atol=1e-4)


@pytest.mark.hosts("native", "wasmtime")
def test_calls_from_several_threads_each_count_once():
    state = counter()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: state.predict({"x": [[number]]}), range(1, 101)))
    results = state.predict({"x": [[0]]}, outputs=["sum", "all"])
    assert (results["sum"].item(), sorted(results["all"].flat)) == (5050, [0, *range(101)])


@pytest.mark.hosts("native", "wasmtime")
def test_a_cancelled_step_leaves_the_state_as_it_was():
    state = counter()

    async def steps():
        cancelled = asyncio.ensure_future(state.predict_async({"x": [[5]]}))
        await asyncio.sleep(0)
        cancelled.cancel()
        return await state.predict_async({"x": [[1]]}, outputs=["sum"])

    assert asyncio.run(steps())["sum"].item() == 1


def test_mistakes_are_named():
    x = np.zeros(1, np.float32)
    model = tv.load(model_of([node("Add", "x h")], {"x": x, "h": x}))
    for carry, message in [
        (None, "pass carry="),
        ({"h": "y"}, "no output 'h'"),
        ({"y": "z"}, "no input 'z'"),
    ]:
        with pytest.raises(tv.InputError, match=message):
            model.stateful(carry=carry)
    state = model.stateful(carry={"y": "h"})
    with pytest.raises(tv.InputError, match=r"missing: \['x'\]"):
        state.predict({})
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(state)
    state.predict({"x": x})
    model.close()
    with pytest.raises(tv.InputError, match="closed"):
        state.predict({"x": x})


@pytest.mark.parametrize(
    ("ids", "past"),
    [("1, n", "1, 2, n"), ("b, n", "b, 2, n"), ("b, n", "1, 2, m"), ("?, ?", "?, 2, ?")],
)
def test_a_cache_starts_empty_whatever_its_axes_are_called(ids, past):
    model = parsed(f"""
        g (int64[{ids}] input_ids, int64[{past}] past) => (int64[?, 2, ?] present) {{
            axis = Constant<value_ints = [1]>() row = Unsqueeze(input_ids, axis)
            new = Concat<axis = 1>(row, row) present = Concat<axis = 2>(past, new)
        }}""")
    given = tv.load(model).stateful().predict({"input_ids": [[4, 5]]}, outputs=["present"])
    assert given["present"].tolist() == [[[4, 5], [4, 5]]]


@pytest.mark.hosts("native")
def test_a_cache_takes_half_the_memory_where_16_bits_are_allowed():
    ids, sizes = tokens(2, 900), []
    for precision in ["enforce_fp32", "preferred_fp16"]:
        model = tv.load(decoder("grouped"), precision=precision, memory_limit=1 << 30)
        empty, state = model.stats().memory, model.stateful()
        logits_of(state, ids)
        sizes.append(model.stats().memory - empty)
    assert sizes[1] < 0.55 * sizes[0]


def test_a_cache_of_16_bits_is_close_and_leaves_the_engine_as_float32():
    ids, names = tokens(2, 330), ["logits", "present_value"]
    results = []
    for precision in ["enforce_fp32", "preferred_fp16"]:
        state = tv.load(decoder("grouped"), precision=precision).stateful()
        steps = np.split(ids, [3, 4, 6, 300, 301, 329], 1)
        results.append([[*state.predict({"input_ids": x}, outputs=names).values()] for x in steps])
    assert_same(*results, 3e-3)
