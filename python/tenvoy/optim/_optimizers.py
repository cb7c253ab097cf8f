"""SGD and Adam, whose step is one op over all the weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, ClassVar

import numpy as np

from .._core.dispatch import apply
from .._core.history import current_trace
from .._core.mode import enable_grad
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._core.updates import WeightStep, clear_gradients, copy_all, update
from .._hosts.dtypes import float32, float64
from .._hosts.errors import InputError, InputTypeError

Parameters = Iterable[Tensor] | Iterable[Mapping[str, Any]]


class ParameterGroup(MutableMapping[str, Any]):
    """Weights under "params", and their settings.

    The settings are also in a tensor, so a compiled step sees a change without recording again.
    """

    def __init__(self, optimizer: Optimizer, given: Mapping[str, Any]) -> None:
        self._encode = type(optimizer)._settings
        self._items = {**optimizer.defaults, **given}
        weights = self._items["params"]
        self.weights = [weights] if isinstance(weights, Tensor) else list(weights)
        self._items["params"] = self.weights
        for weight in self.weights:
            if not isinstance(weight, Tensor):
                kind = type(weight).__name__
                raise InputTypeError(f"an optimiser takes a module's parameters(), not a {kind}")
            if weight.dtype.kind != "f" or not weight.is_leaf:
                raise InputTypeError("an optimiser trains float tensors that are not computed")
        if not self.weights:
            raise InputError("an optimiser needs at least one weight in each group")
        self.settings = as_tensor(
            np.array(self._encode(self._items), float), self.weights[0]._engine
        )

    def _guarded(self) -> list[Any]:
        return [self.weights, self.settings]

    def _refuse_trace(self) -> None:
        if (trace := current_trace.get()) is not None:
            trace.refuse("it reads or sets an optimiser's settings")

    def __getitem__(self, name: str) -> Any:
        if name != "params":
            self._refuse_trace()
        return self._items[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._refuse_trace()
        if name == "params":
            raise InputError("a group's weights are fixed; use add_param_group")
        update([(self.settings, np.array(self._encode({**self._items, name: value}), float))])
        self._items[name] = value

    def __delitem__(self, name: str) -> None:
        raise InputError("a group's settings cannot be removed")

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr({name: value for name, value in self._items.items() if name != "params"})


def _within(name: str, value: Any, end: float = math.inf) -> float:
    if not 0 <= float(value) < end:
        raise InputError(f"{name} must be at least 0 and below {end}, not {value}")
    return float(value)


class Optimizer:
    """What the optimisers share. `params` is weights, or dicts of "params" and their settings."""

    # PyTorch's names for the first and second moments.
    _moments: ClassVar[tuple[str, ...]]

    def __init__(self, params: Parameters, **defaults: Any) -> None:
        self.defaults = defaults
        self.param_groups: list[ParameterGroup] = []
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            kind = type(params).__name__
            raise InputTypeError(f"an optimiser takes a module's parameters(), not a {kind}")
        listed: list[Any] = list(params)
        for group in listed if listed and isinstance(listed[0], Mapping) else [{"params": listed}]:
            self.add_param_group(group)

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        """The six numbers that the engine's `update` op reads."""
        raise NotImplementedError

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Adds weights, under "params", with any settings that differ from the defaults."""
        if unknown := group.keys() - {"params", "name", *self.defaults}:
            raise InputError(f"{type(self).__name__} has no setting {sorted(unknown)}")
        added = ParameterGroup(self, group)
        if len({*self.state, *added.weights}) != len(self.state) + len(added.weights):
            raise InputError("a weight was given to the optimiser twice")
        for weight in added.weights:
            dtype = float64 if weight.dtype is float64 else float32
            state = {
                name: apply("full_like", weight, value=0, dtype=dtype) for name in self._moments
            }
            step = apply("full", on=weight._engine, shape=[], value=0, dtype=float64)
            self.state[weight] = {"step": step, **state}
        self.param_groups.append(added)

    @property
    def lr(self) -> float:
        """The first group's learning rate. Setting it sets every group's."""
        return float(self.param_groups[0]["lr"])

    @lr.setter
    def lr(self, rate: float) -> None:
        for group in self.param_groups:
            group["lr"] = rate

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Sets each weight's `grad` to None, or else fills it with zeros."""
        clear_gradients(self.state, set_to_none)

    def _steps(self, gradients: Mapping[Tensor, Tensor | None]) -> list[WeightStep]:
        steps = []
        for group in self.param_groups:
            for weight in group.weights:
                if (gradient := gradients.get(weight)) is not None:
                    step, first, *second = self.state[weight].values()
                    moments = first, second[0] if second else None
                    steps.append(WeightStep(weight, *moments, step, gradient, group.settings))
        return steps

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Moves each weight that has a gradient: all of them, or on any error none.

        `closure` is called first, to compute the gradients; its result is returned.
        """
        loss = None if closure is None else enable_grad(closure)()
        update([], self._steps({weight: weight.grad for weight in self.state}))
        return loss

    def state_dict(self) -> dict[str, Any]:
        """The state by each weight's number, and the groups' settings, laid out as PyTorch's."""
        numbers = {weight: number for number, weight in enumerate(self.state)}
        return {
            "state": {numbers[weight]: dict(state) for weight, state in self.state.items()},
            "param_groups": [
                {**group, "params": [numbers[weight] for weight in group.weights]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Restores what `state_dict` gave: all of it, or on any error none."""
        sizes = [len(group["params"]) for group in saved["param_groups"]]
        if sizes != [len(group.weights) for group in self.param_groups]:
            raise InputError(f"load_state_dict: groups of {sizes} weights are not this optimiser's")
        pairs: dict[str, tuple[Tensor, Any]] = {}
        for number, own in enumerate(self.state.values()):
            state = saved["state"].get(number, {})
            if state and not state.keys() >= set(self._moments):
                raise InputError(f"load_state_dict: weight {number} lacks one of {self._moments}")
            for name, tensor in own.items():
                # PyTorch keeps no state before the first step, and SGD there no count.
                held = state.get(name)
                if held is None:
                    held = apply("full_like", tensor, value=int(bool(state)))
                pairs[f"{name} of weight {number}"] = tensor, held
        for group in saved["param_groups"]:
            if lacking := [name for name in ("amsgrad", "maximize") if group.get(name)]:
                raise InputError(f"load_state_dict: {type(self).__name__} has no {lacking[0]}")
        settings = [
            {name: group.get(name, default) for name, default in self.defaults.items()}
            for group in saved["param_groups"]
        ]
        for checked in settings:
            self._settings(checked)
        copy_all("load_state_dict", pairs)
        for group, checked in zip(self.param_groups, settings, strict=True):
            group._items.update(checked)
            group["lr"] = checked["lr"]


class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum."""

    _moments = ("momentum_buffer",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
        )

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        numbers = [
            _within(name, group[name]) for name in ("lr", "weight_decay", "momentum", "dampening")
        ]
        if group["nesterov"] and (group["dampening"] or not group["momentum"]):
            raise InputError("nesterov needs a momentum and no dampening")
        return [*numbers, 0, bool(group["nesterov"])]


class Adam(Optimizer):
    """Adam. Weight decay is added to the gradient."""

    _moments = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        first, second = (_within("betas", beta, 1) for beta in group["betas"])
        lr, decay, eps = (_within(name, group[name]) for name in ("lr", "weight_decay", "eps"))
        return [lr, decay, first, second, eps, False]


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        return [*Adam._settings(group)[:-1], True]
