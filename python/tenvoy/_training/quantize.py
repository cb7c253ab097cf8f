"""Stores a model's weights, and optionally its activations, as int8 in standard ONNX."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from .._core.dispatch import apply
from .._core.tensor import Tensor
from .._hosts.dtypes import float32, int8
from .._onnx.protobuf import Node, operation
from .outline import OnnxNode

# The first opsets with DequantizeLinear, and with a scale for each channel.
FIRST_OPSET, PER_CHANNEL_OPSET = 10, 13

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# Larger numbers are masks, not weights.
_MAX_WEIGHT = 1e6
# Shorter channels would take more room for their scales than int8 saves.
_MIN_CHANNEL = 4


class Quantizer:
    """Rewrites `nodes` and `tensors`, the initializers, in place."""

    def __init__(
        self,
        nodes: Sequence[OnnxNode],
        tensors: dict[str, Tensor],
        names: Iterable[str],
        opset: int,
    ) -> None:
        self.tensors, self._opset, self._sources = tensors, opset, nodes
        self.nodes = [node.message for node in nodes]
        taken = set(names)
        self._fresh = (name for n in itertools.count() if (name := f"q{n}") not in taken)
        self._readers: dict[str, list[OnnxNode]] = defaultdict(list)
        for node in nodes:
            for name in node.message.inputs:
                self._readers[name].append(node)

    def _stored(self, tensor: Tensor) -> str:
        name = next(self._fresh)
        self.tensors[name] = tensor
        return name

    def _channel_axis(self, name: str, rank: int) -> int | None:
        """The axis along which a weight's slices serve different outputs."""
        for node in self._readers[name]:
            position = list(node.message.inputs).index(name)
            match node.op_type, position:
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

    def quantize_weights(self, names: Iterable[str], fusable: bool) -> None:
        """Each weight's name becomes that of a node, which gives it back as floats."""
        restored = []
        for name in names:
            weight = self.tensors[name]
            axis = self._channel_axis(name, weight.ndim)
            # A bias may have axes of size 1 for broadcasting.
            is_vector = axis is None and sum(size > 1 for size in weight.shape) < 2
            if weight.dtype is not float32 or weight.ndim < 2 or is_vector or not weight.size:
                continue
            if not float(apply("max", abs(weight))) < _MAX_WEIGHT:
                continue
            if axis is not None and weight.size < _MIN_CHANNEL * weight.shape[axis]:
                axis = None
            others = [other for other in range(weight.ndim) if other != axis]
            largest = apply("max", abs(weight), axes=others, keepdims=True)
            # An old opset's integer kernels need one scale, which must not cost over a bit.
            old = self._opset < PER_CHANNEL_OPSET
            if old and fusable and bool(largest.max() <= 2 * largest.mean()):
                axis, largest = None, largest.max()
            scale = apply("where", largest < 1e-30, 1, largest / 127)
            levels = self._stored(apply("cast", apply("round", weight / scale), dtype=int8))
            del self.tensors[name]
            if not old or (fusable and axis is None):
                scale = apply("reshape", scale, shape=[] if axis is None else [-1])
                inputs = [levels, self._stored(scale)]
                if fusable:
                    inputs.append(self._stored(apply("full_like", scale, value=0, dtype=int8)))
                restored.append(Node(operation("DequantizeLinear", axis=axis), inputs, [name]))
            else:
                widened = next(self._fresh)
                restored.append(Node(operation("Cast", to=float32.code), [levels], [widened]))
                restored.append(Node(operation("Mul"), [widened, self._stored(scale)], [name]))
        self.nodes = restored + self.nodes

    def activations(self, outputs: Sequence[str]) -> dict[str, list[OnnxNode]]:
        """The tensors that go into and come out of products with weights, and who reads them so."""
        weights = set(self.tensors)
        chosen: dict[str, list[OnnxNode]] = defaultdict(list)
        for node in self._sources:
            inputs, result = node.message.inputs, node.message.outputs[0]
            if node.op_type == "Transpose" and inputs[0] in weights:
                weights.add(result)
            if node.op_type not in _PRODUCTS or inputs[1] not in weights or inputs[0] in weights:
                continue
            chosen[inputs[0]].append(node)
            # Runtimes have integer convolution only with an integer result.
            if node.op_type == "Conv":
                readers = self._readers[result]
                if (
                    len(readers) == 1
                    and readers[0].op_type in ("Relu", "Clip")
                    and result not in outputs
                ):
                    result = readers[0].message.outputs[0]
                chosen[result] += [] if result in outputs else self._readers[result]
        return {name: readers for name, readers in chosen.items() if readers}

    def quantize_activations(
        self, readers: Mapping[str, Sequence[OnnxNode]], ranges: Mapping[str, tuple[float, float]]
    ) -> None:
        """Rounds each tensor to 256 levels over its range, just before its first such reader."""
        wanted: dict[int, set[str]] = defaultdict(set)
        for name in ranges:
            for reader in readers[name]:
                wanted[id(reader.message)].add(name)
        engine = next(iter(self.tensors.values()))._engine
        nodes: list[Node] = []
        rounded: dict[str, str] = {}
        for node in self.nodes:
            for name in sorted(wanted[id(node)] - rounded.keys()):
                low, high = ranges[name]
                scale = (high - low) / 255 if high - low > 1e-30 else 1.0
                numbers = (scale, float32), (math.floor(-128 - low / scale + 0.5), int8)
                grid = [
                    self._stored(apply("full", on=engine, shape=[], value=n, dtype=dtype))
                    for n, dtype in numbers
                ]
                levels, rounded[name] = next(self._fresh), next(self._fresh)
                nodes.append(Node(operation("QuantizeLinear"), [name, *grid], [levels]))
                nodes.append(Node(operation("DequantizeLinear"), [levels, *grid], [rounded[name]]))
            inputs = [rounded[name] if name in wanted[id(node)] else name for name in node.inputs]
            nodes.append(node._replace(inputs=inputs))
        self.nodes = nodes
