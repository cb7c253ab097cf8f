"""Schedules of the learning rate. Call `step` after the optimiser's, outside a compiled function.

Those that multiply the rate move it from where it is, so several can act on one optimiser. A
schedule made with `last_epoch=n` goes on from step `n`, on an optimiser whose state was restored.
"""

from __future__ import annotations

import bisect
import collections
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .._hosts.devices import choice
from .._hosts.errors import InputError, InputTypeError
from ._base import Optimizer

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

_SCHEDULED = ("lr", "momentum", "betas")


class LRScheduler:
    """The base of all schedules. A subclass sets its own attributes first, and defines `get_lr`."""

    # True while a schedule is being made, when a resumed one must not move the rate again.
    _is_initial = False
    _last_lr: list[float] | None = None

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        groups = optimizer.param_groups
        if last_epoch != -1 and not all("initial_lr" in group for group in groups):
            raise InputError("a schedule with last_epoch needs an optimiser whose state was loaded")
        # An earlier schedule may have moved the rates already.
        self.base_lrs: list[Any] = [g.setdefault("initial_lr", g["lr"]) for g in groups]
        self.last_epoch = last_epoch
        self._first_step()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise InputTypeError(f"a schedule takes an optimiser, not a {type(optimizer).__name__}")
        self.optimizer = optimizer
        if optimizer._resumed == []:
            groups = optimizer.param_groups
            optimizer._resumed = [{n: g[n] for n in _SCHEDULED if n in g} for g in groups]

    def _first_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def get_lr(self) -> list[float]:
        """Each group's rate for step number `last_epoch`, from 0."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method")

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as this schedule last left it."""
        return self._last_lr or self._rates()

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _times(self, factor: float) -> list[float]:
        return [rate * factor for rate in self._rates()]

    def _set(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self._last_lr = self._rates()
        if not self._is_initial:
            self.optimizer._resumed = None

    def step(self) -> None:
        """Moves on to the next rate."""
        self.last_epoch += 1
        self._step_count += 1
        self._set(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """The settings and the count of steps. The rates themselves are in the optimiser's."""
        own = vars(self).items()
        return {name: v for name, v in own if name not in ("optimizer", "lr_lambdas", "scale_fn")}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores what `state_dict` gave, before or after the optimiser's state was loaded."""
        saved = {name: state_dict[name] for name in self.state_dict() if name in state_dict}
        if "last_epoch" in vars(self) and "last_epoch" not in saved:
            raise InputError("load_state_dict: this is not the state of such a schedule")
        vars(self).update({"_last_lr": None, **saved})
        # Making this schedule took a first step from rates that were already restored.
        groups = self.optimizer.param_groups
        for group, found in zip(groups, self.optimizer._resumed or (), strict=False):
            group.update(found)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1.0 kept only `last_epoch`."""
        vars(self).update({"_step_count": state.get("last_epoch", 0) + 1, **state})


def _positive(name: str, value: Any) -> Any:
    if not value > 0:
        raise InputError(f"{name} must be positive, not {value}")
    return value


def _for_each_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise InputError(f"{name} has {len(values)} values for {count} groups")
    return values


def _cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


class _Functions(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _for_each_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[float]) -> list[float]:
        pairs = zip(rates, self.lr_lambdas, strict=True)
        return [rate * function(self.last_epoch) for rate, function in pairs]


class LambdaLR(_Functions):
    """The first rate times a function of the step's number. Each group may have its own."""

    def get_lr(self) -> list[float]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_Functions):
    """Multiplies the rate at each step by a function of the step's number."""

    def get_lr(self) -> list[float]:
        return self._rates() if self._is_initial else self._scaled(self._rates())


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = _positive("step_size", step_size), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._times(self.gamma if due else 1)


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at each step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._times(1 if self._is_initial else self.gamma)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the steps in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = collections.Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        # Release 0.1.0 saved the milestones as a list.
        return self._times(self.gamma ** collections.Counter(self.milestones)[self.last_epoch])


class ConstantLR(LRScheduler):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.factor, self.total_iters = _positive("factor", factor), total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        factors = {self.total_iters: 1 / self.factor, 0: self.factor}
        return self._times(factors.get(self.last_epoch, 1))


class LinearLR(LRScheduler):
    """Scales the rate by a factor that moves evenly from one value to another."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor, self.end_factor = _positive("start_factor", start_factor), end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> Any:
        share = step / self.total_iters
        return self.start_factor * (1 - share) + self.end_factor * share

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        if step == 0:
            return self._times(self.start_factor)
        moving = step <= self.total_iters and not self._is_initial
        return self._times(self._factor(step) / self._factor(step - 1) if moving else 1)


class PolynomialLR(LRScheduler):
    """Lowers the rate to 0 in `total_iters` steps, as the share that is left to this `power`."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        left = self.total_iters - self.last_epoch
        return self._times(1 if self._is_initial or left < 0 else (left / (left + 1)) ** self.power)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine of `T_max` steps, and then raises it."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = _positive("T_max", T_max), eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        rates, low, step = self._rates(), self.eta_min, self.last_epoch
        if self._is_initial or step == 0:
            return rates
        before, now = (_cosine(1, 0, at / self.T_max) for at in (step - 1, step))
        if (step - 1) % (2 * self.T_max) == self.T_max:
            return [r + (base - low) * now for r, base in zip(rates, self.base_lrs, strict=True)]
        return [low + (rate - low) * now / before for rate in rates]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rate along half a cosine of `T_0` steps, then again `T_mult` times slower."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        if T_mult < 1:
            raise InputError(f"T_mult must be at least 1, not {T_mult}")
        self.T_0, self.T_mult, self.eta_min = _positive("T_0", T_0), T_mult, eta_min
        # The length of this round, and the steps taken in it.
        self.T_i = T_0
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Moves on to the next rate, or to that of `epoch`, which need not be whole."""
        if epoch is None:
            self.T_cur += 1
        else:
            self.T_i, self.T_cur, self.last_epoch = self.T_0, epoch, math.floor(epoch) - 1
        while self.T_cur >= self.T_i:
            self.T_i, self.T_cur = self.T_i * self.T_mult, self.T_cur - self.T_i
        super().step()


class _WithMomentum(LRScheduler):
    """A schedule that can move the momentum, or Adam's first beta, against the rate."""

    def _set_momenta(self, momenta: Iterable[float]) -> None:
        for group, momentum in zip(self.optimizer.param_groups, momenta, strict=True):
            if "betas" in group:
                group["betas"] = (momentum, *group["betas"][1:])
            elif "momentum" in group:
                group["momentum"] = momentum
            else:
                raise InputError("this optimiser has no momentum, so set cycle_momentum=False")


class CyclicLR(_WithMomentum):
    """Moves the rate evenly from `base_lr` to `max_lr` and back, again and again.

    `mode` keeps the peaks ("triangular"), halves each ("triangular2") or shrinks them by `gamma`
    at each step ("exp_range"). A `scale_fn` of the "cycle" or the "iterations" replaces it.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.mode = choice("mode", mode, ("triangular", "triangular2", "exp_range"))
        self.scale_mode = choice("scale_mode", scale_mode, ("cycle", "iterations"))
        self.gamma, self.scale_fn, self.cycle_momentum = gamma, scale_fn, cycle_momentum
        down = step_size_up if step_size_down is None else step_size_down
        self.total_size = _positive("step_size_up", step_size_up) + down
        self.step_ratio = step_size_up / self.total_size
        self.max_lrs = _for_each_group("max_lr", max_lr, optimizer)
        self.base_momentums = _for_each_group("base_momentum", base_momentum, optimizer)
        self.max_momentums = _for_each_group("max_momentum", max_momentum, optimizer)
        starts = _for_each_group("base_lr", base_lr, optimizer)
        for group, start in zip(optimizer.param_groups, starts, strict=True):
            group["initial_lr"] = start
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        cycle, share = divmod(step / self.total_size, 1)
        peak = self.step_ratio
        height = share / peak if share <= peak else (1 - share) / (1 - peak)
        if self.scale_fn is not None:
            height *= self.scale_fn(int(cycle) + 1 if self.scale_mode == "cycle" else step)
        elif self.mode != "triangular":
            height *= 0.5**cycle if self.mode == "triangular2" else self.gamma**step

        def between(starts: list[float], ends: list[float]) -> list[float]:
            return [a + (b - a) * height for a, b in zip(starts, ends, strict=True)]

        if self.cycle_momentum:
            self._set_momenta(between(self.max_momentums, self.base_momentums))
        return between(self.base_lrs, self.max_lrs)


class OneCycleLR(_WithMomentum):
    """Raises the rate from `max_lr / div_factor` to `max_lr`, then lowers it far below its start.

    It rises for the share `pct_start` of `total_steps`, or of `epochs * steps_per_epoch`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        total = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        self.total_steps = _positive("total_steps, or epochs * steps_per_epoch,", total)
        self.anneal_strategy = choice("anneal_strategy", anneal_strategy, ("cos", "linear"))
        self.cycle_momentum, self.three_phase = cycle_momentum, three_phase
        rise = pct_start * total - 1
        # The steps at which the rate turns.
        self.turns = [0, rise, *[2 * rise] * three_phase, total - 1]
        if last_epoch == -1:
            given = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
            for name, value in given.items():
                values = _for_each_group(name, value, optimizer)
                for group, own in zip(optimizer.param_groups, values, strict=True):
                    group[name] = own
            for group in optimizer.param_groups:
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def _along(self, first: str, peak: str, last: str) -> list[float]:
        """For each group, the value on the way through these of its settings."""
        step, names = self.last_epoch, [first, peak, *[first] * self.three_phase, last]
        phase = bisect.bisect_left(self.turns, step, 1, len(self.turns) - 1)
        begin, end = self.turns[phase - 1 : phase + 1]
        share = (step - begin) / (end - begin) if end != begin else 1
        share = _cosine(0, 1, share) if self.anneal_strategy == "cos" else share
        ends = [(g[names[phase - 1]], g[names[phase]]) for g in self.optimizer.param_groups]
        return [a * (1 - share) + b * share for a, b in ends]

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise InputError(f"OneCycleLR: step {self.last_epoch} is past {self.total_steps}")
        if self.cycle_momentum:
            self._set_momenta(self._along("max_momentum", "base_momentum", "max_momentum"))
        # The step after the last one lies past the end of the line.
        return [max(rate, 0) for rate in self._along("initial_lr", "max_lr", "min_lr")]


class _Several(LRScheduler):
    def _hold(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        for part in schedulers:
            if part.optimizer is not optimizer or isinstance(part, ReduceLROnPlateau):
                raise InputError("the schedules must share one optimiser, and need no metric")
        self.optimizer, self._schedulers = optimizer, list(schedulers)
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        parts = [part.state_dict() for part in self._schedulers]
        return {**super().state_dict(), "_schedulers": parts}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        for part, saved in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            part.load_state_dict(saved)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})


