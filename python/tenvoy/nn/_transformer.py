"""Transformer encoders and decoders."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

from .._array.creation import triu
from .._core.dispatch import TensorLike
from .._core.facade import Facade
from .._core.tensor import Tensor
from .._hosts.dtypes import DTypeLike
from .._hosts.errors import InputError
from . import functional, init
from ._attention import MultiheadAttention
from ._containers import ModuleList
from ._layers import Linear, filled, suited
from ._module import Module
from ._norms import LayerNorm
from ._stateless import Dropout

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


class _Layer(Module):
    _reads_memory = False
    self_attn: MultiheadAttention
    multihead_attn: MultiheadAttention
    norm1: LayerNorm
    norm2: LayerNorm
    norm3: LayerNorm
    dropout1: Dropout
    dropout2: Dropout
    dropout3: Dropout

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
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise InputError(f'activation must be "relu", "gelu" or a function, not {activation!r}')

        placement: Any = {"device": device, "dtype": dtype}
        kin, blocks = self._kin, range(1, 3 + self._reads_memory)
        for name in ("self_attn", "multihead_attn")[: 1 + self._reads_memory]:
            options = {"batch_first": batch_first, **placement}
            setattr(self, name, kin(MultiheadAttention)(d_model, nhead, dropout, bias, **options))
        self.linear1 = kin(Linear)(d_model, dim_feedforward, bias, **placement)
        self.dropout = kin(Dropout)(dropout)
        self.linear2 = kin(Linear)(dim_feedforward, d_model, bias, **placement)
        for block in blocks:
            norm = kin(LayerNorm)(d_model, layer_norm_eps, bias=bias, **placement)
            setattr(self, f"norm{block}", norm)
        for block in blocks:
            setattr(self, f"dropout{block}", kin(Dropout)(dropout))
        named = isinstance(activation, str)
        self.activation: Any = kin(getattr(functional, str(activation))) if named else activation
        self.norm_first = norm_first

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1.0 kept one probability in place of the `Dropout` children."""
        vars(self).update(state)
        if "dropout1" not in state:
            for name in ("dropout", "dropout1", "dropout2", "dropout3")[: 3 + self._reads_memory]:
                setattr(self, name, Dropout(state["dropout"]).train(self.training))

    def _run(self, x: TensorLike, *attentions: Callable[[Tensor], Tensor]) -> Tensor:
        def mix(x: Tensor) -> Any:
            return self.linear2(self.dropout(self.activation(self.linear1(x))))

        y: Any = x if isinstance(x, Facade) else suited(x, self.norm1.weight)
        norms, dropouts = self._residual_parts()
        for block, norm, dropout in zip((*attentions, mix), norms, dropouts, strict=True):
            y = y + dropout(block(norm(y))) if self.norm_first else norm(y + dropout(block(y)))
        return y  # type: ignore[no-any-return]

    def _residual_parts(self) -> tuple[list[Any], list[Any]]:
        norms, dropouts = [self.norm1, self.norm2], [self.dropout1, self.dropout2]
        if self._reads_memory:
            return [*norms, self.norm3], [*dropouts, self.dropout3]
        return norms, dropouts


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
        self.layers = self._kin(ModuleList)(copy.deepcopy(layer) for _ in range(count))
        self.num_layers, self.norm = count, norm

    def _run(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of an encoder layer one after another, then an optional norm.

    `enable_nested_tensor` and `mask_check` permit a shortcut of PyTorch's, which is never taken.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check

    def forward(
        self,
        src: TensorLike,
        mask: TensorLike | None = None,
        src_key_padding_mask: TensorLike | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        padding, causal = src_key_padding_mask, bool(is_causal)
        return self._run(src, src_mask=mask, src_key_padding_mask=padding, is_causal=causal)


class TransformerDecoder(_Stack):
    """Copies of a decoder layer, whose arguments it takes, then an optional norm."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: TensorLike,
        memory: TensorLike,
        tgt_mask: TensorLike | None = None,
        memory_mask: TensorLike | None = None,
        tgt_key_padding_mask: TensorLike | None = None,
        memory_key_padding_mask: TensorLike | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        return self._run(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """A `TransformerEncoder` and a `TransformerDecoder`, each with a last norm."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        def half(custom: Module | None, stack: Any, layer: Any, count: int) -> Any:
            if custom is not None:
                return custom
            sizes = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps
            first = self._kin(layer)(*sizes, batch_first, norm_first, bias, device, dtype)
            norm = self._kin(LayerNorm)(d_model, layer_norm_eps, True, bias, device, dtype)
            return self._kin(stack)(first, count, norm)

        self.encoder = half(
            custom_encoder, TransformerEncoder, TransformerEncoderLayer, num_encoder_layers
        )
        self.decoder = half(
            custom_decoder, TransformerDecoder, TransformerDecoderLayer, num_decoder_layers
        )
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for weight in self.parameters():
            if weight.ndim > 1:
                init.xavier_uniform_(weight)

    def forward(
        self,
        src: TensorLike,
        tgt: TensorLike,
        src_mask: TensorLike | None = None,
        tgt_mask: TensorLike | None = None,
        memory_mask: TensorLike | None = None,
        src_key_padding_mask: TensorLike | None = None,
        tgt_key_padding_mask: TensorLike | None = None,
        memory_key_padding_mask: TensorLike | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: str | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """The additive mask that hides from each of `sz` positions those after it."""
        return triu(filled([sz, sz], -math.inf, device, dtype), k=1)
