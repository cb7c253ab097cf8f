"""Elementwise kernels, reductions, norms and products."""

from __future__ import annotations

import functools
from typing import Any

import tenvoy as tv

from .._core.dispatch import apply
from .._core.fusion import fused
from .._core.tensor import Tensor
from .._hosts.errors import InputError
from ._table import as_float, as_int32, kernel, one_of

_FLOAT_UNARY = (
    "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Log Log1p Reciprocal Rsqrt Sigmoid "
    "Sin Sinh Softplus Sqrt Tan Tanh"
)
_UNARY = {
    **{name: name.lower() for name in ("Abs", "Ceil", "Floor", "Relu", "Round", "Square")},
    **{name: name.lower() for name in ("Identity", "IsFinite", "IsInf", "IsNan")},
    "ComplexAbs": "abs",
    "LogicalNot": "logical_not",
    "Neg": "negative",
}
_BINARY = {
    **{name: name.lower() for name in ("Add", "Equal", "Greater", "Less", "Multiply", "Pow")},
    **{name: name.lower() for name in ("Atan2", "Maximum", "Minimum")},
    "GreaterEqual": "greater_equal",
    "LessEqual": "less_equal",
    "LogicalAnd": "logical_and",
    "LogicalOr": "logical_or",
    "Mod": "remainder",
    "NotEqual": "not_equal",
    "Sub": "subtract",
}


def _add_unary(name: str, op: str, floats: bool) -> None:
    kernel(name)(lambda x: apply(op, as_float(x) if floats else x))


def _add_binary(name: str, op: str) -> None:
    kernel(name, numbers=True)(lambda a, b: apply(op, a, b))


def _add_reduction(name: str, op: str) -> None:
    @kernel(name)
    def reduce(x: Tensor, *, axis: Any = None, keepDims: bool = False) -> Tensor:
        if op == "mean":
            x = as_float(x)
        elif op in ("sum", "prod") and x.dtype is tv.bool:
            x = as_int32(x)
        return apply(op, x, axes=axis, keepdims=keepDims)


for _name in _FLOAT_UNARY.split():
    _add_unary(_name, _name.lower(), floats=True)
for _name, _op in _UNARY.items():
    _add_unary(_name, _op, floats=False)
for _name, _op in _BINARY.items():
    _add_binary(_name, _op)
for _name in ("All", "Any", "Mean", "Min", "Prod", "Sum"):
    _add_reduction(_name, _name.lower())

kernel("Real")(lambda input: apply("real", input))
kernel("Imag")(lambda input: apply("imag", input))
kernel("Complex")(lambda real, imag: apply("complex", real, imag))
kernel("FFT")(lambda input: tv.fft.fft(input))
kernel("IFFT")(lambda input: tv.fft.ifft(input))
kernel("AddN")(lambda *terms: functools.reduce(tv.add, terms))
kernel("Elu")(lambda x: apply("elu", as_float(x), 1.0))
kernel("EluGrad")(lambda dy, y: fused(lambda dy, y: (y >= 0).where(dy, dy * (y + 1)), dy, y))
kernel("Selu")(lambda x: tv.nn.functional.selu(as_float(x)))
kernel("Relu6")(lambda x: apply("clip", x, 0, 6))
kernel("LeakyRelu")(lambda x, *, alpha=0.2: apply("leaky_relu", as_float(x), alpha))
kernel("Prelu", numbers=True)(lambda x, alpha: apply("leaky_relu", x, alpha))
kernel("Softmax")(lambda logits, *, dim=-1: apply("softmax", as_float(logits), axis=dim))
kernel("LogSoftmax")(lambda logits, *, axis=-1: apply("log_softmax", as_float(logits), axis=axis))


@kernel("Max")
def largest(x: Tensor, *, reductionIndices: Any = None, keepDims: bool = False) -> Tensor:
    return apply("max", x, axes=reductionIndices, keepdims=keepDims)


def _add_search(name: str, op: str, beaten: float) -> None:
    @kernel(name)
    def search(x: Tensor, *, axis: int = 0) -> Tensor:
        # tfjs passes over NaN, where NumPy stops at it.
        if x.dtype.kind == "f":
            x = fused(lambda x, beaten: x.isnan().where(beaten, x), x, beaten)
        return as_int32(apply(op, x, axis=axis))


_add_search("ArgMax", "argmax", -tv.inf)
_add_search("ArgMin", "argmin", tv.inf)


