"""Pasting one tensor into another, and enlarging by repetition."""

from __future__ import annotations

from collections.abc import Sequence

from ._arguments import Ints, integers
from ._dispatch import TensorLike, apply, engine_of
from ._errors import InputError, InputIndexError
from ._tensor import Tensor
from ._transfer import as_tensor

__all__ = ["set_values", "upsample"]


def set_values(x: TensorLike, values: TensorLike, starts: Ints) -> Tensor:
    """A copy of `x` with `values` placed from `starts` on. What overhangs the end is dropped."""
    engine = engine_of("set_values", (x, values))
    result, block = apply("copy", as_tensor(x, engine)), as_tensor(values, engine)
    corner = integers("set_values", starts)
    if not result.ndim == block.ndim == len(corner):
        shapes = f"{list(result.shape)}, {list(block.shape)} and the starts {corner}"
        raise InputError(f"set_values: {shapes} differ in rank")
    if min(corner, default=0) < 0:
        raise InputIndexError(f"set_values: the starts {corner} must not be negative")
    place = tuple(
        slice(start, start + size) for start, size in zip(corner, block.shape, strict=True)
    )
    result[place] = block[tuple(map(slice, result[place].shape))]
    return result


def upsample(x: TensorLike, scales: Sequence[float]) -> Tensor:
    """Each axis scaled to floor(size * scale), where position i takes floor(i / scale)."""
    factors = [float(scale) for scale in scales]
    return apply(
        "resize", x, scales=factors, mode="nearest", coordinates="asymmetric", rounding="floor"
    )
