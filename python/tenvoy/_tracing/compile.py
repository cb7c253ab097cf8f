"""`tv.compile`: decides for each call whether to record it, replay it or run it as written."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numpy as np

from .._core.dispatch import engine_of
from .._core.history import current_trace
from .._core.mode import grad_enabled
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.errors import InputTypeError, TenvoyError
from . import nested
from .guards import Guards
from .recording import Recording
from .stand_in import StandIn

P = ParamSpec("P")
R = TypeVar("R")

# Recordings are kept for this many signatures, each in this many states. The oldest go first.
MAX_SIGNATURES = 64
MAX_STATES = 4
# After this many calls in a row that no recording fits, it warns and records only now and then.
PATIENCE = 16
RETRY_PERIOD = 32
# A function may change Python state in its first calls, as it fills a cache, without a warning.
SETTLING_CALLS = 2

_JUST_TENSORS = frozenset({Tensor})


class CompileWarning(RuntimeWarning):
    """A compiled function is running op by op."""


class Compiled(Generic[P, R]):
    """A function that `compile` has wrapped. `replays` counts the calls that the engine ran."""

    def __init__(self, function: Callable[P, R], warns: bool = True) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.replays = 0
        self._warns = warns
        self._recordings: dict[Hashable, list[Recording]] = {}
        self._lock = threading.Lock()
        self._has_run = False
        # The calls in a row that no recording fitted, and the signature of the last.
        self._misses = 0
        self._last_missed: Hashable = None
        # The signature last recorded, and how often in a row such a call changed Python state.
        self._last_recorded: Hashable = None
        self._changes = 0

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "function":
            raise AttributeError(name)
        return getattr(self.function, name)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A copy has no recordings. A decorated function is pickled by its name, as any is."""
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (compile, (self.function,))

    def _guarded(self) -> list[Any]:
        return [self.function]

    def forget(self) -> None:
        """Drops every recording."""
        with self._lock:
            self._recordings.clear()
            self._misses = 0

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._call(args, kwargs)  # type: ignore[no-any-return]

    def _call(self, args: Any, kwargs: dict[str, Any]) -> Any:
        function: Any = self.function
        form, tensors, others = _flattened(args, kwargs)
        if type(form) is not int and not all(isinstance(x, Tensor) for x in tensors):
            engine = engine_of("compile", tensors)
            made = {id(x): as_tensor(x, engine) for x in tensors if isinstance(x, np.ndarray)}
            args, kwargs = nested.with_tensors((args, kwargs), lambda array: made[id(array)])
            form, tensors, others = _flattened(args, kwargs)
        if current_trace.get() is not None:
            return function(*args, **kwargs)
        signature = _signature(tensors)
        key = form, signature
        # Each distinct tensor is one input.
        arguments = tensors if signature[-1] is None else list(dict.fromkeys(tensors))
        for recording in self._recordings.get(key, ()):
            if not recording.applies(arguments):
                continue
            if recording.refusal is not None:
                self._misses = 0
                self._warn(recording.refusal)
            elif recording.aliases(arguments):
                if self._count_miss():
                    self._warn("it writes to an argument that shares memory with another tensor")
            elif recording.compiled is None:
                self._misses, second = 0, Recording(recording.guards)
                result = second.record(functools.partial(function, *args, **kwargs), arguments)
                recording.confirm(second)
                return result
            else:
                self._misses, self.replays = 0, self.replays + 1
                try:
                    return recording.replay(arguments)
                except TenvoyError:
                    # A failed replay changes nothing, so the function can meet the error itself.
                    if not recording.guards.catches:
                        raise
            return function(*args, **kwargs)

        if self._count_miss():
            self._warn(
                "its shapes, plain arguments or the Python state that it reads keep changing"
            )
        if not self._is_worth_recording(key):
            return function(*args, **kwargs)
        recording = Recording(Guards([function, *others]))
        result = recording.record(functools.partial(function, *args, **kwargs), arguments)
        form_after, after, _ = _flattened(args, kwargs)
        same_arguments = form_after == form and list(map(id, after)) == list(map(id, tensors))
        # A function that changes Python state has to run each time.
        settled = same_arguments and signature == _signature(tensors) and recording.state_holds()
        self._changes = 0 if settled else 1 + self._changes * (key == self._last_recorded)
        self._last_recorded = key
        if settled and (recording.refusal is not None or not recording.was_aliased):
            self._keep(key, recording)
        if recording.refusal is not None and self._has_run:
            self._warn(recording.refusal)
        elif self._changes > SETTLING_CALLS:
            self._warn("its own calls keep changing Python state, as a counter or a list does")
        self._has_run = True
        return result

    def _count_miss(self) -> bool:
        """Tells whether this is the miss that earns a warning."""
        self._misses += 1
        return self._misses == PATIENCE

    def _is_worth_recording(self, key: Hashable) -> bool:
        """Recording is slower than running, so a function that never settles is spared it."""
        is_repeated, self._last_missed = key == self._last_missed, key
        if self._misses <= PATIENCE or self._misses % RETRY_PERIOD == 0:
            return True
        return is_repeated and key != self._last_recorded

    def _keep(self, key: Hashable, recording: Recording) -> None:
        with self._lock:
            self._recordings[key] = [recording, *self._recordings.get(key, ())][:MAX_STATES]
            if len(self._recordings) > MAX_SIGNATURES:
                del self._recordings[next(iter(self._recordings))]

    def _warn(self, reason: str) -> None:
        """Warns once for each function, on the line that called it."""
        if self._warns:
            self._warns = False
            name = getattr(self.function, "__qualname__", type(self.function).__name__)
            warnings.warn(
                f"compile: {name} runs op by op, since {reason}", CompileWarning, stacklevel=4
            )


