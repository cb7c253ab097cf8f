"""Products, recurrences, convolution, pooling and resizing as ONNX nodes."""

from __future__ import annotations

from typing import Any

from ..._autograd.rules.table import listed
from ..._hosts.dtypes import float32, int64
from ..._hosts.errors import UnsupportedError
from .site import OPSET, Site, writes


@writes("einsum")
def _einsum(site: Site) -> str:
    return site.node("Einsum", *site.inputs(site.dtype), equation=site.fixed("equation"))


@writes("class_loss")
def _class_loss(site: Site) -> str:
    return site.node(
        "SoftmaxCrossEntropyLoss" if site.fixed("logits") else "NegativeLogLikelihoodLoss",
        site.input(0, site.dtype),
        site.input(1, int64),
        ignore_index=site.fixed("ignore"),
        reduction=site.fixed("reduction"),
    )


@writes("matmul")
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


@writes("recurrent")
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


@writes("batch_norm")
def _batch_norm(site: Site) -> str:
    x, mean, variance, scale, bias = site.inputs(site.dtype)
    channels = site.shape()[1]
    scale = scale or site.vector([1] * channels, site.dtype)
    bias = bias or site.vector([0] * channels, site.dtype)
    numbers = {"epsilon": float(site.fixed("eps")), "momentum": 1.0 - site.fixed("momentum")}
    return site.node("BatchNormalization", x, scale, bias, mean, variance, **numbers)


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


@writes("conv", "conv_transpose")
def _conv(site: Site) -> str:
    return site.node(
        "Conv" if site.op == "conv" else "ConvTranspose",
        *site.inputs(site.dtype),
        group=site.fixed("groups", 1),
        **_window(site),
    )


@writes("max_pool", "average_pool")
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


@writes("resize")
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
