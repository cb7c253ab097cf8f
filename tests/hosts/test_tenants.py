"""Calls take turns, can be stopped, and are counted; and no model waits for another."""

import asyncio
import contextlib
import os
import random
import signal
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenvoy as tv
from support.onnx_text import parsed
from support.unruly_models import unruly

FOREVER = {"n": np.array(2**62)}
FIVE = {"n": np.array(5)}
with_threads = pytest.mark.hosts("native", "wasmtime")


def run(coroutine):
    if sys.platform != "emscripten":
        return asyncio.run(coroutine)
    # Pyodide's own loop cannot run inside a test, which is a synchronous call from JavaScript.
    own, loop = asyncio._get_running_loop(), asyncio.BaseEventLoop()
    loop._selector = types.SimpleNamespace(select=lambda _: [])
    loop._process_events = loop._write_to_self = lambda *_: None
    asyncio._set_running_loop(None)
    try:
        return loop.run_until_complete(coroutine)
    finally:
        asyncio._set_running_loop(own)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def running(model):
    return sum(lane.turn is not None for lane in model._lanes._lanes)


@contextlib.contextmanager
def kept_busy(model, calls=1):
    """Has calls loop until the block ends, which closes the model."""
    with ThreadPoolExecutor(calls) as pool, model:
        looping = [pool.submit(model.predict, FOREVER) for _ in range(calls)]
        wait_until(lambda: running(model) + model.stats().waiting == calls)
        yield
    assert all("closed" in str(call.exception()) for call in looping)


def test_a_calls_timeout_replaces_the_models():
    model = tv.load(unruly("count"), timeout=600)
    with pytest.raises(tv.DeadlineError, match=r"0\.05 s"):
        model.predict(FOREVER, timeout=0.05)
    assert model.predict({"n": 200_000})["y"] == 200_000
    for timeout in (0, -1, float("nan"), "1", True):
        with pytest.raises(tv.InputError, match="timeout"):
            model.predict(FIVE, timeout=timeout)
    assert model.predict(FIVE, timeout=float("inf"))["y"] == 5


@with_threads
def test_a_calls_timeout_counts_its_wait():
    with kept_busy(model := tv.load(unruly("count"), concurrency=1)):
        with pytest.raises(tv.DeadlineError):
            model.predict(FIVE, timeout=0.05)
        with pytest.raises(tv.DeadlineError):
            run(model.predict_async(FIVE, timeout=0.05))
        assert model.stats()[2:4] == (2, 2)
        assert model.stats().waiting == 0


@with_threads
def test_a_long_queue_holds_up_no_other_model_and_cancelling_empties_it():
    looping, other = tv.load(unruly("count"), concurrency=1), tv.load(unruly("count"))

    async def main():
        calls = [asyncio.create_task(looping.predict_async(FOREVER)) for _ in range(40)]
        assert (await other.predict_async(FIVE))["y"] == 5
        assert looping.stats().waiting == 39
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        assert looping.stats().waiting == 0
        return await looping.predict_async(FIVE, timeout=30)

    assert run(main())["y"] == 5
    assert looping.stats()[2:4] == (41, 40)


def test_a_cancelled_call_that_is_waiting_never_runs():
    model = tv.load(unruly("count"), concurrency=1)

    async def main():
        calls = [asyncio.ensure_future(model.predict_async(feeds)) for feeds in (FIVE, FOREVER)]
        await asyncio.sleep(0)
        calls[1].cancel()
        return await calls[0], await model.predict_async(FIVE, outputs=["y"], timeout=30)

    assert run(main()) == ({"y": 5}, {"y": 5})


@with_threads
def test_terminate_stops_running_and_waiting_runs():
    session = tv.ort.InferenceSession(unruly("count"), concurrency=1)
    options = tv.ort.RunOptions()
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(session.run, None, FOREVER, options) for _ in range(3)]
        wait_until(lambda: session.model.stats().waiting == 2)
        options.terminate = True
    assert all("terminate" in str(each.exception()) for each in runs)
    options.terminate = False
    assert session.run(None, FIVE, options) == [5]


@with_threads
def test_as_many_calls_run_at_once_as_concurrency_says():
    with kept_busy(model := tv.load(unruly("count"), concurrency=3), calls=5):
        wait_until(lambda: running(model) == 3)
        assert model.stats().waiting == 2
    for concurrency in (0, 1.5, "2", 10**6):
        with pytest.raises(tv.InputError, match="concurrency"):
            tv.load(unruly("count"), concurrency=concurrency)


