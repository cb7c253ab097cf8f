"""Arithmetic, reductions and movement as ONNX nodes."""

from __future__ import annotations

from typing import Any

from ..._autograd.rules.table import axes_of, listed
from ..._core.dispatch import apply
from ..._hosts.dtypes import bool_, float64, int64
from ..._hosts.errors import UnsupportedError
from .site import OPSET, Site, writes
from .sizes import Size, Varying


def _table(text: str) -> dict[str, str]:
    """`name:OpType`, or a name alone if the op type is that name capitalised."""
    pairs = (entry.partition(":") for entry in text.split())
    return {name: op_type or name.capitalize() for name, _, op_type in pairs}


_ARITHMETIC = _table(
    "abs acos acosh add asin asinh atan atanh ceil cos cosh erf exp floor log pow reciprocal relu "
    "round sigmoid sign sin sinh softplus sqrt tan tanh identity negative:Neg subtract:Sub "
    "multiply:Mul divide:Div trunc_divide:Div maximum:Max minimum:Min hard_swish:HardSwish "
    "logical_and:And logical_or:Or logical_xor:Xor logical_not:Not bitwise_and:BitwiseAnd "
    "bitwise_or:BitwiseOr bitwise_xor:BitwiseXor bitwise_invert:BitwiseNot"
)
_ON_BOOLS = _table("BitwiseAnd:And BitwiseOr:Or BitwiseXor:Xor BitwiseNot:Not Mul:And Add:Or")
_COMPARISONS = _table(
    "equal less greater less_equal:LessOrEqual greater_equal:GreaterOrEqual isnan:IsNaN isinf:IsInf"
)
_REDUCTIONS = _table(
    "sum prod mean max min sum_square:SumSquare log_sum:LogSum logsumexp:LogSumExp"
)


@writes(*_ARITHMETIC)
def _arithmetic(site: Site) -> str:
    op_type = _ARITHMETIC[site.op]
    return site.node(
        _ON_BOOLS.get(op_type, op_type) if site.dtype is bool_ else op_type,
        *site.inputs(site.dtype),
    )


@writes(*_COMPARISONS)
def _comparison(site: Site) -> str:
    engine = site.writer.engine

    def sample(index: int) -> Any:
        """An operand that promotes as this one does."""
        held = site.constants[index]
        if dtype := site.dtype_of(index):
            return apply("full", on=engine, shape=[0], value=0, dtype=dtype)
        if isinstance(held, int | float):
            return held
        return 0.0 if isinstance(held, Size) and isinstance(held.factor, float) else 0

    common = apply("maximum", sample(0), sample(len(site.constants) - 1), on=engine).dtype
    return site.node(_COMPARISONS[site.op], *site.inputs(common))


@writes("remainder", "fmod")
def _remainder(site: Site) -> str:
    a, b = site.inputs(site.dtype)
    if site.op == "fmod" or site.dtype.kind != "f":
        return site.node("Mod", a, b, fmod=int(site.op == "fmod"))
    rest = site.node("Mod", a, b, fmod=1)
    opposed = site.node(
        "Less", site.node("Mul", rest, site.node("Sign", b)), site.writer.number(0, site.dtype)
    )
    return site.node("Where", opposed, site.node("Add", rest, b), rest)


@writes("where")
def _where(site: Site) -> str:
    # Some runtimes have no Where for booleans.
    dtype = int64 if site.dtype is bool_ else site.dtype
    chosen = site.node("Where", site.input(0, bool_), site.input(1, dtype), site.input(2, dtype))
    return chosen if dtype is site.dtype else site.writer.cast(chosen, site.dtype)


@writes("clip")
def _clip(site: Site) -> str:
    x, low, high = (site.input(index, site.dtype) for index in range(3))
    if not any(site.shape(index) for index in range(1, len(site.constants))):
        return site.node("Clip", x, low, high)
    x = site.node("Max", x, low) if low else x
    return site.node("Min", x, high) if high else x


