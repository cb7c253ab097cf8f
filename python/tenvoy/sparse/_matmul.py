"""Matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._array.creation import arange
from .._core.dispatch import apply, apply_many
from .._core.tensor import Tensor
from .._hosts.errors import InputError
from . import _manipulation
from ._pattern import (
    Pattern,
    Shape,
    broadcast_shape,
    broadcast_strides,
    cast,
    checked_shape,
    is_sparse,
    joined,
    operands,
    padded,
    records_gradient,
    reshaped,
    result_dtype,
    row_major,
    taken,
)

if TYPE_CHECKING:
    from ._tensor import Operand, SparseTensor


def matmul(a: Operand, b: Operand) -> SparseTensor | Tensor:
    """`a @ b` by NumPy's rules for vectors and batches: sparse if both are, else dense."""
    if is_sparse(a) and isinstance(b, Tensor):
        # The usual step of an iteration, at the least cost.
        stored, shape = a._stored, b.shape
        if stored is not None and 0 < len(shape) < 3 and stored[0].shape[1:] == shape[:1]:
            pattern, values = stored
            if len(a._shape) == 2 and values.dtype is b.dtype:
                return apply("sparse_matmul", pattern.compressed(1), values, b)
    x, y = operands("matmul", a, b)
    left, right = getattr(x, "shape", ()), getattr(y, "shape", ())
    if not left or not right or left[-1] != right[-2:][0]:
        raise InputError(f"matmul: cannot multiply {list(left)} by {list(right)}")
    batch = broadcast_shape("matmul", left[:-2], right[:-2])
    shape = batch + left[-2:-1] + (right[-1:] if len(right) > 1 else ())
    if isinstance(x, Tensor):
        return _dense_by_sparse(x, y, batch)
    if isinstance(y, Tensor):
        return _sparse_by_dense(x, y, batch)
    checked_shape("matmul", shape or (1,))
    columns = right[-1] if len(right) > 1 else 1
    rows = _flattened(y, math.prod(right[:-1] or right), columns)
    product = _sparse_by_sparse(_over_batches(x, right[:-2], batch), rows)
    result = product._ordered(product._pattern.keys, product.values, shape)
    return result if shape else result.todense()


def _flattened(x: SparseTensor, height: int, width: int) -> SparseTensor:
    x = _manipulation.with_sparse_dim(x, x.ndim)
    same = x.shape == (height, width)
    return x if same else x._ordered(x._pattern.keys, x.values, (height, width))


def _over_batches(a: SparseTensor, other_batch: Shape, batch: Shape) -> SparseTensor:
    """One matrix that does each batch's product, against the other side's matrices stacked."""
    if not other_batch:
        return _flattened(a, math.prod(a.shape[:-1]), a.shape[-1])
    height, inner = padded(a.shape, 2)[-2:]
    a = _manipulation.with_sparse_dim(a, a.ndim).broadcast_to((*batch, height, inner))
    shape = checked_shape("matmul", (math.prod(batch) * height, math.prod(other_batch) * inner))
    rows = row_major((*batch, height, shape[1]))
    columns = [*broadcast_strides(padded(other_batch, len(batch))), 0, 0]
    strides = [row + column * inner for row, column in zip(rows, columns, strict=True)]
    return a._ordered(a._pattern.remapped(strides), a.values, shape)


def _contracted(a: SparseTensor, dense: Tensor) -> Tensor:
    """Sums over the last axis of `a` and the first of `dense`."""
    source = a._transpose_of
    whole = _manipulation.with_sparse_dim(a, a.ndim) if source is None else source
    pattern, values = whole._entries()
    if values.dtype is not dense.dtype:
        dtype = result_dtype("multiply", values.dtype, dense.dtype, values._engine)
        values, dense = cast(values, dtype), cast(dense, dtype)
    matrix = pattern.compressed(a.ndim - 1)
    product = apply("sparse_matmul", matrix, values, dense, transposed=source is not None)
    return reshaped(product, a.shape[:-1] + dense.shape[1:])


