"""Progress bars for notebooks and terminals, which also work without threads.

In a notebook they are one output that is updated in place, which needs no widgets and is not
disturbed by `print`. In a terminal they are one line of standard error.
"""

from __future__ import annotations

import html
import operator
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

__all__ = ["progress"]

T = TypeVar("T")

# The bar of a shorter job goes away when it ends.
_LASTING_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_WIDTH = 24


class _Screen:
    """Shows the running bars together, the outermost first. This one, for a log, shows nothing."""

    def __init__(self, cell: int | None = None) -> None:
        self.bars: list[Bar] = []
        self.cell, self.due = cell, 0.0
        # The most bars that it has had at once, and whether it shows one that is there to stay.
        self.depth, self.is_kept = 0, False

    def draw(self, is_last: bool = False) -> None:
        self.due = time.monotonic() + _REDRAW_SECONDS


class _Terminal(_Screen):
    _drawn = 0

    def draw(self, is_last: bool = False) -> None:
        super().draw()
        # A line that wraps could not be drawn over.
        line = "  ".join(bar.text() for bar in self.bars)[: shutil.get_terminal_size().columns - 1]
        end = "\r" if not line else "\n" if is_last else ""
        print(f"\r{line:<{self._drawn}}", end=end, file=sys.stderr, flush=True)
        self._drawn = 0 if is_last else len(line)


class _Notebook(_Screen):
    _output: Any = None

    def draw(self, is_last: bool = False) -> None:
        super().draw()
        shown = {
            "text/html": "".join(bar.html() for bar in self.bars),
            "text/plain": "\n".join(bar.text() for bar in self.bars),
        }
        if self._output is None:
            self._output = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)
        else:
            self._output.update(shown, raw=True)


_latest = _Screen()


def _screen() -> _Screen:
    """Loops in one cell share a screen until one of them leaves its bar there."""
    global _latest
    shell = sys.modules["IPython"].get_ipython() if "IPython.display" in sys.modules else None
    cell = shell.execution_count if shell else None
    if _latest.is_kept or _latest.cell != cell or not (shell or _latest.bars):
        in_terminal = sys.stderr is not None and sys.stderr.isatty()
        kind = _Notebook if hasattr(shell, "kernel") else _Terminal if in_terminal else _Screen
        _latest = kind(cell)
    return _latest


class Bar:
    """Shows a job from the start of a `with` block. A `total` of 0 is unknown."""

    def __init__(self, label: str, total: float, unit: str = "") -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done = 0.0

    def __enter__(self) -> Self:
        self._start = time.monotonic()
        self._screen = screen = _screen()
        screen.bars.append(self)
        # An inner loop starts many times, and only its first start is sure to be drawn.
        if len(screen.bars) > screen.depth:
            screen.depth, screen.due = len(screen.bars), 0
        self.advance(0)
        return self

    def __exit__(self, *_: object) -> None:
        screen = self._screen
        if screen.bars == [self]:
            screen.is_kept = time.monotonic() - self._start >= _LASTING_SECONDS
            screen.bars, screen.depth = [self] * screen.is_kept, 0
            screen.draw(is_last=True)
        screen.bars = [bar for bar in screen.bars if bar is not self]

    def advance(self, amount: float = 1) -> None:
        self._done += amount
        if time.monotonic() >= self._screen.due:
            self._screen.draw()

    def _fraction(self) -> float | None:
        return self._done / self._total if self._total >= self._done and self._total else None

    def _count(self) -> str:
        total = "" if self._fraction() is None else f"/{self._total:.0f}"
        return f"{self._done:.0f}{total}{self._unit}, {time.monotonic() - self._start:.0f} s"

    def text(self) -> str:
        fraction = self._fraction()
        bar = "" if fraction is None else f"{'█' * round(_WIDTH * fraction):░<{_WIDTH}}"
        return " ".join(filter(None, [str(self._label), bar, self._count()]))

    def html(self) -> str:
        value = "" if (fraction := self._fraction()) is None else f' value="{fraction:.3f}"'
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{html.escape(str(self._label))} '
            f"<progress{value}></progress> {self._count()}</div>"
        )


def progress(items: Iterable[T], label: str = "", *, total: int | None = None) -> Iterator[T]:
    """Yields `items`, with a progress bar in a notebook or a terminal. A log gets nothing.

    `label` stands before the bar, and `total` is the number of items if they have no length. Loops
    may nest. The bar of the outermost one stays if it took over a second.

    >>> sum(n for n in tv.progress(range(10), "adding"))
    45
    """
    with Bar(label, operator.length_hint(items) if total is None else total) as bar:
        for item in items:
            yield item
            bar.advance()
