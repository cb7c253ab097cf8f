"""Matrix products with scale factors and an addend, as BLAS has them."""

from __future__ import annotations

from .._core.dispatch import TensorLike, apply, engine_of
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._core.updates import store
from .._hosts.errors import InputError
from .elementwise import multiply

__all__ = ["addmm_batch", "baddbmm", "gemm"]


def gemm(
    a: TensorLike,
    b: TensorLike,
    c: TensorLike | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """alpha * a @ b + beta * c. Batches and `c` broadcast; with beta 0, `c` is not read."""
    engine = engine_of("gemm", (a, b, c, out))
    left, right = as_tensor(a, engine), as_tensor(b, engine)
    if min(left.ndim, right.ndim) < 2:
        raise InputError(f"gemm: {list(left.shape)} and {list(right.shape)} are not both matrices")
    addend = None if c is None or beta == 0 else c if beta == 1 else multiply(c, beta)
    left, right = left.mT if transpose_a else left, right.mT if transpose_b else right
    result = apply("matmul", left, right, addend, alpha=alpha)
    return result if out is None else store("gemm", out, result)


def baddbmm(
    x: TensorLike,
    a: TensorLike,
    b: TensorLike,
    *,
    beta: float = 1,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """beta * x + alpha * a @ b, for each matrix of a batch."""
    return gemm(a, b, x, alpha=alpha, beta=beta, out=out)


addmm_batch = baddbmm
