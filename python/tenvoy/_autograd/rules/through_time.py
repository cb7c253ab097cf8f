"""The gradient of the usual recurrent cells.

Every step's gates give the factors of the linear recurrence that `recurrent_grad` runs backwards.
A GRU's gates come again from the hidden states, in one product. An LSTM keeps its gates, and
`lstm_grad` finds their factors as it goes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._core.dispatch import apply, apply_many
from ..._core.fusion import one_pass
from ..._core.tensor import Tensor
from .table import Call, Family, Parts, reshape, zeros

family = Family()

_USUAL = {
    ("plain", "tanh"),
    ("plain", "relu"),
    ("gru_reset_after", "sigmoid", "tanh"),
    ("lstm", "sigmoid", "tanh", "tanh"),
}

# A factor times the slope of a sigmoid or a tanh, from its result.
_sigmoid_slope = one_pass(lambda y, factor: y * (1 - y) * factor)
_tanh_slope = one_pass(lambda y, factor: (1 - y * y) * factor)
_candidate = one_pass(lambda given, reset, recalled: (given + reset * recalled).tanh())
_gate = one_pass(lambda given, recalled: (given + recalled).sigmoid())


def has_rule(
    projected: Tensor, weights: Tensor, own: Any, cell: str, activations: Sequence[str]
) -> bool:
    usual = (cell, *activations) in _USUAL and (own is None or cell == "gru_reset_after")
    alike = projected.dtype is weights.dtype and projected.dtype.itemsize > 2
    return usual and alike and projected.size > 0


def _previous(states: Tensor, first: Any, reverse: bool) -> Tensor:
    """The state that each step starts from."""
    start = apply("broadcast_to", apply("cast_like", first, states), shape=(1, *states.shape[1:]))
    return apply("concat", *((states[1:], start) if reverse else (start, states[:-1])), axis=0)


def _split(x: Tensor, count: int) -> list[Tensor]:
    return apply_many("split", x, axis=-1, count=count)


def _joined(*gates: Tensor) -> Tensor:
    return apply("concat", *gates, axis=-1)


@family.rule("recurrent")
def _recurrent(g: Tensor, call: Call) -> Parts:
    projected, weights, own, _, *first = call.padded(6)
    cell, reverse, outputs = call.get("cell", "plain"), call.get("reverse", False), call.outputs[0]
    first_h, first_c, dy, dh, dc = (
        zeros(projected, ()) if part is None else part for part in (*first, *call.gradients[:3])
    )
    before, size = _previous(outputs, first_h, reverse), outputs.shape[-1]

    def unwound(name: str, dc: Any, *factors: Any) -> list[Tensor]:
        return apply_many(name, dy, weights.mT, dh, dc, *factors, reverse=reverse)

    if cell == "lstm":
        gates, memory = call.outputs[3:]
        d_sums, dh, dc = unwound("lstm_grad", dc, first_c, gates, memory, apply("tanh", memory))
        d_projected = d_sums
    elif cell == "plain":
        relu = call.attrs["activations"][0] == "relu"
        slopes = apply("cast_like", outputs > 0, g) if relu else _tanh_slope(outputs, 1)
        d_sums, dh, _, _ = unwound("recurrent_grad", 0, 0, slopes)
        d_projected = d_sums
    else:
        given, parts = _split(projected, 3), _split(before @ weights, 3)
        keep, reset = _gate(given[0], parts[0]), _gate(given[1], parts[1])
        recalled = parts[2] if own is None else parts[2] + own
        new = _candidate(given[2], reset, recalled)
        to_new = _tanh_slope(new, 1 - keep)
        slopes = _joined(
            _sigmoid_slope(keep, before - new),
            _sigmoid_slope(reset, recalled * to_new),
            reset * to_new,
        )
        d_sums, dh, kept, totals = unwound("recurrent_grad", 0, keep, slopes)
        d_projected, dh = _joined(d_sums[..., : 2 * size], totals * to_new), dh + kept

    def for_weights() -> Tensor:
        return reshape(before, (-1, size)).mT @ reshape(d_sums, (-1, d_sums.shape[-1]))

    return [d_projected, for_weights, lambda: d_sums[..., 2 * size :], None, dh, dc]
