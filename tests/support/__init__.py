"""What the tests and the benchmarks share."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Downloads that outlive a checkout.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenvoy"

HOSTS = ("native", "wasmtime", "pyodide")
if sys.platform == "emscripten":
    HOST = "pyodide"
else:
    HOST = "wasmtime" if os.environ.get("TENVOY_DEVICE") == "wasm" else "native"


def unavailable(reason):
    """Skips a test that needs the model hub or a browser, but fails it in CI."""
    import pytest

    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
