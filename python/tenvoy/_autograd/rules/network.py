"""Gradients of softmax, norms, pooling, resizing and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..._core.dispatch import apply, apply_many
from ..._core.fusion import one_pass
from ..._core.tensor import Tensor
from ..._hosts.dtypes import float32, int64
from .table import Call, Family, Parts, axes_of, builds_graph, reshape, transposed, where, zeros

family = Family()


def _fusable(g: Tensor, axes: Any) -> bool:
    """Whether the engine has the whole gradient as one op, which serves the first order only."""
    suits = g.dtype is float32 and g.size > 0 and axes_of(axes, g.ndim) == [g.ndim - 1]
    return suits and not builds_graph()


@family.rule("softmax")
def _softmax(g: Tensor, op: Call) -> Parts:
    y = op.outputs[0]
    if _fusable(g, [op.get("axis", -1)]):
        return [apply("softmax_grad", g, y)]
    return [y * (g - apply("sum", g * y, axes=[op.get("axis", -1)], keepdims=True))]


_less_shares = one_pass(lambda g, logs, total: g - logs.exp() * total)
_weighted_exp = one_pass(lambda logs, share, counted: counted.where(logs, 0).exp() * share)
_counted_product = one_pass(lambda counted, a, b: counted.where(a * b, 0))
_aligned = one_pass(lambda g, x, centre: g * (x - centre))
_combined = one_pass(lambda g, gain, x, slope, shift: g * gain - x * slope + shift)


@family.rule("log_softmax")
def _log_softmax(g: Tensor, op: Call) -> Parts:
    total = apply("sum", g, axes=[op.get("axis", -1)], keepdims=True)
    return [_less_shares(g, op.outputs[0], total)]


@family.rule("class_loss")
def _class_loss(g: Tensor, op: Call) -> Parts:
    _, logs, labels, fractions = op.outputs
    logits = op.get("logits", False)
    if builds_graph():
        # The op's further outputs only serve this rule, so they pass no gradient on.
        fractions = fractions.detach()
        logs = apply("log_softmax", op.inputs[0], axis=1) if logits else logs
    # An ignored entry gets no gradient, whatever its logits are.
    counted = fractions != 0
    given = reshape(g, fractions.shape) if g.ndim else g
    shares = apply("cast_like", _counted_product(counted, fractions, given), logs)
    spread = _weighted_exp(logs, shares, counted) if logits else zeros(logs, logs.shape)
    return [apply("scatter_elements", spread, labels, -shares, axis=1, reduction="add")]


def _norm_gradients(
    g: Tensor, x: Tensor, scale: Any, bias: Any, axes: Sequence[int], op: Call
) -> list[Any]:
    """Those of `x`, the scale and the bias. `axes` count from the end."""
    shapes = [getattr(weight, "shape", ()) for weight in (scale, bias)]
    varied = {axis for shape in shapes for axis, n in enumerate(shape, -len(shape)) if n != 1}
    # The sums along the axes that share their weights serve all three gradients.
    shared = [axis for axis in axes if axis not in varied]
    count = math.prod(g.shape[axis] for axis in shared)
    g, x = (part.float() if part.itemsize == 2 else part for part in (g, x))
    centred, scale = op.name != "rms_norm", 1 if scale is None else scale

    def summed(values: Tensor) -> Tensor:
        return apply("sum", values, axes=shared, keepdims=True) if shared else values

    def reduced(name: str, values: Tensor) -> Tensor:
        return apply(name, values, axes=axes, keepdims=True)

    def spread(statistic: Any) -> Any:
        """A copy for each weight, so that a pixel's channels are one run and not one a group."""
        if not (shared and varied and isinstance(statistic, Tensor)):
            return statistic
        return apply("copy", apply("broadcast_to", statistic, shape=for_bias.shape))

    for_bias, centre = summed(g), reduced("mean", x) if centred else 0
    inverse = apply(
        "rsqrt", reduced("var" if centred else "mean_square", x) + op.get("epsilon", 1e-5)
    )
    for_scale = summed(_aligned(g, x, spread(centre))) * inverse
    factor = inverse / count
    slope = reduced("mean", for_scale * scale) * inverse * factor
    shift = centre * slope - reduced("mean", for_bias * scale) * factor if centred else 0
    return [_combined(g, inverse * scale, x, spread(slope), spread(shift)), for_scale, for_bias]


@family.rule("layer_norm", "rms_norm")
def _layer_norm(g: Tensor, op: Call) -> Parts:
    x, scale, bias, residual = op.padded(4)
    if residual is not None:
        x = x + residual
    axes = axes_of(op.get("axes", [-1]), x.ndim)
    by_column = all(
        getattr(part, "shape", ()) == x.shape[-1:] for part in (scale, bias) if part is not None
    )
    if op.name == "layer_norm" and by_column and _fusable(g, axes):
        factor = 1 if scale is None else scale
        part, sums = apply_many("layer_norm_grad", g, x, factor, epsilon=op.get("epsilon", 1e-5))
        totals = apply("sum", sums, axes=[0])
        return [part, lambda: totals[0], lambda: totals[1], part]
    parts = _norm_gradients(g, x, scale, bias, [axis - x.ndim for axis in axes], op)
    return [*parts, parts[0]]


