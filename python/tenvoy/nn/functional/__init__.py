"""Layers and losses as functions, with PyTorch's names, argument order and layouts."""

# Each module's `__all__` lists what it adds to the namespace.
# ruff: noqa: F403

from ..._released import publish as _publish
from ._activations import *
from ._embeddings import *
from ._images import *
from ._layers import *
from ._losses import *
from ._margins import *
from ._norms import *
from ._windows import *

_publish(globals())
