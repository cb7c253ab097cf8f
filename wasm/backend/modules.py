"""Builds the WebAssembly module into the Python package."""

import os
import subprocess

import rust_toolchain
from rust_toolchain import ROOT, TARGET


def build() -> None:
    rust_toolchain.put_on_path()
    # A folder of its own, so that this build and the extension's do not undo each other.
    folder = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "module"
    common = ["--locked", "--target-dir", str(folder)]
    command = ["cargo", "build", *common, "--profile", "module", "--package", "tenvoy-wasm"]
    # Rust ships a standard library without atomics, so threads need it to be compiled again. That
    # is an unstable feature of Cargo, which RUSTC_BOOTSTRAP allows on a stable release.
    command += ["--target", TARGET, "-Zbuild-std=std,panic_abort"]
    # Cargo appends this to the flags in .cargo/config.toml, unless the environment has its own.
    # The places of panics are left out, since every notebook would download them.
    flags = ["-Ctarget-feature=+atomics", "-Zlocation-detail=none"]
    command += ["--config", f"target.{TARGET}.rustflags={flags}"]
    env = {key: value for key, value in os.environ.items() if not key.endswith("RUSTFLAGS")}
    subprocess.run(command, cwd=ROOT, env=env | {"RUSTC_BOOTSTRAP": "1"}, check=True)
    linked, package = folder / TARGET / "module/tenvoy_wasm.wasm", ROOT / "python/tenvoy/_hosts"
    finish = ["cargo", "run", *common, "--package", "tenvoy-finish", str(linked), str(package)]
    subprocess.run(finish, cwd=ROOT, env=env, check=True)


if __name__ == "__main__":
    build()
