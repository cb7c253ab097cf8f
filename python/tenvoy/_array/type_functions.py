"""Functions of dtypes: casts, promotion, kinds and ranges."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _hosts
from .._core.dispatch import apply
from .._core.tensor import Tensor
from .._core.transfer import asarray
from .._hosts import dtypes
from .._hosts.dtypes import BY_CODE, DType, DTypeLike, as_dtype, integer_range
from .._hosts.errors import InputError, InputTypeError

if TYPE_CHECKING:
    from .._core.dispatch import TensorLike

__all__ = [
    "FloatInfo",
    "IntegerInfo",
    "astype",
    "can_cast",
    "finfo",
    "iinfo",
    "isdtype",
    "result_type",
]

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
# The bits of the fraction, and the greatest exponent.
_FLOAT_FORMATS = {
    "float16": (10, 15),
    "bfloat16": (7, 127),
    "float32": (23, 127),
    "float64": (52, 1023),
}
_PYTHON_DEFAULTS = {
    bool: dtypes.bool_,
    int: dtypes.int64,
    float: dtypes.float64,
    complex: dtypes.complex128,
}


class FloatInfo(NamedTuple):
    """What `finfo` gives."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's and PyTorch's name for `smallest_normal`."""
        return self.smallest_normal


class IntegerInfo(NamedTuple):
    """What `iinfo` gives."""

    bits: int
    max: int
    min: int
    dtype: DType


def astype(
    x: TensorLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Tensor:
    """`x` converted as C would. Without `copy`, `x` itself if nothing changes."""
    source = x if isinstance(x, Tensor) else asarray(x, device=device)
    dtype = as_dtype(dtype)
    if device is None and source.dtype is not dtype:
        return apply("cast", source, dtype=dtype)
    return asarray(source, dtype, device=device, copy=copy or None)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arithmetic on all of these gives. A Python number counts only by its kind."""
    if not arrays_and_dtypes:
        raise InputError("result_type: expected at least one tensor or dtype")
    weak: list[Any] = [type(x) for x in arrays_and_dtypes if type(x) in _PYTHON_DEFAULTS]
    strong = [_dtype_of(x) for x in arrays_and_dtypes if type(x) not in _PYTHON_DEFAULTS]
    # Floats go first, since int8 and uint8 need a wider float together than either does alone.
    strong.sort(key=lambda dtype: dtype.kind not in "fc")
    result = strong[0] if strong else _PYTHON_DEFAULTS[weak[0]]
    for dtype in strong:
        result = result if dtype is result else _promoted(result, dtype.code)
    for kind in weak:
        result = _promoted(result, kind)
    return result


@functools.cache
def _promoted(dtype: DType, other: int | type) -> DType:
    """Asks the engine, which has the rules. `other` is a dtype's code or a Python type."""
    engine = _hosts.shared_engine(None)

    def empty(code: int) -> Any:
        return engine.run("full", shape=[0], value=0, dtype=BY_CODE[code])[0]

    second = empty(other) if isinstance(other, int) else engine.scalar(other())
    return BY_CODE[engine.describe(engine.run("add", empty(dtype.code), second)[0])[0]]


def can_cast(from_: Any, to: DTypeLike, /) -> bool:
    """Whether promotion takes the one dtype to the other."""
    return result_type(_dtype_of(from_), to) is as_dtype(to)


def isdtype(dtype: DTypeLike, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether `dtype` is a given one, or of a kind such as "integral", or one of several."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    if kind not in _KINDS:
        raise InputError(f"isdtype: the kind must be one of {list(_KINDS)}, not {kind!r}")
    return as_dtype(dtype).kind in _KINDS[kind]


def finfo(type: Any, /) -> FloatInfo:
    """The range and precision of a floating dtype, or of a complex one's parts."""
    dtype = real_dtype(_dtype_of(type))
    if dtype.kind != "f":
        raise InputTypeError(f"finfo: {dtype} is not a floating dtype")
    fraction, exponent = _FLOAT_FORMATS[dtype.name]
    eps = 2.0**-fraction
    largest = (2 - eps) * 2.0**exponent
    return FloatInfo(8 * dtype.itemsize, eps, largest, -largest, 2.0 ** (1 - exponent), dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """The range of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.kind not in "iu":
        raise InputTypeError(f"iinfo: {dtype} is not an integer dtype")
    values = integer_range(dtype)
    return IntegerInfo(8 * dtype.itemsize, values[-1], values[0], dtype)


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex dtype's parts; any other is itself."""
    return as_dtype(f"float{4 * dtype.itemsize}") if dtype.kind == "c" else dtype


def _dtype_of(value: Any) -> DType:
    holds = isinstance(value, Tensor | np.ndarray | np.generic)
    return as_dtype(value.dtype if holds else value)
