"""Sweeps the attributes and optional inputs of onnxruntime's own attention ops against it."""

import itertools

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import assert_same, check, model_of, node, onnxruntime_outputs, outputs_of

RNG = np.random.default_rng(0)
GROUPED_INPUTS = "q k v pk pv last total cos sin at bias sinks _ _ _ _ real"


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def ms(op, names, feeds, outputs="y", **attrs):
    """A node whose inputs are those of `names` that are fed."""
    inputs = " ".join(name if name in feeds else "_" for name in names.split()).rstrip("_ ")
    return [node(f"com.microsoft.{op}", inputs, outputs, **attrs)]


def grouped(feeds, heads=4, **attrs):
    attrs |= {"num_heads": heads, "kv_num_heads": 2}
    return ms("GroupQueryAttention", GROUPED_INPUTS, feeds, "y nk nv", **attrs)


def grouped_feeds(length, held, counts, added=None, heads=4, size=16, total=None):
    batch, added = len(counts), length if added is None else added
    feeds = {"q": floats(batch, length, heads * size)}
    feeds |= {name: floats(batch, added, 2 * size) for name in "kv"}
    feeds |= {name: floats(batch, 2, held, size) for name in ("pk", "pv")}
    return feeds | {"last": np.int32(counts) - 1, "total": np.array(total or max(counts), np.int32)}


def check_parts(nodes, feeds, rows, positions):
    """Compares each item's first `rows` results and the first `positions` of its caches."""
    model = model_of(nodes, feeds)
    ours, theirs = outputs_of(model, feeds), onnxruntime_outputs(model, feeds)
    assert [array.shape for array in ours] == [array.shape for array in theirs]
    for item, (count, kept) in enumerate(zip(rows, positions, strict=True)):
        parts = [
            [y[item, :count], k[item, :, :kept], v[item, :, :kept]] for y, k, v in (ours, theirs)
        ]
        assert_same(*parts)


# Each has the queries, the cache's length, and each item's count of keys after the step.
STEPS = [
    (4, 0, [4, 4]),
    (4, 0, [4, 2]),
    (1, 5, [6, 6]),
    (1, 5, [6, 3]),
    (3, 2, [5]),
    (1, 9, [4, 2]),
]
STEPS += [(1, 0, [1]), (3, 12, [3]), (2, 12, [7])]


@pytest.mark.parametrize(("length", "held", "counts"), STEPS)
def test_group_query_attention(length, held, counts):
    batch, total = len(counts), max(counts)
    choices = {
        "do_rotary": [0, 1],
        "rotary_interleaved": [0, 1],
        "scale": [0.0, 0.2],
        "softcap": [0.0, 2.0],
        "local_window_size": [-1, -1, 1, 2, 20],
        "smooth_softmax": [-1, 0, 1],
        "causal": [0, 1, 1],
    }
    for _ in range(16):
        attrs = {name: RNG.choice(values).item() for name, values in choices.items()}
        attrs["causal"] |= attrs["local_window_size"] > 0
        is_shared = held >= total and RNG.random() < 0.5
        feeds = grouped_feeds(length, held, counts, added=0 if is_shared else None)
        optional = {
            "bias": floats(RNG.choice([1, batch]), RNG.choice([1, 4]), length, total),
            "sinks": 2 * floats(4),
            "at": RNG.integers(0, 9, (batch, length)),
        }
        feeds |= {name: value for name, value in optional.items() if RNG.random() < 0.5}
        if attrs["do_rotary"]:
            feeds |= {name: floats(16, 8) for name in ("cos", "sin")}
        if not is_shared and RNG.random() < 0.3:
            feeds["q"] = np.concatenate([feeds["q"], feeds.pop("k"), feeds.pop("v")], 2)
        check_parts(grouped(feeds, **attrs), feeds, [min(n, length) for n in counts], counts)


def test_a_layer_without_keys_reads_the_cache_that_it_shares():
    feeds = grouped_feeds(1, 2, [2], added=0)
    feeds |= {name: np.ones_like(feeds[name]) for name in ("q", "pk", "pv")}
    assert all((output == 1).all() for output in outputs_of(check(grouped(feeds), feeds), feeds))


@pytest.mark.parametrize("size", [8, 24, 64, 80])
@pytest.mark.parametrize("heads", [2, 6, 8, 14, 20])
def test_decoding_steps_over_long_caches(heads, size):
    for length, held, window in [(1, 256, -1), (1, 700, 600), (2, 530, 100), (30, 600, 40)]:
        feeds = grouped_feeds(length, held, [held + length], heads=heads, size=size)
        feeds["sinks"] = 3 * floats(heads)
        check(grouped(feeds, heads, local_window_size=window), feeds)


