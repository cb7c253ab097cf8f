"""`precision="preferred_fp16"`, and models that are stored in float16."""

import pickle
import platform

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import assert_same, model_of, node, onnxruntime_outputs
from support.models import feeds as feeds_for
from support.models import path_for_test

# Elsewhere 16 bits gain nothing, so products stay in float32.
ROUNDS = platform.machine().lower() in ("x86_64", "amd64", "wasm32")


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def powers_of_ten(rng, most, *shape):
    return (10.0 ** rng.uniform(-most, most, shape)).astype(np.float32)


def rounded(model, feeds, **options):
    return next(iter(tv.load(model, precision="preferred_fp16", **options).predict(feeds).values()))


def layer(x, w):
    return model_of([node("MatMul", "x w")], {"x": x}, {"w": w})


def product(x, w):
    return rounded(layer(x, w), {"x": x})


def assert_within_promise(actual, expected, error=0.01):
    assert (actual.dtype, actual.shape) == (np.float32, expected.shape)
    a, b = actual.astype(float).ravel(), expected.astype(float).ravel()
    assert np.abs(a - b).max() <= error * np.abs(b).max()
    assert a @ b >= 0.9999 * np.linalg.norm(a) * np.linalg.norm(b)


def assert_each_accurate(x, w):
    """Each error is measured against its own terms, so no output can hide behind a larger one."""
    terms = np.sqrt(np.square(x, dtype=float) @ np.square(w, dtype=float))
    assert (np.abs(product(x, w) - x.astype(float) @ w) <= 3e-3 * terms).all()


def test_layers_of_any_size_round_and_stay_close():
    rng = np.random.default_rng(0)
    for rows in (1, 2, 7, 50, 251):
        depth, columns = rng.integers(90, 1100), rng.integers(90, 300)
        feeds = {"x": normal(rng, rows, depth), "r": normal(rng, rows, columns)}
        nodes = [node("Gemm", "x w b", "s", transB=1, alpha=0.5), node("Add", "s r", "t")]
        weights = {"w": normal(rng, columns, depth), "b": normal(rng, columns)}
        model = model_of([*nodes, node(rng.choice(["Relu", "Gelu"]), "t")], feeds, weights)
        actual, (expected,) = rounded(model, feeds), onnxruntime_outputs(model, feeds)
        assert_within_promise(actual, expected, 5e-4)
        assert (actual != tv.load(model).predict(feeds)["y"]).any() == ROUNDS
        assert_same(tv.load(model).predict(feeds)["y"], expected)


