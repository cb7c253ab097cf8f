"""Rearranges entries."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._core.arguments import Ints, integers, position, resolved_axes
from .._core.dispatch import apply, apply_many
from .._hosts.errors import InputError, InputTypeError
from ._pattern import (
    Shape,
    arange,
    broadcast_shape,
    checked_shape,
    is_sparse,
    joined,
    padded,
    placed,
    records_gradient,
    reshaped,
    row_major,
    taken,
)

if TYPE_CHECKING:
    from .._core.tensor import Tensor
    from ._tensor import SparseTensor


def _check_sparse(name: str, x: object) -> None:
    if not is_sparse(x):
        raise InputTypeError(f"{name}: expected a sparse tensor, got {type(x).__name__}")


def with_sparse_dim(x: SparseTensor, sparse_dim: int) -> SparseTensor:
    """The same stored elements, with at least that many sparse axes."""
    if sparse_dim <= x.sparse_dim:
        return x
    count, keys = math.prod(x.shape[x.sparse_dim : sparse_dim]), x._pattern.keys
    keys = reshaped(keys * count, (x.nnz, 1)) + arange(count if x.nnz else 0, keys._engine)
    values = reshaped(x.values, (keys.size, *x.shape[sparse_dim:]))
    return x._ordered(reshaped(keys, (keys.size,)), values, x.shape[:sparse_dim])


def with_rank(x: SparseTensor, rank: int) -> SparseTensor:
    """The tensor with leading axes of size one added."""
    if rank <= x.ndim:
        return x
    return x._ordered(x._pattern.keys, x.values, (1,) * (rank - x.ndim) + x._pattern.shape)


def reshape(x: SparseTensor, shape: int | Sequence[int], *sizes: int) -> SparseTensor:
    """The same elements under another shape, in which one size may be -1."""
    _check_sparse("reshape", x)
    given = target = (*integers("reshape", shape), *integers("reshape", sizes))
    known = math.prod(size for size in given if size != -1)
    if given.count(-1) == 1 and known > 0:
        target = tuple(x.size // known if size == -1 else size for size in given)
    if math.prod(checked_shape("reshape", target)) != x.size:
        raise InputError(f"reshape: cannot reshape {list(x.shape)} to {list(given)}")
    if target == x.shape:
        return x
    # Blocks stay dense if some trailing axes of the new shape hold exactly one.
    block = math.prod(x.values.shape[1:])
    splits = [n for n in range(1, len(target) + 1) if block and math.prod(target[n:]) == block]
    if not splits:
        x, splits = with_sparse_dim(x, x.ndim), [len(target)]
    values = reshaped(x.values, (x.nnz, *target[splits[-1] :]))
    return x._ordered(x._pattern.keys, values, target[: splits[-1]])


def transpose(x: SparseTensor, axes: Ints | None = None, *more: int) -> SparseTensor:
    """Reorders the axes; by default, reverses them."""
    _check_sparse("transpose", x)
    given = range(x.ndim)[::-1] if axes is None else [*integers("transpose", axes), *more]
    order = tuple(resolved_axes("transpose", given, x.ndim))
    if more and order == (0, 1):
        raise InputError("transpose(0, 1) swaps axes in PyTorch and keeps them in SciPy: use .T")
    if len(order) != x.ndim:
        raise InputError(f"transpose: {list(order)} is not an order of the axes of {list(x.shape)}")
    # A sort that was put off could come to run while gradients are not being recorded.
    if order == (1, 0) and x.sparse_dim == 2 and not records_gradient(x._unordered_values):
        return x._lazy_transpose()
    return permuted(x, order)


def permuted(x: SparseTensor, order: Shape) -> SparseTensor:
    sparse_dim = next(n for n in range(x.sparse_dim, x.ndim + 1) if max(order[:n]) < n)
    pattern, values = with_sparse_dim(x, sparse_dim)._entries()
    outer, shape = order[:sparse_dim], tuple(x.shape[axis] for axis in order[:sparse_dim])
    if values.ndim > 2:
        inner = [axis - sparse_dim + 1 for axis in order[sparse_dim:]]
        values = apply("permute", values, axes=[0, *inner])
    if outer == tuple(range(sparse_dim)):
        return type(x)(pattern, values)
    rotates = outer == (*range(outer[0], sparse_dim), *range(outer[0]))
    sides = math.prod(x.shape[: outer[0]]) + math.prod(x.shape[outer[0] : sparse_dim])
    if rotates and values.ndim == 1 and pattern.affords(sides) and not records_gradient(values):
        keys, values = apply_many("sparse_transpose", pattern.compressed(outer[0]), values)
        return x._ordered(keys, values, shape)
    return x._coalesced(pattern.keys_along(outer), values, shape)


def broadcast_to(x: SparseTensor, shape: Sequence[int]) -> SparseTensor:
    """Repeats the entries along axes of size one, and along new leading axes."""
    _check_sparse("broadcast_to", x)
    if x.shape == shape:
        return x
    target = checked_shape("broadcast_to", shape)
    if broadcast_shape("broadcast_to", x.shape, target) != target:
        raise InputError(f"broadcast_to: cannot broadcast {list(x.shape)} to {list(target)}")
    pattern, values = with_rank(x, len(target))._entries()
    outer, block = target[: len(pattern.shape)], target[len(pattern.shape) :]
    if outer == pattern.shape:
        return type(x)(pattern, apply("broadcast_to", values, shape=(x.nnz, *block)))
    strides = row_major(outer)
    keys = pattern.remapped(strides)
    for own, size, stride in reversed(list(zip(pattern.shape, outer, strides, strict=True))):
        if own != size:
            count = size if x.nnz and all(outer) else 0
            keys = reshaped(arange(count, keys._engine, stride), (count, 1)) + keys
            keys = reshaped(keys, (keys.size,))
    copies = (keys.size // max(x.nnz, 1), x.nnz, *block)
    values = apply("copy", apply("broadcast_to", values, shape=copies))
    # Copies of the whole follow one another in order; those along an inner axis interleave.
    last = max(axis for axis, size in enumerate(outer) if size != pattern.shape[axis])
    build = x._ordered if math.prod(pattern.shape[:last]) == 1 else x._coalesced
    return build(keys, reshaped(values, (keys.size, *block)), outer)


def tile(x: SparseTensor, repetitions: int | Sequence[int]) -> SparseTensor:
    """Repeats the whole tensor along each axis, as `numpy.tile` does."""
    _check_sparse("tile", x)
    counts = padded(tuple(integers("tile", repetitions)), x.ndim)
    if min(counts) < 0:
        raise InputError(f"tile: the repetitions {list(counts)} include a negative one")
    x = with_rank(x, len(counts))
    shape = checked_shape("tile", [n * size for n, size in zip(counts, x.shape, strict=True)])
    pattern, values = x._entries()
    sparse_dim = x.sparse_dim
    if values.ndim > 1:
        values = apply("tile", values, repeats=(1, *counts[sparse_dim:]))

    def interleaved(outer: Shape) -> Shape:
        return tuple(size for pair in zip(outer, pattern.shape, strict=False) for size in pair)

    spread = x._ordered(pattern.keys, values, interleaved((1,) * sparse_dim))
    spread = broadcast_to(spread, interleaved(counts) + values.shape[1:])
    return x._ordered(spread._pattern.keys, spread.values, shape[:sparse_dim])


def diagonal(x: SparseTensor, offset: int = 0) -> Tensor:
    """A matrix's diagonal, `offset` above the main one, as a dense vector."""
    if x.ndim != 2:
        raise InputError(f"diagonal: expected a matrix, got shape {list(x.shape)}")
    offset = position("diagonal", offset)
    first_row, first_column = max(-offset, 0), max(offset, 0)
    length = max(min(x.shape[0] - first_row, x.shape[1] - first_column), 0)
    start = first_row * x.shape[1] + first_column if length else 0
    return elements(x, arange(length, x.values._engine, x.shape[1] + 1) + start)


def elements(x: SparseTensor, keys: Tensor) -> Tensor:
    """The elements at these row-major positions, stored or not."""
    pattern, values = with_sparse_dim(x, x.ndim)._entries()
    asked, stored = joined(keys, pattern.keys)
    return placed(taken(values, stored), asked, keys.size)


def merged(parts: Sequence[SparseTensor], subtract: bool = False) -> SparseTensor:
    """The sum of tensors of one shape, dtype and `sparse_dim`, or the difference of two."""
    first = parts[0]
    (pattern, x), (other, y) = first._entries(), parts[-1]._entries()
    if len(parts) == 2 and x.ndim == 1 and not (records_gradient(x) or records_gradient(y)):
        keys, values = apply_many("sparse_add", pattern.keys, x, other.keys, y, subtract=subtract)
        return first._ordered(keys, values, pattern.shape)
    keys = apply("concat", *(part._pattern.keys for part in parts), axis=0)
    values = apply("concat", *([x, -y] if subtract else [part.values for part in parts]), axis=0)
    return first._coalesced(keys, values, pattern.shape)
