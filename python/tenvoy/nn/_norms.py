"""Norms that hold their weights and statistics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._core.dispatch import TensorLike
from .._core.facade import plain
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._hosts.dtypes import DTypeLike, int64
from .._hosts.errors import InputError
from . import functional, init
from ._layers import blank, filled, suited
from ._module import Module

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
    def _make(self, shape: Sequence[int], weight: bool, bias: bool, *placement: Any) -> None:
        self.weight = blank(shape, *placement) if weight else None
        self.bias = blank(shape, *placement) if weight and bias else None
        self.reset_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1.0 kept a shape in each norm, and not the arguments that follow from it."""
        vars(self).update(state)
        if not state.keys() & {"affine", "elementwise_affine"}:
            size, weighted = state["normalized_shape"][0], state["weight"] is not None
            vars(self).update(num_features=size, num_channels=size)
            vars(self).update(affine=weighted, elementwise_affine=weighted)
            vars(self).update(track_running_stats="running_mean" in state)

    def reset_parameters(self) -> None:
        """Sets the weight to ones and the bias to zeros."""
        for part, value in ((self.weight, 1), (self.bias, 0)):
            if part is not None:
                init.constant_(part, value)

    def extra_repr(self) -> str:
        return self._shown.format(m=self, bias=self.bias is not None)


def _as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


class LayerNorm(_Affine):
    """`functional.layer_norm` with its own weight and bias."""

    _shown = (
        "{m.normalized_shape}, eps={m.eps}, elementwise_affine={m.elementwise_affine}, bias={bias}"
    )

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape, self.eps = _as_shape(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        self._make(self.normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, x: TensorLike) -> Tensor:
        weight, bias = plain(self.weight), plain(self.bias)
        x = suited(x, weight)
        return functional.layer_norm(x, self.normalized_shape, weight, bias, self.eps)


class RMSNorm(_Affine):
    """`functional.rms_norm` with its own weight."""

    _shown = "{m.normalized_shape}, eps={m.eps}, elementwise_affine={m.elementwise_affine}"

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape, self.eps = _as_shape(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        self._make(self.normalized_shape, elementwise_affine, False, device, dtype)

    def forward(self, x: TensorLike) -> Tensor:
        weight = plain(self.weight)
        return functional.rms_norm(suited(x, weight), self.normalized_shape, weight, self.eps)


class GroupNorm(_Affine):
    """`functional.group_norm` with its own weight and bias."""

    _shown = "{m.num_groups}, {m.num_channels}, eps={m.eps}, affine={m.affine}, bias={bias}"

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise InputError(f"{num_groups} groups do not divide {num_channels} channels")
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self._make([num_channels], affine, bias, device, dtype)

    def forward(self, x: TensorLike) -> Tensor:
        weight, bias = plain(self.weight), plain(self.bias)
        return functional.group_norm(suited(x, weight), self.num_groups, weight, bias, self.eps)


class _Tracking(_Affine):
    """A norm of each channel, which can keep running statistics."""

    running_mean: Tensor | None = None
    running_var: Tensor | None = None
    num_batches_tracked: Tensor | None = None
    momentum: float | None = 0.1
    _shown = (
        "{m.num_features}, eps={m.eps}, momentum={m.momentum}, affine={m.affine}, bias={bias}, "
        "track_running_stats={m.track_running_stats}"
    )

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        if track_running_stats:
            self.register_buffer("running_mean", filled([num_features], 0, device, dtype))
            self.register_buffer("running_var", filled([num_features], 1, device, dtype))
            self.register_buffer("num_batches_tracked", filled([], 0, device, int64))
        self._make([num_features], affine, bias, device, dtype)

    def reset_running_stats(self) -> None:
        """Forgets the batches seen so far."""
        starts = (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)
        for part, value in starts:
            if part is not None and self.track_running_stats:
                init.constant_(part, value)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _input(self, x: TensorLike, channel_axes: dict[int, int]) -> Tensor:
        """`channel_axes` tells, for each rank that the layer takes, where the channels are."""
        like = self.running_mean if self.weight is None else self.weight
        x = suited(x, like)
        axis = channel_axes.get(x.ndim)
        if axis is None or (like is not None and x.shape[axis] != like.shape[0]):
            name = f"{type(self).__name__}({self.num_features})"
            raise InputError(f"{name} cannot take an input of shape {list(x.shape)}")
        return x


class _BatchNorm(_Tracking):
    _ranks: tuple[int, ...]

    def forward(self, x: TensorLike) -> Tensor:
        x = self._input(x, dict.fromkeys(self._ranks, 1))
        count, momentum = plain(self.num_batches_tracked), self.momentum
        counts = self.training and self.track_running_stats and count is not None
        # With no momentum, the running statistics are the plain mean over all batches.
        share = 1 / (count + 1.0) if momentum is None and counts else momentum or 0.0
        frozen = self.training and not self.track_running_stats
        statistics = (None, None) if frozen else (self.running_mean, self.running_var)
        mean, variance, weight, bias = map(plain, (*statistics, self.weight, self.bias))
        from_batch = self.training or mean is None
        y = functional.batch_norm(x, mean, variance, weight, bias, from_batch, share, self.eps)
        if counts:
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


class _InstanceNorm(_Tracking):
    _rank: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats
        super().__init__(num_features, *settings, device, dtype, bias=bias)

    def forward(self, x: TensorLike) -> Tensor:
        x = self._input(x, {self._rank + 1: 0, self._rank + 2: 1})
        if x.ndim == self._rank + 1:
            return _InstanceNorm.forward(self, x[None])[0]
        parts = map(plain, (self.running_mean, self.running_var, self.weight, self.bias))
        own = self.training or not self.track_running_stats
        settings: Any = own, self.momentum or 0.0, self.eps
        return functional.instance_norm(x, *parts, *settings)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each signal."""

    _rank = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each image."""

    _rank = 2


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each volume."""

    _rank = 3
