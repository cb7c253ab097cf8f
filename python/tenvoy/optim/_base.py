"""`Optimizer`: groups of weights with their settings, and a state for each weight."""

from __future__ import annotations

import collections
import copy
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any

from .._core.facade import Facade, plain
from .._core.tensor import Tensor
from .._core.transfer import moved_to
from .._core.updates import clear_gradients
from .._hosts.errors import InputError, InputTypeError

__all__ = ["Optimizer"]

Parameters = Iterable[Tensor] | Iterable[Mapping[str, Any]] | Iterable[tuple[str, Tensor]]
Group = MutableMapping[str, Any]


def settings_of(group: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name != "params"}


class Optimizer:
    """The base of all optimisers. `params` is weights, or dicts of "params" and their settings.

    A subclass passes on its `defaults`, and defines `step` over `param_groups` and `state`.
    """

    # The settings that `load_state_dict` restored, as the first schedule made since found them.
    # It is None unless they were restored, and empty until such a schedule is made.
    _resumed: list[dict[str, Any]] | None = None

    def __init__(self, params: Parameters, defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self.state: dict[Any, dict[str, Any]] = collections.defaultdict(dict)
        if isinstance(params, Tensor | Facade) or not isinstance(params, Iterable):
            kind = type(params).__name__
            raise InputTypeError(f"an optimiser takes a module's parameters(), not a {kind}")
        listed: list[Any] = list(params)
        if not listed:
            raise InputError("an optimiser needs at least one weight")
        for group in listed if isinstance(listed[0], Mapping) else [{"params": listed}]:
            self.add_param_group(group)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _weights(self) -> list[Any]:
        return [weight for group in self.param_groups for weight in group["params"]]

    def _group(self, items: dict[str, Any]) -> Group:
        """What `param_groups` keeps for these weights and settings."""
        return items

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Adds weights, under "params", with any settings that differ from the defaults."""
        items = {"params": None, **self.defaults, **param_group}
        given = param_group["params"]
        weights = [given] if isinstance(given, Tensor | Facade) else list(given)
        if weights and all(isinstance(weight, tuple) for weight in weights):
            items["param_names"], weights = map(list, zip(*weights, strict=True))
        for weight in map(plain, weights):
            if not isinstance(weight, Tensor):
                kind = type(weight).__name__
                raise InputTypeError(f"an optimiser takes a module's parameters(), not a {kind}")
            if not weight.is_leaf:
                raise InputTypeError("an optimiser trains tensors that are not computed")
        together = [*self._weights(), *weights]
        if len(set(map(plain, together))) != len(together):
            raise InputError("a weight was given to the optimiser twice")
        self.param_groups.append(self._group({**items, "params": weights}))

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
        clear_gradients(map(plain, self._weights()), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Moves the weights. `closure` computes the gradients, and its result is returned."""
        raise NotImplementedError(f"{type(self).__name__} has no step method")

    def _saved_state(self, weight: Any) -> dict[str, Any]:
        return dict(self.state.get(weight, {}))

    def state_dict(self) -> dict[str, Any]:
        """The state by each weight's number, and the groups' settings, laid out as PyTorch's."""
        numbers = {weight: number for number, weight in enumerate(self._weights())}
        states = ((number, self._saved_state(weight)) for weight, number in numbers.items())
        return {
            "state": {number: state for number, state in states if state},
            "param_groups": [
                {**settings_of(group), "params": [numbers[weight] for weight in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores what `state_dict` gave: all of it, or on any error none."""
        groups = state_dict["param_groups"]
        sizes = [len(group["params"]) for group in groups]
        if sizes != [len(group["params"]) for group in self.param_groups]:
            raise InputError(f"load_state_dict: groups of {sizes} weights are not this optimiser's")
        saved = [state_dict["state"].get(n, {}) for group in groups for n in group["params"]]
        settings = [{**self.defaults, **copy.deepcopy(settings_of(group))} for group in groups]
        self._restore(dict(zip(self._weights(), saved, strict=True)), settings)
        self._resumed = []

    def _restore(
        self, states: dict[Any, Mapping[str, Any]], settings: list[dict[str, Any]]
    ) -> None:
        restored = {
            weight: _copied(dict(state), weight) for weight, state in states.items() if state
        }
        self.state.clear()
        self.state.update(restored)
        for group, saved in zip(self.param_groups, settings, strict=True):
            group.update(saved)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            settings = sorted(settings_of(group).items())
            lines += [""] * bool(number) + [f"Parameter Group {number}"]
            lines += [f"    {name}: {value}" for name, value in settings]
        return "\n".join([*lines, ")"])


def like_weight(tensor: Tensor, weight: Any) -> Any:
    """The tensor as a facade, if the weight is one."""
    return weight._around(tensor) if isinstance(weight, Facade) else tensor


def _copied(held: Any, weight: Any) -> Any:
    """A copy of a saved state whose tensors are where the weight is."""
    if isinstance(held, Tensor | Facade):
        return like_weight(moved_to(held, plain(weight)._engine).detach().copy(), weight)
    if isinstance(held, dict):
        return {name: _copied(part, weight) for name, part in held.items()}
    return [_copied(part, weight) for part in held] if isinstance(held, list) else held
