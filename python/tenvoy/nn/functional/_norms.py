"""Normalisation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._array.linalg import vector_norm
from ..._array.manipulation import broadcast_arrays
from ..._core.dispatch import TensorLike, apply, engine_of
from ..._core.facade import plain
from ..._core.fusion import one_pass
from ..._core.history import current_trace
from ..._core.mode import no_grad
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.errors import InputError
from ._windows import average_pool

__all__ = [
    "batch_norm",
    "cosine_similarity",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "normalize",
    "pairwise_distance",
    "rms_norm",
]


def _last_axes(name: str, x: Tensor, shape: int | Sequence[int]) -> list[int]:
    shape = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not shape or x.shape[-len(shape) :] != shape:
        raise InputError(f"{name}: shape {list(x.shape)} does not end with {list(shape)}")
    return list(range(-len(shape), 0))


def layer_norm(
    x: TensorLike,
    normalized_shape: int | Sequence[int],
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Gives the last axes a mean of 0 and a variance of 1, then scales and shifts."""
    x = as_tensor(x, engine_of("layer_norm", (x, weight, bias)))
    axes = _last_axes("layer_norm", x, normalized_shape)
    return apply("layer_norm", x, weight, bias, axes=axes, epsilon=eps)


def rms_norm(
    x: TensorLike,
    normalized_shape: int | Sequence[int],
    weight: TensorLike | None = None,
    eps: float | None = None,
) -> Tensor:
    """Gives the last axes a mean square of 1, then scales. `eps` defaults to the precision."""
    x = as_tensor(x, engine_of("rms_norm", (x, weight)))
    eps = float(np.finfo("f8" if x.dtype.itemsize == 8 else "f4").eps) if eps is None else eps
    return apply(
        "rms_norm", x, weight, axes=_last_axes("rms_norm", x, normalized_shape), epsilon=eps
    )


def group_norm(
    x: TensorLike,
    num_groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each group of channels of each sample, then scales and shifts each channel."""
    return apply("group_norm", x, weight, bias, groups=num_groups, epsilon=eps)


def by_batch(x: Tensor, weight: TensorLike | None, bias: TensorLike | None, eps: float) -> Tensor:
    """Batch norm by the batch's own statistics."""
    if x.size < 2 * x.shape[1]:
        raise InputError(f"batch_norm: training needs two values a channel, got {list(x.shape)}")
    weights = (None if part is None else _per_channel(part, x) for part in (weight, bias))
    return apply("layer_norm", x, *weights, axes=[0, *range(2, x.ndim)], epsilon=eps)


def batch_statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and unbiased variance, with no gradient."""
    axes = [0, *range(2, x.ndim)]
    with no_grad():
        return apply("mean", x, axes=axes), apply("var", x, axes=axes, correction=1)


_centred_and_scaled = one_pass(lambda x, mean, factor, bias: (x - mean) * factor + bias)


def _per_channel(values: TensorLike, x: Tensor) -> Tensor:
    shape = [x.shape[1], *[1] * (x.ndim - 2)]
    return apply("reshape", as_tensor(values, x._engine), shape=shape)


def batch_norm(
    x: TensorLike,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel, axis 1, by the running statistics or in training by the batch's.

    Training moves the running statistics in place, by the share `momentum` of the way.
    """
    x = as_tensor(x, engine_of("batch_norm", (x, running_mean, weight)))
    if x.ndim < 2:
        raise InputError(f"batch_norm: expected [batch, channels, ...], got {list(x.shape)}")
    if not training:
        if running_mean is None or running_var is None:
            raise InputError("batch_norm: outside training it needs the running statistics")
        factor = apply("rsqrt", as_tensor(running_var, x._engine) + eps)
        factor = _per_channel(factor if weight is None else factor * weight, x)
        shift = 0 if bias is None else _per_channel(bias, x)
        y = _centred_and_scaled(x, _per_channel(running_mean, x), factor, shift)
        parts = x, running_mean, running_var, weight, bias
        # An exported file keeps the layer, so that training it again tracks the statistics.
        if (trace := current_trace.get()) and all(isinstance(p, Tensor | None) for p in parts):
            share = 0.1 if isinstance(momentum, Tensor) else momentum
            trace.name_layer("batch_norm", parts, y, eps=eps, momentum=share)
        return y
    y = by_batch(x, weight, bias, eps)
    if running_mean is not None or running_var is not None:
        with no_grad():
            for running, seen in zip((running_mean, running_var), batch_statistics(x), strict=True):
                _follow(running, seen, momentum)
    return y


def _follow(running: Tensor | None, seen: Tensor, momentum: float | Tensor) -> None:
    if (moved := plain(running)) is not None:
        moved += (seen - moved) * momentum


def instance_norm(
    x: TensorLike,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel of each sample, and moves any running statistics in place.

    Without `use_input_stats`, it normalises by the running statistics.
    """
    x = as_tensor(x, engine_of("instance_norm", (x, running_mean, weight)))
    if not use_input_stats:
        return batch_norm(x, running_mean, running_var, weight, bias, False, momentum, eps)
    y = group_norm(x, x.shape[1], weight, bias, eps)
    if running_mean is not None or running_var is not None:
        with no_grad():
            variances = apply("var", x, axes=[*range(2, x.ndim)], correction=1)
            _follow(running_mean, batch_statistics(x)[0], momentum)
            _follow(running_var, apply("mean", variances, axes=[0]), momentum)
    return y


def local_response_norm(
    x: TensorLike, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """`x / (k + alpha * m) ** beta`, where `m` is the mean square over `size` nearby channels."""
    x = as_tensor(x)
    squares = (x * x).reshape(x.shape[0], 1, x.shape[1], -1)
    means = average_pool(squares, (size, 1), 1, (size // 2, 0, (size - 1) // 2, 0))
    return x / (means.reshape(x.shape) * alpha + k) ** beta


def normalize(x: TensorLike, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """`x` over its `p`-norm along `dim`, or over `eps` if that is larger."""
    x = as_tensor(x)
    if x.dtype.kind == "f" and x.dtype.itemsize == 2:
        # In half precision the squares would overflow, and `eps` would be zero.
        return normalize(x.float(), p, dim, eps).astype(x.dtype)
    return x / apply("clip", vector_norm(x, axis=dim, keepdims=True, ord=p), eps, None)


def cosine_similarity(x1: TensorLike, x2: TensorLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. The operands broadcast."""
    engine = engine_of("cosine_similarity", (x1, x2))
    a, b = broadcast_arrays(as_tensor(x1, engine), as_tensor(x2, engine))
    return apply("sum", normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps), axes=[dim])


def pairwise_distance(
    x1: TensorLike, x2: TensorLike, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last axis."""
    return vector_norm(apply("subtract", x1, x2) + eps, axis=-1, keepdims=keepdim, ord=p)
