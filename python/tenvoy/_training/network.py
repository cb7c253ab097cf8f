"""A model whose weights can change: it predicts op by op, with its layers as in inference."""

from __future__ import annotations

import functools
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._hosts.devices import open_device
from .._model.feeds import Feeds, by_name
from .._model.resize import resized_inputs, resized_outputs
from .._model.source import Source
from .._model.values import Shape, TensorInfo
from .._onnx.outline import Outline
from .._tracing.compile import Compiled
from .feeds import Feeder
from .forward import Forward


def outlined(source: Source, device: Mapping[str, Any], allowed_ops: list[str] | None) -> Outline:
    """Reads a model into a new engine."""
    return Outline(open_device(**device), source, allowed_ops)


class Network:
    """`outputs` names the tensors that a prediction gives, and `level` is its precision."""

    def __init__(self, outline: Outline, outputs: Sequence[str], level: str = "O0") -> None:
        self.outline, self.output_names, self._level = outline, tuple(outputs), level
        declared = {entry["name"]: entry for entry in outline.description["outputs"]}
        unknown: dict[str, Any] = {
            "shape": None,
            "dtype": None,
            "key_dtype": None,
            "containers": [],
        }
        described = [declared.get(name, {**unknown, "name": name}) for name in outputs]
        self._declared_inputs = list(map(TensorInfo.from_json, outline.description["inputs"]))
        self._declared_outputs = list(map(TensorInfo.from_json, described))
        self.inputs, self.outputs = list(self._declared_inputs), list(self._declared_outputs)
        self.resized: dict[str, Shape] = {}
        self.feeder = Feeder(outline.engine)
        self.compiled = Compiled(self._forward, warns=False)

    def _guarded(self) -> list[Any]:
        return [self.outline.weights]

    def tensors(
        self, feeds: Feeds, needed: Sequence[str], inputs: Sequence[TensorInfo] | None = None
    ) -> dict[str, Tensor]:
        """The feeds that are `needed`, checked. A list may have just those, or every input."""
        if isinstance(feeds, list | tuple) and len(feeds) == len(needed):
            feeds = dict(zip(needed, feeds, strict=True))
        return self.feeder.tensors(by_name(feeds, self.inputs), needed, inputs or self.inputs)

    def _forward(
        self, names: tuple[str, ...], feeds: Mapping[str, Tensor], level: str
    ) -> list[Tensor]:
        forward = Forward(self.outline, level, lambda _: secrets.randbits(63))
        return forward.run(self.outline.pruned(names), feeds)

    def _inputs_for(self, names: Sequence[str]) -> list[str]:
        return self.outline.inputs_read(self.outline.pruned(names))

    @functools.cached_property
    def _usual_inputs(self) -> list[str]:
        return self._inputs_for(self.output_names)

    def predict(
        self,
        feeds: Feeds,
        outputs: Sequence[str] | None = None,
        inputs: Sequence[TensorInfo] | None = None,
    ) -> dict[str, Any]:
        """`inputs` stand in for the model's own, while `resize` tries them."""
        names = self.output_names if outputs is None else tuple(outputs)
        needed = self._usual_inputs if outputs is None else self._inputs_for(names)
        with no_grad():
            found = self.compiled(names, self.tensors(feeds, needed, inputs), self._level)
            # An output may be a broadcast, which takes its full size only here.
            self.outline.allowance.check(sum(y.nbytes for y in found))
            return {name: np.array(y.numpy()) for name, y in zip(names, found, strict=True)}

    def resize(self, shapes: Feeds) -> None:
        resized, inputs = resized_inputs(self._declared_inputs, self.resized, shapes)

        def trial(*arrays: Any) -> list[Any]:
            self.outline.allowance.renew()
            feeds = {info.name: array for info, array in zip(inputs, arrays, strict=True)}
            return list(self.predict(feeds, None, inputs).values())

        outputs = resized_outputs(self._declared_inputs, inputs, self._declared_outputs, trial)
        self.resized, self.inputs, self.outputs = resized, inputs, outputs

    def probe(self, names: Sequence[str], feeds: Any) -> Sequence[Tensor]:
        """Any of the model's tensors. With no feeds, zeros of the shapes last seen stand in."""
        self.outline.require_tensors()
        if feeds is None:
            feeds = self.feeder.stand_ins(self.inputs)
        elif not isinstance(feeds, Mapping | list | tuple):
            feeds = [feeds]
        with no_grad():
            return self._forward(tuple(names), self.tensors(feeds, self._inputs_for(names)), "O0")
