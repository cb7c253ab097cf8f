"""Sparse ops against dense NumPy and, with stored_only, against masked arrays."""

import operator
import pickle

import numpy as np
import pytest

import tenvoy as tv
from support.sparse import (
    DTYPES,
    assert_matches,
    random_dense,
    random_shape,
    sample,
    stored_mask,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def rounds(seed, count):
    rng = np.random.default_rng(seed)
    return ((rng, DTYPES[index % len(DTYPES)]) for index in range(count))


def broadcastable(rng, shape, least_rank=1):
    kept = shape[rng.integers(0, len(shape) - least_rank + 1) :] if rng.random() < 0.3 else shape
    return tuple(1 if rng.random() < 0.25 else size for size in kept)


def test_conversions_and_pickling():
    for rng, dtype in rounds(0, 99):
        x, dense, stored = sample(rng, random_shape(rng), dtype)
        assert_matches(x, dense)
        assert np.array_equal(stored_mask(x), stored)
        assert_matches(pickle.loads(pickle.dumps(x)), dense)
        assert_matches(x.astype("float32"), dense.astype("float32"))
        assert_matches(x.astype("bool"), dense.astype("bool"))
        again = tv.sparse.asarray(dense, sparse_dim=x.sparse_dim)
        assert_matches(again, dense)
        assert again.nnz == x.drop_zeros().nnz
        assert tv.sparse.asarray(dense).nnz == np.count_nonzero(dense)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
def test_arithmetic(name):
    ours, theirs = getattr(tv.sparse, name), getattr(np, name)
    for rng, dtype in rounds(1, 132):
        shape = random_shape(rng)
        a = sample(rng, broadcastable(rng, shape), dtype)
        b = sample(rng, broadcastable(rng, shape), rng.choice([dtype, "int16", "float32"]))
        scales = {"alpha": 2, "beta": 3} if name in ("add", "subtract") else {"alpha": 2}
        expected = theirs(2 * a.dense, scales.get("beta", 1) * b.dense)
        stored = np.broadcast_to(a.stored, expected.shape)
        masked = np.ma.masked_array(expected, ~stored)
        for other in (b.sparse, b.dense):
            assert_matches(ours(a.sparse, other, **scales), expected)
            kept = ours(a.sparse, other, stored_only=True, **scales)
            assert_matches(kept, masked.filled(0))
            assert np.array_equal(stored_mask(kept), stored)
        assert_matches(ours(a.dense, b.sparse, **scales), expected)
        assert_matches(ours(a.sparse, a.sparse), theirs(a.dense, a.dense))


def test_operators_take_numbers_arrays_and_tensors_on_either_side():
    rng = np.random.default_rng(2)
    x, dense, _ = sample(rng, (4, 4), "float32", nnz=7, sparse_dim=2)
    other = random_dense(rng, (4, 4), "float32")
    for op in (operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv):
        for plain, given in [(2, 2), (0, 0), (other, other), (other, tv.asarray(other))]:
            assert_matches(op(x, given), op(dense, plain))
            assert_matches(op(given, x), op(plain, dense))
    assert_matches(other @ x, other @ dense)
    assert_matches(tv.asarray(other) @ x, other @ dense)
    assert_matches(x @ other.tolist(), dense @ other.astype("float64"))


def test_integer_division():
    x = tv.sparse.coo([[0], [2]], np.array([-7, 7], np.int8), [4])
    two = np.full(4, 2, np.int8)
    assert_matches(x.divide(two, rounding="trunc"), np.array([-3, 0, 3, 0], np.int8))
    assert_matches(x // two, np.array([-4, 0, 3, 0], np.int8))


def test_absent_entries_stay_zero_in_products():
    x = tv.sparse.coo([[0, 0]], [2.0], (2, 2))
    wild = np.array([[3.0, np.inf], [np.nan, -np.inf]])
    assert_matches(x * wild, [[6.0, 0], [0, 0]])
    assert_matches(x * tv.sparse.asarray(wild), [[6.0, 0], [0, 0]])
    assert_matches(x @ wild, [[6.0, np.inf], [0, 0]])
    assert_matches(wild @ x, [[6.0, 0], [np.nan, 0]])
    assert_matches(x.with_values([np.inf]).prod(axis=1), [0.0, 0.0])


def test_matmul():
    for rng, dtype in rounds(3, 165):
        m, k, n = random_shape(rng, 3, 3)
        n = int(rng.choice([n, 63]))
        batch = random_shape(rng, 1, 2)
        left, right = (
            [(k,), tail, tail, broadcastable(rng, batch) + tail][rng.integers(4)]
            for tail in ((m, k), (k, n))
        )
        a, b = sample(rng, left, dtype), sample(rng, right, rng.choice([dtype, "int16"]))
        expected = a.dense @ b.dense
        assert_matches(a.sparse @ b.sparse, expected)
        assert_matches(a.sparse @ tv.asarray(b.dense), expected)
        assert_matches(a.dense @ b.sparse, expected)
        if len(left) == len(right) == 2:
            assert_matches(b.sparse.T @ a.dense.T, expected.T)
            assert_matches(b.dense.T @ a.sparse.T, expected.T)
            assert_matches(b.sparse.T @ a.sparse.T, expected.T)


# Each takes a masked array, with what an empty slice gives under stored_only.
REDUCTIONS = {
    "sum": (lambda x, **where: x.sum(**where), 0),
    "sum_square": (lambda x, **where: (x * x).sum(**where), 0),
    "mean": (lambda x, **where: x.mean(**where), np.nan),
    "mean_square": (lambda x, **where: (x * x).mean(**where), np.nan),
    "prod": (lambda x, **where: x.prod(**where), 0),
    "max": (lambda x, **where: x.max(**where), 0),
    "min": (lambda x, **where: x.min(**where), 0),
    "log_sum": (lambda x, **where: x.sum(**where), 0),
    "logsumexp": (lambda x, **where: np.exp(x).sum(**where), 0),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(name):
    oracle, empty = REDUCTIONS[name]
    for rng, dtype in rounds(4, 88):
        shape = random_shape(rng, 1, 3)
        x, dense, stored = sample(rng, shape, dtype)
        axes = tuple(rng.permutation(len(shape))[: rng.integers(len(shape) + 1)].tolist())
        kind, keepdims = dense.dtype.kind, bool(rng.integers(2))
        if name in ("max", "min") and not all(shape[axis] for axis in axes):
            with pytest.raises(tv.InputError, match="size zero"):
                getattr(x, name)(axes)
            continue
        wide = kind + "8" if name in ("sum", "sum_square", "prod", "max", "min") else "f8"
        result_dtype = dtype if kind == "f" or name in ("max", "min") else wide
        dense = dense.astype(wide)
        masked = oracle(np.ma.masked_array(dense, ~stored), axis=axes, keepdims=True)
        masked = np.where(stored.any(axes, keepdims=True), np.ma.getdata(masked), empty)
        for stored_only, expected in enumerate([oracle(dense, axis=axes, keepdims=True), masked]):
            expected = np.log(expected) if name.startswith("log") else expected
            expected = expected.astype(result_dtype)
            result = getattr(x, name)(axes, keepdims=keepdims, stored_only=bool(stored_only))
            assert_matches(result, expected if keepdims else expected.squeeze(axes))


def test_reductions_of_extreme_values():
    dense = np.array([[1000.0, 999, 0], [-1000, -999, -998], [np.nan, 1, 0], [np.inf, 0, -np.inf]])
    x = tv.sparse.asarray(dense)
    for axis in (0, 1):
        assert_matches(x.logsumexp(axis), np.logaddexp.reduce(dense, axis))
        assert_matches(x.max(axis), dense.max(axis))
        assert_matches(x.min(axis), dense.min(axis))
    for dtype in ("uint32", "uint64"):
        top = np.iinfo(dtype).max
        large = np.array([[top, 1], [top - 1, 0]], dtype)
        assert_matches(tv.sparse.asarray(large).max(1), large.max(1))
        assert_matches(tv.sparse.asarray(large).min(0), large.min(0))
    flags = np.array([[True, True], [True, False], [False, False]])
    assert_matches(tv.sparse.asarray(flags).max(1), flags.max(1))
    assert_matches(tv.sparse.asarray(flags).min(1), flags.min(1))


def random_index(rng, shape):
    def item(size):
        if size and rng.random() < 0.25:
            return int(rng.integers(-size, size))
        start, stop = (rng.choice([None, None, *range(-6, 7)]) for _ in range(2))
        return slice(start, stop, rng.choice([None, None, 2, 3, -1, -2]))

    items = [item(size) for size in shape]
    cut = rng.integers(len(items) + 1)
    items[cut : cut + 1] = [[...], [None, *items[cut : cut + 1]], items[cut : cut + 1]][
        rng.integers(3)
    ]
    return tuple(items)


def test_rearranging():
    for rng, dtype in rounds(5, 165):
        shape = random_shape(rng)
        x, dense, stored = sample(rng, shape, dtype)
        order = rng.permutation(len(shape)).tolist()
        target = [shape[axis] for axis in order]
        target[-2:] = [target[-2:], [np.prod(target[-2:])], [1, *target[-2:]]][rng.integers(3)]
        counts, key = random_shape(rng, 1, 2), random_index(rng, shape)
        wider = (2, *(3 if size == 1 else size for size in shape))
        for ours, theirs in [
            (x.reshape(target), lambda array: array.reshape(target)),  # noqa: B023
            (x.transpose(order), lambda array: array.transpose(order)),  # noqa: B023
            (x.tile(counts), lambda array: np.tile(array, counts)),  # noqa: B023
            (x.broadcast_to(wider), lambda array: np.broadcast_to(array, wider)),  # noqa: B023
            (x[key], operator.itemgetter(key)),
            (x.T, np.transpose),
            (x.reshape(-1), np.ravel),
        ]:
            assert_matches(ours, theirs(dense))
            if isinstance(ours, tv.sparse.SparseTensor):
                assert np.array_equal(stored_mask(ours), theirs(stored))
        axis = int(rng.integers(len(shape)))
        sizes = rng.integers(4, size=rng.integers(1, 4)).tolist()
        parts = [sample(rng, (*shape[:axis], n, *shape[axis + 1 :]), dtype) for n in sizes]
        joined = tv.sparse.concat([part.sparse for part in parts], axis)
        assert_matches(joined, np.concatenate([part.dense for part in parts], axis))


def test_unary_ops():
    x, dense, stored = sample(np.random.default_rng(6), (5, 4, 2), sparse_dim=2, nnz=9)
    x, dense = x / 3, dense / 3
    names = "abs negative sign square sqrt expm1 log1p sin tan asin atan sinh tanh asinh atanh"
    for name in [*names.split(), "floor", "ceil", "trunc", "round", "isnan", "isinf"]:
        assert_matches(getattr(x, name)(), getattr(np, name)(dense))
    assert_matches(x.relu(), np.maximum(dense, 0))
    assert_matches(x**3, dense**3)
    assert_matches(x.clip(-0.5, 0.5), dense.clip(-0.5, 0.5))
    assert_matches(x.map(tv.exp, stored_only=True), np.where(stored, np.exp(dense), 0))
    for lifts_zero in (lambda: x.map(tv.exp), lambda: x**0, lambda: x.clip(1, 2)):
        with pytest.raises(tv.InputError, match="zero at zero"):
            lifts_zero()


def test_comparisons_maxima_and_minima():
    sparse_for_two = (operator.ne, operator.lt, operator.gt)
    for rng, dtype in rounds(20, 44):
        shape = random_shape(rng)
        a, b = (sample(rng, broadcastable(rng, shape), kind) for kind in (dtype, "int16"))
        for given, plain in [(b.sparse, b.dense), (b.dense, b.dense), (0, 0), (2, 2)]:
            for op in (*sparse_for_two, operator.eq, operator.le, operator.ge):
                assert_matches(op(a.sparse, given), op(a.dense, plain))
            assert_matches(a.sparse.maximum(given), np.maximum(a.dense, plain))
            assert_matches(a.sparse.minimum(given), np.minimum(a.dense, plain))
        for op in sparse_for_two:
            assert isinstance(op(a.sparse, b.sparse), tv.sparse.SparseTensor)
    with pytest.raises(tv.InputError, match="not one truth value"):
        bool(tv.sparse.eye(2) != 0)


def test_vectors_as_indices():
    for rng, dtype in rounds(21, 88):
        shape = tuple(size + 1 for size in random_shape(rng))
        x, dense, _ = sample(rng, shape, dtype)
        axis, count = rng.integers(len(shape)), rng.integers(7)
        vectors = [rng.integers(-size, size, count) for size in shape]
        assert_matches(x[tuple(vectors)], dense[tuple(vectors)])
        for vector in (vectors[axis], vectors[axis].tolist(), rng.random(shape[axis]) < 0.5):
            key = (slice(None, None, -2),) * axis + (vector,)
            assert_matches(x[key], dense[key])
    with pytest.raises(IndexError, match="index 2 is out of range for axis 1"):
        tv.sparse.eye(2)[:, [0, 2]]


def test_diagonals():
    for rng, dtype in rounds(22, 33):
        x, dense, _ = sample(rng, random_shape(rng, 2, 2), dtype)
        offset = rng.integers(-6, 7)
        assert_matches(x.diagonal(offset), dense.diagonal(offset))
        assert_matches(tv.sparse.diag(dense.diagonal()), np.diag(dense.diagonal()))
    assert_matches(tv.sparse.eye(3, "int8").toarray(), np.eye(3, dtype="int8"))
