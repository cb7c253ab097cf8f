"""Reductions and scans against NumPy, on any axes and layout."""

import numpy as np
import pytest

import tenvoy as tv
from support.arrays import DTYPES, FLOATS, INTEGERS, assert_matches, extremes, sample, scattered
from tenvoy import _hosts
from tenvoy._core.dispatch import apply

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REAL = ["bool", *INTEGERS, *FLOATS]
SIZES = [1, 2, 3, 5, 16, 24, 49, 70, 300, 2100, 17000, 70000]


def draws(seed, dtypes, count=60):
    """Arrays, tensors of them in some layout, and some of their axes."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        shape = [10**6]
        while np.prod(shape, dtype=float) > 150_000:
            shape = [int(size) for size in rng.choice(SIZES, rng.integers(1, 5))]
        array = sample(rng, "float32" if index % 3 == 0 else dtypes[index % len(dtypes)], shape)
        axes = tuple(int(axis) for axis in np.flatnonzero(rng.random(len(shape)) < 0.6))
        yield array, scattered(rng, array) if index % 2 else tv.asarray(array), axes


def wide(array):
    """In a dtype in which NumPy's result is near exact, and the same on 32-bit hosts."""
    names = {"b": "int64", "i": "int64", "u": "uint64", "f": "float64", "c": "complex128"}
    return array.astype(names[array.dtype.kind])


def like(result, array):
    return result.astype(array.dtype) if array.dtype.kind in "fc" else result


def test_sums_and_means():
    for array, x, axes in draws(1, DTYPES, 130):
        note, count = f"{array.shape} {axes}", np.prod([array.shape[axis] for axis in axes])
        exact = wide(array)
        assert_matches(tv.sum(x, axes), like(exact.sum(axes), array), note, 8, 4 * count**0.5)
        assert_matches(tv.sum_square(x, axes), like((exact**2).sum(axes), array), note, 16, count)
        expected = like(exact.mean(axes, keepdims=True), array)
        assert_matches(tv.mean(x, axes, keepdims=True), expected, note, 8, 2)
        assert_matches(tv.mean_square(x, axes), like((exact**2).mean(axes), array), note, 64, 4)


def test_variance_and_deviation():
    for array, x, axes in draws(2, DTYPES):
        dtype = array.real.dtype if array.dtype.kind in "fc" else "float64"
        for correction in (0, 1):
            expected = wide(array).var(axes, ddof=correction)
            ulps = 2000 if expected.dtype == dtype else 16
            assert_matches(
                tv.var(x, axes, correction=correction), expected.astype(dtype), "", ulps, 1
            )
        assert_matches(tv.std(x, axes), wide(array).std(axes).astype(dtype), "", ulps, 1)


def test_extremes_and_truth():
    for array, x, axes in draws(3, REAL, 120):
        for name in ("max", "min", "any", "all"):
            assert_matches(getattr(tv, name)(x, axes), getattr(np, name)(array, axes), name)
        assert_matches(tv.count_nonzero(x, axes), (array != 0).sum(axes, dtype="int64"))


def test_truth_settled_late():
    flags = np.zeros(200_000, "uint8")
    assert not tv.any(flags)
    flags[-1] = 2
    assert_matches(tv.any(flags.view("bool")), np.True_)
    assert not tv.all(flags == 0)
    assert tv.all(flags < 3)


def test_positions():
    rng = np.random.default_rng(4)
    for array, x, _ in draws(4, REAL, 120):
        axis = int(rng.integers(array.ndim))
        for name in ("argmax", "argmin"):
            ours, numpys = getattr(tv, name), getattr(np, name)
            assert_matches(ours(x), numpys(array).astype("int64"))
            assert_matches(
                ours(x, axis, keepdims=True), numpys(array, axis, keepdims=True).astype("int64")
            )
            from_end = array.shape[axis] - 1 - numpys(np.flip(array, axis), axis)
            assert_matches(apply(name, x, axis=axis, last=True), from_end.astype("int64"))


def test_nan_wins_wherever_it_lies():
    rng = np.random.default_rng(5)
    for array, _, _ in draws(5, FLOATS):
        array.flat[rng.integers(array.size, size=2)] = np.nan
        for axis in (None, 0, -1):
            for name in ("max", "min", "argmax", "argmin"):
                np.testing.assert_array_equal(
                    getattr(tv, name)(array, axis), getattr(np, name)(array, axis)
                )


def test_products():
    for array, _, axes in draws(6, DTYPES):
        odd = np.where(array == 0, 1, array) | 1 if array.dtype.kind in "iu" else array
        near_one = (1 + array / 1024) if array.dtype.kind in "fc" else odd
        expected = like(wide(near_one).prod(axes), array)
        assert_matches(tv.prod(near_one, axes), expected, str(array.dtype), 4 * array.size**0.5 + 4)


def test_integer_extremes_wrap_as_in_numpy():
    for dtype in INTEGERS:
        edge = np.tile(extremes(dtype), 9)
        assert_matches(tv.sum(edge), wide(edge).sum())
        assert_matches(tv.sum(edge, dtype=dtype), edge.sum(dtype=dtype))
        assert_matches(tv.cumulative_sum(edge, dtype=dtype), edge.cumsum(dtype=dtype))
        assert_matches(tv.max(edge), edge.max())
    assert_matches(tv.sum(np.float32([0.6, 0.6]), dtype=tv.int32), np.int32(0))
    assert_matches(tv.mean(np.int8([-100] * 200 + [-101]), dtype=tv.int8), np.int8(-100))


