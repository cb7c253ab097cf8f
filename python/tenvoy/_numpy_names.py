"""NumPy's names for functions that the Array API calls something else."""

from ._elementwise import abs as absolute
from ._elementwise import acos as arccos
from ._elementwise import acosh as arccosh
from ._elementwise import asin as arcsin
from ._elementwise import asinh as arcsinh
from ._elementwise import atan as arctan
from ._elementwise import atan2 as arctan2
from ._elementwise import atanh as arctanh
from ._elementwise import bitwise_invert as invert
from ._elementwise import bitwise_left_shift as left_shift
from ._elementwise import bitwise_right_shift as right_shift
from ._elementwise import conj as conjugate
from ._elementwise import divide as true_divide
from ._elementwise import pow as power
from ._elementwise import remainder as mod
from ._manipulation import concat as concatenate
from ._manipulation import permute_dims as transpose
from ._reductions import max as amax
from ._reductions import min as amin

__all__ = [
    "absolute", "amax", "amin", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "concatenate", "conjugate", "invert", "left_shift", "mod", "power", "right_shift",
    "transpose", "true_divide",
]  # fmt: skip
