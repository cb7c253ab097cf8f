"""PyTorch's rules for dtypes, sizes and axes."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import tenvoy as tv

from ..._core.history import current_trace
from ..._core.transfer import as_tensor
from ..._hosts.dtypes import DType

Tensor = tv.Tensor
Table = dict[str, Callable[..., Any]]

RANK = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
# The dtype of Python's floats, which `torch.set_default_dtype` changes.
settings = {"dtype": tv.float32}


def _default() -> DType:
    return settings["dtype"]


def default_dtype() -> DType:
    if (trace := current_trace.get()) is not None:
        trace.depends_on(_default)
    return settings["dtype"]


def complex_for(dtype: DType) -> DType:
    return tv.complex128 if dtype is tv.float64 else tv.complex64


def number_dtype(kind: type) -> DType:
    if issubclass(kind, int):
        return tv.bool if kind is bool else tv.int64
    return complex_for(default_dtype()) if issubclass(kind, complex) else default_dtype()


def promote_types(a: DType, b: DType) -> DType:
    """Unlike NumPy's rule, an integer never widens a float."""
    low, high = sorted((a, b), key=lambda dtype: RANK[dtype.kind])
    return high if RANK[low.kind] < 2 <= RANK[high.kind] else tv.result_type(a, b)


def result_type(*operands: Any) -> DType:
    """Tensors with axes decide. Those without, and then numbers, count only if of a higher kind."""
    tiers: dict[int, DType] = {}
    for x in operands:
        if isinstance(x, Tensor):
            tier, dtype = int(not x.ndim), x.dtype
        else:
            tier, dtype = 2, number_dtype(x.__class__)
        tiers[tier] = promote_types(tiers.get(tier, dtype), dtype)
    result, *lower = (tiers[tier] for tier in sorted(tiers))
    for dtype in lower:
        if RANK[dtype.kind] > RANK[result.kind]:
            result = complex_for(result) if result.kind == "f" else dtype
    return result


def cast(x: Any, dtype: DType | None) -> Any:
    """A number stays one, and takes the dtype of the tensors that it meets."""
    differs = dtype is not None and isinstance(x, Tensor) and x.dtype is not dtype
    return x.astype(dtype) if differs else x


def promoted(*operands: Any, inexact: bool = False) -> list[Any]:
    """The operands in their common dtype, which with `inexact` is no integer."""
    given = [x.item() if isinstance(x, np.generic) else x for x in operands]
    given = [as_tensor(x) if isinstance(x, np.ndarray | list | tuple) else x for x in given]
    dtype = result_type(*given)
    dtype = default_dtype() if inexact and dtype.kind not in "fc" else dtype
    if not any(isinstance(x, Tensor) for x in given):
        given[0] = tv.asarray(given[0], dtype)
    return [cast(x, dtype) for x in given]


def floating(x: Tensor) -> Tensor:
    return x if x.dtype.kind in "fc" else x.astype(default_dtype())


def sizes_of(given: Sequence[Any], named: Any = None) -> list[Any]:
    """Sizes or axes that were given one by one, as one sequence, or by name."""
    sizes = given if named is None else [named]
    return list(sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Sequence) else sizes)


def axes_of(x: Tensor, dim: Any) -> Any:
    """No axes mean all of them, and a tensor without axes has an axis 0."""
    if isinstance(dim, Sequence):
        return tuple(dim) or None
    return None if not x.ndim and dim in (0, -1) else dim


@functools.cache
def results(name: str, fields: str = "values indices") -> Any:
    """The named tuple that the function called `name` gives."""
    kind = collections.namedtuple(name, fields)  # type: ignore[misc]

    def shown(self: Any) -> str:
        parts = ",\n".join(f"{field}={value!r}" for field, value in self._asdict().items())
        return f"torch.return_types.{name}(\n{parts})"

    kind.__repr__ = shown  # type: ignore[method-assign]
    return kind


def table(scope: Mapping[str, Any], names: str) -> Table:
    """Functions by name. "alias=name" gives one another name; one in `scope` may end in "_"."""
    pairs = ((name.split("=")[0], name.split("=")[-1]) for name in names.split())
    return {alias: scope.get(f"{name}_") or scope[name] for alias, name in pairs}
