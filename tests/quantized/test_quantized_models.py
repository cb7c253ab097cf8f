"""Models as onnxruntime's tools quantize them run on the integer kernels, and agree with it."""

import numpy as np
import pytest

from support.graphs import (
    assert_same,
    check,
    model_of,
    node,
    onnxruntime_outputs,
    ops_run,
    outputs_of,
)
from support.oracle import oracle

F = np.float32


def convolutional(rng):
    def weights(*shape):
        return rng.standard_normal(shape, F) / F(np.sqrt(np.prod(shape[1:])))

    nodes = [
        node("Conv", "x w1 b1", "c1", pads=[1] * 4, strides=[2, 2]),
        node("Relu", "c1", "r1"),
        node("Conv", "r1 w2 b2", "c2", pads=[1] * 4, group=24),
        node("Clip", "c2 zero six", "r2"),
        node("Conv", "r2 w3", "c3"),
        node("Add", "c3 r1", "sum"),
        node("MaxPool", "sum", "pooled", kernel_shape=[2, 2]),
        node("GlobalAveragePool", "pooled", "mean"),
        node("Flatten", "mean", "flat"),
        node("Gemm", "flat w4 b4", transB=1),
    ]
    constants = {
        "w1": weights(24, 3, 3, 3),
        "w2": weights(24, 1, 3, 3),
        "w3": weights(24, 24, 1, 1),
    }
    constants |= {"w4": weights(10, 24), "b1": weights(24), "b2": weights(24), "b4": weights(10)}
    feeds = {"x": rng.standard_normal((3, 3, 15, 18), F)}
    return model_of(nodes, feeds, constants | {"zero": F(0), "six": F(6)}), feeds


def feed_forward(rng):
    nodes = [
        node("Gather", "table ids", "x"),
        node("MatMul", "x w1", "m1"),
        node("Add", "m1 b1", "a1"),
        node("Gelu", "a1", "g"),
        node("MatMul", "g w2", "m2"),
        node("Add", "b2 m2", "a2"),
        node("Add", "a2 x"),
    ]
    shapes = {"table": (50, 64), "w1": (64, 96), "b1": (96,), "w2": (96, 64), "b2": (64,)}
    constants = {name: rng.standard_normal(shape, F) / 8 for name, shape in shapes.items()}
    feeds = {"ids": rng.integers(0, 50, (2, 11), np.int64)}
    return model_of(nodes, feeds, constants), feeds


@oracle
def quantized(model, feeds, scheme, activations="QUInt8", per_channel=True):
    import tempfile
    from pathlib import Path

    import onnx
    from onnxruntime import quantization as tools
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    class Calibration(tools.CalibrationDataReader):
        batches = iter([feeds])

        def get_next(self):
            return next(self.batches, None)

    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(model))
    if scheme.startswith("4-bit"):
        form = tools.QuantFormat[scheme.split()[1]]
        ops = ("MatMul",) if "QDQ" in scheme else ("MatMul", "Gather")
        options = {"is_symmetric": not per_channel, "op_types_to_quantize": ops}
        quantizer = MatMulNBitsQuantizer(model, block_size=32, quant_format=form, **options)
        quantizer.process()
        return quantizer.model.model.SerializeToString()
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(folder, "float.onnx"), Path(folder, "quantized.onnx")
        onnx.save(model, source)
        # onnxruntime's sums saturate on AVX2 unless the weights keep to 7 bits.
        options = {"per_channel": per_channel, "reduce_range": True}
        if scheme == "dynamic":
            tools.quantize_dynamic(source, path, **options)
        else:
            form, codes = tools.QuantFormat[scheme], tools.QuantType[activations]
            tools.quantize_static(
                source, path, Calibration(), form, activation_type=codes, **options
            )
        return path.read_bytes()


