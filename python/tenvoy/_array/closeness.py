"""Comparisons of whole tensors and within a tolerance, and the replacing of what is not finite."""

from __future__ import annotations

import math

from .._core.dispatch import TensorLike, apply, engine_of
from .._core.fusion import Term, fused
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import float64
from .manipulation import broadcast_to, promoted
from .type_functions import finfo

__all__ = ["allclose", "array_equal", "isclose", "nan_to_num"]


def _close(a: Term, b: Term, rtol: Term, atol: Term) -> Term:
    near = (a - b).abs().less_equal(atol + rtol * b.abs())
    return near.logical_and(b.isfinite()).logical_or(a.equal(b))


def isclose(
    a: TensorLike, b: TensorLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether abs(a - b) <= atol + rtol * abs(b), or the two are the same infinity."""
    x, y = (t if t.dtype.kind in "fc" else asarray(t, float64) for t in promoted("isclose", (a, b)))
    close = fused(_close, x, y, rtol, atol)
    return close | apply("isnan", x) & apply("isnan", y) if equal_nan else close


def allclose(
    a: TensorLike, b: TensorLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds throughout."""
    return bool(apply("all", isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a: TensorLike, b: TensorLike, /, equal_nan: bool = False) -> bool:
    """Whether the two have the same shape and elements."""
    engine = engine_of("array_equal", (a, b))
    x, y = as_tensor(a, engine), as_tensor(b, engine)
    if x.shape != y.shape:
        return False
    return bool(apply("all", (x == y) | (x != x) & (y != y) if equal_nan else x == y))


def _replaced(x: Term, nan: Term, posinf: Term, neginf: Term) -> Term:
    return x.isnan().where(
        nan, x.equal(math.inf).where(posinf, x.equal(-math.inf).where(neginf, x))
    )


def _clipped(x: Term, nan: Term, largest: Term) -> Term:
    return x.isnan().where(nan, x.clip(-largest, largest))


def nan_to_num(
    x: TensorLike,
    /,
    *,
    nan: TensorLike = 0.0,
    posinf: TensorLike | None = None,
    neginf: TensorLike | None = None,
) -> Tensor:
    """A copy with numbers for NaN and the infinities: by default 0 and the dtype's extremes.

    Each replacement is a number, or an array that broadcasts to the shape of `x`.
    """
    x = as_tensor(x)
    if x.dtype.kind == "c":
        parts = (nan_to_num(p, nan=nan, posinf=posinf, neginf=neginf) for p in (x.real, x.imag))
        return apply("complex", *parts)
    if x.dtype.kind != "f":
        return apply("copy", x)

    def fitted(value: TensorLike) -> TensorLike:
        if isinstance(value, int | float):
            return float(value)
        return broadcast_to(asarray(value, x.dtype, device=x.device), x.shape)

    largest = finfo(x).max
    if posinf is None and neginf is None:
        return fused(_clipped, x, fitted(nan), largest)
    given = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return fused(_replaced, x, *map(fitted, given))
