"""A progress bar for notebooks and terminals, which also works without threads."""

from __future__ import annotations

import operator
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Self, TypeVar

__all__ = ["progress"]

T = TypeVar("T")

_SILENT_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_WIDTH = 24


class Bar:
    """Redraws one line of standard error, once the job has lasted a second. Logs get nothing."""

    def __init__(self, label: str, total: float, unit: str = "") -> None:
        self._label = label
        self._total = total
        self._unit = unit
        self._done = 0.0
        self._start = time.monotonic()
        self._due = self._start + _SILENT_SECONDS
        self._drawn = 0
        in_notebook = "ipykernel" in sys.modules or "pyodide_kernel" in sys.modules
        self._watched = in_notebook or (sys.stderr is not None and sys.stderr.isatty())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            self._draw("\n")

    def advance(self, amount: float = 1) -> None:
        self._done += amount
        if self._watched and time.monotonic() >= self._due:
            self._draw("")

    def _draw(self, end: str) -> None:
        now = time.monotonic()
        self._due = now + _REDRAW_SECONDS
        count = f"{self._done:.0f}"
        if self._total >= self._done > 0:
            filled = round(_WIDTH * self._done / self._total)
            count = f"{'█' * filled}{'░' * (_WIDTH - filled)} {count}/{self._total:.0f}"
        line = f"{self._label} {count}{self._unit}, {now - self._start:.0f} s".lstrip()
        print(f"\r{line:<{self._drawn}}", end=end, file=sys.stderr, flush=True)
        self._drawn = len(line)


def progress(items: Iterable[T], label: str = "", *, total: int | None = None) -> Iterator[T]:
    """Yields `items`, with a progress bar in a notebook or a terminal if they take over a second.

    `total` is their number, for an iterable that has no length.
    """
    with Bar(label, operator.length_hint(items) if total is None else total) as bar:
        for item in items:
            yield item
            bar.advance()
