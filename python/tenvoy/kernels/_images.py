"""Resizing, image transforms and non-max suppression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import tenvoy as tv

from .._core.dispatch import apply, apply_many
from .._core.fusion import Term, fused
from .._core.tensor import Tensor
from .._hosts.errors import InputError
from ._table import as_float, as_int32, channels_first, channels_last, kernel, one_of


def _register_resize(name: str, nearest: bool) -> None:
    def sampling(size: Sequence[int], align: bool, half: bool) -> dict[str, Any]:
        if align and half:
            raise InputError("alignCorners and halfPixelCenters exclude each other")
        centred = "tf_half_pixel_for_nn" if nearest else "half_pixel"
        coordinates = "align_corners" if align else centred if half else "asymmetric"
        rounding = {"rounding": "round_prefer_ceil" if align else "floor"} if nearest else {}
        mode = "nearest" if nearest else "linear"
        return {
            "sizes": list(size),
            "axes": [1, 2],
            "mode": mode,
            "coordinates": coordinates,
            **rounding,
        }

    @kernel(name)
    def forward(
        images: Tensor,
        *,
        size: Sequence[int],
        alignCorners: bool = False,
        halfPixelCenters: bool = False,
    ) -> Tensor:
        source = images if nearest else as_float(images)
        return apply("resize", source, **sampling(size, alignCorners, halfPixelCenters))

    @kernel(f"{name}Grad")
    def backward(
        images: Tensor,
        dy: Tensor,
        *,
        size: Sequence[int] | None = None,
        alignCorners: bool = False,
        halfPixelCenters: bool = False,
    ) -> Tensor:
        attrs = sampling(size or dy.shape[1:3], alignCorners, halfPixelCenters)
        return apply("resize_grad", as_float(dy), images, **attrs)


_register_resize("ResizeBilinear", nearest=False)
_register_resize("ResizeNearestNeighbor", nearest=True)


def _sample(
    image: Tensor, x: Tensor, y: Tensor, mode: str, images: Tensor | None = None, **edge: Any
) -> Tensor:
    """The image at pixel coordinates that broadcast to `[items, rows, columns]`."""
    nearest = one_of("the interpolation", mode, {"bilinear": False, "nearest": True})
    if nearest:
        x, y = tv.floor(x + 0.5), tv.floor(y + 0.5)
    grid = tv.stack(tv.broadcast_arrays(x, y), axis=-1)
    if images is None:
        grid = tv.broadcast_to(grid, (image.shape[0], *grid.shape[1:]))
    samples = apply(
        "grid_sample", channels_first(image), grid, images, coordinates="pixels", **edge
    )
    return channels_last(samples)


def _pixel_grid(height: int, width: int, like: Tensor) -> tuple[Tensor, Tensor]:
    x, y = (tv.arange(size, dtype=tv.float64, device=like.device) for size in (width, height))
    return x[None, None, :], y[None, :, None]


def _inside(image: Tensor, x: Tensor, y: Tensor) -> Tensor:
    _, height, width, _ = image.shape
    return ((x >= 0) & (x <= width - 1) & ((y >= 0) & (y <= height - 1)))[..., None]


@kernel("CropAndResize")
def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    boxInd: Tensor,
    *,
    cropSize: Sequence[int],
    method: str = "bilinear",
    extrapolationValue: float = 0.0,
) -> Tensor:
    top, left, bottom, right = tv.unstack(tv.astype(boxes, tv.float64)[..., None, None], axis=1)

    def along(steps: Tensor, start: Tensor, end: Tensor, count: int, size: int) -> Tensor:
        if count == 1:
            return 0.5 * (start + end) * (size - 1)
        return start * (size - 1) + steps * ((end - start) * (size - 1) / (count - 1))

    (rows, columns), (_, height, width, _) = cropSize, image.shape
    across, down = _pixel_grid(rows, columns, image)
    x, y = along(across, left, right, columns, width), along(down, top, bottom, rows, height)
    crops = _sample(as_float(image), x, y, method, boxInd)
    return tv.where(_inside(image, x, y), crops, extrapolationValue)


def _reflected(x: Tensor, size: int) -> Tensor:
    return size - abs((x + 0.5) % (2 * size) - size) - 0.5


def _projected(x: Term, y: Term, a: Term, b: Term, c: Term, scale: Term) -> Term:
    return (a * x + b * y + c) / scale


@kernel("Transform")
def transform(
    image: Tensor,
    transforms: Tensor,
    *,
    interpolation: str = "nearest",
    fillMode: str = "constant",
    fillValue: float = 0.0,
    outputShape: Sequence[int] | None = None,
) -> Tensor:
    edges = {"constant": "constant", "reflect": "symmetric", "wrap": "wrap", "nearest": "border"}
    edge = one_of("fillMode", fillMode, edges)
    a, b, c, d, e, f, g, h = tv.unstack(tv.astype(transforms, tv.float64)[..., None, None], axis=1)
    rows, columns = outputShape or image.shape[1:3]
    x, y = _pixel_grid(rows, columns, image)
    scale = fused(lambda x, y, g, h: g * x + h * y + 1, x, y, g, h)
    source = [fused(_projected, x, y, *row, scale) for row in ((a, b, c), (d, e, f))]
    if (fillMode, interpolation) == ("reflect", "nearest"):
        # Halves go up after the reflection, not before it.
        source = [_reflected(source[0], image.shape[2]), _reflected(source[1], image.shape[1])]
    samples = _sample(image, source[0], source[1], interpolation, edge=edge, fill=fillValue)
    return tv.astype(tv.where((scale == 0)[..., None], fillValue, samples), image.dtype, copy=False)


def _turned_pixel(
    u: Term, v: Term, cos: Term, sin: Term, x0: Term, y0: Term, width: Term, height: Term
) -> Term:
    """The number of the pixel that a rotation about (x0, y0) reads, or -1 outside the image."""
    x, y = (u * cos - v * sin + x0 + 0.5).floor(), (u * sin + v * cos + y0 + 0.5).floor()
    return ((x >= 0) & (x < width) & (y >= 0) & (y < height)).where(y * width + x, -1)


@kernel("RotateWithOffset")
def rotate(image: Tensor, *, radians: float, fillValue: Any = 0, center: Any = 0.5) -> Tensor:
    batch, height, width, channels = image.shape
    across, down = center if isinstance(center, Sequence) else (center, center)
    (x, y), x0, y0 = _pixel_grid(height, width, image), width * across, height * down
    turn = math.cos(radians), math.sin(radians)
    sources = fused(_turned_pixel, x[0] - x0, y[0] - y0, *turn, x0, y0, width, height)
    fill = [*fillValue, 255][:channels] if isinstance(fillValue, Sequence) else fillValue
    outside = tv.asarray(fill, device=image.device).astype(image.dtype)
    pixels = tv.reshape(image, (batch, height * width, channels))
    pixels = tv.concat([pixels, tv.broadcast_to(outside, (batch, 1, channels))], axis=1)
    return apply("gather", pixels, tv.astype(sources, tv.int64), axis=1)


kernel("FlipLeftRight")(lambda image: tv.flip(image, 2))


@kernel("FromPixels")
def from_pixels(pixels: Tensor, *, numChannels: int = 3) -> Tensor:
    if pixels.ndim != 3 or not 1 <= numChannels <= min(4, pixels.shape[2]):
        raise InputError(f"cannot take {numChannels} channels of pixels {list(pixels.shape)}")
    return as_int32(pixels[..., :numChannels])


@kernel("NonMaxSuppressionV5")
def suppress_softly(
    boxes: Tensor,
    scores: Tensor,
    *,
    maxOutputSize: int,
    iouThreshold: float = 0.5,
    scoreThreshold: float = -math.inf,
    softNmsSigma: float = 0.0,
) -> list[Tensor]:
    places, kept = apply_many(
        "non_max_suppression",
        boxes[None],
        scores[None, None],
        limit=maxOutputSize,
        iou_threshold=iouThreshold,
        score_threshold=scoreThreshold,
        sigma=softNmsSigma,
        inclusive=True,
    )
    return [as_int32(places[:, 2]), kept]


@kernel("NonMaxSuppressionV4")
def suppress_and_count(
    boxes: Tensor,
    scores: Tensor,
    *,
    maxOutputSize: int,
    iouThreshold: float = 0.5,
    scoreThreshold: float = -math.inf,
    padToMaxOutputSize: bool = False,
) -> list[Tensor]:
    limits = {"iouThreshold": iouThreshold, "scoreThreshold": scoreThreshold}
    kept = suppress(boxes, scores, maxOutputSize=maxOutputSize, **limits)
    padded = apply("pad", kept, pads=[0, maxOutputSize - kept.size]) if padToMaxOutputSize else kept
    return [padded, tv.asarray(kept.size, tv.int32, device=kept.device)]


@kernel("NonMaxSuppressionV3")
def suppress(
    boxes: Tensor,
    scores: Tensor,
    *,
    maxOutputSize: int,
    iouThreshold: float = 0.5,
    scoreThreshold: float = -math.inf,
) -> Tensor:
    limits = {"iouThreshold": iouThreshold, "scoreThreshold": scoreThreshold}
    return suppress_softly(boxes, scores, maxOutputSize=maxOutputSize, **limits)[0]
