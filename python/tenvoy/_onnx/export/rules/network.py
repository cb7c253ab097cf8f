"""Norms, attention, recurrences and losses."""

from __future__ import annotations

import math
from typing import Any

from ...._autograd.rules import COMPOSITES
from ...._autograd.rules.table import axes_of
from ...._core.dispatch import apply
from ...._core.sizes import same_shape
from ...._core.tensor import Tensor
from ...._hosts.dtypes import int64
from ..site import Family, Shape, Site
from .shapes import like_first, require

family = Family()
family.decompositions.update({name: COMPOSITES[name] for name in ("attention", "rotary")})


@family.writes("layer_norm", shape=like_first)
def _layer_norm(site: Site) -> str:
    axis = axes_of(site.fixed("axes", -1), len(site.shape()))[0]
    epsilon = float(site.fixed("epsilon", 1e-5))
    return site.node("LayerNormalization", *site.inputs(site.dtype), axis=axis, epsilon=epsilon)


def _affine(y: Tensor, scale: Any, bias: Any) -> Tensor:
    y = y if scale is None else y * scale
    return y if bias is None else y + bias


@family.decomposes("layer_norm", "rms_norm")
def _norm(
    name: str,
    x: Tensor,
    scale: Any = None,
    bias: Any = None,
    residual: Any = None,
    axes: Any = -1,
    epsilon: float = 1e-5,
) -> Tensor | None:
    axes = axes_of(axes, x.ndim)
    suits_onnx = axes == list(range(axes[0], x.ndim)) and all(
        same_shape(part.shape, x.shape[axes[0] :]) for part in (scale, bias) if part is not None
    )
    if name == "layer_norm" and residual is None and scale is not None and suits_onnx:
        return None
    x = x if residual is None else x + residual
    if name == "layer_norm":
        x = x - apply("mean", x, axes=axes, keepdims=True)
    spread = apply("sqrt", apply("mean", x * x, axes=axes, keepdims=True) + epsilon)
    return _affine(x / spread, scale, bias)


@family.decomposes("group_norm")
def _group_norm(
    name: str, x: Tensor, scale: Any = None, bias: Any = None, *, groups: int, epsilon: float = 1e-5
) -> Tensor:
    batch, channels, *spatial = x.shape
    grouped = apply("reshape", x, shape=[batch, groups, channels // groups * math.prod(spatial)])
    y = apply("reshape", apply("layer_norm", grouped, axes=[-1], epsilon=epsilon), shape=x.shape)
    shape = [channels, *[1] * len(spatial)]
    parts = (
        None if part is None else apply("reshape", part, shape=shape) for part in (scale, bias)
    )
    return _affine(y, *parts)


@family.writes("batch_norm", shape=like_first)
def _batch_norm(site: Site) -> str:
    x, mean, variance, scale, bias = site.inputs(site.dtype)
    channels = site.shape()[1]
    scale = scale or site.vector([1] * channels, site.dtype)
    bias = bias or site.vector([0] * channels, site.dtype)
    numbers = {"epsilon": float(site.fixed("eps")), "momentum": 1.0 - site.fixed("momentum")}
    return site.node("BatchNormalization", x, scale, bias, mean, variance, **numbers)


def _states(site: Site) -> tuple[Shape, ...]:
    """The state after each step, and then the last ones."""
    (length, batch, _), size = site.shape(), site.shape(1)[0]
    require(length > 0)
    return [length, batch, size], *[[batch, size]] * (len(site.outputs) - 1)


@family.writes("recurrent", shape=_states)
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


def _losses(site: Site) -> tuple[Shape, ...]:
    """The further outputs are for the gradient, and ONNX's op does not give them."""
    scores, labels = site.shape(), site.shape(1)
    require(labels == (scores[0], *scores[2:]))
    if site.fixed("reduction") == "mean":
        require(math.prod(labels) > 0)
    others = ([None] * len(site.result_shape(index)) for index in range(1, len(site.outputs)))
    return list(labels) if site.result_shape() else [], *others


@family.writes("class_loss", shape=_losses)
def _class_loss(site: Site) -> str:
    return site.node(
        "SoftmaxCrossEntropyLoss" if site.fixed("logits") else "NegativeLogLikelihoodLoss",
        site.input(0, site.dtype),
        site.input(1, int64),
        ignore_index=site.fixed("ignore"),
        reduction=site.fixed("reduction"),
    )
