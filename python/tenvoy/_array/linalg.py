"""The products and norms of `tenvoy.linalg`. `decompositions.py` has the rest."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from .._core.arguments import Ints, integer, resolved_axes, resolved_axis
from .._core.dispatch import apply
from .._core.fusion import fused
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import DTypeLike, float32
from .._hosts.errors import InputError, LinAlgError
from . import manipulation
from .creation import eye
from .decompositions import floating, inv
from .manipulation import broadcast_to, expand_dims, matrix_transpose, promoted, stack, unstack
from .products import matmul, outer, tensordot, vecdot
from .roots import safe_root
from .type_functions import real_dtype

if TYPE_CHECKING:
    from .._core.dispatch import TensorLike
    from .._core.tensor import Tensor

__all__ = [
    "cond",
    "cross",
    "diagonal",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "norm",
    "outer",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


def cross(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of three along `axis`."""
    a, b = promoted("cross", (x1, x2))
    if any(x.shape[resolved_axis("cross", axis, x.ndim)] != 3 for x in (a, b)):
        raise InputError(f"cross: axis {axis} of {a.shape} and {b.shape} must have size 3")
    u, v = unstack(a, axis), unstack(b, axis)
    terms = [(u[i - 2], v[i - 1], u[i - 1], v[i - 2]) for i in range(3)]
    return stack([fused(lambda a, b, c, d: a * b - c * d, *four) for four in terms], axis)


def diagonal(x: TensorLike, /, *, offset: int = 0) -> Tensor:
    """A view of each matrix's diagonal, `offset` above the main one."""
    return manipulation.diagonal(x, offset, -2, -1)


def trace(x: TensorLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of each matrix's diagonal."""
    return diagonal(x, offset=offset).sum(axis=-1, dtype=dtype)


def matrix_power(x: TensorLike, n: int, /) -> Tensor:
    """Each square matrix multiplied by itself, to the power `n`. A negative power inverts it."""
    x, n = as_tensor(x), integer("matrix_power", n)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise LinAlgError(f"matrix_power: expected square matrices, got shape {x.shape}")
    if n < 0:
        x, n = inv(x), -n
    if n == 0:
        return broadcast_to(eye(x.shape[-1], dtype=x.dtype, device=x.device), x.shape).copy()
    power = x
    for bit in f"{n:b}"[1:]:
        power = power @ power @ x if bit == "1" else power @ power
    return x.copy() if n == 1 else power


def vector_norm(
    x: TensorLike, /, *, axis: Ints | None = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """The `ord`-norm over `axis`, or over all elements. Order 0 counts what is not zero."""
    x = floating(x)
    axes = None if axis is None else resolved_axes("norm", axis, x.ndim)
    dtype = real_dtype(x.dtype)
    # Powers of half-precision numbers overflow long before their norm does.
    x = asarray(x, float32) if x.dtype.itemsize == 2 else x

    def reduced(name: str, values: Tensor) -> Tensor:
        return apply(name, values, axes=axes, keepdims=keepdims)

    if ord == 2:
        norms = safe_root(reduced("sum_square", abs(x) if x.dtype.kind == "c" else x))
    elif ord == 0:
        norms = reduced("sum", asarray(x != 0, real_dtype(x.dtype)))
    elif ord == 1 or (ord == math.inf and not x.size):
        norms = reduced("sum", abs(x))
    elif math.isinf(ord):
        norms = reduced("max" if ord > 0 else "min", abs(x))
    elif 0 < ord < 1:
        # Such a power has an infinite slope at zero, where PyTorch's gradient is zero.
        zero = x == 0
        powers = apply("where", zero, 0, apply("where", zero, 1, abs(x)) ** ord)
        norms = safe_root(reduced("sum", powers), ord)
    else:
        norms = safe_root(reduced("sum", abs(x) ** ord), ord)
    return norms if norms.dtype is dtype else asarray(norms, dtype)


def matrix_norm(
    x: TensorLike, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Tensor:
    """Each matrix's norm: "fro", "nuc", or the greatest or (if negative) least for 1, 2 or inf."""
    x = floating(x)
    if x.ndim < 2:
        raise InputError(f"matrix_norm: expected matrices, got shape {x.shape}")
    if ord is None or ord == "fro":
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        parts = apply("svd", x, vectors=False, checked=False)
    elif ord in (1, -1, math.inf, -math.inf):
        parts = vector_norm(x, axis=-2 if ord in (1, -1) else -1, ord=1)
    else:
        raise InputError(f"matrix_norm: there is no order {ord!r}")
    norms = vector_norm(parts, axis=-1, ord=1 if ord == "nuc" else math.inf * ord)
    return expand_dims(norms, (-2, -1)) if keepdims else norms


def norm(
    x: TensorLike,
    /,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: Ints | None = None,
    keepdims: bool = False,
) -> Tensor:
    """NumPy's `norm`: of vectors along one axis, of matrices along two, else of all elements."""
    if ord is None:
        return vector_norm(x, axis=axis, keepdims=keepdims)
    x = as_tensor(x)
    axes = resolved_axes("norm", range(x.ndim) if axis is None else axis, x.ndim)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise InputError(f"norm: order {ord!r} does not apply to axes {axes} of {x.shape}")
    norms = matrix_norm(manipulation.moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(norms, axes) if keepdims else norms


def cond(x: TensorLike, p: float | Literal["fro", "nuc"] | None = None) -> Tensor:
    """Each matrix's condition number: its norm of order `p`, by default 2, times its inverse's.

    A singular matrix gives infinity. Orders other than 2 and -2 need square matrices.
    """
    x = floating(x)
    if 0 in x.shape[-2:]:
        raise LinAlgError(f"cond: empty matrices have no condition number; got shape {x.shape}")
    if p is None or p in (2, -2):
        values = apply("svd", x, vectors=False)
        ends = values[..., 0], values[..., -1]
        ratio = ends[1] / ends[0] if p == -2 else ends[0] / ends[1]
    else:
        ratio = matrix_norm(apply("inverse", x, checked=False), ord=p) * matrix_norm(x, ord=p)
    is_sound = ~apply("any", apply("isnan", x), axes=[-2, -1])
    return apply("where", apply("isnan", ratio) & is_sound, math.inf, ratio)
