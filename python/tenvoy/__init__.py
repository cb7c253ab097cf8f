"""Tensors, ONNX inference and training, natively and in WebAssembly."""

# Each module's `__all__` lists what it adds to the namespace.
# ruff: noqa: F403

import importlib as _importlib
import math as _math
import typing as _typing

from . import _dtypes
from . import fft as fft
from . import linalg as linalg
from . import random as random
from ._autograd.mode import *
from ._blocks import *
from ._closeness import *
from ._creation import *
from ._devices import *
from ._dtypes import *
from ._elementwise import *
from ._errors import *
from ._formulas import *
from ._indexing import *
from ._inspection import *
from ._manipulation import *
from ._model import *
from ._notebook.progress import *
from ._numpy_names import *
from ._products import *
from ._reductions import *
from ._scaled_products import *
from ._sorting import *
from ._statistics import *
from ._tensor import Tensor as Tensor
from ._tensor_array import *
from ._tensor_data import *
from ._transfer import *
from ._type_functions import *

__version__ = "0.1.0"

bool = _dtypes.bool_
e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
newaxis = None

# Loaded on first use: each name's module, which for a subpackage is that name itself.
_LAZY = {
    "kernels": "kernels",
    "nn": "nn",
    "optim": "optim",
    "ort": "ort",
    "safetensors": "safetensors",
    "sparse": "sparse",
    "grad": "_autograd.backward",
    "compile": "_tracing.compile",
    "CompileWarning": "_tracing.compile",
    "export": "_export.export",
    "TrainModel": "_training.model",
    "load_train": "_training.loading",
    "load_train_async": "_training.loading",
}

if _typing.TYPE_CHECKING:
    from . import kernels as kernels
    from . import nn as nn
    from . import optim as optim
    from . import ort as ort
    from . import safetensors as safetensors
    from . import sparse as sparse
    from ._autograd.backward import grad as grad
    from ._export.export import export as export
    from ._tracing.compile import CompileWarning as CompileWarning
    from ._tracing.compile import compile as compile
    from ._training.loading import *
    from ._training.model import *
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'tenvoy' has no attribute {name!r}")
        module = _importlib.import_module(f"{__name__}.{_LAZY[name]}")
        globals()[name] = found = module if _LAZY[name] == name else getattr(module, name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
