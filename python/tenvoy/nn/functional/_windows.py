"""Convolution and pooling over `[batch, channels, spatial...]`, with any number of spatial axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar

from ..._core.arguments import as_index
from ..._core.dispatch import TensorLike, apply, apply_many, engine_of
from ..._core.mode import is_grad_enabled
from ..._core.sizes import always_equal
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.dtypes import int64
from ..._hosts.errors import InputError

__all__ = [
    "adaptive_average_pool",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "average_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "conv",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "max_pool",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]

# One number for all spatial axes, or one for each.
Sizes: TypeAlias = int | Sequence[int]
# As `Sizes`; or all the beginnings and then all the ends; or "same" or "valid".
Padding: TypeAlias = Sizes | str

P = ParamSpec("P")
R = TypeVar("R")


def per_axis(name: str, sizes: Sizes, rank: int) -> list[int]:
    listed = list(sizes) if isinstance(sizes, Sequence) else [sizes]
    if len(listed) not in (1, rank):
        raise InputError(f"{name} {sizes} does not suit {rank} spatial axes")
    return [as_index(size) for size in listed] * (rank // len(listed))


def window_of(rank: int, stride: Sizes, padding: Padding, dilation: Sizes) -> dict[str, Any]:
    if rank < 1:
        raise InputError("expected a batch axis, a channel axis and at least one spatial axis")
    window: dict[str, Any] = {
        "strides": per_axis("stride", stride, rank),
        "dilations": per_axis("dilation", dilation, rank),
    }
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise InputError(f'padding must be numbers, "same" or "valid", not {padding!r}')
        return {**window, "auto_pad": "same_upper" if padding == "same" else "valid"}
    if isinstance(padding, Sequence) and len(padding) == 2 * rank:
        return {**window, "pads": list(padding)}
    return {**window, "pads": per_axis("padding", padding, rank) * 2}


def _activation(name: str | None) -> dict[str, Any]:
    if name == "relu6":
        return {"activation": "clip", "activation_args": [0, 6]}
    if name == "leaky_relu":
        return {"activation": name, "activation_args": [0.01]}
    return {} if name is None else {"activation": name}


def conv(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
) -> Tensor:
    """Cross-correlates `x` with `weight`, which is `[outputs, channels / groups, kernel...]`.

    `activation` follows the bias in the same pass: "relu", "relu6", "leaky_relu", "sigmoid",
    "tanh", "gelu", "gelu_tanh", "silu" or "hard_swish".
    """
    weight = as_tensor(weight, engine_of("conv", (x, weight, bias)))
    window = window_of(weight.ndim - 2, stride, padding, dilation)
    return apply("conv", x, weight, bias, groups=groups, **window, **_activation(activation))


def conv_transpose(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    *,
    activation: str | None = None,
) -> Tensor:
    """The adjoint of `conv`. `weight` is `[channels, outputs / groups, kernel...]`."""
    weight = as_tensor(weight, engine_of("conv_transpose", (x, weight, bias)))
    window = window_of(weight.ndim - 2, stride, padding, dilation)
    window["output_padding"] = per_axis("output_padding", output_padding, weight.ndim - 2)
    return apply(
        "conv_transpose", x, weight, bias, groups=groups, **window, **_activation(activation)
    )


def _pooling(
    x: Tensor, kernel: Sizes, stride: Sizes | None, padding: Padding, dilation: Sizes
) -> dict[str, Any]:
    window = window_of(x.ndim - 2, kernel if stride is None else stride, padding, dilation)
    return {**window, "kernel_shape": per_axis("kernel_size", kernel, x.ndim - 2)}


def average_pool(
    x: TensorLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: Sizes = 1,
) -> Tensor:
    """The mean of each window. `stride` defaults to the window's size.

    With `divisor_override`, it is each window's sum over that number.
    """
    x = as_tensor(x)
    window = _pooling(x, kernel_size, stride, padding, dilation)
    if divisor_override is not None:
        # With whole windows of padding after the input, each mean is over a whole window.
        sizes = apply("average_pool", x.detach(), ceil_mode=ceil_mode, **window).shape[2:]
        kernel = window["kernel_shape"]
        longer = apply("pad", x, pads=[0] * len(kernel) + kernel, axes=[*range(2, x.ndim)])
        means = apply("average_pool", longer, count_include_pad=True, **window)
        return means[:, :, *map(slice, sizes)] * (math.prod(kernel) / divisor_override)
    return apply(
        "average_pool", x, ceil_mode=ceil_mode, count_include_pad=count_include_pad, **window
    )


def max_pool(
    x: TensorLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window and, if asked, its flat position within its channel."""
    x = as_tensor(x)
    window = _pooling(x, kernel_size, stride, padding, dilation)
    outputs = apply_many("max_pool", x, ceil_mode=ceil_mode, indices=return_indices, **window)
    return tuple(outputs) if return_indices else outputs[0]


