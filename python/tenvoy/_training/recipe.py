"""How a model is trained: what the caller asks, over what a resumable file has stored."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._array import random
from .._core.dispatch import apply
from .._core.tensor import Tensor
from .._core.updates import copy_all
from .._hosts.devices import choice
from .._hosts.errors import InputError, InputTypeError, ModelError, UnsupportedError
from .._io.json import shallow_json
from .._onnx.outline import STATE_KEY, Outline
from ..optim import SGD, Adam, AdamW
from ..optim._whole_steps import WholeSteps
from . import selection
from .objective import LOSSES, Objective
from .trainer import Trainer, VirtualBatch

FORMAT_VERSION = 1
_OPTIMIZERS: dict[str, Callable[..., WholeSteps]] = {"adam": Adam, "adamw": AdamW, "sgd": SGD}
# An optimiser is given this many weights at a time, with a look at the deadline between.
_GROUP = 1000
_LEVELS = ("O0", "O2", "O3")
_NUMBER, _TEXT = (int, float), (str, type(None))
_STORED: dict[str, Any] = {
    "loss": _TEXT,
    "optimizer": str,
    "settings": dict,
    "own_rate": _NUMBER,
    "trainable": list,
    "level": str,
    "seed": int,
    "steps": int,
    "pending": int,
    "batch_size": int,
    "summed": bool,
    "momentum": (*_NUMBER, type(None)),
}


class Recipe(NamedTuple):
    loss: str | Callable[..., Tensor] | None
    loss_names: Sequence[str] = ()
    optimizer: str | None = None
    learning_rate: float | None = None
    optimizer_options: Mapping[str, Any] | None = None
    trainable: selection.Selector = None
    level: str | None = None
    prefers_float16: bool = False
    seed: int | None = None


def saved(trainer: Trainer) -> dict[str, str]:
    """The metadata of a resumable file."""
    loss, group = trainer.objective.loss, trainer.optimizer.param_groups[0]
    stored = {
        "version": FORMAT_VERSION,
        "loss": None if callable(loss) else loss,
        "optimizer": type(trainer.optimizer).__name__.lower(),
        "settings": {name: group[name] for name in trainer.optimizer.defaults},
        "own_rate": trainer.own_rate,
        "trainable": [
            name for name, weight in trainer.outline.weights.items() if weight.requires_grad
        ],
        "level": trainer.level,
        "seed": trainer.seed,
        "steps": trainer.steps,
        "pending": trainer.pending,
        "batch_size": trainer.batch.size,
        "summed": trainer.batch.summed,
        "momentum": trainer.batch.momentum,
    }
    return {STATE_KEY: json.dumps(stored, default=lambda number: number.tolist())}


def _stored(outline: Outline) -> dict[str, Any]:
    if outline.saved_recipe is None:
        return {}
    try:
        stored = shallow_json(outline.saved_recipe)
        version = stored["version"]
    except (ValueError, TypeError, KeyError):
        raise ModelError("the model's training state is damaged") from None
    if version != FORMAT_VERSION:
        raise UnsupportedError(
            f"the training state has version {version!r}; this tenvoy reads {FORMAT_VERSION}"
        )
    if wrong := [
        name for name, kind in _STORED.items() if not isinstance(stored.get(name, ...), kind)
    ]:
        raise _damaged(wrong)
    # A run that has been saved in Python can have no other values than these.
    sound = {
        "loss": stored["loss"] in (None, *LOSSES, *outline.output_names),
        "optimizer": stored["optimizer"] in _OPTIMIZERS,
        "settings": all(
            name == "betas" or isinstance(value, int | float | None)
            for name, value in stored["settings"].items()
        ),
        "own_rate": 0 <= stored["own_rate"] < 1e308,
        "trainable": stored["trainable"]
        and all(isinstance(name, str) and name in outline.weights for name in stored["trainable"]),
        "level": stored["level"] in _LEVELS,
        "steps": 0 <= stored["steps"] < 2**62,
        "pending": 0 <= stored["pending"] < stored["batch_size"] < 2**62,
        "momentum": stored["momentum"] is None or 0 <= stored["momentum"] <= 1,
    }
    if wrong := [name for name, is_sound in sound.items() if not is_sound]:
        raise _damaged(wrong)
    _check_optimizer(outline, stored)
    return dict(stored)


def _check_optimizer(outline: Outline, stored: Mapping[str, Any]) -> None:
    """Tries the stored settings on one number, which shows what state each weight must have."""
    weight = apply("full", on=outline.engine, shape=[], value=0, dtype="float32")
    try:
        optimizer = _OPTIMIZERS[stored["optimizer"]]([weight], **stored["settings"])
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise _damaged(f"the optimiser's settings: {error}") from None
    if "lr" not in stored["settings"]:
        raise _damaged(["settings"])
    parts = [*optimizer.state[weight], *["sum"] * (stored["batch_size"] > 1)]
    needed = (f"{part}/{name}" for name in stored["trainable"] for part in parts)
    for name in ("total", "loss_scale", "clean_steps", *needed):
        if f"{STATE_KEY}/{name}" not in outline.saved_state:
            raise _damaged(f"{name!r}, which is missing")


def _damaged(where: object) -> ModelError:
    return ModelError(f"the model's training state is damaged at {where!s:.500}")


def _level(asked: Recipe, stored: str | None) -> str:
    usual = "AUTO" if asked.prefers_float16 else stored or "AUTO"
    level = choice("optimization_level", asked.level or usual, (*_LEVELS, "AUTO"))
    if level == "O0" and asked.prefers_float16:
        raise InputError('optimization_level "O0" is float32, which excludes "preferred_fp16"')
    # No device here computes faster in float16, so only that wish turns it on.
    return level if level != "AUTO" else "O2" if asked.prefers_float16 else "O0"


def trainer(outline: Outline, asked: Recipe) -> Trainer:
    stored = _stored(outline)
    loss = asked.loss or (None if asked.loss_names else stored.get("loss"))
    if stored and loss is None and not asked.loss_names:
        raise InputError("the model was trained with a Python loss, which must be given again")
    objective = Objective(outline, loss, asked.loss_names)
    if stored and asked.trainable is None:
        names = list(dict.fromkeys(stored["trainable"]))
    else:
        names = selection.chosen(outline, asked.trainable)
    kind = choice("optimizer", asked.optimizer or stored.get("optimizer", "adam"), _OPTIMIZERS)
    resumes = kind == stored.get("optimizer")
    rate = {} if asked.learning_rate is None else {"lr": asked.learning_rate}
    changes = {**(asked.optimizer_options or {}), **rate}
    weights = [outline.weights[name].requires_grad_() for name in names]
    settings = {**(stored["settings"] if resumes else {}), **changes}
    try:
        optimizer = _OPTIMIZERS[kind](weights[:_GROUP], **settings)
    except TypeError as error:
        raise InputTypeError(f"optimizer_options: {error}") from None
    for start in outline.timed(range(_GROUP, len(weights), _GROUP)):
        optimizer.add_param_group({"params": weights[start : start + _GROUP]})
    seed = stored.get("seed") if asked.seed is None else operator.index(asked.seed)
    seed = random.default_generator()._next_seed() if seed is None else seed
    made = Trainer(outline, objective, optimizer, _level(asked, stored.get("level")), seed)
    if resumes:
        _resume(made, stored)
    outline.saved_state.clear()
    if resumes and "lr" not in changes:
        made.own_rate = stored["own_rate"]
    return made


def _resume(made: Trainer, stored: Mapping[str, Any]) -> None:
    made.set_batch(VirtualBatch(stored["batch_size"], stored["summed"], stored["momentum"]))
    made.resume(stored["steps"], stored["pending"])
    saved, state = made.outline.saved_state, made.state()
    try:
        names = [name for name in saved if name in state]
        for start in made.outline.timed(range(0, len(names), _GROUP)):
            group = names[start : start + _GROUP]
            copy_all("load_train", {name: (state[name], saved[name]) for name in group})
    except InputError as error:
        raise _damaged(error) from None
