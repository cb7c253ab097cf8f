"""Gradients of reductions and scans."""

from __future__ import annotations

import math
from typing import Any

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from ..._hosts.dtypes import int64
from .table import RULES, Call, Parts, axes_of, conj, reshape, rule, where


def _extreme(g: Any, y: Any, x: Any, axes: list[int]) -> Any:
    """Equal winners share the gradient."""
    wins = apply("cast_like", apply("logical_or", x == y, apply("isnan", x)), g)
    return wins * (g / apply("sum", wins, axes=axes, keepdims=True))


def _prod(g: Any, y: Any, x: Any, axes: list[int]) -> Any:
    zero = x == 0
    rest = where(zero, 1, x)
    own_zeros = apply("cast", zero, dtype=int64)
    alone = apply("sum", own_zeros, axes=axes, keepdims=True) == own_zeros
    return where(alone, g * conj(apply("prod", rest, axes=axes, keepdims=True) / rest), 0)


def _count(x: Tensor, axes: list[int]) -> int:
    return math.prod(x.shape[axis] for axis in axes) or 1


# Functions of the gradient and the result, both with their reduced axes kept.
_REDUCTIONS = {
    "sum": lambda g, y, x, axes: g,
    "mean": lambda g, y, x, axes: g / _count(x, axes),
    "sum_square": lambda g, y, x, axes: g * 2 * conj(x),
    "mean_square": lambda g, y, x, axes: g * (2 / _count(x, axes)) * conj(x),
    "log_sum": lambda g, y, x, axes: g / apply("sum", x, axes=axes, keepdims=True),
    "logsumexp": lambda g, y, x, axes: g * apply("exp", x - y),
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


RULES.update(dict.fromkeys(_REDUCTIONS, _reduction))


@rule("var")
def _var(g: Tensor, op: Call) -> Parts:
    x = op.inputs[0]
    axes, kept = _kept(op)
    freedom = max(_count(x, axes) - op.get("correction", 0), 0)
    return [(x - apply("mean", x, axes=axes, keepdims=True)) * (reshape(g, kept) * 2 / freedom)]


def _summed_back(g: Tensor, op: Call) -> Tensor:
    return apply("cumsum", g, **{**op.attrs, "reverse": not op.get("reverse", False)})


@rule("cumsum")
def _cumsum(g: Tensor, op: Call) -> Parts:
    return [_summed_back(g, op)]


@rule("cumprod")
def _cumprod(g: Tensor, op: Call) -> Parts:
    x, y = op.inputs[0], op.outputs[0]
    zero = x == 0
    scan: dict[str, Any] = {**op.attrs, "exclusive": False, "dtype": None}
    zeros_so_far = apply("cumsum", apply("cast", zero, dtype=int64), **scan)
    first_zero = apply("logical_and", zero, zeros_so_far == 1)
    without_it = apply("cumprod", where(first_zero, 1, x), **op.attrs)
    elsewhere = _summed_back(g * conj(y), op) / conj(where(zero, 1, x))
    return [where(first_zero, _summed_back(g * conj(without_it), op), elsewhere)]


@rule("log_cumsum_exp")
def _log_cumsum_exp(g: Tensor, op: Call) -> Parts:
    """Sums `g * exp(x - y)` from each position on, in logarithms, one sign of `g` at a time."""
    axes = [op.get("axis", 0)]

    def summed(part: Tensor) -> Tensor:
        logs = apply("flip", apply("log", apply("relu", part)) - op.outputs[0], axes=axes)
        return apply(
            "exp", apply("flip", apply(op.name, logs, **op.attrs), axes=axes) + op.inputs[0]
        )

    return [summed(g) - summed(-g)]
