"""Transformer encoders and decoders."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from .._core.dispatch import TensorLike
from .._core.tensor import Tensor
from .._hosts.errors import InputError
from . import functional
from ._attention import MultiheadAttention
from ._containers import ModuleList
from ._layers import Linear, suited
from ._module import Module
from ._norms import LayerNorm

__all__ = [
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


class _Layer(Module):
    _reads_memory = False

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        **placement: Any,
    ) -> None:
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise InputError(f'activation must be "relu", "gelu" or a function, not {activation!r}')

        def attention() -> Module:
            options = {"batch_first": batch_first, **placement}
            return MultiheadAttention(d_model, nhead, dropout, bias, **options)

        def norm() -> Module:
            return LayerNorm(d_model, layer_norm_eps, bias=bias, **placement)

        self.self_attn = attention()
        self.multihead_attn = attention() if self._reads_memory else None
        self.linear1 = Linear(d_model, dim_feedforward, bias, **placement)
        self.linear2 = Linear(dim_feedforward, d_model, bias, **placement)
        self.norm1, self.norm2 = norm(), norm()
        self.norm3 = norm() if self._reads_memory else None
        self.activation = (
            getattr(functional, activation) if isinstance(activation, str) else activation
        )
        self.dropout, self.norm_first = dropout, norm_first

    def _dropped(self, x: Tensor) -> Tensor:
        return functional.dropout(x, self.dropout, self.training)

    def _run(self, x: TensorLike, *attentions: Callable[[Tensor], Tensor]) -> Tensor:
        def mix(x: Tensor) -> Any:
            return self.linear2(self._dropped(self.activation(self.linear1(x))))

        y = suited(x, self.linear1.weight)
        norms: Any = self.norm1, self.norm2, self.norm3
        for block, norm in zip((*attentions, mix), norms, strict=False):
            if self.norm_first:
                y = y + self._dropped(block(norm(y)))
            else:
                y = norm(y + self._dropped(block(y)))
        return y


def _attending(
    attention: Any, memory: Any, mask: Any, padding: Any, causal: bool
) -> Callable[[Tensor], Tensor]:
    """With no `memory`, the queries look at themselves."""

    def attend(x: Tensor) -> Any:
        seen = x if memory is None else memory
        return attention(x, seen, seen, padding, False, mask, is_causal=causal)[0]

    return attend


class TransformerEncoderLayer(_Layer):
    """Self-attention and a two-layer network, each with a residual connection and a norm."""

    def forward(
        self,
        src: TensorLike,
        src_mask: TensorLike | None = None,
        src_key_padding_mask: TensorLike | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        masks = src_mask, src_key_padding_mask, is_causal
        return self._run(src, _attending(self.self_attn, None, *masks))


class TransformerDecoderLayer(_Layer):
    """An encoder layer that also attends to `memory`, the encoder's result."""

    _reads_memory = True

    def forward(
        self,
        tgt: TensorLike,
        memory: TensorLike,
        tgt_mask: TensorLike | None = None,
        memory_mask: TensorLike | None = None,
        tgt_key_padding_mask: TensorLike | None = None,
        memory_key_padding_mask: TensorLike | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        own = _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        masks = memory_mask, memory_key_padding_mask, memory_is_causal
        return self._run(tgt, own, _attending(self.multihead_attn, memory, *masks))


class _Stack(Module):
    def __init__(self, layer: Module, count: int, norm: Module | None) -> None:
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(count))
        self.norm = norm

    def _run(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of an encoder layer one after another, then an optional norm."""

    def __init__(self, encoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: TensorLike,
        mask: TensorLike | None = None,
        src_key_padding_mask: TensorLike | None = None,
        is_causal: bool = False,
    ) -> Any:
        return self._run(src, mask, src_key_padding_mask, is_causal)


class TransformerDecoder(_Stack):
    """Copies of a decoder layer, whose arguments it takes, then an optional norm."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(self, tgt: TensorLike, memory: TensorLike, *masks: Any, **named: Any) -> Any:
        return self._run(tgt, memory, *masks, **named)
