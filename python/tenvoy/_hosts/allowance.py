"""Holds the work that Python does for a model to the limits of the model's engine."""

from __future__ import annotations

import time

from .errors import DeadlineError, MemoryLimitError


class Allowance:
    """The seconds and bytes that are left for one job, which may be many calls of the engine."""

    def __init__(self, memory_limit: float, timeout: float) -> None:
        self._memory_limit, self._timeout = memory_limit, timeout
        self.renew()

    def renew(self) -> None:
        """Starts the next job."""
        self._bytes_left, self._end = self._memory_limit, time.monotonic() + self._timeout

    def check(self, size: int = 0) -> None:
        """Raises if the time is up, or if there is no room for `size` more bytes."""
        if size > self._bytes_left:
            limit = f"the memory limit of {self._memory_limit:.0f} bytes"
            raise MemoryLimitError(f"what Python must hold for the model passes {limit}")
        if time.monotonic() > self._end:
            raise DeadlineError(f"the call passed its deadline; the timeout is {self._timeout:g} s")

    def spend(self, size: int) -> None:
        """As `check`, for bytes that stay in use until the job ends."""
        self.check(size)
        self._bytes_left -= size
