"""Sorting, searching in sorted data, and sets. NaN sorts after every number."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from .._core.arguments import END
from .._core.dispatch import apply, apply_many, is_recorded
from .._core.transfer import as_tensor
from .._hosts.dtypes import bool_
from .._hosts.errors import InputError
from .creation import full_like
from .manipulation import concat, promoted, ravel, reshape, sliced

if TYPE_CHECKING:
    from .._core.dispatch import TensorLike
    from .._core.tensor import Tensor

__all__ = [
    "TopK",
    "UniqueAll",
    "UniqueCounts",
    "UniqueInverse",
    "argsort",
    "isin",
    "searchsorted",
    "sort",
    "top_k",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


class TopK(NamedTuple):
    """What `top_k` gives."""

    values: Tensor
    indices: Tensor


class UniqueAll(NamedTuple):
    """What `unique_all` gives."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    """What `unique_counts` gives."""

    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    """What `unique_inverse` gives."""

    values: Tensor
    inverse_indices: Tensor


def sort(
    x: TensorLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """A copy sorted along `axis`, or flattened if that is `None`. -0.0 goes before 0.0.

    Equal elements cannot be told apart, so the result is the same whether `stable` or not.

    >>> tv.sort([3, 1, 2], descending=True).tolist()
    [3, 2, 1]
    """
    return apply("sort", ravel(x) if axis is None else x, axis=axis or 0, descending=descending)


def argsort(
    x: TensorLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that sort `x`. Equal elements keep their order, even if `stable` waives that."""
    return apply("argsort", ravel(x) if axis is None else x, axis=axis or 0, descending=descending)


def top_k(x: TensorLike, k: int, /, axis: int = -1, *, largest: bool = True) -> TopK:
    """The `k` largest or smallest along `axis`, best first; the lower index wins a tie.

    >>> values, indices = tv.top_k([5, 9, 1, 7], 2)
    >>> values.tolist(), indices.tolist()
    ([9, 7], [1, 3])
    """
    return TopK(*apply_many("top_k", x, k=k, axis=axis, largest=largest))


def searchsorted(
    x1: TensorLike,
    x2: TensorLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: TensorLike | None = None,
) -> Tensor:
    """Where each of `x2` would go in the sorted vector `x1`, or in `x1[sorter]`."""
    if side not in ("left", "right"):
        raise InputError(f'searchsorted: side must be "left" or "right", not {side!r}')
    ordered, values = promoted("searchsorted", (x1, x2))
    if sorter is not None:
        ordered = apply("gather", ordered, sorter, axis=0)
    return apply("searchsorted", ordered, values, right=side == "right")


def isin(x1: TensorLike, x2: TensorLike, /, *, invert: bool = False) -> Tensor:
    """Whether each of `x1` equals any of `x2`."""
    values, members = promoted("isin", (x1, x2))
    if not members.size:
        return full_like(values, invert, bool_)
    if values.dtype.kind == "c":
        # Numbers that stand for the values can be searched, where complex ones cannot.
        labels = unique_inverse(concat((values, members), None)).inverse_indices
        own = reshape(sliced(labels, 0, 0, values.size), values.shape)
        return isin(own, sliced(labels, 0, values.size, END), invert=invert)
    if values.dtype.kind == "i" and values.itemsize >= 4 and not is_recorded(values):
        # Where the members span no more integers than there are elements, a table is quicker.
        low, high = int(members.min()) - 1, int(members.max()) + 1
        if high - low <= values.size + members.size and max(-low, high) < 2**30:
            counts = apply("tally", members - low, length=high - low + 1)
            table = counts == 0 if invert else counts != 0
            return apply("gather", table, apply("clip", values, low, high) - low)
    ordered = unique_values(members)
    ordered = concat((ordered, sliced(ordered, 0, -1, END)))
    places = apply("searchsorted", sliced(ordered, 0, 0, -1), values)
    return apply("not_equal" if invert else "equal", apply("gather", ordered, places), values)


def unique_all(x: TensorLike, /) -> UniqueAll:
    """The distinct values in order, where each first occurs, which each element is, and counts.

    Every NaN is distinct, as the Array API has it.
    """
    x = as_tensor(x)
    values, indices, inverse, counts = apply_many("unique", x, equal_nan=False)
    return UniqueAll(values, indices, reshape(inverse, x.shape), counts)


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    """The distinct values in order, and which of them each element is."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    """The distinct values in order, and how often each occurs."""
    return UniqueCounts(*_distinct(as_tensor(x), equal_nan=False, counts=True))


def unique_values(x: TensorLike, /) -> Tensor:
    """The distinct values in order."""
    return _distinct(as_tensor(x), equal_nan=False, counts=False)[0]


def unique(
    x: TensorLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Tensor | tuple[Tensor, ...]:
    """NumPy's `unique`. Unless `sorted`, values come in the order in which they first occur."""
    x = as_tensor(x)
    if return_index or return_inverse or axis is not None or not sorted:
        found = apply_many("unique", x, axis=axis, equal_nan=equal_nan, sorted=sorted)
        found[2] = reshape(found[2], x.shape) if axis is None else found[2]
        wanted = (True, return_index, return_inverse, return_counts)
        found = [output for output, asked in zip(found, wanted, strict=True) if asked]
    else:
        found = _distinct(x, equal_nan, return_counts)
    return tuple(found) if len(found) > 1 else found[0]


def _distinct(x: Tensor, equal_nan: bool, counts: bool) -> list[Tensor]:
    """The values, and perhaps the counts. Indices cost more, and only a gradient needs them."""
    if x.requires_grad:
        return apply_many("unique", x, equal_nan=equal_nan)[:: 3 if counts else 4]
    return apply_many("distinct", x, equal_nan=equal_nan, counts=counts)
