"""Takes the tensors out of nested arguments and results, and puts them back."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from .._core.tensor import Tensor

_BY_VALUE = (bool, int, float, complex, str, bytes, type(None), np.generic)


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
    if isinstance(nest, Tensor | np.ndarray):
        tensors.append(nest)
        return None
    if kind is tuple or kind is list or (isinstance(nest, tuple) and hasattr(nest, "_fields")):
        return kind, None, tuple([flatten(item, tensors, others) for item in nest])
    if isinstance(nest, _BY_VALUE):
        # The text tells 1 from 1.0, and 0.0 from -0.0.
        return repr(nest), None, nest if nest == nest else Opaque(nest)
    if kind is dict:
        return kind, tuple(nest), tuple([flatten(item, tensors, others) for item in nest.values()])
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
    items = [rebuild(part, tensors) for part in parts]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    if keys is not None:
        made = object.__new__(kind)
        for key, item in zip(keys, items, strict=True):
            object.__setattr__(made, key, item)
        return made
    return kind(items) if kind is tuple or kind is list else kind._make(items)
