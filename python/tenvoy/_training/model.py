"""The model that `tv.load_train` gives."""

from __future__ import annotations

import functools
import io
import operator
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._core.updates import copy_all, update
from .._hosts import Engine, Handle
from .._hosts.devices import choice
from .._hosts.errors import InputError, InputTypeError, UnsupportedError
from .._io.files import Destination, write_whole
from .._model.model import Feeds, Model
from .._model.renewal import renew
from .._model.source import Source
from .._model.tensor_data import TensorData
from .._model.values import Shape, TensorInfo, converted
from .._tracing.compile import Compiled
from . import exporting, recipe
from .feeds import Feeder
from .forward import Forward
from .outline import Outline
from .trainer import MAX_LOSS_SCALE, VirtualBatch

__all__ = ["TrainModel"]

Method = TypeVar("Method", bound=Callable[..., Any])


def _locked(method: Method) -> Method:
    @functools.wraps(method)
    def locked(self: TrainModel, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            if self._engine.has_trapped:
                renew(self, "_lock")
            return method(self, *args, **kwargs)

    return cast(Method, locked)


def _named(data: Any) -> tuple[str, TensorData]:
    if not isinstance(data, TensorData):
        raise InputTypeError("update_weights: expected a dict by name, or a list of TensorData")
    return data.name, data


class TrainModel(Model):
    """A model whose weights change. Threads that share one take turns.

    `predict` gives its outputs other than a loss, with layers as in inference.
    """

    def __init__(
        self, source: Source, device: dict[str, Any], settings: dict[str, Any], asked: recipe.Recipe
    ) -> None:
        self._asked, self._lock, self._train_mode = asked, threading.RLock(), True
        super().__init__(source, device, settings)
        # The weights no longer come from there.
        del self._source
        self._call = self._predicted
        self._run = self._runner(self.inputs, {})
        self._compiled = Compiled(self._forward, warns=False)
        self._feeder = Feeder(self._engine)

    def _loaded(self, engine: Engine, overridden: list[str]) -> tuple[Handle, dict[str, Any]]:
        outline = self._outline = Outline(engine, self._source.read_into(engine), **self._settings)
        if any(
            entry["containers"]
            for entry in outline.description["inputs"] + outline.description["outputs"]
        ):
            raise UnsupportedError("a model is trained only if its inputs and outputs are tensors")
        self._trainer, self._own_rate = recipe.trainer(outline, self._asked)
        declared = {entry["name"]: entry for entry in outline.description["outputs"]}
        unknown = {**outline.description["outputs"][0], "shape": None, "dtype": None}
        outputs = [
            declared.get(name, {**unknown, "name": name})
            for name in self._trainer.objective.predicted
        ]
        return None, {**outline.description, "outputs": outputs, "overridable": []}

    def _guarded(self) -> list[Any]:
        return [self._outline.weights]

    def _runner(self, inputs: list[TensorInfo], resized: dict[str, Shape]) -> Handle:
        return inputs

    def _tensors(
        self, feeds: Feeds, needed: Sequence[str], inputs: list[TensorInfo] | None = None
    ) -> dict[str, Tensor]:
        """The feeds that are `needed`, checked. A list may have just those, or every input."""
        if isinstance(feeds, list | tuple) and len(feeds) == len(needed):
            feeds = dict(zip(needed, feeds, strict=True))
        return self._feeder.tensors(self._by_name(feeds), needed, inputs or self.inputs)

    def _forward(
        self, names: tuple[str, ...], feeds: Mapping[str, Tensor], level: str
    ) -> list[Tensor]:
        return Forward(self._outline, level, lambda _: secrets.randbits(63)).run(
            self._outline.pruned(names), feeds
        )

    @functools.cached_property
    def _prediction_inputs(self) -> list[str]:
        return self._outline.inputs_read(self._outline.pruned(self._output_names))

    @_locked
    def _outputs_for(self, feeds: Feeds, inputs: list[TensorInfo] | None = None) -> list[Any]:
        with no_grad():
            tensors = self._tensors(feeds, self._prediction_inputs, inputs)
            outputs = self._compiled(tuple(self._output_names), tensors, self._trainer.level)
            return list(map(np.array, outputs))

    def _predicted(self, inputs: list[TensorInfo], _: None, *arrays: Any) -> list[Any]:
        return self._outputs_for(
            {info.name: x for info, x in zip(inputs, arrays, strict=True)}, inputs
        )

    def _labels(self, labels: Any) -> Any:
        return self._feeder.labels(labels, callable(self._trainer.objective.loss))

    @_locked
    def run_step(self, feeds: Feeds, labels: Any = None) -> float:
        """Gives the loss. In `train_mode` it updates the weights: all, or on any error none."""
        trainer = self._trainer
        tensors, labels = self._tensors(feeds, trainer.inputs_read), self._labels(labels)
        return float((trainer.step if self._train_mode else trainer.loss)(tensors, labels))

    @_locked
    def gradients(self, feeds: Feeds, labels: Any = None) -> dict[str, NDArray[Any]]:
        """The gradients that a training step on this batch would use. Nothing changes."""
        trainer = self._trainer
        found = trainer.gradients(
            self._tensors(feeds, trainer.inputs_read), self._labels(labels), trainer.batch
        )[1]
        return {name: np.array(found[w]) for name, w in self._outline.weights.items() if w in found}

    @property
    def trainable(self) -> list[str]:
        """The names of the weights that training changes."""
        return [name for name, weight in self._outline.weights.items() if weight.requires_grad]

    @property
    def train_mode(self) -> bool:
        """Whether `run_step` trains. Setting it starts a virtual batch's count again."""
        return self._train_mode

    @train_mode.setter
    @_locked
    def train_mode(self, mode: bool) -> None:
        self._train_mode, self._trainer.pending = bool(mode), 0

    @property
    def learning_rate(self) -> float:
        """The optimiser's rate, which may be set between steps."""
        return self._trainer.optimizer.lr

    @learning_rate.setter
    @_locked
    def learning_rate(self, rate: float) -> None:
        self._trainer.optimizer.lr = self._own_rate = float(rate)

    @property
    def loss_scale(self) -> float:
        """What the loss is multiplied by, so that float16 gradients do not vanish; 1 at O0."""
        return 1.0 if self._trainer.level == "O0" else float(self._trainer.loss_scale)

    @loss_scale.setter
    @_locked
    def loss_scale(self, scale: float) -> None:
        if self._trainer.level == "O0" or not 1 <= scale <= MAX_LOSS_SCALE:
            raise InputError(
                f"the loss scale needs mixed precision, and is from 1 to {MAX_LOSS_SCALE}"
            )
        update([(self._trainer.loss_scale, scale)])

    @_locked
    def get_weights(self, optimizer_state: bool = False) -> dict[str, NDArray[Any]]:
        """Copies of the float initializers, frozen ones and batch-norm statistics included."""
        held = {**self._outline.weights, **(self._trainer.state() if optimizer_state else {})}
        return {name: np.array(tensor) for name, tensor in held.items()}

    @_locked
    def update_weights(self, weights: Mapping[str, Any] | Iterable[TensorData]) -> None:
        """Overwrites any of what `get_weights` gives, by name: all, or on any error none."""
        given = weights if isinstance(weights, Mapping) else dict(map(_named, weights))
        own = {**self._outline.weights, **self._trainer.state()}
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
        if not self._outline.settings.isdisjoint(given):
            self._compiled.forget()
            self._trainer.compiled.forget()

    @_locked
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
        self._trainer.optimizer.lr = self._own_rate if rate is None else rate

    def _probe(self, names: Sequence[str], feeds: Any) -> Sequence[Tensor]:
        """With no feeds, zeros of the shapes last seen stand in for them."""
        needed = self._outline.inputs_read(self._outline.pruned(names))
        if feeds is None:
            feeds = self._feeder.stand_ins(self.inputs)
        elif not isinstance(feeds, Mapping | list | tuple):
            feeds = [feeds]
        with no_grad():
            return self._forward(tuple(names), self._tensors(feeds, needed), "O0")

    @_locked
    def export_model(
        self,
        destination: Destination,
        quantization: str | None = None,
        inference_only: bool = True,
        outputs: Sequence[str] | None = None,
        *,
        calibration: Iterable[Any] | None = None,
    ) -> None:
        """Writes standard ONNX with the current weights. A path is written whole or not at all.

        `quantization` is None, "weight" for int8 weights, or "full" for int8 activations too,
        with their ranges from `calibration`, some batches of inputs. `outputs` keeps only what
        those tensors need. With `inference_only=False`, `load_train` can resume from the file.
        """
        if quantization is not None:
            choice("quantization", quantization, ("weight", "full"))
        if (quantization == "full") != (calibration is not None):
            raise InputError('quantization="full" and calibration, batches of inputs, go together')
        if not inference_only:
            if quantization is not None or outputs is not None:
                raise InputError(
                    "a model that is to resume training is neither quantized nor pruned"
                )
            properties = recipe.saved(self._trainer, self._own_rate)
            return write_whole(
                destination, exporting.resumable(self._outline, self._trainer.state(), properties)
            )
        asked = self._output_names if outputs is None else outputs
        names = list(dict.fromkeys([asked] if isinstance(asked, str) else asked))
        if not names or not set(names) <= self._outline.values.keys():
            raise InputError(f"outputs must be names of the model's tensors, not {names}")
        single = isinstance(calibration, Mapping | np.ndarray | Tensor)
        batches: Any = [calibration] if single else calibration
        with no_grad():
            message = exporting.for_inference(
                self._outline, names, quantization, batches, self._probe
            )
        return write_whole(destination, message)

    @_locked
    def export_weights(
        self, destination: Destination, float16: bool = False, changeable: Iterable[str] = ()
    ) -> None:
        """Writes the raw bytes of each constant that inference reads, in the order of first use.

        `float16` halves the float32 ones. One that is `changeable` follows its sizes as int32.
        """
        names = {changeable} if isinstance(changeable, str) else set(changeable)
        with no_grad():
            write_whole(
                destination,
                exporting.weight_blob(self._outline, self._output_names, float16, names),
            )

    def profile(self, feeds: Feeds, runs: int = 5) -> NoReturn:
        """Refused: the graph that is trained is not the one that inference runs."""
        raise UnsupportedError("export the model and load it to profile it")

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        self.export_model(file, inference_only=False)
        loss = self._trainer.objective.loss
        arguments = (
            Source(file.getvalue()),
            self._device_options,
            self._settings,
            recipe.Recipe(loss),
        )
        return TrainModel, arguments, (self._resized, self._train_mode)

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        self._train_mode = state[1]
