"""Each primitive op as ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType
from typing import Any

from .._autograd.rules.table import axes_of, listed
from .._dispatch import apply
from .._dtypes import DType, as_dtype, bool_, float32, int64
from .._errors import UnsupportedError
from .._tensor import Tensor
from .._tracing.program import Step
from .sizes import Recorded, Size, Varying
from .writer import Writer

OPSET, IR_VERSION = 18, 8


class Site:
    """One step being written."""

    def __init__(
        self, writer: Writer, recorded: Recorded, step: Step, constants: list[Any]
    ) -> None:
        self.writer, self.step, self.constants = writer, step, constants
        self.op, self.node, self.vector = step.op, writer.node, writer.vector
        self.layouts = recorded.layouts
        self.dtype = self.layouts[step.outputs[0]][0]
        self._unread = {name for name, value in step.attrs.items() if value is not None}

    def attr(self, name: str, default: Any = None) -> Any:
        """An attribute, which may hold sizes that are known only when the model runs."""
        self._unread.discard(name)
        value = self.step.attrs.get(name)
        return default if value is None else value

    def fixed(self, name: str, default: Any = None) -> Any:
        value = self.attr(name, default)
        if any(isinstance(item, Size | Varying) for item in listed(value)):
            raise UnsupportedError(f"export: {name} of {self.op} depends on a dynamic axis")
        return value

    def dtype_of(self, index: int) -> DType | None:
        """None for a Python number or an absent input."""
        layout = self.layouts.get(self.step.inputs[index]) if index < len(self.constants) else None
        return layout[0] if layout else None

    def shape(self, index: int = 0) -> tuple[int, ...]:
        return self.layouts.get(self.step.inputs[index], (None, ()))[1]

    def input(self, index: int = 0, dtype: DType | None = None) -> str:
        held: Any = self.constants[index] if index < len(self.constants) else None
        if held is None:
            return ""
        if not isinstance(held, Tensor | EllipsisType):
            return self.writer.number(held, dtype or self.dtype)
        names, value = self.writer.names, self.step.inputs[index]
        if value not in names and isinstance(held, Tensor):
            names[value] = self.writer.constant(held)
        return (
            names[value]
            if dtype in (None, self.dtype_of(index))
            else self.writer.cast(names[value], dtype)
        )

    def inputs(self, dtype: DType | None = None) -> list[str]:
        return [self.input(index, dtype) for index in range(len(self.constants))]

    def write(self) -> None:
        if self.op not in WRITERS:
            raise UnsupportedError(f"export: ONNX has no form of {self.op}")
        outputs = WRITERS[self.op](self)
        if self._unread:
            raise UnsupportedError(f"export: ONNX has no {sorted(self._unread)} for {self.op}")
        self.writer.names.update(zip(self.step.outputs, listed(outputs), strict=False))


WRITERS: dict[str, Callable[[Site], Any]] = {}


def _writes(*names: str) -> Callable[[Callable[[Site], Any]], None]:
    return lambda function: WRITERS.update(dict.fromkeys(names, function))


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


@_writes(*_ARITHMETIC)
def _arithmetic(site: Site) -> str:
    op_type = _ARITHMETIC[site.op]
    return site.node(
        _ON_BOOLS.get(op_type, op_type) if site.dtype is bool_ else op_type,
        *site.inputs(site.dtype),
    )


@_writes(*_COMPARISONS)
def _comparison(site: Site) -> str:
    engine = site.writer.engine
    samples = [
        apply("full", on=engine, shape=[0], value=0, dtype=dtype)
        if (dtype := site.dtype_of(index))
        else held
        if isinstance(held, int | float)
        else 0.0
        if isinstance(getattr(held, "factor", 0), float)
        else 0
        for index, held in enumerate(site.constants)
    ]
    return site.node(
        _COMPARISONS[site.op],
        *site.inputs(apply("maximum", samples[0], samples[-1], on=engine).dtype),
    )


@_writes("remainder", "fmod")
def _remainder(site: Site) -> str:
    a, b = site.inputs(site.dtype)
    if site.op == "fmod" or site.dtype.kind != "f":
        return site.node("Mod", a, b, fmod=int(site.op == "fmod"))
    rest = site.node("Mod", a, b, fmod=1)
    opposed = site.node(
        "Less", site.node("Mul", rest, site.node("Sign", b)), site.writer.number(0, site.dtype)
    )
    return site.node("Where", opposed, site.node("Add", rest, b), rest)


@_writes("where")
def _where(site: Site) -> str:
    # Some runtimes have no Where for booleans.
    dtype = int64 if site.dtype is bool_ else site.dtype
    chosen = site.node("Where", site.input(0, bool_), site.input(1, dtype), site.input(2, dtype))
    return chosen if dtype is site.dtype else site.writer.cast(chosen, site.dtype)


@_writes("clip")
def _clip(site: Site) -> str:
    x, low, high = (site.input(index, site.dtype) for index in range(3))
    if not any(site.shape(index) for index in range(1, len(site.constants))):
        return site.node("Clip", x, low, high)
    x = site.node("Max", x, low) if low else x
    return site.node("Min", x, high) if high else x


@_writes("leaky_relu", "elu")
def _sloped(site: Site) -> str:
    return site.node(
        "Elu" if site.op == "elu" else "LeakyRelu",
        site.input(0, site.dtype),
        alpha=float(site.constants[1]),
    )


@_writes("cast", "cast_like")
def _cast(site: Site) -> str:
    site.attr("dtype")
    return site.input(0, site.dtype)


@_writes(*_REDUCTIONS)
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


@_writes("argmax", "argmin")
def _position(site: Site) -> str:
    x, axis = site.input(), site.fixed("axis")
    keep, last = int(site.fixed("keepdims", False)), int(site.fixed("last", False))
    op_type = "ArgMax" if site.op == "argmax" else "ArgMin"
    if axis is not None:
        return site.node(op_type, x, axis=axis, keepdims=keep, select_last_index=last)
    found = site.node(op_type, site.node("Reshape", x, site.vector([-1])), select_last_index=last)
    return site.node("Reshape", found, site.vector([1] * len(site.shape()) * keep))


@_writes("cumsum")
def _cumsum(site: Site) -> str:
    site.attr("dtype")
    flags = {name: int(site.fixed(name, False)) for name in ("exclusive", "reverse")}
    return site.node(
        "CumSum",
        site.input(0, site.dtype),
        site.writer.number(site.fixed("axis", 0), int64),
        **flags,
    )


@_writes("softmax", "log_softmax")
def _softmax(site: Site) -> str:
    return site.node(
        "Softmax" if site.op == "softmax" else "LogSoftmax",
        site.input(0, site.dtype),
        axis=site.fixed("axis", -1),
    )


@_writes("layer_norm")
def _layer_norm(site: Site) -> str:
    axis = axes_of(site.fixed("axes", -1), len(site.shape()))[0]
    return site.node(
        "LayerNormalization",
        *site.inputs(site.dtype),
        axis=axis,
        epsilon=float(site.fixed("epsilon", 1e-5)),
    )


@_writes("reshape")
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


@_writes("squeeze", "unsqueeze", "tile", "broadcast_to")
def _with_list(site: Site) -> str:
    op_type, name = {"tile": ("Tile", "repeats"), "broadcast_to": ("Expand", "shape")}.get(
        site.op, (site.op.capitalize(), "axes")
    )
    numbers = site.attr(name)
    return site.input() if numbers == [] else site.node(op_type, site.input(), site.vector(numbers))


@_writes("permute")
def _permute(site: Site) -> str:
    rank = len(site.shape())
    order = [axis % rank for axis in site.fixed("axes", list(range(rank))[::-1])]
    result = site.node("Transpose", site.input(), perm=order) if order else site.input()
    if order == [1, 0]:
        site.writer.transposes[result] = site.input()
    return result


@_writes("slice")
def _slice(site: Site) -> str:
    return site.node(
        "Slice",
        site.input(),
        *[site.vector(site.attr(name)) for name in ("starts", "ends", "axes", "steps")],
    )


@_writes("concat")
def _concat(site: Site) -> str:
    return site.node("Concat", *site.inputs(site.dtype), axis=site.fixed("axis", 0))


@_writes("split")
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


@_writes("pad")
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


@_writes("trilu")
def _trilu(site: Site) -> str:
    return site.node(
        "Trilu",
        site.input(),
        site.writer.number(site.attr("k", 0), int64),
        upper=int(site.fixed("upper", True)),
    )


@_writes("gather", "gather_elements")
def _gather(site: Site) -> str:
    return site.node(
        "Gather" if site.op == "gather" else "GatherElements",
        site.input(),
        site.input(1, int64),
        axis=site.fixed("axis", 0),
    )


@_writes("gather_nd")
def _gather_nd(site: Site) -> str:
    return site.node(
        "GatherND", site.input(), site.input(1, int64), batch_dims=site.fixed("batch_dims", 0)
    )


@_writes("scatter_elements", "scatter_nd")
def _scatter(site: Site) -> str:
    inputs = site.input(), site.input(1, int64), site.input(2, site.dtype)
    reduction = site.fixed("reduction", "none")
    if site.op == "scatter_nd":
        return site.node("ScatterND", *inputs, reduction=reduction)
    return site.node("ScatterElements", *inputs, axis=site.fixed("axis", 0), reduction=reduction)


@_writes("top_k")
def _top_k(site: Site) -> list[str]:
    options = {"axis": site.fixed("axis", -1), "largest": int(site.fixed("largest", True))}
    return site.writer.nodes_with(2, "TopK", site.input(), site.vector(site.attr("k")), **options)


@_writes("full")
def _full(site: Site) -> str:
    site.attr("dtype")
    return site.node(
        "Expand",
        site.writer.number(site.attr("value"), site.dtype),
        site.vector(site.attr("shape")),
    )


@_writes("arange")
def _arange(site: Site) -> str:
    site.attr("dtype")
    dtype = as_dtype("float64") if site.dtype.kind == "f" else int64
    bounds = [
        site.writer.number(site.attr(name, default), dtype)
        for name, default in (("start", 0), ("stop", 0), ("step", 1))
    ]
    return site.writer.cast(site.node("Range", *bounds), site.dtype)


@_writes("einsum")
def _einsum(site: Site) -> str:
    return site.node("Einsum", *site.inputs(site.dtype), equation=site.fixed("equation"))


@_writes("matmul")
def _matmul(site: Site) -> str:
    a, b, bias = (site.input(index, site.dtype) for index in range(3))
    alpha, weight = site.attr("alpha", 1), site.writer.transposes.get(b)
    plain = alpha == 1 and site.dtype is float32 and len(site.shape()) == 2
    if weight and plain and (not bias or site.shape(2) == site.shape(1)[1:]):
        return site.node("Gemm", a, weight, bias, transB=1)
    product = site.node("MatMul", a, b)
    if alpha != 1:
        product = site.node("Mul", product, site.writer.number(alpha, site.dtype))
    result = site.node("Add", product, bias) if bias else product
    if weight and alpha == 1:
        site.writer.projections[result] = a, weight, bias
    return result


@_writes("recurrent")
def _recurrent(site: Site) -> list[str]:
    """As `nn` uses it: ONNX's ops take in the projection of the input too."""
    op_type = {"plain": "RNN", "gru_reset_after": "GRU", "lstm": "LSTM"}[site.fixed("cell")]
    (x, weight, bias), size = site.writer.projections[site.input()], site.shape(1)[0]
    site.attr("activation_args")

    def one_way(name: str) -> str:
        return name and site.node("Unsqueeze", name, site.vector([0]))

    if bias:
        own = [site.input(2)] if site.input(2) else []
        blank = site.vector([0] * (site.shape()[-1] - size * len(own)), site.dtype)
        bias = site.node("Concat", bias, blank, *own, axis=0)
    inputs = weight, site.writer.transposes[site.input(1)], bias, "", site.input(4), site.input(5)
    every, *last = site.writer.nodes_with(
        3 if op_type == "LSTM" else 2,
        op_type,
        x,
        *map(one_way, inputs),
        hidden_size=size,
        direction="reverse" if site.fixed("reverse") else "forward",
        activations=[name.capitalize() for name in site.fixed("activations")],
        linear_before_reset=1 if op_type == "GRU" else None,
    )
    return [
        site.node("Squeeze", name, site.vector([int(name is every)])) for name in (every, *last)
    ]


