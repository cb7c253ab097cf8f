"""Finds and opens the engine of each device."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from contextvars import ContextVar
from typing import Any, Protocol

from .engine import Engine, Handle
from .errors import InputError, UnsupportedError
from .limits import checked_memory_limit, checked_threads, checked_timeout

__all__ = [
    "Engine",
    "Handle",
    "available_devices",
    "limit_shared_engine",
    "open_engine",
    "resolve_device",
    "shared_engine",
    "workplace",
]


@functools.cache
def available_devices() -> tuple[str, ...]:
    """The devices of this installation, the preferred one first."""
    native = sys.platform != "emscripten" and importlib.util.find_spec("tenvoy._native")
    return ("native", "wasm") if native else ("wasm",)


def resolve_device(device: str | None) -> str:
    """Every device runs on the CPU, so "cpu" means the default one, as `None` does."""
    source = "TENVOY_DEVICE" if device in (None, "cpu") else "device"
    if device is None or device == "cpu":
        device = os.environ.get("TENVOY_DEVICE") or available_devices()[0]
    if device not in ("native", "wasm"):
        raise InputError(f'{source} must be "native" or "wasm", not {device!r}')
    if device not in available_devices():
        raise UnsupportedError(f"device {device!r} is absent: this installation has only wasm")
    return device


def open_engine(
    device: str | None,
    *,
    threads: int | None = None,
    memory_limit: float | None = None,
    timeout: float | None = None,
) -> Engine:
    """A new engine with its own limits; `None` is the device's default, `math.inf` no limit."""
    limits = checked_threads(threads), checked_memory_limit(memory_limit), checked_timeout(timeout)
    if resolve_device(device) == "native":
        from .native import NativeEngine

        return NativeEngine(*limits)
    from .wasm import WasmEngine

    return WasmEngine(*limits)


class Workplace(Protocol):
    """A model's own engine, while the user's code runs on its tensors, as a Python loss does."""

    engine: Engine

    def borrow(self, x: Any) -> Any:
        """A copy in `engine` of a tensor from another one."""


workplace: ContextVar[Workplace | None] = ContextVar("workplace", default=None)
_shared: dict[str, Engine] = {}
# What was asked for, which an engine may have rounded down. Asking again changes nothing.
_eager_memory_limits: dict[str, float | None] = {}


def shared_engine(device: str | None) -> Engine:
    """The engine that holds a device's eager tensors."""
    if (place := workplace.get()) and device in (None, place.engine.device):
        return place.engine
    device = resolve_device(device)
    if device not in _shared:
        _shared.setdefault(device, open_engine(device, threads=_threads_from_environment()))
    return _shared[device]


def _threads_from_environment() -> int | None:
    threads = os.environ.get("TENVOY_THREADS")
    if threads and not threads.isdecimal():
        raise InputError(f"TENVOY_THREADS must be a whole number, not {threads!r}")
    return int(threads) if threads else None


def limit_shared_engine(
    device: str, threads: int | None, memory_limit: float | None, timeout: float | None
) -> None:
    """Opens the engine of a device's eager tensors with these limits, or changes its timeout."""
    threads, memory_limit = checked_threads(threads), checked_memory_limit(memory_limit)
    timeout = checked_timeout(timeout)
    if device not in _shared:
        count = threads or _threads_from_environment()
        opened = open_engine(device, threads=count, memory_limit=memory_limit, timeout=timeout)
        if _shared.setdefault(device, opened) is opened:
            _eager_memory_limits[device] = memory_limit
            return
    engine = _shared[device]
    fixed = {
        "threads": threads not in (None, engine.threads),
        "memory_limit": memory_limit
        not in (None, engine.memory_limit, _eager_memory_limits.get(device)),
        "timeout": device == "native" and timeout not in (None, engine.timeout),
    }
    for name, would_change in fixed.items():
        if would_change:
            raise InputError(
                f"the {name} of eager tensors on {device} must be set before the first one is "
                "made: restart Python, and set it first"
            )
    if timeout is not None:
        engine.timeout = timeout
        engine.resume()
