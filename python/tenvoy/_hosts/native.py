"""The engine as a native extension."""

from __future__ import annotations

import math
from typing import Self

from .._native import Instance
from .engine import Engine
from .guest import MODULES, simd_level, wants_portable


class NativeEngine(Instance, Engine):
    device = "native"

    def __new__(
        cls, threads: int | None, memory_limit: float | None, timeout: float | None
    ) -> Self:
        limit = None if memory_limit is None or memory_limit == math.inf else int(memory_limit)
        return super().__new__(cls, threads, limit, timeout)

    def __init__(self, threads: int | None, memory_limit: float | None, timeout: float | None):
        Engine.__init__(self, memory_limit or math.inf, timeout or math.inf)
        if (level := simd_level("native")) and level not in MODULES:
            self.op("engine_info", {"simd": level, "portable": wants_portable()})
