"""Discrete Fourier transforms of any length, with NumPy's signs and scaling.

`n`, or `s` for several axes, crops or zero-pads the signal. float64 and integers give complex128,
and narrower floats complex64.
"""

from ._array.fft import *  # noqa: F403
from ._array.fft import __all__ as __all__
from ._released import publish as _publish

_publish(globals())
