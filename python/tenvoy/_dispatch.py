"""Runs an engine op on tensors. Every eager op goes through here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _hosts
from ._errors import InputError
from ._hosts import Engine
from ._tensor import Tensor

Scalar = bool | int | float | complex
Operand = Tensor | Scalar | None
Recorder = Callable[[str, dict[str, Any], Sequence[Operand], list[Tensor]], None]

# Told of each op once gradients or tracing are in use; until then it costs nothing.
recorder: Recorder | None = None


def apply_many(
    name: str, /, *inputs: Operand, on: Engine | None = None, **attrs: Any
) -> list[Tensor]:
    """Runs the op called `name` where its inputs are, or `on` an engine if it has none.

    A Python number takes the dtype of the tensors that it meets; `None` is an absent input.
    """
    engine = on
    for value in inputs:
        if isinstance(value, Tensor) and value._engine is not engine:
            if engine is not None:
                devices = f"{engine.device} and {value._engine.device}"
                raise InputError(f"{name}: the inputs are on different devices, {devices}")
            engine = value._engine
    if engine is None:
        engine = _hosts.shared_engine(None)
    handles = [
        value._handle if isinstance(value, Tensor) else engine.scalar(value) for value in inputs
    ]
    outputs = [Tensor(engine, h) for h in engine.apply(engine.op(name, attrs), *handles)]
    if recorder is not None:
        recorder(name, attrs, inputs, outputs)
    return outputs


def apply(name: str, /, *inputs: Operand, on: Engine | None = None, **attrs: Any) -> Tensor:
    """As `apply_many`, for the op's first output."""
    return apply_many(name, *inputs, on=on, **attrs)[0]
