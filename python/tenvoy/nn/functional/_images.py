"""Pads, resizes and rearranges `[batch, channels, spatial...]`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ..._core.arguments import END
from ..._core.dispatch import TensorLike, apply
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.devices import choice
from ..._hosts.dtypes import DType, float32, float64, int64
from ..._hosts.errors import InputError
from ._windows import Sizes, adaptive_average_pool, per_axis, window_of

__all__ = [
    "affine_grid",
    "fold",
    "grid_sample",
    "interpolate",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
]

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_FILTERS = {"linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
# Where within its pixel each output looks for the nearest input.
_NEAREST = {"nearest": 0.0, "nearest-exact": 0.5}


def pad(
    x: TensorLike, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """`pad` is (before, after) for the last axis, then for the one before it, and so on."""
    if mode not in _PAD_MODES or len(pad) % 2:
        raise InputError(f"pad: expected pairs and one of {list(_PAD_MODES)}, got {pad}, {mode!r}")
    axes = [-1 - pair for pair in range(len(pad) // 2)]
    pads = [*pad[::2], *pad[1::2]]
    return apply("pad", x, pads=pads, axes=axes, mode=_PAD_MODES[mode], value=value or 0)


def pixel_shuffle(x: TensorLike, upscale_factor: int) -> Tensor:
    """Spreads each `upscale_factor ** 2` channels, the third axis from the end, as a block."""
    x, r = as_tensor(x), upscale_factor
    if x.ndim < 3 or r < 1 or x.shape[-3] % r**2:
        raise InputError(f"pixel_shuffle: {list(x.shape)} has no channels for blocks of {r}")
    *batch, channels, height, width = x.shape
    blocks = apply("reshape", x, shape=[*batch, channels // r**2, r, r, height, width])
    blocks = apply("permute", blocks, axes=[*range(x.ndim - 2), -2, -4, -1, -3])
    return apply("reshape", blocks, shape=[*batch, channels // r**2, height * r, width * r])


def pixel_unshuffle(x: TensorLike, downscale_factor: int) -> Tensor:
    """Undoes `pixel_shuffle`."""
    x, r = as_tensor(x), downscale_factor
    if x.ndim < 3 or r < 1 or x.shape[-2] % r or x.shape[-1] % r:
        raise InputError(f"pixel_unshuffle: {list(x.shape)} is not made of blocks of {r}")
    *batch, channels, height, width = x.shape
    blocks = apply("reshape", x, shape=[*batch, channels, height // r, r, width // r, r])
    blocks = apply("permute", blocks, axes=[*range(x.ndim - 2), -3, -1, -4, -2])
    return apply("reshape", blocks, shape=[*batch, channels * r**2, height // r, width // r])


def unfold(
    x: TensorLike, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Each window of an image as a column: `[batch, channels * taps, positions]`."""
    x, kernel = as_tensor(x), per_axis("kernel_size", kernel_size, 2)
    if x.ndim not in (3, 4):
        raise InputError(f"unfold: expected 3 or 4 axes, got {list(x.shape)}")
    x = apply("pad", x, pads=per_axis("padding", padding, 2) * 2, axes=[-2, -1])
    steps, gaps = per_axis("stride", stride, 2), per_axis("dilation", dilation, 2)
    taps = []
    for tap in itertools.product(*map(range, kernel)):
        starts = [at * gap for at, gap in zip(tap, gaps, strict=True)]
        ends = [(at + 1 - n) * gap or END for at, n, gap in zip(tap, kernel, gaps, strict=True)]
        taps.append(apply("slice", x, starts=starts, ends=ends, axes=[-2, -1], steps=steps))
    shape = [*x.shape[:-3], x.shape[-3] * len(taps), math.prod(taps[0].shape[-2:])]
    return apply("reshape", apply("stack", *taps, axis=-3), shape=shape)


