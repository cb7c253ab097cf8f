"""NumPy's names for functions that the Array API calls something else."""

from .elementwise import abs as absolute
from .elementwise import acos as arccos
from .elementwise import acosh as arccosh
from .elementwise import asin as arcsin
from .elementwise import asinh as arcsinh
from .elementwise import atan as arctan
from .elementwise import atan2 as arctan2
from .elementwise import atanh as arctanh
from .elementwise import bitwise_invert as invert
from .elementwise import bitwise_left_shift as left_shift
from .elementwise import bitwise_right_shift as right_shift
from .elementwise import conj as conjugate
from .elementwise import divide as true_divide
from .elementwise import pow as power
from .elementwise import remainder as mod
from .manipulation import concat as concatenate
from .manipulation import permute_dims as transpose
from .reductions import max as amax
from .reductions import min as amin

__all__ = [
    "absolute", "amax", "amin", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "concatenate", "conjugate", "invert", "left_shift", "mod", "power", "right_shift",
    "transpose", "true_divide",
]  # fmt: skip
