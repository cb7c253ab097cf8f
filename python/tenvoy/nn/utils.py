"""Gradient clipping."""

from __future__ import annotations

import math
from collections.abc import Iterable

from .._array.elementwise import clip
from .._core.dispatch import apply
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._core.transfer import as_tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _with_grads(parameters: Tensor | Iterable[Tensor]) -> list[tuple[Tensor, Tensor]]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [(weight, weight.grad) for weight in listed if weight.grad is not None]


def _power_sum(x: Tensor, power: float) -> Tensor:
    # Half precision would overflow.
    x = x.float() if x.dtype.itemsize == 2 else x
    squares = power == 2 and x.dtype.kind == "f"
    return apply("sum_square", x) if squares else apply("sum", abs(x) ** power)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`; gives the old norm."""
    pairs = _with_grads(parameters)
    if not pairs:
        return as_tensor(0.0)
    with no_grad():
        if norm_type == math.inf:
            norm = apply("max", apply("stack", *[apply("max", abs(g)) for _, g in pairs]))
        else:
            sums = [_power_sum(g, norm_type) for _, g in pairs]
            norm = apply("sum", apply("stack", *sums)) ** (1 / norm_type)
        factor = apply("minimum", max_norm / (norm + 1e-6), 1)
        for _, gradient in pairs:
            gradient *= factor
    return norm


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limits each element of the gradients to `[-clip_value, clip_value]`."""
    with no_grad():
        for _, gradient in _with_grads(parameters):
            clip(gradient, -clip_value, clip_value, out=gradient)
