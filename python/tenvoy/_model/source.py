"""Where a model's bytes come from, and how they get into an engine."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import time
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

from .._hosts import Engine, Handle
from .._hosts.errors import DeadlineError, InputError, InputTypeError, MemoryLimitError, ModelError

SourceLike: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | int | IO[bytes]

# The engine refuses a longer model file, so reading more of a stream would be wasted.
MAX_FILE_BYTES = 1 << 31
_STREAM_CHUNK = 1 << 26


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


class Source:
    """A model's file and its external data, which can be read again.

    It pickles with their contents, so that the copy needs no files.
    """

    def __init__(self, source: SourceLike) -> None:
        self.path: str | None = None
        # By the location that the model gives; `None` is the model's own file.
        self._contents: dict[str | None, bytes] = {}
        self._stamps: dict[str | None, tuple[int, int]] = {}
        if is_url(source):
            raise InputError(f"{source!r} is a URL: use `await tenvoy.load_async(url)`")
        if isinstance(source, str | os.PathLike):
            if stat.S_ISFIFO(os.stat(source).st_mode):
                with open(source, "rb") as pipe:
                    self._contents[None] = _drained(pipe)
            else:
                self.path = os.path.join(os.getcwd(), os.fsdecode(source))
        elif isinstance(source, bytes | bytearray | memoryview):
            self._contents[None] = bytes(source)
        elif isinstance(source, int) and not isinstance(source, bool):
            self._contents[None] = _descriptor_contents(source)
        elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
            self._contents[None] = _drained(source)
        else:
            raise InputTypeError(
                "a model is a path, bytes, a binary file object or a descriptor, "
                f"not {type(source).__name__}"
            )

    def read_into(self, engine: Engine) -> Handle:
        """A reader in the engine that has all the model's bytes."""
        deadline = time.monotonic() + engine.timeout
        advance = engine.op("read_onnx", {})
        with contextlib.ExitStack() as stack:
            file, size = stack.enter_context(self._opened(None))
            (reader,) = engine.run("open_onnx", size=size)
            current, chunk = None, None
            while request := engine.to_json(engine.apply(advance, reader, chunk)[0]):
                location, offset, length = request
                if location != current:
                    stack.close()
                    file, size = stack.enter_context(self._opened(current := location))
                if not 0 <= offset <= offset + length <= size:
                    raise ModelError(
                        f"external data {location!r} is cut off: "
                        f"it has {size} bytes of at least {offset + length}"
                    )
                if time.monotonic() > deadline:
                    raise DeadlineError(f"reading passed the timeout of {engine.timeout:g} s")
                file.seek(offset)
                chunk = _transferred(file, length, engine)
        return reader

    @contextlib.contextmanager
    def _opened(self, location: str | None) -> Iterator[tuple[Any, int]]:
        if location in self._contents:
            yield io.BytesIO(self._contents[location]), len(self._contents[location])
            return
        if self.path is None:
            raise ModelError(
                f"the model keeps weights in the external file {location!r}, "
                "so it must be loaded by its path"
            )
        path = self.path if location is None else _external_path(self.path, location)
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            stamp = (status.st_size, status.st_mtime_ns)
            if self._stamps.setdefault(location, stamp) != stamp:
                raise ModelError(f"{path!r} has changed since the model was loaded")
            yield file, status.st_size

    def files(self) -> dict[str | None, bytes]:
        """The contents of each file that was read, by its location; `None` is the model's own."""
        contents = dict(self._contents)
        for location in self._stamps:
            with self._opened(location) as (file, _):
                contents[location] = file.read()
        return contents

    def __getstate__(self) -> dict[str, Any]:
        return {"path": None, "_contents": self.files(), "_stamps": {}}


def _drained(file: Any) -> bytes:
    chunks, total = [], 0
    while chunk := file.read(_STREAM_CHUNK):
        if isinstance(chunk, str):
            raise InputTypeError("a model's file must be opened in binary mode")
        chunks.append(chunk)
        total += len(chunk)
        if total > MAX_FILE_BYTES:
            raise ModelError(f"the model's bytes pass the limit of {MAX_FILE_BYTES}")
    return b"".join(chunks)


def _descriptor_contents(descriptor: int) -> bytes:
    """The whole file. The descriptor stays open, at the position that it had."""
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        if not file.seekable():
            return _drained(file)
        position = file.tell()
        try:
            file.seek(0)
            return _drained(file)
        finally:
            file.seek(position)


def _external_path(model: str, location: str) -> str:
    """The file at `location`, which must be in the model's folder."""
    refusal = ModelError(f"external data {location!r} is outside the model's folder")
    parts = location.replace("\\", "/").split("/")
    if (
        "\0" in location
        or os.path.isabs(location)
        or ".." in os.path.normpath(location).split(os.sep)
    ):
        raise refusal
    folder = os.path.realpath(os.path.dirname(model))
    path = os.path.realpath(os.path.join(folder, *parts))
    inside = path.startswith(os.path.join(folder, ""))
    # In a Hugging Face cache, the model and its data are both links into one folder of blobs.
    beside = os.path.islink(model) and (
        os.path.dirname(path) == os.path.dirname(os.path.realpath(model))
    )
    if not (inside or beside):
        raise refusal
    if not os.path.isfile(path):
        raise ModelError(f"external data {location!r} is not a file in {folder!r}")
    return path


def _transferred(file: Any, length: int, engine: Engine) -> Handle:
    """The next bytes of a file as a tensor that only the engine holds."""
    if length > engine.memory_limit:
        limit = engine.memory_limit
        raise MemoryLimitError(f"a tensor of {length} bytes passes the memory limit of {limit}")
    if engine.device == "native":
        (buffer,) = engine.run("byte_buffer", size=length)
        count = file.readinto(engine.to_numpy(buffer))
    else:
        data = file.read(length)
        buffer, count = engine.from_bytes(data), len(data)
    if count != length:
        raise ModelError("the file was cut off while it was being read")
    return buffer
