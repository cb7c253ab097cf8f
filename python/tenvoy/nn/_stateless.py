"""Modules that only keep the later arguments of a function."""

from __future__ import annotations

import functools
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
from .functional._losses import chosen

__all__ = [
    "CELU",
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
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "CosineEmbeddingLoss",
    "CosineSimilarity",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "Flatten",
    "Fold",
    "GaussianNLLLoss",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "HingeEmbeddingLoss",
    "HuberLoss",
    "Identity",
    "KLDivLoss",
    "L1Loss",
    "LeakyReLU",
    "LocalResponseNorm",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MarginRankingLoss",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Mish",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PairwiseDistance",
    "PixelShuffle",
    "PixelUnshuffle",
    "PoissonNLLLoss",
    "ReLU",
    "ReLU6",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "Softmax",
    "Softmin",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Tanh",
    "Tanhshrink",
    "Threshold",
    "TripletMarginLoss",
    "Unflatten",
    "Unfold",
    "Upsample",
    "UpsamplingBilinear2d",
    "UpsamplingNearest2d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _Function(Module):
    _function: ClassVar[Callable[..., Any]]
    # The constructor's arguments, and those of them that the function is given.
    _arguments: ClassVar[inspect.Signature]
    _options: ClassVar[tuple[str, ...]]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        try:
            bound = self._arguments.bind(*args, **kwargs)
        except TypeError as error:
            raise InputTypeError(f"{type(self).__name__}: {error}") from None
        bound.apply_defaults()
        options = bound.arguments
        if "reduce" in options:
            older = options.pop("size_average"), options.pop("reduce")
            options["reduction"] = chosen(*older, options["reduction"])
        if options.get("stride", ()) is None:
            options["stride"] = options["kernel_size"]
        for name, value in options.items():
            # A loss's class weights move with it and are saved.
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Options that are newer than a pickle take their defaults."""
        defaults = {name: self._arguments.parameters[name].default for name in self._options}
        vars(self).update(defaults | state)
        vars(self).pop("_option_names", None)

    def _guarded(self) -> list[Any]:
        return [type(self), vars(self)]

    def extra_repr(self) -> str:
        options = {name: self.__dict__[name] for name in self._options}
        hidden = ("inplace", False), ("return_indices", False), ("antialias", False)
        shown = [item for item in options.items() if item[1] is not None]
        is_loss = "reduction" in options
        return "" if is_loss else ", ".join(f"{n}={v!r}" for n, v in shown if (n, v) not in hidden)

    def forward(self, *inputs: TensorLike, **named: TensorLike) -> Any:
        own = self.__dict__
        for name in self._options:
            named[name] = own[name]
        return type(self)._function(*inputs, **named)


def _module(
    name: str, function: Callable[..., Any], input_count: int = 1, taken: str | None = None
) -> type[_Function]:
    """`taken` names the constructor's arguments, if they are not the function's later ones."""
    later = [*inspect.signature(function).parameters.values()][input_count:]
    if taken is not None:
        later = [next(p for p in later if p.name == wanted) for wanted in taken.split()]

    def construct(self: _Function, *args: Any, **kwargs: Any) -> None:
        _Function.__init__(self, *args, **kwargs)

    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    construct.__signature__ = inspect.Signature([own, *later])  # type: ignore[attr-defined]
    members = {
        "__init__": construct,
        "_function": function,
        "_arguments": inspect.Signature(later),
        "_options": tuple(p.name for p in later if p.name not in ("size_average", "reduce")),
        "__module__": __name__,
        "__doc__": f"`functional.{function.__name__}` as a module, with its later arguments.",
    }
    return type(name, (_Function,), members)


def _padding(kind: str, rank: int, mode: str = "constant") -> type[_Function]:
    def pad(x: TensorLike, padding: int | Sequence[int], value: float = 0.0) -> Tensor:
        margins = padding if isinstance(padding, Sequence) else [padding] * 2 * rank
        return f.pad(x, margins, mode, value)

    taken = "padding value" if kind == "Constant" else "padding"
    return _module(f"{kind}Pad{rank}d", pad, 1, taken)


def _upsampling(name: str, **fixed: Any) -> type[_Function]:
    resize = functools.update_wrapper(functools.partial(f.interpolate, **fixed), f.interpolate)
    return _module(name, resize, 1, "size scale_factor")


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
Softmax = _module("Softmax", f.softmax, 1, "dim")
Softmin = _module("Softmin", f.softmin, 1, "dim")
LogSoftmax = _module("LogSoftmax", f.log_softmax, 1, "dim")
CELU = _module("CELU", f.celu)
LogSigmoid = _module("LogSigmoid", f.logsigmoid)
Softsign = _module("Softsign", f.softsign)
Tanhshrink = _module("Tanhshrink", f.tanhshrink)
Hardshrink = _module("Hardshrink", f.hardshrink)
Softshrink = _module("Softshrink", f.softshrink)
Threshold = _module("Threshold", f.threshold)

# The module has its last two in the other order than the function.
_MAX_POOL = "kernel_size stride padding dilation return_indices ceil_mode"
MaxPool1d = _module("MaxPool1d", f.max_pool1d, 1, _MAX_POOL)
MaxPool2d = _module("MaxPool2d", f.max_pool2d, 1, _MAX_POOL)
MaxPool3d = _module("MaxPool3d", f.max_pool3d, 1, _MAX_POOL)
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
UpsamplingNearest2d = _upsampling("UpsamplingNearest2d")
UpsamplingBilinear2d = _upsampling("UpsamplingBilinear2d", mode="bilinear", align_corners=True)
PixelUnshuffle = _module("PixelUnshuffle", f.pixel_unshuffle)
Unfold = _module("Unfold", f.unfold)
Fold = _module("Fold", f.fold)
LocalResponseNorm = _module("LocalResponseNorm", f.local_response_norm)
CosineSimilarity = _module("CosineSimilarity", f.cosine_similarity, 2)
PairwiseDistance = _module("PairwiseDistance", f.pairwise_distance, 2)

ZeroPad1d, ZeroPad2d, ZeroPad3d = (_padding("Zero", rank) for rank in (1, 2, 3))
ConstantPad1d, ConstantPad2d, ConstantPad3d = (_padding("Constant", rank) for rank in (1, 2, 3))
ReflectionPad1d, ReflectionPad2d, ReflectionPad3d = (
    _padding("Reflection", rank, "reflect") for rank in (1, 2, 3)
)
ReplicationPad1d, ReplicationPad2d, ReplicationPad3d = (
    _padding("Replication", rank, "replicate") for rank in (1, 2, 3)
)
CircularPad1d, CircularPad2d, CircularPad3d = (
    _padding("Circular", rank, "circular") for rank in (1, 2, 3)
)

MSELoss = _module("MSELoss", f.mse_loss, 2, "size_average reduce reduction")
L1Loss = _module("L1Loss", f.l1_loss, 2, "size_average reduce reduction")
HuberLoss = _module("HuberLoss", f.huber_loss, 2, "reduction delta")
SmoothL1Loss = _module("SmoothL1Loss", f.smooth_l1_loss, 2)
BCELoss = _module("BCELoss", f.binary_cross_entropy, 2)
BCEWithLogitsLoss = _module("BCEWithLogitsLoss", f.binary_cross_entropy_with_logits, 2)
KLDivLoss = _module("KLDivLoss", f.kl_div, 2)
NLLLoss = _module("NLLLoss", f.nll_loss, 2)
CrossEntropyLoss = _module("CrossEntropyLoss", f.cross_entropy, 2)
PoissonNLLLoss = _module("PoissonNLLLoss", f.poisson_nll_loss, 2)
HingeEmbeddingLoss = _module("HingeEmbeddingLoss", f.hinge_embedding_loss, 2)
SoftMarginLoss = _module("SoftMarginLoss", f.soft_margin_loss, 2)
MultiLabelSoftMarginLoss = _module("MultiLabelSoftMarginLoss", f.multilabel_soft_margin_loss, 2)
MultiMarginLoss = _module("MultiMarginLoss", f.multi_margin_loss, 2)
GaussianNLLLoss = _module("GaussianNLLLoss", f.gaussian_nll_loss, 3)
MarginRankingLoss = _module("MarginRankingLoss", f.margin_ranking_loss, 3)
CosineEmbeddingLoss = _module("CosineEmbeddingLoss", f.cosine_embedding_loss, 3)
TripletMarginLoss = _module("TripletMarginLoss", f.triplet_margin_loss, 3)


class Identity(Module):
    """Gives its input back. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, x: Any) -> Any:
        return x


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`."""

    _shown = "start_dim={m.start_dim}, end_dim={m.end_dim}"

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

    _shown = "dim={m.dim}, unflattened_size={m.unflattened_size}"

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, x: TensorLike) -> Tensor:
        x = as_tensor(x)
        axis = resolved_axis("Unflatten", self.dim, x.ndim)
        shape = [*x.shape[:axis], *self.unflattened_size, *x.shape[axis + 1 :]]
        return apply("reshape", x, shape=shape)


class _Dropout(Module):
    _function: ClassVar[Callable[..., Tensor]]
    _shown = "p={m.p}, inplace={m.inplace}"

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        if not 0 <= p <= 1:
            raise InputError(f"{type(self).__name__}: the probability must be from 0 to 1, not {p}")
        self.p, self.inplace = p, inplace

    def forward(self, x: TensorLike) -> Tensor:
        return type(self)._function(x, self.p, self.training, self.inplace)


class Dropout(_Dropout):
    """`functional.dropout`, in training only."""

    _function = f.dropout


class Dropout1d(_Dropout):
    """`functional.dropout1d`, in training only."""

    _function = f.dropout1d


class Dropout2d(_Dropout):
    """`functional.dropout2d`, in training only."""

    _function = f.dropout2d


class Dropout3d(_Dropout):
    """`functional.dropout3d`, in training only."""

    _function = f.dropout3d
