"""Conditions that need a process of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

pytestmark = pytest.mark.hosts("native")

NO_THREADS = """
import threading, tenvoy as tv
from tenvoy._hosts import guest, module, open_engine

# A small module, since without threads there is no cache either.
exports = "".join(
    f'(func (export "{name}") (param i32 i32 i32 i32) (result i32) (i32.const 64))'
    for name in (*guest.EXPORTS, "recover")
)
text = f'''(module (import "tenvoy" "memory" (memory 32 65536)) {exports}
    (global (export "__stack_pointer") (mut i32) (i32.const 0))
    (func (export "start") (param i32 i32 i32) (result i32) (i32.const 0)))'''
module.binary = lambda **_: module.Binary(text, 32)
# No system has room for such a stack. RUST_MIN_STACK does the same to wasmtime's threads.
threading.stack_size(1 << 50)
engine = open_engine("wasm")
try:
    engine.prepare("add", b"{}")
except tv.MemoryLimitError as error:
    print(error)
threading.stack_size(0)
print(engine.prepare("add", b"{}").number)
"""


def test_pyodide_with_both_heaps_above_2_gib():
    script = Path(__file__).with_name("high_addresses.py")
    command = [sys.executable, ROOT / "tests/support/in_pyodide.py", script]
    assert subprocess.check_output(command, text=True) == "right\n"


def test_wasm_raises_when_no_thread_can_be_made(monkeypatch):
    monkeypatch.setenv("RUST_MIN_STACK", str(1 << 50))
    monkeypatch.delenv("TENVOY_SIMD", raising=False)
    refusal, handle = subprocess.check_output([sys.executable, "-c", NO_THREADS]).splitlines()
    assert b"no room for the thread" in refusal
    assert handle == b"64"


EAGER_LIMITS = """
import os, pytest, tenvoy as tv

tv.set_eager_limits(memory_limit=512 << 20, threads=1, timeout=0.1)
with pytest.raises(tv.MemoryLimitError):
    tv.arange(200_000_000)
with pytest.raises(tv.DeadlineError):
    x = tv.ones((4000, 4000))
    x @ x
tv.set_eager_limits(memory_limit=512 << 20)
with pytest.raises(tv.InputError, match="before the first"):
    tv.set_eager_limits(memory_limit=1 << 30)
if os.environ["TENVOY_DEVICE"] == "wasm":
    tv.set_eager_limits(timeout=600)
    x = tv.ones((1000, 1000))
    assert (x @ x)[0, 0] == 1000
"""


@pytest.mark.parametrize("device", ["native", "wasm"])
def test_eager_tensors_take_limits(device, monkeypatch):
    monkeypatch.setenv("TENVOY_DEVICE", device)
    subprocess.run([sys.executable, "-c", EAGER_LIMITS], check=True)
