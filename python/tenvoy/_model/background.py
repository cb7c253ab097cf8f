"""Runs a blocking job for a coroutine."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


async def in_background(job: Callable[[], Result]) -> Result:
    import asyncio

    if sys.platform == "emscripten":
        await asyncio.sleep(0)
        return job()
    from concurrent.futures import ThreadPoolExecutor

    # In the event loop's shared pool, a few slow jobs would hold up everyone else's.
    thread = ThreadPoolExecutor(1, "tenvoy-load")
    try:
        return await asyncio.get_running_loop().run_in_executor(thread, job)
    finally:
        thread.shutdown(wait=False)