def adaptive_average_pool(x: TensorLike, output_size: int | Sequence[int | None]) -> Tensor:
    """The means of windows chosen to give `output_size`; None keeps an axis as it is."""
    return _adaptive("mean", as_tensor(x), output_size)


def _adaptive_max_pool(
    x: TensorLike, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """The maxima of windows chosen to give `output_size`; None keeps an axis as it is.

    `return_indices` adds each one's flat position within its channel.
    """
    x = as_tensor(x)
    if not (return_indices or (x.requires_grad and is_grad_enabled())):
        return _adaptive("max", x, output_size)
    # The first of equal maxima gets the whole gradient, so each is found by its position.
    sizes, wanted = x.shape[2:], _adapted_sizes(x, output_size)
    flat = apply("reshape", x, shape=[*x.shape[:2], -1])
    places = apply("arange", on=x._engine, start=0, stop=flat.shape[2], step=1, dtype=int64)
    best, places = x.detach(), apply("broadcast_to", places.reshape(sizes), shape=x.shape)
    for axis in reversed(range(2, x.ndim)):
        bounds = _bounds(sizes[axis - 2], wanted[axis - 2])
        width = max(end - start for start, end in bounds)
        windows = [[min(start + at, end - 1) for at in range(width)] for start, end in bounds]
        parts = [apply("gather", part, windows, axis=axis) for part in (best, places)]
        first = parts[0].argmax(axis=axis + 1, keepdims=True)
        best, places = (part.gather(axis + 1, first).squeeze(axis + 1) for part in parts)
    maxima = flat.gather(2, places.reshape(*x.shape[:2], -1)).reshape(places.shape)
    return (maxima, places) if return_indices else maxima


def _bounds(size: int, count: int) -> list[tuple[int, int]]:
    return [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]


def _adapted_sizes(x: Tensor, output_size: Any) -> list[int]:
    sizes = x.shape[2:]
    if isinstance(output_size, Sequence) and len(output_size) == len(sizes):
        output_size = [n if m is None else m for m, n in zip(output_size, sizes, strict=True)]
    wanted = per_axis("output_size", output_size, len(sizes))
    if any(size < 1 for size in (*wanted, *sizes)):
        raise InputError(f"cannot pool {list(x.shape)} to {wanted}")
    return wanted


def _adaptive(reduction: str, x: Tensor, output_size: Any) -> Tensor:
    sizes, wanted = x.shape[2:], _adapted_sizes(x, output_size)
    if all(always_equal(count, 1) for count in wanted):
        return apply(reduction, x, axes=list(range(2, x.ndim)), keepdims=True)
    for axis, (size, count) in enumerate(zip(sizes, wanted, strict=True), 2):
        if always_equal(size % count, 0):
            split = [*x.shape[:axis], count, size // count, *x.shape[axis + 1 :]]
            x = apply(reduction, apply("reshape", x, shape=split), axes=[axis + 1])
        else:
            bounds = _bounds(size, count)
            windows = [apply("slice", x, axes=[axis], starts=[a], ends=[b]) for a, b in bounds]
            x = apply("stack", *[apply(reduction, w, axes=[axis]) for w in windows], axis=axis)
    return x


def _with_rank(general: Callable[P, R], name: str, rank: int) -> Callable[P, R]:
    """PyTorch's form for a fixed number of spatial axes, whose batch axis is optional."""

    @functools.wraps(general)
    def fixed(x: TensorLike, *args: Any, **kwargs: Any) -> Any:
        call: Any = general
        x = as_tensor(x, engine_of(name, (x, *args, *kwargs.values())))
        if x.ndim == rank + 2:
            return call(x, *args, **kwargs)
        if x.ndim != rank + 1:
            raise InputError(f"{name}: expected {rank + 1} or {rank + 2} axes, got {list(x.shape)}")
        result = call(apply("unsqueeze", x, axes=[0]), *args, **kwargs)
        if isinstance(result, tuple):
            return tuple(apply("squeeze", part, axes=[0]) for part in result)
        return apply("squeeze", result, axes=[0])

    fixed.__name__ = fixed.__qualname__ = name
    return fixed  # type: ignore[return-value]


def _ranks(general: Callable[P, R], name: str) -> list[Callable[P, R]]:
    return [_with_rank(general, f"{name}{rank}d", rank) for rank in (1, 2, 3)]


conv1d, conv2d, conv3d = _ranks(conv, "conv")
conv_transpose1d, conv_transpose2d, conv_transpose3d = _ranks(conv_transpose, "conv_transpose")
avg_pool1d, avg_pool2d, avg_pool3d = _ranks(average_pool, "avg_pool")
max_pool1d, max_pool2d, max_pool3d = _ranks(max_pool, "max_pool")
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _ranks(
    adaptive_average_pool, "adaptive_avg_pool"
)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = _ranks(
    _adaptive_max_pool, "adaptive_max_pool"
)
