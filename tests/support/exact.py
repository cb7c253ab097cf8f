"""Seeded arrays for ops that move or order elements, whose results match bit for bit."""

import numpy as np

from support.arrays import assert_matches, sample

ONE_OF_EACH_SIZE = ["uint8", "int16", "float32", "int64", "complex128"]


def random_shape(rng, least_rank=0, most_rank=4):
    rank = rng.integers(least_rank, most_rank + 1)
    return tuple(int(rng.choice([0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 7])) for _ in range(rank))


def random_array(rng, shape, dtype):
    """Integers span their whole range, so that few are equal."""
    if np.dtype(dtype).kind not in "iu":
        return sample(rng, dtype, shape)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_same(tensor, expected, note=""):
    assert_matches(tensor, expected, str(note))


def assert_indices(tensor, expected):
    """NumPy's indices have 32 bits in Pyodide."""
    assert_matches(tensor, np.asarray(expected, np.int64))
