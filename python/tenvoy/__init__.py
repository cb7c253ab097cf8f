"""Tensors, ONNX inference and training, natively and in WebAssembly."""

# Each module's `__all__` lists what it adds to the namespace.
# ruff: noqa: F403

from . import _dtypes
from ._dtypes import *
from ._errors import *
from ._notebook.progress import *
from ._model import *
from ._tensor import Tensor as Tensor
from ._transfer import *

__version__ = "0.1.0"

bool = _dtypes.bool_
