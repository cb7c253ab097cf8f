"""After a trap the same model works again, with its weights and all its memory."""

import contextlib
import math
import shutil

import numpy as np
import pytest

import tenvoy as tv
from support import HOST, ROOT
from support.unruly_models import unruly
from tenvoy._hosts import watchdog

pytestmark = pytest.mark.hosts("wasmtime", "pyodide")

DIGITS = ROOT / "examples" / "digits.onnx"
IMAGES = np.random.default_rng(0).random((600, 64), np.float32) * 16
LABELS = np.arange(600) % 10


@pytest.fixture(autouse=True)
def always_polling(monkeypatch):
    """Else a call under wasmtime polls only when the watchdog's thread gets round to asking."""
    monkeypatch.setattr(watchdog, "QUIET", watchdog.ASK)


@contextlib.contextmanager
def trapping(model, polls=1, in_allocator=False):
    """Expects a call, which traps once it has polled so often."""
    guest, left = model._engine._guest, iter(range(polls - 1))
    recover = guest.recover

    def recover_from_allocator():
        control = guest._control if HOST == "wasmtime" else guest._glue.control
        guest.write(control + 12, b"\1")
        return recover()

    def answer_poll(watch):
        watch.signal[0] = watchdog.HALT if next(left, None) is None else watchdog.ASK

    with pytest.MonkeyPatch.context() as patch:
        if in_allocator:
            patch.setattr(guest, "recover", recover_from_allocator)
        if HOST == "wasmtime":
            patch.setattr(watchdog.Watch, "_answer_poll", answer_poll)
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
    assert model._engine.has_trapped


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
def test_a_model_whose_file_has_gone_stays_in_its_sandbox(tmp_path, in_allocator):
    (tmp_path / "count.onnx").write_bytes(unruly("count"))
    model = tv.load(tmp_path / "count.onnx")
    tensor = model._engine.from_numpy(np.arange(1000.0))
    shutil.rmtree(tmp_path)
    for _ in range(3):
        with trapping(model, 1, in_allocator):
            result(model, 2**62)
        assert result(model, 5) == 5
    np.testing.assert_array_equal(model._engine.to_numpy(tensor), np.arange(1000.0))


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
    first_sandbox = trapped._engine
    with trapping(trapped, 1, in_allocator):
        trapped.run_step([np.tile(IMAGES, (10, 1))], np.tile(LABELS, 10))
    for model in models:
        for _ in range(3):
            model.run_step([IMAGES[8:16]], LABELS[8:16])
    assert trapped._engine is not first_sandbox
    np.testing.assert_equal(trapped.get_weights(True), spared.get_weights(True))


@pytest.mark.hosts("wasmtime")
def test_a_long_write_of_weights_does_not_start_near_the_deadline(monkeypatch):
    engine = tv._hosts.open_engine("wasm", timeout=600)
    weights, ones = (engine.from_numpy(np.full(4_000_000, value)) for value in (0.0, 1.0))
    update = engine.op("update", {"copies": 1})
    watch, answer_poll = engine._guest._watch, watchdog.Watch._answer_poll

    def answer_with_little_time_left(_):
        # The write of 32 MB is allowed 32 ms.
        watch.timeout = 0.03 if watch.unstoppable[0] else math.inf
        answer_poll(watch)

    with monkeypatch.context() as patch, pytest.raises(tv.DeadlineError):  # noqa: PT012
        patch.setattr(watchdog.Watch, "_answer_poll", answer_with_little_time_left)
        engine.apply(update, weights, ones, None)
    assert not engine.to_numpy(weights).any()
    watch.timeout = 600
    engine.apply(update, weights, ones, None)
    assert engine.to_numpy(weights).all()
