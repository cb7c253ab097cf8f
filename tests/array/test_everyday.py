"""What NumPy and PyTorch users reach for beyond the Array API, against NumPy."""

import numpy as np
import pytest

import tenvoy as tv
from support.arrays import assert_matches, extremes, sample, scattered

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_expressions_mean_what_they_do_in_numpy():
    array = np.arange(12.0).reshape(3, 4) - 3
    for text in """
        xp.cumsum(x); xp.cumprod(x, 1); xp.power(x, 2); xp.arctan2(x, 1); xp.mod(x, 5)
        xp.round(x / 7, 2); xp.round(x * 77, -1); xp.round(x * 1e307, 0); (x / 7).round(1)
        xp.round(i * 15, -1); xp.round(i, 2); xp.round(x / 7 + 1j / 3, 2)
        xp.std(x, ddof=1); x.var(0, ddof=1); x.sum(0, None); divmod(7, x)[0]; round(x[0, 1] / 7, 2)
        xp.vstack([v, x]); xp.hstack([v, 1]); xp.hstack([x, x]); xp.diag(v, -1); xp.diag(x, 1)
        xp.trace(x); x.trace(1); xp.argwhere(x > 4); xp.split(v, i[0])[1]; v.searchsorted(-1)
        xp.bincount(i); xp.bincount(i, v[:3], minlength=5); xp.bincount(i[:0], minlength=2)
        np.sum(x, axis=0); np.round(x / 7, 1); np.cumsum(x); np.std(x, ddof=1); x.itemsize
        x.T.tobytes() == array.T.tobytes(); xp.array_equal(x, array); xp.array_equal(x, v)
    """.replace("\n", ";").split(";"):
        results = []
        for xp in (tv, np) if text.strip() else ():
            x, i = xp.asarray(array), xp.asarray(np.array([2, 0, 2]))
            results.append(eval(text.strip(), {"np": np}, locals() | {"v": x[0]}))
        if results:
            assert np.shape(results[0]) == np.shape(results[1]), text
            np.testing.assert_allclose(*map(np.asarray, results), rtol=1e-14, err_msg=text)


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_quantiles_and_reductions_that_pass_over_nan(dtype):
    rng = np.random.default_rng(0)
    for axis in (None, 0, -1, (0, 2)):
        array = sample(rng, dtype, (3, 4, 5))
        for keepdims in (False, True):
            x, over = scattered(rng, array), {"axis": axis, "keepdims": keepdims}
            for name in ("median", "nansum", "nanmean", "nanmax", "nanmin"):
                expected = np.asarray(getattr(np, name)(array, **over))
                expected = expected.astype("int64") if expected.dtype == "int32" else expected
                assert_matches(getattr(tv, name)(x, **over), expected, name, ulps=16, floor=4)
            for q in (0, 30, [100, 12.5]):
                expected = np.percentile(array.astype("float64"), q, **over)
                actual = np.asarray(tv.percentile(x, q, **over))
                assert actual.shape == expected.shape
                np.testing.assert_allclose(actual, expected, atol=1e-5)
            if dtype != "int16":
                array[0, 1] = array[:, 2, 3] = np.nan


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64", "complex128"])
def test_closeness_and_replacing_what_is_not_finite(dtype):
    a = extremes(dtype)
    b = a[:, None] if dtype == "int8" else a[:, None] * (1 - 1e-6)
    for equal_nan in (False, True):
        assert_matches(tv.isclose(a, b, equal_nan=equal_nan), np.isclose(a, b, equal_nan=equal_nan))
        assert tv.allclose(a, a, equal_nan=equal_nan) == (equal_nan or dtype == "int8")
        assert tv.array_equal(a, a, equal_nan) == (equal_nan or dtype == "int8")
    assert_matches(tv.nan_to_num(a), np.nan_to_num(a))
    assert_matches(tv.nan_to_num(a, nan=7, neginf=-1), np.nan_to_num(a, nan=7, neginf=-1))


def test_writes_to_real_and_imaginary_parts_reach_the_tensor():
    z, x = tv.asarray([1 + 2j, 3 + 4j]), tv.asarray([1.0, 2.0])
    z.real[0], z[::-1].imag[0], x.real[1] = 7, 8, 9
    assert (z.tolist(), x.tolist()) == ([7 + 2j, 3 + 8j], [1, 9])


