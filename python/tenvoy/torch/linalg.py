"""`torch.linalg`."""

from . import _modules
from ._ops.decompositions import LINALG as _LINALG
from ._translation import LinAlgError as LinAlgError
from ._translation import translated as _translated

globals().update({name: _translated(f, name, __name__) for name, f in _LINALG.items()})
__getattr__ = _modules.lacking(__name__)
