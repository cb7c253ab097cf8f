"""tfjs's strides, padding and rounding as the engine's window attributes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._core.arguments import integers
from .._hosts.errors import InputError
from ._table import one_of

_ROUNDINGS = {
    None: math.trunc,
    "floor": math.floor,
    "ceil": math.ceil,
    "round": lambda x: math.floor(x + 0.5),
}


def per_axis(name: str, value: Any, rank: int) -> list[int]:
    values = integers(name, value)
    if len(values) not in (1, rank) or min(values) < 1:
        raise InputError(f"{name} must be 1 or {rank} positive integers, not {value!r}")
    return values * (rank // len(values))


def has_channels_last(data_format: str) -> bool:
    formats = {"NHWC": True, "NDHWC": True, "NCHW": False, "NCDHW": False}
    return bool(one_of("dataFormat", data_format, formats))


def window(
    size: Sequence[int],
    taps: Sequence[int],
    strides: Any,
    dilations: Any,
    pad: Any,
    rounding: str | None = None,
    channels_last: bool = True,
) -> dict[str, Any]:
    """The pads are exact: the last window ends where the padding does."""
    rank = len(taps)
    if len(size) != rank:
        raise InputError(f"a window of {list(taps)} does not fit the spatial axes {list(size)}")
    steps, gaps = per_axis("strides", strides, rank), per_axis("dilations", dilations, rank)
    if isinstance(pad, str):
        margins = [one_of("pad", pad, {"valid": (0, 0), "same": None})] * rank
    elif isinstance(pad, Sequence):
        margins = list(pad[1:-1] if channels_last else pad[2:])
        if len(margins) != rank or any(pad[0]) or any(pad[-1 if channels_last else 1]):
            raise InputError(f"pad must be a pair for each axis, and 0 but in space, not {pad}")
    else:
        margins = [(pad, pad)] * rank
    rounded = one_of("dimRoundingMode", rounding, _ROUNDINGS)
    before, after = [], []
    for length, count, step, gap, margin in zip(size, taps, steps, gaps, margins, strict=True):
        extent = (count - 1) * gap + 1
        if margin is None:
            positions = -(-length // step)
            first = max(0, (positions - 1) * step + extent - length) // 2
        else:
            first, positions = margin[0], rounded((length + sum(margin) - extent) / step + 1)
        before.append(first)
        after.append((positions - 1) * step + extent - length - first)
    return {"strides": steps, "dilations": gaps, "pads": before + after}
