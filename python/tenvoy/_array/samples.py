"""Statistics of samples: covariance, histograms, interpolation and distances."""

from __future__ import annotations

import math
from typing import Literal

from .._core.arguments import integer
from .._core.dispatch import TensorLike, apply, engine_of
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import float64
from .._hosts.errors import InputError, InputTypeError
from .creation import linspace
from .linalg import vector_norm
from .manipulation import concat, promoted, squeeze
from .roots import safe_root
from .statistics import bincount

__all__ = ["cdist", "corrcoef", "cov", "histogram", "interp"]

# The differences that `cdist` holds at once, in elements.
_DIFFERENCES = 1 << 20
_METRICS = {"euclidean": 2.0, "cityblock": 1.0, "chebyshev": math.inf}


def _floating(x: Tensor) -> Tensor:
    return x if x.dtype.kind in "fc" else asarray(x, float64)


def _variables(name: str, x: Tensor, rowvar: bool) -> Tensor:
    if x.ndim > 2:
        raise InputError(f"{name}: expected a vector or a matrix, got shape {list(x.shape)}")
    return x.reshape(1, -1) if x.ndim < 2 else x if rowvar else x.T


def cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: TensorLike | None = None,
    aweights: TensorLike | None = None,
) -> Tensor:
    """The covariance of the rows of `m`, and of those of `y` after them, as in NumPy.

    With `rowvar` false the variables are columns. The divisor is the number of observations less
    `ddof`, which is 1, or 0 with `bias`. `fweights` repeat observations, and `aweights` weigh them.
    Unlike NumPy's, the result has the dtype of float inputs.
    """
    given = promoted("cov", [m] if y is None else [m, y])
    x = _floating(concat([_variables("cov", part, rowvar) for part in given]))
    ddof = int(not bias) if ddof is None else integer("cov", ddof)
    real = x.real.dtype
    repeats, weights = (
        None if w is None else asarray(w, real, device=x.device) for w in (fweights, aweights)
    )
    total: Tensor | None = None
    for factor in (repeats, weights):
        if factor is not None:
            if factor.shape != x.shape[1:] or (factor < 0).any():
                raise InputError(f"cov: expected {x.shape[1]} weights, none of them negative")
            total = factor if total is None else total * factor
    if total is None:
        centred = weighted = x - x.mean(axis=1, keepdims=True)
        divisor: Tensor | int = max(x.shape[1] - ddof, 0)
    else:
        centred = x - (x * total).sum(axis=1, keepdims=True) / total.sum()
        weighted = centred * total
        lost = 1 if weights is None else (total * weights).sum() / total.sum()
        divisor = (total.sum() - ddof * lost).clip(0)
    result = centred @ weighted.T.conj() / divisor
    return squeeze(result, (0, 1)) if result.size == 1 else result


def corrcoef(x: TensorLike, y: TensorLike | None = None, rowvar: bool = True) -> Tensor:
    """Pearson's correlation of the variables that `cov` would take."""
    covariance = cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    spread = covariance.diagonal().real.sqrt()
    result = covariance / spread[:, None] / spread
    return result if result.dtype.kind == "c" else result.clip(-1, 1)


