"""Random tensors. A seed gives the same values on every device and host, for any thread count.

The functions here draw from one default generator, which `seed` resets.
"""

from ._array.random import *  # noqa: F403
from ._array.random import __all__ as __all__
from ._released import publish as _publish

_publish(globals())
