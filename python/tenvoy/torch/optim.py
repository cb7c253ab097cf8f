"""`torch.optim`: tenvoy's optimisers, with the arguments that only choose PyTorch's kernels."""

import inspect as _inspect
import typing as _typing

import tenvoy as _tv

from . import _modules

Optimizer, LBFGS = _tv.optim.Optimizer, _tv.optim.LBFGS
# Any of these gives the same weights, and each step here is already fused.
_KERNEL_CHOICES = ("foreach", "fused", "capturable")


def _counterpart(own: _typing.Any, *bases: type) -> type:
    def construct(self: object, *args: object, **kwargs: object) -> None:
        if kwargs.pop("differentiable", False):
            raise _tv.UnsupportedError(f"{own.__name__}: a step has no gradient")
        own.__init__(self, *args, **{n: v for n, v in kwargs.items() if n not in _KERNEL_CHOICES})

    signature, by_name = _inspect.signature(own.__init__), _inspect.Parameter.KEYWORD_ONLY
    choices = [_inspect.Parameter(name, by_name, default=None) for name in _KERNEL_CHOICES]
    whole = signature.replace(parameters=[*signature.parameters.values(), *choices])
    construct.__signature__ = whole  # type: ignore[attr-defined]
    members = {"__init__": construct, "__module__": __name__, "__doc__": own.__doc__}
    return type(own.__name__, (own, *bases), {**members, "_takes_notes": True})


SGD, Adam, Adamax = map(_counterpart, (_tv.optim.SGD, _tv.optim.Adam, _tv.optim.Adamax))
RMSprop, Adagrad = map(_counterpart, (_tv.optim.RMSprop, _tv.optim.Adagrad))
Adadelta, AdamW = _counterpart(_tv.optim.Adadelta), _counterpart(_tv.optim.AdamW, Adam)

_schedules = _tv.optim.lr_scheduler
lr_scheduler = _modules.module(
    "optim.lr_scheduler",
    _schedules.__doc__ or "",
    {name: getattr(_schedules, name) for name in (*_schedules.__all__, "_LRScheduler")},
)
optimizer = _modules.module("optim.optimizer", "`Optimizer`.", {"Optimizer": Optimizer})
__path__: list[str] = []
__getattr__ = _modules.lacking(__name__)
