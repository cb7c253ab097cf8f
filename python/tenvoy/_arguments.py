"""Checks on the sizes and axes that functions are given."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

from ._errors import InputError, InputIndexError, InputTypeError

Ints: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

# Past the end of any axis, and the most that the engine reads.
END = 2**63 - 1


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise InputTypeError(f"{name}: expected an integer, got {value!r}") from None


def position(name: str, value: Any) -> int:
    """An integer for which all that are past any axis mean the same."""
    return max(-END, min(integer(name, value), END))


def integers(name: str, values: Any) -> list[int]:
    """One integer counts as a list of one."""
    try:
        several = isinstance(values, tuple | list) or (
            isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0
        )
        return list(map(operator.index, values)) if several else [operator.index(values)]
    except TypeError:
        raise InputTypeError(f"{name}: expected integers, got {values!r}") from None


def resolved_axis(name: str, axis: Any, rank: int) -> int:
    index = integer(name, axis)
    if not -rank <= index < rank:
        raise InputIndexError(f"{name}: axis {index} is out of range for rank {rank}")
    return index % rank


def resolved_axes(name: str, axes: Any, rank: int) -> list[int]:
    resolved = [resolved_axis(name, axis, rank) for axis in integers(name, axes)]
    if len(set(resolved)) < len(resolved):
        raise InputError(f"{name}: axes {axes} name an axis twice")
    return resolved
