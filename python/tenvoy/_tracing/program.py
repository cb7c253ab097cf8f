"""A graph of primitive ops, as Python holds it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._core.dispatch import apply_many
from .._core.mode import grad_enabled, set_grad_enabled
from .._core.tensor import Tensor
from .._hosts import Engine, Handle
from .._hosts.engine import jsonable


class Step(NamedTuple):
    """One op. Its inputs and outputs are the numbers of values."""

    op: str
    attrs: dict[str, Any]
    inputs: Sequence[int]
    outputs: Sequence[int]
    # Attributes that are values of the program.
    computed: Mapping[str, int] = {}
    # False where no gradient flows back, as under `no_grad`.
    differentiable: bool = True
    name: str = ""

    def reads(self) -> list[int]:
        return [*self.inputs, *self.computed.values()]


# Gives a step's outputs, from the step and the values so far.
Runner = Callable[[Step, dict[int, Any]], Sequence[Any]]


@dataclass
class Program:
    """Each value is an input, a constant or the output of one step. No step writes in place."""

    inputs: list[int] = field(default_factory=list)
    # Tensors, Python numbers, and None for an absent input.
    constants: dict[int, Any] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)

    def pruned(self, outputs: Iterable[int]) -> Program:
        """The same inputs, and only what `outputs` need."""
        outputs = list(outputs)
        needed, steps = set(outputs), []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.outputs):
                needed.update(step.reads())
                steps.append(step)
        constants = {value: held for value, held in self.constants.items() if value in needed}
        return Program(self.inputs, constants, steps[::-1], outputs)

    def run(self, inputs: Sequence[Any], run_step: Runner) -> list[Any]:
        """Runs one step at a time, dropping each value after its last use."""
        values = {**self.constants, **dict(zip(self.inputs, inputs, strict=True))}
        last_use = {value: step for step in self.steps for value in step.reads()}
        kept = set(self.outputs)
        for step in self.steps:
            values.update(zip(step.outputs, run_step(step, values), strict=False))
            for value in step.reads():
                if last_use[value] is step and value not in kept:
                    values.pop(value, None)
        return [values[value] for value in self.outputs]

    def compiled(
        self,
        engine: Engine,
        layouts: Sequence[tuple[int, tuple[int, ...]]],
        results: int,
        update: Step | None,
    ) -> Handle:
        """The engine's optimised form, for `run_program`.

        That gives the first `results` outputs, after it has run `update` on inputs and outputs.
        `layouts` has each input's type code and shape.
        """
        made = [value for step in self.steps for value in step.outputs]
        ids = {value: n for n, value in enumerate([*self.inputs, *self.constants, *made])}
        nodes = [
            [
                step.op,
                jsonable(step.attrs),
                [ids[value] for value in step.inputs],
                len(step.outputs),
                ids[step.computed["seed"]] if step.computed else None,
                step.name,
            ]
            for step in self.steps
        ]
        slots = {value: slot for slot, value in enumerate([*self.outputs, *self.inputs])}
        description = {
            "inputs": [(code, len(shape)) for code, shape in layouts],
            "nodes": nodes,
            "outputs": [ids[value] for value in self.outputs],
            "results": results,
            "update": update and [update.attrs, [slots.get(value) for value in update.inputs]],
        }
        constants = [
            held._handle if isinstance(held, Tensor) else engine.scalar(held)
            for held in self.constants.values()
        ]
        text = engine.from_bytes(json.dumps(description).encode())
        return engine.run("compile_program", text, *constants)[0]


def attribute(value: Any) -> Any:
    """A value as an attribute, for which one number and a list of one are the same."""
    if not isinstance(value, Tensor):
        return value
    return value.item() if value.size == 1 else value.numpy().ravel().tolist()


def run_on(engine: Engine) -> Runner:
    """Runs steps as eager ops, so that the tape sees them."""

    def run_step(step: Step, values: dict[int, Any]) -> Sequence[Any]:
        inputs = [values[value] for value in step.inputs]
        computed = {name: attribute(values[value]) for name, value in step.computed.items()}
        with set_grad_enabled(step.differentiable and grad_enabled.get()):
            return apply_many(step.op, *inputs, on=engine, **step.attrs, **computed)

    return run_step
