"""Convolution against NumPy, and its transposes against the identity that defines them."""

import numpy as np
import pytest

import tenvoy as tv
from support import windows
from support.windows import ACTIVATIONS, assert_close, packed, random_array, run


def random_case(rng, dtype):
    kernel, size, attrs = windows.random_geometry(rng, rng.integers(1, 4))
    groups = int(rng.choice([1, 1, 2, 5, 19]))
    depth, width = rng.choice([1, 1, 2, 3, 9, 20] if groups < 19 else [1, 1, 2], 2)
    x = random_array(rng, (rng.integers(1, 3), groups * depth, *size), dtype)
    w = random_array(rng, (groups * width, depth, *kernel), dtype)
    return x, w, {**attrs, "groups": groups}


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "uint16", "int64"])
def test_any_geometry(dtype):
    rng = np.random.default_rng(0)
    for _ in range(150 if dtype == "float32" else 20):
        x, w, attrs = random_case(rng, dtype)
        expected = windows.conv(x, w, **attrs)
        assert_close(run("conv", x, w, **attrs), expected)
        assert_close(run("conv", x, packed("pack_conv", w, **attrs), **attrs), expected)


def test_transposes_are_the_adjoints():
    rng = np.random.default_rng(1)
    for _ in range(150):
        x, w, attrs = random_case(rng, "float64")
        y = windows.conv(x, w, **attrs)
        grad = random_array(rng, y.shape, "float64")
        short = run("conv_transpose", grad, w, **attrs).shape
        extra = np.subtract(x.shape, short)[2:].tolist()
        x_grad = run("conv_transpose", grad, w, output_padding=extra, **attrs)
        w_grad = run("conv_weight_grad", x, grad, kernel_shape=w.shape[2:], **attrs)
        expected = pytest.approx((y * grad).sum(), rel=1e-9, abs=1e-9)
        assert (x * x_grad).sum() == expected
        assert (w * w_grad).sum() == expected


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_transposed_strides_that_divide_the_kernel(dtype):
    """Against the definition: each input pixel adds the weights to its window."""
    rng = np.random.default_rng(5)
    for _ in range(40):
        rank, outputs = rng.integers(1, 4), rng.choice([1, 3, 17])
        strides, size = rng.integers(1, 4, rank), rng.integers(3, [70, 20, 6][rank - 1], rank)
        kernel = strides * rng.integers(1, 4, rank)
        pads, extra = rng.integers(0, 2, (2, rank)), rng.integers(0, strides)
        x, w = (
            random_array(rng, (2, 5, *size), dtype),
            random_array(rng, (5, outputs, *kernel), dtype),
        )
        bias = random_array(rng, outputs, dtype)
        full = np.zeros((2, outputs, *((size - 1) * strides + kernel + extra)), dtype)
        for tap in np.ndindex(*kernel):
            places = map(slice, tap, tap + (size - 1) * strides + 1, strides)
            full[(..., *places)] += np.einsum("nc...,co->no...", x, w[(..., *tap)])
        kept = full[(..., *map(slice, pads[0], full.shape[2:] - pads[1]))]
        attrs = {"strides": strides, "pads": pads.ravel(), "output_padding": extra}
        attrs = {name: values.tolist() for name, values in attrs.items()}
        actual = run("conv_transpose", x, w, bias, activation="relu", **attrs)
        assert_close(actual, np.maximum(kept + bias.reshape(-1, *[1] * rank), 0))


def test_long_lines_of_few_channels():
    rng = np.random.default_rng(6)
    for _ in range(120):
        groups, depth, width = rng.choice([1, 1, 3]), rng.integers(1, 5), rng.choice([1, 2, 5, 16])
        taps, stride, pad = (int(rng.integers(*span)) for span in [(1, 6), (1, 3), (0, 2)])
        x = random_array(rng, (2, groups * depth, 6, rng.integers(5, 200)), "float32")
        w = random_array(rng, (groups * width, depth, taps, taps), "float32")
        attrs = {"strides": [stride] * 2, "dilations": [1, 1], "pads": [pad] * 4}
        attrs["groups"] = int(groups)
        assert_close(run("conv", x, w, **attrs), windows.conv(x, w, **attrs))


@pytest.mark.parametrize(("outputs", "stride", "pad"), [(1, 1, 0), (3, 1, 4), (2, 2, 4), (5, 3, 0)])
def test_a_signal_of_few_channels(outputs, stride, pad):
    rng = np.random.default_rng(7)
    x, w = (random_array(rng, shape, "float32") for shape in [(2, 6, 30_011), (outputs, 6, 9)])
    attrs = {"strides": [stride], "dilations": [1], "pads": [pad] * 2, "groups": 1}
    expected = np.maximum(windows.conv(x, w, **attrs), 0)
    assert_close(run("conv", x, w, activation="relu", **attrs), expected)


