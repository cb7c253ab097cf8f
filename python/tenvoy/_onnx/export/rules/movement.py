"""Ops that rearrange elements."""

from __future__ import annotations

import math
from typing import Any

from ...._autograd.rules.table import axes_of, listed
from ...._core.arguments import END
from ...._core.dispatch import apply
from ...._core.sizes import Size, always_equal
from ...._core.tensor import Tensor
from ...._hosts.dtypes import int64
from ...._hosts.errors import UnsupportedError
from ..site import OPSET, Family, Shape, Site
from .shapes import counts, like_first, require

family = Family()


def _reshaped(site: Site) -> Shape:
    shape, total = listed(site.attr("shape")), math.prod(site.shape())
    if site.fixed("zero_keeps", False):
        shape = [site.shape()[axis] if size == 0 else size for axis, size in enumerate(shape)]
    free = [axis for axis, size in enumerate(shape) if size < 0]
    rest = math.prod(size for axis, size in enumerate(shape) if axis not in free)
    if free:
        require(shape[free[0]] == -1)
        exact = site.sizes.exact_quotient(total, rest)
        shape[free[0]] = total // rest if exact is None else exact
    require(math.prod(shape) == total)
    return shape


@family.writes("reshape", shape=_reshaped, keeps_order=True)
def _reshape(site: Site) -> str:
    site.attr("shape"), site.attr("zero_keeps")
    shape = site.result_shape()
    plain = [size for size in shape if type(size) is not Size]
    if len(plain) >= len(shape) - 1 and 0 not in plain:
        # A constant shape is what other tools expect of a batch axis.
        shape = tuple(-1 if type(size) is Size else size for size in shape)
        return site.node("Reshape", site.input(), site.vector(shape))
    return site.node("Reshape", site.input(), site.vector(shape), allowzero=1)


def _squeezed_axes(site: Site) -> list[int]:
    """With no axes given, the rank depends on the sizes, so each comparison leaves a check."""
    shape = site.shape()
    axes = axes_of(site.fixed("axes"), len(shape))
    return [axis for axis in axes if shape[axis] == 1]


def _squeezed(site: Site) -> Shape:
    dropped = _squeezed_axes(site)
    return [size for axis, size in enumerate(site.shape()) if axis not in dropped]


@family.writes("squeeze", shape=_squeezed, keeps_order=True)
def _squeeze(site: Site) -> str:
    axes = _squeezed_axes(site)
    return site.node("Squeeze", site.input(), site.vector(axes)) if axes else site.input()


def _unsqueezed(site: Site) -> Shape:
    rank, sizes = len(site.result_shape()), iter(site.shape())
    added = axes_of(site.fixed("axes"), rank)
    return [1 if axis in added else next(sizes) for axis in range(rank)]


@family.writes("unsqueeze", shape=_unsqueezed, keeps_order=True)
def _unsqueeze(site: Site) -> str:
    axes = listed(site.fixed("axes"))
    return site.node("Unsqueeze", site.input(), site.vector(axes)) if axes else site.input()


def _tiled(site: Site) -> Shape:
    repeats = counts(listed(site.attr("repeats")))
    return [size * count for size, count in zip(site.shape(), repeats, strict=True)]


def _stretched(site: Site) -> Shape:
    shape = counts(listed(site.attr("shape")))
    # ONNX's Expand would also stretch the wanted shape.
    for own, wanted in zip(site.shape()[::-1], shape[::-1], strict=False):
        require((own - 1) * (own - wanted) == 0 if type(wanted) is Size else own in (wanted, 1))
    return shape


@family.writes("tile", shape=_tiled)
def _tile(site: Site) -> str:
    repeats = listed(site.attr("repeats"))
    return site.node("Tile", site.input(), site.vector(repeats)) if repeats else site.input()


@family.writes("broadcast_to", shape=_stretched)
def _broadcast_to(site: Site) -> str:
    shape = listed(site.attr("shape"))
    return site.node("Expand", site.input(), site.vector(shape)) if shape else site.input()


def _order(site: Site) -> list[int]:
    rank = len(site.shape())
    return [axis % rank for axis in site.fixed("axes", list(range(rank))[::-1])]


@family.writes("permute", shape=lambda site: [site.shape()[axis] for axis in _order(site)])
def _permute(site: Site) -> str:
    order = _order(site)
    result = site.node("Transpose", site.input(), perm=order) if order else site.input()
    if order == [1, 0]:
        site.writer.transposes[result] = site.input()
    return result


def _position(site: Site, bound: Any, size: Any) -> Any:
    """Where a slice's bound falls, from 0 to `size`. None if its sign depends on the sizes."""
    sizes = site.sizes
    if type(bound) is int and abs(bound) >= END:
        return size if bound > 0 else 0
    if sizes.proves(bound):
        return sizes.least(bound, size)
    return sizes.greatest(bound + size, 0) if sizes.proves(-1 - bound) else None


def _sliced(site: Site) -> Shape:
    shape, starts = list(site.shape()), listed(site.attr("starts"))
    axes = listed(site.fixed("axes", list(range(len(starts)))))
    steps = listed(site.attr("steps", [1] * len(starts)))
    for axis, start, end, step in zip(axes, starts, listed(site.attr("ends")), steps, strict=True):
        size = shape[axis]
        shape[axis] = site.unless_dynamic(axis, size, start, end, step)
        if shape[axis] is not None or step == 0 or type(step) is Size:
            continue
        if step < 0 and always_equal(start, -1) and always_equal(end, -END):
            shape[axis] = (size - step - 1) // -step
        elif step > 0:
            first, last = (_position(site, bound, size) for bound in (start, end))
            if first is not None and last is not None:
                shape[axis] = (site.sizes.greatest(last - first, 0) + step - 1) // step
    return shape


