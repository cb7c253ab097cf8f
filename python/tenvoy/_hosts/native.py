"""The engine as a native extension."""

from __future__ import annotations

import math
import time
from typing import Self

from .._native import Instance, return_free_memory
from .engine import Engine
from .guest import WASM_LEVELS, simd_level, wants_portable


class NativeEngine(Instance, Engine):
    device = "native"
    runs_calls_at_once = True

    def __new__(
        cls,
        threads: int | None,
        memory_limit: float | None,
        timeout: float | None,
        like: NativeEngine | None = None,
    ) -> Self:
        limit = None if memory_limit is None or memory_limit == math.inf else int(memory_limit)
        return super().__new__(cls, threads, limit, timeout, like)

    def __init__(
        self,
        threads: int | None,
        memory_limit: float | None,
        timeout: float | None,
        like: NativeEngine | None = None,
    ) -> None:
        Engine.__init__(self, memory_limit or math.inf, timeout or math.inf)
        if (level := simd_level("native")) and level not in WASM_LEVELS:
            self.op("engine_info", {"simd": level, "portable": wants_portable()})

    def set_deadline(self, deadline: float) -> None:
        self.deadline = deadline
        self.set_time_left(deadline - time.monotonic())

    def stop(self) -> None:
        self.set_stopped(True)

    def resume(self) -> None:
        self.deadline = None
        self.set_time_left(None)
        self.set_stopped(False)

    def sibling(self) -> Self:
        return type(self)(self.threads, self.memory_limit, self.timeout, self)

    def return_memory(self) -> None:
        return_free_memory()
