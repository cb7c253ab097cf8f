"""Tensors, ONNX inference and training, natively and in WebAssembly."""

# Each module's `__all__` lists what it adds to the namespace.
# ruff: noqa: F403

import math as _math

from . import _dtypes
from . import fft as fft
from . import linalg as linalg
from . import ort as ort
from . import random as random
from ._blocks import *
from ._creation import *
from ._dtypes import *
from ._elementwise import *
from ._errors import *
from ._formulas import *
from ._indexing import *
from ._inspection import *
from ._manipulation import *
from ._model import *
from ._notebook.progress import *
from ._products import *
from ._reductions import *
from ._scaled_products import *
from ._sorting import *
from ._tensor import Tensor as Tensor
from ._tensor_array import *
from ._transfer import *
from ._type_functions import *

__version__ = "0.1.0"

bool = _dtypes.bool_
e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
newaxis = None
