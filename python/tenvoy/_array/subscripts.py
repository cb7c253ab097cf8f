"""`x[key]` and `x[key] = value` by NumPy's rules, and `x.view(shape)` by PyTorch's."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._core import dispatch, transfer
from .._core.arguments import END, as_index, position
from .._core.mirrors import mirror
from .._core.tensor import Tensor
from .._hosts.dtypes import DType, int64, integer_range, uint64
from .._hosts.errors import InputError, InputIndexError, InputTypeError
from .manipulation import broadcast_arrays, reshape, unstack


class Picked(NamedTuple):
    """A key with its integers, slices and new axes applied."""

    view: Tensor
    # Each index tensor or mask, with the first axis of the view that it addresses.
    indices: list[tuple[int, Tensor]]
    # Where their axes go in the result: in their place if they were neighbours, else in front.
    place: int


def getitem(x: Tensor, key: Any, /) -> Tensor:
    # The commonest keys take one op, though not one that has a gradient or can be exported.
    if not dispatch.is_recorded(x):
        if (items := _basic_items(key)) is not None:
            return dispatch.apply("subscript", x, key=items)
        if _is_whole_mask(key, x):
            return dispatch.apply("masked", x, key)
    if isinstance(key, Tensor) and key.dtype.kind in "iu" and x.shape:
        return dispatch.apply("gather", x, key, axis=0)
    view, indices, place = picked = _picked(x, key)
    if not indices:
        # One element is a value of its own, as in NumPy, unless the key has an ellipsis.
        if not view.ndim and not any(i is ... for i in (key if type(key) is tuple else (key,))):
            return dispatch.apply("copy", view)
        return dispatch.apply("identity", x) if view is x else view
    axis, index = indices[0]
    if len(indices) == 1 and index.dtype.kind != "b":
        return _moved(dispatch.apply("gather", view, index, axis=axis), axis, index.ndim, place)
    if _is_one_mask(picked):
        if index.ndim > 1:
            sizes = [*view.shape[:axis], index.size, *view.shape[axis + index.ndim :]]
            view = dispatch.apply("reshape", view, shape=sizes)
            index = dispatch.apply("reshape", index, shape=[-1])
        return _moved(dispatch.apply("compress", view, index, axis=axis), axis, 1, place)
    view, coordinates = _coordinates(picked)
    return _moved(dispatch.apply("gather_nd", view, coordinates), 0, coordinates.ndim - 1, place)


def setitem(x: Tensor, key: Any, value: Any, /) -> None:
    if not dispatch.is_recorded(x):
        is_number = _is_element(value, x.dtype)
        if (items := _basic_items(key)) is not None:
            view = dispatch.apply("subscript", x, key=items if "..." in items else [*items, "..."])
            source = value if is_number else _trimmed(_stored(value, x), view.ndim)
            dispatch.apply("assign", view, source)
            return
        if is_number and _is_whole_mask(key, x):
            _fill_where(x, key, value)
            return
    view, indices, place = picked = _picked(x, key)
    value = _stored(value, x)
    if not indices:
        dispatch.apply("assign", view, _trimmed(value, view.ndim))
    elif _is_one_mask(picked) and value.size == 1:
        axis, mask = indices[0]
        sizes = [*mask.shape, *[1] * (view.ndim - axis - mask.ndim)]
        _fill_where(view, dispatch.apply("reshape", mask, shape=sizes), _trimmed(value, 0))
    else:
        view, coordinates = _coordinates(picked)
        *picks, depth = coordinates.shape
        rest = view.shape[depth:]
        value = _trimmed(value, len(picks) + len(rest))
        if place and value.ndim:
            sizes = [*rest[:place], *picks, *rest[place:]]
            value = _moved(dispatch.apply("broadcast_to", value, shape=sizes), place, len(picks), 0)
        dispatch.apply("scatter_nd", view, coordinates, value, into=True)


def viewed(x: Tensor, shape: Any, /) -> Tensor:
    try:
        return reshape(x, shape, copy=False)
    except InputError:
        # PyTorch refuses too, unless the layout is one that an op of ours chose.
        if not x._engine.to_numpy(x._engine.run("is_reordered", x._handle)[0]):
            raise
    return mirror(x, reshape(x, shape))


def _basic_items(key: Any) -> list[Any] | None:
    """A key of integers, slices, `None` and `...` as the engine reads it, or else None."""
    items: list[Any] = []
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice:
            items.append(_bounds(item, END))
        elif item is None or (type(item) is int and -END <= item <= END):
            items.append(item)
        elif item is ...:
            items.append("...")
        else:
            return None
    return items


def _is_whole_mask(key: Any, x: Tensor) -> bool:
    return isinstance(key, Tensor) and key.dtype.kind == "b" and key.shape == x.shape


def _fill_where(x: Tensor, mask: Tensor, value: Tensor | float) -> None:
    dispatch.apply("elementwise", mask, value, x, x, steps=[["where", [0, 1, 2]]], into=True)


def _is_element(value: Any, dtype: DType) -> bool:
    """Whether this is a Python number that the dtype holds, but for rounding."""
    if dtype.kind == "f":
        return type(value) is float or (type(value) is int and -END <= value <= END)
    return type(value) is int and dtype.kind in "iu" and value in integer_range(dtype)


def _stored(value: Any, x: Tensor) -> Tensor:
    if isinstance(value, (Tensor, np.ndarray, np.generic)):
        tensor: Tensor = transfer.as_tensor(value, x._engine)
        if tensor.dtype.kind == "c" and x.dtype.kind not in "cb":
            raise InputTypeError(f"cannot store {tensor.dtype} in a {x.dtype} tensor")
        return tensor if tensor.dtype is x.dtype else transfer.asarray(tensor, x.dtype)
    return transfer.asarray(value, x.dtype, device=x.device)


def _trimmed(value: Tensor, rank: int) -> Tensor:
    """Without the leading axes of size 1 that a destination of this rank lacks."""
    extra = value.ndim - rank
    if extra > 0 and math.prod(value.shape[:extra]) == 1:
        return dispatch.apply("squeeze", value, axes=list(range(extra)))
    return value


def _moved(x: Tensor, first: int, count: int, place: int) -> Tensor:
    if first == place or not count:
        return x
    order = [*range(first), *range(first + count, x.ndim)]
    order[place:place] = range(first, first + count)
    return dispatch.apply("permute", x, axes=order)


def _is_one_mask(picked: Picked) -> bool:
    axis, index = picked.indices[0]
    is_mask = len(picked.indices) == 1 and index.dtype.kind == "b"
    # An empty mask need not have the shape of the axes that it addresses.
    return is_mask and index.shape == picked.view.shape[axis : axis + index.ndim]


def _coordinates(picked: Picked) -> tuple[Tensor, Tensor]:
    """The view with the addressed axes first, and coordinates in them along a last axis."""
    axes: list[int] = []
    columns: list[Tensor] = []
    for axis, index in picked.indices:
        if index.dtype.kind == "b":
            axes += range(axis, axis + index.ndim)
            columns += unstack(dispatch.apply("nonzero", index))
        else:
            axes.append(axis)
            columns.append(index)
    view = picked.view
    if axes[-1] >= len(axes):
        others = [axis for axis in range(view.ndim) if axis not in axes]
        view = dispatch.apply("permute", view, axes=axes + others)
    if len(columns) == 1:
        return view, dispatch.apply("unsqueeze", columns[0], axes=[-1])
    try:
        stretched = broadcast_arrays(*map(_as_int64, columns))
    except InputError as error:
        raise InputIndexError(f"index: {error}") from None
    # Each coordinate stays contiguous, which is how the engine reads them fastest.
    stacked = dispatch.apply("stack", *stretched, axis=0)
    return view, _moved(stacked, 0, 1, stacked.ndim - 1)


def _as_int64(index: Tensor) -> Tensor:
    """An index too large for that stays out of range, rather than wrapping round."""
    if index.dtype is int64:
        return index
    capped = dispatch.apply("minimum", index, END) if index.dtype is uint64 else index
    return transfer.asarray(capped, int64)


def _parsed(item: Any, x: Tensor) -> Any:
    """An integer, a slice, `None`, `...` or a tensor of integers or flags."""
    if type(item) in (int, slice) or item is None or item is ...:
        return item
    if isinstance(item, (Tensor, np.ndarray, list, tuple, range, bool, np.bool_)):
        index = transfer.as_tensor(item, x._engine)
        if isinstance(item, (list, tuple, range)) and not index.size:
            return transfer.asarray(index, int64)
        if index.dtype.kind not in "biu":
            raise InputIndexError(f"index: expected integers or flags, got {index.dtype}")
        return index
    try:
        return as_index(item)
    except TypeError:
        raise InputIndexError(f"index: {item!r} is not an integer, slice or tensor") from None


def _width(item: Any) -> int:
    """How many axes an item of a key addresses."""
    if isinstance(item, Tensor) and item.dtype.kind == "b":
        return item.ndim
    return item is not None and item is not ...


def _bounds(item: slice, size: int) -> tuple[int, int, int]:
    """Left as they were written, so that an exported model takes other sizes too."""
    start, end, step = item.start, item.stop, item.step
    start = start if start is None else position("slice", start)
    end = end if end is None else position("slice", end)
    step = step if step is None else position("slice", step)
    if step is None or step >= 0:
        return (
            0 if start is None else start,
            END if end is None else end,
            1 if step is None else step,
        )
    if start is not None and start < -size:
        return 0, 0, 1
    return -1 if start is None else start, -END if end is None else end, step


def _picked(x: Tensor, key: Any) -> Picked:
    shape = x.shape
    items = [_parsed(item, x) for item in key] if isinstance(key, tuple) else [_parsed(key, x)]
    skipped = len(shape) - sum(map(_width, items))
    if skipped < 0:
        raise InputIndexError(f"index: {len(shape) - skipped} indices are too many for {shape}")
    # The start, end, step and axis of each slice, in turn.
    cuts: list[int] = []
    dropped, added, indices, advanced = [], [], [], []
    # Count the axes of `x`, and those of the view.
    axis = kept = 0
    for number, item in enumerate(items):
        if isinstance(item, int):
            if not -shape[axis] <= item < shape[axis]:
                message = f"index {item} is out of range for axis {axis} of size {shape[axis]}"
                raise InputIndexError(message)
            cuts += (item, item + 1 or END, 1, axis)
            dropped.append(axis)
            advanced.append(number)
            axis += 1
        elif type(item) is slice:
            if not (item.start is item.stop is item.step is None):
                cuts += (*_bounds(item, shape[axis]), axis)
            axis, kept = axis + 1, kept + 1
        elif item is None:
            added.append(kept)
            kept += 1
        elif item is ...:
            if skipped < 0:
                raise InputIndexError("index: a key can hold only one ellipsis")
            axis, kept, skipped = axis + skipped, kept + skipped, -1
        else:
            width = _width(item)
            if item.dtype.kind == "b":
                sizes = shape[axis : axis + width]
                if any(own not in (size, 0) for own, size in zip(item.shape, sizes, strict=True)):
                    raise InputIndexError(
                        f"index: a mask of shape {item.shape} does not fit {sizes}"
                    )
            if not width:
                # A single flag keeps or empties a new axis.
                added.append(kept)
                item = dispatch.apply("reshape", item, shape=[1])
            indices.append((kept, item))
            advanced.append(number)
            axis, kept = axis + width, kept + max(width, 1)
    if cuts:
        starts, ends, steps, axes = cuts[::4], cuts[1::4], cuts[2::4], cuts[3::4]
        x = dispatch.apply("slice", x, starts=starts, ends=ends, axes=axes, steps=steps)
    if dropped:
        x = dispatch.apply("squeeze", x, axes=dropped)
    if added:
        x = dispatch.apply("unsqueeze", x, axes=added)
    together = indices and advanced[-1] - advanced[0] < len(advanced)
    return Picked(x, indices, indices[0][0] if together else 0)
