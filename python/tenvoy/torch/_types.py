"""PyTorch's dtypes, devices, sizes and generators."""

from __future__ import annotations

import enum
import math
from typing import Any, NamedTuple

import tenvoy as tv

from .._hosts.dtypes import DType

_NAMES = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64
    complex64 complex128""".split()
_ALIASES = """short=int16 int=int32 long=int64 half=float16 float=float32 double=float64
    cfloat=complex64 cdouble=complex128""".split()
# What each dtype is called in `torch.FloatTensor`, and in the storages of a file.
LEGACY_NAMES = dict(
    pair.split("=")
    for pair in """Bool=bool Byte=uint8 Char=int8 Short=int16 Int=int32 Long=int64 Half=float16
    BFloat16=bfloat16 Float=float32 Double=float64 ComplexFloat=complex64
    ComplexDouble=complex128""".split()
)


class dtype:
    """An element type, such as `torch.float32`."""

    __module__ = "tenvoy.torch"

    def __init__(self, own: DType) -> None:
        self._own, self.itemsize = own, own.itemsize
        self.is_floating_point, self.is_complex = own.kind == "f", own.kind == "c"
        self.is_signed = own.kind in "ifc"

    def __repr__(self) -> str:
        return f"torch.{self._own.name}"

    def __reduce__(self) -> str:
        return self._own.name


DTYPES = {getattr(tv, name): dtype(getattr(tv, name)) for name in _NAMES}
NAMED_DTYPES = {own.name: theirs for own, theirs in DTYPES.items()}
NAMED_DTYPES |= {alias: NAMED_DTYPES[name] for alias, name in (a.split("=") for a in _ALIASES)}


class device:
    """Where a tensor is. Any can be named, and tensors are on "cpu" alone."""

    __module__ = "tenvoy.torch"

    def __init__(self, type: str | device | int, index: int | None = None) -> None:
        kind, _, number = (f"cuda:{type}" if isinstance(type, int) else str(type)).partition(":")
        self.type, self.index = kind, int(number) if number else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)


CPU = device("cpu")


class NoSuchDevice(tv.UnsupportedError, RuntimeError):
    """A tensor or a module was sent to a device other than the CPU."""


def check_device(given: Any) -> None:
    if given is not None and given is not CPU and device(given).type != "cpu":
        raise NoSuchDevice(f'tenvoy.torch has only the device "cpu", not {str(given)!r}')


class Format(enum.Enum):
    """PyTorch's layouts and memory formats."""

    strided = enum.auto()
    sparse_coo = enum.auto()
    contiguous_format = enum.auto()
    preserve_format = enum.auto()

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of its sizes."""

    __module__ = "tenvoy.torch"
    __slots__ = ()

    def numel(self) -> int:
        """The product of the sizes."""
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return Size(found) if type(key) is slice else found

    def __add__(self, other: Any) -> Any:
        return Size(tuple.__add__(self, other))

    def __radd__(self, other: Any) -> Any:
        return Size((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (tuple(self),)


class StandIn:
    """An object of PyTorch's kind, for which tenvoy's functions take its `_own`."""

    _own: Any


class FloatLimits(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
