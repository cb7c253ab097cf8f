"""Writes to several tensors at once: to all of them, or on any error to none."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ._autograd.mode import no_grad
from ._dispatch import TensorLike, apply_many
from ._errors import InputError, InputTypeError
from ._hosts import Engine
from ._tensor import Tensor
from ._transfer import as_tensor, from_bits, to_bits


class WeightStep(NamedTuple):
    """One weight's inputs to the `update` op."""

    weight: Tensor
    first_moment: Tensor | None
    second_moment: Tensor | None
    step: Tensor
    gradient: Tensor
    settings: Tensor


def update(
    copies: Iterable[tuple[Tensor, Any]],
    steps: Iterable[WeightStep] = (),
    enabled: Tensor | None = None,
) -> None:
    """Copies (destination, source) pairs and, unless `enabled` is false, steps the weights."""
    pairs, weights = list(itertools.chain(*copies)), list(itertools.chain(*steps))
    if pairs or weights:
        apply_many("update", *pairs, enabled, *weights, copies=len(pairs) // 2)


def moved_to(value: TensorLike, engine: Engine) -> Tensor:
    """The values, with no gradient, as a tensor of that engine."""
    if isinstance(value, Tensor) and value._engine is not engine:
        return from_bits(to_bits(value), value.dtype, engine)
    return as_tensor(value, engine)


def copy_all(caller: str, pairs: Mapping[str, tuple[Tensor, TensorLike]]) -> None:
    """Copies each named source into its destination, whose shape it must have."""
    copies = []
    with no_grad():
        for name, (destination, value) in pairs.items():
            source = moved_to(value, destination._engine)
            if source.shape != destination.shape:
                shapes = f"{list(destination.shape)}, not {list(source.shape)}"
                raise InputError(f"{caller}: {name} has shape {shapes}")
            if source.dtype.kind == "c" and destination.dtype.kind != "c":
                raise InputTypeError(f"{caller}: {name} is {destination.dtype}, not {source.dtype}")
            copies.append((destination, source))
    update(copies)


def clear_gradients(weights: Iterable[Tensor], set_to_none: bool) -> None:
    if set_to_none:
        for weight in weights:
            weight.grad = None
    else:
        update((weight.grad, 0) for weight in weights if weight.grad is not None)
