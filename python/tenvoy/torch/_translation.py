"""Takes PyTorch's objects off a call's arguments, and puts them on its results."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tenvoy as tv

from .._core.facade import Facade
from .._core.updates import store
from .._hosts.dtypes import DType
from ._types import DTYPES, Format, Size, StandIn, check_device, dtype

_Own = tv.Tensor
_new = object.__new__
# NumPy's keywords, which PyTorch takes too.
_ALIASES = {"axis": "dim", "keepdims": "keepdim"}


class TorchError(tv.InputError, RuntimeError):
    """Bad input, of the type that programs written for PyTorch catch."""


class TorchTypeError(TorchError, TypeError):
    """An argument has the wrong type or dtype."""


class LinAlgError(TorchError, np.linalg.LinAlgError):
    """A matrix is singular, or not positive definite."""


def for_torch(error: tv.InputError) -> BaseException:
    if isinstance(error, IndexError | RuntimeError):
        return error
    kind: type[TorchError] = TorchTypeError if isinstance(error, TypeError) else TorchError
    kind = LinAlgError if isinstance(error, np.linalg.LinAlgError) else kind
    return kind(*error.args).with_traceback(error.__traceback__)


def wrap(tensor: tv.Tensor) -> Any:
    made = _new(_tensor.Tensor)
    made._tensor = tensor
    return made


def bare(value: Any) -> Any:
    """tenvoy's own form of an argument."""
    if isinstance(value, Facade):
        return value._tensor
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(map(bare, value))
    if kind is dtype or isinstance(value, StandIn):
        return value._own
    return tuple(value) if kind is Size else value


def dressed(value: Any) -> Any:
    """PyTorch's form of a result."""
    if isinstance(value, _Own):
        return wrap(value)
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map(dressed, value))
    return DTYPES[value] if isinstance(value, DType) else value


def bare_options(given: dict[str, Any]) -> dict[str, Any]:
    """The keywords, less those that ask for what always holds here."""
    options = {_ALIASES.get(name, name): bare(value) for name, value in given.items()}
    if "device" in options:
        check_device(options["device"])
        options["device"] = None
    if isinstance(options.get("dtype"), type):
        options["dtype"] = {bool: tv.bool, int: tv.int64, float: tv.float64}[options["dtype"]]
    # Memory is never pinned or laid out by request, and only `stride` can tell.
    options.pop("pin_memory", None)
    for name in "layout", "memory_format":
        if options.pop(name, None) is Format.sparse_coo:
            raise tv.UnsupportedError("make a dense tensor, and call to_sparse() on it")
    return options


def _into(out: Any, result: Any) -> Any:
    """Writes a result to `out`, which as in PyTorch takes on its shape."""
    if isinstance(out, tuple | list):
        return result._make(_into(*pair) for pair in zip(out, result, strict=True))
    if out._tensor.shape != result.shape:
        out._tensor = tv.empty_like(result, out._tensor.dtype)
    store("out", out._tensor, result)
    return out


def translated(function: Callable[..., Any], name: str, module: str = "tenvoy.torch") -> Any:
    """A function on tenvoy's tensors as one on PyTorch's."""

    @functools.wraps(function, ("__doc__",), ())
    def call(*args: Any, **kwargs: Any) -> Any:
        out = None
        if kwargs:
            # tenvoy's own functions have other names for their first argument.
            if not args and "input" in kwargs:
                args = (kwargs.pop("input"),)
            out = kwargs.pop("out", None)
            kwargs = bare_options(kwargs)
        given = [x._tensor if isinstance(x, Facade) else bare(x) for x in args]
        try:
            result = function(*given, **kwargs)
            if out is not None:
                return _into(out, result)
        except tv.InputError as error:
            raise for_torch(error) from None
        except TypeError as error:
            error.add_note(f"in {module}.{name}, which lacks some of PyTorch's arguments")
            raise
        if type(result) is not _Own and not isinstance(result, _Own):
            return dressed(result)
        if given and result is given[0] and isinstance(args[0], Facade):
            return args[0]
        made = _new(_tensor.Tensor)
        made._tensor = result
        return made

    call.__name__ = call.__qualname__ = name
    call.__module__, call.__doc__ = module, call.__doc__ or f"PyTorch's `{name}`."
    return call


# Last, since `Tensor` is built from the functions above.
from . import _tensor  # noqa: E402
