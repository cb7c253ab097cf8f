"""Runs an exported model at sizes far from those at which it was recorded.

It shows what `assumptions` cannot follow, such as a size that went through `int` or NumPy.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.errors import UnsupportedError
from ..._model.model import load
from ..._tracing import nested
from .. import protobuf
from .recorder import FAILURES, Recorder
from .sizes import Recorded

FARTHEST = 601
# A far run computes at most about this many elements, if its cost is the square of the size.
MAX_ELEMENTS = 1 << 26
# A larger model is not loaded a second time.
MAX_BYTES = 1 << 28
# Of the largest element: well above any difference in rounding.
TOLERANCE = 0.05


def _far(example: dict[str, int], recorded: Recorded) -> Iterator[dict[str, int]]:
    made = (value for step in recorded.program.steps for value in step.outputs)
    elements = sum(math.prod(recorded.layouts[value][1]) for value in made)
    growth = math.isqrt(MAX_ELEMENTS // max(elements, 1))
    for symbol, size in example.items():
        if size > 3:
            yield {**example, symbol: 2}
        if (large := min(size * growth + 1, FARTHEST)) > 2 * size:
            yield {**example, symbol: large}


def _agree(found: Any, expected: Tensor) -> bool:
    # Ties may be broken either way, so positions are not compared.
    if found.shape != expected.shape or expected.dtype.kind != "f":
        return bool(found.shape == expected.shape)
    wanted = np.asarray(apply("cast", expected, dtype="float64"))
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
    return np.allclose(found.astype(float), wanted, 0, TOLERANCE * largest, equal_nan=True)


def check(message: protobuf.Message, recorder: Recorder, recorded: Recorded) -> None:
    """Raises if the file and the function both run at some size, and give different results."""
    candidates = list(_far(recorder.example, recorded))
    if not candidates or sum(map(len, message)) > MAX_BYTES:
        return
    model = load(b"".join(message), optimize=False)
    for sizes in candidates:
        expected: list[Any] = []
        try:
            inputs = recorder.inputs_at(sizes)
            found = model.predict([np.asarray(x) for x in inputs]).values()
            nested.flatten_result(recorder.call(*inputs), expected, [])
        except FAILURES:
            continue
        if not all(_agree(a, as_tensor(b)) for a, b in zip(found, expected, strict=False)):
            raise UnsupportedError(
                f"export: the file would be wrong at sizes {sizes}, as after min(), max() or % on "
                "a size; compute that from tensors, or leave the axis out of dynamic_axes"
            )
