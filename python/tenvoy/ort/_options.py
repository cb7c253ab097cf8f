"""The options of sessions and runs, and what they mean here."""

from __future__ import annotations

import enum
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._hosts.devices import usable_cores

_logger = logging.getLogger("tenvoy.ort")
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


class ExecutionOrder(enum.IntEnum):
    """Each gives the same: nodes have no priorities, and run in the order of the file."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """docs/onnxruntime.md says what each option does here."""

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
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    _files: dict[str, Any] = field(default_factory=dict)
    _entries: dict[str, str] = field(default_factory=dict)
    _dimensions: dict[str, int] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keeps an entry. A session logs that it has nothing for it to tune."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """The value that was added under `key`."""
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the size that the model's inputs call `name`."""
        self._dimensions[name] = size

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Gives the contents of the model's external data, by the names of its files."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[name] = bytes(memoryview(buffer).cast("B")[:length])

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """Options that a pickle is too old to have get their defaults."""
        SessionOptions.__init__(self, **state[1])


#: How to stop each run in progress that has options, and the options that it has.
stoppers: dict[Callable[[], None], RunOptions] = {}


@dataclass(slots=True)
class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that have these options."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    #: Always met: a run computes only the outputs that it is asked for.
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict)

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)
        if name == "terminate" and value:
            for stop, options in stoppers.copy().items():
                if options is self:
                    stop()

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Keeps an entry. These tune arenas and GPUs, which tenvoy does not have."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """The value that was added under `key`."""
        return self._entries[key]

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """Options that a pickle is too old to have get their defaults."""
        RunOptions.__init__(self, **state[1])


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the `tenvoy.ort` logger, from 0 (verbose) to 4 (fatal)."""
    _logger.setLevel(_LOG_LEVELS[severity])


def thread_count(options: SessionOptions, device: Any) -> int | None:
    """The counts are upper bounds, so a device with fewer cores meets them too."""
    parallel = options.execution_mode == ExecutionMode.ORT_PARALLEL
    threads = options.intra_op_num_threads * max(1, options.inter_op_num_threads * parallel)
    return min(threads, usable_cores(device)) or None


def report_without_effect(options: SessionOptions, names: Collection[str]) -> None:
    """Logs the settings that tune parts of onnxruntime which tenvoy does not have."""
    if names and options.log_severity_level <= _LOG_LEVELS.index(logging.WARNING):
        session = options.logid or "session"
        _logger.warning("%s: tenvoy has nothing that these tune: %s", session, list(names))
