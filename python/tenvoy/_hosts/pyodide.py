"""Runs the module in the JavaScript engine that runs Pyodide."""

from __future__ import annotations

import functools
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import js
import numpy as np
import pyodide_js
from pyodide.ffi import JsException, can_run_sync, run_sync

from . import module
from .errors import MemoryLimitError, UnsupportedError
from .guest import EXPORTS, Guest, outside_memory, wants_plain

# Small copies go through this area, whose address JavaScript knows already.
_STAGING_SIZE = 1 << 15
_staging = bytearray(_STAGING_SIZE)
# Beyond this, threads that were not asked for would gain too little for their workers' memory.
_MOST_THREADS_BY_DEFAULT = 16
# A helper's stack has 8 pages. By default, the stacks take a sixteenth of the limit at most.
_PAGES_PER_HELPER = 128


def _address(buffer: Any) -> float:
    """As a float, which becomes a JavaScript number whatever its size."""
    return float(np.frombuffer(buffer, np.uint8).__array_interface__["data"][0])


def _script(name: str) -> Any:
    """The value of a script.

    Pyodide garbles a Python string that lies above 2 GiB. So JavaScript decodes the text itself,
    and keeps it in an array, where Python never converts it.
    """
    source = Path(__file__).with_name(name).read_bytes()
    start, decoder = _address(source), js.TextDecoder.new()
    text = pyodide_js._module.HEAPU8.slice(start, start + len(source))
    return js.Array.of(0).map(decoder.decode.bind(decoder, text, None)).map(js.eval)[0]


_workers = _script("workers.js")
_glue = _script("pyodide.js")(pyodide_js, _workers, _address(_staging), _STAGING_SIZE)


def bytes_from_js(array: Any) -> bytearray:
    """A copy of a `Uint8Array`, which unlike its `to_bytes` is right above 2 GiB too."""
    data = bytearray(array.length)
    _glue.copyToPython(array, _address(data))
    return data


class _Compiled(NamedTuple):
    module: Any
    pages: int
    kernels: int


@functools.cache
def _compiled(shared: bool, plain: bool) -> _Compiled:
    """With relaxed SIMD, unless this engine refuses it."""
    code, pages = module.binary(relaxed=not plain, shared=shared)
    kernels = module.PLAIN_KERNELS if plain else module.RELAXED_KERNELS
    try:
        return _Compiled(_glue.compile(_address(code), len(code)), pages, kernels)
    except JsException as error:
        if not plain:
            return _compiled(shared, True)
        message = f"this JavaScript engine cannot run tenvoy's module: {error.message}"
        raise UnsupportedError(message) from None


def _default_threads() -> int:
    return 1 if _workers.obstacle else min(int(_workers.cores), _MOST_THREADS_BY_DEFAULT)


def _start_workers(count: int) -> None:
    """Chromium starts a worker only when its parent yields, so this yields if Python is able to."""
    if count and not _workers.obstacle:
        starting = _workers.start(count)
        if starting is not None and can_run_sync():
            run_sync(starting)


class PyodideGuest(Guest):
    trap = JsException

    def __init__(self, pages: int, timeout: float, threads: int | None = None) -> None:
        count = threads or min(_default_threads(), 1 + pages // _PAGES_PER_HELPER)
        _start_workers(count - 1)
        if _workers.obstacle and count > 1:
            if threads:
                raise UnsupportedError(f"there is one thread, not {count}: {_workers.obstacle}")
            count = 1
        try:
            self._open(pages, timeout, count)
        except MemoryLimitError:
            if threads or count == 1:
                raise
            # A phone may refuse a shared memory, for which it must reserve the whole maximum.
            self._open(pages, timeout, 1)

    def _open(self, pages: int, timeout: float, threads: int) -> None:
        code = _compiled(threads > 1, wants_plain())
        try:
            glue = _glue.instantiate(code.module, code.pages, pages, code.kernels, threads, timeout)
        except JsException as error:
            raise MemoryLimitError(f"there is no room for a sandbox: {error.message}") from None
        self.threads, self._glue = threads, glue
        self._pull, self._push, self._pull_reply = glue.pull, glue.push, glue.pullReply
        self._dismiss = weakref.finalize(self, glue.dismiss)
        for name in EXPORTS:
            setattr(self, name, getattr(glue, name))

    @staticmethod
    def describe_threads() -> str:
        _start_workers(_default_threads() - 1)
        if (threads := _default_threads()) > 1:
            return f"the JavaScript engine, on {threads} threads, since it has SharedArrayBuffer"
        reason = _workers.obstacle or "the machine has one core"
        return f"the JavaScript engine, on one thread, since {reason}"

    usable_cores = staticmethod(_default_threads)

    def size(self) -> int:
        return int(self._glue.size())

    def set_timeout(self, seconds: float) -> None:
        self._glue.setTimeout(seconds)

    def stop(self) -> None:
        """Python has one thread here, so no call is running."""

    resume = stop

    def close(self) -> None:
        """JavaScript's collector frees the memory once nothing refers to it."""
        self._dismiss()
        vars(self).clear()

    def read(self, address: int, size: int) -> Any:
        if size > _STAGING_SIZE:
            if size > self.size():
                raise outside_memory()
            data = np.empty(size, np.uint8)
            if self._pull(float(address), float(size), _address(data)):
                return data
        elif self._pull(float(address), size):
            return _staging[:size]
        raise outside_memory()

    def write(self, address: int, data: bytes | memoryview) -> None:
        if len(data) > _STAGING_SIZE:
            is_inside = self._push(address, len(data), _address(data))
        else:
            _staging[: len(data)] = data
            is_inside = self._push(address, len(data))
        if not is_inside:
            raise outside_memory()

    def reply(self) -> bytes | bytearray:
        size = self._pull_reply()
        return _staging[:size] if size >= 0 else bytes(self.read(self._glue.replyAddress(), -size))

    def recover(self) -> int:
        return int(self._glue.recover())

    def interruption(self) -> BaseException | None:
        return KeyboardInterrupt() if self._glue.takeInterrupt() else None
