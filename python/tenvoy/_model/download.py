"""Fetches a model from a URL, with a progress bar."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Callable
from typing import Any

from .._hosts.errors import DeadlineError, ModelError
from .._hosts.limits import checked_timeout
from .._io.progress import Bar

_MEGABYTE = 1 << 20
# With no timeout, a download may take any time, but ends when the server is silent for this long.
_SILENT_SECONDS = 60.0


class _Body:
    def __init__(self, declared_size: str | None, limit: float) -> None:
        self.data = bytearray()
        self._limit = limit
        size = int(declared_size) if declared_size and declared_size.isdecimal() else 0
        self._check(size)
        self.bar = Bar("downloading", size / _MEGABYTE, " MB")

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise OSError(f"it is larger than the limit of {self._limit} bytes")

    def add(self, chunk: bytes | bytearray) -> None:
        self._check(len(self.data) + len(chunk))
        self.data += chunk
        self.bar.advance(len(chunk) / _MEGABYTE)


class _Patience:
    """How long each wait for the server may last."""

    def __init__(self, timeout: float | None) -> None:
        self._end = None if timeout is None else time.monotonic() + timeout

    def left(self) -> float | None:
        if self._end is None:
            return _SILENT_SECONDS
        if (left := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        # Timers and sockets refuse times of years.
        return left if left < 1e6 else None


if sys.platform == "emscripten":

    async def _fetch(url: str, limit: float, patience: _Patience) -> bytearray:
        import js
        from pyodide.ffi import JsException
        from pyodide.http import pyfetch

        from .._hosts.pyodide import bytes_from_js

        request = js.AbortController.new()
        try:
            response = await asyncio.wait_for(pyfetch(url, signal=request.signal), patience.left())
            if not response.ok:
                raise OSError(f"HTTP Error {response.status}: {response.status_text}")
            body = _Body(response.headers.get("content-length"), limit)
            reader = response.js_response.body.getReader()
            with body.bar:
                while not (piece := await asyncio.wait_for(reader.read(), patience.left())).done:
                    body.add(bytes_from_js(piece.value))
        except JsException as error:
            raise OSError(error.message) from None
        finally:
            request.abort()
        return body.data

else:

    async def _fetch(url: str, limit: float, patience: _Patience) -> bytearray:
        import http.client
        import urllib.error
        import urllib.request

        async def in_thread(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
            async with asyncio.timeout(patience.left()):
                return await asyncio.to_thread(call, *arguments, **options)

        try:
            # The socket's own timeout ends the thread that the wait leaves behind.
            response = await in_thread(urllib.request.urlopen, url, timeout=patience.left())
            body = _Body(response.headers.get("content-length"), limit)
            with body.bar:
                # `read1` gives what has come, so a server that sends slowly cannot hold it.
                while chunk := await in_thread(response.read1, _MEGABYTE):
                    body.add(chunk)
            if response.length:
                raise OSError(f"the connection closed {response.length} bytes early")
        except urllib.error.URLError as error:
            raise (error.reason if isinstance(error.reason, TimeoutError) else error) from None
        except (http.client.HTTPException, ValueError) as error:
            raise OSError(error) from None
        return body.data


async def download(url: str, limit: float, timeout: float | None = None) -> bytearray:
    """The body at `url`, which may have `limit` bytes and take `timeout` seconds at most."""
    try:
        return await _fetch(url, limit, _Patience(checked_timeout(timeout)))
    except TimeoutError:
        if timeout is None:
            cause = f"the server was silent for {_SILENT_SECONDS:g} s"
        else:
            cause = f"it passed the timeout of {timeout:g} s"
        raise DeadlineError(f"cannot fetch {url}: {cause}") from None
    except OSError as error:
        raise ModelError(f"cannot fetch {url}: {error}") from error
