"""Loads ONNX models and runs them."""

from __future__ import annotations

import dataclasses
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import numpy as np
from numpy import ndarray

from .._core.above import above
from .._hosts import Engine, Handle
from .._hosts.devices import DeviceOptions, Target, open_device
from .._hosts.dtypes import FIRST_EXTENSION_CODE, numpy_dtype
from .._hosts.errors import InputError, InputTypeError
from .narrow import call_widened, narrowed, stand_in
from .renewal import renew
from .source import MAX_FILE_BYTES, Source, SourceLike, is_url
from .strings import Translator, call_translated
from .tensor_data import TensorData
from .values import Shape, TensorInfo, converted

if TYPE_CHECKING:
    from .profile import Profile

Feeds = Mapping[str, Any] | Sequence[Any]
Result = TypeVar("Result")


def load(
    source: SourceLike,
    device: Target | Sequence[Target] | None = None,
    *,
    threads: int | None = None,
    memory_limit: int | None = None,
    timeout: float | None = None,
    allowed_ops: Iterable[str] | None = None,
    optimize: bool = True,
    **options: Unpack[DeviceOptions],
) -> Model:
    """Loads an ONNX model from a path, bytes, a binary file object or a file descriptor.

    `memory_limit` is in bytes and `timeout` in seconds a call; `None` is the device's default.
    A model that uses an op outside `allowed_ops` is refused. `optimize=False` runs the graph as it
    was written. `device` may be a list, of which the first that is here is used; `options` are
    its affinity, cores, precision, performance, priority and extensions.
    """
    if isinstance(allowed_ops, str):
        raise InputTypeError("allowed_ops must be a collection of op names, not one string")
    limits = {"threads": threads, "memory_limit": memory_limit, "timeout": timeout, **options}
    allowed = None if allowed_ops is None else list(allowed_ops)
    settings = {"optimize": bool(optimize), "allowed_ops": allowed}
    return Model(Source(source), {"device": device, **limits}, settings)


async def load_async(
    source: SourceLike, device: Target | Sequence[Target] | None = None, **options: Any
) -> Model:
    """As `load`, also from an http(s) URL, and in another thread where Python has them."""
    return await in_background(functools.partial(load, await fetched(source), device, **options))


async def fetched(source: SourceLike) -> SourceLike:
    from .download import download

    return await download(str(source), MAX_FILE_BYTES) if is_url(source) else source


async def in_background(job: Callable[[], Result]) -> Result:
    import asyncio

    if sys.platform == "emscripten":
        await asyncio.sleep(0)
        return job()
    return await asyncio.to_thread(job)


