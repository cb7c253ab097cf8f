"""Products and norms: the Array API's `linalg`, without the decompositions and what needs them."""

from ._array.linalg import *  # noqa: F403
from ._array.linalg import __all__ as __all__
from ._released import publish as _publish

_publish(globals())
