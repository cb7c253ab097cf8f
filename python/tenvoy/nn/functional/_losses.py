"""Losses of regression and classification.

`reduction` is "mean", "sum" or "none". `size_average` and `reduce` are PyTorch's older way to say
the same, and stand where they do there.
"""

from __future__ import annotations

import math
from typing import Any

from ..._core.dispatch import TensorLike, apply, engine_of
from ..._core.fusion import one_pass
from ..._core.mode import is_grad_enabled
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.errors import InputError, InputTypeError

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "gaussian_nll_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
]


def chosen(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The reduction that the three arguments ask for."""
    if size_average is None and reduce is None:
        return reduction
    if isinstance(size_average, str) or isinstance(reduce, str):
        raise InputTypeError("this place is size_average's or reduce's: pass reduction= by name")
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise InputError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    return losses if reduction == "none" else apply(reduction, losses)


def like(values: TensorLike, x: Tensor) -> Tensor:
    values = as_tensor(values, x._engine)
    # A layer's class weights were made on the default device, which need not be the input's.
    if values._engine is not x._engine:
        values = values.to(x.device)
    suits = values.dtype is x.dtype or x.dtype.kind != "f"
    return values if suits else apply("cast", values, dtype=x.dtype)


def _pair(name: str, x: TensorLike, target: TensorLike) -> tuple[Tensor, Tensor]:
    x = as_tensor(x, engine_of(name, (x, target)))
    target = like(target, x)
    # Broadcasting [n, 1] against [n] would give a loss that is quietly wrong.
    if x.shape != target.shape:
        raise InputError(f"{name}: the input is {list(x.shape)}, the target {list(target.shape)}")
    return x, target


_squared_error = one_pass(lambda x, target: (x - target).square())
_absolute_error = one_pass(lambda x, target: (x - target).abs())
_is_certain = one_pass(lambda x: x * (1 - x) < 1e-12)
_certain_slope = one_pass(lambda certain, x, target: certain.where((x - target) * 1e12, 0))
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


def _weighted_mean(losses: Tensor, weight: TensorLike | None, reduction: str) -> Tensor:
    if weight is None:
        return reduced(losses, reduction)
    weight = _pair("weight", losses, weight)[1]
    total = reduced(losses * weight, reduction)
    return total / apply("mean", weight) if reduction == "mean" else total


def scaled(losses: Tensor, weight: TensorLike | None) -> Tensor:
    return losses if weight is None else losses * like(weight, losses)


def mse_loss(
    x: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: TensorLike | None = None,
) -> Tensor:
    """The squared error. A `weight` for each element makes the mean a weighted one."""
    losses = _squared_error(*_pair("mse_loss", x, target))
    return _weighted_mean(losses, weight, chosen(size_average, reduce, reduction))


def l1_loss(
    x: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: TensorLike | None = None,
) -> Tensor:
    """The absolute error. A `weight` for each element makes the mean a weighted one."""
    losses = _absolute_error(*_pair("l1_loss", x, target))
    return _weighted_mean(losses, weight, chosen(size_average, reduce, reduction))


def huber_loss(
    x: TensorLike,
    target: TensorLike,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: TensorLike | None = None,
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond; times any `weight`."""
    if not delta > 0:
        raise InputError(f"huber_loss: delta must be positive, not {delta}")
    return reduced(scaled(_huber(*_pair("huber_loss", x, target), delta), weight), reduction)


def smooth_l1_loss(
    x: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`huber_loss` over `beta`."""
    reduction = chosen(size_average, reduce, reduction)
    if not beta:
        return l1_loss(x, target, reduction=reduction)
    return huber_loss(x, target, reduction, beta) / beta


def binary_cross_entropy(
    x: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For probabilities `x`. Each logarithm is at least -100, so the loss is finite."""
    x, target = _pair("binary_cross_entropy", x, target)
    if x.requires_grad and is_grad_enabled() and x.dtype.itemsize > 2:
        # The limit would leave a wholly wrong answer no gradient. PyTorch gives it a large one.
        fixed = x.detach()
        certain = _is_certain(fixed)
        push = (x - fixed) * _certain_slope(certain, fixed, target.detach())
        losses = _binary_entropy(apply("where", certain, fixed, x), target) + push
    else:
        losses = _binary_entropy(x, target)
    return reduced(scaled(losses, weight), chosen(size_average, reduce, reduction))


def binary_cross_entropy_with_logits(
    x: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: TensorLike | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(x)`, without overflow."""
    x, target = _pair("binary_cross_entropy_with_logits", x, target)
    losses = _logit_entropy(x, target, scaled(target, pos_weight))
    return reduced(scaled(losses, weight), chosen(size_average, reduce, reduction))


def kl_div(
    x: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - x)` for log-probabilities `x`. "batchmean" is the true mean."""
    x, target = _pair("kl_div", x, target)
    if log_target:
        losses = apply("exp", target) * (target - x)
    else:
        losses = target * (apply("log", apply("where", target == 0, 1, target)) - x)
    reduction = chosen(size_average, reduce, reduction)
    if reduction == "batchmean":
        return apply("sum", losses) / math.prod(x.shape[:1])
    return reduced(losses, reduction)


def poisson_nll_loss(
    x: TensorLike,
    target: TensorLike,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """For counts, and rates `x` or their logarithms. `full` adds Stirling's `log(target!)`."""
    x, target = _pair("poisson_nll_loss", x, target)
    losses = apply("exp", x) - target * x if log_input else x - target * apply("log", x + eps)
    if full:
        n = apply("where", target > 1, target, 1)
        stirling = n * apply("log", n) - n + apply("log", n * math.tau) / 2
        losses = losses + apply("where", target > 1, stirling, 0)
    return reduced(losses, chosen(size_average, reduce, reduction))


def gaussian_nll_loss(
    x: TensorLike,
    target: TensorLike,
    var: TensorLike,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """For means `x` and variances of at least `eps`. `full` adds the constant term."""
    x, target = _pair("gaussian_nll_loss", x, target)
    var = like(var, x)
    var = var[..., None] if var.shape == x.shape[:-1] != x.shape else var
    # The limit changes the value, and lets the gradient through.
    var = apply("maximum", var.detach(), eps) + (var - var.detach())
    losses = (apply("log", var) + _squared_error(x, target) / var) / 2
    return reduced(losses + math.log(math.tau) / 2 if full else losses, reduction)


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
    weight = None if weight is None else _along(like(weight, logs), logs.shape, axis)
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
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of each label. `x` is `[batch, classes, ...]`."""
    reduction = chosen(size_average, reduce, reduction)
    x = as_tensor(x, engine_of("nll_loss", (x, target)))
    return _weighted_class_loss(x, as_tensor(target, x._engine), weight, ignore_index, reduction)


def cross_entropy(
    x: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """For logits `[batch, classes, ...]`, and integer labels or probabilities of the same shape."""
    if not 0 <= label_smoothing <= 1:
        raise InputError(f"cross_entropy: label_smoothing {label_smoothing} is not from 0 to 1")
    reduction = chosen(size_average, reduce, reduction)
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
        target = target * _along(like(weight, x), x.shape, axis)
    return reduced(-apply("sum", logs * target, axes=[axis]), reduction)
