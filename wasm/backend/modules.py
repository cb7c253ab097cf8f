"""Builds the two WebAssembly modules into the Python package."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import rust_toolchain
from rust_toolchain import ROOT, TARGET

FEATURES = {"simd128": "+simd128", "relaxed": "+simd128,+relaxed-simd"}


def _build(name: str) -> None:
    # A folder each, so that neither build waits for the other or undoes it.
    folder = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / name
    command = ["cargo", "build", "--locked", "--profile", "module", "--package", "tenvoy-wasm"]
    command += ["--target", TARGET, "--target-dir", str(folder)]
    # Cargo appends this to the flags in .cargo/config.toml, unless the environment has its own.
    command += ["--config", f"target.{TARGET}.rustflags=['-Ctarget-feature={FEATURES[name]}']"]
    env = {key: value for key, value in os.environ.items() if not key.endswith("RUSTFLAGS")}
    subprocess.run(command, cwd=ROOT, env=env, check=True)
    built = folder / TARGET / "module" / "tenvoy_wasm.wasm"
    shutil.copyfile(built, ROOT / "python" / "tenvoy" / "_hosts" / f"{name}.wasm")


def build() -> None:
    rust_toolchain.put_on_path()
    with ThreadPoolExecutor() as pool:
        list(pool.map(_build, FEATURES))


if __name__ == "__main__":
    build()
