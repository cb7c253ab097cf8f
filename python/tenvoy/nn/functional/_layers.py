"""Dense layers, embeddings, dropout, attention, padding and resizing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..._array import random
from ..._autograd.rules.network import attention_weights, for_each_head
from ..._core.dispatch import TensorLike, apply, engine_of
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.dtypes import float32, int64
from ..._hosts.errors import InputError, InputTypeError
from ._activations import placed
from ._windows import adaptive_average_pool, per_axis

__all__ = [
    "dropout",
    "dropout2d",
    "embedding",
    "interpolate",
    "linear",
    "one_hot",
    "pad",
    "pixel_shuffle",
    "scaled_dot_product_attention",
]

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_RESIZE_MODES = {
    "nearest": {"mode": "nearest", "coordinates": "asymmetric", "rounding": "floor"},
    "nearest-exact": {
        "mode": "nearest",
        "coordinates": "half_pixel",
        "rounding": "round_prefer_ceil",
    },
    "linear": {"mode": "linear"},
    "bilinear": {"mode": "linear"},
    "trilinear": {"mode": "linear"},
    "bicubic": {"mode": "cubic"},
    "area": {"mode": "area"},
}


def linear(x: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """`x @ weight.T + bias`, where `weight` is `[outputs, inputs]`."""
    weight = as_tensor(weight, engine_of("linear", (x, weight, bias)))
    if weight.ndim not in (1, 2):
        raise InputError(
            f"linear: the weight must be a matrix or a vector, not {list(weight.shape)}"
        )
    return apply("matmul", x, weight if weight.ndim == 1 else weight.mT, bias)


def embedding(indices: TensorLike, weight: TensorLike, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `indices` name. Row `padding_idx` gets no gradient."""
    engine = engine_of("embedding", (indices, weight))
    weight = as_tensor(weight, engine)
    indices = apply("checked_indices", as_tensor(indices, engine), size=weight.shape[0])
    rows = apply("gather", weight, indices, axis=0)
    if padding_idx is None or not rows.requires_grad:
        return rows
    padding = apply("unsqueeze", indices == padding_idx % weight.shape[0], axes=[-1])
    return apply("where", padding, rows.detach(), rows)


def one_hot(labels: TensorLike, num_classes: int = -1) -> Tensor:
    """Zeros with a one at each label along a new last axis. -1 counts to the largest label."""
    labels = as_tensor(labels)
    depth = int(apply("max", labels)) + 1 if num_classes == -1 else num_classes
    hot = apply("one_hot", apply("checked_indices", labels, size=depth), depth=depth, axis=-1)
    return apply("cast", hot, dtype=int64)


def dropout(x: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability `p`, and scales the rest to keep the mean."""
    x = as_tensor(x)
    return _dropout(x, p, training, inplace, x.shape)


def dropout2d(
    x: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of `[batch, channels, ...]`."""
    x = as_tensor(x)
    return _dropout(x, p, training, inplace, (*x.shape[:2], *[1] * (x.ndim - 2)))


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


def pad(x: TensorLike, pad: Sequence[int], mode: str = "constant", value: float = 0) -> Tensor:
    """`pad` is (before, after) for the last axis, then for the one before it, and so on."""
    if mode not in _PAD_MODES or len(pad) % 2:
        raise InputError(f"pad: expected pairs and one of {list(_PAD_MODES)}, got {pad}, {mode!r}")
    axes = [-1 - pair for pair in range(len(pad) // 2)]
    return apply(
        "pad", x, pads=[*pad[::2], *pad[1::2]], axes=axes, mode=_PAD_MODES[mode], value=value
    )


def pixel_shuffle(x: TensorLike, upscale_factor: int) -> Tensor:
    """Spreads each `upscale_factor ** 2` channels, the third axis from the end, as a block."""
    x, r = as_tensor(x), upscale_factor
    if x.ndim < 3 or r < 1 or x.shape[-3] % r**2:
        raise InputError(f"pixel_shuffle: {list(x.shape)} has no channels for blocks of {r}")
    *batch, channels, height, width = x.shape
    blocks = apply("reshape", x, shape=[*batch, channels // r**2, r, r, height, width])
    blocks = apply("permute", blocks, axes=[*range(x.ndim - 2), -2, -4, -1, -3])
    return apply("reshape", blocks, shape=[*batch, channels // r**2, height * r, width * r])


def interpolate(
    x: TensorLike,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    *,
    antialias: bool = False,
) -> Tensor:
    """Resizes the spatial axes of `[batch, channels, spatial...]`."""
    x = as_tensor(x)
    if mode not in _RESIZE_MODES:
        raise InputError(f"interpolate: mode must be one of {list(_RESIZE_MODES)}, not {mode!r}")
    if (size is None) == (scale_factor is None) or x.ndim < 3:
        raise InputError("interpolate: it needs spatial axes, and one of size and scale_factor")
    attrs: dict[str, Any] = {**_RESIZE_MODES[mode], "axes": list(range(2, x.ndim))}
    if attrs["mode"] not in ("nearest", "area"):
        attrs["coordinates"] = "align_corners" if align_corners else "half_pixel"
    elif align_corners is not None or antialias:
        raise InputError(f"interpolate: align_corners and antialias do not apply to {mode}")
    if antialias:
        attrs.update(antialias=True, exclude_outside=True, cubic_a=-0.5)
    if size is None:
        given: Any = scale_factor
        scales = list(map(float, given if isinstance(given, Sequence) else [given] * (x.ndim - 2)))
        if not align_corners and mode != "area":
            return apply("resize", x, scales=scales, **attrs)
        size = [math.floor(n * scale) for n, scale in zip(x.shape[2:], scales, strict=True)]
    if mode == "area":
        return adaptive_average_pool(x, size)
    return apply("resize", x, sizes=per_axis("size", size, x.ndim - 2), **attrs)
