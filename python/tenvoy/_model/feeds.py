"""Matches what a user feeds a model with the inputs that it has."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from .._hosts import Engine
from .._hosts.errors import InputError, InputTypeError
from .narrow import narrowed
from .values import TensorInfo, converted

Feeds = Mapping[str, Any] | Sequence[Any]

_MAX_LISTED = 100


def listed(names: Iterable[str]) -> str:
    """For an error's message, which a model with a million names must not flood."""
    shown = list(islice(names, _MAX_LISTED + 1))
    return str(shown) if len(shown) <= _MAX_LISTED else f"{shown[:_MAX_LISTED]} and more"


def by_name(feeds: Feeds, inputs: Sequence[TensorInfo]) -> Mapping[str, Any]:
    """`feeds` as a mapping. A list has one value for each of `inputs`."""
    if isinstance(feeds, Mapping):
        return feeds
    names = [info.name for info in inputs]
    if not isinstance(feeds, list | tuple):
        kind = type(feeds).__name__
        raise InputTypeError(f"expected a dict or a list of the inputs {listed(names)}, got {kind}")
    if len(feeds) != len(names):
        raise InputError(f"the model has {len(names)} inputs, {listed(names)}, not {len(feeds)}")
    return dict(zip(names, feeds, strict=True))


def arguments(engine: Engine, named: Mapping[str, Any], inputs: Sequence[TensorInfo]) -> list[Any]:
    """A value for each of `inputs`, as `engine` takes it."""
    names = dict.fromkeys(info.name for info in inputs)
    if unknown := [name for name in named if name not in names]:
        raise InputError(f"the model has no input {unknown[0]!r}: its inputs are {listed(names)}")
    required = [info.name for info in inputs if info.containers[:1] != ("optional",)]
    if missing := [name for name in required if name not in named]:
        raise InputError(f"these inputs are missing: {listed(missing)}")
    return [argument(engine, named.get(info.name), info) for info in inputs]


def argument(engine: Engine, value: Any, info: TensorInfo) -> Any:
    value = converted(value, info)
    return value if info.dtype is None else narrowed(engine, value, info.dtype)
