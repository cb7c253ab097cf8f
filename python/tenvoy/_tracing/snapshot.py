"""Places in Python's memory, with what they held, and a quick test of whether they still do."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from .._core.history import History, history_of
from .._core.tensor import Tensor

# Comparing this many bytes of an array takes about as long as checking one place.
BYTES_PER_PLACE = 256

_MISSING = object()
_NUMBERS = frozenset({bool, int, float, complex, str, bytes})


class Snapshot:
    """Each method that adds a place gives what it holds now. `take` ends the list."""

    def __init__(self) -> None:
        self.buffers: list[Any] = []
        # The work of one check, in places.
        self.cost = 0
        self._collections: list[Iterable[Any]] = []
        self._owners: list[Any] = []
        self._attributes: list[str] = []
        self._scopes: list[dict[str, Any]] = []
        self._variables: list[str] = []
        self._tensors: list[tuple[Tensor, History]] = []
        self._readers: list[Callable[[], Any]] = []

    def attribute(self, owner: Any, name: str) -> Any:
        self._owners.append(owner)
        self._attributes.append(name)
        self.cost += 1
        return getattr(owner, name, None)

    def variable(self, scope: dict[str, Any], name: str) -> Any:
        self._scopes.append(scope)
        self._variables.append(name)
        self.cost += 1
        return dict.get(scope, name)

    def collection(self, items: Collection[Any]) -> Collection[Any]:
        # The marker keeps an item that moves to the next collection from going unseen.
        self._collections += (items, (_MISSING,))
        self.cost += len(items) + 1
        return items

    def result(self, reader: Callable[[], Any]) -> Any:
        self._readers.append(reader)
        self.cost += 1
        return reader()

    def tensor(self, tensor: Tensor) -> None:
        self._tensors.append((tensor, history_of(tensor)))
        self.cost += 2

    def buffer(self, buffer: Any) -> None:
        self.buffers.append(buffer)
        self.cost += 16 + np.asarray(buffer).nbytes // BYTES_PER_PLACE

    def take(self) -> None:
        self._saved, self._contents = self._read(), list(map(_contents, self.buffers))
        self._tensor_states = self._read_tensors()

    def _read_tensors(self) -> list[Any]:
        """A tensor gets another history only with another handle, as in `Module.to`."""
        return [(x._handle, past.node, past.leaf, not past.hooks) for x, past in self._tensors]

    def _read(self) -> list[Any]:
        missing = itertools.repeat(_MISSING)
        return [
            *itertools.chain.from_iterable(self._collections),
            *map(getattr, self._owners, self._attributes, missing),
            *map(dict.get, self._scopes, self._variables, missing),
            *map(operator.call, self._readers),
        ]

    def holds(self) -> bool:
        if self._read_tensors() != self._tensor_states:
            return False
        now, saved = self._read(), self._saved
        if len(now) != len(saved):
            return False
        if not all(map(operator.is_, now, saved)):
            others = itertools.compress(
                zip(now, saved, strict=True), map(operator.is_not, now, saved)
            )
            if not all(itertools.starmap(is_same, others)):
                return False
        return not self.buffers or list(map(_contents, self.buffers)) == self._contents


def _contents(buffer: Any) -> tuple[Any, ...]:
    view = np.asarray(buffer)
    return view.shape, view.dtype, view.tobytes()


def is_same(a: Any, b: Any) -> bool:
    """Whether two objects are one, or are numbers, texts or tuples that nothing tells apart."""
    kind = type(a)
    if a is b or kind is not type(b):
        return a is b
    if kind is tuple:
        return len(a) == len(b) and all(map(is_same, a, b))
    # The text tells 0.0 from -0.0.
    return (kind in _NUMBERS or issubclass(kind, np.number)) and repr(a) == repr(b)
