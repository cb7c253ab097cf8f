"""Finds a Rust that can build for WebAssembly, or fetches one.

`python rust_toolchain.py COMMAND...` runs a command with it on the PATH.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import conda_forge

ROOT = Path(__file__).resolve().parents[2]
TARGET = "wasm32-unknown-unknown"
FETCHED = ["rust=1.96", f"rust-std-{TARGET}=1.96", "rust-src=1.96"]


def _version(text: str) -> list[int]:
    return [int(part) for part in text.split(".")[:2]]


def _own_rust_will_do() -> bool:
    if not (shutil.which("cargo") and shutil.which("rustc")):
        return False
    try:
        version = subprocess.check_output(["rustc", "--version"], text=True).split()[1]
        library = ["rustc", "--print", "target-libdir", "--target", TARGET]
        has_target = Path(subprocess.check_output(library, text=True).strip()).is_dir()
        sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    except subprocess.CalledProcessError:
        return False
    workspace = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]
    is_recent = _version(version) >= _version(workspace["package"]["rust-version"])
    # The module's standard library is compiled from source, with atomics.
    return is_recent and has_target and Path(sysroot, "lib/rustlib/src/rust/library").is_dir()


def must_fetch() -> bool:
    return not (_own_rust_will_do() or conda_forge.is_installed(FETCHED))


def put_on_path() -> None:
    if _own_rust_will_do():
        return
    if must_fetch():
        print(
            f"tenvoy: found no recent Rust with rust-src and the {TARGET} target", file=sys.stderr
        )
    prefix = conda_forge.install(FETCHED)
    programs = prefix / ("Library/bin" if os.name == "nt" else "bin")
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"


if __name__ == "__main__":
    put_on_path()
    sys.exit(subprocess.call(sys.argv[1:]))
