"""Products by weights of 2, 4 and 8 bits against NumPy's float64."""

import itertools

import numpy as np
import pytest

import tenvoy as tv
from support.windows import run
from tenvoy._core.dispatch import apply


def packed_bits(codes, bits):
    """The last axis as bytes, lowest bits first."""
    per_byte = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % per_byte)])
    fields = codes.reshape(*codes.shape[:-1], -1, per_byte) << bits * np.arange(per_byte)
    return fields.sum(-1).astype(np.uint8)


def random_weights(rng, depth, columns, bits=4, block=32, zeros=None):
    """The packed weights, and the floats that they stand for."""
    blocks = -(-depth // block)
    codes = rng.integers(0, 1 << bits, (columns, blocks, block))
    scales = rng.standard_normal((columns, blocks)).astype(np.float32)
    zero, given = np.full(scales.shape, 1 << bits - 1), None
    if zeros == "codes":
        zero = rng.integers(0, 1 << bits, scales.shape)
        given = packed_bits(zero, bits)
    elif zeros == "floats":
        given = zero = rng.uniform(0, 1 << bits, scales.shape).astype(np.float32)
    floats = ((codes - zero[..., None]) * scales[..., None]).reshape(columns, -1)[:, :depth].T
    attrs = {"depth": depth, "columns": columns, "bits": bits, "block_size": block}
    return apply("pack_nbits", packed_bits(codes, bits), scales, given, **attrs), floats


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual - expected).max() / np.abs(expected).max()


def test_full_precision_for_any_layout_and_number_of_rows():
    rng = np.random.default_rng(0)
    layouts = itertools.product([2, 4, 8], [16, 32, 128], [None, "codes", "floats"])
    for bits, block, zeros in layouts:
        depth, columns = int(rng.choice([7, 32, 100, 300])), int(rng.choice([5, 32, 77, 260]))
        weights, floats = random_weights(rng, depth, columns, bits, block, zeros)
        for rows in [(), (3,), (2, 9)]:
            a = rng.standard_normal((*rows, depth)).astype(np.float32)
            bias = rng.standard_normal(columns).astype(np.float32)
            residual = rng.standard_normal((*rows, columns)).astype(np.float32)
            actual = run("nbits_matmul", a, weights, bias, residual, activation="relu")
            expected = a @ floats + bias + residual
            assert np.abs(actual - np.maximum(expected, 0)).max() < 2e-6 * np.abs(expected).max()


def test_many_rows_by_several_strips():
    rng = np.random.default_rng(1)
    weights, floats = random_weights(rng, 1100, 330)
    a = rng.standard_normal((20, 1100)).astype(np.float32)
    bias = rng.standard_normal(330).astype(np.float32)
    assert relative_error(run("nbits_matmul", a, weights, bias), a @ floats + bias) < 3e-6


def test_extreme_codes_never_saturate():
    for code, sign in itertools.product([0x00, 0xFF], [1, -1]):
        codes, scales = np.full((40, 2, 32), code, np.uint8), np.ones((40, 2), np.float32)
        weights = apply("pack_nbits", codes, scales, depth=128, columns=40, block_size=64)
        for coarse in [False, True]:
            actual = run("nbits_matmul", np.full(128, sign, np.float32), weights, coarse=coarse)
            np.testing.assert_allclose(actual, sign * 128 * (code % 16 - 8), rtol=1e-6)


def test_coarse_rounds_each_group_of_the_input_to_eight_bits():
    rng = np.random.default_rng(2)
    weights, floats = random_weights(rng, 96, 150, zeros="codes")
    for rows in [1, 2, 3, 4, 11]:
        a = rng.standard_normal((rows, 3, 32)).astype(np.float32)
        step = np.abs(a).max(-1, keepdims=True) / 127
        rounded = (np.rint(a / step) * step).reshape(rows, 96)
        actual = run("nbits_matmul", a.reshape(rows, 96), weights, coarse=True)
        assert relative_error(actual, rounded @ floats) < 1e-5


def test_tiny_huge_and_non_finite_inputs():
    rng = np.random.default_rng(3)
    weights, floats = random_weights(rng, 64, 9, zeros="floats")
    a = rng.standard_normal(64).astype(np.float32)
    for factor in [1e-36, 1e-24, 1e30]:
        scaled = a * np.float32(factor)
        assert relative_error(run("nbits_matmul", scaled, weights), scaled @ floats) < 2e-6
    assert not run("nbits_matmul", a * 0, weights).any()
    for special in [np.inf, np.nan]:
        a[40] = special
        np.testing.assert_array_equal(run("nbits_matmul", a, weights), special * floats[40])


def test_halves_and_empty_inputs():
    rng = np.random.default_rng(4)
    weights, floats = random_weights(rng, 64, 9)
    a = rng.standard_normal((2, 64)).astype(np.float16)
    actual = run("nbits_matmul", a, weights)
    assert actual.dtype == np.float16
    assert relative_error(actual, a @ floats) < 1e-3
    assert run("nbits_matmul", a[:0], weights).shape == (0, 9)


def test_bad_layouts_are_named():
    codes, scales = np.zeros((4, 1, 16), np.uint8), np.ones(4, np.float32)
    good = {"depth": 32, "columns": 4, "block_size": 32}
    with pytest.raises(tv.InputError, match="power of two"):
        apply("pack_nbits", codes, scales, **good | {"block_size": 24})
    with pytest.raises(tv.InputError, match="codes must be 128"):
        apply("pack_nbits", codes, scales, **good | {"depth": 33})
    with pytest.raises(tv.UnsupportedError, match="3 bits"):
        apply("pack_nbits", codes, scales, **good, bits=3)