@pytest.mark.parametrize(
    ("op", "weights", "attrs"),
    [
        ("Conv", (130, 101, 1, 1), {}),
        ("Conv", (90, 101, 3, 3), {"pads": [1] * 4}),
        ("Conv", (90, 19, 5, 5), {"pads": [2] * 4, "strides": [2, 2]}),
        ("Conv", (140, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
        ("Conv", (160, 40, 2, 3), {"group": 2, "dilations": [2, 1]}),
        ("Conv", (90, 64, 3), {"strides": [2]}),
        ("ConvTranspose", (70, 90, 4, 4), {"strides": [2, 2]}),
    ],
)
def test_convolutions_round_and_stay_close(op, weights, attrs):
    rng = np.random.default_rng(1)
    channels = weights[1] * attrs.get("group", 1) if op == "Conv" else weights[0]
    feeds = {"x": normal(rng, 2, channels, *(11, 13)[: len(weights) - 2])}
    model = model_of([node(op, "x w", **attrs)], feeds, {"w": normal(rng, *weights)})
    actual, (expected,) = rounded(model, feeds), onnxruntime_outputs(model, feeds)
    assert_within_promise(actual, expected, 4e-3)
    assert (actual != tv.load(model).predict(feeds)["y"]).any() == ROUNDS
    feeds["x"][1, 2, 5] = np.nan
    (expected,) = onnxruntime_outputs(model, feeds)
    assert_same(rounded(model, feeds), expected, 1e-2)


def test_rows_columns_and_channels_of_any_size():
    rng = np.random.default_rng(2)
    x, w, channels = normal(rng, 40, 700), normal(rng, 700, 150), powers_of_ten(rng, 4, 700)
    x[7], w[:, 9], w[11] = 0, 0, 0
    assert_each_accurate(x * powers_of_ten(rng, 20, 40, 1), w * powers_of_ten(rng, 6, 150))
    assert_each_accurate(x * channels, w / channels[:, None])
    assert_each_accurate(x, w * 1e-20)


@pytest.mark.parametrize("size", [30, 1e3, 1e6])
def test_outlier_channels(size):
    rng = np.random.default_rng(3)
    x, w = normal(rng, 20, 600), normal(rng, 600, 200)
    gains = np.where(np.arange(600) % 97 == 5, size, 1).astype(np.float32)
    lone = w.copy()
    lone[5, 7] = size
    for a, b in [(x * gains, w), (x, w * gains[:, None]), (x / gains, lone)]:
        assert_within_promise(product(a, b), a.astype(float) @ b, 3e-3)
    assert_each_accurate(x * gains, w / gains[:, None])
    # Half of the outputs ignore an outlier, and must not suffer from it.
    x[:, 5], w[5, :100] = size, 0
    assert_within_promise(product(x, w)[:, :100], x.astype(float) @ w[:, :100])


def test_layers_that_would_lose_stay_in_float32():
    rng = np.random.default_rng(4)
    x, w = normal(rng, 20, 128), normal(rng, 128, 128)
    infinite = np.where(np.eye(128, k=127), np.float32(np.inf), w)
    for weights in (np.eye(128, dtype=np.float32), w * (w > 1.3), w[:, :8], infinite):
        plain = tv.load(layer(x, weights)).predict({"x": x})["y"]
        np.testing.assert_array_equal(product(x, weights), plain)


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e36])
def test_an_extreme_input_reaches_its_own_row(rows, value):
    rng = np.random.default_rng(5)
    x, w = normal(rng, rows, 700), normal(rng, 700, 140)
    x[rows // 2, 600], w[600, 3] = value, 1e-9
    actual, expected = product(x, w), (x.astype(float) @ w).astype(np.float32)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same(ours, theirs, 1e-3)


@pytest.mark.parametrize("depth", [97, 512, 4096])
def test_the_largest_sums_do_not_overflow(depth):
    signs = np.random.default_rng(6).choice(np.float32([-1, 1]), depth)
    x, w = np.outer(np.float32([3e4, -1e-3, 7]), signs), np.outer(signs, np.float32(range(1, 99)))
    np.testing.assert_allclose(product(x, w), x.astype(float) @ w, rtol=1e-3)


@pytest.mark.hosts("native")
def test_results_do_not_depend_on_the_thread_count():
    rng = np.random.default_rng(7)
    for rows in (1, 34, 301):
        x, w = normal(rng, rows, 600), normal(rng, 600, 400)
        x[5::17, 3] = 1e20
        first, *others = (rounded(layer(x, w), {"x": x}, threads=n) for n in (1, 2, 3))
        for other in others:
            np.testing.assert_array_equal(other, first)


def test_the_option_survives_pickling_and_needs_the_optimiser():
    rng = np.random.default_rng(8)
    x, w = normal(rng, 3, 128), normal(rng, 128, 128)
    copy = pickle.loads(pickle.dumps(tv.load(layer(x, w), precision="preferred_fp16")))
    np.testing.assert_array_equal(copy.predict({"x": x})["y"], product(x, w))
    with pytest.raises(tv.InputError, match="optimize=False"):
        tv.load(layer(x, w), precision="preferred_fp16", optimize=False)


def language_model(dtype, computed):
    """A table, three projections of one input, a convolution, and an output tied to the table."""
    rng = np.random.default_rng(9)
    shapes = {"table": (1024, 256), "q": (256, 256), "k": (256, 256), "v": (256, 256)}
    shapes["filters"] = (256, 256, 1, 1)
    weights = {name: (normal(rng, *shape) / 16).astype(dtype) for name, shape in shapes.items()}
    code = {np.float16: 10, np.float32: 1}[computed]
    nodes = [node("Cast", name, f"{name}.w", to=code) for name in weights]
    nodes += [
        node("Gather", "table.w ids", "x"),
        *(node("MatMul", f"x {name}.w", f"{name}.y") for name in "qkv"),
        node("Sum", "q.y k.y v.y", "sum"),
        node("Reshape", "sum image", "pixels"),
        node("Conv", "pixels filters.w", "mixed"),
        node("Flatten", "mixed", "hidden"),
        node("Transpose", "table.w", "tied"),
        node("MatMul", "hidden tied"),
    ]
    feeds = {"ids": rng.integers(0, 1024, 9, np.int64)}
    constants = weights | {"image": np.int64([-1, 256, 1, 1])}
    return model_of(nodes, feeds, constants), feeds


@pytest.mark.parametrize("computed", [np.float16, np.float32])
def test_weights_that_are_stored_in_float16(computed):
    model, feeds = language_model(np.float16, computed)
    tolerance = 2e-3 if computed == np.float16 else 1e-5
    (expected,) = onnxruntime_outputs(model, feeds)
    assert_same(tv.load(model).predict(feeds)["y"], expected, tolerance)
    assert_same(rounded(model, feeds), expected, 2e-3)


def test_a_rounded_table_and_its_tied_output():
    model, feeds = language_model(np.float32, np.float32)
    assert_within_promise(rounded(model, feeds), onnxruntime_outputs(model, feeds)[0], 1e-3)


# A sandbox reports its whole memory, which never shrinks after loading.
@pytest.mark.hosts("native")
def test_weights_in_16_bits_take_half_the_memory(tmp_path):
    def memory(stored, computed, **options):
        # A model that is loaded from bytes also counts those.
        (tmp_path / "model.onnx").write_bytes(language_model(stored, computed)[0])
        return tv.load(tmp_path / "model.onnx", **options).stats().memory

    whole = memory(np.float32, np.float32)
    assert memory(np.float16, np.float16) < 0.55 * whole
    assert memory(np.float16, np.float32) < 0.55 * whole
    share = memory(np.float32, np.float32, precision="preferred_fp16") / whole
    assert share < (0.55 if ROUNDS else 0.9)


@pytest.mark.parametrize("scale", [1e-7, 1e6])
def test_a_table_outside_the_range_of_float16_stays_whole(scale):
    table, ids = normal(np.random.default_rng(10), 600, 40), np.array([3, 599])
    table[599] *= scale
    model = model_of([node("Gather", "table ids")], {"ids": ids}, {"table": table})
    np.testing.assert_array_equal(rounded(model, {"ids": ids}), table[ids])


@pytest.mark.parametrize(("name", "length"), [("minilm", 24), ("mobilenetv2", None), ("piper", 8)])
def test_real_models(name, length):
    path, feeds = path_for_test(name), feeds_for(name, length=length)
    assert_within_promise(rounded(path, feeds), onnxruntime_outputs(path, feeds)[0])
