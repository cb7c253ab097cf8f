"""Lets engines and models tidy up once nobody has called them for a while.

One thread looks at them every second, and lives only while there is something to look at. Pyodide
has no threads, so there a JavaScript timer does it.
"""

from __future__ import annotations

import sys
import threading
import time
import weakref
from typing import Protocol

from . import forking

_SECONDS_PER_LOOK = 1.0
# Traffic with shorter gaps than this many looks never pays for tidying.
_QUIET_LOOKS = 4


class Idler(Protocol):
    def activity(self) -> object:
        """Anything that compares unequal after each use."""

    def rest(self) -> bool:
        """Tidies up without waiting for anything. True asks for another rest later."""


# Each idler's last activity, and the number of looks for which that has not changed.
_watched: weakref.WeakKeyDictionary[Idler, tuple[object, int]] = weakref.WeakKeyDictionary()
_lock = threading.RLock()
_is_looking = False


def watch(idler: Idler) -> None:
    """Has `idler.rest` called once it has been idle for some seconds."""
    global _is_looking
    with _lock:
        _watched[idler] = (None, 0)
        if not _is_looking:
            _is_looking = _start_looking()


def _look() -> bool:
    """Gives whether anything is left to watch."""
    global _is_looking
    with _lock:
        watched = list(_watched.items())
    for idler, (before, quiet_looks) in watched:
        now = idler.activity()
        quiet_looks = quiet_looks + 1 if now == before else 0
        with _lock:
            _watched[idler] = (now, quiet_looks)
            if quiet_looks < _QUIET_LOOKS:
                continue
            del _watched[idler]
        if idler.rest():
            with _lock:
                _watched.setdefault(idler, (now, quiet_looks - 1))
    with _lock:
        _is_looking = bool(_watched)
        return _is_looking


if sys.platform == "emscripten":

    def _start_looking() -> bool:
        import js
        from pyodide.ffi import create_once_callable

        look = create_once_callable(lambda: _look() and _start_looking())
        timer = js.setTimeout(look, 1000 * _SECONDS_PER_LOOK)
        # A timer would keep Node from exiting.
        if hasattr(timer, "unref"):
            timer.unref()
        return True

else:

    def _keep_looking() -> None:
        time.sleep(_SECONDS_PER_LOOK)
        while _look():
            time.sleep(_SECONDS_PER_LOOK)

    def _start_looking() -> bool:
        try:
            threading.Thread(target=_keep_looking, name="tenvoy-idle", daemon=True).start()
        except RuntimeError:
            # Tidying can wait until the system allows another thread.
            return False
        return True


def _forget_thread() -> None:
    global _lock, _is_looking
    _lock, _is_looking = threading.RLock(), False
    _watched.clear()


forking.in_child(_forget_thread)
