"""WebAssembly on several threads: the same results, the same limits, and one pool."""

import contextlib
import json
import os
import threading
import time

import numpy as np
import pytest

import tenvoy as tv
from support import HOST, ROOT
from tenvoy._hosts import module, open_engine

pytestmark = pytest.mark.hosts("wasmtime", "pyodide")

DIGITS = ROOT / "examples" / "digits.onnx"
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.random((400, 64), np.float32) * 16
SQUARE = RANDOM.standard_normal((300, 300), np.float32)
SEAT_STATE = 28


def product(engine, x=SQUARE):
    return engine.call(engine.op("matmul", {}), x, x)[0]


def last_seat(engine):
    """The address of the last helper's seat, below which are its thread-locals and stack."""
    guest = engine._guest
    control = guest._control if HOST == "wasmtime" else guest._glue.control
    return int.from_bytes(guest.read(control + SEAT_STATE, 4), "little")


def wait_for_a_helper(engine):
    """Only a helper that has run a task has written to its stack."""
    give_up = time.monotonic() + 20
    while True:
        product(engine)
        if np.any(engine._guest.read(last_seat(engine) - 8192, 7168)):
            return
        assert time.monotonic() < give_up


def test_the_default_and_its_reason():
    [description] = [device.description for device in tv.devices() if device.name == "wasm"]
    threads = open_engine("wasm").threads
    if HOST == "wasmtime":
        assert threads == 1
        assert "threads=n" in description
    else:
        from js import navigator

        assert threads == min(navigator.hardwareConcurrency, 16)
        assert threads == 1 or f"{threads} threads" in description


def test_a_helper_does_work():
    engine = open_engine("wasm", threads=2)
    wait_for_a_helper(engine)
    np.testing.assert_allclose(product(engine), SQUARE @ SQUARE, atol=1e-3)


@pytest.mark.parametrize("threads", [2, 16])
def test_results_do_not_depend_on_the_threads(threads):
    def results(threads):
        model = tv.load_train(
            DIGITS, loss="cross_entropy", optimizer="adam", seed=0, threads=threads
        )
        for _ in range(2):
            model.run_step([IMAGES], np.arange(400) % 10)
        engine = open_engine("wasm", threads=threads)
        eager = [engine.call(engine.op(name, {}), SQUARE) for name in ("exp", "sum", "sort")]
        scores = tv.load(DIGITS, threads=threads).predict([IMAGES])
        return model.get_weights(True), scores, eager, product(engine)

    np.testing.assert_equal(results(threads), results(1))


def test_a_rehearsal_finds_tasks_for_16_threads(monkeypatch):
    def rehearsal(engine, op, inputs, runs):
        (text,) = engine.call(engine.op("profile", {"rehearse": True}), op, *inputs)
        return json.loads(text.tobytes())

    monkeypatch.setattr("tenvoy._model.profile.profile_call", rehearsal)
    rows = tv.load(DIGITS, threads=16).profile([IMAGES])
    loops, tasks, seconds, seconds_on_threads = np.sum([row[-1] for row in rows], axis=0)
    assert loops > 0
    assert tasks >= 16
    assert seconds / 16.001 <= seconds_on_threads <= seconds


def test_the_limits_hold_and_the_next_call_works():
    engine = open_engine("wasm", threads=3, timeout=600, memory_limit=160 << 20)
    wait_for_a_helper(engine)
    expected = product(engine)
    with pytest.raises(tv.MemoryLimitError):
        engine.call(engine.op("matmul", {}), *(np.ones(s, "f4") for s in [(9000, 2), (2, 9000)]))
    engine._guest.set_timeout(0.02)
    with pytest.raises(tv.DeadlineError):
        product(engine, np.ones((3000, 3000), np.float32))
    engine._guest.set_timeout(600)
    np.testing.assert_array_equal(product(engine), expected)


def test_a_trap_in_a_helper_is_a_typed_error():
    engine = open_engine("wasm", threads=2)
    wait_for_a_helper(engine)
    expected, guest, seat = product(engine), engine._guest, last_seat(engine)
    thread_locals = bytes(guest.read(seat - 1024, 1024))
    # With these bytes for its thread-locals, a helper polls after its first task, which is a trap.
    give_up = time.monotonic() + 20
    with pytest.raises(tv.TenvoyError):  # noqa: PT012
        while time.monotonic() < give_up:
            guest.write(seat - 1024, b"\xff" * 1024)
            product(engine)
    assert engine.has_trapped
    guest.write(seat - 1024, thread_locals)
    for _ in range(5):
        np.testing.assert_array_equal(product(engine), expected)


@pytest.mark.hosts("wasmtime")
def test_many_models_share_threads_that_sleep():
    def helpers():
        return sum(thread.name == "tenvoy-helper" for thread in threading.enumerate())

    before = helpers()
    engines = [open_engine("wasm", threads=2) for _ in range(50)]
    for engine in engines:
        product(engine, SQUARE[:100, :100])
    assert 1 <= helpers() <= max(before, os.cpu_count())
    time.sleep(0.2)
    start = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - start < 0.1


@pytest.mark.hosts("wasmtime")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_helpers_of_its_own():
    engine = open_engine("wasm", threads=2)
    wait_for_a_helper(engine)
    expected = product(engine)
    if (child := os.fork()) == 0:
        status = 1
        with contextlib.suppress(BaseException):
            engine._guest.write(last_seat(engine) - 8192, bytes(7168))
            wait_for_a_helper(engine)
            status = int(not np.array_equal(product(engine), expected))
        os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.hosts("wasmtime")
def test_ctrl_c_stops_every_thread(ctrl_c_after):
    engine = open_engine("wasm", threads=2)
    expected, large = product(engine), np.ones((2000, 2000), np.float32)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        ctrl_c_after(0.1)
        while True:
            product(engine, large)
    np.testing.assert_array_equal(product(engine), expected)


@pytest.mark.hosts("wasmtime")
def test_the_plain_module_has_no_relaxed_instruction():
    import wasmtime

    config = wasmtime.Config()
    config.wasm_relaxed_simd = False
    engine = wasmtime.Engine(config)
    wasmtime.Module.validate(engine, module.binary(relaxed=False, shared=False).code)
    with pytest.raises(wasmtime.WasmtimeError, match="relaxed"):
        wasmtime.Module.validate(engine, module.binary(relaxed=True, shared=False).code)
