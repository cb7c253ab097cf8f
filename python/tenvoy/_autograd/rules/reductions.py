"""Gradients of reductions and scans."""

from __future__ import annotations

import math
from typing import Any

from ..._core.dispatch import apply
from ..._core.fusion import one_pass
from ..._core.tensor import Tensor
from ..._hosts.dtypes import int64
from .table import Call, Family, Parts, axes_of, builds_graph, conj, product_of_rest, reshape, where

family = Family()


def _extreme(g: Any, y: Any, x: Any, axes: list[int]) -> Any:
    """Equal winners share the gradient."""
    wins = apply("cast_like", apply("logical_or", x == y, apply("isnan", x)), g)
    return wins * (g / apply("sum", wins, axes=axes, keepdims=True))


def _prod(g: Any, y: Any, x: Any, axes: list[int]) -> Any:
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    moved = apply("permute", x, axes=order)
    lines = reshape(moved, [*moved.shape[: x.ndim - len(axes)], _count(x, axes, least=0)])
    others = reshape(product_of_rest(lines), moved.shape)
    return g * conj(apply("permute", others, axes=[*map(order.index, range(x.ndim))]))


_relative_exp = one_pass(lambda x, y: (x.equal(y) & y.isinf()).where(0, x - y).exp())


def _logsumexp(g: Any, y: Any, x: Any, axes: list[int]) -> Any:
    """Where the result is infinite, the elements that equal it share the gradient."""
    weights = _relative_exp(x, y)
    return weights * (g / apply("sum", weights, axes=axes, keepdims=True))


def _count(x: Tensor, axes: list[int], least: int = 1) -> int:
    return max(math.prod(x.shape[axis] for axis in axes), least)


# Functions of the gradient and the result, both with their reduced axes kept.
_REDUCTIONS = {
    "sum": lambda g, y, x, axes: g,
    "mean": lambda g, y, x, axes: g / _count(x, axes),
    "sum_square": lambda g, y, x, axes: g * 2 * conj(x),
    "mean_square": lambda g, y, x, axes: g * (2 / _count(x, axes)) * conj(x),
    "log_sum": lambda g, y, x, axes: g / apply("sum", x, axes=axes, keepdims=True),
    "logsumexp": _logsumexp,
    "max": _extreme,
    "min": _extreme,
    "prod": _prod,
}
_READ_RESULT = ("logsumexp", "max", "min")


def _kept(op: Call) -> tuple[list[int], list[int]]:
    shape = op.inputs[0].shape
    axes = axes_of(op.attrs.get("axes"), len(shape)) if shape else []
    return axes, [1 if axis in axes else size for axis, size in enumerate(shape)]


def _reduction(g: Tensor, op: Call) -> Parts:
    axes, kept = _kept(op)
    y = reshape(op.outputs[0], kept) if op.name in _READ_RESULT else None
    return [_REDUCTIONS[op.name](reshape(g, kept), y, op.inputs[0], axes)]


family.rules.update(dict.fromkeys(_REDUCTIONS, _reduction))


@family.rule("var")
def _var(g: Tensor, op: Call) -> Parts:
    x = op.inputs[0]
    axes, kept = _kept(op)
    freedom = max(_count(x, axes) - op.get("correction", 0), 0)
    return [(x - apply("mean", x, axes=axes, keepdims=True)) * (reshape(g, kept) * 2 / freedom)]


def _summed_back(g: Tensor, op: Call) -> Tensor:
    return apply("cumsum", g, **{**op.attrs, "reverse": not op.get("reverse", False)})


@family.rule("cumsum")
def _cumsum(g: Tensor, op: Call) -> Parts:
    return [_summed_back(g, op)]


@family.rule("cumprod")
def _cumprod(g: Tensor, op: Call) -> Parts:
    if builds_graph():
        return [_cumprod_without_dividing(g, op)]
    x, y = op.inputs[0], op.outputs[0]
    zero = x == 0
    scan: dict[str, Any] = {**op.attrs, "exclusive": False, "dtype": None}
    zeros_so_far = apply("cumsum", apply("cast", zero, dtype=int64), **scan)
    first_zero = apply("logical_and", zero, zeros_so_far == 1)
    without_it = apply("cumprod", where(first_zero, 1, x), **op.attrs)
    elsewhere = _summed_back(g * conj(y), op) / conj(where(zero, 1, x))
    return [where(first_zero, _summed_back(g * conj(without_it), op), elsewhere)]


def _cumprod_without_dividing(g: Tensor, op: Call) -> Tensor:
    """The gradient as a polynomial, whose own derivatives are right at zeros too.

    It solves `sums[i] = g[i] + x[i + 1] * sums[i + 1]`, doubling the reach at each step.
    """
    x, axis = conj(op.inputs[0]), op.get("axis", 0)

    def later(values: Tensor, distance: int) -> Tensor:
        pads = [distance, -distance] if op.get("reverse", False) else [-distance, distance]
        return apply("pad", values, pads=pads, axes=[axis])

    if not x.size:
        return g
    exclusive = op.get("exclusive", False)
    sums, factors, reach = later(g, 1) if exclusive else g, later(x, 1), 1
    while reach < x.shape[axis]:
        sums, factors = sums + factors * later(sums, reach), factors * later(factors, reach)
        reach *= 2
    return sums * apply("cumprod", x, **{**op.attrs, "exclusive": True})


@family.rule("log_cumsum_exp")
def _log_cumsum_exp(g: Tensor, op: Call) -> Parts:
    """Sums `g * exp(x - y)` from each position on, in logarithms, so `g` goes in positive parts."""
    x, y, axes = op.inputs[0], op.outputs[0], [op.get("axis", 0)]
    # Such a result sums only elements of minus infinity, which get no gradient.
    empty = y == -math.inf
    finite = where(empty, 0, y)

    def summed(part: Tensor) -> Tensor:
        logs = apply("flip", where(empty, -math.inf, apply("log", part) - finite), axes=axes)
        return apply("exp", apply("flip", apply(op.name, logs, **op.attrs), axes=axes) + x)

    if not builds_graph():
        return [summed(apply("relu", g)) - summed(apply("relu", -g))]
    # A logarithm has no derivative at zero, so both parts are kept clear of it.
    margin = where(g == 0, 1, abs(g.detach()) * 2)
    return [summed(g + margin) - summed(margin)]
