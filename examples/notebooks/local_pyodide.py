"""Assembles a Pyodide distribution that needs no CDN: the npm package, and wheels from PyPI."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

RUNTIME = Path(__file__).resolve().parents[2] / "node_modules" / "pyodide"
# Pyodide's own NumPy is built by Pyodide; this is the release that NumPy has built for it.
VERSIONS = {"numpy": "2.6.0"}


def _with_dependencies(names: list[str], packages: dict[str, Any]) -> dict[str, Any]:
    chosen = {}
    for name in names:
        key = name.lower().replace("_", "-")
        chosen |= {key: packages[key]} | _with_dependencies(packages[key]["depends"], packages)
    return chosen


def assemble(folder: Path, names: list[str]) -> None:
    """Fills `folder` with Pyodide, the named packages of its lock file, and what they need."""
    shutil.copytree(RUNTIME, folder, ignore=shutil.ignore_patterns("node_modules", "*.html"))
    lock = json.loads((folder / "pyodide-lock.json").read_text())
    lock["packages"] = packages = _with_dependencies(names, lock["packages"])
    for name, package in packages.items():
        package["version"] = VERSIONS.get(name, package["version"])
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
    download += ["--python-version", lock["info"]["python"], "--dest", str(folder)]
    download += ["--platform", f"pyemscripten_{lock['info']['abi_version']}_wasm32"]
    subprocess.run(download + [f"{n}=={p['version']}" for n, p in packages.items()], check=True)
    for wheel in folder.glob("*.whl"):
        package = packages[wheel.name.split("-")[0].lower().replace("_", "-")]
        package["file_name"] = wheel.name
        package["sha256"] = hashlib.sha256(wheel.read_bytes()).hexdigest()
    (folder / "pyodide-lock.json").write_text(json.dumps(lock))
