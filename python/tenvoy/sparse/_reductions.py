"""Reductions. The engine reduces stored values; what absent entries add is worked out here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from .._core.arguments import named, resolved_axes
from .._core.dispatch import apply
from .._core.tensor import Tensor
from .._hosts.dtypes import DType, float32, float64, int64, uint64
from .._hosts.errors import InputError
from . import _manipulation
from ._pattern import cast, records_gradient, reshaped

if TYPE_CHECKING:
    from ._tensor import SparseTensor

Axes = int | Sequence[int] | None

# For values that need a gradient: each reduction as a scatter, and what that starts from.
_SCATTERS = {
    "sum": ("add", 0.0),
    "prod": ("mul", 1.0),
    "max": ("max", -math.inf),
    "min": ("min", math.inf),
}


class Bound(Protocol):
    def __call__(
        self, axis: Axes = None, *, keepdims: bool = False, stored_only: bool = False
    ) -> Tensor: ...


class Method(Protocol):
    def __get__(self, instance: object, owner: type | None = None, /) -> Bound: ...


def method(name: str, summary: str) -> Method:
    def run(
        x: SparseTensor, axis: Axes = None, *, keepdims: bool = False, stored_only: bool = False
    ) -> Tensor:
        axes = resolved_axes(name, range(x.ndim) if axis is None else axis, x.ndim)
        sizes = [
            1 if n in axes else size for n, size in enumerate(x.shape) if keepdims or n not in axes
        ]
        dtype = _result_dtype(name, x.dtype)
        values = cast(x.values, float32 if dtype.kind == "f" and dtype.itemsize == 2 else dtype)
        result = _reduced(name, _Slices(x, axes), values, stored_only)
        return reshaped(cast(result, dtype), tuple(sizes))

    doc = f"{summary} over `axis`, dense. `stored_only` leaves absent entries out."
    return named(run, name, doc)


def _result_dtype(name: str, dtype: DType) -> DType:
    if dtype.kind == "f" or name in ("max", "min"):
        return dtype
    if name in ("sum", "sum_square", "prod"):
        return uint64 if dtype.kind == "u" else int64
    return float64


class _Slices:
    """The slices that a reduction turns into one element each.

    Results have a row for each position along the kept sparse axes, then every dense axis.
    """

    def __init__(self, x: SparseTensor, axes: Sequence[int]) -> None:
        self.pattern, sparse_dim = x._pattern, x.sparse_dim
        self.length = math.prod(x.shape[axis] for axis in axes)
        self.kept = tuple(axis for axis in range(sparse_dim) if axis not in axes)
        self.reduced = tuple(axis for axis in range(sparse_dim) if axis in axes)
        self.dense_axes = [axis - sparse_dim + 1 for axis in axes if axis >= sparse_dim]
        self._type = type(x)
        self.values_shape = x.values.shape

    def totals(self, reduction: str, values: Tensor) -> Tensor:
        """Reduces the stored values of each slice."""
        if self.dense_axes:
            values = apply(reduction, values, axes=self.dense_axes, keepdims=True)
        return self._over_entries(reduction, values)

    def _over_entries(self, reduction: str, values: Tensor) -> Tensor:
        pattern, order = self.pattern, self.kept + self.reduced
        if not self.kept and values.shape[0]:
            return apply(reduction, values, axes=0, keepdims=True)
        if records_gradient(values):
            combine, identity = _SCATTERS[reduction]
            shape = (math.prod(pattern.shape[axis] for axis in self.kept), *values.shape[1:])
            start = apply(
                "full", on=values._engine, shape=shape, value=identity, dtype=values.dtype
            )
            slices = apply("unsqueeze", pattern.keys_along(self.kept), axes=[1])
            return apply("scatter_nd", start, slices, values, reduction=combine)
        if order != tuple(range(len(order))):
            split = len(self.reduced)
            if self.reduced[-1] < split and pattern.affords(math.prod(pattern.shape[:split])):
                matrix = pattern.compressed(split)
                return apply("sparse_reduce", matrix, values, reduction=reduction, columns=True)
            order += tuple(range(len(order), len(order) + values.ndim - 1))
            pattern, values = _manipulation.permuted(self._type(pattern, values), order)._entries()
        matrix = pattern.compressed(len(self.kept))
        return apply("sparse_reduce", matrix, values, reduction=reduction)

    def counts(self) -> Tensor:
        """The number of stored elements in each slice."""
        pattern, sizes = self.pattern, self.values_shape
        counts = pattern.counts.get(self.kept)
        if counts is None:
            one = apply("full", on=pattern.keys._engine, shape=(), value=1, dtype=int64)
            counts = self._over_entries("sum", apply("broadcast_to", one, shape=sizes[:1]))
            pattern.counts[self.kept] = counts
        if len(sizes) == 1:
            return counts
        counts = counts * math.prod(sizes[axis] for axis in self.dense_axes)
        return reshaped(counts, counts.shape + (1,) * (len(sizes) - 1))

    def at_entries(self, totals: Tensor) -> Tensor:
        """Each entry's own slice's total."""
        return self.pattern.spread(totals, self.kept) if self.kept else totals


def _reduced(name: str, slices: _Slices, values: Tensor, stored_only: bool) -> Tensor:
    if name == "logsumexp":
        return _logsumexp(slices, values, stored_only)
    if name in ("prod", "max", "min"):
        if name != "prod" and not slices.length:
            raise InputError(f"{name}: an axis of size zero has no {name}")
        totals, counts = slices.totals(name, values), slices.counts()
        zero = False if values.dtype.kind == "b" else 0
        if stored_only:
            return apply("where", counts > 0, totals, zero)
        if name == "prod":
            return apply("where", counts < slices.length, zero, totals)
        with_zero = apply("where", counts > 0, apply(name + "imum", totals, zero), zero)
        return apply("where", counts < slices.length, with_zero, totals)
    totals = slices.totals("sum", values * values if name.endswith("square") else values)
    if name.startswith("mean"):
        return totals / (cast(slices.counts(), totals.dtype) if stored_only else slices.length)
    return apply("log", totals) if name == "log_sum" else totals


def _logsumexp(slices: _Slices, values: Tensor, stored_only: bool) -> Tensor:
    if not slices.length:
        return apply("log", slices.totals("sum", values))
    # The result does not depend on the shift, so no gradient flows through it.
    shift = slices.totals("max", values.detach() if records_gradient(values) else values)
    if not stored_only:
        absent = cast(slices.length - slices.counts(), values.dtype)
        shift = apply("where", absent > 0, apply("maximum", shift, 0), shift)
    shift = apply("where", apply("isfinite", shift), shift, 0)
    totals = slices.totals("sum", apply("exp", values - slices.at_entries(shift)))
    if not stored_only:
        totals = totals + absent * apply("exp", -apply("maximum", shift, 0))
    return apply("log", totals) + shift
