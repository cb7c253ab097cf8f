import itertools

import numpy as np
import pytest

import tenvoy as tv
from support.arrays import scattered
from support.exact import assert_same, random_array


def assert_close(tensor, expected, note=""):
    np.testing.assert_allclose(
        tensor, np.asarray(expected), 1e-10, 1e-12, err_msg=str(note), strict=True
    )


def test_random_equations_match_numpy():
    rng = np.random.default_rng(0)
    for trial in range(300):
        sizes = dict(zip("abcDE", rng.choice([0, 1, 2, 2, 3, 3, 4, 4], 5), strict=True))
        terms = [
            "".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 5))
        ]
        used = rng.permutation(sorted(set("".join(terms))))
        hidden = [[(), (3,), (2, 1), (1, 3)][rng.integers(4) * (trial % 2)] for _ in terms]
        shapes = [(*h, *(sizes[c] for c in term)) for h, term in zip(hidden, terms, strict=True)]
        equation = ", ".join("..." * (trial % 2) + term for term in terms)
        if trial % 3:
            equation += "->" + "".join(used[: rng.integers(4)]) + "..." * (trial % 2)
        dtype = ["float64", "int64", "complex128", "int8", "bool"][trial % 5]
        arrays = [random_array(rng, shape, dtype) for shape in shapes]
        result = tv.einsum(equation, *(scattered(rng, array) for array in arrays))
        compare = assert_close if dtype in ("float64", "complex128") else assert_same
        compare(result, np.einsum(equation, *arrays), (equation, shapes))


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk", "label has size 2"),
        ("ij", "1 operands, not 2"),
        ("i,ij", "does not fit"),
        ("ii,jk", "differ in size"),
        ("ij,ij->k", "in no input"),
        ("i.j,ij", "not letters"),
    ],
)
def test_bad_equations(equation, message):
    with pytest.raises(tv.InputError, match=f"einsum: .*{message}"):
        tv.einsum(equation, tv.ones((2, 3)), tv.ones((2, 3)))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_products_and_norms_match_numpy(dtype):
    rng = np.random.default_rng(1)
    a, b = random_array(rng, (2, 3, 4), dtype), random_array(rng, (4, 3, 3), dtype)
    calls = [
        lambda xp: xp.tensordot(a, b, 1),
        lambda xp: xp.tensordot(a, b, 0),
        lambda xp: xp.tensordot(a, b, ([1, -1], [2, 0])),
        lambda xp: xp.vecdot(a[..., None], b.T[0, :, :, None], axis=-2),
        lambda xp: xp.dot(b, a) if xp is tv else np.tensordot(b, a, (-1, -2)),
        lambda xp: xp.outer(a, b[0]),
        lambda xp: xp.linalg.cross(a, b[:, 0].T, axis=-2),
        lambda xp: xp.linalg.trace(a, offset=1),
        *(lambda xp, n=n: xp.linalg.matrix_power(b, n) for n in (0, 1, 2, 11)),
        lambda xp: xp.linalg.norm(a),
        lambda xp: xp.linalg.norm(a, 1, (2, 0), True),
    ]
    for order, axis in itertools.product([0, 1, 2, 3.5, -1, np.inf, -np.inf], [None, 1, (0, 2)]):
        calls.append(lambda xp, o=order, at=axis: xp.linalg.vector_norm(a, axis=at, ord=o))
    for order, x in itertools.product(["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf], [a, a.T]):
        calls.append(lambda xp, o=order, x=x: xp.linalg.matrix_norm(x, ord=o, keepdims=True))
    for number, call in enumerate(calls):
        assert_close(call(tv), call(np), number)


def test_a_half_precision_norm_does_not_overflow_midway():
    assert_same(tv.linalg.vector_norm(np.float16([300, 400])), np.float16(500))


def test_matmul_into_a_view_of_its_input():
    array = np.arange(18.0).reshape(3, 6)
    x = tv.array(array)
    out = x[:, ::2]
    assert tv.matmul(x[:, :3], x[:, 3:], out=out) is out
    array[:, ::2] = array[:, :3] @ array[:, 3:]
    assert_same(x, array)
    with pytest.raises(tv.InputError, match=r"matmul: .*\(3, 3\)"):
        tv.matmul(x, x.T, out=x)


def test_norms_and_deviations_have_no_slope_at_zero():
    for function in (tv.linalg.norm, tv.std, lambda x: tv.linalg.vector_norm(x, ord=3)):
        x = tv.zeros((2, 3), requires_grad=True)
        function(x).backward()
        assert x.grad.tolist() == [[0.0] * 3] * 2