@family.rule("group_norm")
def _group_norm(g: Tensor, op: Call) -> Parts:
    x, *weights = op.padded(3)
    (batch, channels, *spatial), groups = x.shape, op.attrs["groups"]
    split = groups, channels // groups
    scale, bias = (w if w is None else reshape(w, (*split, *[1] * len(spatial))) for w in weights)
    g, grouped = (reshape(part, (batch, *split, *spatial)) for part in (g, x))
    part, *sums = _norm_gradients(g, grouped, scale, bias, list(range(1 - x.ndim, 0)), op)

    def for_weight(index: int) -> Tensor:
        return reshape(apply("sum", sums[index], axes=[0]), weights[index].shape)

    return [reshape(part, x.shape), lambda: for_weight(0), lambda: for_weight(1)]


@family.rule("max_pool", "average_pool", "resize")
def _with_own_op(g: Tensor, op: Call) -> Parts:
    attrs = {name: value for name, value in op.attrs.items() if name != "indices"}
    return [apply(f"{op.name}_grad", g, op.inputs[0], **attrs)]


@family.rule("max_pool_grad")
def _max_pool_grad(g: Tensor, op: Call) -> Parts:
    """Each window reads the place of its maximum, which a small change of the input leaves."""
    _, places = apply_many("max_pool", op.inputs[1].detach(), on=None, indices=True, **op.attrs)

    def by_channel(x: Tensor) -> Tensor:
        return reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))

    picked = apply("gather_elements", by_channel(g), by_channel(places), axis=2)
    return [where(places < 0, 0, reshape(picked, places.shape)), lambda: zeros(g, ())]


@family.rule("average_pool_grad", "resize_grad")
def _of_a_linear_op(g: Tensor, op: Call) -> Parts:
    """The adjoint of an adjoint is the op itself, less any constant that it fills in."""
    attrs = {name: value for name, value in op.attrs.items() if name != "fill"}
    return [apply(op.name.removesuffix("_grad"), g, **attrs), lambda: zeros(g, ())]


@family.composite("attention")
def _attention(
    name: str,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    causal_offset: int | None = None,
    softcap: float | None = None,
) -> list[Tensor]:
    k, v = (for_each_head(part, q) for part in (k, v))
    return [attention_weights(q, k, mask, scale, causal, causal_offset, softcap) @ v]


def for_each_head(shared: Tensor, q: Tensor) -> Tensor:
    if min(shared.ndim, q.ndim) < 3 or shared.shape[-3] in (q.shape[-3], 1):
        return shared
    *batch, groups, length, size = shared.shape
    members = (*batch, groups, q.shape[-3] // groups, length, size)
    repeated = apply("broadcast_to", apply("unsqueeze", shared, axes=[-3]), shape=members)
    return apply("reshape", repeated, shape=[*batch, q.shape[-3], length, size])


def _masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return scores
    return where(mask, scores, -math.inf) if mask.dtype.kind == "b" else scores + mask


def attention_weights(
    q: Tensor,
    k: Tensor,
    mask: Tensor | None,
    scale: float | None,
    causal: bool,
    causal_offset: int | None = None,
    softcap: float | None = None,
) -> Tensor:
    """What the `attention` op multiplies its values by."""
    scale = 1 / (q.shape[-1] or 1) ** 0.5 if scale is None else scale
    scores = apply("matmul", q, transposed(k), alpha=scale)
    queries, keys = scores.shape[-2:]
    offset = keys - queries if causal_offset is None else causal_offset
    if softcap:
        scores = apply("tanh", scores / softcap) * softcap
    scores = _masked(scores, mask)
    if causal:
        row, column = (
            apply("arange", on=q._engine, start=0, stop=count, step=1, dtype=int64)
            for count in (queries, keys)
        )
        scores = where(column <= apply("unsqueeze", row, axes=[1]) + offset, scores, -math.inf)
    if mask is None and not (causal and offset < 0):
        return apply("softmax", scores, axis=-1)
    # A query that sees no key gives zeros, where softmax would give NaN.
    blind = apply("max", scores, axes=[-1], keepdims=True) == -math.inf
    return where(blind, 0, apply("softmax", where(blind, 0, scores), axis=-1))


@family.composite("rotary")
def _rotary(name: str, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Any:
    half = cos.shape[-1]

    def part(start: int, end: int, step: int = 1) -> Tensor:
        return apply("slice", x, starts=[start], ends=[end], axes=[-1], steps=[step])

    a, b = (
        (part(0, 2 * half, 2), part(1, 2 * half, 2))
        if interleaved
        else (part(0, half), part(half, 2 * half))
    )
    pairs = apply("stack", a * cos - b * sin, a * sin + b * cos, axis=-1 if interleaved else -2)
    turned = apply("reshape", pairs, shape=[*x.shape[:-1], 2 * half])
    return [apply("concat", turned, part(2 * half, x.shape[-1]), axis=-1)]


@family.composite("add_mask")
def _add_mask(name: str, scores: Tensor, mask: Tensor | None = None) -> list[Tensor]:
    return [_masked(scores, mask)]


@family.composite("attention_mask")
def _attention_mask(
    name: str, q: Tensor, k: Tensor, mask: Any = None, *rest: Any, **attrs: Any
) -> list[Tensor]:
    """Only an additive mask has a gradient: the queries and keys give just their shapes."""
    if mask is None or not mask.requires_grad:
        return [apply(name, q.detach(), k.detach(), mask, *rest, **attrs)]
    hidden = apply(name, q.detach(), k.detach(), apply("full_like", mask, value=0), *rest, **attrs)
    stretched = attrs.get("stretch") and mask.shape[-1] == 1
    if not stretched:
        mask = apply("pad", mask, pads=[0, k.shape[2] - mask.shape[-1]], axes=[-1])
    return [hidden + mask]
