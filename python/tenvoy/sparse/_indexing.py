"""Indexing by integers, slices, `...` and `None`, and by vectors of indices or flags."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any

from .._array.manipulation import broadcast_arrays
from .._core.dispatch import apply, apply_many
from .._core.tensor import Tensor
from .._core.transfer import asarray
from .._hosts.dtypes import int64
from .._hosts.errors import InputError, InputIndexError, InputTypeError
from . import _manipulation
from ._pattern import (
    Pattern,
    cast,
    checked_shape,
    joined,
    records_gradient,
    reshaped,
    row_major,
    taken,
)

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
    if any(map(_is_vector, items)):
        return _by_vectors(x, items)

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
        result = x._coalesced(flipped, values, tuple(outer))
    else:
        result = x._ordered(keys, values, tuple(outer))
    return result if outer else result.todense()


def _is_vector(item: Any) -> bool:
    return isinstance(item, (list, range)) or getattr(item, "ndim", 0) > 0


def _by_vectors(x: SparseTensor, items: list[Any]) -> SparseTensor | Tensor:
    """`items` has no ellipsis."""
    others = [axis for axis, item in enumerate(items) if not isinstance(item, slice)]
    one_each = len(others) == x.ndim
    if any(item is None for item in items) or not (one_each or len(others) == 1):
        takes = "one vector among slices, or a vector or integer for every axis"
        raise InputIndexError(f"a sparse tensor takes {takes}")
    indices = [_indices(x, items[axis], axis) for axis in others]
    if len(others) > 1:
        terms = zip(broadcast_arrays(*indices), row_major(x.shape), strict=True)
        return _manipulation.elements(x, functools.reduce(operator.add, (i * n for i, n in terms)))
    (axis,) = others
    items[axis] = slice(None)
    sliced = indexed(x, tuple(items))
    assert not isinstance(sliced, Tensor)
    return _taken_along(sliced, indices[0], axis)


def _indices(x: SparseTensor, item: Any, axis: int) -> Tensor:
    """The int64 positions that a vector or an integer names, none of them negative."""
    given, size = asarray(item, device=x.device), x.shape[axis]
    if given.dtype.kind == "b" and given.shape == (size,):
        return reshaped(apply("nonzero", given), (-1,))
    if given.ndim > 1 or (given.size and given.dtype.kind not in "iu"):
        got = f"{given.dtype}{list(given.shape)}"
        raise InputIndexError(f"expected a vector of integers or of {size} flags, got {got}")
    for extreme in (given.min(), given.max()) if given.size else ():
        _kept(int(extreme), axis, size)
    return cast(given, int64) % max(size, 1)


def _taken_along(x: SparseTensor, indices: Tensor, axis: int) -> SparseTensor:
    pattern, values = x._entries()
    if axis >= x.sparse_dim:
        return x.with_values(apply("gather", values, indices, axis=axis + 1 - x.sparse_dim))
    shape = checked_shape(
        "index", (*pattern.shape[:axis], indices.size, *pattern.shape[axis + 1 :])
    )
    # A join wants one side in order, as the entries are along the first axis.
    if axis == 0:
        places, entries = joined(indices, pattern.keys_along([0]))
    else:
        order = apply("argsort", indices, axis=0)
        entries, ranks = joined(pattern.keys_along([axis]), taken(indices, order))
        places = taken(order, ranks)
    strides = row_major(shape)
    step, strides[axis] = strides[axis], 0
    keys = Pattern(taken(pattern.keys, entries), pattern.shape).remapped(strides) + places * step
    build = x._coalesced if axis else x._ordered
    return build(keys, taken(values, entries), shape)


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
        takes = "a sparse tensor takes integers, slices, vectors, ... and None"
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
