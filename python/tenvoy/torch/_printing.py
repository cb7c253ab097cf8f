"""A tensor as PyTorch prints it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenvoy as tv

from .._core.transfer import readable
from .._hosts.devices import choice
from ._ops.conventions import complex_for, default_dtype

_DEFAULTS = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80, "sci_mode": None}
_PROFILES = {
    "default": {},
    "short": {"precision": 2, "edgeitems": 2},
    "full": {"threshold": math.inf},
}
_options: dict[str, Any] = dict(_DEFAULTS)


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors print."""
    if profile is not None:
        _options.update(_DEFAULTS | _PROFILES[choice("profile", profile, _PROFILES)])  # type: ignore[operator]
    given = zip(_DEFAULTS, (precision, threshold, edgeitems, linewidth), strict=False)
    _options.update({name: value for name, value in given if value is not None}, sci_mode=sci_mode)


def _style(values: NDArray[Any]) -> tuple[Callable[[Any], str], int]:
    """One notation for all the values, and the width of the widest."""
    if values.dtype.kind == "c":
        (real, wide), (imag, narrow) = _style(values.real), _style(values.imag)

        def both(z: complex) -> str:
            second = imag(z.imag).strip()
            return f"{real(z.real)}{'' if second[0] == '-' else '+'}{second}j"

        return both, wide + narrow + 1
    spec, point = "", ""
    if values.dtype.kind == "f":
        values = values[np.isfinite(values) & (values != 0)].astype(float)
        whole, sizes = bool((values == np.ceil(values)).all()), np.abs(values)
        low, high = (sizes.min(), sizes.max()) if sizes.size else (1, 1)
        scientific = _options["sci_mode"]
        if scientific is None:
            scientific = high / low > 1000 or high > 1e8 or low < 1e-4
        digits = _options["precision"]
        spec, point = (
            (f".{digits}e", "") if scientific else (".0f", ".") if whole else (f".{digits}f", "")
        )

    def text(value: Any) -> str:
        return format(value, spec) + point * math.isfinite(value)

    width = max(map(len, map(text, values.ravel().tolist())), default=1)
    return lambda value: text(value).rjust(width), width


def _body(x: tv.Tensor, indent: int) -> str:
    edge = _options["edgeitems"]
    cut = [x.size > _options["threshold"] and size > 2 * edge for size in x.shape]
    for axis in np.flatnonzero(cut).tolist():
        x = tv.take(x, [*range(edge), *range(-edge, 0)], axis)
    values = readable(x)
    show, width = _style(values)

    def nested(part: Any, axis: int) -> str:
        if axis == x.ndim:
            return show(part)
        items, margin = [nested(item, axis + 1) for item in part], " " * (indent + axis + 1)
        is_row = axis == x.ndim - 1
        items[edge:edge] = [" ..." if is_row else "..."] * cut[axis]
        if is_row:
            count = max(1, (_options["linewidth"] - indent - axis) // (width + 2))
            items = [", ".join(items[at : at + count]) for at in range(0, len(items), count)]
        return "[" + ("," + "\n" * max(x.ndim - axis - 1, 1) + margin).join(items) + "]"

    return nested(values.tolist(), 0)


def shown(x: tv.Tensor, made_by: str | None) -> str:
    """`made_by` names the tensor's `grad_fn`."""
    text, floats = "tensor(" + (_body(x.detach(), 7) if x.size else "[]"), default_dtype()
    usual = (floats, complex_for(floats), tv.int64, tv.bool) if x.size else (floats,)
    notes = [f"size={x.shape}"] * (not x.size and x.ndim > 1)
    notes += [f"dtype=torch.{x.dtype}"] * (x.dtype not in usual)
    notes += [f"grad_fn=<{made_by}>"] if made_by else ["requires_grad=True"] * x.requires_grad
    used = len(text) - text.rfind("\n") + 1
    for note in notes:
        fits = used + len(note) + 2 <= _options["linewidth"]
        text += f", {note}" if fits else f",\n       {note}"
        used = used + len(note) + 2 if fits else 7 + len(note)
    return text + ")"
