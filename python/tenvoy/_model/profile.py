"""Where a model's time goes."""

from __future__ import annotations

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._core.above import above
from .._hosts import Engine, Handle
from .._hosts.errors import InputError, TenvoyError

_SLOWEST_NODES_SHOWN = 15


@dataclass(frozen=True)
class Timing:
    """One node of the optimised graph, or all the nodes of one op, in one prediction."""

    name: str
    op: str
    #: Those of the inputs and the first output; empty for an op's total.
    shapes: str
    calls: int
    seconds: float
    #: Multiplies and adds of the plain algorithm; 0 for ops that are not made of them.
    flops: float
    #: The fraction of the time of all nodes.
    share: float

    @property
    def gflops(self) -> float:
        """Billions of `flops` a second."""
        return self.flops / self.seconds / 1e9 if self.seconds > 0 else 0.0


@dataclass(frozen=True)
class Profile:
    """The time of each node and op. Printing it gives tables of the ops and the slowest nodes."""

    #: In the order in which they finish. Nodes whose results are remembered do not run.
    nodes: list[Timing]

    @property
    def seconds(self) -> float:
        """The time of all nodes."""
        return sum(node.seconds for node in self.nodes)

    @property
    def ops(self) -> list[Timing]:
        """The totals of each op, slowest first."""
        by_op = defaultdict(list)
        for node in self.nodes:
            by_op[node.op].append((node.calls, node.seconds, node.flops, node.share))
        totals = [
            Timing(op, op, "", *map(sum, zip(*rows, strict=True))) for op, rows in by_op.items()
        ]
        return sorted(totals, key=lambda timing: -timing.seconds)

    def _repr_html_(self) -> str:
        return above.html(self)

    def __str__(self) -> str:
        slowest = sorted(self.nodes, key=lambda node: -node.seconds)[:_SLOWEST_NODES_SHOWN]
        lines = [f"{'op':<20}{'calls':>6}{'ms':>10}{'share':>8}{'GFLOP/s':>9}"]
        lines += map(_columns, self.ops)
        lines += [f"{'total':<26}{self.seconds * 1e3:>10.3f}", "", "slowest nodes"]
        # repr keeps a model's names from acting on a terminal.
        lines += (f"{_columns(node)}  {node.name!r} {node.shapes}" for node in slowest)
        return "\n".join(lines)


def _columns(timing: Timing) -> str:
    rate = f"{timing.gflops:.1f}" if timing.flops else ""
    time = f"{timing.seconds * 1e3:>10.3f}{timing.share:>8.1%}"
    return f"{timing.op:<20}{timing.calls:>6}{time}{rate:>9}"


def profile_call(engine: Engine, op: Handle, inputs: Sequence[Any], runs: int) -> Profile:
    """Calls `op` once to warm up and then `runs` times, and takes each node's median time."""
    if not isinstance(runs, int) or runs < 1:
        raise InputError(f"runs must be a positive integer, not {runs!r}")
    engine.call(op, *inputs)
    profiled, samples = engine.op("profile", {}), defaultdict(list)
    for _ in range(runs):
        try:
            (text,) = engine.call(profiled, op, *inputs)
        except TenvoyError:
            # A sandbox that was stopped by force would go on recording.
            engine.call(profiled, engine.op("engine_info", {}))
            raise
        for identity, *row in json.loads(text.tobytes()):
            samples[identity].append(row)
    seconds = [statistics.median(row[4] for row in rows) for rows in samples.values()]
    total = sum(seconds) or 1.0
    nodes = []
    for time, rows in zip(seconds, samples.values(), strict=True):
        name, op_name, shapes, calls, _, flops = rows[-1]
        nodes.append(Timing(name, op_name, shapes, calls, time, flops, time / total))
    return Profile(nodes)
