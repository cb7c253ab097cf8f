"""`tv.export`."""

from __future__ import annotations

import contextlib
import inspect
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..._core.dispatch import engine_of
from ..._core.facade import plain
from ..._core.mode import no_grad
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.errors import InputError, UnsupportedError
from ..._io.files import Destination, write_whole
from ..._tracing import nested
from ..._tracing.compile import uncompiled
from ...nn import Module, Parameter
from .. import protobuf
from .graph import Held, as_model
from .recorder import CHANGES_ITSELF, Recorder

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

    The file is right at every size that it accepts. Arithmetic on `x.shape` goes into the graph,
    and a comparison of sizes becomes a check that fails where the answer would differ. Taking a
    dynamic size's plain value, as `len(x)` does, raises `UnsupportedError`.

    Args:
        model: A module or a function, compiled or not.
        example_inputs: One tensor or array, a tuple of them, or a dict by argument name.
        destination: A path or a binary file.
        input_names: By default, the names of the model's arguments.
        output_names: By default "output", numbered if there are several, or a dict's keys.
        dynamic_axes: The axes that may vary, as `{"x": {0: "batch"}}` or `{"x": [0]}`. Axes of one
            name vary together. By default the first axis does, if the model allows that.

    Example:
        >>> tv.export(lambda x: x[: x.shape[0] // 2], tv.ones(4), "half.onnx")
        >>> tv.load("half.onnx").predict([tv.ones(7)])["output"].shape
        (3,)
    """
    model = uncompiled(model)
    by_name = isinstance(example_inputs, Mapping)
    several = by_name or isinstance(example_inputs, tuple) or _is_list_of_arrays(example_inputs)
    given = list(example_inputs.values()) if by_name else example_inputs
    given = list(given) if several else [given]
    state = model._state() if isinstance(model, Module) else {}
    engine = engine_of("export", [*map(plain, given), *map(plain, state.values())])
    inputs = [as_tensor(x, engine).detach() for x in given]
    own_names = list(example_inputs) if by_name else _argument_names(model, len(inputs))
    names = _checked_names("input_names", input_names or own_names, len(inputs))

    def call(tensors: list[Tensor]) -> Any:
        # An example from `tenvoy.torch` reaches the model as such a tensor.
        arguments = [
            x if plain(example) is example else example._around(x)
            for x, example in zip(tensors, given, strict=True)
        ]
        if by_name:
            return model(**dict(zip(own_names, arguments, strict=True)))
        return model(*arguments)

    def written(dynamic: Dynamic) -> protobuf.Message:
        with contextlib.closing(Recorder()) as recorder:
            values, default_names = _record(recorder, call, inputs, dynamic)
            outputs = _checked_names("output_names", output_names or default_names, len(values))
            if clash := set(names) & set(outputs):
                raise InputError(f"export: {sorted(clash)} name both an input and an output")
            weights = {name: x for name, x in state.items() if name not in (*names, *outputs)}
            held = _held(recorder, weights)
            _check_axes(recorder)
            message = as_model(recorder, held, names, dict(zip(outputs, values, strict=True)))
            _check_axes(recorder)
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


def _record(
    recorder: Recorder, call: Callable[[list[Tensor]], Any], inputs: list[Tensor], dynamic: Dynamic
) -> tuple[list[int], list[str]]:
    """Runs the model, and gives the values of its results and names for them."""
    tensors = [recorder.add_input(x, axes) for x, axes in zip(inputs, dynamic, strict=True)]
    results: list[Any] = []
    with recorder.recording():
        result = call(tensors)
        nested.flatten_result(result, results, [])
        values = [recorder.final_value(as_tensor(x, recorder.engine)) for x in results]
    if recorder.draws or not results:
        recorder.refuse(CHANGES_ITSELF if results else "it returns no tensor")
    if recorder.refusal:
        raise UnsupportedError(
            f"export: no graph can stand for the model, since {recorder.refusal}"
        )
    is_flat = isinstance(result, dict) and all(
        isinstance(plain(x), Tensor) for x in result.values()
    )
    return values, list(result) if is_flat else _numbered("output", len(values))


def _held(recorder: Recorder, weights: dict[str, Any]) -> dict[int, Held]:
    """The model's own tensors, by their values."""
    names = {id(plain(tensor)): name for name, tensor in reversed(weights.items())}
    own = {value: x for value, x in recorder.externals.items() if value not in recorder.inputs}
    held = {
        value: Held(
            Tensor(x._engine, x._handle),
            names.get(id(x)),
            isinstance(x, Parameter) or x.requires_grad,
        )
        for value, x in own.items()
    }
    # One that only the trace still holds was made during the call, by ops that it did not see.
    references = list(map(weakref.ref, own.values()))
    own.clear()
    recorder.externals.clear()
    if any(reference() is None for reference in references):
        raise UnsupportedError(
            "export: the model uses a tensor that was computed outside the export while it ran, "
            "as in another thread"
        )
    return held


def _check_axes(recorder: Recorder) -> None:
    if reason := recorder.scope.pinning:
        raise UnsupportedError(
            f"export: {reason}. To keep an axis fixed instead, leave it out of dynamic_axes"
        )


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{index}" for index in range(count)]


def _is_list_of_arrays(given: Any) -> bool:
    return isinstance(given, list) and all(hasattr(item, "shape") for item in given)


def _argument_names(model: Callable[..., Any], count: int) -> list[str]:
    parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] if len(names) >= count else _numbered("input", count)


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
