"""Collects the nodes and initializers of an ONNX graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from ..._core.dispatch import apply
from ..._core.sizes import Size
from ..._core.tensor import Tensor
from ..._hosts import Engine
from ..._hosts.dtypes import DType, int64, integer_range
from .. import protobuf
from ..protobuf import Message
from .size_nodes import SizeNodes, dtype_of
from .sizes import Sizes


class Writer:
    def __init__(self, engine: Engine, sizes: Sizes, taken: Iterable[str]) -> None:
        self.engine = engine
        self.nodes: list[protobuf.Node] = []
        # What each transposed matrix is the transpose of.
        self.transposes: dict[str, str] = {}
        # The input, weight and bias of each linear layer's result.
        self.projections: dict[str, tuple[str, str, str]] = {}
        self.initializers: dict[str, Message] = {}
        # The ONNX name of each value of the trace; for a complex one, of its two parts.
        self.names: dict[int, str] = {}
        self.imaginary_names: dict[int, str] = {}
        taken = set(taken)
        self._fresh = (name for n in itertools.count() if (name := f"t{n}") not in taken)
        self._numbers: dict[str, str] = {}
        self.sizes = SizeNodes(self, sizes)

    def new_name(self) -> str:
        return next(self._fresh)

    def nodes_with(self, count: int, op_type: str, *inputs: str, **attrs: Any) -> list[str]:
        """Adds a node with `count` outputs. An empty input is an absent one."""
        outputs, given = [self.new_name() for _ in range(count)], list(inputs)
        while given and not given[-1]:
            given.pop()
        self.nodes.append(protobuf.Node(protobuf.operation(op_type, **attrs), given, outputs))
        return outputs

    def node(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        return self.nodes_with(1, op_type, *inputs, **attrs)[0]

    def label_last(self, label: str) -> None:
        """Names the last node, which runtimes then cite in its errors."""
        last = self.nodes[-1]
        self.nodes[-1] = last.with_fields(name=label)

    def initializer(self, held: Tensor, name: str | None = None) -> str:
        name = name or self.new_name()
        self.initializers[name] = protobuf.tensor(name, held)
        return name

    def _constant(self, data: Any, dtype: DType) -> str:
        """A node, not an initializer, so that it is not taken for a weight."""
        key = repr((data, dtype))
        if key not in self._numbers:
            held = apply("cast", data, on=self.engine, dtype=dtype)
            self._numbers[key] = self.constant(held)
        return self._numbers[key]

    def constant(self, held: Tensor) -> str:
        name = self.new_name()
        self.nodes.append(protobuf.Node(protobuf.operation("Constant", value=held), [], [name]))
        return name

    def cast(self, name: str, dtype: DType) -> str:
        return self.node("Cast", name, to=dtype.code)

    def number(self, number: Any, dtype: DType) -> str:
        """A scalar, which may be a `Size`."""
        if type(number) is not Size:
            return self._constant(number, dtype)
        if dtype.kind in "iu" and dtype.itemsize < 4:
            # The comparisons have the file fail where a cast would wrap round.
            _ = integer_range(dtype).start <= number < integer_range(dtype).stop
        result = self.sizes.scalar(number)
        return result if dtype is dtype_of(number) else self.cast(result, dtype)

    def vector(self, numbers: Any, dtype: DType = int64) -> str:
        """A list, which may hold `Size`s; the absent input for None."""
        if numbers is None:
            return ""
        listed: Sequence[Any] = numbers if isinstance(numbers, list | tuple) else [numbers]
        if Size not in map(type, listed):
            return self._constant(list(listed), dtype)
        parts = [
            self.node("Unsqueeze", self.number(n, dtype), self.vector([0]))
            if type(n) is Size
            else self._constant([n], dtype)
            for n in listed
        ]
        return self.node("Concat", *parts, axis=0)
