"""PyTorch's interface on tenvoy: `from tenvoy import torch`, or `tv.torch.install()`.

This package holds names, argument orders and conventions, and tenvoy does the computing. `_ops/`
has the functions, `_translation.py` turns them into functions of `Tensor`, and the files named as
PyTorch's modules do the same for those.
"""

# Each module's `__all__` lists what it adds to the namespace.
# ruff: noqa: F403

import importlib as _importlib
import math as _math
import typing as _typing

import tenvoy as _tv

from . import _modules, _ops, _translation, _types
from ._generator import Generator as Generator
from ._generator import default_generator as default_generator
from ._modules import install as install
from ._platform import *
from ._printing import set_printoptions as set_printoptions
from ._settings import *
from ._settings import TENSOR_TYPES as _TENSOR_TYPES
from ._tensor import Tensor as Tensor
from ._types import Size as Size
from ._types import device as device
from ._types import dtype as dtype

#: The release of PyTorch whose interface this follows, since programs check it for features.
__version__ = "2.13.0"

e, inf, nan, pi, newaxis = _math.e, _math.inf, _math.nan, _math.pi, None
no_grad, enable_grad = _tv.no_grad, _tv.enable_grad
set_grad_enabled, is_grad_enabled = _tv.set_grad_enabled, _tv.is_grad_enabled

globals().update(_types.NAMED_DTYPES, **_types.Format.__members__, **_TENSOR_TYPES)
globals().update({name: _translation.translated(f, name) for name, f in _ops.FUNCTIONS.items()})

# Loaded on first use: each name's module, which for a submodule is that name itself.
_LAZY = {
    **{name: name for name in "autograd distributions fft linalg nn onnx optim".split()},
    **{name: name for name in "serialization sparse special testing utils".split()},
    "load": "serialization",
    "save": "serialization",
    "sparse_coo_tensor": "sparse",
    "spmm": "sparse",
}


def __getattr__(name: str) -> _typing.Any:
    if name not in _LAZY:
        return _modules.lacking(__name__)(name)
    module = _importlib.import_module(f".{_LAZY[name]}", __name__)
    globals()[name] = found = module if _LAZY[name] == name else getattr(module, name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
