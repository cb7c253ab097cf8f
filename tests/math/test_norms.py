"""Softmax and the normalisations against their formulas in float64."""

import numpy as np
import pytest

import tenvoy as tv
from support.arrays import FLOATS, assert_matches, sample, scattered
from tenvoy._core.dispatch import apply

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROW_LENGTHS = [1, 2, 3, 7, 15, 16, 17, 63, 64, 100, 384, 2049, 9001, 140_000]


def log_softmax(x, axis):
    shifted = x.astype("float64") - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def standardized(x, axes, epsilon=1e-5, centered=True):
    x = x.astype("float64")
    x = x - x.mean(axes, keepdims=True) if centered else x
    return x / np.sqrt((x**2).mean(axes, keepdims=True) + epsilon)


@pytest.mark.parametrize("dtype", FLOATS)
def test_softmax(dtype):
    rng = np.random.default_rng(1)
    for shape in [*((3, n) for n in ROW_LENGTHS), (2, 5, 33), (700, 10), (0, 4)]:
        array = sample(rng, dtype, shape) + np.array(100, dtype)
        for axis in range(-1, len(shape) - 1) if array.size else [1]:
            expected = log_softmax(array, axis)
            for x in (array, scattered(rng, array)):
                assert_matches(tv.softmax(x, axis), np.exp(expected).astype(dtype), str(shape), 32)
                assert_matches(tv.log_softmax(x, axis), expected.astype(dtype), str(shape), 8, 1)


def test_softmax_of_masked_and_broken_rows():
    for length in (3, 16, 37, 200):
        x = np.zeros((5, length), "float32")
        x[0, 1:], x[1, 1:], x[2], x[3, -1], x[4, 1] = -np.inf, -3e38, -np.inf, np.nan, np.inf
        for array, axis in [(x, 1), (x.T.copy(), 0)]:
            assert_matches(
                tv.softmax(array, axis), np.exp(log_softmax(array, axis)).astype("float32")
            )


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_rows(name):
    rng = np.random.default_rng(2)
    for dtype in FLOATS:
        for length in ROW_LENGTHS:
            x, residual = sample(rng, dtype, (2, 3, length))
            scale, bias = sample(rng, dtype, (2, length))
            unit = standardized(x, -1, centered=name == "layer_norm")
            assert_matches(apply(name, x), unit.astype(dtype), str(length), 16, 1)
            assert_matches(
                apply(name, x, scale, bias), (unit * scale + bias).astype(dtype), "", 16, 8
            )
            unit = standardized(x + residual, -1, 0.1, name == "layer_norm")
            actual = apply(name, x, None, bias, residual, epsilon=0.1)
            assert_matches(actual, (unit + bias).astype(dtype), str(length), 16, 4)


def test_any_axes_layout_and_broadcasting():
    rng = np.random.default_rng(3)
    shape = (2, 3, 5, 20)
    for _ in range(100):
        axes = tuple(int(axis) for axis in rng.choice(4, rng.integers(1, 4), replace=False))
        some = lambda: tuple(n if rng.random() < 0.6 else 1 for n in shape[rng.integers(4) :])  # noqa: E731
        x, residual = sample(rng, "float32", shape), sample(rng, "float32", some())
        scale, bias = sample(rng, "float32", some()), sample(rng, rng.choice(FLOATS), some())
        expected = standardized(x + residual, axes, 0.1) * scale + bias
        actual = apply(
            "layer_norm", scattered(rng, x), scale, bias, residual, axes=axes, epsilon=0.1
        )
        error = abs(np.asarray(actual) - expected).max()
        assert (actual.dtype.name, error < 2e-5) == (np.result_type(x, bias).name, True)
    assert apply("layer_norm", np.ones(4), np.ones((3, 4))).shape == (3, 4)
    assert apply("layer_norm", np.ones((0, 4))).shape == (0, 4)


def test_a_large_mean_does_not_cancel():
    x = (1e4 + np.random.default_rng(4).standard_normal((4, 1000))).astype("float32")
    np.testing.assert_allclose(apply("layer_norm", x), standardized(x, -1), atol=1e-5)
    assert_matches(
        apply("layer_norm", np.full((1, 77), 1234.567, "float32")),
        np.zeros((1, 77), "float32"),
        "",
        8,
        1,
    )


def test_group_norm():
    rng = np.random.default_rng(5)
    for shape, groups in [((2, 6, 5, 7), 3), ((1, 32, 40, 40), 32), ((3, 8), 2), ((2, 4, 9), 1)]:
        x, (scale, bias) = sample(rng, "float32", shape), sample(rng, "float32", (2, shape[1]))
        unit = standardized(x.reshape(shape[0], groups, -1), -1).reshape(shape)
        expected = (unit.swapaxes(1, -1) * scale + bias).swapaxes(1, -1).astype("float32")
        for layout in (x, np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1), scattered(rng, x)):
            assert_matches(
                apply("group_norm", layout, scale, bias, groups=groups), expected, "", 16, 8
            )
            assert_matches(
                apply("group_norm", layout, groups=groups), unit.astype("float32"), "", 16, 1
            )
    with pytest.raises(tv.InputError, match="6 channels do not split into 4 groups"):
        apply("group_norm", np.ones((1, 6, 2)), groups=4)
