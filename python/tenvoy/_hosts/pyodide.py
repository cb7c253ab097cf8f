"""Runs the module in the JavaScript engine that runs Pyodide."""

from __future__ import annotations

import functools
import os
import time
from pathlib import Path
from typing import Any

from js import Object, Uint8Array, WebAssembly
from pyodide.ffi import create_proxy, to_js


@functools.cache
def _compiled() -> Any:
    folder = Path(__file__).parent
    if os.environ.get("TENVOY_SIMD") != "simd128":
        relaxed = to_js((folder / "relaxed.wasm").read_bytes())
        if WebAssembly.validate(relaxed):
            return WebAssembly.Module.new(relaxed)
    return WebAssembly.Module.new(to_js((folder / "simd128.wasm").read_bytes()))


class PyodideGuest:
    def __init__(self, memory_limit: int, timeout: float) -> None:
        deadline = 0.0

        def poll(first: int) -> int:
            nonlocal deadline
            if first:
                deadline = time.monotonic() + timeout
            return int(time.monotonic() > deadline)

        imports = to_js({"tenvoy": {"poll": create_proxy(poll)}}, dict_converter=Object.fromEntries)
        exports = WebAssembly.Instance.new(_compiled(), imports).exports
        self._exports = {name: getattr(exports, name) for name in Object.keys(exports)}

    def call(self, export: str, a: int = 0, b: int = 0, c: int = 0, d: int = 0) -> int:
        return self._exports[export](a, b, c, d)

    def read(self, address: int, size: int) -> bytearray:
        data = bytearray(size)
        Uint8Array.new(self._exports["memory"].buffer, address, size).assign_to(data)
        return data

    def write(self, address: int, data: memoryview) -> None:
        Uint8Array.new(self._exports["memory"].buffer, address, data.nbytes).assign(data)
