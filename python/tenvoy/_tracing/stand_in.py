"""What `tv.compile` gives for a module, or any other callable object."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any


def _forwarded(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: self._kept(function(self.__wrapped__, *args))


class StandIn:
    """Acts as the object in every way, except that calling it calls the compiled function."""

    __slots__ = ("__weakref__", "__wrapped__", "_compiled")

    def __init__(self, compiled: Any) -> None:
        object.__setattr__(self, "_compiled", compiled)
        object.__setattr__(self, "__wrapped__", compiled.function)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Has `isinstance` answer as it does for the object."""
        return type(self.__wrapped__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled._call(args, kwargs)

    def _guarded(self) -> list[Any]:
        return [self.__wrapped__]

    def _kept(self, result: Any) -> Any:
        """A method such as `eval` returns its own object, which must stay compiled."""
        return self if result is self.__wrapped__ else result

    def __getattr__(self, name: str) -> Any:
        target = self.__wrapped__
        if name in ("replays", "forget", "function") and not hasattr(target, name):
            return getattr(self._compiled, name)
        if name == "__deepcopy__":
            # The object's own method would give a copy that is not compiled.
            raise AttributeError(name)
        member = getattr(target, name)
        if type(member) is not MethodType or member.__self__ is not target:
            return member

        @functools.wraps(member.__func__)
        def method(_: Any, /, *args: Any, **kwargs: Any) -> Any:
            return self._kept(member(*args, **kwargs))

        return MethodType(method, self)

    def __reduce_ex__(self, _: Any) -> Any:
        return self._compiled.__reduce__()

    __setattr__, __delattr__ = _forwarded(setattr), _forwarded(delattr)
    __getitem__, __setitem__ = _forwarded(operator.getitem), _forwarded(operator.setitem)
    __delitem__, __contains__ = _forwarded(operator.delitem), _forwarded(operator.contains)
    __len__, __iter__, __bool__ = _forwarded(len), _forwarded(iter), _forwarded(bool)
    __add__, __iadd__ = _forwarded(operator.add), _forwarded(operator.iadd)
    __repr__, __dir__ = _forwarded(repr), _forwarded(dir)
