"""Elementwise arithmetic. Values are lined up here, and the dense ops compute."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

from .._core.dispatch import apply, apply_many
from .._core.tensor import Tensor
from .._hosts.errors import InputError, InputTypeError
from . import _manipulation
from ._pattern import (
    Shape,
    arange,
    broadcast_shape,
    broadcast_strides,
    cast,
    checked_values,
    is_sparse,
    joined,
    operands,
    padded,
    placed,
    reshaped,
    result_dtype,
    taken,
    zeros,
)

if TYPE_CHECKING:
    from ._tensor import Operand, SparseTensor

_DIVISIONS = {None: "divide", "floor": "floor_divide", "trunc": "trunc_divide"}


def add(
    a: Operand, b: Operand, *, alpha: float = 1, beta: float = 1, stored_only: bool = False
) -> SparseTensor | Tensor:
    """`alpha * a + beta * b`: sparse if both are, else dense. `stored_only` keeps a's pattern."""
    return _sum("add", a, b, alpha, beta, stored_only)


def subtract(
    a: Operand, b: Operand, *, alpha: float = 1, beta: float = 1, stored_only: bool = False
) -> SparseTensor | Tensor:
    """`alpha * a - beta * b`: sparse if both are, else dense. `stored_only` keeps a's pattern."""
    return _sum("subtract", a, b, alpha, beta, stored_only)


def multiply(
    a: Operand, b: Operand, *, alpha: float = 1, stored_only: bool = False
) -> SparseTensor:
    """`alpha * a * b`, zero wherever an entry is absent. `stored_only` keeps a's pattern."""
    a, b, shape = prepared("multiply", a, b, stored_only)
    a = _scaled(a, alpha)
    if not is_sparse(a):
        return _on_pattern("multiply", b, a, shape)
    if not is_sparse(b):
        return _on_pattern("multiply", a, b, shape)
    a, b = _aligned(a.broadcast_to(shape) if stored_only else a, b)
    if a._pattern is b._pattern:
        return type(a)(a._pattern, a.values * b.values)
    outer = shape[: a.sparse_dim]
    keys, in_a, in_b = _matches(a, b, outer)
    values = taken(a.values, in_a) * taken(b.values, in_b)
    if stored_only:
        return type(a)(a._pattern, placed(values, in_a, a.nnz))
    build = a._ordered if a._pattern.shape == outer else a._coalesced
    return build(keys, values, outer)


def divide(
    a: Operand,
    b: Operand,
    *,
    alpha: float = 1,
    rounding: Literal["floor", "trunc"] | None = None,
    stored_only: bool = False,
) -> SparseTensor | Tensor:
    """`alpha * a / b`. `rounding` gives whole numbers, and keeps an integer dtype.

    A sparse divisor gives a dense result, since zero over zero is NaN, unless `stored_only` keeps
    a's pattern.
    """
    if rounding not in _DIVISIONS:
        raise InputError(f"divide: rounding must be one of {list(_DIVISIONS)}, not {rounding!r}")
    name = _DIVISIONS[rounding]
    a, b, shape = prepared(name, a, b, stored_only)
    a = _scaled(a, alpha)
    if stored_only:
        return _on_pattern(name, a, b, shape)
    if is_sparse(b):
        return apply(name, dense(a), b.todense())
    # Where the divisor is zero or NaN, so that absent entries do not stay zero, they are stored.
    unstable = apply(name, zeros((1,), a.dtype, a.values._engine), b) != 0
    if apply("any", unstable):
        marks = a._of(unstable, a.device)
        extra = marks.with_values(zeros((marks.nnz,), a.dtype, unstable._engine))
        a = a + extra
    return _on_pattern(name, a, b, shape)


def prepared(
    name: str, a: Operand, b: Operand, stored_only: bool = False
) -> tuple[Any, Any, Shape]:
    x, y = operands(name, a, b)
    if stored_only and not is_sparse(x):
        raise InputTypeError(
            f"{name}: stored_only keeps the first operand's pattern, but it is dense"
        )
    return x, y, broadcast_shape(name, getattr(x, "shape", ()), getattr(y, "shape", ()))


