"""The rten crate, built with relaxed SIMD, under wasmtime with the same deadline checks."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from support import CACHE, ROOT

TARGET = "wasm32-unknown-unknown"
MODULE = CACHE / "rten" / TARGET / "release" / "rten_peer.wasm"


def build():
    cargo = [sys.executable, ROOT / "wasm/backend/rust_toolchain.py", "cargo"]
    options = [
        "--quiet",
        "--locked",
        "--release",
        "--target",
        TARGET,
        "--target-dir",
        CACHE / "rten",
    ]
    env = os.environ | {"RUSTFLAGS": "-Ctarget-feature=+simd128,+relaxed-simd"}
    subprocess.run([*cargo, "build", *options], cwd=ROOT / "benchmarks/rten", env=env, check=True)


def open_rten(path, threads):
    import wasmtime

    config = wasmtime.Config()
    config.epoch_interruption = config.cache = True
    store = wasmtime.Store(engine := wasmtime.Engine(config))
    store.set_epoch_deadline(1)
    module, linker = wasmtime.Module.from_file(engine, MODULE), wasmtime.Linker(engine)
    linker.define_unknown_imports_as_traps(module)
    exports = linker.instantiate(store, module).exports(store)

    def call(name, *args):
        try:
            return exports[name](store, *args)
        except (wasmtime.Trap, wasmtime.WasmtimeError):
            raise RuntimeError(f"{name} trapped") from None

    def send(data, name, *args):
        exports["memory"].write(store, bytearray(data), call("request", len(data)) % 2**32)
        call(name, *args)

    def predict(inputs):
        for name, array in inputs.items():
            is_float = array.dtype == np.float32
            words = array if is_float else array.astype(np.int32)
            data = b"".join([name.encode(), np.uint32(array.shape).tobytes(), words.tobytes()])
            send(data, "add_input", len(name.encode()), array.ndim, int(is_float))
        size, start = 4 * call("run"), call("output") % 2**32
        return [np.frombuffer(exports["memory"].read(store, start, start + size), np.float32)]

    send(Path(path).read_bytes(), "load")
    return predict, 0
