"""The command line and the tables that every benchmark shares."""

import argparse
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from support import HOSTS


class Row(NamedTuple):
    """One case: tenvoy's seconds, and those of each peer that can do it."""

    case: str
    seconds: float
    peers: dict[str, float]


def arguments(description: str | None) -> argparse.ArgumentParser:
    """A parser with `--filter` (a regular expression) and `--hosts`."""
    style = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=description, formatter_class=style)
    parser.add_argument("-k", "--filter", default="", help="only cases that match this pattern")
    parser.add_argument("--hosts", nargs="+", choices=HOSTS, default=list(HOSTS))
    return parser


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(3, *(len(line[column]) for line in lines)) for column in range(len(header))]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n### {title}\n")
    for line in lines:
        cells = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        print(f"| {' | '.join(cells)} |", flush=True)


def print_ratios(title: str, rows: Sequence[Row]) -> None:
    """Prints the times, tenvoy's speed over the fastest peer's, and the geometric means."""
    peers = list(dict.fromkeys(name for row in rows for name in row.peers))

    def mean_ratio(chosen: Sequence[Row], names: Sequence[str]) -> str:
        times = [(row, [row.peers[n] for n in names if n in row.peers]) for row in chosen]
        ratios = [min(theirs) / row.seconds for row, theirs in times if theirs]
        return f"{statistics.geometric_mean(ratios):.2f}x" if ratios else ""

    lines = []
    for row in rows:
        theirs = [duration(row.peers.get(name)) for name in peers]
        lines.append([row.case, duration(row.seconds), *theirs, mean_ratio([row], peers)])
    means = [mean_ratio(rows, [name]) for name in peers]
    lines.append(["geometric mean", "", *means, mean_ratio(rows, peers)])
    print_table(title, ["case", "tenvoy", *peers, "vs fastest"], lines)
