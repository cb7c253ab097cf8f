import numpy as np
import pytest

import tenvoy as tv
from support.arrays import scattered
from support.exact import assert_same, random_array

NORMS = ["backward", "ortho", "forward"]


def check(name, rng, shape, single, *arguments):
    real = name.startswith(("rfft", "ihfft"))
    array = random_array(
        rng, shape, ["complex128", "complex64", "float64", "float32"][2 * real + single]
    )
    result = np.asarray(getattr(tv.fft, name)(scattered(rng, array), *arguments))
    expected = getattr(np.fft, name)(array.astype("float64" if real else "complex128"), *arguments)
    assert (result.shape, result.dtype.kind) == (expected.shape, expected.dtype.kind)
    assert result.real.dtype == array.real.dtype
    tolerance = 30 * np.finfo(array.dtype).eps * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(result, expected, 0, tolerance, err_msg=f"{shape} {arguments}")


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_one_axis(name):
    rng = np.random.default_rng(0)
    for size in [*range(2, 36), 97, 400, 1009, 4096, 30_030]:
        check(name, rng, (3, size), size % 3 == 0)
        n = int(rng.integers(1, 2 * size))
        check(name, rng, (size, 2), size % 2 == 0, n, 0, NORMS[size % 3])
    check(name, rng, (700, 32), True)
    check(name, rng, (0, 4), False)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn", "fft2", "rfft2", "irfft2"])
def test_several_axes(name):
    rng = np.random.default_rng(1)
    check(name, rng, (4, 5, 6), False)
    check(name, rng, (4, 5, 6), True, (3, 7), (2, 0), "ortho")


def test_frequencies_and_shifts():
    for n in (1, 6, 7):
        assert_same(tv.fft.fftfreq(n, 0.3), np.fft.fftfreq(n, 0.3))
        assert_same(tv.fft.rfftfreq(n, 0.3), np.fft.rfftfreq(n, 0.3))
        array = np.arange(3.0 * n).reshape(3, n)
        assert_same(tv.fft.fftshift(array), np.fft.fftshift(array))
        assert_same(tv.fft.ifftshift(array, 1), np.fft.ifftshift(array, 1))


def test_other_dtypes_and_errors():
    assert_same(tv.fft.fft([1, 0]), np.complex128([1, 1]))
    assert_same(tv.fft.rfft(tv.ones(2, tv.bfloat16)), np.complex64([2, 0]))
    for call, message in [
        (lambda: tv.fft.fft(tv.zeros(0)), "length 0"),
        (lambda: tv.fft.fftn([1], 1.5), "expected integers"),
        (lambda: tv.fft.rfft([1j]), "real signal"),
        (lambda: tv.fft.fft([1], norm="unit"), "norm must be"),
    ]:
        with pytest.raises(tv.InputError, match=message):
            call()
