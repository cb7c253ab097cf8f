"""The tensor type."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _operators, _transfer
from ._dtypes import BY_CODE, DType
from ._hosts import Engine, Handle


class Tensor:
    """An N-dimensional array whose elements live in the engine."""

    __slots__ = ("__weakref__", "_autograd", "_engine", "_handle", "_layout")

    def __init__(self, engine: Engine, handle: Handle) -> None:
        self._engine = engine
        self._handle = handle
        # Fetched on first use: most intermediate results are never asked.
        self._layout: tuple[int, tuple[int, ...]] | None = None
        self._autograd: Any = None

    def _describe(self) -> tuple[int, tuple[int, ...]]:
        self._layout = layout = self._engine.describe(self._handle)
        return layout

    @property
    def dtype(self) -> DType:
        """The element type."""
        return BY_CODE[(self._layout or self._describe())[0]]

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return (self._layout or self._describe())[1]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def device(self) -> str:
        """Where the elements are: "native" or "wasm"."""
        return self._engine.device

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    # NumPy's operators leave a mixed expression to ours.
    __array_priority__ = 1000
    __hash__ = object.__hash__

    __add__, __radd__, __iadd__ = _operators.arithmetic("add")
    __sub__, __rsub__, __isub__ = _operators.arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _operators.arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators.arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators.arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _operators.arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = _operators.arithmetic("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators.arithmetic("matmul")
    __and__, __rand__, __iand__ = _operators.arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _operators.arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators.arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators.arithmetic("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators.arithmetic("bitwise_right_shift")
    __eq__ = _operators.forward("equal")  # type: ignore[assignment]
    __ne__ = _operators.forward("not_equal")  # type: ignore[assignment]
    __lt__ = _operators.forward("less")
    __le__ = _operators.forward("less_equal")
    __gt__ = _operators.forward("greater")
    __ge__ = _operators.forward("greater_equal")
    __neg__ = _operators.unary("negative")
    __pos__ = _operators.unary("positive")
    __abs__ = _operators.unary("abs")
    __invert__ = _operators.unary("bitwise_invert")

    def numpy(self) -> NDArray[Any]:
        """The elements as a NumPy array, which on the native device shares their memory."""
        return _transfer.to_numpy(self)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return _transfer.readable(self).tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        return _transfer.readable(self).item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._engine.to_numpy(self._handle), dtype=dtype, copy=copy)
