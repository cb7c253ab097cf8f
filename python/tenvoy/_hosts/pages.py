"""Measures and returns the pages of a sandbox's memory, which WebAssembly itself cannot shrink."""

from __future__ import annotations

import ctypes
import mmap
import sys

import numpy as np

#: A JavaScript engine keeps a memory's pages for as long as the memory lives.
CAN_DISCARD = sys.platform in ("linux", "darwin")

if CAN_DISCARD:
    _system = ctypes.CDLL(None)
    _system.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    _system.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
    _ADVICE: int = getattr(mmap, "MADV_DONTNEED" if sys.platform == "linux" else "MADV_FREE")


def discard(address: int, size: int) -> None:
    """Gives the system the whole pages in this range, whose contents are then unspecified."""
    start = address + -address % mmap.PAGESIZE
    end = (address + size) // mmap.PAGESIZE * mmap.PAGESIZE
    if start < end:
        _system.madvise(start, end - start, _ADVICE)


def resident(address: int, size: int) -> int:
    """The bytes of this range that take up memory, or all of them where the system does not say."""
    if not CAN_DISCARD:
        return size
    pages = np.zeros(-(-size // mmap.PAGESIZE), np.uint8)
    if _system.mincore(address, size, pages.ctypes.data):
        return size
    return int(np.count_nonzero(pages & 1)) * mmap.PAGESIZE
