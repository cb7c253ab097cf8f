"""Elementwise functions: the Array API's, and the activations.

All broadcast and promote their operands. `out` must have the result's shape; it may be a strided
view, and may overlap an operand.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, Protocol, overload

from .._core.arguments import integer, named
from .._core.dispatch import Operand, Scalar, TensorLike, apply, binary_function, unary_function
from .._core.fusion import Term, fused, single
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import float64, integer_range
from .._hosts.errors import InputError
from .indexing import nonzero

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "ceil",
    "clip",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "digamma",
    "divide",
    "elu",
    "equal",
    "erf",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "fmod",
    "gelu",
    "greater",
    "greater_equal",
    "hard_sigmoid",
    "hard_swish",
    "hypot",
    "imag",
    "isfinite",
    "isinf",
    "isnan",
    "leaky_relu",
    "less",
    "less_equal",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "real",
    "reciprocal",
    "relu",
    "remainder",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "signbit",
    "silu",
    "sin",
    "sinh",
    "softplus",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "trunc_divide",
    "where",
]


class Unary(Protocol):
    def __call__(self, x: TensorLike, /, *, out: Tensor | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(
        self, x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None
    ) -> Tensor: ...


class Scaled(Protocol):
    def __call__(
        self,
        x1: TensorLike,
        x2: TensorLike,
        /,
        *,
        alpha: Scalar | None = None,
        out: Tensor | None = None,
    ) -> Tensor: ...


def _unary(name: str, doc: str) -> Unary:
    return named(unary_function(name, single), name, doc)


def _binary(name: str, doc: str) -> Binary:
    plain = binary_function(name)

    def function(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
        return plain(x1, x2) if out is None else single(name, out, x1, x2)

    return named(function, name, doc)


abs = _unary("abs", "The absolute value; for a complex number, its distance from zero.")
acos = _unary("acos", "The inverse cosine.")
acosh = _unary("acosh", "The inverse hyperbolic cosine.")
asin = _unary("asin", "The inverse sine.")
asinh = _unary("asinh", "The inverse hyperbolic sine.")
atan = _unary("atan", "The inverse tangent.")
atanh = _unary("atanh", "The inverse hyperbolic tangent.")
bitwise_invert = _unary("bitwise_invert", "Every bit flipped.")
ceil = _unary("ceil", "The least integer at or above x.")
conj = _unary("conj", "The complex conjugate.")
cos = _unary("cos", "The cosine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
erf = _unary("erf", "The error function.")
exp = _unary("exp", "e to the power x.")
expm1 = _unary("expm1", "exp(x) - 1, accurate near zero.")
floor = _unary("floor", "The greatest integer at or below x.")
hard_swish = _unary("hard_swish", "x * clip(x / 6 + 1 / 2, 0, 1).")
imag = _unary("imag", "The imaginary part.")
isfinite = _unary("isfinite", "Whether x is neither infinite nor NaN.")
isinf = _unary("isinf", "Whether x is infinite.")
isnan = _unary("isnan", "Whether x is NaN.")
log = _unary("log", "The natural logarithm.")
log1p = _unary("log1p", "log(1 + x), accurate near zero.")
log2 = _unary("log2", "The logarithm to base 2.")
log10 = _unary("log10", "The logarithm to base 10.")
logical_not = _unary("logical_not", "Whether x is zero.")
negative = _unary("negative", "-x.")
positive = _unary("positive", "A copy of x.")
real = _unary("real", "The real part.")
reciprocal = _unary("reciprocal", "1 / x.")
relu = _unary("relu", "0 where x < 0, else x.")
rsqrt = _unary("rsqrt", "1 / sqrt(x).")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x)).")
signbit = _unary("signbit", "Whether the sign bit is set.")
silu = _unary("silu", "x * sigmoid(x).")
sin = _unary("sin", "The sine.")
sinh = _unary("sinh", "The hyperbolic sine.")
softplus = _unary("softplus", "log(1 + exp(x)), without overflow.")
sqrt = _unary("sqrt", "The square root.")
square = _unary("square", "x * x.")
tan = _unary("tan", "The tangent.")
tanh = _unary("tanh", "The hyperbolic tangent.")
trunc = _unary("trunc", "The nearest integer towards zero.")

add = _binary("add", "x1 + x2.")
atan2 = _binary("atan2", "The angle of the point (x2, x1).")
bitwise_and = _binary("bitwise_and", "x1 & x2.")
bitwise_left_shift = _binary("bitwise_left_shift", "x1 << x2.")
bitwise_or = _binary("bitwise_or", "x1 | x2.")
bitwise_right_shift = _binary("bitwise_right_shift", "x1 >> x2.")
bitwise_xor = _binary("bitwise_xor", "x1 ^ x2.")
copysign = _binary("copysign", "x1 with the sign of x2.")
equal = _binary("equal", "x1 == x2.")
floor_divide = _binary("floor_divide", "x1 // x2. An integer divided by zero gives 0.")
fmod = _binary("fmod", "The remainder of x1 / x2, with the sign of x1.")
greater = _binary("greater", "x1 > x2.")
greater_equal = _binary("greater_equal", "x1 >= x2.")
hypot = _binary("hypot", "sqrt(x1**2 + x2**2), without overflow.")
less = _binary("less", "x1 < x2.")
less_equal = _binary("less_equal", "x1 <= x2.")
logaddexp = _binary("logaddexp", "log(exp(x1) + exp(x2)), without overflow.")
logical_and = _binary("logical_and", "Whether both are nonzero.")
logical_or = _binary("logical_or", "Whether either is nonzero.")
logical_xor = _binary("logical_xor", "Whether just one is nonzero.")
maximum = _binary("maximum", "The greater of the two; NaN if either is.")
minimum = _binary("minimum", "The lesser of the two; NaN if either is.")
nextafter = _binary("nextafter", "The float next to x1 in the direction of x2.")
not_equal = _binary("not_equal", "x1 != x2.")
pow = _binary("pow", "x1 ** x2.")
remainder = _binary("remainder", "x1 % x2, with the sign of x2.")
subtract = _binary("subtract", "x1 - x2.")


def _scaled(name: str, formula: Callable[..., Term], doc: str) -> Scaled:
    plain = binary_function(name)

    def function(
        x1: TensorLike, x2: TensorLike, /, *, alpha: Scalar | None = None, out: Tensor | None = None
    ) -> Tensor:
        if alpha is not None:
            return fused(formula, x1, x2, alpha, out=out)
        return plain(x1, x2) if out is None else single(name, out, x1, x2)

    return named(function, name, doc)


multiply = _scaled(
    "multiply", lambda a, b, alpha: a * b * alpha, "x1 * x2, times `alpha` if given."
)
divide = _scaled(
    "divide",
    lambda a, b, alpha: a / b * alpha,
    "x1 / x2, times `alpha` if given. Integers give float64.",
)
trunc_divide = _scaled(
    "trunc_divide",
    lambda a, b, alpha: a.trunc_divide(b) * alpha,
    "x1 / x2 rounded towards zero, as C divides integers, times `alpha` if given.",
)


def _chosen(name: str, argument: str, value: Any, ops: dict[str, str]) -> str:
    if value not in ops:
        raise InputError(f"{name}: {argument} must be one of {list(ops)}, not {value!r}")
    return ops[value]


def round(
    x: TensorLike,
    /,
    decimals: int = 0,
    *,
    ties: Literal["even", "away"] = "even",
    out: Tensor | None = None,
) -> Tensor:
    """The nearest number of so many decimals. Halves go to the even one, or `away` from zero."""
    name = _chosen("round", "ties", ties, {"even": "round", "away": "round_away"})
    if integer("round", decimals) == 0:
        return single(name, out, x)
    x, scale = as_tensor(x), 10.0 ** min(max(decimals, -decimals), 308)
    if decimals > 0 and x.dtype.kind in "biu":
        return single(name, out, x)
    too_narrow = x.dtype.kind == "f" and (x.itemsize == 2 or scale > 1e38)
    wide = asarray(x, float64) if too_narrow else x
    scaled = wide * scale if decimals > 0 else wide / scale
    rounded = apply(name, scaled) / scale if decimals > 0 else apply(name, scaled) * scale
    # What overflows on the way has no digits to lose.
    rounded = asarray(apply("where", apply("isfinite", scaled), rounded, wide), x.dtype)
    return rounded if out is None else single("positive", out, rounded)


def sign(x: TensorLike, /, *, nan: Scalar | None = None, out: Tensor | None = None) -> Tensor:
    """-1, 0 or 1; for a complex number, x / abs(x). NaN stays, unless `nan` replaces it."""
    if nan is None:
        return single("sign", out, x)
    return fused(lambda x, nan: x.isnan().where(nan, x.sign()), x, nan, out=out)


def _bound_for(x: TensorLike, bound: Operand) -> Operand:
    """A Python integer bound, moved within the range of an integer tensor."""
    if not (type(bound) is int and isinstance(x, Tensor) and x.dtype.kind in "iu"):
        return bound
    values = integer_range(x.dtype)
    return min(max(bound, values[0]), values[-1])


def clip(
    x: TensorLike, /, min: Operand = None, max: Operand = None, *, out: Tensor | None = None
) -> Tensor:
    """x limited to the bounds that are given. Where they cross, `max` wins."""
    return single("clip", out, x, _bound_for(x, min), _bound_for(x, max))


@overload
def where(condition: TensorLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(
    condition: TensorLike, x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None
) -> Tensor: ...
def where(
    condition: TensorLike, x1: Operand = None, x2: Operand = None, /, *, out: Tensor | None = None
) -> Tensor | tuple[Tensor, ...]:
    """x1 where the condition is nonzero, else x2. With the condition alone, it is `nonzero`."""
    if x1 is not None and x2 is not None:
        return single("where", out, condition, x1, x2)
    if x1 is not None or x2 is not None or out is not None:
        raise InputError("where: give both x1 and x2, or the condition alone")
    return nonzero(condition)


def lgamma(x: TensorLike, /) -> Tensor:
    """The logarithm of the absolute value of the gamma function."""
    return apply("log_gamma", x)


def digamma(x: TensorLike, /) -> Tensor:
    """The derivative of `lgamma`."""
    return apply("log_gamma", x, derivative=1)


def gelu(
    x: TensorLike, /, *, approximate: Literal["none", "tanh"] = "none", out: Tensor | None = None
) -> Tensor:
    """x times the normal distribution function of x, or its approximation by `tanh`."""
    ops = {"none": "gelu", "tanh": "gelu_tanh"}
    return single(_chosen("gelu", "approximate", approximate, ops), out, x)


def leaky_relu(x: TensorLike, /, alpha: TensorLike = 0.01, *, out: Tensor | None = None) -> Tensor:
    """alpha * x where x < 0, else x."""
    return single("leaky_relu", out, x, alpha)


def elu(x: TensorLike, /, alpha: TensorLike = 1.0, *, out: Tensor | None = None) -> Tensor:
    """x where x > 0, else alpha * (exp(x) - 1)."""
    return single("elu", out, x, alpha)


def hard_sigmoid(
    x: TensorLike, /, alpha: TensorLike = 0.2, beta: TensorLike = 0.5, *, out: Tensor | None = None
) -> Tensor:
    """alpha * x + beta, limited to [0, 1]."""
    return single("hard_sigmoid", out, x, alpha, beta)
