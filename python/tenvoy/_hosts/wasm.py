"""The engine as a WebAssembly module. All that the module says is checked before use."""

from __future__ import annotations

import math
import struct
import sys
import threading
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._dtypes import BY_CODE, numpy_dtype
from .._errors import ENGINE_ERRORS, ModelError, UnsupportedError, from_engine
from .engine import Engine, Handle

DEFAULT_MEMORY_LIMIT = 2 << 30
DEFAULT_TIMEOUT = 60.0


class Guest(Protocol):
    """One instance of the module in a WebAssembly engine."""

    def call(self, export: str, a: int = 0, b: int = 0, c: int = 0, d: int = 0) -> int: ...

    def read(self, address: int, size: int) -> bytearray: ...

    def write(self, address: int, data: memoryview) -> None: ...


class WasmHandle:
    """Released with the next call, since a finalizer may run in the middle of one."""

    __slots__ = ("_dead", "number")

    def __init__(self, number: int, dead: list[int]) -> None:
        self.number = number
        self._dead = dead

    def __del__(self) -> None:
        self._dead.append(self.number)


class WasmEngine(Engine):
    device = "wasm"
    threads = 1

    def __init__(self, threads: int | None, memory_limit: int | None, timeout: float | None):
        super().__init__()
        if threads not in (None, 1):
            raise UnsupportedError(f"the wasm device has one thread, not {threads}")
        limits = (memory_limit or DEFAULT_MEMORY_LIMIT, timeout or DEFAULT_TIMEOUT)
        self._guest: Guest
        if sys.platform == "emscripten":
            from .pyodide import PyodideGuest

            self._guest = PyodideGuest(*limits)
        else:
            from .wasmtime import WasmtimeGuest

            self._guest = WasmtimeGuest(*limits)
        self._lock = threading.Lock()
        self._dead: list[int] = []

    def _call(self, export: str, *arguments: int) -> int:
        status = self._guest.call(export, *arguments)
        if -len(ENGINE_ERRORS) <= status < 0:
            raise from_engine(-status, self._reply().decode(errors="replace"))
        return status & 0xFFFFFFFF

    def _request(self, data: bytes) -> None:
        self._guest.write(self._call("request", len(data)), memoryview(data))

    def _reply(self) -> bytearray:
        address = self._guest.call("reply") & 0xFFFFFFFF
        return self._guest.read(address + 4, int.from_bytes(self._guest.read(address, 4), "little"))

    def _layout(self, export: str, number: int) -> tuple[int, int, tuple[int, ...]]:
        self._call(export, number)
        code, address, *shape = memoryview(self._reply()).cast("q")
        return code, address, tuple(shape)

    def _release_dead(self, keep: int = 0) -> None:
        dead = self._dead
        while len(dead) > keep:
            self._call("release", *[dead.pop() for _ in range(min(4, len(dead)))])

    def prepare(self, name: str, attrs: bytes) -> Handle:
        with self._lock:
            self._request(name.encode() + attrs)
            return WasmHandle(self._call("prepare", len(name.encode())), self._dead)

    def apply(self, op: Handle, *inputs: Handle | None) -> list[Handle]:
        numbers = [0 if value is None else value.number for value in inputs]
        dead = self._dead
        with self._lock:
            self._release_dead(keep=1)
            if 1 <= len(numbers) <= 2 and numbers[-1]:
                second = numbers[1] if len(numbers) == 2 else 0
                result = self._call(
                    "apply", op.number, numbers[0], second, dead.pop() if dead else 0
                )
            else:
                self._release_dead()
                self._request(struct.pack(f"<{len(numbers)}I", *numbers))
                result = self._call("apply_many", op.number)
            results = [result] if result else memoryview(self._reply()).cast("I")
            return [WasmHandle(number, dead) for number in results]

    def upload(self, array: NDArray[Any], dtype: int) -> Handle:
        elements = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        with self._lock:
            self._release_dead()
            self._request(struct.pack(f"<{array.ndim}q", *array.shape))
            handle = WasmHandle(self._call("allocate", dtype), self._dead)
            self._guest.write(self._layout("contents", handle.number)[1], elements.data)
            return handle

    def describe(self, value: Handle) -> tuple[int, tuple[int, ...]]:
        with self._lock:
            code, _, shape = self._layout("describe", value.number)
        return code, shape

    def to_numpy(self, tensor: Handle) -> NDArray[Any]:
        with self._lock:
            code, address, shape = self._layout("contents", tensor.number)
            if code not in BY_CODE or min(shape, default=0) < 0:
                raise ModelError("the sandbox described a tensor that cannot exist")
            data = self._guest.read(address, math.prod(shape) * BY_CODE[code].itemsize)
        return np.frombuffer(data, numpy_dtype(BY_CODE[code])).reshape(shape)
