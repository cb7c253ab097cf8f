"""onnxruntime's names for errors, each as the class that tenvoy raises in that case."""

from ..._hosts.errors import InputError, ModelError, TenvoyError, UnsupportedError
from .._options import ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions
from .._session import ModelMetadata, NodeArg

__all__ = [
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "Fail",
    "GraphOptimizationLevel",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
]

Fail = RuntimeException = EngineError = EPFail = TenvoyError
InvalidArgument = InputError
InvalidGraph = InvalidProtobuf = NoModel = ModelError
NoSuchFile = FileNotFoundError
NotImplemented = UnsupportedError
