"""A model's inputs, from files or made up."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._hosts.dtypes import numpy_dtype, string
from .._hosts.errors import InputError, MemoryLimitError
from .._model.narrow import integer_range, stand_in
from .._model.values import TensorInfo

# Of a tensor's lists, with some sequences around it.
_MAX_DEPTH = 80


def read(arguments: Sequence[str], infos: Sequence[TensorInfo]) -> dict[str, Any]:
    """The inputs in these files. A value without a name goes to the first input that has none."""
    named: list[tuple[str, Any]] = []
    unnamed = []
    for argument in arguments:
        name, path = _name_and_path(argument)
        value = _contents(path)
        if isinstance(value, dict) and name:
            raise InputError(f"{path} names its own inputs, so it cannot be the input {name!r}")
        if isinstance(value, dict):
            named += value.items()
        elif name:
            named.append((name, value))
        else:
            unnamed.append(value)
    feeds, names = _without_repeats(named), [info.name for info in infos]
    free = [name for name in names if name not in feeds]
    if len(unnamed) > len(free):
        raise InputError(f"there are more values than the model's inputs, {names}")
    feeds |= dict(zip(free, unnamed, strict=False))
    return feeds | {i.name: _typed(feeds[i.name], i) for i in infos if i.name in feeds}


def _name_and_path(argument: str) -> tuple[str, str]:
    """Either may hold an equals sign, so the path is the longest that exists."""
    cuts = [-1, *(at for at, letter in enumerate(argument) if letter == "=")]
    cut = next((at for at in cuts if os.path.exists(argument[at + 1 :])), cuts[-1])
    return argument[: max(cut, 0)], argument[cut + 1 :]


def _typed(value: Any, info: TensorInfo, depth: int = 0) -> Any:
    """JSON has one kind of number, and no NaN or infinity: `--json` writes those as text."""
    if info.dtype is None or info.dtype is string or depth > _MAX_DEPTH:
        return value
    if isinstance(value, list):
        return [_typed(item, info, depth + 1) for item in value]
    if isinstance(value, float) and value.is_integer() and integer_range(info.dtype):
        # Past this, a float may not be the integer that was written.
        return int(value) if abs(value) < 2**53 else value
    if isinstance(value, str) and value in ("nan", "inf", "-inf"):
        return float(value)
    if isinstance(value, str | dict | None) and not info.containers:
        raise InputError(f"input {info.name!r} holds {json.dumps(value):.40}, which is no number")
    return (
        bool(value) if info.dtype.kind == "b" and type(value) is int and 0 <= value < 2 else value
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name in values:
            raise InputError(f"{name!r} is given twice")
        values[name] = value
    return values


def _contents(path: str) -> Any:
    if Path(path).suffix.lower() in (".npy", ".npz"):
        return _arrays(path)
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not JSON, .npy or .npz: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _arrays(path: str) -> Any:
    with open(path, "rb") as file:
        try:
            loaded = np.load(file)
            arrays = loaded if isinstance(loaded, np.ndarray) else dict(loaded)
        # Damage surfaces as any error of zipfile, a decompressor or Python's own parser.
        except Exception as error:
            raise InputError(f"cannot read {path}: {str(error) or type(error).__name__}") from None
    if isinstance(arrays, dict) and not all(isinstance(x, np.ndarray) for x in arrays.values()):
        raise InputError(f"cannot read {path}: it holds a file that is not an array")
    return arrays


def made_up(
    infos: Sequence[TensorInfo], sizes: Mapping[str, int], memory_limit: float
) -> dict[str, Any]:
    """Random floats, and ones for other types, which may be indices or masks."""
    named = {size for info in infos for size in info.shape or () if isinstance(size, str)}
    if unknown := sizes.keys() - named:
        raise InputError(f"no input has the size {min(unknown)!r}: they have {sorted(named)}")
    rng, feeds = np.random.default_rng(0), {}
    for info in infos:
        if info.shape is None or info.dtype is None or info.containers:
            raise InputError(f"cannot make up the input {info.name!r}: give it in a file")
        shape = [n if isinstance(n, int) else sizes.get(n or "", 1) for n in info.shape]
        memory_limit -= math.prod(shape) * info.dtype.itemsize
        if memory_limit < 0:
            raise MemoryLimitError(f"the input {info.name!r}, {shape}, passes the memory limit")
        try:
            if info.dtype.kind == "f":
                feeds[info.name] = rng.random(shape, np.float32)
            elif info.dtype is string:
                feeds[info.name] = np.full(shape, "a")
            else:
                feeds[info.name] = np.ones(shape, numpy_dtype(stand_in(info.dtype)))
        except ValueError as error:
            raise InputError(f"cannot make up the input {info.name!r}: {error}") from None
    return feeds
