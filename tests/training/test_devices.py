import functools
import gc
import itertools
import os
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import tenvoy as tv
from tenvoy._hosts import devices as _devices
from training.oracles import parsed

X = np.ones((256, 256), np.float32)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="threads are inspected through /proc")


@functools.cache
def square():
    return parsed("square (float[n, m] x) => (float[n, m] y) { y = MatMul(x, x) }", {})


def test_targets_are_tried_in_order():
    devices = tv.devices()
    assert {device.type for device in devices} == {"cpu"}
    assert (devices[-1].id, devices[-1].name) == (1, "wasm")
    for target in ("wasm", 1, devices[-1], ["nnrt", "wasm", "native"]):
        assert tv.load(square(), target).device == "wasm"
    assert tv.load(square(), ["gpu", "cpu"]).device == tv.zeros(1).device
    with pytest.raises(tv.UnsupportedError, match="absent"):
        tv.load(square(), "gpu")
    with pytest.raises(tv.InputError, match="device"):
        tv.load(square(), ["wasm", "abacus"])


def test_wasm_refuses_what_needs_threads():
    options = {
        "affinity": "big_first",
        "cores": [0],
        "performance": "low",
        "priority": "low",
        "extensions": {"a": b""},
    }
    for option, value in options.items():
        with pytest.raises(tv.UnsupportedError, match=f"has no {option}"):
            tv.load(square(), "wasm", **{option: value})


def test_bad_options_are_refused():
    for option in ("affinity", "performance", "priority", "precision", "colour"):
        with pytest.raises(tv.InputError, match=option):
            tv.load(square(), **{option: "other"})


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_task(thread, file):
    try:
        return Path(f"/proc/self/task/{thread}/{file}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def threads_of(threads, **options):
    """A model that has run, and its threads. Other libraries start threads too, at any time."""
    before = set(os.listdir("/proc/self/task"))
    model = tv.load(square(), threads=threads, **options)
    assert model.predict([X])["y"][0, 0] == 256

    def workers():
        new = set(os.listdir("/proc/self/task")) - before
        return [int(thread) for thread in new if read_task(thread, "comm") == "tenvoy\n"]

    # A worker names itself when it first runs.
    wait_until(lambda: len(workers()) == threads - 1)
    return model, [model._engine._executor.submit(threading.get_native_id).result(), *workers()]


@on_linux
@pytest.mark.hosts("native")
def test_cores_pin_the_models_threads_and_no_others(monkeypatch):
    usable = os.sched_getaffinity(0)
    model, threads = threads_of(cores=[max(usable)], threads=2)
    assert [os.sched_getaffinity(thread) for thread in threads] == [{max(usable)}] * 2
    del model
    gc.collect()
    wait_until(lambda: not any(read_task(thread, "comm") for thread in threads))
    monkeypatch.setattr(_devices, "_core_speed", lambda core: core)
    for affinity, core in (("big_first", max(usable)), ("little_first", min(usable))):
        _model, threads = threads_of(affinity=affinity, threads=1)
        assert [os.sched_getaffinity(thread) for thread in threads] == [{core}]
    assert os.sched_getaffinity(0) == usable
    with pytest.raises(tv.InputError, match="cores"):
        tv.load(square(), cores=[10**6])


@on_linux
@pytest.mark.hosts("native")
def test_priority_is_that_of_the_models_threads():
    own = os.getpriority(os.PRIO_PROCESS, 0)
    _model, threads = threads_of(priority="low", threads=2)
    assert [os.getpriority(os.PRIO_PROCESS, thread) for thread in threads] == [
        min(own + 10, 19)
    ] * 2
    assert os.getpriority(os.PRIO_PROCESS, 0) == own
    try:
        _model, threads = threads_of(priority="high", threads=1)
    except tv.UnsupportedError as error:
        refusal = str(error)
    else:
        refusal = None
    assert "refuses" in refusal if refusal else os.getpriority(os.PRIO_PROCESS, threads[0]) < own


@on_linux
@pytest.mark.hosts("native")
def test_performance_sets_the_threads_and_how_long_they_stay_awake():
    cores = len(os.sched_getaffinity(0))
    for mode, count in (
        ("low", 1),
        ("medium", max(cores // 2, 1)),
        ("high", cores),
        ("extreme", cores),
    ):
        assert tv.load(square(), performance=mode)._engine.threads == count

    def is_awake(thread):
        return read_task(thread, "stat").rpartition(") ")[2].startswith("R")

    _sleepy, (_, sleeper) = threads_of(threads=2, extensions={"spin_microseconds": b"0"})
    wait_until(lambda: not is_awake(sleeper))
    model, (_, spinner) = threads_of(threads=2, extensions={"spin_microseconds": 10**6})

    def stays_awake():
        model.predict([X])
        time.sleep(0.1)
        return is_awake(spinner)

    wait_until(stays_awake)
    with pytest.raises(tv.UnsupportedError, match="turbo"):
        tv.load(square(), extensions={"turbo": b"1"})


def test_tensor_data_converts_between_all_formats():
    nchw = np.arange(2 * 3 * 4 * 5, dtype=np.int16).reshape(2, 3, 4, 5)
    nhwc = nchw.transpose(0, 2, 3, 1)
    arrays = {
        "NCHW": nchw,
        "KCHW": nchw,
        "NHWC": nhwc,
        "NHWC4": nhwc,
        "HWKC": nchw.transpose(2, 3, 0, 1),
        "HWCK": nchw.transpose(2, 3, 1, 0),
    }
    raw = {name: x.tobytes() for name, x in arrays.items()}
    raw["NHWC4"] = np.pad(nhwc, [(0, 0)] * 3 + [(0, 1)]).tobytes()
    for source, target in itertools.product(arrays, repeat=2):
        data = tv.TensorData("t", arrays[source].shape, tv.int16, source)
        data.set_data(raw[source])
        converted = data.to_format(target)
        assert (converted.get_data(), converted.shape) == (raw[target], arrays[target].shape)
        assert (converted.element_count, converted.byte_size) == (120, len(raw[target]))


def test_a_model_takes_raw_inputs_in_any_format():
    model = tv.load(
        parsed("same (float[1, 3, 2, 2] x) => (float[1, 3, 2, 2] y) { y = Neg(x) }", {})
    )
    (data,), x = model.get_inputs(), np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2)
    assert (data.name, data.dtype, data.format, data.byte_size) == ("x", tv.float32, "NCHW", 48)
    for bad in (b"short", x.astype(np.int32)):
        with pytest.raises(tv.InputError):
            data.set_data(bad)
    data.set_data(x)
    for given in (data, data.to_format("NHWC4")):
        np.testing.assert_array_equal(model.predict([given])["y"], -x)
