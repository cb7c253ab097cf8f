"""Values as they cross into and out of the module; wasm/src/records.rs gives the format.

Nothing that the module says is trusted: each size and address is checked before use.
"""

from __future__ import annotations

import functools
import math
import struct
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .dtypes import BY_CODE, as_dtype, numpy_dtype
from .engine import NOTHING, OBJECT, SEQUENCE
from .errors import DeadlineError, InputTypeError, MemoryLimitError, ModelError
from .guest import Guest

MAX_NESTING = 16
# What a list item or an array costs in Python, beyond its elements.
_BYTES_PER_OBJECT = 256
_ALIGNMENT = 16
_BRIEF_WORDS = 4096


class WasmHandle:
    """Released with a later call, since a finalizer may run in the middle of one."""

    __slots__ = ("dead", "number")

    def __init__(self, number: int, dead: list[int]) -> None:
        self.number = number
        # Its engine's list of the handles to release.
        self.dead = dead

    def __del__(self) -> None:
        self.dead.append(self.number)

    def __reduce__(self) -> Any:
        raise TypeError("a handle cannot be copied or pickled")


@functools.lru_cache(maxsize=256)
def _words(count: int) -> struct.Struct:
    return struct.Struct(f"<{count}q")


class Request:
    """Inputs laid out for the module: the records, then each array's elements."""

    __slots__ = ("_arrays", "words")

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self.words: list[int] = []
        # Each array, after the index of the word that gives its place.
        self._arrays: list[tuple[int, NDArray[Any]]] = []
        self._add(values, 0)

    def _add(self, values: Iterable[Any], depth: int) -> None:
        for value in values:
            if type(value) is WasmHandle:
                self.words += (OBJECT, value.number, 0)
            elif isinstance(value, np.ndarray):
                self.add_array(value, as_dtype(value.dtype).code)
            elif value is None:
                self.words += (NOTHING, 0, 0)
            elif isinstance(value, list) and depth < MAX_NESTING:
                self.words += (SEQUENCE, len(value), 0)
                self._add(value, depth + 1)
            else:
                kind = type(value).__name__
                raise InputTypeError(f"expected an array or a list of arrays, got {kind}")

    def add_array(self, array: NDArray[Any], code: int) -> None:
        self._arrays.append((len(self.words) + 1, array))
        self.words += (code, 0, array.ndim, *array.shape)

    def lay_out(self) -> int:
        """Places the arrays, and gives the size in bytes."""
        end = 8 * len(self.words)
        for index, array in self._arrays:
            self.words[index] = end = end + -end % _ALIGNMENT
            end += array.size * array.itemsize
        return end

    def write(self, guest: Guest, address: int) -> None:
        words = self.words
        guest.write(address, _words(len(words)).pack(*words))
        for index, array in self._arrays:
            if not array.dtype.isnative:
                array = array.astype(array.dtype.newbyteorder("="))
            if array.nbytes <= 4096:
                guest.write(address + words[index], array.tobytes())
            else:
                elements = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
                guest.write(address + words[index], elements.data)


def reply_words(guest: Guest, most: int = 128) -> tuple[int, ...]:
    reply = guest.reply()
    return _words(min(len(reply) // 8, most)).unpack_from(reply)


class Reply:
    """Copies out the values of a reply, up to `budget` bytes in all, and by the `deadline`."""

    __slots__ = ("_at", "_budget", "_dead", "_deadline", "_guest", "_words")

    def __init__(
        self, guest: Guest, budget: float, dead: list[int], deadline: float = math.inf
    ) -> None:
        self._deadline = deadline
        self._guest = guest
        self._budget = budget
        self._dead = dead
        # Not a tuple, which would take several times the reply's size before the budget is checked.
        reply = guest.reply()
        self._words = memoryview(reply)[: len(reply) & -8].cast("q")
        self._at = 0

    def values(self) -> list[Any]:
        values = []
        try:
            while self._at < len(self._words):
                values.append(self._value(0))
        except (KeyError, ValueError, TypeError, OverflowError):
            raise ModelError("the sandbox gave a value that NumPy cannot hold") from None
        return values

    def _value(self, depth: int) -> Any:
        start = self._at + 3
        code, place, rank = self._words[self._at : start]
        if not 0 <= rank <= 64 or depth > MAX_NESTING:
            raise ValueError
        self._at = start + rank
        size = 0
        if code > 0:
            dtype = numpy_dtype(BY_CODE[code])
            shape = self._words[start : self._at].tolist()
            if rank and min(shape) < 0:
                raise ValueError
            size = math.prod(shape) * dtype.itemsize
        self._budget -= size + _BYTES_PER_OBJECT
        # Ordinary replies are too short to be worth a look at the clock.
        if start > _BRIEF_WORDS and time.monotonic() > self._deadline:
            raise DeadlineError("the call passed its deadline while its outputs were being read")
        if self._budget < 0:
            raise MemoryLimitError("the results are larger than the memory limit")
        if code > 0:
            return np.ndarray(shape, dtype, self._guest.read(place, size))
        if code == SEQUENCE:
            return [self._value(depth + 1) for _ in range(place)]
        return None if code == NOTHING else WasmHandle(place & 0xFFFFFFFF, self._dead)
