"""Each method of tensor-js and each op of TensorSharp against NumPy, for each dtype."""

import weakref

import numpy as np
import pytest

import tenvoy as tv
from support import windows
from support.listings.formulas import TENSOR_JS, TENSORSHARP


def operands(dtype):
    """Small values that `dtype` holds exactly, as float64."""
    rng, kind = np.random.default_rng(0), np.dtype(dtype).kind

    def values(*shape):
        whole = rng.integers(0 if kind == "u" else -4, 5, shape).astype(float)
        return whole * 0.75 if kind == "f" else whole

    def stored():
        return np.ma.masked_array(rng.integers(1, 4, (4, 4)).astype(float), np.eye(4))

    return {
        "x": values(4, 4),
        "y": rng.integers(1, 4, (4, 4)).astype(float),
        "p": rng.integers(1, 8, (4, 4)) / 8,
        "label": rng.integers(0, 2, (4, 4)).astype(float),
        "image": values(1, 4, 6, 6),
        "kernel": rng.integers(0 if kind == "u" else -1, 2, (4, 2, 3, 3)).astype(float),
        "bias": values(4),
        "s": stored(),
        "t": stored(),
    }


def as_tensor(array, dtype):
    if np.ma.isMaskedArray(array):
        return tv.sparse.asarray(array.filled(0).astype(dtype))
    return tv.asarray(array.astype(dtype))


@pytest.mark.parametrize("formula", TENSOR_JS + TENSORSHARP, ids=lambda formula: formula.name)
def test_formula(formula):
    for dtype in formula.dtypes:
        arrays = operands(dtype)
        expected = np.asarray(eval(formula.numpy, {"np": np, "windows": windows, **arrays}))
        out = tv.zeros((4, 8), dtype)[:, ::2]
        names = {
            "tv": tv,
            "F": tv.nn.functional,
            "np": np,
            "weakref": weakref,
            "dtype": dtype,
            "out": out,
        }
        result = eval(formula.tenvoy, names | {k: as_tensor(v, dtype) for k, v in arrays.items()})
        assert (result is out) == ("out=out" in formula.tenvoy)
        actual = np.asarray(
            result.todense() if isinstance(result, tv.sparse.SparseTensor) else result
        )
        assert actual.shape == expected.shape
        if actual.dtype.kind in "iu":
            np.testing.assert_array_equal(
                actual, expected.astype(np.int64).astype(actual.dtype), dtype
            )
        else:
            tolerance = 1e-2 if dtype == "float16" else 1e-5 if actual.itemsize < 8 else 1e-12
            np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=dtype)


def test_the_tables_are_whole():
    assert len({formula.name for formula in TENSORSHARP}) == 30
    names = {name.split(" ")[0] for formula in TENSOR_JS for name in formula.name.split(", ")}
    assert len(names) == 91
