"""Writes a model that is being trained: as ONNX, or as a flat blob of its weights."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from .._core.dispatch import apply
from .._core.tensor import Tensor
from .._core.transfer import raw_bytes
from .._hosts.dtypes import float16, float32
from .._hosts.errors import InputError, UnsupportedError
from .._io.progress import progress
from .._onnx import protobuf
from .._onnx.protobuf import Message, operation
from .outline import OnnxNode, Outline
from .quantize import FIRST_OPSET, Quantizer

# An activation whose outliers would make its mean relative error larger stays float.
MAX_ROUNDING_ERROR = 0.05

# Gives the named tensors of the model for one batch of inputs.
Probe = Callable[[Sequence[str], object], Sequence[Tensor]]


def _for_inference(node: OnnxNode) -> OnnxNode:
    inputs, outputs = node.message.inputs, node.message.outputs
    if not node.has_modes:
        return node
    if node.op_type == "Dropout":
        return node._replace(
            op_type="Identity",
            message=protobuf.Node(operation("Identity"), inputs[:1], outputs[:1]),
        )
    if len(outputs) == 1 and not node.numbers.get("training_mode"):
        return node
    numbers = {
        name: float(node.numbers[name]) for name in ("epsilon", "momentum") if name in node.numbers
    }
    return node._replace(
        message=protobuf.Node(operation(node.op_type, **numbers), inputs, outputs[:1])
    )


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
) -> Message:
    metadata = outline.description["metadata"]
    # Before version 4, each initializer had to be an input too.
    version = protobuf.field(1, 4) if metadata["ir_version"] < 4 else []
    return protobuf.model(
        outline.header + version,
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


def resumable(
    outline: Outline, state: Mapping[str, Tensor], properties: Mapping[str, str]
) -> Message:
    nodes = [node.message for node in outline.nodes]
    outputs = [outline.declarations[name] for name in outline.output_names]
    return _encoded(
        outline, nodes, {**outline.initializers, **state}, outline.input_names, outputs, properties
    )


def for_inference(
    outline: Outline,
    outputs: Sequence[str],
    quantization: str | None,
    calibration: Iterable[object],
    probe: Probe,
) -> Message:
    nodes, needed = inference_nodes(outline, outputs)
    kept = {name: held for name, held in outline.initializers.items() if name in needed}
    opsets = outline.description["metadata"]["opsets"]
    opset = opsets.get("") or opsets.get("ai.onnx") or 0
    tensors = {name: held for name, held in kept.items() if isinstance(held, Tensor)}
    quantizer = Quantizer(nodes, dict(tensors), outline.values, opset)
    if quantization == "full":
        if opset < FIRST_OPSET:
            raise UnsupportedError(
                f"opset {opset} of ONNX has no quantized activations; it needs {FIRST_OPSET}"
            )
        readers = quantizer.activations(outputs)
        quantizer.quantize_activations(readers, _ranges(list(readers), calibration, probe))
    if quantization is not None:
        quantizer.quantize_weights(
            [name for name in tensors if name not in outline.settings], quantization == "full"
        )
    inner = [name for name in outputs if name not in outline.declarations]
    declarations = dict(outline.declarations)
    for name, sample in zip(inner, probe(inner, None) if inner else (), strict=True):
        declarations[name] = protobuf.value_info(name, sample.dtype, [None] * sample.ndim)
    initializers = {
        **{name: held for name, held in kept.items() if name not in tensors},
        **quantizer.tensors,
    }
    inputs = [name for name in outline.input_names if name in needed]
    return _encoded(
        outline, quantizer.nodes, initializers, inputs, [declarations[name] for name in outputs], {}
    )


def _ranges(
    names: Sequence[str], calibration: Iterable[object], probe: Probe
) -> dict[str, tuple[float, float]]:
    """The least and greatest value over all batches, zero included, of each that int8 suits."""
    # For each tensor and batch: its extremes, the sum of its magnitudes, and its count of nonzeros.
    seen: dict[str, list[list[float]]] = defaultdict(list)
    batches = 0
    for feeds in progress(calibration, "Calibrating"):
        batches += 1
        for name, x in zip(names, probe(names, feeds), strict=True):
            if x.dtype is float32 and x.size:
                numbers = [float(n) for n in (x.min(), x.max(), abs(x).sum(), (x != 0).sum())]
                if not math.isfinite(sum(numbers)):
                    raise InputError(f"calibration batch {batches} makes {name!r} infinite or NaN")
                seen[name].append(numbers)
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
