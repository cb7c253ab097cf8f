"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

from .._autograd.rules.network import attention_weights
from .._core.dispatch import TensorLike, apply, apply_many
from .._core.facade import plain
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.dtypes import DTypeLike
from .._hosts.errors import InputError
from . import functional, init
from ._layers import Linear, blank, suited
from ._module import Module
from .functional._layers import refuse_integers

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Attention with its projections, on `[length, batch, size]` unless `batch_first`."""

    add_zero_attn = False
    q_proj_weight = k_proj_weight = v_proj_weight = bias_k = bias_v = None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if num_heads < 1 or embed_dim % num_heads:
            raise InputError(f"{num_heads} heads do not divide a size of {embed_dim}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn

        def weight(*shape: int) -> Any:
            return blank(shape, device, dtype)

        self.in_proj_weight = None
        if self.kdim == self.vdim == embed_dim:
            self.in_proj_weight = weight(3 * embed_dim, embed_dim)
        else:
            self.q_proj_weight = weight(embed_dim, embed_dim)
            self.k_proj_weight = weight(embed_dim, self.kdim)
            self.v_proj_weight = weight(embed_dim, self.vdim)
        self.in_proj_bias = weight(3 * embed_dim) if bias else None
        if add_bias_kv:
            self.bias_k, self.bias_v = weight(1, 1, embed_dim), weight(1, 1, embed_dim)
        self.out_proj = self._kin(Linear)(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        starts: Any = {
            init.xavier_uniform_: [self.in_proj_weight, *self._separate_weights()],
            init.zeros_: [self.in_proj_bias, self.out_proj.bias],
            init.xavier_normal_: [self.bias_k, self.bias_v],
        }
        for fill, parts in starts.items():
            for part in parts:
                if part is not None:
                    fill(part)

    def _separate_weights(self) -> list[Any]:
        return [*map(plain, (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight))]

    def _with_extra_keys(self, k: Tensor, v: Tensor, mask: Tensor | None) -> tuple[Any, Any, Any]:
        """Adds the learnt key and the key of zeros, which every query may see."""
        parts, length = [k, v], k.shape[-2]
        if self.bias_k is not None:
            for index, learnt in enumerate((self.bias_k, self.bias_v)):
                row = apply("reshape", learnt, shape=[self.num_heads, 1, -1])
                row = apply("broadcast_to", row, shape=[*k.shape[:-2], 1, k.shape[-1]])
                parts[index] = apply("concat", parts[index], row, axis=-2)
        if self.add_zero_attn:
            parts = [functional.pad(part, [0, 0, 0, 1]) for part in parts]
        margins = [0, parts[0].shape[-2] - length]
        return parts[0], parts[1], None if mask is None else functional.pad(mask, margins)

    def _projected(self, *given: TensorLike) -> list[Tensor]:
        inputs = [*map(plain, given)]
        weight, bias = plain(self.in_proj_weight), plain(self.in_proj_bias)
        like = self.out_proj.weight
        thirds: dict[str, Any] = {"sizes": [self.embed_dim] * 3}
        if weight is not None and inputs[0] is inputs[1] is inputs[2]:
            joined = functional.linear(suited(inputs[0], like), weight, bias)
            return apply_many("split", joined, axis=-1, **thirds)
        if weight is None:
            weights = self._separate_weights()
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
        if self.bias_k is not None or self.add_zero_attn:
            k, v, mask = self._with_extra_keys(k, v, mask)
        # As in PyTorch, beside a mask that is used `is_causal` only describes it.
        is_causal = is_causal and (
            attn_mask is None or (key_padding_mask is None and not need_weights)
        )
        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            weights = functional.dropout(attention_weights(q, k, mask, None, is_causal, 0), dropout)
            y = weights @ v
            weights = apply("mean", weights, axes=[-3]) if average_attn_weights else weights
        else:
            y = functional.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
        y = apply("permute", y, axes=[order.index(axis) for axis in range(len(order))])
        last = plain(self.out_proj.weight), plain(self.out_proj.bias)
        return functional.linear(apply("reshape", y, shape=shape), *last), weights


def _additive(mask: TensorLike, like: Tensor) -> Tensor:
    mask = as_tensor(mask, like._engine)
    refuse_integers(mask)
    return suited(apply("where", mask, -math.inf, 0.0) if mask.dtype.kind == "b" else mask, like)
