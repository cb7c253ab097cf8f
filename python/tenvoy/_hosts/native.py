"""The engine as a native extension."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import BY_CODE, FIRST_EXTENSION_CODE, numpy_dtype
from .._native import Instance
from .engine import Engine, Handle


class NativeEngine(Instance, Engine):
    device = "native"

    def __init__(self, threads: int | None, memory_limit: int | None, timeout: float | None):
        Engine.__init__(self)
        if level := os.environ.get("TENVOY_SIMD"):
            self.op("engine_info", {"simd": level})

    def to_numpy(self, tensor: Handle) -> NDArray[Any]:
        array = np.asarray(tensor)
        code = self.describe(tensor)[0]
        return array if code < FIRST_EXTENSION_CODE else array.view(numpy_dtype(BY_CODE[code]))
