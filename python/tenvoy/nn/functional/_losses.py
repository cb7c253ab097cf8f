"""Losses. `reduction` is "mean", "sum" or "none"."""

from __future__ import annotations

import math
from typing import Any

from ..._core.dispatch import TensorLike, apply, engine_of
from ..._core.fusion import one_pass
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.errors import InputError

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
]


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise InputError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    return losses if reduction == "none" else apply(reduction, losses)


def _like(values: TensorLike, x: Tensor) -> Tensor:
    values = as_tensor(values, x._engine)
    suits = values.dtype is x.dtype or x.dtype.kind != "f"
    return values if suits else apply("cast", values, dtype=x.dtype)


def _pair(name: str, x: TensorLike, target: TensorLike) -> tuple[Tensor, Tensor]:
    x = as_tensor(x, engine_of(name, (x, target)))
    target = _like(target, x)
    # Broadcasting [n, 1] against [n] would give a loss that is quietly wrong.
    if x.shape != target.shape:
        raise InputError(f"{name}: the input is {list(x.shape)}, the target {list(target.shape)}")
    return x, target


_squared_error = one_pass(lambda x, target: (x - target).square())
_absolute_error = one_pass(lambda x, target: (x - target).abs())
_blend = one_pass(lambda x, kept, even: x * kept + even)


@one_pass
def _huber(x: Any, target: Any, delta: Any) -> Any:
    error = (x - target).abs()
    near = error.minimum(delta)
    return near * (error - near * 0.5)


@one_pass
def _binary_entropy(x: Any, target: Any) -> Any:
    def log(p: Any) -> Any:
        zero = p.equal(0)
        return zero.where(-100, zero.where(1, p).log().maximum(-100))

    return (target - 1) * log(1 - x) - target * log(x)


@one_pass
def _logit_entropy(x: Any, target: Any, positive: Any) -> Any:
    return positive * (-x).softplus() + (1 - target) * x.softplus()


def mse_loss(x: TensorLike, target: TensorLike, reduction: str = "mean") -> Tensor:
    """The squared error."""
    return _reduced(_squared_error(*_pair("mse_loss", x, target)), reduction)


def l1_loss(x: TensorLike, target: TensorLike, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return _reduced(_absolute_error(*_pair("l1_loss", x, target)), reduction)


def huber_loss(
    x: TensorLike, target: TensorLike, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond."""
    if not delta > 0:
        raise InputError(f"huber_loss: delta must be positive, not {delta}")
    return _reduced(_huber(*_pair("huber_loss", x, target), delta), reduction)


def smooth_l1_loss(
    x: TensorLike, target: TensorLike, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """`huber_loss` over `beta`."""
    return huber_loss(x, target, reduction, beta) / beta if beta else l1_loss(x, target, reduction)


def binary_cross_entropy(
    x: TensorLike, target: TensorLike, weight: TensorLike | None = None, reduction: str = "mean"
) -> Tensor:
    """For probabilities `x`. Each logarithm is at least -100, so the loss is finite."""
    x, target = _pair("binary_cross_entropy", x, target)
    losses = _binary_entropy(x, target)
    return _reduced(losses if weight is None else losses * _like(weight, x), reduction)


def binary_cross_entropy_with_logits(
    x: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    reduction: str = "mean",
    pos_weight: TensorLike | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(x)`, without overflow."""
    x, target = _pair("binary_cross_entropy_with_logits", x, target)
    positive = target if pos_weight is None else target * _like(pos_weight, x)
    losses = _logit_entropy(x, target, positive)
    return _reduced(losses if weight is None else losses * _like(weight, x), reduction)


def kl_div(
    x: TensorLike, target: TensorLike, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """`target * (log(target) - x)` for log-probabilities `x`. "batchmean" is the true mean."""
    x, target = _pair("kl_div", x, target)
    if log_target:
        losses = apply("exp", target) * (target - x)
    else:
        losses = target * (apply("log", apply("where", target == 0, 1, target)) - x)
    if reduction == "batchmean":
        return apply("sum", losses) / math.prod(x.shape[:1])
    return _reduced(losses, reduction)


def _class_loss(
    x: Tensor, labels: Tensor, ignore: int, reduction: str, logits: bool = False
) -> Tensor:
    if x.ndim == 1 and not labels.ndim:
        return apply("sum", _class_loss(x[None], labels[None], ignore, reduction, logits))
    return apply("class_loss", x, labels, logits=logits, ignore=ignore, reduction=reduction)


def _weighted_class_loss(
    logs: Tensor,
    labels: Tensor,
    weight: TensorLike | None,
    ignore: int,
    reduction: str,
    smoothing: float = 0,
) -> Tensor:
    axis = min(logs.ndim - 1, 1)
    weight = None if weight is None else _along(_like(weight, logs), logs.shape, axis)
    gains = logs if weight is None else logs * weight
    if smoothing:
        even = apply("mean", gains, axes=[axis], keepdims=True)
        gains = _blend(gains, 1 - smoothing, even * smoothing)
    loss = _class_loss(gains, labels, ignore, reduction)
    if weight is None or reduction != "mean":
        return loss
    weights = apply("broadcast_to", -weight, shape=logs.shape)
    return loss / _class_loss(weights, labels, ignore, reduction)


def _along(weight: Tensor, shape: tuple[int, ...], axis: int) -> Tensor:
    return apply("reshape", weight, shape=[shape[axis], *[1] * (len(shape) - axis - 1)])


def nll_loss(
    x: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of each label. `x` is `[batch, classes, ...]`."""
    x = as_tensor(x, engine_of("nll_loss", (x, target)))
    return _weighted_class_loss(x, as_tensor(target, x._engine), weight, ignore_index, reduction)


def cross_entropy(
    x: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """For logits `[batch, classes, ...]`, and integer labels or probabilities of the same shape."""
    if not 0 <= label_smoothing <= 1:
        raise InputError(f"cross_entropy: label_smoothing {label_smoothing} is not from 0 to 1")
    x = as_tensor(x, engine_of("cross_entropy", (x, target)))
    target, axis = as_tensor(target, x._engine), min(x.ndim - 1, 1)
    has_labels = target.dtype.kind != "f" or target.ndim < x.ndim
    if has_labels and weight is None and not label_smoothing:
        return _class_loss(x, target, ignore_index, reduction, logits=True)
    logs = apply("log_softmax", x, axis=axis)
    if has_labels:
        return _weighted_class_loss(logs, target, weight, ignore_index, reduction, label_smoothing)
    target = _pair("cross_entropy", x, target)[1]
    if label_smoothing:
        target = _blend(target, 1 - label_smoothing, label_smoothing / x.shape[axis])
    if weight is not None:
        target = target * _along(_like(weight, x), x.shape, axis)
    return _reduced(-apply("sum", logs * target, axes=[axis]), reduction)
