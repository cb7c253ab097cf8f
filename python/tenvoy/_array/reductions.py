"""Reductions, running sums and products, and softmax.

`axis` is one axis, several, or None for all. With `keepdims` they stay, with size 1.
"""

from __future__ import annotations

from typing import Any, Protocol

from .._core.arguments import Ints, integer, integers, named, resolved_axes, resolved_axis
from .._core.dispatch import TensorLike, apply
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.dtypes import DType, DTypeLike, as_dtype, bool_, float32, float64, int64, uint64
from .._hosts.errors import InputError
from .roots import safe_root

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "log_softmax", "log_sum", "logsumexp", "max", "mean", "mean_square", "min",
    "prod", "softmax", "std", "sum", "sum_square", "var",
]  # fmt: skip

# The dtypes of results, by the kind of the input. Any other kind keeps its dtype.
_TO_64_BITS = {"b": int64, "i": int64, "u": uint64}
_TO_FLOAT = dict.fromkeys("biu", float64)


class Total(Protocol):
    def __call__(
        self,
        x: TensorLike,
        /,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
    ) -> Tensor: ...


class Running(Protocol):
    def __call__(
        self,
        x: TensorLike,
        /,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        *,
        include_initial: bool = False,
        exclusive: bool = False,
        reverse: bool = False,
    ) -> Tensor: ...


def _reduce(
    name: str, x: TensorLike, axis: Ints | None, keepdims: bool, dtype: DType | None = None
) -> Tensor:
    axes = None if axis is None else integers(name, axis)
    if dtype is None:
        return apply(name, x, axes=axes, keepdims=keepdims)
    return apply(name, x, axes=axes, keepdims=keepdims, dtype=dtype)


def _total(name: str, widened: dict[str, DType], doc: str) -> Total:
    def function(
        x: TensorLike,
        /,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
    ) -> Tensor:
        x = as_tensor(x)
        wanted = widened.get(x.dtype.kind) if dtype is None else as_dtype(dtype)
        return _reduce(name, x, axis, keepdims, wanted)

    return named(function, name, doc)


sum = _total("sum", _TO_64_BITS, "The sum. Integers give 64 bits, unless `dtype` says otherwise.")
prod = _total("prod", _TO_64_BITS, "The product, with the dtypes of `sum`.")
sum_square = _total("sum_square", _TO_64_BITS, "The sum of the squares, with the dtypes of `sum`.")
mean = _total(
    "mean",
    _TO_FLOAT,
    "The mean. Integers give float64, or with an integer `dtype` a mean rounded towards zero.",
)
mean_square = _total("mean_square", _TO_FLOAT, "The mean of the squares, with `mean`'s dtypes.")


