"""Puts a recorded model together as an ONNX message."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._core.dispatch import apply
from ..._core.sizes import Size
from ..._core.tensor import Tensor
from ..._hosts import shared_engine
from ..._hosts.errors import UnsupportedError
from .. import protobuf
from .recorder import Recorder
from .rules import complex_parts
from .site import IR_VERSION, OPSET, Site
from .writer import Writer


class Held(NamedTuple):
    """One of the model's own tensors."""

    tensor: Tensor
    name: str | None
    is_weight: bool


def as_model(
    recorder: Recorder, held: Mapping[int, Held], inputs: Sequence[str], outputs: Mapping[str, int]
) -> protobuf.Message:
    """`inputs` has the name of each input, and `outputs` the value of each name."""
    layouts, sizes = recorder.layouts, recorder.scope
    if any(layouts[value][0].kind == "c" for value in (*recorder.inputs, *outputs.values())):
        raise UnsupportedError("export: an input or output is complex; use its two parts instead")
    taken = [*inputs, *outputs, *(each.name for each in held.values() if each.name)]
    writer = Writer(recorder.engine or shared_engine(None), sizes, taken)
    writer.names.update(zip(recorder.inputs, inputs, strict=True))
    statistics = {v for site in recorder.sites if site.op == "batch_norm" for v in site.values[1:3]}
    for value, (tensor, name, is_weight) in held.items():
        if value not in layouts:
            continue
        if tensor.dtype.kind == "c":
            writer.names[value] = writer.constant(apply("real", tensor))
            writer.imaginary_names[value] = writer.constant(apply("imag", tensor))
        elif is_weight or value in statistics:
            writer.names[value] = writer.initializer(tensor, name)
        else:
            # Whoever trains the file takes each initializer for a weight, so a buffer is none.
            writer.names[value] = writer.constant(tensor)
    # An op that ONNX lacks is an error only if a result needs it.
    lacking: dict[str, str] = {}
    for site in recorder.sites:
        sizes.place = site.place
        reason = f"export: ONNX has no form of the further results of {site.op}"
        try:
            _write(site, writer)
        except UnsupportedError as error:
            reason = str(error)
        for value in site.outputs:
            if value not in writer.names:
                name = writer.names[value] = writer.imaginary_names[value] = writer.new_name()
                lacking[name] = f"{reason}, at {site.place}" if site.place else reason
    zero = writer.sizes.zero_or_failure()
    for name, value in outputs.items():
        source = writer.names.get(value) or writer.constant(recorder.program.constants[value])
        if zero is not None:
            # The result needs the checks, so that no runtime leaves them out.
            shape = writer.node("Add", writer.node("Shape", source), zero)
            source = writer.node("Reshape", source, shape, allowzero=1)
        writer.nodes.append(protobuf.Node(protobuf.operation("Identity"), [source], [name]))
    nodes, needed = protobuf.pruned(writer.nodes, outputs)
    if reasons := [reason for name, reason in lacking.items() if name in needed]:
        raise UnsupportedError(reasons[0])

    def described(name: str, value: int) -> protobuf.Message:
        dtype, shape = layouts[value]
        axes = [sizes.name_of(size) if type(size) is Size else size for size in shape]
        return protobuf.value_info(name, dtype, axes)

    return protobuf.model(
        protobuf.header(OPSET, IR_VERSION),
        nodes=nodes,
        initializers=[data for name, data in writer.initializers.items() if name in needed],
        inputs=map(described, inputs, recorder.inputs),
        outputs=map(described, outputs, outputs.values()),
        rest_of_graph=protobuf.encoded("GraphProto", name="main"),
        properties={},
    )


def _write(site: Site, writer: Writer) -> None:
    if site.rule is None:
        raise UnsupportedError(f"export: ONNX has no form of {site.op}")
    site.begin(writer)
    if complex_parts.has_complex(site):
        complex_parts.write(site)
    else:
        writer.names.update(zip(site.outputs, site.written(), strict=False))
