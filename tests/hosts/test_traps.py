"""After a trap the same model works again, with its weights and all its memory."""

import contextlib
import math
import os

import numpy as np
import pytest

import tenvoy as tv
from support import HOST, ROOT
from support.onnx_text import parsed
from support.unruly_models import unruly
from tenvoy._hosts import watchdog
from tenvoy._model.lanes import Turn

pytestmark = pytest.mark.hosts("wasmtime", "pyodide")

DIGITS = ROOT / "examples" / "digits.onnx"
IMAGES = np.random.default_rng(0).random((600, 64), np.float32) * 16
LABELS = np.arange(600) % 10


@pytest.fixture(autouse=True)
def always_polling(monkeypatch):
    """Else a call under wasmtime polls only when the watchdog's thread gets round to asking."""
    monkeypatch.setattr(watchdog, "QUIET", watchdog.ASK)


def engine_of(model):
    return model._engine if isinstance(model, tv.Model) else model._network.outline.engine


@contextlib.contextmanager
def trapping(model, polls=1, in_allocator=False):
    """Expects a call, which traps once it has polled so often."""
    engine, left = engine_of(model), iter(range(polls - 1))
    guest = engine._guest
    recover = guest.recover

    def recover_from_allocator():
        del guest.recover
        control = guest._control if HOST == "wasmtime" else guest._glue.control
        guest.write(control + 12, b"\1")
        return recover()

    def answer_poll(watch):
        watch.signal[0] = watchdog.HALT if next(left, None) is None else watchdog.ASK

    with pytest.MonkeyPatch.context() as patch:
        if in_allocator:
            guest.recover = recover_from_allocator
        if HOST == "wasmtime":
            patch.setattr(watchdog.Watch, "answer_poll", answer_poll)
        else:
            from pyodide.code import run_js

            # An exception in the import unwinds the module just as a trap does.
            run_js("""(polls) => {
                const now = performance.now.bind(performance);
                performance.now = () => {
                    if (!new Error().stack.includes("at poll ") || --polls > 0) return now();
                    delete performance.now;
                    throw new Error("trap");
                };
            }""")(polls)
        with pytest.raises(tv.TenvoyError):
            yield
    assert engine.has_trapped


def result(model, n):
    return model.predict([np.array(n, np.int64)])["y"]


@pytest.mark.parametrize("in_allocator", [False, True])
def test_traps_use_up_no_memory(in_allocator):
    model = tv.load(unruly("hoard"), memory_limit=20 << 20)
    for _ in range(3):
        with trapping(model, 50, in_allocator):
            result(model, 2**40)
        assert result(model, 5) == 5


@pytest.mark.parametrize("in_allocator", [False, True])
def test_a_pinned_sandbox_keeps_its_handles(in_allocator):
    model = tv.load(unruly("count"))
    pin = model._lanes.run(lambda lane: lane.pin(), Turn())
    tensor = model._engine.from_numpy(np.arange(1000.0))
    for _ in range(3):
        with trapping(model, 1, in_allocator):
            result(model, 2**62)
        assert result(model, 5) == 5
    kept = model._lanes.run(lambda lane: lane.engine.to_numpy(tensor), Turn(pin=pin))
    np.testing.assert_array_equal(kept, np.arange(1000.0))


def drawing(weight):
    text = """g (int64 n) => (float y, float[4] drawn) {
        drawn = RandomUniform <seed = 7.0, shape = [4]> ()
        start = Gather (w, n)
        trips = Mul (n, billion)
        y = Loop (trips, "", start) <body = step (int64 i, bool go, float x) => (bool on, float z) {
            on = Identity (go)
            z = Sin (x)
        }>
    }"""
    constants = {"w": np.full(300_000, weight, np.float32), "billion": np.array(10**9)}
    return parsed(text, constants=constants)


def test_a_trap_neither_rereads_the_file_nor_restarts_seeded_ops(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(drawing(1))
    trapped, spared, status = tv.load(path), tv.load(path), path.stat()
    path.write_bytes(drawing(2))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    for _ in range(3):
        np.testing.assert_equal(trapped.predict([0]), spared.predict([0]))
        with trapping(trapped):
            trapped.predict([1])
        np.testing.assert_equal(trapped.predict([0]), spared.predict([0]))
        path.unlink(missing_ok=True)


@pytest.mark.parametrize("in_allocator", [False, True])
def test_training_goes_on_as_if_there_had_been_no_trap(in_allocator):
    trapped, spared = models = [
        tv.load_train(DIGITS, loss="cross_entropy", optimizer="adam", seed=0) for _ in range(2)
    ]
    for model in models:
        model.learning_rate = 0.02
        model.setup_virtual_batch(2)
        for _ in range(3):
            model.run_step([IMAGES[:8]], LABELS[:8])
    first_sandbox = engine_of(trapped)
    with trapping(trapped, 1, in_allocator):
        trapped.run_step([np.tile(IMAGES, (10, 1))], np.tile(LABELS, 10))
    for model in models:
        for _ in range(3):
            model.run_step([IMAGES[8:16]], LABELS[8:16])
    assert engine_of(trapped) is not first_sandbox
    np.testing.assert_equal(trapped.get_weights(True), spared.get_weights(True))


@pytest.mark.hosts("wasmtime")
def test_a_long_write_of_weights_does_not_start_near_the_deadline(monkeypatch):
    engine = tv._hosts.open_engine("wasm", timeout=600)
    weights, ones = (engine.from_numpy(np.full(4_000_000, value)) for value in (0.0, 1.0))
    update = engine.op("update", {"copies": 1})
    watch, answer_poll = engine._guest._watch, watchdog.Watch.answer_poll

    def answer_with_little_time_left(_):
        # The write of 32 MB is allowed 32 ms.
        watch.timeout = 0.03 if watch.unstoppable[0] else math.inf
        answer_poll(watch)

    with monkeypatch.context() as patch, pytest.raises(tv.DeadlineError):  # noqa: PT012
        patch.setattr(watchdog.Watch, "answer_poll", answer_with_little_time_left)
        engine.apply(update, weights, ones, None)
    assert not engine.to_numpy(weights).any()
    watch.timeout = 600
    engine.apply(update, weights, ones, None)
    assert engine.to_numpy(weights).all()
