"""Turns matrix products with weights into integer ones, with no calibration.

Activations are rounded as the model runs. Embedding tables become int8 too, since they are often
most of what is left.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from ..._hosts.dtypes import float32, uint8
from ..outline import OnnxNode
from ..protobuf import Node
from .rewrite import TINY, Rewrite, int8_codes

# The weights along the depth that share one scale at 4 bits.
BLOCK = 32
# With more terms, a sum of 8-bit products could pass 32 bits.
_MAX_DEPTH = 1 << 16


class _Products:
    """Goes through the nodes in order. A subclass encodes a matrix, and multiplies by it."""

    def __init__(self, graph: Rewrite) -> None:
        self._graph = graph
        self._nodes: list[Node] = []
        # The initializers of each weight as it has been encoded, since several nodes may read one.
        self._encodings: dict[tuple[object, ...], list[str]] = {}

    def _encoded(self, matrix: Tensor) -> Iterable[Tensor]:
        """The initializers that stand for a matrix of `[depth, columns]`."""
        raise NotImplementedError

    def _multiplied(self, x: str, encoded: list[str], shape: tuple[int, ...], name: str) -> str:
        raise NotImplementedError

    def quantize(self) -> None:
        graph = self._graph
        for node in graph.sources:
            result = None
            if node.op_type in ("MatMul", "Gemm"):
                result = self._product(node)
            elif node.op_type == "Gather":
                result = self._lookup(node)
            elif node.op_type in ("Conv", "ConvTranspose"):
                graph.keep_float(node, 'only "full" quantizes a convolution')
            last = self._nodes.pop() if result else node.message
            self._nodes.append(last._replace(outputs=node.message.outputs))
        graph.nodes = self._nodes

    def _add(self, node: Node, name: str = "") -> str:
        """A product keeps its node's name, so that a profile shows where it came from."""
        self._nodes.append(node.with_fields(name=name) if name else node)
        return node.outputs[0]

    def _op(self, op: str, *inputs: str, **attrs: Any) -> str:
        return self._add(self._graph.node(op, inputs, **attrs))

    def _product(self, node: OnnxNode) -> str | None:
        graph, numbers = self._graph, node.numbers
        x, second, *bias = filter(None, node.message.inputs)
        weight = graph.weight_of(node)
        if weight is None or graph.obstacle(weight) or graph.tensors[weight].ndim > 2:
            graph.keep_float(node, graph.obstacle(weight) or "the weight is a stack of matrices")
            return None
        if second != weight and graph.producers[second].numbers.get("perm") == [0, 1]:
            second = weight
        transposed, alpha = (
            (second != weight) != bool(numbers.get("transB")),
            numbers.get("alpha", 1),
        )
        matrix = graph.tensors[weight].T if transposed else graph.tensors[weight]
        if matrix.shape[0] > _MAX_DEPTH:
            graph.keep_float(node, f"each sum has more than {_MAX_DEPTH} terms")
            return None
        if (key := (weight, transposed, alpha)) not in self._encodings:
            scaled = matrix if alpha == 1 else matrix * alpha
            self._encodings[key] = list(map(graph.stored, self._encoded(scaled)))
        if numbers.get("transA"):
            x = self._op("Transpose", x)
        y = self._multiplied(x, self._encodings[key], matrix.shape, node.name)
        if bias and (beta := numbers.get("beta", 1)) != 1:
            factor = apply("full", on=graph.engine, shape=[], value=beta, dtype=float32)
            bias = [self._op("Mul", *bias, graph.stored(factor))]
        return self._op("Add", y, *bias) if bias else y

    def _lookup(self, node: OnnxNode) -> str | None:
        """Takes rows of codes and their scales, so that no runtime decodes the whole table."""
        graph, (name, indices) = self._graph, node.message.inputs
        table = graph.tensors.get(name)
        # Narrower rows are more likely numbers that must stay exact, such as anchors.
        if table is None or table.ndim != 2 or table.shape[1] < BLOCK or node.numbers.get("axis"):
            return None
        if graph.obstacle(name):
            return None
        if (key := (name,)) not in self._encodings:
            largest = apply("max", abs(table), axes=[1], keepdims=True)
            self._encodings[key] = list(map(graph.stored, int8_codes(table, largest)))
        codes, scales = (self._op("Gather", part, indices) for part in self._encodings[key])
        return self._op("Mul", self._op("Cast", codes, to=float32.code), scales)


