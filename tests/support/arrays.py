"""Seeded arrays of any dtype and layout, and comparison with NumPy's results."""

import numpy as np

import tenvoy as tv

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
COMPLEXES = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEXES]


def sample(rng, dtype, shape):
    """Ordinary values: small integers, or floats of a few units."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind in "iu":
        return np.asarray(rng.integers(-9 if kind == "i" else 0, 10, shape)).astype(dtype)
    imaginary = 2j * rng.standard_normal(shape) if kind == "c" else 0
    return np.asarray(2 * rng.standard_normal(shape) + imaginary).astype(dtype)


def extremes(dtype):
    """The values at which arithmetic has special cases."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.array([False, True])
    if kind in "iu":
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, -1, -2, -7, info.bits - 1, info.bits, 2**31, 2**51, 2**53 + 1]
        values += [info.min, info.min + 1, info.max - 1, info.max]
        return np.array([v for v in values if info.min <= v <= info.max], dtype)
    info = np.finfo(dtype)
    if kind == "c":
        parts = [0.0, -0.0, 0.5, 1, -1, 2.5, -3, np.inf, -np.inf, np.nan]
        return np.array([complex(a, b) for a in parts for b in parts], dtype)
    sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 100, info.smallest_subnormal, info.tiny, info.max, np.inf]
    return np.array([np.nan, *sizes, *(-float(size) for size in sizes)], dtype)


def scattered(rng, array):
    """A tensor of these values whose axes are shuffled, stepped and reversed in memory."""
    order = rng.permutation(array.ndim)
    steps = [int(step) for step in rng.choice([1, 1, 1, 2, -1, 3], array.ndim)]
    stored = array.transpose(order)
    memory = np.zeros([n * abs(s) for n, s in zip(stored.shape, steps, strict=True)], array.dtype)
    view = (*(slice(None, None, step) for step in steps), ...)
    memory[view] = stored
    return tv.permute_dims(tv.asarray(memory)[view], np.argsort(order).tolist())


def assert_matches(actual, expected, note="", ulps=0, floor=0.0):
    """Same dtype and shape, and values within `ulps` epsilons of the larger of them and `floor`."""
    actual = np.asarray(actual.detach() if hasattr(actual, "detach") else actual)
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), note
    if expected.dtype.kind not in "fc" or not ulps:
        np.testing.assert_array_equal(actual, expected, err_msg=note)
        return
    info = np.finfo(expected.dtype)
    rtol = ulps * float(info.eps)
    atol = max(rtol * floor, ulps * float(info.smallest_subnormal))
    wide = np.promote_types(expected.dtype, "float64")
    np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol, atol, err_msg=note)
