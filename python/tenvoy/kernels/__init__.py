"""tfjs's kernels by name, with its inputs, attributes and channels-last layouts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._dispatch import engine_of
from .._errors import InputError, TenvoyError, UnsupportedError
from .._hosts import shared_engine
from .._transfer import as_tensor
from . import _arrays, _convolution, _images, _math, _morphology, _pooling  # noqa: F401
from ._table import KERNELS

__all__ = ["names", "run"]


def names() -> list[str]:
    """The name of every kernel."""
    return sorted(KERNELS)


def run(
    name: str,
    inputs: Mapping[str, Any] | Sequence[Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    *,
    device: str | None = None,
) -> Any:
    """Runs a kernel where its inputs are, or on `device`. Gives a tensor, or a list of several.

    Inputs are tensors or arrays by name; AddN, Concat and Pack take a list. `None` is absent.
    """
    kernel = KERNELS.get(name)
    if kernel is None:
        raise UnsupportedError(f"there is no kernel {name!r}; see tenvoy.kernels.names()")
    given = dict(inputs) if isinstance(inputs, Mapping) else dict(enumerate(inputs or ()))
    engine = engine_of(name, list(given.values()), shared_engine(device) if device else None)
    tensors = {
        key: value
        if kernel.takes_numbers and type(value) in (int, float)
        else as_tensor(value, engine)
        for key, value in given.items()
        if value is not None
    }
    settings = {key: value for key, value in (attrs or {}).items() if value is not None}
    if kernel.takes_device:
        settings["device"] = engine.device
    positional = (
        list(tensors.values()) if kernel.takes_list or not isinstance(inputs, Mapping) else []
    )
    named: dict[Any, Any] = {} if positional else tensors
    try:
        return kernel.function(*positional, **named, **settings)
    except TenvoyError as error:
        raise type(error)(f"{name}: {error}") from None
    except (TypeError, ValueError, IndexError) as error:
        takes = f"{name} takes {kernel.parameters()}"
        raise InputError(f"{name}: {error}. {takes}") from error
