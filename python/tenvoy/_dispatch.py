"""Runs an engine op on tensors. Every eager op goes through here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _hosts, _tensor, _transfer
from ._errors import InputError
from ._hosts import Engine

if TYPE_CHECKING:
    from ._tensor import Tensor

Scalar: TypeAlias = bool | int | float | complex
# What may stand where a tensor is expected.
TensorLike: TypeAlias = "Tensor | Scalar | NDArray[Any] | np.generic | Sequence[Any]"
Operand: TypeAlias = "TensorLike | None"
Recorder: TypeAlias = "Callable[[str, dict[str, Any], Sequence[Any], list[Tensor]], None]"

# Told of each op once gradients or tracing are in use; until then it costs nothing. The inputs
# that it sees are tensors, Python numbers and None.
recorder: Recorder | None = None

WEAK_TYPES = frozenset({bool, int, float, complex, type(None)})
_NO_ATTRS: dict[str, Any] = {}


def engine_of(name: str, inputs: Sequence[object], engine: Engine | None = None) -> Engine:
    """The engine that holds the tensors among `inputs`; the default one if there are none."""
    for value in inputs:
        if isinstance(value, _tensor.Tensor) and value._engine is not engine:
            if engine is not None:
                devices = f"{engine.device} and {value._engine.device}"
                raise InputError(f"{name}: the inputs are on different devices, {devices}")
            engine = value._engine
    return _hosts.shared_engine(None) if engine is None else engine


def _run(
    name: str, inputs: Sequence[Any], engine: Engine | None, attrs: dict[str, Any]
) -> list[Tensor]:
    tensor = _tensor.Tensor
    engine = engine_of(name, inputs, engine)
    handles = []
    for value in inputs:
        if isinstance(value, tensor):
            handles.append(value._handle)
        elif type(value) in WEAK_TYPES:
            handles.append(engine.scalar(value))
        else:
            inputs = [
                x if type(x) in WEAK_TYPES else _transfer.as_tensor(x, engine) for x in inputs
            ]
            return _run(name, inputs, engine, attrs)
    outputs = [tensor(engine, handle) for handle in engine.apply(engine.op(name, attrs), *handles)]
    if recorder is not None:
        recorder(name, attrs, inputs, outputs)
    return outputs


def apply_many(
    name: str, /, *inputs: Operand, on: Engine | None = None, **attrs: Any
) -> list[Tensor]:
    """Runs the op called `name` where its inputs are, or `on` an engine if it has none.

    A Python number takes the dtype of the tensors that it meets; `None` is an absent input. Arrays
    and lists become tensors.
    """
    return _run(name, inputs, on, attrs)


def apply(name: str, /, *inputs: Operand, on: Engine | None = None, **attrs: Any) -> Tensor:
    """As `apply_many`, for the op's first output."""
    return _run(name, inputs, on, attrs)[0]


def binary(name: str, a: Any, b: Any) -> Tensor:
    """As `apply`, for two inputs and no attributes, at the least cost."""
    tensor = _tensor.Tensor
    if isinstance(a, tensor):
        engine = a._engine
        if isinstance(b, tensor) and b._engine is engine:
            second = b._handle
        elif type(b) in WEAK_TYPES:
            second = engine.scalar(b)
        else:
            return _run(name, (a, b), None, {})[0]
        result = tensor(engine, engine.apply(engine.op(name, _NO_ATTRS), a._handle, second)[0])
        if recorder is not None:
            recorder(name, {}, (a, b), [result])
        return result
    return _run(name, (a, b), None, {})[0]
