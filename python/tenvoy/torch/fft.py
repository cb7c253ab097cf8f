"""`torch.fft`: `tenvoy.fft`, with `dim` for `axis` and `axes`."""

import typing as _typing

import tenvoy as _tv

from . import _modules
from ._ops import conventions as _conventions
from ._translation import translated as _translated

_Any = _typing.Any


def _along_one(own: _Any) -> _Any:
    def transform(input: _Any, n: _Any = None, dim: int = -1, norm: _Any = None) -> _Any:
        return own(_conventions.floating(input), n, dim, norm or "backward")

    return transform


def _along_several(own: _Any, usual: _Any) -> _Any:
    def transform(input: _Any, s: _Any = None, dim: _Any = usual, norm: _Any = None) -> _Any:
        axes = [dim] if isinstance(dim, int) else dim
        return own(_conventions.floating(input), s, axes, norm or "backward")

    return transform


def _shift(own: _Any) -> _Any:
    return lambda input, dim=None: own(input, dim)


def _frequencies(own: _Any) -> _Any:
    return lambda n, d=1.0, *, dtype=None, device=None: own(
        n, d, dtype=dtype or _conventions.default_dtype()
    )


_KINDS = ("fft", "ifft", "rfft", "irfft")
_OWN = vars(_tv.fft)
_FUNCTIONS = {
    **{name: _along_one(_OWN[name]) for name in (*_KINDS, "hfft", "ihfft")},
    **{f"{name}2": _along_several(_OWN[f"{name}2"], (-2, -1)) for name in _KINDS},
    **{f"{name}n": _along_several(_OWN[f"{name}n"], None) for name in _KINDS},
    **{name: _shift(_OWN[name]) for name in ("fftshift", "ifftshift")},
    **{name: _frequencies(_OWN[name]) for name in ("fftfreq", "rfftfreq")},
}
globals().update({name: _translated(f, name, __name__) for name, f in _FUNCTIONS.items()})
__getattr__ = _modules.lacking(__name__)