def test_numbers_are_stored_as_numpy_stores_them():
    for dtype in ("bool", "uint8", "int64", "float16", "float64", "complex64"):
        for value in (True, 3, 200, 2.7, 2**62):
            array = np.zeros((2, 3), dtype)
            x = tv.array(array)
            try:
                array[1, ::2] = value
            except OverflowError:
                with pytest.raises(tv.InputError):
                    x[1, ::2] = value
            else:
                x[1, ::2] = value
            assert_matches(x, array, (dtype, value))


def test_pytorchs_methods():
    array = np.arange(12.0).reshape(3, 4) - 3
    x, index = tv.asarray(array), np.array([[3], [0]])
    powers = np.exp(array)
    for actual, expected in [
        (x.masked_fill(x[0] < -1, -np.inf), np.where(array[0] < -1, -np.inf, array)),
        (x[:, :1].expand(2, -1, 5), np.broadcast_to(array[:, :1], (2, 3, 5))),
        (x.gather(1, index), np.take_along_axis(array[:2], index, 1)),
        (x.softmax(dim=0), powers / powers.sum(0)),
        (x.norm(1, dim=1, keepdim=True), abs(array).sum(1, keepdims=True)),
        (x.repeat_interleave(2, dim=0).t(), array.repeat(2, 0).T),
        (x.to("cpu").cpu().type_as(x.int()).bool(), array != 0),
        (tv.cat(x.split(3, dim=1)[::-1], dim=1), np.roll(array, 1, 1)),
        (tv.stack(x.unbind(1)), array.T),
        (x.clone().add_(x, alpha=2).sub_(1, alpha=3).mul_(2).div_(4), (3 * array - 3) / 2),
        (x.clone().clamp_(min=0).masked_fill_(x > 5, 1), np.where(array > 5, 1, array.clip(0))),
    ]:
        assert_matches(actual, expected, ulps=8)
    assert [part.size for part in tv.arange(13).chunk(6)] == [3, 3, 3, 3, 1]
    assert [part.shape for part in x.split([1, 2])] == [(1, 4), (2, 4)]
    x.flatten().fill_(5)
    x[None].flatten(1)[0, :4].zero_()
    assert x[:, 0].tolist() == [0, 1, 5]


def test_masked_arrays_are_refused_rather_than_unmasked():
    with pytest.raises(tv.InputError, match="filled"):
        tv.asarray(np.ma.masked_less([1, 2], 2))
    assert tv.asarray(np.ma.masked_less([1, 2], 0)).tolist() == [1, 2]


def test_gradients_pass_through_writes_to_views_of_plain_tensors():
    w, x = tv.asarray([1.0, 2.0], requires_grad=True), tv.zeros((3, 2))
    x[1] = w * 3
    tv.unstack(x)[2][::-1] = w
    (x * tv.arange(6).reshape(3, 2)).sum().backward()
    assert w.grad.tolist() == [2 * 3 + 5, 3 * 3 + 4]
    z = tv.zeros(2, "complex128")
    z.imag[...] = w
    with pytest.raises(tv.UnsupportedError, match="cannot follow a write"):
        abs(z).sum().backward()


def test_bad_arguments_name_their_cause():
    x = tv.ones((2, 3))
    for message, call in {
        "1.5 is not from 0 to 1": lambda: tv.quantile(x, 1.5),
        r"empty along axes \[0\]": lambda: tv.median(x[:0], 0),
        "-1 is negative": lambda: tv.bincount([-1]),
        "give only one": lambda: tv.var(x, ddof=1, correction=1),
        "cannot sum over 100000000000 axes": lambda: tv.tensordot(x, x, 10**11),
        "one number": lambda: tv.pad(x, 1, constant_values=(1, 2)),
        "index 3 is out of range for axis 1 of size 3": lambda: x[0, 3],
        "3 indices are too many": lambda: x[0, 0, 0],
    }.items():
        with pytest.raises(tv.InputError, match=message):
            call()


def test_a_python_integer_is_not_wrapped_to_a_narrow_dtype():
    x = tv.asarray(np.uint8([0, 44, 255]))
    assert (tv.searchsorted(x, 300).item(), tv.searchsorted(x, -1).item()) == (3, 0)
    assert not tv.isin(x, 300).any()
    assert not tv.isclose(x, -1).any()
    assert tv.diff(x, prepend=-1).tolist() == [1, 44, 211]
    assert tv.hstack([x, 300]).tolist() == [0, 44, 255, 300]
    assert tv.hstack([x, 3]).dtype == tv.uint8


def test_the_mean_of_equal_numbers_among_nan_is_exact():
    for dtype in ("float16", "float32", "float64"):
        rows = np.where(np.tri(60, dtype=bool), 3000, np.nan).astype(dtype)
        assert tv.nanmean(rows, 1).tolist() == [3000] * 60
