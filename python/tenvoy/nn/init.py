"""Fills tensors in place, with no gradient. Each function returns its tensor."""

from __future__ import annotations

import math

from .._array import random
from .._core.dispatch import TensorLike, apply
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._hosts.devices import choice
from .._hosts.errors import InputError

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def constant_(tensor: Tensor, val: TensorLike) -> Tensor:
    """Fills with `val`."""
    with no_grad():
        apply("assign", tensor, apply("cast", val, on=tensor._engine, dtype=tensor.dtype))
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Fills with 0."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fills with 1."""
    return constant_(tensor, 1)


def _noise(op: str, like: Tensor) -> Tensor:
    dtype = "float64" if like.dtype.itemsize == 8 else "float32"
    seed = random.default_generator()._next_seed()
    return apply(op, on=like._engine, shape=like.shape, dtype=dtype, seed=seed)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Fills with numbers drawn evenly from `a` to `b`."""
    return constant_(tensor, _noise("random_uniform", tensor) * (b - a) + a)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Fills with numbers drawn from a normal distribution."""
    return constant_(tensor, _noise("random_normal", tensor) * std + mean)


def _fans(weight: Tensor) -> tuple[int, int]:
    if weight.ndim < 2:
        raise InputError(f"a weight of shape {list(weight.shape)} has no fan-in and fan-out")
    outputs, inputs, *kernel = weight.shape
    return inputs * math.prod(kernel) or 1, outputs * math.prod(kernel) or 1


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """`uniform_` with a variance of `2 * gain**2 / (fan_in + fan_out)`."""
    bound = gain * math.sqrt(6 / sum(_fans(tensor)))
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """`normal_` with a variance of `2 * gain**2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0, gain * math.sqrt(2 / sum(_fans(tensor))))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """What to scale weights by, to make up for that activation. `param` is a leaky slope."""
    slope = 0.01 if param is None else param
    gains = dict.fromkeys(("linear", "conv1d", "conv2d", "conv3d", "sigmoid"), 1.0)
    gains |= {"tanh": 5 / 3, "selu": 3 / 4, "relu": math.sqrt(2)}
    gains["leaky_relu"] = math.sqrt(2 / (1 + slope * slope))
    return gains[choice("nonlinearity", nonlinearity, gains)]


def _kaiming_deviation(weight: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    fan = _fans(weight)[choice("mode", mode, ("fan_in", "fan_out")) == "fan_out"]
    return calculate_gain(nonlinearity, slope) / math.sqrt(fan)


def kaiming_uniform_(
    tensor: Tensor, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """`uniform_` with the variance that suits the activation, whose leaky slope is `a`."""
    bound = math.sqrt(3) * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: Tensor, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """`normal_` with the variance that suits the activation, whose leaky slope is `a`."""
    return normal_(tensor, 0, _kaiming_deviation(tensor, a, mode, nonlinearity))
