"""Fills tensors in place, with no gradient. Each function returns its tensor."""

from __future__ import annotations

import math
from typing import TypeVar

import numpy as np

from .._array import random
from .._array.decompositions import qr
from .._array.special import erfinv
from .._core.dispatch import TensorLike, apply
from .._core.facade import Facade, plain
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.devices import choice
from .._hosts.errors import InputError

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


T = TypeVar("T", bound=Tensor | Facade)
Generator = random.Generator | None


def constant_(tensor: T, val: TensorLike) -> T:
    """Fills with `val`."""
    target = plain(tensor)
    with no_grad():
        apply("assign", target, apply("cast", val, on=target._engine, dtype=target.dtype))
    return tensor


def zeros_(tensor: T) -> T:
    """Fills with 0."""
    return constant_(tensor, 0)


def ones_(tensor: T) -> T:
    """Fills with 1."""
    return constant_(tensor, 1)


def eye_(tensor: T) -> T:
    """Fills a matrix with ones on its diagonal and zeros elsewhere."""
    target = plain(tensor)
    if target.ndim != 2:
        raise InputError(f"eye_: expected a matrix, got {list(target.shape)}")
    return constant_(tensor, apply("eye", on=target._engine, shape=target.shape, dtype="float32"))


def dirac_(tensor: T, groups: int = 1) -> T:
    """Fills a convolution's weight so that it copies as many channels as it can."""
    shape = plain(tensor).shape
    if len(shape) < 3 or shape[0] % groups:
        raise InputError(f"dirac_: {list(shape)} is no convolution's weight in {groups} groups")
    weight, outputs = np.zeros(shape, np.float32), shape[0] // groups
    centre = [taps // 2 for taps in shape[2:]]
    weight[:, :, *centre] = np.tile(np.eye(outputs, shape[1]), (groups, 1))
    return constant_(tensor, as_tensor(weight, plain(tensor)._engine))


def _noise(op: str, tensor: Tensor | Facade, generator: Generator) -> Tensor:
    like = plain(tensor)
    dtype = "float64" if like.dtype.name in ("float64", "complex128") else "float32"

    def part() -> Tensor:
        seed = (generator or random.default_generator())._next_seed()
        return apply(op, on=like._engine, shape=like.shape, dtype=dtype, seed=seed)

    return apply("complex", part(), part()) if like.dtype.kind == "c" else part()


def uniform_(tensor: T, a: float = 0.0, b: float = 1.0, generator: Generator = None) -> T:
    """Fills with numbers drawn evenly from `a` to `b`: both parts, if they are complex."""
    noise = _noise("random_uniform", tensor, generator)
    return constant_(tensor, noise * (b - a) + (complex(a, a) if noise.dtype.kind == "c" else a))


def normal_(tensor: T, mean: float = 0.0, std: float = 1.0, generator: Generator = None) -> T:
    """Fills with numbers drawn from a normal distribution."""
    noise = _noise("random_normal", tensor, generator)
    return constant_(tensor, noise * (std / 2**0.5 if noise.dtype.kind == "c" else std) + mean)


def trunc_normal_(
    tensor: T,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator = None,
) -> T:
    """Fills with numbers drawn from the part of a normal distribution between `a` and `b`."""
    low, high = (math.erf((end - mean) / (std * math.sqrt(2))) for end in (a, b))
    noise = _noise("random_uniform", tensor, generator).astype("float64")
    values = erfinv(noise * (high - low) + low) * (std * math.sqrt(2)) + mean
    return constant_(tensor, apply("clip", values, a, b))


def orthogonal_(tensor: T, gain: float = 1.0, generator: Generator = None) -> T:
    """Fills with `gain` times a random matrix whose rows, or else columns, are orthonormal."""
    shape = plain(tensor).shape
    if len(shape) < 2:
        raise InputError(f"orthogonal_: expected at least 2 axes, got {list(shape)}")
    noise = _noise("random_normal", tensor, generator).reshape(shape[0], math.prod(shape[1:]))
    is_wide = noise.shape[0] < noise.shape[1]
    q, r = qr(noise.T if is_wide else noise)
    # With the signs of the diagonal, every such matrix is equally likely.
    q = q * apply("sign", r.diagonal()) * gain
    return constant_(tensor, (q.T if is_wide else q).reshape(shape))


def _fans(tensor: Tensor | Facade) -> tuple[int, int]:
    weight = plain(tensor)
    if weight.ndim < 2:
        raise InputError(f"a weight of shape {list(weight.shape)} has no fan-in and fan-out")
    outputs, inputs, *kernel = weight.shape
    return inputs * math.prod(kernel) or 1, outputs * math.prod(kernel) or 1


def xavier_uniform_(tensor: T, gain: float = 1.0, generator: Generator = None) -> T:
    """`uniform_` with a variance of `2 * gain**2 / (fan_in + fan_out)`."""
    bound = gain * math.sqrt(6 / sum(_fans(tensor)))
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: T, gain: float = 1.0, generator: Generator = None) -> T:
    """`normal_` with a variance of `2 * gain**2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0, gain * math.sqrt(2 / sum(_fans(tensor))), generator)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """What to scale weights by, to make up for that activation. `param` is a leaky slope."""
    slope = 0.01 if param is None else param
    products = [f"{name}{rank}d" for name in ("conv", "conv_transpose") for rank in (1, 2, 3)]
    gains = dict.fromkeys(("linear", *products, "sigmoid"), 1.0)
    gains |= {"tanh": 5 / 3, "selu": 3 / 4, "relu": math.sqrt(2)}
    gains["leaky_relu"] = math.sqrt(2 / (1 + slope * slope))
    return gains[choice("nonlinearity", nonlinearity, gains)]


def _kaiming_deviation(weight: Tensor | Facade, slope: float, mode: str, activation: str) -> float:
    fan = _fans(weight)[choice("mode", mode, ("fan_in", "fan_out")) == "fan_out"]
    return calculate_gain(activation, slope) / math.sqrt(fan)


def kaiming_uniform_(
    tensor: T,
    a: float = 0.0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator = None,
) -> T:
    """`uniform_` with the variance that suits the activation, whose leaky slope is `a`."""
    bound = math.sqrt(3) * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: T,
    a: float = 0.0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator = None,
) -> T:
    """`normal_` with the variance that suits the activation, whose leaky slope is `a`."""
    return normal_(tensor, 0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)
