"""Quantized ONNX ops against onnxruntime. Weights keep to 7 bits, on which it cannot saturate."""

import itertools

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import assert_same, check, model_of, node, outputs_of
from support.oracle import oracle
from support.windows import random_array

F = np.float32
MS = "com.microsoft."


def weights(rng, *shape):
    return rng.integers(-64, 65, shape, np.int8)


def test_quantize_rounds_ties_to_even_and_saturates():
    values = np.concatenate(
        [np.arange(-300, 300) / 4, [np.inf, -np.inf, 1e30, -1e30, -0.0]]
    ).astype(F)
    for zero, size in itertools.product([np.uint8(3), np.uint8(128), np.int8(-5)], [3, 70, 605]):
        x = values[-size:]
        limits = np.iinfo(zero.dtype)
        expected = np.clip(np.rint(x / F(0.5)) + zero, limits.min, limits.max).astype(zero.dtype)
        model = model_of([node("QuantizeLinear", "x s z")], {"x": x}, {"s": F(0.5), "z": zero})
        assert_same(outputs_of(model, {"x": x}), [expected])


def test_conversions_by_tensor_axis_and_block_on_any_layout():
    rng = np.random.default_rng(0)
    x = (20 * rng.standard_normal((3, 70, 5), F)).transpose(2, 1, 0)[::-1]
    nodes = lambda **attrs: [  # noqa: E731
        node("QuantizeLinear", "x s z", "q", **attrs),
        node("DequantizeLinear", "q s z", **attrs),
    ]
    sharings = [((), {}), ((70,), {}), ((3,), {"axis": -1}), ((5, 5, 3), {"block_size": 16})]
    for (shape, attrs), dtype in itertools.product(sharings, [np.uint8, np.int8, np.int16]):
        constants = {"s": rng.random(shape, F) + F(0.1), "z": rng.integers(0, 99, shape, dtype)}
        check(nodes(**attrs), {"x": x}, constants, outputs=["q", "y"])


def test_dynamic_quantization():
    rng = np.random.default_rng(1)
    nodes = [node("DynamicQuantizeLinear", "x", "q scale zero")]
    for size in [1, 5, 64, 40001]:
        x = rng.standard_normal(size, F)
        for values in [x, np.abs(x), -np.abs(x), 0 * x]:
            model = check(nodes, {"x": values})
    for special, at in itertools.product([np.nan, -np.nan, np.inf, -np.inf], [0, 40000]):
        spoiled = x.copy()
        spoiled[at] = special
        assert np.isnan(outputs_of(model, {"x": spoiled})[1])


def test_products():
    rng = np.random.default_rng(2)
    feeds = {"a": random_array(rng, (9, 40), np.uint8), "x": rng.standard_normal((2, 9, 40), F)}
    constants = {
        "b": weights(rng, 40, 21),
        "bt": weights(rng, 21, 40),
        "as": F(0.02),
        "az": np.uint8(120),
        "bs": rng.random(21, F) / 50,
        "bz": np.zeros(21, np.int8),
        "ys": F(0.1),
        "yz": np.uint8(130),
        "bias": rng.standard_normal(21, F),
        "c": rng.integers(-999, 999, 21, np.int32),
    }
    for single in [
        node("MatMulInteger", "a b az bz"),
        node("QLinearMatMul", "a as az b bs bz ys yz"),
        node(MS + "QGemm", "a as az bt bs bz c ys yz", transB=1, alpha=0.5),
        node(MS + "QGemm", "a as az b bs bz c"),
        node(MS + "MatMulIntegerToFloat", "a b as bs az bz bias"),
        node(MS + "DynamicQuantizeMatMul", "x b bs bz bias"),
    ]:
        check([single], feeds, constants, codes=1)


