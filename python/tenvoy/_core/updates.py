"""Writes to tensors. One that has several destinations reaches all, or on any error none."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._hosts.errors import InputError, InputTypeError
from .dispatch import TensorLike, apply, apply_many
from .mode import no_grad
from .tensor import Tensor
from .transfer import check_fits, moved_to

_KIND_RANK = {"b": 0, "u": 1, "i": 1, "f": 2, "s": 2, "c": 3}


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


def copy_all(caller: str, pairs: Mapping[str, tuple[Tensor, TensorLike]]) -> None:
    """Copies each named source into its destination, whose shape it must have."""
    copies = []
    with no_grad():
        for name, (destination, value) in pairs.items():
            source = moved_to(value, destination._engine)
            check_fits(caller, name, destination, source)
            copies.append((destination, source))
    update(copies)


def store(name: str, out: Tensor, result: Tensor) -> Tensor:
    """Writes an op's result into `out`, which may be narrower but not of a lower kind."""
    if result.shape != out.shape:
        raise InputError(f"{name}: the result has shape {result.shape}, the output {out.shape}")
    if _KIND_RANK[result.dtype.kind] > _KIND_RANK[out.dtype.kind]:
        raise InputTypeError(f"{name}: cannot store a {result.dtype} result in {out.dtype}")
    if result.dtype is not out.dtype:
        result = apply("cast", result, dtype=out.dtype)
    apply("assign", out, result)
    return out


def clear_gradients(weights: Iterable[Tensor], set_to_none: bool) -> None:
    if set_to_none:
        for weight in weights:
            weight.grad = None
    else:
        update((weight.grad, 0) for weight in weights if weight.grad is not None)
