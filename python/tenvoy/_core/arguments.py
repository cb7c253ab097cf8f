"""What the public functions share: checks on their sizes and axes, and their naming."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex, TypeAlias, TypeVar

from .._hosts.errors import InputError, InputIndexError, InputTypeError
from .sizes import Size

Ints: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Function = TypeVar("Function", bound=Callable[..., Any])

# Past the end of any axis, and the most that the engine reads.
END = 2**63 - 1


def named(function: Function, name: str, doc: str) -> Function:
    """Gives a function that another has made its public name and its docstring."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def as_index(value: Any) -> int:
    """As `operator.index`, but the size of a dynamic axis stays symbolic."""
    if type(value) is Size and isinstance(value.example, int):
        return value.operand()  # type: ignore[no-any-return]
    return operator.index(value)


def integer(name: str, value: Any) -> int:
    try:
        return value if type(value) is int else as_index(value)
    except TypeError:
        raise InputTypeError(f"{name}: expected an integer, got {value!r}") from None


def position(name: str, value: Any) -> int:
    """An integer for which all that are past any axis mean the same."""
    if type(value) is int and -END <= value <= END:
        return value
    whole: Any = integer(name, value)
    return whole if type(whole) is Size else max(-END, min(whole, END))  # type: ignore[return-value]


def is_several(values: Any) -> bool:
    """A tensor with no axes is one value."""
    return isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0


def integers(name: str, values: Any) -> list[int]:
    """One integer counts as a list of one."""
    if type(values) is int:
        return [values]
    try:
        if type(values) in (tuple, list) or is_several(values):
            return [n if type(n) is int else as_index(n) for n in values]
        return [as_index(values)]
    except TypeError:
        raise InputTypeError(f"{name}: expected integers, got {values!r}") from None


def resolved_axis(name: str, axis: Any, rank: int) -> int:
    index = axis if type(axis) is int else integer(name, axis)
    if not -rank <= index < rank:
        raise InputIndexError(f"{name}: axis {index} is out of range for rank {rank}")
    return index % rank


def resolved_axes(name: str, axes: Any, rank: int) -> list[int]:
    resolved = [resolved_axis(name, axis, rank) for axis in integers(name, axes)]
    if len(set(resolved)) < len(resolved):
        raise InputError(f"{name}: axes {axes} name an axis twice")
    return resolved
