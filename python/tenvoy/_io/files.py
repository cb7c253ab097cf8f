"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TypeAlias

from .._hosts.errors import InputError, InputTypeError

Destination: TypeAlias = "str | os.PathLike[str] | IO[bytes]"


def write_whole(destination: Destination, chunks: Iterable[bytes | memoryview]) -> None:
    """A path keeps what it had until all of `chunks` is on disk; a file object is written to."""
    if hasattr(destination, "write"):
        destination.write(b"".join(chunks))
        return
    if not isinstance(destination, str | os.PathLike):
        raise InputTypeError(f"expected a path or a binary file, got {type(destination).__name__}")
    # Through a symbolic link, not over it.
    path = Path(os.path.realpath(destination))
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {os.fspath(destination)!r}: it is not a regular file")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {os.fspath(destination)!r}: there is no such folder")
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
