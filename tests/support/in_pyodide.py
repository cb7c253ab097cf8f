"""Runs Python in Pyodide under Node: `python tests/support/in_pyodide.py -m pytest tests/sparse`.

Pyodide sees this machine's files at their own paths. This process answers its oracle calls.
"""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from support import CACHE, ROOT
from support.oracle import answer

# These go with the version of Pyodide in package.json.
PLATFORM = ["--python-version", "3.14", "--platform", "pyemscripten_2026_0_wasm32"]
PLATFORM += ["--ignore-requires-python", "--only-binary=:all:", "--no-warn-conflicts"]
PACKAGES = ["numpy==2.6.0", "pytest==9.2.0"]


def site_packages():
    site = CACHE / "-".join(["pyodide", *PACKAGES])
    if not site.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            install = ["install", "-q", "--no-compile", *PLATFORM, *PACKAGES]
            subprocess.run([sys.executable, "-m", "pip", *install, "-t", f"{folder}/s"], check=True)
            # Another run may have got there first.
            with contextlib.suppress(OSError):
                Path(folder, "s").rename(site)
    return site


def run(*arguments):
    """Takes `-m MODULE`, `-c CODE` or a script, then its arguments. Gives the exit code."""
    # Some oracles log and warn at length, and pytest is not in this process to catch that.
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    folders = [*inherited, ROOT / "python", ROOT / "tests", site_packages()]
    env = {**os.environ, "PYTHONPATH": ":".join(map(str, folders)), "TENVOY_DEVICE": "wasm"}
    (from_node, to_python), (from_python, to_node) = os.pipe(), os.pipe()
    pipes = (from_python, to_python)
    command = [
        "node",
        "--expose-gc",
        Path(__file__).with_suffix(".mjs"),
        *map(str, pipes),
        *arguments,
    ]
    with subprocess.Popen(command, env=env, pass_fds=pipes) as node:
        for pipe in pipes:
            os.close(pipe)
        with open(from_node, "rb") as requests, open(to_node, "wb") as replies:
            while header := requests.read(4):
                reply = answer(requests.read(int.from_bytes(header, "little")))
                replies.writelines([len(reply).to_bytes(4, "little"), reply])
                replies.flush()
    return node.returncode


if __name__ == "__main__":
    sys.exit(run(*sys.argv[1:]))
