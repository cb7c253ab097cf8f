"""Norms, solutions and decompositions. `LINALG` becomes `torch.linalg`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tenvoy as tv

from . import products, shapes
from .conventions import Table, Tensor, axes_of, cast, complex_for, results, table

_own: Any = tv.linalg


def _of_one(name: str, fields: str = "") -> Callable[..., Any]:
    def function(A: Tensor, *args: Any, **kwargs: Any) -> Any:
        found = getattr(_own, name)(A, *args, **kwargs)
        return results(f"linalg_{name}", fields)(*found) if fields else found

    return function


def norm(A: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Any:
    return _own.norm(A, ord, axes_of(A, dim), keepdim)


def vector_norm(x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Any:
    return _own.vector_norm(x, axis=axes_of(x, dim), keepdims=keepdim, ord=ord)


def matrix_norm(A: Tensor, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False) -> Any:
    return _own.norm(A, ord, tuple(dim), keepdim)


def solve(A: Tensor, B: Tensor) -> Any:
    """`B` is a batch of vectors if its shape is that of `A` less the last axis."""
    if B.ndim > 1 and B.shape == A.shape[:-1]:
        return _own.solve(A, B[..., None])[..., 0]
    return _own.solve(A, B)


def solve_triangular(A: Tensor, B: Tensor, *, upper: bool, unitriangular: bool = False) -> Any:
    return _own.solve_triangular(A, B, upper=upper, unit_diagonal=unitriangular)


def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Any:
    lower, higher = (input2.mT.conj(), input2) if upper else (input2, input2.mT.conj())
    return solve_triangular(higher, solve_triangular(lower, input, upper=False), upper=True)


def qr(A: Tensor, mode: str = "reduced") -> Any:
    found = _own.qr(A, mode=mode)
    return results("linalg_qr", "Q R")(*((tv.zeros(0, A.dtype), found) if mode == "r" else found))


def svd(A: Tensor, full_matrices: bool = True) -> Any:
    return results("linalg_svd", "U S Vh")(*_own.svd(A, full_matrices=full_matrices))


def older_svd(input: Tensor, some: bool = True) -> Any:
    u, s, vh = svd(input, not some)
    return results("svd", "U S V")(u, s, vh.mT.conj())


def _complex(x: Tensor) -> Any:
    return x if x.dtype.kind == "c" else cast(x, complex_for(x.dtype))


def eig(A: Tensor) -> Any:
    """Always complex, where NumPy's is real if it can be."""
    return results("linalg_eig", "eigenvalues eigenvectors")(*map(_complex, _own.eig(A)))


def lstsq(A: Tensor, B: Tensor, rcond: float | None = None) -> Any:
    """As with PyTorch's usual driver, the residuals and singular values are left empty."""
    solution, _, rank, _ = _own.lstsq(A, B, rcond)
    fields, nothing = "solution residuals rank singular_values", tv.zeros(0, A.dtype)
    return results("linalg_lstsq", fields)(solution, nothing, cast(rank, tv.int64), nothing)


def logdet(input: Tensor) -> Any:
    sign, size = _own.slogdet(input)
    return size + tv.log(sign.detach())


LINALG: Table = {
    **{
        name: _of_one(name)
        for name in "cholesky cond det eigvalsh inv matrix_power matrix_rank pinv svdvals".split()
    },
    "eigh": _of_one("eigh", "eigenvalues eigenvectors"),
    "slogdet": _of_one("slogdet", "sign logabsdet"),
    "eigvals": lambda A: _complex(_own.eigvals(A)),
    "cross": lambda input, other, *, dim=-1: products.cross(input, other, dim),
    "diagonal": lambda A, *, offset=0: shapes.diagonal(A, offset, -2, -1),
    "matmul": products.matmul,
    "multi_dot": lambda tensors: functools.reduce(products.matmul, tensors),
    "vecdot": lambda x, y, *, dim=-1: tv.vecdot(x, y, axis=dim),
    **table(globals(), "eig lstsq matrix_norm norm qr solve solve_triangular svd vector_norm"),
}
BOTH: Table = {
    **table(LINALG, "det inverse=inv matrix_power pinverse=pinv slogdet"),
    **table(globals(), "cholesky_solve logdet svd=older_svd"),
}
FUNCTIONS: Table = {}
METHODS: Table = {}
