"""Finds the saved tensors whose memory was written after they were saved."""

from __future__ import annotations

import bisect
import threading
import weakref
from collections.abc import Callable, Sequence

from .._core.history import Link
from .._core.tensor import Tensor
from .._hosts import Engine

# Only nodes keep the log alive, so with no tape a write costs nothing.
_end: Callable[[], Link | None] = weakref.ref(Link())
_lock = threading.Lock()


def log_end() -> Link | None:
    global _end
    if (end := _end()) is not None:
        return end
    with _lock:
        end = _end() or Link()
        _end = weakref.ref(end)
    return end


def watching() -> bool:
    return _end() is not None


def note(destinations: Sequence[Tensor]) -> None:
    global _end
    if _end() is not None and destinations:
        write = (destinations[0]._engine, _spans(destinations))
        with _lock:
            if (end := _end()) is not None:
                _end = weakref.ref(end.append(write))


def _spans(tensors: Sequence[Tensor]) -> list[list[int]]:
    engine = tensors[0]._engine
    (spans,) = engine.run("memory_spans", *[tensor._handle for tensor in tensors])
    return engine.to_numpy(spans).tolist()  # type: ignore[no-any-return]


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether the two may have an element in common."""
    if a._engine is not b._engine:
        return False
    (a_start, a_end), (b_start, b_end) = _spans([a, b])
    return max(a_start, b_start) < min(a_end, b_end)


class Overwritten:
    """The memory written since a point of the log, which `backward` moves ever earlier."""

    def __init__(self) -> None:
        self._read: set[Link] = set()
        # For each engine, the sorted starts and ends of disjoint spans.
        self._bounds: dict[Engine, list[int]] = {}

    def rewind(self, link: Link) -> bool:
        """Takes in the writes since `link`, and tells whether any is known."""
        while link.next is not None and link not in self._read:
            self._read.add(link)
            engine, spans = link.write
            bounds = self._bounds.setdefault(engine, [])
            for start, end in spans:
                if start < end:
                    left, right = bisect.bisect_left(bounds, start), bisect.bisect(bounds, end)
                    bounds[left:right] = [start, end][left % 2 : 2 - right % 2]
            link = link.next
        return bool(self._bounds)

    def among(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        bounds = self._bounds.get(tensors[0]._engine, [])
        touched = []
        for tensor, (start, end) in zip(tensors, _spans(tensors), strict=True):
            place = bisect.bisect(bounds, start)
            if start < end and (place % 2 or place < bisect.bisect_left(bounds, end)):
                touched.append(tensor)
        return touched
