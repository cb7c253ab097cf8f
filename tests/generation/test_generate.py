"""`Model.generate` on small decoders, against onnxruntime and the distributions it should draw."""

import numpy as np
import pytest

import tenvoy as tv
from support.decoders import KINDS, VOCABULARY, decoder, greedy_by_onnxruntime
from support.graphs import assert_same, model_of, node
from support.models import path_for_test

RNG = np.random.default_rng(0)
PROMPT = [5, 9, 2, 40]


def prompt_of(length):
    return RNG.integers(0, VOCABULARY, length).tolist()


def with_fixed_logits(logits):
    """A model without a cache, whose logits are the same after every token."""
    nodes = [node("Gather", "table input_ids", "logits")]
    table = np.tile(np.float32(logits), (len(logits), 1))
    return tv.load(model_of(nodes, {"input_ids": np.int32([[0]])}, {"table": table}))


@pytest.mark.parametrize("length", [1, 7, 600])
@pytest.mark.parametrize("kind", KINDS)
def test_greedy_tokens_are_onnxruntimes(kind, length):
    prompt = prompt_of(length)
    expected, _ = greedy_by_onnxruntime(decoder(kind), prompt, 20)
    assert len(set(expected)) > 3
    for optimize in [False, True]:
        model = tv.load(decoder(kind), optimize=optimize)
        assert list(model.generate(prompt, max_new_tokens=20)) == expected


@pytest.mark.parametrize("length", [3, 30, 300])
@pytest.mark.parametrize("name", ["random_gemma2", "random_gpt_oss"])
def test_the_builders_sliding_caches(name, length):
    path, prompt = path_for_test(name), prompt_of(length)
    sizes = {"kv_cache_dim": 16, "past_sliding_length": 12}
    expected, logits = greedy_by_onnxruntime(path, prompt, 24, cache=sizes)
    model = tv.load(path)
    state = model.stateful()
    assert list(model.generate(prompt, max_new_tokens=23, state=state)) == expected[:23]
    state.reset()
    given = state.predict({"input_ids": [prompt + expected[:-1]]})["logits"]
    assert_same(given[0, -24:], logits, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_holds_the_prompt_and_all_that_was_given(kind):
    model = tv.load(decoder(kind))
    whole = list(model.generate(PROMPT, max_new_tokens=12))
    state, history = model.stateful(), [*PROMPT]
    history += model.generate(PROMPT, max_new_tokens=3, state=state)
    history += model.generate([], max_new_tokens=2, state=state)
    history.append(next(model.generate([], state=state)))
    assert history == PROMPT + whole[:6]

    assert list(model.generate([7], max_new_tokens=0, state=state)) == []
    history += [7, 8]
    expected = list(model.generate(history, max_new_tokens=9))
    stop = expected[-1]
    history += model.generate([8], stop=[stop], state=state)
    assert history[12:] == expected[: expected.index(stop)]
    assert state.length == len(history)

    history += [3, *model.generate([3], max_new_tokens=1, state=state), 4]
    expected = model.stateful().predict({"input_ids": [history]})["logits"][:, -1:]
    assert_same(state.predict({"input_ids": [[4]]})["logits"], expected)


def test_a_prompt_that_fails_part_way_leaves_the_state_as_it_was():
    model = tv.load(decoder("grouped", positions=400))
    state, whole = model.stateful(), list(model.generate(PROMPT, max_new_tokens=6))
    list(model.generate(PROMPT, max_new_tokens=3, state=state))
    with pytest.raises(tv.TenvoyError, match="out of range"):
        next(model.generate(prompt_of(500), state=state))
    assert list(model.generate([], max_new_tokens=3, state=state)) == whole[3:]


def test_a_long_prompt_needs_memory_only_for_its_cache():
    """All the logits would take 32 MB, and those of one piece 4 MB."""
    wide = np.zeros((2, 4096), np.float32)
    nodes = [
        node("Gather", "rows input_ids", "x"),
        node("Concat", "past input_ids", "present", axis=1),
    ]
    nodes += [node("MatMul", "x wide", "raw"), node("Tanh", "raw", "logits")]
    feeds = {"input_ids": np.int64([[0]]), "past": np.int64([[0]])}
    constants = {"rows": np.ones((53, 2), np.float32), "wide": wide}
    with_wide_logits = model_of(nodes, feeds, constants, outputs=["logits", "present"])
    for source in [with_wide_logits, decoder("grouped", positions=2048)]:
        model = tv.load(source, memory_limit=1 << 28)
        before = model.stats().peak_memory
        assert len(list(model.generate(prompt_of(2000), max_new_tokens=2))) == 2
        assert model.stats().peak_memory - before < 3 << 20


def kept_by_limits(chances, top_k=None, top_p=1):
    order = np.argsort(-chances)[:top_k]
    shares = chances[order] / chances[order].sum()
    order = order[np.cumsum(shares) - shares < top_p]
    return np.isin(np.arange(len(chances)), order) * chances / chances[order].sum()


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 2},
        {"top_k": 3},
        {"top_p": 0.8},
        {"temperature": 1.5, "top_k": 4, "top_p": 0.8},
    ],
)
def test_tokens_are_drawn_by_their_chances(options):
    logits = np.array([0.5, 2, -np.inf, 1, -1, 1.5, 0])
    model, limits = with_fixed_logits(logits), {k: v for k, v in options.items() if "top" in k}
    expected = kept_by_limits(np.exp(logits / options.get("temperature", 1)), **limits)
    drawn = list(model.generate([0], max_new_tokens=600, seed=1, **options))
    shares = np.bincount(drawn, minlength=len(logits)) / len(drawn)
    np.testing.assert_array_equal(shares > 0, expected > 0)
    np.testing.assert_allclose(shares, expected, atol=0.05)
    assert list(model.generate([0], max_new_tokens=30, seed=1, **options)) == drawn[:30]
    assert list(model.generate([0], max_new_tokens=30, seed=2, **options)) != drawn[:30]


