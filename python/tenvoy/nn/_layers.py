"""Layers that hold weights. Each casts its input to the weights' dtype."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .. import _hosts
from .._autograd.history import no_grad
from .._dispatch import TensorLike, apply
from .._dtypes import DTypeLike, as_dtype, float32, int64
from .._errors import InputError
from .._tensor import Tensor
from .._transfer import as_tensor
from . import functional, init
from ._module import Module, Parameter
from .functional._windows import Padding, Sizes, per_axis

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Embedding",
    "GroupNorm",
    "LayerNorm",
    "Linear",
    "PReLU",
    "RMSNorm",
]


def filled(
    shape: Sequence[int], value: float, device: str | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    dtype = float32 if dtype is None else as_dtype(dtype)
    return apply(
        "full", on=_hosts.shared_engine(device), shape=list(shape), value=value, dtype=dtype
    )


def drawn(shape: Sequence[int], fan: int, **placement: Any) -> Tensor:
    """PyTorch's usual start: even within one over the root of `fan`."""
    bound = 1 / math.sqrt(fan or 1)
    return init.uniform_(Parameter(filled(shape, 0, **placement)), -bound, bound)


def suited(x: TensorLike, weight: Tensor | None) -> Tensor:
    if weight is None:
        return as_tensor(x)
    x = as_tensor(x, weight._engine)
    return (
        x
        if x.dtype is weight.dtype or x.dtype.kind == "c"
        else apply("cast", x, dtype=weight.dtype)
    )


class Linear(Module):
    """`x @ weight.T + bias`. Like every layer, it also takes `device` and `dtype`."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, **placement: Any
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = drawn([out_features, in_features], in_features, **placement)
        self.bias = drawn([out_features], in_features, **placement) if bias else None

    def forward(self, x: TensorLike) -> Tensor:
        return functional.linear(suited(x, self.weight), self.weight, self.bias)


class Embedding(Module):
    """A table of vectors. Row `padding_idx` starts at zero and gets no gradient."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        **placement: Any,
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self.weight = init.normal_(
            Parameter(filled([num_embeddings, embedding_dim], 0, **placement))
        )
        if padding_idx is not None:
            init.zeros_(self.weight[padding_idx])

    def forward(self, indices: TensorLike) -> Tensor:
        return functional.embedding(indices, self.weight, self.padding_idx)


class _Convolution(Module):
    _rank: int
    _transposed = False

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
        **placement: Any,
    ) -> None:
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self._make(in_channels, out_channels, kernel_size, groups, bias, placement)

    def forward(self, x: TensorLike) -> Tensor:
        conv = (functional.conv1d, functional.conv2d, functional.conv3d)[self._rank - 1]
        window = self.stride, self.padding, self.dilation, self.groups
        return conv(suited(x, self.weight), self.weight, self.bias, *window)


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
        self.stride, self.padding, self.dilation = stride, padding, dilation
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


class _Affine(Module):
    def __init__(
        self, shape: int | Sequence[int], eps: Any, weight: bool, bias: bool, placement: Any
    ) -> None:
        self.normalized_shape = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        self.eps = eps
        self.weight = Parameter(filled(self.normalized_shape, 1, **placement)) if weight else None
        self.bias = (
            Parameter(filled(self.normalized_shape, 0, **placement)) if weight and bias else None
        )


class LayerNorm(_Affine):
    """`functional.layer_norm` with its own weight and bias."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        **placement: Any,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, bias, placement)

    def forward(self, x: TensorLike) -> Tensor:
        x = suited(x, self.weight)
        return functional.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Affine):
    """`functional.rms_norm` with its own weight."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        **placement: Any,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, False, placement)

    def forward(self, x: TensorLike) -> Tensor:
        return functional.rms_norm(
            suited(x, self.weight), self.normalized_shape, self.weight, self.eps
        )


class GroupNorm(_Affine):
    """`functional.group_norm` with its own weight and bias."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        **placement: Any,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise InputError(f"{num_groups} groups do not divide {num_channels} channels")
        super().__init__(num_channels, eps, affine, True, placement)
        self.num_groups = num_groups

    def forward(self, x: TensorLike) -> Tensor:
        return functional.group_norm(
            suited(x, self.weight), self.num_groups, self.weight, self.bias, self.eps
        )


class _BatchNorm(_Affine):
    _ranks: tuple[int, ...]
    running_mean: Tensor | None = None
    running_var: Tensor | None = None
    num_batches_tracked: Tensor | None = None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        **placement: Any,
    ) -> None:
        super().__init__(num_features, eps, affine, True, placement)
        self.num_features, self.momentum = num_features, momentum
        if track_running_stats:
            self.register_buffer("running_mean", filled([num_features], 0, **placement))
            self.register_buffer("running_var", filled([num_features], 1, **placement))
            self.register_buffer(
                "num_batches_tracked", filled([], 0, placement.get("device"), int64)
            )

    def forward(self, x: TensorLike) -> Tensor:
        x = suited(x, self.running_mean if self.weight is None else self.weight)
        if x.ndim not in self._ranks or x.shape[1] != self.num_features:
            name = f"{type(self).__name__}({self.num_features})"
            raise InputError(f"{name} cannot take an input of shape {list(x.shape)}")
        count, momentum = self.num_batches_tracked, self.momentum
        # With no momentum, the running statistics are the plain mean over all batches.
        share = 1 / (count + 1.0) if momentum is None and count is not None else momentum or 0.0
        statistics = self.running_mean, self.running_var
        from_batch = self.training or count is None
        y = functional.batch_norm(
            x, *statistics, self.weight, self.bias, from_batch, share, self.eps
        )
        if self.training and count is not None:
            with no_grad():
                count += 1
        return y


class BatchNorm1d(_BatchNorm):
    """`functional.batch_norm` for `[batch, channels]` or `[batch, channels, length]`."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`functional.batch_norm` for `[batch, channels, height, width]`."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """`functional.batch_norm` for `[batch, channels, depth, height, width]`."""

    _ranks = (5,)


class PReLU(Module):
    """`functional.prelu` with its own slopes."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, **placement: Any) -> None:
        self.weight = Parameter(filled([num_parameters], init, **placement))

    def forward(self, x: TensorLike) -> Tensor:
        return functional.prelu(suited(x, self.weight), self.weight)
