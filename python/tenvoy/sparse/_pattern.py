"""Where the entries are, and arithmetic on shapes that may be far too large to allocate."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._core.arguments import integers
from .._core.dispatch import apply, apply_many, engine_of, is_recorded
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts import Engine
from .._hosts.dtypes import DType
from .._hosts.errors import InputError, InputTypeError

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from ._tensor import SparseTensor

Shape = tuple[int, ...]

MAX_SIZE = 2**63 - 1
MAX_RANK = 64


class Sparse:
    """The base of `SparseTensor`, by which the files that define its methods recognise it."""

    __slots__ = ()


def is_sparse(x: object) -> TypeIs[SparseTensor]:
    return isinstance(x, Sparse)


class Pattern:
    """The positions of the entries along the sparse axes. Tensors share it and never change it.

    An entry's key is its row-major position in `shape`. Keys ascend, without repeats.
    """

    __slots__ = ("_compressed", "counts", "keys", "shape")

    def __init__(self, keys: Tensor, shape: Shape) -> None:
        self.keys = keys
        self.shape = shape
        self._compressed: dict[int, Tensor] = {}
        # The number of entries in each slice, by the axes that were reduced.
        self.counts: dict[Shape, Tensor] = {}

    def compressed(self, row_axes: int) -> Tensor:
        """The engine's compressed rows, with that many leading axes numbering the rows."""
        matrix = self._compressed.get(row_axes)
        if matrix is None:
            height, width = math.prod(self.shape[:row_axes]), math.prod(self.shape[row_axes:])
            matrix = apply("sparse_compress", self.keys, height=height, width=width)
            self._compressed[row_axes] = matrix
        return matrix

    def remapped(self, strides: Sequence[int], offset: int = 0) -> Tensor:
        """Each entry's indices times `strides`, plus `offset`."""
        moves = zip(self.shape, strides, row_major(self.shape), strict=True)
        if not offset and all(size == 1 or new == old for size, new, old in moves):
            return self.keys
        return apply("sparse_remap", self.keys, shape=self.shape, strides=strides, offset=offset)

    def keys_along(self, axes: Sequence[int]) -> Tensor:
        """Each entry's key in a tensor that has only those axes, in that order."""
        strides = dict(zip(axes, row_major([self.shape[axis] for axis in axes]), strict=True))
        return self.remapped([strides.get(axis, 0) for axis in range(len(self.shape))])

    def spread(self, x: Tensor, axes: Shape) -> Tensor:
        """For each entry, the row of `x` at its key along those axes, which ascend."""
        rank, count = len(self.shape), len(axes)
        if 0 < count < rank and x.ndim == 1 and not is_recorded(x):
            leading, trailing = axes[-1] == count - 1, axes[0] == rank - count
            split = count if leading else rank - count
            if (leading or trailing) and self.affords(max(x.size, math.prod(self.shape[:split]))):
                return apply("sparse_spread", self.compressed(split), x, columns=trailing)
        return taken(x, self.keys_along(axes))

    def affords(self, length: int) -> bool:
        """Whether a table of that length costs about as much as the entries do."""
        return length <= min(8 * self.keys.shape[0] + 2**14, 2**31)


def row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def broadcast_strides(shape: Sequence[int]) -> list[int]:
    return [0 if size == 1 else step for size, step in zip(shape, row_major(shape), strict=True)]


def checked_shape(name: str, given: Any) -> Shape:
    shape = tuple(integers(name, given))
    if not 1 <= len(shape) <= MAX_RANK:
        raise InputError(f"{name}: a sparse tensor has 1 to {MAX_RANK} axes, not {len(shape)}")
    if min(shape) < 0:
        raise InputError(f"{name}: shape {list(shape)} has a negative size")
    if math.prod(size or 1 for size in shape) > MAX_SIZE:
        raise InputError(f"{name}: shape {list(shape)} has more than 2^63 - 1 elements")
    return shape


def padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def broadcast_shape(name: str, a: Shape, b: Shape) -> Shape:
    if a == b:
        return a
    pairs = list(zip(padded(a, len(b)), padded(b, len(a)), strict=True))
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        raise InputError(f"{name}: cannot broadcast {list(a)} with {list(b)}")
    return checked_shape(name, [n if m == 1 else m for m, n in pairs])


@functools.lru_cache(maxsize=256)
def result_dtype(name: str, a: DType, b: DType, engine: Engine) -> DType:
    """The dtype of the dense op's result."""
    return apply(name, zeros((0,), a, engine), zeros((0,), b, engine)).dtype


def zeros(shape: Sequence[int], dtype: DType, engine: Engine) -> Tensor:
    return apply("full", on=engine, shape=shape, value=0, dtype=dtype)


def arange(count: int, engine: Engine, step: int = 1) -> Tensor:
    return apply("arange", on=engine, start=0, stop=count, step=1, dtype="int64") * step


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else apply("cast", x, dtype=dtype)


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if x.shape == shape else apply("reshape", x, shape=shape)


def taken(x: Tensor, positions: Tensor) -> Tensor:
    return apply("gather", x, positions, axis=0)


def placed(values: Tensor, positions: Tensor, length: int) -> Tensor:
    """`length` rows of zeros, with `values` at those positions."""
    rows = zeros((length, *values.shape[1:]), values.dtype, values._engine)
    return apply("scatter_nd", rows, apply("unsqueeze", positions, axes=1), values, into=True)


def joined(a: Tensor, ascending: Tensor) -> list[Tensor]:
    """The positions in each list of every pair of equal numbers."""
    return apply_many("sparse_join", a, ascending)


def checked_values(values: Tensor) -> Tensor:
    if values.dtype.kind not in "biuf":
        raise InputTypeError(f"sparse tensors hold bools, integers or floats, not {values.dtype}")
    return values


def operands(name: str, a: Any, b: Any) -> tuple[Any, Any]:
    """Two operands, of which one is sparse, as tensors of either kind on one device, or numbers."""
    sparse = a if is_sparse(a) else b
    if not is_sparse(sparse):
        raise InputTypeError(f"{name}: neither operand is sparse")
    engine = engine_of(name, [x._unordered_values if is_sparse(x) else x for x in (a, b)])

    def convert(x: Any) -> Any:
        if isinstance(x, Sparse | Tensor) or type(x) in (bool, int, float):
            return x
        return sparse._of(x, engine.device) if hasattr(x, "tocoo") else as_tensor(x, engine)

    return convert(a), convert(b)


def records_gradient(x: Tensor) -> bool:
    return x._autograd is not None and x.requires_grad
