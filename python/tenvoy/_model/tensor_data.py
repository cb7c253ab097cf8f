"""A named tensor as raw bytes in one of the layouts that embedded runtimes use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.dispatch import TensorLike, apply
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, from_bits, to_bits
from .._hosts import shared_engine
from .._hosts.devices import choice
from .._hosts.dtypes import FIRST_EXTENSION_CODE, DTypeLike, as_dtype, numpy_dtype
from .._hosts.errors import InputError

__all__ = ["TensorData"]

DEFAULT = "DEFAULT_FORMAT"
# The order of the axes. A filter's output channels, K, stand where an image's batch does.
_AXES = {
    "NCHW": "NCHW",
    "NHWC": "NHWC",
    "NHWC4": "NHWC",
    "HWKC": "HWNC",
    "HWCK": "HWCN",
    "KCHW": "NCHW",
}


class TensorData:
    """Starts as zeros. A model takes it wherever it takes an array.

    `format` is "DEFAULT_FORMAT", or for four axes "NCHW", "NHWC", "NHWC4", "HWKC", "HWCK" or
    "KCHW". In "NHWC4" the bytes, but not `shape`, pad each pixel's channels to a multiple of four.
    """

    def __init__(
        self, name: str, shape: Sequence[int], dtype: DTypeLike, format: str = DEFAULT
    ) -> None:
        if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
            raise InputError(f"{name!r} needs a size for each axis, not {list(shape)}")
        if format != DEFAULT and choice("format", format, _AXES) and len(shape) != 4:
            raise InputError(f"{format} has four axes, but {name!r} has shape {list(shape)}")
        self.name, self.shape = name, tuple(map(int, shape))
        self.dtype, self.format = as_dtype(dtype), format
        self._stored_shape = self.shape
        if format == "NHWC4":
            self._stored_shape = (*self.shape[:3], -(-self.shape[3] // 4) * 4)
        plain = self.dtype.code < FIRST_EXTENSION_CODE
        self._bits = np.zeros(
            self._stored_shape, numpy_dtype(self.dtype) if plain else f"u{self.dtype.itemsize}"
        )

    @classmethod
    def of(cls, name: str, values: TensorLike, format: str = DEFAULT) -> TensorData:
        """A copy of `values`, whose axes are in the order of `format`."""
        tensor = as_tensor(values)
        made = cls(name, tensor.shape, tensor.dtype, format)
        made._elements()[...] = to_bits(tensor)
        return made

    @property
    def element_count(self) -> int:
        """The product of `shape`."""
        return math.prod(self.shape)

    @property
    def byte_size(self) -> int:
        """The length of `get_data()`."""
        return self._bits.nbytes

    def get_data(self) -> bytes:
        """The elements, row-major and little-endian."""
        return self._bits.tobytes()

    def set_data(self, data: Any) -> None:
        """Replaces the elements with `byte_size` bytes from any buffer."""
        typed = isinstance(data, np.ndarray) and data.dtype.itemsize > 1
        if typed and as_dtype(data.dtype) is not self.dtype:
            raise InputError(
                f"{self.name!r} is {self.dtype}, so it cannot take the bytes of {data.dtype}"
            )
        raw = data.tobytes() if isinstance(data, np.ndarray) else memoryview(data).tobytes()
        if len(raw) != self.byte_size:
            raise InputError(f"{self.name!r} takes {self.byte_size} bytes, not {len(raw)}")
        self._bits = np.frombuffer(raw, self._bits.dtype).reshape(self._stored_shape)

    def _elements(self) -> NDArray[Any]:
        return self._bits[..., : self.shape[3]] if self.format == "NHWC4" else self._bits

    def tensor(self) -> Tensor:
        """A copy of the elements, of shape `shape`, on the default device."""
        return from_bits(self._elements().copy(), self.dtype, shared_engine(None))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._elements().view(numpy_dtype(self.dtype)), dtype=dtype, copy=copy)

    def to_format(self, format: str) -> TensorData:
        """The same elements in another layout."""
        if self.format == DEFAULT:
            raise InputError(f"{self.name!r} has no format to convert from")
        order = [_AXES[self.format].index(axis) for axis in _AXES[choice("format", format, _AXES)]]
        return self.of(self.name, apply("permute", self.tensor(), axes=order), format)

    def __repr__(self) -> str:
        return f"TensorData({self.name!r}, {self.shape}, {self.dtype}, {self.format!r})"