class ChainedScheduler(_Several):
    """Steps several schedules of one optimiser together."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        self._hold(optimizer or schedulers[0].optimizer, schedulers)

    def step(self) -> None:
        for part in self._schedulers:
            part.step()
        self._last_lr = self._rates()


class SequentialLR(_Several):
    """Follows one schedule after another, each from its start, changing at `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        if len(milestones) != len(schedulers) - 1:
            raise InputError(f"{len(schedulers)} schedules cannot change at {list(milestones)}")
        self._hold(optimizer, schedulers)
        self._milestones, self.last_epoch = list(milestones), last_epoch + 1
        self._begin(schedulers[0])

    def _begin(self, part: LRScheduler) -> None:
        """Starts a schedule from the first rates, whatever the others have done to them."""
        for group in self.optimizer.param_groups:
            group["lr"] = group["initial_lr"]
        if isinstance(part, _Several):
            for inner in part._schedulers[: 1 if isinstance(part, SequentialLR) else None]:
                _restart(inner)
        else:
            _restart(part)
        self._last_lr = self._rates()

    def step(self) -> None:
        self.last_epoch += 1
        part = self._schedulers[bisect.bisect(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            self._begin(part)
        else:
            part.step()
            self._last_lr = self._rates()


def _restart(schedule: LRScheduler) -> None:
    schedule.last_epoch = -1
    if isinstance(schedule, CosineAnnealingWarmRestarts):
        schedule.T_cur = -1
    schedule._first_step()


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for over `patience` steps.

    To improve, it must pass the best so far by `threshold`: a share of that one's size ("rel"),
    whatever its sign, or an amount ("abs"). A change of the rate by less than `eps` is not made.
    """

    eps = 1e-8

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0.0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        if not 0 <= factor < 1:
            raise InputError(f"ReduceLROnPlateau: factor must be from 0 to below 1, not {factor}")
        self.mode = choice("mode", mode, ("min", "max"))
        self.threshold_mode = choice("threshold_mode", threshold_mode, ("rel", "abs"))
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.eps = cooldown, min_lr, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._rates()

    def _improves(self, value: float) -> bool:
        gain = self.best - value if self.mode == "min" else value - self.best
        scales = self.threshold_mode == "rel" and math.isfinite(self.best)
        return gain > self.threshold * (abs(self.best) if scales else 1)

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Takes the metric's latest value."""
        value, rates = float(metrics), self._rates()
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            floors = _for_each_group("min_lr", self.min_lr, self.optimizer)
            lower = [max(r * self.factor, floor) for r, floor in zip(rates, floors, strict=True)]
            rates = [new if r - new > self.eps else r for r, new in zip(rates, lower, strict=True)]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set(rates)


# PyTorch's older name, which many programs subclass.
_LRScheduler = LRScheduler
