"""One call of a compiled function, kept so that the engine can repeat it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._autograd import overwrites, tape
from .._autograd.backward import gradients_of
from .._autograd.rules import Call
from .._core import transfer
from .._core.dispatch import apply
from .._core.history import History, history_of
from .._core.mode import enable_grad
from .._core.tensor import Tensor
from .._hosts import Handle
from .._hosts.dtypes import int64
from .._hosts.errors import DeadlineError, MemoryLimitError
from . import nested
from .guards import Guards
from .program import run_on
from .trace import Trace, new_seeds

# A tensor that a replay finds again: an argument by its position, or one that the function holds.
Source = int | Tensor


class Recording:
    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.refusal = guards.refusal
        self.compiled: Handle | None = None
        # Whose `grad` was read, and whether it was None.
        self._grads_read: list[tuple[Source, bool]] = []

    def record(self, call: Callable[[], Any], arguments: Sequence[Tensor]) -> Any:
        """Runs `call`, which uses `arguments`, and gives its result."""
        trace = Trace()
        for argument in arguments:
            trace.value_of(argument)
        with trace.recording():
            result = call()
            self._finish(trace, result, arguments)
        self.refusal = self.refusal or trace.refusal
        return result

    def _finish(self, trace: Trace, result: Any, arguments: Sequence[Tensor]) -> None:
        results: list[Any] = []
        others: list[Any] = []
        self._form = nested.flatten_result(result, results, others)
        if unknown := others or [x for x in results if not isinstance(x, Tensor)]:
            return trace.refuse(f"it returns a {type(unknown[0]).__name__}")
        sources: dict[int, Source] = dict(self.guards.tensors)
        sources.update((id(argument), index) for index, argument in enumerate(arguments))
        read = [pair for key, pair in trace.grads_read.items() if key in sources]
        self._grads_read = [(sources[id(tensor)], grad is None) for tensor, grad in read]
        grads_set = [
            (sources[k], history_of(t).grad) for k, t in trace.grads_set.items() if k in sources
        ]
        fresh = [t for t in (*results, *(g for _, g in grads_set)) if t is not None]
        fresh = [t for t in {id(t): t for t in fresh}.values() if id(t) not in sources]
        program, self._update, written = trace.finish(fresh)

        # The inputs: arguments, what the function holds, gradients that it read, and seeds.
        holders = {id(grad): sources[id(tensor)] for tensor, grad in read if grad is not None}
        outside = [
            (v, t) for v, t in trace.externals.items() if not isinstance(sources.get(id(t)), int)
        ]
        held = [(value, tensor) for value, tensor in outside if id(tensor) not in holders]
        grads = [(value, tensor) for value, tensor in outside if id(tensor) in holders]
        if any(id(tensor) not in sources for _, tensor in held):
            return trace.refuse("it uses a tensor whose origin cannot be watched")
        inputs = [*arguments, *(tensor for _, tensor in held + grads)]
        program.inputs = [*list(trace.externals)[: len(arguments)], *(v for v, _ in held + grads)]
        program.inputs += [trace.seeds] if trace.draws else []
        self._layouts = [x._layout or x._describe() for x in inputs]
        self._layouts += [(int64.code, (len(trace.draws),))] if trace.draws else []
        self._held = [tensor for _, tensor in held]
        self._held_handles = [tensor._handle for tensor in self._held]
        self._grad_holders = [holders[id(tensor)] for _, tensor in grads]
        positions = {id(tensor): index for index, tensor in enumerate(inputs)}
        self._written = [positions[id(tensor)] for tensor in written]
        self._families = {_family(tensor) for tensor in self._held}
        self._written_families = {_family(t) for t in written if id(t) in self.guards.tensors}

        # Tensors of one value each get their own memory.
        values = [history_of(tensor).value for tensor in fresh]
        self._slots = [program.outputs.index(value) for value in values]
        self._result_count = len(set(values))
        places: dict[int, Any] = {id(tensor): (index,) for index, tensor in enumerate(fresh)}
        places = {**sources, **places}
        self._results = [places[id(tensor)] for tensor in results]
        self._grads_set = [(s, None if g is None else places[id(g)]) for s, g in grads_set]
        self._on_tape = [i for i, tensor in enumerate(fresh) if _is_on_live_tape(tensor)]
        if any(history_of(t).leaf for t in fresh) or any(not t.is_leaf for t in written):
            trace.refuse("it leaves gradient history in a tensor from outside, or returns a leaf")
        if any(fresh[i]._autograd.node.retained for i in self._on_tape):
            trace.refuse("it returns a tensor that retains its gradient")
        if self._on_tape and trace.hid_a_write and any(t.requires_grad for t in written):
            trace.refuse("it changes a weight and returns a tensor that requires a gradient")
        self._program, self._engine, self._draws = program, trace.engine, trace.draws
        if trace.engine is None:
            trace.refuse("it uses no tensor")
        return None

    def applies(self, arguments: Sequence[Tensor]) -> bool:
        if tape.wrote_through_a_view:
            for tensor in self.guards.tensors.values():
                tape.catch_up(tensor)
        return self.guards.hold() and all(
            (history_of(_found(source, arguments)).grad is None) is absent
            for source, absent in self._grads_read
        )

    def confirm(self, second: Recording) -> None:
        """Compiles, if a second recording under the same Python state did the same."""
        self.refusal = self.refusal or second.refusal
        if self.refusal is not None or self._engine is None:
            return
        # The call has had its effects by now, so it must not fail.
        try:
            if self._summary() != second._summary():
                self.refusal = "two calls with the same Python state ran different ops"
            else:
                self._run = self._engine.op("run_program", {})
                self.compiled = self._program.compiled(
                    self._engine, self._layouts, self._result_count, self._update
                )
        except (MemoryLimitError, DeadlineError) as error:
            self.refusal = f"compiling it passed a limit: {error}"

    def _summary(self) -> Any:
        program = self._program
        constants = [
            (held.dtype, held.shape, transfer.to_bits(held).tobytes())
            if isinstance(held, Tensor)
            else repr(held)
            for held in program.constants.values()
        ]
        steps = repr((program.steps, program.inputs, program.outputs, self._update))
        return steps, constants, self._form, list(map(id, self._held))

    def aliases(self, arguments: Sequence[Tensor]) -> bool:
        """Whether an argument may share memory with another input, and either is written."""
        if not self._written:
            return False
        families = [_family(argument) for argument in arguments]
        return not self._written_families.isdisjoint(families) or any(
            families[index] in self._families or families.count(families[index]) > 1
            for index in self._written
            if index < len(families)
        )

    def replay(self, arguments: Sequence[Tensor]) -> Any:
        engine: Any = self._engine
        late: list[Any] = [history_of(_found(s, arguments)).grad for s in self._grad_holders]
        if self._draws:
            late.append(Tensor(engine, engine.from_numpy(new_seeds(self._draws))))
        inputs = [*arguments, *self._held, *late]
        saved = self._saved(inputs) if self._on_tape else inputs
        handles = [x._handle for x in arguments] + self._held_handles + [x._handle for x in late]
        outputs = engine.apply(self._run, self.compiled, *handles)
        if overwrites.watching():
            overwrites.note([inputs[index] for index in self._written])
        fresh = [Tensor(engine, outputs[slot]) for slot in self._slots]
        if len(fresh) > self._result_count:
            fresh = [apply("copy", tensor) for tensor in fresh]
        if self._on_tape:
            tape.Node("compile", {}, saved, [fresh[i] for i in self._on_tape]).rule = self._rule

        def placed(place: Any) -> Any:
            return fresh[place[0]] if type(place) is tuple else _found(place, arguments)

        for source, place in self._grads_set:
            history_of(_found(source, arguments)).grad = None if place is None else placed(place)
        return nested.rebuild(self._form, map(placed, self._results))

    def _saved(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        saved = list(inputs)
        for index in self._written:
            saved[index] = apply("copy", inputs[index])
        return saved

    def _rule(self, _: Tensor, op: Call) -> list[Tensor | None]:
        """Runs the program again on the tape, so that a replay keeps no intermediate results."""
        inputs = [x.detach().requires_grad_() if x.requires_grad else x for x in op.inputs]
        values = [self._program.outputs[self._slots[index]] for index in self._on_tape]
        with enable_grad():
            outputs = self._program.pruned(values).run(inputs, run_on(op.outputs[0]._engine))
        pairs = [pair for pair in zip(outputs, op.gradients, strict=True) if pair[1] is not None]
        found = gradients_of([output for output, _ in pairs], [g for _, g in pairs])
        gradients = {id(leaf): gradient for leaf, gradient in found}
        return [gradients.get(id(x)) for x in inputs]


def _found(source: Source, arguments: Sequence[Tensor]) -> Tensor:
    return source if isinstance(source, Tensor) else arguments[source]


def _family(tensor: Tensor) -> int:
    history: History | None = tensor._autograd
    return id(tensor if history is None or history.seen is None else history.seen.family)


def _is_on_live_tape(tensor: Tensor) -> bool:
    """Whether `backward` would work: it needs a node, and none behind it may have been freed."""
    pending, visited = [tape.edge_of(tensor)], set()
    while pending:
        edge = pending.pop()
        if isinstance(edge, tuple) and edge[0] not in visited:
            if edge[0].log is None:
                return False
            visited.add(edge[0])
            pending += edge[0].edges
    return bool(visited)
