"""The engine's branches, loops and sequences in Python, so that the tape sees inside them.

A sequence is a list here, and an empty optional is None.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from .._core.dispatch import apply, apply_many
from .._core.tensor import Tensor
from .._hosts.allowance import Allowance
from .._hosts.errors import InputError, InputIndexError
from .._tracing.program import Program

# Less than Python takes for a tensor, with its place on the tape or in a trace. A loop or a split
# can make any number of them, which the engine hardly notices if they are small.
BYTES_PER_VALUE = 512


class Pass(Protocol):
    allowance: Allowance

    def run_body(self, body: Program, inputs: Sequence[Any]) -> list[Any]: ...

    def scalar(self, value: int) -> Tensor: ...


def _branch(
    run: Pass, condition: Tensor, *inputs: Any, then_inputs: int, **bodies: Program
) -> list[Any]:
    if condition:
        return run.run_body(bodies["then"], inputs[:then_inputs])
    return run.run_body(bodies["else"], inputs[then_inputs:])


def _stacks(trips: list[list[Tensor]], empty: Sequence[Tensor]) -> list[Tensor]:
    return [apply("stack", *items, axis=0) for items in zip(*trips, strict=True)] or list(empty)


def _loop(
    run: Pass,
    most: Any,
    condition: Any,
    *inputs: Any,
    body: Program,
    carried: int,
    empty: Sequence[Tensor] = (),
) -> list[Any]:
    states, trips = list(inputs[:carried]), []
    condition = run.scalar(True) if condition is None else condition
    for trip in itertools.count() if most is None else range(int(most)):
        if not condition:
            break
        condition, *outputs = run.run_body(
            body, [run.scalar(trip), condition, *states, *inputs[carried:]]
        )
        states = outputs[:carried]
        trips.append(outputs[carried:])
    return states + _stacks(trips, empty)


def _unstacked(run: Pass, x: Tensor, axis: int) -> list[Tensor]:
    run.allowance.spend(BYTES_PER_VALUE * x.shape[axis])
    parts = apply_many("split", x, axis=axis, sizes=[1] * x.shape[axis]) if x.shape[axis] else []
    return [apply("squeeze", part, axes=[axis]) for part in parts]


def _scan(
    run: Pass,
    *inputs: Any,
    body: Program,
    carried: int,
    scanned: int,
    empty: Sequence[Tensor] = (),
    **layout: Any,
) -> list[Any]:
    def at(name: str, index: int) -> Any:
        return layout[name][index] if layout.get(name) else 0

    states, trips = list(inputs[:carried]), []
    rows = [
        _unstacked(run, x, at("input_axes", index))[:: -1 if at("reverse_inputs", index) else 1]
        for index, x in enumerate(inputs[carried : carried + scanned])
    ]
    if len(set(map(len, rows))) > 1:
        raise InputError("scan: the scanned inputs differ in length")
    for items in zip(*rows, strict=True):
        outputs = run.run_body(body, [*states, *items, *inputs[carried + scanned :]])
        states = outputs[:carried]
        trips.append(outputs[carried:])
    stacks = [
        apply(
            "stack",
            *items[:: -1 if at("reverse_outputs", index) else 1],
            axis=at("output_axes", index),
        )
        for index, items in enumerate(zip(*trips, strict=True))
    ]
    return states + (stacks or list(empty))


def _sequence_map(run: Pass, *inputs: Any, body: Program, mapped: int, outputs: int) -> list[Any]:
    results = [
        run.run_body(
            body,
            [x[item] if i < mapped and isinstance(x, list) else x for i, x in enumerate(inputs)],
        )
        for item in range(len(inputs[0]))
    ]
    return [[result[index] for result in results] for index in range(outputs)]


def _position(items: list[Any], given: Any, past_end: bool = False) -> int:
    position = len(items) - 1 + past_end if given is None else int(given)
    if not -len(items) <= position < len(items) + past_end:
        raise InputIndexError(f"position {position} is out of range for a sequence of {len(items)}")
    return position + len(items) * (position < 0)


def _insert(run: Pass, items: list[Any], item: Tensor, given: Any = None) -> list[Any]:
    position = _position(items, given, past_end=True)
    return [[*items[:position], item, *items[position:]]]


def _erase(run: Pass, items: list[Any], given: Any = None) -> list[Any]:
    position = _position(items, given)
    return [items[:position] + items[position + 1 :]]


def _split(
    run: Pass, x: Tensor, given: Tensor | None = None, axis: int = 0, keepdims: bool = True
) -> list[Any]:
    if given is None and not keepdims:
        return [_unstacked(run, x, axis)]
    run.allowance.check(BYTES_PER_VALUE * (0 if given is None else given.size))
    sizes, length = 1 if given is None else given.tolist(), x.shape[axis]
    if isinstance(sizes, int):
        run.allowance.spend(BYTES_PER_VALUE * (length // max(sizes, 1)))
        sizes = [min(sizes, length - start) for start in range(0, length, max(sizes, 1))]
    return [apply_many("split", x, axis=axis, sizes=sizes)]


OPS: dict[str, Callable[..., list[Any]]] = {
    "branch": _branch,
    "loop": _loop,
    "scan": _scan,
    "sequence_map": _sequence_map,
    "run_body": lambda run, *inputs, body: run.run_body(body, inputs),
    "identity": lambda run, x: [x],
    # A packed weight would have no gradient.
    "pack_matmul": lambda run, x: [x],
    "unwrap": lambda run, x: [x],
    "nothing": lambda run: [None],
    "has_value": lambda run, x: [run.scalar(x is not None)],
    "unless_empty": lambda run, x: [x if x is not None and x.size else None],
    "sequence": lambda run, *items: [list(items)],
    "sequence_length": lambda run, items: [run.scalar(len(items))],
    "sequence_at": lambda run, items, given: [items[_position(items, given)]],
    "sequence_insert": _insert,
    "sequence_erase": _erase,
    "sequence_split": _split,
    "sequence_concat": lambda run, items, axis=0, stack=False: [
        apply("stack" if stack else "concat", *items, axis=axis)
    ],
}
