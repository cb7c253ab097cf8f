"""Runs an engine op on tensors. Every eager op goes through here."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _hosts
from ._autograd.history import VIEW_OPS, current_trace, share_memory
from ._errors import InputError
from ._hosts import Engine

if TYPE_CHECKING:
    from ._tensor import Tensor

Scalar: TypeAlias = bool | int | float | complex
# What may stand where a tensor is expected.
TensorLike: TypeAlias = "Tensor | Scalar | NDArray[Any] | np.generic | Sequence[Any]"
Operand: TypeAlias = "TensorLike | None"
Recorder: TypeAlias = "Callable[[str, dict[str, Any], Sequence[Any], Engine], list[Tensor]]"

# Runs each op, through `execute`, once gradients or tracing are in use; until then it costs
# nothing. The inputs that it sees are tensors, Python numbers and None.
recorder: Recorder | None = None

WEAK_TYPES = frozenset({bool, int, float, complex, type(None)})
_NO_ATTRS: dict[str, Any] = {}
_new = object.__new__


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
    for value in inputs:
        if not isinstance(value, tensor) and type(value) not in WEAK_TYPES:
            inputs = [
                x if type(x) in WEAK_TYPES else _transfer.as_tensor(x, engine) for x in inputs
            ]
            break
    return (recorder or execute)(name, attrs, inputs, engine)


def execute(
    name: str, attrs: dict[str, Any], inputs: Sequence[Any], engine: Engine
) -> list[Tensor]:
    tensor = _tensor.Tensor
    handles = [x._handle if isinstance(x, tensor) else engine.scalar(x) for x in inputs]
    outputs = [tensor(engine, handle) for handle in engine.apply(engine.op(name, attrs), *handles)]
    # Even with no tape, since gradients may be written through this view later.
    if name in VIEW_OPS and isinstance(inputs[0], tensor):
        share_memory(inputs[0], outputs)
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


def unary(name: str, x: Any) -> Tensor:
    """As `apply`, for an elementwise op of one input, at the least cost."""
    tensor = _tensor.Tensor
    if not isinstance(x, tensor) or name in VIEW_OPS:
        return _run(name, (x,), None, {})[0]
    engine = x._engine
    if recorder is not None and (x._autograd or current_trace.get()):
        return recorder(name, _NO_ATTRS, (x,), engine)[0]
    op = engine._ops.get(name) or engine.op(name, _NO_ATTRS)
    return tensor(engine, engine.apply_one(op, x._handle, None))


def binary(name: str, a: Any, b: Any) -> Tensor:
    """As `apply`, for an elementwise op or a product of two inputs, at less cost."""
    return binary_function(name)(a, b)


@functools.cache
def binary_function(name: str, accepted: tuple[type, ...] = (object,)) -> Callable[..., Tensor]:
    """Gives `NotImplemented` if its second input is no tensor, number or `accepted` type.

    It is written out, since each call that is spared is a tenth of a tiny op's time.
    """

    def function(a: Any, b: Any, /) -> Any:
        tensor = _tensor.Tensor
        if not isinstance(a, tensor):
            return _run(name, (a, b), None, {})[0]
        engine = a._engine
        if isinstance(b, tensor) and b._engine is engine:
            second, history = b._handle, b._autograd
        elif b is not None and type(b) in WEAK_TYPES:
            second, history = engine.scalar(b), None
        elif isinstance(b, (tensor, *accepted)):
            return _run(name, (a, b), None, {})[0]
        else:
            return NotImplemented
        if recorder is not None and (a._autograd or history or current_trace.get()):
            return recorder(name, _NO_ATTRS, (a, b), engine)[0]
        result = _new(tensor)
        op = engine._ops.get(name) or engine.op(name, _NO_ATTRS)
        result._engine, result._handle = engine, engine.apply_one(op, a._handle, second)
        result._layout = result._autograd = None
        return result

    return function


# Last, since `Tensor` is built from the functions above.
from . import _tensor, _transfer  # noqa: E402
