"""The element types, and their NumPy counterparts."""

from __future__ import annotations

import functools
import importlib
from typing import Any, TypeAlias

import numpy as np

from .errors import InputTypeError, UnsupportedError

__all__ = [
    "DType",
    "bfloat16",
    "complex64",
    "complex128",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]


class DType:
    """An element type. There is one object for each."""

    __slots__ = ("code", "itemsize", "kind", "name")

    def __init__(self, code: int, name: str, kind: str, itemsize: int) -> None:
        self.code = code
        self.name = name
        # NumPy's letters (b, i, u, f, c), and "s" for types that are only stored and cast.
        self.kind = kind
        self.itemsize = itemsize
        BY_CODE[code] = BY_NAME[name] = self

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        """Also true of the matching NumPy dtype, Python type and name."""
        if isinstance(other, DType):
            return self is other
        try:
            return as_dtype(other) is self
        except TypeError:
            return False

    __hash__ = object.__hash__

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype. Under this name, NumPy takes a tenvoy dtype for one of its own."""
        return numpy_dtype(self)

    @staticmethod
    def named(name: str) -> DType:
        """The dtype of this name, such as "float32"."""
        return as_dtype(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return DType.named, (self.name,)


DTypeLike: TypeAlias = "DType | np.dtype[Any] | type | str"

BY_CODE: dict[int, DType] = {}
BY_NAME: dict[str, DType] = {}

# The codes are ONNX's, as in the engine.
bool_ = DType(9, "bool", "b", 1)
int8 = DType(3, "int8", "i", 1)
int16 = DType(5, "int16", "i", 2)
int32 = DType(6, "int32", "i", 4)
int64 = DType(7, "int64", "i", 8)
uint8 = DType(2, "uint8", "u", 1)
uint16 = DType(4, "uint16", "u", 2)
uint32 = DType(12, "uint32", "u", 4)
uint64 = DType(13, "uint64", "u", 8)
float16 = DType(10, "float16", "f", 2)
bfloat16 = DType(16, "bfloat16", "f", 2)
float32 = DType(1, "float32", "f", 4)
float64 = DType(11, "float64", "f", 8)
complex64 = DType(14, "complex64", "c", 8)
complex128 = DType(15, "complex128", "c", 16)
# Only a model's inputs and outputs have this type; NumPy holds its elements as objects.
string = DType(8, "string", "O", 8)

_STORAGE_TYPES = (
    "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1fn "
    "float8_e8m0fnu uint2 int2 float6_e2m3fn float6_e3m2fn"
)
for _code, _name in enumerate(_STORAGE_TYPES.split(), start=17):
    DType(_code, _name, "s", 1)

# Codes from here up are the types that NumPy gets from `ml_dtypes`.
FIRST_EXTENSION_CODE = bfloat16.code


@functools.lru_cache(256)
def as_dtype(dtype: Any) -> DType:
    """The dtype that a tenvoy dtype, a NumPy dtype, a Python type or a name stands for."""
    if isinstance(dtype, DType):
        return dtype
    if dtype is None:
        raise InputTypeError("expected a dtype, got None")
    if dtype is int:  # NumPy's has 32 bits in Pyodide.
        return int64
    try:
        return BY_NAME[dtype if dtype in BY_NAME else np.dtype(dtype).name]
    except (KeyError, TypeError, ValueError, SyntaxError):
        raise InputTypeError(f"{dtype!r} is not a dtype that tenvoy has") from None


def integer_range(dtype: DType) -> range:
    """The values of an integer dtype, or of bool."""
    span = 2 if dtype.kind == "b" else 1 << 8 * dtype.itemsize
    return range(-span // 2, span // 2) if dtype.kind == "i" else range(span)


@functools.cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype.code < FIRST_EXTENSION_CODE:
        return np.dtype(object if dtype is string else dtype.name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), dtype.name)
        return np.dtype(scalar)
    except ImportError:
        raise UnsupportedError(f"NumPy holds {dtype} only with the ml_dtypes package") from None
