"""`torch.nn`: each layer of `tenvoy.nn`, as a subclass that holds and gives PyTorch's tensors."""

import typing as _typing

import tenvoy as _tv

from ...nn import _convolutions, _norms, _recurrent
from .. import _modules
from .._translation import translated as _translated
from . import functional as functional
from ._layers import LAYERS as _LAYERS
from ._layers import DataParallel as DataParallel
from ._module import Module as Module
from ._module import Parameter as Parameter

globals().update(_LAYERS)
__getattr__ = _modules.lacking(__name__)


def _gathered(name: str, own: _typing.Any, **more: _typing.Any) -> _typing.Any:
    """The functions of one of tenvoy's modules, on PyTorch's tensors."""
    names = [n for n in getattr(own, "__all__", dir(own)) if n[0].islower() and n not in more]
    home = f"{__name__}.{name}"
    members = {n: _translated(getattr(own, n), n, home) for n in names}
    return _modules.module(f"nn.{name}", own.__doc__, members | more)


# These take facades as they are, and give back the tensor that they filled.
init = _modules.module(
    "nn.init", _tv.nn.init.__doc__ or "", {n: getattr(_tv.nn.init, n) for n in _tv.nn.init.__all__}
)
utils = _gathered(
    "utils",
    _tv.nn.utils,
    rnn=_gathered("utils.rnn", _tv.nn.utils.rnn, PackedSequence=_tv.nn.utils.rnn.PackedSequence),
)
parameter = _modules.module("nn.parameter", "`Parameter`.", {"Parameter": Parameter})
parallel = _modules.module(
    "nn.parallel",
    "Training on several GPUs.",
    {
        "DataParallel": DataParallel,
        "DistributedDataParallel": _modules.unavailable(
            "DistributedDataParallel", "no GPU is used"
        ),
    },
)

# Programs name layers, and their bases, by the files that PyTorch keeps them in.
RNNBase = _recurrent._Layers
_ALL = {
    **_LAYERS,
    "Module": Module,
    "NonDynamicallyQuantizableLinear": _LAYERS["Linear"],
    "RNNBase": RNNBase,
    "_BatchNorm": _norms._BatchNorm,
    "_ConvNd": _convolutions._Convolution,
}
_FILES = """activation batchnorm container conv distance dropout flatten instancenorm linear loss
    module normalization padding pixelshuffle pooling rnn sparse transformer upsampling""".split()
modules = _modules.module(
    "nn.modules",
    "The layers.",
    _ALL | {name: _modules.module(f"nn.modules.{name}", "The layers.", _ALL) for name in _FILES},
)
