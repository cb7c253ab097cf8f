"""The native engine on threads of its own, which may be pinned or have another priority."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from .._native import use_own_workers
from .engine import Handle
from .errors import UnsupportedError
from .native import NativeEngine


class Placement(NamedTuple):
    cores: frozenset[int] | None
    # Added to the process's own.
    niceness: int
    spin_microseconds: int | None


def _settle(placement: Placement) -> None:
    """On Linux these calls affect one thread, and the threads that it then starts."""
    if (placement.cores or placement.niceness) and sys.platform != "linux":
        raise UnsupportedError(f"{sys.platform} has no affinity or priority for single threads")
    try:
        if placement.cores:
            os.sched_setaffinity(0, placement.cores)
        if placement.niceness:
            os.nice(placement.niceness)
    except OSError as error:
        raise UnsupportedError(f"the system refuses that priority or affinity: {error}") from None
    use_own_workers(placement.spin_microseconds)


class PlacedEngine(NativeEngine):
    """Calls wait for a thread of the engine's, since a lowered priority cannot be raised again."""

    # Calls that ran at once would take more threads than the placement gives.
    runs_calls_at_once = False

    def place(self, placement: Placement) -> PlacedEngine:
        self._placement, self._process = placement, os.getpid()
        self._executor = ThreadPoolExecutor(1, "tenvoy")
        self._executor.submit(_settle, placement).result()
        return self

    def sibling(self) -> PlacedEngine:
        return super().sibling().place(self._placement)

    def close(self) -> None:
        self._executor.shutdown(wait=False)

    def _on_own_thread(self, method: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
        # A forked child has none of the threads.
        if self._process != os.getpid():
            self.place(self._placement)
        call = self._executor.submit(method, *arguments)
        try:
            return call.result()
        finally:
            # Ctrl-C reaches only the thread that waits.
            if not (call.cancel() or call.done()):
                self.set_stopped(True)
                wait([call])
                self.set_stopped(False)

    def apply(self, op: Handle, *inputs: Handle | None) -> list[Handle]:
        return self._on_own_thread(super().apply, op, *inputs)

    def evaluate(self, name: str, attrs: dict[str, Any], inputs: list[Any], /) -> list[Handle]:
        return self._on_own_thread(super().evaluate, name, attrs, inputs)

    def call(self, op: Handle, *inputs: Any) -> list[Any]:
        return self._on_own_thread(super().call, op, *inputs)
