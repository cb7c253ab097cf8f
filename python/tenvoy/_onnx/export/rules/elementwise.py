"""Arithmetic, comparisons and activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ...._autograd.rules import COMPOSITES
from ...._autograd.rules.table import where
from ...._core.dispatch import apply
from ...._core.sizes import Size, at_example
from ...._core.tensor import Tensor
from ...._hosts.dtypes import bool_, int64
from ..site import Family, Site
from .shapes import broadcast, like_first, op_types

family = Family()
_EACH_ELEMENT: dict[str, Any] = {"shape": broadcast, "keeps_order": True}

_ARITHMETIC = op_types(
    "abs acos acosh add asin asinh atan atanh ceil cos cosh erf exp floor log pow reciprocal relu "
    "round sigmoid sign sin sinh softplus sqrt tan tanh negative:Neg subtract:Sub "
    "multiply:Mul divide:Div trunc_divide:Div maximum:Max minimum:Min hard_swish:HardSwish "
    "logical_and:And logical_or:Or logical_xor:Xor logical_not:Not bitwise_and:BitwiseAnd "
    "bitwise_or:BitwiseOr bitwise_xor:BitwiseXor bitwise_invert:BitwiseNot"
)
_ON_BOOLS = op_types("BitwiseAnd:And BitwiseOr:Or BitwiseXor:Xor BitwiseNot:Not Mul:And Add:Or")
_COMPARISONS = op_types(
    "equal less greater less_equal:LessOrEqual greater_equal:GreaterOrEqual isnan:IsNaN isinf:IsInf"
)


@family.writes(*_ARITHMETIC, **_EACH_ELEMENT)
def _arithmetic(site: Site) -> str:
    op_type = _ARITHMETIC[site.op]
    op_type = _ON_BOOLS.get(op_type, op_type) if site.dtype is bool_ else op_type
    return site.node(op_type, *site.inputs(site.dtype))


@family.writes(*_COMPARISONS, **_EACH_ELEMENT)
def _comparison(site: Site) -> str:
    engine = site.writer.engine

    def sample(index: int) -> Any:
        """An operand that promotes as this one does."""
        if dtype := site.dtype_of(index):
            return apply("full", on=engine, shape=[0], value=0, dtype=dtype)
        return at_example(site.constants[index])

    common = apply("maximum", sample(0), sample(len(site.constants) - 1), on=engine).dtype
    # A size may outgrow the narrow integers that it is compared with.
    is_narrow = common.kind in "iu" and Size in map(type, site.constants)
    return site.node(_COMPARISONS[site.op], *site.inputs(int64 if is_narrow else common))


@family.writes("remainder", "fmod", **_EACH_ELEMENT)
def _remainder(site: Site) -> str:
    a, b = site.inputs(site.dtype)
    if site.op == "fmod" or site.dtype.kind != "f":
        return site.node("Mod", a, b, fmod=int(site.op == "fmod"))
    rest, zero = site.node("Mod", a, b, fmod=1), site.writer.number(0, site.dtype)
    opposed = site.node("Less", site.node("Mul", rest, site.node("Sign", b)), zero)
    return site.node("Where", opposed, site.node("Add", rest, b), rest)


@family.writes("where", **_EACH_ELEMENT)
def _where(site: Site) -> str:
    # Some runtimes have no Where for booleans.
    dtype = int64 if site.dtype is bool_ else site.dtype
    chosen = site.node("Where", site.input(0, bool_), site.input(1, dtype), site.input(2, dtype))
    return chosen if dtype is site.dtype else site.writer.cast(chosen, site.dtype)


@family.writes("clip", **_EACH_ELEMENT)
def _clip(site: Site) -> str:
    x, low, high = (site.input(index, site.dtype) for index in range(3))
    if not any(site.shapes()[1:]):
        return site.node("Clip", x, low, high)
    x = site.node("Max", x, low) if low else x
    return site.node("Min", x, high) if high else x


@family.writes("leaky_relu", "elu", **_EACH_ELEMENT)
def _sloped(site: Site) -> str:
    op_type = "Elu" if site.op == "elu" else "LeakyRelu"
    return site.node(op_type, site.input(0, site.dtype), alpha=float(site.constants[1]))


@family.writes("identity", "copy", "cast", "cast_like", shape=like_first, keeps_order=True)
def _cast(site: Site) -> str:
    site.attr("dtype")
    return site.input(0, site.dtype)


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
    if rest.dtype.kind == "f":
        return apply("round", (a - rest) / b)
    return apply("trunc_divide", a - rest, b)


def _trunc_divide(a: Any, b: Any) -> Tensor | None:
    """ONNX's Div truncates only integers."""
    return _trunc(a / b) if (a - b).dtype.kind == "f" else None


def _atan2(a: Any, b: Any) -> Tensor:
    angle = apply("atan", a / b)
    turned = where(apply("less", a, 0, on=angle._engine), angle - math.pi, angle + math.pi)
    angle = where(apply("less", b, 0, on=angle._engine), turned, angle)
    return where(apply("logical_and", a == 0, b == 0, on=angle._engine), 0, angle)


def _varies(alpha: Any) -> bool:
    """ONNX takes a slope only as an attribute."""
    return isinstance(alpha, Tensor) or type(alpha) is Size


_FORMULAS: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x,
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
    "leaky_relu": lambda x, alpha: where(x > 0, x, x * alpha) if _varies(alpha) else None,
    "elu": lambda x, alpha: where(x > 0, x, apply("expm1", x) * alpha) if _varies(alpha) else None,
    "hard_sigmoid": lambda x, alpha, beta: apply("clip", x * alpha + beta, 0, 1),
    "not_equal": lambda a, b: apply("logical_not", apply("equal", a, b)),
    "isfinite": lambda x: abs(x) < math.inf,
    "floor_divide": _floor_divide,
    "trunc_divide": _trunc_divide,
    "hypot": lambda a, b: apply("sqrt", a * a + b * b),
    "logaddexp": lambda a, b: apply("maximum", a, b) + apply("softplus", -abs(a - b)),
    "atan2": _atan2,
}


@family.decomposes(*_FORMULAS)
def _formula(name: str, *inputs: Any) -> Any:
    return _FORMULAS[name](*inputs)


family.decompositions["elementwise"] = COMPOSITES["elementwise"]
