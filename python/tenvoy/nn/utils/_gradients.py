"""Functions of all of a model's weights, or of their gradients, at once."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ..._array.elementwise import clip
from ..._core.dispatch import apply
from ..._core.facade import Facade, plain
from ..._core.mode import no_grad
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._core.updates import update
from ..._hosts.errors import InputError

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "vector_to_parameters"]


def _with_grads(parameters: Tensor | Iterable[Tensor]) -> list[tuple[Tensor, Tensor]]:
    listed = map(plain, [parameters] if isinstance(parameters, Tensor | Facade) else parameters)
    return [(weight, weight.grad) for weight in listed if weight.grad is not None]


def _power_sum(x: Tensor, power: float) -> Tensor:
    # Half precision would overflow.
    x = x.float() if x.dtype.itemsize == 2 else x
    squares = power == 2 and x.dtype.kind == "f"
    return apply("sum_square", x) if squares else apply("sum", abs(x) ** power)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`; gives the old norm."""
    pairs, norm_type = _with_grads(parameters), float(norm_type)
    if not pairs:
        return as_tensor(0.0).float()
    with no_grad():
        if norm_type == math.inf:
            norm = apply("max", apply("stack", *[apply("max", abs(g)) for _, g in pairs]))
        else:
            sums = [_power_sum(g, norm_type) for _, g in pairs]
            norm = apply("sum", apply("stack", *sums)) ** (1 / norm_type)
        if error_if_nonfinite and not math.isfinite(norm):
            raise InputError(f"clip_grad_norm_: the norm of the gradients is {norm}")
        factor = apply("minimum", max_norm / (norm + 1e-6), 1)
        for _, gradient in pairs:
            gradient *= factor
    return norm


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limits each element of the gradients to `[-clip_value, clip_value]`."""
    with no_grad():
        for _, gradient in _with_grads(parameters):
            clip(gradient, -clip_value, clip_value, out=gradient)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All their elements, one tensor after another."""
    return apply("concat", *[as_tensor(part).reshape(-1) for part in parameters], axis=0)


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copies back what `parameters_to_vector` gave."""
    weights = [*map(as_tensor, parameters)]
    with no_grad():
        parts = as_tensor(vec).split([weight.size for weight in weights])
        update((w, part.reshape(w.shape)) for w, part in zip(weights, parts, strict=True))
