"""Larger tensors built from blocks: by joining, pasting or repeating them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._core.arguments import Ints, integer, integers
from .._core.dispatch import TensorLike, apply, engine_of
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.errors import InputError, InputIndexError
from .creation import zeros
from .manipulation import diagonal, expand_dims, promoted

__all__ = ["diag", "hstack", "set_values", "upsample", "vstack"]


def _of_rank(name: str, arrays: Iterable[TensorLike], rank: int) -> list[Tensor]:
    """With leading axes of size 1 added, up to that rank."""
    parts = promoted(name, arrays)
    return [x if x.ndim >= rank else expand_dims(x, range(rank - x.ndim)) for x in parts]


def vstack(arrays: Iterable[TensorLike], /) -> Tensor:
    """The inputs joined along the first axis, with each vector as a row."""
    return apply("concat", *_of_rank("vstack", arrays, 2), axis=0)


def hstack(arrays: Iterable[TensorLike], /) -> Tensor:
    """The inputs joined along the second axis, or vectors end to end."""
    parts = _of_rank("hstack", arrays, 1)
    return apply("concat", *parts, axis=min(parts[0].ndim - 1, 1))


def diag(x: TensorLike, /, k: int = 0) -> Tensor:
    """The matrix with a vector on its `k`th diagonal, or a view of that diagonal of a matrix."""
    x = as_tensor(x)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise InputError(f"diag: expected a vector or a matrix, got shape {x.shape}")
    size = x.size + abs(integer("diag", k))
    matrix = zeros((size, size), x.dtype, device=x.device)
    apply("assign", diagonal(matrix, k), x)
    return matrix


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
