"""Stores weights as int8, each behind nodes that give it back as floats."""

from __future__ import annotations

from ..._core.dispatch import apply
from ..._hosts.dtypes import float32, int8
from ..protobuf import Node
from .rewrite import Rewrite, int8_codes

# The first opset with a scale for each channel.
_PER_CHANNEL_OPSET = 13
# Shorter channels would take more room for their scales than int8 saves.
_MIN_CHANNEL = 4


def _channel_axis(graph: Rewrite, name: str, rank: int) -> int | None:
    """The axis along which a weight's slices serve different outputs."""
    for node in graph.readers[name]:
        inputs = node.message.inputs[:3]
        match node.op_type, inputs.index(name) if name in inputs else None:
            case ("Conv", 1) | ("Gather" | "Transpose", 0):
                return 0
            case "ConvTranspose", 1:
                return 1
            case "Gemm", 1:
                return 0 if node.numbers.get("transB") else 1
            case "MatMul", 1:
                return rank - 1
            case "LSTM" | "GRU" | "RNN", 1 | 2:
                return 1
    return None


def store_as_int8(graph: Rewrite, names: list[str], fusable: bool) -> set[str]:
    """Each weight's name becomes that of a node's output.

    With `fusable`, the nodes are in the form that runtimes merge into an integer product wherever
    the opset allows it. Gives the weights that are in that form.
    """
    restored: list[Node] = []
    dequantized = set()
    for name in names:
        weight = graph.tensors[name]
        axis = _channel_axis(graph, name, weight.ndim)
        # A bias may have axes of size 1 for broadcasting.
        if (axis is None and sum(size > 1 for size in weight.shape) < 2) or graph.obstacle(name):
            continue
        if axis is not None and weight.size < _MIN_CHANNEL * weight.shape[axis]:
            axis = None
        others = [other for other in range(weight.ndim) if other != axis]
        largest = apply("max", abs(weight), axes=others, keepdims=True)
        # An old opset's integer kernels need one scale, which must not cost over a bit.
        old = graph.opset < _PER_CHANNEL_OPSET
        if old and fusable and bool(largest.max() <= 2 * largest.mean()):
            axis, largest = None, largest.max()
        codes, scale = int8_codes(weight, largest)
        del graph.tensors[name]
        if not old or (fusable and axis is None):
            scale = apply("reshape", scale, shape=[] if axis is None else [-1])
            zeros = [apply("full_like", scale, value=0, dtype=int8)] if fusable else []
            last = graph.node(
                "DequantizeLinear", map(graph.stored, [codes, scale, *zeros]), axis=axis
            )
            dequantized.add(name)
        else:
            restored.append(graph.node("Cast", [graph.stored(codes)], to=float32.code))
            last = graph.node("Mul", [*restored[-1].outputs, graph.stored(scale)])
        restored.append(last._replace(outputs=[name]))
    graph.nodes = restored + graph.nodes
    return dequantized
