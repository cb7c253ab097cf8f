"""New tensors, of data or of a shape."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import tenvoy as tv

from ..._core.facade import plain
from ..._hosts.dtypes import DType, as_dtype
from .conventions import (
    Table,
    Tensor,
    cast,
    default_dtype,
    number_dtype,
    promote_types,
    sizes_of,
    table,
)


def placed(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Adds `requires_grad`. `_translation.py` has by now checked the device and the layout."""

    @functools.wraps(make)
    def function(*args: Any, requires_grad: bool = False, device: Any = None, **kwargs: Any) -> Any:
        made = make(*args, **kwargs)
        return made.requires_grad_() if requires_grad else made

    return function


def _numbers(data: Any, dtypes: set[DType], depth: int = 0) -> Any:
    """Nested data as NumPy takes it. The dtype of each leaf is added to `dtypes`."""
    data = plain(data)
    if isinstance(data, Tensor):
        dtypes.add(data.dtype)
        return data.tolist()
    if isinstance(data, np.ndarray | np.generic):
        dtypes.add(as_dtype(data.dtype))
    elif isinstance(data, int | float | complex):
        dtypes.add(number_dtype(data.__class__))
    elif isinstance(data, str | bytes | dict) or not hasattr(data, "__getitem__") or depth > 64:
        raise tv.InputTypeError(f"cannot make a tensor of a {type(data).__name__}")
    elif (kinds := set(map(type, data := list(data)))) <= {bool, int, float}:
        dtypes.update(map(number_dtype, kinds))
    else:
        return [_numbers(item, dtypes, depth + 1) for item in data]
    return data


def as_tensor(data: Any, dtype: DType | None = None, device: Any = None) -> Any:
    if isinstance(data, Tensor):
        return cast(data, dtype)
    if isinstance(data, np.ndarray):
        return tv.asarray(data, dtype, copy=any(step < 0 for step in data.strides) or None)
    dtypes: set[DType] = set()
    numbers = _numbers(data, dtypes)
    found = functools.reduce(promote_types, dtypes) if dtypes else default_dtype()
    return tv.asarray(numbers, dtype or found)


def tensor(data: Any, *, dtype: DType | None = None) -> Any:
    if isinstance(data, Tensor | np.ndarray):
        return tv.asarray(data.detach() if isinstance(data, Tensor) else data, dtype, copy=True)
    return as_tensor(data, dtype)


def from_numpy(ndarray: Any) -> Any:
    if not isinstance(ndarray, np.ndarray):
        raise tv.InputTypeError(f"from_numpy: expected an array, got {type(ndarray).__name__}")
    return as_tensor(ndarray)


def legacy(dtype: DType, *given: Any) -> Any:
    """What `torch.FloatTensor` and its kin make: integers are sizes, and anything else data."""
    if all(isinstance(size, int | np.integer) for size in given):
        return tv.zeros(given or (0,), dtype)
    (data,) = given
    return cast(data, dtype)[...] if isinstance(data, Tensor) else as_tensor(data, dtype)


def full(size: Sequence[int], fill_value: Any, *, dtype: DType | None = None) -> Tensor:
    value = fill_value.item() if isinstance(fill_value, Tensor | np.generic) else fill_value
    return tv.full(tuple(size), value, dtype or number_dtype(value.__class__))


def _filled(value: int) -> Callable[..., Tensor]:
    def filled(*sizes: Any, size: Any = None, dtype: DType | None = None) -> Tensor:
        return tv.full(sizes_of(sizes, size), value, dtype or default_dtype())

    return filled


def _item(number: Any) -> Any:
    return number.item() if isinstance(number, Tensor | np.generic) else number


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: DType | None = None) -> Any:
    bounds = [*map(_item, (0, start, step) if end is None else (start, end, step))]
    whole = all(isinstance(bound, int) for bound in bounds)
    return cast(tv.arange(*bounds), dtype or (tv.int64 if whole else default_dtype()))


def linspace(start: Any, end: Any, steps: int, *, dtype: DType | None = None) -> Any:
    return cast(tv.linspace(_item(start), _item(end), steps), dtype or default_dtype())


def logspace(
    start: Any, end: Any, steps: int, base: float = 10.0, *, dtype: DType | None = None
) -> Any:
    return cast(base ** linspace(start, end, steps, dtype=tv.float64), dtype or default_dtype())


def eye(n: int, m: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return tv.eye(n, m, dtype=dtype or default_dtype())


def _cosine_window(mean: float) -> Callable[..., Tensor]:
    def window(window_length: int, periodic: bool = True, *, dtype: DType | None = None) -> Any:
        turns = tv.arange(window_length) / max(window_length - (not periodic), 1)
        values = mean - (1 - mean) * tv.cos(turns * math.tau) if window_length > 1 else turns + 1
        return cast(values, dtype or default_dtype())

    return window


def like(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`make` with the shape of a tensor, and by default its dtype."""

    def function(input: Tensor, *args: Any, dtype: DType | None = None, **kwargs: Any) -> Tensor:
        return make(input.shape, *args, dtype=dtype or input.dtype, **kwargs).to_device(
            input.device
        )

    return placed(function)


def _new(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`make` with, by default, the dtype of a tensor."""

    def method(input: Tensor, *args: Any, dtype: DType | None = None, **kwargs: Any) -> Tensor:
        return make(*args, dtype=dtype or input.dtype, **kwargs).to_device(input.device)

    return placed(method)


def factories(makers: Iterable[tuple[str, Callable[..., Tensor]]]) -> Table:
    return {name: placed(make) for name, make in makers}


_SHAPED: Table = {"zeros": _filled(0), "empty": _filled(0), "ones": _filled(1), "full": full}

BOTH: Table = {}
FUNCTIONS: Table = {
    **factories(_SHAPED.items()),
    **factories(table(globals(), "arange eye linspace logspace tensor").items()),
    **factories([("hann_window", _cosine_window(0.5)), ("hamming_window", _cosine_window(0.54))]),
    **{f"{name}_like": like(make) for name, make in _SHAPED.items()},
    **table(globals(), "as_tensor asarray=as_tensor from_numpy"),
}
METHODS: Table = {
    **{f"new_{name}": _new(make) for name, make in {**_SHAPED, "tensor": tensor}.items()},
}
