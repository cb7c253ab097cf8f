"""Crosses between Pyodide's heap and the module's, with both above 2 GiB. Run in Pyodide."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
from pyodide.code import run_js

sevens = run_js("new Uint8Array(100000).fill(7)")
# These are never touched, so they take addresses and no memory.
low = [np.empty(1_100_000_000, "u1") for _ in range(2)]
# Nor may a small buffer find a gap below them.
while (gap := np.empty(20_000, "u1")).__array_interface__["data"][0] < 2**31:
    low.append(gap)
for size in (8, 24, 40, 100, 300, 1000, 3000):
    while id(gap := bytes(size)) < 2**31:
        low.append(gap)

import tenvoy as tv  # noqa: E402
from tenvoy._hosts import open_engine  # noqa: E402
from tenvoy._hosts.pyodide import bytes_from_js  # noqa: E402

for count in (10, 3000, 2_000_000):
    values = np.arange(count, dtype="f8")
    x = tv.asarray(values)
    assert x.sum().item() == values.sum()
    np.testing.assert_array_equal((x + 1).numpy(), values + 1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(x)).numpy(), values)
with tempfile.TemporaryDirectory() as folder:
    tv.safetensors.save({"x": x}, f"{folder}/x")
    np.testing.assert_array_equal(tv.safetensors.load(f"{folder}/x")["x"].numpy(), values)
assert bytes_from_js(sevens) == b"\7" * 100_000

model = tv.load(Path(__file__).parents[2] / "examples" / "digits.onnx")
images = np.random.default_rng(0).random((200, 64), np.float32)
[together], [alone] = (model.predict([batch]).values() for batch in (images, images[-1:]))
np.testing.assert_allclose(together[-1:], alone, atol=1e-4)

for threads in (1, 2):
    engine = open_engine("wasm", memory_limit=3 << 30, threads=threads)
    # Each request is kept as a tensor, of which only the record is written.
    held = []
    for _ in range(2):
        address = engine._reserve(1_100_000_000)
        engine._guest.write(address, np.array([2, 32, 1, 1], "i8").tobytes())
        held.append(engine._invoke(engine._guest.apply_many, 0, 4))
    assert engine._reserve(1 << 20) > 2**31
    for count in (10, 3000, 2_000_000):
        values = np.arange(count, dtype="f8")
        np.testing.assert_array_equal(
            engine.call(engine.op("add", {}), values, values), [values * 2]
        )
print("right")
