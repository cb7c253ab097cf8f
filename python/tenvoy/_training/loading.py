"""`tv.load_train`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Unpack

from .._core.tensor import Tensor
from .._hosts.devices import DeviceOptions, Target, choice
from .._hosts.errors import InputTypeError
from .._model.loading import fetched_and_loaded
from .._model.source import Source, SourceLike
from .._released import publish_lazy
from . import recipe
from .model import TrainModel

__all__ = ["load_train", "load_train_async"]


def load_train(
    source: SourceLike,
    device: Target | Sequence[Target] | None = None,
    *,
    loss: str | Callable[..., Tensor] | None = None,
    loss_names: Sequence[str] = (),
    optimizer: str | None = None,
    learning_rate: float | None = None,
    optimizer_options: Mapping[str, Any] | None = None,
    trainable: Iterable[str] | Callable[[str], bool] | None = None,
    optimization_level: str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    memory_limit: int | None = None,
    timeout: float | None = None,
    allowed_ops: Iterable[str] | None = None,
    external_data: Mapping[str, SourceLike] | None = None,
    **options: Unpack[DeviceOptions],
) -> TrainModel:
    """Loads an ordinary ONNX model to train it. The source, device and limits are as for `load`.

    - `loss` is a name such as "cross_entropy", a function or a module that takes the output and the
      labels, or the name of one of the model's outputs. `loss_names` instead gives parts of the
      names of the model's own loss nodes.
    - `optimizer` is "adam", "adamw" or "sgd", with `learning_rate` and `optimizer_options`.
    - `trainable` picks weights: by names; by patterns with `*`, which also match the nodes and
      layers that use a weight; or by a function of the weight's name.
    - `optimization_level` is "O0" for float32, or "O2" or "O3" for mixed precision.
    - `seed` makes dropout repeatable.

    A file that was exported with `inference_only=False` supplies whatever is left out, and training
    goes on where it stopped.

    >>> model = tv.load_train("model.onnx", loss="cross_entropy")
    >>> loss = model.run_step([np.ones((2, 64))], labels=[3, 7])
    >>> model.export_model("tuned.onnx")
    """
    if isinstance(allowed_ops, str):
        raise InputTypeError("allowed_ops must be a collection of op names, not one string")
    precision = choice(
        "precision", options.pop("precision", "enforce_fp32"), ("enforce_fp32", "preferred_fp16")
    )
    limits = {
        "device": device,
        "threads": threads,
        "memory_limit": memory_limit,
        "timeout": timeout,
    }
    asked = recipe.Recipe(
        loss,
        loss_names,
        optimizer,
        learning_rate,
        optimizer_options,
        trainable,
        optimization_level,
        precision == "preferred_fp16",
        seed,
    )
    allowed = None if allowed_ops is None else list(allowed_ops)
    files = Source(source, external_data)
    return TrainModel(files, {**limits, **options}, {"allowed_ops": allowed}, asked)


async def load_train_async(
    source: SourceLike,
    device: Target | Sequence[Target] | None = None,
    *,
    external_data: Mapping[str, SourceLike] | None = None,
    **options: Any,
) -> TrainModel:
    """As `load_train`, also from an http(s) URL, and in another thread where Python has them."""
    return await fetched_and_loaded(load_train, source, device, external_data, options)


publish_lazy(globals())
