"""The tensor type."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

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

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._engine.to_numpy(self._handle), dtype=dtype, copy=copy)
