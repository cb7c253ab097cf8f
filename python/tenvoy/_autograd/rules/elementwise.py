"""Gradients of elementwise ops. `g` is the incoming gradient and `y` the op's result."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ..._core.dispatch import apply
from ..._core.fusion import one_pass
from ..._core.tensor import Tensor
from .table import Call, Family, Parts, conj, where, zeros

family = Family()


def _flat(g: Any, y: Any, *inputs: Any) -> Tensor:
    return zeros(g, ())


def _same(g: Any, y: Any, *inputs: Any) -> Any:
    return g


def _gelu_tanh(g: Any, y: Any, x: Any) -> Any:
    scale, square = 2 * math.sqrt(2 / math.pi), x * x
    gate = (x * (square * (0.044715 * scale) + scale)).sigmoid()
    return g * gate * (1 + (1 - gate) * x * (square * (3 * 0.044715 * scale) + scale))


def _silu(g: Any, y: Any, x: Any) -> Any:
    gate = x.sigmoid()
    return g * gate * (1 + x * (1 - gate))


def _pow_base(g: Any, y: Any, a: Any, b: Any) -> Any:
    if not isinstance(b, Tensor):
        return zeros(g, ()) if b == 0 else g * b * (a if b == 2 else apply("pow", a, b - 1))
    # The slope of `a ** 0` is zero even where `1 / a` is not finite. Elsewhere the formula is left
    # whole, since its own derivative by `b` is not zero.
    singular = (b == 0) & ~apply("isfinite", apply("reciprocal", apply("cast_like", a, y)))
    return g * b * apply("pow", a, where(singular, 0, b - 1))


def _pow_exponent(g: Any, y: Any, a: Any, b: Any) -> Any:
    # A power of zero stays the same while its exponent is not negative.
    flat = (a == 0) & (apply("real", b) >= 0)
    return g * y * apply("log", where(flat, 1, apply("cast_like", a, y)))


def _log_share(g: Any, own: Any, other: Any) -> Any:
    """The part of `logaddexp`'s gradient that goes to `own`. Equal infinities share it."""
    return g * (own.equal(other) & own.isinf()).where(0, own - other).sigmoid()


def _winner(g: Any, wins: Any, a: Any, b: Any) -> Any:
    """A tie shares the gradient."""
    return a.equal(b).where(g * 0.5, wins.where(g, 0))


def _nonzero(size: Any) -> Any:
    """For a divisor that is zero only at the origin, where the gradient is then zero."""
    return size.equal(0).where(1, size)


def _sloped(g: Any, y: Any) -> Any:
    return ((y > 0) & (y < 1)).where(g, 0)


# One function of (g, y, inputs...) for each input. Each is right for complex numbers as it stands
# or is used only on real ones.
_FORMULAS: dict[str, Sequence[Any]] = {
    "positive": [_same],
    "negative": [lambda g, y, x: -g],
    "square": [lambda g, y, x: g * x * 2],
    "reciprocal": [lambda g, y, x: -g * y * y],
    "sqrt": [lambda g, y, x: g * 0.5 / y],
    "rsqrt": [lambda g, y, x: g * -0.5 * y * y * y],
    "exp": [lambda g, y, x: g * y],
    "expm1": [lambda g, y, x: g * x.exp()],
    "log": [lambda g, y, x: g / x],
    "log1p": [lambda g, y, x: g / (x + 1)],
    "log2": [lambda g, y, x: g / (x * math.log(2))],
    "log10": [lambda g, y, x: g / (x * math.log(10))],
    "sin": [lambda g, y, x: g * x.cos()],
    "cos": [lambda g, y, x: -g * x.sin()],
    "tan": [lambda g, y, x: g * (1 + y * y)],
    "asin": [lambda g, y, x: g / (1 - x * x).sqrt()],
    "acos": [lambda g, y, x: -g / (1 - x * x).sqrt()],
    "atan": [lambda g, y, x: g / (1 + x * x)],
    "sinh": [lambda g, y, x: g * x.cosh()],
    "cosh": [lambda g, y, x: g * x.sinh()],
    "tanh": [lambda g, y, x: g * (1 - y * y)],
    "asinh": [lambda g, y, x: g / y.cosh()],
    "acosh": [lambda g, y, x: g / y.sinh()],
    "atanh": [lambda g, y, x: g / (1 - x * x)],
    "erf": [lambda g, y, x: g * (-x * x).exp() * (2 / math.sqrt(math.pi))],
    "sigmoid": [lambda g, y, x: g * y * (1 - y)],
    "relu": [lambda g, y, x: (y > 0).where(g, 0)],
    "gelu": [lambda g, y, x: g * x.gelu_slope()],
    "gelu_slope": [
        lambda g, y, x: g * (x * x * -0.5).exp() * (2 - x * x) * (1 / math.sqrt(2 * math.pi))
    ],
    "gelu_tanh": [_gelu_tanh],
    "silu": [_silu],
    "softplus": [lambda g, y, x: g * x.sigmoid()],
    "hard_swish": [lambda g, y, x: (x >= 3).where(g, (x > -3).where(g * (x / 3 + 0.5), 0))],
    "leaky_relu": [
        lambda g, y, x, alpha: (x > 0).where(g, g * alpha),
        lambda g, y, x, alpha: (x > 0).where(0, g * x),
    ],
    "elu": [
        lambda g, y, x, alpha: (x > 0).where(g, g * (y + alpha)),
        lambda g, y, x, alpha: (x > 0).where(0, g * x.expm1()),
    ],
    "hard_sigmoid": [
        lambda g, y, x, alpha, beta: _sloped(g, y) * alpha,
        lambda g, y, x, alpha, beta: _sloped(g, y) * x,
        lambda g, y, x, alpha, beta: _sloped(g, y),
    ],
    "subtract": [_same, lambda g, y, a, b: -g],
    "multiply": [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a],
    "divide": [lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (a / b) / b],
    "remainder": [_same, lambda g, y, a, b: -g * a.floor_divide(b)],
    "fmod": [_same, lambda g, y, a, b: -g * (a / b).trunc()],
    "maximum": [
        lambda g, y, a, b: _winner(g, a > b, a, b),
        lambda g, y, a, b: _winner(g, b > a, a, b),
    ],
    "minimum": [
        lambda g, y, a, b: _winner(g, a < b, a, b),
        lambda g, y, a, b: _winner(g, b < a, a, b),
    ],
    "atan2": [
        lambda g, y, a, b: g * b / _nonzero(a * a + b * b),
        lambda g, y, a, b: -g * a / _nonzero(a * a + b * b),
    ],
    "hypot": [lambda g, y, a, b: g * a / _nonzero(y), lambda g, y, a, b: g * b / _nonzero(y)],
    "logaddexp": [
        lambda g, y, a, b: _log_share(g, a, b),
        lambda g, y, a, b: _log_share(g, b, a),
    ],
    "copysign": [lambda g, y, a, b: g * a.sign() * y.sign(), _flat],
    "nextafter": [_same, _flat],
    "where": [None, lambda g, y, c, a, b: c.where(g, 0), lambda g, y, c, a, b: c.where(0, g)],
    "floor_divide": [_flat, _flat],
    "trunc_divide": [_flat, _flat],
    **{name: [_flat] for name in ("floor", "ceil", "trunc", "round", "round_away")},
}
_PARTIALS = {
    name: [f if f in (None, _flat, _same) else one_pass(f) for f in formulas]
    for name, formulas in _FORMULAS.items()
}
_PARTIALS |= {"quotient": _PARTIALS["divide"], "pow": [_pow_base, _pow_exponent]}


