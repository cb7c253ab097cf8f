"""Reads and writes weights in the safetensors format."""

from __future__ import annotations

import contextlib
import io
import json
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import IO, Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from . import _hosts
from ._core.dispatch import TensorLike
from ._core.tensor import Tensor
from ._core.transfer import as_tensor, from_bits, raw_bytes
from ._hosts.dtypes import BY_NAME, FIRST_EXTENSION_CODE, DType, numpy_dtype
from ._hosts.errors import (
    InputError,
    InputTypeError,
    MemoryLimitError,
    ModelError,
    UnsupportedError,
)
from ._io.files import Destination, write_whole
from ._io.json import shallow_json

__all__ = ["load", "metadata", "save"]

Source: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]"

MAX_HEADER_BYTES = 100_000_000
_MAX_RANK = 32
_METADATA = "__metadata__"
_PAIRS = """BOOL:bool U8:uint8 I8:int8 U16:uint16 I16:int16 U32:uint32 I32:int32 U64:uint64
    I64:int64 F16:float16 BF16:bfloat16 F32:float32 F64:float64 C64:complex64 F8_E4M3:float8_e4m3fn
    F8_E5M2:float8_e5m2 F8_E8M0:float8_e8m0fnu"""
_DTYPES = {code: BY_NAME[name] for code, name in (pair.split(":") for pair in _PAIRS.split())}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class _Entry(NamedTuple):
    start: int
    end: int
    name: str
    dtype: DType
    shape: list[int]


