"""Values cross into each engine and back unchanged."""

import math

import numpy as np
import pytest

import tenvoy as tv
from tenvoy._hosts import open_engine

DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()


@pytest.fixture(scope="module")
def engine():
    return open_engine(None)


def awkward_arrays():
    rng = np.random.default_rng(0)
    for dtype in DTYPES:
        for shape in [(), (0, 3), (5,), (3, 1, 7), (130, 70)]:
            array = np.asarray(rng.integers(0, 100, shape)).astype(dtype)
            yield array
            yield array.T
            yield np.flip(array)[...] if shape else array
            yield array.astype(array.dtype.newbyteorder())
            yield np.broadcast_to(array, (2, *shape))
            yield np.ndarray(shape, dtype, b"\0" + array.tobytes(), offset=1)


def test_arrays_of_any_layout_come_back_equal(engine):
    identity = engine.op("identity", {})
    for array in awkward_arrays():
        expected = array.astype(array.dtype.newbyteorder("="))
        handle = engine.from_numpy(array)
        assert engine.describe(handle) == (tv.asarray(array).dtype.code, array.shape)
        np.testing.assert_array_equal(engine.to_numpy(handle), expected, strict=True)
        for given in (array, handle):
            [result] = engine.call(identity, given)
            np.testing.assert_array_equal(result, expected, strict=True)
            assert result.flags.c_contiguous
            assert result.flags.writeable
            assert not np.shares_memory(result, array)


def test_sequences_and_objects_cross(engine):
    identity = engine.op("identity", {})
    [[first, nothing, [second], op]] = engine.call(
        identity, [np.arange(3), None, [np.ones((2, 2))], identity]
    )
    assert (first.tolist(), nothing, second.tolist()) == ([0, 1, 2], None, [[1, 1], [1, 1]])
    assert engine.call(op, first)[0].tolist() == [0, 1, 2]


def test_what_cannot_cross_is_refused(engine):
    identity = engine.op("identity", {})
    endless = []
    endless.append(endless)
    for value in ("text", np.array(["text"]), endless):
        with pytest.raises(tv.InputError):
            engine.call(identity, value)


@pytest.mark.parametrize(
    "limits",
    [
        {"threads": 0},
        {"threads": 1.5},
        {"threads": math.inf},
        {"threads": True},
        {"memory_limit": 0},
        {"memory_limit": "1GB"},
        {"memory_limit": math.nan},
        {"timeout": -1},
        {"timeout": 0},
        {"timeout": math.nan},
    ],
)
def test_a_bad_limit_is_named(limits):
    with pytest.raises(tv.InputError, match=next(iter(limits))):
        open_engine(None, **limits)


def test_limits_take_any_kind_of_number():
    engine = open_engine(None, threads=np.int64(1), memory_limit=64e6, timeout=1e300)
    assert (engine.threads, engine.memory_limit, engine.timeout) == (1, 64_000_000, 1e300)
    assert engine.to_numpy(engine.from_numpy(np.arange(3))).tolist() == [0, 1, 2]
