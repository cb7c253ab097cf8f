"""A model's inputs, from files or made up."""

from __future__ import annotations

import json
import os
import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._dtypes import numpy_dtype
from .._errors import InputError
from .._model_values import TensorInfo


def read(arguments: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    """The inputs in these files. A value without a name goes to the first input that has none."""
    named: list[tuple[str, Any]] = []
    unnamed = []
    for argument in arguments:
        name, _, path = ("", "", argument) if os.path.exists(argument) else argument.rpartition("=")
        value = _contents(path)
        if isinstance(value, dict) and name:
            raise InputError(f"{path} names its own inputs, so it cannot be the input {name!r}")
        if isinstance(value, dict):
            named += value.items()
        elif name:
            named.append((name, value))
        else:
            unnamed.append(value)
    feeds = _without_repeats(named)
    free = [name for name in names if name not in feeds]
    if len(unnamed) > len(free):
        raise InputError(f"there are more values than the model's inputs, {list(names)}")
    return feeds | dict(zip(free, unnamed, strict=False))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name in values:
            raise InputError(f"{name!r} is given twice")
        values[name] = value
    return values


def _contents(path: str) -> Any:
    try:
        if Path(path).suffix.lower() in (".npy", ".npz"):
            loaded = np.load(path)
            if isinstance(loaded, np.ndarray):
                return loaded
            with loaded:
                return dict(loaded)
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not JSON, .npy or .npz: {error}") from None
    except (ValueError, EOFError, RecursionError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def made_up(infos: Sequence[TensorInfo], sizes: Mapping[str, int]) -> dict[str, Any]:
    """Random floats, and ones for other types, which may be indices or masks."""
    named = {size for info in infos for size in info.shape or () if isinstance(size, str)}
    if unknown := sizes.keys() - named:
        raise InputError(f"no input has the size {min(unknown)!r}: they have {sorted(named)}")
    rng, feeds = np.random.default_rng(0), {}
    for info in infos:
        if info.shape is None or info.dtype is None or info.containers:
            raise InputError(f"cannot make up the input {info.name!r}: give it in a file")
        shape = [n if isinstance(n, int) else sizes.get(n or "", 1) for n in info.shape]
        try:
            values = rng.random(shape) if info.dtype.kind == "f" else np.ones(shape)
        except ValueError as error:
            raise InputError(f"cannot make up the input {info.name!r}: {error}") from None
        feeds[info.name] = np.asarray(values, numpy_dtype(info.dtype))
    return feeds
