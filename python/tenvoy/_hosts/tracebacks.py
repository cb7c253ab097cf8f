"""Shortens the tracebacks that IPython, and so every notebook, prints for tenvoy's errors."""

from __future__ import annotations

import sys
from types import TracebackType


def without_own_frames(trace: TracebackType | None) -> TracebackType | None:
    """A copy of a traceback that has only the frames from outside this package."""
    outside, kept = [], None
    while trace is not None:
        if str(trace.tb_frame.f_globals.get("__name__")).partition(".")[0] != "tenvoy":
            outside.append(trace)
        trace = trace.tb_next
    for entry in reversed(outside):
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept


def rendered(error: BaseException) -> list[str]:
    """After `%xmode Verbose`, it has every frame."""
    printer = sys.modules["IPython"].get_ipython().InteractiveTB
    trace = error.__traceback__
    shown = trace if printer.mode == "Verbose" else without_own_frames(trace)
    return list(printer.structured_traceback(type(error), error, shown))
