"""Layers and losses with PyTorch's names, arguments and state dicts.

`functional/` computes; the files here are modules that hold its weights and settings. The layers
of `tenvoy.torch` are subclasses of these whose weights are facades, so a layer passes its weights
through `plain` or `as_tensor`, and makes its children through `Module._kin`.
"""

# Each module's `__all__` lists what it adds to the namespace.
# ruff: noqa: F403

from .._released import publish as _publish
from . import functional as functional
from . import init as init
from . import utils as utils
from ._attention import *
from ._containers import *
from ._convolutions import *
from ._layers import *
from ._module import *
from ._module import IncompatibleKeys as IncompatibleKeys
from ._norms import *
from ._recurrent import *
from ._stateless import *
from ._transformer import *

_publish(globals())
