"""The kernels that only large or specially laid out inputs reach, against NumPy."""

import warnings

import numpy as np
import pytest

import tenvoy as tv


@pytest.mark.parametrize("size", [17, 4099, 16_385, 70_001])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float64"])
def test_one_step_over_long_arrays(size, dtype):
    rng = np.random.default_rng(size)
    a, b = rng.integers(0, 99, (2, size)).astype(dtype)
    x, y = tv.asarray(a, copy=True), tv.asarray(b)
    for formula in (lambda a, b: a + b, lambda a, b: a < b, lambda a, b: a[1:] * 2):
        np.testing.assert_array_equal(formula(x, y), formula(a, b))
    if dtype != "float64":
        np.testing.assert_array_equal(x & y | ~y, a & b | ~b)
    x[3:] += y[3:]
    a[3:] += b[3:]
    np.testing.assert_array_equal(x, a)


@pytest.mark.parametrize("seed", range(8))
def test_reductions_and_selections(seed):
    rng = np.random.default_rng(seed)
    shape = [(9001,), (300, 37), (5, 600, 3), (2, 4200)][seed % 4]
    a, b = rng.standard_normal((2, *shape)).astype(["f4", "f8"][seed // 4])
    if seed % 3 == 0:
        a, b = a.T, b.T
    holes = np.where(rng.random(a.shape) < 0.4, np.nan, a)
    for axis in range(a.ndim):
        np.testing.assert_allclose(tv.vecdot(a, b, axis=axis), (a * b).sum(axis), 1e-4, 1e-3)
        shares = [0, 0.013, 0.5, 0.99, 1]
        for x in (a, a.round(), np.where(a > 3.5, np.nan, a)):
            np.testing.assert_allclose(
                tv.quantile(x, shares, axis), np.quantile(x, shares, axis), 1e-5, 1e-5
            )
        with warnings.catch_warnings(action="ignore"):
            for name in ("nanmax", "nanmin"):
                np.testing.assert_array_equal(
                    getattr(tv, name)(holes, axis), getattr(np, name)(holes, axis)
                )
    shifts, axes = rng.integers(-999, 999, 3).tolist(), rng.integers(0, a.ndim, 3).tolist()
    np.testing.assert_array_equal(tv.roll(a, shifts, axes), np.roll(a, shifts, axes))
    picks = rng.integers(-a.shape[-1], a.shape[-1], (5, 7))
    np.testing.assert_array_equal(tv.take(a, picks, -1), np.take(a, picks, -1))
    with pytest.raises(IndexError, match="out of range"):
        tv.take(a, picks + 2 * a.shape[-1], -1)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_counts_and_membership(dtype):
    rng = np.random.default_rng(0)
    values, members = rng.integers(-100, 100, 999).astype(dtype), np.array([-7, 3, 3, 50], dtype)
    np.testing.assert_array_equal(
        tv.bincount(abs(values), minlength=120), np.bincount(abs(values), minlength=120)
    )
    values[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    for invert in (False, True):
        np.testing.assert_array_equal(
            tv.isin(values, members, invert=invert), np.isin(values, members, invert=invert)
        )


@pytest.mark.parametrize("length", [1, 15, 575])
def test_rows_that_share_a_fourier_transform_do_not_disturb_each_other(length):
    rows = np.random.default_rng(0).standard_normal((9, length)).astype("f4")
    rows *= np.float32([1, 1e-9, 1e9, 0, 1, 1e-30, 1, 1e25, 1])[:, None]
    rows[6, 0] = np.nan
    spectra = np.fft.rfft(rows.astype("f8"))
    results = tv.fft.rfft(rows), tv.fft.irfft(spectra.astype("c8"), length)
    for ours, theirs in zip(map(np.asarray, results), (spectra, rows), strict=True):
        for row in (0, 1, 2, 3, 4, 5, 7, 8):
            np.testing.assert_allclose(ours[row], theirs[row], 0, 3e-6 * abs(theirs[row]).max())
        assert np.isnan(ours[6]).any()
