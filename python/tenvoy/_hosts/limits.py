"""Checks the limits that a user gives a device, and holds the host's own work to them."""

from __future__ import annotations

import math
import numbers
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from .errors import DeadlineError, InputError, InputTypeError

MAX_THREADS = 1024

Item = TypeVar("Item")


def _positive(name: str, value: Any, unit: str, *, whole: bool) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"{name} must be a number of {unit}, not {value!r}")
    number = float(value)
    if not number > 0 or (whole and number != math.inf and not number.is_integer()):
        kind = "positive whole" if whole else "positive"
        raise InputError(f"{name} must be a {kind} number of {unit}, not {value!r}")
    return number


def checked_threads(threads: Any) -> int | None:
    if threads is None:
        return None
    if _positive("threads", threads, "threads", whole=True) > MAX_THREADS:
        raise InputError(f"threads must be at most {MAX_THREADS}, not {threads}")
    return int(threads)


def checked_concurrency(concurrency: Any) -> int | None:
    if concurrency is None:
        return None
    if _positive("concurrency", concurrency, "calls", whole=True) > MAX_THREADS:
        raise InputError(f"concurrency must be at most {MAX_THREADS}, not {concurrency}")
    return int(concurrency)


def checked_memory_limit(limit: Any) -> float | None:
    """Bytes, `math.inf` for no limit, or `None` for the device's default."""
    if limit is None:
        return None
    return (
        math.inf if _positive("memory_limit", limit, "bytes", whole=True) >= 2**63 else int(limit)
    )


def checked_timeout(timeout: Any) -> float | None:
    """Seconds, `math.inf` for no limit, or `None` for the device's default."""
    return None if timeout is None else _positive("timeout", timeout, "seconds", whole=False)


def in_time(items: Iterable[Item], deadline: float) -> Iterator[Item]:
    """`items`, for a loop whose length a model chooses. It ends at that `time.monotonic`."""
    for count, item in enumerate(items, start=1):
        if count % 1024 == 0 and time.monotonic() > deadline:
            raise DeadlineError("the call passed its deadline while its outputs were being read")
        yield item
