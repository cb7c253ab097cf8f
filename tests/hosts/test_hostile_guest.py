"""What the wasmtime host guarantees even if a model took over the module."""

import contextlib
import struct
import threading
import time

import numpy as np
import pytest

import tenvoy as tv
from tenvoy._hosts import open_engine

pytestmark = pytest.mark.hosts("wasmtime")

SPIN = "(loop (br 0)) (i32.const 0)"
SUCCEED = "(i32.const 0)"


@pytest.fixture
def engine_with(tmp_path, monkeypatch):
    """Opens an engine on a module whose exports all run `body`, and which replies with `words`."""

    def open_with(body, words=(), reply_size=None, **limits):
        reply = struct.pack(f"<{len(words)}q", *words)
        memory = struct.pack("<4xII20x", 32, reply_size or len(reply)) + reply
        bodies = dict.fromkeys(["prepare", "apply", "apply_many", "call", "contents"], body)
        bodies |= {"apply_few": body, "describe": body}
        bodies |= {"release": SUCCEED, "request": "(i32.const 4096)"}
        bodies["recover"] = "(i32.const -9)"
        exports = "".join(
            f'(func (export "{name}") (param i32 i32 i32 i32) (result i32) {code})'
            for name, code in bodies.items()
        )
        escaped = "".join(f"\\{byte:02x}" for byte in memory)
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.wat"
        path.write_text(f"""(module
            (import "tenvoy" "poll" (func (param i32)))
            (memory (export "memory") 32)
            (global (export "__stack_pointer") (mut i32) (i32.const 0))
            (data (i32.const 0) "{escaped}")
            (func $endless (call $endless))
            (func (export "start") (param i32 i32) (result i32) (i32.const 0))
            {exports})""")
        monkeypatch.setattr("tenvoy._hosts.wasmtime.module_paths", lambda: [path])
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


def test_memory_cannot_grow_past_the_limit(engine_with):
    grow = "(i64.store (i32.const 32) (i64.extend_i32_s (memory.grow (i32.const 33)))) " + SUCCEED
    refused = engine_with(grow, [0, 0, 0], memory_limit=64 << 16)
    # The reply's first word is what `memory.grow` gave: -1 reads as a sequence, 32 as no dtype.
    assert call(refused) == [[]]
    with pytest.raises(tv.ModelError):
        call(engine_with(grow, [0, 0, 0], memory_limit=65 << 16))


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
