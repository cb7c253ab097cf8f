"""What the Array API lets a program ask of its namespace."""

from __future__ import annotations

from typing import Any

from .. import _hosts
from .._core.tensor import API_VERSIONS
from .._hosts import dtypes
from .._hosts.dtypes import DType
from .type_functions import isdtype

__all__ = ["__array_api_version__", "__array_namespace_info__"]

__array_api_version__ = API_VERSIONS[-1]


class Info:
    """The namespace's capabilities, devices and dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return _hosts.resolve_device(None)

    def devices(self) -> tuple[str, ...]:
        return _hosts.available_devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        _hosts.resolve_device(device)
        return {
            "real floating": dtypes.float64,
            "complex floating": dtypes.complex128,
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes, which leave out float16 and bfloat16."""
        _hosts.resolve_device(device)
        return {
            name: dtype
            for name, dtype in dtypes.BY_NAME.items()
            if isdtype(dtype, kind or ("bool", "numeric")) and not name.endswith("float16")
        }


def __array_namespace_info__() -> Info:
    """An object that tells of capabilities, devices and dtypes."""
    return Info()
