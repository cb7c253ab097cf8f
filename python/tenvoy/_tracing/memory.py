"""Which tensors share memory. A program sees each input as a value of its own."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .._core.dispatch import apply_many
from .._core.mode import grad_enabled, set_grad_enabled
from .._core.tensor import Tensor
from .._hosts import Engine, Handle

# A first address, and the one past the last.
Span = Sequence[int]


class ViewStep(NamedTuple):
    """An op that gave a view, as one of its outputs."""

    op: str
    attrs: dict[str, Any]
    other_inputs: Sequence[Any]
    output: int
    differentiable: bool


class Path(NamedTuple):
    """How a view was taken from the first tensor that the trace saw on its memory."""

    root: Tensor
    steps: tuple[ViewStep, ...] = ()


def view_of(x: Tensor, steps: Iterable[ViewStep]) -> Tensor:
    for op, attrs, other_inputs, output, differentiable in steps:
        with set_grad_enabled(differentiable and grad_enabled.get()):
            x = apply_many(op, x, *other_inputs, **attrs)[output]
    return x


def family(tensor: Tensor) -> object:
    """An object that is the same for all tensors that view ops have made from one another."""
    history = tensor._autograd
    return tensor if history is None or history.seen is None else history.seen.family


def _addresses(engine: Engine, handles: Iterable[Handle]) -> list[Span]:
    return engine.to_numpy(engine.run("memory_spans", *handles)[0]).tolist()  # type: ignore[no-any-return]


def spans(engine: Engine, tensors: Sequence[Tensor]) -> list[Span]:
    """For each tensor a span, which overlaps that of any tensor with which it shares an element."""
    if engine.device == "native":
        return _addresses(engine, [x._handle for x in tensors])
    # NumPy cannot see a sandbox's memory, so only views share it. This spares two crossings.
    return [(address, address + 1) for address in map(id, map(family, tensors))]


def buffer_spans(engine: Engine, buffers: Iterable[Any]) -> list[Span]:
    """The spans of arrays, on the one device where a tensor can share their memory."""
    return [byte_bounds(np.asarray(x)) for x in buffers] if engine.device == "native" else []


def strides(tensor: Tensor) -> list[int]:
    """Numbers that are equal for two tensors of one shape and dtype just if their strides are."""
    engine, handle = tensor._engine, tensor._handle
    firsts = [
        engine.run("slice", handle, starts=[0], ends=[1], axes=[axis])[0]
        for axis in range(tensor.ndim)
    ]
    whole, *parts = _addresses(engine, [handle, *firsts])
    return [address - whole[0] for span in (whole, *parts) for address in span]


class Region:
    """The union of some spans."""

    def __init__(self, parts: Iterable[Span]) -> None:
        ordered = sorted((start, end) for start, end in parts if start < end)
        self._starts = [start for start, _ in ordered]
        # The furthest that the spans up to each one reach.
        self._ends = list(itertools.accumulate((end for _, end in ordered), max))

    def meets(self, span: Span) -> bool:
        start, end = span
        before = bisect.bisect_left(self._starts, end)
        return start < end and before > 0 and self._ends[before - 1] > start


def overlapping(parts: Sequence[Span]) -> Iterable[tuple[int, int]]:
    """The positions of each pair of spans that overlap."""
    reaching: list[int] = []
    for index in sorted(range(len(parts)), key=lambda index: parts[index][0]):
        start, end = parts[index]
        if start < end:
            reaching = [other for other in reaching if parts[other][1] > start]
            yield from ((other, index) for other in reaching)
            reaching.append(index)
