"""Fixes the shapes of a model's inputs, and works out those of its outputs."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._hosts.dtypes import as_dtype, numpy_dtype
from .._hosts.errors import InputError, InputTypeError
from .feeds import Feeds, by_name, listed
from .narrow import stand_in
from .values import Shape, TensorInfo


def resized_inputs(
    declared: list[TensorInfo], earlier: Mapping[str, Shape], shapes: Feeds
) -> tuple[dict[str, Shape], list[TensorInfo]]:
    """Every shape that is now fixed, by name, and the inputs with those shapes."""
    infos, resized = {info.name: info for info in declared}, dict(earlier)
    for name, shape in by_name(shapes, declared).items():
        if name not in infos or infos[name].containers:
            raise InputError(f"{name!r} is not one of the model's tensors, {listed(infos)}")
        resized[name] = _checked_shape(infos[name], shape)
    return resized, [
        dataclasses.replace(info, shape=resized.get(info.name, info.shape)) for info in declared
    ]


def _checked_shape(info: TensorInfo, shape: Sequence[int]) -> Shape:
    try:
        sizes = tuple(operator.index(size) for size in shape)
    except TypeError:
        raise InputTypeError(
            f"the shape of {info.name!r} must be integers, not {shape!r}"
        ) from None
    if min(sizes, default=0) < 0:
        raise InputError(f"the shape of {info.name!r} has a negative size: {sizes}")
    if info.shape is not None and len(sizes) != len(info.shape):
        raise InputError(f"input {info.name!r} has rank {len(info.shape)}, not {len(sizes)}")
    return sizes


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
