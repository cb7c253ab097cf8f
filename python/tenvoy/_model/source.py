"""Where a model's bytes come from, and how they get into an engine."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import time
from collections.abc import Callable, Mapping
from typing import IO, Any, TypeAlias

import numpy as np

from .._hosts import Engine, Handle
from .._hosts.errors import DeadlineError, InputError, InputTypeError, MemoryLimitError, ModelError
from .external import normalized, path_beside
from .spool import Span, Spool

SourceLike: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | int | IO[bytes]
#: The contents of a model's files by their locations, where `None` is the model's own.
Files: TypeAlias = Mapping[str | None, bytes]

# The engine refuses a longer model file, so reading more of a stream would be wasted.
MAX_FILE_BYTES = 1 << 31
_STREAM_CHUNK = 1 << 26
# The engine asks for some bytes twice, but keeps the rest, so it never needs more than this many
# times its memory.
_MAX_READ_PER_BYTE_OF_MEMORY = 4


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


class AbsentDataError(ModelError):
    """The model has no folder, and keeps weights in files that were not given."""

    locations: list[str]
    #: The bytes that those may have in all.
    room: float

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelError, self.args


class Source:
    """A model's file and its external data. After one reading, it no longer uses the originals."""

    def __init__(
        self, source: SourceLike, external_data: Mapping[str, SourceLike] | None = None
    ) -> None:
        if not isinstance(external_data, Mapping | None):
            kind = type(external_data).__name__
            raise InputTypeError(f"external_data must be a dict by file name, not {kind}")
        # Each is a path, or the bytes themselves. `None` is the model's own file.
        self._originals: dict[str | None, str | memoryview] | None = {
            None: _original(source, "a model", MAX_FILE_BYTES),
            **{
                normalized(os.fspath(name)): _original(data, f"external_data[{name!r}]", None)
                for name, data in (external_data or {}).items()
            },
        }
        self._size = 0
        self._spool = Spool()

    @classmethod
    def from_files(cls, files: Files) -> Source:
        return cls(files[None], {name: data for name, data in files.items() if name is not None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1.0 pickled a model's `Source`, with the contents of its files."""
        vars(self).update(vars(Source.from_files(state["_contents"])))

    @property
    def bytes_in_memory(self) -> int:
        return self._spool.bytes_in_memory

    def files(self) -> Files:
        """The files as they were read."""
        return self._spool.files()

    def read_into(self, engine: Engine) -> Handle:
        """A reader in the engine that has all the model's bytes."""
        if self._originals is None:
            return _filled(engine, _new_reader(engine, self._size), self._read_again)
        with contextlib.closing(_Originals(self._originals)) as originals:
            self._size = originals.size(None)
            reader = _new_reader(engine, self._size)

            def read(span: Span, into: memoryview) -> None:
                if not originals.has(span[0]):
                    raise _absent(engine, reader, originals)
                originals.read(span, into)
                self._spool.add(span, into)
                if self._spool.size > _MAX_READ_PER_BYTE_OF_MEMORY * engine.memory_limit:
                    limit = engine.memory_limit
                    raise MemoryLimitError(f"the model's files pass the memory limit of {limit}")

            _filled(engine, reader, read)
        self._originals = None
        return reader

    def _read_again(self, span: Span, into: memoryview) -> None:
        if span not in self._spool:
            raise ModelError("the sandbox asked for bytes that the model did not need before")
        self._spool.read(span, into)


class _Originals:
    """The files that a user gave, of which one is open at a time."""

    def __init__(self, given: dict[str | None, str | memoryview]) -> None:
        self._given = given
        self._location: str | None = None
        self._opened: io.BufferedReader | memoryview | None = None
        self._size = 0

    def has(self, location: str | None) -> bool:
        has_folder = isinstance(self._given[None], str)
        return location is None or has_folder or normalized(location) in self._given

    def size(self, location: str | None) -> int:
        """Opens the file, unless it is the open one."""
        if self._opened is None or location != self._location:
            self.close()
            given = self._given.get(None if location is None else normalized(location))
            if isinstance(given, memoryview):
                self._opened, self._size = given, len(given)
            else:
                path = given or path_beside(str(self._given[None]), str(location))
                self._opened = open(path, "rb")  # noqa: SIM115
                self._size = os.fstat(self._opened.fileno()).st_size
            self._location = location
        return self._size

    def read(self, span: Span, into: memoryview) -> None:
        location, offset, length = span
        if not 0 <= offset <= offset + length <= (size := self.size(location)):
            raise ModelError(
                f"external data {location!r} is cut off: "
                f"it has {size} bytes of at least {offset + length}"
            )
        if isinstance(self._opened, io.BufferedReader):
            self._opened.seek(offset)
            if self._opened.readinto(into) != length:
                raise ModelError("the file was cut off while it was being read")
        elif self._opened is not None:
            into[:] = self._opened[offset : offset + length]

    def close(self) -> None:
        if isinstance(self._opened, io.BufferedReader):
            self._opened.close()
        self._opened = None


def _absent(engine: Engine, reader: Handle, originals: _Originals) -> AbsentDataError:
    listed = engine.to_json(engine.run("external_files", reader)[0])
    locations = [location for location in dict.fromkeys(listed) if not originals.has(location)]
    error = AbsentDataError(
        f"the model keeps weights in the external file {locations[0]!r}, "
        "so it must be loaded by its path, or given that file in external_data"
    )
    error.locations, error.room = locations, engine.memory_limit
    return error


def _new_reader(engine: Engine, size: int) -> Handle:
    return engine.run("open_onnx", size=size)[0]


def _filled(engine: Engine, reader: Handle, read: Callable[[Span, memoryview], None]) -> Handle:
    """Gives `reader` each span that it asks for, as a tensor that only the engine holds."""
    deadline = engine.next_deadline()
    advance, chunk = engine.op("read_onnx", {}), None
    while request := engine.to_json(engine.apply(advance, reader, chunk)[0]):
        location, offset, length = request
        if time.monotonic() > deadline:
            raise DeadlineError(f"reading passed the timeout of {engine.timeout:g} s")
        if length > engine.memory_limit:
            limit = engine.memory_limit
            raise MemoryLimitError(f"a tensor of {length} bytes passes the memory limit of {limit}")
        if engine.device == "native":
            (chunk,) = engine.run("byte_buffer", size=length)
            read((location, offset, length), engine.to_numpy(chunk).data)
        else:
            read((location, offset, length), (staged := np.empty(length, np.uint8)).data)
            chunk = engine.from_numpy(staged)
    return reader


def _original(source: SourceLike, what: str, limit: int | None) -> str | memoryview:
    """The path of a file that can be read in any order, or else its bytes."""
    if is_url(source):
        raise InputError(f"{source!r} is a URL: use `await tenvoy.load_async(url)`")
    if isinstance(source, str | os.PathLike):
        if not stat.S_ISFIFO(os.stat(source).st_mode):
            return os.path.join(os.getcwd(), os.fsdecode(source))
        with open(source, "rb") as pipe:
            return _drained(pipe, limit)
    if isinstance(source, bytes | bytearray | memoryview | np.ndarray):
        view = memoryview(source)
        return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(bytes(view))
    if isinstance(source, int) and not isinstance(source, bool):
        return _descriptor_contents(source, limit)
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        return _drained(source, limit)
    raise InputTypeError(
        f"{what} is a path, bytes, a binary file object or a descriptor, "
        f"not {type(source).__name__}"
    )


def _drained(file: Any, limit: int | None) -> memoryview:
    chunks, total = [], 0
    while chunk := file.read(_STREAM_CHUNK):
        if isinstance(chunk, str):
            raise InputTypeError("a model's file must be opened in binary mode")
        chunks.append(chunk)
        total += len(chunk)
        if limit and total > limit:
            raise ModelError(f"the model's bytes pass the limit of {limit}")
    return memoryview(b"".join(chunks))


def _descriptor_contents(descriptor: int, limit: int | None) -> memoryview:
    """The whole file. The descriptor stays open, at the position that it had."""
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        if not file.seekable():
            return _drained(file, limit)
        position = file.tell()
        try:
            file.seek(0)
            return _drained(file, limit)
        finally:
            file.seek(position)