@writes("leaky_relu", "elu")
def _sloped(site: Site) -> str:
    return site.node(
        "Elu" if site.op == "elu" else "LeakyRelu",
        site.input(0, site.dtype),
        alpha=float(site.constants[1]),
    )


@writes("cast", "cast_like")
def _cast(site: Site) -> str:
    site.attr("dtype")
    return site.input(0, site.dtype)


@writes(*_REDUCTIONS)
def _reduce(site: Site) -> str:
    site.attr("dtype")
    axes = site.vector(axes_of(site.fixed("axes"), len(site.shape())))
    keep = int(site.fixed("keepdims", False))
    return site.node(
        "Reduce" + _REDUCTIONS[site.op],
        site.input(0, site.dtype),
        axes,
        keepdims=keep,
        noop_with_empty_axes=1,
    )


@writes("argmax", "argmin")
def _position(site: Site) -> str:
    x, axis = site.input(), site.fixed("axis")
    keep, last = int(site.fixed("keepdims", False)), int(site.fixed("last", False))
    op_type = "ArgMax" if site.op == "argmax" else "ArgMin"
    if axis is not None:
        return site.node(op_type, x, axis=axis, keepdims=keep, select_last_index=last)
    found = site.node(op_type, site.node("Reshape", x, site.vector([-1])), select_last_index=last)
    return site.node("Reshape", found, site.vector([1] * len(site.shape()) * keep))


@writes("cumsum")
def _cumsum(site: Site) -> str:
    site.attr("dtype")
    flags = {name: int(site.fixed(name, False)) for name in ("exclusive", "reverse")}
    return site.node(
        "CumSum",
        site.input(0, site.dtype),
        site.writer.number(site.fixed("axis", 0), int64),
        **flags,
    )


@writes("softmax", "log_softmax")
def _softmax(site: Site) -> str:
    return site.node(
        "Softmax" if site.op == "softmax" else "LogSoftmax",
        site.input(0, site.dtype),
        axis=site.fixed("axis", -1),
    )


@writes("layer_norm")
def _layer_norm(site: Site) -> str:
    axis = axes_of(site.fixed("axes", -1), len(site.shape()))[0]
    return site.node(
        "LayerNormalization",
        *site.inputs(site.dtype),
        axis=axis,
        epsilon=float(site.fixed("epsilon", 1e-5)),
    )


@writes("reshape")
def _reshape(site: Site) -> str:
    shape, keeps = listed(site.attr("shape")), site.fixed("zero_keeps", False)
    varying = [size for size in shape if isinstance(size, Size | Varying)]
    if len(varying) == 1 and -1 not in shape and 0 not in shape:
        shape = [-1 if size is varying[0] else size for size in shape]
    return site.node(
        "Reshape",
        site.input(),
        site.vector(shape),
        allowzero=1 if 0 in shape and not keeps else None,
    )


@writes("squeeze", "unsqueeze", "tile", "broadcast_to")
def _with_list(site: Site) -> str:
    op_type, name = {"tile": ("Tile", "repeats"), "broadcast_to": ("Expand", "shape")}.get(
        site.op, (site.op.capitalize(), "axes")
    )
    numbers = site.attr(name)
    return site.input() if numbers == [] else site.node(op_type, site.input(), site.vector(numbers))


@writes("permute")
def _permute(site: Site) -> str:
    rank = len(site.shape())
    order = [axis % rank for axis in site.fixed("axes", list(range(rank))[::-1])]
    result = site.node("Transpose", site.input(), perm=order) if order else site.input()
    if order == [1, 0]:
        site.writer.transposes[result] = site.input()
    return result


@writes("slice")
def _slice(site: Site) -> str:
    return site.node(
        "Slice",
        site.input(),
        *[site.vector(site.attr(name)) for name in ("starts", "ends", "axes", "steps")],
    )


