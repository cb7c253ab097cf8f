"""Tensors, ONNX inference and training, natively and in WebAssembly."""

# Each module's `__all__` lists what it adds to the namespace.
# ruff: noqa: F403

import functools as _functools
import importlib as _importlib
import math as _math
import typing as _typing

from . import _released
from . import fft as fft
from . import linalg as linalg
from . import random as random
from ._array import display as _display
from ._array import subscripts as _subscripts
from ._array.blocks import *
from ._array.closeness import *
from ._array.creation import *
from ._array.elementwise import *
from ._array.formulas import *
from ._array.indexing import *
from ._array.inspection import *
from ._array.manipulation import *
from ._array.numpy_names import *
from ._array.products import *
from ._array.reductions import *
from ._array.samples import *
from ._array.scaled_products import *
from ._array.sorting import *
from ._array.statistics import *
from ._array.tensor_array import *
from ._array.type_functions import *
from ._core.above import above as _above
from ._core.mode import *
from ._core.tensor import Tensor as Tensor
from ._core.transfer import *
from ._hosts import dtypes as _dtypes
from ._hosts.devices import *
from ._hosts.dtypes import *
from ._hosts.errors import *
from ._io.progress import *
from ._model import *
from ._model.tensor_data import *
from ._version import __version__ as __version__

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
    "torch": "torch",
    "grad": "_autograd.backward",
    "custom_gradient": "_autograd.custom",
    "hessian": "_autograd.transforms",
    "jacobian": "_autograd.transforms",
    "value_and_grad": "_autograd.transforms",
    "compile": "_tracing.compile",
    "CompileWarning": "_tracing.compile",
    "export": "_onnx.export.export",
    "Profile": "_model.profile",
    "State": "_model.state",
    "Timing": "_model.profile",
    "QuantizationReport": "_onnx.quantization.report",
    "TrainModel": "_training.model",
    "load_train": "_training.loading",
    "load_train_async": "_training.loading",
}


@_functools.cache
def _module(name: str) -> _typing.Any:
    return _importlib.import_module(f".{name}", __name__)


if _typing.TYPE_CHECKING:
    from . import kernels as kernels
    from . import nn as nn
    from . import optim as optim
    from . import ort as ort
    from . import safetensors as safetensors
    from . import sparse as sparse
    from . import torch as torch
    from ._autograd.backward import grad as grad
    from ._autograd.custom import custom_gradient as custom_gradient
    from ._autograd.transforms import hessian as hessian
    from ._autograd.transforms import jacobian as jacobian
    from ._autograd.transforms import value_and_grad as value_and_grad
    from ._model.profile import *
    from ._model.state import State as State
    from ._onnx.export.export import export as export
    from ._onnx.quantization.report import *
    from ._tracing.compile import CompileWarning as CompileWarning
    from ._tracing.compile import compile as compile
    from ._training.loading import *
    from ._training.model import *
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'tenvoy' has no attribute {name!r}")
        module = _module(_LAZY[name])
        globals()[name] = found = module if _LAZY[name] == name else getattr(module, name)
        _released.publish(globals(), [name])
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


# The core calls up into these layers. Those that many programs never need load at first use.
_above.connect(
    namespace=_module(""),
    getitem=_subscripts.getitem,
    setitem=_subscripts.setitem,
    view=_subscripts.viewed,
    text=_display.described,
    html=lambda value: _module("_notebook.displays").as_html(value),
    recorder=lambda: _module("_autograd.tape"),
    backward=lambda *args, **options: _module("_autograd.backward").backward(*args, **options),
)
_released.publish(globals())
_released.answer_to_old_names()
