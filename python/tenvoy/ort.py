"""onnxruntime's Python interface on tenvoy: `from tenvoy import ort`, or `tv.ort`."""

from __future__ import annotations

import enum
import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._dtypes import DType
from ._errors import InputError, UnsupportedError
from ._hosts import resolve_device
from ._model import load
from ._model_source import SourceLike
from ._model_values import TensorInfo

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

CPU = "CPUExecutionProvider"
_logger = logging.getLogger(__name__)
# By onnxruntime's severities, from verbose to fatal.
_LOG_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)


class GraphOptimizationLevel(enum.IntEnum):
    """Every level but the first runs all of tenvoy's passes."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Whether `inter_op_num_threads` adds to a session's threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """docs/models.md says what each option does here."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    _entries: dict[str, str] = field(default_factory=dict)
    _dimensions: dict[str, int] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dimensions[name] = size


@dataclass(slots=True)
class RunOptions:
    """A run that starts while `terminate` is set raises."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, with its type in ONNX's notation."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    return [CPU]


def get_all_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the `tenvoy.ort` logger, from 0 (verbose) to 4 (fatal)."""
    _logger.setLevel(_LOG_LEVELS[severity])


class InferenceSession:
    """A model behind onnxruntime's methods. `model` is the `tenvoy.Model`."""

    def __init__(
        self,
        path_or_bytes: SourceLike,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        if options.enable_profiling:
            raise UnsupportedError("enable_profiling: call session.model.profile(feeds) instead")
        if options.optimized_model_filepath:
            raise UnsupportedError("optimized_model_filepath: tenvoy's graphs are not ONNX")
        self.set_providers(providers, provider_options)
        level = options.graph_optimization_level
        optimize = level != GraphOptimizationLevel.ORT_DISABLE_ALL
        self.model = load(path_or_bytes, threads=_threads(options), optimize=optimize)
        _report_without_effect(options)
        self._positions = {info.name: index for index, info in enumerate(self.model.outputs)}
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
        """The named outputs, or all of them."""
        if run_options is not None and run_options.terminate:
            raise InputError("the run was stopped by RunOptions.terminate")
        for name, axis, size in self._fixed:
            _check_size(name, input_feed.get(name), axis, size)
        outputs = self.model._outputs_for(input_feed)
        if not output_names:
            return outputs
        try:
            return [outputs[self._positions[name]] for name in output_names]
        except KeyError as error:
            names = list(self._positions)
            raise InputError(f"the model has no output {error}: its outputs are {names}") from None

    def get_inputs(self) -> list[NodeArg]:
        return self._described(self.model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._described(self.model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._described(self.model._overridable)

    def _described(self, infos: list[TensorInfo]) -> list[NodeArg]:
        fixed: dict[Any, int] = self._options._dimensions
        shapes = [() if set(info.containers) - {"optional"} else info.shape for info in infos]
        return [
            NodeArg(info.name, _type_name(info), [fixed.get(size, size) for size in shape or ()])
            for info, shape in zip(infos, shapes, strict=True)
        ]

    def get_modelmeta(self) -> ModelMetadata:
        metadata = self.model.metadata
        names = ("producer_name", "graph_name", "domain", "description", "graph_description")
        fields = {name: metadata[name] for name in (*names, "version")}
        return ModelMetadata(**fields, custom_metadata_map=dict(metadata["properties"]))

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Warns of each provider but the CPU's and falls back to that, as onnxruntime does."""
        if provider_options is not None and len(provider_options) != len(providers or ()):
            raise InputError("providers and provider_options must have the same length")
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != CPU:
                warnings.warn(f"provider {name!r} is not available: using {CPU}", stacklevel=3)


def _threads(options: SessionOptions) -> int | None:
    """The counts are upper bounds, so the wasm device meets them with its one thread."""
    parallel = options.execution_mode == ExecutionMode.ORT_PARALLEL
    threads = options.intra_op_num_threads * max(1, options.inter_op_num_threads * parallel)
    if threads == 0 or resolve_device(None) == "wasm":
        return None
    return min(threads, os.cpu_count() or threads)


def _report_without_effect(options: SessionOptions) -> None:
    """Logs the settings that tune parts of onnxruntime which tenvoy does not have."""
    names = ("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse")
    unused = [name for name in names if not getattr(options, name)] + list(options._entries)
    if unused and options.log_severity_level <= _LOG_LEVELS.index(logging.WARNING):
        _logger.warning(
            "%s: tenvoy has nothing that these tune: %s", options.logid or "session", unused
        )


def _check_size(name: str, value: Any, axis: int, size: int) -> None:
    shape = getattr(value, "shape", ())
    if len(shape) > axis and shape[axis] != size:
        raise InputError(f"input {name!r} has the wrong size: axis {axis} of {shape} is not {size}")


def _element_name(dtype: DType | None) -> str:
    name = dtype.name if dtype else "undefined"
    renamed = {"float32": "float", "float64": "double", "float4_e2m1fn": "float4e2m1"}
    return renamed.get(name, name.replace("_", ""))


def _type_name(info: TensorInfo) -> str:
    name = f"tensor({_element_name(info.dtype)})"
    for container in reversed(info.containers):
        keys = f"{_element_name(info.key_dtype)}," if container == "map" else ""
        name = f"{'seq' if container == 'sequence' else container}({keys}{name})"
    return name
