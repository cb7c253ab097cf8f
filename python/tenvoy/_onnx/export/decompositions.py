"""Ops that ONNX lacks, written in those that it has. They run while a model is recorded."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ..._autograd.rules import COMPOSITES
from ..._autograd.rules.table import Composite, axes_of, reshape, where
from ..._core.dispatch import apply, apply_many
from ..._core.tensor import Tensor

_END = 2**62


def _log(x: Any) -> Tensor:
    return apply("log", x)


def _trunc(x: Tensor) -> Tensor:
    return where(x < 0, apply("ceil", x), apply("floor", x)) if x.dtype.kind == "f" else x


def _log1p(x: Tensor) -> Tensor:
    """The quotient undoes the rounding of `1 + x`."""
    u = x + 1
    return where(u == 1, x, where(u == math.inf, u, _log(u) * (x / (u - 1))))


def _floor_divide(a: Any, b: Any) -> Tensor:
    rest = apply("remainder", a, b)
    return (
        apply("round", (a - rest) / b)
        if rest.dtype.kind == "f"
        else apply("trunc_divide", a - rest, b)
    )


def _trunc_divide(a: Any, b: Any) -> Tensor | None:
    """ONNX's Div truncates only integers."""
    return _trunc(a / b) if (a - b).dtype.kind == "f" else None


