"""ONNX's messages as protobuf bytes. The engine's schema gives each field its number."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.tensor import Tensor
from .._core.transfer import raw_bytes
from .._hosts import shared_engine
from .._hosts.dtypes import DType
from .._hosts.errors import UnsupportedError
from .._version import __version__

# A message in pieces, so that a weight is not copied at each level of nesting.
Message = list[bytes | memoryview]

MAX_FILE_BYTES = 1 << 31
# The `type` of an attribute, by the field that holds its value.
_ATTRIBUTE_TYPES = {"f": 1, "i": 2, "s": 3, "t": 4, "floats": 6, "ints": 7, "strings": 8}


def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    groups = bytearray()
    while number > 0x7F:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*groups, number])


def _field(tag: int, value: int | float | str | bytes | memoryview | Message) -> Message:
    if isinstance(value, int):
        return [_varint(tag << 3) + _varint(value)]
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return [_varint(tag << 3 | 5) + struct.pack("<f", np.float32(value))]
    pieces = (
        value if isinstance(value, list) else [value.encode() if isinstance(value, str) else value]
    )
    return [_varint(tag << 3 | 2) + _varint(sum(map(len, pieces))), *pieces]


@functools.cache
def _schema() -> dict[str, dict[str, tuple[int, bool]]]:
    """For each message's fields, the number and whether it is repeated."""
    engine = shared_engine(None)
    messages = engine.to_json(engine.run("onnx_schema")[0])
    return {
        kind: {name.removeprefix("r#"): (tag, repeated) for name, tag, repeated in fields}
        for kind, fields in messages.items()
    }


def encoded(kind: str, **fields: Any) -> Message:
    """Some fields of a message of onnx.proto. Two such lists, joined, are one message."""
    pieces: Message = []
    for name, value in fields.items():
        tag, repeated = _schema()[kind][name]
        for item in value if repeated else [value]:
            pieces += _field(tag, item)
    return pieces


def tensor(name: str, held: Tensor) -> Message:
    code, data = held.dtype.code, raw_bytes(held)
    return encoded("TensorProto", dims=held.shape, data_type=code, name=name, raw_data=data)


def _attribute(name: str, value: Any) -> Message:
    if isinstance(value, Tensor):
        field, value = "t", tensor("", value)
    elif isinstance(value, list | tuple):
        first = value[0] if value else 0
        field = (
            "ints"
            if isinstance(first, int)
            else "floats"
            if isinstance(first, float)
            else "strings"
        )
    else:
        field = "i" if isinstance(value, int) else "f" if isinstance(value, float) else "s"
    return encoded("AttributeProto", name=name, **{field: value}, type=_ATTRIBUTE_TYPES[field])


def operation(op_type: str, **attrs: Any) -> Message:
    """A node without its inputs and outputs."""
    given = [_attribute(name, value) for name, value in attrs.items() if value is not None]
    return encoded("NodeProto", op_type=op_type, attribute=given)


class Node(NamedTuple):
    operation: Message
    inputs: Sequence[str]
    outputs: Sequence[str]
    # Further names that it reads, as its subgraphs do.
    captured: Sequence[str] = ()

    def encoded(self) -> Message:
        return encoded("NodeProto", input=self.inputs, output=self.outputs) + self.operation

    def with_fields(self, **fields: str) -> Node:
        """The same node with a `name` or a `domain`."""
        return self._replace(operation=self.operation + encoded("NodeProto", **fields))


def pruned(nodes: Sequence[Node], outputs: Iterable[str]) -> tuple[list[Node], set[str]]:
    """The nodes that `outputs` need, and every name that is needed."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(filter(None, node.outputs)):
            needed.update(node.inputs, node.captured)
            kept.append(node)
    return kept[::-1], needed


def value_info(name: str, dtype: DType, shape: Sequence[int | str | None]) -> Message:
    sizes = [
        []
        if n is None
        else encoded("Dimension", **{"dim_value" if isinstance(n, int) else "dim_param": n})
        for n in shape
    ]
    held = encoded("TensorType", elem_type=dtype.code, shape=encoded("TensorShapeProto", dim=sizes))
    return encoded("ValueInfoProto", name=name, type=encoded("TypeProto", tensor_type=held))


def opset_import(domain: str, version: int) -> Message:
    imported = encoded("OperatorSetIdProto", domain=domain, version=version)
    return encoded("ModelProto", opset_import=[imported])


def header(opset: int, ir_version: int) -> Message:
    producer = {"producer_name": "tenvoy", "producer_version": __version__}
    return encoded("ModelProto", ir_version=ir_version, **producer) + opset_import("", opset)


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
    graph = encoded("GraphProto", node=map(Node.encoded, nodes)) + rest_of_graph
    graph += encoded("GraphProto", initializer=initializers, input=inputs, output=outputs)
    entries = [encoded("StringStringEntryProto", key=k, value=v) for k, v in properties.items()]
    whole = start + encoded("ModelProto", graph=graph, metadata_props=entries)
    if (size := sum(map(len, whole))) >= MAX_FILE_BYTES:
        raise UnsupportedError(f"the model's {size} bytes pass ONNX's limit of {MAX_FILE_BYTES}")
    return whole