def test_convolutions():
    rng = np.random.default_rng(3)
    feeds = {"x": random_array(rng, (2, 6, 9, 8), np.uint8)}
    geometries = [
        {"auto_pad": "SAME_LOWER", "strides": [2, 1]},
        {"pads": [1, 0, 2, 1], "dilations": [1, 2]},
    ]
    for group, geometry in itertools.product([1, 2, 6], geometries):
        constants = {
            "w": weights(rng, 6, 6 // group, 3, 2),
            "xs": F(0.02),
            "xz": np.uint8(99),
            "ws": rng.random(6, F) / 50,
            "wz": np.int8(0),
            "ys": F(0.1),
            "yz": np.uint8(130),
            "b": rng.integers(-999, 999, 6, np.int32),
        }
        attrs = {"group": group, **geometry}
        check([node("ConvInteger", "x w xz wz", **attrs)], feeds, constants)
        check([node("QLinearConv", "x xs xz w ws wz ys yz b", **attrs)], feeds, constants, codes=1)


def test_float_ops_between_codes():
    rng = np.random.default_rng(4)
    for dtype in [np.uint8, np.int8]:
        feeds = {name: random_array(rng, (2, 5, 6, 7), dtype) for name in "ab"}
        feeds |= {"row": random_array(rng, (7,), dtype), "c": rng.random((2, 5, 6, 7)) < 0.5}
        constants = {"s": F(0.03), "t": F(0.05), "u": F(1 / 256), "z": dtype(100), "w": dtype(7)}
        for op, inputs, attrs in [
            ("Add", "a s z b t w t z", {}),
            ("Add", "a s z row t w t", {}),
            ("Mul", "a s z row s w t z", {}),
            ("Sigmoid", "a s z u w", {}),
            ("LeakyRelu", "a s z t w", {"alpha": 0.2}),
            ("Softmax", "a s z u w", {"opset": 13, "axis": 1}),
            ("Softmax", "a s z u w", {"opset": 11, "axis": 2}),
            ("Concat", "t z a s z b t w", {"axis": 1}),
            ("Where", "c a s z b t w t z", {}),
            ("GlobalAveragePool", "a s z t w", {"channels_last": 0}),
            ("GlobalAveragePool", "a s z t w", {"channels_last": 1}),
            ("AveragePool", "a s z t w", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 0]}),
        ]:
            check([node(f"{MS}QLinear{op}", inputs, **attrs)], feeds, constants, codes=1)


def test_dynamically_quantized_lstm():
    rng = np.random.default_rng(5)
    constants = {"w": weights(rng, 2, 6, 20), "r": weights(rng, 2, 5, 20)}
    constants |= {"ws": rng.random((2, 20), F) / 99, "wz": np.zeros((2, 20), np.int8)}
    constants |= {"rs": rng.random(2, F) / 99, "rz": np.zeros(2, np.int8)}
    inputs = "x w r _ _ _ _ _ ws wz rs rz"
    lstm = node(MS + "DynamicQuantizeLSTM", inputs, "y h", hidden_size=5, direction="bidirectional")
    # onnxruntime also rounds the inputs and the state.
    check([lstm], {"x": rng.standard_normal((4, 3, 6), F)}, constants, tolerance=0.03)


def test_fused_transformer_ops():
    rng = np.random.default_rng(10)
    feeds = {"x": random_array(rng, (2, 5, 8), np.uint8), "lengths": np.int32([5, 3])}
    feeds |= {"ids": rng.integers(0, 9, (2, 5), np.int32), "mask": np.ones((2, 5), np.int32)}
    constants = {"w": weights(rng, 8, 24), "bias": rng.standard_normal(24, F), "wz": np.int8(0)}
    constants |= {"s": F(0.01), "t": F(0.02), "z": np.uint8(120)}
    constants |= {
        "table": random_array(rng, (9, 8), np.uint8),
        "row": random_array(rng, 8, np.uint8),
    }
    check([node(MS + "QAttention", "x w bias s t lengths z wz", num_heads=2)], feeds, constants)
    inputs = "ids mask table table table row row mask s t s t s z z z z z"
    check([node(MS + "QEmbedLayerNormalization", inputs, "y counts")], feeds, constants)


