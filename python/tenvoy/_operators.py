"""Python's operators, as methods for `Tensor`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

import tenvoy

from . import _dispatch, _tensor
from ._errors import InputError, InputTypeError

if TYPE_CHECKING:
    from ._dispatch import TensorLike
    from ._tensor import Tensor

Binary: TypeAlias = "Callable[[Tensor, TensorLike], Tensor]"

# Anything else, a sparse tensor say, gets its turn at the operator.
_PLAIN = (int, float, complex, np.ndarray, np.generic, list, tuple, range)
_KIND_RANK = {"b": 0, "u": 1, "i": 1, "f": 2, "s": 2, "c": 3}


def _is_operand(value: object) -> bool:
    return isinstance(value, (_tensor.Tensor, _PLAIN))


def forward(name: str) -> Binary:
    return _dispatch.binary_function(name, _PLAIN)


def reflected(name: str) -> Binary:
    function = _dispatch.binary_function(name)

    def method(self: Tensor, other: TensorLike) -> Any:
        if _is_operand(other):
            return function(other, self)
        return NotImplemented

    return method


def in_place(name: str) -> Binary:
    def method(self: Tensor, other: TensorLike) -> Any:
        if _is_operand(other):
            return getattr(tenvoy, name)(self, other, out=self)
        return NotImplemented

    return method


def arithmetic(name: str) -> tuple[Binary, Binary, Binary]:
    return forward(name), reflected(name), in_place(name)


def store(name: str, out: Tensor, result: Tensor) -> Tensor:
    """Writes an op's result into `out`, which may be narrower but not of a lower kind."""
    if result.shape != out.shape:
        raise InputError(f"{name}: the result has shape {result.shape}, the output {out.shape}")
    if _KIND_RANK[result.dtype.kind] > _KIND_RANK[out.dtype.kind]:
        raise InputTypeError(f"{name}: cannot store a {result.dtype} result in {out.dtype}")
    if result.dtype is not out.dtype:
        result = _dispatch.apply("cast", result, dtype=out.dtype)
    _dispatch.apply("assign", out, result)
    return out
