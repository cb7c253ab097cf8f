"""One call of a compiled function, kept so that the engine can repeat it."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from .._autograd import overwrites, tape
from .._autograd.backward import pulled_back
from .._autograd.rules import Call
from .._core import mirrors, transfer
from .._core.dispatch import apply
from .._core.history import history_of
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._hosts import Engine, Handle, shared_engine
from .._hosts.dtypes import int64
from .._hosts.errors import DeadlineError, MemoryLimitError
from . import memory, nested
from .guards import TOO_COSTLY, Guards
from .memory import Region, ViewStep, family
from .program import run_on
from .snapshot import BYTES_PER_PLACE, is_same
from .trace import Trace, new_seeds

# A tensor that a replay finds again: an argument by its position, or one that the function holds.
Source = int | Tensor

# A check of Python's state must cost less than the ops that a replay spares. It may look at this
# many places, and this many more for each op.
FREE_PLACES, PLACES_PER_OP = 2048, 128


class Recording:
    """The inputs of its program are the arguments, the tensors that the function holds, the
    gradients that it read, and the seeds. All but the held ones are loose: new at each call.
    """

    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.refusal = guards.refusal
        self.compiled: Handle | None = None
        # Whether `aliases` was true of the recorded call, whose program may then be wrong.
        self.was_aliased = False
        # With this false, the refusal stands in any state, since checking that would be too slow.
        self._is_guarded = guards.refusal is None
        self._conditions: list[tuple[Callable[[], Any], Any]] = []
        # Whose `grad` was read, and what `_state_of` said of it.
        self._grads_read: list[tuple[Source, bool | None]] = []
        self._grad_holders: list[Source] = []
        # The strides of the loose inputs, if they decide which tensors share memory.
        self._strides: list[list[int]] | None = None
        self._written: list[int] = []

    def record(self, call: Callable[[], Any], arguments: Sequence[Tensor]) -> Any:
        """Runs `call`, which uses `arguments`, and gives its result."""
        if not self._is_guarded:
            return call()
        trace = Trace()
        self._held_arguments = self._held_among(arguments)
        for argument in arguments:
            trace.value_of(argument)
        with trace.recording():
            result = call()
            self._finish(trace, result, arguments)
        self._conditions = list(trace.conditions.items())
        self.refusal = trace.refusal
        spared = PLACES_PER_OP * len(trace.program.steps) + trace.uploaded_bytes // BYTES_PER_PLACE
        if self.guards.snapshot.cost > FREE_PLACES + spared:
            self.refusal, self._is_guarded = self.refusal or TOO_COSTLY, False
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
        self._grads_read = [(sources[id(tensor)], _state_of(grad)) for tensor, grad in read]
        holders = {id(grad): sources[id(tensor)] for tensor, grad in read if grad is not None}
        if len(holders.keys() - sources.keys()) < sum(grad is not None for _, grad in read):
            return trace.refuse("it also reaches a tensor's grad by another way")
        grads_set = [
            (sources[k], history_of(t).grad) for k, t in trace.grads_set.items() if k in sources
        ]
        given = [*results, *(grad for _, grad in grads_set if grad is not None)]
        fresh, views = _fresh_and_views(trace, list(dict.fromkeys(given)))
        program, self._update, written = trace.finish(fresh, self.guards.catches)
        if trace.engine is None:
            return trace.refuse("it uses no tensor")
        if not trace.externals:
            trace.depends_on(_default_engine)

        outside = list(trace.externals.items())[len(arguments) :]
        held = [(value, tensor) for value, tensor in outside if id(tensor) not in holders]
        grads = [(value, tensor) for value, tensor in outside if id(tensor) in holders]
        if any(id(tensor) not in sources for _, tensor in held):
            return trace.refuse("it uses a tensor whose origin cannot be watched")
        inputs = [*arguments, *(tensor for _, tensor in held + grads)]
        program.inputs = [*list(trace.externals)[: len(arguments)], *(v for v, _ in held + grads)]
        program.inputs += [trace.seeds] if trace.draws else []
        self._program, self._engine, self._draws = program, trace.engine, trace.draws
        self._layouts = [x._layout or x._describe() for x in inputs]
        self._layouts += [(int64.code, (len(trace.draws),))] if trace.draws else []
        self._held = [tensor for _, tensor in held]
        self._held_handles = [tensor._handle for tensor in self._held]
        self._grad_holders = [holders[id(tensor)] for _, tensor in grads]

        # A replay lists the inputs, the program's results and the views, and finds each by place.
        places = {id(tensor): place for place, tensor in enumerate([*inputs, *fresh, *views])}
        self._results = [places[id(tensor)] for tensor in results]
        self._grads_set = [(s, None if g is None else places[id(g)]) for s, g in grads_set]
        self._views: list[tuple[int, tuple[ViewStep, ...], bool]] = []
        for view in views:
            root, steps = trace.path_of(view)
            is_detached = history_of(view).detached is not history_of(root).detached
            self._views.append((places[id(root)], steps, is_detached))
        values = [trace.value_of(tensor) for tensor in fresh]
        self._slots = [program.outputs.index(value) for value in values]
        self._result_count = len(set(values))
        self._on_tape = [index for index, tensor in enumerate(fresh) if _live_nodes(tensor)]
        if trace.refusal is None:
            self._check_gradients(trace, fresh, views, written)
            self._written = [places[id(tensor)] for tensor in written]
            self._note_memory(trace, inputs, len(arguments), [*fresh, *views])
        return None

    def _check_gradients(
        self, trace: Trace, fresh: list[Tensor], views: list[Tensor], written: list[Tensor]
    ) -> None:
        """Refuses a call that leaves more on the tape than a replay can put there."""
        made = [*fresh, *views]
        if any(history_of(t).leaf for t in made) or any(not t.is_leaf for t in written):
            trace.refuse("it leaves gradient history in a tensor from outside, or returns a leaf")
        if any(type(tensor) is not Tensor for tensor in made):
            trace.refuse("it returns a new tensor of a subclass")
        nodes = {
            node for tensor in made for node in _live_nodes(tensor) if node.order > trace.start
        }
        if any(kept() is not None for node in nodes for kept in node.retained):
            trace.refuse("it returns a tensor that retains its gradient")
        if any(node.custom for node in nodes):
            trace.refuse("it returns a result whose gradient a custom function is yet to compute")
        if self._on_tape and trace.hid_a_write and any(t.requires_grad for t in written):
            trace.refuse("it changes a weight and returns a tensor that requires a gradient")
        for view in views:
            root, steps = trace.path_of(view)
            follows = root.requires_grad and all(step.differentiable for step in steps)
            if view.requires_grad != follows:
                trace.refuse("it returns a view with a gradient history of its own")

    def _note_memory(
        self, trace: Trace, inputs: list[Tensor], argument_count: int, made: list[Tensor]
    ) -> None:
        engine, held_end = self._engine, argument_count + len(self._held)
        loose = [*inputs[:argument_count], *inputs[held_end:]]
        # Whether `reshape` copies depends on strides, and shows in writes and in shared results.
        counts = collections.Counter(map(family, [*inputs, *made]))
        shared = {family(tensor) for tensor in made if counts[family(tensor)] > 1}
        if trace.reads_layout or (shared | trace.written_through_views) - {
            *map(family, self._held)
        }:
            self._strides = list(map(memory.strides, loose))
        if not self._written:
            return
        spans = memory.spans(engine, self._held)
        written = {at - argument_count for at in self._written if argument_count <= at < held_end}
        arrays = memory.buffer_spans(engine, self.guards.snapshot.buffers)
        self._held_region = Region([*spans, *arrays])
        self._written_region = Region(spans[at] for at in written)
        self._loose_written = {
            at if at < argument_count else at - len(self._held)
            for at in self._written
            if not argument_count <= at < held_end
        }
        # The trace follows a write among the views of one family, but not through NumPy.
        if any(map(self._written_region.meets, arrays)) or any(
            not written.isdisjoint((a, b)) and family(self._held[a]) is not family(self._held[b])
            for a, b in memory.overlapping(spans)
        ):
            trace.refuse("it writes to a tensor whose memory it also reaches through NumPy")
        self.was_aliased = self._overlap(loose)

    def _held_among(self, arguments: Sequence[Tensor]) -> list[int | None]:
        """An argument that the function also holds is one input, but only while they are one."""
        held = self.guards.tensors
        return [key if key in held else None for key in map(id, arguments)]

    def _loose(self, arguments: Sequence[Tensor]) -> Sequence[Any]:
        if not self._grad_holders:
            return arguments
        return [*arguments, *[history_of(_found(s, arguments)).grad for s in self._grad_holders]]

    def state_holds(self) -> bool:
        if not self._is_guarded:
            return True
        for reader, value in self._conditions:
            if not is_same(reader(), value):
                return False
        return self.guards.snapshot.holds()

    def applies(self, arguments: Sequence[Tensor]) -> bool:
        if not self._is_guarded:
            return True
        if tape.wrote_through_a_view:
            for tensor in self.guards.tensors.values():
                if tensor._autograd is not None:
                    tape.catch_up(tensor)
        if self._held_among(arguments) != self._held_arguments or not self.state_holds():
            return False
        for source, state in self._grads_read:
            if _state_of(history_of(_found(source, arguments)).grad) is not state:
                return False
        strides = self._strides
        return strides is None or strides == list(map(memory.strides, self._loose(arguments)))

    def aliases(self, arguments: Sequence[Tensor]) -> bool:
        """Whether a loose input may share memory with another input, and either is written."""
        return bool(self._written) and self._overlap(self._loose(arguments))

    def _overlap(self, loose: Sequence[Tensor]) -> bool:
        spans, written = memory.spans(self._engine, loose), self._loose_written
        if any(map(self._written_region.meets, spans)):
            return True
        return bool(written) and (
            any(self._held_region.meets(spans[at]) for at in written)
            or not all(map(written.isdisjoint, memory.overlapping(spans)))
        )

    def confirm(self, second: Recording) -> None:
        """Compiles, if a second recording under the same Python state did the same."""
        self.refusal = self.refusal or second.refusal
        if self.refusal is not None:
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
        return steps, constants, self._form, self._results, list(map(id, self._held))

    def replay(self, arguments: Sequence[Tensor]) -> Any:
        engine = self._engine
        late: list[Any] = [history_of(_found(s, arguments)).grad for s in self._grad_holders]
        tensors = inputs = [*arguments, *self._held, *late]
        if self._draws:
            late.append(Tensor(engine, engine.from_numpy(new_seeds(self._draws))))
            inputs = [*inputs, late[-1]]
        saved = self._saved(inputs) if self._on_tape else inputs
        handles = [x._handle for x in arguments] + self._held_handles + [x._handle for x in late]
        outputs = engine.apply(self._run, self.compiled, *handles)
        if overwrites.watching():
            overwrites.note([inputs[index] for index in self._written])
        if self._written and mirrors.live:
            with no_grad():
                mirrors.reflect([inputs[index] for index in self._written])
        fresh = [Tensor(engine, outputs[slot]) for slot in self._slots]
        if len(fresh) > self._result_count:
            # Two tensors that have one value each get their own memory.
            fresh = [apply("copy", tensor) for tensor in fresh]
        if self._on_tape:
            tape.Node("compile", {}, saved, [fresh[i] for i in self._on_tape]).rule = self._rule
        tensors = tensors + fresh
        for root, steps, is_detached in self._views:
            view = memory.view_of(tensors[root], steps)
            tensors.append(view.detach() if is_detached and not view.requires_grad else view)
        for source, place in self._grads_set:
            history_of(_found(source, arguments)).grad = None if place is None else tensors[place]
        return nested.rebuild(self._form, map(tensors.__getitem__, self._results))

    def _saved(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        saved = list(inputs)
        for index in self._written:
            saved[index] = apply("copy", inputs[index])
        return saved

    def _rule(self, _: Tensor, op: Call) -> list[Tensor | None]:
        """Runs the program again on the tape, so that a replay keeps no intermediate results."""
        values = [self._program.outputs[self._slots[index]] for index in self._on_tape]
        program, runner = self._program.pruned(values), run_on(self._engine)
        return pulled_back(lambda *inputs: program.run(inputs, runner), op.inputs, op.gradients)


def _default_engine() -> Engine:
    return shared_engine(None)


def _found(source: Source, arguments: Sequence[Tensor]) -> Tensor:
    return source if isinstance(source, Tensor) else arguments[source]


def _state_of(grad: Tensor | None) -> bool | None:
    return None if grad is None else grad.requires_grad


def _fresh_and_views(trace: Trace, given: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """What the program must give, and what a replay then takes as views.

    A result is taken as a view if it shares memory with an input or with another result.
    """
    for tensor in given:
        trace.final_value(tensor)
    outside = set(trace.externals.values())
    roots = {tensor: trace.path_of(tensor).root for tensor in given if tensor not in outside}
    counts = collections.Counter(roots.values())
    shared = {x: root for x, root in roots.items() if root in outside or counts[root] > 1}
    sources = dict.fromkeys(shared.get(x, x) for x in roots)
    views = [x for x, root in shared.items() if x is not root]
    return [x for x in sources if x not in outside], views


def _live_nodes(tensor: Tensor) -> set[tape.Node]:
    """The nodes that `backward` would visit. There are none if any of them has been freed."""
    pending, visited = [tape.edge_of(tensor)], set()
    while pending:
        edge = pending.pop()
        if isinstance(edge, tuple) and edge[0] not in visited:
            if edge[0].log is None:
                return set()
            visited.add(edge[0])
            pending += edge[0].edges
    return visited
