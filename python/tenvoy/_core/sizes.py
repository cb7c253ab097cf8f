"""The size of a dynamic axis, as `x.shape` gives it while a model is exported.

A `Size` is no subclass of `int`, because C code reads an `int` unseen. So Python can only compute
with it, compare it or ask for its plain value, and its scope hears of all three.
"""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from .history import current_trace


class Scope(Protocol):
    """The sizes of one export. An operand is one of its own sizes, an `int` or a `float`."""

    # After the export, a size that the model has kept behaves as a plain number.
    is_open: bool

    def compute(self, function: Callable[..., Any], *operands: Any) -> Any:
        """The result of arithmetic or of a comparison."""

    def pin(self, size: Size) -> None:
        """Notes that Python took the plain value."""


def _followed(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Size, *others: Any) -> Any:
        if not all(isinstance(other, (numbers.Number, np.ndarray)) for other in others):
            return NotImplemented
        if self.scope.is_open:
            # A size from another export is a plain number to this one.
            others = tuple(
                n.pinned() if type(n) is Size and n.scope is not self.scope else n for n in others
            )
        operands = (*others, self) if reflected else (self, *others)
        if self.scope.is_open and all(type(n) in (Size, bool, int, float) for n in others):
            return self.scope.compute(function, *operands)
        return function(*(self.pinned() if n is self else n for n in operands))

    return method


def _both(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _followed(function), _followed(function, reflected=True)


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self.pinned(), *args, **kwargs)


class Size:
    """A number that follows from dynamic axes. `example` is its value for the example inputs."""

    __slots__ = ("example", "formula", "scope")

    def __init__(self, scope: Scope, formula: Any, example: Any) -> None:
        self.scope, self.formula, self.example = scope, formula, example

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Has `isinstance(size, int)` answer as it does outside an export."""
        return type(self.example)

    def pinned(self) -> Any:
        """The plain value. What is exported after this is right only for the example's sizes."""
        if self.scope.is_open:
            self.scope.pin(self)
        return self.example

    def operand(self) -> Any:
        """What an op takes: only the export that made a size can follow it."""
        trace = current_trace.get()
        return self if trace is not None and trace.scope is self.scope else self.pinned()

    __add__, __radd__ = _both(operator.add)
    __sub__, __rsub__ = _both(operator.sub)
    __mul__, __rmul__ = _both(operator.mul)
    __truediv__, __rtruediv__ = _both(operator.truediv)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv)
    __mod__, __rmod__ = _both(operator.mod)
    __divmod__, __rdivmod__ = _both(divmod)
    __pow__, __rpow__ = _both(pow)
    __lshift__, __rlshift__ = _both(operator.lshift)
    __rshift__, __rrshift__ = _both(operator.rshift)
    __and__, __rand__ = _both(operator.and_)
    __or__, __ror__ = _both(operator.or_)
    __xor__, __rxor__ = _both(operator.xor)
    __eq__, __ne__ = _followed(operator.eq), _followed(operator.ne)
    __lt__, __le__ = _followed(operator.lt), _followed(operator.le)
    __gt__, __ge__ = _followed(operator.gt), _followed(operator.ge)
    __neg__, __pos__ = _followed(operator.neg), _followed(operator.pos)
    __abs__, __invert__ = _followed(abs), _followed(operator.invert)
    __floor__, __ceil__ = _followed(math.floor), _followed(math.ceil)
    __trunc__, __round__ = _followed(math.trunc), _followed(round)

    __index__, __int__, __float__ = _pinning(operator.index), _pinning(int), _pinning(float)
    __hash__, __repr__, __format__ = _pinning(hash), _pinning(repr), _pinning(format)
    __array__ = _pinning(np.array)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __getattr__(self, name: str) -> Any:
        """The rest of a number's members, such as `bit_length`."""
        if name.startswith("_") or not hasattr(self.example, name):
            raise AttributeError(f"{type(self.example).__name__!r} has no attribute {name!r}")
        return self if name == "real" else getattr(self.pinned(), name)

    def __copy__(self) -> Size:
        return self

    def __deepcopy__(self, _: Any) -> Size:
        return self

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        return type(self.example), (self.pinned(),)


def at_example(value: Any) -> Any:
    """A number or a list of them with no `Size` left, for a use that the file does not reflect."""
    if isinstance(value, list | tuple):
        return [at_example(item) for item in value]
    return value.example if type(value) is Size else value


def always_equal(a: Any, b: Any) -> bool:
    """Whether two numbers are known to be equal at every size.

    Choose a shortcut by this. After `==`, an exported file accepts only sizes with the same answer.
    """
    if type(a) is Size and type(b) is Size:
        return a.scope is b.scope and bool(a.formula == b.formula)
    return type(a) is not Size and type(b) is not Size and bool(a == b)


def same_shape(a: Sequence[Any], b: Sequence[Any]) -> bool:
    """`always_equal` for shapes."""
    return len(a) == len(b) and all(map(always_equal, a, b))


def checked(count: Any) -> Any:
    """The plain value of a count that holds for many sizes. An exported file fails at the rest."""
    return count.example if type(count) is Size and count == count.example else count


def stretched(a: Any, b: Any) -> Any:
    """The size that two broadcast to, or None if they do not."""
    for size in (a, b):
        if type(size) is Size and size.scope.is_open:
            return size.scope.compute(stretched, a, b)
    return b if a == 1 else a if b in (1, a) else None
