"""Fills tensors in place, with no gradient. Each function returns its tensor."""

from __future__ import annotations

import math

from .. import random
from .._autograd.history import no_grad
from .._dispatch import TensorLike, apply
from .._errors import InputError
from .._tensor import Tensor

__all__ = [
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


def constant_(tensor: Tensor, value: TensorLike) -> Tensor:
    """Fills with `value`."""
    with no_grad():
        apply("assign", tensor, apply("cast", value, on=tensor._engine, dtype=tensor.dtype))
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


def kaiming_uniform_(tensor: Tensor, a: float = 0.0) -> Tensor:
    """`uniform_` with the variance that suits a `leaky_relu` of slope `a`."""
    bound = math.sqrt(6 / (1 + a * a) / _fans(tensor)[0])
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(tensor: Tensor, a: float = 0.0) -> Tensor:
    """`normal_` with the variance that suits a `leaky_relu` of slope `a`."""
    return normal_(tensor, 0, math.sqrt(2 / (1 + a * a) / _fans(tensor)[0]))