def _moved(x: Tensor, source: int, target: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(target % x.ndim, order.pop(source))
    return x if order == sorted(order) else apply("permute", x, axes=order)


def _sparse_by_dense(a: SparseTensor, b: Tensor, batch: Shape) -> Tensor:
    if b.ndim <= 2:
        return _contracted(a, b)
    if a.ndim <= 2:
        product = _contracted(a, _moved(b, -2, 0))
        return _moved(product, 0, -2) if a.ndim == 2 else product
    rows = reshaped(b, (math.prod(b.shape[:-1]), b.shape[-1]))
    product = _contracted(_over_batches(a, b.shape[:-2], batch), rows)
    return reshaped(product, (*batch, a.shape[-2], b.shape[-1]))


def _dense_by_sparse(a: Tensor, b: SparseTensor, batch: Shape) -> Tensor:
    if b.ndim == 1:
        return _contracted(b, _moved(a, -1, 0))
    flipped = b._lazy_transpose() if b.ndim == b.sparse_dim == 2 else b.mT
    if a.ndim == 1:
        return _contracted(flipped, a)
    return _moved(_sparse_by_dense(flipped, _moved(a, -1, -2), batch), -1, -2)


def _sparse_by_sparse(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    dtype = result_dtype("multiply", a.dtype, b.dtype, a.values._engine)
    (left, x), (right, y) = a._entries(), b._entries()
    x, y, shape = cast(x, dtype), cast(y, dtype), (a.shape[0], b.shape[1])
    if records_gradient(x) or records_gradient(y):
        return a._coalesced(*_pair_by_pair(left, x, right, y, shape[1]), shape)
    fuller = left if a.nnz > b.nnz else right
    if fuller.affords(max(a.shape)) and b.shape[1] < 2**32:
        keys, values = apply_many("sparse_product", left.compressed(1), x, right.compressed(1), y)
        return a._ordered(keys, values, shape)
    # The axes are too long for tables, so the indices in use are numbered afresh, in order.
    rows, row_numbers = _numbered(left.keys_along([0]))
    inner, inner_numbers = _numbered(right.keys_along([0]))
    columns, column_numbers = _numbered(right.keys_along([1]))
    kept, left_numbers = joined(left.keys_along([1]), inner)
    left = Pattern(taken(row_numbers, kept) * inner.size + left_numbers, (rows.size, inner.size))
    right = Pattern(inner_numbers * columns.size + column_numbers, (inner.size, columns.size))
    x = taken(x, kept)
    keys, values = apply_many("sparse_product", left.compressed(1), x, right.compressed(1), y)
    small = Pattern(keys, (rows.size, columns.size))
    keys = taken(rows, small.keys_along([0])) * shape[1] + taken(columns, small.keys_along([1]))
    return a._ordered(keys, values, shape)


def _pair_by_pair(
    left: Pattern, x: Tensor, right: Pattern, y: Tensor, width: int
) -> tuple[Tensor, Tensor]:
    """The terms in ops that have gradients, which takes memory for every multiplication."""
    inner, rows = left.keys_along([1]), right.keys_along([0])
    starts = apply("searchsorted", rows, inner)
    counts = apply("searchsorted", rows, inner, right=True) - starts
    lefts = apply("repeat", arange(x.size, device=x.device), counts, axis=0)
    shifts = starts - apply("cumsum", counts, axis=0, exclusive=True)
    rights = arange(lefts.size, device=x.device) + taken(shifts, lefts)
    keys = taken(left.keys_along([0]), lefts) * width + taken(right.keys_along([1]), rights)
    return keys, taken(x, lefts) * taken(y, rights)


def _numbered(indices: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct indices in order, and the place of each index among them."""
    distinct = apply("sparse_coalesce", indices, indices)
    return distinct, joined(indices, distinct)[1]
