"""The engine as a WebAssembly module, in whichever WebAssembly engine this Python has."""

from __future__ import annotations

import sys
import threading
import time
from typing import Any

from numpy.typing import NDArray

from . import forking, idle, pages
from .engine import Engine, Handle
from .errors import (
    ENGINE_ERRORS,
    DeadlineError,
    InputTypeError,
    MemoryLimitError,
    ModelError,
    TenvoyError,
)
from .guest import PAGE, Export, Guest, wants_portable
from .records import Reply, Request, WasmHandle, reply_words

if sys.platform == "emscripten":
    from .pyodide import PyodideGuest as PlatformGuest
else:
    from .wasmtime import WasmtimeGuest as PlatformGuest

DEFAULT_MEMORY_LIMIT = 2 << 30
DEFAULT_TIMEOUT = 60.0
# The module's stack, data and reserve fit in the first; 32-bit addresses reach the second.
MIN_MEMORY, MAX_MEMORY = 2 << 20, (4 << 30) - PAGE
_LAST_ERROR = -len(ENGINE_ERRORS)
_MAX_MESSAGE = 1 << 16
# A sandbox that holds less than this has nothing worth giving back.
_WORTH_RETURNING = 4 << 20
_MAX_RANGE_WORDS = 1 << 13
_HANDLE_TYPES = frozenset({WasmHandle})


__all__ = ["PlatformGuest", "WasmEngine"]


