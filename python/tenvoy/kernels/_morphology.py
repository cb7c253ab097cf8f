"""Grey-scale dilation and its gradients, a tap at a time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import tenvoy as tv

from .._core.dispatch import apply
from .._core.fusion import fused
from .._core.tensor import Tensor
from .._hosts.errors import InputError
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
        self.filter_shape = filter.shape
        axes = zip(
            self.padded.shape[1:3], filter.shape, attrs["strides"], attrs["dilations"], strict=False
        )
        spans = [
            [slice(tap * gap, size - (count - 1 - tap) * gap, step) for tap in range(count)]
            for size, count, step, gap in axes
        ]
        self.parts = [(slice(None), *part) for part in itertools.product(*spans)]
        weights = tv.unstack(tv.reshape(filter, (len(self.parts), filter.shape[2])))
        self._terms = [(self.padded[part], w) for part, w in zip(self.parts, weights, strict=True)]

    def maxima(self) -> Tensor:
        best = tv.add(*self._terms[0])
        for terms in self._terms[1:]:
            best = fused(lambda best, x, w: best.maximum(x + w), best, *terms)
        return best

    def shares(self, dy: Tensor) -> Iterator[Tensor]:
        """For each tap, `dy` where it is the first to reach the maximum."""
        best = self.maxima()
        if dy.shape != best.shape:
            raise InputError(f"dy has shape {list(dy.shape)}, not {list(best.shape)}")
        for terms in self._terms:
            wins = fused(lambda best, x, w: best.equal(x + w), best, *terms)
            yield tv.where(wins, dy, 0)
            dy = tv.where(wins, 0, dy)


@kernel("Dilation2D")
def dilate(
    x: Tensor, filter: Tensor, *, strides: Any = 1, pad: Any = "valid", dilations: Any = 1
) -> Tensor:
    return tv.astype(_Taps(x, filter, strides, pad, dilations).maxima(), x.dtype, copy=False)


def _to_input(taps: _Taps, dy: Tensor) -> Tensor:
    grad = tv.zeros_like(taps.padded, dy.dtype)
    for part, share in zip(taps.parts, taps.shares(dy), strict=True):
        view = grad[part]
        view += share
    return apply("pad", grad, pads=[-margin for margin in taps.pads], axes=[1, 2])


def _to_filter(taps: _Taps, dy: Tensor) -> Tensor:
    sums = [apply("sum", share, axes=[0, 1, 2]) for share in taps.shares(dy)]
    return tv.reshape(tv.stack(sums), taps.filter_shape)


def _register(name: str, gradient: Callable[[_Taps, Tensor], Tensor]) -> None:
    @kernel(name)
    def backward(
        x: Tensor,
        filter: Tensor,
        dy: Tensor,
        *,
        strides: Any = 1,
        pad: Any = "valid",
        dilations: Any = 1,
    ) -> Tensor:
        return gradient(_Taps(x, filter, strides, pad, dilations), dy)


_register("Dilation2DBackpropInput", _to_input)
_register("Dilation2DBackpropFilter", _to_filter)
