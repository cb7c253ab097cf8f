"""tfjs's kernels by name, with its inputs, attributes and channels-last layouts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._core.dispatch import engine_of
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts import Engine, shared_engine
from .._hosts.dtypes import as_dtype, float32, int32
from .._hosts.errors import InputError, TenvoyError, UnsupportedError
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
    given: dict[Any, Any]
    if isinstance(inputs, Mapping):
        by_position = kernel.takes_list
        given = dict(enumerate(_listed(inputs))) if by_position else dict(inputs)
    else:
        by_position, given = True, dict(enumerate(inputs or ()))
    engine = engine_of(name, list(given.values()), shared_engine(device) if device else None)
    tensors = _as_tensors(given, engine, kernel.takes_numbers)
    settings = {key: value for key, value in (attrs or {}).items() if value is not None}
    if kernel.takes_device:
        settings["device"] = engine.device
    positional, named = (list(tensors.values()), {}) if by_position else ([], tensors)
    try:
        return kernel.function(*positional, **named, **settings)
    except TenvoyError as error:
        raise type(error)(f"{name}: {error}") from None
    except (TypeError, ValueError, IndexError) as error:
        takes = f"{name} takes {kernel.parameters()}"
        raise InputError(f"{name}: {error}. {takes}") from error


def _listed(inputs: Mapping[str, Any]) -> Sequence[Any]:
    """A list of inputs given under one name, or under the numbers that tfjs gives them."""
    values = list(inputs.values())
    if len(values) == 1 and isinstance(values[0], list | tuple):
        return values[0]
    if set(map(str, inputs)) != set(map(str, range(len(values)))):
        raise InputError(f"expected a list of inputs, not the names {list(inputs)}")
    return [inputs[key] for key in sorted(inputs, key=int)]


def _as_tensors(given: dict[Any, Any], engine: Engine, elementwise: bool) -> dict[Any, Any]:
    """As in tfjs, lists are 32 bits wide, and an integer operand takes a float one's dtype."""
    if all(isinstance(value, Tensor) for value in given.values()) and (
        not elementwise or len({value.dtype for value in given.values()}) == 1
    ):
        return given
    typed = [as_dtype(value.dtype) for value in given.values() if hasattr(value, "dtype")]
    floats = next((dtype for dtype in typed if dtype.kind == "f"), None)
    tensors = {}
    for key, value in given.items():
        if elementwise and type(value) in (int, float):
            tensors[key] = value
        elif value is not None:
            tensor = as_tensor(value, engine)
            kind, dtype = tensor.dtype.kind, tensor.dtype
            if elementwise and floats and kind in "biu":
                dtype = floats
            elif not hasattr(value, "dtype"):
                dtype = {"f": floats or float32, "i": int32}.get(kind, dtype)
            tensors[key] = tensor if dtype is tensor.dtype else tensor.astype(dtype)
    return tensors
