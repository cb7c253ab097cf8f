"""The model that `tv.load_train` gives."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .._core.above import above
from .._core.mode import no_grad
from .._core.updates import copy_all, update
from .._hosts.errors import InputError, InputTypeError, TenvoyError, UnsupportedError
from .._io.files import Destination, write_whole
from .._model.background import in_background
from .._model.feeds import Feeds
from .._model.source import Source
from .._model.tensor_data import TensorData
from .._model.values import TensorInfo, converted
from .._onnx.quantization import schemes
from .._onnx.quantization.report import QuantizationReport
from .._released import publish_lazy
from . import exporting, recipe, selection
from .network import Network, outlined
from .trainer import MAX_LOSS_SCALE, Trainer, VirtualBatch
from .turns import Turns

__all__ = ["TrainModel"]

Method = TypeVar("Method", bound=Callable[..., Any])


def _in_turn(method: Method) -> Method:
    """Has a method wait for other calls, and leave a sandbox that has trapped."""

    @functools.wraps(method)
    def in_turn(self: TrainModel, *args: Any, **kwargs: Any) -> Any:
        def job() -> Any:
            if self._network.outline.engine.has_trapped:
                self._renew()
            self._network.outline.allowance.renew()
            return method(self, *args, **kwargs)

        return self._turns.run(job)

    return cast(Method, in_turn)


def _named(data: Any) -> tuple[str, TensorData]:
    if not isinstance(data, TensorData):
        raise InputTypeError("update_weights: expected a dict by name, or a list of TensorData")
    return data.name, data


class TrainModel:
    """A model whose weights change, which `load_train` makes. Threads that share one take turns."""

    def __init__(
        self, source: Source, device: dict[str, Any], settings: dict[str, Any], asked: recipe.Recipe
    ) -> None:
        self._device_options, self._allowed_ops = device, settings["allowed_ops"]
        self._train_mode = True
        self._network, self._trainer = self._loaded(source, asked)
        self._turns = Turns(self.device)

    def _loaded(self, source: Source, asked: recipe.Recipe) -> tuple[Network, Trainer]:
        outline = outlined(source, self._device_options, self._allowed_ops)
        outline.require_tensors()
        trainer = recipe.trainer(outline, asked)
        return Network(outline, trainer.objective.predicted, trainer.level), trainer

    def _resumable(self) -> bytes:
        return b"".join(exporting.resumable(self._network.outline, self._trainer))

    def _renew(self) -> None:
        """A trap loses the memory that the stopped call held, so the model moves if it can."""
        self._network.outline.engine.has_trapped = False
        with contextlib.suppress(TenvoyError, OSError):
            asked = recipe.Recipe(self._trainer.objective.loss)
            network, trainer = self._loaded(Source(self._resumable()), asked)
            old = self._network
            network.resized, network.inputs, network.outputs = old.resized, old.inputs, old.outputs
            self._network, self._trainer = network, trainer

    @property
    def device(self) -> str:
        """Where the model runs: "native" or "wasm"."""
        return self._network.outline.engine.device

    @property
    def inputs(self) -> list[TensorInfo]:
        """The model's inputs, in order."""
        return self._network.inputs

    @property
    def outputs(self) -> list[TensorInfo]:
        """What `predict` gives: the model's outputs other than a loss."""
        return self._network.outputs

    @property
    def metadata(self) -> dict[str, Any]:
        """What the file says about itself, and the ops that it uses."""
        return cast(dict[str, Any], self._network.outline.description["metadata"])

    def get_inputs(self) -> list[TensorData]:
        """Zeros for each input, to fill with raw bytes. Sizes that vary need `resize` first."""
        return [info.blank() for info in self.inputs]

    @_in_turn
    def resize(self, shapes: Mapping[str, Sequence[int]] | Sequence[Sequence[int]]) -> None:
        """Fixes the shapes of inputs, by name or by position, as `Model.resize` does."""
        self._network.resize(shapes)

    @_in_turn
    def predict(self, feeds: Feeds, *, outputs: Sequence[str] | None = None) -> dict[str, Any]:
        """Runs the model with its current weights, and with its layers as in inference.

        `feeds` is a dict by name or a list by position. `outputs` names the tensors to give.
        """
        return self._network.predict(feeds, [outputs] if isinstance(outputs, str) else outputs)

    async def predict_async(
        self, feeds: Feeds, *, outputs: Sequence[str] | None = None
    ) -> dict[str, Any]:
        """As `predict`, without blocking the event loop where Python has threads."""
        return await in_background(functools.partial(self.predict, feeds, outputs=outputs))

    def _batch(self, feeds: Feeds, labels: Any) -> tuple[dict[str, Any], Any]:
        network, trainer = self._network, self._trainer
        tensors = network.tensors(feeds, trainer.inputs_read)
        return tensors, network.feeder.labels(labels, callable(trainer.objective.loss))

    @_in_turn
    def run_step(self, feeds: Feeds, labels: Any = None) -> float:
        """Gives the loss of one batch, and in `train_mode` updates the weights.

        `feeds` is as for `predict`, and `labels` is what the loss compares the output with. A step
        is whole or nothing: after an error or Ctrl-C, `steps` tells which.
        """
        run = self._trainer.step if self._train_mode else self._trainer.loss
        return float(run(*self._batch(feeds, labels)))

    @_in_turn
    def gradients(self, feeds: Feeds, labels: Any = None) -> dict[str, NDArray[Any]]:
        """The gradients that a training step on this batch would use. Nothing changes."""
        found, weights = self._trainer.gradients(*self._batch(feeds, labels)), self._weights
        return {name: np.array(found[w]) for name, w in weights.items() if w in found}

    @property
    def _weights(self) -> dict[str, Any]:
        return self._network.outline.weights

    @property
    @_in_turn
    def steps(self) -> int:
        """How many training steps have been taken, those before a file was resumed included."""
        return self._trainer.steps

    @property
    def trainable(self) -> list[str]:
        """The names of the weights that training changes."""
        return [name for name, weight in self._weights.items() if weight.requires_grad]

    @_in_turn
    def _rows(self) -> list[selection.Row]:
        return selection.rows(self._network.outline)

    def summary(self) -> str:
        """A table of the weights: which are trained, their shapes, and the layers that use them."""
        return selection.summary(self._rows())

    @property
    def train_mode(self) -> bool:
        """Whether `run_step` trains. Setting it starts a virtual batch's count again."""
        return self._train_mode

    @train_mode.setter
    @_in_turn
    def train_mode(self, mode: bool) -> None:
        self._train_mode = bool(mode)
        self._trainer.restart_batch()

    @property
    def learning_rate(self) -> float:
        """The optimiser's rate, which may be set between steps."""
        return self._trainer.optimizer.lr

    @learning_rate.setter
    @_in_turn
    def learning_rate(self, rate: float) -> None:
        self._trainer.optimizer.lr = self._trainer.own_rate = float(rate)

    @property
    @_in_turn
    def loss_scale(self) -> float:
        """What the loss is multiplied by, so that float16 gradients do not vanish; 1 at O0."""
        return 1.0 if self._trainer.level == "O0" else float(self._trainer.loss_scale)

    @loss_scale.setter
    @_in_turn
    def loss_scale(self, scale: float) -> None:
        if self._trainer.level == "O0" or not 1 <= scale <= MAX_LOSS_SCALE:
            raise InputError(
                f"the loss scale needs mixed precision, and is from 1 to {MAX_LOSS_SCALE}"
            )
        update([(self._trainer.loss_scale, scale)])

    @_in_turn
    def get_weights(self, optimizer_state: bool = False) -> dict[str, NDArray[Any]]:
        """Copies of the float initializers, frozen ones and batch-norm statistics included."""
        held = {**self._weights, **(self._trainer.state() if optimizer_state else {})}
        return {name: np.array(tensor.numpy()) for name, tensor in held.items()}

    @_in_turn
    def update_weights(self, weights: Mapping[str, Any] | Iterable[TensorData]) -> None:
        """Overwrites any of what `get_weights` gives, by name: all, or on any error none."""
        given = weights if isinstance(weights, Mapping) else dict(map(_named, weights))
        own = {**self._weights, **self._trainer.state()}
        if not given or not given.keys() <= own.keys():
            raise InputError(
                "update_weights: expected some of the model's weights, "
                f"got {sorted(given.keys() - own.keys())}"
            )
        values = {
            name: converted(value, TensorInfo(name, None, None))
            if isinstance(value, TensorData)
            else value
            for name, value in given.items()
        }
        copy_all("update_weights", {name: (own[name], value) for name, value in values.items()})
        if not self._network.outline.settings.isdisjoint(given):
            self._network.compiled.forget()
            self._trainer.compiled.forget()

    @_in_turn
    def setup_virtual_batch(
        self, size: int, learning_rate: float | None = None, momentum: float | None = None
    ) -> None:
        """Updates the weights once in `size` steps, as one step on all their samples would.

        With a `learning_rate`, the gradients are summed instead and that rate is used. `momentum`
        is the share by which each step moves batch-norm statistics; by default their own over
        `size`. A size of 1 or less ends this. Gradients that are pending are applied first.
        """
        size = max(operator.index(size), 1)
        rate, momentum = (
            None if n is None or n < 0 or size == 1 else float(n) for n in (learning_rate, momentum)
        )
        if not (rate is None or rate < np.inf) or not (momentum is None or momentum <= 1):
            raise InputError(f"a virtual batch cannot have rate {rate} and momentum {momentum}")
        self._trainer.set_batch(VirtualBatch(size, rate is not None, momentum))
        self._trainer.optimizer.lr = self._trainer.own_rate if rate is None else rate

    @_in_turn
    def export_model(
        self,
        destination: Destination,
        quantization: str | None = None,
        inference_only: bool = True,
        outputs: Sequence[str] | None = None,
        *,
        calibration: Iterable[Any] | None = None,
    ) -> QuantizationReport | None:
        """Writes ONNX with the current weights. A path is written whole or not at all.

        `quantization` is None or one of these, with a report of which products stayed float:

        - "dynamic": int8 matrix products, whose inputs are rounded as the model runs.
        - "int4": matrix products with 4-bit weights, in blocks of 32.
        - "full": int8 products and convolutions, over the ranges that the batches of inputs in
          `calibration` give their activations.
        - "weight": weights that are only stored as int8.

        `outputs` keeps only what those tensors need. With `inference_only=False`, `load_train` can
        resume from the file.
        """
        schemes.check(quantization, calibration is not None)
        network = self._network
        if not inference_only:
            if quantization is not None or outputs is not None:
                raise InputError(
                    "a model that is to resume training is neither quantized nor pruned"
                )
            write_whole(destination, exporting.resumable(network.outline, self._trainer))
            return None
        asked = network.output_names if outputs is None else outputs
        names = list(dict.fromkeys([asked] if isinstance(asked, str) else asked))
        if not names or not set(names) <= network.outline.values.keys():
            raise InputError(f"outputs must be names of the model's tensors, not {names}")
        message, report = exporting.for_inference(network, names, quantization, calibration)
        write_whole(destination, message)
        return report

    @_in_turn
    def export_weights(
        self, destination: Destination, float16: bool = False, changeable: Iterable[str] = ()
    ) -> None:
        """Writes the raw bytes of each constant that inference reads, in the order of first use.

        `float16` halves the float32 ones. One that is `changeable` follows its sizes as int32.
        """
        network = self._network
        names = {changeable} if isinstance(changeable, str) else set(changeable)
        with no_grad():
            write_whole(
                destination,
                exporting.weight_blob(network.outline, network.output_names, float16, names),
            )

    def profile(self, feeds: Feeds, runs: int = 5) -> NoReturn:
        """Refused: the graph that is trained is not the one that inference runs."""
        raise UnsupportedError("export the model and load it to profile it")

    @_in_turn
    def __reduce__(self) -> tuple[Any, ...]:
        """A call of `load_train` on the resumable file, so that a pickle names nothing private."""
        from .loading import load_train

        options = {"allowed_ops": self._allowed_ops, "loss": self._trainer.objective.loss}
        load = functools.partial(load_train, **self._device_options, **options)
        return load, (self._resumable(),), (self._network.resized, self._train_mode)

    def __setstate__(self, state: tuple[dict[str, Any], bool]) -> None:
        resized, self._train_mode = state
        if resized:
            self.resize(resized)

    def _repr_html_(self) -> str:
        return above.html(self)

    def __repr__(self) -> str:
        inputs, outputs = ([info.name for info in side] for side in (self.inputs, self.outputs))
        trained = f"training {len(self.trainable)} of {len(self._weights)} weights"
        return f"TrainModel(inputs={inputs}, outputs={outputs}, device={self.device!r}, {trained})"


publish_lazy(globals())
