"""Compiles and instantiates the module with wasmtime.

Calls go through the C API's unchecked entry, which is many times cheaper than wasmtime-py's own.
That needs a few of the package's private names, so pyproject.toml pins its version.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import wasmtime
from wasmtime import _ffi as ffi

from . import module
from .guest import simd_level, wants_plain
from .watchdog import Watchdog

# Indexing gives a function of our own, without the argument checks of the package's.
call_unchecked = ffi.dll["wasmtime_func_call_unchecked"]
call_unchecked.restype = ctypes.c_void_p
#: Each argument has a 16-byte slot; the first also takes the result.
ARGUMENTS = struct.Struct("<I12xI12xI12xI12x")
#: A host function that ignores its arguments and gives 0 for "no trap".
Import = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)
NO_FINALIZER = ctypes.cast(0, ctypes.CFUNCTYPE(None, ctypes.c_void_p))
# How many parameters `poll`, `summon` and `pause` have.
_IMPORTS = {"poll": 1, "summon": 0, "pause": 0}


class _LeftAtExit:
    """At exit, wasmtime-py's finalizers fail on its cleared globals, and a thread may be inside."""

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not exiting():
            super().__del__()  # type: ignore[misc]


class _Engine(_LeftAtExit, wasmtime.Engine): ...


class _Module(_LeftAtExit, wasmtime.Module): ...


class Store(_LeftAtExit, wasmtime.Store): ...


class SharedMemory(_LeftAtExit, wasmtime.SharedMemory):
    def _as_extern(self) -> ffi.wasmtime_extern_t:
        # The package's own method wraps the pointer once too often.
        union = ffi.wasmtime_extern_union(sharedmemory=self.ptr())
        return ffi.wasmtime_extern_t(ffi.WASMTIME_EXTERN_SHAREDMEMORY, union)


class Compiled(NamedTuple):
    engine: wasmtime.Engine
    module: wasmtime.Module
    pages: int
    kernels: int


_first_process = os.getpid()
_compile_lock = threading.Lock()
_engines: list[wasmtime.Engine] = []


def _advance_epoch() -> None:
    for engine in _engines:
        engine.increment_epoch()


watchdog = Watchdog(_advance_epoch)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compile_lock.acquire,
        after_in_parent=_compile_lock.release,
        after_in_child=_compile_lock.release,
    )


def _can_start_threads(count: int) -> bool:
    release, started = threading.Event(), []
    try:
        for _ in range(count):
            thread = threading.Thread(target=release.wait)
            thread.start()
            started.append(thread)
    except RuntimeError:
        return False
    finally:
        release.set()
        for thread in started:
            thread.join()
    return True


def compiled(shared: bool) -> Compiled:
    with _compile_lock:
        return _compiled(shared, wants_plain(), simd_level("wasm") == "relaxed-deterministic")


@functools.cache
def _compiled(shared: bool, plain: bool, deterministic: bool) -> Compiled:
    config = wasmtime.Config()
    config.epoch_interruption = True
    config.memory_may_move = False
    config.wasm_threads, config.shared_memory = True, shared
    config.wasm_relaxed_simd_deterministic = deterministic
    if sys.platform == "darwin":
        # Mach ports do not survive a fork, and wasmtime would abort the child.
        config.macos_use_mach_ports = False
    # wasmtime aborts the process if it cannot start the compiler's threads, one for each core, or
    # the cache's. The compiler's also do not survive a fork.
    has_room = _can_start_threads((os.cpu_count() or 1) + 1)
    config.parallel_compilation = has_room and os.getpid() == _first_process
    if has_room or _can_start_threads(2):
        # Without a cache folder to write to, each process compiles for itself.
        with contextlib.suppress(wasmtime.WasmtimeError):
            config.cache = True
    engine = _Engine(config)
    code, pages = module.binary(relaxed=not plain, shared=shared)
    tuned = ffi.machine == "x86_64" and not deterministic
    kernels = module.CRANELIFT_KERNELS if tuned else module.RELAXED_KERNELS
    result = Compiled(
        engine, _Module(engine, code), pages, module.PLAIN_KERNELS if plain else kernels
    )
    _engines.append(engine)
    return result


def instantiate(store: Store, code: Compiled, memory: Any, callbacks: Sequence[Any]) -> Any:
    """The exports of a new instance. The caller keeps the `Import`s of `callbacks` alive."""
    given = {"memory": memory}
    for (name, parameters), callback in zip(_IMPORTS.items(), callbacks, strict=True):
        signature = wasmtime.FuncType([wasmtime.ValType.i32() for _ in range(parameters)], [])
        pointer = ctypes.cast(callback, ffi.wasmtime_func_unchecked_callback_t)
        raw = ffi.wasmtime_func_t()
        ffi.wasmtime_func_new_unchecked(
            store._context(), signature.ptr(), pointer, None, NO_FINALIZER, ctypes.byref(raw)
        )
        given[name] = wasmtime.Func._from_raw(raw)
    imports = [given[str(wanted.name)] for wanted in code.module.imports]
    return wasmtime.Instance(store, code.module, imports).exports(store)


def discard(error: int | None, trap: Any) -> None:
    """Frees what a failed `call_unchecked` gave."""
    if error:
        ffi.wasmtime_error_delete(ctypes.cast(error, ctypes.POINTER(ffi.wasmtime_error_t)))
    if trap:
        ffi.wasm_trap_delete(trap)
        ctypes.memset(ctypes.byref(trap), 0, ctypes.sizeof(trap))
