"""What the tape knows of a tensor."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from .mode import grad_enabled

if TYPE_CHECKING:
    from .._autograd.tape import Node
    from .._tracing.trace import Trace
    from .tensor import Tensor

current_trace: ContextVar[Trace | None] = ContextVar("current_trace", default=None)


_dropped: list[Any] = []
_dropping = threading.Lock()


def drop(held: list[Any]) -> None:
    """Empties `held` in a loop: freeing a chain by recursion overflows Pyodide's stack."""
    _dropped.extend(held)
    held.clear()
    if _dropping.acquire(blocking=False):
        try:
            while _dropped:
                _dropped.pop()
        finally:
            _dropping.release()


class Link:
    """The end of a log of writes. Readers hold their place, so what all have read is freed."""

    __slots__ = ("__weakref__", "family", "next", "write")

    def __init__(self, family: object = None) -> None:
        self.family = family or object()
        self.next: Link | None = None
        self.write: Any = None

    def __del__(self, drop: Any = drop) -> None:
        if self.next is not None:
            held, self.next = [self.next], None
            drop(held)

    def append(self, write: Any) -> Link:
        self.write = write
        self.next = Link(self.family)
        return self.next


# The functions that see a tensor's gradient, in the order of their registration.
Hooks = dict[object, Callable[["Tensor"], "Tensor | None"]]


class History:
    # A leaf collects its gradient; any other tensor that has one is an output of a node.
    leaf = False
    grad: Tensor | None = None
    hooks: Hooks | None = None
    node: Node | None = None
    output = 0
    # The tensor's place in the log of writes that it shares with its views.
    seen: Link | None = None
    # Gradients follow a write only among views with the same mark; `detach` gives a new one.
    detached: object = None
    # For a mirror, what it is a copy of; for a view of one, the mirror, which it keeps alive.
    origin: Tensor | None = None
    mirror: Tensor | None = None
    # The op that saved this tensor, if it was overwritten since.
    stale: str | None = None
    # The value that holds the tensor's contents in a trace.
    trace: object = None
    value = 0

    def needs_tape(self) -> bool:
        """Whether the tape must see an op that reads the tensor."""
        if (self.leaf or self.node) and grad_enabled.get():
            return True
        return bool(self.stale or (self.seen and self.seen.next))


def history_of(tensor: Tensor) -> History:
    history: History | None = tensor._autograd
    if history is None:
        history = tensor._autograd = History()
    return history


def share_memory(source: Tensor, views: list[Tensor]) -> None:
    """Makes `views` hear of writes through `source` and one another."""
    shared = history_of(source)
    if shared.seen is None:
        shared.seen = Link()
    for view in views:
        history = view._autograd = History()
        history.seen, history.detached = shared.seen, shared.detached
        if shared.origin is not None or shared.mirror is not None:
            history.mirror = source if shared.mirror is None else shared.mirror
