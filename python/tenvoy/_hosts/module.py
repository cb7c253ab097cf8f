"""The package's one WebAssembly module, edited to suit the engine that will compile it.

The build lists the edits in `module.json`; wasm/finish makes that file.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from .errors import UnsupportedError

_PATH = Path(__file__).with_name("module.wasm")
# The flags of a memory that has a maximum and is not shared.
_UNSHARED = 1
#: The values of the second argument of the export `start`.
RELAXED_KERNELS, CRANELIFT_KERNELS, PLAIN_KERNELS = range(3)


class Binary(NamedTuple):
    code: bytes
    #: The pages that a new memory needs for the module's stack and data.
    pages: int


def binary(*, relaxed: bool, shared: bool) -> Binary:
    """The module, with or without relaxed SIMD, for a shared or an unshared memory."""
    try:
        code = bytearray(_PATH.read_bytes())
        description = json.loads(_PATH.with_suffix(".json").read_bytes())
    except FileNotFoundError:
        raise UnsupportedError("this installation lacks the WebAssembly module") from None
    if not shared:
        code[description["memory_flags_at"]] = _UNSHARED
    edited = bytes(code) if relaxed else _edited(code, **description["plain"])
    return Binary(edited, description["pages"])


def _edited(
    code: bytearray, copied: list[int], dropped: list[int], inserted: list[int], pieces: list[str]
) -> bytes:
    insertions = [bytes.fromhex(piece) for piece in pieces]
    parts: list[bytes | bytearray] = []
    at = 0
    for kept, skipped, piece in zip(copied, dropped, inserted, strict=True):
        parts += code[at : at + kept], insertions[piece]
        at += kept + skipped
    return b"".join([*parts, code[at:]])
