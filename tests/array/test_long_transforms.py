"""Fourier transforms that are too long to be done in one go."""

import numpy as np
import pytest

import tenvoy as tv
from support import HOST

# A power of two, lopsided and awkward factors, a prime, and twice a prime.
# The native engine does longer ones in one go.
CASES = [(1 << 20, "f"), (3 * 100_003, "d"), (523 * 541, "f"), (270_001, "d"), (540_002, "f")]
if HOST == "native":
    CASES = [(2 * 1029 * 1025, "d"), (1_050_011, "f")]


def assert_close(got, expected, dtype):
    error = np.abs(np.asarray(got) - expected).max() / np.abs(expected).max()
    assert error < 20 * np.finfo(dtype).eps


@pytest.mark.parametrize(("length", "dtype"), CASES)
def test_a_long_transform_matches_numpy(length, dtype):
    x = np.random.default_rng(length).standard_normal(length).astype(dtype)
    spectrum = np.fft.fft(x.astype(float))
    half = spectrum[: length // 2 + 1]
    assert_close(tv.fft.rfft(tv.asarray(x)), half, dtype)
    assert_close(tv.fft.irfft(tv.asarray(half.astype(dtype.upper())), n=length), x, dtype)
    assert_close(tv.fft.ifft(tv.asarray(spectrum.astype(dtype.upper()))), x, dtype)


def test_long_rows_are_padded_and_kept_apart():
    x = np.random.default_rng(0).standard_normal((2, 1000)) * (1 + 2j)
    assert_close(tv.fft.fft(tv.asarray(x), n=1_080_000), np.fft.fft(x, 1_080_000), float)
