"""The methods of `Tensor` that call the namespace, as NumPy's arrays have them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

from .._hosts.errors import InputError, InputTypeError
from .above import above
from .arguments import resolved_axis

if TYPE_CHECKING:
    from .._hosts.dtypes import DTypeLike
    from .arguments import Ints
    from .dispatch import Operand, TensorLike
    from .tensor import Tensor


def chosen_axis(axis: Any, dim: Any, out: None = None) -> Any:
    """`axis`, or `dim`, which is PyTorch's name for it.

    A method has `out` only because `np.sum(tensor)` and its kin pass `out=None` on to it.
    """
    if out is not None:
        raise InputTypeError("this method has no `out`: assign its result instead")
    if dim is None:
        return axis
    if axis is not None:
        raise InputTypeError("axis and dim are one argument, so give only one")
    return dim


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

    def astype(
        self: Any, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
    ) -> Tensor:
        """The elements as another dtype: a copy, unless `copy` is false and nothing changes."""
        return above.namespace.astype(self, dtype, copy=copy, device=device)

    def clip(
        self: Any, min: Operand = None, max: Operand = None, *, out: Tensor | None = None
    ) -> Tensor:
        """The elements, limited to a range. A bound may be left out."""
        return above.namespace.clip(self, min, max, out=out)

    def copy(self: Any) -> Tensor:
        """A row-major copy."""
        return above.namespace.copy(self)

    def diagonal(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """A view of the diagonal of two axes, `offset` above the main one."""
        return above.namespace.diagonal(self, offset, axis1, axis2)

    def dot(self: Any, other: TensorLike, /) -> Tensor:
        """The product that NumPy's `dot` gives."""
        return above.namespace.dot(self, other)

    def ravel(self: Any) -> Tensor:
        """The elements as a vector: a view where the strides allow one."""
        return above.namespace.ravel(self)

    def searchsorted(
        self: Any,
        values: TensorLike,
        /,
        side: Literal["left", "right"] = "left",
        sorter: TensorLike | None = None,
    ) -> Tensor:
        """Where each value would go in this sorted vector."""
        return above.namespace.searchsorted(self, values, side, sorter)

    def trace(
        self: Any,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Tensor:
        """The sum of `diagonal`."""
        diagonal = above.namespace.diagonal(self, offset, axis1, axis2)
        return above.namespace.sum(diagonal, chosen_axis(-1, None, out), dtype)

    def squeeze(self: Any, axis: Ints | None = None, *, dim: Ints | None = None) -> Tensor:
        """A view without these axes of size 1, or without all of them."""
        return above.namespace.squeeze(self, chosen_axis(axis, dim))

    def swapaxes(self: Any, axis1: int, axis2: int, /) -> Tensor:
        """A view with two axes exchanged."""
        return above.namespace.swapaxes(self, axis1, axis2)

    def take(
        self: Any, indices: TensorLike, /, axis: int | None = None, out: None = None
    ) -> Tensor:
        """The slices at these indices along an axis, or the elements of the flattened tensor."""
        return above.namespace.take(self, indices, chosen_axis(axis, None, out))

    def argsort(
        self: Any,
        axis: int | None = -1,
        *,
        descending: bool = False,
        stable: bool = True,
        dim: int | None = None,
    ) -> Tensor:
        """The indices that would sort an axis."""
        return above.namespace.argsort(
            self, axis if dim is None else dim, descending=descending, stable=stable
        )

    def conj(self: Any) -> Tensor:
        """The complex conjugates."""
        return above.namespace.conj(self)

    conjugate = conj

    def round(
        self: Any,
        decimals: int = 0,
        *,
        ties: Literal["even", "away"] = "even",
        out: Tensor | None = None,
    ) -> Tensor:
        """The elements, rounded to so many decimals."""
        return above.namespace.round(self, decimals, ties=ties, out=out)

    def all(
        self: Any,
        axis: Ints | None = None,
        *,
        keepdims: bool = False,
        dim: Ints | None = None,
        keepdim: bool = False,
        out: None = None,
    ) -> Tensor:
        """Whether every element along `axis` is nonzero."""
        return above.namespace.all(self, chosen_axis(axis, dim, out), keepdims=keepdims or keepdim)

    def any(
        self: Any,
        axis: Ints | None = None,
        *,
        keepdims: bool = False,
        dim: Ints | None = None,
        keepdim: bool = False,
        out: None = None,
    ) -> Tensor:
        """Whether any element along `axis` is nonzero."""
        return above.namespace.any(self, chosen_axis(axis, dim, out), keepdims=keepdims or keepdim)

    def argmax(
        self: Any,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        dim: int | None = None,
        keepdim: bool = False,
        out: None = None,
    ) -> Tensor:
        """The index of the first greatest element along `axis`."""
        return above.namespace.argmax(
            self, chosen_axis(axis, dim, out), keepdims=keepdims or keepdim
        )

    def argmin(
        self: Any,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        dim: int | None = None,
        keepdim: bool = False,
        out: None = None,
    ) -> Tensor:
        """The index of the first least element along `axis`."""
        return above.namespace.argmin(
            self, chosen_axis(axis, dim, out), keepdims=keepdims or keepdim
        )

    def mean(
        self: Any,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        dim: Ints | None = None,
        keepdim: bool = False,
        out: None = None,
    ) -> Tensor:
        """The mean along `axis`: one axis, several, or by default all."""
        return above.namespace.mean(
            self, chosen_axis(axis, dim, out), dtype, keepdims=keepdims or keepdim
        )

    def prod(
        self: Any,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        dim: Ints | None = None,
        keepdim: bool = False,
        out: None = None,
    ) -> Tensor:
        """The product along `axis`: one axis, several, or by default all."""
        return above.namespace.prod(
            self, chosen_axis(axis, dim, out), dtype, keepdims=keepdims or keepdim
        )

    def sum(
        self: Any,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        dim: Ints | None = None,
        keepdim: bool = False,
        out: None = None,
    ) -> Tensor:
        """The sum along `axis`: one axis, several, or by default all."""
        return above.namespace.sum(
            self, chosen_axis(axis, dim, out), dtype, keepdims=keepdims or keepdim
        )

    def cumprod(
        self: Any,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        *,
        dim: int | None = None,
        out: None = None,
    ) -> Tensor:
        """The running products along `axis`, or over the flattened tensor."""
        return above.namespace.cumprod(self, chosen_axis(axis, dim, out), dtype)

    def cumsum(
        self: Any,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        *,
        dim: int | None = None,
        out: None = None,
    ) -> Tensor:
        """The running sums along `axis`, or over the flattened tensor."""
        return above.namespace.cumsum(self, chosen_axis(axis, dim, out), dtype)

    # These take no `dim`, since PyTorch's give indices too, or divide by n - 1.

    def max(
        self: Any, axis: Ints | None = None, *, keepdims: bool = False, out: None = None
    ) -> Tensor:
        """The greatest element along `axis`: one axis, several, or by default all."""
        return above.namespace.max(self, chosen_axis(axis, None, out), keepdims=keepdims)

    def min(
        self: Any, axis: Ints | None = None, *, keepdims: bool = False, out: None = None
    ) -> Tensor:
        """The least element along `axis`: one axis, several, or by default all."""
        return above.namespace.min(self, chosen_axis(axis, None, out), keepdims=keepdims)

    def std(
        self: Any,
        axis: Ints | None = None,
        *,
        correction: float = 0.0,
        ddof: float = 0,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Tensor:
        """The square root of `var`."""
        x, axis = above.namespace.asarray(self, dtype), chosen_axis(axis, None, out)
        return above.namespace.std(x, axis, correction=correction, ddof=ddof, keepdims=keepdims)

    def var(
        self: Any,
        axis: Ints | None = None,
        *,
        correction: float = 0.0,
        ddof: float = 0,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Tensor:
        """The variance along `axis`. The divisor is the count less `correction` or `ddof`."""
        x, axis = above.namespace.asarray(self, dtype), chosen_axis(axis, None, out)
        return above.namespace.var(x, axis, correction=correction, ddof=ddof, keepdims=keepdims)