def fold(
    x: TensorLike,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """The adjoint of `unfold`: it adds each column into its window."""
    x = as_tensor(x)
    if x.ndim == 2:
        return fold(x[None], output_size, kernel_size, dilation, padding, stride)[0]
    size, kernel = per_axis("output_size", output_size, 2), per_axis("kernel_size", kernel_size, 2)
    window = window_of(2, stride, padding, dilation)
    return apply("columns_to_image", x, size=size, kernel_shape=kernel, **window)


def affine_grid(
    theta: TensorLike, size: Sequence[int], align_corners: bool | None = None
) -> Tensor:
    """The grid by which `grid_sample` applies the matrices `theta`, for a result of `size`."""
    return apply("affine_grid", theta, size=list(size), align_corners=bool(align_corners))


def grid_sample(
    x: TensorLike,
    grid: TensorLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Reads `x` at the points of `grid`, `[batch, spatial..., rank]`, which run from -1 to 1."""
    modes = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}
    edges = {"zeros": "constant", "border": "border", "reflection": "reflect"}
    mode, edge = modes[choice("mode", mode, modes)], choice("padding_mode", padding_mode, edges)
    coordinates = "centres" if align_corners else "sides"
    return apply("grid_sample", x, grid, mode=mode, edge=edges[edge], coordinates=coordinates)


def interpolate(
    x: TensorLike,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the spatial axes of `[batch, channels, spatial...]`, to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic" or "area".
    With `recompute_scale_factor`, the factor only chooses the size.
    """
    x = as_tensor(x)
    choice("mode", mode, (*_NEAREST, *_FILTERS, "area"))
    if (size is None) == (scale_factor is None) or x.ndim < 3:
        raise InputError("interpolate: it needs spatial axes, and one of size and scale_factor")
    if mode not in _FILTERS and (align_corners is not None or antialias):
        raise InputError(f"interpolate: align_corners and antialias do not apply to {mode}")
    old, scales = x.shape[2:], None
    if size is None:
        given: Any = scale_factor
        scales = [*map(float, given if isinstance(given, Sequence) else [given] * len(old))]
        if len(scales) != len(old):
            raise InputError(f"interpolate: {scales} does not suit {len(old)} spatial axes")
        size = [math.floor(n * scale) for n, scale in zip(old, scales, strict=True)]
        scales = None if recompute_scale_factor or align_corners else scales
    new = per_axis("size", size, len(old))
    if mode == "area":
        return adaptive_average_pool(x, new)
    if mode in _NEAREST:
        return _nearest(x, new, scales, _NEAREST[mode])
    if antialias and align_corners:
        return _antialiased_from_corners(x, new, _FILTERS[mode])
    attrs: dict[str, Any] = {"mode": _FILTERS[mode], "axes": list(range(2, x.ndim))}
    attrs["coordinates"] = "align_corners" if align_corners else "half_pixel"
    if antialias:
        attrs.update(antialias=True, exclude_outside=True, cubic_a=-0.5)
    if scales is None:
        return apply("resize", x, sizes=new, **attrs)
    if antialias or mode != "bicubic":
        # PyTorch leaves alone an axis whose size the factor does not change.
        scales = [
            1.0 if 1 < scale < 2 and n == m else scale
            for scale, n, m in zip(scales, old, new, strict=True)
        ]
    return apply("resize", x, scales=scales, **attrs)


def _positions(x: Tensor, count: int, dtype: DType) -> Tensor:
    return apply("arange", on=x._engine, start=0, stop=count, step=1, dtype=int64).astype(dtype)


def _nearest(x: Tensor, new: list[int], scales: list[float] | None, offset: float) -> Tensor:
    """PyTorch finds the nearest pixel in single precision, which is at times not the true one."""
    old, axes = x.shape[2:], list(range(2, x.ndim))
    # A size that an export leaves open must not be looked at.
    known = all(type(n) is int and n > 0 for n in (*old, *new))
    factors = scales or ([m / n for n, m in zip(old, new, strict=True)] if known else None)
    # For small whole factors the rounding does no harm, and the engine's kernel is faster.
    if factors and all(factor in range(1, 17) for factor in factors):
        rule: dict[str, Any] = {"mode": "nearest", "coordinates": "asymmetric", "rounding": "floor"}
        if offset:
            rule.update(coordinates="half_pixel", rounding="round_prefer_ceil")
        return apply("resize", x, scales=factors, axes=axes, **rule)
    # Small images have a kernel of their own there, which rounds in fewer places.
    small = known and x.ndim == 4 and sum(new) <= 128
    shift = 0 if small else offset
    for index, (n, m) in enumerate(zip(old, new, strict=True)):
        step = n / m if scales is None else 1 / scales[index]
        # That kernel copies or doubles such an axis, whatever the factor was.
        if small and not offset and m in (n, 2 * n):
            step = n / m
        single = apply("full", on=x._engine, shape=[], value=step, dtype=float32)
        sources = ((_positions(x, m, float64) + offset) * single - shift).astype(float32) + shift
        sources = apply("floor", sources).astype(int64)
        x = apply("gather", x, apply("minimum", sources, n - 1), axis=axes[index])
    return x


def _antialiased_from_corners(x: Tensor, new: list[int], kind: str) -> Tensor:
    """PyTorch takes the scale from the corners, yet centres each filter as if it did not."""
    for axis, (n, m) in enumerate(zip(x.shape[2:], new, strict=True), 2):
        step = (n - 1) / (m - 1) if m > 1 else 0.0
        centres = (_positions(x, m, float64) + 0.5) * step
        d = abs((_positions(x, n, float64) + 0.5)[:, None] - centres) / max(step, 1)
        if kind == "linear":
            taps = apply("maximum", 1 - d, 0)
        else:
            far = apply("where", d < 2, -0.5 * (d - 1) * (d - 2) ** 2, 0)
            taps = apply("where", d < 1, (1.5 * d - 2.5) * d * d + 1, far)
        taps = (taps / taps.sum(axis=0)).astype(x.dtype)
        x = (x.swapaxes(axis, -1) @ taps).swapaxes(axis, -1)
    return x
