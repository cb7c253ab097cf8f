"""Turns the ops that the tape sees into a program, in which no op writes in place."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._autograd import overwrites, tape
from .._autograd.rules.movement import overlap_map
from .._core.dispatch import start_recording
from .._core.history import History, Link, current_trace, history_of
from .._core.mode import grad_enabled
from .._core.tensor import Tensor
from .._hosts import Engine, Handle
from .memory import Path, ViewStep, family
from .program import Program, Step


def new_seeds(draws: Sequence[Callable[[], int]]) -> Any:
    return np.array([draw() for draw in draws], np.int64)


class Trace:
    """The ops of one call. A write gives its destination a new value, and so its views too."""

    # Only an export has symbolic sizes.
    scope: object = None

    def __init__(self) -> None:
        self.mark = object()
        self.start = tape.next_order()
        self.program = Program()
        self.engine: Engine | None = None
        # Why running the program again might not do what the Python did.
        self.refusal: str | None = None
        # Tensors from outside, by the value that they had when first seen.
        self.externals: dict[int, Tensor] = {}
        # What `grad` held, where it was read before it was set; and where it was set.
        self.grads_read: dict[int, tuple[Tensor, Tensor | None]] = {}
        self.grads_set: dict[int, Tensor] = {}
        # Each gives one random op its seed. They arrive together as the value `seeds`.
        self.draws: list[Callable[[], int]] = []
        self.seeds = 0
        # Whether the tape was not told of a write to a tensor that is on it.
        self.hid_a_write = False
        # Names the steps that follow, for errors.
        self.label = ""
        # State of tenvoy's own that the call read: each function that gives it, and what it gave.
        self.conditions: dict[Callable[[], Any], Any] = {}
        # Whether the call asked for a tensor's strides.
        self.reads_layout = False
        # The families of which a view was taken, and those that were written after that.
        self.viewed: set[object] = set()
        self.written_through_views: set[object] = set()
        self.uploaded_bytes = 0
        self._paths: weakref.WeakKeyDictionary[History, Path] = weakref.WeakKeyDictionary()
        # The present values of the externals, by id. Another thread's trace may mark them too.
        self._outside: dict[int, int] = {}
        # For each family whose memory NumPy can change: that memory, and what it held.
        self._lent: dict[object, list[tuple[Any, bytes]]] = {}
        self._new_value = itertools.count(1).__next__
        self._numbers: dict[str, int] = {}
        # The values that are the same at each run.
        self._fixed: set[int] = set()
        self._drawn: dict[int, int] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        start_recording()
        token = current_trace.set(self)
        try:
            yield
        finally:
            current_trace.reset(token)

    def refuse(self, reason: str) -> None:
        self.refusal = self.refusal or reason

    def depends_on(self, reader: Callable[[], Any]) -> None:
        """The recording holds only while `reader` gives what it gives now."""
        self.conditions.setdefault(reader, reader())

    def evaluate(self, engine: Engine, name: str, attrs: Any, operands: list[Any]) -> list[Handle]:
        """Runs an op. A program cannot say what Python does when one fails."""
        try:
            return engine.evaluate(name, attrs, operands)
        except Exception:
            self.refuse(f"it goes on after {name} has failed")
            raise

    def value_of(self, operand: Any) -> int:
        if not isinstance(operand, Tensor):
            if repr(operand) not in self._numbers:
                self._numbers[repr(operand)] = self._constant(operand)
            return self._numbers[repr(operand)]
        for array, contents in self._lent.get(family(operand), ()) if self._lent else ():
            if array.tobytes() != contents:
                self.refuse("NumPy changes a tensor's memory during the call")
        if id(operand) in self._outside:
            return self._outside[id(operand)]
        history = history_of(operand)
        if history.trace is self.mark:
            return history.value
        value = self._outside[id(operand)] = self._bind(operand, self._new_value())
        self.externals[value] = operand
        history.seen = history.seen or Link()
        return value

    def final_value(self, tensor: Tensor) -> int:
        self.value_of(tensor)
        tape.catch_up(tensor)
        return self.value_of(tensor)

    def path_of(self, tensor: Tensor) -> Path:
        return self._paths.get(history_of(tensor)) or Path(tensor)

    def _bind(self, tensor: Tensor, value: int) -> int:
        if tensor._engine is not self.engine:
            if self.engine is not None:
                self.refuse("it uses tensors of two devices")
            self.engine = tensor._engine
        history = history_of(tensor)
        history.trace, history.value = self.mark, value
        if id(tensor) in self._outside:
            self._outside[id(tensor)] = value
        return value

    def _constant(self, held: Any) -> int:
        value = self._new_value()
        self.program.constants[value] = held
        self._fixed.add(value)
        return value

    def add_constant(self, tensor: Tensor, copy: bool = True, shared: bool = False) -> None:
        """A tensor of data from Python, which is the same at each run.

        It is `shared` if an array has the same memory.
        """
        engine, handle = tensor._engine, tensor._handle
        held = Tensor(engine, engine.run("copy", handle)[0] if copy else handle)
        self._bind(tensor, self._constant(held))
        self.uploaded_bytes += held.nbytes if copy else 0
        if shared:
            self._lend(tensor)

    def _lend(self, tensor: Tensor) -> None:
        history, array = history_of(tensor), tensor._engine.to_numpy(tensor._handle)
        history.seen = history.seen or Link()
        self._lent.setdefault(family(tensor), []).append((array, array.tobytes()))

    def read_elements(self, tensor: Tensor) -> None:
        if self.final_value(tensor) not in self._fixed:
            self.refuse("it reads a tensor's elements in Python, as `if x > 0` and `float(x)` do")
        elif tensor.device == "native":
            self._lend(tensor)

    def read_grad(self, tensor: Tensor) -> None:
        if id(tensor) not in self.grads_set:
            self.grads_read.setdefault(id(tensor), (tensor, history_of(tensor).grad))

    def write_grad(self, tensor: Tensor) -> None:
        self.grads_set[id(tensor)] = tensor

    def drew(self, seed: int, draw: Callable[[], int]) -> None:
        """`draw` gave this seed, and gives the next run's."""
        self._drawn[seed] = len(self.draws)
        self.draws.append(draw)

    def _emit(self, op: str, inputs: Sequence[int], count: int = 1, **fields: Any) -> list[int]:
        outputs = [self._new_value() for _ in range(count)]
        fields = {"attrs": {}, "differentiable": grad_enabled.get(), **fields}
        step = Step(op, inputs=inputs, outputs=outputs, name=self.label, **fields)
        self.program.steps.append(step)
        if self._fixed.issuperset(step.reads()):
            self._fixed.update(outputs)
        return outputs

    def add(
        self, name: str, attrs: dict[str, Any], inputs: Sequence[Any], outputs: Sequence[Tensor]
    ) -> None:
        values, attrs, computed = [self.value_of(x) for x in inputs], dict(attrs), {}
        traits = outputs[0]._engine.traits.get(name) if outputs else None
        shaped_by = traits.shaped_by if traits else None
        if shaped_by is not None and not self._fixed.issuperset(values[shaped_by:]):
            self.refuse(f"the shape that {name} gives depends on a tensor's elements")
        if attrs.get("seed") in self._drawn:
            position = self._drawn[attrs.pop("seed")]
            window = {"starts": [position], "ends": [position + 1]}
            computed["seed"] = self._emit("slice", [self.seeds], attrs=window)[0]
        attrs.pop("into", None)
        # With no writes in the program, a copy is the same value.
        op = "identity" if name == "copy" else name
        results = self._emit(op, values, len(outputs), attrs=attrs, computed=computed)
        if traits and traits.measures:
            self._fixed.update(results)
        for output, value in zip(outputs, results, strict=True):
            self._bind(output, value)
        if traits and traits.view and isinstance(inputs[0], Tensor):
            self.viewed.add(family(inputs[0]))
            self._note_views(name, attrs, inputs, outputs)

    def _note_views(
        self, name: str, attrs: dict[str, Any], inputs: Sequence[Any], outputs: Sequence[Tensor]
    ) -> None:
        source = inputs[0]
        root, steps = self.path_of(source)
        for index, output in enumerate(outputs):
            if self._is_view(name, source, output):
                step = ViewStep(name, attrs, inputs[1:], index, grad_enabled.get())
                self._paths[history_of(output)] = Path(root, (*steps, step))

    def _is_view(self, name: str, source: Tensor, output: Tensor) -> bool:
        return overwrites.overlap(source, output)

    def name_layer(self, name: str, inputs: Sequence[Any], output: Tensor, **attrs: Any) -> None:
        """Tells an export that one layer stands for the ops that just gave `output`."""

    def _note_write(self, destination: Tensor) -> None:
        memory = family(destination)
        if memory in self._lent:
            self.refuse("it writes to a tensor that shares a NumPy array's memory; copy it first")
        if memory in self.viewed:
            self.written_through_views.add(memory)

    def add_write(
        self, name: str, attrs: dict[str, Any], inputs: Sequence[Any], written: Sequence[Tensor]
    ) -> None:
        values = [self.value_of(x) for x in inputs]
        if name == "update":
            attrs = {**attrs, "in_place": False}
            results = self._emit(name, values, len(written), attrs=attrs, differentiable=False)
        else:
            destination, source = inputs
            results = values[1:]
            if not isinstance(source, Tensor) or source.dtype is not destination.dtype:
                results = self._emit("cast", results, attrs={"dtype": destination.dtype})
            if getattr(source, "shape", ()) != destination.shape:
                results = self._emit("broadcast_to", results, attrs={"shape": destination.shape})
            results = self._emit("identity", results)
        hidden = name == "update" or not grad_enabled.get()
        for tensor, value in zip(written, results, strict=True):
            self.hid_a_write |= hidden and (tensor.requires_grad or name != "update")
            self._note_write(tensor)
            self._bind(tensor, value)

    def add_overlay(self, view: Tensor, destination: Tensor, differentiable: bool) -> None:
        """`destination` was written, and it has elements in common with `view`."""

        def emit(op: str, *inputs: int, **attrs: Any) -> int:
            return self._emit(op, inputs, attrs=attrs, differentiable=True)[0]

        old, sources = self.value_of(view), self._constant(overlap_map(view, destination))
        flat = emit("reshape", self.value_of(destination), shape=[-1])
        new = self._emit("identity", [emit("gather", flat, sources)], differentiable=differentiable)
        self._bind(view, emit("where", emit("less", sources, self.value_of(0)), old, new[0]))

    def finish(
        self, results: Sequence[Tensor], keeps_all: bool
    ) -> tuple[Program, Step | None, list[Tensor]]:
        """The program, the `update` that follows it, and the outside tensors that it writes.

        The program's first outputs are the distinct values of `results`. With `keeps_all`, it also
        runs the ops whose results nothing reads, since they may fail.
        """
        outputs = list(dict.fromkeys(self.final_value(result) for result in results))
        finals = {value: self.final_value(tensor) for value, tensor in self.externals.items()}
        changed = {value: final for value, final in finals.items() if final != value}
        written = [self.externals[value] for value in changed]
        self.program.inputs = [*self.externals, *([self.seeds] if self.draws else [])]
        if keeps_all:
            read = {*outputs, *(value for step in self.program.steps for value in step.reads())}
            steps = (step for step in self.program.steps if step.op != "update")
            outputs += [s.outputs[0] for s in steps if s.outputs and read.isdisjoint(s.outputs)]
        if not changed:
            return self.program.pruned(outputs), None, written
        inputs, copies = [self.value_of(None)], 0
        last = next((step for step in reversed(self.program.steps) if step.op == "update"), None)
        if last is not None:
            inputs, copies = self._deferred(last, changed, outputs) or (inputs, copies)
        inputs = [*itertools.chain.from_iterable(changed.items()), *inputs]
        update = Step("update", {"copies": copies + len(changed)}, inputs, [])
        unneeded = {*self.externals, self.value_of(None)}
        outputs = list(dict.fromkeys([*outputs, *(v for v in inputs if v not in unneeded)]))
        return self.program.pruned(outputs), update, written

    def _deferred(
        self, step: Step, changed: dict[int, int], outputs: Sequence[int]
    ) -> tuple[list[int], int] | None:
        """Takes from `changed` what `step` can write in place once all else has run."""
        absent = self.value_of(None)
        present = [None if value == absent else value for value in step.inputs]
        assert self.engine is not None
        written = self.engine.traits[step.op].written(present, step.attrs)
        targets = [step.inputs[index] for index in written]
        if [changed.get(target) for target in targets] != list(step.outputs):
            return None
        others = [changed[value] for value in changed.keys() - targets]
        rest = self.program.pruned([*outputs, *others])
        if any(kept is step for kept in rest.steps):
            return None
        for target in targets:
            del changed[target]
        return list(step.inputs), step.attrs.get("copies", 0)
