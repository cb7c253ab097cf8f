"""Makes sparse tensors, and converts them."""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._array.creation import ones
from .._core import transfer as _transfer
from .._core.dispatch import TensorLike, apply, engine_of, is_recorded
from .._core.tensor import Tensor
from .._hosts.dtypes import DTypeLike, as_dtype, float32
from .._hosts.errors import InputError, InputTypeError
from . import _manipulation, _tensor
from ._pattern import (
    arange,
    cast,
    checked_shape,
    checked_values,
    reshaped,
    result_dtype,
    taken,
)

if TYPE_CHECKING:
    from ._tensor import SparseTensor


def coo(
    indices: TensorLike,
    values: TensorLike,
    shape: Sequence[int],
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> SparseTensor:
    """A sparse tensor of `indices`, [nnz, sparse axes], and `values`, [nnz, *dense axes].

    The entries may come in any order, and repeats add up. The inputs are copied.

    >>> tv.sparse.coo([[0, 1], [1, 0], [0, 1]], [1, 5, 2], (2, 2)).todense().tolist()
    [[0, 3], [5, 0]]
    """
    shape = checked_shape("coo", shape)
    device = device or engine_of("coo", (indices, values)).device
    values = checked_values(_transfer.asarray(values, dtype, device=device))
    indices = _transfer.asarray(indices, device=device)
    if indices.dtype.kind not in "iu" and indices.size:
        raise InputTypeError(f"coo: indices must be integers, not {indices.dtype}")
    if indices.shape == values.shape == (0,):
        indices = reshaped(indices, (0, len(shape)))
    elif indices.ndim == 1:
        indices = reshaped(indices, (indices.size, 1))
    if indices.ndim != 2 or not 1 <= indices.shape[1] <= len(shape):
        wanted = f"[nnz, 1 to {len(shape)}] for shape {list(shape)}"
        raise InputError(f"coo: indices must be {wanted}, not {list(indices.shape)}")
    nnz, sparse_dim = indices.shape
    if values.shape != (nnz, *shape[sparse_dim:]):
        given = f"indices of shape {list(indices.shape)} into {list(shape)}"
        wanted = f"values of shape {[nnz, *shape[sparse_dim:]]}"
        raise InputError(f"coo: {given} need {wanted}, not {list(values.shape)}")
    keys = apply("sparse_keys", indices, shape=shape[:sparse_dim])
    return _tensor.SparseTensor._coalesced(keys, values, shape[:sparse_dim])


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    sparse_dim: int | None = None,
) -> SparseTensor:
    """A sparse tensor of a SciPy sparse array or matrix, a sparse tensor, or anything dense.

    Dense input keeps the entries that are not all zero along the axes after `sparse_dim`.
    """
    if isinstance(obj, _tensor.SparseTensor):
        result = obj if device is None else obj.to_device(device)
    elif hasattr(obj, "tocoo"):
        entries = obj.tocoo()
        values = _transfer.asarray(entries.data, device=device)
        if dtype is not None:
            # Repeats add up in a dtype that holds both the old values and the new ones.
            values = cast(
                values, result_dtype("add", values.dtype, as_dtype(dtype), values._engine)
            )
        result = coo(np.stack(entries.coords).T, values, entries.shape)
    else:
        return _from_dense(_transfer.asarray(obj, dtype, device=device), sparse_dim)
    if sparse_dim not in (None, result.sparse_dim):
        raise InputError(
            f"asarray: the input has {result.sparse_dim} sparse axes, not {sparse_dim}"
        )
    return result if dtype is None or as_dtype(dtype) is result.dtype else result.astype(dtype)


def diag(values: TensorLike, /, *, device: str | None = None) -> SparseTensor:
    """The square matrix with a copy of this vector on its diagonal."""
    values = checked_values(_transfer.asarray(values, device=device, copy=True))
    if values.ndim != 1:
        raise InputError(f"diag: expected a vector, got shape {list(values.shape)}")
    size = values.size
    return _tensor.SparseTensor._ordered(
        arange(size, values._engine, size + 1), values, (size, size)
    )


def eye(size: int, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> SparseTensor:
    """The identity matrix, by default of float64."""
    return diag(ones(size, dtype, device=device))


def to_scipy(x: SparseTensor, format: str) -> Any:
    x = _manipulation.with_sparse_dim(x, x.ndim)
    values = cast(x.values, float32) if x.dtype.kind == "f" and x.dtype.itemsize == 2 else x.values
    entries = (np.array(values), tuple(np.array(x.indices).T))
    return importlib.import_module("scipy.sparse").coo_array(entries, x.shape).asformat(format)


def drop_zeros(x: SparseTensor) -> SparseTensor:
    pattern, values = x._entries()
    if values.ndim == 1 and not is_recorded(values):
        stored = values != 0
        return x._ordered(pattern.keys[stored], values[stored], pattern.shape)
    kept = _nonzero_rows(x.values)
    return _tensor.SparseTensor._ordered(
        taken(x._pattern.keys, kept), taken(x.values, kept), x._pattern.shape
    )


def _from_dense(x: Tensor, sparse_dim: int | None) -> SparseTensor:
    shape = checked_shape("asarray", checked_values(x).shape)
    sparse_dim = x.ndim if sparse_dim is None else sparse_dim
    if not 1 <= sparse_dim <= x.ndim:
        raise InputError(f"asarray: sparse_dim must be 1 to {x.ndim}, not {sparse_dim}")
    rows = reshaped(x, (math.prod(shape[:sparse_dim]), *shape[sparse_dim:]))
    keys = _nonzero_rows(rows)
    return _tensor.SparseTensor._ordered(keys, taken(rows, keys), shape[:sparse_dim])


def _nonzero_rows(x: Tensor) -> Tensor:
    stored = x != 0
    if x.ndim > 1:
        stored = apply("any", stored, axes=list(range(1, x.ndim)), keepdims=False)
    positions = apply("nonzero", stored)
    return reshaped(positions, (positions.size,))
