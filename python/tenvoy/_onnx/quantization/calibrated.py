"""Rounds the activations around products to int8, over the ranges that some batches give them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from ..._hosts.allowance import Allowance
from ..._hosts.dtypes import float32, int8
from ..._hosts.errors import InputError
from ..._io.progress import progress
from ..outline import OnnxNode
from ..protobuf import Node
from .rewrite import TINY, Rewrite
from .weights import store_as_int8

# An activation whose outliers would make its mean relative error larger stays float.
MAX_ROUNDING_ERROR = 0.05

# Gives the named tensors of the model for one batch of inputs.
Probe = Callable[[Sequence[str], object], Sequence[Tensor]]
Ranges = Mapping[str, tuple[float, float]]


def quantize(graph: Rewrite, calibration: Iterable[object], probe: Probe) -> None:
    names, weights = list(graph.tensors), {}
    readers: dict[str, list[OnnxNode]] = defaultdict(list)
    for node in graph.products:
        weight = graph.weight_of(node)
        if reason := graph.obstacle(weight):
            graph.keep_float(node, reason)
        elif node.message.inputs[0] in graph.tensors:
            graph.keep_float(node, "both operands are weights")
        else:
            weights[id(node)] = weight
            readers[node.message.inputs[0]].append(node)
            # Runtimes have integer convolution only with an integer result.
            if node.op_type == "Conv" and (result := _activated(graph, node)) not in graph.outputs:
                readers[result] += graph.readers[result]
    ranges = _ranges(
        [name for name in readers if readers[name]], calibration, probe, graph.allowance
    )
    _round(graph, readers, ranges)
    fusable = store_as_int8(graph, names, fusable=True)
    for node in graph.products:
        if node.op_type == "ConvTranspose":
            graph.keep_float(node, "runtimes have no integer ConvTranspose")
        elif node.message.inputs[0] not in ranges:
            graph.keep_float(node, 'the input has outliers that int8 cannot span; try "dynamic"')
        elif weights.get(id(node)) not in fusable:
            graph.keep_float(node, "the weight needs a scale for each channel, and so opset 13")


def _activated(graph: Rewrite, product: OnnxNode) -> str:
    """A product's result, or that of the ReLU or clipping that alone reads it."""
    result = product.message.outputs[0]
    match graph.readers[result]:
        case [OnnxNode(op_type="Relu" | "Clip") as reader] if result not in graph.outputs:
            return reader.message.outputs[0]
    return result


def _ranges(
    names: Sequence[str], calibration: Iterable[object], probe: Probe, allowance: Allowance
) -> Ranges:
    """The least and greatest value over all batches, zero included, of each that int8 suits."""
    # For each tensor and batch: its extremes, the sum of its magnitudes, and its count of nonzeros.
    seen: dict[str, list[list[float]]] = defaultdict(list)
    batches = 0
    for feeds in progress(calibration, "Calibrating"):
        # The batches are the caller's, so each has the limits of a call.
        allowance.renew()
        batches += 1
        for name, x in zip(names, probe(names, feeds), strict=True):
            allowance.check()
            if x.dtype is float32 and x.size:
                numbers = [float(n) for n in (x.min(), x.max(), abs(x).sum(), (x != 0).sum())]
                if not math.isfinite(sum(numbers)):
                    raise InputError(f"calibration batch {batches} makes {name!r} infinite or NaN")
                seen[name].append(numbers)
    allowance.renew()
    if not batches:
        raise InputError("calibration has no batches")
    ranges = {}
    for name, rows in seen.items():
        lows, highs, magnitudes, counts = zip(*rows, strict=True)
        low, high = min(0, *lows), max(0, *highs)
        # Rounding moves a value by a quarter of a level on average.
        if (high - low) / 255 / 4 * sum(counts) <= MAX_ROUNDING_ERROR * sum(magnitudes):
            ranges[name] = low, high
    return ranges


def _round(graph: Rewrite, readers: Mapping[str, Sequence[OnnxNode]], ranges: Ranges) -> None:
    """Rounds each tensor to 256 levels over its range, just before the first of its `readers`."""
    wanted: dict[int, set[str]] = defaultdict(set)
    for name in ranges:
        for reader in readers[name]:
            wanted[id(reader.message)].add(name)
    nodes: list[Node] = []
    rounded: dict[str, str] = {}
    for node in graph.nodes:
        for name in sorted(name for name in wanted[id(node)] if name not in rounded):
            low, high = ranges[name]
            scale = (high - low) / 255 if high - low > TINY else 1.0
            numbers = (scale, float32), (math.floor(-128 - low / scale + 0.5), int8)
            grid = [
                graph.stored(apply("full", on=graph.engine, shape=[], value=n, dtype=dtype))
                for n, dtype in numbers
            ]
            nodes.append(graph.node("QuantizeLinear", [name, *grid]))
            nodes.append(graph.node("DequantizeLinear", [*nodes[-1].outputs, *grid]))
            rounded[name] = nodes[-1].outputs[0]
        inputs = [rounded[name] if name in wanted[id(node)] else name for name in node.inputs]
        nodes.append(node._replace(inputs=inputs))
    graph.nodes = nodes
