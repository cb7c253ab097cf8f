"""An engine with a model in it, and a call's claim to one."""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._hosts import Engine, Handle
from .._hosts.limits import checked_timeout
from .program import Program

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


class Pin:
    """Keeps a model's handles usable: while this lives, their engine is not replaced."""

    def __init__(self, program: Program) -> None:
        self.program = program


class Turn:
    """One call, from asking for a lane until giving it back.

    `timeout` counts from now, and takes the place of the model's. With `pin`, only a lane that
    knows that pin's handles will do.
    """

    # These are the class's until they change, since most calls are too short to pay for more.
    timeout: float | None = None
    deadline: float | None = None
    pin: Pin | None = None
    lane: Lane | None = None
    started = 0.0
    #: Why the call was stopped from outside, if it was.
    error: Exception | None = None
    #: Called when a waiting turn gets a lane or an error.
    wake: Callable[[], object] | None = None
    is_over = False

    def __init__(self, timeout: float | None = None, pin: Pin | None = None) -> None:
        if timeout is not None:
            self.timeout = checked_timeout(timeout)
            self.deadline = time.monotonic() + float(timeout)
        if pin is not None:
            self.pin = pin

    def time_left(self) -> float | None:
        """`None` if there is no end to it, or none that a timer can hold."""
        left = (self.deadline or math.inf) - time.monotonic()
        return max(left, 0.0) if left < 1e9 else None


class Lane:
    """An engine that one call at a time has to itself, so that it alone is timed or stopped."""

    def __init__(self, engine: Engine, program: Program) -> None:
        self.engine, self.program = engine, program
        self.turn: Turn | None = None
        self.pins: weakref.WeakSet[Pin] = weakref.WeakSet()
        engine.keepers = self.pins
        self.loaded_size = engine.memory()[0]
        #: The op that runs the model, after the sizes of inputs that it was prepared for.
        self.runner: tuple[object, Handle] = (None, None)
        #: The thread for calls that have none of their own.
        self.worker: ThreadPoolExecutor | None = None

    @property
    def handle(self) -> Handle:
        return self.program.handle

    def pin(self) -> Pin:
        self.pins.add(pin := Pin(self.program))
        return pin

    def suits(self, turn: Turn) -> bool:
        return turn.pin is None or turn.pin.program is self.program

    def submit(self, work: Callable[[], None]) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.worker = self.worker or ThreadPoolExecutor(1, "tenvoy-lane")
        self.worker.submit(work)

    def dismiss_worker(self) -> None:
        if worker := self.worker:
            self.worker = None
            worker.shutdown(wait=False, cancel_futures=True)
