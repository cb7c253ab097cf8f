"""Runs a model with sizes that report each comparison and each rounding that they take part in."""

from __future__ import annotations

import builtins
import collections
import math
import operator
import sys
import weakref
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, NamedTuple

from ..._core.history import current_trace
from ..._core.tensor import Tensor
from ..._tracing.trace import Trace

_len, _range = len, range


class Place(NamedTuple):
    code: CodeType
    line: int
    instruction: int
    visit: int
    in_tenvoy: bool


class Decision(NamedTuple):
    """The code went on by `outcome(a, b)`."""

    outcome: Callable[[Any, Any], float]
    a: float
    b: float
    is_comparison: bool


class WentOn(BaseException):
    """Ends a run that reached an op after its inverted comparison."""


class Watch(Trace):
    def __init__(self, inverted: Place | None = None) -> None:
        super().__init__()
        # The comparison that is to give the wrong answer.
        self.inverted = inverted
        self.decisions: dict[Place, Decision] = {}
        self._visits: collections.Counter[tuple[CodeType, int]] = collections.Counter()
        self._watched: list[weakref.ref[Tensor]] = []

    def run(self, call: Callable[..., Any], inputs: Sequence[Tensor]) -> None:
        self._watch(inputs)
        # The real ones would lose track of a size. These behave alike for any other thread.
        vars(builtins).update(len=_watched_len, range=_WatchedRange("range", (), {}))
        try:
            with self.recording():
                call(*inputs)
        finally:
            vars(builtins).update(len=_len, range=_range)
            for held in self._watched:
                if (tensor := held()) is not None:
                    tensor._layout = None

    def _watch(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            code, shape = tensor._describe()
            tensor._layout = code, tuple(map(_Int, shape))
            self._watched.append(weakref.ref(tensor))

    def add(
        self, name: str, attrs: dict[str, Any], inputs: Sequence[Any], outputs: Sequence[Tensor]
    ) -> None:
        if self.inverted in self.decisions:
            raise WentOn
        self._watch(outputs)

    def note(self, decision: Decision) -> bool:
        """For the caller of an operator. Tells whether to invert the answer."""
        frame = sys._getframe(2)
        self._visits[key := (frame.f_code, frame.f_lasti)] += 1
        in_tenvoy = frame.f_globals.get("__name__", "").startswith("tenvoy.")
        place = Place(frame.f_code, frame.f_lineno, frame.f_lasti, self._visits[key], in_tenvoy)
        # Ours only check arguments, or choose among ways to one result.
        if not (in_tenvoy and decision.is_comparison):
            self.decisions[place] = decision
        return place == self.inverted


def _watched_len(x: Any, /) -> int:
    return x.shape[0] if isinstance(x, Tensor) and x.shape else _len(x)


class _WatchedRange(type):
    """A range's length is a rounding."""

    def __call__(cls, *bounds: Any) -> Any:
        made, watch = _range(*bounds), current_trace.get()
        if isinstance(watch, Watch) and _Int in map(type, bounds):
            watch.note(Decision(_steps, made.stop - made.start, made.step, False))
        return made

    def __instancecheck__(cls, thing: Any) -> bool:
        return type(thing) is _range


def _steps(distance: Any, step: Any) -> Any:
    return step and max(-(-distance // step), 0)


class _Int(int):
    pass


class _Float(float):
    pass


def _plain(number: Any) -> Any:
    return number.real if isinstance(number, _Int | _Float) else number


def _watched(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_watched, result))
    return (
        _Int(result) if type(result) is int else _Float(result) if type(result) is float else result
    )


def _method(
    function: Callable[..., Any], outcome: Any = None, reflected: bool = False
) -> Callable[..., Any]:
    def method(*given: Any) -> Any:
        operands = [*map(_plain, given[::-1] if reflected else given)]
        result, watch = function(*operands), current_trace.get()
        if not isinstance(watch, Watch):
            return result
        if outcome and all(type(n) in (int, float) and abs(n) < math.inf for n in operands):
            a, b = (*operands, 0)[:2]
            if watch.note(Decision(outcome, a, b, type(result) is bool)):
                return not result
        # Python takes only a plain integer from `__int__`.
        return result if function is int else _watched(result)

    return method


def _side(a: float, b: float) -> int:
    return (a > b) - (a < b)


def _define_operators(kind: type) -> None:
    def define(name: str, function: Any, outcome: Any = None, reflects: bool = False) -> None:
        setattr(kind, f"__{name}__", _method(function, outcome))
        if reflects:
            setattr(kind, f"__r{name}__", _method(function, outcome, reflected=True))

    for name in ("add", "sub", "mul", "truediv", "pow"):
        define(name, pow if name == "pow" else getattr(operator, name), reflects=True)
    for name in ("floordiv", "mod", "divmod"):
        define(name, getattr(operator, name, divmod), lambda a, b: b and a // b, reflects=True)
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        compare = getattr(operator, name)
        define(name, compare, _side if name in ("eq", "ne") else compare)
    roundings: list[Any] = [int, round, math.floor, math.ceil, math.trunc]
    for rounding in roundings:
        define(rounding.__name__, rounding, lambda a, _, rounding=rounding: rounding(a))
    define("neg", operator.neg)
    define("abs", abs)


_define_operators(_Int)
_define_operators(_Float)
