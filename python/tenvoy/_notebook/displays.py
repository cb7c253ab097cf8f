"""HTML for tensors, models and profiles. All text passes through `_cell` or `_table`."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

import numpy as np

from .._core.tensor import Tensor
from .._core.transfer import readable
from .._model.model import Model
from .._model.profile import Profile
from .._model.text import inert, signature

_MAX_ROWS = 40
_MAX_SIDE = 12
_MAX_TEXT = 1000
_BLUE = "47, 126, 216"
# Notebooks typeset text between dollar signs, except in elements of these classes.
_NO_MATH = "tex2jax_ignore mathjax_ignore"


def _cell(value: object, style: str = "text-align: left") -> str:
    text = str(value)
    text = text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."
    return f'<td style="{style}">{html.escape(inert(text))}</td>'


def _number(text: str) -> str:
    return _cell(text, "text-align: right")


def _bar(fraction: float) -> str:
    style = f"width: {160 * fraction:.0f}px; height: 0.9em; background: rgb({_BLUE})"
    return f'<td><div style="{style}"></div></td>'


def _table(caption: str, rows: Sequence[Iterable[str]]) -> str:
    lines = ["".join(row) for row in rows[:_MAX_ROWS]]
    if len(rows) > _MAX_ROWS:
        lines.append(_cell(f"and {len(rows) - _MAX_ROWS} more"))
    style = "caption-side: top; text-align: left; white-space: nowrap; font-weight: bold"
    return (
        f'<table class="{_NO_MATH}" style="margin-left: 0">'
        f'<caption style="{style}">{html.escape(inert(caption))}</caption>'
        f"{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
    )


def as_html(value: Tensor | Model | Profile) -> str:
    if isinstance(value, Tensor):
        return _tensor_html(value)
    return _profile_html(value) if isinstance(value, Profile) else _model_html(value)


def _tensor_html(tensor: Tensor) -> str:
    caption = f"{tensor.dtype}{list(tensor.shape)} on {tensor.device}"
    if tensor.ndim != 2 or 0 in tensor.shape or tensor.dtype.kind == "c":
        return f"{_table(caption, [])}<pre>{html.escape(repr(tensor))}</pre>"
    corner = readable(tensor[:_MAX_SIDE, :_MAX_SIDE])
    if corner.shape != tensor.shape:
        caption += f", the first {corner.shape[0]} x {corner.shape[1]}"
    sizes = np.nan_to_num(np.abs(corner.astype(float)), posinf=0)
    shades = 0.6 * (sizes / (sizes.max() or 1))

    def shaded(value: float, shade: float) -> str:
        text = f"{value:.4g}" if isinstance(value, float) else str(value)
        return _cell(text, f"text-align: right; background: rgba({_BLUE}, {shade:.2f})")

    pairs = zip(corner.tolist(), shades.tolist(), strict=True)
    return _table(caption, [map(shaded, values, row) for values, row in pairs])


def _model_html(model: Model) -> str:
    sides = [("input", model.inputs), ("output", model.outputs)]
    values = [
        [_cell(side), _cell(info.name), _cell(signature(info))]
        for side, infos in sides
        for info in infos
    ]
    counts = sorted(model.metadata["ops"].items(), key=lambda item: -item[1])
    summary = ", ".join(f"{op} {count}" for op, count in counts[:_MAX_ROWS])
    nodes = sum(count for _, count in counts)
    return _table(f"Model on {model.device}", values) + _table(f"{nodes} nodes", [[_cell(summary)]])


def _profile_html(profile: Profile) -> str:
    ops = profile.ops
    longest = max((op.seconds for op in ops), default=0) or 1
    rows = [
        [
            _cell(op.op),
            _number(f"{op.calls} x"),
            _number(f"{op.seconds * 1e3:.3f} ms"),
            _number(f"{op.share:.1%}"),
            _bar(op.seconds / longest),
        ]
        for op in ops
    ]
    return _table(f"{profile.seconds * 1e3:.3f} ms a prediction", rows)
