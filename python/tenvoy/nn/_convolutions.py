"""Convolutions that hold their weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._core.dispatch import TensorLike
from .._core.facade import plain
from .._core.tensor import Tensor
from .._hosts.devices import choice
from .._hosts.dtypes import DTypeLike
from .._hosts.errors import InputError
from . import functional
from ._layers import blank, draw, suited
from ._module import Module
from .functional._windows import Padding, Sizes, per_axis

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Convolution(Module):
    _rank: int
    _transposed = False
    padding_mode = "zeros"
    output_padding: Sizes = 0

    def _set_window(self, stride: Sizes, padding: Padding, dilation: Sizes) -> None:
        self.stride = tuple(per_axis("stride", stride, self._rank))
        self.dilation = tuple(per_axis("dilation", dilation, self._rank))
        self.padding: Padding = padding if isinstance(padding, str) else self._spread(padding)

    def _spread(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,) * self._rank

    def _make(
        self, inputs: int, outputs: int, kernel: Sizes, groups: int, bias: bool, placement: Any
    ) -> None:
        if groups < 1 or inputs % groups or outputs % groups:
            raise InputError(f"{groups} groups do not divide {inputs} and {outputs} channels")
        self.in_channels, self.out_channels, self.groups = inputs, outputs, groups
        self.kernel_size = tuple(per_axis("kernel_size", kernel, self._rank))
        first, second = (inputs, outputs) if self._transposed else (outputs, inputs)
        self.weight = blank([first, second // groups, *self.kernel_size], *placement)
        self.bias = blank([outputs], *placement) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weights again."""
        draw(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def extra_repr(self) -> str:
        parts = [self.in_channels, self.out_channels, f"kernel_size={self.kernel_size}"]
        usual = {"stride": None, "padding": 0, "dilation": 1, "output_padding": 0, "groups": 1}
        for name, default in usual.items():
            if (value := getattr(self, name)) not in (default, (default,) * self._rank):
                parts.append(f"{name}={value}")
        parts += ["bias=False"] * (self.bias is None)
        parts += [f"padding_mode={self.padding_mode}"] * (self.padding_mode != "zeros")
        return ", ".join(map(str, parts))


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
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_window(stride, padding, dilation)
        modes = ("zeros", "reflect", "replicate", "circular")
        self.padding_mode = choice("padding_mode", padding_mode, modes)
        self._make(in_channels, out_channels, kernel_size, groups, bias, (device, dtype))

    def forward(self, x: TensorLike) -> Tensor:
        conv = (functional.conv1d, functional.conv2d, functional.conv3d)[self._rank - 1]
        weight, padding = plain(self.weight), self.padding
        x = suited(x, weight)
        if self.padding_mode != "zeros":
            x, padding = functional.pad(x, self._margins(), self.padding_mode), 0
        return conv(x, weight, plain(self.bias), self.stride, padding, self.dilation, self.groups)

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
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_window(stride, padding, dilation)
        self.output_padding = self._spread(output_padding)
        self.padding_mode = choice("padding_mode", padding_mode, ("zeros",))
        self._make(in_channels, out_channels, kernel_size, groups, bias, (device, dtype))

    def forward(self, x: TensorLike, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` picks among the sizes that a strided convolution takes to that of `x`."""
        weight, bias = plain(self.weight), plain(self.bias)
        x = suited(x, weight)
        extra = self.output_padding if output_size is None else self._extra(x, output_size)
        ranks = (
            functional.conv_transpose1d,
            functional.conv_transpose2d,
            functional.conv_transpose3d,
        )
        window = self.stride, self.padding, extra, self.groups, self.dilation
        return ranks[self._rank - 1](x, weight, bias, *window)

    def _extra(self, x: Tensor, output_size: Sequence[int]) -> list[int]:
        """The output padding that gives this size."""
        names = "stride", "padding", "dilation", "kernel_size"
        window = [per_axis(name, getattr(self, name), self._rank) for name in names]
        extra = []
        for wanted, size, stride, margin, gap, taps in zip(
            output_size[-self._rank :], x.shape[-self._rank :], *window, strict=True
        ):
            least = (size - 1) * stride - 2 * margin + gap * (taps - 1) + 1
            if not least <= wanted < least + stride:
                raise InputError(f"an input of {list(x.shape)} cannot give {list(output_size)}")
            extra.append(wanted - least)
        return extra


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
