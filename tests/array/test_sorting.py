import numpy as np
import pytest

import tenvoy as tv
from support.arrays import DTYPES, scattered
from support.exact import assert_indices, assert_same, random_array, random_shape

REALS = DTYPES[:-2]
WIDE = ["float32", "float64", "int32", "uint64"]


def with_ties(rng, shape, dtype):
    pool = random_array(rng, 8 + int(np.prod(shape)) // rng.choice([1, 3, 1000]), dtype)
    if pool.dtype.kind == "f":
        pool[:6] = [np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf]
    elif pool.dtype.kind in "iu":
        pool[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.asarray(rng.choice(pool, shape))


def stable_order(array, axis=-1, descending=False):
    if not descending:
        return np.argsort(array, axis, kind="stable")
    return array.shape[axis] - 1 - np.flip(stable_order(np.flip(array, axis), axis), axis)


def check_order(x, array, axis=-1, descending=False):
    order = stable_order(array, axis, descending)
    assert_indices(tv.argsort(x, axis, descending=descending), order)
    assert_same(tv.sort(x, axis, descending=descending), np.take_along_axis(array, order, axis))


def test_any_axis_and_dtype():
    rng = np.random.default_rng(0)
    for trial in range(200):
        array = with_ties(rng, random_shape(rng, 1), DTYPES[trial % len(DTYPES)])
        check_order(scattered(rng, array), array, int(rng.integers(array.ndim)), trial % 3 == 0)


@pytest.mark.parametrize("dtype", WIDE)
def test_every_length_of_the_vector_code(dtype):
    rng = np.random.default_rng(1)
    for size in [*range(0, 300, 3), 511, 1025, 4099, 70_001]:
        array = with_ties(rng, size, dtype) if size % 2 else random_array(rng, size, dtype)
        check_order(array, array, descending=size % 5 == 0)


def test_patterns_that_trouble_a_quicksort():
    ramp = np.arange(50_000, dtype=np.int64)
    pipe = np.minimum(ramp, ramp[::-1])
    # Keys that differ only in bits which argsort sets aside at first.
    close = np.where(ramp % 7 == 0, ramp << 46, ramp * 7919 % 1009)
    for array in (ramp, ramp[::-1], ramp * 0, ramp % 2, ramp % 512, pipe, close):
        check_order(array, array)
        check_order(array.astype(np.float32), array.astype(np.float32))


def test_sorting_keeps_every_bit():
    bits = np.random.default_rng(2).integers(0, 2**32, 5000, np.uint32)
    result = np.asarray(tv.sort(bits.view(np.float32)))
    assert_same(np.sort(result.view(np.uint32)), np.sort(bits))


def test_top_k():
    rng = np.random.default_rng(3)
    cases = [((5, 9), 0, 5), ((4, 0), 1, 0), ((3, 700), 1, 0), ((700, 3), 0, 1), ((9, 3000), 1, 70)]
    for dtype in [*WIDE, "uint8", "float16"]:
        long = [((600_000,), 0, 10)] if dtype == "float32" else []
        for shape, axis, k in cases + long:
            ties = with_ties(rng, shape, dtype)
            for array, largest in [(ties, True), (ties, False), (np.sort(ties, axis), True)]:
                order = np.take(stable_order(array, axis, largest), np.arange(k), axis)
                values, indices = tv.top_k(scattered(rng, array), k, axis, largest=largest)
                assert_indices(indices, order)
                assert_same(values, np.take_along_axis(array, order, axis))
    with pytest.raises(tv.InputError, match="top_k: cannot take 4"):
        tv.top_k([1, 2, 3], 4)


def test_unique_matches_numpy():
    rng = np.random.default_rng(4)
    for trial in range(100):
        shape = (40_000,) if trial < 4 else random_shape(rng)
        array = with_ties(rng, shape, DTYPES[-trial % len(DTYPES)])
        x, equal_nan = scattered(rng, array), trial % 2 == 0
        expected = np.unique(array, True, True, True, equal_nan=equal_nan)
        found = tv.unique(x, True, True, True) if equal_nan else tv.unique_all(x)
        counted = tv.unique(x, return_counts=True) if equal_nan else tv.unique_counts(x)
        assert_same(found[0], expected[0])
        assert_same(counted[0], expected[0])
        for own, wanted in zip([*found[1:], counted[1]], [*expected[1:], expected[3]], strict=True):
            assert_indices(own, wanted)


def test_unique_slices_and_first_seen_order():
    array = np.random.default_rng(5).integers(-1, 1, (6, 30, 2), np.int16)
    for axis in range(3):
        found, expected = (xp.unique(array, True, True, True, axis) for xp in (tv, np))
        for own, wanted in zip(found, expected, strict=True):
            np.testing.assert_array_equal(own, wanted)
    seen = tv.unique([2, 1, 1, 3, 4, 3], True, True, True, sorted=False)
    assert [x.tolist() for x in seen] == [
        [2, 1, 3, 4],
        [0, 1, 3, 4],
        [0, 1, 1, 2, 3, 2],
        [1, 2, 2, 1],
    ]


def test_searches_match_numpy():
    rng = np.random.default_rng(6)
    for trial in range(120):
        pool = with_ties(rng, 200, REALS[trial % len(REALS)])
        members, values = pool[: rng.integers(100)], pool[100:].reshape(4, 25)
        side, order = ("left", "right")[trial % 5 < 2], np.argsort(members)
        expected = np.searchsorted(members[order], values, side)
        assert_indices(tv.searchsorted(scattered(rng, members[order]), values, side), expected)
        assert_indices(tv.searchsorted(members, values, side, order), expected)
        assert_same(
            tv.isin(values, members, invert=side == "left"),
            np.isin(values, members, invert=side == "left"),
        )
    assert tv.isin([1j, 2, 1 + 1j], [2, 1j]).tolist() == [True, True, False]
