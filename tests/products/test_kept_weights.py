"""Kept weights may be multiplied by other arithmetic, which must be as good as a plain sum.

Each error is measured against the sum of its own terms' sizes, so a small output cannot hide
behind a large one.
"""

import numpy as np
import pytest

import tenvoy as tv
from support import windows
from support.onnx_text import parsed
from support.windows import assert_close, packed, random_array, run


def normal(rng, *shape):
    return random_array(rng, shape, "float32")


def powers_of_ten(rng, most, *shape):
    return (10.0 ** rng.uniform(-most, most, shape)).astype(np.float32)


def product(a, b):
    return run("matmul", a, packed("pack_matmul", b))


def exact(a, b):
    return (a.astype(float) @ b).astype(np.float32)


def assert_accurate(a, b):
    sizes = np.abs(a).astype(float) @ np.abs(b)
    assert (np.abs(product(a, b) - exact(a, b)) <= 1e-5 * sizes).all()


def test_any_sizes_with_an_epilogue():
    rng = np.random.default_rng(0)
    for _ in range(25):
        m, k, n = rng.choice([1, 13, 14, 49, 203]), rng.integers(96, 1100), rng.integers(128, 300)
        a, b, bias, residual = (normal(rng, *shape) for shape in [(m, k), (k, n), (n,), (m, n)])
        weights = packed("pack_matmul", b)
        actual = run("matmul", a, weights, bias, residual, alpha=0.5, activation="relu")
        assert_close(actual, np.maximum(0.5 * exact(a, b) + bias + residual, 0))
    assert_close(run("matmul", a.astype(float), weights), a.astype(float) @ b)


def test_rows_and_columns_of_any_size():
    rng = np.random.default_rng(1)
    a, b = normal(rng, 60, 700), normal(rng, 700, 150)
    a[7], b[:, 9] = 0, 0
    assert_accurate(a * powers_of_ten(rng, 20, 60, 1), b * powers_of_ten(rng, 8, 150))
    assert_accurate(np.maximum(a, 0) + 100, b)
    assert_accurate(a, np.abs(b) * 1e-20)


def test_large_inputs_that_meet_small_weights():
    rng = np.random.default_rng(2)
    a, b, scales = normal(rng, 30, 200), normal(rng, 200, 130), powers_of_ten(rng, 4, 200)
    assert_accurate(a * scales, b / scales[:, None])
    # A sentinel that one output alone ignores.
    a[:, 5], b[5, 77] = 1e9, 0
    assert_accurate(a, b)
    assert_accurate(a, b * (rng.random(b.shape) < 0.1))


def test_an_identity_is_exact():
    a = normal(np.random.default_rng(3), 20, 128)
    np.testing.assert_array_equal(product(a, np.eye(128, dtype=np.float32)), a)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_an_extreme_value_reaches_its_own_row_or_column(value):
    rng = np.random.default_rng(4)
    for side in range(2):
        a, b = normal(rng, 30, 100), normal(rng, 100, 140)
        (a, b)[side][11, 12] = value
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(product(a, b), exact(a, b), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("channels", "taps"), [(128, 1), (100, 3), (3, 7), (5, 19), (600, 2)])
def test_strided_convolutions(channels, taps):
    rng = np.random.default_rng(5)
    x, w = normal(rng, 2, channels, 21, 20), normal(rng, 130, channels, taps, taps)
    attrs = {"strides": [2, 2], "dilations": [1, 1], "pads": [taps // 2] * 4, "groups": 1}
    actual = run("conv", x, packed("pack_conv", w, **attrs), **attrs)
    assert_close(actual, windows.conv(x, w, **attrs))


@pytest.mark.hosts("native")
def test_results_do_not_depend_on_the_thread_count():
    rng = np.random.default_rng(6)
    text = "layer (float[n, 600] x) => (float[n, 400] y) { y = MatMul(x, w) }"
    model = parsed(text, constants={"w": normal(rng, 600, 400)})
    for rows in (33, 450):
        x = normal(rng, rows, 600)
        x[::17, 3] = 1e20
        first, *others = (tv.load(model, threads=n).predict([x])["y"] for n in (1, 2, 3, 8))
        for other in others:
            np.testing.assert_array_equal(other, first)
