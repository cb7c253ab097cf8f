"""`tv.compile`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from .._core.dispatch import engine_of
from .._core.history import current_trace
from .._core.mode import grad_enabled
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.errors import InputTypeError
from . import nested
from .guards import Guards
from .recording import Recording

P = ParamSpec("P")
R = TypeVar("R")

# The oldest are forgotten first.
MAX_SIGNATURES = 64
MAX_STATES = 4
# That many calls in a row whose Python state was new earn a warning.
PATIENCE = 16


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
        self._misses = 0

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        """A compiled module keeps its methods and parts."""
        if name.startswith("__") or name == "function":
            raise AttributeError(name)
        return getattr(self.function, name)

    def _guarded(self) -> list[Any]:
        return [self.function]

    def forget(self) -> None:
        """Drops every recording."""
        self._recordings.clear()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._call(args, kwargs)  # type: ignore[no-any-return]

    def _call(self, args: Any, kwargs: dict[str, Any]) -> Any:
        given: list[Any] = []
        others: list[Any] = []
        form = nested.flatten((args, kwargs) if kwargs else args, given, others), bool(kwargs)
        tensors, arrays = given, not all(isinstance(x, Tensor) for x in given)
        if arrays:
            engine = engine_of("compile", given)
            tensors = [as_tensor(x, engine) for x in given]

        def call() -> Any:
            function: Any = self.function
            if not arrays:
                return function(*args, **kwargs)
            rebuilt = nested.rebuild(form[0], iter(tensors))
            return function(*rebuilt[0], **rebuilt[1]) if kwargs else function(*rebuilt)

        if current_trace.get() is not None:
            return call()
        signature = _signature(tensors)
        # Each distinct tensor is one input.
        arguments = tensors if signature[-1] is None else list(dict.fromkeys(tensors))
        known = self._recordings.get((form, signature), ())
        for recording in known:
            if recording.applies(arguments):
                self._misses = 0
                if recording.refusal is not None:
                    self._warn(recording.refusal)
                    return call()
                if recording.aliases(arguments):
                    return call()
                if recording.compiled is None:
                    second = Recording(recording.guards)
                    result = second.record(call, arguments)
                    recording.confirm(second)
                    return result
                self.replays += 1
                return recording.replay(arguments)

        self._misses += 1
        if self._misses == PATIENCE:
            self._warn(
                "its shapes, plain arguments or the Python state that it reads keep changing"
            )
        recording = Recording(Guards([self.function, *others]))
        result = recording.record(call, arguments)
        after: list[Any] = []
        form_after = nested.flatten((args, kwargs) if kwargs else args, after, []), bool(kwargs)
        same = form_after == form and list(map(id, after)) == list(map(id, given))
        # A function that changes Python state has to run each time.
        if same and signature == _signature(tensors) and recording.guards.hold():
            if recording.refusal is not None or not recording.aliases(arguments):
                self._recordings[form, signature] = [recording, *known][:MAX_STATES]
            if len(self._recordings) > MAX_SIGNATURES:
                del self._recordings[next(iter(self._recordings))]
        return result

    def _warn(self, reason: str) -> None:
        name = getattr(self.function, "__qualname__", type(self.function).__name__)
        if self._warns:
            warnings.warn(
                f"compile: {name} runs op by op, since {reason}", CompileWarning, stacklevel=4
            )


def _signature(tensors: list[Tensor]) -> tuple[Any, ...]:
    """All that Python can learn of the arguments without reading their elements."""
    ids = list(map(id, tensors))
    repeats = None if len(set(ids)) == len(ids) else tuple(map(ids.index, ids))
    described = [
        (x._engine, x._layout or x._describe(), x.requires_grad and 1 + x.is_leaf) for x in tensors
    ]
    return *described, grad_enabled.get(), repeats


def compile(function: Callable[P, R]) -> Compiled[P, R]:
    """Makes a function of tensors, a whole training step included, run as one optimised graph.

    The first two calls with the same shapes and Python state run as written and are recorded;
    later ones cross into the engine once. A function that a graph cannot stand for, such as one
    that branches on a tensor's value, keeps running as written, with a `CompileWarning`.
    """
    if not callable(function):
        raise InputTypeError(f"compile: expected a function, got {type(function).__name__}")
    return Compiled(function)
