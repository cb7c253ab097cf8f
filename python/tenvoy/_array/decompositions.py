"""The decompositions and solvers of `tenvoy.linalg`. Each takes matrices in the last two axes."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple, overload

from .._core.dispatch import TensorLike, apply, apply_many, engine_of
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import float64, int64
from .._hosts.errors import InputError, InputTypeError
from .type_functions import finfo

__all__ = [
    "EigResult",
    "EighResult",
    "LstsqResult",
    "QRResult",
    "SVDResult",
    "SlogdetResult",
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matrix_rank",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]


class EigResult(NamedTuple):
    """What `eig` gives."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class EighResult(NamedTuple):
    """What `eigh` gives."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class LstsqResult(NamedTuple):
    """What `lstsq` gives."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


class QRResult(NamedTuple):
    """What `qr` gives."""

    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    """What `slogdet` gives."""

    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    """What `svd` gives."""

    U: Tensor
    S: Tensor
    Vh: Tensor


def floating(x: TensorLike, beside: Any = None) -> Tensor:
    """A tensor on the device of `beside`, in which integers and booleans have become float64."""
    tensor = as_tensor(x, engine_of("linalg", (x, beside)))
    return tensor if tensor.dtype.kind in "fc" else asarray(tensor, float64)


def _flipped(x: Tensor) -> Tensor:
    """The transpose. What is no matrix is left for the op to refuse."""
    return x.mT if x.ndim > 1 else x


def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """The triangular factor `L` of a positive definite matrix, for which `L @ L.conj().mT == x`.

    Args:
        x: Hermitian matrices. Only the triangle on the factor's side is read.
        upper: Gives the upper factor, which is the conjugate transpose of `L`.

    Raises:
        LinAlgError: A matrix is not positive definite.

    Example:
        >>> tv.linalg.cholesky([[4.0, 2.0], [2.0, 10.0]]).tolist()
        [[2.0, 0.0], [1.0, 3.0]]
    """
    x = floating(x)
    return apply("cholesky", x) if upper else apply("cholesky", _flipped(x)).mT


def det(x: TensorLike, /) -> Tensor:
    """The determinant of each square matrix."""
    return apply("determinant", floating(x))


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude, which cannot overflow."""
    return SlogdetResult(*apply_many("log_determinant", floating(x)))


def inv(x: TensorLike, /) -> Tensor:
    """The inverse of each square matrix. A singular one raises `LinAlgError`."""
    return apply("inverse", floating(x))


def solve(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The `x` for which `x1 @ x == x2`.

    Args:
        x1: Square matrices.
        x2: One vector, or matrices whose columns are the right sides. The batches broadcast.

    Raises:
        LinAlgError: A matrix is singular.

    Example:
        >>> tv.linalg.solve([[2.0, 0.0], [1.0, 1.0]], [4.0, 5.0]).tolist()
        [2.0, 3.0]
    """
    return _solved("solve", floating(x1, x2), floating(x2, x1))


def solve_triangular(
    a: TensorLike, b: TensorLike, /, *, upper: bool = False, unit_diagonal: bool = False
) -> Tensor:
    """As `solve`, for a triangular matrix such as a Cholesky factor.

    Args:
        a: Square matrices, of which only one triangle is read.
        b: One vector, or matrices whose columns are the right sides.
        upper: Reads the upper triangle, not the lower.
        unit_diagonal: Takes the diagonal to be ones.
    """
    triangle = {"upper": bool(upper), "unit": bool(unit_diagonal)}
    return _solved("solve_triangular", floating(a, b), floating(b, a), **triangle)


