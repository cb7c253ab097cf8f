"""Seeded draws of the attributes and optional inputs of com.microsoft's ops, against onnxruntime.

The attention ops have a sweep of their own.
"""

import numpy as np
import pytest

from support.graphs import assert_same, model_of, node, onnxruntime_outputs, outputs_of
from support.oracle import oracle

DRAWS = 12
CASES = {}


def case(*ops, **tolerances):
    def add(function):
        CASES.update(dict.fromkeys(ops, (function, tolerances)))
        return function

    return add


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.code = self.pick(np.uint8, np.int8)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def maybe(self, value):
        return self.pick(value, None)

    def floats(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def codes(self, *shape, dtype=None, most=127):
        dtype = dtype or self.code
        return self.rng.integers(-most * (dtype == np.int8), most + 1, shape).astype(dtype)

    def bytes(self, *shape):
        return self.rng.integers(0, 256, shape).astype(np.uint8)

    def scale(self, *shape):
        return self.rng.uniform(0.02, 0.05, shape).astype(np.float32)

    def quantized(self, *shape):
        return [self.codes(*shape), self.scale(), self.maybe(self.codes(most=20))]

    def grid(self):
        return [self.scale(), self.codes(most=20)]


@case("Gelu", "QuickGelu", "FastGelu", "BiasGelu")
def activation(d, op):
    bias = {"FastGelu": [d.maybe(d.floats(8))], "BiasGelu": [d.floats(8)]}.get(op, [])
    return [d.floats(2, 3, 8), *bias], {"alpha": d.maybe(0.5) if op == "QuickGelu" else None}


@case("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_norm(d, op):
    skip = d.floats(*d.pick((2, 3, 8), (1, 3, 8), (3, 8)))
    rest = [d.maybe(d.floats(8)) for _ in range(1 + ("Simplified" not in op))]
    attrs = {"epsilon": d.maybe(0.3), "outputs": d.pick("y", "y _ _ sum")}
    return [d.floats(2, 3, 8), skip, d.floats(8), *rest], attrs


@case("EmbedLayerNormalization")
def embed(d, op):
    ids, kinds = d.codes(2, 3, dtype=np.int32, most=4), d.maybe(np.int32([[0, 1, 1], [1, 0, 0]]))
    tables = [d.floats(5, 8), d.floats(6, 8), None if kinds is None else d.floats(2, 8)]
    mask = d.maybe(np.int32([[1, 1, 0], [1, 0, 0]]))
    places = d.maybe(d.codes(d.pick(1, 2), 3, dtype=np.int32, most=5))
    attrs = {"epsilon": d.maybe(0.3), "outputs": d.pick("y count", "y count sum")}
    return [ids, kinds, *tables, d.floats(8), d.floats(8), mask, places], attrs


@case("FusedMatMul")
def fused_matmul(d, op):
    batched = d.pick(0, 1)
    attrs = {name: d.pick(0, 1) for name in ("transA", "transB")} | {"alpha": d.maybe(0.5)}
    attrs |= {name: batched * d.pick(0, 1) for name in ("transBatchA", "transBatchB")}
    shapes = [(3, 3, 3) if batched else d.pick((3,), (3, 3), (2, 3, 3)) for _ in "ab"]
    return [d.floats(*shape) for shape in shapes], attrs


@case("FusedGemm")
def fused_gemm(d, op):
    attrs = {"transA": d.pick(0, 1), "transB": d.pick(0, 1)}
    attrs |= {"alpha": d.maybe(0.5), "beta": d.maybe(2.0)}
    attrs |= d.pick(
        {"activation": "Tanh"},
        {"activation": "Softplus"},
        {"activation": "Elu", "activation_alpha": 0.4},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
        {"activation": "ThresholdedRelu", "activation_alpha": 0.4},
    )
    return [d.floats(4, 4), d.floats(4, 4), d.maybe(d.floats(*d.pick((4,), (4, 1), ())))], attrs


@case("FusedConv")
def fused_conv(d, op):
    groups = d.pick(1, 2)
    attrs = {"group": groups} | d.pick({"pads": [1] * 4}, {"auto_pad": "SAME_LOWER"})
    attrs |= d.pick(
        {},
        {"activation": "Sigmoid"},
        {"activation": "LeakyRelu", "activation_params": [0.3]},
        {"activation": "Clip", "activation_params": [-0.5, 1.0]},
    )
    rest = [d.maybe(d.floats(4)), d.maybe(d.floats(1, 4, 5, 5))]
    return [d.floats(1, 4, 5, 5), d.floats(4, 4 // groups, 3, 3), *rest], attrs


@case("GridSample")
def grid_sample(d, op):
    attrs = {"mode": d.pick(None, "bilinear", "nearest", "bicubic"), "align_corners": d.pick(0, 1)}
    attrs["padding_mode"] = d.pick(None, "zeros", "border", "reflection")
    return [d.floats(1, 2, 4, 5), d.floats(1, 3, 3, 2)], attrs


@case("QuantizeLinear", "DequantizeLinear")
def conversion(d, op):
    axis = d.pick(None, 0, 1, -1)
    shape = () if axis is None else (3,)
    x = d.floats(3, 3, 3) if op == "QuantizeLinear" else d.codes(3, 3, 3)
    return [x, d.scale(*shape), d.maybe(d.codes(*shape, most=20))], {"axis": axis}


@case("QLinearAdd", "QLinearMul", codes=1)
def quantized_binary(d, op):
    other = d.quantized(*d.pick((2, 5), (5,), (2, 1), ()))
    return [*d.quantized(2, 5), *other, d.scale() * 3, d.codes(most=20)], {}


@case("QLinearSigmoid", "QLinearLeakyRelu", codes=1)
def quantized_unary(d, op):
    attrs = {"alpha": d.maybe(0.3)} if "Leaky" in op else {}
    # onnxruntime aborts if the output's zero point is left out.
    return [*d.quantized(2, 9), *d.grid()], attrs


@case("QLinearSoftmax", codes=1)
def quantized_softmax(d, op):
    output = [np.float32(1 / 256), d.code(-128 * (d.code == np.int8))]
    attrs = {"opset": d.pick(11, 13), "axis": d.pick(None, 1, 2, -1)}
    return [*d.quantized(2, 3, 4), *output], attrs


@case("QLinearAveragePool", "QLinearGlobalAveragePool", codes=1)
def quantized_pool(d, op):
    space = d.pick((6,), (6, 5), (4, 4, 5))
    attrs = {"channels_last": d.pick(0, 1)}
    if "Global" not in op:
        attrs |= {"kernel_shape": [2] * len(space), "strides": d.maybe([2] * len(space))}
        attrs |= {"count_include_pad": d.pick(0, 1)}
        attrs |= d.pick({}, {"pads": [1] * 2 * len(space)}, {"auto_pad": "SAME_UPPER"})
    shape = (2, *space, 3) if attrs["channels_last"] else (2, 3, *space)
    return [d.codes(*shape), *d.grid(), *d.grid()], attrs


@case("QLinearConcat", codes=1)
def quantized_concat(d, op):
    parts = [part for _ in range(d.pick(1, 3)) for part in (d.codes(2, 3), *d.grid())]
    return [*d.grid(), *parts], {"axis": d.pick(0, 1, -1)}


@case("QLinearWhere", codes=1)
def quantized_where(d, op):
    sides = [d.codes(2, 3), *d.grid(), d.codes(*d.pick((3,), (2, 3))), *d.grid()]
    return [d.floats(*d.pick((2, 3), (2, 1))) > 0, *sides, *d.grid()], {}


# Codes of seven bits keep onnxruntime's 16-bit sums from saturating on processors without VNNI.
@case("QGemm", codes=1)
def quantized_gemm(d, op):
    each = d.pick((), (4,))
    right = [d.codes(4, 4, dtype=np.int8, most=63), d.scale(*each), np.zeros(each, np.int8)]
    bias = d.maybe(d.codes(*d.pick((4,), (4, 4), (4, 1)), dtype=np.int32))
    output = d.pick([], [d.scale() * 9, d.codes(most=20)])
    attrs = {"transA": d.pick(0, 1), "transB": d.pick(0, 1), "alpha": d.maybe(0.5)}
    return [d.codes(4, 4), *d.grid(), *right, bias, *output], attrs


@case("DynamicQuantizeMatMul", "MatMulIntegerToFloat")
def integer_product(d, op):
    each = d.pick((), (1,), (5,))
    weights, zeros = d.codes(8, 5, most=63), d.maybe(d.codes(*each, most=9))
    if "Dynamic" in op:
        return [d.floats(2, 3, 8), weights, d.scale(*each), zeros, d.maybe(d.floats(5))], {}
    left, left_zero = d.codes(2, 3, 8, dtype=np.uint8), d.maybe(d.codes(dtype=np.uint8))
    return [left, weights, d.scale(), d.scale(*each), left_zero, zeros, d.maybe(d.floats(5))], {}


@case("MatMulNBits")
def blocked_product(d, op):
    bits, block, depth = d.pick(2, 4), d.pick(16, 32), d.pick(32, 40, 96)
    blocks = -(-depth // block)
    zeros = d.pick(None, d.bytes(6, -(-blocks * bits // 8)), d.floats(6, blocks))
    scales = d.scale(*d.pick((6, blocks), (6 * blocks,)))
    inputs = [d.floats(3, depth), d.bytes(6, blocks, block * bits // 8), scales, zeros]
    attrs = {"K": depth, "N": 6, "bits": bits, "block_size": block, "accuracy_level": d.maybe(1)}
    return [*inputs, None, d.maybe(d.floats(6))], attrs


@case("GatherBlockQuantized")
def blocked_table(d, op):
    bits, block = d.pick(2, 4, 8), d.pick(16, 32)
    zeros = d.maybe(d.bytes(5, -(-(96 // block) * bits // 8)))
    indices = d.codes(*d.pick((3,), (2, 2)), dtype=d.pick(np.int32, np.int64), most=4)
    indices -= d.pick(0, 5)
    inputs = [d.bytes(5, 96 * bits // 8), indices, d.scale(5, 96 // block), zeros]
    return inputs, {"bits": bits, "block_size": block, "quantize_axis": d.pick(None, 1, -1)}


# onnxruntime rounds the inputs and the state to 8 bits, and tenvoy does not.
@case("DynamicQuantizeLSTM", tolerance=0.05)
def quantized_lstm(d, op):
    direction = d.pick("forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    inputs = [d.floats(3, 2, 5), d.codes(ways, 5, 16, most=15), d.codes(ways, 4, 16, most=15)]
    inputs += [d.maybe(d.floats(ways, 32)), d.maybe(np.int32([3, 2]))]
    inputs += [d.maybe(d.floats(ways, *shape)) for shape in ((2, 4), (2, 4), (12,))]
    each = d.pick((ways,), (ways, 16))
    inputs += [d.scale(*each), np.zeros(each, d.code)] * 2
    attrs = {"direction": direction, "hidden_size": 4, "input_forget": d.pick(0, 1)}
    return inputs, attrs | {"clip": d.maybe(0.8), "outputs": "y h c"}


def routing(d):
    attrs = {"k": d.pick(None, 2, 3), "normalize_routing_weights": d.pick(0, 1)}
    attrs["activation_type"] = d.pick(None, "gelu", "silu", "identity", *["swiglu"] * 4)
    if attrs["activation_type"] == "swiglu":
        attrs |= {"swiglu_fusion": 1, "swiglu_limit": d.maybe(0.7)}
        attrs |= {"activation_alpha": d.maybe(1.7), "activation_beta": d.maybe(1.0)}
    width = 32 * (1 + (attrs["activation_type"] == "swiglu"))
    return [d.floats(*d.pick((6, 64), (2, 3, 64))), d.floats(6, 4)], attrs, [(width, 64), (64, 32)]


@case("MoE")
def experts(d, op):
    inputs, attrs, layers = routing(d)
    for width, depth in layers:
        inputs += [d.floats(4, width, depth) / 6, d.maybe(d.floats(4, width))]
    return inputs, attrs


# onnxruntime rounds the activations of 8-bit experts.
@case("QMoE", tolerance=0.02)
def quantized_experts(d, op):
    inputs, attrs, layers = routing(d)
    bits, block, has_zeros, zeros = d.pick(4, 8), d.pick(None, 16, 32), d.pick(False, True), []
    for width, depth in layers:
        each = (4, width, depth // block) if block else (4, width)
        inputs += [d.bytes(4, width, depth * bits // 8), d.scale(*each) / 2 ** (bits - 4)]
        inputs.append(d.maybe(d.floats(4, width)))
        zeros.append(d.bytes(*each[:-1], -(-each[-1] * bits // 8)) if has_zeros else None)
    inputs += [None] * 3 + zeros + [None, d.maybe(d.scale(6, 4))]
    return inputs, attrs | {"expert_weight_bits": bits, "block_size": block}


@case("CausalConvWithState")
def causal_conv(d, op):
    taps, dilation, length = d.pick(2, 4), d.pick(1, 2), d.pick(1, 5)
    last, channels = d.pick(0, 1), d.pick((6,), (2, 3))
    x, past = (
        d.floats(2, size, *channels) if last else d.floats(2, 6, size)
        for size in (length, (taps - 1) * dilation)
    )
    attrs = {"dilation": dilation, "channels_last": last, "ndim": d.maybe(1), "outputs": "y state"}
    attrs["activation"] = d.pick(None, "none", "silu", "swish")
    return [x, d.floats(6, 1, taps), d.maybe(d.floats(6)), d.maybe(past)], attrs


@case("LinearAttention")
def linear_attention(d, op):
    queries, heads = d.pick((2, 2), (4, 2), (2, 4))
    rule, time = d.pick("linear", "gated", "delta", "gated_delta"), d.pick(1, 4)
    keys = min(queries, heads) if d.pick(0, 1) else heads
    inputs = [d.floats(2, time, size) / 2 for size in (queries * 4, keys * 4, heads * 3)]
    inputs.append(d.maybe(d.floats(2, heads, 4, 3)))
    inputs.append(-d.scale(2, time, heads * d.pick(1, 4)) * 9 if "gated" in rule else None)
    inputs.append(d.scale(2, time, d.pick(1, heads)) * 9 if "delta" in rule else None)
    attrs = {"q_num_heads": queries, "kv_num_heads": heads, "update_rule": rule}
    return inputs, attrs | {"scale": d.pick(None, 0.0, 0.3), "outputs": "y state"}


@case("LinearAttentionGate")
def gates(d, op):
    rates = d.maybe(d.floats(2, 3, 4))
    outputs = "decay" if rates is None else "decay rate"
    return [d.floats(2, 3, 4) * 9, d.floats(4), d.floats(4), rates], {"outputs": outputs}


@case("GatedAdd")
def gated_add(d, op):
    gate = d.pick([d.floats(2, 3, 1)], [d.floats(2, 3, 5), d.floats(5, 1)])
    return [d.floats(2, 3, 8), d.floats(2, 3, 8), *gate], {}


@case("GatedRMSNorm")
def gated_norm(d, op):
    attrs = {"activation": d.pick(None, "swish", "sigmoid"), "epsilon": d.maybe(0.3)}
    return [d.floats(2, 3, 8) / 99, d.floats(d.pick(4, 8)), d.floats(2, 3, 8)], attrs


@case("MRotaryEmbedding")
def multimodal_rotary(d, op):
    sections, length = d.pick([4, 2, 2], [2, 1, 1]), d.pick(1, 3)
    attrs = {"mrope_section": sections, "mrope_layout": d.pick(0, 1), "interleaved": d.pick(0, 1)}
    if sum(sections) < 8:
        attrs |= {"rotary_embedding_dim": 8, "num_heads": 2}
    x = d.floats(*d.pick((2, length, 32), (2, 2, length, 16)))
    places = d.codes(3, 2, length, dtype=np.int64, most=8)
    return [x, places, d.floats(9, sum(sections)), d.floats(9, sum(sections))], attrs


@oracle
def accepted(op, draws):
    """Each draw that onnxruntime runs: its number, model, feeds and outputs."""
    found = []
    for number, (inputs, attrs) in enumerate(draws):
        names = [f"in{index}" if x is not None else "_" for index, x in enumerate(inputs)]
        given = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name != "_"}
        attrs = {name: value for name, value in attrs.items() if value is not None}
        outputs = [name.strip("_") for name in attrs.pop("outputs", "y").split()]
        op_name, names, _, attrs = node(
            f"com.microsoft.{op}", " ".join(names).rstrip(" _"), **attrs
        )
        # The first input is fed. The others are constants in every second draw.
        feeds = dict(given) if number % 2 else {"in0": given["in0"]}
        constants = {name: x for name, x in given.items() if name not in feeds}
        wanted = [name for name in outputs if name]
        model = model_of([(op_name, names, outputs, attrs)], feeds, constants, wanted)
        try:
            found.append((number, model, feeds, onnxruntime_outputs(model, feeds)))
        except Exception as error:
            # onnxruntime's errors have no base class of their own.
            if "onnxruntime" not in type(error).__module__:
                raise
    return found


@pytest.mark.parametrize("op", CASES)
def test_an_op_gives_onnxruntimes_results(op):
    build, tolerances = CASES[op]
    draws = [build(Draw(seed), op) for seed in range(DRAWS)]
    found = accepted(op, draws)
    assert len(found) >= DRAWS // 3
    for number, model, feeds, expected in found:
        for optimize in (False, True):
            try:
                assert_same(outputs_of(model, feeds, optimize=optimize), expected, **tolerances)
            except Exception as error:
                inputs, attrs = draws[number]
                error.add_note(f"{attrs} on {[getattr(x, 'shape', None) for x in inputs]}")
                raise
