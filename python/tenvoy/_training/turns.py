"""Lets threads, signal handlers and forks meet a model only between its steps."""

from __future__ import annotations

import contextvars
import functools
import os
import queue
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

Result = TypeVar("Result")

# The signals by which terminals, timers and job schedulers ask a program to save its work.
_REQUESTS = [
    getattr(signal, name)
    for name in "SIGTERM SIGINT SIGHUP SIGQUIT SIGALRM SIGUSR1 SIGUSR2 SIGXCPU SIGBREAK".split()
    if hasattr(signal, name)
]


class Turns:
    """Runs one job at a time. A job may start others, as a loss that reads the weights does."""

    def __init__(self, device: str) -> None:
        self._in_sandbox = device == "wasm"
        self._lock = threading.RLock()
        self._holder: int | None = None
        # A fork waits here, so that a thread which steps in a loop cannot keep it waiting.
        self._gate = threading.RLock()
        with _registry_lock:
            _registry.add(self)
            _watch_forks(device)

    def run(self, job: Callable[[], Result]) -> Result:
        """Python runs a signal handler on the main thread, even in the middle of an engine's call.

        A sandbox cannot be entered twice, so a handler that saved the model would wait for ever.
        While the program has handlers, the main thread therefore gives its jobs to another one.
        """
        if self._in_sandbox and self._holder != threading.get_ident() and _handlers_may_run():
            return self._in_new_thread(job)
        return self._alone(job)

    def _in_new_thread(self, job: Callable[[], Result]) -> Result:
        """An executor will not do: a handler that interrupts its `submit` cannot call it again."""
        outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        is_wanted = True

        def work() -> None:
            try:
                outcome.put((self._alone(lambda: job() if is_wanted else None), None))
            except BaseException as error:
                outcome.put((None, error))

        try:
            threading.Thread(target=contextvars.copy_context().run, args=[work]).start()
            result, error = outcome.get()
        finally:
            # After Ctrl-C, a job that has begun finishes, and one that still waits is dropped.
            is_wanted = False
        if error is not None:
            raise error
        return cast(Result, result)

    def _alone(self, job: Callable[[], Result]) -> Result:
        thread = threading.get_ident()
        if self._holder != thread:
            with self._gate:
                pass
        with self._lock:
            outer = self._holder
            try:
                self._holder = thread
                return job()
            finally:
                self._holder = outer


def _handlers_may_run() -> bool:
    if sys.platform == "emscripten" or threading.current_thread() is not threading.main_thread():
        return False
    # Python starts no threads once it is exiting, as in an `atexit` function.
    return threading.main_thread().is_alive() and any(
        callable(handler) and handler is not signal.default_int_handler
        for handler in map(signal.getsignal, _REQUESTS)
    )


_registry: weakref.WeakSet[Turns] = weakref.WeakSet()
_registry_lock = threading.RLock()
_held_for_fork: list[Turns] = []


def _finish_jobs() -> None:
    _registry_lock.acquire()
    for turns in list(_registry):
        turns._gate.acquire()
        turns._lock.acquire()
        _held_for_fork.append(turns)


def _allow_jobs() -> None:
    while _held_for_fork:
        turns = _held_for_fork.pop()
        turns._lock.release()
        turns._gate.release()
    _registry_lock.release()


@functools.cache
def _watch_forks(device: str) -> None:
    """The last hook to be registered runs first, and jobs must end before a device's own hook."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_finish_jobs, after_in_parent=_allow_jobs, after_in_child=_allow_jobs
        )