def _solved(name: str, a: Tensor, b: Tensor, **attrs: Any) -> Tensor:
    if b.ndim == 1:
        return apply(name, a, b[:, None], **attrs)[..., 0]
    if a.ndim != 2 or b.ndim <= 2 or a.shape[0] != b.shape[-2]:
        return apply(name, a, b, **attrs)
    # One matrix serves the whole batch, so it is factored once, for all the columns together.
    moved = apply("permute", b, axes=[b.ndim - 2, *range(b.ndim - 2), b.ndim - 1])
    columns = moved.reshape((moved.shape[0], math.prod(moved.shape[1:])))
    x = apply(name, a, columns, **attrs).reshape(moved.shape)
    return apply("permute", x, axes=[*range(1, b.ndim - 1), 0, b.ndim - 1])


@overload
def qr(x: TensorLike, /, mode: Literal["reduced", "complete"] = ...) -> QRResult: ...
@overload
def qr(x: TensorLike, /, mode: Literal["r"]) -> Tensor: ...
def qr(x: TensorLike, /, mode: str = "reduced") -> QRResult | Tensor:
    """`Q` with orthonormal columns and an upper triangular `R`, for which `Q @ R == x`.

    Args:
        x: Matrices of `m` rows and `n` columns.
        mode: With "reduced", `Q` has `min(m, n)` columns, and with "complete" it has `m`.
            "r" gives `R` alone.
    """
    if mode not in ("reduced", "complete", "r"):
        raise InputError(f'qr: mode must be "reduced", "complete" or "r", not {mode!r}')
    parts = apply_many("qr", floating(x), vectors=mode != "r", complete=mode == "complete")
    return parts[0] if mode == "r" else QRResult(parts[1], parts[0])


@overload
def svd(
    x: TensorLike, /, full_matrices: bool = ..., compute_uv: Literal[True] = ...
) -> SVDResult: ...
@overload
def svd(x: TensorLike, /, full_matrices: bool = ..., *, compute_uv: Literal[False]) -> Tensor: ...
def svd(
    x: TensorLike, /, full_matrices: bool = True, compute_uv: bool = True
) -> SVDResult | Tensor:
    """The singular values `S` from the greatest down, with their vectors: `(U * S) @ Vh == x`.

    Args:
        x: Matrices of `m` rows and `n` columns.
        full_matrices: Makes `U` and `Vh` square. Otherwise each has `min(m, n)` vectors.
        compute_uv: If false, only `S` is given, as by `svdvals`.

    Example:
        >>> tv.linalg.svd([[0.0, 2.0], [3.0, 0.0]]).S.tolist()
        [3.0, 2.0]
    """
    if not compute_uv:
        return svdvals(x)
    values, u, vh = apply_many("svd", floating(x), complete=bool(full_matrices))
    return SVDResult(u, values, vh)


def svdvals(x: TensorLike, /) -> Tensor:
    """The singular values of each matrix, from the greatest down."""
    return apply("svd", floating(x), vectors=False)


def eigh(x: TensorLike, /, UPLO: str = "L") -> EighResult:
    """The eigenvalues of a Hermitian or symmetric matrix from the least up, and its eigenvectors.

    Args:
        x: Square matrices.
        UPLO: Which triangle is read: "L" for the lower, or "U" for the upper.

    Returns:
        Real eigenvalues, and a matrix whose orthonormal columns are their vectors.
    """
    return EighResult(*apply_many("eigh", _lower("eigh", x, UPLO)))


def eigvalsh(x: TensorLike, /, UPLO: str = "L") -> Tensor:
    """The eigenvalues that `eigh` gives, without the vectors."""
    return apply("eigh", _lower("eigvalsh", x, UPLO), vectors=False)


def _lower(name: str, x: TensorLike, triangle: str) -> Tensor:
    if triangle not in ("L", "U", "l", "u"):
        raise InputError(f'{name}: UPLO must be "L" or "U", not {triangle!r}')
    x = floating(x)
    return x if triangle in "Ll" else apply("conj", _flipped(x))


def eig(x: TensorLike, /) -> EigResult:
    """The eigenvalues of any square matrix, in no order, and their vectors as unit columns.

    Both are complex, whatever their values.
    """
    return EigResult(*apply_many("eig", floating(x)))