@pytest.mark.parametrize("make", [convolutional, feed_forward])
@pytest.mark.parametrize(
    ("scheme", "activations", "per_channel"),
    [
        ("QDQ", "QInt8", True),
        ("QDQ", "QUInt8", False),
        ("QOperator", "QUInt8", True),
        ("dynamic", "QUInt8", True),
        ("dynamic", "QUInt8", False),
    ],
)
def test_eight_bit_models(make, scheme, activations, per_channel):
    original, feeds = make(np.random.default_rng(0))
    model = quantized(original, feeds, scheme, activations, per_channel)
    expected = onnxruntime_outputs(model, feeds)
    for optimize in [False, True]:
        # A value at the edge of two codes may round either way.
        actual = outputs_of(model, feeds, optimize=optimize)
        assert_same(actual, expected, tolerance=0.02)
        assert np.abs(actual[0] - expected[0]).mean() < 1e-3 * np.abs(expected[0]).max()
    ops = ops_run(model, feeds)
    assert ops.count("integer_conv") + ops.count("integer_matmul") == (
        4 if make is convolutional else 2
    )
    if scheme == "dynamic" and make is feed_forward:
        assert ops[-3:] == ["integer_matmul", "dynamic_quantize", "integer_matmul"]
    elif scheme != "dynamic" and make is convolutional:
        assert ops[:5] == ["quantize", *["integer_conv"] * 3, "quantized_add"]


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
@pytest.mark.parametrize("asymmetric", [False, True])
def test_four_bit_models(form, asymmetric):
    original, feeds = feed_forward(np.random.default_rng(1))
    model = quantized(original, feeds, f"4-bit {form}", per_channel=asymmetric)
    for given in [feeds, {"ids": feeds["ids"][:1, :1]}]:
        assert_same(outputs_of(model, given), onnxruntime_outputs(model, given))
    assert ops_run(model, feeds)[-2:] == ["nbits_matmul"] * 2


def test_graphs_that_only_look_like_a_fusion_keep_their_results():
    rng = np.random.default_rng(2)
    feeds = {"q": rng.integers(0, 256, (8, 8), np.uint8), "x": rng.standard_normal((8, 8), F)}
    constants = {
        "w": rng.integers(-64, 65, (8, 8), np.int8),
        "filter": rng.integers(-64, 65, (8, 8, 1), np.int8),
        "s": F(0.05),
        "t": F(0.3),
        "z": np.uint8(100),
        "each": rng.random(8, F) / 10,
        "column": rng.random((8, 1), F),
        "deep": rng.random((2, 1, 1, 8), F),
        "axes": np.int64([0]),
    }
    a = node("DequantizeLinear", "q s z", "a")
    sums = [node("DynamicQuantizeLinear", "x", "d ds dz"), node("MatMulInteger", "d w dz", "i")]
    sums.append(node("Cast", "i", "f", to=1))
    conv = [a, node("Unsqueeze", "q axes", "image"), node("DequantizeLinear", "image s z", "b")]
    conv += [node("DequantizeLinear", "filter each", "k", axis=0), node("Conv", "b k", "c")]
    for nodes, outputs in [
        # Scales along the depth cannot come after the sum.
        ([a, node("DequantizeLinear", "w each", "b", axis=0), node("MatMul", "a b")], None),
        (
            [a, node("DequantizeLinear", "w each", "b", axis=1), node("Gemm", "a b x", transB=1)],
            None,
        ),
        (
            [a, node("DequantizeLinear", "w each", "b", axis=0), node("Gemm", "a b x", transB=1)],
            None,
        ),
        ([a, node("DequantizeLinear", "w s", "b"), node("Gemm", "a b", alpha=2.0)], None),
        # The zero point leaves room for what the ReLU removes.
        ([a, node("Relu", "a", "r"), node("QuantizeLinear", "r s z")], None),
        ([a, node("QuantizeLinear", "a t z")], None),
        ([a, node("Transpose", "a", "b"), node("QuantizeLinear", "b s")], None),
        ([a, node("Transpose", "a", "b"), node("QuantizeLinear", "b s z")], ["b", "y"]),
        ([*sums, node("Mul", "ds column", "m"), node("Mul", "f m")], None),
        (
            [*sums, node("Mul", "ds deep", "m"), node("Mul", "m f", "g"), node("Add", "g each")],
            None,
        ),
        ([*sums, node("Mul", "f each")], ["f", "y"]),
        ([*conv, node("Add", "c each")], None),
        ([*conv, node("Add", "c column", "e"), node("Relu", "e")], None),
        (
            [
                *conv,
                node("Add", "deep c", "e"),
                node("Relu", "e", "r"),
                node("QuantizeLinear", "r t z"),
            ],
            None,
        ),
    ]:
        check(nodes, feeds, constants, outputs=outputs, codes=1)
