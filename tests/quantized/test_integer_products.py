"""8-bit products and convolutions against NumPy's 64-bit sums, at whatever SIMD level is in use."""

import itertools

import numpy as np
import pytest

import tenvoy as tv
from support import windows
from support.windows import ACTIVATIONS, assert_close, random_array, run
from tenvoy._core.dispatch import apply

BYTES = [np.uint8, np.int8]
PLACES = ["bias", "residual", "a_scale", "a_zero", "b_scale", "b_zero"]
PLACES += ["y_scale", "y_zero", "offsets"]


def product(op, a, b, attrs=None, **named):
    inputs = [None if named.get(name) is None else np.asarray(named[name]) for name in PLACES]
    return run(op, a, b, *inputs, **(attrs or {}))


def centred(codes, zero):
    return codes.astype(np.int64) - np.asarray(zero).astype(np.int64)


def exact(a, b, a_zero=0, b_zero=0):
    return np.asarray(centred(a, a_zero) @ centred(b, b_zero)).astype(np.int32)


def test_any_size_type_and_zero_point():
    rng = np.random.default_rng(0)
    sizes = [1, 2, 3, 4, 5, 8, 9, 17, 31, 33, 64, 70, 129, 300]
    for trial in range(250):
        rows, depth, columns = rng.choice(sizes, 3)
        a = random_array(rng, (rows, depth), rng.choice(BYTES))
        b = random_array(rng, (depth, columns), rng.choice(BYTES))
        if trial % 2:
            # Seven bits are what the saturating instructions can take.
            b = (b.view(np.int8) // 2).astype(np.int8)
        if trial % 3 == 0:
            a, b = np.asfortranarray(a), np.asfortranarray(b)
        a_zero = random_array(rng, (), a.dtype)
        b_zero = random_array(rng, [(), (columns,)][trial % 5 % 2], b.dtype) * (trial % 7 < 4)
        b_zero = np.asarray(b_zero)
        expected = exact(a, b, a_zero, b_zero)
        assert_close(product("integer_matmul", a, b, a_zero=a_zero, b_zero=b_zero), expected)
        packed = apply("pack_integer_matmul", b, b_zero)
        assert_close(product("integer_matmul", a, packed, a_zero=a_zero), expected)


def test_extreme_codes_never_saturate():
    """A sum of two products passes 16 bits once the two weights add up to more than 128."""
    pairs = [(64, 64), (64, 65), (-64, -64), (-64, -65), (127, 127), (-128, -128), (127, -128)]
    for (first, second), value, rows in itertools.product(pairs, [255, 0, 127, -128], [1, 9]):
        a = np.full((rows, 260), value, np.uint8 if value in (0, 255) else np.int8)
        everywhere = np.tile(np.int8([[first], [second]]), (130, 37))
        assert_close(product("integer_matmul", a, everywhere), exact(a, everywhere))
        # One such pair must be noticed wherever it is.
        for row, column in [(0, 0), (2, 17), (258, 36)]:
            once = np.ones((260, 37), np.int8)
            once[row : row + 2, column] = first, second
            assert_close(product("integer_matmul", a, once), exact(a, once))
            unsigned = once.view(np.uint8) ^ 128
            assert_close(product("integer_matmul", a, unsigned), exact(a, unsigned))


def test_outliers_among_small_weights_stay_exact():
    """Kernels sum up to four products in 16 bits, and set aside the weights that would not fit."""
    rng = np.random.default_rng(6)
    for spread, dtype in itertools.product([5, 21, 26, 33], BYTES):
        b = np.clip(rng.normal(0, spread, (517, 150)), -128, 127).astype(np.int8)
        b[8:16, 3], b[508:, 149], b[:6, 40] = 127, -128, [33, 32, 0, 0, 32, 32]
        limits = np.iinfo(dtype)
        # Each row is the worst input for one column.
        a = np.where(b.T[[3, 149, 40, *range(64, 96)]] > 0, limits.max, limits.min).astype(dtype)
        a = np.concatenate([a, ~a])
        assert_close(product("integer_matmul", a, b, b_zero=np.int8(2)), exact(a, b, 0, 2))
        filters = b.T[:, :516].reshape(150, 172, 3)
        x = a[:2, :516].reshape(2, 1, 172, 3).repeat(3, 1).reshape(2, 516, 3)
        actual = product("integer_conv", x, filters, {"groups": 3})
        assert_close(actual[..., 0], exact(a[:2, :516], b[:516]))


def test_large_products_cross_every_block_boundary():
    rng = np.random.default_rng(1)
    for rows, depth, columns in [(530, 40, 300), (70, 2100, 150), (1, 700, 1100), (3, 40000, 5)]:
        a = random_array(rng, (rows, depth), np.uint8)
        b = random_array(rng, (depth, columns), np.uint8)
        # Doubles hold these sums exactly, and multiply sooner than integers.
        expected = ((a - 3.0) @ (b - 250.0)).astype(np.int64).astype(np.int32)
        actual = product("integer_matmul", a, b, a_zero=np.uint8(3), b_zero=np.uint8(250))
        assert_close(actual, expected)


def test_batches_vectors_and_empty_operands():
    rng = np.random.default_rng(2)
    for left, right in [
        ((2, 3, 5, 7), (7, 4)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((7,), (3, 7, 4)),
        ((2, 5, 7), (7,)),
        ((7,), (7,)),
        ((0, 7), (7, 4)),
        ((5, 0), (0, 4)),
        ((5, 7), (7, 0)),
        ((0, 5, 7), (0, 7, 4)),
    ]:
        a, b = random_array(rng, left, np.int8), random_array(rng, right, np.uint8)[..., ::-1]
        actual = product("integer_matmul", a, b, a_zero=np.int8(-7), b_zero=np.uint8(9))
        assert_close(actual, exact(a, b, -7, 9))


def test_requantized_batches_start_at_any_address():
    rng = np.random.default_rng(7)
    for rows, columns in [(3, 5), (1, 4), (7, 36)]:
        a, b = (
            random_array(rng, (3, rows, 12), np.uint8),
            random_array(rng, (3, 12, columns), np.int8),
        )
        given = {"b_scale": np.float32(2**-9), "y_scale": np.float32(2), "y_zero": np.int8(5)}
        expected = np.clip(np.rint(exact(a, b) / 1024) + 5, -128, 127).astype(np.int8)
        assert_close(product("integer_matmul", a, b, **given), expected)


def test_zero_points_and_scales_by_row_and_by_column():
    rng = np.random.default_rng(3)
    for batch in [(), (3,)]:
        a = random_array(rng, (*batch, 6, 20), np.uint8)
        b = random_array(rng, (*batch, 20, 6), np.int8)
        a_zero = random_array(rng, (*batch, 6, 1), np.uint8)
        b_zero = random_array(rng, (*batch, 1, 6), np.int8)
        a_scale, b_scale = (rng.random(zero.shape, np.float32) for zero in (a_zero, b_zero))
        given = {"a_zero": a_zero, "b_zero": b_zero, "a_scale": a_scale, "b_scale": b_scale}
        if not batch:
            given = {name: value.ravel() for name, value in given.items()}
        expected = exact(a, b, a_zero, b_zero).astype(np.float32) * (a_scale * b_scale)
        assert_close(product("integer_matmul", a, b, **given), expected)


def test_fused_scale_bias_residual_activation_and_requantization():
    rng = np.random.default_rng(4)
    for (name, parameters, activation), columns in itertools.product(
        ACTIVATIONS, [3, 24, 32, 290, 300]
    ):
        a, b = random_array(rng, (2, 19, 40), np.uint8), random_array(rng, (40, columns), np.int8)
        given = {
            "a_zero": np.uint8(120),
            "a_scale": np.float32(0.01),
            "b_scale": rng.random(columns, np.float32) / 100,
            "offsets": rng.integers(-999, 999, columns, np.int32),
            "bias": random_array(rng, columns, np.float32),
            "residual": random_array(rng, (2, 19, columns), np.float32) if name else None,
        }
        values = (exact(a, b, 120) + given["offsets"]) * (given["b_scale"] / 100) + given["bias"]
        expected = activation(values + given["residual"] if name else values)
        attrs = {"activation": name, "activation_args": parameters}
        assert_close(product("integer_matmul", a, b, attrs, **given), expected.astype(np.float32))
        for zero, limits in [(np.uint8(100), (0, 255)), (np.int8(-28), (-128, 127))]:
            given |= {"y_scale": np.float32(0.03), "y_zero": zero}
            codes = product("integer_matmul", a, b, attrs, **given)
            assert codes.dtype == zero.dtype
            assert np.abs(codes - np.clip(expected / 0.03 + int(zero), *limits)).max() <= 0.501


def test_convolution_of_any_geometry():
    rng = np.random.default_rng(5)
    for trial in range(200):
        kernel, size, attrs = windows.random_geometry(rng, rng.integers(1, 4))
        attrs["groups"] = groups = int(rng.choice([1, 1, 2, 5, 70]))
        depth, width = rng.choice([1, 1, 2, 3, 9, 35] if groups < 70 else [1, 1, 1, 2], 2)
        x = random_array(rng, (rng.integers(1, 3), groups * depth, *size), rng.choice(BYTES))
        w = random_array(rng, (groups * width, depth, *kernel), rng.choice(BYTES))
        x_zero = random_array(rng, (), x.dtype)
        w_zero = random_array(rng, [1, len(w)][trial % 2], w.dtype)
        filters = centred(w, w_zero.reshape(-1, *[1] * (w.ndim - 1)))
        expected = windows.conv(centred(x, x_zero).astype(float), filters, **attrs)
        actual = product("integer_conv", x, w, attrs, a_zero=x_zero, b_zero=w_zero)
        assert_close(actual, expected.astype(np.int32))


def test_bad_operands_are_named():
    a, b = np.zeros((2, 3), np.uint8), np.zeros((3, 4), np.int8)
    for operands, named, message in [
        ((a, b.T), {}, "cannot multiply"),
        ((a.astype(np.int16), b), {}, "expected int8 or uint8"),
        ((a, b), {"a_zero": np.int8(1)}, "differ in type"),
        ((a, b), {"b_zero": np.int8([1, 2, 3])}, "3 zero points do not suit 4"),
    ]:
        with pytest.raises(tv.InputError, match=message):
            product("integer_matmul", *operands, **named)
    with pytest.raises(tv.InputError, match="do not suit"):
        product("integer_conv", np.zeros((1, 3, 5), np.uint8), np.zeros((4, 2, 3), np.int8))