def histogram(
    x: TensorLike,
    /,
    bins: int | TensorLike = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:
    """The count of elements in each bin, and the bins' edges, as in NumPy.

    `bins` is the edges, or a number of equal bins over `range`, by default that of the elements.
    A bin holds its left edge, and the last its right one too. `weights` are summed in place of
    counts, and `density` scales the result to an integral of 1.

    >>> counts, edges = tv.histogram([1, 1, 2, 5], bins=2)
    >>> counts.tolist(), edges.tolist()
    ([3, 1], [1.0, 3.0, 5.0])
    """
    if isinstance(bins, str):
        raise InputTypeError(f"histogram: bins must be a number or the edges, not {bins!r}")
    x = as_tensor(x)
    edges = as_tensor(bins, x._engine)
    if not edges.ndim:
        edges = _equal_edges(x, integer("histogram", bins), range)
    if edges.ndim != 1 or edges.size < 2 or (edges[1:] < edges[:-1]).any():
        raise InputError("histogram: the edges must be a vector of two or more, in rising order")
    if weights is not None:
        weights = as_tensor(weights, x._engine)
        if weights.shape != x.shape:
            raise InputError(f"histogram: weights of shape {weights.shape} do not fit {x.shape}")
        weights = weights.ravel()
    ends, values = promoted("histogram", (edges, x.ravel()))
    # Places 0 and `edges.size` are outside the bins. NaN sorts last.
    places = apply("searchsorted", ends, values, right=True)
    places = apply("where", values == ends[-1], edges.size - 1, places)
    counts = bincount(places, weights, edges.size + 1)[1:-1]
    if density:
        return counts / asarray(edges[1:] - edges[:-1], float64) / counts.sum(), edges
    return (counts if weights is None else asarray(counts, weights.dtype)), edges


def _equal_edges(x: Tensor, count: int, bounds: tuple[float, float] | None) -> Tensor:
    if count < 1:
        raise InputError(f"histogram: {count} is not a positive number of bins")
    low, high = bounds or ((x.min().item(), x.max().item()) if x.size else (0, 1))
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise InputError(f"histogram: the range from {low} to {high} is not finite and rising")
    if low == high:
        low, high = low - 0.5, high + 0.5
    dtype = x.dtype if x.dtype.kind == "f" else float64
    return linspace(low, high, count + 1, dtype=dtype, device=x.device)


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: float | None = None,
    right: float | None = None,
    period: float | None = None,
) -> Tensor:
    """The line through the points (`xp`, `fp`) at each `x`, in double precision as in NumPy.

    `xp` must rise. Before and after it the result is `left` and `right`, by default the nearest of
    `fp`. With a `period`, `x` and `xp` are angles, in any order.
    """
    engine = engine_of("interp", (x, xp, fp))
    at, known = (asarray(as_tensor(part, engine), float64) for part in (x, xp))
    values = as_tensor(fp, engine)
    values = asarray(values, "complex128" if values.dtype.kind == "c" else float64)
    if known.ndim != 1 or known.shape != values.shape or not known.size:
        raise InputError(f"interp: xp of {known.shape} and fp of {values.shape} are not points")
    if period is not None:
        if not (period := abs(period)):
            raise InputError("interp: the period is zero")
        order = (known % period).argsort()
        at, known, values, left, right = (
            at % period,
            known[order] % period,
            values[order],
            None,
            None,
        )
        known = concat([known[-1:] - period, known, known[:1] + period])
        values = concat([values[-1:], values, values[:1]])
    last = known.size - 1
    start = (apply("searchsorted", known, at, right=True) - 1).clip(0, last)
    end = (start + 1).clip(0, last)
    offset, width = at - known[start], known[end] - known[start]
    # At a point, and past the ends, the slope is left out: it may be infinite.
    flat = (offset <= 0) | ((start == last) & (at == at))
    slope = apply("where", flat, 0, values[end] - values[start]) / apply("where", flat, 1, width)
    result = values[start] + slope * apply("where", flat, 0, offset)
    result = result if left is None else apply("where", at < known[0], left, result)
    return result if right is None else apply("where", at > known[last], right, result)


def cdist(
    a: TensorLike,
    b: TensorLike,
    /,
    p: float | Literal["euclidean", "cityblock", "chebyshev"] = 2.0,
) -> Tensor:
    """The distance from each row of `a` to each row of `b`: `[..., m, d]` and `[..., n, d]` give
    `[..., m, n]`.

    `p` is the order of the norm, or SciPy's name for it.

    >>> tv.cdist([[0, 0]], [[3, 4], [0, 1]]).tolist()
    [[5.0, 1.0]]
    """
    order = _METRICS.get(p, -1) if isinstance(p, str) else p
    if not order >= 0:
        raise InputError(f"cdist: p must be a number from 0 up or in {list(_METRICS)}, not {p!r}")
    x, y = map(_floating, promoted("cdist", (a, b)))
    if x.ndim < 2 or y.ndim < 2 or x.shape[-1] != y.shape[-1]:
        raise InputError(f"cdist: {list(x.shape)} and {list(y.shape)} are not rows of one length")
    if order == 2 and x.dtype.kind == "f" and x.itemsize <= 4 and x.shape[-1] >= 16 and y.size:
        return asarray(_by_product(asarray(x, float64), asarray(y, float64)), x.dtype)
    each_row = max(y.size, y.shape[-2] * math.prod(x.shape[:-2]) * x.shape[-1], 1)
    rows = max(_DIFFERENCES // each_row, 1)
    parts = [
        vector_norm(x[..., start : start + rows, None, :] - y[..., None, :, :], axis=-1, ord=order)
        for start in range(0, x.shape[-2] or 1, rows)
    ]
    return concat(parts, axis=-2)


def _by_product(x: Tensor, y: Tensor) -> Tensor:
    """Cancellation costs half of float64's digits here, which still leaves those of float32."""
    centre = y[..., :1, :].detach()
    centre = apply("where", apply("isfinite", centre), centre, 0)
    x, y = x - centre, y - centre
    lengths = (x * x).sum(axis=-1)[..., None] + (y * y).sum(axis=-1)[..., None, :]
    squares = lengths - 2 * (x @ y.mT)
    noise = squares <= lengths * 1e-15
    return safe_root(
        apply("where", lengths == math.inf, lengths, apply("where", noise, 0, squares))
    )
