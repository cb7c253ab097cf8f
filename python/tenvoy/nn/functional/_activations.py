"""Activations."""

from __future__ import annotations

from ..._dispatch import TensorLike, apply
from ..._errors import InputError
from ..._tensor import Tensor
from ..._transfer import as_tensor

__all__ = [
    "elu",
    "gelu",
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
    "softplus",
    "tanh",
]


def relu(x: TensorLike) -> Tensor:
    """`max(x, 0)`."""
    return apply("relu", x)


def hardtanh(x: TensorLike, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`x` limited to a range."""
    return apply("clip", x, min_val, max_val)


def relu6(x: TensorLike) -> Tensor:
    """`x` limited to [0, 6]."""
    return apply("clip", x, 0, 6)


def leaky_relu(x: TensorLike, negative_slope: float = 0.01) -> Tensor:
    """`x`, times `negative_slope` where it is negative."""
    return apply("leaky_relu", x, negative_slope)


def prelu(x: TensorLike, weight: TensorLike) -> Tensor:
    """`leaky_relu` with one slope, or one for each channel."""
    x = as_tensor(x)
    shape = [-1, *[1] * (x.ndim - 2)][: x.ndim]
    return apply("leaky_relu", x, apply("reshape", as_tensor(weight, x._engine), shape=shape))


def elu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    return apply("elu", x, alpha)


def selu(x: TensorLike) -> Tensor:
    """`elu` with the constants that keep a unit variance."""
    return elu(x, 1.6732632423543772) * 1.0507009873554805


def gelu(x: TensorLike, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function of `x`, or the "tanh" approximation of that."""
    if approximate not in ("none", "tanh"):
        raise InputError(f'gelu: approximate must be "none" or "tanh", not {approximate!r}')
    return apply("gelu" if approximate == "none" else "gelu_tanh", x)


def silu(x: TensorLike) -> Tensor:
    """`x * sigmoid(x)`."""
    return apply("silu", x)


def mish(x: TensorLike) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return tanh(softplus(x)) * x


def sigmoid(x: TensorLike) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return apply("sigmoid", x)


def logsigmoid(x: TensorLike) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    return -softplus(apply("negative", x))


def tanh(x: TensorLike) -> Tensor:
    """The hyperbolic tangent."""
    return apply("tanh", x)


def softplus(x: TensorLike, beta: float = 1.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, without overflow."""
    return apply("softplus", x) if beta == 1 else apply("softplus", as_tensor(x) * beta) / beta


def hardsigmoid(x: TensorLike) -> Tensor:
    """`x / 6 + 1 / 2` limited to [0, 1]."""
    return apply("hard_sigmoid", x, 1 / 6, 0.5)


def hardswish(x: TensorLike) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return apply("hard_swish", x)


def softmax(x: TensorLike, dim: int = -1) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `dim`."""
    return apply("softmax", x, axis=dim)


def log_softmax(x: TensorLike, dim: int = -1) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    return apply("log_softmax", x, axis=dim)