def _atan2(a: Any, b: Any) -> Tensor:
    angle = apply("atan", a / b)
    turned = where(apply("less", a, 0, on=angle._engine), angle - math.pi, angle + math.pi)
    angle = where(apply("less", b, 0, on=angle._engine), turned, angle)
    return where(apply("logical_and", a == 0, b == 0), 0, angle)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "positive": lambda x: apply("identity", x),
    **dict.fromkeys(("real", "conj"), lambda x: None if x.dtype.kind == "c" else +x),
    "square": lambda x: x * x,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "log2": lambda x: _log(x) / math.log(2),
    "log10": lambda x: _log(x) / math.log(10),
    "log1p": _log1p,
    "expm1": lambda x: apply("tanh", x / 2) * (apply("exp", x) + 1),
    "trunc": _trunc,
    "round_away": lambda x: where(
        abs(x - _trunc(x)) == 0.5, x + apply("sign", x) / 2, apply("round", x)
    ),
    "silu": lambda x: x * apply("sigmoid", x),
    "gelu": lambda x: x * (apply("erf", x / math.sqrt(2)) + 1) * 0.5,
    "gelu_tanh": lambda x: (
        x * 0.5 * (apply("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    ),
    "leaky_relu": lambda x, alpha: (
        where(x > 0, x, x * alpha) if isinstance(alpha, Tensor) else None
    ),
    "elu": lambda x, alpha: (
        where(x > 0, x, apply("expm1", x) * alpha) if isinstance(alpha, Tensor) else None
    ),
    "hard_sigmoid": lambda x, alpha, beta: apply("clip", x * alpha + beta, 0, 1),
    "not_equal": lambda a, b: apply("logical_not", apply("equal", a, b)),
    "isfinite": lambda x: abs(x) < math.inf,
    "floor_divide": _floor_divide,
    "trunc_divide": _trunc_divide,
    "hypot": lambda a, b: apply("sqrt", a * a + b * b),
    "logaddexp": lambda a, b: apply("maximum", a, b) + apply("softplus", -abs(a - b)),
    "atan2": _atan2,
}


def _elementwise(name: str, *inputs: Any) -> list[Tensor] | None:
    result = _ELEMENTWISE[name](*inputs)
    return None if result is None else [result]


def _mean_square(name: str, x: Tensor, **attrs: Any) -> list[Tensor]:
    return [apply("mean", x * x, **attrs)]


def _var(name: str, x: Tensor, correction: float = 0, **attrs: Any) -> list[Tensor]:
    centred = x - apply("mean", x, axes=attrs.get("axes"), keepdims=True)
    count = math.prod(x.shape[axis] for axis in axes_of(attrs.get("axes"), x.ndim))
    return [apply("sum", centred * centred, **attrs) / (count - correction)]


def _truth(name: str, x: Tensor, **attrs: Any) -> list[Tensor]:
    flags = apply("cast", x != 0, dtype="int32")
    return [apply("max" if name == "any" else "min", flags, **{**attrs, "dtype": None}) > 0]


def _affine(y: Tensor, scale: Any, bias: Any) -> list[Tensor]:
    y = y if scale is None else y * scale
    return [y if bias is None else y + bias]


def _norm(
    name: str,
    x: Tensor,
    scale: Any = None,
    bias: Any = None,
    residual: Any = None,
    axes: Any = -1,
    epsilon: float = 1e-5,
) -> list[Tensor] | None:
    axes = axes_of(axes, x.ndim)
    trailing = x.shape[axes[0] :] if axes == list(range(axes[0], x.ndim)) else None
    own_op = all(part.shape == trailing for part in (scale, bias) if part is not None)
    if name == "layer_norm" and residual is None and scale is not None and own_op:
        return None
    x = x if residual is None else x + residual
    if name == "layer_norm":
        x = x - apply("mean", x, axes=axes, keepdims=True)
    return _affine(
        x / apply("sqrt", apply("mean", x * x, axes=axes, keepdims=True) + epsilon), scale, bias
    )


def _group_norm(
    name: str, x: Tensor, scale: Any = None, bias: Any = None, *, groups: int, epsilon: float = 1e-5
) -> list[Tensor]:
    grouped = apply("reshape", x, shape=[0, groups, -1], zero_keeps=True)
    y = apply("reshape", apply("layer_norm", grouped, axes=[-1], epsilon=epsilon), shape=x.shape)
    shape = (x.shape[1], *[1] * (x.ndim - 2))
    return _affine(y, *(None if part is None else reshape(part, shape) for part in (scale, bias)))


def _product(
    name: str, a: Any, b: Any, bias: Any = None, residual: Any = None, **attrs: Any
) -> list[Tensor] | None:
    if residual is None or attrs.get("activation"):
        return COMPOSITES[name](name, a, b, bias, residual, **attrs)
    return [apply(name, a, b, bias, **attrs) + residual]


def _stack(name: str, *parts: Tensor, axis: int = 0) -> list[Tensor]:
    return [apply("concat", *[apply("unsqueeze", part, axes=[axis]) for part in parts], axis=axis)]


def _flip(name: str, x: Tensor, axes: Any = None) -> list[Tensor]:
    axes = axes_of(axes, x.ndim)
    count = len(axes)
    return [
        apply("slice", x, starts=[-1] * count, ends=[-_END] * count, axes=axes, steps=[-1] * count)
    ]


def _repeat(name: str, x: Tensor, counts: Any, axis: int = 0) -> list[Tensor] | None:
    if isinstance(counts, Tensor) and counts.size > 1:
        return None
    axis %= x.ndim
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    copies = apply(
        "broadcast_to", apply("unsqueeze", x, axes=[axis + 1]), shape=[*before, int(counts), *after]
    )
    return [apply("reshape", copies, shape=[*before[:-1], before[-1] * int(counts), *after])]


def _one_hot(
    name: str, indices: Tensor, *, depth: int, axis: int = -1, wrap_negative: bool = False
) -> list[Tensor]:
    classes = apply("arange", on=indices._engine, start=0, stop=depth, step=1)
    classes = reshape(classes, (depth, *[1] * (indices.ndim - axis % (indices.ndim + 1))))
    indices = where(indices < 0, indices + depth, indices) if wrap_negative else indices
    return [apply("unsqueeze", indices, axes=[axis]) == classes]


def _sort(name: str, x: Tensor, axis: int = -1, descending: bool = False) -> list[Tensor]:
    ranked = apply_many("top_k", x, k=x.shape[axis], axis=axis, largest=descending)
    return [ranked[name == "argsort"]]


def _counting(like: Tensor, axis: int) -> Tensor:
    """The positions along an axis, shaped to broadcast along it."""
    numbers = apply("arange", on=like._engine, start=0, stop=like.shape[axis], step=1)
    return apply("reshape", numbers, shape=[-1, *[1] * (like.ndim - axis % like.ndim - 1)])


def _inverse_real_fft(name: str, x: Tensor, **attrs: Any) -> list[Tensor] | None:
    """Each bin counts for its mirror image too, if it has one."""
    if not (attrs.get("inverse") and attrs.get("real")):
        return None
    axis = attrs.get("axis", -1)
    n, bins = attrs.get("n") or 2 * x.shape[axis] - 2, _counting(x, axis) * 2
    copies = where((bins == 0) | (bins == n), 1, where(bins < n, 2, 0))
    whole = apply(name, x * apply("cast_like", copies, x), **{**attrs, "real": False, "n": n})
    return [apply("real", whole)]


def _diagonal(
    name: str, x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1
) -> list[Tensor]:
    """Slices stop at the end by themselves, so no size is compared here."""
    pair = [axis1 % x.ndim, axis2 % x.ndim]
    x = apply("permute", x, axes=[*(axis for axis in range(x.ndim) if axis not in pair), *pair])
    x = apply("slice", x, starts=[abs(offset)], ends=[_END], axes=[-1 if offset > 0 else -2])
    x = apply("slice", x, starts=[0], ends=[x.shape[-1]], axes=[-2])
    flat = apply("reshape", x, shape=[*[0] * (x.ndim - 2), -1], zero_keeps=True)
    return [apply("slice", flat, starts=[0], ends=[_END], axes=[-1], steps=[x.shape[-1] + 1])]


def _index_add(
    name: str, x: Tensor, indices: Tensor, updates: Any, axis: int = 0
) -> list[Tensor] | None:
    if indices.ndim != 1:
        return None
    axis %= x.ndim
    shape = (*x.shape[:axis], indices.size, *x.shape[axis + 1 :])
    places = reshape(indices, (-1, *[1] * (x.ndim - axis - 1)))
    spread = [apply("broadcast_to", part, on=x._engine, shape=shape) for part in (places, updates)]
    return [apply("scatter_elements", x, *spread, axis=axis, reduction="add")]


def _wrapped(name: str, x: Tensor, *fill: Any, **attrs: Any) -> list[Tensor] | None:
    if attrs.get("mode") != "wrap":
        return None
    pads, axes = attrs["pads"], attrs.get("axes") or range(x.ndim)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        size = x.shape[axis]
        places = apply("arange", on=x._engine, start=-before, stop=size + after, step=1)
        x = apply("gather", x, places % size, axis=axis)
    return [x]


DECOMPOSITIONS: dict[str, Composite] = {
    **{name: COMPOSITES[name] for name in ("attention", "rotary", "elementwise")},
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(("matmul", "conv", "conv_transpose"), _product),
    **dict.fromkeys(("layer_norm", "rms_norm"), _norm),
    **dict.fromkeys(("any", "all"), _truth),
    **dict.fromkeys(("sort", "argsort"), _sort),
    "mean_square": _mean_square,
    "var": _var,
    "group_norm": _group_norm,
    "stack": _stack,
    "fft": _inverse_real_fft,
    "diagonal": _diagonal,
    "index_add": _index_add,
    "pad": _wrapped,
    "flip": _flip,
    "repeat": _repeat,
    "one_hot": _one_hot,
    "checked_indices": lambda name, x, size: [apply("cast", x, dtype="int64")],
    "full_like": lambda name, x, value, dtype=None: [
        apply("full", on=x._engine, shape=x.shape, value=value, dtype=dtype or x.dtype)
    ],
    "broadcast_like": lambda name, x, like: [apply("broadcast_to", x, shape=like.shape)],
}
