"""Optimisers that scale each element's step by the size of its earlier gradients."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from .._core.fusion import one_pass
from .._core.tensor import Tensor
from ._base import Parameters
from ._whole_steps import ParameterGroup, State, WholeSteps, blended, within

__all__ = ["Adadelta", "Adagrad", "Adamax", "RMSprop"]

_plus = one_pass(lambda x, y, factor: x + y * factor)
_plus_ratio = one_pass(lambda x, above, below, factor: x + above / below * factor)
_faded_peak = one_pass(lambda peak, x, kept, eps: (peak * kept).maximum(x.abs() + eps))
_blended_square = one_pass(lambda mean, x, kept: mean * kept + x * x * (1 - kept))
_over_root = one_pass(lambda x, square, eps: x / (square.sqrt() + eps))
_in_own_units = one_pass(
    lambda x, moves, square, eps: (moves + eps).sqrt() / (square + eps).sqrt() * x
)


def _numbers(group: Mapping[str, Any], names: str) -> list[float]:
    return [within(name, group[name]) for name in names.split()]


def _with_betas(group: Mapping[str, Any]) -> list[float]:
    betas = [within("betas", beta, 1) for beta in group["betas"]]
    return [*_numbers(group, "lr weight_decay eps"), *betas]


def _decayed(gradient: Tensor, weight: Tensor, decay: Tensor, switches: Any) -> Tensor:
    return _plus(gradient, weight, decay) if switches["weight_decay"] else gradient


class RMSprop(WholeSteps):
    """Divides by the root of a running mean square, or with `centered` of a running variance."""

    _moments = ("square_avg",)
    _optional_moments: ClassVar = {"momentum_buffer": "momentum", "grad_avg": "centered"}

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        return _numbers(group, "lr weight_decay eps alpha momentum")

    def _formula(
        self, weight: Tensor, gradient: Tensor, state: State, numbers: Any, switches: Any
    ) -> Tensor:
        lr, decay, eps, alpha, momentum = numbers
        gradient = _decayed(gradient, weight, decay, switches)
        square = state["square_avg"] = _blended_square(state["square_avg"], gradient, alpha)
        if switches["centered"]:
            mean = state["grad_avg"] = blended(state["grad_avg"], gradient, alpha)
            square = square - mean * mean
        move = _over_root(gradient, square, eps)
        if switches["momentum"]:
            move = state["momentum_buffer"] = _plus(move, state["momentum_buffer"], momentum)
        return _plus(weight, move, -lr)


class Adagrad(WholeSteps):
    """Divides by the root of the sum of all squared gradients so far."""

    _moments = ("sum",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        return _numbers(group, "lr weight_decay eps lr_decay")

    def _start(self, name: str, group: ParameterGroup) -> float:
        return within("initial_accumulator_value", group["initial_accumulator_value"])

    def _formula(
        self, weight: Tensor, gradient: Tensor, state: State, numbers: Any, switches: Any
    ) -> Tensor:
        lr, decay, eps, slowing = numbers
        gradient = _decayed(gradient, weight, decay, switches)
        total = state["sum"] = _plus(state["sum"], gradient, gradient)
        rate = lr / (1 + (state["step"].astype(weight.dtype) - 1) * slowing)
        return _plus(weight, _over_root(gradient, total, eps), -rate)


class Adadelta(WholeSteps):
    """Scales the gradient by the size of recent steps over that of recent gradients."""

    _moments = ("square_avg", "acc_delta")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    @staticmethod
    def _settings(group: Mapping[str, Any]) -> list[float]:
        return _numbers(group, "lr weight_decay eps rho")

    def _formula(
        self, weight: Tensor, gradient: Tensor, state: State, numbers: Any, switches: Any
    ) -> Tensor:
        lr, decay, eps, rho = numbers
        gradient = _decayed(gradient, weight, decay, switches)
        square = state["square_avg"] = _blended_square(state["square_avg"], gradient, rho)
        move = _in_own_units(gradient, state["acc_delta"], square, eps)
        state["acc_delta"] = _blended_square(state["acc_delta"], move, rho)
        return _plus(weight, move, -lr)


class Adamax(WholeSteps):
    """Adam that divides by a fading maximum of the gradient's size."""

    _moments = ("exp_avg", "exp_inf")
    _settings = staticmethod(_with_betas)

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _formula(
        self, weight: Tensor, gradient: Tensor, state: State, numbers: Any, switches: Any
    ) -> Tensor:
        lr, decay, eps, first, second = numbers
        gradient = _decayed(gradient, weight, decay, switches)
        mean = state["exp_avg"] = blended(state["exp_avg"], gradient, first)
        peak = state["exp_inf"] = _faded_peak(state["exp_inf"], gradient, second, eps)
        rate = -lr / (1 - first ** state["step"].astype(weight.dtype))
        return _plus_ratio(weight, mean, peak, rate)
