"""A loaded ONNX model, and all that a user does with it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy import ndarray

from .._core.above import above
from .._hosts import Engine, Handle
from .._hosts.devices import open_device
from .._hosts.dtypes import FIRST_EXTENSION_CODE, numpy_dtype
from .._hosts.errors import InputError, InputTypeError
from .._hosts.limits import checked_concurrency
from .feeds import Feeds, argument, arguments, by_name, listed
from .lanes import Lane, Lanes, ModelStats, Turn
from .program import Program
from .resize import resized_inputs, resized_outputs
from .source import Files, Source
from .tensor_data import TensorData
from .values import Shape, TensorInfo

if TYPE_CHECKING:
    from .profile import Profile
    from .state import State


class Model:
    """A loaded model, which `load` makes. Any number of threads may use it at once."""

    def __init__(
        self,
        source: Source | Files,
        device: dict[str, Any],
        settings: dict[str, Any],
        concurrency: int | None = None,
    ) -> None:
        source = source if isinstance(source, Source) else Source.from_files(source)
        self._source: Source | None = source
        self._options = device, settings, concurrency
        self._lanes = Lanes(
            functools.partial(open_device, **device),
            functools.partial(Program, source=source, settings=settings),
            checked_concurrency(concurrency),
        )
        program = self._lanes.first()
        self._declared_inputs, self._declared_outputs = program.inputs, program.outputs
        self._overridable = program.overridable
        #: The inputs that must be fed, in order.
        self.inputs = list(program.inputs)
        #: The outputs, in order.
        self.outputs = list(program.outputs)
        #: What the file says about itself, and the ops that it uses.
        self.metadata: dict[str, Any] = program.metadata
        self._output_names = [info.name for info in self.outputs]
        self._output_positions = {name: at for at, name in enumerate(self._output_names)}
        self._plain_dtypes = [(info.name, _plain_dtype(info)) for info in self.inputs]
        self._resized: dict[str, Shape] = {}

    @property
    def _engine(self) -> Engine:
        return self._lanes.engine

    @property
    def device(self) -> str:
        """Where the model runs: "native" or "wasm"."""
        return self._engine.device

    def get_inputs(self) -> list[TensorData]:
        """Zeros for each input, to fill with raw bytes. Sizes that vary need `resize` first."""
        return [info.blank() for info in self.inputs]

    def predict(
        self, feeds: Feeds, *, outputs: Sequence[str] | None = None, timeout: float | None = None
    ) -> dict[str, Any]:
        """Runs the model, and gives its outputs by name.

        A tensor is a NumPy array, a sequence a list, a map a dict, and an empty optional `None`.

        Args:
            feeds: The inputs by name, or in a list by position.
            outputs: The names of the outputs to give. What only others need is not computed.
            timeout: This call's seconds, in place of the model's. Its wait for a turn counts.

        Example:
            >>> model, pixels = tv.load("model.onnx"), np.zeros((8, 64))
            >>> model.predict({"pixels": pixels}, outputs=["logits"], timeout=30)["logits"].shape
            (8, 10)
        """
        if outputs is not None:
            return self._lanes.run(self._predicted, Turn(timeout), feeds, outputs)
        names = self._output_names
        if timeout is None:
            values = self._lanes.run_plain(self._run, feeds)
        else:
            values = self._lanes.run(self._run, Turn(timeout), feeds)
        return {names[0]: values[0]} if len(names) == 1 else dict(zip(names, values))  # noqa: B905

    async def predict_async(
        self, feeds: Feeds, *, outputs: Sequence[str] | None = None, timeout: float | None = None
    ) -> dict[str, Any]:
        """As `predict`, without blocking the event loop where Python has threads.

        Cancelling it drops the call if it is waiting, and stops it if it is running.
        """
        return await self._lanes.run_async(self._predicted, Turn(timeout), feeds, outputs)

    def _predicted(self, lane: Lane, feeds: Feeds, names: Sequence[str] | None) -> dict[str, Any]:
        if names is None:
            return dict(zip(self._output_names, self._run(lane, feeds), strict=True))
        if not isinstance(names, Iterable):
            raise InputTypeError(f"outputs must be a list of names, not {names!r}")
        names = [names] if isinstance(names, str) else list(names)
        return dict(zip(names, self._selected(lane, feeds, names), strict=True))

    def _selected(self, lane: Lane, feeds: Feeds, names: Sequence[str]) -> list[Any]:
        try:
            positions = [self._output_positions[name] for name in names]
        except (KeyError, TypeError) as error:
            known = listed(self._output_names)
            raise InputError(f"the model has no output {error}: its outputs are {known}") from None
        wanted = set(positions)
        is_all = len(wanted) == len(self._output_positions)
        values = self._run(lane, feeds, None if is_all else tuple(sorted(wanted)))
        return [values[at] for at in positions]

    def _run(self, lane: Lane, feeds: Feeds, only: tuple[int, ...] | None = None) -> list[Any]:
        """A value for each output, which is `None` outside the positions in `only`."""
        engine, program = lane.engine, lane.program
        resized, run = lane.runner
        if resized is not self._resized:
            resized, run = lane.runner = self._resized, _runner(engine, program, self._resized)
        # A small model takes less time than `_prepared` does.
        if type(feeds) is dict and len(feeds) == len(self._plain_dtypes) and program.is_plain:
            values = [run, (program if only is None else program.with_outputs(engine, only)).handle]
            for name, dtype in self._plain_dtypes:
                array = feeds.get(name)
                if type(array) is not ndarray or dtype is None or array.dtype != dtype:
                    break
                values.append(array)
            else:
                return engine.call(*values)
        program, values = self._prepared(lane, feeds)
        if program is not lane.program:
            run = _runner(engine, program, self._resized)
        program = program if only is None else program.with_outputs(engine, only)
        return program.call(engine, run, values)

    def _prepared(self, lane: Lane, feeds: Feeds) -> tuple[Program, list[Any]]:
        """The program that takes these feeds, and its inputs."""
        named, program = by_name(feeds, self.inputs), lane.program
        if overridden := tuple(info.name for info in self._overridable if info.name in named):
            program = program.with_inputs(lane.engine, overridden)
        return program, arguments(lane.engine, named, program.inputs)

    def stateful(self, carry: Mapping[str, str] | None = None) -> State:
        """A state, whose calls carry outputs to the next call's inputs inside the engine.

        Args:
            carry: The name of each output to carry, and of the input that it becomes. By default,
                pairs are found by their usual names, such as `past` and `present`.
        """
        from .state import stateful

        return stateful(self, carry)

    def generate(
        self,
        tokens: Any,
        *,
        max_new_tokens: int | None = 256,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop: Iterable[int] | int = (),
        state: State | None = None,
        feeds: Mapping[str, Any] | None = None,
    ) -> Iterator[int]:
        """Streams the token ids with which a decoder goes on from `tokens`.

        Args:
            tokens: The ids of one sequence.
            max_new_tokens: The most ids to give, or `None` for no limit.
            temperature: Divides the logits before a token is drawn; 0 takes the likeliest. The
                default is 0, or 1 if `top_k` or `top_p` is given.
            top_k: Draws among this many of the likeliest tokens.
            top_p: Draws among the fewest of those whose chances add up to this.
            seed: Makes the draws repeatable.
            stop: Ids that end the stream. The one that does is not given.
            state: A state to go on from, which then holds `tokens` and the ids that were given.
            feeds: Other inputs by name, such as an encoder's output.
        """
        from .generation import generate, sampling_options

        sampling = sampling_options(temperature, top_k, top_p)
        return generate(self, tokens, max_new_tokens, sampling, seed, stop, state, feeds)

    def profile(self, feeds: Feeds, runs: int = 5) -> Profile:
        """Where the time of `predict` goes, op by op, as the median of `runs` calls on `feeds`."""
        from .profile import profile_call

        def job(lane: Lane) -> Profile:
            program, values = self._prepared(lane, feeds)
            if program.translator:
                values = program.translator.encoded(values, {})
            run = _runner(lane.engine, program, self._resized)
            return profile_call(lane.engine, run, (program.handle, *values), runs)

        return self._lanes.run(job, Turn())

    def resize(self, shapes: Mapping[str, Sequence[int]] | Sequence[Sequence[int]]) -> None:
        """Fixes the shapes of inputs, by name or by position, in place of the declared ones.

        Once every input's shape is known, a trial run finds the outputs'. If that fails, the model
        stays as it was. Sizes that the model lets vary need no resizing.
        """
        resized, inputs = resized_inputs(self._declared_inputs, self._resized, shapes)

        def job(lane: Lane, arrays: Sequence[Any]) -> list[Any]:
            engine, program = lane.engine, lane.program
            values = [argument(engine, *pair) for pair in zip(arrays, inputs, strict=True)]
            return program.call(engine, _runner(engine, program, resized), values)

        def trial(*arrays: Any) -> list[Any]:
            return self._lanes.run(job, Turn(), arrays)

        outputs = resized_outputs(self._declared_inputs, inputs, self._declared_outputs, trial)
        self._resized, self.inputs, self.outputs = resized, inputs, outputs

    def stats(self) -> ModelStats:
        """The model's memory and peak memory, and its calls so far. It never waits for a call."""
        source = self._source
        return self._lanes.stats(source.bytes_in_memory if source else 0)

    def close(self) -> None:
        """Frees the model now. Calls that are running, waiting or still to come raise."""
        self._lanes.close()
        self._source = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _files(self) -> Files:
        if not (source := self._source):
            raise InputError("the model is closed")
        return source.files()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._files(), *self._options), (self._resized,)

    def __setstate__(self, state: tuple[dict[str, Any]]) -> None:
        if state[0]:
            self.resize(state[0])

    def _repr_html_(self) -> str:
        return above.html(self)

    def __repr__(self) -> str:
        inputs, outputs = ([info.name for info in side] for side in (self.inputs, self.outputs))
        return f"Model(inputs={inputs}, outputs={outputs}, device={self.device!r})"


def _runner(engine: Engine, program: Program, resized: Mapping[str, Shape]) -> Handle:
    """The op that runs a model, and checks its inputs against these shapes or its own."""
    shapes = [resized.get(info.name) for info in program.inputs] if resized else []
    return engine.op("run_onnx", {"shapes": shapes})


def _plain_dtype(info: TensorInfo) -> np.dtype[Any] | None:
    """The dtype of an array that needs no conversion."""
    if info.containers or info.dtype is None or info.dtype.code >= FIRST_EXTENSION_CODE:
        return None
    return numpy_dtype(info.dtype)