@pytest.mark.parametrize("kernel", [(3, 3), (3,), (4,), (5,), (7,), (11,)])
def test_winograd(kernel):
    rng = np.random.default_rng(2)
    rank = len(kernel)
    for channels, outputs in [(16, 16), (17, 35), (32, 70), (260, 270)]:
        dilation = int(rng.integers(1, 4))
        most = 3 if channels > 100 else [700, 40][rank - 1]
        size = (kernel[0] - 1) * dilation + rng.integers(1, most, rank)
        x = random_array(rng, (2, channels, *size), "float32")
        w = random_array(rng, (outputs, channels, *kernel), "float32") / 16
        pads = rng.integers(0, 4, 2 * rank).tolist()
        attrs = {"strides": [1] * rank, "dilations": [dilation] * rank, "pads": pads, "groups": 1}
        filters = packed("pack_conv", w, **attrs)
        assert_close(run("conv", x, filters, **attrs), windows.conv(x, w, **attrs))
        # A NaN reaches just the outputs whose window holds it.
        x[(1, 3, *(size // 2))] = np.nan
        assert_close(run("conv", x, filters, **attrs), windows.conv(x, w, **attrs))


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)])
def test_usual_depthwise_kernels(taps, stride):
    rng = np.random.default_rng(4)
    for channels, rank in [(16, 2), (21, 2), (48, 1), (40, 3)]:
        x = random_array(
            rng, (2, channels, *rng.integers(taps, [60, 25, 12][rank - 1], rank)), "float32"
        )
        w = random_array(rng, (channels, 1, *[taps] * rank), "float32")
        pads = rng.integers(0, taps + 2, 2 * rank).tolist()
        attrs = {"strides": [stride] * rank, "dilations": [1] * rank, "pads": pads}
        expected = windows.conv(x, w, groups=channels, **attrs)
        assert_close(run("conv", x, w, groups=channels, **attrs), expected)


@pytest.mark.parametrize(("name", "args", "function"), ACTIVATIONS)
def test_epilogue(name, args, function):
    rng = np.random.default_rng(3)
    for groups, kernel in [(1, 1), (1, 2), (1, 3), (2, 3), (20, 3)]:
        x = random_array(rng, (2, 20, 7, 6), "float32")
        w = random_array(rng, (20, 20 // groups, kernel, kernel), "float32") / 8
        attrs = {"strides": [1, 1], "dilations": [1, 1], "pads": [0] * 4, "groups": groups}
        sums = windows.conv(x, w, **attrs)
        bias = random_array(rng, 20, "float32")
        filters = packed("pack_conv", w, **attrs)
        for shape in [sums.shape, (20, 1, 1), sums.shape[-1:], (2, *sums.shape)]:
            residual = random_array(rng, shape, "float32")
            actual = run(
                "conv", x, filters, bias, residual, activation=name, activation_args=args, **attrs
            )
            expected = function(sums + bias[:, None, None] + residual)
            assert_close(actual, expected.astype(np.float32))


def test_pads_that_leave_an_empty_output():
    x, w = np.ones((1, 2, 3), np.float32), np.ones((2, 2, 2), np.float32)
    assert run("conv_transpose", x, w, strides=2, pads=[2, 4]).shape == (1, 2, 0)


def test_empty_batch():
    x, w = np.ones((0, 16, 5, 5), np.float32), np.ones((16, 16, 3, 3), np.float32)
    assert run("conv", x, packed("pack_conv", w)).shape == (0, 16, 3, 3)
    assert run("conv_transpose", x, w).shape == (0, 16, 7, 7)
    grad = np.ones((0, 16, 3, 3), np.float32)
    assert not run("conv_weight_grad", x, grad, kernel_shape=(3, 3)).any()


@pytest.mark.parametrize(
    ("x", "w", "attrs", "message"),
    [
        ((1, 3, 5, 5), (2, 4, 3, 3), {}, "must have 4 channels"),
        ((1, 3, 5), (2, 3, 3, 3), {}, "needs an input of 4 dimensions"),
        ((1, 3, 2, 2), (2, 3, 3, 3), {}, "does not fit"),
        ((1, 4, 5, 5), (3, 2, 3, 3), {"groups": 2}, "do not divide into 2 groups"),
        ((1, 3, 5, 5), (2, 3, 3, 3), {"strides": 0}, "strides must be from 1"),
        ((1, 3, 5, 5), (2, 3, 3, 3), {"pads": [1, 1, 1]}, "must be 4 numbers"),
    ],
)
def test_bad_geometry(x, w, attrs, message):
    with pytest.raises(tv.InputError, match=message):
        run("conv", np.ones(x), np.ones(w), **attrs)
