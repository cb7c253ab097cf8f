"""A model behind onnxruntime's methods."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._hosts.devices import DeviceOptions
from .._hosts.errors import InputError, InputTypeError, TenvoyError, UnsupportedError
from .._model.lanes import Turn
from .._model.loading import load
from .._model.model import Model
from .._model.shared_buffers import run_on_buffers
from .._model.source import SourceLike
from .._model.values import TensorInfo
from ._binding import IOBinding, OrtValue, element_name
from ._options import (
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    report_without_effect,
    stoppers,
    thread_count,
)
from ._trace import Trace

CPU = "CPUExecutionProvider"
_LOAD_OPTIONS = {*inspect.signature(load).parameters, *DeviceOptions.__annotations__}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, with its type in ONNX's notation."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """A model behind onnxruntime's methods. `model` is the `tenvoy.Model`.

    Beside onnxruntime's own arguments it takes those of `tenvoy.load`, such as `device="wasm"`,
    `timeout` and `memory_limit`. They win over `sess_options`.
    """

    # Packages read these attributes of onnxruntime's, though they are private.
    _model_path: str | None = None
    _providers = property(lambda self: self.get_providers())
    _provider_options = property(lambda self: self.get_provider_options())
    _sess_options = property(lambda self: self.get_session_options())
    _inputs_meta = property(lambda self: self.get_inputs())
    _outputs_meta = property(lambda self: self.get_outputs())
    _model_bytes = property(lambda self: None if self._model_path else self.model._files()[None])

    def __init__(
        self,
        path_or_bytes: SourceLike,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **settings: Any,
    ) -> None:
        self._options = options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            kind = type(options).__name__
            raise InputTypeError(f"sess_options must be tenvoy.ort.SessionOptions, not {kind}")
        self._trace = Trace(options.profile_file_prefix) if options.enable_profiling else None
        self.set_providers(providers, provider_options)
        optimize = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        own = {name: settings.pop(name) for name in _LOAD_OPTIONS & settings.keys()}
        threads = thread_count(options, own.get("device"))
        own = {"threads": threads, "optimize": optimize, "external_data": options._files} | own
        self.model = load(path_or_bytes, **own)
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fspath(path_or_bytes)
        if options.optimized_model_filepath:
            _save(self.model, Path(options.optimized_model_filepath))
        given = [name for name, value in settings.items() if value]
        report_without_effect(options, [*options._entries, *given])
        self._fixed = [
            (info.name, axis, options._dimensions[size])
            for info in self.model.inputs
            for axis, size in enumerate(info.shape or ())
            if size in options._dimensions
        ]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, which are all that is computed, or else every output."""
        model = self.model
        wants_all = not output_names or output_names == model._output_names
        if wants_all and not (run_options or self._fixed or self._trace):
            return model._lanes.run_plain(model._run, input_feed)
        job = model._selected if output_names else model._run
        return self._checked_run(job, output_names, input_feed, run_options)

    def _checked_run(
        self,
        job: Callable[..., list[Any]],
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        options: RunOptions | None,
    ) -> list[Any]:
        for name, axis, size in self._fixed:
            _check_size(name, feeds.get(name), axis, size)
        if self._trace is not None:
            with self._trace.timing(feeds):
                return self._run(job, names, feeds, options)
        return self._run(job, names, feeds, options)

    def _run(
        self,
        job: Callable[..., list[Any]],
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        options: RunOptions | None,
    ) -> list[Any]:
        model, turn = self.model, Turn()
        if options is None:
            return model._lanes.run(job, turn, feeds, names or None)

        def stop() -> None:
            model._lanes.stop(turn, InputError("the run was stopped by RunOptions.terminate"))

        try:
            stoppers[stop] = options
            if options.terminate:
                stop()
            return model._lanes.run(job, turn, feeds, names or None)
        finally:
            stoppers.pop(stop, None)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)`, in a thread where Python has them."""

        def job() -> None:
            try:
                outputs, message = self.run(output_names, input_feed, run_options), ""
            except TenvoyError as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        if sys.platform == "emscripten":
            job()
        else:
            threading.Thread(target=job).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, from and to values."""
        feeds = {name: value._value for name, value in input_dict_ort_values.items()}
        return [OrtValue(output) for output in self.run(output_names, feeds, run_options)]

    def io_binding(self) -> IOBinding:
        """An empty binding for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Runs on the bound inputs, and stores the bound outputs."""
        if not (names := list(iobinding._targets)):
            raise InputError("no output is bound")
        feeds = {name: value._value for name, value in iobinding._inputs.items()}
        job = functools.partial(run_on_buffers, self.model, iobinding._shared())
        iobinding._store([OrtValue(it) for it in self._checked_run(job, names, feeds, run_options)])

    def end_profiling(self) -> str:
        """Writes the profile and gives its path, which is empty if there is none."""
        trace, self._trace = self._trace, None
        return "" if trace is None else trace.write(self.model)

    def get_profiling_start_time_ns(self) -> int:
        """Nanoseconds since the epoch, or 0 unless a profile is being taken."""
        return 0 if self._trace is None else self._trace.start_ns

    def disable_fallback(self) -> None:
        """Always met: a run that fails has no other provider to try."""

    enable_fallback = disable_fallback

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that must be fed."""
        return self._described(self.model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order that `run` gives them."""
        return self._described(self.model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return self._described(self.model._overridable)

    def _described(self, infos: list[TensorInfo]) -> list[NodeArg]:
        fixed: dict[Any, int] = self._options._dimensions
        shapes = [() if set(info.containers) - {"optional"} else info.shape for info in infos]
        return [
            NodeArg(info.name, _type_name(info), [fixed.get(size, size) for size in shape or ()])
            for info, shape in zip(infos, shapes, strict=True)
        ]

    def get_modelmeta(self) -> ModelMetadata:
        """What the model's file says about itself."""
        metadata = self.model.metadata
        names = ("producer_name", "graph_name", "domain", "description", "graph_description")
        fields = {name: metadata[name] for name in (*names, "version")}
        return ModelMetadata(**fields, custom_metadata_map=dict(metadata["properties"]))

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """The CPU's provider, which is the only one."""
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Empty, since the CPU's provider has no options."""
        return {CPU: {}}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Warns of each provider but the CPU's and falls back to that, as onnxruntime does."""
        providers = [providers] if isinstance(providers, str) else providers
        if provider_options is not None and len(provider_options) != len(providers or ()):
            raise InputError("providers and provider_options must have the same length")
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != CPU:
                warnings.warn(f"provider {name!r} is not available: using {CPU}", stacklevel=3)


def _save(model: Model, path: Path) -> None:
    """tenvoy optimises at each load, so the model to load next time is the same one."""
    files = model._files()
    if len(files) > 1 or path.suffix == ".ort":
        raise UnsupportedError("optimized_model_filepath: only a single ONNX file can be written")
    path.write_bytes(files[None])


def _check_size(name: str, value: Any, axis: int, size: int) -> None:
    shape = np.shape(value.numpy() if isinstance(value, OrtValue) else value)
    if len(shape) > axis and shape[axis] != size:
        raise InputError(f"input {name!r} has the wrong size: axis {axis} of {shape} is not {size}")


def _type_name(info: TensorInfo) -> str:
    name = f"tensor({element_name(info.dtype)})"
    for container in reversed(info.containers):
        keys = f"{element_name(info.key_dtype)}," if container == "map" else ""
        name = f"{'seq' if container == 'sequence' else container}({keys}{name})"
    return name
