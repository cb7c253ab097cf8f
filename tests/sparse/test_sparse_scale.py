"""Many entries, vast shapes, SciPy, gradients and bad input."""

import pickle
import runpy

import numpy as np
import pytest

import tenvoy as tv
from support import ROOT
from support.oracle import oracle
from support.sparse import assert_matches, sample


def entries(kind, n, nnz, seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(n, size=(2, nnz))
    if kind == "banded":
        columns = (rows + columns % 9) % n
    if kind == "skewed":
        rows = (n * rng.random(nnz) ** 12).astype(np.int64)
    return np.stack([rows, columns], axis=1), rng.integers(1, 9, nnz).astype(np.float32)


def results(a, b, x, stack):
    sparse = [a, a + b, a - b, a.multiply(b), a @ b, a.T + b, a[5:-5:2, 3::3], stack(a, b)]
    sparse += [a.multiply(x[:, 0]), a.multiply(x[:, :1])]
    dense = [a @ x, a @ x[:, 0], x.T @ a, x[:, 0] @ a, a.sum(axis=0), a.sum(axis=1)]
    return sparse, dense


@oracle
def scipy_results(first, second, n, x):
    import scipy.sparse as sp

    a, b = (sp.csr_array((values, tuple(at.T)), (n, n)) for at, values in (first, second))
    sparse, dense = results(a, b, x, lambda *parts: sp.hstack(parts))
    sparse = [matrix.tocsr().sorted_indices().tocoo() for matrix in sparse]
    for matrix in sparse:
        matrix.eliminate_zeros()
    return [(np.stack(matrix.coords, axis=1), matrix.data) for matrix in sparse], dense


@pytest.mark.parametrize(("kind", "n"), [("uniform", 20000), ("banded", 9000), ("skewed", 30000)])
def test_many_entries_agree_with_scipy(kind, n):
    first, second = entries(kind, n, 70000, 0), entries(kind, n, 40000, 1)
    x = np.random.default_rng(2).integers(4, size=(n, 3)).astype(np.float32)
    a, b = (tv.sparse.coo(*parts, (n, n)) for parts in (first, second))
    sparse, dense = results(a, b, x, lambda *parts: tv.sparse.concat(parts, axis=1))
    expected_sparse, expected_dense = scipy_results(first, second, n, x)
    for result, (indices, values) in zip(sparse, expected_sparse, strict=True):
        result = result.drop_zeros()
        assert np.array_equal(result.indices, indices)
        assert np.array_equal(result.values, values)
    for result, expected in zip(dense, expected_dense, strict=True):
        assert_matches(result, expected, exact=True)


@pytest.mark.hosts("native", "wasmtime")
def test_scipy_conversion():
    import scipy.sparse as sp

    x, dense, _ = sample(np.random.default_rng(0), (6, 5), "int32", nnz=4, sparse_dim=1)
    for format in ("coo", "csr", "csc", "lil", "dok", "dia", "bsr"):
        theirs = x.to_scipy(format)
        assert theirs.format == format
        assert np.array_equal(theirs.toarray(), dense)
        assert_matches(tv.sparse.asarray(theirs), dense)
    assert_matches(tv.sparse.asarray(sp.csr_matrix(dense), "float32"), dense.astype("float32"))
    assert_matches(x + sp.csr_array(dense), dense * 2)
    cube = dense.reshape(2, 3, 5)
    assert np.array_equal(tv.sparse.asarray(sp.coo_array(cube)).to_scipy().toarray(), cube)


def listed(x):
    return dict(zip(map(tuple, x.indices.tolist()), x.values.tolist(), strict=True))


def test_vast_shapes_cost_only_their_entries():
    n = 3_000_000_000
    stored = {(0, n - 1): 2.0, (7, 7): -3.0, (n - 1, 7): 5.0}
    x = tv.sparse.coo(list(stored), list(stored.values()), (n, n))
    assert x.size == n * n
    assert listed(pickle.loads(pickle.dumps(x))) == stored
    assert listed(x.T) == {(j, i): value for (i, j), value in stored.items()}
    assert listed(x @ x) == {(0, 7): 10.0, (7, 7): 9.0, (n - 1, 7): -15.0}
    assert listed((x + x.T) * x) == {(0, n - 1): 4.0, (7, 7): 18.0, (n - 1, 7): 25.0}
    assert listed(x * x[:, 7:8]) == {(7, 7): 9.0, (n - 1, 7): 25.0}
    assert listed(x[:, -1:] * x[7:8]) == {(0, 7): -6.0}
    assert listed(x[::-1, 7]) == {(0,): 5.0, (n - 8,): -3.0}
    assert listed(x.reshape(-1)) == {(i * n + j,): value for (i, j), value in stored.items()}
    assert listed(tv.sparse.concat([x[7], x[0]])) == {(7,): -3.0, (2 * n - 1,): 2.0}
    assert listed(x[7].tile(2)) == {(7,): -3.0, (n + 7,): -3.0}
    assert [x[7, 7].item(), x[1, 1].item(), (x / 2).sum().item()] == [-3.0, 0.0, 2.0]
    assert [x.min().item(), x.prod().item(), x.mean(stored_only=True).item()] == [-3.0, 0.0, 4 / 3]
    assert x.logsumexp().item() == pytest.approx(2 * np.log(float(n)))
    assert x.reshape(3, -1).sum(1).tolist() == [-1.0, 0.0, 5.0]
    assert x.reshape(-1, 3).sum(0).tolist() == [0.0, 2.0, 2.0]
    with pytest.raises(tv.MemoryLimitError):
        x.todense()


def test_inputs_are_copied():
    indices, values = np.array([[0], [1]]), np.array([1.0, 2.0])
    x = tv.sparse.coo(indices, values, [3])
    indices[:], values[:] = 2, 9
    assert_matches(x, [1.0, 2.0, 0.0])


def test_gradients_reach_the_values_and_the_dense_side():
    rng = np.random.default_rng(1)
    indices, weights = rng.integers(4, size=(9, 2)), rng.normal(size=(4, 3))
    values = tv.asarray(rng.normal(size=9), requires_grad=True)
    dense = tv.asarray(rng.normal(size=(4, 3)), requires_grad=True)
    x = tv.sparse.coo(indices, values, (4, 4))
    tv.sum((x @ dense + 2 * (x.T @ dense)) * weights).backward()
    matrix, outer = np.asarray(x.todense().detach()), weights @ np.asarray(dense.detach()).T
    assert_matches(dense.grad, (matrix.T + 2 * matrix) @ weights)
    assert_matches(values.grad, (outer + 2 * outer.T)[tuple(indices.T.astype(np.intp))])


def test_gradients_pass_through_a_product_of_two_sparse_matrices():
    rng = np.random.default_rng(2)
    places, weights = rng.integers(5, size=(2, 12, 2)).astype(np.intp), rng.normal(size=(5, 5))
    values = [tv.asarray(rng.normal(size=12), requires_grad=True) for _ in places]
    a, b = (tv.sparse.coo(at, v, (5, 5)) for at, v in zip(places, values, strict=True))
    left, right, product = (np.asarray(x.todense().detach()) for x in (a, b, a @ b))
    assert_matches(product, left @ right)
    tv.sum((a @ b).todense() * weights).backward()
    assert_matches(values[0].grad, (weights @ right.T)[tuple(places[0].T)])
    assert_matches(values[1].grad, (left.T @ weights)[tuple(places[1].T)])


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min"])
def test_reductions_have_the_gradients_of_the_dense_ones(name):
    rng = np.random.default_rng(3)
    stored = rng.random((3, 4, 2)) < 0.7
    stored[0] = stored[:, 0] = True
    indices, numbers = np.argwhere(stored), rng.normal(size=stored.sum())
    for axis in (0, 1, 2, (0, 2), None):
        gradients = []
        for densely in (False, True):
            values = tv.array(numbers, requires_grad=True)
            x = tv.sparse.coo(indices, values, stored.shape)
            tv.sin(getattr(x.todense() if densely else x, name)(axis)).sum().backward()
            gradients.append(values.grad)
        assert_matches(*gradients)


def test_bad_input_names_its_cause():
    coo, x = tv.sparse.coo, tv.sparse.coo([[0, 1]], [1.0], (2, 3))
    for message, call in {
        r"entry 1 has index \[2, 0\].*\[2, 3\]": lambda: coo([[0, 0], [2, 0]], [1, 1], (2, 3)),
        r"entry 0 has index \[0, -1\]": lambda: coo(np.int32([[0, -1]]), [1], (2, 3)),
        r"index \[18446744073709551615\]": lambda: coo(np.uint64([2**64 - 1]), [1], [2]),
        "must be integers": lambda: coo([[0.5, 1]], [1], (2, 3)),
        r"values of shape \[1\], not \[2\]": lambda: coo([[0, 1]], [1, 2], (2, 3)),
        r"not \[1, 3\]": lambda: coo([[0, 1, 2]], [1], (2, 3)),
        "negative size": lambda: coo([], [], (2, -3)),
        r"more than 2\^63": lambda: coo([], [], (2**32, 2**32)),
        "not complex128": lambda: coo([[0]], [1j], [2]),
        r"broadcast \[2, 3\] with \[3, 2\]": lambda: x + x.T,
        r"multiply \[2, 3\] by \[2, 3\]": lambda: x @ x,
        r"multiply \[2, 3\] by \[2\]": lambda: x @ tv.asarray([1.0, 2.0]),
        r"reshape \[2, 3\] to \[4, -1\]": lambda: x.reshape(4, -1),
        r"tensor 1 of shape \[3, 2\]": lambda: tv.sparse.concat([x, x.T]),
        "axis 2 is out of range": lambda: x.sum(2),
        "index 3 is out of range for axis 1": lambda: x[0, 3],
        "first operand's pattern": lambda: tv.sparse.add(1, x, stored_only=True),
        "tile: expected a sparse tensor, got list": lambda: tv.sparse.tile([1], 2),
        "call todense": lambda: np.asarray(x),
    }.items():
        with pytest.raises(tv.InputError, match=message):
            call()
    assert x.sum().item() == 1


def test_pagerank_example():
    example = runpy.run_path(str(ROOT / "examples/pagerank.py"))
    links = np.array([[0, 1], [0, 2], [1, 2], [2, 0], [3, 2], [3, 4]])
    moves = np.zeros((5, 5))
    moves[links[:, 1], links[:, 0]] = 1
    moves[:, 4] = 1
    expected = np.linalg.solve(np.eye(5) - 0.85 * moves / moves.sum(0), np.full(5, 0.15 / 5))
    np.testing.assert_allclose(example["pagerank"](links, 5), expected, atol=1e-8)
