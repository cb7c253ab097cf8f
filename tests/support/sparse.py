"""Random sparse tensors, each with the dense and masked arrays that it stands for."""

from typing import NamedTuple

import numpy as np

import tenvoy as tv
import tenvoy.sparse

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*INTEGERS, "float16", "float32", "float64"]


class Sample(NamedTuple):
    sparse: object
    dense: np.ndarray
    stored: np.ndarray


def random_shape(rng, low=1, high=4):
    sizes = rng.choice(6, rng.integers(low, high + 1), p=[0.03, 0.17, 0.2, 0.2, 0.2, 0.2])
    return tuple(sizes.tolist())


def random_dense(rng, shape, dtype):
    """Small whole numbers, so that sums are exact in any order."""
    return np.asarray(rng.integers(0 if np.dtype(dtype).kind in "ub" else -3, 4, shape), dtype)


def sample(rng, shape, dtype="float64", nnz=None, sparse_dim=None):
    """By default 0, 1 or many entries, unsorted and with repeats, and any dense axes."""
    sparse_dim = sparse_dim or int(rng.integers(1, len(shape) + 1))
    outer = shape[:sparse_dim]
    if nnz is None:
        nnz = rng.choice([0, 1, 3, np.prod(outer), 2 * np.prod(outer)]) if all(outer) else 0
    indices = rng.integers(0, np.maximum(outer, 1), (nnz, sparse_dim))
    values = random_dense(rng, (nnz, *shape[sparse_dim:]), dtype)
    dense, stored = np.zeros(shape, dtype), np.zeros(shape, bool)
    at = tuple(indices.T.astype(np.intp))
    np.add.at(dense, at, values)
    stored[at] = True
    return Sample(tv.sparse.coo(indices, values, shape), dense, stored)


def stored_mask(x):
    ones = np.ones(x.values.shape, bool)
    return np.asarray(x.with_values(ones).todense())


def assert_matches(result, expected, *, exact=False, dtype=None):
    """Checks the values, shape and dtype, and that a sparse result's entries are in order."""
    expected = np.asarray(expected)
    if isinstance(result, tv.sparse.SparseTensor):
        indices = np.asarray(result.indices).astype(np.intp)
        if result.nnz:
            keys = np.ravel_multi_index(indices.T, result.shape[: result.sparse_dim])
            assert (np.diff(keys) > 0).all()
        result = result.todense()
    actual = np.asarray(result)
    assert (actual.shape, actual.dtype) == (expected.shape, dtype or expected.dtype)
    if exact or actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
    else:
        tolerance = 20 * float(np.finfo(actual.dtype).eps)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
