"""Dense layers, dropout and attention."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from ..._array import random
from ..._autograd.rules.network import attention_weights, for_each_head
from ..._core.dispatch import TensorLike, apply, engine_of
from ..._core.history import current_trace
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.dtypes import float32
from ..._hosts.errors import InputError, InputTypeError
from ._activations import placed

__all__ = [
    "bilinear",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "linear",
    "scaled_dot_product_attention",
]


def linear(x: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """`x @ weight.T + bias`, where `weight` is `[outputs, inputs]`."""
    if not isinstance(weight, Tensor):
        weight = as_tensor(weight, engine_of("linear", (x, weight, bias)))
    # A trace gets the plain product, which its passes and the export know.
    if weight.ndim == 2 and current_trace.get() is None:
        return apply("linear", x, weight, bias)
    if weight.ndim not in (1, 2):
        raise InputError(
            f"linear: the weight must be a matrix or a vector, not {list(weight.shape)}"
        )
    return apply("matmul", x, weight if weight.ndim == 1 else weight.mT, bias)


def bilinear(
    input1: TensorLike, input2: TensorLike, weight: TensorLike, bias: TensorLike | None = None
) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output `k`."""
    y = apply("einsum", input1, weight, input2, equation="...i,kij,...j->...k")
    return y if bias is None else apply("add", y, bias)


def dropout(x: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability `p`, and scales the rest to keep the mean."""
    x = as_tensor(x)
    return _dropout(x, p, training, inplace, x.shape)


def dropout1d(
    x: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of `[batch, channels, length]`; the batch is optional."""
    x = as_tensor(x)
    return _dropout(x, p, training, inplace, (*x.shape[:-1], 1))


def dropout2d(
    x: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of `[batch, channels, ...]`."""
    x = as_tensor(x)
    return _dropout(x, p, training, inplace, (*x.shape[:2], *[1] * (x.ndim - 2)))


def dropout3d(
    x: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of `[batch, channels, ...]` volumes; the batch is optional."""
    x = as_tensor(x)
    return _dropout(x, p, training, inplace, (*x.shape[:-3], 1, 1, 1))


def _dropout(x: Tensor, p: float, training: bool, inplace: bool, draws: Sequence[int]) -> Tensor:
    if not 0 <= p <= 1:
        raise InputError(f"dropout: the probability must be from 0 to 1, not {p}")
    if not (training and p):
        return x
    seed = random.default_generator()._next_seed()
    return placed(inplace, x, lambda x: dropped(x, p, seed, draws))


def dropped(x: Tensor, p: float, seed: int, draws: Sequence[int]) -> Tensor:
    noise = apply("random_uniform", on=x._engine, shape=draws, dtype=float32, seed=seed)
    return apply("where", noise >= p, x * (1 / (1 - p) if p < 1 else 0), 0)


def refuse_integers(mask: Tensor | None) -> None:
    """Zeros and ones would be added to the scores, and hide nothing."""
    if mask is not None and mask.dtype.kind in "iu":
        raise InputTypeError(f"attention: a mask must be boolean or float, not {mask.dtype}")


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, on `[batch..., heads, length, size]`.

    A boolean mask is true where a query may look. With `enable_gqa`, heads share keys in groups.
    """
    engine = engine_of("attention", (query, key, value, attn_mask))
    q, k, v = (as_tensor(part, engine) for part in (query, key, value))
    mask = None if attn_mask is None else as_tensor(attn_mask, engine)
    refuse_integers(mask)
    if not enable_gqa and min(q.ndim, k.ndim) > 2 and k.shape[-3] not in (q.shape[-3], 1):
        raise InputError(f"attention: {q.shape[-3]} heads and {k.shape[-3]} need enable_gqa")
    if dropout_p:
        weights = attention_weights(q, for_each_head(k, q), mask, scale, is_causal, 0)
        return dropout(weights, dropout_p) @ for_each_head(v, q)
    causal: dict[str, Any] = {"causal": True, "causal_offset": 0} if is_causal else {}
    return apply("attention", q, k, v, mask, scale=scale, **causal)


def __getattr__(name: str) -> Any:
    """Pickles of release 0.1.0 name this file as the home of functions that have moved."""
    if name not in ("embedding", "interpolate", "one_hot", "pad", "pixel_shuffle"):
        raise AttributeError(name)
    return getattr(sys.modules[__name__.rpartition(".")[0]], name)