def test_extreme_settings_give_the_likeliest_token():
    model = with_fixed_logits([1e30, 3e38, -3e38])
    for options in [{"temperature": 1e-300}, {"top_p": 1e-12}, {"top_k": 1}, {"top_k": 10**30}]:
        assert list(model.generate([0], max_new_tokens=5, **options)) == [1] * 5
    with pytest.raises(tv.ModelError, match="logits is NaN"):
        next(with_fixed_logits([0, np.nan]).generate([0]))


def test_tokens_come_as_people_have_them():
    model = tv.load(decoder("grouped"))
    expected = list(model.generate(PROMPT, max_new_tokens=4))
    for prompt in [np.int32(PROMPT), np.uint16([PROMPT]), iter(PROMPT), tv.asarray(PROMPT)]:
        assert list(model.generate(prompt, max_new_tokens=np.int64(4))) == expected
    for stop in [expected[0], {expected[0]}, np.array(expected)]:
        assert list(model.generate(PROMPT, stop=stop)) == []


def test_mistakes_are_named_before_any_token():
    model = tv.load(decoder("grouped"))
    for prompt, options, message in [
        ("Hello", {}, "tokenizer"),
        ([], {}, "no tokens"),
        ([0.5], {}, "integers"),
        ([-1], {}, "not a token id"),
        ([[1], [2]], {}, "one sequence"),
        (PROMPT, {"temperature": -1}, "temperature"),
        (PROMPT, {"top_p": 0}, "top_p"),
        (PROMPT, {"top_k": 1.5}, "top_k"),
        (PROMPT, {"max_new_tokens": -1}, "max_new_tokens"),
        (PROMPT, {"feeds": {"attention_mask": [[1]]}}, "makes the input"),
        (PROMPT, {"state": tv.load(decoder("grouped")).stateful()}, "this model"),
    ]:
        with pytest.raises(tv.TenvoyError, match=message):
            model.generate(prompt, **options)
    state = model.stateful()
    stream = model.generate(PROMPT, state=state)
    next(stream)
    state.reset()
    with pytest.raises(tv.InputError, match="changed the state"):
        next(stream)
