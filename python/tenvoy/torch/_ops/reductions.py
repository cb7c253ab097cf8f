"""Sums, extremes, moments and orderings along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import tenvoy as tv

from ..._core.dispatch import apply
from .conventions import Table, Tensor, axes_of, cast, floating, promoted, results, table


def _widened(x: Tensor, dtype: Any) -> Any:
    """Integers of any width add up as int64."""
    return cast(x, dtype or (tv.int64 if x.dtype.kind in "biu" else None))


def _total(function: Any) -> Callable[..., Tensor]:
    def total(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        x = _widened(input, dtype)
        return cast(function(x, axes_of(x, dim), keepdims=keepdim), x.dtype)

    return total


def _running(function: Any) -> Callable[..., Tensor]:
    def running(input: Tensor, dim: int, *, dtype: Any = None) -> Any:
        x = _widened(input, dtype)
        return cast(function(x, dim), x.dtype) if x.ndim else x.copy()

    return running


def _plain(function: Any) -> Callable[..., Tensor]:
    def reduced(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
        return function(input, axes_of(input, dim), keepdims=keepdim)

    return reduced


def mean(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    x = cast(input, dtype)
    if x.dtype.kind not in "fc":
        raise tv.InputTypeError(f"mean: expected floats, got {x.dtype}; call float() first")
    return tv.mean(x, axes_of(x, dim), keepdims=keepdim)


def count_nonzero(input: Tensor, dim: Any = None) -> Tensor:
    return tv.count_nonzero(input, dim)


def logsumexp(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    return tv.logsumexp(floating(input), axes_of(input, dim), keepdims=keepdim)


def _spread(function: Any, with_mean: bool = False) -> Callable[..., Any]:
    def spread(
        input: Tensor,
        dim: Any = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Any:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        correction = int(unbiased is None or unbiased) if correction is None else correction
        found = function(input, axes_of(input, dim), correction=correction, keepdims=keepdim)
        return (found, mean(input, dim, keepdim)) if with_mean else found

    return spread


def _chosen(name: str, x: Tensor, indices: Tensor, dim: int, keepdim: bool) -> Any:
    """The elements at `indices`, which alone get the gradient, and those indices."""
    parts = x.gather(dim, indices), indices
    return results(name)(*(part if keepdim else tv.squeeze(part, dim) for part in parts))


def _extreme(name: str) -> Callable[..., Any]:
    def extreme(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
        if isinstance(dim, Tensor) or other is not None:
            return apply(f"{name}imum", *promoted(input, dim if other is None else other))
        if dim is None:
            return apply(name, input)
        x = input if input.ndim else input[None]
        indices = getattr(tv, f"arg{name}")(x, dim, keepdims=True)
        return _chosen(name, x, indices, dim, keepdim and input.ndim > 0)

    return extreme


def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Any:
    """The order is always stable, which either value of `stable` allows."""
    return tv.argsort(input, dim, descending=descending, stable=stable)


def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Any:
    return _chosen("sort", input, argsort(input, dim, descending, stable=stable), dim, True)


def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """The result is always sorted, which either value of `sorted` allows."""
    return results("topk")(*tv.top_k(input, k, dim, largest=largest))


def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    if not 1 <= k <= input.shape[dim]:
        raise tv.InputError(f"kthvalue: {k} is not from 1 to {input.shape[dim]}")
    return _chosen("kthvalue", input, tv.take(argsort(input, dim), [k - 1], dim), dim, keepdim)


def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle values, and NaN if there is one."""
    if dim is None:
        return median(input.reshape(-1), 0).values
    middle, unknown = kthvalue(input, (input.shape[dim] + 1) // 2, dim, True), tv.isnan(input)
    first = tv.argmax(unknown, dim, keepdims=True)
    indices = apply("where", tv.any(unknown, dim, keepdims=True), first, middle.indices)
    return _chosen("median", input, indices, dim, keepdim)


def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The least of the commonest values, at its last position."""
    order = argsort(input, dim)
    ordered = tv.moveaxis(input.detach().gather(dim, order), dim, -1)
    places = tv.arange(ordered.shape[-1], device=input.device)
    starts = ordered != tv.roll(ordered, 1, -1)
    lengths = places - _running_max(apply("where", starts, places, 0))
    last = tv.moveaxis(tv.argmax(lengths, -1, keepdims=True), -1, dim)
    return _chosen("mode", input, order.gather(dim, last), dim, keepdim)


def _running_max(x: Tensor) -> Tensor:
    """Along the last axis, by doubling the reach at each step."""
    reach = 1
    while reach < x.shape[-1]:
        later = tv.maximum(x[..., reach:], x[..., :-reach])
        x, reach = tv.concat([x[..., :reach], later], -1), 2 * reach
    return x


def _running_extreme(name: str, sign: int) -> Callable[..., Any]:
    def running(input: Tensor, dim: int) -> Any:
        x = tv.moveaxis(input.detach(), dim, -1).astype(tv.float64) * sign
        is_record = (x == _running_max(x)) | tv.isnan(x)
        places = apply("where", is_record, tv.arange(x.shape[-1], device=x.device), 0)
        return _chosen(name, input, tv.moveaxis(_running_max(places), -1, dim), dim, True)

    return running


def quantile(input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    return cast(tv.quantile(input, q, dim, keepdims=keepdim), input.dtype)


def norm(
    input: Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    x = cast(input, dtype)
    if p == "nuc":
        return tv.linalg.norm(x, p, dim, keepdim)
    order = 2 if p in ("fro", None) else p
    return tv.linalg.vector_norm(x, axis=axes_of(x, dim), keepdims=keepdim, ord=order)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return norm(tv.subtract(*promoted(input, other)), p)


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The result is always sorted, which either value of `sorted` allows."""
    return tv.unique(input, False, return_inverse, return_counts, dim, equal_nan=False)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Any:
    counts = tv.bincount(input, weights, minlength)
    return counts if weights is None or weights.dtype.kind != "f" else cast(counts, weights.dtype)


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    counts = tv.histogram(input.detach(), bins, None if min == max == 0 else (min, max))[0]
    return cast(counts, input.dtype)


def searchsorted(
    sorted_sequence: Tensor, input: Any, *, right: bool = False, side: Any = None
) -> Tensor:
    return tv.searchsorted(sorted_sequence, input, side or ("right" if right else "left"))


def isin(elements: Any, test_elements: Any, *, invert: bool = False) -> Tensor:
    return tv.isin(elements, test_elements, invert=invert)


def bucketize(input: Any, boundaries: Tensor, *, right: bool = False) -> Tensor:
    return searchsorted(boundaries, input, right=right)


def diff(input: Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Any:
    return tv.diff(input, n, dim, prepend, append)


def cov(input: Tensor, *, correction: int = 1) -> Any:
    x = floating(input)
    return cast(tv.cov(x, ddof=correction), x.dtype)


def corrcoef(input: Tensor) -> Tensor:
    spread = cov(input)
    scale = tv.sqrt(tv.diagonal(spread))
    return tv.clip(spread / scale / scale[:, None], -1, 1)


def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    return results("aminmax", "min max")(
        *(f(input, dim, keepdims=keepdim) for f in (tv.min, tv.max))
    )


BOTH: Table = {
    **{name: _total(getattr(tv, name)) for name in ("sum", "prod", "nansum")},
    **{name: _running(getattr(tv, name)) for name in ("cumsum", "cumprod")},
    **{n: _plain(getattr(tv, n)) for n in "all any amax amin argmax argmin nanmean".split()},
    **{name: _spread(getattr(tv, name)) for name in ("std", "var")},
    **{name: _extreme(name) for name in ("max", "min")},
    "cummax": _running_extreme("cummax", 1),
    "cummin": _running_extreme("cummin", -1),
    "numel": lambda input: math.prod(input.shape),
    **table(
        globals(),
        """aminmax argsort bincount corrcoef count_nonzero cov diff dist histc kthvalue logsumexp
        mean median mode norm quantile sort topk unique""",
    ),
}
FUNCTIONS: Table = {
    **{f"{name}_mean": _spread(getattr(tv, name), True) for name in ("std", "var")},
    **table(globals(), "bucketize isin searchsorted"),
}
METHODS: Table = {"nelement": BOTH["numel"]}
