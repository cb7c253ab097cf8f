"""Special functions that distributions need, composed of the engine's ops.

Each computes in float64, gives the dtype of its input, and is differentiable.
"""

from __future__ import annotations

import math

from .._core.dispatch import apply
from .._core.tensor import Tensor

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def erfc(x: Tensor) -> Tensor:
    """`1 - erf(x)`, which stays accurate where it is tiny."""
    wide = x.astype("float64")
    # Laplace's continued fraction converges quickly where the subtraction would cancel.
    far = apply("clip", wide, 2.5, 30.0)
    fraction = far
    for term in range(40, 0, -1):
        fraction = far + (term / 2) / fraction
    tail = apply("exp", -far * far) / fraction * (_ERF_SLOPE / 2)
    return apply("where", wide > 2.5, tail, 1 - apply("erf", wide)).astype(x.dtype)


def erfinv(x: Tensor) -> Tensor:
    """The inverse of `erf`."""
    wide = x.astype("float64")
    edge = abs(wide) == 1
    inner = apply("where", edge, 0, wide)
    # Winitzki's approximation, within 0.2%, is where Newton's method starts.
    known = inner.detach()
    log = apply("log1p", -known * known)
    half = log / 2 + 2 / (math.pi * 0.147)
    root = apply("sqrt", apply("sqrt", half * half - log / 0.147) - half) * apply("sign", known)
    for _ in range(4):
        root = root - (apply("erf", root) - inner) * apply("exp", root * root) / _ERF_SLOPE
    return apply("where", edge, wide.detach() * math.inf, root).astype(x.dtype)
