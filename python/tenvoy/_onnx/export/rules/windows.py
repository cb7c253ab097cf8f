"""Convolution, pooling and resizing."""

from __future__ import annotations

from typing import Any

from ...._autograd.rules.table import listed
from ...._hosts.dtypes import float32
from ...._hosts.errors import UnsupportedError
from ..site import OPSET, Family, Shape, Site
from .shapes import counts, require

family = Family()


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
            for taps, step in zip(_taps(site), window["dilations"] or [1] * rank, strict=True)
        ]
        pads, mode = (
            [total // 2 for total in totals] + [total - total // 2 for total in totals],
            "explicit",
        )
    return {**window, "pads": pads} if mode == "explicit" else {**window, "auto_pad": mode.upper()}


def _taps(site: Site) -> list[int]:
    return [int(size) for size in site.shape(1)[2:]]


def _slid(site: Site) -> Shape:
    (batch, channels, *spatial), window = site.shape(), _window(site)
    rank, is_pool = len(spatial), len(site.values) == 1
    if not is_pool:
        weight, groups = site.shape(1), site.fixed("groups", 1)
        require(channels == (weight[1] * groups if site.op == "conv" else weight[0]))
        channels = weight[0] if site.op == "conv" else weight[1] * groups
    taps = window["kernel_shape"] if is_pool else site.shape(1)[2:]
    pads, shape = window.get("pads") or [0] * 2 * rank, [batch, channels]
    has_formula = site.op != "conv_transpose" and "auto_pad" not in window
    for axis, size in enumerate(spatial):
        stride, dilation = ((window[name] or [1] * rank)[axis] for name in ("strides", "dilations"))
        room = size + pads[axis] + pads[rank + axis] - (taps[axis] - 1) * dilation - 1
        require(size > 0)
        if has_formula or window.get("auto_pad") == "VALID":
            require(room >= 0)
        is_known = has_formula and not site.fixed("ceil_mode", False)
        shape.append(room // stride + 1 if is_known else site.unless_dynamic(axis + 2, room))
    return shape


@family.writes("conv", "conv_transpose", shape=_slid)
def _conv(site: Site) -> str:
    return site.node(
        "Conv" if site.op == "conv" else "ConvTranspose",
        *site.inputs(site.dtype),
        group=site.fixed("groups", 1),
        **_window(site),
    )


@family.writes("max_pool", "average_pool", shape=_slid)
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


def _resized(site: Site) -> Shape:
    shape, sizes = list(site.shape()), site.attr("sizes")
    for index, axis in enumerate(site.fixed("axes", list(range(len(shape))))):
        require(shape[axis] > 0)
        if sizes is not None:
            shape[axis] = sizes[index]
        elif (scale := site.fixed("scales")[index]) == int(scale):
            shape[axis] *= int(scale)
        else:
            shape[axis] = site.unless_dynamic(axis, shape[axis])
    return counts(shape) if sizes is not None else shape


@family.writes("resize", shape=_resized)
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
