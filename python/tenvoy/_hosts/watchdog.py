"""Keeps the deadlines of calls under wasmtime.

A call stops in one of two ways. The module reads a signal word between tiles of work, and returns
an error with its state whole. If it has not done so a little later, wasmtime's epoch check traps
it. One thread, alive only while calls are being made, sets the words and advances the epoch.
"""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Generator

TICK = 0.02
# From the deadline to the hard stop; and how long before that the allocator is closed, which is
# enough for a thread that lost its core in there to get out.
GRACE_TICKS = 8
_HALT_TICKS = 3
_LINGER_TICKS = 25

# The values of the signal word; wasm/src/control.rs says what each means.
ASK, QUIET, DEADLINE, INTERRUPT, HALT = range(5)


class NoThreadError(Exception):
    """The system refused the watchdog its thread, so the call has not begun."""


class Watch:
    """The call that one instance is making, if any."""

    __slots__ = (
        "clock",
        "epoch",
        "first_signal",
        "helpers",
        "interruption",
        "off_main",
        "seat",
        "signal",
        "started",
        "stopped",
        "ticks",
        "timeout",
        "unstoppable",
    )

    def __init__(self, timeout: float) -> None:
        self.stopped = False
        self.set_timeout(timeout)
        self.signal = memoryview(bytearray(4)).cast("I")
        self.clock = memoryview(bytearray(8)).cast("d")
        self.unstoppable = memoryview(bytearray(4)).cast("I")
        self.seat = memoryview(bytearray(4)).cast("I")
        # The seats whose helper threads are in the module. The epoch must advance to stop them.
        self.helpers: set[object] = set()
        # When the running call started, or 0.
        self.started = 0.0
        # The start of the last call that was found to be on a thread which gets no Ctrl-C.
        self.off_main = 0.0
        self.interruption: BaseException | None = None

    def set_timeout(self, timeout: float) -> None:
        self.timeout = timeout
        self.ticks = math.ceil(min(timeout / TICK, 2**48)) + GRACE_TICKS
        # A deadline that is nearer than the next tick has to be polled for.
        self.first_signal = QUIET if timeout > 2 * TICK else ASK
        # The epoch at which the running call started. This value has the next one enlist again.
        self.epoch = -1

    def as_import(self, action: Callable[[], None]) -> Callable[[object], int]:
        """An import of the module that calls `action`, and notes a Ctrl-C that arrives in it."""
        answers = self._answers(action)
        next(answers)
        return answers.send

    def _answers(self, action: Callable[[], None]) -> Generator[int, object, None]:
        """An import, as a generator.

        A signal handler raises as soon as Python code runs. In a function that is before any `try`,
        and ctypes would then return garbage; a generator resumes inside its `try`.
        """
        while True:
            try:
                while True:
                    yield 0
                    action()
            except GeneratorExit:
                return
            except BaseException as interruption:
                self.interruption = interruption
                self.signal[0] = INTERRUPT

    def answer_poll(self) -> None:
        self.clock[0] = time.perf_counter()
        if threading.current_thread() is not threading.main_thread():
            self.off_main = self.started
        # A write of weights must not start if the hard stop could land in the middle of it.
        left = self.started + self.timeout - time.monotonic() - self.unstoppable[0] / 1e9
        if self.stopped and self.signal[0] <= QUIET:
            self.signal[0] = INTERRUPT
        elif self.signal[0] <= QUIET:
            self.signal[0] = DEADLINE if left < 0 else ASK if left < 2 * TICK else QUIET


class Watchdog:
    def __init__(self, advance_epoch: Callable[[], None]) -> None:
        self.epoch = 0
        self._advance_epoch = advance_epoch
        self._forget_thread()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_thread)

    def _forget_thread(self) -> None:
        self._lock = threading.Lock()
        self._watches: set[Watch] = set()
        self._thread: threading.Thread | None = None
        # So that every watch enlists again.
        self.epoch += 1

    def enlist(self, watch: Watch, set_deadline: Callable[[int], None]) -> None:
        """To be called as a call starts, unless `watch.epoch` is the present one."""
        with self._lock:
            self._watches.add(watch)
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="tenvoy-watchdog", daemon=True)
                try:
                    thread.start()
                except RuntimeError as error:
                    message = f"there is no room for the thread that keeps deadlines: {error}"
                    raise NoThreadError(message) from None
                self._thread = thread
            set_deadline(watch.ticks)
            watch.epoch = self.epoch

    def _run(self) -> None:
        due = time.monotonic()
        while True:
            # Ticks keep to the clock, but those missed in a stall are not made up in a burst,
            # which would leave a call no time to stop by itself.
            now = time.monotonic()
            due = max(due + TICK, now + TICK / 2)
            time.sleep(due - now)
            with self._lock:
                self._tick()
                if not self._watches:
                    self._thread = None
                    return

    def _tick(self) -> None:
        self.epoch += 1
        self._advance_epoch()
        soon = time.monotonic() + 2 * TICK
        for watch in list(self._watches):
            # With no call between the test and the write, the GIL keeps the two together.
            age = self.epoch - watch.epoch
            if not watch.started:
                if age > _LINGER_TICKS and not watch.helpers:
                    self._watches.remove(watch)
            elif age >= watch.ticks - _HALT_TICKS and watch.started + watch.timeout < soon:
                watch.signal[0] = HALT
            elif watch.signal[0] == QUIET and (
                watch.stopped
                or watch.off_main != watch.started
                or watch.started + watch.timeout < soon
            ):
                watch.signal[0] = ASK
