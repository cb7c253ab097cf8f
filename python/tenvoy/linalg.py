"""Linear algebra: the Array API's `linalg`, with NumPy's `norm`, `lstsq` and `cond`."""

# ruff: noqa: F403

from ._array import decompositions as _decompositions
from ._array import linalg as _products
from ._array.decompositions import *
from ._array.linalg import *
from ._hosts.errors import LinAlgError as LinAlgError
from ._released import publish as _publish

__all__ = ["LinAlgError", *_decompositions.__all__, *_products.__all__]

_publish(globals(), [*_decompositions.__all__, *_products.__all__])
