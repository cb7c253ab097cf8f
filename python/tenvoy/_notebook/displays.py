"""HTML for tensors, models and profiles. All text passes through `_cell` or `_table`."""

from __future__ import annotations

import html
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.tensor import Tensor
from .._core.transfer import readable
from .._model.model import Model
from .._model.profile import Profile, duration
from .._model.text import inert, signature
from .._training.model import TrainModel
from .._training.selection import headline
from ..sparse import SparseTensor

_MAX_ROWS = 40
_MAX_SIDE = 12
_MAX_TEXT = 1000
_BLUE, _ORANGE = "47, 126, 216", "230, 97, 1"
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


def _table(caption: str, rows: Iterable[Iterable[str]] = (), count: int = 0) -> str:
    """The first of `count` rows. Only those are made, since a model may have millions."""
    lines = ["".join(row) for row in itertools.islice(rows, _MAX_ROWS)]
    if count > len(lines):
        lines.append(_cell(f"and {count - len(lines)} more"))
    style = "caption-side: top; text-align: left; white-space: nowrap; font-weight: bold"
    return (
        f'<table class="{_NO_MATH}" style="margin-left: 0">'
        f'<caption style="{style}">{html.escape(inert(caption))}</caption>'
        f"{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
    )


def as_html(value: Tensor | SparseTensor | Model | TrainModel | Profile) -> str:
    match value:
        case Tensor():
            return _tensor_html(value)
        case SparseTensor():
            return _sparse_html(value)
        case Profile():
            return _profile_html(value)
        case TrainModel():
            return _model_html(value) + _weights_html(value)
    return _model_html(value)


def _texts(values: NDArray[Any]) -> list[str]:
    """Floats have NumPy's `precision` in digits, but never so few that a fraction looks whole."""
    if values.dtype.kind != "f":
        return list(map(str, values.flat))
    digits = np.get_printoptions()["precision"]

    def text(value: np.floating[Any]) -> str:
        # NumPy's own text is the shortest that tells this value from its neighbours.
        exact, short = str(value), f"{value:.{digits}g}"
        misleads = float(short).is_integer() and not float(value).is_integer()
        return exact if misleads or len(exact) <= len(short) else short

    return list(map(text, values.flat))


def _shaded(values: NDArray[Any]) -> list[str]:
    """A cell for each element: blue if it is positive, orange if negative, and deeper if larger."""
    numbers = np.nan_to_num(values.astype(float), posinf=0, neginf=0).ravel()
    shades = 0.6 * (numbers / (np.abs(numbers).max(initial=0) or 1))
    colours = (f"rgba({_ORANGE if shade < 0 else _BLUE}, {abs(shade):.2f})" for shade in shades)
    pairs = zip(_texts(values), colours, strict=True)
    return [_cell(text, f"text-align: right; background: {colour}") for text, colour in pairs]


def _tensor_html(tensor: Tensor) -> str:
    caption = f"{tensor.dtype}{list(tensor.shape)} on {tensor.device}"
    if tensor.ndim != 2 or 0 in tensor.shape or tensor.dtype.kind == "c":
        return f"{_table(caption)}<pre>{html.escape(repr(tensor))}</pre>"
    corner = readable(tensor[:_MAX_SIDE, :_MAX_SIDE])
    if corner.shape != tensor.shape:
        caption += f", the first {corner.shape[0]} x {corner.shape[1]}"
    cells, width = _shaded(corner), corner.shape[1]
    return _table(caption, (cells[at : at + width] for at in range(0, len(cells), width)))


def _sparse_html(tensor: SparseTensor) -> str:
    """Lists the first entries. Where each is a dense slice, it has the text of a tensor."""
    caption = f"sparse {tensor.dtype}{list(tensor.shape)} on {tensor.device}, {tensor.nnz} stored"
    places, values = tensor.indices[:_MAX_ROWS].tolist(), tensor.values[:_MAX_ROWS]
    if values.ndim == 1 and values.dtype.kind != "c":
        cells = _shaded(readable(values))
    else:
        cells = [_cell(" ".join(repr(value).split())) for value in values]
    rows = ([_cell(tuple(place)), cell] for place, cell in zip(places, cells, strict=True))
    return _table(caption, rows, tensor.nnz)


def _model_html(model: Model | TrainModel) -> str:
    sides = {f"Model on {model.device}: inputs": model.inputs, "outputs": model.outputs}
    tables = [
        _table(caption, ([_cell(info.name), _cell(signature(info))] for info in infos), len(infos))
        for caption, infos in sides.items()
    ]
    counts = sorted(model.metadata["ops"].items(), key=lambda item: -item[1])
    summary = ", ".join(f"{op} {count}" for op, count in counts[:_MAX_ROWS])
    nodes = sum(count for _, count in counts)
    return "".join(tables) + _table(f"{nodes} nodes", [[_cell(summary)]])


def _weights_html(model: TrainModel) -> str:
    listed = model._rows()
    trained = [row for row in listed if row.trained]
    rows = ([_cell(row.name), _cell(list(row.shape)), _cell(row.layer)] for row in trained)
    return _table(headline(listed), rows, len(trained))


def _profile_html(profile: Profile) -> str:
    ops = profile.ops
    longest = max((op.seconds for op in ops), default=0) or 1
    rows = [
        [
            _cell(op.op),
            _number(f"{op.calls} x"),
            _number(f"{duration(op.seconds)} ms"),
            _number(f"{op.share:.1%}"),
            _bar(op.seconds / longest),
        ]
        for op in ops
    ]
    return _table(f"{duration(profile.seconds)} ms a prediction", rows, len(rows))
