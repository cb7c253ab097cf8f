"""Runs the module in the JavaScript engine that runs Pyodide."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import pyodide_js
from js import WebAssembly
from pyodide.code import run_js
from pyodide.ffi import JsException, create_proxy, to_js

from .errors import MemoryLimitError, UnsupportedError
from .guest import EXPORTS, Guest, module_paths, outside_memory

_STAGING_SIZE = 1 << 15
_staging = bytearray(_STAGING_SIZE)
_instantiate = run_js(Path(__file__).with_suffix(".js").read_text())(
    pyodide_js, create_proxy(_staging)
)


@functools.cache
def _compiled() -> Any:
    """The first module that this engine accepts: older ones refuse relaxed SIMD."""
    for path in module_paths():
        try:
            return WebAssembly.Module.new(to_js(path.read_bytes()))
        except JsException as error:
            refusal = error.message
    raise UnsupportedError(f"this JavaScript engine cannot run tenvoy's module: {refusal}")


class PyodideGuest(Guest):
    trap = JsException

    def __init__(self, pages: int, timeout: float) -> None:
        try:
            self._glue = glue = _instantiate(_compiled(), pages, timeout)
        except JsException as error:
            raise MemoryLimitError(f"there is no room for a sandbox: {error.message}") from None
        self._pull, self._push, self._pull_reply = glue.pull, glue.push, glue.pullReply
        for name in EXPORTS:
            setattr(self, name, getattr(glue, name))

    def size(self) -> int:
        return int(self._glue.size())

    def set_timeout(self, seconds: float) -> None:
        self._glue.setTimeout(seconds)

    def stop(self) -> None:
        """Python has one thread here, so no call is running."""

    resume = stop

    def close(self) -> None:
        """JavaScript's collector frees the memory once nothing refers to it."""
        vars(self).clear()

    def _span(self, address: int, size: int) -> Any:
        span = self._glue.span(float(address), float(size))
        if span is None:
            raise outside_memory()
        return span

    def read(self, address: int, size: int) -> Any:
        if size > _STAGING_SIZE:
            span, data = self._span(address, size), bytearray(size)
            span.assign_to(data)
            return data
        if not self._pull(float(address), size):
            raise outside_memory()
        return _staging[:size]

    def write(self, address: int, data: bytes | memoryview) -> None:
        if len(data) > _STAGING_SIZE:
            self._span(address, len(data)).assign(data)
            return
        _staging[: len(data)] = data
        if not self._push(address, len(data)):
            raise outside_memory()

    def reply(self) -> bytearray:
        size = self._pull_reply()
        return _staging[:size] if size >= 0 else self.read(self._glue.replyAddress(), -size)

    def recover(self) -> int:
        return int(self._glue.recover())

    def interruption(self) -> BaseException | None:
        return KeyboardInterrupt() if self._glue.takeInterrupt() else None
