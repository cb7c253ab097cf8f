"""Whether gradients are being recorded."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any, TypeVar, cast, overload

__all__ = ["enable_grad", "is_grad_enabled", "no_grad", "set_grad_enabled"]

Function = TypeVar("Function", bound=Callable[..., Any])

grad_enabled: ContextVar[bool] = ContextVar("grad_enabled", default=True)


class _Mode:
    """A `with` block or a decorator."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(grad_enabled.get())
        grad_enabled.set(self._enabled)

    def __exit__(self, *error: object) -> None:
        grad_enabled.set(self._outer.pop())

    def __call__(self, function: Function) -> Function:
        enabled = self._enabled

        def plain(*args: Any, **kwargs: Any) -> Any:
            with _Mode(enabled):
                return function(*args, **kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with _Mode(enabled):
                return await function(*args, **kwargs)

        def generated(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            """The caller's mode holds between the items."""
            items, sent = function(*args, **kwargs), None
            while True:
                try:
                    with _Mode(enabled):
                        item = items.send(sent)
                except StopIteration as end:
                    return end.value
                sent = yield item

        wrapper = awaited if inspect.iscoroutinefunction(function) else plain
        wrapper = generated if inspect.isgeneratorfunction(function) else wrapper
        return cast(Function, functools.wraps(function)(wrapper))


class _Switched(_Mode):
    """A mode that has already begun."""

    def __init__(self, enabled: bool) -> None:
        super().__init__(enabled)
        super().__enter__()

    def __enter__(self) -> None:
        if not self._outer:
            super().__enter__()

    def __call__(self, function: Function) -> Function:
        if self._outer:
            self.__exit__()
        return super().__call__(function)


def set_grad_enabled(enabled: bool) -> _Mode:
    """Turns the recording of gradients on or off: from now on, or for a block or a function."""
    return _Switched(bool(enabled))


@overload
def no_grad() -> _Mode: ...
@overload
def no_grad(function: Function) -> Function: ...
def no_grad(function: Any = None) -> Any:
    """Records no gradients within a `with` block or a decorated function."""
    return _Mode(False) if function is None else _Mode(False)(function)


@overload
def enable_grad() -> _Mode: ...
@overload
def enable_grad(function: Function) -> Function: ...
def enable_grad(function: Any = None) -> Any:
    """Records gradients again inside `no_grad`."""
    return _Mode(True) if function is None else _Mode(True)(function)


def is_grad_enabled() -> bool:
    """Whether this thread records gradients."""
    return grad_enabled.get()
