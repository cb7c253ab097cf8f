"""A model's outputs as text, as JSON and as a file.

A few bytes of a model can stand for gigabytes of these, so making them has the model's own limits.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._hosts.allowance import Allowance
from .._hosts.dtypes import DType
from .._hosts.errors import UnsupportedError
from .._io.files import replacing
from .._model.text import inert

# What a reader is shown of an array, of a sequence or a map, and of a string.
_MAX_ELEMENTS, _MAX_ITEMS, _MAX_LETTERS = 1300, 20, 1000
# The elements that become JSON at a time.
_CHUNK = 4096
# A zip file keeps the length of a name in two bytes.
_MAX_NAME_BYTES = 65_000


def jsonable(value: Any) -> Any:
    """A complex number becomes a pair, and NaN and infinity text, since JSON has none of them."""
    if isinstance(value, DType):
        return value.name
    if dataclasses.is_dataclass(value):
        return vars(value)
    array = np.asarray(value)
    # It costs a model nothing to give billions of empty rows.
    if array.size == 0:
        return []
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind in "fV":
        array = array.astype(float)
        if not (finite := np.isfinite(array)).all():
            array = np.where(finite, array.astype(object), array.astype(str))
    return array.tolist()


def as_json(outputs: Mapping[str, Any], allowance: Allowance) -> list[str]:
    """The text in pieces. All are made before any is printed, so that an error leaves no half."""
    pieces = _pieces(outputs, allowance)
    # Python's own bytes for each piece would be more than the text of a short one.
    return list(iter(lambda: "".join(itertools.islice(pieces, 256)), ""))


def _pieces(value: Any, allowance: Allowance) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{', ' * bool(index)}{_leaf(str(key), allowance)}: "
            yield from _pieces(item, allowance)
        yield "}"
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.size > _CHUNK):
        rows = 0 if isinstance(value, list) else _CHUNK * len(value) // value.size
        yield "["
        for start in range(0, len(value), rows or 1):
            yield ", " * bool(start)
            if rows:
                yield _leaf(value[start : start + rows], allowance)[1:-1]
            else:
                yield from _pieces(value[start], allowance)
        yield "]"
    else:
        yield _leaf(value, allowance)


def _leaf(value: Any, allowance: Allowance) -> str:
    if isinstance(value, np.ndarray) and value.dtype == object:
        # Many elements may be one long string, and JSON has up to twelve letters for one.
        letters = sum(map(len, value.flat))
        allowance.check(letters if all(map(str.isascii, value.flat)) else 12 * letters)
    elif isinstance(value, float) and not math.isfinite(value):
        value = str(value)
    text = json.dumps(value, default=jsonable)
    allowance.spend(len(text) + 2)
    return text


def as_text(outputs: Mapping[str, Any], allowance: Allowance) -> str:
    lines = []
    for name, value in outputs.items():
        lines.append(f"{inert(name)}: {_shown(value)}")
        allowance.spend(len(lines[-1]))
    return "\n".join(lines)


def _shown(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return inert(_abridged(value, [_MAX_ELEMENTS]))
    dtype = "string" if value.dtype == object else value.dtype
    return "\n".join([f"{dtype}{list(value.shape)}", *map(inert, _elements(value).splitlines())])


def _elements(array: NDArray[Any]) -> str:
    # NumPy leaves out only the middle of an axis that is longer than six.
    if math.prod(min(size, 6) for size in array.shape) > _MAX_ELEMENTS:
        array = array.reshape(-1)
    strings: Any = {"object": lambda text: _abridged(text, [1])}
    return np.array2string(array, precision=6, threshold=200, formatter=strings)


def _abridged(value: Any, room: list[int]) -> str:
    """As `repr`. `room` holds the number of items that may still be shown, however they nest."""
    room[0] -= 1
    if isinstance(value, np.ndarray):
        room[0] -= min(value.size, _MAX_ELEMENTS)
        return " ".join(map(str.strip, _elements(value).splitlines()))
    if isinstance(value, str):
        return repr(value[:_MAX_LETTERS]) + "..." * (len(value) > _MAX_LETTERS)
    if not isinstance(value, list | dict):
        return repr(value)
    parts = []
    for item in itertools.takewhile(lambda _: room[0] > 0, itertools.islice(value, _MAX_ITEMS)):
        text = _abridged(item, room)
        parts.append(text if isinstance(value, list) else f"{text}: {_abridged(value[item], room)}")
    parts += [f"and {len(value) - len(parts)} more"] * (len(value) > len(parts))
    return ("[{}]" if isinstance(value, list) else "{{{}}}").format(", ".join(parts))


def save(outputs: Mapping[str, Any], path: str, allowance: Allowance) -> None:
    """Writes an `.npz` file. `np.savez` would take an output called "file" for its own argument."""
    for name, value in outputs.items():
        if not isinstance(value, np.ndarray):
            raise UnsupportedError(f"the output {name!r} is no tensor, so only --json gives it")
        if "\0" in name or len(name.encode()) > _MAX_NAME_BYTES:
            raise UnsupportedError(f"an .npz file cannot have the name {name!r:.100}")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in outputs.items():
            dtype = np.dtype(np.float32) if array.dtype.kind == "V" else array.dtype
            if dtype.kind == "O":
                # NumPy gives every string four bytes for each letter of the longest.
                longest = max(map(len, array.flat), default=0) or 1
                allowance.spend(4 * longest * array.size)
                dtype = np.dtype((str, longest))
            allowance.check()
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(dtype, copy=False))
