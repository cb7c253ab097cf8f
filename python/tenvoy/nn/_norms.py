"""Norms that hold their weights and statistics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._core.dispatch import TensorLike
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._hosts.dtypes import int64
from .._hosts.errors import InputError
from . import functional
from ._layers import filled, suited
from ._module import Module, Parameter

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "RMSNorm",
]


class _Affine(Module):
    def __init__(
        self, shape: int | Sequence[int], eps: Any, weight: bool, bias: bool, placement: Any
    ) -> None:
        self.normalized_shape = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        self.eps = eps
        ones, zeros = (filled(self.normalized_shape, value, **placement) for value in (1, 0))
        self.weight = Parameter(ones) if weight else None
        self.bias = Parameter(zeros) if weight and bias else None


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


class _InstanceNorm(GroupNorm):
    _rank: int

    def __init__(
        self, num_features: int, eps: float = 1e-5, *, affine: bool = False, **placement: Any
    ) -> None:
        super().__init__(num_features, num_features, eps, affine, **placement)

    def forward(self, x: TensorLike) -> Tensor:
        x = suited(x, self.weight)
        batched = x.ndim == self._rank + 2
        if not (batched or x.ndim == self._rank + 1) or x.shape[batched] != self.num_groups:
            name = f"{type(self).__name__}({self.num_groups})"
            raise InputError(f"{name} cannot take an input of shape {list(x.shape)}")
        return super().forward(x) if batched else super().forward(x[None])[0]


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each signal. It keeps no running statistics."""

    _rank = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each image. It keeps no running statistics."""

    _rank = 2


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each volume. It keeps no running statistics."""

    _rank = 3
