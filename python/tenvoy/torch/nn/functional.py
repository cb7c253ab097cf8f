"""`torch.nn.functional`: the functions of `tenvoy.nn.functional`, on PyTorch's tensors."""

import functools as _functools
import typing as _typing
import warnings as _warnings

import tenvoy as _tv

from .. import _modules
from .._ops import conventions as _conventions
from .._translation import translated as _translated

_Function = _typing.Callable[..., _typing.Any]


def _broadcasting(loss: _Function) -> _Function:
    """tenvoy's losses refuse a target of another shape, where PyTorch's warn."""

    @_functools.wraps(loss)
    def function(input: _tv.Tensor, target: _tv.Tensor, *args: object, **kwargs: object) -> object:
        if input.dtype is not target.dtype:
            input, target = _conventions.promoted(input, target)
        if input.shape != target.shape:
            shapes = f"an input of {list(input.shape)} and a target of {list(target.shape)}"
            _warnings.warn(f"{loss.__name__} broadcasts {shapes}; is that meant?", stacklevel=3)
            input, target = _tv.broadcast_arrays(input, target)
        return loss(input, target, *args, **kwargs)

    return function


def _guessing_dim(along: _Function) -> _Function:
    @_functools.wraps(along)
    def function(input: _tv.Tensor, dim: int | None = None, *, dtype: object = None) -> object:
        if dim is None:
            dim = 0 if input.ndim in (0, 1, 3) else 1
            _warnings.warn(f"{along.__name__} guesses dim={dim}; pass it", stacklevel=3)
        return along(input, dim, dtype=dtype)

    return function


def _of_floats(curve: _Function) -> _Function:
    return _functools.wraps(curve)(lambda input: curve(_conventions.floating(input)))


_ADAPTERS = {
    **dict.fromkeys("huber_loss kl_div l1_loss mse_loss smooth_l1_loss".split(), _broadcasting),
    **dict.fromkeys(("log_softmax", "softmax", "softmin"), _guessing_dim),
    **dict.fromkeys(("sigmoid", "tanh"), _of_floats),
}
# These take any number of spatial axes, and PyTorch has no such names.
_NOT_PYTORCHS = {"adaptive_average_pool", "average_pool", "conv", "conv_transpose", "max_pool"}

for _name, _own in vars(_tv.nn.functional).items():
    if _name[0] != "_" and _name not in _NOT_PYTORCHS:
        _adapted = _ADAPTERS[_name](_own) if _name in _ADAPTERS else _own
        globals()[_name] = _translated(_adapted, _name, __name__)

__getattr__ = _modules.lacking(__name__)
