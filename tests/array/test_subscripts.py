import numpy as np
import pytest

import tenvoy as tv
from support.arrays import scattered
from support.exact import ONE_OF_EACH_SIZE, assert_same, random_array, random_shape


def random_key(rng, shape, advanced):
    key, axis, open_ended = [], 0, False
    picks = random_shape(rng, 0, 2)
    while axis < len(shape):
        size, kind = shape[axis], rng.integers(8 if advanced else 5)
        if kind == 0 and size:
            key.append(int(rng.integers(-size, size)))
        elif kind == 1:
            key.append(None)
            continue
        elif kind == 2 and not open_ended:
            key.append(...)
            open_ended, axis = True, axis + rng.integers(len(shape) - axis + 1)
            continue
        elif kind in (5, 6) and size:
            sizes = [n if rng.random() < 0.8 else 1 for n in picks]
            key.append(rng.integers(-size, size, sizes, rng.choice(["int64", "int32", "int8"])))
        elif kind == 7:
            width = rng.integers(min(2, len(shape) - axis) + 1)
            key.append(np.asarray(rng.random(shape[axis : axis + width]) < 0.6))
            axis += width
            continue
        else:
            bounds = [None, None, 2**70, -(2**70), *range(-size - 2, size + 3)]
            steps = [None, None, 1, 2, 3, -1, -2, 2**70, -(2**70)]
            key.append(slice(*(x[rng.integers(len(x))] for x in (bounds, bounds, steps))))
        axis += 1
    return tuple(key)


@pytest.mark.parametrize("advanced", [False, True])
def test_reading_and_writing_match_numpy(advanced):
    rng = np.random.default_rng(advanced)
    for trial in range(700):
        array = random_array(rng, random_shape(rng), ONE_OF_EACH_SIZE[trial % 5])
        x, key = scattered(rng, array), random_key(rng, array.shape, advanced)
        own = tuple(
            scattered(rng, k) if isinstance(k, np.ndarray) and trial % 2 else k for k in key
        )
        try:
            expected = array[key]
        except IndexError:
            with pytest.raises(IndexError):
                x[own]
            continue
        assert_same(x[own], expected, (array.shape, key))
        # On the tape, a key is taken apart into ops that have gradients.
        recorded = tv.asarray(np.arange(array.size, dtype=float).reshape(array.shape))
        assert_same(recorded.detach().requires_grad_()[own], np.asarray(recorded)[key], key)
        value = random_array(rng, expected.shape[rng.integers(expected.ndim + 1) :], array.dtype)
        # NumPy does not say which of several writes to one element wins, so these all agree.
        value = np.flip(array).copy()[key] if advanced and value.ndim else value
        array[key] = value
        x[own] = scattered(rng, np.asarray(value))
        assert_same(x, array, (array.shape, key))


def test_large_selections():
    rng = np.random.default_rng(2)
    for dtype in ONE_OF_EACH_SIZE:
        array = random_array(rng, (700, 431), dtype)
        x, mask = tv.array(array), rng.random(array.shape) < rng.random()
        rows, columns = rng.permutation(700), rng.permutation(431)
        for key in [
            mask,
            rows,
            (..., columns),
            (rows[:, None], columns),
            mask[:, 0],
            np.nonzero(mask),
        ]:
            assert_same(x[key], array[key])
            array[key] = value = random_array(rng, array[key].shape, dtype)
            x[key] = value
            array[key][:1] = x[key][:1] = 0
            assert_same(x, array)


def test_a_view_shares_memory_and_an_advanced_index_does_not():
    x = tv.zeros((2, 3), tv.int32)
    x[1][::2] += 4
    x[[0]][...] = 9
    x.T[1, 0] = 7
    assert x.tolist() == [[0, 7, 0], [4, 0, 4]]


def test_writes_that_overlap_their_source():
    for write in ("x[1:] = x[:-1]", "x[::-1] = x", "x[x] = x[::-1]", "x[1:] += x[:-1]"):
        array = np.random.default_rng(3).permutation(40_000).astype(np.int64)
        x = tv.array(array)
        exec(write, {"x": x})
        exec(write.replace("x[::-1]", "x[::-1].copy()") if "x[x]" in write else write, {"x": array})
        assert_same(x, array, write)


def test_the_last_write_to_an_element_wins():
    indices = np.random.default_rng(4).integers(0, 200_000, 400_000)
    x = tv.full(200_000, -1)
    x[indices] = tv.arange(indices.size)
    expected = np.full(200_000, -1, np.int64)
    np.maximum.at(expected, indices, np.arange(indices.size))
    assert_same(x, expected)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (3, "index 3 is out of range"),
        ([0, -4], "index -4 is out of range"),
        (np.array([2**64 - 1], np.uint64), "too large"),
        ((np.array([2**64 - 1], np.uint64), [0]), "out of range"),
        ((0, 0, 0), "too many"),
        ((..., ...), "one ellipsis"),
        (1.5, "not an integer"),
        ([0.5], "float64"),
        ([True, False], "does not fit"),
        (([0, 1], [0, 1, 1]), "cannot broadcast"),
    ],
)
def test_a_bad_key_raises_and_changes_nothing(key, message):
    x = tv.ones((3, 2))
    with pytest.raises(IndexError, match=message):
        x[key]
    with pytest.raises(IndexError, match=message):
        x[key] = 0
    assert x.tolist() == [[1, 1]] * 3


def test_bad_values_and_destinations():
    x = tv.zeros(3, tv.uint8)
    for value, message in [(300, "300"), ([1, 2], "broadcast"), (1j, "complex"), ("a", "str")]:
        with pytest.raises(tv.InputError, match=message):
            x[:] = value
    with pytest.raises(tv.InputError, match="broadcast view"):
        tv.broadcast_to(x, (2, 3))[:] = 1
    with pytest.raises(tv.InputError, match="step is zero"):
        x[::0]