def save(
    tensors: Mapping[str, TensorLike],
    destination: Destination,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes tensors or arrays by name. A path is written whole or not at all."""
    if not isinstance(tensors, Mapping):
        given = type(tensors).__name__
        raise InputTypeError(f"safetensors: expected tensors by name, got a {given}")
    if not all(isinstance(text, str) for pair in (metadata or {}).items() for text in pair):
        raise InputTypeError("safetensors: the metadata must map text to text")
    if _METADATA in tensors or not all(isinstance(name, str) for name in tensors):
        raise InputError(f"safetensors: each name must be text other than {_METADATA!r}")
    # The widest first, so that each is aligned.
    ordered = sorted(
        ((name, as_tensor(x)) for name, x in tensors.items()),
        key=lambda pair: -pair[1].dtype.itemsize,
    )
    header: dict[str, Any] = {_METADATA: dict(metadata)} if metadata else {}
    offset = 0
    for name, tensor in ordered:
        if tensor.dtype not in _CODES:
            raise UnsupportedError(f"safetensors has no {tensor.dtype}, the dtype of {name!r}")
        span = [offset, offset := offset + tensor.size * tensor.dtype.itemsize]
        header[name] = {"dtype": _CODES[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)

    def chunks() -> Iterator[bytes | memoryview]:
        yield len(text).to_bytes(8, "little") + text
        yield from (raw_bytes(tensor) for _, tensor in ordered)

    write_whole(destination, chunks())


def load(source: Source, *, device: str | None = None) -> dict[str, Tensor]:
    """The tensors of a path, bytes or a binary file, by name, on `device` or the default one.

    The path may be that of an index, such as `model.safetensors.index.json`, whose shards are in
    the same folder.

    >>> tv.safetensors.save({"bias": np.zeros(2)}, "net.safetensors")
    >>> tv.safetensors.load("net.safetensors")["bias"].tolist()
    [0.0, 0.0]
    """
    engine = _hosts.shared_engine(device)
    if not _is_index(source):
        return _tensors(source, engine)
    shards = _read_index(Path(source))[0]
    tensors: dict[str, Tensor] = {}
    by_shard = defaultdict(list)
    for name, shard in shards.items():
        by_shard[shard].append(name)
    for shard, names in by_shard.items():
        path = Path(source).parent / shard
        if not path.is_file():
            raise ModelError(f"the shard {shard!r} is not a file beside its index")
        found = _tensors(path, engine)
        if missing := [name for name in names if name not in found]:
            raise ModelError(f"the shard {shard!r} lacks {missing[0]!r}, which its index lists")
        tensors.update((name, found[name]) for name in names)
    return {name: tensors[name] for name in shards}


def _tensors(source: Source, engine: _hosts.Engine) -> dict[str, Tensor]:
    tensors = {}
    with _opened(source) as file:
        for start, end, name, dtype, shape in _read_header(file)[0]:
            try:
                data = np.empty(end - start, np.uint8)
            except (MemoryError, ValueError):
                raise MemoryLimitError(
                    f"no memory for the {end - start} bytes of {name!r}"
                ) from None
            if file.readinto(data) != len(data):
                raise ModelError(f"the safetensors file is cut off in {name!r}")
            if dtype.kind == "b" and data.tobytes().translate(None, b"\0\1"):
                raise ModelError(f"{name!r} holds booleans other than 0 and 1")
            bits = numpy_dtype(dtype) if dtype.code < FIRST_EXTENSION_CODE else f"u{dtype.itemsize}"
            try:
                tensors[name] = from_bits(data.view(bits).reshape(shape), dtype, engine)
            except ValueError as error:
                raise ModelError(f"{name!r} cannot have shape {shape}: {error}") from None
    return tensors


def metadata(source: Source) -> dict[str, str]:
    """The text that `save` was given as `metadata`, or the metadata of an index as text."""
    if _is_index(source):
        return _read_index(Path(source))[1]
    with _opened(source) as file:
        return _read_header(file)[1]


def _is_index(source: Source) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".json"


def _read_index(path: Path) -> tuple[dict[str, str], dict[str, str]]:
    """The shard of each tensor, and the metadata."""
    with path.open("rb") as file:
        text = file.read(min(os.fstat(file.fileno()).st_size, MAX_HEADER_BYTES))
    try:
        index = shallow_json(text.decode(json.detect_encoding(text)))
    except ValueError as error:
        raise ModelError(
            f"the index is not JSON of {MAX_HEADER_BYTES} bytes or less: {error}"
        ) from None
    match index:
        case {"weight_map": dict(shards)} if isinstance(extra := index.get("metadata") or {}, dict):
            for shard in shards.values():
                # A shard may be a link, as in Hugging Face's cache, but its name stays inside.
                parts = PureWindowsPath(shard) if isinstance(shard, str) else None
                if parts is None or parts.anchor or ".." in parts.parts or "\0" in shard:
                    raise ModelError(f"the shard {shard!r} is outside its index's folder")
            return shards, {key: str(value) for key, value in extra.items()}
    raise ModelError(f'{path.name} is not a safetensors index: it has no "weight_map"')


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[Any]:
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            yield file
    elif isinstance(source, bytes | bytearray | memoryview):
        yield io.BytesIO(source)
    elif hasattr(source, "read"):
        direct = isinstance(source, io.BufferedIOBase) and source.seekable()
        yield source if direct else io.BytesIO(source.read())
    else:
        raise InputTypeError(
            f"expected a path, bytes or a binary file, got {type(source).__name__}"
        )


def _read_header(file: IO[bytes]) -> tuple[list[_Entry], dict[str, str]]:
    """Checks all that it says against the file's size, before any tensor is allocated."""
    start = file.tell()
    size = file.seek(0, os.SEEK_END) - start - 8
    file.seek(start)
    length = int.from_bytes(file.read(8), "little")
    if length > min(size, MAX_HEADER_BYTES):
        raise ModelError(
            f"this is not a safetensors file, or it is cut off: it has no header of {length} bytes"
        )
    try:
        header = shallow_json(file.read(length).decode())
    except ValueError as error:
        raise ModelError(f"the safetensors header is not JSON: {error}") from None
    extra = (header.pop(_METADATA, None) or {}) if isinstance(header, dict) else None
    if not isinstance(extra, dict) or not all(isinstance(text, str) for text in extra.values()):
        raise ModelError("the safetensors header or its metadata has the wrong form")
    entries, offset = sorted(_entry(name, fields) for name, fields in header.items()), 0
    for entry in entries:
        if entry.start != offset:
            raise ModelError(f"the bytes of {entry.name!r} overlap another tensor's or leave a gap")
        offset = entry.end
    if offset != size - length:
        raise ModelError(f"the safetensors file has {size - length} bytes of data, not {offset}")
    return entries, extra


def _are_sizes(*numbers: Any) -> bool:
    return all(type(number) is int and 0 <= number < 2**63 for number in numbers)


def _entry(name: str, fields: Any) -> _Entry:
    match fields:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [start, end]} if len(
            shape
        ) <= _MAX_RANK and _are_sizes(*shape, start, end):
            if code not in _DTYPES:
                raise UnsupportedError(f"{name!r} has the dtype {code!r}, which tenvoy lacks")
            if end - start != math.prod(shape) * _DTYPES[code].itemsize:
                raise ModelError(f"{name!r}, {code}{shape}, does not take {end - start} bytes")
            return _Entry(start, end, name, _DTYPES[code], shape)
    raise ModelError(f"the safetensors header describes {name!r} wrongly")