@family.writes("slice", shape=_sliced)
def _slice(site: Site) -> str:
    lists = (site.vector(site.attr(name)) for name in ("starts", "ends", "axes", "steps"))
    return site.node("Slice", site.input(), *lists)


def _joined(site: Site) -> Shape:
    columns = list(zip(*site.shapes(), strict=True))
    axis = site.fixed("axis", 0) % len(columns)
    for sizes in (*columns[:axis], *columns[axis + 1 :]):
        require(all(size == sizes[0] for size in sizes))
    return [sum(sizes) if at == axis else sizes[0] for at, sizes in enumerate(columns)]


@family.writes("concat", shape=_joined)
def _concat(site: Site) -> str:
    return site.node("Concat", *site.inputs(site.dtype), axis=site.fixed("axis", 0))


def _parts(site: Site) -> tuple[Shape, ...]:
    shape, count = site.shape(), site.fixed("count")
    axis = site.fixed("axis", 0) % len(shape)
    lengths = site.attr("sizes")
    if lengths is None:
        each = (shape[axis] + count - 1) // count
        lengths = [each] * (count - 1) + [shape[axis] - each * (count - 1)]
    require(sum(listed(lengths)) == shape[axis])
    return tuple([*shape[:axis], n, *shape[axis + 1 :]] for n in counts(listed(lengths)))


@family.writes("split", shape=_parts)
def _split(site: Site) -> list[str]:
    site.attr("sizes"), site.attr("count")
    axis, count = site.fixed("axis", 0), len(site.outputs)
    lengths = site.vector([site.result_shape(index)[axis] for index in range(count)])
    return site.writer.nodes_with(count, "Split", site.input(), lengths, axis=axis)


def _padded(site: Site) -> Shape:
    shape, pads = list(site.shape()), site.attr("pads")
    axes, mode = site.fixed("axes", list(range(len(shape)))), site.fixed("mode", "constant")
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        # Runtimes differ where a crop passes the other end, or a reflection passes the edge.
        left = shape[axis] + site.sizes.least(before, 0) + site.sizes.least(after, 0)
        require(left >= 0 if mode == "constant" else left > 0)
        if mode == "reflect":
            require(before < left and after < left)
        shape[axis] += before + after
    return shape


@family.writes("pad", shape=_padded)
def _pad(site: Site) -> str:
    mode = site.fixed("mode", "constant")
    if mode not in ("constant", "reflect", "edge"):
        raise UnsupportedError(f"export: opset {OPSET} of ONNX has no {mode} padding")
    value = site.writer.number(site.attr("value", 0), site.dtype)
    pads, axes = site.vector(site.attr("pads")), site.vector(site.fixed("axes"))
    return site.node("Pad", site.input(), pads, site.input(1, site.dtype) or value, axes, mode=mode)


@family.decomposes("pad")
def _wrapped(name: str, x: Tensor, *fill: Any, **attrs: Any) -> Tensor | None:
    if attrs.get("mode") != "wrap":
        return None
    pads, axes = attrs["pads"], attrs.get("axes") or range(x.ndim)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        size = x.shape[axis]
        require(size > 0)
        places = apply("arange", on=x._engine, start=-before, stop=size + after, step=1)
        x = apply("gather", x, places % size, axis=axis)
    return x


@family.writes("trilu", shape=like_first)
def _trilu(site: Site) -> str:
    k = site.writer.number(site.attr("k", 0), int64)
    return site.node("Trilu", site.input(), k, upper=int(site.fixed("upper", True)))


@family.decomposes("stack")
def _stack(name: str, *parts: Tensor, axis: int = 0) -> Tensor:
    return apply("concat", *[apply("unsqueeze", part, axes=[axis]) for part in parts], axis=axis)


@family.decomposes("flip")
def _flip(name: str, x: Tensor, axes: Any = None) -> Tensor:
    axes = axes_of(axes, x.ndim)
    back = [-1] * len(axes)
    if not axes:
        return x
    return apply("slice", x, starts=back, ends=[-END] * len(axes), axes=axes, steps=back)


@family.decomposes("repeat")
def _repeat(name: str, x: Tensor, repeats: Any, axis: int = 0) -> Tensor | None:
    if isinstance(repeats, Tensor) and repeats.size != 1:
        return None
    axis, count = axis % x.ndim, int(repeats) if isinstance(repeats, Tensor) else repeats
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    spread = apply("unsqueeze", x, axes=[axis + 1])
    copies = apply("broadcast_to", spread, shape=[*before, count, *after])
    return apply("reshape", copies, shape=[*before[:-1], before[-1] * count, *after])


@family.decomposes("diagonal")
def _diagonal(name: str, x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Slices stop at the end by themselves, so no size is compared here."""
    pair = [axis1 % x.ndim, axis2 % x.ndim]
    x = apply("permute", x, axes=[*(axis for axis in range(x.ndim) if axis not in pair), *pair])
    x = apply("slice", x, starts=[abs(offset)], ends=[END], axes=[-1 if offset > 0 else -2])
    x = apply("slice", x, starts=[0], ends=[x.shape[-1]], axes=[-2])
    *batch, rows, columns = x.shape
    flat = apply("reshape", x, shape=[*batch, rows * columns])
    places = apply("arange", on=x._engine, start=0, stop=rows, step=1) * (columns + 1)
    return apply("gather", flat, places, axis=-1)


@family.decomposes("broadcast_like")
def _broadcast_like(name: str, x: Tensor, like: Tensor) -> Tensor:
    return apply("broadcast_to", x, on=like._engine, shape=like.shape)
