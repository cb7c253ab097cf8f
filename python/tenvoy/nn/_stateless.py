"""Modules that only keep the later arguments of a function."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from .._core.arguments import resolved_axis
from .._core.dispatch import TensorLike, apply
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.errors import InputError, InputTypeError
from . import functional as f
from ._module import Module

__all__ = [
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2d",
    "Flatten",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "HuberLoss",
    "Identity",
    "KLDivLoss",
    "L1Loss",
    "LeakyReLU",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Mish",
    "NLLLoss",
    "PixelShuffle",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "Softplus",
    "Tanh",
    "Unflatten",
    "Upsample",
]


class _Function(Module):
    _function: ClassVar[Callable[..., Any]]
    _input_count: ClassVar[int]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        signature = inspect.signature(type(self)._function)
        try:
            bound = signature.bind(*[None] * self._input_count, *args, **kwargs)
        except TypeError as error:
            raise InputTypeError(f"{type(self).__name__}: {error}") from None
        bound.apply_defaults()
        options = dict(list(bound.arguments.items())[self._input_count :])
        self._option_names = tuple(options)
        for name, value in options.items():
            # A loss's class weights move with it and are saved.
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def _guarded(self) -> list[Any]:
        return [type(self), vars(self)]

    def forward(self, *inputs: TensorLike, **named: TensorLike) -> Any:
        options = {name: self.__dict__[name] for name in self._option_names}
        return type(self)._function(*inputs, **named, **options)


def _module(name: str, function: Callable[..., Any], input_count: int = 1) -> type[_Function]:
    members = {
        "_function": function,
        "_input_count": input_count,
        "__module__": __name__,
        "__doc__": f"`functional.{function.__name__}` as a module, with its later arguments.",
    }
    return type(name, (_Function,), members)


ReLU = _module("ReLU", f.relu)
ReLU6 = _module("ReLU6", f.relu6)
LeakyReLU = _module("LeakyReLU", f.leaky_relu)
ELU = _module("ELU", f.elu)
SELU = _module("SELU", f.selu)
GELU = _module("GELU", f.gelu)
SiLU = _module("SiLU", f.silu)
Mish = _module("Mish", f.mish)
Sigmoid = _module("Sigmoid", f.sigmoid)
Tanh = _module("Tanh", f.tanh)
Softplus = _module("Softplus", f.softplus)
Hardtanh = _module("Hardtanh", f.hardtanh)
Hardsigmoid = _module("Hardsigmoid", f.hardsigmoid)
Hardswish = _module("Hardswish", f.hardswish)
GLU = _module("GLU", f.glu)
Softmax = _module("Softmax", f.softmax)
LogSoftmax = _module("LogSoftmax", f.log_softmax)

MaxPool1d = _module("MaxPool1d", f.max_pool1d)
MaxPool2d = _module("MaxPool2d", f.max_pool2d)
MaxPool3d = _module("MaxPool3d", f.max_pool3d)
AvgPool1d = _module("AvgPool1d", f.avg_pool1d)
AvgPool2d = _module("AvgPool2d", f.avg_pool2d)
AvgPool3d = _module("AvgPool3d", f.avg_pool3d)
AdaptiveAvgPool1d = _module("AdaptiveAvgPool1d", f.adaptive_avg_pool1d)
AdaptiveAvgPool2d = _module("AdaptiveAvgPool2d", f.adaptive_avg_pool2d)
AdaptiveAvgPool3d = _module("AdaptiveAvgPool3d", f.adaptive_avg_pool3d)
AdaptiveMaxPool1d = _module("AdaptiveMaxPool1d", f.adaptive_max_pool1d)
AdaptiveMaxPool2d = _module("AdaptiveMaxPool2d", f.adaptive_max_pool2d)
AdaptiveMaxPool3d = _module("AdaptiveMaxPool3d", f.adaptive_max_pool3d)
PixelShuffle = _module("PixelShuffle", f.pixel_shuffle)
Upsample = _module("Upsample", f.interpolate)

MSELoss = _module("MSELoss", f.mse_loss, 2)
L1Loss = _module("L1Loss", f.l1_loss, 2)
HuberLoss = _module("HuberLoss", f.huber_loss, 2)
SmoothL1Loss = _module("SmoothL1Loss", f.smooth_l1_loss, 2)
BCELoss = _module("BCELoss", f.binary_cross_entropy, 2)
BCEWithLogitsLoss = _module("BCEWithLogitsLoss", f.binary_cross_entropy_with_logits, 2)
KLDivLoss = _module("KLDivLoss", f.kl_div, 2)
NLLLoss = _module("NLLLoss", f.nll_loss, 2)
CrossEntropyLoss = _module("CrossEntropyLoss", f.cross_entropy, 2)


class Identity(Module):
    """Gives its input back. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, x: Any) -> Any:
        return x


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: TensorLike) -> Tensor:
        x = as_tensor(x)
        start, end = (axis + x.ndim * (axis < 0) for axis in (self.start_dim, self.end_dim))
        if not 0 <= start <= end < x.ndim:
            raise InputError(
                f"Flatten: {list(x.shape)} has no axes {self.start_dim} to {self.end_dim}"
            )
        merged = math.prod(x.shape[start : end + 1])
        return apply("reshape", x, shape=[*x.shape[:start], merged, *x.shape[end + 1 :]])


class Unflatten(Module):
    """Splits axis `dim` into axes of these sizes."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, x: TensorLike) -> Tensor:
        x = as_tensor(x)
        axis = resolved_axis("Unflatten", self.dim, x.ndim)
        shape = [*x.shape[:axis], *self.unflattened_size, *x.shape[axis + 1 :]]
        return apply("reshape", x, shape=shape)


class Dropout(Module):
    """`functional.dropout`, in training only."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = p, inplace

    def forward(self, x: TensorLike) -> Tensor:
        return f.dropout(x, self.p, self.training, self.inplace)


class Dropout2d(Dropout):
    """`functional.dropout2d`, in training only."""

    def forward(self, x: TensorLike) -> Tensor:
        return f.dropout2d(x, self.p, self.training, self.inplace)
