import numpy as np
import pytest

import tenvoy as tv
from support.arrays import DTYPES, scattered
from support.exact import assert_indices, assert_same, random_array, random_shape
from tenvoy._core.dispatch import apply

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def cases(seed, count=150):
    rng = np.random.default_rng(seed)
    for trial in range(count):
        shape = tuple(max(size, 1) for size in random_shape(rng, 1))
        array = random_array(rng, shape, DTYPES[trial % len(DTYPES)])
        yield rng, array, scattered(rng, array), int(rng.integers(array.ndim))


def test_gathers_match_numpy():
    for rng, array, x, axis in cases(0):
        size = array.shape[axis]
        indices = rng.integers(-size, size, random_shape(rng, 0, 2))
        assert_same(
            tv.take(x, scattered(rng, indices), axis),
            np.take(array, indices.tolist() if indices.size else indices.astype(np.intp), axis),
        )
        along = rng.integers(-size, size, [rng.choice([1, n]) for n in array.shape])
        assert_same(tv.take_along_axis(x, along, axis), np.take_along_axis(array, along, axis))
        points = np.stack([rng.integers(-n, n, (3, 70)) for n in array.shape[: axis + 1]], -1)
        assert_same(tv.gather_nd(x, scattered(rng, points)), array[*np.moveaxis(points, -1, 0)])
        mask = rng.random(rng.integers(size + 1)) < 0.5
        assert_same(tv.compress(mask, x, axis), np.compress(mask, array, axis))
        assert_same(tv.compress(mask, x), np.compress(mask, array))


def test_batched_gathers():
    array, indices = np.arange(24.0).reshape(2, 3, 4), np.array([[2, 0], [1, -1]])
    expected = np.stack([array[batch][:, indices[batch]] for batch in range(2)])
    assert_same(apply("gather", array, indices, axis=2, batch_dims=1), expected)
    assert_same(tv.gather_nd(array, indices, batch_dims=1), array[[0, 1], *indices.T])


@pytest.mark.parametrize("reduction", UFUNCS)
def test_scatters_match_ufunc_at(reduction):
    for rng, array, x, axis in cases(1, 70):
        if array.dtype.kind == "c" and reduction in ("max", "min"):
            continue

        def check(result, key, updates, array=array):
            expected = array.copy()
            UFUNCS[reduction].at(expected, key, updates)
            if array.dtype.kind in "fc":
                tolerance = 30 * np.finfo(array.dtype).eps
                np.testing.assert_allclose(result, expected, tolerance, tolerance, strict=True)
            else:
                assert_same(result, expected)

        indices = rng.integers(-array.shape[axis], array.shape[axis], array.shape)
        updates, key = random_array(rng, array.shape, array.dtype), list(np.indices(array.shape))
        key[axis] = indices
        result = tv.scatter(x, indices, scattered(rng, updates), axis, reduction=reduction)
        check(result, tuple(key), updates)
        points = np.stack([rng.integers(-n, n, 6) for n in array.shape[: axis + 1]], -1)
        updates = random_array(rng, (6, *array.shape[axis + 1 :]), array.dtype)
        check(tv.scatter_nd(x, points, updates, reduction=reduction), tuple(points.T), updates)
        if reduction == "add":
            key = (*[slice(None)] * axis, points[:, -1])
            updates = random_array(rng, array[key].shape, array.dtype)
            check(tv.index_add(x, points[:, -1], updates, axis), key, updates)
        assert_same(x, array)


def test_large_sums_are_taken_in_order():
    rng = np.random.default_rng(2)
    for shape in [(400_000,), (9000, 40)]:
        indices = rng.integers(0, shape[0], shape[0])
        updates, expected = random_array(rng, shape, "float32"), np.zeros(shape, np.float32)
        np.add.at(expected, indices, updates)
        assert_same(tv.index_add(tv.zeros(shape, tv.float32), indices, updates), expected)


def test_large_scatters_along_any_axis():
    rng = np.random.default_rng(9)
    updates = rng.integers(99, size=(30, 50, 40))
    for axis, size in enumerate(updates.shape):
        indices, expected = rng.integers(size, size=updates.shape), np.zeros_like(updates)
        at = list(np.indices(updates.shape))
        at[axis] = indices.astype(np.intp)
        np.add.at(expected, tuple(at), updates)
        zeros = tv.zeros_like(updates)
        assert_same(tv.scatter(zeros, indices, updates, axis, reduction="add"), expected)


def test_extreme_reductions_keep_nan():
    for reduction in ("max", "min"):
        result = tv.scatter([np.nan, 1.0], [0, 1, 1], [1.0, np.nan, 5.0], reduction=reduction)
        assert_same(result, [np.nan, np.nan])


def test_nonzero_matches_numpy():
    rng = np.random.default_rng(3)
    for shape in [
        *(random_shape(rng, 1) for _ in range(40)),
        (100_003,),
        (70, 3, 501),
        (50_000, 2),
    ]:
        array = np.where(rng.random(shape) < rng.random(), np.float32(np.nan), np.float32(-0.0))
        for own, expected in zip(tv.nonzero(scattered(rng, array)), np.nonzero(array), strict=True):
            assert_indices(own, expected)


def test_one_hot():
    indices = np.array([[0, -1], [3, 2]])
    assert_indices(tv.one_hot(indices, 3), indices[..., None] == np.arange(3))
    wrapped = apply("one_hot", indices, depth=3, axis=1, wrap_negative=True)
    assert_same(wrapped, np.array([[0, 2], [3, 2]])[:, None] == np.arange(3)[:, None])


@pytest.mark.parametrize("index", [3, -4, 2**63 - 1, -(2**63), 2**32])
def test_an_index_out_of_range_is_named(index):
    x, indices = tv.zeros(3), np.array([0] * 99 + [index], np.int64)
    for call in (tv.take, tv.take_along_axis, lambda x, at: tv.scatter(x, at, 1.0)):
        with pytest.raises(IndexError, match=f"index {index} is out of range .* size 3"):
            call(x, indices)
