"""ONNX's messages as protobuf bytes. The field numbers are those of onnx.proto."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.tensor import Tensor
from .._core.transfer import raw_bytes
from .._hosts.dtypes import DType
from .._hosts.errors import UnsupportedError
from .._version import __version__

# A message in pieces, so that a weight is not copied at each level of nesting.
Message = list[bytes | memoryview]

MAX_FILE_BYTES = 1 << 31


def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    groups = bytearray()
    while number > 0x7F:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*groups, number])


def field(tag: int, value: int | float | str | bytes | memoryview | Message) -> Message:
    if isinstance(value, int):
        return [_varint(tag << 3) + _varint(value)]
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return [_varint(tag << 3 | 5) + struct.pack("<f", np.float32(value))]
    pieces = (
        value if isinstance(value, list) else [value.encode() if isinstance(value, str) else value]
    )
    return [_varint(tag << 3 | 2) + _varint(sum(map(len, pieces))), *pieces]


def repeated(tag: int, values: Iterable[Any]) -> Message:
    return [piece for value in values for piece in field(tag, value)]


def tensor(name: str, held: Tensor) -> Message:
    header = repeated(1, held.shape) + field(2, held.dtype.code) + field(8, name)
    return header + field(9, raw_bytes(held))


def _attribute(name: str, value: Any) -> Message:
    items = list(value) if isinstance(value, list | tuple) else [value]
    kind = 2 if not items or isinstance(items[0], int) else 1 if isinstance(items[0], float) else 3
    # Floats, integers and strings are types 1 to 3 in fields 2 to 4; their lists follow at 6 and 7.
    if isinstance(value, list | tuple):
        return field(1, name) + repeated(kind + 6, items) + field(20, kind + 5)
    return field(1, name) + field(kind + 1, value) + field(20, kind)


def operation(op_type: str, **attrs: Any) -> Message:
    """A node without its inputs and outputs."""
    given = [_attribute(name, value) for name, value in attrs.items() if value is not None]
    return field(4, op_type) + repeated(5, given)


class Node(NamedTuple):
    operation: Message
    inputs: Sequence[str]
    outputs: Sequence[str]
    # Further names that it reads, as its subgraphs do.
    captured: Sequence[str] = ()

    def encoded(self) -> Message:
        return repeated(1, self.inputs) + repeated(2, self.outputs) + self.operation


def pruned(nodes: Sequence[Node], outputs: Iterable[str]) -> tuple[list[Node], set[str]]:
    """The nodes that `outputs` need, and every name that is needed."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(filter(None, node.outputs)):
            needed.update(node.inputs, node.captured)
            kept.append(node)
    return kept[::-1], needed


def value_info(name: str, dtype: DType, shape: Sequence[int | str | None]) -> Message:
    sizes = [[] if n is None else field(1 if isinstance(n, int) else 2, n) for n in shape]
    return field(1, name) + field(2, field(1, field(1, dtype.code) + field(2, repeated(1, sizes))))


def header(opset: int, ir_version: int) -> Message:
    producer = field(2, "tenvoy") + field(3, __version__)
    return field(1, ir_version) + producer + field(8, field(1, "") + field(2, opset))


def model(
    start: Message,
    *,
    nodes: Iterable[Node],
    initializers: Iterable[Message],
    inputs: Iterable[Message],
    outputs: Iterable[Message],
    rest_of_graph: Message,
    properties: Mapping[str, str],
) -> Message:
    graph = repeated(1, map(Node.encoded, nodes)) + rest_of_graph + repeated(5, initializers)
    graph += repeated(11, inputs) + repeated(12, outputs)
    entries = [field(1, key) + field(2, value) for key, value in properties.items()]
    whole = start + field(7, graph) + repeated(14, entries)
    if (size := sum(map(len, whole))) >= MAX_FILE_BYTES:
        raise UnsupportedError(f"the model's {size} bytes pass ONNX's limit of {MAX_FILE_BYTES}")
    return whole
