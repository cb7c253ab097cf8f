"""Descriptions of a model's inputs and outputs, and the conversion of what users feed it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._hosts.dtypes import BY_NAME, DType, as_dtype, numpy_dtype, string
from .._hosts.errors import InputError, InputTypeError
from .narrow import integer_range, stand_in
from .tensor_data import TensorData

Shape = tuple[int | str | None, ...]

# The kinds of Python numbers that each kind of dtype takes. An array must be of the same kind.
_LITERAL_KINDS = {"b": "bi", "i": "bi", "f": "bif", "c": "bifc"}


@dataclass(frozen=True)
class TensorInfo:
    """One input or output of a model."""

    name: str
    #: A size that varies is its name, or `None`. The shape is `None` if even the rank may vary.
    shape: Shape | None
    #: `None` if the model does not say.
    dtype: DType | None
    #: "sequence", "optional" or "map" for each of those around the tensor, outermost first.
    containers: tuple[str, ...] = ()
    #: The type of a map's keys.
    key_dtype: DType | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> TensorInfo:
        shape = None if fields["shape"] is None else tuple(fields["shape"])
        dtype, key_dtype = (BY_NAME.get(fields[key]) for key in ("dtype", "key_dtype"))
        return cls(fields["name"], shape, dtype, tuple(fields["containers"]), key_dtype)

    @property
    def format(self) -> str:
        """The order of the axes: "NCHW", which is ONNX's, for four of them."""
        return "NCHW" if self.shape is not None and len(self.shape) == 4 else "DEFAULT_FORMAT"

    @property
    def element_count(self) -> int | None:
        """The number of elements, if it is fixed."""
        sizes = [size for size in self.shape or () if isinstance(size, int)]
        fixed = self.shape is not None and len(sizes) == len(self.shape) and not self.containers
        return math.prod(sizes) if fixed else None

    @property
    def byte_size(self) -> int | None:
        """The bytes that the elements take, if that is fixed."""
        count = self.element_count
        if count is None or self.dtype is None or self.dtype is string:
            return None
        return count * self.dtype.itemsize

    def blank(self) -> TensorData:
        """Zeros of this description."""
        if self.byte_size is None or self.dtype is None:
            raise InputError(f"{self.name!r} has no fixed shape, {self.shape}: resize the model")
        shape: Any = self.shape
        return TensorData(self.name, shape, self.dtype, self.format)


def converted(value: Any, info: TensorInfo, depth: int = 0) -> Any:
    """`value` as the engine takes that input: an array, a list of them, or `None`."""
    container = info.containers[depth] if depth < len(info.containers) else None
    if container == "optional":
        return None if value is None else converted(value, info, depth + 1)
    if container == "sequence":
        if not isinstance(value, list | tuple):
            kind = type(value).__name__
            raise InputTypeError(f"input {info.name!r} is a sequence: expected a list, got {kind}")
        return [converted(item, info, depth + 1) for item in value]
    if container == "map" or info.dtype is string:
        return value  # The model's translator checks these.
    if isinstance(value, TensorData) and value.format in ("NHWC", "NHWC4", "HWKC", "HWCK"):
        value = value.to_format("NCHW")
    try:
        array = np.asarray(value)
        if array.dtype == object:
            # A table whose columns differ in type holds Python numbers.
            value = array.tolist()
            array = np.asarray(value).reshape(array.shape)
    except ValueError as error:
        raise InputError(f"input {info.name!r} is not an array: {error}") from None
    if array.dtype == object:
        given = ", ".join(sorted({type(item).__name__ for item in array.flat}))
        raise InputTypeError(f"input {info.name!r} has the wrong dtype: it holds {given}")
    if info.dtype is None or array.dtype.name == info.dtype.name:
        return array
    return _cast(array, info.name, info.dtype, literal=not hasattr(value, "dtype"))


def _kind(dtype: DType) -> str:
    return "i" if integer_range(dtype) else "f" if dtype.kind == "s" else dtype.kind


def _cast(array: NDArray[Any], name: str, dtype: DType, literal: bool) -> NDArray[Any]:
    given = _kind(as_dtype(array.dtype)) if array.dtype.name in BY_NAME else "?"
    allowed = _LITERAL_KINDS[_kind(dtype)] if literal else _kind(dtype)
    # NumPy makes an empty list float64.
    if given not in allowed and not (literal and array.size == 0):
        raise InputTypeError(
            f"input {name!r} has the wrong dtype: expected {dtype}, got {array.dtype}"
        )
    limits = (0, 1) if dtype.kind == "b" else integer_range(dtype)
    if limits and array.size:
        for extreme in (int(array.min()), int(array.max())):
            if not limits[0] <= extreme <= limits[1]:
                raise InputError(f"input {name!r} holds {extreme}, which does not fit {dtype}")
    return array.astype(numpy_dtype(stand_in(dtype)))
