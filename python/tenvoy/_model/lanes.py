"""Gives each call of a model a lane, in the order in which they came.

A model has a queue and threads of its own, so calls that wait for it cost other models nothing.
Lanes are added while calls wait, and dropped after a trap or when the model is idle. On `native`
they share one `Program`; each sandbox has to load its own.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .._hosts import Engine, forking, idle
from .._hosts.errors import DeadlineError, InputError, TenvoyError
from .lane import Lane, Turn
from .program import Program

if TYPE_CHECKING:
    import asyncio

__all__ = ["Lane", "Lanes", "ModelStats", "Turn"]

Result = TypeVar("Result")

_HAS_THREADS = sys.platform != "emscripten"
# A model that loaded in time once gets longer to load again, since the machine may be busier now.
_TIMEOUTS_PER_RELOAD = 10
# A sandbox that cannot shrink is replaced once it has grown this much beyond twice its first size.
_TOLERATED_GROWTH = 16 << 20
# What a lane holds during a call that only `close` can stop.
_PLAIN = Turn()
_PLAIN.is_over = True


class ModelStats(NamedTuple):
    """What `Model.stats` gives."""

    #: The bytes that the model holds now, with its states and its running calls.
    memory: int
    #: The most bytes that it has held.
    peak_memory: int
    #: The calls that have ended, in whatever way.
    calls: int
    #: Those of them that raised, or were cancelled.
    failures: int
    #: The time that they ran for, without their waits.
    busy_seconds: float
    #: The calls that are waiting for their turn.
    waiting: int


class Lanes:
    def __init__(
        self,
        open_engine: Callable[..., Engine],
        load: Callable[[Engine], Program],
        concurrency: int | None,
    ) -> None:
        self._open_engine, self._load = open_engine, load
        engine = open_engine()
        try:
            self._lanes = [Lane(engine, load(engine))]
        except BaseException:
            # The traceback refers to the engine, and may be kept for long.
            engine.close()
            raise
        #: The oldest engine, which may be a closed one. It tells the device and the limits.
        self.engine = engine
        self._shares_program = engine.device == "native"
        if not self._shares_program:
            engine.return_memory()
        # A caller that brings its own thread then never waits. Others get as many as asyncio gives.
        self._is_elastic = concurrency is None and engine.runs_calls_at_once
        self._most = concurrency or ((os.cpu_count() or 1) + 4 if self._is_elastic else 1)
        self.is_closed = False
        self._calls = self._failures = self._peak_memory = self._runs = 0
        self._busy_seconds = 0.0
        self._yielding: asyncio.Lock | None = None
        self._forget_threads()
        _all.add(self)

    def _forget_threads(self) -> None:
        """Also for a forked child, in which no call is running or waiting."""
        # Reentrant, since a signal handler may close the model.
        self._lock = threading.RLock()
        self._waiting: OrderedDict[Turn, None] = OrderedDict()
        self._waiting_to_yield = 0
        self._is_loading = self._has_failed_to_load = False
        self._is_watched = _HAS_THREADS
        for lane in list(self._lanes):
            lane.turn = lane.worker = None
            lane.engine.resume()
            self._retire_if_spent(lane)

    def first(self) -> Program:
        return self._lanes[0].program

    def run(self, job: Callable[..., Result], turn: Turn, *arguments: Any) -> Result:
        """Gives `job(lane, *arguments)`, once `turn` has a lane."""
        # Ctrl-C can land between any two steps, so `_finish` works from any state, and twice.
        try:
            if turn.wake is None:
                self._claim(turn)
            lane = turn.lane
            if lane is None or turn.error:
                raise turn.error or _late(turn)
            if turn.deadline:
                if turn.time_left() == 0:
                    raise _late(turn)
                lane.engine.set_deadline(turn.deadline)
            if lane.program.is_seeded:
                result = self._run_numbered(job, lane, arguments)
            else:
                result = job(lane, *arguments)
            self._finish(turn, 0)
        except BaseException as error:
            self._finish(turn, 1)
            if turn.error and isinstance(error, TenvoyError):
                raise turn.error from None
            if turn.deadline and isinstance(error, DeadlineError):
                raise _late(turn) from None
            raise
        return result

    def run_plain(self, job: Callable[[Lane, Any], Result], argument: Any) -> Result:
        """As `run` with a default `Turn`, which would cost a small model more than its own work."""
        held, started = None, 0.0
        try:
            with self._lock:
                for lane in self._lanes:
                    if lane.turn is None and not (self._waiting or lane.program.is_seeded):
                        held, lane.turn = lane, _PLAIN
                        break
            if held:
                started = perf_counter()
                result = job(held, argument)
                self._busy_seconds += perf_counter() - started
                self._calls += 1
                held = lane.turn = None
                # Whoever changes these does so before looking at the lane, so none is missed.
                if self._waiting or self.is_closed or not self._is_watched:
                    self._move_on(lane)
                return result
        except BaseException as error:
            if held:
                turn = Turn()
                turn.started = started or perf_counter()
                turn.lane, held.turn = held, turn
                self._finish(turn, 1)
            self._move_on(None)
            if self.is_closed and isinstance(error, TenvoyError):
                raise _closed() from None
            raise
        return self.run(job, Turn(), argument)

    def _run_numbered(self, job: Callable[..., Result], lane: Lane, arguments: Any) -> Result:
        """Seeded random ops go by the run's number, so their series is the same on any lane."""
        with self._lock:
            number, self._runs = self._runs, self._runs + 1
        try:
            lane.engine.apply(lane.engine.prepare("begin_run", b'{"number": %d}' % number))
            return job(lane, *arguments)
        except BaseException:
            with self._lock:
                self._runs -= self._runs == number + 1
            raise

    def _claim(self, turn: Turn) -> None:
        """Returns once the turn has a lane or an error, or its time is up."""
        with self._lock:
            if not self._waiting:
                for lane in self._lanes:
                    if lane.turn is None and (turn.pin is None or lane.suits(turn)):
                        turn.started = perf_counter()
                        turn.lane, lane.turn = lane, turn
                        return
            woken = threading.Lock()
            woken.acquire()
            turn.wake = woken.release
            if self._is_elastic and not (self.is_closed or turn.error):
                self._grant(self._add_sibling(), turn)
            else:
                self._enqueue(turn)
            if not _HAS_THREADS and turn in self._waiting:
                raise InputError("the model is already running a call, which this one interrupted")
        left = turn.time_left()
        woken.acquire(timeout=-1 if left is None else left)

    def _enqueue(self, turn: Turn) -> None:
        with self._lock:
            self._waiting[turn] = None
            if self.is_closed or turn.error:
                self.stop(turn, turn.error or _closed())
            elif turn.pin and not any(lane.suits(turn) for lane in self._lanes):
                self.stop(turn, InputError("the state belongs to another model"))
            self._dispatch()

    def _grant(self, lane: Lane, turn: Turn) -> None:
        turn.started = perf_counter()
        turn.lane, lane.turn = lane, turn
        self._waiting.pop(turn, None)
        if turn.wake:
            turn.wake()

    def _dispatch(self) -> None:
        for lane in list(self._lanes):
            if lane.turn is None and (turn := next(filter(lane.suits, self._waiting), None)):
                self._grant(lane, turn)
        if not self._waiting or self._is_loading or len(self._lanes) >= self._most:
            return
        # While other lanes serve the calls, another attempt waits for a rest.
        if self._has_failed_to_load and self._lanes:
            return
        if self._shares_program:
            self._add_sibling()
            self._dispatch()
        elif any(turn.pin is None for turn in self._waiting):
            # Meanwhile the waiting calls take any lane that comes free.
            self._is_loading = True
            try:
                threading.Thread(target=self._add_sandbox, name="tenvoy-load", daemon=True).start()
            except RuntimeError:
                # Pyodide has no threads, and elsewhere the system may refuse one.
                self._add_sandbox()

    def _add_sibling(self) -> Lane:
        self._lanes.append(lane := Lane(self.engine.sibling(), self.first()))
        idle.watch(self)
        return lane

    def _add_sandbox(self) -> None:
        try:
            # The default device may have changed since the first was opened.
            engine = self._open_engine(device=self.engine.device)
            engine.set_deadline(time.monotonic() + _TIMEOUTS_PER_RELOAD * engine.timeout)
            lane = Lane(engine, self._load(engine))
            engine.resume()
            engine.return_memory()
        except BaseException as error:
            with self._lock:
                self._is_loading, self._has_failed_to_load = False, True
                idle.watch(self)
                if not isinstance(error, Exception):
                    raise
                for turn in [] if self._lanes else list(self._waiting):
                    self.stop(turn, error)
            return
        with self._lock:
            self._is_loading = self._has_failed_to_load = False
            self._lanes.append(lane)
            self.engine = self._lanes[0].engine
            self._retire_if_spent(lane)
            idle.watch(self)
            self._dispatch()

    def _finish(self, turn: Turn, failures: int) -> None:
        with self._lock:
            lane = turn.lane
            if lane is None:
                self._waiting.pop(turn, None)
            elif lane.turn is turn:
                if turn.deadline or turn.error:
                    lane.engine.resume()
                self._busy_seconds += perf_counter() - turn.started
                lane.turn = None
            if not turn.is_over:
                turn.is_over, turn.wake = True, None
                self._calls += 1
                self._failures += failures
            self._move_on(lane)

    def _move_on(self, freed: Lane | None) -> None:
        with self._lock:
            if freed:
                self._retire_if_spent(freed)
            if self._waiting:
                self._dispatch()
            if not self._is_watched:
                self._is_watched = True
                idle.watch(self)

    def _retire_if_spent(self, lane: Lane) -> None:
        """A trap loses the memory of the call that it stops, so a new sandbox takes over."""
        if self.is_closed or (lane.engine.has_trapped and not lane.pins):
            self._retire(lane)

    def _retire(self, lane: Lane) -> None:
        if lane.turn or lane not in self._lanes:
            return
        self.memory()
        self._lanes.remove(lane)
        lane.dismiss_worker()
        if not (self._shares_program and self._lanes):
            lane.program.free()
        lane.engine.close()
        if self._shares_program and not self._lanes:
            lane.engine.return_memory()

    async def run_async(self, job: Callable[..., Result], turn: Turn, *arguments: Any) -> Result:
        """As `run`, on the lane's thread. Cancelling it drops or stops the call."""
        import asyncio
        from concurrent.futures import Future

        if not _HAS_THREADS:
            return await self._run_after_others(job, turn, arguments)
        outcome: Future[Result] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                outcome.set_result(self.run(job, turn, *arguments))
            except BaseException as error:
                outcome.set_exception(error)

        def wake() -> None:
            if turn.lane:
                try:
                    if not turn.lane.worker:
                        idle.watch(self)
                    return turn.lane.submit(work)
                except RuntimeError as error:
                    turn.lane.dismiss_worker()
                    turn.error = TenvoyError(f"the call got no thread: {error}")
            return work()

        turn.wake, left = wake, turn.time_left()
        loop = asyncio.get_running_loop()
        timer = None if left is None else loop.call_later(left, self.stop, turn, _late(turn))
        try:
            self._enqueue(turn)
            return await asyncio.wrap_future(outcome)
        finally:
            if timer:
                timer.cancel()
            if not turn.is_over:
                self.stop(turn, InputError("the call was cancelled"))

    async def _run_after_others(self, job: Callable[..., Result], turn: Turn, more: Any) -> Result:
        """With one thread, each model lets the event loop run between any two of its calls."""
        import asyncio

        self._yielding = self._yielding or asyncio.Lock()
        self._waiting_to_yield += 1
        try:
            async with self._yielding:
                await asyncio.sleep(0)
                return self.run(job, turn, *more)
        finally:
            self._waiting_to_yield -= 1
            self._finish(turn, 1)

    def stop(self, turn: Turn, error: Exception) -> None:
        """Has a call raise `error`, whether it is running, waiting or still to start."""
        with self._lock:
            if turn.is_over:
                return
            turn.error = turn.error or error
            if turn in self._waiting:
                del self._waiting[turn]
                if turn.wake:
                    turn.wake()
            elif turn.lane and turn.lane.turn is turn:
                turn.lane.engine.stop()

    def close(self) -> None:
        """A lane with a running call is freed as soon as that has stopped."""
        with self._lock:
            self.is_closed = True
            for turn in [*self._waiting, *(lane.turn for lane in self._lanes if lane.turn)]:
                self.stop(turn, _closed())
            for lane in list(self._lanes):
                lane.engine.stop()
                self._retire(lane)
            self._load = _refuse_to_load

    def memory(self) -> int:
        with self._lock:
            counted = self._lanes[:1] if self._shares_program else self._lanes
            sizes = [lane.engine.memory() for lane in counted]
            self._peak_memory = max(self._peak_memory, sum(peak for _, peak in sizes))
            return sum(now for now, _ in sizes)

    def stats(self, other_memory: int) -> ModelStats:
        with self._lock:
            memory = self.memory() + other_memory
            peak, waiting = self._peak_memory + other_memory, len(self._waiting)
            waiting += self._waiting_to_yield
            return ModelStats(
                memory, peak, self._calls, self._failures, self._busy_seconds, waiting
            )

    def activity(self) -> object:
        return self._calls

    def rest(self) -> bool:
        with self._lock:
            if any(lane.turn for lane in self._lanes):
                return True
            self._is_watched = _HAS_THREADS
            self._has_failed_to_load = False
            for lane in self._lanes[::-1]:
                lane.dismiss_worker()
                is_needed = lane.pins and not self._shares_program
                if not is_needed and (len(self._lanes) > 1 or _has_swollen(lane)):
                    self._retire(lane)
            self.engine = self._lanes[0].engine if self._lanes else self.engine
            # Lanes that were kept for their states can go when those have.
            return len(self._lanes) > 1


def _has_swollen(lane: Lane) -> bool:
    engine = lane.engine
    return not engine.can_shrink and engine.memory()[0] > 2 * lane.loaded_size + _TOLERATED_GROWTH


def _late(turn: Turn) -> DeadlineError:
    return DeadlineError(f"the call passed its deadline; its timeout is {turn.timeout:g} s")


def _closed() -> InputError:
    return InputError("the model is closed")


def _refuse_to_load(_: Engine) -> Program:
    raise _closed()


_all: weakref.WeakSet[Lanes] = weakref.WeakSet()


def _after_fork() -> None:
    for lanes in list(_all):
        lanes._forget_threads()


forking.in_child(_after_fork)
