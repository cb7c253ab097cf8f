"""A graph that is being quantized: its nodes, its initializers, and what became of each product."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from ..._hosts.dtypes import float32, int8
from ..outline import PRODUCTS, OnnxNode, Outline
from ..protobuf import Message, Node, operation, opset_import, pruned
from .report import QuantizationReport

# Larger numbers are masks, not weights.
_MAX_WEIGHT = 1e6
# A channel whose weights are all smaller is taken for zeros, so that nothing is divided by zero.
TINY = 1e-30
_MICROSOFT = "com.microsoft"


class Rewrite:
    """Starts as the `sources`, which are in running order, and the `tensors` that they read."""

    def __init__(
        self,
        outline: Outline,
        sources: Sequence[OnnxNode],
        tensors: Mapping[str, Tensor],
        outputs: Sequence[str],
    ) -> None:
        self.sources, self.tensors, self.outputs = sources, dict(tensors), set(outputs)
        self.nodes = [node.message for node in sources]
        self.engine, self.allowance, self._outline = outline.engine, outline.allowance, outline
        self._opsets = outline.description["metadata"]["opsets"]
        self.opset: int = self._opsets.get("") or self._opsets.get("ai.onnx") or 0
        # Fields that the model's message gains.
        self.header: Message = []
        self.products = [node for node in sources if node.op_type in PRODUCTS]
        # For each product that stays float, why, by the `id` of its node.
        self._reasons: dict[int, str] = {}
        self.producers = {name: node for node in sources for name in node.message.outputs}
        self.readers: dict[str, list[OnnxNode]] = defaultdict(list)
        for node in sources:
            for name in dict.fromkeys(node.message.inputs):
                self.readers[name].append(node)
        # A subgraph may not reuse a name of the main graph, so these are unlike an exporter's.
        names = map("tenvoy.q{}".format, itertools.count())
        self._fresh = (name for name in names if name not in outline.values)

    def stored(self, tensor: Tensor) -> str:
        """The name of a new initializer."""
        name = next(self._fresh)
        self.tensors[name] = tensor
        return name

    def node(self, op: str, inputs: Iterable[str], outputs: int = 1, **attrs: Any) -> Node:
        """A new node with new names for its outputs."""
        return Node(
            operation(op, **attrs), list(inputs), [next(self._fresh) for _ in range(outputs)]
        )

    def microsoft_node(self, op: str, inputs: Iterable[str], **attrs: Any) -> Node:
        if _MICROSOFT not in self._opsets:
            self.header = opset_import(_MICROSOFT, 1)
        return self.node(op, inputs, **attrs).with_fields(domain=_MICROSOFT)

    def weight_of(self, product: OnnxNode) -> str | None:
        """The initializer that is a product's second operand, as it is or transposed."""
        name = product.message.inputs[1]
        if (source := self.producers.get(name)) and source.op_type == "Transpose":
            name = source.message.inputs[0]
        return name if name in self.tensors else None

    def obstacle(self, name: str | None) -> str | None:
        """Why an initializer cannot be rounded, if it cannot."""
        if name is None:
            return "the second operand is not a weight"
        self.allowance.check()
        weight = self.tensors[name]
        if weight.dtype is not float32:
            return f"the weight is {weight.dtype}"
        if weight.ndim < 2 or not weight.size or name in self._outline.settings:
            return "the weight is not a matrix"
        if not float(apply("max", abs(weight))) < _MAX_WEIGHT:
            return "the weight holds huge values or NaN"
        return None

    def keep_float(self, product: OnnxNode, reason: str) -> None:
        self._reasons.setdefault(id(product), reason)

    def finish(self) -> QuantizationReport:
        """Drops what nothing reads any more."""
        self.nodes, needed = pruned(self.nodes, self.outputs)
        self.tensors = {name: held for name, held in self.tensors.items() if name in needed}
        names = {id(node): node.name or node.message.outputs[0] for node in self.products}
        kept = {names[key]: self._reasons[key] for key in names if key in self._reasons}
        counts = self._outline.description["metadata"]["ops"]
        nested = sum(counts.get(op, 0) for op in PRODUCTS)
        nested -= sum(node.op_type in PRODUCTS for node in self._outline.nodes)
        reason = "the product is inside a branch, a loop or a function"
        kept.update((f"(inner product {n + 1})", reason) for n in range(nested))
        return QuantizationReport([names[key] for key in names if key not in self._reasons], kept)


def int8_codes(weight: Tensor, largest: Tensor) -> tuple[Tensor, Tensor]:
    """Codes, and the scale under which `largest` is 127."""
    scale = apply("where", largest < TINY, 1, largest / 127)
    return apply("cast", apply("round", weight / scale), dtype=int8), scale
