"""The gradient of the Fourier transform."""

from __future__ import annotations

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from .table import Call, Family, Parts, reshape, where

family = Family()


def _resized(x: Tensor, axis: int, size: int) -> Tensor:
    return apply("pad", x, pads=[0, size - x.shape[axis]], axes=[axis])


@family.rule("fft")
def _fft(g: Tensor, op: Call) -> Parts:
    """The adjoint is the transform in the other direction, with the same scale."""
    x, inverse, real = op.inputs[0], op.get("inverse", False), op.get("real", False)
    axis = op.get("axis", -1) % x.ndim
    along = {"axis": axis, "scale": op.attrs.get("scale")}
    if real and inverse:
        spectrum = apply("fft", g, on=None, real=True, **along)
        bins = apply("arange", on=g._engine, start=0, stop=spectrum.shape[axis], step=1)
        # The other bins stand for their mirror images too.
        unpaired = reshape(bins * 2 % g.shape[axis] == 0, (-1, *[1] * (x.ndim - axis - 1)))
        part = where(unpaired, spectrum, spectrum * 2)
    else:
        part = apply("fft", g, on=None, n=op.get("n", x.shape[axis]), inverse=not inverse, **along)
    return [_resized(part, axis, x.shape[axis])]