def test_logarithmic_sums():
    for array, x, axes in draws(7, FLOATS, 20):
        expected = np.log(np.exp(wide(array)).sum(axes))
        assert_matches(tv.logsumexp(x, axes), like(expected, array), "", 8, 1)
        assert_matches(
            tv.log_sum(abs(x), axes), like(np.log(abs(wide(array)).sum(axes)), array), "", 8, 1
        )
    rows = np.float32(
        [[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0], [-1000, -np.inf]]
    )
    assert_matches(tv.logsumexp(rows, 1), np.logaddexp(*rows.T), ulps=2)


def test_scans():
    rng = np.random.default_rng(8)
    for array, x, _ in draws(8, DTYPES):
        axis = int(rng.integers(array.ndim))
        for reverse in (False, True):
            turn = (lambda a, axis=axis: np.flip(a, axis)) if reverse else np.asarray
            sums = like(
                np.cumulative_sum(turn(wide(array)), axis=axis, include_initial=True), array
            )
            actual = tv.cumulative_sum(x, axis, include_initial=True, reverse=reverse)
            assert_matches(actual, turn(sums), "", 2)
            actual = tv.cumulative_sum(x, axis, exclusive=True, reverse=reverse)
            assert_matches(actual, turn(np.delete(sums, -1, axis)), "", 2)
    for dtype in DTYPES:
        array = sample(rng, dtype, (4, 5))
        expected = like(np.cumulative_prod(wide(array), axis=1, include_initial=True), array)
        assert_matches(tv.cumulative_prod(array, 1, include_initial=True), expected, dtype, 8)


def test_empty_and_zero_dimensional():
    for dtype in ("float32", "int64", "complex64"):
        for array in (np.zeros((0, 3), dtype), np.zeros((3, 0), dtype), np.array(2, dtype)):
            for axis in (None, *range(array.ndim)):
                for name in ("sum", "prod", "mean", "var", "any", "all"):
                    assert_matches(
                        getattr(tv, name)(array, axis), getattr(np, name)(array, axis), name
                    )
    assert tv.max(np.zeros((0, 3)), 1).shape == (0,)
    assert tv.cumulative_sum(np.zeros((0, 3)), 0).shape == (0, 3)
    assert_matches(apply("max", np.zeros(0, "int16")), np.int16(-(2**15)))
    assert_matches(apply("min", np.zeros(0, "uint16")), np.uint16(2**16 - 1))


def test_bad_axes_are_named():
    x = np.zeros((0, 3))
    for call, message in [
        (lambda: tv.max(x, 0), r"max: shape \[0, 3\] is empty"),
        (lambda: tv.argmin(x, 0), r"argmin: axis 0 of shape \[0, 3\] is empty"),
        (lambda: tv.sum(x, 2), "sum: axis 2 is out of range for rank 2"),
        (lambda: tv.mean(x, (1, -1)), "twice"),
        (lambda: tv.cumulative_sum(x), "needs an axis"),
    ]:
        with pytest.raises(tv.InputError, match=message):
            call()


def test_a_result_never_shares_memory_with_its_input():
    x = tv.asarray([[1.0], [2.0]])
    for result in (tv.sum(x, 1), tv.max(x, ()), tv.cumulative_sum(x, 1)):
        result[...] = 0
    assert_matches(x, [[1.0], [2.0]])


def test_sums_stay_accurate_at_a_hundred_million_elements():
    tenth = np.float32(0.1)
    x = tv.full((10**8,), tenth, dtype=tv.float32)
    for shape, axis in [((-1,), 0), ((-1, 4), 0), ((-1, 100), 0), ((2, -1), 1)]:
        sums = np.asarray(tv.sum(tv.reshape(x, shape), axis))
        np.testing.assert_allclose(sums, float(tenth) * 10**8 / sums.size, rtol=2e-6)
    assert float(tv.cumulative_sum(x[: 10**7])[-1]) == pytest.approx(1e6, rel=1e-7)


def test_reductions_of_tensors_too_large_for_the_caches():
    array = np.random.default_rng(12).integers(99, size=(301, 70, 120), dtype="int8")
    for view in (lambda x: x, lambda x: x[::-1, :, ::2], lambda x: x.T):
        x, plain = view(tv.asarray(array)), view(array)
        assert_matches(tv.var(x, 1), plain.var(1), ulps=64)
        assert_matches(tv.argmax(x, 1), plain.argmax(1).astype("int64"))


def test_variance_does_not_cancel():
    x = (1e4 + np.random.default_rng(9).standard_normal(100_000)).astype("float32")
    assert float(tv.var(x)) == pytest.approx(x.astype("float64").var(), rel=1e-5)


@pytest.mark.hosts("native")
def test_results_do_not_depend_on_threads():
    array = sample(np.random.default_rng(10), "float32", (700, 900))
    engines = [_hosts.open_engine("native", threads=threads) for threads in (1, 3)]
    for view in (array, array[::2, ::-1]):
        for name, axes in [("sum", [0]), ("sum", [0, 1]), ("var", [1])]:
            one, many = (e.call(e.op(name, {"axes": axes}), view)[0] for e in engines)
            assert_matches(one, many)


def test_long_scans_in_both_directions():
    values = np.random.default_rng(11).integers(9, size=40_001)
    assert_matches(tv.cumulative_sum(values, exclusive=True), values.cumsum() - values)
    assert_matches(tv.cumulative_sum(values, reverse=True), values[::-1].cumsum()[::-1])
