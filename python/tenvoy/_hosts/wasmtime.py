"""Runs the module in wasmtime.

Calls go through the C API's unchecked entry, which is many times cheaper than wasmtime-py's own.
That needs a few of the package's private names, so pyproject.toml pins its version.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import struct
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import wasmtime
from wasmtime import _ffi as ffi

from .errors import DeadlineError, MemoryLimitError
from .guest import EXPORTS, PAGE, Export, Guest, module_paths, outside_memory
from .watchdog import Watch, Watchdog

# Indexing gives a function of our own, without the argument checks of the package's.
_call_unchecked = ffi.dll["wasmtime_func_call_unchecked"]
_call_unchecked.restype = ctypes.c_void_p
# Each argument has a 16-byte slot; the first also takes the result.
_ARGUMENTS = struct.Struct("<I12xI12xI12xI12x")
_REPLY = struct.Struct("<4xII")
_Import = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)


class _LeftAtExit:
    """At exit, wasmtime-py's finalizers fail on its cleared globals, and a thread may be inside."""

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not exiting():
            super().__del__()  # type: ignore[misc]


class _Engine(_LeftAtExit, wasmtime.Engine): ...


class _Module(_LeftAtExit, wasmtime.Module): ...


class _Store(_LeftAtExit, wasmtime.Store): ...


_first_process = os.getpid()
_compile_lock = threading.Lock()
_timed_engines: list[wasmtime.Engine] = []


def _advance_epoch() -> None:
    for engine in _timed_engines:
        engine.increment_epoch()


_watchdog = Watchdog(_advance_epoch)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compile_lock.acquire,
        after_in_parent=_compile_lock.release,
        after_in_child=_compile_lock.release,
    )


@functools.cache
def _compiled(path: Path, timed: bool) -> tuple[wasmtime.Engine, wasmtime.Module]:
    """Epoch checks slow the kernels, so only an instance with a deadline has them."""
    config = wasmtime.Config()
    config.epoch_interruption = timed
    config.memory_may_move = False
    # The compiler's threads do not survive a fork.
    config.parallel_compilation = os.getpid() == _first_process
    # Without a cache folder to write to, each process compiles for itself.
    with contextlib.suppress(wasmtime.WasmtimeError):
        config.cache = True
    engine = _Engine(config)
    module = _Module(engine, path.read_bytes())
    if timed:
        _timed_engines.append(engine)
    return engine, module


class TrapError(Exception):
    """The module has trapped."""


class WasmtimeGuest(Guest):
    trap = TrapError

    def __init__(self, pages: int, timeout: float) -> None:
        with _compile_lock:
            engine, module = _compiled(module_paths()[0], timeout != math.inf)
        self._store = store = _Store(engine)
        store.set_limits(memory_size=pages * PAGE)
        store.set_epoch_deadline(2**48)
        self._watch = watch = Watch(timeout)
        try:
            exports: Any = wasmtime.Instance(store, module, [self._new_poll()]).exports(store)
        except wasmtime.WasmtimeError as error:
            raise MemoryLimitError(f"there is no room for a sandbox: {error}") from None
        self._memory = exports["memory"]
        self._map_memory()
        self._stack_pointer = exports["__stack_pointer"]
        self._stack_top = self._stack_pointer.value(store)
        self._control = control = exports["start"](store, pages, int(ffi.machine == "x86_64"))
        self._check(control, 28)
        watch.signal = self._bytes[control : control + 4].cast("I")
        watch.clock = self._bytes[control + 16 : control + 24].cast("d")
        watch.unstoppable = self._bytes[control + 24 : control + 28].cast("I")
        self._recover = _fast_call(store, exports["recover"], watch)
        for name in EXPORTS:
            setattr(self, name, _fast_call(store, exports[name], watch))

    def _new_poll(self) -> wasmtime.Func:
        answers = self._watch.answer_polls()
        next(answers)
        self._poll = _Import(answers.send)
        signature = wasmtime.FuncType([wasmtime.ValType.i32()], [])
        callback = ctypes.cast(self._poll, ffi.wasmtime_func_unchecked_callback_t)
        no_finalizer = ctypes.cast(0, ctypes.CFUNCTYPE(None, ctypes.c_void_p))
        raw = ffi.wasmtime_func_t()
        ffi.wasmtime_func_new_unchecked(
            self._store._context(), signature.ptr(), callback, None, no_finalizer, ctypes.byref(raw)
        )
        return wasmtime.Func._from_raw(raw)

    def _map_memory(self) -> None:
        self._array = np.frombuffer(self._memory.get_buffer_ptr(self._store), np.uint8)
        self._bytes, self.base = self._array.data, self._array.ctypes.data

    def _check(self, address: int, size: int) -> None:
        """The memory never moves or shrinks, so it is mapped again only to see it grown."""
        if not 0 <= address <= len(self._bytes) - size:
            self._map_memory()
            if not 0 <= address <= len(self._bytes) - size:
                raise outside_memory()

    def size(self) -> int:
        return int(self._memory.data_len(self._store))

    def set_timeout(self, seconds: float) -> None:
        self._watch.set_timeout(seconds)

    def stop(self) -> None:
        self._watch.stopped = True

    def resume(self) -> None:
        self._watch.stopped = False

    def close(self) -> None:
        # The watchdog may go on looking at the watch, so that must not point into freed memory.
        self._watch.signal = memoryview(bytearray(4)).cast("I")
        store = self._store
        vars(self).clear()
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
        self._stack_pointer.set_value(self._store, self._stack_top)
        return self._recover()

    def interruption(self) -> BaseException | None:
        interruption, self._watch.interruption = self._watch.interruption, None
        return interruption


def _fast_call(store: wasmtime.Store, function: wasmtime.Func, watch: Watch) -> Export:
    slots = (ctypes.c_int32 * 16)()
    result = memoryview(slots).cast("B").cast("i")
    trap = ctypes.POINTER(ffi.wasm_trap_t)()
    context = ctypes.byref(store._context().contents)
    target, slots_pointer = ctypes.byref(function._func), ctypes.byref(slots)
    count, trap_pointer = ctypes.c_size_t.from_param(4), ctypes.byref(trap)
    pack, signal = _ARGUMENTS.pack_into, watch.signal

    def call(a: int = 0, b: int = 0, c: int = 0, d: int = 0) -> int:
        pack(slots, 0, a, b, c, d)
        try:
            watch.started = started = monotonic()
            if watch.epoch != _watchdog.epoch:
                _watchdog.enlist(watch, store.set_epoch_deadline)
            signal[0] = watch.first_signal
            error = _call_unchecked(context, target, slots_pointer, count, trap_pointer)
        except BaseException as interruption:
            # A Ctrl-C that the module never polled for arrives here, perhaps along with a trap.
            error, watch.interruption = None, interruption
        finally:
            watch.started = 0.0
        if error or trap or watch.interruption:
            _discard(error, trap)
            if watch.interruption is None and monotonic() - started > watch.timeout:
                message = f"the call passed its deadline; the timeout is {watch.timeout:g} s"
                watch.interruption = DeadlineError(message)
            raise TrapError
        return result[0]

    return call


def _discard(error: int | None, trap: Any) -> None:
    if error:
        ffi.wasmtime_error_delete(ctypes.cast(error, ctypes.POINTER(ffi.wasmtime_error_t)))
    if trap:
        ffi.wasm_trap_delete(trap)
        ctypes.memset(ctypes.byref(trap), 0, ctypes.sizeof(trap))
