"""What every host's transport provides, and the conveniences built on that."""

from __future__ import annotations

import functools
import json
import math
import operator
import time
from collections.abc import Sized
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from .dtypes import DType, as_dtype
from .errors import InputTypeError
from .traits import TraitTable

# Stands for a value in one engine, and frees it when dropped.
Handle = Any

# What `describe` gives in place of a dtype code.
NOTHING, SEQUENCE, OBJECT = 0, -1, -2

NUMBER_TYPES = frozenset({bool, int, float, complex})

_CACHE_SIZE = 4096


class Engine:
    device: str
    #: Whether several calls can run in parallel on one model's weights, each on a `sibling`.
    runs_calls_at_once = False
    #: Whether `return_memory` can do anything.
    can_shrink = True
    #: The `time.monotonic` by which calls must end, if that is set in place of the timeout.
    deadline: float | None = None
    #: If this is set and empty, the contents can be loaded again, so `fork` waits for no call.
    keepers: Sized | None = None

    def __init__(self, memory_limit: float, timeout: float) -> None:
        # Bytes, and seconds for each call; `math.inf` is no limit.
        self.memory_limit = memory_limit
        self.timeout = timeout
        # A trap loses the memory of the call that it stops.
        self.has_trapped = False
        self._ops: dict[Any, Handle] = {}
        self._scalars: dict[str, Handle] = {}

    @property
    def threads(self) -> int:
        raise NotImplementedError

    @functools.cached_property
    def traits(self) -> TraitTable:
        """Each engine is asked for itself, so that a hostile model can mislead only its own."""
        return TraitTable(self.to_json(self.run("op_traits")[0])["ops"])

    def next_deadline(self) -> float:
        """The `time.monotonic` by which a call that starts now must end."""
        return self.deadline or time.monotonic() + self.timeout

    def set_deadline(self, deadline: float) -> None:
        """Has calls end by this `time.monotonic`, until `resume`."""
        raise NotImplementedError

    def stop(self) -> None:
        """From any thread: has the running call and later ones fail, until `resume`."""
        raise NotImplementedError

    def resume(self) -> None:
        """Undoes `set_deadline` and `stop`."""
        raise NotImplementedError

    def sibling(self) -> Engine:
        """An engine that takes this one's handles and shares its memory limit. Native only."""
        raise NotImplementedError

    def memory(self) -> tuple[int, int]:
        """The bytes that it holds now, and the most that it has held. Never waits for a call."""
        raise NotImplementedError

    def return_memory(self) -> None:
        """Hands the pages that it no longer uses back to the system."""
        raise NotImplementedError

    def close(self) -> None:
        """Frees all that it holds, without waiting for the collector. No call may be running."""

    def prepare(self, name: str, attrs: bytes) -> Handle:
        """Binds attributes, a JSON object, to the op of that name."""
        raise NotImplementedError

    def apply(self, op: Handle, *inputs: Handle | None) -> list[Handle]:
        raise NotImplementedError

    def evaluate(self, name: str, attrs: dict[str, Any], inputs: list[Any], /) -> list[Handle]:
        """Runs the op of that name on handles, Python numbers and `None`."""
        if not NUMBER_TYPES.isdisjoint(map(type, inputs)):
            inputs = [self.scalar(x) if type(x) in NUMBER_TYPES else x for x in inputs]
        return self.apply(self.op(name, attrs), *inputs)

    def apply_one(self, op: Handle, a: Handle, b: Handle | None, /) -> Handle:
        """As `apply`, at less cost, for an op that gives one tensor from one or two, or numbers.

        Its work must follow their sizes: a host may run it on tiny ones without a deadline.
        """
        a = self.scalar(a) if type(a) in NUMBER_TYPES else a
        b = self.scalar(b) if type(b) in NUMBER_TYPES else b
        return (self.apply(op, a) if b is None else self.apply(op, a, b))[0]

    def call(self, op: Handle, *inputs: Any) -> list[Any]:
        """As `apply`, with arrays in and out in one crossing.

        A tensor is an array, a sequence a list and nothing `None`; a handle may stand for any
        input, and stands for an object among the outputs. Those share memory with nothing.
        """
        raise NotImplementedError

    def upload(self, array: NDArray[Any], dtype: int) -> Handle:
        """A tensor of an aligned array in native byte order. On native, they share memory."""
        raise NotImplementedError

    def describe(self, value: Handle) -> tuple[int, tuple[int, ...]]:
        """The type code and the shape."""
        raise NotImplementedError

    def to_numpy(self, tensor: Handle) -> NDArray[Any]:
        """The elements. On native, the array shares the tensor's memory."""
        raise NotImplementedError

    def from_numpy(self, array: NDArray[Any]) -> Handle:
        dtype = array.dtype
        if not (dtype.isnative and array.flags.aligned) or dtype.kind == "c":
            array = _evenly_aligned(array)
        return self.upload(array, as_dtype(dtype).code)

    def op(self, name: str, attrs: dict[str, Any]) -> Handle:
        # The text tells apart what equality does not: 1 and 1.0, 0.0 and -0.0.
        key = (name, repr(attrs)) if attrs else name
        op = self._ops.get(key)
        if op is None:
            if len(self._ops) >= _CACHE_SIZE:
                self._ops.clear()
            op = self._ops[key] = self.prepare(name, json.dumps(jsonable(attrs)).encode())
        return op

    def run(self, name: str, /, *inputs: Handle | None, **attrs: Any) -> list[Handle]:
        return self.apply(self.op(name, attrs), *inputs)

    def scalar(self, value: complex | None) -> Handle | None:
        """A Python number as a tensor that takes the dtype of those it meets."""
        if value is None:
            return None
        key = repr(value)
        handle = self._scalars.get(key)
        if handle is None:
            if len(self._scalars) >= _CACHE_SIZE:
                self._scalars.clear()
            handle = self._scalars[key] = self._new_scalar(value)
        return handle

    def _new_scalar(self, value: complex) -> Handle:
        if isinstance(value, bool | np.generic):
            return self.from_numpy(np.array(value))
        if isinstance(value, complex):
            return self.run("scalar", value=value.real, imaginary=value.imag)[0]
        if isinstance(value, int | float):
            return self.run("scalar", value=value)[0]
        raise InputTypeError(f"expected a tensor or a number, got {type(value).__name__}")

    def from_bytes(self, data: bytes | bytearray | memoryview) -> Handle:
        return self.from_numpy(np.frombuffer(data, np.uint8))

    def to_json(self, text: Handle) -> Any:
        return json.loads(self.to_numpy(text).tobytes())


def _evenly_aligned(array: NDArray[Any]) -> NDArray[Any]:
    """NumPy aligns a complex number to one of its parts, the engine to both."""
    address = array.__array_interface__["data"][0]
    uneven = address % min(array.itemsize, 8) or any(s % array.itemsize for s in array.strides)
    return array.astype(array.dtype.newbyteorder("="), copy=bool(uneven))


def jsonable(value: Any) -> Any:
    """An attribute as the engine reads it."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {name: jsonable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, DType):
        return value.name
    if isinstance(value, np.generic):
        return jsonable(value.item())
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    # Such as a size that a model kept from an export.
    if isinstance(value, SupportsIndex):
        return operator.index(value)
    raise InputTypeError(f"expected a number, text or a list, got {type(value).__name__}")
