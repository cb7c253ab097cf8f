"""Lets a Python loss use tensors from outside, such as class weights, in the model's own engine."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Sequence

from .._core.history import current_trace
from .._core.tensor import Tensor
from .._core.transfer import moved_to
from .._hosts import Engine, workplace


class Borrower:
    """Learns which outside tensors a loss reads, so that a compiled step takes them as arguments.

    They are copied before each step, so a change to one is seen. They get no gradient.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._seen: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._lent: list[weakref.ref[Tensor]] = []
        # The copies that the running step was given, by the `id` of their originals.
        self._copies: dict[int, Tensor] = {}

    def arguments(self) -> tuple[list[Tensor], bool]:
        """Copies of the tensors that the loss is known to read, and whether that list is new."""
        seen = list(self._seen.values())
        is_new = list(map(id, seen)) != [id(reference()) for reference in self._lent]
        self._lent = list(map(weakref.ref, seen))
        return [moved_to(x, self.engine) for x in seen], is_new

    @contextlib.contextmanager
    def lending(self, copies: Sequence[Tensor] = ()) -> Iterator[None]:
        """Within this, new tensors are made in the model's engine, and others are copied there."""
        outer = self._copies, workplace.get()
        try:
            self._copies = {id(x()): copy for x, copy in zip(self._lent, copies, strict=False)}
            workplace.set(self)
            yield
        finally:
            self._copies = outer[0]
            workplace.set(outer[1])

    def borrow(self, x: Tensor) -> Tensor:
        # Only a step that can be replayed is known not to have changed `x` since it was copied.
        trace, known = current_trace.get(), id(x) in self._seen and id(x) in self._copies
        if known and trace is not None and trace.refusal is None:
            return self._copies[id(x)]
        self._seen[id(x)] = x
        return moved_to(x, self.engine)
