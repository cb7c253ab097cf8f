"""Inputs and outputs of the narrow dtypes, where `ml_dtypes` is not there to hold them.

They cross as float32 or int8, which hold every value of theirs.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .._hosts import Engine, Handle
from .._hosts.dtypes import BY_CODE, FIRST_EXTENSION_CODE, DType, float32, int8, numpy_dtype
from .._hosts.errors import UnsupportedError

_INTEGER_RANGES = {"int2": (-2, 1), "uint2": (0, 3), "int4": (-8, 7), "uint4": (0, 15)}


def integer_range(dtype: DType) -> tuple[int, int] | None:
    """The least and the greatest value of an integer type."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        return limits.min, limits.max
    return _INTEGER_RANGES.get(dtype.name)


def stand_in(dtype: DType) -> DType:
    """The dtype of an array that carries values of `dtype`."""
    if dtype.code < FIRST_EXTENSION_CODE or _numpy_has(dtype):
        return dtype
    return int8 if dtype.name in _INTEGER_RANGES else float32


@functools.cache
def _numpy_has(dtype: DType) -> bool:
    try:
        numpy_dtype(dtype)
    except UnsupportedError:
        return False
    return True


def narrowed(engine: Engine, value: Any, dtype: DType) -> Any:
    """An input that was converted to the stand-in for `dtype`, as the engine takes it."""
    if value is None or stand_in(dtype) is dtype:
        return value
    if isinstance(value, list):
        return [narrowed(engine, item, dtype) for item in value]
    return engine.run("cast", engine.from_numpy(value), dtype=dtype, saturate=False)[0]


def call_widened(engine: Engine, op: Handle, *inputs: Any) -> list[Any]:
    """As `Engine.call`, with each tensor among the outputs in its stand-in."""
    outputs = engine.apply(op, *inputs)
    for at, output in enumerate(outputs):
        if dtype := BY_CODE.get(engine.describe(output)[0]):
            [outputs[at]] = engine.run("cast", output, dtype=stand_in(dtype))
    # In one call, so that the memory limit covers them all.
    return list(engine.call(engine.op("identity", {}), outputs)[0])
