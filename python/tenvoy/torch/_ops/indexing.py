"""Reads and writes by index or mask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import tenvoy as tv

from ..._core.dispatch import apply
from ..._core.history import current_trace
from ..._core.transfer import as_tensor
from ..._hosts.devices import choice
from .conventions import Table, Tensor, cast, table

_ALL = slice(None)


def _item(item: Any, x: Tensor) -> Any:
    if type(item) is slice:
        if item.step is not None and item.step < 1:
            raise tv.InputError("a slice's step must be positive; flip() reverses an axis")
    elif isinstance(item, np.integer):
        return int(item)
    elif isinstance(item, Tensor | np.ndarray | list | tuple | range):
        index = as_tensor(item, x._engine)
        if index.dtype is tv.uint8 or (index.dtype.kind == "f" and not index.size):
            return index.astype(tv.bool if index.dtype is tv.uint8 else tv.int64)
        # One integer selects a view. A trace cannot read it, and gathers instead.
        is_one = not index.ndim and index.dtype.kind == "i" and current_trace.get() is None
        return int(index) if is_one else index
    return item


def _split_key(x: Tensor, key: Any) -> tuple[Tensor, Any]:
    """A view, and the key that means on it in NumPy what `key` means on `x` in PyTorch."""
    if type(key) is list and len(key) < 32 and any(map(_is_no_number, key)):
        key = tuple(key)
    items = [_item(item, x) for item in (key if type(key) is tuple else (key,))]
    if not any(isinstance(item, Tensor) for item in items):
        # With an ellipsis, even one element is a view.
        return x, (*items,) if ... in items else (*items, ...)
    if len(items) == 1:
        return x, items[0]
    # NumPy counts integers among the index tensors. PyTorch applies them first.
    first: list[Any] = []
    for item in items:
        if isinstance(item, Tensor):
            first += [_ALL] * (item.ndim if item.dtype is tv.bool else 1)
        elif item is not None:
            first.append(_ALL if type(item) is slice else item)
    rest = tuple(item for item in items if not isinstance(item, int))
    return x if len(rest) == len(items) else x[tuple(first)], rest


def _is_no_number(item: Any) -> bool:
    return item is None or isinstance(item, Sequence | slice | Tensor | np.ndarray)


def getitem(x: Tensor, key: Any) -> Tensor:
    view, key = _split_key(x, key)
    return view[key]


def setitem(x: Tensor, key: Any, value: Any) -> None:
    view, key = _split_key(x, key)
    view[key] = value


def _checked(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """These functions do not count from the end."""
    return apply("checked_indices", index, size=x.shape[dim]) if index.size else index


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return apply("gather_elements", input, _checked(input, dim, index), axis=dim)


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return tv.take(input, _checked(input, dim, index.reshape(-1)), dim)


def _scattered(x: Tensor, dim: int, index: Tensor, src: Any, reduction: Any) -> Tensor:
    if isinstance(src, Tensor) and src.ndim:
        src = src if src.shape == index.shape else src[tuple(map(slice, index.shape))]
    else:
        src = tv.broadcast_to(tv.asarray(src, x.dtype, device=x.device), index.shape)
    return tv.scatter(x, _checked(x, dim, index), src, dim, reduction=reduction)


def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    *,
    value: Any = None,
    reduce: Any = None,
) -> Tensor:
    how = {"add": "add", "multiply": "mul"}
    reduction = "none" if reduce is None else how[choice("reduce", reduce, how)]
    return _scattered(input, dim, index, value if src is None else src, reduction)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _scattered(input, dim, index, src, "add")


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Any:
    how = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}
    reduction = how[choice("reduce", reduce, how)]
    if not include_self:
        limits = tv.finfo(input.dtype) if input.dtype.kind == "f" else tv.iinfo(input.dtype)
        neutral = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
        input = _scattered(input, dim, index, neutral, "none")
    total = _scattered(input, dim, index, src, reduction)
    if reduce != "mean":
        return total
    counts = _scattered(tv.full_like(input, int(include_self)), dim, index, 1, "add")
    return (tv.divide if input.dtype.kind == "f" else tv.floor_divide)(total, tv.maximum(counts, 1))


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    return tv.index_add(input, index, source if alpha == 1 else source * alpha, dim)


def index_put(input: Tensor, indices: Any, values: Any, accumulate: bool = False) -> Any:
    if accumulate:
        numbers = tv.arange(input.size, device=input.device).reshape(input.shape)
        places = getitem(numbers, tuple(indices))
        added = tv.broadcast_to(values, places.shape).reshape(-1)
        return tv.index_add(input.reshape(-1), places.reshape(-1), added).reshape(input.shape)
    result = input.copy()
    setitem(result, tuple(indices), values)
    return result


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Any:
    return index_put(input, [*[_ALL] * (dim % input.ndim), index], source)


def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    if mask.dtype is not tv.bool:
        raise tv.InputTypeError(f"masked_fill: the mask must be boolean, not {mask.dtype}")
    if input.dtype.kind == "f" and isinstance(value, int | float):
        return apply("where", mask, value, input)
    return input.masked_fill(mask, value)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    x, mask = tv.broadcast_arrays(input, mask)
    return x[mask]


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Any:
    mask = tv.broadcast_to(mask, input.shape)
    return index_put(input, [mask], source.reshape(-1)[: int(mask.sum())])


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    return tv.nonzero(input) if as_tuple else tv.argwhere(input)


def _triangle(keep: Any) -> Any:
    def indices(row: int, col: int, offset: int = 0, *, dtype: Any = None) -> Any:
        return cast(apply("nonzero", keep(tv.ones((row, col), tv.bool), offset)), dtype)

    return indices


BOTH: Table = {
    "argwhere": lambda input: tv.argwhere(input),
    "index_fill": lambda input, dim, index, value: index_copy(input, dim, index, value),
    "take": lambda input, index: tv.take(input, index),
    "take_along_dim": lambda input, indices, dim=None: tv.take_along_axis(input, indices, dim),
    **table(
        globals(),
        """gather index_add index_copy index_put index_select masked_fill masked_scatter
        masked_select nonzero scatter scatter_add scatter_reduce""",
    ),
}
FUNCTIONS: Table = {"tril_indices": _triangle(tv.tril), "triu_indices": _triangle(tv.triu)}
METHODS: Table = {}
