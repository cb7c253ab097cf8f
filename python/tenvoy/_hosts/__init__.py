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


def shared_engine(device: str | None) -> Engine:
    """The engine that holds a device's eager tensors."""
    if (place := workplace.get()) and device in (None, place.engine.device):
        return place.engine
    device = resolve_device(device)
    if device not in _shared:
        threads = os.environ.get("TENVOY_THREADS") if device == "native" else None
        if threads and not threads.isdecimal():
            raise InputError(f"TENVOY_THREADS must be a whole number, not {threads!r}")
        _shared.setdefault(device, open_engine(device, threads=int(threads) if threads else None))
    return _shared[device]
