"""Pooling and its gradients against NumPy."""

import numpy as np
import pytest

from support import windows
from support.windows import assert_close, random_array, run


def cases(dtype, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        kernel, size, attrs = windows.random_geometry(rng, rng.integers(1, 4))
        x = random_array(rng, (2, rng.choice([1, 3, 20]), *size), dtype)
        yield rng, x, {**attrs, "kernel_shape": kernel}


def stacked(x, padding, kernel_shape, strides, dilations, pads):
    views = windows.taps(windows.pad(x, pads, padding), kernel_shape, strides, dilations)
    return np.stack([view for _, view in views])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint32", "uint64"])
def test_max(dtype):
    for _, x, attrs in cases(dtype, 30):
        if x.dtype.kind == "f":
            x.flat[::37] = np.nan
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(dtype).min
        assert_close(run("max_pool", x, **attrs), stacked(x, lowest, **attrs).max(axis=0))


def test_max_indices_and_gradient_take_the_first_maximum():
    for rng, x, attrs in cases("float32", 30):
        x = x.round()
        positions = np.broadcast_to(np.arange(x[0, 0].size).reshape(x.shape[2:]), x.shape)
        winners = stacked(x, -np.inf, **attrs).argmax(axis=0)
        expected = np.take_along_axis(stacked(positions, -1, **attrs), winners[None], 0)[0]
        assert_close(run("max_pool", x, indices=True, **attrs)[1], expected.astype(np.int64))
        grad = random_array(rng, expected.shape, "float32")
        sums = np.zeros((*x.shape[:2], x[0, 0].size + 1), np.float32)
        np.add.at(sums, (*np.indices(grad.shape)[:2], expected), grad)
        assert_close(run("max_pool_grad", grad, x, **attrs), sums[..., :-1].reshape(x.shape))


@pytest.mark.parametrize("count_padding", [False, True])
def test_average_and_its_gradient(count_padding):
    for rng, x, attrs in cases("float64", 40):
        counts = stacked(np.ones_like(x), count_padding, **attrs).sum(axis=0)
        expected = stacked(x, 0, **attrs).sum(axis=0) / counts
        attrs["count_include_pad"] = count_padding
        assert_close(run("average_pool", x, **attrs), expected)
        grad = random_array(rng, expected.shape, "float64")
        spread = run("average_pool_grad", grad, x, **attrs)
        assert (spread * x).sum() == pytest.approx((expected * grad).sum())


def test_integer_average_is_exact_and_truncates():
    x = np.array([[[127, 127, 126, -128, -128, -127]]], np.int8)
    assert run("average_pool", x, kernel_shape=3, strides=3).tolist() == [[[126, -127]]]
