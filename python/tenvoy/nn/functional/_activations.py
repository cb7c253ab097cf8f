"""Activations. With `inplace` the result is written over `x`, which saves no time here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._array import random
from ..._core.dispatch import TensorLike, apply, apply_many
from ..._core.fusion import one_pass
from ..._core.mode import is_grad_enabled
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor, asarray
from ..._hosts.dtypes import DTypeLike
from ..._hosts.errors import InputError

__all__ = [
    "celu",
    "elu",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
]


_selu = one_pass(lambda x: x.elu(1.6732632423543772) * 1.0507009873554805)
_between = one_pass(lambda x, low, high: (x > low) & (x < high))
_mish = one_pass(lambda x: x.softplus().tanh() * x)
_softsign = one_pass(lambda x: x / (x.abs() + 1))
_tanhshrink = one_pass(lambda x: x - x.tanh())
_hardshrink = one_pass(lambda x, size: (x.abs() <= size).where(0, x))
_softshrink = one_pass(lambda x, low, high: x - x.clip(low, high))
_threshold = one_pass(lambda x, limit, value: (x <= limit).where(value, x))
_celu = one_pass(lambda x, alpha: (x / alpha).elu(1) * alpha)
_logsigmoid = one_pass(lambda x: -(-x).softplus())


def placed(inplace: bool, x: TensorLike, function: Callable[[Any], Tensor]) -> Tensor:
    if not inplace:
        return function(x)
    x = as_tensor(x)
    # The gradient may need the values that are about to be replaced.
    apply("assign", x, function(apply("copy", x) if x.requires_grad else x))
    return x


def relu(x: TensorLike, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return placed(inplace, x, lambda x: apply("relu", x))


def _limited(x: TensorLike, low: float, high: float) -> Tensor:
    """Unlike `clip`, it passes no gradient at the limits themselves."""
    x = as_tensor(x)
    if not (x.requires_grad and is_grad_enabled()):
        return apply("clip", x, low, high)
    plain = x.detach()
    return apply("where", _between(plain, low, high), x, apply("clip", plain, low, high))


def hardtanh(
    x: TensorLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`x` limited to a range."""
    return placed(inplace, x, lambda x: _limited(x, min_val, max_val))


def relu6(x: TensorLike, inplace: bool = False) -> Tensor:
    """`x` limited to [0, 6]."""
    return placed(inplace, x, lambda x: _limited(x, 0, 6))


def leaky_relu(x: TensorLike, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x`, times `negative_slope` where it is negative."""
    return placed(inplace, x, lambda x: apply("leaky_relu", x, negative_slope))


def prelu(x: TensorLike, weight: TensorLike) -> Tensor:
    """`leaky_relu` with one slope, or one for each channel."""
    x = as_tensor(x)
    shape = [-1, *[1] * (x.ndim - 2)][: x.ndim]
    return apply("leaky_relu", x, apply("reshape", as_tensor(weight, x._engine), shape=shape))


def elu(x: TensorLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    return placed(inplace, x, lambda x: apply("elu", x, alpha))


def celu(x: TensorLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x / alpha) - 1)`."""
    return placed(inplace, x, lambda x: _celu(x, alpha))


def selu(x: TensorLike, inplace: bool = False) -> Tensor:
    """`elu` with the constants that keep a unit variance."""
    return placed(inplace, x, _selu)


def gelu(x: TensorLike, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function of `x`, or the "tanh" approximation of that."""
    if approximate not in ("none", "tanh"):
        raise InputError(f'gelu: approximate must be "none" or "tanh", not {approximate!r}')
    return apply("gelu" if approximate == "none" else "gelu_tanh", x)


def silu(x: TensorLike, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return placed(inplace, x, lambda x: apply("silu", x))


def mish(x: TensorLike, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return placed(inplace, x, _mish)


def sigmoid(x: TensorLike) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return apply("sigmoid", x)


def logsigmoid(x: TensorLike) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    return _logsigmoid(x)


def tanh(x: TensorLike) -> Tensor:
    """The hyperbolic tangent."""
    return apply("tanh", x)


def softplus(x: TensorLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""
    x = as_tensor(x)
    scaled = x if beta == 1 else x * beta
    y = apply("softplus", scaled) if beta == 1 else apply("softplus", scaled) / beta
    # From 20 up, the two are the same in single precision.
    if threshold >= 20 and y.dtype.itemsize <= 4:
        return y
    return apply("where", scaled > threshold, x, y)


def softsign(x: TensorLike) -> Tensor:
    """`x / (1 + abs(x))`."""
    return _softsign(x)


def tanhshrink(x: TensorLike) -> Tensor:
    """`x - tanh(x)`."""
    return _tanhshrink(x)


def hardshrink(x: TensorLike, lambd: float = 0.5) -> Tensor:
    """`x`, or 0 where it is within `lambd` of 0."""
    return _hardshrink(x, lambd)


def softshrink(x: TensorLike, lambd: float = 0.5) -> Tensor:
    """`x` moved towards 0 by at most `lambd`."""
    if not lambd >= 0:
        raise InputError(f"softshrink: lambd must be at least 0, not {lambd}")
    return _softshrink(x, -lambd, lambd)


def threshold(x: TensorLike, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`x` where it is above `threshold`, else `value`."""
    return placed(inplace, x, lambda x: _threshold(x, threshold, value))


def hardsigmoid(x: TensorLike, inplace: bool = False) -> Tensor:
    """`x / 6 + 1 / 2` limited to [0, 1]."""
    return placed(inplace, x, lambda x: apply("hard_sigmoid", x, 1 / 6, 0.5))


def hardswish(x: TensorLike, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return placed(inplace, x, lambda x: apply("hard_swish", x))


def glu(x: TensorLike, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    x = as_tensor(x)
    values, gates = apply_many("split", x, axis=dim, sizes=[x.shape[dim] // 2] * 2)
    return values * sigmoid(gates)


def _along(name: str, x: TensorLike, dim: int | None, dtype: DTypeLike | None) -> Tensor:
    x = as_tensor(x) if dtype is None else asarray(x, dtype)
    # There PyTorch would guess another axis than the last.
    if dim is None and x.ndim > 2:
        raise InputError(f"{name}: an input of {list(x.shape)} needs dim")
    return apply(name, x, axis=-1 if dim is None else dim)


def softmax(x: TensorLike, dim: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `dim`: by default the last of one or two axes."""
    return _along("softmax", x, dim, dtype)


def log_softmax(x: TensorLike, dim: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    return _along("log_softmax", x, dim, dtype)


def softmin(x: TensorLike, dim: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """`softmax` of `-x`."""
    return _along("softmax", -as_tensor(x), dim, dtype)


def gumbel_softmax(
    logits: TensorLike, tau: float = 1, hard: bool = False, *, dim: int = -1
) -> Tensor:
    """A random class, softened by the temperature `tau`. With `hard`, only its gradient is."""
    x = as_tensor(logits)
    even = random.random(x.shape, device=x.device)
    noise = -apply("log", -apply("log", even))
    soft = softmax((x + noise.astype(x.dtype)) / tau, dim)
    if not hard:
        return soft
    best = apply("one_hot", soft.argmax(axis=dim), depth=x.shape[dim], axis=dim)
    return best.astype(x.dtype) + (soft - soft.detach())
