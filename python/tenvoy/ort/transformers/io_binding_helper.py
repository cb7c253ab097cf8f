"""Translates the types that a session describes, such as `tensor(float)`."""

from __future__ import annotations

import importlib
from typing import Any

from ..._hosts.dtypes import BY_CODE, DType, numpy_dtype
from ..._hosts.errors import InputError
from .._binding import element_name
from .._session import InferenceSession

_DTYPES = {f"tensor({element_name(dtype)})": dtype for dtype in BY_CODE.values()}


def _dtype(ort_type: str) -> DType:
    if ort_type not in _DTYPES:
        raise InputError(f"{ort_type!r} is not the type of a tensor of numbers")
    return _DTYPES[ort_type]


class TypeHelper:
    """From ONNX's notation to NumPy's and PyTorch's types."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        """The scalar type, such as `numpy.float32`."""
        return numpy_dtype(_dtype(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        """The dtype of whichever package `import torch` gives."""
        return getattr(importlib.import_module("torch"), _dtype(ort_type).name)

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        """ONNX's code for the elements."""
        return _dtype(ort_type).code

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        """The scalar type of each input and output, by name."""
        described = (*ort_session.get_inputs(), *ort_session.get_outputs())
        return {each.name: TypeHelper.ort_type_to_numpy_type(each.type) for each in described}
