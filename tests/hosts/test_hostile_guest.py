"""What the wasmtime host guarantees even if a model took over the module."""

import contextlib
import struct
import threading
import time

import numpy as np
import pytest

import tenvoy as tv
from tenvoy._hosts import open_engine
from tenvoy._hosts.guest import EXPORTS

pytestmark = pytest.mark.hosts("wasmtime")

SPIN = "(loop (br 0)) (i32.const 0)"
SUCCEED = "(i32.const 0)"


@pytest.fixture
def engine_with(monkeypatch):
    """Opens an engine on a module whose exports all run `body`, and which replies with `words`."""

    from tenvoy._hosts import module, wasmtime_instance

    monkeypatch.setattr(wasmtime_instance, "_compiled", wasmtime_instance._compiled.__wrapped__)

    def open_with(body, words=(), reply_size=None, helper=SUCCEED, **limits):
        reply = struct.pack(f"<{len(words)}q", *words)
        memory = struct.pack("<4xII20x", 32, reply_size or len(reply)) + reply
        bodies = dict.fromkeys(EXPORTS, body)
        bodies |= {"release": SUCCEED, "request": "(i32.const 4096)"}
        bodies |= {"recover": "(i32.const -9)", "help": helper}
        exports = "".join(
            f'(func (export "{name}") (param i32 i32 i32 i32) (result i32) {code})'
            for name, code in bodies.items()
        )
        escaped = "".join(f"\\{byte:02x}" for byte in memory)
        text = f"""(module
            (import "tenvoy" "summon" (func $summon))
            (import "tenvoy" "memory" (memory 32 65536 {"shared" * ("threads" in limits)}))
            (global (export "__stack_pointer") (mut i32) (i32.const 0))
            (global (export "__tls_size") i32 (i32.const 0))
            (func (export "__wasm_init_tls") (param i32))
            (data (i32.const 0) "{escaped}")
            (func $endless (call $endless))
            (func (export "start") (param i32 i32 i32) (result i32) (i32.const 0))
            {exports})"""
        monkeypatch.setattr(module, "binary", lambda **_: module.Binary(text, 32))
        return open_engine("wasm", **limits)

    return open_with


def call(engine):
    from tenvoy._hosts.records import WasmHandle

    return engine.call(WasmHandle(1, engine._dead), np.zeros(1))


def test_a_guest_that_never_polls_is_stopped_each_time(engine_with):
    engine = engine_with(SPIN, timeout=0.1)

    def seconds():
        start = time.monotonic()
        with pytest.raises(tv.DeadlineError, match=r"0\.1 s"):
            call(engine)
        return time.monotonic() - start

    assert seconds() > 0.1
    assert any(seconds() < 1 for _ in range(20))


def test_one_hard_stop_does_not_stop_another_call(engine_with):
    seconds = {}

    def run(engine):
        start = time.monotonic()
        with pytest.raises(tv.DeadlineError):
            call(engine)
        seconds[engine.timeout] = time.monotonic() - start

    engines = [engine_with(SPIN, timeout=timeout) for timeout in (0.05, 0.7)]
    threads = [threading.Thread(target=run, args=[engine]) for engine in engines]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seconds[0.05] > 0.05
    assert seconds[0.7] > 0.7


def test_an_interrupt_during_a_hard_stop_is_not_lost(engine_with, ctrl_c_after):
    engine = engine_with(SPIN, timeout=0.3)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        ctrl_c_after(0.1)
        # It comes in the first call, unless the machine is busy.
        for _ in range(100):
            with contextlib.suppress(tv.DeadlineError):
                call(engine)
    with pytest.raises(tv.DeadlineError):
        call(engine)


@pytest.mark.parametrize(
    "body",
    [
        "(unreachable)",
        "(i32.load (i32.const -4))",
        "(call $endless) (i32.const 0)",
        # The status of a Ctrl-C, which would end a server.
        "(i32.const -8)",
    ],
)
def test_a_trap_is_a_typed_error(engine_with, body):
    with pytest.raises(tv.TenvoyError):
        call(engine_with(body))


@pytest.mark.parametrize("threads", [{}, {"threads": 2}])
def test_memory_cannot_grow_past_the_limit(engine_with, threads):
    grow = "(i64.store (i32.const 32) (i64.extend_i32_s (memory.grow (i32.const 33)))) " + SUCCEED
    refused = engine_with(grow, [0, 0, 0], memory_limit=64 << 16, **threads)
    # The reply's first word is what `memory.grow` gave: -1 reads as a sequence, 32 as no dtype.
    assert call(refused) == [[]]
    with pytest.raises(tv.ModelError):
        call(engine_with(grow, [0, 0, 0], memory_limit=65 << 16, **threads))


@pytest.mark.parametrize(
    "words",
    [
        [1, 2 << 20, 1, 4],
        [1, -8, 1, 1],
        [1, 0, 1, -1],
        [1, 0, 2, -1, -1],
        [1, 0, 3, 0, 2**62, 2**62],
        [1, 0, 1000],
        [1, 0, -3],
        [99, 0, 0],
        [-1, 2**40, 0],
        [-1, 1, 0] * 100,
        [1],
    ],
)
def test_a_false_reply_is_refused(engine_with, words):
    with pytest.raises(tv.ModelError):
        call(engine_with(SUCCEED, words))


def test_a_reply_outside_memory_is_refused(engine_with):
    with pytest.raises(tv.ModelError, match="outside"):
        call(engine_with(SUCCEED, reply_size=2**32 - 1))


def test_the_limit_covers_one_tensor_copied_out_many_times(engine_with):
    megabyte = [2, 0, 1, 1 << 20]
    assert len(call(engine_with(SUCCEED, megabyte * 3, memory_limit=4 << 20))) == 3
    with pytest.raises(tv.MemoryLimitError):
        call(engine_with(SUCCEED, megabyte * 5, memory_limit=4 << 20))


# Each helper counts for ever in a word of its own, and the caller summons to ever new seats.
COUNT = """(loop (drop (i32.atomic.rmw.add offset=64 (local.get 0) (i32.const 1))) (br 0))
    (i32.const 0)"""
SUMMON = """(local.set 1 (i32.const 8192))
    (loop (i32.store (i32.const 28) (local.get 1)) (call $summon)
        (br_if 0 (i32.ne (local.tee 1 (i32.add (local.get 1) (i32.const 128))) (i32.const 16384))))
    (loop (br_if 0 (i32.eqz (i32.atomic.load (i32.const 8256)))))"""


@pytest.mark.parametrize("ending", [SPIN, SUCCEED, "(unreachable)"])
def test_helpers_are_few_and_do_not_outlive_their_call(engine_with, ending):
    engine = engine_with(SUMMON + ending, helper=COUNT, timeout=0.5, threads=3)

    def counts():
        return np.frombuffer(engine._guest.read(8192, 8192), np.uint32)[16::32]

    with contextlib.suppress(tv.TenvoyError):
        call(engine)
    assert 1 <= np.count_nonzero(counts()) <= 2
    give_up = time.monotonic() + 60
    while engine._guest._watch.helpers:
        assert time.monotonic() < give_up
        time.sleep(0.01)
    before = counts()
    time.sleep(0.05)
    np.testing.assert_array_equal(counts(), before)