@writes("concat")
def _concat(site: Site) -> str:
    return site.node("Concat", *site.inputs(site.dtype), axis=site.fixed("axis", 0))


@writes("split")
def _split(site: Site) -> list[str]:
    sizes, count = site.vector(site.attr("sizes")), site.fixed("count")
    return site.writer.nodes_with(
        len(site.step.outputs),
        "Split",
        site.input(),
        sizes,
        axis=site.fixed("axis", 0),
        num_outputs=count,
    )


@writes("pad")
def _pad(site: Site) -> str:
    mode = site.fixed("mode", "constant")
    if mode not in ("constant", "reflect", "edge"):
        raise UnsupportedError(f"export: opset {OPSET} of ONNX has no {mode} padding")
    value = site.writer.number(site.attr("value", 0), site.dtype)
    return site.node(
        "Pad",
        site.input(),
        site.vector(site.attr("pads")),
        site.input(1, site.dtype) or value,
        site.vector(site.attr("axes")),
        mode=mode,
    )


@writes("trilu")
def _trilu(site: Site) -> str:
    return site.node(
        "Trilu",
        site.input(),
        site.writer.number(site.attr("k", 0), int64),
        upper=int(site.fixed("upper", True)),
    )


@writes("gather", "gather_elements")
def _gather(site: Site) -> str:
    return site.node(
        "Gather" if site.op == "gather" else "GatherElements",
        site.input(),
        site.input(1, int64),
        axis=site.fixed("axis", 0),
    )


@writes("gather_nd")
def _gather_nd(site: Site) -> str:
    return site.node(
        "GatherND", site.input(), site.input(1, int64), batch_dims=site.fixed("batch_dims", 0)
    )


@writes("scatter_elements", "scatter_nd")
def _scatter(site: Site) -> str:
    inputs = site.input(), site.input(1, int64), site.input(2, site.dtype)
    reduction = site.fixed("reduction", "none")
    if site.op == "scatter_nd":
        return site.node("ScatterND", *inputs, reduction=reduction)
    return site.node("ScatterElements", *inputs, axis=site.fixed("axis", 0), reduction=reduction)


@writes("top_k")
def _top_k(site: Site) -> list[str]:
    options = {"axis": site.fixed("axis", -1), "largest": int(site.fixed("largest", True))}
    return site.writer.nodes_with(2, "TopK", site.input(), site.vector(site.attr("k")), **options)


@writes("full")
def _full(site: Site) -> str:
    site.attr("dtype")
    return site.node(
        "Expand",
        site.writer.number(site.attr("value"), site.dtype),
        site.vector(site.attr("shape")),
    )


@writes("arange")
def _arange(site: Site) -> str:
    site.attr("dtype")
    dtype = float64 if site.dtype.kind == "f" else int64
    bounds = [
        site.writer.number(site.attr(name, default), dtype)
        for name, default in (("start", 0), ("stop", 0), ("step", 1))
    ]
    return site.writer.cast(site.node("Range", *bounds), site.dtype)


@writes("eye")
def _eye(site: Site) -> str:
    site.attr("dtype")
    blank = site.node("ConstantOfShape", site.vector(site.attr("shape")))
    return site.writer.cast(site.node("EyeLike", blank, k=site.fixed("k", 0)), site.dtype)


@writes("linspace")
def _linspace(site: Site) -> str:
    site.attr("dtype")
    start, stop, count = (
        site.writer.number(site.attr(name), float64) for name in ("start", "stop", "count")
    )
    zero, one = (site.writer.number(n, float64) for n in (0, 1))
    gaps = site.node("Sub", count, one) if site.fixed("endpoint", True) else count
    shares = site.node("Div", site.node("Range", zero, count, one), site.node("Max", gaps, one))
    points = site.node("Add", site.node("Mul", shares, site.node("Sub", stop, start)), start)
    return site.writer.cast(points, site.dtype)
