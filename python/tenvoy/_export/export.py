"""`tv.export`."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .._autograd.history import no_grad
from .._dispatch import apply, engine_of
from .._errors import InputError, TenvoyError, UnsupportedError
from .._files import Destination, write_whole
from .._tensor import Tensor
from .._tracing import nested
from .._tracing.program import Step, run_on
from .._tracing.trace import Trace
from .._transfer import as_tensor
from ..nn import Module
from . import onnx_layers, onnx_ops, protobuf  # noqa: F401 (they fill the table of writers)
from .decompositions import DECOMPOSITIONS
from .site import IR_VERSION, OPSET, Site
from .sizes import Recorded, Sizes, same_steps
from .writer import Writer

# For each input, the names of its dynamic axes.
Dynamic = list[dict[int, str]]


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
    by_name = isinstance(example_inputs, Mapping)
    several = by_name or isinstance(example_inputs, tuple) or _is_list_of_arrays(example_inputs)
    given = (
        list(example_inputs.values() if by_name else example_inputs)
        if several
        else [example_inputs]
    )
    state = model._state() if isinstance(model, Module) else {}
    engine = engine_of("export", [*given, *state.values()])
    inputs = [as_tensor(x, engine).detach() for x in given]
    own_names = list(example_inputs) if by_name else _argument_names(model, len(inputs))
    names = _checked_names("input_names", input_names or own_names, len(inputs))

    def call(*tensors: Tensor) -> Any:
        return model(**dict(zip(own_names, tensors, strict=True))) if by_name else model(*tensors)

    def written(dynamic: Dynamic) -> protobuf.Message:
        recorder = _Recorder(call, inputs, dynamic)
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
        return _model(
            recordings, recorder.held, weights, dict(zip(names, dynamic, strict=True)), outputs
        )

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
    return names[:count] if len(names) >= count else _numbered("input", count)


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{index}" for index in range(count)]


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
    modes = (
        [(module, module.training) for module in model.modules()]
        if isinstance(model, Module)
        else []
    )
    for module, _ in modes:
        module.training = False
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode


class _Recorder:
    def __init__(self, call: Callable[..., Any], inputs: list[Tensor], dynamic: Dynamic) -> None:
        self._call, self._inputs, self._dynamic = call, inputs, dynamic
        self._example: dict[str, int] = {}
        for x, axes in zip(inputs, dynamic, strict=True):
            for axis, symbol in axes.items():
                if self._example.setdefault(symbol, x.shape[axis]) != x.shape[axis]:
                    raise InputError(f"export: the examples give {symbol!r} two sizes")
                if not x.shape[axis]:
                    raise UnsupportedError(f"export: the example is empty along {symbol!r}")

    def _record(self, sizes: Mapping[str, int]) -> Recorded:
        inputs = []
        for x, axes in zip(self._inputs, self._dynamic, strict=True):
            for axis, symbol in axes.items():
                rows = apply("arange", on=x._engine, start=0, stop=sizes[symbol], step=1)
                x = apply("gather", x, rows % x.shape[axis], axis=axis)
            inputs.append(apply("copy", x))
        trace = Trace(DECOMPOSITIONS)
        for x in inputs:
            trace.value_of(x)
        results: list[Any] = []
        with trace.recording():
            result = self._call(*inputs)
            nested.flatten_result(result, results, [])
            values = [trace.final_value(as_tensor(tensor)) for tensor in results]
            program, _, written = trace.finish([as_tensor(tensor) for tensor in results])
        if trace.draws or any(all(tensor is not x for x in inputs) for tensor in written):
            trace.refuse("it draws random numbers or changes a tensor that it holds")
        if trace.refusal or not results:
            raise UnsupportedError(
                "export: no graph can stand for the model, since "
                f"{trace.refusal or 'it returns no tensor'}"
            )
        flat = isinstance(result, dict) and all(
            isinstance(item, Tensor) for item in result.values()
        )
        self.output_names = list(result) if flat else _numbered("output", len(results))
        self.held = list(trace.externals.values())[len(inputs) :]
        program = program.pruned(values)
        layouts: dict[int, Any] = {}
        run = run_on(inputs[0]._engine if inputs else results[0]._engine)

        def run_and_note(step: Step, known: dict[int, Any]) -> Sequence[Tensor]:
            outputs = run(step, known)
            layouts.update(
                (value, (y.dtype, y.shape)) for value, y in zip(step.outputs, outputs, strict=False)
            )
            return outputs

        program.run([*inputs, *self.held], run_and_note)
        for value, x in (*trace.externals.items(), *program.constants.items()):
            if isinstance(x, Tensor):
                layouts[value] = x.dtype, x.shape
        return Recorded(program, layouts)

    def recordings(self) -> list[Recorded]:
        """At the example's sizes, then with each dynamic axis changed, then with all changed."""
        recordings, failure = [self._record(self._example)], "it runs other ops there"
        # A size of 1 broadcasts, so code may take a path there that suits no other.
        base = {symbol: max(size, 2) for symbol, size in self._example.items()}
        rebased = base != self._example

        def attempt(sizes: Mapping[str, int]) -> bool:
            nonlocal failure, rebased
            try:
                recorded = self._record(sizes)
            except (TenvoyError, ValueError, IndexError, AssertionError) as error:
                failure = str(error)
                return False
            if rebased:
                recordings[0], rebased = recorded, False
            elif same_steps(recordings[0].program, recorded.program):
                recordings.append(recorded)
            else:
                raise UnsupportedError(f"export: the model runs other ops at sizes {dict(sizes)}")
            return True

        if rebased and not attempt(base):
            raise UnsupportedError(f"export: the model fails at sizes {base}: {failure}")
        changed: dict[str, int] = {}
        for symbol, size in base.items():
            # Odd and even sizes tell apart roundings; smaller ones fit a table of positions.
            candidates = [
                size + 1,
                2 * size,
                size + 3,
                size - 1,
                size // 2,
                3 * size,
                size - 3,
                size // 4,
            ]
            working: list[int] = []
            for other in dict.fromkeys(n for n in candidates if n > 1 and n != size):
                if len(working) < 3 and attempt({**base, symbol: other}):
                    working.append(other)
            if not working:
                raise UnsupportedError(
                    f"export: the model fails at other sizes of {symbol!r}: {failure}"
                )
            changed[symbol] = working[len(changed) % len(working)]
        if len(changed) > 1:
            attempt(changed)
        return recordings


def _model(
    recordings: list[Recorded],
    held: list[Tensor],
    weight_names: Mapping[int, str],
    inputs: Mapping[str, Mapping[int, str]],
    output_names: list[str],
) -> protobuf.Message:
    program, layouts = recordings[0]
    engine = engine_of("export", held)
    writer = Writer(engine, [*inputs, *output_names, *weight_names.values()])
    writer.names.update(zip(program.inputs, inputs, strict=False))
    used = {*program.outputs, *(value for step in program.steps for value in step.inputs)}
    for value, tensor in zip(program.inputs[len(inputs) :], held, strict=True):
        if value in used:
            # Only what can be trained, or has a name in the state dict, is an initializer.
            weight = id(tensor) in weight_names or tensor.requires_grad
            writer.names[value] = (
                writer.initializer(tensor, weight_names.get(id(tensor)))
                if weight
                else writer.constant(tensor)
            )
    sizes = Sizes(recordings)
    for step, constants in sizes.steps():
        Site(writer, recordings[0], step, constants).write()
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
