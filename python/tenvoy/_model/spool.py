"""A private copy of the bytes that a model was read from.

A model is read again for a pickle, for another sandbox, or when an initializer is overridden. Its
own files may have changed by then, and keeping their bytes in memory would double its size.
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import IO, TypeAlias

#: A file by the location that the model gives (`None` for its own), an offset and a length.
Span: TypeAlias = tuple[str | None, int, int]

# A small model is not worth an open file.
_MAX_IN_MEMORY = 1 << 19


class Spool:
    """Spans of files, in a temporary file that has no name. One thread adds, then any may read."""

    def __init__(self) -> None:
        # The bytes themselves, or their position in the file.
        self._pieces: dict[Span, bytes | int] = {}
        self._file: IO[bytes] | None = None
        self._seeking = threading.Lock()
        self.size = 0
        self.bytes_in_memory = 0

    def __contains__(self, span: Span) -> bool:
        return span in self._pieces

    def add(self, span: Span, data: memoryview) -> None:
        if span in self._pieces:
            return
        self.size += len(data)
        position = self._written(data) if self.size > _MAX_IN_MEMORY else None
        self._pieces[span] = bytes(data) if position is None else position
        self.bytes_in_memory += len(data) if position is None else 0

    def _written(self, data: memoryview) -> int | None:
        """`None` if the disk is full or read-only, which must not keep a model from loading."""
        import tempfile

        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close).atexit = False
            position = self._file.tell()
            while data:
                data = data[self._file.write(data) :]
        except OSError:
            return None
        return position

    def read(self, span: Span, into: memoryview) -> None:
        piece = self._pieces[span]
        if isinstance(piece, bytes):
            into[:] = piece
            return
        while into:
            count = self._read_at(piece, into)
            if not count:
                raise OSError("the model's temporary file was cut off")
            piece, into = piece + count, into[count:]

    def _read_at(self, position: int, into: memoryview) -> int:
        assert self._file is not None
        # Forked processes share the file's position, so where there is `fork` it goes unused.
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [into[: 1 << 30]], position)
        with self._seeking:
            self._file.seek(position)
            return int(self._file.readinto(into))  # type: ignore[attr-defined]

    def files(self) -> dict[str | None, bytes]:
        """Each file up to the last byte that was read, with zeros for any that were not."""
        spans: dict[str | None, list[Span]] = {}
        for span in self._pieces:
            spans.setdefault(span[0], []).append(span)
        return {location: self._joined(its_spans) for location, its_spans in spans.items()}

    def _joined(self, spans: list[Span]) -> bytes:
        contents = memoryview(bytearray(max(offset + length for _, offset, length in spans)))
        for span in spans:
            self.read(span, contents[span[1] : span[1] + span[2]])
        return bytes(contents)
