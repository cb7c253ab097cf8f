"""Convolutions that hold their weights."""

from __future__ import annotations

import math
from typing import Any

from .._core.dispatch import TensorLike
from .._core.tensor import Tensor
from .._hosts.devices import choice
from .._hosts.errors import InputError
from . import functional
from ._layers import drawn, suited
from ._module import Module
from .functional._windows import Padding, Sizes, per_axis

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Convolution(Module):
    _rank: int
    _transposed = False

    def _set_window(self, stride: Sizes, padding: Padding, dilation: Sizes) -> None:
        self.stride = tuple(per_axis("stride", stride, self._rank))
        self.dilation = tuple(per_axis("dilation", dilation, self._rank))
        self.padding = (padding,) * self._rank if isinstance(padding, int) else padding

    def _make(
        self, inputs: int, outputs: int, kernel: Sizes, groups: int, bias: bool, placement: Any
    ) -> None:
        if groups < 1 or inputs % groups or outputs % groups:
            raise InputError(f"{groups} groups do not divide {inputs} and {outputs} channels")
        self.in_channels, self.out_channels, self.groups = inputs, outputs, groups
        self.kernel_size = tuple(per_axis("kernel_size", kernel, self._rank))
        first, second = (inputs, outputs) if self._transposed else (outputs, inputs)
        fan = second // groups * math.prod(self.kernel_size)
        self.weight = drawn([first, second // groups, *self.kernel_size], fan, **placement)
        self.bias = drawn([outputs], fan, **placement) if bias else None


class _Conv(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        **placement: Any,
    ) -> None:
        self._set_window(stride, padding, dilation)
        modes = ("zeros", "reflect", "replicate", "circular")
        self.padding_mode = choice("padding_mode", padding_mode, modes)
        self._make(in_channels, out_channels, kernel_size, groups, bias, placement)

    def forward(self, x: TensorLike) -> Tensor:
        conv = (functional.conv1d, functional.conv2d, functional.conv3d)[self._rank - 1]
        x = suited(x, self.weight)
        padding: Padding = self.padding
        if self.padding_mode != "zeros":
            x, padding = functional.pad(x, self._margins(), self.padding_mode), 0
        return conv(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def _margins(self) -> list[int]:
        """The padding, in the order that `pad` takes."""
        if self.padding == "same":
            gaps = zip(
                per_axis("dilation", self.dilation, self._rank), self.kernel_size, strict=True
            )
            totals = [gap * (taps - 1) for gap, taps in gaps]
        else:
            each: Any = 0 if self.padding == "valid" else self.padding
            totals = [2 * margin for margin in per_axis("padding", each, self._rank)]
        return [margin for total in totals[::-1] for margin in (total // 2, total - total // 2)]


class _ConvTranspose(_Convolution):
    _transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        **placement: Any,
    ) -> None:
        self._set_window(stride, padding, dilation)
        self.output_padding = output_padding
        self._make(in_channels, out_channels, kernel_size, groups, bias, placement)

    def forward(self, x: TensorLike) -> Tensor:
        ranks = (
            functional.conv_transpose1d,
            functional.conv_transpose2d,
            functional.conv_transpose3d,
        )
        window = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return ranks[self._rank - 1](suited(x, self.weight), self.weight, self.bias, *window)


class Conv1d(_Conv):
    """`functional.conv1d` with its own weight and bias."""

    _rank = 1


class Conv2d(_Conv):
    """`functional.conv2d` with its own weight and bias."""

    _rank = 2


class Conv3d(_Conv):
    """`functional.conv3d` with its own weight and bias."""

    _rank = 3


class ConvTranspose1d(_ConvTranspose):
    """`functional.conv_transpose1d` with its own weight and bias."""

    _rank = 1


class ConvTranspose2d(_ConvTranspose):
    """`functional.conv_transpose2d` with its own weight and bias."""

    _rank = 2


class ConvTranspose3d(_ConvTranspose):
    """`functional.conv_transpose3d` with its own weight and bias."""

    _rank = 3
