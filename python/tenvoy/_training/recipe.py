"""How a model is trained: what the caller asks, over what a resumable file has stored."""

from __future__ import annotations

import fnmatch
import json
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._array import random
from .._core.tensor import Tensor
from .._core.updates import copy_all
from .._hosts.devices import choice
from .._hosts.errors import InputError, InputTypeError, ModelError, UnsupportedError
from .._io.json import shallow_json
from ..optim import SGD, Adam, AdamW, Optimizer
from .objective import Objective
from .outline import STATE_KEY, Outline
from .trainer import Trainer, VirtualBatch

FORMAT_VERSION = 1
_OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {"adam": Adam, "adamw": AdamW, "sgd": SGD}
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
    trainable: Iterable[str] | Callable[[str], bool] | None = None
    level: str | None = None
    prefers_float16: bool = False
    seed: int | None = None


def saved(trainer: Trainer, own_rate: float) -> dict[str, str]:
    """The metadata of a resumable file."""
    loss, group = trainer.objective.loss, trainer.optimizer.param_groups[0]
    stored = {
        "version": FORMAT_VERSION,
        "loss": None if callable(loss) else loss,
        "optimizer": type(trainer.optimizer).__name__.lower(),
        "settings": {name: group[name] for name in trainer.optimizer.defaults},
        "own_rate": own_rate,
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
        raise ModelError(f"the model's training state is damaged at {wrong}")
    return dict(stored)


def _trainable(outline: Outline, asked: Any) -> list[str]:
    usual = outline.usual_trainable()
    if asked is None:
        names = usual
    elif callable(asked):
        names = list(filter(asked, usual))
    else:
        chosen: set[str] = set()
        for pattern in [asked] if isinstance(asked, str) else asked:
            exact = pattern in outline.weights and pattern not in outline.settings
            matches = [pattern] if exact else fnmatch.filter(usual, pattern)
            if not matches:
                raise InputError(
                    f"trainable: {pattern!r} matches none of the weights, such as {usual[-5:]}"
                )
            chosen.update(matches)
        names = [name for name in outline.weights if name in chosen]
    if not names:
        raise InputError("the model has no float weights to train, or none was chosen")
    return names


def _level(asked: Recipe, stored: str | None) -> str:
    usual = "AUTO" if asked.prefers_float16 else stored or "AUTO"
    level = choice("optimization_level", asked.level or usual, ("O0", "O2", "O3", "AUTO"))
    if level == "O0" and asked.prefers_float16:
        raise InputError('optimization_level "O0" is float32, which excludes "preferred_fp16"')
    # No device here computes faster in float16, so only that wish turns it on.
    return level if level != "AUTO" else "O2" if asked.prefers_float16 else "O0"


def trainer(outline: Outline, asked: Recipe) -> tuple[Trainer, float]:
    """Also gives the learning rate that holds outside a virtual batch."""
    stored = _stored(outline)
    loss = asked.loss or (None if asked.loss_names else stored.get("loss"))
    if stored and loss is None and not asked.loss_names:
        raise InputError("the model was trained with a Python loss, which must be given again")
    objective = Objective(outline, loss, asked.loss_names)
    names = _trainable(
        outline, stored.get("trainable") if asked.trainable is None else asked.trainable
    )
    kind = choice("optimizer", asked.optimizer or stored.get("optimizer", "adam"), _OPTIMIZERS)
    resumes = kind == stored.get("optimizer")
    rate = {} if asked.learning_rate is None else {"lr": asked.learning_rate}
    changes = {**(asked.optimizer_options or {}), **rate}
    weights = [outline.weights[name].requires_grad_() for name in names]
    try:
        optimizer = _OPTIMIZERS[kind](
            weights, **{**(stored["settings"] if resumes else {}), **changes}
        )
    except TypeError as error:
        raise InputTypeError(f"optimizer_options: {error}") from None
    seed = stored.get("seed") if asked.seed is None else operator.index(asked.seed)
    seed = random.default_generator()._next_seed() if seed is None else seed
    made = Trainer(outline, objective, optimizer, _level(asked, stored.get("level")), seed)
    if resumes:
        made.set_batch(
            VirtualBatch(max(stored["batch_size"], 1), stored["summed"], stored["momentum"])
        )
        made.steps, made.pending = stored["steps"], stored["pending"]
        state = made.state()
        pairs = {name: (state[name], x) for name, x in outline.saved_state.items() if name in state}
        try:
            copy_all("load_train", pairs)
        except InputError as error:
            raise ModelError(f"the model's training state is damaged: {error}") from None
    outline.saved_state.clear()
    return made, stored["own_rate"] if resumes and "lr" not in changes else optimizer.lr