def log_sum(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The logarithm of the sum."""
    x = as_tensor(x)
    return _reduce("log_sum", x, axis, keepdims, _TO_FLOAT.get(x.dtype.kind))


def logsumexp(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The logarithm of the sum of the exponentials, without overflow."""
    x = as_tensor(x)
    return _reduce("logsumexp", x, axis, keepdims, _TO_FLOAT.get(x.dtype.kind))


def var(
    x: TensorLike,
    /,
    axis: Ints | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The variance: squared distances from the mean, over the count less `correction` or `ddof`."""
    if correction and ddof:
        raise InputError("var: correction and ddof are one setting, so give only one")
    x, axes = as_tensor(x), None if axis is None else integers("var", axis)
    dtype: dict[str, Any] = {"dtype": float64} if x.dtype.kind in _TO_FLOAT else {}
    return apply("var", x, axes=axes, keepdims=keepdims, correction=correction + ddof, **dtype)


def std(
    x: TensorLike,
    /,
    axis: Ints | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The square root of `var`."""
    x = as_tensor(x)
    # The variance may be past a half-precision float when its root is not.
    half = x.dtype.kind == "f" and x.itemsize == 2
    wide = apply("cast", x, dtype=float32) if half else x
    root = safe_root(var(wide, axis, correction=correction, ddof=ddof, keepdims=keepdims))
    return apply("cast", root, dtype=x.dtype) if half else root


def _extreme(name: str, x: TensorLike, axis: Ints | None, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    if 0 in x.shape:
        axes = range(x.ndim) if axis is None else resolved_axes(name, axis, x.ndim)
        if 0 in (x.shape[index] for index in axes):
            raise InputError(f"{name}: shape {list(x.shape)} is empty along axes {list(axes)}")
    return _reduce(name, x, axis, keepdims)


def max(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The greatest element; NaN if any is.

    `axis` is one axis, several, or None for all. With `keepdims` they stay, with size 1.

    >>> tv.max([[1, 9], [4, 2]], axis=1).tolist()
    [9, 4]
    """
    return _extreme("max", x, axis, keepdims)


def min(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The least element; NaN if any is."""
    return _extreme("min", x, axis, keepdims)


def any(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element is nonzero."""
    return _reduce("any", x, axis, keepdims)


def all(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is nonzero."""
    return _reduce("all", x, axis, keepdims)


def count_nonzero(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are nonzero."""
    x = as_tensor(x)
    flags = x if x.dtype is bool_ else apply("not_equal", x, False)
    return _reduce("sum", flags, axis, keepdims, int64)


def _position(name: str, x: TensorLike, axis: int | None, keepdims: bool) -> Tensor:
    return apply(name, x, axis=None if axis is None else integer(name, axis), keepdims=keepdims)


def argmax(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first greatest element or NaN; with no axis, in the flattened tensor."""
    return _position("argmax", x, axis, keepdims)


def argmin(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first least element or NaN; with no axis, in the flattened tensor."""
    return _position("argmin", x, axis, keepdims)


def _running(name: str, op: str, identity: int, doc: str) -> Running:
    def function(
        x: TensorLike,
        /,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        *,
        include_initial: bool = False,
        exclusive: bool = False,
        reverse: bool = False,
    ) -> Tensor:
        x = as_tensor(x)
        if x.ndim == 0:
            x = apply("reshape", x, shape=[1])
        if axis is None and x.ndim > 1:
            raise InputError(f"{name}: shape {list(x.shape)} needs an axis")
        axis = resolved_axis(name, axis or 0, x.ndim)
        if include_initial:
            x = apply("pad", x, pads=[0, 1] if reverse else [1, 0], axes=[axis], value=identity)
        wanted = _TO_64_BITS.get(x.dtype.kind) if dtype is None else as_dtype(dtype)
        typed: dict[str, Any] = {} if wanted is None else {"dtype": wanted}
        return apply(op, x, axis=axis, exclusive=exclusive, reverse=reverse, **typed)

    return named(function, name, doc)


cumulative_sum = _running(
    "cumulative_sum",
    "cumsum",
    0,
    """Running sums, with the dtypes of `sum`.

    `include_initial` puts a 0 first. With `exclusive`, each sum leaves out its own element. With
    `reverse`, they run from the end.
    """,
)
cumulative_prod = _running(
    "cumulative_prod", "cumprod", 1, "Running products, with the options of `cumulative_sum`."
)


def cumsum(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """As `cumulative_sum`, but with no axis over the flattened tensor, as in NumPy."""
    return cumulative_sum(apply("reshape", x, shape=[-1]) if axis is None else x, axis, dtype)


def cumprod(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """As `cumulative_prod`, but with no axis over the flattened tensor, as in NumPy."""
    return cumulative_prod(apply("reshape", x, shape=[-1]) if axis is None else x, axis, dtype)


def softmax(x: TensorLike, /, axis: int = -1) -> Tensor:
    """exp(x), scaled to sum to 1 along an axis.

    >>> tv.softmax(tv.zeros((1, 4))).tolist()
    [[0.25, 0.25, 0.25, 0.25]]
    """
    return apply("softmax", x, axis=integer("softmax", axis))


def log_softmax(x: TensorLike, /, axis: int = -1) -> Tensor:
    """The logarithm of `softmax`, accurate where that is too small to hold."""
    return apply("log_softmax", x, axis=integer("log_softmax", axis))
