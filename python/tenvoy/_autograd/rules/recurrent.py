"""Recurrences one step at a time, for cells that `through_time.py` lacks and for higher orders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..._core.dispatch import apply, apply_many
from ..._core.tensor import Tensor
from .table import Family, reshape, where, zeros
from .through_time import has_rule

family = Family()

# Functions of a value, alpha and beta.
_CURVES: dict[str, Callable[[Tensor, float, float], Tensor]] = {
    "affine": lambda x, alpha, beta: x * alpha + beta,
    "elu": lambda x, alpha, _: apply("elu", x, alpha),
    "hardsigmoid": lambda x, alpha, beta: apply("hard_sigmoid", x, alpha, beta),
    "leakyrelu": lambda x, alpha, _: apply("leaky_relu", x, alpha),
    "scaledtanh": lambda x, alpha, beta: apply("tanh", x * beta) * alpha,
    "softsign": lambda x, *_: x / (abs(x) + 1),
    "thresholdedrelu": lambda x, alpha, _: where(x > alpha, x, 0),
}

Activate = Callable[[int, Tensor], Tensor]


def _parts(x: Tensor, count: int) -> list[Tensor]:
    return apply_many("split", x, axis=-1, count=count)


def _gru(
    activate: Activate, x: Tensor, h: Tensor, weights: Tensor, own: Any, after: bool
) -> Tensor:
    given, sums = _parts(x, 3), _parts(h @ weights, 3 if after else 2)
    keep, reset = (activate(0, given[gate] + sums[gate]) for gate in range(2))
    recalled = reset * (sums[2] if own is None else sums[2] + own) if after else (reset * h) @ own
    new = activate(1, given[2] + recalled)
    return new + keep * (h - new)


def _lstm(activate: Activate, sums: Tensor, c: Tensor, own: Any, coupled: bool) -> list[Tensor]:
    parts, peepholes = _parts(sums, 4), None if own is None else _parts(own, 3)

    def gate(index: int, c: Tensor) -> Tensor:
        return activate(
            0, parts[index] if peepholes is None else parts[index] + peepholes[index] * c
        )

    admit = gate(0, c)
    c = (1 - admit if coupled else gate(2, c)) * c + admit * activate(1, parts[3])
    return [gate(1, c) * activate(2, c), c]


@family.composite("recurrent")
def _recurrent(name: str, *inputs: Any, **attrs: Any) -> list[Tensor] | None:
    projected, weights, *rest = inputs
    own, lengths = (*rest, None, None)[:2]
    cell = attrs.get("cell", "plain")
    plain = attrs.get("clip") is None and lengths is None
    if not (plain and has_rule(projected, weights, own, cell, attrs["activations"])):
        return _step_by_step(name, *inputs, **attrs)
    if attrs.get("history") or cell != "lstm":
        return None
    # The rule reads an LSTM's gates, which the op keeps only if asked.
    return apply_many(name, *inputs, **{**attrs, "history": True})[:3]


@family.composed_form("recurrent")
def _step_by_step(
    name: str,
    projected: Tensor,
    weights: Tensor,
    own: Tensor | None = None,
    lengths: Tensor | None = None,
    *first: Tensor | None,
    cell: str = "plain",
    activations: Sequence[str],
    activation_args: Sequence[float],
    clip: float | None = None,
    reverse: bool = False,
    hidden: int | None = None,
    history: bool = False,
) -> list[Tensor]:
    def activate(index: int, x: Tensor) -> Tensor:
        curve = activations[index]
        x = x if clip is None or index == 2 else apply("clip", x, -clip, clip)
        return (
            _CURVES[curve](x, *activation_args[2 * index :][:2])
            if curve in _CURVES
            else apply(curve, x)
        )

    time, batch, width = projected.shape
    shape = (batch, weights.shape[0])
    states = [
        zeros(projected, shape) if s is None else apply("broadcast_to", s, shape=shape)
        for s in (*first, None, None)[:2]
    ]
    if not time:
        return [zeros(projected, (0, *shape)), zeros(projected, shape), zeros(projected, shape)]
    counts = None if lengths is None else reshape(lengths, (batch, 1))
    rows, outputs = list(enumerate(apply_many("split", projected, axis=0, count=time))), []
    for step, row in rows[:: -1 if reverse else 1]:
        x, (h, c) = reshape(row, (batch, width)), states
        if cell.startswith("gru"):
            new = [_gru(activate, x, h, weights, own, cell != "gru"), c]
        elif cell.startswith("lstm"):
            new = _lstm(activate, apply("matmul", h, weights, x), c, own, cell != "lstm")
        else:
            new = [activate(0, apply("matmul", h, weights, x)), c]
        outputs.append(new[0] if counts is None else where(counts > step, new[0], 0))
        states = (
            new
            if counts is None
            else [where(counts > step, *pair) for pair in zip(new, states, strict=True)]
        )
    if counts is not None:
        states = [where(counts > 0, state, 0) for state in states]
    return [apply("stack", *outputs[:: -1 if reverse else 1], axis=0), *states]


@family.composite("linear_attention")
def _linear_attention(
    name: str,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    first: Any = None,
    decays: Any = None,
    rates: Any = None,
    scale: float | None = None,
    history: bool = False,
) -> list[Tensor] | None:
    (batch, time, query_heads, depth), (heads, size) = q.shape, v.shape[2:]

    def at(x: Tensor, step: int, count: int) -> Tensor:
        """One step as `[batch, count, 1, n]`, with shared heads repeated."""
        x = apply("broadcast_to", x, shape=(batch, time, *x.shape[-2:]))[:, step, :, None]
        return apply("repeat", apply("cast", x, dtype="float32"), count // x.shape[1], axis=1)

    state = apply("full", on=q._engine, shape=(batch, heads, depth, size), value=0, dtype="float32")
    state, readers = (
        state if first is None else state + apply("cast_like", first, state),
        max(heads, query_heads),
    )
    outputs, trail = [], [apply("unsqueeze", state, axes=[1])[:, :0]]
    for step in range(time):
        key, update = at(k, step, heads), at(v, step, heads)
        if decays is not None:
            state = state * apply("exp", at(decays, step, heads)).mT
        if rates is not None:
            update = (update - key @ state) * at(rates, step, heads)
        state = state + key.mT * update
        queries = reshape(at(q, step, readers), (batch, heads, -1, depth))
        outputs.append(
            reshape(queries @ state, (batch, readers, size))
            * (depth**-0.5 if scale is None else scale)
        )
        trail += [apply("unsqueeze", state, axes=[1])] * history
    return (
        [apply("stack", *outputs, axis=1), state, apply("concat", *trail, axis=1)] if time else None
    )
