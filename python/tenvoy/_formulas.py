"""Compound elementwise formulas of TensorSharp and tensor-js. Each is one pass over memory."""

from __future__ import annotations

from ._dispatch import TensorLike
from ._elementwise import clip, fused
from ._tensor import Tensor

__all__ = [
    "add_mul_v", "add_multiply_scalar", "add_relu_d", "add_tanh", "addition", "bce", "bce_back",
    "clamp", "clip_backward", "clip_max", "clip_max_backward", "clip_min", "clip_min_backward",
    "frac", "lerp", "mul_mul_add", "normalize", "power_scalar", "sigmoid_d", "subtraction",
    "tanh_d", "tpow",
]  # fmt: skip


def add_tanh(x: TensorLike, y: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """tanh(x + y)."""
    steps = (("add", (0, 1)), ("tanh", (2,)))
    return fused(steps, x, y, out=out)


def add_mul_v(x: TensorLike, y: TensorLike, z: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """x + y * z."""
    steps = (("multiply", (1, 2)), ("add", (0, 3)))
    return fused(steps, x, y, z, out=out)


def mul_mul_add(
    x: TensorLike, y: TensorLike, z: TensorLike, w: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """x * y + z * w."""
    steps = (("multiply", (0, 1)), ("multiply", (2, 3)), ("add", (4, 5)))
    return fused(steps, x, y, z, w, out=out)


def lerp(
    start: TensorLike, end: TensorLike, weight: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """start + weight * (end - start). The weight may lie outside [0, 1]."""
    steps = (("subtract", (1, 0)), ("multiply", (2, 3)), ("add", (0, 4)))
    return fused(steps, start, end, weight, out=out)


def tpow(base: TensorLike, x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """base ** x."""
    steps = (("pow", (0, 1)),)
    return fused(steps, base, x, out=out)


def frac(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """x - trunc(x), which keeps the sign of x."""
    steps = (("trunc", (0,)), ("subtract", (0, 1)))
    return fused(steps, x, out=out)


def clamp(x: TensorLike, min: TensorLike, max: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`min` where x < min, else `max` where x > max, else x."""
    steps = (("less", (0, 1)), ("greater", (0, 2)), ("where", (4, 2, 0)), ("where", (3, 1, 5)))
    return fused(steps, x, min, max, out=out)


def sigmoid_d(output: TensorLike, grad: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The gradient through a sigmoid, from its output: output * (1 - output) * grad."""
    steps = (("subtract", (2, 0)), ("multiply", (0, 3)), ("multiply", (4, 1)))
    return fused(steps, output, grad, 1, out=out)


def tanh_d(output: TensorLike, grad: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The gradient through tanh, from its output: (1 - output**2) * grad."""
    steps = (("square", (0,)), ("subtract", (2, 3)), ("multiply", (4, 1)))
    return fused(steps, output, grad, 1, out=out)


def add_relu_d(
    total: TensorLike, x: TensorLike, grad: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """Adds the gradient through ReLU to `total`: total + grad where x > 0, else total."""
    steps = (("greater", (1, 3)), ("add", (0, 2)), ("where", (4, 5, 0)))
    return fused(steps, total, x, grad, 0, out=out)


def power_scalar(
    x: TensorLike, power: TensorLike, factor: TensorLike = 1, *, out: Tensor | None = None
) -> Tensor:
    """factor * x**power."""
    steps = (("pow", (0, 1)), ("multiply", (3, 2)))
    return fused(steps, x, power, factor, out=out)


def add_multiply_scalar(
    x: TensorLike, factor: TensorLike, add: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """x * factor + add."""
    steps = (("multiply", (0, 1)), ("add", (3, 2)))
    return fused(steps, x, factor, add, out=out)


def addition(
    x: TensorLike,
    y: TensorLike,
    alpha: TensorLike = 1,
    beta: TensorLike = 1,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """alpha * x + beta * y."""
    steps = (("multiply", (0, 2)), ("multiply", (1, 3)), ("add", (4, 5)))
    return fused(steps, x, y, alpha, beta, out=out)


def subtraction(
    x: TensorLike,
    y: TensorLike,
    alpha: TensorLike = 1,
    beta: TensorLike = 1,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """alpha * x - beta * y."""
    steps = (("multiply", (0, 2)), ("multiply", (1, 3)), ("subtract", (4, 5)))
    return fused(steps, x, y, alpha, beta, out=out)


def clip_backward(
    x: TensorLike, min: TensorLike, max: TensorLike, grad: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """The gradient through `clip`: 0 where its input x is outside the bounds, else grad."""
    steps = (("less", (0, 1)), ("greater", (0, 2)), ("logical_or", (5, 6)), ("where", (7, 4, 3)))
    return fused(steps, x, min, max, grad, 0, out=out)


def clip_min_backward(
    x: TensorLike, min: TensorLike, grad: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """The gradient through `clip_min`: 0 where x < min, else grad."""
    steps = (("less", (0, 1)), ("where", (4, 3, 2)))
    return fused(steps, x, min, grad, 0, out=out)


def clip_max_backward(
    x: TensorLike, max: TensorLike, grad: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """The gradient through `clip_max`: 0 where x > max, else grad."""
    steps = (("greater", (0, 1)), ("where", (4, 3, 2)))
    return fused(steps, x, max, grad, 0, out=out)


def bce(x: TensorLike, label: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """Binary cross-entropy of a probability: -log(x) where the label is 1, else -log(1 - x)."""
    steps = (
        ("equal", (1, 2)),
        ("subtract", (2, 0)),
        ("where", (3, 0, 4)),
        ("log", (5,)),
        ("negative", (6,)),
    )
    return fused(steps, x, label, 1, out=out)


def bce_back(x: TensorLike, label: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The derivative of `bce` in x: -1 / x where the label is 1, else 1 / (1 - x)."""
    steps = (
        ("equal", (1, 2)),
        ("negative", (0,)),
        ("subtract", (2, 0)),
        ("where", (3, 4, 5)),
        ("reciprocal", (6,)),
    )
    return fused(steps, x, label, 1, out=out)


def normalize(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    epsilon: TensorLike,
    scale: TensorLike,
    bias: TensorLike,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, from given statistics."""
    steps = (
        ("add", (2, 3)),
        ("sqrt", (6,)),
        ("divide", (4, 7)),
        ("subtract", (0, 1)),
        ("multiply", (9, 8)),
        ("add", (10, 5)),
    )
    return fused(steps, x, mean, variance, epsilon, scale, bias, out=out)


def clip_min(x: TensorLike, min: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """x, but at least `min`."""
    return clip(x, min=min, out=out)


def clip_max(x: TensorLike, max: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """x, but at most `max`."""
    return clip(x, max=max, out=out)