def test_padded_chunks():
    for length, held, counts, real in [
        (3, 9, [3, 7], [2, 1]),
        (1, 6, [4, 2], [0, 1]),
        (4, 8, [4], [4]),
    ]:
        feeds = grouped_feeds(length, held, counts, total=held) | {"real": np.int32(real)}
        feeds |= {name: floats(16, 8) for name in ("cos", "sin")}
        check_parts(grouped(feeds, do_rotary=1, local_window_size=3), feeds, real, counts)


@pytest.mark.parametrize("capacity", [3, 4, 7])
def test_sliding_caches(capacity):
    def resident(count):
        return count if count <= capacity else capacity - (capacity - count) % (capacity - 2)

    steps = [(1, [count, count // 2 + 1]) for count in range(1, 14)]
    for length, counts in [*steps, (2, [2]), (9, [9]), (3, [8]), (10, [23])]:
        feeds = grouped_feeds(length, capacity, counts)
        feeds |= {name: floats(24, 8) for name in ("cos", "sin")}
        feeds["bias"] = floats(1, 4, length, max(counts))
        nodes = grouped(feeds, do_rotary=1, local_window_size=3, sliding_window_cache=1)
        check_parts(nodes, feeds, [length] * len(counts), map(resident, counts))


def test_lengths_that_do_not_fit_are_refused():
    for change, message in [
        ({"last": np.int32([9])}, "past a total length"),
        ({"last": np.int32([8]), "total": np.array(9, np.int32)}, "holds 2 positions"),
        ({"last": np.int32([2, 2])}, "batch of 1"),
        ({"pk": floats(1, 2, 2, 8)}, "cannot take"),
    ]:
        feeds = grouped_feeds(1, 2, [3]) | change
        with pytest.raises(tv.TenvoyError, match=message):
            outputs_of(model_of(grouped(feeds), feeds), feeds)


MULTI_HEAD_INPUTS = "q k v b mask bias pk pv filled beams"


def multi_head(feeds, outputs="y nk nv", **attrs):
    return ms("MultiHeadAttention", MULTI_HEAD_INPUTS, feeds, outputs, num_heads=2, **attrs)


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 4), (2, 4), (3, 3), (4, 2)])
def test_multi_head_attention(queries, keys):
    for past, causal in itertools.product([0, 2], [0, 1]):
        total = past + keys
        raw = np.int32([[1] * total, [1] * max(total - 1, 1) + [0] * (total > 1)])
        ends = raw.sum(1, dtype=np.int32)
        for mask in [None, raw, ends, np.stack([raw] * queries, 1), np.int32([*ends, *[0] * 6])]:
            feeds = {
                "q": floats(2, queries, 16),
                "k": floats(2, keys, 16),
                "v": floats(2, keys, 16),
            }
            optional = {"b": floats(48), "bias": floats(RNG.integers(1, 3), 2, queries, total)}
            feeds |= {name: value for name, value in optional.items() if RNG.random() < 0.5}
            feeds |= {} if mask is None else {"mask": mask}
            feeds |= {name: floats(2, 2, past, 8) for name in ("pk", "pv") if past}
            attrs = {"scale": 0.3, "mask_filter_value": -2.0} if RNG.random() < 0.5 else {}
            check(multi_head(feeds, unidirectional=causal, **attrs), feeds)


def test_multi_head_attention_on_a_shared_buffer():
    feeds = {name: floats(4, 1, 16) for name in "qkv"} | {"filled": np.int32([3])}
    feeds |= {name: floats(4, 2, 7, 8) for name in ("pk", "pv")}
    plain = {
        name: feeds[name][:, :, :3] if name[0] == "p" else feeds[name]
        for name in "q k v pk pv".split()
    }
    expected = onnxruntime_outputs(model_of(multi_head(plain), plain), plain)
    y, k, v = outputs_of(model_of(multi_head(feeds), feeds), feeds)
    assert_same([y, k[:, :, :4], v[:, :, :4]], expected)

    # Each beam reads each position from the beam that `beams` names.
    beams = RNG.integers(0, 2, (2, 2, 7), np.int32)
    rows = (beams + np.int32([0, 2])[:, None, None]).reshape(4, 1, 7, 1)[:, :, :3]
    plain |= {name: np.take_along_axis(plain[name], rows, 0) for name in ("pk", "pv")}
    expected = onnxruntime_outputs(model_of(multi_head(plain), plain), plain)
    feeds["beams"] = beams
    assert_same(outputs_of(model_of(multi_head(feeds), feeds), feeds)[0], expected[0])


