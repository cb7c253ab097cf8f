"""onnxruntime's Python interface on tenvoy: `from tenvoy import ort`, or `tv.ort`.

`_session` wraps a model, `_options` and `_binding` hold what a session takes, and `_install` has
other packages use it. `capi` and `transformers` are paths from which those import.
"""

from .._released import publish as _publish
from ._binding import IOBinding, OrtValue
from ._install import install
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)
from ._session import CPU, InferenceSession, ModelMetadata, NodeArg

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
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
    "install",
    "preload_dlls",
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


def preload_dlls(*_: object, **__: object) -> None:
    """Always met: tenvoy uses none of the GPU libraries that this loads."""


_publish(globals())