class Model:
    """A loaded model, which `load` makes. Any number of threads may use it at once."""

    def __init__(self, source: Source, device: dict[str, Any], settings: dict[str, Any]) -> None:
        self._source = source
        self._device_options = device
        self._settings = settings
        self._engine = engine = open_device(**device)
        # By the `id` of each loaded model that has strings or maps.
        self._translators: dict[int, Translator] = {}
        self._handle, description = self._loaded(engine, overridden=[])
        self._declared_inputs, self._declared_outputs, self._overridable = (
            [TensorInfo.from_json(fields) for fields in description[key]]
            for key in ("inputs", "outputs", "overridable")
        )
        #: The inputs that must be fed, in order.
        self.inputs = list(self._declared_inputs)
        #: The outputs, in order.
        self.outputs = list(self._declared_outputs)
        #: What the file says about itself, and the ops that it uses.
        self.metadata: dict[str, Any] = description["metadata"]
        self._output_names = [info.name for info in self.outputs]
        self._plain_dtypes = [(info.name, _plain_dtype(info)) for info in self.inputs]
        self._call: Callable[..., list[Any]] = engine.call
        if self._translators:
            self._call = functools.partial(call_translated, engine, self._translators)
        elif any(map(_needs_stand_in, self.outputs)):
            self._call = functools.partial(call_widened, engine)
        self._run = engine.op("run_onnx", {})
        self._resized: dict[str, Shape] = {}
        self._variant: tuple[list[str], Handle, list[TensorInfo]] | None = None

    def _loaded(self, engine: Engine, overridden: list[str]) -> tuple[Handle, dict[str, Any]]:
        reader = self._source.read_into(engine)
        handle, text = engine.run("load_onnx", reader, overridden=overridden, **self._settings)
        description = engine.to_json(text)
        if (translator := Translator(description)).is_needed:
            self._translators[id(handle)] = translator
        return handle, description

    @property
    def device(self) -> str:
        """Where the model runs: "native" or "wasm"."""
        return self._engine.device

    def get_inputs(self) -> list[TensorData]:
        """Zeros for each input, to fill with raw bytes. Sizes that vary need `resize` first."""
        return [info.blank() for info in self.inputs]

    def predict(self, feeds: Feeds) -> dict[str, Any]:
        """Runs the model on inputs by name, or in a list by position. Gives its outputs by name.

        A tensor is a NumPy array, a sequence a list, a map a dict, and an empty optional `None`.
        """
        names, outputs = self._output_names, self._outputs_for(feeds)
        return {names[0]: outputs[0]} if len(names) == 1 else dict(zip(names, outputs))  # noqa: B905

    def _outputs_for(self, feeds: Feeds) -> list[Any]:
        if self._engine.has_trapped:
            renew(self)
        # A small model takes less time than `_arguments` does.
        if type(feeds) is dict and len(feeds) == len(self._plain_dtypes):
            arguments = [self._run, self._handle]
            for name, dtype in self._plain_dtypes:
                array = feeds.get(name)
                if type(array) is not ndarray or dtype is None or array.dtype != dtype:
                    break
                arguments.append(array)
            else:
                return self._call(*arguments)
        return self._call(*self._arguments(feeds))

    def _arguments(self, feeds: Feeds) -> tuple[Any, ...]:
        """The op that runs the model on these feeds, then its inputs."""
        named = self._by_name(feeds)
        run, handle, inputs = self._run, self._handle, self.inputs
        if overridden := [info.name for info in self._overridable if info.name in named]:
            handle, inputs = self._with_inputs(overridden)
            run = self._runner(inputs, self._resized)
        names = [info.name for info in inputs]
        if unknown := [name for name in named if name not in names]:
            raise InputError(f"the model has no input {unknown[0]!r}: its inputs are {names}")
        required = [info.name for info in inputs if info.containers[:1] != ("optional",)]
        if missing := [name for name in required if name not in named]:
            raise InputError(f"these inputs are missing: {missing}")
        return run, handle, *(self._argument(named.get(info.name), info) for info in inputs)

    def _argument(self, value: Any, info: TensorInfo) -> Any:
        value = converted(value, info)
        return value if info.dtype is None else narrowed(self._engine, value, info.dtype)

    def _by_name(self, values: Feeds) -> Mapping[str, Any]:
        names = [info.name for info in self.inputs]
        if isinstance(values, Mapping):
            return values
        if not isinstance(values, list | tuple):
            kind = type(values).__name__
            raise InputTypeError(f"expected a dict or a list of the inputs {names}, got {kind}")
        if len(values) != len(names):
            raise InputError(f"the model has {len(names)} inputs, {names}, not {len(values)}")
        return dict(zip(names, values, strict=True))

    def _with_inputs(self, overridden: list[str]) -> tuple[Handle, list[TensorInfo]]:
        """The model loaded anew, since the optimiser took these inputs' defaults for constants."""
        variant = self._variant
        if variant is None or variant[0] != overridden:
            handle, description = self._loaded(self._engine, overridden)
            inputs = [TensorInfo.from_json(fields) for fields in description["inputs"]]
            variant = self._variant = overridden, handle, inputs
        return variant[1:]

    def _runner(self, inputs: list[TensorInfo], resized: dict[str, Shape]) -> Handle:
        return self._engine.op("run_onnx", {"shapes": [resized.get(info.name) for info in inputs]})

    async def predict_async(self, feeds: Feeds) -> dict[str, Any]:
        """As `predict`, without blocking the event loop where Python has threads."""
        return await in_background(functools.partial(self.predict, feeds))

    def profile(self, feeds: Feeds, runs: int = 5) -> Profile:
        """Where the time of `predict` goes, op by op."""
        from .profile import profile_call

        run, model, *inputs = self._arguments(feeds)
        if self._translators:
            inputs = self._translators[id(model)].encoded(inputs, {})
        return profile_call(self._engine, run, (model, *inputs), runs)

    def resize(self, shapes: Mapping[str, Sequence[int]] | Sequence[Sequence[int]]) -> None:
        """Fixes the shapes of inputs, by name or by position, in place of the declared ones.

        Once every input's shape is known, a trial run finds the outputs'. If that fails, the model
        stays as it was. Sizes that the model lets vary need no resizing.
        """
        from .resize import resized_outputs

        declared = {info.name: info for info in self._declared_inputs}
        resized = dict(self._resized)
        for name, shape in self._by_name(shapes).items():
            if name not in declared or declared[name].containers:
                raise InputError(f"{name!r} is not one of the model's tensors, {list(declared)}")
            resized[name] = _checked_shape(declared[name], shape)
        inputs = [
            dataclasses.replace(info, shape=resized.get(name, info.shape))
            for name, info in declared.items()
        ]
        run = self._runner(inputs, resized)

        def trial(*arrays: Any) -> list[Any]:
            return self._call(run, self._handle, *map(self._argument, arrays, inputs))

        outputs = resized_outputs(self._declared_inputs, inputs, self._declared_outputs, trial)
        self._resized, self._run, self.inputs, self.outputs = resized, run, inputs, outputs

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._source, self._device_options, self._settings), (self._resized,)

    def __setstate__(self, state: tuple[dict[str, Any]]) -> None:
        if state[0]:
            self.resize(state[0])

    def _repr_html_(self) -> str:
        return above.html(self)

    def __repr__(self) -> str:
        inputs, outputs = ([info.name for info in side] for side in (self.inputs, self.outputs))
        return f"Model(inputs={inputs}, outputs={outputs}, device={self.device!r})"


def _needs_stand_in(info: TensorInfo) -> bool:
    return info.dtype is not None and stand_in(info.dtype) is not info.dtype


def _plain_dtype(info: TensorInfo) -> np.dtype[Any] | None:
    """The dtype of an array that needs no conversion."""
    if info.containers or info.dtype is None or info.dtype.code >= FIRST_EXTENSION_CODE:
        return None
    return numpy_dtype(info.dtype)


def _checked_shape(info: TensorInfo, shape: Sequence[int]) -> Shape:
    try:
        sizes = tuple(operator.index(size) for size in shape)
    except TypeError:
        raise InputTypeError(
            f"the shape of {info.name!r} must be integers, not {shape!r}"
        ) from None
    if min(sizes, default=0) < 0:
        raise InputError(f"the shape of {info.name!r} has a negative size: {sizes}")
    if info.shape is not None and len(sizes) != len(info.shape):
        raise InputError(f"input {info.name!r} has rank {len(info.shape)}, not {len(sizes)}")
    return sizes
