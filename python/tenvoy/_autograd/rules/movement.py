"""Gradients of ops that move, pick or write elements."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..._core.dispatch import apply, apply_many
from ..._core.history import current_trace
from ..._core.tensor import Tensor
from ..._hosts.dtypes import int64
from .table import Call, Family, Parts, builds_graph, conj, listed, reshape, where, zeros

family = Family()


def _numbered(like: Tensor, start: int = 0) -> Tensor:
    stop = start + math.prod(like.shape)
    numbers = apply("arange", on=like._engine, start=start, stop=stop, step=1, dtype=int64)
    return reshape(numbers, like.shape)


def _sent_back(g: Tensor, sources: Tensor, shape: Sequence[int]) -> Tensor:
    """Adds each element of `g` at its flat position in `sources`."""
    flat = [math.prod(g.shape)]
    total = zeros(g, [math.prod(shape)])
    return reshape(
        apply("index_add", total, reshape(sources, flat), reshape(g, flat), axis=0), shape
    )


@family.rule("tile", "repeat", "diagonal", "gather_nd", "compress")
def _moved(g: Tensor, op: Call) -> Parts:
    """Running the op on the elements' numbers tells where each one went."""
    x, *rest = op.inputs
    return [_sent_back(g, apply(op.name, _numbered(x), *rest, **op.attrs), x.shape)]


@family.rule("identity", "copy", "broadcast_to", "broadcast_like")
def _same(g: Tensor, op: Call) -> Parts:
    return [g]


@family.rule("reshape", "flatten", "squeeze", "unsqueeze")
def _reshaped(g: Tensor, op: Call) -> Parts:
    return [reshape(g, op.inputs[0].shape)]


@family.rule("flip", "trilu")
def _own_adjoint(g: Tensor, op: Call) -> Parts:
    return [apply(op.name, g, **op.attrs)]


@family.rule("permute")
def _permute(g: Tensor, op: Call) -> Parts:
    rank = g.ndim
    if rank <= 2:
        # With so few axes, every order is its own inverse.
        return [apply("permute", g, **op.attrs)]
    axes = [axis % rank for axis in op.get("axes", range(rank)[::-1])]
    return [apply("permute", g, axes=[*map(axes.index, range(rank))])]


def _spread(g: Tensor, axis: int, step: int) -> Tensor:
    """Follows each element along `axis` with `step - 1` zeros."""
    padded = apply(
        "pad", apply("unsqueeze", g, axes=[axis + 1]), pads=[0, step - 1], axes=[axis + 1]
    )
    return reshape(padded, (*g.shape[:axis], g.shape[axis] * step, *g.shape[axis + 1 :]))


@family.rule("slice")
def _slice(g: Tensor, op: Call) -> Parts:
    shape, starts = op.inputs[0].shape, listed(op.attrs["starts"])
    axes = listed(op.get("axes", list(range(len(starts)))))
    steps = listed(op.get("steps", [])) or [1] * len(starts)
    if any(step < 0 for step in steps):
        return _moved(g, op)
    before = [0] * len(shape)
    for axis, start, step in zip(axes, starts, steps, strict=True):
        before[axis] = slice(start, None).indices(shape[axis])[0]
        if step > 1 and g.shape[axis] > 1:
            g = _spread(g, axis % len(shape), step)
    # Negative where the last element's zeros pass the end.
    after = [size - kept - start for size, kept, start in zip(shape, g.shape, before, strict=True)]
    return [apply("pad", g, pads=before + after)]


@family.rule("pad")
def _pad(g: Tensor, op: Call) -> Parts:
    x, place = op.inputs[0], {"pads": op.attrs["pads"], "axes": op.attrs.get("axes")}
    if op.get("mode", "constant") != "constant":
        sources = apply("pad", _numbered(x), on=None, mode=op.attrs["mode"], **place)
        return [_sent_back(g, sources, x.shape)]
    return [
        lambda: apply("pad", g, pads=[-pad for pad in op.attrs["pads"]], axes=place["axes"]),
        lambda: g * apply("pad", zeros(g, x.shape), on=None, value=1, **place),
    ]


@family.rule("concat")
def _concat(g: Tensor, op: Call) -> Parts:
    axis = op.get("axis", 0)
    return apply_many("split", g, axis=axis, sizes=[x.shape[axis] for x in op.inputs])


@family.rule("stack")
def _stack(g: Tensor, op: Call) -> Parts:
    parts = apply_many("split", g, axis=op.get("axis", 0), sizes=[1] * len(op.inputs))
    return [functools.partial(reshape, part, op.inputs[0].shape) for part in parts]


@family.rule("split")
def _split(g: Tensor, op: Call) -> Parts:
    pairs = zip(op.gradients, op.outputs, strict=True)
    parts = [zeros(g, output.shape) if part is None else part for part, output in pairs]
    return [apply("concat", *parts, axis=op.get("axis", 0))]


@family.rule("gather")
def _gather(g: Tensor, op: Call) -> Parts:
    x, indices = op.inputs
    if op.get("batch_dims", 0):
        return _moved(g, op)
    axis, count = op.get("axis", 0) % x.ndim, math.prod(indices.shape)
    rows = reshape(g, [*x.shape[:axis], count, *x.shape[axis + 1 :]])
    return [apply("index_add", zeros(g, x.shape), reshape(indices, [count]), rows, axis=axis)]


