"""Takes the tensors out of nested arguments and results, and puts them back."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from .._core.facade import Facade, plain
from .._core.tensor import Tensor

_TENSORS = (Tensor, Facade)
_BY_VALUE = frozenset({bool, int, float, complex, str, bytes, range, type(None)})


class Opaque:
    """Any other object, compared by identity."""

    __slots__ = ("held",)

    def __init__(self, held: Any) -> None:
        self.held = held

    def __hash__(self) -> int:
        return id(self.held)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Opaque) and other.held is self.held


def flatten(nest: Any, tensors: list[Any], others: list[Any]) -> Hashable:
    """The form of `nest`. Its tensors and arrays go to `tensors`, other objects to `others`."""
    kind: Any = type(nest)
    if kind is Tensor or issubclass(kind, np.ndarray):
        tensors.append(nest)
        return None
    if issubclass(kind, _TENSORS):
        tensors.append(plain(nest))
        attributes = getattr(nest, "__dict__", None)
        return kind, None, _opaque(attributes, others) if attributes else None
    if _is_sequence(kind):
        return kind, None, tuple([flatten(item, tensors, others) for item in nest])
    if kind in _BY_VALUE or issubclass(kind, (np.number, np.bool_)):
        # The text tells 1 from 1.0, and 0.0 from -0.0.
        return repr(nest), None, nest if nest == nest else Opaque(nest)
    if kind is dict:
        keys = [key if type(key) is str else flatten(key, tensors, others) for key in nest]
        return kind, tuple(keys), tuple([flatten(item, tensors, others) for item in nest.values()])
    return _opaque(nest, others)


def _is_sequence(kind: type) -> bool:
    return kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_fields"))


def _opaque(nest: Any, others: list[Any]) -> Hashable:
    others.append(nest)
    return "", None, Opaque(nest)


def flatten_result(nest: Any, tensors: list[Any], others: list[Any]) -> Hashable:
    """As `flatten`, and also through a dataclass."""
    if dataclasses.is_dataclass(nest) and not isinstance(nest, type):
        fields = {field.name: getattr(nest, field.name) for field in dataclasses.fields(nest)}
        parts = tuple(flatten(item, tensors, others) for item in fields.values())
        return type(nest), tuple(fields), parts
    return flatten(nest, tensors, others)


def rebuild(form: Any, tensors: Iterator[Any]) -> Any:
    if form is None:
        return next(tensors)
    kind, keys, parts = form
    if isinstance(kind, str):
        return parts.held if isinstance(parts, Opaque) else parts
    if issubclass(kind, _TENSORS):
        return kind._around(next(tensors)) if issubclass(kind, Facade) else next(tensors)
    if kind is dict:
        keys = [key if type(key) is str else rebuild(key, tensors) for key in keys]
        return dict(zip(keys, [rebuild(part, tensors) for part in parts], strict=True))
    items = [rebuild(part, tensors) for part in parts]
    if keys is not None:
        made = object.__new__(kind)
        for key, item in zip(keys, items, strict=True):
            object.__setattr__(made, key, item)
        return made
    return kind(items) if kind is tuple or kind is list else kind._make(items)


def with_tensors(nest: Any, convert: Callable[[Any], Tensor]) -> Any:
    """`nest` with each array converted. A container with none stays the caller's own."""
    kind: Any = type(nest)
    if issubclass(kind, np.ndarray):
        return convert(nest)
    if kind is not dict and not _is_sequence(kind):
        return nest
    old = list(nest.values() if kind is dict else nest)
    new = [with_tensors(item, convert) for item in old]
    if all(map(operator.is_, old, new)):
        return nest
    if kind is dict:
        return dict(zip(nest, new, strict=True))
    return kind(new) if kind is tuple or kind is list else kind._make(new)
