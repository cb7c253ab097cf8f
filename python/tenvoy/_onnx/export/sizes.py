"""Finds which numbers of a recorded function follow the sizes of its inputs.

The function is recorded at several sizes. A number that differs between the recordings is then
matched, in all of them, to the sizes of a tensor that was computed before it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from ..._core.tensor import Tensor
from ..._core.transfer import raw_bytes
from ..._hosts.dtypes import DType
from ..._hosts.errors import UnsupportedError
from ..._tracing.program import Program, Step

# A value of the program, and one of its axes.
Axis = tuple[int, int]


class Recorded(NamedTuple):
    program: Program
    layouts: dict[int, tuple[DType, tuple[int, ...]]]


@dataclass(frozen=True)
class Size:
    """`factor * product ** power + offset`, where the product is of the sizes of `axes`."""

    axes: tuple[Axis, ...]
    factor: Fraction | float = Fraction(1)
    offset: float = 0
    power: float = 1


@dataclass(frozen=True)
class Varying:
    """A number that differs between the recordings and matches no size."""

    seen: tuple[Any, ...]


def same_steps(a: Program, b: Program) -> bool:
    def outline(program: Program) -> list[Any]:
        return [
            (step.op, len(step.inputs), len(step.outputs), list(step.attrs))
            for step in program.steps
        ]

    return outline(a) == outline(b)


class Sizes:
    """Merges recordings with the same steps, one step at a time. Values are the first one's."""

    def __init__(self, recordings: Sequence[Recorded]) -> None:
        self._recordings = recordings
        # The sizes in each recording of each axis that varies; the latest come last.
        self._varying: dict[tuple[int, ...], Axis] = {}
        self.shapes: dict[int, list[tuple[int, ...]]] = {}
        for values in zip(*(recorded.program.inputs for recorded in recordings), strict=False):
            self._learn(values)

    def _learn(self, values: Sequence[int]) -> None:
        shapes = [r.layouts[value][1] for r, value in zip(self._recordings, values, strict=True)]
        if len(set(map(len, shapes))) > 1:
            raise UnsupportedError("export: a tensor's rank depends on a dynamic axis")
        self.shapes[values[0]] = list(zip(*shapes, strict=True))
        self._touch(values[0])

    def _touch(self, value: int) -> None:
        for axis, sizes in enumerate(self.shapes.get(value, ())):
            if len(set(sizes)) > 1:
                self._varying.pop(sizes, None)
                self._varying[sizes] = value, axis

    def steps(self, written: Container[int]) -> Iterator[tuple[Step, list[Any]]]:
        """Each step with `Size`s in its attributes, and its constant inputs (else `...`).

        Later sizes are read only from the outputs that the caller has added to `written`.
        """
        programs = [recorded.program for recorded in self._recordings]
        for steps in zip(*(program.steps for program in programs), strict=True):
            first = steps[0]
            for value in reversed(first.inputs):
                self._touch(value)
            constants = [
                self._merged(
                    [p.constants.get(v, ...) for p, v in zip(programs, values, strict=True)]
                )
                for values in zip(*(step.inputs for step in steps), strict=True)
            ]
            attrs = {
                name: self._merged([step.attrs[name] for step in steps]) for name in first.attrs
            }
            yield first._replace(attrs=attrs), constants
            for values in zip(*(step.outputs for step in steps), strict=True):
                if values[0] in written:
                    self._learn(values)

    def _merged(self, seen: Sequence[Any]) -> Any:
        first = seen[0]
        if all(isinstance(item, list | tuple) and len(item) == len(first) for item in seen):
            return [self._merged(items) for items in zip(*seen, strict=True)]
        if all(isinstance(item, Tensor) for item in seen):
            if len({(item.shape, bytes(raw_bytes(item))) for item in seen}) == 1:
                return first
        elif len(set(map(repr, seen))) == 1:
            return first
        elif all(isinstance(item, int | float) and math.isfinite(item) for item in seen):
            return self._matched(seen) or Varying(tuple(seen))
        return Varying(tuple(seen))

    def _matched(self, seen: Sequence[Any]) -> Size | None:
        latest = list(reversed(self._varying.items()))
        if tuple(seen) in self._varying:
            return Size((self._varying[tuple(seen)],))
        for count in (1, 2, 3):
            for chosen in itertools.combinations_with_replacement(latest[:16], count):
                products = [
                    math.prod(sizes) for sizes in zip(*(pair[0] for pair in chosen), strict=True)
                ]
                if size := _fitted(tuple(pair[1] for pair in chosen), products, seen):
                    return size
        return None


def _fitted(axes: tuple[Axis, ...], products: list[int], seen: Sequence[Any]) -> Size | None:
    if len(set(products)) < 2 or 0 in products:
        return None
    pairs = list(zip(products, seen, strict=True))
    (x0, y0), (x1, y1) = min(pairs), max(pairs)
    factor = (Fraction(y1) - Fraction(y0)) / (x1 - x0)
    offset = Fraction(y0) - factor * x0
    # Any two points are on a line.
    if (len(set(products)) > 2 or not offset) and all(factor * x + offset == y for x, y in pairs):
        if all(isinstance(y, int) for y in seen):
            return Size(axes, factor, int(offset)) if offset.denominator == 1 else None
        return Size(axes, float(factor), float(offset))
    for power in (1, -1, 0.5, -0.5):
        scale = y0 / x0**power
        if isinstance(y0, float) and all(
            math.isclose(scale * x**power, y, rel_tol=1e-12) for x, y in pairs
        ):
            return Size(axes, scale, 0, power)
    return None