@with_threads
def test_each_of_several_calls_has_the_whole_memory_limit():
    model = tv.load(unruly("hoard"), memory_limit=20 << 20, concurrency=4)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: model.predict([n])["y"], range(50_000, 50_016))
        assert list(results) == list(range(50_000, 50_016))


@with_threads
def test_random_timeouts_and_cancellations_mix_up_no_answers():
    model, rng = tv.load(unruly("count"), concurrency=2), random.Random(0)

    async def call(n, timeout, patience):
        with contextlib.suppress(TimeoutError):
            outputs = await asyncio.wait_for(model.predict_async([n], timeout=timeout), patience)
            return outputs["y"] == n
        return timeout is not None or patience is not None

    async def main():
        limits = [None, None, 0.001, 0.01, 0.05]
        cases = [(rng.randrange(20_000), *rng.choices(limits, k=2)) for _ in range(150)]
        return await asyncio.gather(*(call(*case) for case in cases))

    assert all(run(main()))
    wait_until(lambda: model.stats().calls == 150)
    assert model.predict(FIVE)["y"] == 5


@with_threads
def test_ctrl_c_between_any_two_steps_leaves_the_model_free():
    model = tv.load(unruly("count"), concurrency=1)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(100):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 1e-4)
                for _ in range(10_000):
                    model.predict(FIVE)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            assert model.predict(FIVE, timeout=30)["y"] == 5
    finally:
        signal.signal(signal.SIGVTALRM, previous)


@with_threads
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_waits_for_no_models_call_and_the_child_can_use_that_model():
    with kept_busy(model := tv.load(unruly("count"), concurrency=1), calls=2):
        if (child := os.fork()) == 0:
            try:
                os._exit(int(model.predict(FIVE, timeout=60)["y"]))
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5
        assert running(model) == 1


@pytest.mark.hosts("wasmtime")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_that_waits_for_one_engine_lets_the_others_work():
    busy, *others = (tv._hosts.open_engine("wasm") for _ in range(9))
    forking = threading.Thread(target=lambda: os.waitpid(os.fork() or os._exit(0), 0))
    with busy._lock:
        forking.start()
        for engine in others * 3:
            time.sleep(0.005)
            assert engine.to_numpy(engine.from_numpy(np.ones(1))) == 1
        assert tv.load(unruly("count")).predict(FIVE)["y"] == 5
        assert forking.is_alive()
    forking.join()


def test_stats_count_calls_failures_time_and_memory():
    weights = np.ones((1000, 1000), np.float32)
    text = "g (float[n, 1000] x) => (float[n, 1000] y) { y = MatMul (x, w) }"
    model = tv.load(parsed(text, constants={"w": weights}))
    assert model.stats()[2:] == (0, 0, 0, 0)
    assert weights.nbytes <= model.stats().memory < 4 * weights.nbytes
    kept = model.predict([np.ones((3000, 1000), np.float32)])
    with pytest.raises(tv.InputError):
        model.predict([[1.0]])
    stats = model.stats()
    assert (stats.calls, stats.failures, stats.waiting) == (2, 1, 0)
    assert stats.busy_seconds > 0
    assert stats.peak_memory >= max(stats.memory, weights.nbytes + kept["y"].nbytes)
    if model.device == "native":
        assert stats.memory < 2 * weights.nbytes


def test_a_closed_model_holds_nothing_and_says_so():
    with tv.load(unruly("range")) as model:
        outputs = model.predict([10**6])
    assert outputs["y"] == 10**6
    assert model.stats().memory == 0
    assert model.stats().peak_memory >= 8 * 10**6
    model.close()
    for use in (lambda: model.predict(FIVE), lambda: run(model.predict_async(FIVE)), model._files):
        with pytest.raises(tv.InputError, match="closed"):
            use()


def test_a_session_takes_the_options_of_load():
    session = tv.ort.InferenceSession(unruly("count"), device="wasm", timeout=1)
    assert session.model.device == "wasm"
    with pytest.raises(tv.DeadlineError):
        session.run(None, FOREVER)
    with pytest.raises(tv.UnsupportedError, match="allowed_ops"):
        tv.ort.InferenceSession(unruly("count"), allowed_ops=["Add"])
