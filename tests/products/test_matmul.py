"""The matmul op against NumPy."""

import numpy as np
import pytest

import tenvoy as tv
from support.windows import ACTIVATIONS, assert_close, packed, random_array, run

SIZES = [0, 1, 2, 3, 5, 7, 16, 17, 33, 64, 65, 130]


def relaid(rng, array):
    """The same values under other strides."""
    choice = rng.integers(4)
    if choice == 1:
        return np.asfortranarray(array)
    if choice == 2:
        return np.repeat(array, 2, axis=-1)[..., ::2]
    return array[::-1].copy()[::-1] if choice == 3 else array


@pytest.mark.parametrize(
    "dtype",
    "float32 float64 float16 int8 uint8 int16 int32 uint32 int64 uint64 complex64 bool".split(),
)
def test_any_sizes_and_strides(dtype):
    rng = np.random.default_rng(0)
    for _ in range(300 if dtype == "float32" else 40):
        m, k, n = rng.choice(SIZES, 3)
        a = relaid(rng, random_array(rng, (m, k), dtype))
        b = relaid(rng, random_array(rng, (k, n), dtype))
        assert_close(run("matmul", a, b), a @ b)
        assert_close(run("matmul", a, packed("pack_matmul", b)), a @ b)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (5, 3)),
        ((4, 5), (5,)),
        ((5,), (2, 3, 5, 4)),
        ((2, 3, 4, 5), (5,)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((2, 3, 4, 5), (1, 1, 5, 6)),
        ((40, 20, 30), (40, 30, 20)),
        ((0, 4, 5), (1, 5, 6)),
        ((3, 4, 0), (3, 0, 6)),
        ((250, 1100), (1100, 70)),
        ((2, 9000), (9000, 3)),
        ((70001,), (70001,)),
        ((21, 50003), (50003, 19)),
        ((2, 17000), (17000, 140)),
        ((1, 700), (700, 2500)),
    ],
)
def test_vectors_batches_and_long_sums(left, right):
    rng = np.random.default_rng(1)
    for _ in range(4):
        a, b = (relaid(rng, random_array(rng, shape, "float32")) for shape in (left, right))
        # Sums of about 1, like the tolerance's unit.
        a /= max(left[-1], 1) ** 0.5
        expected = (a.astype(float) @ b).astype(np.float32)
        assert_close(run("matmul", a, b), expected)
        assert_close(run("matmul", a, packed("pack_matmul", b)), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "args", "function"), ACTIVATIONS)
def test_epilogue(dtype, name, args, function):
    rng = np.random.default_rng(2)
    for m, k, n in [(1, 9, 21), (13, 600, 70), (7, 0, 5), (20, 4000, 30)]:
        a, b = random_array(rng, (2, m, k), dtype), random_array(rng, (k, n), dtype)
        a /= max(k, 1) ** 0.5
        for shapes in [[(n,), (2, m, n)], [(m, 1), (n,)], [(), (3, 1, m, n)]]:
            bias, residual = (random_array(rng, shape, dtype) for shape in shapes)
            attrs = {"alpha": 0.25, "activation": name, "activation_args": args}
            expected = function(0.25 * (a.astype(float) @ b) + bias + residual).astype(dtype)
            assert_close(run("matmul", a, b, bias, residual, **attrs), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [1, 9])
def test_relu_keeps_nan(dtype, rows):
    a, b = np.ones((rows, 40), dtype), -np.ones((40, 70), dtype)
    a[rows // 2, 1] = np.nan
    np.testing.assert_array_equal(run("matmul", a, b, activation="relu"), np.maximum(a @ b, 0))


def test_mismatch_names_both_shapes():
    with pytest.raises(tv.InputError, match=r"matmul: cannot multiply \[2, 3\] by \[4, 5\]"):
        run("matmul", np.ones((2, 3)), np.ones((4, 5)))
