"""A model as one engine holds it."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from .._hosts import Engine, Handle
from .narrow import call_widened, stand_in
from .source import Source
from .strings import Translator
from .values import TensorInfo

# Each selection of outputs has a list of steps of its own, though no weights.
_MAX_SELECTIONS = 16


class Program:
    """The handle of a loaded model, and what its values need on their way in and out."""

    def __init__(
        self,
        engine: Engine,
        source: Source,
        settings: Mapping[str, Any],
        overridden: tuple[str, ...] = (),
    ) -> None:
        self._source, self._settings, self._overridden = source, settings, overridden
        reader = source.read_into(engine)
        self.handle, text = engine.run("load_onnx", reader, overridden=overridden, **settings)
        description = engine.to_json(text)
        self.inputs, self.outputs, self.overridable = (
            [TensorInfo.from_json(fields) for fields in description[key]]
            for key in ("inputs", "outputs", "overridable")
        )
        self.metadata: dict[str, Any] = description["metadata"]
        self.is_seeded: bool = description["is_seeded"]
        translator = Translator(description, self.inputs, self.outputs)
        self.translator = translator if translator.is_needed else None
        self._widens = any(
            info.dtype and stand_in(info.dtype) is not info.dtype for info in self.outputs
        )
        #: Whether `Engine.call` does all that `call` would.
        self.is_plain = not (self.translator or self._widens)
        self._variant: Program | None = None
        self._selections: dict[tuple[int, ...], Program] = {}

    def call(self, engine: Engine, run: Handle, inputs: list[Any]) -> list[Any]:
        """Applies the op `run` to the model and its inputs."""
        if self.translator:
            return self.translator.call(engine, run, self.handle, inputs)
        if self._widens:
            return call_widened(engine, run, self.handle, *inputs)
        return engine.call(run, self.handle, *inputs)

    def with_inputs(self, engine: Engine, overridden: tuple[str, ...]) -> Program:
        """The model loaded anew, since the optimiser took these inputs' defaults for constants."""
        variant = self._variant
        if variant is None or variant._overridden != overridden:
            # The old variant makes room for the new one.
            variant = self._variant = None
            variant = self._variant = Program(engine, self._source, self._settings, overridden)
        return variant

    def with_outputs(self, engine: Engine, positions: tuple[int, ...]) -> Program:
        """A model on the same weights that computes these outputs, with `None` for the rest."""
        selection = self._selections.get(positions)
        if selection is None:
            if len(self._selections) >= _MAX_SELECTIONS:
                self._selections.clear()
            # The strings that a run makes come back in one more output than the model declares.
            table = (len(self.outputs),) if self.translator and self.translator.has_table else ()
            selection = copy.copy(self)
            selection._variant, selection._selections = None, {}
            (selection.handle,) = engine.run("select_outputs", self.handle, at=positions + table)
            self._selections[positions] = selection
        return selection

    def free(self) -> None:
        """Lets go of the weights and the source now, whoever still refers to this."""
        for program in (self._variant, *self._selections.values()):
            if program:
                program.free()
        self.handle = None
        vars(self).pop("_source", None)
