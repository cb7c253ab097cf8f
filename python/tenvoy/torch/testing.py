"""`torch.testing`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tenvoy as tv

from . import _modules
from ._ops.creation import as_tensor
from ._translation import bare

__all__ = ["assert_close"]
__getattr__ = _modules.lacking(__name__)

# The relative and absolute tolerance of each dtype. Any other must be equal.
_TOLERANCES = {
    tv.float16: (1e-3, 1e-5),
    tv.bfloat16: (1.6e-2, 1e-5),
    **dict.fromkeys((tv.float32, tv.complex64), (1.3e-6, 1e-5)),
    **dict.fromkeys((tv.float64, tv.complex128), (1e-7, 1e-7)),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    msg: str | None = None,
) -> None:
    """Raises `AssertionError` unless two tensors, or the tensors of two containers, are close."""
    if isinstance(expected, Mapping | list | tuple):
        keys = expected.keys() if isinstance(expected, Mapping) else range(len(expected))
        if len(actual) != len(expected):
            raise AssertionError(msg or f"the lengths are {len(actual)} and {len(expected)}")
        options: Any = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan, "msg": msg}
        for key in keys:
            assert_close(actual[key], expected[key], check_dtype=check_dtype, **options)
        return
    a, b = as_tensor(bare(actual)), as_tensor(bare(expected))
    if a.shape != b.shape or (check_dtype and a.dtype is not b.dtype):
        raise AssertionError(msg or f"{a.dtype}{list(a.shape)} is not {b.dtype}{list(b.shape)}")
    usual = max(_TOLERANCES.get(x.dtype, (0, 0)) for x in (a, b))
    limits = usual[0] if rtol is None else rtol, usual[1] if atol is None else atol
    if far := int((~tv.isclose(a, b, *limits, equal_nan)).sum()):
        raise AssertionError(msg or f"{far} of {a.size} elements are not close")