def _flattened(args: Any, kwargs: dict[str, Any]) -> tuple[Hashable, list[Any], list[Any]]:
    """The form of the arguments, their tensors and arrays, and their other objects."""
    if not kwargs and _JUST_TENSORS.issuperset(map(type, args)):
        # This is the usual call, whose form needs no walk.
        return len(args), list(args), []
    tensors: list[Any] = []
    others: list[Any] = []
    form = nested.flatten((args, kwargs) if kwargs else args, tensors, others)
    return (form, bool(kwargs)), tensors, others


def _signature(tensors: list[Tensor]) -> tuple[Any, ...]:
    """All that Python can learn of the arguments without reading their elements."""
    ids = list(map(id, tensors))
    repeats = None if len(set(ids)) == len(ids) else tuple(map(ids.index, ids))
    described = [
        (
            x._engine,
            x._layout or x._describe(),
            x.requires_grad and (x.is_leaf, bool(x._autograd.hooks)),
        )
        for x in tensors
    ]
    return *described, grad_enabled.get(), repeats


def compile(function: Callable[P, R]) -> Compiled[P, R]:
    """Makes a function of tensors, a whole training step included, run as one optimised graph.

    The first two calls with the same shapes and Python state run as written and are recorded;
    later ones cross into the engine once, and give the same results up to rounding. A function
    that a graph cannot stand for, such as one that branches on a tensor's value, keeps running as
    written, with one `CompileWarning`.

    Args:
        function: A function, a method or a module. What comes back for a module acts as that
            module: it has its attributes and methods, and shares its weights.

    Example:
        >>> scaled = tv.compile(lambda x: tv.tanh(x) * 2)
        >>> results = [scaled(tv.ones(3)) for _ in range(5)]
        >>> scaled.replays
        3
    """
    if not callable(function):
        raise InputTypeError(f"compile: expected a function, got {type(function).__name__}")
    if type(function) in (Compiled, StandIn):
        return cast("Compiled[P, R]", function)
    compiled = Compiled(function)
    # Whatever binds as a method does, as a decorated function may, must go on doing so.
    if inspect.isroutine(function) or isinstance(function, type):
        return compiled
    return cast("Compiled[P, R]", StandIn(compiled))


def uncompiled(function: Any) -> Any:
    """What `compile` was given, if it made `function`."""
    if type(function) is StandIn:
        return function.__wrapped__
    return function.function if isinstance(function, Compiled) else function
