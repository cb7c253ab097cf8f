"""`torch.sparse`: COO tensors and their products, on `tenvoy.sparse`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import tenvoy as tv

from . import _modules
from ._ops import creation
from ._ops.conventions import result_type
from ._tensor import Tensor
from ._translation import bare, bare_options, dressed, wrap
from ._types import CPU, DTYPES, Format, Size

__all__ = ["addmm", "mm", "sum"]
__getattr__ = _modules.lacking(__name__)


def _own(value: Any) -> Any:
    return value._sparse if isinstance(value, SparseTensor) else bare(value)


def _dressed(value: Any) -> Any:
    return SparseTensor(value) if isinstance(value, tv.sparse.SparseTensor) else dressed(value)


def _combined(function: Callable[[Any, Any], Any], a: Any, b: Any, inexact: bool = False) -> Any:
    """An operation on two operands, either of which may be sparse, in their common dtype."""
    pair = [_own(a), _own(b)]
    dtype = result_type(*(getattr(x, "values", x) for x in pair), *[1.0] * inexact)
    return _dressed(function(*(x.astype(dtype) if hasattr(x, "astype") else x for x in pair)))


def _operators(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return lambda a, b: _combined(function, a, b), lambda a, b: _combined(function, b, a)


class SparseTensor:
    """A tensor in the COO layout. Its entries are always coalesced: sorted, with no repeats."""

    device, layout, is_sparse, is_cuda = CPU, Format.sparse_coo, True, False

    def __init__(self, own: tv.sparse.SparseTensor) -> None:
        self._sparse = own
        self.shape, self.ndim, self.dtype = Size(own.shape), own.ndim, DTYPES[own.dtype]

    def _guarded(self) -> list[Any]:
        return [self._sparse]

    @property
    def requires_grad(self) -> bool:
        """Whether the values do."""
        return self._sparse.values.requires_grad

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one axis."""
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        """The number of axes."""
        return self.ndim

    def indices(self) -> Any:
        """The entries' positions, `[sparse axes, entries]`."""
        return wrap(self._sparse.indices.T)

    def values(self) -> Any:
        """The entries' values."""
        return wrap(self._sparse.values)

    _indices, _values = indices, values

    def _nnz(self) -> int:
        return self._sparse.nnz

    def is_coalesced(self) -> bool:
        """Always true."""
        return True

    def coalesce(self) -> SparseTensor:
        """This tensor."""
        return self

    to_sparse = cpu = coalesce

    def to_dense(self) -> Any:
        """The dense tensor."""
        return wrap(self._sparse.todense())

    def _with(self, values: Tensor) -> SparseTensor:
        return SparseTensor(self._sparse.with_values(values._tensor))

    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        """As `Tensor.to`."""
        return self._with(self.values().to(*args, **kwargs))

    def float(self) -> SparseTensor:
        """This tensor as float32."""
        return self._with(self.values().float())

    def detach(self) -> SparseTensor:
        """The same entries, with no gradient."""
        return self._with(self.values().detach())

    def t(self) -> SparseTensor:
        """The matrix transposed."""
        return SparseTensor(self._sparse.T)

    T = property(t)
    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __matmul__, __rmatmul__ = _operators(operator.matmul)

    def __truediv__(self, other: Any) -> Any:
        return _combined(operator.truediv, self, other, inexact=True)

    def __neg__(self) -> SparseTensor:
        return SparseTensor(-self._sparse)

    def matmul(self, other: Any) -> Any:
        """The product with a dense or a sparse matrix."""
        return self @ other

    mm = matmul

    def __repr__(self) -> str:
        parts = f"indices={self.indices()},\n       values={self.values()},\n       "
        return f"tensor({parts}size={tuple(self.shape)}, nnz={self._nnz()}, layout={self.layout})"


def sparse_coo_tensor(
    indices: Any, values: Any, size: Any = None, *, dtype: Any = None, device: Any = None
) -> SparseTensor:
    """A sparse tensor of `indices`, `[sparse axes, entries]`, and their values. Repeats add up."""
    wanted = bare_options({"dtype": dtype, "device": device})["dtype"]
    places = creation.as_tensor(bare(indices), tv.int64)
    entries = creation.as_tensor(bare(values), wanted)
    if size is None:
        size = (*(places.max(axis=1) + 1).tolist(), *entries.shape[1:])
    return SparseTensor(tv.sparse.coo(places.T, entries, tuple(size)))


def mm(mat1: Any, mat2: Any) -> Any:
    """The product of two matrices, either of which may be sparse."""
    return mat1 @ mat2


spmm = mm


def addmm(mat: Tensor, mat1: Any, mat2: Any, *, beta: Any = 1.0, alpha: Any = 1.0) -> Any:
    """`beta * mat + alpha * (mat1 @ mat2)`."""
    return beta * mat + alpha * (mat1 @ mat2)


def sum(input: SparseTensor, dim: Any = None) -> Any:
    """The sum over some axes, which stays sparse, or over all."""
    total = input._sparse.sum(bare(dim))
    return _dressed(
        tv.sparse.asarray(total) if isinstance(total, tv.Tensor) and total.ndim else total
    )
