"""The table of kernels. A kernel's inputs come first, and its attributes after the `*`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .._core.dispatch import apply
from .._core.tensor import Tensor
from .._hosts.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


class Kernel(NamedTuple):
    function: Callable[..., Any]
    takes_list: bool
    takes_device: bool
    # Elementwise kernels leave a Python number to take the other input's dtype.
    takes_numbers: bool

    def parameters(self) -> str:
        names = inspect.signature(self.function).parameters
        return ", ".join(name for name in names if name != "device")


KERNELS: dict[str, Kernel] = {}


def kernel(*names: str, numbers: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        takes_list = bool(function.__code__.co_flags & inspect.CO_VARARGS)
        takes_device = "device" in function.__code__.co_varnames
        for name in names:
            KERNELS[name] = Kernel(function, takes_list, takes_device, numbers)
        return function

    return register


def one_of(name: str, value: Any, options: dict[Any, Any]) -> Any:
    if value not in options:
        raise InputError(f"{name} must be one of {list(options)}, not {value!r}")
    return options[value]


def as_int32(x: Tensor) -> Tensor:
    return apply("cast", x, dtype="int32")


def as_float(x: Tensor) -> Tensor:
    return x if x.dtype.kind in "fc" else apply("cast", x, dtype="float32")


def channels_first(x: Tensor) -> Tensor:
    return apply("permute", x, axes=[0, x.ndim - 1, *range(1, x.ndim - 1)])


def channels_last(x: Tensor) -> Tensor:
    return apply("permute", x, axes=[0, *range(2, x.ndim), 1])
