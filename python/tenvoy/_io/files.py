"""Writes a file whole or not at all.

The bytes go to a hidden partial file beside the destination, which then takes its name. A writer
holds a lock on its partial file, and the system lets go of that however the process ends. So a
partial file with no lock is what a killed process left, and the next save in its folder removes it.
"""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TypeAlias

from .._hosts.errors import InputError, InputTypeError

Destination: TypeAlias = "str | os.PathLike[str] | IO[bytes]"

_PARTIAL = re.compile(r"\.[0-9a-f]{16}\.partial")
# A larger folder is not searched at every save, or filling one would take quadratic time.
_MANY_FILES = 1000
_SECONDS_PER_FILE = 1e-4
_next_search: dict[Path, float] = {}


def write_whole(destination: Destination, chunks: Iterable[bytes | memoryview]) -> None:
    """A path keeps what it had until all of `chunks` is on disk; a file object is written to."""
    if hasattr(destination, "write"):
        destination.write(b"".join(chunks))
        return
    if not isinstance(destination, str | os.PathLike):
        raise InputTypeError(f"expected a path or a binary file, got {type(destination).__name__}")
    with replacing(destination) as file:
        file.writelines(chunks)


@contextlib.contextmanager
def replacing(destination: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of `destination` if the block ends without an error."""
    # Through a symbolic link, not over it.
    path = Path(os.path.realpath(destination))
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {os.fspath(destination)!r}: it is not a regular file")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {os.fspath(destination)!r}: there is no such folder")
    _remove_abandoned(path.parent)
    while True:
        partial = path.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as file:
                # Another save may have taken the file for an abandoned one before it was locked.
                if _lock(file) is False or not partial.exists():
                    continue
                with contextlib.suppress(FileNotFoundError):
                    shutil.copymode(path, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
                if sys.platform == "win32":
                    file.close()
                partial.replace(path)
                return
        finally:
            partial.unlink(missing_ok=True)


def _lock(file: IO[bytes]) -> bool | None:
    """Whether the lock was free, or None where there are no locks."""
    if sys.platform in ("win32", "emscripten"):
        return None
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def _remove_abandoned(folder: Path) -> None:
    """Does what it may: a save must not fail for another user's file."""
    if time.monotonic() < _next_search.get(folder, 0):
        return
    names: list[str] = []
    with contextlib.suppress(OSError):
        names = os.listdir(folder)
    if len(names) > _MANY_FILES:
        _next_search[folder] = time.monotonic() + len(names) * _SECONDS_PER_FILE
    for path in (folder / name for name in filter(_PARTIAL.fullmatch, names)):
        with contextlib.suppress(OSError):
            # Windows removes no file that is open, and a browser's files have one writer.
            if sys.platform in ("win32", "emscripten"):
                path.unlink()
            elif path.is_file():
                with path.open("rb") as file:
                    if _lock(file):
                        path.unlink()
