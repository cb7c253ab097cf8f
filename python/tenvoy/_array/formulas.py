"""Compound elementwise formulas of TensorSharp and tensor-js. Each is one pass over memory."""

from __future__ import annotations

from .._core.dispatch import TensorLike
from .._core.fusion import fused
from .._core.tensor import Tensor
from .elementwise import clip

__all__ = [
    "add_mul_v", "add_multiply_scalar", "add_relu_d", "add_tanh", "addition", "bce", "bce_back",
    "clamp", "clip_backward", "clip_max", "clip_max_backward", "clip_min", "clip_min_backward",
    "frac", "lerp", "mul_mul_add", "normalize", "power_scalar", "sigmoid_d", "subtraction",
    "tanh_d", "tpow",
]  # fmt: skip


def add_tanh(x: TensorLike, y: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """tanh(x + y)."""
    return fused(lambda x, y: (x + y).tanh(), x, y, out=out)


def add_mul_v(x: TensorLike, y: TensorLike, z: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """x + y * z."""
    return fused(lambda x, y, z: x + y * z, x, y, z, out=out)


def mul_mul_add(
    x: TensorLike, y: TensorLike, z: TensorLike, w: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """x * y + z * w."""
    return fused(lambda x, y, z, w: x * y + z * w, x, y, z, w, out=out)


def lerp(
    start: TensorLike, end: TensorLike, weight: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """start + weight * (end - start). The weight may lie outside [0, 1]."""
    return fused(lambda a, b, t: a + t * (b - a), start, end, weight, out=out)


def tpow(base: TensorLike, x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """base ** x."""
    return fused(lambda base, x: base**x, base, x, out=out)


def frac(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """x - trunc(x), which keeps the sign of x."""
    return fused(lambda x: x - x.trunc(), x, out=out)


def clamp(x: TensorLike, min: TensorLike, max: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`min` where x < min, else `max` where x > max, else x."""
    if isinstance(min, int | float) and isinstance(max, int | float) and min <= max:
        return clip(x, min, max, out=out)
    return fused(
        lambda x, low, high: (x < low).where(low, (x > high).where(high, x)), x, min, max, out=out
    )


def sigmoid_d(output: TensorLike, grad: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The gradient through a sigmoid, from its output: output * (1 - output) * grad."""
    return fused(lambda y, g: y * (1 - y) * g, output, grad, out=out)


def tanh_d(output: TensorLike, grad: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The gradient through tanh, from its output: (1 - output**2) * grad."""
    return fused(lambda y, g: (1 - y.square()) * g, output, grad, out=out)


def add_relu_d(
    total: TensorLike, x: TensorLike, grad: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """Adds the gradient through ReLU to `total`: total + grad where x > 0, else total."""
    return fused(lambda t, x, g: (x > 0).where(t + g, t), total, x, grad, out=out)


def power_scalar(
    x: TensorLike, power: TensorLike, factor: TensorLike = 1, *, out: Tensor | None = None
) -> Tensor:
    """factor * x**power."""
    return fused(lambda x, p, c: x**p * c, x, power, factor, out=out)


def add_multiply_scalar(
    x: TensorLike, factor: TensorLike, add: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """x * factor + add."""
    return fused(lambda x, a, b: x * a + b, x, factor, add, out=out)


def addition(
    x: TensorLike,
    y: TensorLike,
    alpha: TensorLike = 1,
    beta: TensorLike = 1,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """alpha * x + beta * y."""
    return fused(lambda x, y, a, b: x * a + y * b, x, y, alpha, beta, out=out)


def subtraction(
    x: TensorLike,
    y: TensorLike,
    alpha: TensorLike = 1,
    beta: TensorLike = 1,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """alpha * x - beta * y."""
    return fused(lambda x, y, a, b: x * a - y * b, x, y, alpha, beta, out=out)


def clip_backward(
    x: TensorLike, min: TensorLike, max: TensorLike, grad: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """The gradient through `clip`: 0 where its input x is outside the bounds, else grad."""
    return fused(
        lambda x, low, high, g: (x < low).logical_or(x > high).where(0, g),
        x,
        min,
        max,
        grad,
        out=out,
    )


def clip_min_backward(
    x: TensorLike, min: TensorLike, grad: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """The gradient through `clip_min`: 0 where x < min, else grad."""
    return fused(lambda x, low, g: (x < low).where(0, g), x, min, grad, out=out)


def clip_max_backward(
    x: TensorLike, max: TensorLike, grad: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """The gradient through `clip_max`: 0 where x > max, else grad."""
    return fused(lambda x, high, g: (x > high).where(0, g), x, max, grad, out=out)


def bce(x: TensorLike, label: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """Binary cross-entropy of a probability: -log(x) where the label is 1, else -log(1 - x)."""
    return fused(lambda x, y: y.equal(1).where(x, 1 - x).log().negative(), x, label, out=out)


def bce_back(x: TensorLike, label: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The derivative of `bce` in x: -1 / x where the label is 1, else 1 / (1 - x)."""
    return fused(lambda x, y: y.equal(1).where(x.negative(), 1 - x).reciprocal(), x, label, out=out)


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
    return fused(
        lambda x, m, v, e, s, b: (x - m) * (s / (v + e).sqrt()) + b,
        x,
        mean,
        variance,
        epsilon,
        scale,
        bias,
        out=out,
    )


def clip_min(x: TensorLike, min: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """x, but at least `min`."""
    return clip(x, min=min, out=out)


def clip_max(x: TensorLike, max: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """x, but at most `max`."""
    return clip(x, max=max, out=out)
