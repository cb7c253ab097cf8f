"""Random tensors. The distributions are PyTorch's, and the sequence of draws is tenvoy's own."""

from __future__ import annotations

import math
from typing import Any

import tenvoy as tv

from ..._core.dispatch import apply
from ..._hosts.dtypes import DType, integer_range
from ...nn import init
from .conventions import Table, Tensor, cast, default_dtype, promoted, sizes_of, table
from .creation import factories, like

Generator = tv.random.Generator | None


def _source(generator: Generator) -> tv.random.Generator:
    return generator or tv.random.default_generator()


def _drawn(method: str, fill: Any) -> Any:
    def draw(*sizes: Any, size: Any = None, generator: Generator = None, dtype: Any = None) -> Any:
        shape, dtype = sizes_of(sizes, size), dtype or default_dtype()
        if dtype.kind == "c":
            return fill(tv.zeros(shape, dtype), generator=generator)
        return getattr(_source(generator), method)(shape, dtype)

    return draw


rand, randn = _drawn("random", init.uniform_), _drawn("standard_normal", init.normal_)


def randint(
    *args: Any, generator: Generator = None, dtype: DType | None = None, **named: Any
) -> Any:
    """Its arguments are `low`, which is optional, `high` and `size`."""
    unnamed = [name for name in ("size", "high", "low") if name not in named]
    given = {"low": 0, **dict(zip(unnamed, args[::-1], strict=False)), **named}
    return cast(_source(generator).integers(**given), dtype)


def randint_like(input: Tensor, *bounds: Any, dtype: DType | None = None, **named: Any) -> Any:
    return randint(*bounds, size=input.shape, dtype=dtype or input.dtype, **named)


def randperm(n: int, *, generator: Generator = None, dtype: DType | None = None) -> Any:
    return cast(_source(generator).permutation(int(n)), dtype)


def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    size: Any = None,
    *,
    generator: Generator = None,
    dtype: Any = None,
) -> Any:
    mean, std = promoted(mean, std, inexact=True)
    shapes = [x.shape for x in (mean, std) if isinstance(x, Tensor)]
    dtype = dtype or (mean if isinstance(mean, Tensor) else std).dtype
    noise = randn(
        tv.broadcast_shapes(*shapes) if size is None else size, generator=generator, dtype=dtype
    )
    with tv.no_grad():
        return noise * std + mean


def _even(like: Tensor, generator: Generator) -> Tensor:
    return _source(generator).random(like.shape, device=like.device)


def bernoulli(input: Tensor, p: Any = None, *, generator: Generator = None) -> Any:
    return cast(_even(input, generator) < (input if p is None else p), input.dtype)


def exponential(input: Tensor, lambd: float = 1, *, generator: Generator = None) -> Any:
    return cast(tv.log1p(-_even(input, generator)) / -lambd, input.dtype)


def poisson(input: Tensor, generator: Generator = None) -> Any:
    """Counts how many terms of the distribution function lie below an even draw."""
    rate = input.detach().astype(tv.float64)[..., None]
    reach = 12 * math.sqrt(float(rate.max())) + 20 if rate.size else 1
    counts = tv.maximum(tv.floor(rate - reach), 0) + tv.arange(int(2 * reach), device=input.device)
    logs = apply("where", counts == 0, 0, counts * tv.log(rate)) - rate - tv.lgamma(counts + 1)
    below = tv.cumsum(tv.exp(logs), -1) < _even(rate, generator)
    return cast(counts[..., 0] + below.sum(axis=-1), input.dtype)


def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator = None
) -> Tensor:
    chances = input.detach().astype(tv.float64)
    if chances.ndim not in (1, 2):
        raise tv.InputError(f"multinomial: expected 1 or 2 axes, got {list(input.shape)}")
    totals = chances.sum(axis=-1)
    if not ((chances.min(axis=-1) >= 0) & (totals > 0) & tv.isfinite(totals)).all():
        raise tv.InputError("multinomial: chances must be finite, not negative, and not all 0")
    if not replacement or num_samples == 1:
        # Each class waits an exponential time at its own rate, and the earliest win.
        return tv.top_k(chances / exponential(chances, generator=generator), num_samples).indices
    rows = chances.reshape(-1, chances.shape[-1])
    ends = tv.cumsum(rows, -1)
    numbers = tv.arange(len(rows), device=input.device)[:, None]
    # Each row's chances lie along a unit of their own, so one search serves all rows.
    points = _source(generator).random((len(rows), num_samples), device=input.device) + numbers
    found = tv.searchsorted((ends / ends[:, -1:] + numbers).reshape(-1), points, "right")
    return (found - numbers * rows.shape[1]).reshape(*input.shape[:-1], num_samples)


def _integers(
    input: Tensor, *bounds: int, to: int | None = None, generator: Generator = None
) -> Any:
    limits = [*bounds, *([] if to is None else [to])]
    if not limits:
        digits = round(-math.log2(tv.finfo(input.dtype).eps)) + 1 if input.dtype.kind == "f" else 0
        limits = [2**digits + 1 if digits else integer_range(input.dtype).stop]
    return randint(*limits, input.shape, generator=generator)


def _filling(draw: Any) -> Any:
    return lambda input, *args, **kwargs: input.copy_(draw(input, *args, **kwargs))


def _uniform(input: Tensor, low: float = 0, to: float = 1, *, generator: Generator = None) -> Any:
    return init.uniform_(input, low, to, generator)


BOTH: Table = table(globals(), "bernoulli multinomial")
FUNCTIONS: Table = {
    **factories(table(globals(), "normal rand randint randint_like randn randperm").items()),
    "rand_like": like(rand),
    "randn_like": like(randn),
    "poisson": poisson,
}
METHODS: Table = {
    "bernoulli_": _filling(lambda input, p=0.5, **named: bernoulli(input, p, **named)),
    "exponential_": _filling(exponential),
    "normal_": init.normal_,
    "random_": _filling(_integers),
    "uniform_": _uniform,
}
