"""Runs a model on arrays that are both a cache's past and its present, as onnxruntime can."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .feeds import arguments
from .lane import Lane

if TYPE_CHECKING:
    from .model import Model


def run_on_buffers(
    model: Model,
    shared: Mapping[str, str],
    lane: Lane,
    feeds: Mapping[str, Any],
    names: Sequence[str],
) -> list[Any]:
    """The named outputs. Those in `shared` go into the arrays that are fed for those inputs.

    Natively, attention writes its new positions straight into such an array. A sandbox is given
    only the positions in use, and gives only those back. An output that could not be stored so is
    given as a new array.
    """
    engine, program = lane.engine, lane.program
    takes = {info.name: at for at, info in enumerate(model.inputs)}
    gives = {info.name: at for at, info in enumerate(model.outputs)}
    if not (shared and takes.keys() >= feeds.keys() and gives.keys() >= set(names)):
        return model._selected(lane, feeds, names)
    values = arguments(engine, feeds, model.inputs)
    # An array that had to be converted is no longer the caller's.
    pairs = {
        takes[name]: gives[output]
        for output, name in shared.items()
        if values[takes[name]] is feeds[name] and feeds[name].flags.carray
    }
    shapes: list[Any] = [model._resized.get(info.name) for info in model.inputs]
    is_native, trimmed = engine.device == "native", []
    if not is_native:
        (places,) = engine.call(engine.op("trimmable_inputs", {}), program.handle)
        trimmed = [at for at in places.tolist() if at in pairs and values[at].ndim == 4]
    for at in trimmed:
        shapes[at] = [*values[at].shape[:2], None, values[at].shape[3]]
    if trimmed:
        cut = [value[:, :, :0] if at in trimmed else value for at, value in enumerate(values)]
        (used,) = engine.call(engine.op("used_positions", {"shapes": shapes}), program.handle, *cut)
        for at in trimmed:
            values[at] = values[at][:, :, : int(used)]
    attrs = {"lent": list(pairs), "returned": list(pairs.values()), "in_place": is_native}
    results = program.call(engine, engine.op("run_on_buffers", attrs | {"shapes": shapes}), values)
    for at, source in pairs.items():
        result, part = results[source], values[at]
        if isinstance(result, np.ndarray):
            if (result.dtype, result.shape) != (part.dtype, part.shape):
                continue
            part[...] = result
        results[source] = feeds[model.inputs[at].name]
    return [results[gives[name]] for name in names]