class WasmEngine(Engine):
    device = "wasm"
    threads = 1
    can_shrink = pages.CAN_DISCARD

    def __init__(self, threads: int | None, memory_limit: float | None, timeout: float | None):
        limit = int(min(memory_limit or DEFAULT_MEMORY_LIMIT, MAX_MEMORY))
        if limit < MIN_MEMORY:
            raise MemoryLimitError(f"the sandbox needs a memory_limit of {MIN_MEMORY} or more")
        super().__init__(limit, timeout or DEFAULT_TIMEOUT)
        self._guest: Guest = PlatformGuest(limit // PAGE, self.timeout, threads)
        self.threads = self._guest.threads
        self._dead: list[int] = []
        self._lock = threading.Lock()
        self._exports_called = self._calls_at_rest = 0
        self._is_watched = not self.can_shrink
        forking.register(self)
        if wants_portable():
            self.op("engine_info", {"portable": True})

    def _invoke(self, export: Export, a: int = 0, b: int = 0, c: int = 0, d: int = 0) -> int:
        self._exports_called += 1
        if not self._is_watched:
            self._is_watched = True
            idle.watch(self)
        if self.deadline:
            self._guest.set_timeout(max(self.deadline - time.monotonic(), 1e-6))
        try:
            status = export(a, b, c, d)
        except self._guest.trap:
            raise self._recovered() from None
        if _LAST_ERROR <= status < 0:
            raise self._guest.interruption() or self._error(status)
        return status & 0xFFFFFFFF

    def _error(self, status: int) -> BaseException:
        kind = ENGINE_ERRORS[-status - 1]
        message = self._guest.reply()[:_MAX_MESSAGE].decode(errors="replace")
        if kind is MemoryLimitError:
            message += f"; the memory limit is {self.memory_limit} bytes"
        elif kind is DeadlineError:
            message += f"; the timeout is {self.timeout:g} s"
        return kind(message)

    def _recovered(self) -> BaseException:
        """The error for a trap, after which the instance goes on with all its handles."""
        guest, self.has_trapped = self._guest, True
        interruption = guest.interruption()
        try:
            status = guest.recover()
        except guest.trap:
            status = 0
        if _LAST_ERROR <= status < 0:
            return interruption or self._error(status)
        self._guest = wreck = _Wreck()
        return interruption or wreck.error()

    def _release_dead(self, keep: int = 0) -> None:
        dead = self._dead
        while len(dead) > keep:
            self._invoke(self._guest.release, *[dead.pop() for _ in range(min(4, len(dead)))])

    def _reserve(self, size: int) -> int:
        if self._dead:
            self._release_dead()
        if size > self.memory_limit:
            limit = self.memory_limit
            raise MemoryLimitError(f"{size} bytes of input pass the memory limit of {limit}")
        return self._invoke(self._guest.request, size)

    def _send(self, export: Export, op: int, request: Request) -> int:
        request.write(self._guest, self._reserve(request.lay_out()))
        return self._invoke(export, op, len(request.words))

    def prepare(self, name: str, attrs: bytes) -> Handle:
        encoded = name.encode()
        with self._lock:
            self._guest.write(self._reserve(len(encoded) + len(attrs)), encoded + attrs)
            return WasmHandle(self._invoke(self._guest.prepare, len(encoded)), self._dead)

    def apply(self, op: Handle, *inputs: Handle) -> list[Handle]:
        dead = self._dead
        with self._lock:
            # Most eager ops have one or two inputs, which need no request.
            if 0 < len(inputs) < 3 and type(inputs[0]) is type(inputs[-1]) is WasmHandle:
                if len(dead) > 1:
                    self._release_dead(keep=1)
                second = inputs[1].number if len(inputs) == 2 else 0
                freed = dead.pop() if dead else 0
                result = self._invoke(self._guest.apply, op.number, inputs[0].number, second, freed)
            elif len(inputs) < 4 and _HANDLE_TYPES.issuperset(map(type, inputs)):
                self._release_dead()
                result = self._invoke(self._guest.apply_few, op.number, *[x.number for x in inputs])
            else:
                result = self._send(self._guest.apply_many, op.number, Request(inputs))
            if result:
                return [WasmHandle(result, dead)]
            return Reply(self._guest, self.memory_limit, dead).values()

    def call(self, op: Handle, *inputs: Any) -> list[Any]:
        request = Request(inputs)
        with self._lock:
            deadline = self.next_deadline()
            self._send(self._guest.call, op.number, request)
            return Reply(self._guest, self.memory_limit, self._dead, deadline).values()

    def upload(self, array: NDArray[Any], dtype: int) -> Handle:
        request = Request()
        request.add_array(array, dtype)
        with self._lock:
            return WasmHandle(self._send(self._guest.apply_many, 0, request), self._dead)

    def describe(self, value: Handle) -> tuple[int, tuple[int, ...]]:
        with self._lock:
            self._invoke(self._guest.describe, value.number)
            words = reply_words(self._guest)
        if len(words) < 3:
            raise ModelError("the sandbox gave no description")
        return words[0], words[3:]

    def to_numpy(self, tensor: Handle) -> NDArray[Any]:
        with self._lock:
            if self._dead:
                self._release_dead()
            self._invoke(self._guest.contents, tensor.number)
            values = Reply(self._guest, self.memory_limit, self._dead).values()
        if len(values) != 1 or not hasattr(values[0], "dtype"):
            raise InputTypeError("expected a tensor")
        array: NDArray[Any] = values[0]
        return array

    def set_deadline(self, deadline: float) -> None:
        self.deadline = deadline

    def stop(self) -> None:
        self._guest.stop()

    def resume(self) -> None:
        self.deadline = None
        self._guest.set_timeout(self.timeout)
        self._guest.resume()

    def memory(self) -> tuple[int, int]:
        """The host measures these, so a module that was taken over cannot falsify them."""
        guest = self._guest
        return pages.resident(guest.base, size := guest.size()), size

    def return_memory(self) -> None:
        with self._lock:
            self._return_memory()

    def _return_memory(self) -> None:
        self._release_dead()
        guest = self._guest
        if not self.can_shrink or (end := guest.size()) < _WORTH_RETURNING:
            return
        self._invoke(guest.free_ranges)
        ranges = reply_words(guest, _MAX_RANGE_WORDS)
        for address, size in zip(ranges[::2], ranges[1::2], strict=False):
            if 0 <= address <= address + size <= end:
                pages.discard(guest.base + address, size)

    def activity(self) -> object:
        return self._exports_called

    def rest(self) -> bool:
        if not self._lock.acquire(blocking=False):
            return True
        try:
            calls = self._exports_called
            if self._dead or calls != self._calls_at_rest:
                self._return_memory()
            self._exports_called = self._calls_at_rest = calls
            # Dropping a tensor makes no call, so one that may hold large ones stays under watch.
            self._is_watched = self._may_drop_tensors() and self.memory()[0] > _WORTH_RETURNING
        except TenvoyError:
            self._is_watched = False
        finally:
            self._lock.release()
        return self._is_watched

    def _may_drop_tensors(self) -> bool:
        return self.keepers is None or bool(self.keepers) or bool(self._dead)

    def after_fork(self) -> None:
        self._is_watched = not self.can_shrink
        if self._lock.locked():
            self._guest = _Wreck("the process was forked during a call of this sandbox")
            self._lock, self.has_trapped = threading.Lock(), True

    def close(self) -> None:
        with self._lock:
            guest, self._guest = self._guest, _Wreck("the sandbox is closed")
            guest.close()


class _Wreck(Guest):
    """Stands in for an instance that has been closed, or could not recover from a trap."""

    base = 0

    def __init__(self, reason: str = "a trap has damaged the sandbox") -> None:
        self._reason = reason

    def error(self) -> ModelError:
        return ModelError(self._reason)

    def __getattr__(self, export: str) -> Any:
        raise self.error()

    def size(self) -> int:
        return 0

    def stop(self) -> None:
        """There is no call to stop, to resume or to time, and no memory to free."""

    resume = close = stop

    def set_timeout(self, seconds: float) -> None:
        self.stop()
