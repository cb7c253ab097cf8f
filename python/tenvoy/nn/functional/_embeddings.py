"""Rows of a table, by their numbers."""

from __future__ import annotations

from ..._array.linalg import vector_norm
from ..._core.dispatch import TensorLike, apply, engine_of
from ..._core.mode import no_grad
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.devices import choice
from ..._hosts.dtypes import int64
from ..._hosts.errors import InputError, UnsupportedError

__all__ = ["embedding", "embedding_bag", "one_hot"]


def embedding(
    indices: TensorLike,
    weight: TensorLike,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `indices` name. Row `padding_idx` gets no gradient.

    Those rows whose `norm_type` norm is over `max_norm` are first shrunk in place.
    `scale_grad_by_freq` divides a row's gradient by the number of times that it was read.
    """
    if sparse:
        raise UnsupportedError("embedding: gradients are dense, so sparse must be False")
    engine = engine_of("embedding", (indices, weight))
    weight = as_tensor(weight, engine)
    indices = apply("checked_indices", as_tensor(indices, engine), size=weight.shape[0])
    if max_norm is not None:
        with no_grad():
            read = weight[indices]
            norms = vector_norm(read, axis=-1, keepdims=True, ord=norm_type)
            weight[indices] = apply(
                "where", norms > max_norm, read * max_norm / (norms + 1e-7), read
            )
    rows = apply("gather", weight, indices, axis=0)
    if scale_grad_by_freq and rows.requires_grad:
        counts = _totals(apply("full_like", indices, value=1), indices, weight.shape[0])
        fixed = rows.detach()
        rows = fixed + (rows - fixed) / counts[indices][..., None].astype(rows.dtype)
    if padding_idx is None or not rows.requires_grad:
        return rows
    padding = apply("unsqueeze", indices == padding_idx % weight.shape[0], axes=[-1])
    return apply("where", padding, rows.detach(), rows)


def _totals(values: Tensor, places: Tensor, count: int) -> Tensor:
    """The sum of the values that go to each of `count` places."""
    shape = [count, *values.shape[places.ndim :]]
    zeros = apply("full", on=values._engine, shape=shape, value=0, dtype=values.dtype)
    return apply("index_add", zeros, places, values, axis=0)


def embedding_bag(
    indices: TensorLike,
    weight: TensorLike,
    offsets: TensorLike | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: TensorLike | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum" or "mean" of the `embedding` of each bag of indices, less any `padding_idx`.

    A bag is a row of a matrix, or the part of a vector from one of `offsets` to the next.
    """
    choice("mode", mode, ("sum", "mean"))
    weight = as_tensor(weight, engine_of("embedding_bag", (indices, weight)))
    indices = as_tensor(indices, weight._engine)
    if indices.ndim != (2 if offsets is None else 1):
        raise InputError("embedding_bag: expected a matrix of indices, or a vector with offsets")
    rows = embedding(indices, weight, None, max_norm, norm_type, scale_grad_by_freq, sparse)
    kept = (indices != (-1 if padding_idx is None else padding_idx % len(weight)))[..., None]
    if per_sample_weights is not None:
        rows = rows * as_tensor(per_sample_weights, weight._engine)[..., None]
    parts = rows if padding_idx is None else apply("where", kept, rows, 0), kept.astype(rows.dtype)
    if offsets is None:
        sums, counts = (apply("sum", part, axes=[1]) for part in parts)
    else:
        starts = as_tensor(offsets, weight._engine).astype(int64)
        places = apply("arange", on=weight._engine, start=0, stop=len(indices), step=1, dtype=int64)
        bags = apply("searchsorted", starts, places, right=True) - 1
        wanted = slice(-1 if include_last_offset else None)
        sums, counts = (_totals(part, bags, len(starts))[wanted] for part in parts)
    return sums if mode == "sum" else sums / apply("maximum", counts, 1)


def one_hot(labels: TensorLike, num_classes: int = -1) -> Tensor:
    """Zeros with a one at each label along a new last axis. -1 counts to the largest label."""
    labels = as_tensor(labels)
    depth = int(apply("max", labels)) + 1 if num_classes == -1 else num_classes
    hot = apply("one_hot", apply("checked_indices", labels, size=depth), depth=depth, axis=-1)
    return apply("cast", hot, dtype=int64)
