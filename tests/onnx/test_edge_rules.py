"""The kinds of fault that runtimes keep having: edges, extremes, empties, NaN and old meanings."""

import itertools

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import assert_same, check, model_of, node, outputs_of

RNG = np.random.default_rng(0)
MIN, MAX = -(2**63), 2**63 - 1


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def expect(nodes, feeds, expected, constants=None, opset=21, tolerance=1e-6):
    model = model_of(nodes, feeds, constants, opsets={"": opset})
    for optimize in (False, True):
        assert_same(outputs_of(model, feeds, optimize=optimize), list(expected), tolerance)


def test_pooling_geometry():
    rng = np.random.default_rng(1)
    for op, _ in itertools.product(["MaxPool", "AveragePool", "LpPool"], range(25)):
        rank = int(rng.integers(1, 3))
        kernel = rng.integers(1, 4, rank)
        attrs = {"kernel_shape": kernel.tolist(), "strides": rng.integers(1, 4, rank).tolist()}
        if rng.random() < 0.4:
            attrs["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
            # onnxruntime pads by a negative amount where the stride passes the kernel.
            attrs["strides"] = np.minimum(attrs["strides"], kernel).tolist()
        else:
            attrs["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
            attrs["ceil_mode"] = int(rng.integers(2))
        if op == "AveragePool":
            attrs["count_include_pad"] = int(rng.integers(2))
        outputs = "y"
        if op == "MaxPool":
            outputs, attrs["storage_order"] = "y where", int(rng.integers(2))
        check([node(op, "x", outputs, **attrs)], {"x": floats(2, 3, *rng.integers(4, 9, rank))})


def test_an_average_leaves_out_what_overhangs_whether_or_not_pads_are_stated():
    feeds = {"x": np.float32([[[1, 2, 3, 4, 5, 6]]])}
    attrs = {"strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    for pads in [{}, {"pads": [0, 0]}]:
        check([node("AveragePool", "x", kernel_shape=[3], **attrs, **pads)], feeds)
        # A dilated pool counts it, as the standard's reference does.
        dilated = node("AveragePool", "x", kernel_shape=[2], dilations=[2], **attrs, **pads)
        expect([dilated], feeds, [np.float32([[[2, 4, 2.5]]])])


def test_automatic_padding_of_convolutions():
    for mode, size, kernel, stride in itertools.product(
        ["SAME_UPPER", "SAME_LOWER", "VALID"], [5, 6], [2, 3], [1, 2]
    ):
        for op in ("Conv", "ConvTranspose"):
            nodes = [node(op, "x w b", auto_pad=mode, strides=[stride, 1])]
            check(
                nodes, {"x": floats(1, 2, size, 4)}, {"w": floats(2, 2, kernel, 2), "b": floats(2)}
            )


def test_slices_with_extreme_bounds_and_steps():
    x = np.arange(7, dtype=np.float32)
    feeds = {"x": x, "starts": ints(0), "ends": ints(0), "steps": ints(1)}
    nodes = [node("Slice", "x starts ends axes steps")]
    model = tv.load(model_of(nodes, feeds, {"axes": ints(-1)}))
    bounds = [MIN, -(2**31), -8, -7, -1, 0, 3, 6, 7, 2**31, MAX]
    for start, end, step in itertools.product(bounds, bounds, [MIN, -3, -1, 1, 2, 2**32, MAX]):
        # Unlike Python, ONNX clamps the start of a backward slice to the first element.
        expected = x[max(start, -7) if step < 0 else start : end : step]
        actual = model.predict([x, ints(start), ints(end), ints(step)])["y"]
        assert actual.tolist() == expected.tolist(), (start, end, step)


def test_negative_indices_count_from_the_end_and_wild_ones_are_errors():
    x = floats(3, 4)
    for op, good in [
        ("Gather", ints(-3, -1)),
        ("GatherElements", ints([-3, -1, 0, 2])),
        ("GatherND", ints([-1, -4])),
    ]:
        model = tv.load(check([node(op, "x i")], {"x": x, "i": good}))
        for wild in (4, -5, 2**32, MIN, MAX):
            with pytest.raises(tv.InputError, match="out of range"):
                model.predict([x, np.full_like(good, wild)])


def test_empty_tensors():
    x = floats(0, 3, 4, 4)
    constants = {"w": floats(3, 3, 1, 1), "c": floats(3) ** 2, "v": floats(4), "axis": ints(0)}
    for nodes, shape in [
        ([node("Conv", "x w")], x.shape),
        ([node("BatchNormalization", "x c c c c")], x.shape),
        ([node("InstanceNormalization", "x c c")], x.shape),
        ([node("LayerNormalization", "x v v")], x.shape),
        ([node("LRN", "x", size=3)], x.shape),
        ([node("Softmax", "x")], x.shape),
        *(([node(op, "x", axis=0)], x.shape) for op in ("Softmax", "LogSoftmax", "Hardmax")),
        ([node("MaxPool", "x", kernel_shape=[2, 2])], (0, 3, 3, 3)),
        ([node("GlobalAveragePool", "x")], (0, 3, 1, 1)),
        ([node("SpaceToDepth", "x", blocksize=2)], (0, 12, 2, 2)),
        ([node("MatMul", "x v")], (0, 3, 4)),
        ([node("Concat", "x x", axis=1)], (0, 6, 4, 4)),
        ([node("Flatten", "x")], (0, 48)),
        ([node("ReduceSum", "x axis", keepdims=0)], (3, 4, 4)),
    ]:
        expect(nodes, {"x": x}, [np.zeros(shape, np.float32)], constants)
    expect([node("MatMul", "a b")], {"a": floats(2, 0), "b": floats(0, 3)}, [np.zeros((2, 3), "f")])
    expect(
        [node("Attention", "q q q", q_num_heads=2, kv_num_heads=2)],
        {"q": floats(0, 3, 8)},
        [floats(0, 3, 8)],
        opset=23,
    )


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 12, 13, 17, 18, 21])
def test_meanings_that_changed_between_opsets(opset):
    x, opsets = floats(2, 4, 3, 2), {"": opset}
    constants = {
        "one": ints(1),
        "zero": ints(0),
        "pads": ints(0, 1, 0, 0, 0, 0, 2, 0),
        "sizes": ints(1, 3),
    }
    constants |= {"low": np.float32(-0.5), "c": floats(4) ** 2}

    def either(op, since, inputs, outputs="y", **attrs):
        return (
            node(op, f"x {inputs}", outputs) if opset >= since else node(op, "x", outputs, **attrs)
        )

    for nodes in [
        *([node(op, "x")] for op in ("Softmax", "LogSoftmax", "Hardmax")),
        *([node(op, "x", axis=2)] for op in ("Softmax", "LogSoftmax", "Hardmax")),
        [either("Clip", 11, "low", min=-0.5)],
        [either("Pad", 11, "pads low", pads=constants["pads"].tolist(), value=-0.5)],
        [either("Slice", 10, "zero one one", starts=[0], ends=[1], axes=[1])],
        [either("Unsqueeze", 13, "one", axes=[1])],
        [either("ReduceSum", 13, "one", axes=[1])],
        [either("ReduceMean", 18, "one", axes=[1])],
        [
            node("Split", "x sizes", "a b", axis=1)
            if opset >= 13
            else node("Split", "x", "a b", axis=1, split=[1, 3])
        ],
        [node("TopK", "x one", "a b") if opset >= 10 else node("TopK", "x", "a b", k=1)],
        [node("BatchNormalization", "x c c c c")],
        [node("Dropout", "x")],
    ]:
        check(nodes, {"x": x}, constants, opsets=opsets)


def test_group_normalization_scales_by_group_before_opset_21():
    x, scale = floats(2, 6, 5), floats(3)
    groups = x.reshape(2, 3, 10)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    expected = [(normal * scale[:, None] + scale[:, None]).reshape(x.shape)]
    nodes = [node("GroupNormalization", "x s s", num_groups=3)]
    expect(nodes, {"x": x}, expected, {"s": scale}, opset=18)
    expect(nodes, {"x": x}, expected, {"s": scale.repeat(2)}, opset=21)


def test_broadcasting_along_an_axis_before_opset_7():
    x, b = floats(2, 3, 4), floats(3)
    expect([node("Add", "x b", broadcast=1, axis=1)], {"x": x, "b": b}, [x + b[:, None]], opset=6)
    expect([node("PRelu", "x b")], {"x": x, "b": b}, [np.where(x < 0, x * b[:, None], x)], opset=6)


def test_axes_that_turn_out_empty():
    x, feeds = floats(2, 3), {"axes": ints()}
    expect([node("ReduceSum", "x axes")], feeds, [x.sum(keepdims=True)], {"x": x})
    expect([node("ReduceL1", "x axes", noop_with_empty_axes=1)], feeds, [np.abs(x)], {"x": x})


def test_integer_division_truncates_where_the_dtype_is_not_known_at_load():
    for a, b, quotient in [
        (ints(7, -7), ints(2, 2), ints(3, -3)),
        (np.float32([7]), np.float32([2]), np.float32([3.5])),
    ]:
        nodes = [
            node("SequenceConstruct", "a b", "s"),
            node("SequenceAt", "s first", "p"),
            node("SequenceAt", "s last", "q"),
            node("Div", "p q"),
        ]
        expect(nodes, {"a": a, "b": b}, [quotient], {"first": np.int64(0), "last": np.int64(-1)})


def test_results_keep_a_dtype_that_is_not_known_at_load():
    halves, counts = floats(1, 4, 1).astype(np.float16), ints([1, 2], [3, 4])
    constants = {"first": np.int64(0), "two": np.int64(2), "labels": ints([3])}
    constants |= {"w": np.ones((1, 1, 1), np.float16), "weights": np.ones(4, np.float16)}
    hide = [node("SequenceConstruct", "given", "list"), node("SequenceAt", "list first", "x")]
    for last, x in [
        (node("RNN", "x w w", hidden_size=1), halves),
        (node("STFT", "x two _ two"), halves),
        (node("SoftmaxCrossEntropyLoss", "x labels weights"), halves),
        (node("Gemm", "x x x", beta=0.5), counts),
    ]:
        known = outputs_of(model_of([last], {"x": x}, constants), [x])
        assert known[0].dtype == x.dtype
        expect([*hide, last], {"given": x}, known, constants, tolerance=4e-3)


def test_nan_spreads():
    x = np.float32([[1, np.nan, -1], [1, 2, 3]])
    constants = {"zero": np.float32(0), "one": np.float32(1), "axis": ints(1)}
    for op, inputs, expected in [
        ("Relu", "x", np.maximum(x, 0)),
        ("Clip", "x zero one", np.clip(x, 0, 1)),
        ("Max", "zero x", np.maximum(x, 0)),
        ("Min", "x zero", np.minimum(x, 0)),
        ("Mul", "x zero", x * 0),
        ("Sub", "x x", x - x),
        ("ReduceMax", "x axis", x.max(1, keepdims=True)),
        ("ReduceMin", "x axis", x.min(1, keepdims=True)),
        ("Softmax", "x", np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        ("Equal", "x x", x == x),
        ("GreaterOrEqual", "x zero", x >= 0),
    ]:
        expect([node(op, inputs)], {"x": x}, [expected], constants)


def test_norms_of_values_with_a_large_mean():
    x = floats(2, 4, 64) + np.float32(10_000)
    wide = x.astype(np.float64)
    centered = wide - wide.mean(2, keepdims=True)
    expected = [(centered / np.sqrt(wide.var(2, keepdims=True) + 1e-5)).astype(np.float32)]
    constants = {"ones": np.ones(64, "f"), "s": np.ones(4, "f"), "b": np.zeros(4, "f")}
    for nodes in [
        [node("LayerNormalization", "x ones")],
        [node("InstanceNormalization", "x s b")],
        [node("GroupNormalization", "x s b", num_groups=4)],
        [node("MeanVarianceNormalization", "x", axes=[2])],
        [node("Sub", "x x", "z"), node("com.microsoft.SkipLayerNormalization", "x z ones")],
    ]:
        expect(nodes, {"x": x}, expected, constants, tolerance=2e-3)


def test_half_precision_sums_do_not_overflow_on_the_way():
    x = np.full((1, 4096), 300, np.float16)
    expect([node("ReduceMean", "x")], {"x": x}, [np.float16([[300]])])
    expect([node("ReduceL2", "x")], {"x": x}, [np.float16([[19200]])])
    expect([node("LpNormalization", "x")], {"x": x}, [np.full_like(x, 1 / 64)])
    # Out of a sequence, the dtype is not known at load.
    nodes = [node("SequenceConstruct", "x", "list"), node("SequenceAt", "list first", "item")]
    x = x[None]
    for op, attrs, expected in [
        ("LpNormalization", {}, np.full_like(x, 1 / 64)),
        ("ReduceL2", {}, np.float16([[[19200]]])),
        ("GlobalLpPool", {}, np.float16([[[19200]]])),
        ("LpPool", {"kernel_shape": [4096]}, np.float16([[[19200]]])),
    ]:
        expect([*nodes, node(op, "item", **attrs)], {"x": x}, [expected], {"first": np.int64(0)})


def test_an_integer_norm_does_not_overflow_on_the_way():
    for x in (np.int32([3, -4]) * 10**5, np.int64([3, -4]) * 10**10):
        expect([node("ReduceL2", "x")], {"x": x}, [x[:1] // 3 * 5])


def test_hardmax_picks_the_first_of_the_lowest_values_too():
    x = np.float32([[-np.inf, -np.inf], [-np.inf, -5], [2, 2]])
    expect([node("Hardmax", "x")], {"x": x}, [np.float32([[1, 0], [0, 1], [1, 0]])])


def test_random_ops_have_their_distributions_and_draw_anew():
    x = np.full((200, 100), 0.25, np.float32)
    constants = {
        "ratio": np.float32(0.25),
        "on": np.bool_(True),
        "logits": np.log(np.float32([[1, 3]])),
    }
    for random, mean, deviation in [
        (node("RandomNormal", "", shape=[20_000], mean=3.0, scale=2.0, seed=1.0), 3, 2),
        (node("RandomNormalLike", "x", seed=2.0), 0, 1),
        (node("RandomUniform", "", shape=[20_000], low=1.0, high=4.0, seed=3.0), 2.5, 0.866),
        (node("RandomUniformLike", "x", seed=4.0), 0.5, 0.289),
        (node("Bernoulli", "x", seed=5.0), 0.25, 0.433),
        (node("Multinomial", "logits", sample_size=20_000, seed=6.0), 0.75, 0.433),
        (node("Dropout", "x ratio on", seed=7), 0.25, 0.144),
    ]:
        data = model_of([random], {"x": x}, constants)
        model = tv.load(data)
        first, second = (model.predict([x])["y"] for _ in range(2))
        assert first.mean() == pytest.approx(mean, abs=0.04 * deviation), random
        assert first.std() == pytest.approx(deviation, rel=0.03), random
        assert not np.array_equal(first, second)
        assert np.array_equal(first, tv.load(data).predict([x])["y"])
    unseeded = model_of([node("RandomUniformLike", "x")], {"x": x})
    assert not np.array_equal(*(tv.load(unseeded).predict([x])["y"] for _ in range(2)))


def test_a_run_of_half_precision_nodes_rounds_once_unless_it_casts():
    x, constants = np.float16([2048, 60000]), {"one": np.float16(1)}
    nodes = [
        node("Add", "x one", "a"),
        node("Mul", "a x", "b"),
        node("Div", "b x", "c"),
        node("Sub", "c x"),
    ]
    expect(nodes, {"x": x}, [np.float16([1, 1])], constants, tolerance=1e-2)
    nodes = [node("Cast", "wide", "half", to=10), node("Cast", "half", to=1)]
    expect(nodes, {"wide": np.float32([2049])}, [np.float32([2048])])


def test_halves_stay_unrounded_through_splits_and_joins():
    nodes = [
        node("Add", "x one", "sum"),
        node("Split", "sum", "a b", num_outputs=2),
        node("Concat", "b a", "joined", axis=0),
        node("Sub", "joined x"),
    ]
    feeds, expected = {"x": np.float16([2048, 2048])}, np.float16([[1, 1], [2048, 2048]])
    model = model_of(nodes, feeds, {"one": np.float16(1)}, outputs=["y", "joined"])
    assert_same(outputs_of(model, feeds), list(expected))


def test_a_power_has_the_dtype_of_its_base():
    check([node("Pow", "x power")], {"x": np.int32([2, 3]), "power": np.float16([3, 2])})


def spelled_atan2():
    return [
        node("Div", "y x", "ratio"),
        node("Atan", "ratio", "angle"),
        node("Greater", "y zero", "above"),
        node("Less", "x zero", "left"),
        node("Add", "angle pi", "more"),
        node("Sub", "angle pi", "less"),
        node("Where", "above more less", "turned"),
        node("Where", "left turned angle", "result"),
    ]


ANGLES = {"zero": np.float32(0), "pi": np.float32(np.pi)}


def test_atan2_as_exporters_spell_it_is_zero_at_the_origin():
    feeds = {"y": np.float32([0, 0, 1, -1, 2, np.nan]), "x": np.float32([0, 3, 0, -1, -5, 1])}
    expect(spelled_atan2(), feeds, [np.arctan2(feeds["y"], feeds["x"])], ANGLES)


def test_atan2_as_exporters_spell_it_keeps_its_sign_on_the_negative_axis():
    feeds = {"y": np.float32([0]), "x": np.float32([-2])}
    expect(spelled_atan2(), feeds, [np.float32([-np.pi])], ANGLES)


def test_the_phase_of_a_negative_real_bin_is_pi():
    nodes = [
        node("STFT", "sound step window", "spectra"),
        node("Gather", "spectra first", "x", axis=-1),
        node("Gather", "spectra second", "y", axis=-1),
        *spelled_atan2(),
    ]
    sound = floats(1, 90, 1) - 2
    constants = {"step": np.int64(9), "window": np.ones(9, np.float32), **ANGLES}
    constants |= {"first": np.int64(0), "second": np.int64(1)}
    phases = np.angle(np.fft.rfft(sound.reshape(1, 10, 9)))
    expect(nodes, {"sound": sound}, [phases], constants, tolerance=1e-4)


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_clip_of_zero_means_no_clipping(op, gates):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.standard_normal((3, 2, 4), np.float32)}
    weights = {name: rng.standard_normal((1, 4 * gates, 4), np.float32) for name in "wr"}
    results = [
        outputs_of(model_of([node(op, "x w r", hidden_size=4, **attrs)], feeds, weights), feeds)
        for attrs in ({"clip": 0.0}, {})
    ]
    np.testing.assert_array_equal(*results)
