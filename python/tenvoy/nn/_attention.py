"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

from .._autograd.rules.network import attention_weights
from .._core.dispatch import TensorLike, apply, apply_many
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.errors import InputError
from . import functional, init
from ._layers import Linear, filled, suited
from ._module import Module, Parameter
from .functional._layers import refuse_integers

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Attention with its projections, on `[length, batch, size]` unless `batch_first`."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        **placement: Any,
    ) -> None:
        if num_heads < 1 or embed_dim % num_heads:
            raise InputError(f"{num_heads} heads do not divide a size of {embed_dim}")
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.dropout, self.batch_first = dropout, batch_first

        def projection(outputs: int, inputs: int) -> Tensor:
            return init.xavier_uniform_(Parameter(filled([outputs, inputs], 0, **placement)))

        self.in_proj_weight = None
        if {kdim, vdim} <= {None, embed_dim}:
            self.in_proj_weight = projection(3 * embed_dim, embed_dim)
        else:
            self.q_proj_weight = projection(embed_dim, embed_dim)
            self.k_proj_weight = projection(embed_dim, kdim or embed_dim)
            self.v_proj_weight = projection(embed_dim, vdim or embed_dim)
        self.in_proj_bias = Parameter(filled([3 * embed_dim], 0, **placement)) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, **placement)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def _projected(self, *inputs: TensorLike) -> list[Tensor]:
        weight, bias, like = self.in_proj_weight, self.in_proj_bias, self.out_proj.weight
        thirds: dict[str, Any] = {"sizes": [self.embed_dim] * 3}
        if weight is not None and inputs[0] is inputs[1] is inputs[2]:
            joined = functional.linear(suited(inputs[0], like), weight, bias)
            return apply_many("split", joined, axis=-1, **thirds)
        if weight is None:
            weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        else:
            weights = apply_many("split", weight, axis=0, **thirds)
        biases: Any = [None] * 3 if bias is None else apply_many("split", bias, axis=0, **thirds)
        parts = zip(inputs, weights, biases, strict=True)
        return [functional.linear(suited(x, like), w, b) for x, w, b in parts]

    def forward(
        self,
        query: TensorLike,
        key: TensorLike,
        value: TensorLike,
        key_padding_mask: TensorLike | None = None,
        need_weights: bool = True,
        attn_mask: TensorLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result and, if needed, the weights. A boolean mask is true where not to look."""
        parts = self._projected(query, key, value)
        shape, heads = parts[0].shape, self.num_heads
        if len(shape) not in (2, 3):
            raise InputError(f"MultiheadAttention: expected 2 or 3 axes, got {list(shape)}")
        order = [1, 0, 2] if len(shape) == 2 else [0, 2, 1, 3] if self.batch_first else [1, 2, 0, 3]
        split = [
            apply("reshape", x, shape=[*x.shape[:-1], heads, shape[-1] // heads]) for x in parts
        ]
        q, k, v = (apply("permute", x, axes=order) for x in split)
        mask = None
        if attn_mask is not None:
            mask = _additive(attn_mask, q)
            if mask.ndim == 3:
                mask = apply("reshape", mask, shape=[*q.shape[:-1], k.shape[-2]])
        if key_padding_mask is not None:
            padding, keys = _additive(key_padding_mask, q), [*k.shape[:-3], k.shape[-2]]
            if list(padding.shape) != keys:
                raise InputError(f"key_padding_mask has shape {list(padding.shape)}, not {keys}")
            padding = apply("unsqueeze", padding, axes=[-3, -2])
            mask = padding if mask is None else mask + padding
        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            weights = functional.dropout(attention_weights(q, k, mask, None, is_causal, 0), dropout)
            y = weights @ v
            weights = apply("mean", weights, axes=[-3]) if average_attn_weights else weights
        else:
            y = functional.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
        y = apply("permute", y, axes=[order.index(axis) for axis in range(len(order))])
        return self.out_proj(apply("reshape", y, shape=shape)), weights


def _additive(mask: TensorLike, like: Tensor) -> Tensor:
    mask = as_tensor(mask, like._engine)
    refuse_integers(mask)
    return suited(apply("where", mask, -math.inf, 0.0) if mask.dtype.kind == "b" else mask, like)
