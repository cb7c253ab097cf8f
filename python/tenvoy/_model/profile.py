"""Where a model's time goes."""

from __future__ import annotations

import json
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._core.above import above
from .._hosts import Engine, Handle
from .._hosts.errors import InputError, TenvoyError
from .._released import publish_lazy

__all__ = ["Profile", "Timing"]

_SLOWEST_NODES_SHOWN = 15
# A browser's clock ticks every 0.1 or 1 ms, so most nodes of one run take no time by it. A tick
# falls in a node as often as the node is long, so the mean of enough runs is right: those that last
# this many ticks in all, if that takes no longer than the seconds after it.
_ENOUGH_TICKS = 5000
_MAX_EXTRA_SECONDS = 2.0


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
        lines += [f"{'total':<26}{duration(self.seconds):>10}", "", "slowest nodes"]
        # repr keeps a model's names from acting on a terminal.
        lines += (f"{_columns(node)}  {node.name!r} {node.shapes}" for node in slowest)
        return "\n".join(lines)


def duration(seconds: float) -> str:
    """In milliseconds, with more decimals for what takes under a microsecond."""
    return f"{seconds * 1e3:.{5 if 0 < seconds < 1e-6 else 3}f}"


def _columns(timing: Timing) -> str:
    rate = f"{timing.gflops:.1f}" if timing.flops else ""
    spent = f"{duration(timing.seconds):>10}{timing.share:>8.1%}"
    return f"{timing.op:<20}{timing.calls:>6}{spent}{rate:>9}"


def profile_call(engine: Engine, op: Handle, inputs: Sequence[Any], runs: int) -> Profile:
    """Calls `op` once to warm up and then `runs` times, or more often if the clock is coarse."""
    if not isinstance(runs, int) or runs < 1:
        raise InputError(f"runs must be a positive integer, not {runs!r}")
    engine.call(op, *inputs)
    profiled = engine.op("profile", {})
    # By each node's identity: its last record, and its time in each run.
    records: dict[int, list[Any]] = {}
    samples: dict[int, list[float]] = defaultdict(list)

    def run() -> list[float]:
        try:
            (text,) = engine.call(profiled, op, *inputs)
        except TenvoyError:
            # A sandbox that was stopped by force would go on recording.
            engine.call(profiled, engine.op("engine_info", {}))
            raise
        rows = json.loads(text.tobytes())
        for identity, *record in rows:
            records[identity] = record
            samples[identity].append(max(record[4], 0))
        return [samples[row[0]][-1] for row in rows]

    times = [seconds for _ in range(runs) for seconds in run()]
    average: Callable[[list[float]], float] = statistics.median
    if not all(times):
        _run_for_enough_ticks(run, times, min(_MAX_EXTRA_SECONDS, engine.timeout / 2))
        average = statistics.fmean
    spent = list(map(average, samples.values()))
    whole, nodes = sum(spent), []
    for seconds, (name, op_name, shapes, calls, _, flops) in zip(
        spent, records.values(), strict=True
    ):
        share = seconds / whole if whole else 1 / len(spent)
        nodes.append(Timing(name, op_name, shapes, calls, seconds, flops, share))
    return Profile(nodes)


def _run_for_enough_ticks(run: Callable[[], list[float]], times: list[float], most: float) -> None:
    """`run` gives the time of each node, and `times` are those of the runs so far."""
    end, measured, tick = time.monotonic() + most, 0.0, math.inf
    while True:
        # A tick is no longer than any time that was measured, rounding errors aside.
        tick = min([tick, *(seconds for seconds in times if seconds > 1e-9)])
        measured += sum(times)
        if measured >= _ENOUGH_TICKS * tick or time.monotonic() > end:
            return
        times = run()


publish_lazy(globals())
