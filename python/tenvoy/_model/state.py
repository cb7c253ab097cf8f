"""Calls of a model that carry outputs to the next call's inputs, inside the engine."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from .._hosts import Handle
from .._hosts.errors import InputError, InputTypeError, UnsupportedError
from .feeds import Feeds, argument, by_name, listed
from .generated_inputs import DecoderInputs
from .lane import Lane, Pin, Turn
from .state_layout import carried_pairs, first_value

if TYPE_CHECKING:
    from .model import Model


class Snapshot(NamedTuple):
    """A state between two steps. A step makes a new one, so one that fails changes nothing."""

    #: Keeps the engine that holds the carried values.
    pin: Pin | None = None
    #: The carried values, once there has been a step.
    handle: Handle = None
    #: How many tokens the model has read.
    length: int = 0
    #: The tokens after those, such as the last that `generate` gave. The next step reads them.
    unread: tuple[int, ...] = ()


class Resident(NamedTuple):
    """An input that is in the engine already, so that several steps share one crossing."""

    handle: Handle
    shape: tuple[int, ...]


class State:
    """A model's memory of its earlier calls, which `Model.stateful` makes."""

    def __init__(self, model: Model, carry: Mapping[str, str] | None) -> None:
        self._model = model
        self._pairs = carried_pairs(model.inputs, model.outputs, carry)
        self._input_places = {info.name: at for at, info in enumerate(model.inputs)}
        self._output_places = {info.name: at for at, info in enumerate(model.outputs)}
        carried = set(self._pairs.values())
        #: The inputs that are not carried, in order.
        self.inputs = [info for at, info in enumerate(model.inputs) if at not in self._pairs]
        #: The outputs that are not carried, in order.
        self.outputs = [info for at, info in enumerate(model.outputs) if at not in carried]
        self._decoder = DecoderInputs(self.inputs)
        self._snapshot = Snapshot()

    @property
    def carry(self) -> dict[str, str]:
        """The name of each carried output, and of the input that it becomes."""
        inputs, outputs = self._model.inputs, self._model.outputs
        return {outputs[source].name: inputs[at].name for at, source in self._pairs.items()}

    @property
    def length(self) -> int:
        """How many tokens a decoder has been given or has generated since the last reset."""
        return self._snapshot.length + len(self._snapshot.unread)

    def predict(
        self, feeds: Feeds, *, outputs: Sequence[str] | None = None, timeout: float | None = None
    ) -> dict[str, Any]:
        """Runs one step, and gives its outputs by name. If it raises, the state is as it was.

        Args:
            feeds: The inputs that are not carried, by name or in a list. A decoder's mask and
                positions may be left out. Feeding a carried input replaces its value.
            outputs: The outputs to give, which may be carried ones. By default, all the others.
            timeout: This call's seconds, in place of the model's.
        """
        while True:
            before = self._snapshot
            turn = Turn(timeout, before.pin)
            after, results = self._model._lanes.run(self._predicted, turn, before, feeds, outputs)
            if self._advance(before, after):
                return results

    async def predict_async(
        self, feeds: Feeds, *, outputs: Sequence[str] | None = None, timeout: float | None = None
    ) -> dict[str, Any]:
        """As `predict`, without blocking the event loop. Cancelling leaves the state as it was."""
        while True:
            before = self._snapshot
            turn, run = Turn(timeout, before.pin), self._model._lanes.run_async
            after, results = await run(self._predicted, turn, before, feeds, outputs)
            if self._advance(before, after):
                return results

    def reset(self) -> None:
        """Forgets every call, and frees what was carried."""
        self._snapshot = Snapshot()

    def copy(self) -> State:
        """A state that goes on from here by itself. The two share memory until they differ."""
        return copy.copy(self)

    def _advance(self, before: Snapshot, after: Snapshot) -> bool:
        """Takes a step's result, unless another call has moved the state since the step began."""
        if self._snapshot is not before:
            return False
        self._snapshot = after
        return True

    def _predicted(
        self, lane: Lane, snapshot: Snapshot, feeds: Feeds, names: Sequence[str] | None
    ) -> tuple[Snapshot, dict[str, Any]]:
        if isinstance(names, str):
            raise InputTypeError(f"outputs must be a list of names, not {names!r}")
        names = [info.name for info in self.outputs] if names is None else list(names)
        if unknown := [name for name in names if name not in self._output_places]:
            known = listed(self._output_places)
            raise InputError(f"the model has no output {unknown[0]!r}: its outputs are {known}")
        named, decoder = by_name(feeds, self.inputs), self._decoder
        if snapshot.unread and decoder.tokens:
            constant = {name: named[name] for name in named if name not in decoder.made_names}
            for token in snapshot.unread:
                unread = constant | {decoder.tokens.name: [[token]]}
                snapshot, _ = self._step(lane, snapshot, unread, [])
        snapshot, values = self._step(lane, snapshot, named, names)
        return snapshot, dict(zip(names, values, strict=True))

    def _step(
        self,
        lane: Lane,
        snapshot: Snapshot,
        feeds: Mapping[str, Any],
        outputs: Sequence[str],
        draw: float | None = None,
        sampling: Mapping[str, Any] | None = None,
    ) -> tuple[Snapshot, list[Any]]:
        """One call into the engine. With a `draw`, the one output is replaced by a token."""
        engine, program, model = lane.engine, lane.program, self._model
        if program.translator:
            raise UnsupportedError("a model with strings or maps cannot carry a state")
        values, shapes = self._in_engine(lane, feeds)
        length, decoder = snapshot.length, self._decoder
        if shape := shapes.get(decoder.tokens.name) if decoder.tokens else None:
            made = decoder.around(shape[0] if len(shape) > 1 else 1, length, shape[-1])
            absent = {name: made[name] for name in made if name not in values}
            values |= self._in_engine(lane, absent)[0]
            length += shape[-1]
        required = [info.name for info in self.inputs if info.containers[:1] != ("optional",)]
        if missing := [name for name in required if name not in values]:
            raise InputError(f"these inputs are missing: {listed(missing)}")
        if snapshot.handle is None:
            fed = [(info, shapes[info.name]) for info in self.inputs if info.name in shapes]
            if decoder.tokens and shape and len(shape) > 1:
                # Exporters may give a cache's length the name of the tokens' or the mask's.
                fed = [(decoder.tokens, shape[:1])]
            fresh = [model.inputs[at] for at in self._pairs if model.inputs[at].name not in values]
            values |= self._in_engine(lane, {it.name: first_value(it, fed) for it in fresh})[0]
        attrs = {
            "fed": [self._input_places[name] for name in values],
            "wanted": [self._output_places[name] for name in outputs],
            "carried_inputs": list(self._pairs),
            "carried_outputs": list(self._pairs.values()),
            # With a past, a merged model gives empty stand-ins for the encoder's keys and values.
            "skips_empty": decoder.has_branches,
            "shapes": [model._resized.get(it.name) for it in model.inputs if model._resized],
            **(sampling or {}),
        }
        number = None if draw is None else np.array(draw)
        inputs = [snapshot.handle, number, *values.values()]
        handle, *results = program.call(engine, engine.op("step_onnx", attrs), inputs)
        return Snapshot(snapshot.pin or lane.pin(), handle, length), results

    def _in_engine(
        self, lane: Lane, feeds: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, tuple[int, ...]]]:
        """The feeds as the engine takes them, and the shapes of those that are arrays."""
        values, shapes = {}, {}
        for name, value in feeds.items():
            if name not in self._input_places:
                known = listed(info.name for info in self.inputs)
                raise InputError(f"the model has no input {name!r}: its inputs are {known}")
            if isinstance(value, Resident):
                values[name], shapes[name] = value
                continue
            info = self._model.inputs[self._input_places[name]]
            values[name] = value = argument(lane.engine, value, info)
            if isinstance(value, np.ndarray):
                shapes[name] = value.shape
        return values, shapes

    def __copy__(self) -> State:
        twin = object.__new__(State)
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, _: object) -> State:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise InputTypeError("a state lives in its model's engine, and cannot be pickled")

    def __repr__(self) -> str:
        inputs, outputs = ([info.name for info in side] for side in (self.inputs, self.outputs))
        return f"State(inputs={inputs}, outputs={outputs}, carried={len(self._pairs)})"


def stateful(model: Model, carry: Mapping[str, str] | None) -> State:
    state = State(model, carry)
    if not state._pairs:
        inputs, outputs = (listed(it.name for it in side) for side in (model.inputs, model.outputs))
        raise InputError(
            f"nothing says which of the outputs {outputs} become which of the inputs {inputs}: "
            "pass carry={output: input}"
        )
    return state
