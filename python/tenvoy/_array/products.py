"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._core.arguments import Ints, integer, resolved_axes, resolved_axis
from .._core.dispatch import apply, binary_function
from .._core.updates import store
from .._hosts.errors import InputError
from .manipulation import diagonal, moveaxis, promoted, ravel, reshape

if TYPE_CHECKING:
    from .._core.dispatch import TensorLike
    from .._core.tensor import Tensor

__all__ = ["dot", "einsum", "kron", "matmul", "outer", "tensordot", "trace", "vecdot"]

_product = binary_function("matmul")


def matmul(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """The matrix product, broadcast over leading axes. `out` may be any view, even of an input.

    >>> tv.matmul(tv.ones((5, 2, 3)), tv.ones((3, 4))).shape
    (5, 2, 4)
    """
    product = _product(x1, x2)
    return product if out is None else store("matmul", out, product)


def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The dot products along `axis`, with `x1` conjugated, broadcast over the other axes."""
    a, b = promoted("vecdot", (x1, x2))
    first, second = (resolved_axis("vecdot", axis, x.ndim) for x in (a, b))
    if a.shape[first] != b.shape[second]:
        raise InputError(f"vecdot: {a.shape} and {b.shape} differ along axis {axis}")
    a = apply("conj", a) if a.dtype.kind == "c" else a
    if (first, second) != (a.ndim - 1, b.ndim - 1):
        a, b = moveaxis(a, first, -1), moveaxis(b, second, -1)
    return apply("einsum", a, b, equation="...i,...i->...")


def tensordot(x1: TensorLike, x2: TensorLike, /, axes: int | Sequence[Ints] = 2) -> Tensor:
    """Sums products over the last and first `axes` axes, or over two lists of axes."""
    a, b = promoted("tensordot", (x1, x2))
    if not isinstance(axes, Sequence):
        if not 0 <= integer("tensordot", axes) <= min(a.ndim, b.ndim):
            raise InputError(f"tensordot: cannot sum over {axes} axes of {a.shape} and {b.shape}")
        axes = (range(-axes, 0), range(axes))
    if len(axes) != 2:
        raise InputError(f"tensordot: expected two lists of axes, got {axes}")
    left, right = (
        resolved_axes("tensordot", axes[0], a.ndim),
        resolved_axes("tensordot", axes[1], b.ndim),
    )
    summed = [a.shape[axis] for axis in left]
    if summed != [b.shape[axis] for axis in right]:
        raise InputError(f"tensordot: axes {left} of {a.shape} do not match {right} of {b.shape}")
    count, depth = len(summed), math.prod(summed)
    a, b = moveaxis(a, left, range(-count, 0)), moveaxis(b, right, range(count))
    rows, columns = a.shape[: a.ndim - count], b.shape[count:]
    a, b = reshape(a, (math.prod(rows), depth)), reshape(b, (depth, math.prod(columns)))
    return reshape(_product(a, b), rows + columns)


def dot(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """NumPy's `dot`: sums over the last axis of `x1` and the last but one of `x2`."""
    a, b = promoted("dot", (x1, x2))
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def outer(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The matrix of the products of each element of `x1` with each of `x2`."""
    a, b = promoted("outer", (x1, x2))
    return apply("reshape", a, shape=[a.size, 1]) * (b if b.ndim == 1 else ravel(b))


def trace(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of `diagonal`."""
    return diagonal(x, offset, axis1, axis2).sum(-1)


def einsum(equation: str, /, *operands: TensorLike) -> Tensor:
    """Einstein summation, as in NumPy. Operands are multiplied in pairs, the cheapest first.

    >>> tv.einsum("ij,ij->i", [[1, 2], [3, 4]], [[1, 1], [0, 2]]).tolist()
    [3, 8]
    """
    return apply("einsum", *promoted("einsum", operands), equation=equation)


def kron(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The Kronecker product: a copy of `b` for each element of `a`, times that element."""
    x, y = promoted("kron", (a, b))
    rank = max(x.ndim, y.ndim)
    outer, inner = ((1,) * (rank - part.ndim) + part.shape for part in (x, y))
    blocks = reshape(x, [n for size in outer for n in (size, 1)])
    within = reshape(y, [n for size in inner for n in (1, size)])
    return reshape(blocks * within, [m * n for m, n in zip(outer, inner, strict=True)])
