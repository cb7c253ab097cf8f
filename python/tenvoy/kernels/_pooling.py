"""Pooling and its gradients. Padding never counts in an average."""

from __future__ import annotations

from typing import Any

import tenvoy as tv

from .._core.dispatch import apply, apply_many
from .._core.tensor import Tensor
from ._geometry import has_channels_last, per_axis, window
from ._table import as_int32, channels_first, channels_last, kernel, one_of


def _pool_attrs(
    images: Tensor,
    size: Any,
    strides: Any,
    pad: Any,
    rounding: str | None = None,
    dilations: Any = 1,
    last: bool = True,
) -> dict[str, Any]:
    taps = per_axis("filterSize", size, images.ndim - 2)
    return {
        "kernel_shape": taps,
        **window(images.shape[2:], taps, strides, dilations, pad, rounding, last),
    }


def _register(name: str, op: str) -> None:
    @kernel(name, f"{name}3D")
    def forward(
        x: Tensor,
        *,
        filterSize: Any,
        strides: Any = 1,
        pad: Any = "valid",
        dimRoundingMode: str | None = None,
        dataFormat: str = "NHWC",
    ) -> Tensor:
        last = has_channels_last(dataFormat)
        images = channels_first(x) if last else x
        pooled = apply(
            op, images, **_pool_attrs(images, filterSize, strides, pad, dimRoundingMode, 1, last)
        )
        return channels_last(pooled) if last else pooled

    @kernel(f"{name}Grad", f"{name}3DGrad")
    def backward(
        dy: Tensor,
        input: Tensor,
        output: Tensor | None = None,
        *,
        filterSize: Any,
        strides: Any = 1,
        pad: Any = "valid",
        dimRoundingMode: str | None = None,
    ) -> Tensor:
        """As in tfjs, the maxima are found again from `input`, not taken from `output`."""
        images = channels_first(input)
        attrs = _pool_attrs(images, filterSize, strides, pad, dimRoundingMode)
        return channels_last(apply(f"{op}_grad", channels_first(dy), images, **attrs))


_register("AvgPool", "average_pool")
_register("MaxPool", "max_pool")


@kernel("Pool")
def pool(
    input: Tensor,
    *,
    windowShape: Any,
    poolingType: str,
    pad: Any = "valid",
    dilations: Any = 1,
    strides: Any = 1,
    dimRoundingMode: str | None = None,
) -> Tensor:
    op = one_of("poolingType", poolingType, {"max": "max_pool", "avg": "average_pool"})
    images = channels_first(input if input.ndim > 3 else input[None])
    attrs = _pool_attrs(images, windowShape, strides, pad, dimRoundingMode, dilations)
    pooled = channels_last(apply(op, images, **attrs))
    return pooled if input.ndim > 3 else pooled[0]


@kernel("MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: Tensor,
    *,
    filterSize: Any,
    strides: Any = 1,
    pad: Any = "valid",
    includeBatchInIndex: bool = False,
) -> list[Tensor]:
    images, (batch, height, width, channels) = channels_first(x), x.shape
    attrs = _pool_attrs(images, filterSize, strides, pad)
    maxima, pixels = map(channels_last, apply_many("max_pool", images, indices=True, **attrs))
    if includeBatchInIndex:
        pixels = pixels + tv.arange(batch, device=x.device)[:, None, None, None] * (height * width)
    return [maxima, as_int32(pixels * channels + tv.arange(channels, device=x.device))]
