"""Runs the module in wasmtime."""

from __future__ import annotations

import functools
import time
from pathlib import Path

import wasmtime

from .._errors import ModelError


@functools.cache
def _compiled() -> tuple[wasmtime.Engine, wasmtime.Module]:
    config = wasmtime.Config()
    config.cache = True
    engine = wasmtime.Engine(config)
    return engine, wasmtime.Module.from_file(engine, Path(__file__).parent / "relaxed.wasm")


class WasmtimeGuest:
    def __init__(self, memory_limit: int, timeout: float) -> None:
        engine, module = _compiled()
        self._store = store = wasmtime.Store(engine)
        store.set_limits(memory_size=memory_limit)
        deadline = 0.0

        def poll(first: int) -> int:
            nonlocal deadline
            if first:
                deadline = time.monotonic() + timeout
            return int(time.monotonic() > deadline)

        i32 = wasmtime.ValType.i32()
        imports = [wasmtime.Func(store, wasmtime.FuncType([i32], [i32]), poll)]
        self._exports = wasmtime.Instance(store, module, imports).exports(store)

    def call(self, export: str, a: int = 0, b: int = 0, c: int = 0, d: int = 0) -> int:
        return self._exports[export](self._store, a, b, c, d)

    def _span(self, address: int, size: int) -> memoryview:
        memory = memoryview(self._exports["memory"].get_buffer_ptr(self._store)).cast("B")
        if not 0 <= address <= address + size <= len(memory):
            raise ModelError("the sandbox pointed outside its memory")
        return memory[address : address + size]

    def read(self, address: int, size: int) -> bytearray:
        return bytearray(self._span(address, size))

    def write(self, address: int, data: memoryview) -> None:
        self._span(address, data.nbytes)[:] = data
