"""One instance of the WebAssembly module, as each WebAssembly engine presents it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeAlias

from .errors import InputError, ModelError

PAGE = 1 << 16
EXPORTS = (
    "request", "prepare", "apply", "apply_few", "apply_many", "call", "contents", "describe",
    "release", "free_ranges",
)  # fmt: skip
# The second has wasmtime give relaxed instructions the results that they have on Arm.
WASM_LEVELS = ("relaxed-simd", "relaxed-deterministic", "simd128")
# The levels that give the same bits: vectors of 16 bytes, and no fused multiply-add.
_PORTABLE = {"native": "sse2", "wasm": "simd128"}
_NATIVE_LEVELS = ("avx512", "avx2", "sse2", "neon")

# Takes up to four integers. wasm/src/lib.rs says what each does.
Export: TypeAlias = Callable[..., int]


class Guest:
    request: Export
    prepare: Export
    apply: Export
    apply_few: Export
    apply_many: Export
    call: Export
    contents: Export
    describe: Export
    release: Export
    free_ranges: Export
    # What an export raises when the module traps.
    trap: type[Exception]
    # The host's address of the memory, or 0 where Python cannot reach it.
    base = 0
    # The threads that a call may use, its caller's included.
    threads = 1

    @staticmethod
    def describe_threads() -> str:
        """Names the WebAssembly engine, its default number of threads, and the reason for it."""
        raise NotImplementedError

    @staticmethod
    def usable_cores() -> int:
        """The most threads that could run at once."""
        return os.cpu_count() or 1

    def size(self) -> int:
        """The bytes of the memory. Any thread may ask, during a call too."""
        raise NotImplementedError

    def set_timeout(self, seconds: float) -> None:
        """Sets the limit of each call that follows."""
        raise NotImplementedError

    def stop(self) -> None:
        """From any thread: has calls end as interrupted at their next poll, until `resume`."""
        raise NotImplementedError

    def resume(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Frees the memory now. No call may be running or follow."""
        raise NotImplementedError

    def read(self, address: int, size: int) -> Any:
        """A writable buffer with a copy of these bytes."""
        raise NotImplementedError

    def write(self, address: int, data: bytes | memoryview) -> None:
        raise NotImplementedError

    def reply(self) -> bytes | bytearray:
        """A copy of the last call's reply."""
        raise NotImplementedError

    def recover(self) -> int:
        """Puts the stack back after a trap, and calls the export of this name."""
        raise NotImplementedError

    def interruption(self) -> BaseException | None:
        """What stopped the last call from outside, if anything did."""
        raise NotImplementedError


def outside_memory() -> ModelError:
    return ModelError("the sandbox pointed outside its memory")


def wants_portable() -> bool:
    return os.environ.get("TENVOY_SIMD") == "portable"


def simd_level(device: str) -> str | None:
    """The level that `TENVOY_SIMD` asks for."""
    return _PORTABLE[device] if wants_portable() else os.environ.get("TENVOY_SIMD")


def wants_plain() -> bool:
    """Whether `TENVOY_SIMD` asks for WebAssembly without relaxed SIMD."""
    level = simd_level("wasm")
    if level and level not in (*WASM_LEVELS, *_NATIVE_LEVELS):
        raise InputError(f"TENVOY_SIMD is {level!r}, which is no SIMD level")
    return level == "simd128"
