"""Functions of each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import tenvoy as tv

from ..._array import special
from ..._core.dispatch import apply, binary_function
from ..._hosts.devices import choice
from ...nn import functional
from .conventions import Table, Tensor, cast, floating, promoted, table

# PyTorch's names, each with tenvoy's where that is another.
_FLOAT_UNARY = """acos acosh asin asinh atan atanh arccos arccosh arcsin arcsinh arctan arctanh cos
    cosh digamma erf exp expm1 lgamma log log10 log1p log2 reciprocal rsqrt sigmoid sin sinh sqrt
    tan tanh"""
_UNARY = """abs absolute bitwise_not=bitwise_invert ceil floor fix=trunc frac isfinite isinf isnan
    logical_not neg=negative negative relu sgn=sign signbit square trunc"""
_FLOAT_BINARY = "atan2 arctan2 copysign hypot logaddexp nextafter true_divide=divide"
_BINARY = """bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor eq=equal
    floor_divide fmod ge=greater_equal greater greater_equal gt=greater le=less_equal less
    less_equal logical_and logical_or logical_xor lt=less maximum minimum mul=multiply multiply
    ne=not_equal not_equal remainder"""


def _unary(function: Callable[[Tensor], Tensor], inexact: bool) -> Callable[[Tensor], Tensor]:
    return (lambda input: function(floating(input))) if inexact else lambda input: function(input)


def _binary(function: Callable[[Any, Any], Tensor], inexact: bool) -> Callable[..., Tensor]:
    def call(input: Any, other: Any) -> Tensor:
        # Floats of one dtype, and real numbers beside them, need no promotion.
        if isinstance(input, Tensor) and (dtype := input.dtype).kind == "f":
            kind = type(other)
            if kind is float or kind is int or (isinstance(other, Tensor) and other.dtype is dtype):
                return function(input, other)
        return function(*promoted(input, other, inexact=inexact))

    return call


def _adapted(adapt: Any, names: str, inexact: bool = False) -> Table:
    return {name: adapt(function, inexact) for name, function in table(vars(tv), names).items()}


plus, minus, _power = (_binary(binary_function(n), False) for n in ("add", "subtract", "pow"))
_times, _over = _binary(tv.multiply, False), _binary(tv.divide, True)


def add(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    return plus(input, other if alpha == 1 else _scaled(other, alpha))


def sub(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    return minus(input, other if alpha == 1 else _scaled(other, alpha))


def _scaled(x: Any, factor: Any) -> Any:
    return _times(x, factor) if isinstance(x, Tensor) else x * factor


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return _over(input, other)
    mode = choice("rounding_mode", rounding_mode, ("floor", "trunc"))
    return apply(f"{mode}_divide", *promoted(input, other))


def pow_(input: Any, exponent: Any) -> Tensor:
    return _power(input, exponent)


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    return add(input, _times(tensor1, tensor2), alpha=value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    return add(input, _over(tensor1, tensor2), alpha=value)


def lerp(input: Tensor, end: Tensor, weight: Any) -> Tensor:
    return tv.lerp(*promoted(input, end, weight))


def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if min is None and max is None:
        raise tv.InputError("clamp: it needs at least one of min and max")
    x, *limits = promoted(input, *(limit for limit in (min, max) if limit is not None))
    return tv.clip(x, None if min is None else limits[0], None if max is None else limits[-1])


def clamp_min(input: Tensor, min: Any) -> Tensor:
    return clamp(input, min)


def clamp_max(input: Tensor, max: Any) -> Tensor:
    return clamp(input, None, max)


def round_(input: Tensor, *, decimals: int = 0) -> Tensor:
    return tv.round(input, decimals)


def sign(input: Tensor) -> Tensor:
    return tv.sign(input, nan=0) if input.dtype.kind == "f" else tv.sign(input)


def nan_to_num(input: Tensor, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    return cast(tv.nan_to_num(input, nan=nan or 0.0, posinf=posinf, neginf=neginf), input.dtype)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    x = floating(input) if eps is None else tv.clip(floating(input), eps, 1 - eps)
    return tv.log(x / (1 - x))


def xlogy(input: Any, other: Any) -> Any:
    x, y = promoted(input, other, inexact=True)
    y = y if isinstance(y, Tensor) else tv.full_like(x, y)
    return tv.log(apply("where", (y == 0) & (x == 0) | (y < 0) & (x == 0), 1, y)) * x


def angle(input: Tensor) -> Tensor:
    x = floating(input)
    if x.dtype.kind == "c":
        return tv.atan2(x.imag, x.real)
    return tv.maximum(-tv.sign(x), 0) * math.pi


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    return tv.isclose(input, other, rtol, atol, equal_nan)


def allclose(*args: Any, **kwargs: Any) -> bool:
    return bool(isclose(*args, **kwargs).all())


def equal(input: Tensor, other: Tensor) -> bool:
    return bool(tv.array_equal(input, other))


def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    if input is None and other is None:
        return tv.nonzero(condition)
    return apply("where", cast(condition, tv.bool), *promoted(input, other))


def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return functional.softmax(input, dim, dtype=dtype)


def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return functional.log_softmax(input, dim, dtype=dtype)


def complex_(real: Tensor, imag: Tensor) -> Tensor:
    return apply("complex", real, imag)


def polar(abs: Tensor, angle: Tensor) -> Tensor:
    return complex_(abs * tv.cos(angle), abs * tv.sin(angle))


def _sinc(x: Tensor) -> Tensor:
    turn = apply("where", x == 0, 1, x) * math.pi
    return apply("where", x == 0, 1, tv.sin(turn) / turn)


def _conj(input: Tensor) -> Tensor:
    return tv.conj(input) if input.dtype.kind == "c" else input


_FORMULAS: Table = {
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "exp2": lambda x: 2**x,
    "sinc": _sinc,
}

BOTH: Table = {
    **_adapted(_unary, _FLOAT_UNARY, True),
    **_adapted(_unary, _UNARY),
    **_adapted(_binary, _FLOAT_BINARY, True),
    **_adapted(_binary, _BINARY),
    **{name: _unary(formula, True) for name, formula in _FORMULAS.items()},
    **table(
        globals(),
        """add addcdiv addcmul allclose angle clamp clamp_max clamp_min clip=clamp conj=_conj div
        divide=div equal isclose lerp log_softmax logit nan_to_num pow round sign softmax sub
        subtract=sub xlogy""",
    ),
}
FUNCTIONS: Table = {
    **table(globals(), "complex polar where"),
    "real": lambda input: input.real,
    "imag": lambda input: input.imag,
    "view_as_real": lambda input: tv.stack([input.real, input.imag], -1),
    "view_as_complex": lambda input: complex_(*input.unbind(-1)),
}
METHODS: Table = {"where": lambda input, condition, other: where(condition, input, other)}
