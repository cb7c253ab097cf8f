"""The sparse tensor type."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._core.above import above
from .._core.arguments import named
from .._core.dispatch import TensorLike, apply, apply_many
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import DType, DTypeLike, as_dtype
from .._hosts.errors import InputError, InputTypeError
from . import _arithmetic, _comparisons, _convert, _indexing, _manipulation, _matmul, _reductions
from ._pattern import Pattern, Shape, Sparse, checked_shape, checked_values, placed, reshaped, zeros

Operand: TypeAlias = "SparseTensor | TensorLike"


def _unary(name: str) -> Callable[[SparseTensor], SparseTensor]:
    def method(self: SparseTensor) -> SparseTensor:
        return SparseTensor(self._pattern, apply(name, self.values))

    return named(method, name, f"`{name}` of each element.")


class SparseTensor(Sparse):
    """A tensor that stores only some of its entries; `coo` and `asarray` make one.

    The first `sparse_dim` axes are sparse, and each entry holds a dense block along the others.
    """

    __slots__ = ("_shape", "_stored", "_transpose_of")

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self._stored: tuple[Pattern, Tensor] | None = (pattern, values)
        self._shape = pattern.shape + values.shape[1:]
        self._transpose_of: SparseTensor | None = None

    @classmethod
    def _ordered(cls, keys: Tensor, values: Tensor, sparse_shape: Shape) -> SparseTensor:
        """A tensor of keys that already ascend without repeats."""
        return cls(Pattern(keys, sparse_shape), values)

    @classmethod
    def _coalesced(cls, keys: Tensor, values: Tensor, sparse_shape: Shape) -> SparseTensor:
        """A tensor of keys in any order, whose repeats add up."""
        keys, values = apply_many("sparse_coalesce", keys, values)
        return cls(Pattern(keys, sparse_shape), values)

    @staticmethod
    def _of(source: Any, device: str) -> SparseTensor:
        return _convert.asarray(source, device=device)

    def _lazy_transpose(self) -> SparseTensor:
        """A matrix whose entries are sorted on first use, which a dense product never makes."""
        if self._transpose_of is not None:
            return self._transpose_of
        result = SparseTensor.__new__(SparseTensor)
        result._stored, result._shape, result._transpose_of = None, self._shape[::-1], self
        return result

    def _entries(self) -> tuple[Pattern, Tensor]:
        if self._stored is None:
            assert self._transpose_of is not None
            self._stored = _manipulation.permuted(self._transpose_of, (1, 0))._entries()
            self._transpose_of = None
        return self._stored

    @property
    def _pattern(self) -> Pattern:
        return self._entries()[0]

    @property
    def _unordered_values(self) -> Tensor:
        return (self if self._transpose_of is None else self._transpose_of).values

    @property
    def values(self) -> Tensor:
        """The stored values, [nnz, *dense axes], in row-major order of their indices."""
        return self._entries()[1]

    @property
    def indices(self) -> Tensor:
        """The int64 indices of the entries, [nnz, sparse_dim], sorted and without repeats."""
        pattern = self._pattern
        columns = [pattern.keys_along([axis]) for axis in range(self.sparse_dim)]
        return apply("stack", *columns, axis=1)

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self._shape)

    @property
    def sparse_dim(self) -> int:
        """The number of leading axes that are sparse."""
        return len(self._shape) + 1 - self._unordered_values.ndim

    @property
    def nnz(self) -> int:
        """The number of stored entries, some of which may be zero."""
        return self._unordered_values.shape[0]

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._unordered_values.dtype

    @property
    def device(self) -> str:
        """Where the entries are: "native" or "wasm"."""
        return self._unordered_values.device

    @property
    def T(self) -> SparseTensor:
        """The tensor with its axes reversed."""
        return _manipulation.transpose(self)

    @property
    def mT(self) -> SparseTensor:
        """The tensor with its last two axes swapped."""
        return _manipulation.transpose(self, (*range(self.ndim - 2), -1, -2))

    def todense(self) -> Tensor:
        """The dense tensor."""
        pattern, values = self._entries()
        return reshaped(placed(values, pattern.keys, math.prod(pattern.shape)), self._shape)

    to_dense = todense

    def toarray(self) -> NDArray[Any]:
        """The dense tensor as a NumPy array, as in SciPy."""
        return self.todense().numpy()

    def to_device(self, device: str) -> SparseTensor:
        """The same tensor on that device."""
        pattern, values = self._entries()
        moved = asarray(values, device=device)
        if moved is values:
            return self
        return SparseTensor(Pattern(asarray(pattern.keys, device=device), pattern.shape), moved)

    def with_values(self, values: TensorLike) -> SparseTensor:
        """The same pattern with other values, [nnz, *dense axes], in the order of `indices`."""
        pattern = self._pattern
        values = checked_values(as_tensor(values, pattern.keys._engine))
        if values.shape[:1] != (self.nnz,) or values._engine is not pattern.keys._engine:
            given = f"values of shape {list(values.shape)} on {values.device}"
            raise InputError(
                f"with_values: {self.nnz} entries on {self.device} cannot take {given}"
            )
        checked_shape("with_values", pattern.shape + values.shape[1:])
        return SparseTensor(pattern, values)

    def astype(self, dtype: DTypeLike) -> SparseTensor:
        """The same pattern with its values cast."""
        return self.with_values(apply("cast", self.values, dtype=as_dtype(dtype)))

    def copy(self) -> SparseTensor:
        """The same tensor with values of its own."""
        return SparseTensor(self._pattern, apply("copy", self.values))

    def map(
        self, function: Callable[[Tensor], Tensor], *, stored_only: bool = False
    ) -> SparseTensor:
        """Applies an elementwise function, which must keep zero at zero unless `stored_only`."""
        values = self.values
        if not stored_only:
            probe = function(zeros((1, *values.shape[1:]), values.dtype, values._engine))
            if apply("any", probe != 0):
                remedy = "use todense(), or stored_only=True for the stored entries alone"
                raise InputError(f"this op does not keep zero at zero: {remedy}")
        return self.with_values(function(values))

    def clip(
        self, min: float | None = None, max: float | None = None, *, stored_only: bool = False
    ) -> SparseTensor:
        """Limits each element to a range, which must hold zero unless `stored_only`."""
        return self.map(lambda values: apply("clip", values, min, max), stored_only=stored_only)

    def to_scipy(self, format: str = "coo") -> Any:
        """A copy as a SciPy sparse array in that format; half precision becomes float32."""
        return _convert.to_scipy(self, format)

    def drop_zeros(self) -> SparseTensor:
        """The same tensor without the stored entries that are all zero."""
        return _convert.drop_zeros(self)

    reshape = _manipulation.reshape
    transpose = _manipulation.transpose
    broadcast_to = _manipulation.broadcast_to
    tile = _manipulation.tile
    diagonal = _manipulation.diagonal
    __getitem__ = _indexing.indexed

    add = __add__ = _arithmetic.add
    subtract = __sub__ = _arithmetic.subtract
    multiply = __mul__ = _arithmetic.multiply
    divide = __truediv__ = _arithmetic.divide
    matmul = __matmul__ = _matmul.matmul

    maximum = _comparisons.method("maximum")
    minimum = _comparisons.method("minimum")
    __eq__ = _comparisons.method("equal")  # type: ignore[assignment]
    __ne__ = _comparisons.method("not_equal")  # type: ignore[assignment]
    __lt__ = _comparisons.method("less")
    __le__ = _comparisons.method("less_equal")
    __gt__ = _comparisons.method("greater")
    __ge__ = _comparisons.method("greater_equal")
    __hash__ = object.__hash__

    sum = _reductions.method("sum", "The sum")
    sum_square = _reductions.method("sum_square", "The sum of squares")
    mean = _reductions.method("mean", "The mean")
    mean_square = _reductions.method("mean_square", "The mean of squares")
    prod = _reductions.method("prod", "The product")
    max = _reductions.method("max", "The greatest element")
    min = _reductions.method("min", "The least element")
    log_sum = _reductions.method("log_sum", "The logarithm of the sum")
    logsumexp = _reductions.method("logsumexp", "The logarithm of the sum of exponentials")

    abs = __abs__ = _unary("abs")
    negative = __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    sign = _unary("sign")
    square = _unary("square")
    sqrt = _unary("sqrt")
    expm1 = _unary("expm1")
    log1p = _unary("log1p")
    sin = _unary("sin")
    tan = _unary("tan")
    asin = _unary("asin")
    atan = _unary("atan")
    sinh = _unary("sinh")
    tanh = _unary("tanh")
    asinh = _unary("asinh")
    atanh = _unary("atanh")
    floor = _unary("floor")
    ceil = _unary("ceil")
    trunc = _unary("trunc")
    round = _unary("round")
    relu = _unary("relu")
    isnan = _unary("isnan")
    isinf = _unary("isinf")

    def matvec(self, x: TensorLike) -> NDArray[Any]:
        """`self @ x` as a NumPy array. With it, SciPy's iterative solvers take this matrix."""
        return np.asarray(_matmul.matmul(self, x))

    def rmatvec(self, x: TensorLike) -> NDArray[Any]:
        """As `matvec`, for the transpose."""
        return self.T.matvec(x)

    def __radd__(self, other: Operand) -> SparseTensor | Tensor:
        return _arithmetic.add(other, self)

    def __rsub__(self, other: Operand) -> SparseTensor | Tensor:
        return _arithmetic.subtract(other, self)

    def __rmul__(self, other: Operand) -> SparseTensor:
        return _arithmetic.multiply(other, self)

    def __rtruediv__(self, other: Operand) -> SparseTensor | Tensor:
        return _arithmetic.divide(other, self)

    def __floordiv__(self, other: Operand) -> SparseTensor | Tensor:
        return _arithmetic.divide(self, other, rounding="floor")

    def __rfloordiv__(self, other: Operand) -> SparseTensor | Tensor:
        return _arithmetic.divide(other, self, rounding="floor")

    def __rmatmul__(self, other: Operand) -> SparseTensor | Tensor:
        return _matmul.matmul(other, self)

    def __pow__(self, exponent: float) -> SparseTensor:
        if as_tensor(exponent).ndim:
            raise InputError("pow: a sparse tensor takes a single number as its exponent")
        return self.map(lambda values: values**exponent)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise InputError(f"a sparse tensor of shape {self.shape} is not one truth value")
        return bool(self.todense())

    # NumPy's operators leave a mixed expression to ours.
    __array_ufunc__ = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise InputTypeError("a sparse tensor is not made dense implicitly: call todense()")

    def __reduce__(self) -> tuple[Any, Sequence[Any]]:
        return _convert.coo, (self.indices, self.values, self._shape)

    def _repr_html_(self) -> str:
        return above.html(self)

    def __repr__(self) -> str:
        layout = f"shape={self._shape}, sparse_dim={self.sparse_dim}, nnz={self.nnz}"
        return f"SparseTensor({layout}, dtype={self.dtype}, device={self.device!r})"
