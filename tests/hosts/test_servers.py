"""What a process that runs for weeks relies on: threads, fork, idleness and flat memory."""

import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenvoy as tv
from support import HOST, ROOT
from support.oracle import oracle

DIGITS = ROOT / "examples" / "digits.onnx"
IMAGES = np.random.default_rng(0).random((300, 64), np.float32)
in_cpython = pytest.mark.hosts("native", "wasmtime")


def scores(model, images):
    [output] = model.predict([images]).values()
    return output


def run_script(script):
    """In a process of its own, which has no other test's threads."""
    prelude = f"""
import contextlib, os, threading, time, numpy as np, tenvoy as tv
model = tv.load({str(DIGITS)!r})
images = np.random.default_rng(0).random((50, 64), np.float32)
def scores(model): return next(iter(model.predict([images]).values()))
expected = scores(model)
"""
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", prelude + script], check=True, timeout=600, env=env)


@in_cpython
def test_one_model_serves_many_threads():
    model = tv.load(DIGITS)
    batches = [IMAGES[n : n + 1 + n % 13 * 11] for n in range(100)]
    expected = [scores(model, batch) for batch in batches]
    with ThreadPoolExecutor(8) as pool:
        for got, wanted in zip(pool.map(scores, [model] * 100, batches), expected, strict=True):
            np.testing.assert_array_equal(got, wanted)


@in_cpython
def test_threads_load_models_and_share_the_eager_engine():
    def work(n):
        x = tv.asarray(scores(tv.load(DIGITS), IMAGES[:n]))
        return np.asarray(x + x - x)

    expected = scores(tv.load(DIGITS), IMAGES)
    with ThreadPoolExecutor(8) as pool:
        for n, got in enumerate(pool.map(work, range(1, 100)), start=1):
            np.testing.assert_allclose(got, expected[:n], atol=1e-4)


@pytest.mark.hosts("native")
def test_results_do_not_depend_on_the_thread_count():
    first, *others = (scores(tv.load(DIGITS, threads=n), IMAGES) for n in (1, 2, 3, 7))
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_a_model_pickles():
    model = tv.load(DIGITS.read_bytes(), timeout=500)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(scores(copy, IMAGES), scores(model, IMAGES))


@in_cpython
def test_a_forked_child_runs_the_model_and_keeps_deadlines():
    from support.unruly_models import unruly

    run_script(f"""
runaway = None
while not runaway:
    with contextlib.suppress(tv.DeadlineError):
        runaway = tv.load({unruly("count")!r}, timeout=0.25)
def keep_busy():
    while True:
        scores(model)
        time.sleep(0.001)
threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(3):
    if (child := os.fork()) == 0:
        assert (scores(model) == expected).all()
        assert (scores(tv.load({str(DIGITS)!r})) == expected).all()
        try:
            runaway.predict([np.array(2**62)])
        except tv.DeadlineError:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
""")


@in_cpython
def test_an_idle_model_uses_no_cpu():
    run_script("""
for _ in range(1000):
    if threading.active_count() > 1:
        time.sleep(0.1)
assert threading.active_count() == 1
def is_quiet():
    before = time.process_time()
    time.sleep(0.3)
    return time.process_time() - before < 0.003
# wasmtime may first tidy its cache.
assert any(is_quiet() for _ in range(100))
""")


@pytest.mark.hosts(*["native"] * hasattr(os, "sched_setaffinity"))
def test_the_default_thread_count_honours_affinity():
    run_script("""
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
assert tv._hosts.open_engine("native").threads == 1
""")


def resident_megabytes():
    gc.collect()
    if HOST == "pyodide":
        import js

        js.gc()
        js.gc()
        return js.process.memoryUsage().rss / 2**20
    import psutil

    return psutil.Process().memory_info().rss / 2**20


@oracle
def quick_model():
    import onnx.parser

    return onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18]>
        quick (float[rows, 64] x) => (float[?, ?] y) {
            turned = Transpose (x)
            product = MatMul (x, turned)
            y = Softmax (product)
        }""").SerializeToString()


def test_memory_is_flat_over_calls_of_changing_shapes():
    model = tv.load(quick_model())
    sizes = np.random.default_rng(0).geometric(0.2, 100_000).tolist()
    growths = []
    for start in range(0, len(sizes), 25_000):
        before = resident_megabytes()
        for size in sizes[start : start + 25_000]:
            scores(model, IMAGES[:size])
        growths.append(resident_megabytes() - before)
    # A leak of 80 bytes a call shows in every quarter; a collector's heap grows only at times.
    assert min(growths) < 2


def test_memory_is_flat_over_loads():
    def growth(times):
        before = resident_megabytes()
        for _ in range(times):
            scores(tv.load(DIGITS), IMAGES[:2])
        return resident_megabytes() - before

    # A leak of a fraction of the weights would show in every round. JavaScript's collector gives
    # memory back late, so in Pyodide several rounds in a row may grow without one.
    assert any(growth(250) < 4 for _ in range(16))
