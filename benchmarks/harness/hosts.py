"""Runs a function in a new process on one of the hosts."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support import ROOT
from support.remote import pack_call, run_call

_THREAD_SETTINGS = ("TENVOY_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# These would pin NumPy to older kernels, which flatters tenvoy.
_BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_CHILD = "import sys, harness.hosts; harness.hosts.serve(sys.argv[1])"


def on_host(host: str, function: Callable[..., Any], *args: Any, threads: int = 1) -> Any:
    """Gives `function(*args)` as run on `host`, with `threads` for tensors and for BLAS.

    The function is at the top level of its module, and takes and gives plain or NumPy data.
    """
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange.pickle")
        exchange.write_bytes(pack_call(function, args, {}))
        env = {name: value for name, value in os.environ.items() if name not in _BLAS_OVERRIDES}
        env |= dict.fromkeys(_THREAD_SETTINGS, str(threads))
        env["TENVOY_DEVICE"] = "native" if host == "native" else "wasm"
        env["PYTHONPATH"] = os.pathsep.join([str(ROOT / "benchmarks"), str(ROOT / "python")])
        launcher = [str(ROOT / "tests/support/in_pyodide.py")] if host == "pyodide" else []
        subprocess.run([sys.executable, *launcher, "-c", _CHILD, exchange], env=env, check=True)
        return pickle.loads(exchange.read_bytes())


def serve(exchange: str) -> None:
    path = Path(exchange)
    path.write_bytes(pickle.dumps(run_call(path.read_bytes()), protocol=4))
