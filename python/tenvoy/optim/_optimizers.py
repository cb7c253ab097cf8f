"""SGD and Adam, whose step is one op over all the weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from .._core.dispatch import apply
from .._core.tensor import Tensor
from .._core.updates import WeightStep
from .._hosts.errors import InputError
from ._base import Parameters

# Pickles of release 0.1.0 look for `ParameterGroup` in this file.
from ._whole_steps import ParameterGroup as ParameterGroup
from ._whole_steps import State, WholeSteps, blended, within

__all__ = ["SGD", "Adam", "AdamW"]


class SGD(WholeSteps):
    """Stochastic gradient descent, with optional momentum. `maximize` climbs instead."""

    _moments = ("momentum_buffer",)
    _newer_settings = ("maximize",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        """The six numbers that the engine's `update` op reads."""
        names = "lr", "weight_decay", "momentum", "dampening"
        numbers = [within(name, group[name]) for name in names]
        if group["nesterov"] and (group["dampening"] or not group["momentum"]):
            raise InputError("nesterov needs a momentum and no dampening")
        return [*numbers, 0, bool(group["nesterov"])]

    @classmethod
    def _switches(cls, group: Mapping[str, Any]) -> dict[str, bool]:
        return {name: bool(group[name]) for name in ("maximize", "momentum")}

    def _fused(self, step: WeightStep, state: State, switches: Any) -> WeightStep:
        # The buffer and its count stand still while there is no momentum, so that the first step
        # with some starts from the gradient alone.
        if not switches["momentum"]:
            return step
        return step._replace(first_moment=state["momentum_buffer"], step=state["step"])


class Adam(WholeSteps):
    """Adam. Weight decay is added to the gradient, unless it is decoupled as in `AdamW`.

    `amsgrad` divides by the largest second moment so far. A complex weight is two real ones.
    """

    _moments = ("exp_avg", "exp_avg_sq")
    _optional_moments: ClassVar = {"max_exp_avg_sq": "amsgrad"}
    _newer_settings: ClassVar[tuple[str, ...]] = ("amsgrad", "maximize", "decoupled_weight_decay")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        """The six numbers that the engine's `update` op reads."""
        first, second = (within("betas", beta, 1) for beta in group["betas"])
        lr, decay, eps = (within(name, group[name]) for name in ("lr", "weight_decay", "eps"))
        return [lr, decay, first, second, eps, bool(group.get("decoupled_weight_decay"))]

    @classmethod
    def _switches(cls, group: Mapping[str, Any]) -> dict[str, bool]:
        return {name: bool(group[name]) for name in ("maximize", "amsgrad")}

    def _fused(self, step: WeightStep, state: State, switches: Any) -> WeightStep | None:
        if switches["amsgrad"]:
            return None
        moments = state["exp_avg"], state["exp_avg_sq"]
        return WeightStep(step.weight, *moments, state["step"], step.gradient, step.settings)

    def _formula(
        self, weight: Tensor, gradient: Tensor, state: State, numbers: Any, switches: Any
    ) -> Tensor:
        lr, decay, first, second, eps, decoupled = numbers
        gradient = gradient + weight * (decay * (1 - decoupled))
        mean = state["exp_avg"] = blended(state["exp_avg"], gradient, first)
        square = state["exp_avg_sq"] = blended(state["exp_avg_sq"], gradient * gradient, second)
        peak = state["max_exp_avg_sq"] = apply("maximum", state["max_exp_avg_sq"], square)
        count = state["step"].astype(weight.dtype)
        spread = (peak / (1 - second**count)).sqrt() + eps
        shrunk = weight * (1 - lr * decay * decoupled)
        return apply("subtract", shrunk, mean / spread * (lr / (1 - first**count)))


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly."""

    _newer_settings = ("amsgrad", "maximize")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
        }
        WholeSteps.__init__(self, params, defaults)

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        return [*Adam._settings(group)[:-1], True]
