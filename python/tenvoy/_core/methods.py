"""The methods of `Tensor` that call the namespace, as NumPy's arrays have them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._hosts.errors import InputError
from .above import above
from .arguments import named, resolved_axis

if TYPE_CHECKING:
    from .tensor import Tensor

_TORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}
_ADAPTED_KEYWORDS = frozenset({*_TORCH_KEYWORDS, "out", "dtype"})


def forwarded(name: str, *, torch_keywords: bool = False) -> Callable[..., Tensor]:
    """`torch_keywords` is for where PyTorch's method means the same as NumPy's."""
    renamed = _TORCH_KEYWORDS if torch_keywords else {}

    def method(self: Tensor, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs and not _ADAPTED_KEYWORDS.isdisjoint(kwargs):
            # `np.sum(tensor)` and its kin pass on `out=None` and `dtype=None`.
            kwargs = {
                renamed.get(key, key): value
                for key, value in kwargs.items()
                if value is not None or key not in ("out", "dtype")
            }
        return getattr(above.namespace, name)(self, *args, **kwargs)

    return named(method, name, f"`tenvoy.{name}` of this tensor.")


def listed(values: tuple[Any, ...]) -> Any:
    """Sizes or axes may be given one by one, or as one sequence."""
    return values[0] if len(values) == 1 else values


class Methods:
    __slots__ = ()

    def reshape(self: Any, *shape: Any, copy: bool | None = None) -> Tensor:
        """The elements in another shape: a view where the strides allow one."""
        return above.namespace.reshape(self, listed(shape), copy=copy)

    def flatten(self: Any, start_dim: int | None = None, end_dim: int | None = None) -> Tensor:
        """A copy as a vector, as in NumPy. Given axes, it merges those as PyTorch's does."""
        if start_dim is None and end_dim is None:
            return above.namespace.reshape(self, self.size, copy=True)
        shape, given = self.shape or (1,), (start_dim or 0, -1 if end_dim is None else end_dim)
        first, last = (resolved_axis("flatten", axis, len(shape)) for axis in given)
        if first > last:
            raise InputError(f"flatten: axis {start_dim} comes after axis {end_dim}")
        merged = math.prod(shape[first : last + 1])
        return above.namespace.reshape(self, (*shape[:first], merged, *shape[last + 1 :]))

    def transpose(self: Any, *axes: Any) -> Tensor:
        """A view with the axes in this order, or reversed. Two are swapped, as in PyTorch."""
        if len(axes) == 2 and self.ndim == 2 and [axis % 2 for axis in axes] == [0, 1]:
            raise InputError(
                f"transpose{axes} swaps a matrix's axes in PyTorch and keeps them in NumPy: "
                "use .T or swapaxes"
            )
        if len(axes) == 2:
            return above.namespace.swapaxes(self, *axes)
        return above.namespace.permute_dims(self, listed(axes) if axes else None)

    astype = forwarded("astype")
    clip = forwarded("clip")
    copy = forwarded("copy")
    diagonal = forwarded("diagonal")
    dot = forwarded("dot")
    ravel = forwarded("ravel")
    searchsorted = forwarded("searchsorted")
    trace = forwarded("trace")
    squeeze = forwarded("squeeze", torch_keywords=True)
    swapaxes = forwarded("swapaxes")
    take = forwarded("take")
    argsort = forwarded("argsort", torch_keywords=True)

    conj = conjugate = forwarded("conj")
    round = forwarded("round")

    all = forwarded("all", torch_keywords=True)
    any = forwarded("any", torch_keywords=True)
    argmax = forwarded("argmax", torch_keywords=True)
    argmin = forwarded("argmin", torch_keywords=True)
    cumprod = forwarded("cumprod", torch_keywords=True)
    cumsum = forwarded("cumsum", torch_keywords=True)
    mean = forwarded("mean", torch_keywords=True)
    prod = forwarded("prod", torch_keywords=True)
    sum = forwarded("sum", torch_keywords=True)
    # PyTorch's give indices too, or divide by n - 1.
    max = forwarded("max")
    min = forwarded("min")
    std = forwarded("std")
    var = forwarded("var")
