"""Dense layers, and how all layers make their weights and cast their input to them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

from .. import _hosts
from .._core.dispatch import TensorLike, apply
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.dtypes import DTypeLike, as_dtype, float32
from .._hosts.errors import InputError, InputTypeError
from . import functional, init
from ._module import Module, Parameter

__all__ = ["Embedding", "Linear", "PReLU"]


def filled(
    shape: Sequence[int],
    value: float,
    device: str | None = None,
    dtype: DTypeLike | None = None,
    **unknown: Any,
) -> Tensor:
    if unknown:
        raise InputTypeError(f"this layer has no argument {next(iter(unknown))!r}")
    engine, dtype = _hosts.shared_engine(device), as_dtype(dtype or float32)
    return apply("full", on=engine, shape=list(shape), value=value, dtype=dtype)


def drawn(shape: Sequence[int], fan: int, **placement: Any) -> Tensor:
    """PyTorch's usual start: even within one over the root of `fan`."""
    bound = 1 / math.sqrt(fan or 1)
    return init.uniform_(Parameter(filled(shape, 0, **placement)), -bound, bound)


def suited(x: TensorLike, weight: Tensor | None) -> Tensor:
    if weight is None:
        return as_tensor(x)
    x = as_tensor(x, weight._engine)
    suits = x.dtype is weight.dtype or x.dtype.kind == "c"
    return x if suits else apply("cast", x, dtype=weight.dtype)


class Linear(Module):
    """`x @ weight.T + bias`. Like every layer, it also takes `device` and `dtype`."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, **placement: Any
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = drawn([out_features, in_features], in_features, **placement)
        self.bias = drawn([out_features], in_features, **placement) if bias else None

    def forward(self, x: TensorLike) -> Tensor:
        return functional.linear(suited(x, self.weight), self.weight, self.bias)


class Embedding(Module):
    """A table of vectors. Row `padding_idx` starts at zero and gets no gradient."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        **placement: Any,
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self.weight = init.normal_(
            Parameter(filled([num_embeddings, embedding_dim], 0, **placement))
        )
        if padding_idx is not None:
            init.zeros_(self.weight[padding_idx])

    @classmethod
    def from_pretrained(
        cls, embeddings: TensorLike, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """A layer with a copy of this table."""
        weight = Parameter(embeddings, not freeze)
        if weight.ndim != 2:
            raise InputError(f"Embedding: expected a matrix, got {list(weight.shape)}")
        layer = cls(0, weight.shape[1])
        layer.num_embeddings, layer.padding_idx, layer.weight = len(weight), padding_idx, weight
        return layer

    def forward(self, indices: TensorLike) -> Tensor:
        return functional.embedding(indices, self.weight, self.padding_idx)


class PReLU(Module):
    """`functional.prelu` with its own slopes."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, **placement: Any) -> None:
        self.weight = Parameter(filled([num_parameters], init, **placement))

    def forward(self, x: TensorLike) -> Tensor:
        return functional.prelu(suited(x, self.weight), self.weight)
