"""Ops that sample images, written as gathers and weights."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from ..._hosts.dtypes import int64
from .table import Call, Family, Parts, listed, reshape, where

family = Family()


def _counting(like: Tensor, count: int) -> Tensor:
    return apply("arange", on=like._engine, start=0, stop=count, step=1, dtype=int64)


def _taps(at: Tensor, mode: str) -> list[tuple[Tensor, Any]]:
    """The pixels around a coordinate, and their weights."""
    base = apply("round" if mode == "nearest" else "floor", at.detach())
    part, first = at - base, apply("cast", base, dtype=int64)
    if mode != "cubic":
        return (
            [(first, 1 - part), (first + 1, part)] if mode == "linear" else [(first, part * 0 + 1)]
        )
    near = [(1.25 * d - 2.25) * d * d + 1 for d in (part, 1 - part)]
    far = [(((d - 5) * d + 8) * d - 4) * -0.75 for d in (part + 1, 2 - part)]
    return [(first + step, weight) for step, weight in enumerate([far[0], *near, far[1]], -1)]


def _inside(index: Tensor, size: int, edge: str) -> Tensor:
    if edge in ("constant", "border"):
        return apply("clip", index, 0, size - 1)
    period = max({"wrap": size, "reflect": 2 * size - 2, "symmetric": 2 * size}[edge], 1)
    index = index % period
    return where(index < size, index, period - (edge == "symmetric") - index)


def _sampled(
    x: Tensor, images: Tensor, point: Sequence[Tensor], mode: str, edge: str, fill: float
) -> Tensor:
    """Channels last. `images` and the coordinates, in pixels, broadcast together."""
    pixels = reshape(apply("permute", x, axes=[0, *range(2, x.ndim), 1]), (-1, x.shape[1]))
    total: Any = 0
    for taps in itertools.product(*(_taps(at, mode) for at in point)):
        pixel, share, outside = cast(tuple[Any, ...], (images, 1, False))
        for (index, weight), size in zip(taps, x.shape[2:], strict=True):
            inside = _inside(index, size, edge)
            pixel, share = pixel * size + inside, weight * share
            outside = (inside != index) | outside
        values = apply("gather", pixels, pixel, axis=0)
        if edge == "constant":
            values = where(apply("unsqueeze", outside, axes=[-1]), fill, values)
        total = values * apply("unsqueeze", share, axes=[-1]) + total
    return apply("cast_like", total, x)


@family.composite("grid_sample")
def _grid_sample(
    name: str,
    x: Tensor,
    grid: Tensor,
    images: Any = None,
    mode: str = "linear",
    edge: str = "constant",
    coordinates: str = "sides",
    fill: float = 0,
) -> list[Tensor]:
    point = [grid[..., -1 - axis] for axis in range(x.ndim - 2)]
    if coordinates != "pixels":
        gap = int(coordinates == "centres")
        point = [
            ((at + 1) * (n - gap) - 1 + gap) / 2 for at, n in zip(point, x.shape[2:], strict=True)
        ]
    images = _counting(x, x.shape[0]) if images is None else apply("cast", images, dtype=int64)
    y = _sampled(x, reshape(images, (-1, *[1] * (grid.ndim - 2))), point, mode, edge, fill)
    return [apply("permute", y, axes=[0, y.ndim - 1, *range(1, y.ndim - 1)])]


@family.rule("affine_grid")
def _affine_grid(g: Tensor, op: Call) -> Parts:
    """The grid of the identity holds the points that the matrices multiply."""
    batch, rank, _ = op.inputs[0].shape
    identity = apply("eye", on=g._engine, shape=[rank, rank + 1], dtype=g.dtype)[None]
    points = apply("affine_grid", identity, **{**op.attrs, "size": [1, *op.attrs["size"][1:]]})
    points = apply("pad", reshape(points, (-1, rank)), pads=[0, 1], axes=[1], value=1)
    return [reshape(g, (batch, -1, rank)).mT @ points]


@family.rule("columns_to_image")
def _columns_to_image(g: Tensor, op: Call) -> Parts:
    """Convolving with one kernel for each tap lays the windows out."""
    kernel = listed(op.attrs["kernel_shape"])
    window = {
        name: value for name, value in op.attrs.items() if name not in ("size", "kernel_shape")
    }
    taps = apply("eye", on=g._engine, shape=[math.prod(kernel)] * 2, dtype=g.dtype)
    columns = apply(
        "conv", reshape(g, (-1, 1, *g.shape[2:])), reshape(taps, (-1, 1, *kernel)), **window
    )
    return [reshape(columns, op.inputs[0].shape)]


@family.composite("deformable_conv")
def _deformable_conv(
    name: str,
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    bias: Any = None,
    mask: Any = None,
    groups: int = 1,
    offset_groups: int = 1,
    **window: Any,
) -> list[Tensor]:
    (batch, channels, *sizes), kernel, places = x.shape, weights.shape[2:], offsets.shape[2:]
    rank, taps = len(kernel), math.prod(kernel)
    strides, dilations, pads = (
        (listed(window.get(key) or default) * rank)[:rank]
        for key, default in (("strides", 1), ("dilations", 1), ("pads", 0))
    )
    offsets = reshape(offsets, (batch * offset_groups, *kernel, rank, *places))
    point = []
    for axis in range(rank):
        tap = reshape(_counting(x, kernel[axis]), (-1, *[1] * (2 * rank - axis - 1)))
        place = reshape(_counting(x, places[axis]), (-1, *[1] * (rank - axis - 1)))
        start = tap * dilations[axis] + place * strides[axis] - pads[axis]
        point.append(
            offsets[(slice(None),) * (rank + 1) + (axis,)] + apply("cast_like", start, offsets)
        )
    images = reshape(_counting(x, batch * offset_groups), (-1, *[1] * 2 * rank))
    samples = _sampled(
        reshape(x, (batch * offset_groups, -1, *sizes)), images, point, "linear", "constant", 0
    )
    samples = reshape(samples, (batch * offset_groups, -1, channels // offset_groups))
    if mask is not None:
        samples = samples * reshape(mask, (batch * offset_groups, -1, 1))
    columns = reshape(samples.mT, (batch, channels * taps, *places))
    pointwise = reshape(weights, (weights.shape[0], -1, *[1] * rank))
    return [apply("conv", columns, pointwise, bias, groups=groups)]


# For one axis of a region: each bin's pixels and their weights, as many for every bin.
Bins = list[list[tuple[int, float]]]


def _pooled_regions(
    x: Tensor, images: Sequence[float], bins: Callable[[int, int], Bins], reduction: str
) -> list[Tensor] | None:
    pooled = []
    for region, image in enumerate(images):
        y = x[int(image)]
        for axis in (0, 1):
            taps = apply("identity", bins(region, axis), on=x._engine)
            y = apply("gather", y, apply("cast", taps[..., 0], dtype=int64), axis=1 + 2 * axis)
            y = y * apply("cast_like", taps[..., 1] if axis else taps[..., 1:], y)
        pooled.append(apply(reduction, y, axes=[2, 4]))
    return [apply("stack", *pooled, axis=0)] if pooled else None


@family.composite("roi_align")
def _roi_align(
    name: str,
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    *,
    size: Sequence[int],
    scale: float = 1,
    samples: int = 0,
    mode: str = "avg",
    coordinates: str = "half_pixel",
) -> list[Tensor] | None:
    corners, centred = regions.tolist(), coordinates == "half_pixel"

    def bins(region: int, axis: int) -> Bins:
        start, end = (at * scale - centred / 2 for at in corners[region][1 - axis :: 2])
        step, limit = (
            (end - start if centred else max(end - start, 1)) / size[axis],
            x.shape[2 + axis],
        )
        count = samples or math.ceil(step)

        def taps(at: float) -> list[tuple[int, float]]:
            weight = (-1 <= at <= limit) / (count if mode == "avg" else 1)
            pixel, part = divmod(min(max(at, 0), limit - 1), 1)
            return [
                (int(pixel), (1 - part) * weight),
                (min(int(pixel) + 1, limit - 1), part * weight),
            ]

        return [
            [tap for i in range(count) for tap in taps(start + (place + (i + 0.5) / count) * step)]
            or [(0, 0.0)]
            for place in range(size[axis])
        ]

    return _pooled_regions(x, images.tolist(), bins, "sum" if mode == "avg" else "max")


@family.composite("roi_max_pool")
def _roi_max_pool(
    name: str, x: Tensor, regions: Tensor, *, size: Sequence[int], scale: float = 1
) -> list[Tensor] | None:
    corners = apply("round_away", regions[:, 1:] * scale).tolist()

    def bins(region: int, axis: int) -> Bins:
        start, end = map(int, corners[region][1 - axis :: 2])
        extent, count, pixels = max(end - start + 1, 1), size[axis], range(x.shape[2 + axis])
        edges = [
            (start + place * extent // count, start - (-(place + 1) * extent // count))
            for place in range(count)
        ]
        spans = [pixels[max(low, 0) : max(high, 0)] for low, high in edges]
        widest = max(1, *map(len, spans))
        return [
            [(span[i % len(span)], 1.0) if span else (0, 0.0) for i in range(widest)]
            for span in spans
        ]

    return _pooled_regions(x, regions[:, 0].tolist(), bins, "max")
