"""Refuses a model whose Python would go another way at a size that no recording reached.

`min(n, 4096)` and `-n % 512` look linear at every size near the example. Each such decision is
extrapolated to the least and the greatest size, so the model need not run there.
"""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction

from ..._hosts.errors import TenvoyError, UnsupportedError
from .recorder import Recorder
from .watched import Decision, Place, Watch, WentOn

GREATEST_SIZE = 1 << 31


def _decisions(recorder: Recorder, sizes: Mapping[str, int]) -> dict[Place, Decision]:
    watch = Watch()
    watch.run(recorder.call, recorder.inputs_at(sizes))
    return watch.decisions


def _may_turn_unseen(seen: Mapping[int, Decision], least: int) -> bool:
    """`seen` has one decision at several sizes of an axis."""
    if len(seen) < 2 or len({each.outcome(each.a, each.b) for each in seen.values()}) > 1:
        return False
    start, end = min(seen), max(seen)
    (outcome, a, b, _), last = seen[start], seen[end]
    # Exact, since the least size is often just where a comparison turns.
    a_step, b_step = (Fraction(change) / (end - start) for change in (last.a - a, last.b - b))
    return any(
        outcome(a + a_step * (size - start), b + b_step * (size - start)) != outcome(a, b)
        for size in (least, GREATEST_SIZE)
    )


def _only_checks(recorder: Recorder, place: Place) -> bool:
    """Whether the other answer to a comparison makes the model raise at once."""
    try:
        Watch(place).run(recorder.call, recorder.inputs_at(recorder.base))
    except (WentOn, TenvoyError):
        return False
    except Exception:
        return True
    return False


def check(recorder: Recorder) -> None:
    first = _decisions(recorder, recorder.base) if recorder.others else {}
    checks = set()
    for symbol, sizes in recorder.others.items() if first else ():
        runs = {size: _decisions(recorder, {**recorder.base, symbol: size}) for size in sizes}
        runs[recorder.base[symbol]] = first
        for place, decision in first.items():
            seen = {size: run[place] for size, run in runs.items() if place in run}
            instruction = place.code, place.instruction
            # Our own functions give the same at size 1 whichever way they round.
            if instruction in checks or not _may_turn_unseen(seen, 1 + place.in_tenvoy):
                continue
            if not (decision.is_comparison and _only_checks(recorder, place)):
                raise UnsupportedError(
                    f"export: {place.code.co_name} (line {place.line} of {place.code.co_filename}) "
                    f"compares or rounds a size, and would go another way at some sizes of "
                    f"{symbol!r}; compute that from tensors, or leave the axis out of dynamic_axes"
                )
            checks.add(instruction)