def _holomorphic(g: Tensor, call: Call) -> Parts:
    """A complex gradient is `g` times the conjugate of the derivative, as in PyTorch."""
    partials = _PARTIALS[call.name]
    if g.dtype.kind != "c":
        return [f and functools.partial(f, g, call.outputs[0], *call.inputs) for f in partials]

    def part(partial: Callable[..., Tensor]) -> Any:
        return conj(partial(conj(g), call.outputs[0], *call.inputs))

    return [partial and functools.partial(part, partial) for partial in partials]


family.rules.update(dict.fromkeys(_PARTIALS, _holomorphic))


@family.rule("add")
def _add(g: Tensor, call: Call) -> Parts:
    return [g, g]


_within = one_pass(lambda g, x, low, high: ((x >= low) & (x <= high)).where(g, 0))
_raised = one_pass(lambda g, x, low, high: ((x < low) & (low < high)).where(g, 0))
_lowered = one_pass(lambda g, x, low, high: ((x > high) | (high < low)).where(g, 0))


@family.rule("clip")
def _clip(g: Tensor, call: Call) -> Parts:
    """An element on a bound keeps the gradient, and bounds that cross give it to the upper one."""
    x, low, high = call.padded(3)
    bounds = -math.inf if low is None else low, math.inf if high is None else high
    return [functools.partial(part, g, x, *bounds) for part in (_within, _raised, _lowered)]


@family.rule("abs")
def _abs(g: Tensor, call: Call) -> Parts:
    return [g * apply("sign", call.inputs[0])]


@family.rule("sign")
def _sign(g: Tensor, call: Call) -> Parts:
    x, y = call.inputs[0], call.outputs[0]
    if x.dtype.kind != "c":
        return [zeros(g, ())]
    return [where(x == 0, 0, y * 1j * apply("imag", g * conj(y)) / apply("abs", x))]


@family.rule("cast", "cast_like", "real")
def _cast(g: Tensor, call: Call) -> Parts:
    return [g]


@family.rule("log_gamma")
def _log_gamma(g: Tensor, call: Call) -> Parts:
    return [g * apply("log_gamma", call.inputs[0], derivative=call.get("derivative", 0) + 1)]


@family.rule("imag")
def _imag(g: Tensor, call: Call) -> Parts:
    return [apply("complex", zeros(g, ()), g)]


@family.rule("conj")
def _conj(g: Tensor, call: Call) -> Parts:
    return [conj(g)]


@family.rule("complex")
def _complex(g: Tensor, call: Call) -> Parts:
    return [lambda: apply("real", g), lambda: apply("imag", g)]


@family.composite("elementwise")
def _program(name: str, *operands: Any, steps: Sequence[Any], into: bool = False) -> list[Tensor]:
    engine = next((value._engine for value in operands if isinstance(value, Tensor)), None)
    values = list(operands)
    for name, indices in steps:
        values.append(apply(name, *[values[index] for index in indices], on=engine))
    return values[-1:]
