"""Median timing."""

import statistics
import time
from collections.abc import Callable


def _time(run: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return time.perf_counter() - start


def _calls_per_sample(run: Callable[[], object], budget: float) -> int:
    """Warms up, and finds a batch that is long enough for the clock."""
    calls = 1
    while _time(run, calls) < budget / 20:
        calls *= 2
    return calls


def median_times(
    runs: dict[str, Callable[[], object]], budget: float = 0.05, samples: int = 3
) -> dict[str, float]:
    """Seconds for one call of each, sampled in turn so that drift falls on all alike.

    Each gets at least `samples` samples, and `budget` seconds on average.
    """
    calls = {name: _calls_per_sample(run, budget) for name, run in runs.items()}
    times: dict[str, list[float]] = {name: [] for name in runs}
    rounds, end = 0, time.perf_counter() + budget * len(runs)
    while rounds < samples or time.perf_counter() < end:
        rounds += 1
        for name, run in runs.items():
            times[name].append(_time(run, calls[name]) / calls[name])
    return {name: statistics.median(values) for name, values in times.items()}


def median_time(run: Callable[[], object], budget: float = 0.05, samples: int = 3) -> float:
    """Seconds for one call, from at least `samples` samples and `budget` seconds."""
    return median_times({"": run}, budget, samples)[""]
