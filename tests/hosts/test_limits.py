"""Deadlines, memory limits and Ctrl-C stop a call, and the same model then works again."""

import math
import threading
import time

import numpy as np
import pytest

import tenvoy as tv
from support import HOST
from support.unruly_models import unruly

FOREVER = 2**62
# Far above what benchmarks/overhead.py measures, since other work may share the machine.
PROMPTLY = 3.0


def result(model, n):
    return model.predict({"n": np.array(n, np.int64)})["y"]


@pytest.mark.parametrize(("name", "n"), [("count", FOREVER), ("product", 7000)])
def test_a_deadline_stops_a_loop_and_a_single_long_op(name, n):
    model = tv.load(unruly(name), timeout=0.25, threads=1)
    for _ in range(2):
        start = time.monotonic()
        with pytest.raises(tv.DeadlineError):
            result(model, n)
        assert 0.25 <= time.monotonic() - start < PROMPTLY
        assert result(model, 5) == 5


def test_each_call_has_its_own_deadline():
    model = tv.load(unruly("count"), timeout=0.5)
    end = time.monotonic() + 0.9
    while time.monotonic() < end:
        assert result(model, 30_000) == 30_000


@pytest.mark.parametrize(
    ("name", "n"), [("range", 10**7), ("range", 2**40), ("product", 3000), ("crumbs", FOREVER)]
)
def test_running_out_of_memory_loses_none(name, n):
    model = tv.load(unruly(name), memory_limit=8 << 20, timeout=20)
    for _ in range(5):
        with pytest.raises(tv.MemoryLimitError):
            result(model, n)
        assert result(model, 500) == 500


def test_the_memory_limit_covers_outputs_but_not_those_already_given():
    model = tv.load(unruly("echoes"), memory_limit=16 << 20)
    with pytest.raises(tv.MemoryLimitError):
        result(model, 100)
    kept = [result(model, 4) for _ in range(10)]
    assert all(item[-1] == 131071 for items in kept for item in items)


@pytest.mark.hosts("wasmtime", "pyodide")
def test_the_sandbox_has_limits_by_default():
    model = tv.load(unruly("range"))
    assert model._engine.timeout == 60
    with pytest.raises(tv.MemoryLimitError):
        result(model, 2**28)


@pytest.mark.hosts("wasmtime", "pyodide")
def test_an_input_past_the_limit_is_refused_before_it_is_copied():
    engine = tv._hosts.open_engine("wasm", memory_limit=8 << 20)
    with pytest.raises(tv.MemoryLimitError):
        engine.from_numpy(np.broadcast_to(np.float32(0), (20_000, 20_000)))


@pytest.mark.hosts("native", "wasmtime")
def test_ctrl_c_stops_a_call(ctrl_c_after):
    # Without a deadline, so that this also runs the module that has no epoch checks.
    model = tv.load(unruly("count"), timeout=math.inf)
    ctrl_c_after(0.2)
    with pytest.raises(KeyboardInterrupt):
        result(model, 10**8)
    assert result(model, 5) == 5


@pytest.mark.hosts("pyodide")
def test_a_notebooks_stop_button_stops_a_call():
    import pyodide_js
    from pyodide.code import run_js

    model = tv.load(unruly("count"))
    # An interrupt buffer that reads as SIGINT once, as if another thread had written it.
    button = run_js("""(() => {
        let due = performance.now() + 200;
        return {
            get 0() {
                if (performance.now() < due) return 0;
                due = Infinity;
                return 2;
            },
            set 0(_) {},
        };
    })()""")
    pyodide_js.setInterruptBuffer(button)
    try:
        with pytest.raises(KeyboardInterrupt):
            result(model, FOREVER)
    finally:
        pyodide_js.setInterruptBuffer(None)
    assert result(model, 5) == 5


@pytest.mark.hosts("wasmtime", "pyodide")
def test_a_model_and_its_tensors_outlive_a_trap(monkeypatch):
    model = tv.load(unruly("count"), timeout=0.25 if HOST == "wasmtime" else None)
    engine = model._engine
    weights = engine.from_numpy(np.arange(1000.0))
    for _ in range(3):
        with monkeypatch.context() as patch, pytest.raises(tv.TenvoyError):  # noqa: PT012
            make_next_call_trap(patch)
            result(model, FOREVER)
        assert result(model, 5) == 5
    np.testing.assert_array_equal(engine.to_numpy(weights), np.arange(1000.0))


def make_next_call_trap(patch):
    if HOST == "wasmtime":
        # The module never hears of its deadline, which leaves the hard stop.
        patch.setattr("tenvoy._hosts.watchdog.Watch._answer_poll", lambda _: None)
    else:
        from pyodide.code import run_js

        # An exception in the import unwinds the module just as a trap does.
        run_js("performance.now = () => { delete performance.now; throw new Error('trap'); }")


@pytest.mark.hosts("native", "wasmtime")
def test_one_models_deadline_does_not_stop_another():
    patient, hasty = (tv.load(unruly("count"), timeout=timeout) for timeout in (1.0, 0.25))
    lasted = []

    def wait_out():
        start = time.monotonic()
        with pytest.raises(tv.DeadlineError):
            result(patient, FOREVER)
        lasted.append(time.monotonic() - start)

    thread = threading.Thread(target=wait_out)
    thread.start()
    while thread.is_alive():
        with pytest.raises(tv.DeadlineError):
            result(hasty, FOREVER)
    assert lasted[0] >= 1.0
