"""Grey-scale dilation and its gradients, a tap at a time."""

from __future__ import annotations

import itertools
from typing import Any

import tenvoy as tv

from .._dispatch import apply
from .._errors import InputError
from .._tensor import Tensor
from ._geometry import window
from ._table import kernel


class _Taps:
    """The padded input, and the part of it that each tap reads."""

    def __init__(self, x: Tensor, filter: Tensor, strides: Any, pad: Any, dilations: Any) -> None:
        if x.ndim != 4 or filter.ndim != 3 or x.shape[3] != filter.shape[2]:
            raise InputError(f"the filter {list(filter.shape)} does not fit {list(x.shape)}")
        attrs = window(x.shape[1:3], filter.shape[:2], strides, dilations, pad)
        self.pads = attrs["pads"]
        # Integers are widened, so that the padding can stay below every sum.
        wide = x if x.dtype.kind == "f" else tv.astype(x, tv.float64)
        self.padded = apply("pad", wide, pads=self.pads, axes=[1, 2], value=-tv.inf)
        self.filter = filter
        spans = [
            [slice(tap * gap, size - (count - 1 - tap) * gap, step) for tap in range(count)]
            for size, count, step, gap in zip(
                self.padded.shape[1:3],
                filter.shape[:2],
                attrs["strides"],
                attrs["dilations"],
                strict=True,
            )
        ]
        self.parts = [(slice(None), *part) for part in itertools.product(*spans)]

    def sums(self, tap: int) -> Tensor:
        return self.padded[self.parts[tap]] + self.filter[divmod(tap, self.filter.shape[1])]

    def maxima(self) -> Tensor:
        best = self.sums(0)
        for tap in range(1, len(self.parts)):
            best = tv.maximum(best, self.sums(tap))
        return best

    def shares(self, dy: Tensor) -> Any:
        """For each tap, `dy` where it is the first to reach the maximum."""
        best = self.maxima()
        if dy.shape != best.shape:
            raise InputError(f"dy has shape {list(dy.shape)}, not {list(best.shape)}")
        for tap in range(len(self.parts)):
            wins = self.sums(tap) == best
            yield tv.where(wins, dy, 0)
            dy = tv.where(wins, 0, dy)


@kernel("Dilation2D")
def dilate(
    x: Tensor, filter: Tensor, *, strides: Any = 1, pad: Any = "valid", dilations: Any = 1
) -> Tensor:
    return tv.astype(_Taps(x, filter, strides, pad, dilations).maxima(), x.dtype, copy=False)


@kernel("Dilation2DBackpropInput")
def to_input(
    x: Tensor,
    filter: Tensor,
    dy: Tensor,
    *,
    strides: Any = 1,
    pad: Any = "valid",
    dilations: Any = 1,
) -> Tensor:
    taps = _Taps(x, filter, strides, pad, dilations)
    grad = tv.zeros_like(taps.padded, dy.dtype)
    for part, share in zip(taps.parts, taps.shares(dy), strict=True):
        grad[part] += share
    return apply("pad", grad, pads=[-margin for margin in taps.pads], axes=[1, 2])


@kernel("Dilation2DBackpropFilter")
def to_filter(
    x: Tensor,
    filter: Tensor,
    dy: Tensor,
    *,
    strides: Any = 1,
    pad: Any = "valid",
    dilations: Any = 1,
) -> Tensor:
    shares = _Taps(x, filter, strides, pad, dilations).shares(dy)
    return tv.reshape(
        tv.stack([apply("sum", share, axes=[0, 1, 2]) for share in shares]), filter.shape
    )