@kernel("Cumsum")
def cumsum(x: Tensor, *, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
    terms = as_int32(x) if x.dtype is tv.bool else x
    return apply("cumsum", terms, axis=axis, exclusive=exclusive, reverse=reverse)


@kernel("ClipByValue")
def clip(x: Tensor, *, clipValueMin: float, clipValueMax: float) -> Tensor:
    return tv.astype(apply("clip", x, clipValueMin, clipValueMax), x.dtype, copy=False)


@kernel("Cast")
def cast(x: Tensor, *, dtype: Any) -> Tensor:
    if x.dtype.kind == "f" and tv.isdtype(tv.result_type(dtype), "integral"):
        # JavaScript wraps, and takes what is not finite as 0.
        if x.dtype is tv.float64:
            x = apply("fmod", x, 2.0**63)
        x = tv.astype(fused(lambda x: (x.abs() < 2.0**63).where(x, 0), x), tv.int64)
    return apply("cast", x, dtype=tv.result_type(dtype))


@kernel("RealDiv", numbers=True)
def divide(a: Any, b: Any) -> Tensor:
    return apply("divide" if tv.result_type(a, b).kind in "fc" else "trunc_divide", a, b)


@kernel("FloorDiv", numbers=True)
def floor_divide(a: Any, b: Any) -> Tensor:
    floats = tv.result_type(a, b).kind == "f"
    quotient = tv.floor(tv.divide(a, b)) if floats else apply("floor_divide", a, b)
    return cast(quotient, dtype=tv.int32)


@kernel("SquaredDifference", numbers=True)
def squared_difference(a: Any, b: Any) -> Tensor:
    return fused(lambda a, b: (a - b).square(), a, b)


@kernel("Sign")
def sign(x: Tensor) -> Tensor:
    return tv.sign(x, nan=0)


@kernel("Step")
def step(x: Tensor, *, alpha: float = 0) -> Tensor:
    stepped = fused(lambda x, alpha: (x > 0).where(1, x.isnan().where(x, alpha)), x, alpha)
    return tv.astype(stepped, x.dtype, copy=False)


@kernel("Select")
def select(condition: Tensor, t: Tensor, e: Tensor) -> Tensor:
    if condition.ndim == 1 and t.ndim > 1:
        condition = tv.reshape(condition, (-1, *[1] * (t.ndim - 1)))
    return tv.where(condition, t, e)


@kernel("FusedBatchNorm")
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    offset: Tensor | float = 0.0,
    scale: Tensor | float = 1.0,
    *,
    varianceEpsilon: float = 0.001,
) -> Tensor:
    return tv.normalize(x, mean, variance, varianceEpsilon, scale, offset)


def _channel_sums(x: Tensor, radius: int) -> Tensor:
    """The sum over each channel's neighbours within `radius`."""
    lines, width = tv.reshape(x, (-1, 1, x.shape[-1])), 2 * min(radius, x.shape[-1]) + 1
    # With every pixel as a channel, the window slides over whole vectors.
    columns = apply("permute", lines, axes=[1, 0, 2])
    means = apply(
        "average_pool", columns, kernel_shape=width, pads=width // 2, count_include_pad=True
    )
    return tv.reshape(means * width, x.shape)


@kernel("LRN")
def local_response_norm(
    x: Tensor, *, depthRadius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Tensor:
    squares = _channel_sums(x * x, depthRadius)
    return fused(lambda x, s, b, a, power: x * (b + a * s) ** power, x, squares, bias, alpha, -beta)


@kernel("LRNGrad")
def local_response_norm_grad(
    x: Tensor,
    y: Tensor,
    dy: Tensor,
    *,
    depthRadius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
) -> Tensor:
    norm = bias + alpha * _channel_sums(x * x, depthRadius)
    return dy * norm**-beta - 2 * alpha * beta * x * _channel_sums(dy * y / norm, depthRadius)


def fused_activation(name: str, alpha: float | None) -> dict[str, Any]:
    """The engine's attributes for an activation; `after_fusing` does those that it lacks."""
    known: dict[str, dict[str, Any]] = {
        "relu": {"activation": "relu"},
        "relu6": {"activation": "clip", "activation_args": [0.0, 6.0]},
        "sigmoid": {"activation": "sigmoid"},
        "leakyrelu": {
            "activation": "leaky_relu",
            "activation_args": [0.2 if alpha is None else alpha],
        },
    }
    return dict(one_of("activation", name, {"linear": {}, "elu": {}, "prelu": {}, **known}))


def after_fusing(x: Tensor, name: str, slopes: Tensor | None) -> Tensor:
    if name != "prelu":
        return apply("elu", x, 1.0) if name == "elu" else x
    if slopes is None:
        raise InputError("prelu needs preluActivationWeights")
    return apply("leaky_relu", x, slopes)


@kernel("_FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    preluActivationWeights: Tensor | None = None,
    *,
    transposeA: bool = False,
    transposeB: bool = False,
    activation: str = "linear",
    leakyreluAlpha: float | None = None,
) -> Tensor:
    left, right = a.mT if transposeA else a, b.mT if transposeB else b
    product = apply("matmul", left, right, bias, **fused_activation(activation, leakyreluAlpha))
    return after_fusing(product, activation, preluActivationWeights)


@kernel("BatchMatMul")
def matmul(a: Tensor, b: Tensor, *, transposeA: bool = False, transposeB: bool = False) -> Tensor:
    return fused_matmul(a, b, transposeA=transposeA, transposeB=transposeB)
