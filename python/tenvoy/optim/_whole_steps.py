"""What the built-in optimisers share. A step ends in one write, so it is whole or nothing."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, ClassVar

import numpy as np

from .._core.dispatch import apply, engine_of
from .._core.facade import plain
from .._core.fusion import one_pass
from .._core.history import current_trace
from .._core.mode import enable_grad, no_grad
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._core.updates import WeightStep, copy_all, update
from .._hosts.dtypes import float32, float64
from .._hosts.errors import InputError, InputTypeError
from ._base import Optimizer, like_weight

State = dict[str, Tensor]

# The next value of a running mean.
blended = one_pass(lambda mean, x, kept: mean * kept + x * (1 - kept))


def within(name: str, value: Any, end: float = math.inf) -> float:
    if not 0 <= float(value) < end:
        raise InputError(f"{name} must be at least 0 and below {end}, not {value}")
    return float(value)


class ParameterGroup(MutableMapping[str, Any]):
    """Weights under "params", and their settings.

    The numbers among the settings are also in a tensor, so a compiled step sees a change without
    recording again. Only a change to `switches`, which choose the formula, makes it record.
    """

    def __init__(self, optimizer: WholeSteps, items: dict[str, Any]) -> None:
        self._kind, self._items = type(optimizer), items
        self.weights: list[Any] = items["params"]
        engine = engine_of("an optimiser", [*map(plain, self.weights)])
        self.settings = as_tensor(self._encoded(items), engine)
        self.switches = self._kind._switches(items)
        # What the engine counts steps in, for a weight whose own count must stand still.
        self.idle_counts = [_count(plain(weight)) for weight in self.weights]

    def _encoded(self, items: Mapping[str, Any]) -> Any:
        return np.array(self._kind._settings(items), float)

    def _guarded(self) -> list[Any]:
        return [self.weights, self.settings, self.switches, self.idle_counts]

    def _refuse_trace(self) -> None:
        if (trace := current_trace.get()) is not None:
            trace.refuse("it reads or sets an optimiser's settings")

    def __getitem__(self, name: str) -> Any:
        if name != "params":
            self._refuse_trace()
        return self._items[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def update(self, other: Any = (), /, **named: Any) -> None:
        """Changes several settings together, since one may be valid only with another."""
        self._refuse_trace()
        changes = dict(other, **named)
        if "params" in changes:
            raise InputError("a group's weights are fixed; use add_param_group")
        items = {**self._items, **changes}
        update([(self.settings, self._encoded(items))])
        self._items = items
        self.switches.update(self._kind._switches(items))

    def __delitem__(self, name: str) -> None:
        raise InputError("a group's settings cannot be removed")

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr({name: value for name, value in self._items.items() if name != "params"})


def _count(weight: Tensor) -> Tensor:
    return apply("full", on=weight._engine, shape=[], value=0, dtype=float64)


class WholeSteps(Optimizer):
    """A subclass gives its settings as numbers, its state's names, and `_formula` or `_fused`."""

    param_groups: list[ParameterGroup]  # type: ignore[assignment]
    # PyTorch's names for the tensors that each weight has, and for those that need a switch.
    _moments: ClassVar[tuple[str, ...]]
    _optional_moments: ClassVar[Mapping[str, str]] = {}
    # A name that is no setting is more likely a slip than a note of the user's own.
    _takes_notes = False
    # The settings that release 0.1.0 lacked.
    _newer_settings: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        """The numbers that the formula reads. It raises if they are not valid."""
        raise NotImplementedError

    @classmethod
    def _switches(cls, group: Mapping[str, Any]) -> dict[str, bool]:
        """Whether each setting that changes the formula is on."""
        names = "maximize", "weight_decay", *cls._optional_moments.values()
        return {name: bool(group[name]) for name in names}

    def _formula(
        self, weight: Tensor, gradient: Tensor, state: State, numbers: Any, switches: Any
    ) -> Tensor:
        """The new weight. It puts new tensors in `state`, whose "step" has counted this one."""
        raise NotImplementedError

    def _fused(self, step: WeightStep, state: State, switches: Any) -> WeightStep | None:
        """Fills in the state for the engine's own step, or gives None if that cannot do it."""
        return None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.param_groups and not hasattr(self.param_groups[0], "switches"):
            self.defaults = dict.fromkeys(self._newer_settings, False) | self.defaults
            self.state = collections.defaultdict(dict, self.state)
            groups = [self.defaults | group._items for group in self.param_groups]
            self.param_groups = [ParameterGroup(self, items) for items in groups]

    def _group(self, items: dict[str, Any]) -> ParameterGroup:
        known = {"params", "param_names", "name", "initial_lr", *self.defaults}
        if (unknown := items.keys() - known) and not self._takes_notes:
            raise InputError(f"{type(self).__name__} has no setting {sorted(unknown)}")
        group = ParameterGroup(self, items)
        for weight in group.weights:
            self._prepare(weight, group)
        return group

    def _start(self, name: str, group: ParameterGroup) -> float:
        """What a moment is filled with at first."""
        return 0

    def _needed(self, switches: Mapping[str, bool]) -> list[str]:
        optional = self._optional_moments.items()
        return [*self._moments, *(name for name, switch in optional if switches[switch])]

    def _fresh(self, held: Any, group: ParameterGroup, names: Iterable[str]) -> State:
        weight = plain(held)
        dtype = weight.dtype if weight.dtype.itemsize > 2 and weight.dtype.kind in "fc" else float32
        return {
            name: _count(weight)
            if name == "step"
            else apply("full_like", weight, value=self._start(name, group), dtype=dtype)
            for name in names
        }

    def _prepare(self, weight: Any, group: ParameterGroup) -> State:
        """The weight's state, with any part that it lacks made ahead of a compiled step."""
        state = self.state[weight]
        if lacking := [n for n in ("step", *self._needed(group.switches)) if n not in state]:
            with no_grad():
                fresh = self._fresh(weight, group, lacking)
            state.update((name, like_weight(part, weight)) for name, part in fresh.items())
        return {name: plain(part) for name, part in state.items()}

    def _planned(self, gradients: Mapping[Tensor, Any]) -> tuple[list[Any], list[WeightStep]]:
        """The copies and the steps of the engine's own that move the weights."""
        copies: list[tuple[Tensor, Tensor]] = []
        steps = []
        for group in self.param_groups:
            switches = group.switches
            numbers: dict[Any, Any] = {}
            for held, idle in zip(group.weights, group.idle_counts, strict=True):
                weight = plain(held)
                if (gradient := gradients.get(weight)) is None:
                    continue
                state = self._prepare(held, group)
                gradient = -gradient if switches["maximize"] else gradient
                step = WeightStep(weight, None, None, idle, gradient, group.settings)
                if weight.dtype.kind == "f" and (fused := self._fused(step, state, switches)):
                    steps.append(fused)
                    continue
                with no_grad():
                    copies += self._computed(step, state, switches, numbers)
        return copies, steps

    def _computed(
        self, step: WeightStep, state: State, switches: Any, numbers: dict[Any, Any]
    ) -> list[tuple[Tensor, Tensor]]:
        """The new values of a weight and its state. `numbers` keeps the settings by dtype."""
        if step.weight.dtype.kind not in "fc":
            raise InputTypeError(f"an optimiser cannot train {step.weight.dtype} weights")
        weight, gradient = _as_real(step.weight.detach()), _as_real(step.gradient)
        new = {name: _as_real(state[name]) for name in self._needed(switches)}
        # The engine's step works in place, so a complex weight takes it on these copies.
        new["step"] = state["step"].copy()
        moved = step._replace(weight=weight, gradient=gradient)
        if fused := self._fused(moved, new, switches):
            update([], [fused])
        else:
            if weight.dtype not in numbers:
                numbers[weight.dtype] = step.settings.astype(weight.dtype).unbind()
            new["step"] = new["step"] + 1
            weight = self._formula(weight, gradient, new, numbers[weight.dtype], switches)
        pairs = [(step.weight, weight), *((state[name], value) for name, value in new.items())]
        return [(old, _as_complex(x) if old.dtype.kind == "c" else x) for old, x in pairs]

    def _apply(
        self,
        gradients: Mapping[Tensor, Tensor | None],
        copies: Iterable[tuple[Tensor, Any]] = (),
        enabled: Tensor | None = None,
    ) -> None:
        """Makes the copies and, unless `enabled` is false, steps by these gradients."""
        moves, steps = self._planned(gradients)
        if enabled is not None:
            with no_grad():
                moves = [(old, apply("where", enabled, new, old)) for old, new in moves]
        update([*copies, *moves], steps, enabled)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Moves each weight that has a gradient: all of them, or on any error none.

        `closure` is called first, to compute the gradients; its result is returned.
        """
        loss = None if closure is None else enable_grad(closure)()
        self._apply({weight: weight.grad for weight in map(plain, self._weights())})
        return loss

    def _saved_state(self, weight: Any) -> dict[str, Any]:
        """As in PyTorch, a weight has none before its first step."""
        state = super()._saved_state(weight)
        return state if state.get("step", 1) else {}

    def _restore(
        self, states: dict[Any, Mapping[str, Any]], settings: list[dict[str, Any]]
    ) -> None:
        pairs: dict[str, tuple[Tensor, Any]] = {}
        added: list[tuple[Any, State]] = []
        for group, items in zip(self.param_groups, settings, strict=True):
            self._settings(items)
            needed = self._needed(self._switches(items))
            for weight in group.weights:
                saved = {name: x for name, x in states[weight].items() if x is not None}
                if saved and not saved.keys() >= set(needed):
                    raise InputError(f"load_state_dict: weight {len(added)} lacks one of {needed}")
                fresh = self._fresh(weight, group, ["step", *needed])
                own = {name: plain(self.state[weight].get(name, x)) for name, x in fresh.items()}
                # PyTorch's SGD keeps no count.
                saved = {**fresh, "step": 1.0, **saved} if saved else fresh
                pairs |= {f"{n} of weight {len(added)}": (own[n], saved[n]) for n in own}
                added.append((weight, own))
        copy_all("load_state_dict", pairs)
        for weight, own in added:
            self.state[weight].update((name, like_weight(x, weight)) for name, x in own.items())
        for group, items in zip(self.param_groups, settings, strict=True):
            group.update(items)


def _as_real(x: Tensor) -> Tensor:
    """In at least single precision, with the parts of a complex number along a new first axis."""
    if x.dtype.kind == "c":
        return apply("stack", apply("real", x), apply("imag", x), axis=0)
    return x.astype(float32) if x.dtype.itemsize == 2 else x


def _as_complex(parts: Tensor) -> Tensor:
    return apply("complex", *parts.unbind())
