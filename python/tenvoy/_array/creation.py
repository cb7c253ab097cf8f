"""Functions that make tensors. Without a `dtype`, floats are float64 and integers int64."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from .. import _hosts
from .._core.arguments import Ints, integer, integers, position
from .._core.dispatch import apply, engine_of
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import DTypeLike, as_dtype, float64, int64
from .._hosts.errors import InputError

if TYPE_CHECKING:
    from .._core.dispatch import TensorLike
    from .._core.tensor import Tensor

__all__ = [
    "arange",
    "array",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "linspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]


def array(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """As `asarray`, but always with memory of its own."""
    return asarray(obj, dtype, device=device, copy=True, requires_grad=requires_grad)


def full(
    shape: Ints,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor that is `fill_value` throughout."""
    sizes = integers("full", shape)
    if type(fill_value) is float or (type(fill_value) in (bool, int) and fill_value in (0, 1)):
        dtype = as_dtype(type(fill_value) if dtype is None else dtype)
        on = _hosts.shared_engine(device)
        result = apply("full", on=on, shape=sizes, value=fill_value, dtype=dtype)
    else:
        value = asarray(fill_value, dtype, device=device)
        result = apply("copy", apply("broadcast_to", value, shape=sizes))
    return result.requires_grad_() if requires_grad else result


def zeros(
    shape: Ints,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of zeros.

    >>> tv.zeros((2, 3), tv.int8).tolist()
    [[0, 0, 0], [0, 0, 0]]
    """
    return full(shape, 0.0, dtype, device=device, requires_grad=requires_grad)


def ones(
    shape: Ints,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype, device=device, requires_grad=requires_grad)


def empty(shape: Ints, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor to be overwritten. It holds zeros, so that freed tensors never show through."""
    return zeros(shape, dtype, device=device)


def full_like(
    x: TensorLike,
    /,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """As `full`, with the shape of `x` and by default its dtype and device."""
    x = as_tensor(x)
    dtype = x.dtype if dtype is None else as_dtype(dtype)
    if type(fill_value) is float and device in (None, x.device):
        return apply("full_like", x, value=fill_value, dtype=dtype)
    return full(x.shape, fill_value, dtype, device=device or x.device)


def zeros_like(
    x: TensorLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """Zeros, with the shape of `x` and by default its dtype and device."""
    return full_like(x, 0.0, dtype, device=device)


def ones_like(
    x: TensorLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """Ones, with the shape of `x` and by default its dtype and device."""
    return full_like(x, 1.0, dtype, device=device)


def empty_like(
    x: TensorLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """As `empty`, with the shape of `x` and by default its dtype and device."""
    return zeros_like(x, dtype, device=device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A matrix with ones on the diagonal that is `k` above the main one."""
    sizes = integers("eye", (n_rows, n_rows if n_cols is None else n_cols))
    dtype = float64 if dtype is None else as_dtype(dtype)
    on = _hosts.shared_engine(device)
    return apply("eye", on=on, shape=sizes, k=position("eye", k), dtype=dtype)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The numbers from `start` (0 if only one is given) by `step`, up to but without `stop`.

    >>> tv.arange(2, 11, 4).tolist()
    [2, 6, 10]
    """
    bounds = [_number(x) for x in ((0, start, step) if stop is None else (start, stop, step))]
    whole = all(isinstance(bound, int) for bound in bounds)
    dtype = as_dtype(dtype) if dtype is not None else int64 if whole else float64
    start, stop, step = bounds
    on = _hosts.shared_engine(device)
    return apply("arange", on=on, start=start, stop=stop, step=step, dtype=dtype)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int = 50,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, which is the last if `endpoint`.

    >>> tv.linspace(0, 1, 3).tolist()
    [0.0, 0.5, 1.0]
    """
    start, stop = _number(start), _number(stop)
    on = _hosts.shared_engine(device)

    def spaced(start: float, stop: float, dtype: DTypeLike) -> Tensor:
        options = {"count": integer("linspace", num), "endpoint": endpoint}
        return apply("linspace", on=on, start=start, stop=stop, dtype=as_dtype(dtype), **options)

    if isinstance(start, complex) or isinstance(stop, complex):
        parts = spaced(start.real, stop.real, float64), spaced(start.imag, stop.imag, float64)
        return asarray(apply("complex", *parts), dtype)
    if dtype is not None and as_dtype(dtype).kind in "iu":
        return asarray(apply("floor", spaced(start, stop, float64)), dtype)
    return spaced(start, stop, float64 if dtype is None else dtype)


def meshgrid(*arrays: TensorLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """For each vector, its values over the grid of them all. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise InputError(f'meshgrid: indexing must be "xy" or "ij", not {indexing!r}')
    engine = engine_of("meshgrid", arrays)
    vectors = [as_tensor(vector, engine) for vector in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    sizes = [vectors[axis].size for axis in axes]
    grids = []
    for vector, axis in zip(vectors, axes, strict=True):
        line = apply(
            "reshape", vector, shape=[vector.size if at == axis else 1 for at in sorted(axes)]
        )
        grids.append(apply("copy", apply("broadcast_to", line, shape=sizes)))
    return tuple(grids)


def tril(x: TensorLike, /, k: int = 0) -> Tensor:
    """The matrices with zeros above their `k`th diagonal."""
    return apply("trilu", x, upper=False, k=position("tril", k))


def triu(x: TensorLike, /, k: int = 0) -> Tensor:
    """The matrices with zeros below their `k`th diagonal."""
    return apply("trilu", x, upper=True, k=position("triu", k))


def _number(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value
