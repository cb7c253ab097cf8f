"""The public functions of several sparse operands, any of which may be SciPy's."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from typing import cast as as_type

from .._core.arguments import resolved_axis
from .._core.dispatch import apply, engine_of
from .._hosts.errors import InputError
from . import _arithmetic, _matmul
from ._convert import asarray
from ._manipulation import merged, with_sparse_dim
from ._pattern import cast, checked_shape, is_sparse, result_dtype, row_major
from ._tensor import SparseTensor

Function = TypeVar("Function", bound=Callable[..., Any])


def _taking_scipy(method: Function) -> Function:
    """The methods need one operand to be a `SparseTensor` already."""

    @functools.wraps(method)
    def function(a: Any, b: Any, **options: Any) -> Any:
        if not (is_sparse(a) or is_sparse(b)):
            device = engine_of(method.__name__, (a, b)).device
            a, b = (asarray(x, device=device) if hasattr(x, "tocoo") else x for x in (a, b))
        return method(a, b, **options)

    return as_type(Function, function)


add = _taking_scipy(_arithmetic.add)
subtract = _taking_scipy(_arithmetic.subtract)
multiply = _taking_scipy(_arithmetic.multiply)
divide = _taking_scipy(_arithmetic.divide)
matmul = _taking_scipy(_matmul.matmul)


def concat(tensors: Sequence[SparseTensor], axis: int = 0) -> SparseTensor:
    """Joins tensors along an axis that they have."""
    engine = engine_of("concat", [x.values for x in tensors if isinstance(x, SparseTensor)])
    parts = [asarray(x, device=engine.device) for x in tensors]
    if not parts:
        raise InputError("concat: there is nothing to join")
    first = parts[0].shape
    axis = resolved_axis("concat", axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for index, x in enumerate(parts):
        if (x.ndim, x.shape[:axis], x.shape[axis + 1 :]) != (len(first), before, after):
            misfit = f"tensor {index} of shape {list(x.shape)} does not fit {list(first)}"
            raise InputError(f"concat: {misfit} along axis {axis}")
    shape = checked_shape("concat", (*before, sum(x.shape[axis] for x in parts), *after))
    dtypes = [x.dtype for x in parts]
    dtype = functools.reduce(lambda a, b: result_dtype("add", a, b, engine), dtypes)
    outer = shape[: max(axis + 1, *(x.sparse_dim for x in parts))]
    strides = row_major(outer)
    offsets = [0, *itertools.accumulate(x.shape[axis] * strides[axis] for x in parts[:-1])]
    entries = [with_sparse_dim(x, len(outer))._entries() for x in parts]
    values = [cast(values, dtype) for _, values in entries]
    if axis == 0:
        keys = apply(
            "sparse_concat_keys", *(pattern.keys for pattern, _ in entries), offsets=offsets
        )
        return SparseTensor._ordered(keys, apply("concat", *values, axis=0), outer)
    moved = [
        pattern.remapped(strides, at) for (pattern, _), at in zip(entries, offsets, strict=True)
    ]
    return merged([SparseTensor._ordered(*pair, outer) for pair in zip(moved, values, strict=True)])
