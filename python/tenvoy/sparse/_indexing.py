"""Basic indexing: integers, slices, `...` and `None`."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

from .._dispatch import apply_many
from .._errors import InputError, InputIndexError, InputTypeError
from .._tensor import Tensor
from . import _convert
from ._pattern import Pattern, records_gradient, reshaped, row_major, taken

if TYPE_CHECKING:
    from ._tensor import SparseTensor


def indexed(x: SparseTensor, key: Any) -> SparseTensor | Tensor:
    """`x[key]`, which is dense if no sparse axis is left."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    unnamed = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1 or unnamed < 0:
        raise InputIndexError(f"{key!r} is too many indices for shape {list(x.shape)}")
    place = ellipses[0] if ellipses else len(items)
    items[place : place + 1] = [slice(None)] * unnamed

    sparse_dim = x.sparse_dim
    ranges: list[range] = []
    outer: list[int] = []
    block: list[int] = []
    for item in items:
        sizes = outer if len(ranges) < sparse_dim or sparse_dim == x.ndim else block
        if item is not None:
            ranges.append(_kept(item, len(ranges), x.shape[len(ranges)]))
        if item is None or isinstance(item, slice):
            sizes.append(1 if item is None else _length(ranges[-1]))

    keys, values = _sliced(x, ranges[:sparse_dim])
    if ranges[sparse_dim:]:
        values = values[(slice(None), *map(_as_slice, ranges[sparse_dim:]))]
    values = reshaped(values, (keys.size, *block))
    counts = tuple(_length(kept) for kept in ranges[:sparse_dim])
    signs = [-1 if kept.step < 0 else 1 for kept in ranges[:sparse_dim]]
    if -1 in signs and keys.size:
        strides = [sign * stride for sign, stride in zip(signs, row_major(counts), strict=True)]
        offset = sum(
            (1 - n) * stride for n, stride in zip(counts, strides, strict=True) if stride < 0
        )
        flipped = Pattern(keys, counts).remapped(strides, offset)
        result = _convert.coalesced(flipped, values, tuple(outer))
    else:
        result = _convert.ordered(keys, values, tuple(outer))
    return result if outer else result.todense()


def _kept(item: Any, axis: int, size: int) -> range:
    """The indices that one item keeps."""
    try:
        if isinstance(item, slice):
            kept = range(size)[item]
            return kept if _length(kept) > 1 else range(kept[0], kept[0] + 1) if kept else range(0)
        if isinstance(item, bool):
            raise TypeError
        index = operator.index(item)
    except TypeError:
        takes = "a sparse tensor takes integers, slices, ... and None"
        raise InputTypeError(f"{takes} as indices, not {item!r}") from None
    except ValueError as error:
        raise InputError(str(error)) from None
    if not -size <= index < size:
        raise InputIndexError(f"index {index} is out of range for axis {axis} of size {size}")
    return range(index % size, index % size + 1)


def _length(kept: range) -> int:
    """`len` fails past 2^31 in Pyodide."""
    return (kept[-1] - kept[0]) // kept.step + 1 if kept else 0


def _as_slice(kept: range) -> slice:
    return slice(kept.start, None if kept.stop < 0 else kept.stop, kept.step)


def _sliced(x: SparseTensor, ranges: list[range]) -> tuple[Tensor, Tensor]:
    """The entries within the ranges, each taken in ascending order."""
    pattern, values = x._entries()
    ranges = [kept[::-1] if kept.step < 0 else kept for kept in ranges]
    rows, inner = ranges[0], pattern.shape[1:]
    if rows.step == 1 and tuple(map(_length, ranges[1:])) == inner and not records_gradient(values):
        start, end = rows.start * math.prod(inner), rows.stop * math.prod(inner)
        keys, values = apply_many("sparse_between", pattern.keys, values, start=start, end=end)
        return keys, values
    keys, positions = apply_many(
        "sparse_slice",
        pattern.keys,
        shape=pattern.shape,
        starts=[kept.start for kept in ranges],
        steps=[kept.step for kept in ranges],
        counts=[_length(kept) for kept in ranges],
    )
    return keys, taken(values, positions)
