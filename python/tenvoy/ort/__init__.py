"""onnxruntime's Python interface on tenvoy: `from tenvoy import ort`, or `tv.ort`."""

from .._released import publish as _publish
from ._binding import IOBinding, OrtValue
from ._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)
from ._session import CPU, InferenceSession, ModelMetadata, NodeArg

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "set_default_logger_severity",
]

#: The release of onnxruntime whose interface this follows, since programs check it for features.
__version__ = "1.32.0"


def get_version_string() -> str:
    """The same as `__version__`."""
    return __version__


def get_available_providers() -> list[str]:
    """The CPU's provider, which is the only one."""
    return [CPU]


get_all_providers = get_available_providers


def get_device() -> str:
    """Always "CPU"."""
    return "CPU"


def disable_telemetry_events() -> None:
    """Always met: tenvoy has no telemetry."""


_publish(globals())
