"""Reductions, running sums and products, and softmax.

`axis` is one axis, several, or None for all. With `keepdims` they stay, with size 1.
"""

from __future__ import annotations

from typing import Any

from ._arguments import Ints, integer, integers, resolved_axes, resolved_axis
from ._dispatch import TensorLike, apply
from ._dtypes import DType, DTypeLike, as_dtype, bool_, float32, float64, int64, uint64
from ._errors import InputError
from ._tensor import Tensor
from ._transfer import as_tensor

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "cumulative_prod", "cumulative_sum",
    "log_softmax", "log_sum", "logsumexp", "max", "mean", "mean_square", "min", "prod", "softmax",
    "std", "sum", "sum_square", "var",
]  # fmt: skip

_WIDE_INTEGERS = {"b": int64, "i": int64, "u": uint64}


def _reduce(name: str, x: TensorLike, axis: Ints | None, keepdims: bool, **attrs: Any) -> Tensor:
    if axis is not None:
        attrs["axes"] = integers(name, axis)
    if keepdims:
        attrs["keepdims"] = True
    return apply(name, x, **attrs)


def _total_dtype(x: Tensor, dtype: DTypeLike | None) -> dict[str, DType]:
    """Integers add up in 64 bits."""
    wanted = _WIDE_INTEGERS.get(x.dtype.kind) if dtype is None else as_dtype(dtype)
    return {} if wanted is None else {"dtype": wanted}


def _float_dtype(x: Tensor, dtype: DTypeLike | None = None) -> dict[str, DType]:
    """Integers give float64."""
    if dtype is not None:
        return {"dtype": as_dtype(dtype)}
    return {"dtype": float64} if x.dtype.kind in _WIDE_INTEGERS else {}


def sum(
    x: TensorLike,
    /,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The sum. Integers give 64 bits, unless `dtype` says otherwise."""
    x = as_tensor(x)
    return _reduce("sum", x, axis, keepdims, **_total_dtype(x, dtype))


def prod(
    x: TensorLike,
    /,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The product. Integers give 64 bits, unless `dtype` says otherwise."""
    x = as_tensor(x)
    return _reduce("prod", x, axis, keepdims, **_total_dtype(x, dtype))


def sum_square(
    x: TensorLike,
    /,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The sum of the squares, with the dtypes of `sum`."""
    x = as_tensor(x)
    return _reduce("sum_square", x, axis, keepdims, **_total_dtype(x, dtype))


def mean(
    x: TensorLike,
    /,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The mean. Integers give float64, or with an integer `dtype` a mean rounded towards zero."""
    x = as_tensor(x)
    return _reduce("mean", x, axis, keepdims, **_float_dtype(x, dtype))


def mean_square(
    x: TensorLike,
    /,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The mean of the squares, with the dtypes of `mean`."""
    x = as_tensor(x)
    return _reduce("mean_square", x, axis, keepdims, **_float_dtype(x, dtype))


def log_sum(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The logarithm of the sum."""
    x = as_tensor(x)
    return _reduce("log_sum", x, axis, keepdims, **_float_dtype(x))


def logsumexp(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The logarithm of the sum of the exponentials, without overflow."""
    x = as_tensor(x)
    return _reduce("logsumexp", x, axis, keepdims, **_float_dtype(x))


def var(
    x: TensorLike, /, axis: Ints | None = None, *, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The variance: squared distances from the mean, over the count less `correction`."""
    x = as_tensor(x)
    return _reduce("var", x, axis, keepdims, correction=correction, **_float_dtype(x))


def std(
    x: TensorLike, /, axis: Ints | None = None, *, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The square root of `var`."""
    x = as_tensor(x)
    if x.dtype.kind != "f" or x.dtype.itemsize > 2:
        return apply("sqrt", var(x, axis, correction=correction, keepdims=keepdims))
    # The variance may be past a half-precision float when its root is not.
    wide = std(apply("cast", x, dtype=float32), axis, correction=correction, keepdims=keepdims)
    return apply("cast", wide, dtype=x.dtype)


def _extreme(name: str, x: TensorLike, axis: Ints | None, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    if 0 in x.shape:
        axes = range(x.ndim) if axis is None else resolved_axes(name, axis, x.ndim)
        if 0 in (x.shape[index] for index in axes):
            raise InputError(f"{name}: shape {list(x.shape)} is empty along axes {list(axes)}")
    return _reduce(name, x, axis, keepdims)


def max(x: TensorLike, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    """The greatest element; NaN if any is."""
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
    return _reduce("sum", flags, axis, keepdims, dtype=int64)


def _position(name: str, x: TensorLike, axis: int | None, keepdims: bool) -> Tensor:
    return apply(name, x, axis=None if axis is None else integer(name, axis), keepdims=keepdims)


def argmax(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first greatest element or NaN; with no axis, in the flattened tensor."""
    return _position("argmax", x, axis, keepdims)


def argmin(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first least element or NaN; with no axis, in the flattened tensor."""
    return _position("argmin", x, axis, keepdims)


def _cumulative(
    name: str,
    x: TensorLike,
    axis: int | None,
    dtype: DTypeLike | None,
    include_initial: bool,
    **how: bool,
) -> Tensor:
    x = as_tensor(x)
    if x.ndim == 0:
        x = apply("reshape", x, shape=[1])
    if axis is None and x.ndim > 1:
        raise InputError(f"{name}: shape {list(x.shape)} needs an axis")
    axis = resolved_axis(name, axis or 0, x.ndim)
    if include_initial:
        pads = [0, 1] if how["reverse"] else [1, 0]
        x = apply("pad", x, pads=pads, axes=[axis], value=int(name == "cumprod"))
    return apply(name, x, on=None, axis=axis, **how, **_total_dtype(x, dtype))


def cumulative_sum(
    x: TensorLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    *,
    include_initial: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """Running sums, with the dtypes of `sum`.

    `include_initial` puts a 0 first. With `exclusive`, each sum leaves out its own element. With
    `reverse`, they run from the end.
    """
    return _cumulative(
        "cumsum", x, axis, dtype, include_initial, exclusive=exclusive, reverse=reverse
    )


def cumulative_prod(
    x: TensorLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    *,
    include_initial: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """Running products, with the options of `cumulative_sum`."""
    return _cumulative(
        "cumprod", x, axis, dtype, include_initial, exclusive=exclusive, reverse=reverse
    )


def softmax(x: TensorLike, /, axis: int = -1) -> Tensor:
    """exp(x), scaled to sum to 1 along an axis."""
    return apply("softmax", x, axis=integer("softmax", axis))


def log_softmax(x: TensorLike, /, axis: int = -1) -> Tensor:
    """The logarithm of `softmax`, accurate where that is too small to hold."""
    return apply("log_softmax", x, axis=integer("log_softmax", axis))
