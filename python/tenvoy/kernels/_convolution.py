"""Convolutions and their gradients. Filters are `[taps.., in, out]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tenvoy as tv

from .._core.dispatch import apply
from .._core.tensor import Tensor
from .._hosts.errors import InputError
from ._geometry import has_channels_last, window
from ._math import after_fusing, fused_activation
from ._table import channels_first, channels_last, kernel


def _weights(filter: Tensor, depthwise: bool) -> tuple[Tensor, int]:
    """The filter as `[out, in / groups, taps..]`, and the groups."""
    *taps, channels, outputs = filter.shape
    if depthwise:
        filter = tv.reshape(filter, (*taps, 1, channels * outputs))
    return apply("permute", filter, axes=[-1, -2, *range(len(taps))]), channels if depthwise else 1


def _register(
    name: str, fused: str | None, input_grad: str, filter_grad: str, depthwise: bool
) -> None:
    def forward(
        x: Tensor,
        filter: Tensor,
        bias: Tensor | None = None,
        preluActivationWeights: Tensor | None = None,
        *,
        strides: Any = 1,
        pad: Any = "valid",
        dataFormat: str = "NHWC",
        dilations: Any = 1,
        dimRoundingMode: str | None = None,
        activation: str = "linear",
        leakyreluAlpha: float | None = None,
    ) -> Tensor:
        last = has_channels_last(dataFormat)

        def per_channel(values: Tensor) -> Tensor:
            if values.ndim == 1:
                return tv.reshape(values, (-1, *[1] * (x.ndim - 2)))
            leading = tv.reshape(values, (*[1] * (x.ndim - values.ndim), *values.shape))
            return channels_first(leading) if last else leading

        images, (weights, groups) = channels_first(x) if last else x, _weights(filter, depthwise)
        attrs = window(
            images.shape[2:], filter.shape[:-2], strides, dilations, pad, dimRoundingMode, last
        )
        addend, slopes = (
            None if v is None else per_channel(v) for v in (bias, preluActivationWeights)
        )
        fusing = fused_activation(activation, leakyreluAlpha)
        sums = apply("conv", images, weights, None, addend, groups=groups, **attrs, **fusing)
        result = after_fusing(sums, activation, slopes)
        return channels_last(result) if last else result

    kernel(name, *[fused] if fused else [])(forward)

    @kernel(input_grad)
    def to_input(
        dy: Tensor,
        filter: Tensor,
        *,
        inputShape: Sequence[int],
        strides: Any = 1,
        pad: Any = "valid",
        dataFormat: str = "NHWC",
        dilations: Any = 1,
        dimRoundingMode: str | None = None,
    ) -> Tensor:
        last, (weights, groups) = has_channels_last(dataFormat), _weights(filter, depthwise)
        size = inputShape[1:-1] if last else inputShape[2:]
        attrs = window(size, filter.shape[:-2], strides, dilations, pad, dimRoundingMode, last)
        grad = apply(
            "conv_transpose", channels_first(dy) if last else dy, weights, groups=groups, **attrs
        )
        return _checked(channels_last(grad) if last else grad, inputShape, dy)

    @kernel(filter_grad)
    def to_filter(
        x: Tensor,
        dy: Tensor,
        *,
        filterShape: Sequence[int],
        strides: Any = 1,
        pad: Any = "valid",
        dataFormat: str = "NHWC",
        dilations: Any = 1,
        dimRoundingMode: str | None = None,
    ) -> Tensor:
        last, (*taps, channels, _) = has_channels_last(dataFormat), filterShape
        images, grads = (channels_first(x), channels_first(dy)) if last else (x, dy)
        attrs = window(images.shape[2:], taps, strides, dilations, pad, dimRoundingMode, last)
        groups = channels if depthwise else 1
        grad = apply("conv_weight_grad", images, grads, kernel_shape=taps, groups=groups, **attrs)
        turned = apply("permute", grad, axes=[*range(2, grad.ndim), 1, 0])
        return _checked(tv.reshape(turned, (*taps, images.shape[1], -1)), filterShape, dy)


def _checked(grad: Tensor, shape: Sequence[int], dy: Tensor) -> Tensor:
    if grad.shape != tuple(shape):
        raise InputError(f"dy of {list(dy.shape)} gives {list(grad.shape)}, not {list(shape)}")
    return grad


_register("Conv2D", "FusedConv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter", False)
_register("Conv3D", None, "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", False)
_register(
    "DepthwiseConv2dNative",
    "FusedDepthwiseConv2D",
    "DepthwiseConv2dNativeBackpropInput",
    "DepthwiseConv2dNativeBackpropFilter",
    True,
)
