"""The methods of `Tensor` that call the namespace, under NumPy's and PyTorch's names."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tenvoy

from ._arguments import named, resolved_axis
from ._dtypes import DTypeLike
from ._errors import InputError

if TYPE_CHECKING:
    from ._tensor import Tensor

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
        return getattr(tenvoy, name)(self, *args, **kwargs)

    return named(method, name, f"`tenvoy.{name}` of this tensor.")


def converter(dtype: str) -> Callable[[Any], Tensor]:
    def method(self: Any) -> Tensor:
        return tenvoy.asarray(self, dtype)

    method.__doc__ = f"This tensor as {dtype}."
    return method


def _listed(values: tuple[Any, ...]) -> Any:
    """Sizes or axes may be given one by one, or as one sequence."""
    return values[0] if len(values) == 1 else values


class Methods:
    __slots__ = ()

    def reshape(self: Any, *shape: Any, copy: bool | None = None) -> Tensor:
        """The elements in another shape: a view where the strides allow one."""
        return tenvoy.reshape(self, _listed(shape), copy=copy)

    def view(self: Any, *shape: Any) -> Tensor:
        """As `reshape`, but never a copy."""
        return tenvoy.reshape(self, _listed(shape) if shape else self.shape, copy=False)

    def flatten(self: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """A copy with these axes, by default all, merged into one."""
        shape = self.shape or (1,)
        first, last = (resolved_axis("flatten", axis, len(shape)) for axis in (start_dim, end_dim))
        if first > last:
            raise InputError(f"flatten: axis {start_dim} comes after axis {end_dim}")
        merged = math.prod(shape[first : last + 1])
        return tenvoy.reshape(self, (*shape[:first], merged, *shape[last + 1 :]), copy=True)

    def permute(self: Any, *axes: Any) -> Tensor:
        """A view with the axes in this order, by default reversed."""
        return tenvoy.permute_dims(self, _listed(axes) if axes else None)

    def transpose(self: Any, *axes: Any) -> Tensor:
        """As `permute`; two axes that are not a whole order are swapped, as in PyTorch."""
        if len(axes) == 2 and self.ndim == 2 and [axis % 2 for axis in axes] == [0, 1]:
            raise InputError(
                f"transpose{axes} swaps a matrix's axes in PyTorch and keeps them in NumPy: "
                "use .T or swapaxes"
            )
        return tenvoy.swapaxes(self, *axes) if len(axes) == 2 else Methods.permute(self, *axes)

    def to(self: Any, target: DTypeLike | None = None, /, **options: Any) -> Tensor:
        """This tensor with another dtype or device, given by position or by those names."""
        if target is not None:
            options["device" if target in ("native", "wasm") else "dtype"] = target
        return tenvoy.asarray(self, **options)

    def numel(self: Any) -> Any:
        """The number of elements."""
        return self.size

    astype = forwarded("astype")
    clip = clamp = forwarded("clip")
    copy = clone = contiguous = forwarded("copy")
    diagonal = forwarded("diagonal")
    dot = forwarded("dot")
    flip = forwarded("flip")
    matmul = forwarded("matmul")
    ravel = forwarded("ravel")
    searchsorted = forwarded("searchsorted")
    trace = forwarded("trace")
    squeeze = forwarded("squeeze", torch_keywords=True)
    swapaxes = forwarded("swapaxes")
    take = forwarded("take")
    unsqueeze = forwarded("expand_dims", torch_keywords=True)
    argsort = forwarded("argsort", torch_keywords=True)
    topk = forwarded("top_k", torch_keywords=True)

    abs = forwarded("abs")
    conj = conjugate = forwarded("conj")
    cos = forwarded("cos")
    exp = forwarded("exp")
    log = forwarded("log")
    pow = forwarded("pow")
    round = forwarded("round")
    sigmoid = forwarded("sigmoid")
    sin = forwarded("sin")
    sqrt = forwarded("sqrt")
    square = forwarded("square")
    tanh = forwarded("tanh")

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

    double = converter("float64")
    float = converter("float32")
    half = converter("float16")
    long = converter("int64")
