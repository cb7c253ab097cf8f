"""The float ops of the com.microsoft domain, against onnxruntime."""

import itertools

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import check, model_of, node

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def ms(op, *names, **attrs):
    return [node(f"com.microsoft.{op}", *names, **attrs)]


def test_activations_and_norms():
    feeds = {"x": floats(2, 3, 8), "skip": floats(2, 3, 8)}
    constants = {name: floats(8) for name in "gbc"}
    for nodes in [
        ms("Gelu", "x"),
        ms("BiasGelu", "x b"),
        ms("FastGelu", "x"),
        ms("FastGelu", "x b"),
        ms("QuickGelu", "x"),
        ms("QuickGelu", "x", alpha=1.0),
        ms("SkipLayerNormalization", "x skip g"),
        ms("SkipLayerNormalization", "x skip g b c", epsilon=0.1),
        ms("SkipSimplifiedLayerNormalization", "x skip g c", epsilon=0.1),
        [node("SimplifiedLayerNormalization", "x g", axis=-1, epsilon=0.1, stash_type=1)],
    ]:
        check(nodes, feeds, constants)
    for op in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
        nodes = [(f"com.microsoft.{op}", ["x", "skip", "g"], ["y", "", "", "sum"], {})]
        check(nodes, feeds, constants, outputs=["y", "sum"])


def test_embed_layer_normalization():
    feeds = {"ids": np.int32([[1, 5, 2], [0, 3, 3]]), "kinds": np.int32([[0, 1, 1], [0, 0, 1]])}
    feeds |= {"mask": np.int32([[1, 1, 1], [1, 0, 0]]), "at": np.int32([[2, 0, 1], [3, 3, 0]])}
    constants = {
        "w": floats(6, 8),
        "p": floats(5, 8),
        "s": floats(2, 8),
        "g": floats(8),
        "b": floats(8),
    }
    for inputs in ["ids kinds w p s g b mask", "ids _ w p _ g b", "ids kinds w p s g b mask at"]:
        check(ms("EmbedLayerNormalization", inputs, "y count sum"), feeds, constants)


def test_fused_products():
    feeds = {"a": floats(2, 4, 4), "m": floats(4, 4), "x": floats(1, 4, 5, 5)}
    feeds["cube"] = floats(4, 2, 3, 4)
    constants = {"w": floats(4, 4, 3, 3), "b": floats(4)}
    for nodes in [
        *(ms("FusedMatMul", "a m", alpha=0.5, transA=a, transB=b) for a in (0, 1) for b in (0, 1)),
        *(ms("FusedMatMul", "cube cube", transBatchA=1, transBatchB=1, transA=a) for a in (0, 1)),
        ms("FusedGemm", "m m b", activation="Softsign"),
        ms("FusedGemm", "m m", activation="Selu", activation_alpha=1.5, activation_gamma=2.0),
        ms("FusedConv", "x w", activation="HardSigmoid", activation_params=[0.3, 0.4]),
        ms("FusedGemm", "m m b", activation="Relu", transB=1),
        ms("FusedGemm", "m m b", activation="LeakyRelu", activation_alpha=0.2),
        ms("FusedConv", "x w b", activation="Clip", activation_params=[0.0, 6.0]),
        ms("FusedConv", "x w b x", activation="Relu", pads=[1] * 4),
    ]:
        check(nodes, feeds, constants)


