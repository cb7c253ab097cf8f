"""`torch.special`: other names for some of the functions of each element."""

from . import _modules, _ops
from ._ops.conventions import table as _table
from ._translation import translated as _translated

_NAMES = """digamma erf erfc erfinv exp2 expit=sigmoid expm1 gammaln=lgamma log1p log_softmax logit
    logsumexp psi=digamma round sinc softmax xlogy"""
globals().update(
    {n: _translated(f, n, __name__) for n, f in _table(_ops.FUNCTIONS, _NAMES).items()}
)
__getattr__ = _modules.lacking(__name__)