def _sum(
    name: str, first: Operand, second: Operand, alpha: float, beta: float, stored_only: bool
) -> SparseTensor | Tensor:
    a, b, shape = prepared(name, first, second, stored_only)
    a, b = _scaled(a, alpha), _scaled(b, beta)
    if stored_only:
        return _on_pattern(name, a, b, shape)
    if not (is_sparse(a) and is_sparse(b)):
        return apply(name, dense(a), dense(b))
    a, b = _aligned(a.broadcast_to(shape), b.broadcast_to(shape))
    if a._pattern is b._pattern:
        return type(a)(a._pattern, apply(name, a.values, b.values))
    dtype = result_dtype(name, a.dtype, b.dtype, a.values._engine)
    parts = [type(a)(x._pattern, cast(x.values, dtype)) for x in (a, b)]
    return _manipulation.merged(parts, subtract=name == "subtract")


def _scaled(x: Any, factor: float) -> Any:
    if type(factor) is int and factor == 1:
        return x
    if getattr(factor, "shape", ()) != () or isinstance(factor, list | tuple):
        raise InputTypeError(f"a scale factor is a single number, not {factor!r}")
    return x * factor


def dense(x: Any) -> Any:
    return x.todense() if is_sparse(x) else x


def _aligned(a: SparseTensor, b: SparseTensor) -> tuple[SparseTensor, SparseTensor]:
    """The two with one rank and one `sparse_dim`."""
    a, b = _manipulation.with_rank(a, b.ndim), _manipulation.with_rank(b, a.ndim)
    return (
        _manipulation.with_sparse_dim(a, b.sparse_dim),
        _manipulation.with_sparse_dim(b, a.sparse_dim),
    )


def _on_pattern(name: str, a: SparseTensor, b: Any, shape: Shape) -> SparseTensor:
    """The dense op between a's entries and what `b` holds at their positions."""
    a = a.broadcast_to(shape)
    if is_sparse(b):
        a, b = _aligned(a, b)
        if a._pattern is b._pattern:
            b = b.values
        else:
            _, in_a, in_b = _matches(a, b, a._pattern.shape)
            b = placed(taken(b.values, in_b), in_a, a.nnz)
    elif isinstance(b, Tensor):
        sizes = padded(b.shape, a.ndim)
        outer, block = sizes[: a.sparse_dim], sizes[a.sparse_dim :]
        b = reshaped(b, (math.prod(outer), *block))
        if axes := tuple(axis for axis, size in enumerate(outer) if size != 1):
            b = a._pattern.spread(b, axes)
    return type(a)(a._pattern, checked_values(apply(name, a.values, b)))


def _matches(a: SparseTensor, b: SparseTensor, outer: Shape) -> list[Tensor]:
    """The keys at which both have an entry once broadcast to `outer`, and those entries' positions.

    Neither is expanded, so the cost follows the result.
    """
    first, second = a._pattern, b._pattern
    if first.shape == second.shape:
        return apply_many("sparse_intersect", first.keys, second.keys)
    shared = [axis for axis in range(len(outer)) if first.shape[axis] == second.shape[axis]]
    own = [axis for axis in range(len(outer)) if axis not in shared]
    positions = arange(b.nnz, second.keys._engine)
    keys, order = apply_many("sparse_coalesce", second.keys_along(shared + own), positions)
    groups = keys // max(1, math.prod(second.shape[axis] for axis in own))
    in_a, in_sorted = joined(first.keys_along(shared), groups)
    in_b = taken(order, in_sorted)
    strides = broadcast_strides(outer)
    own_strides = [stride if axis in own else 0 for axis, stride in enumerate(strides)]
    keys = taken(first.remapped(strides), in_a) + taken(second.remapped(own_strides), in_b)
    return [keys, in_a, in_b]