def _placed(g: Tensor, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return apply("scatter_elements", zeros(g, x.shape), indices, g, axis=axis, reduction="add")


@family.rule("gather_elements")
def _gather_elements(g: Tensor, op: Call) -> Parts:
    x, indices = op.inputs
    if indices.shape != g.shape:
        return _moved(g, op)
    return [_placed(g, x, indices, op.get("axis", 0))]


@family.rule("sort")
def _sort(g: Tensor, op: Call) -> Parts:
    x = op.inputs[0]
    return [_placed(g, x, apply("argsort", x, **op.attrs), op.get("axis", -1))]


@family.rule("top_k")
def _top_k(g: Tensor, op: Call) -> Parts:
    return [_placed(g, op.inputs[0], op.outputs[1], op.get("axis", -1))]


@family.rule("unique")
def _unique(g: Tensor, op: Call) -> Parts:
    """The first of equal elements takes the gradient."""
    shape, first, axis = op.inputs[0].shape, op.outputs[1], op.attrs.get("axis")
    if axis is None:
        return [_sent_back(g, first, shape)]
    return [apply("index_add", zeros(g, shape), first, g, axis=axis)]


def _where_to(op: Call) -> dict[str, Any]:
    return {name: op.attrs[name] for name in ("axis", "batch_dims") if name in op.attrs}


@family.rule("index_add")
def _index_add(g: Tensor, op: Call) -> Parts:
    return [g, None, lambda: apply("gather", g, op.inputs[1], **_where_to(op))]


def _product_of_others(factors: Tensor, groups: Tensor) -> Tensor:
    """For each factor, the product of the rest of its group.

    It never divides, so its own derivatives are right at zeros too. With the groups in order, it
    multiplies what comes before by what comes after, doubling the reach at each step.
    """
    shape, count = factors.shape, math.prod(factors.shape)
    if not count:
        return factors
    order = apply("argsort", reshape(groups, [count]), axis=0)
    # Padding gives zeros, so no group may have that number.
    factors, groups = (
        apply("gather", reshape(part, [count]), order, axis=0) for part in (factors, groups + 1)
    )

    def neighbours(values: Tensor, distance: int) -> Tensor:
        theirs, moved = (
            apply("pad", part, pads=[distance, -distance], axes=[0]) for part in (groups, values)
        )
        return where(theirs == groups, moved, 1)

    before, after, reach = neighbours(factors, 1), neighbours(factors, -1), 1
    while reach < count:
        before, after = before * neighbours(before, reach), after * neighbours(after, -reach)
        reach *= 2
    return _sent_back(before * after, order, shape)


@family.rule("scatter_elements", "scatter_nd")
def _scatter(g: Tensor, op: Call) -> Parts:
    x, indices, updates = op.inputs
    reduction = op.get("reduction", "none")
    where_to = _where_to(op)

    def scatter(base: Tensor, values: Tensor, reduction: str) -> Tensor:
        return apply(op.name, base, indices, values, **where_to, reduction=reduction)

    def gather(values: Tensor) -> Tensor:
        return apply(op.name.replace("scatter", "gather"), values, indices, **where_to)

    if reduction == "add":
        return [g, None, lambda: gather(g)]
    if reduction == "none":
        # Of updates to one place, only the one that stayed has a gradient.
        count = math.prod(x.shape)
        numbers = _numbered(updates, count)
        sources = scatter(_numbered(x), numbers, reduction)
        return [
            lambda: where(sources < count, g, 0),
            None,
            lambda: where(gather(sources) == numbers, gather(g), 0),
        ]
    if reduction == "mul":

        def others() -> Tensor:
            """For each update, the product of the other updates to its place."""
            if builds_graph():
                return _product_of_others(updates, gather(_numbered(x)))
            vanishes = updates == 0
            own, rest = apply("cast", vanishes, dtype=int64), where(vanishes, 1, updates)
            count = gather(scatter(apply("cast", zeros(x, x.shape), dtype=int64), own, "add"))
            return where(count == own, gather(scatter(ones, rest, "mul")) / rest, 0)

        ones = zeros(x, x.shape) + 1
        return [
            lambda: g * conj(scatter(ones, updates, "mul")),
            None,
            lambda: gather(g * conj(x)) * conj(others()),
        ]
    y = op.outputs[0]
    wins = [apply("cast_like", won, g) for won in (x == y, updates == gather(y))]
    share = g / scatter(wins[0], wins[1], "add")
    return [lambda: wins[0] * share, None, lambda: wins[1] * gather(share)]


@family.rule("assign")
def _assign(g: Tensor, op: Call) -> Parts:
    # A zero, not None: the leaves of what was overwritten still get a gradient.
    return [lambda: zeros(g, ()), g]


def overlap_map(view: Tensor, destination: Tensor) -> Any:
    """For each element of `view`, its flat position in `destination`, or -1."""
    engine = view._engine
    return Tensor(engine, engine.run("overlap_map", view._handle, destination._handle)[0])


@family.rule("overlay")
def _overlay(g: Tensor, op: Call) -> Parts:
    """A view, after a write through another view of its memory."""
    view, destination = op.inputs
    sources = overlap_map(view, destination)
    if (trace := current_trace.get()) is not None:
        trace.add_constant(sources)
    written = sources >= 0
    return [
        lambda: where(written, 0, g),
        lambda: _sent_back(where(written, g, 0), where(written, sources, 0), destination.shape),
    ]