def test_multi_head_attention_on_packed_inputs():
    """Onnxruntime takes these only on a GPU, so it is given the parts."""
    packed, bias = floats(2, 3, 2, 3, 8), {"b": floats(48)}
    parts = {name: packed[:, :, :, at].reshape(2, 3, 16) for at, name in enumerate("qkv")} | bias
    expected = onnxruntime_outputs(model_of(multi_head(parts, "y"), parts), parts)
    for feeds in [{"q": packed} | bias, {"q": parts["q"], "k": packed[:, :, :, 1:]} | bias]:
        assert_same(outputs_of(model_of(multi_head(feeds, "y"), feeds), feeds), expected)


def test_multi_head_attention_gives_its_scores():
    feeds = {name: floats(1, 3, 16) for name in "qkv"} | {"bias": floats(1, 2, 3, 3)}
    q, k = (feeds[name].reshape(3, 2, 8) for name in "qk")
    expected = np.einsum("ihd,jhd->hij", q, k) * np.float32(8**-0.5) + feeds["bias"]
    assert_same(outputs_of(model_of(multi_head(feeds, "y nk nv qk"), feeds), feeds)[3], expected)


def projecting(feeds, **attrs):
    names = "x w b mask past bias filled"
    return ms("Attention", names, feeds, "y present", num_heads=2, unidirectional=1, **attrs)


def test_attention_on_a_shared_buffer():
    """Onnxruntime takes one only on a GPU, so it is given the part in use."""
    feeds = {"x": floats(2, 2, 16), "w": floats(16, 48) / 4, "b": floats(48)}
    buffer = {"past": floats(2, 2, 2, 9, 8), "filled": np.int32([3])}
    plain = feeds | {"past": buffer["past"][:, :, :, :3]}
    expected = onnxruntime_outputs(model_of(projecting(plain), plain), plain)
    feeds |= buffer
    y, present = outputs_of(model_of(projecting(feeds, past_present_share_buffer=1), feeds), feeds)
    assert present.shape == buffer["past"].shape
    assert_same([y, present[:, :, :, :5]], expected)


@pytest.mark.parametrize(("held", "rotated"), [(0, 0), (3, 0), (3, 32)])
def test_attention_with_rotary_embeddings(held, rotated):
    """Onnxruntime rotates only on a GPU, and asks for these separate ops in its place."""
    feeds = {"x": floats(2, 4, 16), "w": floats(16, 384) / 4, "b": floats(384)}
    feeds["past"], size = floats(2, 2, 2, held, 64), rotated or 64
    angles = np.arange(9)[:, None] * 10000.0 ** (-np.arange(0, size, 2) / size)
    parts = dict(
        zip(["q0", "k0", "v"], np.split(feeds["x"] @ feeds["w"] + feeds["b"], 3, 2), strict=True)
    )
    parts |= {"pk": feeds["past"][0], "pv": feeds["past"][1], "at": np.int64([held])}
    parts |= {"cos": np.cos(angles, dtype=np.float32), "sin": np.sin(angles, dtype=np.float32)}
    turn = {"num_heads": 2, "rotary_embedding_dim": size}
    nodes = [node("com.microsoft.RotaryEmbedding", f"{x}0 at cos sin", x, **turn) for x in "qk"]
    nodes += multi_head({*parts, "q", "k"}, unidirectional=1)
    y, k, v = onnxruntime_outputs(model_of(nodes, parts), parts)
    model = model_of(projecting(feeds, do_rotary=1, rotary_embedding_dim=rotated), feeds)
    assert_same(outputs_of(model, feeds), [y, np.stack([k, v])])
    check(projecting(feeds, do_rotary=0, rotary_embedding_dim=32), feeds)


def test_rotary_embedding_has_two_attributes_without_effect():
    feeds = {"x": floats(2, 3, 16), "at": np.int64([[4, 0, 1], [1, 2, 3]])}
    feeds |= {name: floats(9, 4) for name in ("cos", "sin")}
    check(ms("RotaryEmbedding", "x at cos sin", feeds, scale=2.0, is_packed_batching=1), feeds)


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 700), (3, 70), (40, 600)])
def test_float16_keys_that_are_not_next_to_each_other(queries, keys):
    feeds = {"q": floats(2, queries, 32), "k": floats(2, keys, 32), "v": floats(2, keys, 48)}
    halves = {name: x.astype(np.float16) for name, x in feeds.items()}
    feeds = {name: x.astype(np.float32) for name, x in halves.items()}
    [expected] = onnxruntime_outputs(model_of(multi_head(feeds, "y"), feeds), feeds)
    [given] = outputs_of(model_of(multi_head(halves, "y"), halves), halves)
    assert_same(given, expected.astype(np.float16), 2e-3)
