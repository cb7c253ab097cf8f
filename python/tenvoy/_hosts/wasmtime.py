"""Runs the module in wasmtime."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import struct
import time
from time import monotonic
from typing import Any

import numpy as np
import wasmtime
from wasmtime import _ffi as ffi

from .errors import DeadlineError, MemoryLimitError
from .guest import EXPORTS, Export, Guest, outside_memory
from .wasmtime_helpers import Crew
from .wasmtime_instance import (
    ARGUMENTS,
    Import,
    SharedMemory,
    Store,
    call_unchecked,
    compiled,
    discard,
    instantiate,
    watchdog,
)
from .watchdog import HALT, NoThreadError, Watch

_REPLY = struct.Struct("<4xII")
_CONTROL_SIZE = 32


class TrapError(Exception):
    """The module has trapped."""


class WasmtimeGuest(Guest):
    trap = TrapError

    def __init__(self, pages: int, timeout: float, threads: int | None = None) -> None:
        self.threads = threads = threads or 1
        code = compiled(shared=threads > 1)
        self._store = store = Store(code.engine)
        store.set_epoch_deadline(2**48)
        self._watch = watch = Watch(timeout)
        self._crew: Crew | None = None
        # The module cannot grow a memory past the maximum that its host gave it.
        kind = wasmtime.MemoryType(wasmtime.Limits(code.pages, pages), shared=threads > 1)
        try:
            if threads > 1:
                shared = SharedMemory(code.engine, kind)
                self._crew = Crew(code, shared, watch, threads - 1)
                memory: Any = shared
                self._size, start = shared.data_len, shared.data_ptr()
            else:
                memory = wasmtime.Memory(store, kind)
                self._size, start = (
                    functools.partial(memory.data_len, store),
                    memory.data_ptr(store),
                )
            self._imports = _imports(watch, self._crew)
            exports = instantiate(store, code, memory, self._imports)
        except wasmtime.WasmtimeError as error:
            raise MemoryLimitError(f"there is no room for a sandbox: {error}") from None
        self.base = ctypes.addressof(start.contents)
        self._map_memory()
        self._stack_pointer = exports["__stack_pointer"]
        self._stack_top = self._stack_pointer.value(store)
        self._control = control = exports["start"](store, pages, code.kernels, threads)
        self._check(control, _CONTROL_SIZE)
        watch.signal = self._bytes[control : control + 4].cast("I")
        watch.clock = self._bytes[control + 16 : control + 24].cast("d")
        watch.unstoppable = self._bytes[control + 24 : control + 28].cast("I")
        watch.seat = self._bytes[control + 28 : control + 32].cast("I")
        self._recover = _fast_call(store, exports["recover"], watch)
        for name in EXPORTS:
            setattr(self, name, _fast_call(store, exports[name], watch))

    @staticmethod
    def describe_threads() -> str:
        return "wasmtime, on one thread unless it is given threads=n"

    def _map_memory(self) -> None:
        elements = (ctypes.c_uint8 * self._size()).from_address(self.base)
        self._array = np.frombuffer(memoryview(elements), np.uint8)
        self._bytes = self._array.data

    def _check(self, address: int, size: int) -> None:
        """The memory never moves or shrinks, so it is mapped again only to see it grown."""
        if not 0 <= address <= len(self._bytes) - size:
            self._map_memory()
            if not 0 <= address <= len(self._bytes) - size:
                raise outside_memory()

    def size(self) -> int:
        return int(self._size())

    def set_timeout(self, seconds: float) -> None:
        self._watch.set_timeout(seconds)

    def stop(self) -> None:
        self._watch.stopped = True

    def resume(self) -> None:
        self._watch.stopped = False

    def close(self) -> None:
        # The watchdog may go on looking at the watch, so that must not point into freed memory.
        self._watch.signal = memoryview(bytearray(4)).cast("I")
        store, crew = self._store, self._crew
        vars(self).clear()
        if crew:
            crew.close()
        store.close()

    def read(self, address: int, size: int) -> Any:
        self._check(address, size)
        return self._array[address : address + size].copy()

    def write(self, address: int, data: bytes | memoryview) -> None:
        self._check(address, len(data))
        self._bytes[address : address + len(data)] = data

    def reply(self) -> bytes:
        address, size = _REPLY.unpack_from(self._bytes, self._control)
        self._check(address, size)
        return self._bytes[address : address + size].tobytes()

    def recover(self) -> int:
        # Helpers may still be reading the stack of the call that trapped.
        self._watch.signal[0] = HALT
        with self._crew.kept_out() if self._crew else contextlib.nullcontext():
            self._stack_pointer.set_value(self._store, self._stack_top)
            return self._recover()

    def interruption(self) -> BaseException | None:
        interruption, self._watch.interruption = self._watch.interruption, None
        return interruption


def _imports(watch: Watch, crew: Crew | None) -> list[Any]:
    """`poll`, `summon` and `pause`. They must not refer to the guest, which would make a cycle."""

    def summon() -> None:
        if crew:
            crew.summon(watch.seat[0])

    actions = [lambda: watch.answer_poll(), summon, lambda: time.sleep(0)]
    return [Import(watch.as_import(action)) for action in actions]


def _fast_call(store: wasmtime.Store, function: wasmtime.Func, watch: Watch) -> Export:
    slots = (ctypes.c_int32 * 16)()
    result = memoryview(slots).cast("B").cast("i")
    trap = ctypes.POINTER(ffi.wasm_trap_t)()
    context = ctypes.byref(store._context().contents)
    target, slots_pointer = ctypes.byref(function._func), ctypes.byref(slots)
    count, trap_pointer = ctypes.c_size_t.from_param(4), ctypes.byref(trap)
    pack, signal = ARGUMENTS.pack_into, watch.signal

    def call(a: int = 0, b: int = 0, c: int = 0, d: int = 0) -> int:
        pack(slots, 0, a, b, c, d)
        try:
            watch.started = started = monotonic()
            if watch.epoch != watchdog.epoch:
                watchdog.enlist(watch, store.set_epoch_deadline)
            signal[0] = watch.first_signal
            error = call_unchecked(context, target, slots_pointer, count, trap_pointer)
        except NoThreadError as refusal:
            raise MemoryLimitError(str(refusal)) from None
        except BaseException as interruption:
            # A Ctrl-C that the module never polled for arrives here, perhaps along with a trap.
            error, watch.interruption = None, interruption
        finally:
            watch.started = 0.0
        if error or trap or watch.interruption:
            discard(error, trap)
            if watch.interruption is None and monotonic() - started > watch.timeout:
                message = f"the call passed its deadline; the timeout is {watch.timeout:g} s"
                watch.interruption = DeadlineError(message)
            raise TrapError
        return result[0]

    return call
