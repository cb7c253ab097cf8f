"""Writes a model that is being trained: as ONNX, or as a flat blob of its weights."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._core.dispatch import apply
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._core.transfer import raw_bytes
from .._hosts.dtypes import float16, float32
from .._hosts.errors import InputError, UnsupportedError
from .._onnx import protobuf
from .._onnx.outline import OnnxNode, Outline
from .._onnx.protobuf import Message, operation
from .._onnx.quantization import schemes
from .._onnx.quantization.report import QuantizationReport
from .._onnx.quantization.rewrite import Rewrite
from . import recipe
from .network import Network
from .trainer import Trainer


def _for_inference(node: OnnxNode) -> OnnxNode:
    """The outline has nodes as in inference already, where a dropout does nothing."""
    inputs, outputs = node.message.inputs, node.message.outputs
    if node.op_type != "Dropout" or len(outputs) > 1:
        return node
    identity = protobuf.Node(operation("Identity"), inputs[:1], outputs)
    return node._replace(op_type="Identity", message=identity)


def inference_nodes(outline: Outline, outputs: Sequence[str]) -> tuple[list[OnnxNode], set[str]]:
    """The nodes that `outputs` need once training is over, and every name that is needed."""
    nodes = [_for_inference(node) for node in outline.nodes]
    kept, needed = protobuf.pruned([node.message for node in nodes], outputs)
    ids = set(map(id, kept))
    return [node for node in nodes if id(node.message) in ids], needed


def _encoded(
    outline: Outline,
    nodes: Iterable[protobuf.Node],
    initializers: Mapping[str, Tensor | Message],
    inputs: Iterable[str],
    outputs: Iterable[Message],
    properties: Mapping[str, str],
    further_header: Sequence[bytes | memoryview] = (),
) -> Message:
    metadata = outline.description["metadata"]
    # Before version 4, each initializer had to be an input too.
    version = protobuf.encoded("ModelProto", ir_version=4) if metadata["ir_version"] < 4 else []
    return protobuf.model(
        [*outline.header, *version, *further_header],
        nodes=nodes,
        initializers=[
            protobuf.tensor(name, held) if isinstance(held, Tensor) else held
            for name, held in initializers.items()
        ],
        inputs=[outline.declarations[name] for name in inputs],
        outputs=outputs,
        rest_of_graph=outline.graph_header,
        properties={**metadata["properties"], **properties},
    )


def resumable(outline: Outline, trainer: Trainer) -> Message:
    state, properties = trainer.state(), recipe.saved(trainer)
    nodes = [node.message for node in outline.nodes]
    outputs = [outline.declarations[name] for name in outline.output_names]
    return _encoded(
        outline, nodes, {**outline.initializers, **state}, outline.input_names, outputs, properties
    )


@no_grad
def for_inference(
    network: Network, outputs: Sequence[str], scheme: str | None, calibration: Any
) -> tuple[Message, QuantizationReport | None]:
    """The model that gives `outputs`. `calibration` is one batch of inputs, or several."""
    outline, report = network.outline, None
    sources, needed = inference_nodes(outline, outputs)
    kept = {name: held for name, held in outline.initializers.items() if name in needed}
    nodes, header = [node.message for node in sources], []
    if scheme is not None:
        tensors = {name: held for name, held in kept.items() if isinstance(held, Tensor)}
        graph = Rewrite(outline, sources, tensors, outputs)
        single = isinstance(calibration, Mapping | np.ndarray | Tensor)
        batches = [calibration] if single else calibration
        report = schemes.quantize(graph, scheme, batches, network.probe)
        kept = {**{name: kept[name] for name in kept if name not in tensors}, **graph.tensors}
        nodes, header = graph.nodes, graph.header
    inner = [name for name in outputs if name not in outline.declarations]
    declarations = dict(outline.declarations)
    for name, sample in zip(inner, network.probe(inner, None) if inner else (), strict=True):
        declarations[name] = protobuf.value_info(name, sample.dtype, [None] * sample.ndim)
    inputs = [name for name in outline.input_names if name in needed]
    declared = [declarations[name] for name in outputs]
    return _encoded(outline, nodes, kept, inputs, declared, {}, header), report


def weight_blob(
    outline: Outline, outputs: Sequence[str], halved: bool, changeable: Collection[str]
) -> Iterator[bytes | memoryview]:
    read = (
        name
        for node in inference_nodes(outline, outputs)[0]
        for name in (*node.message.inputs, *node.message.captured)
    )
    constants = {name: outline.initializers[name] for name in read if name in outline.initializers}
    if unknown := sorted(set(changeable) - constants.keys()):
        raise InputError(f"export_weights: inference reads no weights named {unknown}")
    for name, held in constants.items():
        if not isinstance(held, Tensor):
            raise UnsupportedError(f"export_weights: the dtype of {name!r} has no flat form")
        if name in changeable:
            yield np.array(held.shape, "<i4").tobytes()
        if halved and held.dtype is float32:
            half = apply("cast", held, dtype=float16)
            if bool(apply("any", apply("isinf", half) != apply("isinf", held))):
                raise InputError(f"export_weights: {name!r} has values too large for float16")
            held = half
        yield raw_bytes(held)
