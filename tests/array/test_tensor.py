import copy
import operator
import pickle

import numpy as np
import pytest

import tenvoy as tv
from support.arrays import DTYPES
from support.exact import assert_same, random_array

ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "matmul",
]


def test_operators_take_tensors_arrays_lists_and_numbers():
    a, b = np.int64([[7, -3], [2, 5]]), np.int64([[1, 2], [3, 2]])
    for name in [*ARITHMETIC, "truediv", "eq", "ne", "lt", "le", "gt", "ge"]:
        apply = getattr(operator, name)
        for left, right in [
            (tv.array(a), tv.array(b)),
            (a, tv.array(b)),
            (tv.array(a), b.tolist()),
        ]:
            result = apply(left, right)
            assert isinstance(result, tv.Tensor)
            assert_same(result, apply(a, b), name)
        if name != "matmul":
            assert_same(apply(3, tv.array(b)), apply(3, b), name)
    assert (tv.ones(2, tv.float32) * 2.5).dtype is tv.float32
    assert (np.float64(2.5) * tv.ones(2, tv.float32)).dtype is tv.float64
    assert operator.eq(tv.ones(2), None) is False


def test_in_place_operators_write_through_views():
    for name in ARITHMETIC:
        array = np.int32([[7, -3, 4], [2, 5, 1]])
        x, apply = tv.array(array), getattr(operator, f"i{name.rstrip('_')}")
        view = x[:, ::2]
        assert apply(view, np.int64([[1, 2], [3, 2]])) is view
        apply(array[:, ::2], np.int64([[1, 2], [3, 2]]))
        assert_same(x, array, name)
    with pytest.raises(TypeError, match="float64"):
        x /= 2
    with pytest.raises(tv.InputError, match="shape"):
        x[0] += x


def test_python_protocols():
    x = tv.asarray([[1.5, 2], [3, 4]])
    assert (len(x), [row.tolist() for row in x], 3 in x) == (2, x.tolist(), True)
    assert (float(x[0, 0]), int(x[0, 0]), complex(x[1, 1]), f"{x[0, 0]:.2f}") == (1.5, 1, 4, "1.50")
    assert "abc"[tv.asarray(1)] == "b"
    for call in (bool, float, operator.index, lambda x: len(x[0, 0])):
        with pytest.raises(tv.InputError):
            call(x)


def test_methods_under_both_libraries_names():
    array = np.arange(24.0).reshape(2, 3, 4)
    x = tv.asarray(array)
    for own, expected in [
        (x.reshape(4, -1), array.reshape(4, -1)),
        (x.view(-1), array.ravel()),
        (x.flatten(1), array.reshape(2, 12)),
        (x.transpose(2, 0, 1), array.transpose(2, 0, 1)),
        (x.transpose(0, 2), x.T),
        (x.mT.unsqueeze(0), array.mT[None]),
        (x.sum(1), array.sum(1)),
        (x.mean(dim=-1, keepdim=True), array.mean(-1, keepdims=True)),
        (x.max(), array.max()),
        (x.cumsum(1), array.cumsum(1)),
        (x.cumsum(), array.cumsum()),
        (x.var(0, ddof=1), array.var(0, ddof=1)),
        *((f(x), f(array)) for f in (np.sum, np.mean, np.max, np.any)),
        (x.clip(2, 5), array.clip(2, 5)),
        ((x > 3).float(), (array > 3).astype("float32")),
        (x.to(tv.int8), array.astype("int8")),
    ]:
        assert_same(own, expected)


def test_repr():
    assert repr(tv.asarray([[1, 2], [3, 4]], tv.bfloat16)) == (
        "Tensor([[1., 2.],\n        [3., 4.]], dtype=bfloat16)"
    )
    assert repr(tv.arange(10_000)) == (
        "Tensor([   0,    1,    2, ..., 9997, 9998, 9999], shape=(10000,), dtype=int64)"
    )
    assert repr(tv.zeros((0, 2))) == "Tensor([], shape=(0, 2), dtype=float64)"
    assert len(repr(tv.broadcast_to(tv.asarray(1), (40_000, 40_000)))) < 400


def test_pickles_and_copies_are_independent():
    for dtype in [*DTYPES, "bfloat16"]:
        x = tv.asarray([[1, 0, 1], [0, 0, 1]], dtype).T
        for twin in (pickle.loads(pickle.dumps(x, 5)), copy.copy(x), copy.deepcopy(x)):
            assert (twin.dtype, twin.device, twin.tolist()) == (x.dtype, x.device, x.tolist())
            twin[...] = 0
            assert x[0, 0]
    assert pickle.loads(pickle.dumps(tv.ones(1, requires_grad=True))).requires_grad


def test_arrays_as_people_have_them():
    array = random_array(np.random.default_rng(0), (4, 6), "float64")
    unaligned = np.frombuffer(b"." + array.tobytes(), np.float64, offset=1)
    for source in (array[::-1, 1::2], array.astype(">f8"), unaligned, np.broadcast_to(1.5, (2, 2))):
        assert_same(tv.asarray(source) + 0, source.astype("float64"))
    assert_same(tv.asarray(memoryview(b"ab")), np.uint8([97, 98]))
    assert_same(tv.asarray([tv.ones(2, tv.int8), tv.zeros(2)]), [[1.0, 1.0], [0.0, 0.0]])
    assert_same(np.from_dlpack(tv.from_dlpack(array.T)), array.T)


@pytest.mark.hosts("native")
def test_native_tensors_share_memory_with_numpy():
    array = np.zeros((4, 6), np.float32)[::2, ::-1]
    assert np.shares_memory(array, tv.from_dlpack(array).numpy())
    for x in (tv.asarray(array), tv.asarray(array, copy=False)):
        for back in (np.asarray(x, copy=False), x.numpy(), np.from_dlpack(x)):
            assert np.shares_memory(array, back)
    assert not np.shares_memory(array, tv.array(array).numpy())
    array.flags.writeable = False
    with pytest.raises(tv.InputError, match="read-only"):
        tv.asarray(array)[0] = 1


@pytest.mark.hosts("wasmtime", "pyodide")
def test_wasm_tensors_refuse_to_share():
    with pytest.raises(tv.InputError, match="cannot share"):
        tv.asarray(np.zeros(2), copy=False)
    with pytest.raises(tv.InputError, match="cannot share"):
        np.asarray(tv.zeros(2), copy=False)
    with pytest.raises(BufferError):
        tv.zeros(2).__dlpack__(copy=False)


@pytest.mark.hosts("native")
def test_moving_between_devices():
    x = tv.asarray([1.5, 2], tv.bfloat16)
    moved = x.to_device("wasm")
    assert (moved.device, moved.dtype, moved.to("native").tolist()) == ("wasm", x.dtype, [1.5, 2])
    assert x.to_device("native") is x
    with pytest.raises(tv.InputError, match="different devices"):
        x + moved
