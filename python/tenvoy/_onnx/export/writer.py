"""Collects the nodes and initializers of an ONNX graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from ..._hosts import Engine
from ..._hosts.dtypes import DType, float64, int64
from ..._hosts.errors import UnsupportedError
from .. import protobuf
from ..protobuf import Message
from .sizes import Size, Varying


class Writer:
    def __init__(self, engine: Engine, taken: Iterable[str]) -> None:
        self.engine = engine
        self.nodes: list[protobuf.Node] = []
        # What each transposed matrix is the transpose of.
        self.transposes: dict[str, str] = {}
        # The input, weight and bias of each linear layer's result.
        self.projections: dict[str, tuple[str, str, str]] = {}
        self.initializers: list[Message] = []
        # The ONNX name of each value of the program; for a complex one, of its two parts.
        self.names: dict[int, str] = {}
        self.imaginary_names: dict[int, str] = {}
        taken = set(taken)
        self._fresh = (name for n in itertools.count() if (name := f"t{n}") not in taken)
        self._numbers: dict[str, str] = {}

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

    def initializer(self, held: Tensor, name: str | None = None) -> str:
        name = name or self.new_name()
        self.initializers.append(protobuf.tensor(name, held))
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
        value = (
            protobuf.field(1, "value")
            + protobuf.field(5, protobuf.tensor("", held))
            + protobuf.field(20, 4)
        )
        self.nodes.append(
            protobuf.Node(protobuf.operation("Constant") + protobuf.field(5, value), [], [name])
        )
        return name

    def cast(self, name: str, dtype: DType) -> str:
        return self.node("Cast", name, to=dtype.code)

    def number(self, number: Any, dtype: DType) -> str:
        """A scalar, which may be a `Size`."""
        if isinstance(number, Varying):
            raise UnsupportedError(
                "export: a constant changes with a dynamic axis in a way that cannot be followed; "
                "compute it from tensors, or leave the axis out of dynamic_axes"
            )
        if not isinstance(number, Size):
            return self._constant(number, dtype)
        sizes = [
            self.node("Gather", self.node("Shape", self.names[value]), self._constant(axis, int64))
            for value, axis in number.axes
        ]
        result = sizes[0]
        for size in sizes[1:]:
            result = self.node("Mul", result, size)
        factor, exact = number.factor, int64
        if isinstance(factor, Fraction):
            terms = [("Mul", factor.numerator, 1), ("Div", factor.denominator, 1)]
        else:
            result, exact = self.cast(result, float64), float64
            terms = [("Pow", number.power, 1), ("Mul", factor, 1)]  # type: ignore[list-item]
        for op_type, operand, neutral in [*terms, ("Add", number.offset, 0)]:
            if operand != neutral:
                result = self.node(op_type, result, self._constant(operand, exact))
        return result if dtype is exact else self.cast(result, dtype)

    def vector(self, numbers: Any, dtype: DType = int64) -> str:
        """A list, which may hold `Size`s; the absent input for None."""
        if numbers is None:
            return ""
        listed: Sequence[Any] = numbers if isinstance(numbers, list | tuple) else [numbers]
        if not any(isinstance(number, Size | Varying) for number in listed):
            return self._constant(list(listed), dtype)
        parts = [self.node("Unsqueeze", self.number(n, dtype), self.vector([0])) for n in listed]
        return self.node("Concat", *parts, axis=0)
