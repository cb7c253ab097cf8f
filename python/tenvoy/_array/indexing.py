"""Functions that read or write elements by index or mask. A negative index counts from the end."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypeAlias

from .._core.arguments import resolved_axis
from .._core.dispatch import apply, engine_of
from .._core.sizes import same_shape
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import DTypeLike, int64
from .._hosts.errors import InputError
from .manipulation import broadcast_shapes, broadcast_to, ravel, unstack

if TYPE_CHECKING:
    from .._core.dispatch import TensorLike

__all__ = [
    "argwhere",
    "compress",
    "gather_nd",
    "index_add",
    "nonzero",
    "one_hot",
    "scatter",
    "scatter_nd",
    "take",
    "take_along_axis",
]

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min"]


def take(x: TensorLike, indices: TensorLike, /, axis: int | None = None) -> Tensor:
    """The positions `indices` of `axis`, or of the flattened `x`.

    >>> tv.take([[1, 2, 3], [4, 5, 6]], [2, 0], axis=1).tolist()
    [[3, 1], [6, 4]]
    """
    if not isinstance(x, Tensor):
        x = as_tensor(x, engine_of("take", (indices,)))
    if type(indices) in (list, tuple) and not indices:
        indices = asarray(indices, int64, device=x.device)
    if axis is None:
        return apply("gather", x if x.ndim == 1 else ravel(x), indices, axis=0)
    return apply("gather", x, indices, axis=axis)


def take_along_axis(x: TensorLike, indices: TensorLike, /, axis: int | None = -1) -> Tensor:
    """For each index, the element at its own position with that index along `axis`."""
    engine = engine_of("take_along_axis", (x, indices))
    x, indices = as_tensor(x, engine), as_tensor(indices, engine)
    if axis is None:
        x, axis = ravel(x), 0
    axis = resolved_axis("take_along_axis", axis, x.ndim)
    if x.ndim != indices.ndim:
        raise InputError(f"take_along_axis: indices of shape {indices.shape} do not fit {x.shape}")
    others = [(*t.shape[:axis], 1, *t.shape[axis + 1 :]) for t in (x, indices)]
    if not same_shape(*others):
        sizes = broadcast_shapes(*others)
        x, indices = (
            broadcast_to(t, (*sizes[:axis], t.shape[axis], *sizes[axis + 1 :]))
            for t in (x, indices)
        )
    return apply("gather_elements", x, indices, axis=axis)


def gather_nd(x: TensorLike, indices: TensorLike, /, *, batch_dims: int = 0) -> Tensor:
    """The slices whose coordinates lie along the last axis of `indices`.

    The first `batch_dims` axes of the two are paired.
    """
    return apply("gather_nd", x, indices, batch_dims=batch_dims)


def scatter(
    x: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    /,
    axis: int = -1,
    *,
    reduction: Reduction = "none",
) -> Tensor:
    """A copy of `x` with `updates` where `take_along_axis` would read.

    With no `reduction` to combine them with what is there, the last update of an element wins.
    """
    return apply("scatter_elements", x, indices, updates, axis=axis, reduction=reduction)


def scatter_nd(
    x: TensorLike, indices: TensorLike, updates: TensorLike, /, *, reduction: Reduction = "none"
) -> Tensor:
    """A copy of `x` with `updates` where `gather_nd` would read; `reduction` is as in `scatter`."""
    return apply("scatter_nd", x, indices, updates, reduction=reduction)


def index_add(x: TensorLike, indices: TensorLike, updates: TensorLike, /, axis: int = 0) -> Tensor:
    """A copy of `x` with `updates` added where `take` would read."""
    return apply("index_add", x, indices, updates, axis=axis)


def compress(condition: TensorLike, x: TensorLike, /, axis: int | None = None) -> Tensor:
    """The positions of `axis`, or of the flattened `x`, where the vector `condition` is true."""
    return apply("compress", x, condition, axis=axis)


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that are not zero."""
    x = as_tensor(x)
    if not x.ndim:
        raise InputError("nonzero: a tensor with no axes has no indices")
    return unstack(apply("nonzero", x))


def argwhere(x: TensorLike, /) -> Tensor:
    """The indices of the elements that are not zero, a row for each."""
    return apply("nonzero", x).T


def one_hot(
    indices: TensorLike, /, depth: int, *, axis: int = -1, dtype: DTypeLike = int64
) -> Tensor:
    """A new `axis` of size `depth` that is 1 at each index; one outside it sets none.

    >>> tv.one_hot([2, 0], 3).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    return asarray(apply("one_hot", indices, depth=depth, axis=axis), dtype)