def test_matmul_nbits():
    rng = np.random.default_rng(6)
    for bits, level, rows in itertools.product([2, 4, 8], [0, 4], [1, 12]):
        constants = {
            "b": random_array(rng, (24, 4, 4 * bits), np.uint8),
            "scales": rng.random((24, 4), F),
            "zeros": random_array(rng, (24, bits // 2), np.uint8),
            "bias": rng.standard_normal(24, F),
        }
        attrs = {"K": 128, "N": 24, "bits": bits, "block_size": 32, "accuracy_level": level}
        feeds = {"a": rng.standard_normal((rows, 128), F)}
        for inputs in ["a b scales", "a b scales zeros _ bias"]:
            nodes = [node(MS + "MatMulNBits", inputs, **attrs)]
            check(nodes, feeds, constants, tolerance=0.02 if level or bits == 8 else 1e-5)
    with pytest.raises(tv.UnsupportedError, match="input 4"):
        tv.load(
            model_of([node(MS + "MatMulNBits", "a b scales _ bias", **attrs)], feeds, constants)
        )


def test_gather_block_quantized():
    rng = np.random.default_rng(7)
    feeds = {"i": np.array([[4, 0], [-1, 2]], np.int64)}
    for bits, inputs in itertools.product([4, 8], ["data i scales", "data i scales zeros"]):
        constants = {
            "data": random_array(rng, (5, 8 * bits), np.uint8),
            "scales": rng.random((5, 4), F),
            "zeros": random_array(rng, (5, bits // 2), np.uint8),
        }
        nodes = [node(MS + "GatherBlockQuantized", inputs, bits=bits, block_size=16)]
        check(nodes, feeds, constants)


@oracle
def reference_outputs(model, feeds):
    import onnx.reference

    with np.errstate(all="ignore"):
        return onnx.reference.ReferenceEvaluator(onnx.load_from_string(model)).run(None, feeds)


def check_with_reference(nodes, feeds, constants=None, outputs=None):
    model = model_of(nodes, feeds, constants, outputs, opsets={"": 29})
    for ours, theirs in zip(outputs_of(model, feeds), reference_outputs(model, feeds), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_array_equal(ours, theirs)


def test_pack_and_unpack():
    rng = np.random.default_rng(8)
    spellings = [{"bits": bits} for bits in (1, 3, 8)]
    spellings += [{"radix": radix, "group_size": size} for radix, size in [(3, 5), (7, 1), (3, 39)]]
    for attrs, words, axis in itertools.product(spellings, [2, 12], [0, -1]):
        x = rng.integers(0, attrs.get("radix") or 1 << attrs["bits"], (3, 83), np.uint8)
        nodes = [node("Pack", "x", "words", output_type=words, axis=axis, **attrs)]
        nodes.append(node("Unpack", "words count", axis=axis, **attrs))
        check_with_reference(nodes, {"x": x}, {"count": np.int64(x.shape[axis])}, ["words", "y"])


def test_gguf_formats():
    rng = np.random.default_rng(9)
    # The bytes that hold 256 elements.
    sizes = {"q1_0": 36, "q2_0": 72, "q4_0": 144, "q4_1": 160, "q5_0": 176, "q5_1": 192}
    sizes |= {"q8_0": 272, "q8_1": 288, "q8_k": 292, "q2_k": 84, "q3_k": 110, "q4_k": 144}
    sizes |= {"q5_k": 176, "q6_k": 210, "iq4_nl": 144, "iq4_xs": 136, "tq2_0": 66, "mxfp4": 136}
    for name, size in sizes.items():
        feeds = {"x": random_array(rng, 3 * size, np.uint8)}
        check_with_reference(
            [node("DequantizePacked", "x", format=f"gguf:{name}", shape=[3, 256])], feeds
        )
    with pytest.raises(tv.UnsupportedError, match="iq1_s"):
        tv.load(model_of([node("DequantizePacked", "x", format="gguf:iq1_s", shape=[256])], feeds))