def eigvals(x: TensorLike, /) -> Tensor:
    """The eigenvalues that `eig` gives, without the vectors."""
    return apply("eig", floating(x), vectors=False)


def _cutoff(x: Tensor, given: TensorLike | None) -> TensorLike:
    """The fraction of the greatest singular value at or below which one counts as zero."""
    return max(x.shape[-2:], default=1) * float(finfo(x.dtype).eps) if given is None else given


def _mirrored(x: Tensor) -> Tensor:
    """The Hermitian matrix that has the lower triangle of `x`."""
    below = apply("trilu", x, upper=False, k=-1)
    return apply("trilu", x, upper=False) + apply("conj", below.mT)


def pinv(
    x: TensorLike,
    /,
    rcond: TensorLike | None = None,
    hermitian: bool = False,
    *,
    rtol: TensorLike | None = None,
) -> Tensor:
    """The pseudo-inverse of each matrix.

    Args:
        x: Matrices of `m` rows and `n` columns.
        rcond: NumPy's older name for `rtol`.
        hermitian: Reads only the lower triangle.
        rtol: Singular values at or below this fraction of the greatest count as zero. It is a
            number, or one for each matrix. The default is `max(m, n)` times the dtype's epsilon.
    """
    if rcond is not None and rtol is not None:
        raise InputTypeError("pinv: give either rcond or rtol")
    x = floating(x)
    cutoff = _cutoff(x, rcond if rtol is None else rtol)
    return apply("least_squares", _mirrored(x) if hermitian else x, cutoff)


def lstsq(a: TensorLike, b: TensorLike, rcond: float | None = None) -> LstsqResult:
    """The shortest `x` that brings `a @ x` nearest to `b`.

    Args:
        a: Matrices of `m` rows and `n` columns.
        b: One vector, or matrices whose columns are the right sides.
        rcond: As `rtol` in `pinv`. A negative number stands for the dtype's epsilon.

    Returns:
        The solution, the squared length of each column's residual, the rank of `a`, and its
        singular values. As in NumPy, the residuals are empty unless `m > n` and the rank is full.

    Example:
        >>> fit = tv.linalg.lstsq([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]], [1.0, 3.0, 5.0])
        >>> tv.round(fit.solution).tolist()
        [1.0, 2.0]
    """
    a, b = floating(a, b), floating(b, a)
    sides = b[:, None] if b.ndim == 1 else b
    cutoff = _cutoff(a, float(finfo(a.dtype).eps) if rcond is not None and rcond < 0 else rcond)
    x, rank, values = apply_many("least_squares", a, cutoff, sides)
    rows, columns = a.shape[-2:]
    if rows > columns and bool(apply("all", rank == columns)):
        residuals = apply("sum_square", abs(sides - a @ x), axes=[-2])
    else:
        residuals = apply("full", on=a._engine, shape=[0], value=0, dtype=values.dtype)
    return LstsqResult(x[..., 0] if b.ndim == 1 else x, residuals, rank, values)


def matrix_rank(
    x: TensorLike,
    /,
    tol: TensorLike | None = None,
    hermitian: bool = False,
    *,
    rtol: TensorLike | None = None,
) -> Tensor:
    """How many singular values of each matrix are above a threshold.

    Args:
        x: Matrices, or one vector.
        tol: The threshold itself, in place of `rtol`.
        hermitian: Reads only the lower triangle.
        rtol: As in `pinv`.
    """
    if tol is not None and rtol is not None:
        raise InputTypeError("matrix_rank: give either tol or rtol")
    x = floating(x).detach()
    if x.ndim < 2:
        return asarray(apply("any", x != 0), int64)
    values = abs(eigvalsh(x)) if hermitian else svdvals(x)
    if tol is None:
        greatest = apply("max", values, axes=[-1]) if values.shape[-1] else 0
        tol = apply("multiply", greatest, _cutoff(x, rtol), on=x._engine)
    above = values > as_tensor(tol, x._engine)[..., None]
    return apply("sum", asarray(above, int64), axes=[-1])
