"""Ops that make tensors."""

from __future__ import annotations

from typing import Any

from ...._autograd.rules.table import listed
from ...._core.dispatch import apply
from ...._core.sizes import Size
from ...._core.tensor import Tensor
from ...._hosts.dtypes import float64, int64
from ..site import Family, Shape, Site
from .shapes import counts, require

family = Family()


def _asked(site: Site) -> Shape:
    return counts(listed(site.attr("shape")))


@family.writes("full", shape=_asked, keeps_order=True)
def _full(site: Site) -> str:
    site.attr("dtype")
    value = site.writer.number(site.attr("value"), site.dtype)
    return site.node("Expand", value, site.vector(site.attr("shape")))


@family.decomposes("full_like")
def _full_like(name: str, x: Tensor, value: Any, dtype: Any = None) -> Tensor:
    return apply("full", on=x._engine, shape=x.shape, value=value, dtype=dtype or x.dtype)


def _bounds(site: Site) -> list[Any]:
    return [site.attr(name, default) for name, default in (("start", 0), ("stop", 0), ("step", 1))]


def _counted(site: Site) -> Shape:
    start, stop, step = bounds = _bounds(site)
    require(step != 0)
    if type(step) is Size or not all(isinstance(bound, int) for bound in bounds):
        return [None]
    distance = stop - start if step > 0 else start - stop
    return [(site.sizes.greatest(distance, 0) + abs(step) - 1) // abs(step)]


@family.writes("arange", shape=_counted, keeps_order=True)
def _arange(site: Site) -> str:
    site.attr("dtype")
    bounds = _bounds(site)
    dtype = int64 if all(isinstance(bound, int) for bound in bounds) else float64
    numbers = site.node("Range", *(site.writer.number(bound, dtype) for bound in bounds))
    return numbers if dtype is site.dtype else site.writer.cast(numbers, site.dtype)


@family.writes("eye", shape=_asked, keeps_order=True)
def _eye(site: Site) -> str:
    site.attr("dtype")
    blank = site.node("ConstantOfShape", site.vector(site.attr("shape")))
    return site.writer.cast(site.node("EyeLike", blank, k=site.fixed("k", 0)), site.dtype)


@family.writes("linspace", shape=lambda site: counts([site.attr("count")]), keeps_order=True)
def _linspace(site: Site) -> str:
    site.attr("dtype")
    start, stop, count = (
        site.writer.number(site.attr(name), float64) for name in ("start", "stop", "count")
    )
    zero, one = (site.writer.number(n, float64) for n in (0, 1))
    gaps = site.node("Sub", count, one) if site.fixed("endpoint", True) else count
    shares = site.node("Div", site.node("Range", zero, count, one), site.node("Max", gaps, one))
    points = site.node("Add", site.node("Mul", shares, site.node("Sub", stop, start)), start)
    return site.writer.cast(points, site.dtype)
