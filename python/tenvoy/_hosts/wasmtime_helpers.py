"""Lends threads to the sandboxes that wasmtime runs with `threads=n`.

A sandbox's `Crew` has n - 1 seats, each with an instance of its own on the shared memory. When the
module summons a helper to a seat, a thread of the process's one pool runs that instance until the
work runs out. rust/runtime/src/pool/hosted.rs is the module's side of this.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import wasmtime
from wasmtime import _ffi as ffi

from .wasmtime_instance import (
    ARGUMENTS,
    NO_FINALIZER,
    Compiled,
    Import,
    SharedMemory,
    Store,
    call_unchecked,
    discard,
    instantiate,
)
from .watchdog import Watch

# The values of the word with which a seat begins.
_ASLEEP, _TRAPPED = 0, 2
_IDLE_SECONDS = 10.0
# Only the caller's thread may use the module's imports, so for a helper each is a trap.
_REFUSED = Import(
    lambda _: ctypes.addressof(ffi.wasmtime_trap_new(ctypes.create_string_buffer(1), 0).contents)
)
_EpochCallback: Any = ffi.dll.wasmtime_store_epoch_deadline_callback.argtypes[1]


class _Pool:
    """Threads that sleep until there is a job, and end after a long sleep."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        # The sleeping threads, less the jobs that wait for one.
        self._spare = 0

    def submit(self, job: Callable[[], None], wanted: int) -> None:
        """There is a thread for each core at most, unless one sandbox has `wanted` more."""
        with self._lock:
            self._spare -= 1
            self._jobs.put(job)
            if self._spare < 0 and self._threads < max(wanted, os.cpu_count() or 1):
                # A call that gets no helper does all the work itself.
                with contextlib.suppress(RuntimeError):
                    threading.Thread(target=self._serve, name="tenvoy-helper", daemon=True).start()
                    self._threads += 1
                    self._spare += 1

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                with self._lock:
                    if self._spare > 0:
                        self._threads -= 1
                        self._spare -= 1
                        return
            else:
                with self._lock:
                    self._spare += 1


class _Leash:
    """Traps a helper, within one tick of the epoch, unless its sandbox has a call in progress.

    The deadline traps the call's own thread, so in this way it holds on every helper too.
    """

    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.is_pulled = False

    def allows(self) -> bool:
        return bool(self.watch.started) and not self.is_pulled

    def on_tick(self, _store: Any, _data: Any, ticks: Any, _kind: Any) -> int:
        ticks[0] = 1
        if self.allows():
            return 0
        error = ffi.wasmtime_error_new(ctypes.create_string_buffer(b"the call has ended"))
        return ctypes.addressof(error.contents)


class _Seat:
    def __init__(self, address: int, state: memoryview) -> None:
        self.address = address
        self.state = state
        self.lock = threading.Lock()
        self.is_summoned = False
        self.store: Store | None = None
        self.exports: Any = None
        self.stack_top = 0


class Crew:
    def __init__(self, code: Compiled, memory: SharedMemory, watch: Watch, helpers: int) -> None:
        self._code, self._memory, self._helpers = code, memory, helpers
        self._leash = _Leash(watch)
        self._on_tick = _EpochCallback(self._leash.on_tick)
        self._seats: dict[int, _Seat] = {}
        _crews.add(self)

    def summon(self, address: int) -> None:
        """The module names the seat, so it may be false, one too many, or summoned endlessly."""
        seat = self._seats.get(address)
        if seat is None:
            if len(self._seats) == self._helpers or address > self._memory.data_len() - 4:
                return
            base = ctypes.addressof(self._memory.data_ptr().contents)
            state = memoryview((ctypes.c_uint8 * 4).from_address(base + address))
            seat = self._seats[address] = _Seat(address, state.cast("B").cast("I"))
        if not seat.is_summoned:
            seat.is_summoned = True
            _pool.submit(lambda: self._help(seat), self._helpers)

    def _help(self, seat: _Seat) -> None:
        helpers = self._leash.watch.helpers
        with seat.lock:
            seat.is_summoned = False
            if seat.address not in self._seats:
                return
            # The watchdog keeps ticking while this set has a member.
            helpers.add(seat)
            try:
                if not self._leash.allows():
                    seat.state[0] = _ASLEEP
                elif not self._run(seat):
                    seat.state[0] = _TRAPPED
            finally:
                helpers.discard(seat)

    def _run(self, seat: _Seat) -> bool:
        """Whether the helper left by itself."""
        if seat.store is None:
            try:
                self._set_up(seat)
            except (wasmtime.WasmtimeError, wasmtime.Trap):
                return False
        assert seat.store is not None
        seat.store.set_epoch_deadline(1)
        arguments = ctypes.create_string_buffer(ARGUMENTS.pack(seat.address, 0, 0, 0))
        trap = ctypes.POINTER(ffi.wasm_trap_t)()
        function = ctypes.byref(seat.exports["help"]._func)
        error = call_unchecked(
            seat.store._context(), function, arguments, ctypes.c_size_t(4), ctypes.byref(trap)
        )
        if not (error or trap):
            return True
        discard(error, trap)
        seat.exports["__stack_pointer"].set_value(seat.store, seat.stack_top)
        return False

    def _set_up(self, seat: _Seat) -> None:
        """A helper's thread-locals lie just below its seat, and its stack below them."""
        store = Store(self._code.engine)
        ffi.wasmtime_store_epoch_deadline_callback(store.ptr(), self._on_tick, None, NO_FINALIZER)
        store.set_epoch_deadline(1)
        exports = instantiate(store, self._code, self._memory, [_REFUSED] * 3)
        seat.stack_top = ctypes.c_int32(
            seat.address - exports["__tls_size"].value(store) & -128
        ).value
        exports["__stack_pointer"].set_value(store, seat.stack_top)
        exports["__wasm_init_tls"](store, seat.stack_top)
        seat.store, seat.exports = store, exports

    @contextlib.contextmanager
    def kept_out(self) -> Iterator[None]:
        """Stops the helpers that are in the module, and lets none in meanwhile."""
        self._leash.is_pulled = True
        try:
            with contextlib.ExitStack() as held:
                for seat in list(self._seats.values()):
                    held.enter_context(seat.lock)
                yield
        finally:
            self._leash.is_pulled = False

    def close(self) -> None:
        with self.kept_out():
            while self._seats:
                if store := self._seats.popitem()[1].store:
                    store.close()
        self._memory.close()

    def forget_threads(self) -> None:
        """In a forked child, a store may be in use by a thread that is no longer there."""
        for seat in self._seats.values():
            seat.state[0] = _ASLEEP
        _orphans.extend(seat.store for seat in self._seats.values() if seat.lock.locked())
        self._seats = {}
        self._leash.watch.helpers.clear()


_pool = _Pool()
_crews: weakref.WeakSet[Crew] = weakref.WeakSet()
_orphans: list[Store | None] = []


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()
    for crew in _crews:
        crew.forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
