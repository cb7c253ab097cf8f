"""Ops that read or write elements by index."""

from __future__ import annotations

from typing import Any

from ...._autograd.rules.table import where
from ...._core.dispatch import apply
from ...._core.sizes import same_shape
from ...._core.tensor import Tensor
from ...._hosts.dtypes import int64
from ..site import Family, Shape, Site
from .shapes import like_first

family = Family()


def _gathered(site: Site) -> Shape:
    shape = site.shape()
    axis = site.fixed("axis", 0) % len(shape)
    return [*shape[:axis], *site.shape(1), *shape[axis + 1 :]]


@family.writes("gather", shape=_gathered)
def _gather(site: Site) -> str:
    return site.node("Gather", site.input(), site.input(1, int64), axis=site.fixed("axis", 0))


@family.writes("gather_elements", shape=lambda site: list(site.shape(1)))
def _gather_elements(site: Site) -> str:
    axis = site.fixed("axis", 0)
    return site.node("GatherElements", site.input(), site.input(1, int64), axis=axis)


def _picked(site: Site) -> Shape:
    """The shape of the slices that the coordinates name."""
    *picks, depth = site.shape(1)
    return [*picks, *site.shape()[site.fixed("batch_dims", 0) + depth :]]


@family.writes("gather_nd", shape=_picked)
def _gather_nd(site: Site) -> str:
    paired = site.fixed("batch_dims", 0)
    return site.node("GatherND", site.input(), site.input(1, int64), batch_dims=paired)


@family.writes("scatter_elements", "scatter_nd", shape=like_first)
def _scatter(site: Site) -> str:
    shape = _picked(site) if site.op == "scatter_nd" else site.shape(1)
    updates = site.input(2, site.dtype)
    if not same_shape(shape, site.shape(2)):
        updates = site.node("Expand", updates, site.vector(shape))
    inputs, reduction = (
        (site.input(), site.input(1, int64), updates),
        site.fixed("reduction", "none"),
    )
    if site.op == "scatter_nd":
        return site.node("ScatterND", *inputs, reduction=reduction)
    return site.node("ScatterElements", *inputs, axis=site.fixed("axis", 0), reduction=reduction)


@family.decomposes("index_add")
def _index_add(name: str, x: Tensor, indices: Tensor, updates: Any, axis: int = 0) -> Tensor | None:
    if indices.ndim != 1:
        return None
    axis %= x.ndim
    shape = (*x.shape[:axis], indices.size, *x.shape[axis + 1 :])
    places = apply("reshape", indices, shape=[indices.size, *[1] * (x.ndim - axis - 1)])
    spread = [apply("broadcast_to", part, on=x._engine, shape=shape) for part in (places, updates)]
    return apply("scatter_elements", x, *spread, axis=axis, reduction="add")


@family.decomposes("one_hot")
def _one_hot(
    name: str, indices: Tensor, *, depth: int, axis: int = -1, wrap_negative: bool = False
) -> Tensor:
    classes = apply("arange", on=indices._engine, start=0, stop=depth, step=1)
    later = indices.ndim - axis % (indices.ndim + 1)
    classes = apply("reshape", classes, shape=[depth, *[1] * later])
    indices = where(indices < 0, indices + depth, indices) if wrap_negative else indices
    return apply("unsqueeze", indices, axes=[axis]) == classes


@family.decomposes("checked_indices")
def _checked_indices(name: str, x: Tensor, size: int) -> Tensor:
    return apply("cast", x, dtype=int64)