@pytest.mark.parametrize("kind", [0, 1])
def test_weights_from_bitsandbytes(kind):
    for depth, columns, block in [(32, 8, 64), (13, 5, 16)]:
        count = depth * columns
        constants = {"codes": RNG.integers(0, 256, -(-count // 2), np.uint8)}
        constants["scales"] = floats(-(-count // block))
        attrs = {"K": depth, "N": columns, "block_size": block, "quant_type": kind}
        check(ms("MatMulBnb4", "x codes scales", **attrs), {"x": floats(2, 3, depth)}, constants)


def masks(total):
    raw = np.int32([[1] * total, [1] * (total - 1) + [0]])
    return [None, raw, np.int32([total, total - 2]), np.stack([raw] * 3, 1)]


def test_attention():
    for past, causal in itertools.product([0, 2], [0, 1]):
        for mask in [*masks(past + 3), np.int32([past + 3, past + 2, 0, 0])]:
            feeds = {"x": floats(2, 3, 8)} | ({} if mask is None else {"mask": mask})
            feeds |= {"past": floats(2, 2, 2, past, 4)} if past else {"bias": floats(1, 2, 3, 3)}
            inputs = f"x w b {'_' if mask is None else 'mask'} {'past' if past else '_ bias'}"
            nodes = ms("Attention", inputs, "y present", num_heads=2, unidirectional=causal)
            check(nodes, feeds, {"w": floats(8, 24) / 3, "b": floats(24)})
    nodes = ms("Attention", "x w b", num_heads=2, qkv_hidden_sizes=[4, 4, 12], scale=0.3)
    check(nodes, {"x": floats(2, 3, 8)}, {"w": floats(8, 20), "b": floats(20)})


def test_multi_head_attention():
    for past, causal in itertools.product([0, 2], [0, 1]):
        for mask in masks(past + 3):
            feeds = {name: floats(2, 3, 8) for name in "qkv"} | {"bias": floats(2, 1, 3, past + 3)}
            feeds |= {} if mask is None else {"mask": mask}
            feeds |= {name: floats(2, 2, past, 4) for name in ("pk", "pv") if past}
            inputs = f"q k v b {'_' if mask is None else 'mask'} bias {'pk pv' if past else ''}"
            nodes = ms("MultiHeadAttention", inputs, "y nk nv", num_heads=2, unidirectional=causal)
            check(nodes, feeds, {"b": floats(24)})
    cached = {"q": floats(2, 3, 8), "k": floats(2, 2, 5, 4), "v": floats(2, 2, 5, 4)}
    check(ms("MultiHeadAttention", "q k v b", num_heads=2), cached, {"b": floats(24)})


def test_rotary_embedding():
    places = [np.int64([2]), np.int64([[4, 0, 1], [1, 2, 3]])]
    for shape, at, interleaved, part in itertools.product(
        [(2, 3, 16), (2, 2, 3, 8)], places, [0, 1], [0, 4]
    ):
        attrs = {"num_heads": 2, "rotary_embedding_dim": part} if part else {}
        tables = {name: floats(9, (part or 8) // 2) for name in "cs"}
        nodes = ms("RotaryEmbedding", "x at c s", interleaved=interleaved, **attrs)
        check(nodes, {"x": floats(*shape), "at": at}, tables)


@pytest.mark.parametrize(
    ("length", "held", "counts"),
    [(4, 0, [4, 4]), (1, 5, [6, 6]), (1, 5, [6, 3]), (3, 2, [5]), (1, 9, [4, 2])],
)
def test_group_query_attention(length, held, counts):
    batch = len(counts)
    for packed, attrs in [
        (False, {}),
        (True, {"do_rotary": 1, "scale": 0.2}),
        (False, {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0}),
        (False, {"local_window_size": 2}),
    ]:
        sizes = {"q": 128} if packed else {"q": 64, "k": 32, "v": 32}
        feeds = {name: floats(batch, length, size) for name, size in sizes.items()}
        feeds |= {name: floats(batch, 2, held, 16) for name in ("pk", "pv")}
        for item, count in enumerate(counts):
            feeds["pk"][item, :, count - length :] = feeds["pv"][item, :, count - length :] = 0
        feeds |= {"last": np.int32(counts) - 1, "total": np.array(max(counts), np.int32)}
        inputs = f"q {'_ _' if packed else 'k v'} pk pv last total {'c s' * ('do_rotary' in attrs)}"
        nodes = ms("GroupQueryAttention", inputs, "y nk nv", num_heads=4, kv_num_heads=2, **attrs)
        check(nodes, feeds, {name: floats(9, 8) for name in "cs"})


def test_options_that_are_not_implemented_are_refused():
    feeds = {"x": floats(1, 2, 8)}
    for nodes in [
        ms("GroupQueryAttention", "x x x x x x x", num_heads=2, kv_num_heads=2, qk_output=1),
        ms("FusedGemm", "x x", activation="Loop"),
    ]:
        with pytest.raises(tv.UnsupportedError, match="not supported"):
            tv.load(model_of(nodes, feeds))


@pytest.mark.parametrize("group", [3, 7])
def test_one_query_for_each_head_of_a_group(group):
    heads = 2 * group
    feeds = {"q": floats(2, heads, 1, 16), "k": floats(2, 2, 515, 16), "v": floats(2, 2, 515, 8)}
    for shape, causal in itertools.product([(1, 515), (2, 1, 1, 515), (heads, 1, 515)], [0, 1]):
        for mask in [floats(*shape), floats(*shape) > -2]:
            nodes = [node("Attention", "q k v mask", is_causal=causal)]
            check(nodes, feeds | {"mask": mask}, opsets={"": 23})
