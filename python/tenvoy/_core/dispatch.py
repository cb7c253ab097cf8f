"""Runs an engine op on tensors. Every eager op goes through here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _hosts
from .._hosts import Engine
from .._hosts.engine import NUMBER_TYPES
from .._hosts.errors import InputError
from .above import above
from .facade import Facade
from .history import current_trace, share_memory
from .sizes import Size

if TYPE_CHECKING:
    from .tensor import Tensor

Scalar: TypeAlias = bool | int | float | complex
# What may stand where a tensor is expected.
TensorLike: TypeAlias = "Tensor | Scalar | NDArray[Any] | np.generic | Sequence[Any]"
Operand: TypeAlias = "TensorLike | None"
Binary: TypeAlias = "Callable[[Tensor, TensorLike], Tensor]"

# `Recorder.record`, from when gradients or tracing are first used. It then runs every write, and
# every op in a trace or on a tensor that needs the tape.
recorder: Callable[[str, dict[str, Any], Sequence[Any], Engine], list[Tensor]] | None = None

WEAK_TYPES = NUMBER_TYPES | {type(None)}
# What an operator takes beside a tensor. Anything else, a sparse tensor say, gets its turn at it.
_PLAIN = (int, float, complex, np.ndarray, np.generic, list, tuple, range, Facade)
_NO_ATTRS: dict[str, Any] = {}
_new = object.__new__


def start_recording() -> None:
    global recorder
    recorder = recorder or above.recorder().record


def engine_of(name: str, inputs: Sequence[object], engine: Engine | None = None) -> Engine:
    """The engine that holds the tensors among `inputs`; the default one if there are none."""
    for value in inputs:
        if isinstance(value, Facade):
            value = value._tensor
        if isinstance(value, _tensor.Tensor) and value._engine is not engine:
            if engine is not None:
                if place := _hosts.workplace.get():
                    return place.engine
                devices = f"{engine.device} and {value._engine.device}"
                raise InputError(f"{name}: the inputs are on different devices, {devices}")
            engine = value._engine
    return _hosts.shared_engine(None) if engine is None else engine


def is_recorded(x: Tensor) -> bool:
    """Whether ops on `x` go on the tape or into a trace, where only ops with rules may."""
    return recorder is not None and (x.requires_grad or current_trace.get() is not None)


def _run(
    name: str, inputs: Sequence[Any], engine: Engine | None, attrs: dict[str, Any]
) -> list[Tensor]:
    tensor = _tensor.Tensor
    engine = engine_of(name, inputs, engine)
    if place := _hosts.workplace.get():
        engine, inputs = _together(name, inputs, attrs, engine, place)
    for value in inputs:
        if not isinstance(value, tensor) and type(value) not in WEAK_TYPES:
            inputs = [x if type(x) in WEAK_TYPES else _operand(x, engine) for x in inputs]
            break
    return (recorder or execute)(name, attrs, inputs, engine)


def _operand(value: Any, engine: Engine) -> Any:
    return value.operand() if type(value) is Size else transfer.as_tensor(value, engine)


def _together(
    name: str, inputs: Sequence[Any], attrs: dict[str, Any], engine: Engine, place: _hosts.Workplace
) -> tuple[Engine, list[Any]]:
    """Brings an op's inputs into one engine: the given one, or for a write its destination's."""
    written = engine.traits[name].written(inputs, attrs)
    engine = getattr(inputs[written[0]], "_engine", engine) if written else engine

    def brought(x: Any) -> Any:
        if not isinstance(x, _tensor.Tensor) or x._engine is engine:
            return x
        return place.borrow(x) if engine is place.engine else transfer._imported(x, None, engine)[0]

    return engine, list(map(brought, inputs))


def execute(
    name: str, attrs: dict[str, Any], inputs: Sequence[Any], engine: Engine
) -> list[Tensor]:
    tensor = _tensor.Tensor
    operands = [x._handle if isinstance(x, tensor) else x for x in inputs]
    if (trace := current_trace.get()) is None:
        handles = engine.evaluate(name, attrs, operands)
    else:
        handles = trace.evaluate(engine, name, attrs, operands)
    outputs = [tensor(engine, handle) for handle in handles]
    if name in engine.traits.views:
        _link_views(name, attrs, inputs[0], outputs)
    return outputs


def _link_views(name: str, attrs: dict[str, Any], source: Any, views: list[Tensor]) -> None:
    """Even with no tape, since gradients may be written through these views later."""
    if isinstance(source, _tensor.Tensor) and (name != "cast" or source.dtype == attrs["dtype"]):
        share_memory(source, views)


def apply_many(
    name: str, /, *inputs: Operand, on: Engine | None = None, **attrs: Any
) -> list[Tensor]:
    """Runs the op called `name` where its inputs are, or `on` an engine if it has none.

    A Python number takes the dtype of the tensors that it meets; `None` is an absent input. Arrays
    and lists become tensors.
    """
    return _run(name, inputs, on, attrs)


def apply(name: str, /, *inputs: Operand, on: Engine | None = None, **attrs: Any) -> Tensor:
    """As `apply_many`, for the op's first output.

    Here and below the usual case is written out: each call spared is a tenth of a tiny op's time.
    """
    tensor, engine, operands = _tensor.Tensor, on, []
    taped = False
    for x in inputs:
        if isinstance(x, tensor):
            engine = engine or x._engine
            if x._engine is not engine:
                return _run(name, inputs, on, attrs)[0]
            taped = taped or (x._autograd and x._autograd.needs_tape())
            operands.append(x._handle)
        elif type(x) in WEAK_TYPES:
            operands.append(x)
        else:
            return _run(name, inputs, on, attrs)[0]
    if not engine:
        return _run(name, inputs, on, attrs)[0]
    traits = engine.traits
    if recorder and (taped or current_trace.get() or name in traits.writers or "into" in attrs):
        return recorder(name, attrs, inputs, engine)[0]
    result = _new(tensor)
    result._engine, result._handle = engine, engine.evaluate(name, attrs, operands)[0]
    result._layout = result._autograd = None
    if name in traits.views:
        _link_views(name, attrs, inputs[0], [result])
    return result


def unary_function(name: str, store: Callable[..., Tensor] | None = None) -> Callable[..., Tensor]:
    """An elementwise op of one input. With an `out`, it is `store(name, out, x)`."""

    def function(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
        tensor = _tensor.Tensor
        if out is not None and store:
            return store(name, out, x)
        if not isinstance(x, tensor) or (recorder and (x._autograd or current_trace.get())):
            return _run(name, (x,), None, {})[0]
        result, engine = _new(tensor), x._engine
        op = engine._ops.get(name) or engine.op(name, {})
        result._engine, result._handle = engine, engine.apply_one(op, x._handle, None)
        result._layout = result._autograd = None
        return result

    return function


def binary_function(name: str, accepted: tuple[type, ...] = (object,)) -> Callable[..., Tensor]:
    """An elementwise op or a product of two inputs.

    It gives `NotImplemented` if a tensor meets what is no tensor, number or `accepted` type.
    """

    def function(a: Any, b: Any, /) -> Any:
        tensor = _tensor.Tensor
        if not isinstance(a, tensor):
            if type(a) not in NUMBER_TYPES or not isinstance(b, tensor):
                return _run(name, (a, b), None, {})[0]
            engine, first, second, history = b._engine, a, b._handle, b._autograd
        elif isinstance(b, tensor) and b._engine is a._engine:
            engine, first, second = a._engine, a._handle, b._handle
            history = a._autograd or b._autograd
        elif type(b) in NUMBER_TYPES:
            engine, first, second, history = a._engine, a._handle, b, a._autograd
        elif isinstance(b, (tensor, *accepted)):
            return _run(name, (a, b), None, {})[0]
        else:
            return NotImplemented
        if recorder and (history or current_trace.get()):
            return recorder(name, _NO_ATTRS, (a, b), engine)[0]
        result = _new(tensor)
        op = engine._ops.get(name) or engine.op(name, _NO_ATTRS)
        result._engine, result._handle = engine, engine.apply_one(op, first, second)
        result._layout = result._autograd = None
        return result

    return function


def operator(name: str) -> Binary:
    return binary_function(name, _PLAIN)


def arithmetic_operators(name: str) -> tuple[Binary, Binary, Binary]:
    """An operator, its reflection, and its form that works in place."""
    function = binary_function(name)

    def reflected(self: Tensor, other: TensorLike) -> Any:
        if isinstance(other, (_tensor.Tensor, _PLAIN)):
            return function(other, self)
        return NotImplemented

    def in_place(self: Tensor, other: TensorLike) -> Any:
        if isinstance(other, (_tensor.Tensor, _PLAIN)):
            return getattr(above.namespace, name)(self, other, out=self)
        return NotImplemented

    return operator(name), reflected, in_place


# Last, since `Tensor` is built from the functions above.
from . import tensor as _tensor  # noqa: E402
from . import transfer  # noqa: E402
