"""Dense layers, and how all layers make their weights and cast their input to them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

from .. import _hosts
from .._core.dispatch import TensorLike, apply
from .._core.facade import plain
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.dtypes import DTypeLike, as_dtype, float32
from .._hosts.errors import InputError
from . import functional, init
from ._module import Module, Parameter

__all__ = ["Bilinear", "Embedding", "EmbeddingBag", "Linear", "PReLU"]


def filled(
    shape: Sequence[int], value: float, device: str | None, dtype: DTypeLike | None
) -> Tensor:
    engine = _hosts.shared_engine(None if device == "cpu" else device)
    return apply("full", on=engine, shape=[*shape], value=value, dtype=as_dtype(dtype or float32))


def blank(shape: Sequence[int], device: str | None, dtype: DTypeLike | None) -> Tensor:
    """A parameter of zeros, for `reset_parameters` to fill."""
    return Parameter(filled(shape, 0, device, dtype))


def draw(fan: int, *weights: Tensor | None) -> None:
    """PyTorch's usual start: even within one over the root of `fan`."""
    bound = 1 / math.sqrt(fan) if fan else 0
    for weight in weights:
        if weight is not None:
            init.uniform_(weight, -bound, bound)


def suited(x: TensorLike, weight: Tensor | None) -> Tensor:
    """`x` as a tensor of the weight's dtype."""
    if weight is None:
        return as_tensor(x)
    like = plain(weight)
    x = as_tensor(x, like._engine)
    suits = x.dtype is like.dtype or x.dtype.kind == "c"
    return x if suits else apply("cast", x, dtype=like.dtype)


class Linear(Module):
    """`x @ weight.T + bias`, from `in_features` along the last axis to `out_features`.

    >>> tv.nn.Linear(3, 2)([[1.0, 2.0, 3.0]]).shape
    (1, 2)
    """

    _shown = "in_features={m.in_features}, out_features={m.out_features}"

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = blank([out_features, in_features], device, dtype)
        self.bias = blank([out_features], device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weights again."""
        draw(self.weight.shape[1], self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"

    def forward(self, x: TensorLike) -> Tensor:
        weight = plain(self.weight)
        return functional.linear(suited(x, weight), weight, plain(self.bias))


class Bilinear(Module):
    """`functional.bilinear` with its own weight and bias."""

    _shown = (
        "in1_features={m.in1_features}, in2_features={m.in2_features}, "
        "out_features={m.out_features}"
    )

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self.weight = blank([out_features, in1_features, in2_features], device, dtype)
        self.bias = blank([out_features], device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weights again."""
        draw(self.weight.shape[1], self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"

    def forward(self, input1: TensorLike, input2: TensorLike) -> Tensor:
        weight = self.weight
        return functional.bilinear(
            suited(input1, weight), suited(input2, weight), weight, self.bias
        )


class PReLU(Module):
    """`functional.prelu` with its own slopes."""

    _shown = "num_parameters={m.num_parameters}"

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_parameters, self.init = num_parameters, init
        self.weight = blank([num_parameters], device, dtype)
        self.reset_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1.0 kept only the slopes."""
        vars(self).update({"num_parameters": len(state["weight"]), "init": 0.25, **state})

    def reset_parameters(self) -> None:
        """Sets the slopes to their start."""
        init.constant_(self.weight, self.init)

    def forward(self, x: TensorLike) -> Tensor:
        return functional.prelu(suited(x, self.weight), self.weight)


class _Table(Module):
    max_norm: float | None = None
    norm_type = 2.0
    scale_grad_by_freq = sparse = False
    _shown = "{m.num_embeddings}, {m.embedding_dim}"

    def _make(
        self, rows: int, size: int, padding_idx: int | None, weight: Any, *placement: Any
    ) -> None:
        if padding_idx is not None and not -rows <= padding_idx < rows:
            raise InputError(f"{type(self).__name__}: {rows} rows have no row {padding_idx}")
        self.num_embeddings, self.embedding_dim = rows, size
        self.padding_idx = None if padding_idx is None else padding_idx % rows
        if weight is None:
            self.weight = blank([rows, size], *placement)
            self.reset_parameters()
        else:
            self.weight = self._kin(Parameter)(weight)

    @classmethod
    def from_pretrained(
        cls, embeddings: TensorLike, freeze: bool = True, *args: Any, **options: Any
    ) -> Self:
        """A layer with this table. Later arguments are those after the constructor's sizes."""
        shape = as_tensor(embeddings).shape
        if len(shape) != 2:
            raise InputError(f"{cls.__name__}: expected a matrix, got {list(shape)}")
        make: Any = cls
        layer: Self = make(*shape, *args, **options, _weight=embeddings)
        return layer.requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        """Draws the table again."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight[self.padding_idx])

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return super().extra_repr() + padding


class Embedding(_Table):
    """`functional.embedding` with its own table, whose row `padding_idx` starts at zero."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: TensorLike | None = None,
        _freeze: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self._make(num_embeddings, embedding_dim, padding_idx, _weight, device, dtype)
        self.requires_grad_(not _freeze)

    def forward(self, indices: TensorLike) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return functional.embedding(indices, self.weight, self.padding_idx, *options)


class EmbeddingBag(_Table):
    """`functional.embedding_bag` with its own table."""

    _shown = "{m.num_embeddings}, {m.embedding_dim}, mode={m.mode!r}"

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: TensorLike | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.max_norm, self.norm_type, self.mode = max_norm, norm_type, mode
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.include_last_offset = include_last_offset
        self._make(num_embeddings, embedding_dim, padding_idx, _weight, device, dtype)

    def forward(
        self,
        indices: TensorLike,
        offsets: TensorLike | None = None,
        per_sample_weights: TensorLike | None = None,
    ) -> Tensor:
        table = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        bags = per_sample_weights, self.include_last_offset, self.padding_idx
        return functional.embedding_bag(indices, self.weight, offsets, *table, *bags)
