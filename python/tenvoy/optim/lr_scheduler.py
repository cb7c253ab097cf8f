"""Schedules of the learning rate. Call `step` after the optimiser's, outside a compiled function.

All but `LambdaLR` move the rate from where it is, so several can act on one optimiser.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .._hosts.devices import choice
from .._hosts.errors import InputError
from ._optimizers import Optimizer

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "ReduceLROnPlateau",
    "StepLR",
]


class _Schedule:
    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        # An earlier schedule may have moved the rates already.
        groups = optimizer.param_groups
        self.base_lrs = [group.setdefault("initial_lr", group["lr"]) for group in groups]
        self.last_epoch = 0

    def get_last_lr(self) -> list[float]:
        """Each group's rate."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        """The settings and the count of steps. The rates themselves are in the optimiser's."""
        return {k: v for k, v in vars(self).items() if k not in ("optimizer", "lr_lambdas")}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Restores what `state_dict` gave."""
        vars(self).update({name: saved[name] for name in self.state_dict()})


class LRScheduler(_Schedule):
    """A subclass sets its own attributes first, and defines `get_lr`."""

    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__(optimizer)
        self._set(self.get_lr())

    def get_lr(self) -> list[float]:
        """Each group's rate for step number `last_epoch`, from 0."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method")

    def step(self) -> None:
        """Moves on to the next rate."""
        self.last_epoch += 1
        self._set(self.get_lr())

    def _times(self, factor: float) -> list[float]:
        return [rate * factor for rate in self.get_last_lr()]


def _positive(name: str, value: Any) -> Any:
    if not value > 0:
        raise InputError(f"{name} must be positive, not {value}")
    return value


class LambdaLR(LRScheduler):
    """The first rate times a function of the step's number. Each group may have its own."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
    ) -> None:
        groups = len(optimizer.param_groups)
        self.lr_lambdas = [lr_lambda] * groups if callable(lr_lambda) else list(lr_lambda)
        if len(self.lr_lambdas) != groups:
            raise InputError(f"LambdaLR: {len(self.lr_lambdas)} functions for {groups} groups")
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [rate * function(self.last_epoch) for rate, function in pairs]


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        self.step_size, self.gamma = _positive("step_size", step_size), gamma
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._times(self.gamma if due else 1)


class ExponentialLR(StepLR):
    """Multiplies the rate by `gamma` at each step."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the steps in `milestones`."""

    def __init__(self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return self._times(self.gamma ** self.milestones.count(self.last_epoch))


class LinearLR(LRScheduler):
    """Scales the rate by a factor that moves evenly from one value to another."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
    ) -> None:
        self.start_factor, self.end_factor = _positive("start_factor", start_factor), end_factor
        self.total_iters = _positive("total_iters", total_iters)
        super().__init__(optimizer)

    def _factor(self, step: int) -> Any:
        share = step / self.total_iters
        return 1 if step < 0 else self.start_factor * (1 - share) + self.end_factor * share

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        moving = step <= self.total_iters
        return self._times(self._factor(step) / self._factor(step - 1) if moving else 1)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine of `T_max` steps, and then raises it."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        self.T_max, self.eta_min = _positive("T_max", T_max), eta_min
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        steps = (max(self.last_epoch - 1, 0), self.last_epoch)
        before, now = (math.cos(math.pi * step / self.T_max) / 2 + 0.5 for step in steps)
        rates, low = self.get_last_lr(), self.eta_min
        if steps[0] % (2 * self.T_max) == self.T_max:
            return [r + (base - low) * now for r, base in zip(rates, self.base_lrs, strict=True)]
        return [low + (rate - low) * now / before for rate in rates]


class ReduceLROnPlateau(_Schedule):
    """Multiplies the rate by `factor` when a metric has not improved for over `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0.0,
    ) -> None:
        super().__init__(optimizer)
        if not 0 <= factor < 1:
            raise InputError(f"ReduceLROnPlateau: factor must be from 0 to below 1, not {factor}")
        self.mode = choice("mode", mode, ("min", "max"))
        self.threshold_mode = choice("threshold_mode", threshold_mode, ("rel", "abs"))
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr = cooldown, min_lr
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: Any) -> None:
        """Takes the metric's latest value."""
        value, sign = float(metrics), -1 if self.mode == "min" else 1
        margin = sign * self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if sign * value > sign * bar:
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._set(min(r, max(r * self.factor, self.min_lr)) for r in self.get_last_lr())
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
