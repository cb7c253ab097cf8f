"""Sees every op: links its outputs to their inputs, and adds it to the trace if there is one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._core import dispatch, mirrors
from .._core.dispatch import Operand, apply
from .._core.history import History, Hooks, current_trace, drop, history_of
from .._core.mode import grad_enabled
from .._core.tensor import Tensor
from .._hosts import Engine
from .._hosts.dtypes import BY_CODE
from .._hosts.engine import OBJECT, SEQUENCE
from .._hosts.errors import InputError
from . import overwrites
from .rules import COMPOSITES, RULES, Rule

# Where a gradient goes: to a leaf, or to one output of a node.
Edge = Tensor | tuple["Node", int] | None

# A sequence or an object may hold floats, so a gradient must not stop there unnoticed.
_DIFFERENTIABLE = {
    SEQUENCE,
    OBJECT,
    *(code for code, dtype in BY_CODE.items() if dtype.kind in "fc"),
}

next_order = itertools.count().__next__
# Until then, no view's history lags behind its memory.
wrote_through_a_view = False


class Node:
    """One op on the tape, with what its rule may read."""

    # Weak references to the outputs whose `grad` is to be filled.
    retained: tuple[Callable[[], Tensor | None], ...] = ()
    # The hooks of each output that has any.
    hooks: dict[int, Hooks] | None = None
    # Whether a user's rule or hook runs here, so that repeating the ops would not rebuild the node.
    custom = False

    def __init__(
        self, name: str, attrs: dict[str, Any], inputs: Sequence[Any], outputs: Sequence[Tensor]
    ) -> None:
        self.name, self.attrs, self.inputs = name, attrs, inputs
        self.rule: Rule | None = RULES.get(name)
        self.edges: Sequence[Edge] = list(map(edge_of, inputs))
        self.order = next_order()
        # None once `backward` has freed the node.
        self.log = overwrites.log_end()
        self.outputs: Sequence[Tensor] = self._adopt(outputs)
        self.output_count = len(outputs)

    def _adopt(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """Becomes the history of `outputs`. Gives twins to keep, as they would make a cycle."""
        twins = []
        for index, output in enumerate(outputs):
            layout, history = output._layout or output._describe(), output._autograd
            if history is None or history.trace is None:
                twin = Tensor(output._engine, output._handle)
                twin._layout = layout
            else:
                twin = frozen(output)
            twins.append(twin)
            if layout[0] in _DIFFERENTIABLE:
                if history is None:
                    history = output._autograd = History()
                history.node, history.output = self, index
        return twins

    def outputs_on_tape(self) -> list[Tensor]:
        """The outputs with this node as their history, for a rule that is itself recorded."""
        outputs = list(map(frozen, self.outputs))
        self._adopt(outputs)
        return outputs

    def __del__(self, drop: Any = drop) -> None:
        if self.edges:
            held = [self.inputs, self.outputs, self.edges]
            self.free()
            drop(held)

    def free(self) -> None:
        self.inputs = self.outputs = self.edges = ()
        self.log = self.rule = None


def edge_of(value: Any) -> Edge:
    history: History | None = getattr(value, "_autograd", None)
    if history is None:
        return None
    if history.node is not None:
        return history.node, history.output
    return value if history.leaf else None


def frozen(tensor: Tensor) -> Tensor:
    """Another tensor on the same handle, which keeps the history that this one has now."""
    twin = Tensor(tensor._engine, tensor._handle)
    twin._layout = tensor._layout
    if tensor._autograd is not None:
        twin._autograd = History()
        vars(twin._autograd).update(vars(tensor._autograd), seen=None)
    return twin


def record(
    name: str, attrs: dict[str, Any], inputs: Sequence[Operand], engine: Engine
) -> list[Tensor]:
    tracked = False
    for value in inputs:
        history = getattr(value, "_autograd", None)
        if history is not None:
            if history.stale is not None:
                raise InputError(
                    f"backward: the gradient of {history.stale} needs a tensor of shape "
                    f"{list(value.shape)} that was since changed in place"  # type: ignore[union-attr]
                )
            if history.seen is not None and history.seen.next is not None:
                catch_up(value)
            tracked = tracked or history.leaf or history.node is not None
    tracked = tracked and grad_enabled.get()
    trace = current_trace.get()
    traits = engine.traits
    if name in traits.writers or attrs.get("into"):
        return _write(name, attrs, inputs, engine, tracked)
    composite = COMPOSITES.get(name) if tracked else None
    if composite is not None and (composed := composite(name, *inputs, **attrs)) is not None:
        return composed
    outputs = dispatch.execute(name, attrs, inputs, engine)
    if trace is not None:
        trace.add(name, attrs, inputs, outputs)
    if tracked and not traits[name].stepwise:
        Node(name, attrs, inputs, outputs)
    return outputs


class Write(NamedTuple):
    """A write that the other views of its destination have yet to hear of."""

    destination: Tensor
    differentiable: bool


def _write(
    name: str, attrs: dict[str, Any], inputs: Sequence[Any], engine: Engine, tracked: bool
) -> list[Tensor]:
    global wrote_through_a_view
    trace = current_trace.get()
    destinations = [inputs[index] for index in engine.traits[name].written(inputs, attrs)]
    tracked = tracked and name != "update"
    if attrs.get("into") and (tracked or trace is not None):
        return _computed_then_assigned(name, attrs, inputs, destinations[0], tracked)
    if tracked:
        _refuse_leaf(inputs[0])
    try:
        outputs = dispatch.execute(name, attrs, inputs, engine)
    finally:
        overwrites.note(destinations)
    if trace is not None:
        trace.add_write(name, attrs, inputs, destinations)
    if tracked:
        Node(name, attrs, [frozen(inputs[0]), inputs[1]], destinations)
    if tracked or trace is not None:
        for destination in destinations:
            history = history_of(destination)
            if history.seen is not None:
                wrote_through_a_view |= tracked
                history.seen = history.seen.append(Write(frozen(destination), tracked))
    if mirrors.live:
        mirrors.reflect(destinations)
    return destinations if outputs and name != "update" else outputs


def _computed_then_assigned(
    name: str, attrs: dict[str, Any], inputs: Sequence[Any], destination: Tensor, tracked: bool
) -> list[Tensor]:
    # A program's steps are numbered after its inputs, so the destination keeps its place.
    operands = [*inputs[:-1], None] if name == "elementwise" else inputs
    if tracked:
        # The rule may need what the write is about to replace.
        operands = [
            apply("copy", x) if isinstance(x, Tensor) and overwrites.overlap(x, destination) else x
            for x in operands
        ]
    result = apply(name, *operands, on=destination._engine, **{**attrs, "into": False})
    apply("assign", destination, apply("cast_like", result, destination))
    return [destination]


def _refuse_leaf(destination: Tensor) -> None:
    edge, views = edge_of(destination), destination._engine.traits.views
    while isinstance(edge, tuple) and edge[0].name in views and edge[0].edges:
        edge = edge[0].edges[0]
    if isinstance(edge, Tensor) and overwrites.overlap(edge, destination):
        raise InputError("a leaf that requires a gradient is changed in place only in no_grad()")


def catch_up(tensor: Any) -> None:
    """Gives a view the history of what was written to its memory through other views."""
    history: History = tensor._autograd
    trace = current_trace.get()
    while history.seen is not None and history.seen.next is not None:
        destination, differentiable = history.seen.write
        history.seen = history.seen.next
        written = history_of(destination)
        differentiable &= written.detached is history.detached and not history.leaf
        traced = trace is not None and written.trace is trace.mark
        if (differentiable or traced) and overwrites.overlap(tensor, destination):
            if trace is not None and traced:
                trace.add_overlay(tensor, destination, differentiable)
            if differentiable:
                Node("overlay", {}, [frozen(tensor), destination], [tensor])
