"""Keeps sandboxes whole across `fork`.

A child that is forked in the middle of a call inherits a half-changed instance. It can load a model
again, so `fork` waits only for the sandboxes that hold tensors, weights in training or states.
"""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable, Sized
from typing import Protocol

# How long `fork` holds up some sandboxes' calls in the hope that the others' will end.
_PATIENCE = 0.02


class Sandbox(Protocol):
    keepers: Sized | None
    _lock: threading.Lock

    def after_fork(self) -> None:
        """Called in the child, where `_lock` is still held only if a call was cut short."""


_sandboxes: weakref.WeakSet[Sandbox] = weakref.WeakSet()
_registry_lock = threading.Lock()
# The locks that each thread holds while it forks.
_forking = threading.local()


def register(sandbox: Sandbox) -> None:
    with _registry_lock:
        _sandboxes.add(sandbox)
        _hook_fork()


@functools.cache
def _hook_fork() -> None:
    """The latest hook runs first, so `fork` waits before it takes any lock that others need.

    Those are the lock on compiling, which is there by now, and that of asyncio's thread pools.
    """
    if hasattr(os, "register_at_fork"):
        import concurrent.futures.thread  # noqa: F401

        os.register_at_fork(before=_finish_calls, after_in_parent=_allow_calls)


def in_child(function: Callable[[], None]) -> None:
    """Has `function` called in each forked child, once the sandboxes there are in order."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


def _finish_calls() -> None:
    """While one sandbox is busy the rest are let go, so that nobody else waits for it too."""
    held: list[threading.Lock] = []
    _forking.held = held
    while True:
        _registry_lock.acquire()
        held.append(_registry_lock)
        needed = [each._lock for each in _sandboxes if each.keepers is None or each.keepers]
        for lock in needed:
            if lock not in held:
                if not lock.acquire(timeout=_PATIENCE):
                    break
                held.append(lock)
        else:
            return
        _allow_calls()
        lock.acquire()
        held.append(lock)


def _allow_calls() -> None:
    held = getattr(_forking, "held", [])
    while held:
        held.pop().release()


def _put_in_order() -> None:
    _allow_calls()
    for sandbox in _sandboxes:
        sandbox.after_fork()


in_child(_put_in_order)