def _window(site: Site) -> dict[str, Any]:
    rank = len(site.shape()) - 2

    def each(name: str, count: int) -> list[int] | None:
        values = listed(site.fixed(name, []))
        return values * (count // len(values)) if values else None

    window: dict[str, Any] = {
        name: each(name, rank)
        for name in ("strides", "dilations", "kernel_shape", "output_padding", "output_shape")
    }
    if set(window["dilations"] or ()) == {1}:
        window["dilations"] = None
    pads, mode = each("pads", 2 * rank), site.fixed("auto_pad", "explicit")
    if mode == "same_upper" and site.op == "conv" and set(window["strides"] or [1]) == {1}:
        # Runtimes refuse automatic padding together with dilation.
        totals = [
            (taps - 1) * step
            for taps, step in zip(site.shape(1)[2:], window["dilations"] or [1] * rank, strict=True)
        ]
        pads, mode = (
            [total // 2 for total in totals] + [total - total // 2 for total in totals],
            "explicit",
        )
    return {**window, "pads": pads} if mode == "explicit" else {**window, "auto_pad": mode.upper()}


@_writes("conv", "conv_transpose")
def _conv(site: Site) -> str:
    return site.node(
        "Conv" if site.op == "conv" else "ConvTranspose",
        *site.inputs(site.dtype),
        group=site.fixed("groups", 1),
        **_window(site),
    )


@_writes("max_pool", "average_pool")
def _pool(site: Site) -> str:
    window = {**_window(site), "ceil_mode": int(site.fixed("ceil_mode", False))}
    if site.op == "average_pool":
        if window["dilations"]:
            raise UnsupportedError(f"export: opset {OPSET} of ONNX has no dilated average pooling")
        return site.node(
            "AveragePool",
            site.input(),
            count_include_pad=int(site.fixed("count_include_pad", False)),
            **window,
        )
    if site.fixed("indices"):
        raise UnsupportedError("export: ONNX numbers the indices of max_pool differently")
    return site.node("MaxPool", site.input(), **window)


@_writes("resize")
def _resize(site: Site) -> str:
    flags = {name: int(site.fixed(name, False)) for name in ("antialias", "exclude_outside")}
    return site.node(
        "Resize",
        site.input(),
        "",
        site.vector(site.attr("scales"), float32),
        site.vector(site.attr("sizes")),
        axes=site.fixed("axes"),
        mode=site.fixed("mode"),
        coordinate_transformation_mode=site.fixed("coordinates"),
        nearest_mode=site.fixed("rounding"),
        cubic_coeff_a=float(site.fixed("cubic_a", -0.75)),
        **flags,
    )
