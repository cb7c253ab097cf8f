"""Fetches a model from a URL, with a progress bar."""

from __future__ import annotations

import asyncio
import sys

from .._hosts.errors import ModelError
from .._io.progress import Bar

_MEGABYTE = 1 << 20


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

    def add(self, chunk: bytes) -> None:
        self._check(len(self.data) + len(chunk))
        self.data += chunk
        self.bar.advance(len(chunk) / _MEGABYTE)


if sys.platform == "emscripten":

    async def _fetch(url: str, limit: float) -> bytearray:
        from pyodide.ffi import JsException
        from pyodide.http import pyfetch

        response = await pyfetch(url)
        if not response.ok:
            raise OSError(f"HTTP Error {response.status}: {response.status_text}")
        body = _Body(response.headers.get("content-length"), limit)
        try:
            reader = response.js_response.body.getReader()
            with body.bar:
                while not (piece := await reader.read()).done:
                    body.add(piece.value.to_bytes())
        except JsException as error:
            raise OSError(error.message) from None
        return body.data

else:

    async def _fetch(url: str, limit: float) -> bytearray:
        import http.client
        import urllib.request

        try:
            with await asyncio.to_thread(urllib.request.urlopen, url, timeout=60) as response:
                body = _Body(response.headers.get("content-length"), limit)
                with body.bar:
                    while chunk := await asyncio.to_thread(response.read, _MEGABYTE):
                        body.add(chunk)
                if response.length:
                    raise OSError(f"the connection closed {response.length} bytes early")
        except (http.client.HTTPException, ValueError) as error:
            raise OSError(error) from None
        return body.data


async def download(url: str, limit: float) -> bytearray:
    """The body at `url`, which may have `limit` bytes at most."""
    try:
        return await _fetch(url, limit)
    except OSError as error:
        raise ModelError(f"cannot fetch {url}: {error}") from error
