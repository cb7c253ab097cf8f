"""Comparisons, maxima and minima: sparse where absent entries give zero, and else dense."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from .._array.creation import zeros_like
from .._core.arguments import named
from .._core.dispatch import apply
from .._core.tensor import Tensor
from . import _arithmetic
from ._pattern import is_sparse, zeros

if TYPE_CHECKING:
    from ._tensor import Operand, SparseTensor


def method(name: str) -> Callable[[SparseTensor, Operand], SparseTensor | Tensor]:
    def run(x: SparseTensor, other: Operand) -> SparseTensor | Tensor:
        if other is None or isinstance(other, str):
            return NotImplemented  # type: ignore[no-any-return]
        a, b, _ = _arithmetic.prepared(name, x, other)
        both_sparse = is_sparse(b)
        engine = a.values._engine
        absent = zeros((), b.dtype, engine) if both_sparse else b
        if getattr(absent, "shape", ()) or apply(name, zeros((), a.dtype, engine), absent):
            return apply(name, a.todense(), _arithmetic.dense(b))
        if not both_sparse:
            return type(x)(a._pattern, apply(name, a.values, b))
        a, b = _also_storing(a, b), _also_storing(b, a)
        return type(x)(a._pattern, apply(name, a.values, b.values))

    return named(run, name, f"`tenvoy.{name}`, sparse if absent entries give zero, else dense.")


def _also_storing(x: SparseTensor, other: SparseTensor) -> SparseTensor:
    """`x` with zeros stored wherever `other` has an entry."""
    union = x + other.with_values(zeros_like(other.values, x.dtype))
    assert is_sparse(union)
    return union
