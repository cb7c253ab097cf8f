"""`tv.export`."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..._core.dispatch import apply, engine_of
from ..._core.mode import no_grad
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.errors import InputError, UnsupportedError
from ..._io.files import Destination, write_whole
from ..._tracing.compile import Compiled
from ...nn import Module, Parameter
from .. import protobuf
from . import assumptions, far_sizes, onnx_complex, onnx_layers, onnx_ops  # noqa: F401
from .recorder import Dynamic, Recorder, numbered
from .site import IR_VERSION, OPSET, Site
from .sizes import Recorded, Sizes
from .writer import Writer


def export(
    model: Callable[..., Any],
    example_inputs: Any,
    destination: Destination,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
) -> None:
    """Writes a module, in evaluation mode, or a function of tensors as an ONNX file.

    `example_inputs` is one tensor or array, a tuple of them, or a dict by argument name.
    `dynamic_axes` names the axes that may vary, as `{"x": {0: "batch"}}`; axes of one name vary
    together. By default the first axis of the inputs does, if the model allows that.
    """
    model = model.function if isinstance(model, Compiled) else model
    by_name = isinstance(example_inputs, Mapping)
    several = by_name or isinstance(example_inputs, tuple) or _is_list_of_arrays(example_inputs)
    given = list(example_inputs.values()) if by_name else example_inputs
    given = list(given) if several else [given]
    state = model._state() if isinstance(model, Module) else {}
    engine = engine_of("export", [*given, *state.values()])
    inputs = [as_tensor(x, engine).detach() for x in given]
    own_names = list(example_inputs) if by_name else _argument_names(model, len(inputs))
    names = _checked_names("input_names", input_names or own_names, len(inputs))

    def call(*tensors: Tensor) -> Any:
        return model(**dict(zip(own_names, tensors, strict=True))) if by_name else model(*tensors)

    def written(dynamic: Dynamic) -> protobuf.Message:
        recorder = Recorder(call, inputs, dynamic)
        recordings = recorder.recordings()
        outputs = _checked_names(
            "output_names", output_names or recorder.output_names, len(recorder.output_names)
        )
        if clash := set(names) & set(outputs):
            raise InputError(f"export: {sorted(clash)} name both an input and an output")
        weights = {
            id(tensor): name
            for name, tensor in reversed(state.items())
            if name not in (*names, *outputs)
        }
        axes = dict(zip(names, dynamic, strict=True))
        message = _model(recordings, recorder.held, weights, axes, outputs)
        assumptions.check(recorder)
        far_sizes.check(message, recorder, recordings[0])
        return message

    with _evaluating(model), no_grad():
        if dynamic_axes is not None:
            message = written(_dynamic(dynamic_axes, names, output_names or (), inputs))
        else:
            batch = next((x.shape[0] for x in inputs if x.ndim), None)
            try:
                message = written([{0: "batch"} if x.shape[:1] == (batch,) else {} for x in inputs])
            except UnsupportedError:
                message = written([{} for _ in inputs])
    write_whole(destination, message)


def _is_list_of_arrays(given: Any) -> bool:
    return isinstance(given, list) and all(hasattr(item, "shape") for item in given)


def _argument_names(model: Callable[..., Any], count: int) -> list[str]:
    parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] if len(names) >= count else numbered("input", count)


def _checked_names(option: str, names: Sequence[str], count: int) -> list[str]:
    if isinstance(names, str) or len(set(names)) != count or len(names) != count or not all(names):
        raise InputError(f"export: {option} must be {count} different names, not {names!r}")
    return list(names)


def _dynamic(
    given: Mapping[str, Any], names: list[str], outputs: Sequence[str], inputs: list[Tensor]
) -> Dynamic:
    # An output's axes are found, but PyTorch's users list them too.
    if unknown := given.keys() - {*names, *outputs}:
        raise InputError(f"export: dynamic_axes has {sorted(unknown)}, but the inputs are {names}")
    dynamic = []
    for name, x in zip(names, inputs, strict=True):
        axes = given.get(name, {})
        axes = axes if isinstance(axes, Mapping) else {axis: f"{name}_{axis}" for axis in axes}
        if not all(-x.ndim <= axis < x.ndim for axis in axes):
            raise InputError(f"export: {name} of shape {list(x.shape)} has no axes {list(axes)}")
        dynamic.append({axis % x.ndim: symbol for axis, symbol in axes.items()})
    return dynamic


@contextlib.contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    modules = model.modules() if isinstance(model, Module) else ()
    modes = [(module, module.training) for module in modules]
    for module, _ in modes:
        module.training = False
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode


def _model(
    recordings: list[Recorded],
    held: list[Tensor],
    weight_names: Mapping[int, str],
    inputs: Mapping[str, Mapping[int, str]],
    output_names: list[str],
) -> protobuf.Message:
    program, layouts = recordings[0]
    ends = (*program.inputs[: len(inputs)], *program.outputs)
    if any(layouts[value][0].kind == "c" for value in ends):
        raise UnsupportedError("export: an input or output is complex; use its two parts instead")
    engine = engine_of("export", held)
    writer = Writer(engine, [*inputs, *output_names, *weight_names.values()])
    writer.names.update(zip(program.inputs, inputs, strict=False))
    used = {*program.outputs, *(value for step in program.steps for value in step.inputs)}
    statistics = {v for step in program.steps if step.op == "batch_norm" for v in step.inputs[1:3]}
    for value, tensor in zip(program.inputs[len(inputs) :], held, strict=True):
        if value in used and tensor.dtype.kind == "c":
            writer.names[value] = writer.constant(apply("real", tensor))
            writer.imaginary_names[value] = writer.constant(apply("imag", tensor))
        elif value in used:
            # Whoever trains the file takes each initializer for a weight, so buffers are not.
            if isinstance(tensor, Parameter) or tensor.requires_grad or value in statistics:
                writer.names[value] = writer.initializer(tensor, weight_names.get(id(tensor)))
            else:
                writer.names[value] = writer.constant(tensor)
    sizes = Sizes(recordings)
    for step, constants in sizes.steps(writer.names):
        site = Site(writer, recordings[0], step, constants)
        if onnx_complex.has_complex(site):
            onnx_complex.write(site)
        else:
            writer.names.update(zip(step.outputs, site.written(), strict=False))
    symbols = {
        sizes.shapes[value][axis]: symbol
        for value, axes in zip(program.inputs, inputs.values(), strict=False)
        for axis, symbol in axes.items()
    }

    def described(name: str, value: int) -> protobuf.Message:
        seen = sizes.shapes.get(value) or [(size,) for size in layouts[value][1]]
        shape = [axis[0] if len(set(axis)) == 1 else symbols.get(axis) for axis in seen]
        return protobuf.value_info(name, layouts[value][0], shape)

    for name, value in zip(output_names, program.outputs, strict=True):
        source = writer.names.get(value) or writer.constant(program.constants[value])
        writer.nodes.append(protobuf.Node(protobuf.operation("Identity"), [source], [name]))
    return protobuf.model(
        protobuf.header(OPSET, IR_VERSION),
        nodes=protobuf.pruned(writer.nodes, output_names)[0],
        initializers=writer.initializers,
        inputs=map(described, inputs, program.inputs),
        outputs=map(described, output_names, program.outputs),
        rest_of_graph=protobuf.field(2, "main"),
        properties={},
    )
