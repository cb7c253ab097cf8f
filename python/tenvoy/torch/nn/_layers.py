"""Makes a subclass of each of tenvoy's layers that takes and gives PyTorch's tensors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tenvoy as tv

from ...nn._containers import _Container
from ...nn._stateless import _Function
from ...nn._transformer import _Layer, _Stack
from .._ops.conventions import default_dtype
from .._translation import bare_options, translated
from .._types import check_device, device
from . import functional
from ._module import Module, Parameter

_HOME = "tenvoy.torch.nn"
# These only call their children, which must see the caller's kind of tensor.
_COMPOSITE = (_Container, _Layer, _Stack, tv.nn.Transformer, tv.nn.Identity)


def _kin(part: Any) -> Any:
    if part is tv.nn.Parameter:
        return Parameter
    return LAYERS[part.__name__] if isinstance(part, type) else getattr(functional, part.__name__)


def _placed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has a function with `device` and `dtype` take PyTorch's, and the default dtype."""
    names = [*inspect.signature(function).parameters]
    # A layer that passes its other arguments on takes these two by name.
    first = names.index("device") if "device" in names else None

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        placement: Any = {name: kwargs.pop(name) for name in ("device", "dtype") if name in kwargs}
        if first is not None:
            placement.update(zip(names[first:], args[first:], strict=False))
        placement = bare_options(placement)
        placement["dtype"] = placement.get("dtype") or default_dtype()
        return function(*args[:first], **kwargs, **placement)

    return call


def _counterpart(own: Any) -> type:
    members = {"__module__": _HOME, "__doc__": own.__doc__, "_kin": staticmethod(_kin)}
    has_weights = own is tv.nn.RNN or "dtype" in inspect.signature(own.__init__).parameters
    members["__init__"] = _placed(own.__init__) if has_weights else own.__init__
    if own is tv.nn.Transformer:
        name = "generate_square_subsequent_mask"
        members[name] = staticmethod(translated(_placed(getattr(own, name)), name, _HOME))
    if issubclass(own, _Function):
        name = own._function.__name__
        is_public = getattr(tv.nn.functional, name, None) is own._function
        members["_function"] = _kin(own._function) if is_public else translated(own._function, name)
    elif not issubclass(own, _COMPOSITE):
        members["forward"] = _forward(own.forward, own.__name__)
    return type(own.__name__, (Module, own), members)


def _forward(own: Callable[..., Any], layer: str) -> Callable[..., Any]:
    def with_input_first(input: Any, self: Module, /, *args: Any, **kwargs: Any) -> Any:
        return own(self, input, *args, **kwargs)

    call = translated(with_input_first, layer, _HOME)
    first = [*inspect.signature(own).parameters][1]

    def forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        if not args:
            args = (kwargs.pop("input" if "input" in kwargs else first),)
        return call(args[0], self, *args[1:], **kwargs)

    forward.__doc__ = own.__doc__
    return forward


LAYERS: dict[str, Any] = {
    name: _counterpart(own)
    for name, own in vars(tv.nn).items()
    if isinstance(own, type) and issubclass(own, tv.nn.Module) and own is not tv.nn.Module
}


class DataParallel(Module):
    """With no GPU, as in PyTorch, this only calls `module`."""

    __module__ = _HOME

    def __init__(self, module: Module, device_ids: Any = None) -> None:
        for given in device_ids or ():
            check_device(device(given))
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)