class Dynamic(_Products):
    """8-bit weights with a scale for each column, and one scale for each input as it comes."""

    def __init__(self, graph: Rewrite) -> None:
        super().__init__(graph)
        # The codes, scale and zero point of each input that has been rounded.
        self._rounded: dict[str, Node] = {}

    def _encoded(self, matrix: Tensor) -> Iterable[Tensor]:
        """Leaves room for the kernels that add a few products in 16 bits.

        x86 without VNNI adds those of rows 0 and 1, then of 2 and 3, and so on; tenvoy's quickest
        kernel in WebAssembly adds rows 0, 1, 4 and 5. No such sum overflows if its codes of one
        sign add up to 128 at most. That costs under a bit, and makes those kernels exact.
        """
        padded = apply("pad", matrix, pads=[0, -len(matrix) % 8], axes=[0])
        rows = apply("reshape", padded, shape=[-1, 2, 2, 2, matrix.shape[1]])
        magnitudes, sums = (apply("sum", part, axes=[1, 3]) for part in (abs(rows), rows))
        of_one_sign = apply("max", magnitudes + abs(sums), axes=[0, 1]) / 2
        # Rounding may add a half to each of the four codes.
        return int8_codes(matrix, of_one_sign * (127 / 126))

    def _multiplied(self, x: str, encoded: list[str], shape: tuple[int, ...], name: str) -> str:
        if x not in self._rounded:
            self._rounded[x] = self._graph.node("DynamicQuantizeLinear", [x], outputs=3)
            self._add(self._rounded[x])
        (codes, scale, zero), (weights, scales) = self._rounded[x].outputs, encoded
        both = self._op("Mul", scale, scales)
        sums = self._add(self._graph.node("MatMulInteger", [codes, weights, zero]), name)
        return self._op("Mul", self._op("Cast", sums, to=float32.code), both)


class Int4(_Products):
    """4-bit weights in blocks, as onnxruntime's `MatMulNBits`, which needs no newer opset."""

    def _encoded(self, matrix: Tensor) -> Iterable[Tensor]:
        depth, columns = matrix.shape
        padded = apply("pad", matrix.T, pads=[0, -depth % BLOCK], axes=[1])
        blocks = apply("reshape", padded, shape=[columns, -1, BLOCK])
        low, high = (apply(op, blocks, axes=[2], keepdims=True) for op in ("min", "max"))
        # Codes run from -8 to 7, so the weight that is furthest from zero gets -8.
        peak = apply("where", high > -low, high, low)
        scale = apply("where", abs(peak) < TINY, 1, peak / -8)
        codes = apply("clip", apply("round", blocks / scale), -8, 7)
        # Given the codes, this is the scale with the least squared error.
        energy = apply("maximum", apply("sum_square", codes, axes=[2]), 1)
        fitted = apply("sum", codes * blocks, axes=[2]) / energy
        return apply("pack_codes", apply("cast", codes + 8, dtype=uint8), bits=4), fitted

    def _multiplied(self, x: str, encoded: list[str], shape: tuple[int, ...], name: str) -> str:
        # At accuracy level 4, a runtime may round each block of the input to 8 bits.
        attrs = {"K": shape[0], "N": shape[1], "bits": 4, "block_size": BLOCK, "accuracy_level": 4}
        return self._add(self._graph.microsoft_node("MatMulNBits", [x, *encoded], **attrs), name)
