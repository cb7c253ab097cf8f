"""Works out the shapes of a model's outputs after its inputs are resized."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from .._hosts.dtypes import as_dtype, numpy_dtype
from .._hosts.errors import InputError
from .narrow import stand_in
from .values import Shape, TensorInfo


def resized_outputs(
    declared: list[TensorInfo],
    inputs: list[TensorInfo],
    outputs: list[TensorInfo],
    run: Callable[..., list[Any]],
) -> list[TensorInfo]:
    """Raises if the model cannot run on inputs of these shapes."""
    symbols: dict[Any, Any] = {
        old: new
        for before, after in zip(declared, inputs, strict=True)
        for old, new in zip(before.shape or (), after.shape or (), strict=False)
        if isinstance(old, str) and isinstance(new, int)
    }

    def bound(info: TensorInfo) -> TensorInfo:
        shape = info.shape and tuple(symbols.get(size, size) for size in info.shape)
        return dataclasses.replace(info, shape=shape)

    inputs = [bound(info) for info in inputs]
    if any(info.byte_size is None for info in inputs):
        return [bound(info) for info in outputs]
    first = run(*(_filled(info, 0) for info in inputs))
    # A second trial shows the sizes that depend on the inputs' values.
    try:
        second = run(*(_filled(info, 1) for info in inputs))
    except InputError:
        second = first
    return [
        info if info.containers else dataclasses.replace(info, shape=_common(a.shape, b.shape))
        for info, a, b in zip(outputs, first, second, strict=True)
    ]


def _filled(info: TensorInfo, value: int) -> Any:
    """A view of one element, so that a shape past the memory limit costs the host nothing."""
    shape: Any = info.shape
    dtype = numpy_dtype(stand_in(as_dtype(info.dtype)))
    try:
        return np.broadcast_to(np.array(value, dtype), shape)
    except ValueError:
        raise InputError(f"the shape {shape} of {info.name!r} is too large") from None


def _common(a: Shape, b: Shape) -> Shape | None:
    if len(a) != len(b):
        return None
    return tuple(size if size == other else None for size, other in zip(a, b, strict=True))
