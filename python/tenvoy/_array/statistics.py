"""Quantiles, counts, and reductions that pass over NaN. `axis` is as in the other reductions."""

from __future__ import annotations

import math

from .._core.arguments import Ints, integer, integers, resolved_axes
from .._core.dispatch import TensorLike, apply, is_recorded
from .._core.fusion import fused
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import float32, float64, int64
from .._hosts.errors import InputError, InputTypeError
from . import reductions
from .creation import zeros
from .manipulation import expand_dims, moveaxis, reshape, stack

__all__ = [
    "bincount", "median", "nanmax", "nanmean", "nanmin", "nansum", "percentile", "quantile",
]  # fmt: skip


def quantile(
    x: TensorLike, q: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False
) -> Tensor:
    """The value with a share `q` of the elements below it, interpolated linearly; NaN if any is.

    The axes of `q` come first in the result. Integers give float64.

    >>> tv.quantile([1, 2, 3, 10], [0.5, 1]).tolist()
    [2.5, 10.0]
    """
    x, shares = as_tensor(x), as_tensor(q)
    if not shares.size:
        raise InputError("quantile: q is empty")
    if x.dtype.kind == "c":
        raise InputTypeError(f"quantile: {x.dtype} has no order")
    axes = resolved_axes("quantile", range(x.ndim) if axis is None else axis, x.ndim)
    count = math.prod(x.shape[each] for each in axes)
    if not count:
        raise InputError(f"quantile: shape {list(x.shape)} is empty along axes {axes}")
    rows = moveaxis(x if x.dtype.kind == "f" else asarray(x, float64), axes, range(-len(axes), 0))
    kept = rows.shape[: x.ndim - len(axes)]
    rows, wanted = reshape(rows, (*kept, count)), shares.ravel().tolist()
    if outside := [share for share in wanted if not 0 <= share <= 1]:
        raise InputError(f"quantile: {outside[0]} is not from 0 to 1")
    if is_recorded(rows):
        ordered = apply("sort", rows, axis=-1)
    else:
        below = [int(share * (count - 1)) for share in wanted]
        ordered = apply("partition", rows, places=[count - 1, *below, *(n + 1 for n in below)])
    last = ordered[..., -1]

    def at(share: float) -> Tensor:
        place, weight = divmod(share * (count - 1), 1)
        value = ordered[..., int(place)]
        if weight:
            after = ordered[..., int(place) + 1]
            value = apply("where", value == after, value, value * (1 - weight) + after * weight)
        value = apply("where", apply("isnan", last), last, value)
        return expand_dims(value, axes) if keepdims else value

    values = stack([at(share) for share in wanted])
    return reshape(values, shares.shape + values.shape[1:])


def percentile(
    x: TensorLike, q: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False
) -> Tensor:
    """As `quantile`, with `q` from 0 to 100."""
    return quantile(x, as_tensor(q) / 100, axis, keepdims=keepdims)


def median(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or as in NumPy the mean of the middle two."""
    return quantile(x, 0.5, axis, keepdims=keepdims)


def bincount(x: TensorLike, /, weights: TensorLike | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up occurs in a vector, or the float64 sum of its `weights`."""
    x = as_tensor(x)
    if x.ndim != 1 or (x.size and x.dtype.kind not in "biu"):
        raise InputTypeError(f"bincount: expected a vector of integers, got {x.dtype}{[*x.shape]}")
    x = x if x.dtype.kind == "i" else asarray(x, int64)
    if x.size and (least := int(x.min())) < 0:
        raise InputError(f"bincount: {least} is negative")
    length = max(int(x.max()) + 1 if x.size else 0, integer("bincount", minlength))
    if weights is None:
        return apply("tally", x, length=length)
    terms = asarray(weights, device=x.device)
    if terms.shape != x.shape:
        raise InputError(f"bincount: weights of shape {terms.shape} do not fit {x.shape}")
    return apply("index_add", zeros(length, float64, device=x.device), x, terms, axis=0)


def _without_nan(x: Tensor, stand_in: float) -> Tensor:
    if x.dtype.kind not in "fc":
        return x
    return fused(lambda x, stand_in: x.isnan().where(stand_in, x), x, stand_in)


def nansum(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The sum of the elements that are not NaN."""
    return reductions.sum(_without_nan(as_tensor(x), 0.0), axis, keepdims=keepdims)


def nanmean(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The mean of the elements that are not NaN; NaN if there are none."""
    x = as_tensor(x)
    if x.dtype.kind not in "fc":
        return reductions.mean(x, axis, keepdims=keepdims)
    wide = float32 if x.itemsize == 2 else None
    sums = reductions.sum(_without_nan(x, 0.0), axis, wide, keepdims=keepdims)
    return asarray(sums / reductions.sum(x == x, axis, keepdims=keepdims), x.dtype)


def _extreme_number(name: str, x: Tensor, axis: Ints | None, keepdims: bool) -> Tensor:
    extreme = reductions.max if name == "max" else reductions.min
    if x.dtype.kind != "f" or not x.ndim or 0 in x.shape:
        return extreme(x, axis, keepdims=keepdims)
    if not is_recorded(x):
        axes = None if axis is None else integers(f"nan{name}", axis)
        return apply(f"nan{name}", x, axes=axes, keepdims=keepdims)
    # These ops have gradients, and can be exported.
    loser = -math.inf if name == "max" else math.inf
    found = extreme(_without_nan(x, loser), axis, keepdims=keepdims)
    return apply("where", reductions.all(x != x, axis, keepdims=keepdims), math.nan, found)


def nanmax(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The greatest element that is not NaN; NaN if there is none."""
    return _extreme_number("max", as_tensor(x), axis, keepdims)


def nanmin(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The least element that is not NaN; NaN if there is none."""
    return _extreme_number("min", as_tensor(x), axis, keepdims)
