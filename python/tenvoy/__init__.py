"""Tensors, ONNX inference and training, natively and in WebAssembly."""

from ._errors import (
    DeadlineError,
    InputError,
    MemoryLimitError,
    ModelError,
    TenvoyError,
    UnsupportedError,
)
from ._tensor import Tensor

__version__ = "0.1.0"

__all__ = [
    "DeadlineError",
    "InputError",
    "MemoryLimitError",
    "ModelError",
    "Tensor",
    "TenvoyError",
    "UnsupportedError",
]
