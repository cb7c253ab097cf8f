"""Reductions, running sums, softmax and ranking."""

from __future__ import annotations

import math
from typing import Any

from ...._autograd.rules.table import axes_of
from ...._core.dispatch import apply, apply_many
from ...._core.tensor import Tensor
from ...._hosts.dtypes import int64
from ..site import Family, Shape, Site
from .shapes import counts, like_first, op_types, require

family = Family()

_REDUCTIONS = op_types(
    "sum prod mean max min sum_square:SumSquare log_sum:LogSum logsumexp:LogSumExp"
)


def _reduced(site: Site) -> Shape:
    shape = site.shape()
    axes = axes_of(site.fixed("axes", site.fixed("axis")), len(shape))
    if shape and site.op not in ("sum", "sum_square", "prod"):
        # Runtimes disagree on what these give for no elements.
        for axis in axes:
            require(shape[axis] > 0)
    kept = [1] if site.fixed("keepdims", False) else []
    return [n for axis, size in enumerate(shape) for n in (kept if axis in axes else [size])]


@family.writes(*_REDUCTIONS, shape=_reduced)
def _reduce(site: Site) -> str:
    site.attr("dtype")
    return site.node(
        "Reduce" + _REDUCTIONS[site.op],
        site.input(0, site.dtype),
        site.vector(axes_of(site.fixed("axes"), len(site.shape()))),
        keepdims=int(site.fixed("keepdims", False)),
        noop_with_empty_axes=1,
    )


@family.writes("argmax", "argmin", shape=_reduced)
def _position(site: Site) -> str:
    x, axis = site.input(), site.fixed("axis")
    keep, last = int(site.fixed("keepdims", False)), int(site.fixed("last", False))
    op_type = "ArgMax" if site.op == "argmax" else "ArgMin"
    if axis is not None:
        axis %= len(site.shape())
        return site.node(op_type, x, axis=axis, keepdims=keep, select_last_index=last)
    found = site.node(op_type, site.node("Reshape", x, site.vector([-1])), select_last_index=last)
    return site.node("Reshape", found, site.vector([1] * len(site.shape()) * keep))


@family.writes("cumsum", shape=like_first)
def _cumsum(site: Site) -> str:
    site.attr("dtype")
    flags = {name: int(site.fixed(name, False)) for name in ("exclusive", "reverse")}
    axis = site.writer.number(site.fixed("axis", 0), int64)
    return site.node("CumSum", site.input(0, site.dtype), axis, **flags)


@family.writes("softmax", "log_softmax", shape=like_first)
def _softmax(site: Site) -> str:
    op_type = "Softmax" if site.op == "softmax" else "LogSoftmax"
    return site.node(op_type, site.input(0, site.dtype), axis=site.fixed("axis", -1))


def _ranked(site: Site) -> Shape:
    shape, axis = list(site.shape()), site.fixed("axis", -1)
    require(site.attr("k") <= shape[axis])
    shape[axis] = site.attr("k")
    return counts(shape)


@family.writes("top_k", shape=_ranked)
def _top_k(site: Site) -> list[str]:
    options = {"axis": site.fixed("axis", -1), "largest": int(site.fixed("largest", True))}
    return site.writer.nodes_with(2, "TopK", site.input(), site.vector(site.attr("k")), **options)


@family.decomposes("sort", "argsort")
def _sort(name: str, x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    ranked = apply_many("top_k", x, k=x.shape[axis], axis=axis, largest=descending)
    return ranked[name == "argsort"]


@family.decomposes("mean_square")
def _mean_square(name: str, x: Tensor, **attrs: Any) -> Tensor:
    return apply("mean", x * x, **attrs)


@family.decomposes("var")
def _var(name: str, x: Tensor, correction: float = 0, **attrs: Any) -> Tensor:
    x = apply("cast", x, dtype=attrs["dtype"]) if attrs.get("dtype") else x
    centred = x - apply("mean", x, axes=attrs.get("axes"), keepdims=True)
    count = math.prod(x.shape[axis] for axis in axes_of(attrs.get("axes"), x.ndim) if x.ndim)
    if correction > 1:
        require(count >= correction)
    return apply("sum", centred * centred, **attrs) / (count - correction)


@family.decomposes("any", "all")
def _truth(name: str, x: Tensor, **attrs: Any) -> Tensor:
    """A count, unlike a maximum, is also right for no elements."""
    flags = apply("cast", x != 0 if name == "any" else x == 0, dtype=int64)
    count = apply("sum", flags, **{**attrs, "dtype": None})
    return count > 0 if name == "any" else count == 0
