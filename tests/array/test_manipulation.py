import numpy as np
import pytest

import tenvoy as tv
from support.arrays import scattered
from support.exact import ONE_OF_EACH_SIZE, assert_same, random_array, random_shape
from tenvoy._core.dispatch import apply, apply_many


def calls(rng, shape):
    """Functions of a namespace and an array, which tenvoy and NumPy spell alike."""
    rank = len(shape)
    axis, other = (int(rng.integers(-rank, rank)) for _ in range(2))
    order = rng.permutation(rank).tolist()
    counts = rng.integers(0, 3, shape[axis])
    widths = rng.integers(0, 12, (rank, 2)).tolist() if rank < 3 else [[1, 2]] * rank
    k, repeats = int(rng.integers(-8, 8)), random_shape(rng, 0, 3)
    yield lambda xp, x: xp.reshape(x, shape[::-1])
    yield lambda xp, x: xp.permute_dims(x, order).copy()
    yield lambda xp, x: xp.moveaxis(x, axis, other)
    yield lambda xp, x: xp.swapaxes(x, axis, other)
    yield lambda xp, x: xp.squeeze(xp.expand_dims(x, (0, -1)))
    yield lambda xp, x: xp.flip(xp.flip(x, axis))
    yield lambda xp, x: xp.broadcast_to(x, (2, *shape))
    yield lambda xp, x: xp.concat([x, xp.repeat(x, 2, axis), xp.flip(x)], axis=axis)
    yield lambda xp, x: xp.concat([x, x], axis=None)
    yield lambda xp, x: xp.stack([x, xp.flip(x)], axis=axis)
    yield lambda xp, x: xp.split(x, [1, 3, 2], axis)[k % 4]
    yield lambda xp, x: xp.tile(x, repeats)
    yield lambda xp, x: xp.repeat(x, counts, axis)
    yield lambda xp, x: xp.repeat(x, 3)
    yield lambda xp, x: xp.roll(x, k)
    yield lambda xp, x: xp.roll(x, (k, 1), (axis, other))
    yield lambda xp, x: xp.pad(x, widths, constant_values=3)
    yield lambda xp, x: xp.diff(x, 2, axis)
    if all(shape):
        yield lambda xp, x: xp.unstack(x, axis=axis)[-1]
        for mode in ("reflect", "symmetric", "edge", "wrap"):
            yield lambda xp, x, mode=mode: xp.pad(x, widths, mode)
    if rank > 1:
        yield lambda xp, x: xp.tril(x, k)
        yield lambda xp, x: xp.triu(x, k)
        yield lambda xp, x: xp.diagonal(x, k // 2, *order[:2])


def test_functions_match_numpy():
    rng = np.random.default_rng(0)
    for trial in range(120):
        array = random_array(rng, random_shape(rng, 1), ONE_OF_EACH_SIZE[trial % 5])
        x = scattered(rng, array)
        for call in calls(rng, array.shape):
            assert_same(call(tv, x), call(np, array), (array.shape, call.__code__.co_firstlineno))


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_large_copies_between_layouts(dtype):
    rng = np.random.default_rng(1)
    for shape in [(16, 16), (17, 33), (301, 259), (3, 20_001), (2, 37, 41, 19), (5000, 2, 3)]:
        array = random_array(rng, shape, dtype)
        for _ in range(3):
            destination = scattered(rng, np.zeros_like(array))
            destination[...] = scattered(rng, array)
            assert_same(destination.copy(), array)
        assert_same(tv.asarray(array).T.copy(), array.T)
        assert_same(tv.concat([scattered(rng, array)] * 9, -1), np.concat([array] * 9, -1))
        assert_same(tv.pad(scattered(rng, array), 2, "reflect"), np.pad(array, 2, "reflect"))


@pytest.mark.hosts("native")
def test_concat_and_pad_keep_channels_last():
    x = tv.zeros((2, 5, 6, 3)).permute(0, 3, 1, 2)
    for result in (tv.concat([x, x], 1), tv.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])):
        assert np.asarray(result).transpose(0, 2, 3, 1).flags.c_contiguous


def test_joining_promotes():
    assert_same(tv.concat([np.int8([1]), np.float32([2.5])]), np.float32([1, 2.5]))
    assert_same(tv.stack([tv.asarray(1, tv.float32), 2]), np.float32([1, 2]))


def test_reshape_copies_only_as_told():
    x = tv.zeros((2, 3))
    tv.reshape(x, -1, copy=True)[0] = 1
    tv.reshape(x, -1, copy=False)[1] = 2
    assert x.tolist() == [[0, 2, 0], [0, 0, 0]]
    with pytest.raises(tv.InputError, match="no view"):
        tv.reshape(x.T, -1, copy=False)


def test_the_meanings_that_models_need():
    x = tv.arange(5)
    least, most = -(2**63), 2**63 - 1
    for start, end, step, expected in [
        (most, least, -1, [4, 3, 2, 1, 0]),
        (least, most, most, [0]),
        (-1, least, least, [4]),
        (-100, least, -1, [0]),
        (1000, 1000, 1, []),
    ]:
        assert apply("slice", x, starts=[start], ends=[end], steps=[step]).tolist() == expected
    assert [part.size for part in apply_many("split", x, count=4)] == [2, 2, 1, 0]
    assert apply("pad", x, pads=[-2, 3], mode="reflect").tolist() == [2, 3, 4, 3, 2, 3]
    assert apply("broadcast_to", x, shape=[2, 1], two_way=True).shape == (2, 5)
    assert apply("flatten", x, axis=1).shape == (5, 1)
    assert apply("shape", tv.zeros((2, 3, 4)), start=-10, end=-1).tolist() == [2, 3]
    assert apply("trilu", tv.ones((2, 2)), upper=False, k=most).tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tv.reshape(x, (4, -1)), r"reshape: cannot reshape \[2, 3\] to \[4, -1\]"),
        (lambda x: tv.reshape(x, (1.5, 4)), "reshape: expected integers"),
        (lambda x: tv.concat([x, x.T]), r"concat: cannot join \[2, 3\] and \[3, 2\]"),
        (lambda x: tv.concat([]), "concat: expected at least one"),
        (lambda x: tv.stack([x, x[0]]), "stack: cannot stack"),
        (lambda x: tv.squeeze(x, 0), "squeeze: axis 0"),
        (lambda x: tv.flip(x, 2), "flip: axis 2 is out of range"),
        (lambda x: tv.permute_dims(x, (0, 0)), "permute_dims: .* twice"),
        (lambda x: tv.repeat(x, [1, -1], 0), "repeat: size -1"),
        (lambda x: tv.pad(x, -2), "pad: .* crop more"),
        (lambda x: tv.pad(x[:0], 1, "edge"), "pad: only a constant"),
        (lambda x: tv.split(x, 2, 1), "split: .* no 2 equal parts"),
        (lambda x: x.transpose(0, 1), "in PyTorch"),
    ],
)
def test_errors_name_the_op_and_the_values(call, message):
    with pytest.raises(tv.InputError, match=message):
        call(tv.zeros((2, 3)))


def test_a_result_too_large_to_exist_is_refused():
    x = tv.zeros((2, 3))
    for call in (lambda: tv.tile(x, (2**31 - 1, 2**31 - 1)), lambda: tv.pad(x, 2**62)):
        with pytest.raises(tv.MemoryLimitError):
            call()
