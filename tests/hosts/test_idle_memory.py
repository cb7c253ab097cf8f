"""Memory goes back to the system when nothing is happening, and freed tensors leave room."""

import subprocess
import sys

import numpy as np
import pytest

import tenvoy as tv
from support.onnx_text import parsed
from support.unruly_models import unruly

MEGABYTE = 1 << 20

SCRIPT = """
import sys, time, psutil, tenvoy as tv

def resident():
    return psutil.Process().memory_info().rss >> 20

models = [tv.load(sys.argv[1], concurrency=2) for _ in range(3)]
assert float(tv.ones(1).sum()) == 1
before = resident()
for model in models:
    assert model.predict([6_000_000])["y"] == 6_000_000
tensors = [tv.ones(size) + 1 for size in [10_000_000] * 2 + [100_000] * 200 + [2000] * 5000]
assert resident() > before + 150
del tensors
for _ in range(600):
    if resident() < before + 25 and all(m.stats().memory < 4 << 20 for m in models):
        break
    time.sleep(0.1)
else:
    sys.exit(f"{resident() - before} MB were kept")
assert all(model.predict([1000])["y"] == 1000 for model in models)
assert float(tv.ones(10_000_000).sum()) == 10_000_000
"""


@pytest.mark.hosts("native", "wasmtime")
def test_idle_models_and_freed_tensors_give_their_memory_back(tmp_path):
    (path := tmp_path / "range.onnx").write_bytes(unruly("range"))
    subprocess.run([sys.executable, "-c", SCRIPT, path], check=True, timeout=600)


@pytest.mark.hosts("wasmtime", "pyodide")
def test_a_resting_sandbox_shrinks_and_keeps_its_weights():
    weights = np.random.default_rng(0).random(500_000, np.float32)
    text = """g (int64[2] shape) => (float[500000] y) {
        wide = Expand (w, shape)
        sums = CumSum (wide, zero)
        y = ReduceMin <keepdims = 0> (sums, axes)
    }"""
    constants = {"w": weights, "zero": np.array(0), "axes": np.array([0])}
    model = tv.load(parsed(text, constants=constants))
    for _ in range(2):
        np.testing.assert_array_equal(model.predict([[30, 1]])["y"], weights)
        assert model.stats().memory > 60 * MEGABYTE
        model._engine.rest()
        model._lanes.rest()
        assert model.stats().memory < 10 * MEGABYTE


@pytest.mark.hosts("wasmtime", "pyodide")
@pytest.mark.parametrize(("count", "size"), [(2, 30 * MEGABYTE), (200, 300_000)])
def test_freed_tensors_leave_room_for_a_larger_one(count, size):
    engine = tv._hosts.open_engine("wasm", memory_limit=128 * MEGABYTE)
    kept = [engine.run("byte_buffer", size=size) for _ in range(count)]
    # Small things that are made now outlive the tensors.
    survivors = [engine.scalar(number) for number in range(100)]
    del kept
    engine.run("byte_buffer", size=100 * MEGABYTE)
    assert [engine.to_numpy(each) for each in survivors] == list(range(len(survivors)))


@pytest.mark.hosts("wasmtime")
def test_returning_pages_at_random_moments_damages_no_tensor():
    engine, rng, kept = tv._hosts.open_engine("wasm"), np.random.default_rng(0), []
    for _ in range(600):
        array = rng.integers(1, 255, int(2 ** rng.uniform(0, 20)), np.uint8)
        kept.append((array, engine.from_numpy(array)))
        while len(kept) > rng.integers(20, 200):
            array, handle = kept.pop(rng.integers(len(kept)))
            assert np.array_equal(engine.to_numpy(handle), array)
        if rng.random() < 0.1:
            engine.return_memory()
