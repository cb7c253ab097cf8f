import itertools

import numpy as np
import pytest

import tenvoy as tv
from support.arrays import DTYPES
from support.exact import assert_same


@pytest.mark.parametrize("dtype", DTYPES)
def test_filled_tensors(dtype):
    for call in (
        lambda xp: xp.zeros((2, 0, 3), dtype),
        lambda xp: xp.ones(40_000, dtype),
        lambda xp: xp.full((), 7, dtype),
        lambda xp: xp.full((2, 2), [1, 0], dtype),
        lambda xp: xp.ones_like(xp.zeros(3, dtype)),
        lambda xp: xp.full_like(xp.zeros(3), 2.0, dtype),
        lambda xp: xp.eye(3, 5, k=1, dtype=dtype),
        lambda xp: xp.eye(2, k=-9, dtype=dtype),
        lambda xp: xp.eye(2, k=2**70, dtype=dtype),
        lambda xp: xp.arange(2, dtype=dtype),
    ):
        assert_same(call(tv), call(np))


def test_default_dtypes_are_the_same_on_every_host():
    for value, dtype in [(True, "bool"), (1, "int64"), (0.5, "float64"), (1j, "complex128")]:
        assert tv.asarray([[value]]).dtype == tv.full(2, value).dtype == type(value)
        assert tv.asarray(value).dtype.name == dtype
    assert tv.asarray(range(3)).dtype is tv.arange(3).dtype is tv.int64


def test_a_dtype_equals_its_other_names_and_nothing_else():
    assert [tv.float32 == other for other in ("float32", np.float32, np.dtype("f4"))] == [True] * 3
    assert not any(tv.float64 == other for other in (None, "no, dtype", "(", [], 1, tv.float32))
    assert np.zeros(1, tv.int8).dtype == np.int8


def test_ranges():
    for bounds in [(5,), (5, 0), (3, -8, -2), (0, 70_000, 3), (-(2**63), 2**63 - 1, 2**62)]:
        assert tv.arange(*bounds).tolist() == list(range(*bounds))
    assert tv.arange(2**64 - 3, 2**64 - 1, dtype=tv.uint64).tolist() == [2**64 - 3, 2**64 - 2]
    np.testing.assert_allclose(tv.arange(1, 2.05, 0.1), np.arange(1, 2.05, 0.1), 1e-14)
    for ends, count, endpoint in itertools.product([(0, 1), (3, -2.5), (1j, 2)], [0, 1, 7], [0, 1]):
        assert_same(*(xp.linspace(*ends, count, endpoint=endpoint) for xp in (tv, np)))
    assert_same(*(xp.linspace(-2, 1, 5, dtype="int8") for xp in (tv, np)))


def test_meshgrid():
    vectors = [np.arange(n, dtype=np.float32) for n in (2, 3, 4)]
    for count, indexing in itertools.product(range(4), ["xy", "ij"]):
        own, expected = (xp.meshgrid(*vectors[:count], indexing=indexing) for xp in (tv, np))
        for grid, wanted in zip(own, expected, strict=True):
            assert_same(grid, wanted)


def test_promotion_and_ranges_match_numpy():
    for a, b in itertools.product(DTYPES, DTYPES):
        assert tv.result_type(a, b) == np.result_type(a, b)
        assert tv.can_cast(a, b) == np.can_cast(a, b)
    for dtype, number in itertools.product(DTYPES, [True, 1, 1.0, 1j]):
        if (dtype, number) != ("bool", 1):
            assert tv.result_type(number, tv.zeros(1, dtype)) == np.result_type(number, dtype)
    for dtype in DTYPES[1:]:
        own, expected = (xp.iinfo(dtype) if "int" in dtype else xp.finfo(dtype) for xp in (tv, np))
        assert all(value == getattr(expected, name) for name, value in own._asdict().items())
    assert tv.finfo(tv.bfloat16).eps == 2**-7
    assert tv.isdtype(tv.bfloat16, ("bool", "real floating"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tv.zeros(-1), "size -1 is negative"),
        (lambda: tv.zeros((1,) * 65), "limit of 64"),
        (lambda: tv.zeros(2, "float128"), "not a dtype"),
        (lambda: tv.zeros(2, device="cuda"), "device must be"),
        (lambda: tv.full(2, 256, tv.uint8), "256"),
        (lambda: tv.arange(0, 1, 0), "step is zero"),
        (lambda: tv.arange(np.nan), "cannot count"),
        (lambda: tv.asarray([[1], [1, 2]]), "cannot make a tensor"),
        (lambda: tv.asarray(None), "NoneType"),
        (lambda: tv.asarray("text"), "str"),
    ],
)
def test_errors(call, message):
    with pytest.raises(tv.InputError, match=message):
        call()


@pytest.mark.parametrize("shape", [(2**63 - 1, 0), (1, 0, 2**62)])
def test_an_empty_tensor_of_absurd_sizes_is_refused(shape):
    with pytest.raises(tv.MemoryLimitError, match="too large"):
        tv.zeros(shape)


def test_more_memory_than_the_machine_has_is_refused():
    with pytest.raises(tv.MemoryLimitError):
        tv.ones((2**20, 2**20))
    assert tv.ones(1).tolist() == [1]
