"""SciPy's arrays as inputs, and sparse tensors in SciPy's solvers."""

import numpy as np
import pytest

import tenvoy as tv

pytestmark = pytest.mark.hosts("native", "wasmtime")


@pytest.mark.parametrize(
    ("values", "dtype", "total"),
    [(np.uint8([1, 255]), tv.uint16, 256), ([0.6, 0.6], tv.int32, 1), ([True, True], tv.int8, 2)],
)
def test_repeats_add_up_in_a_dtype_that_holds_them(values, dtype, total):
    from scipy.sparse import coo_array

    x = tv.sparse.asarray(coo_array((values, ([0, 0], [1, 1])), (2, 2)), dtype)
    assert (x.dtype, x.values.tolist()) == (dtype, [total])


def test_iterative_solvers_take_a_sparse_tensor():
    from scipy.sparse import diags_array, linalg

    matrix = diags_array([-1.0, 4.0, -1.0], offsets=[-1, 0, 1], shape=(30, 30))
    x, b = tv.sparse.asarray(matrix), np.arange(30.0)
    solution, failure = linalg.cg(x, b, rtol=1e-10)
    assert failure == 0
    np.testing.assert_allclose(matrix @ solution, b, atol=1e-7)
    np.testing.assert_allclose(linalg.lsqr(x, b, atol=1e-12, btol=1e-12)[0], solution, atol=1e-7)
    largest = linalg.eigsh(x, 3, v0=b, return_eigenvectors=False)
    np.testing.assert_allclose(np.sort(largest), np.linalg.eigvalsh(matrix.toarray())[-3:])
    np.testing.assert_array_equal(tv.sparse.matmul(matrix, b), matrix @ b)
