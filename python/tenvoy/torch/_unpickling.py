"""Reads a pickle without running it: it only builds values that are on a list.

`pickle.Unpickler` lets a file choose what is imported and called, and change any object that it
can name. Here the opcodes are interpreted instead, so nothing is imported, only the builders that
the caller lists are called, and only objects that the file itself made are filled in.
"""

from __future__ import annotations

import pickle
import pickletools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._hosts.errors import ModelError

_LITERALS = frozenset(
    """INT BININT BININT1 BININT2 LONG LONG1 LONG4 FLOAT BINFLOAT UNICODE BINUNICODE BINUNICODE8
    SHORT_BINUNICODE STRING BINSTRING SHORT_BINSTRING BINBYTES SHORT_BINBYTES BINBYTES8 BYTEARRAY8
    NONE""".split()
)
_EMPTY: dict[str, Callable[[], Any]] = {
    "NEWTRUE": lambda: True,
    "NEWFALSE": bool,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}
_GATHERED = {"TUPLE": tuple, "LIST": list, "FROZENSET": frozenset}


class UnsafeFile(ModelError, pickle.UnpicklingError):
    """A file is damaged, or names code that loading would have to run."""


class Builder(NamedTuple):
    """A name that a file may call. It is not the callable itself, so no other value can pass."""

    call: Callable[..., Any]


class Reader:
    """`resolve` gives a `Builder`, a class or a value for a global, and `stored` a storage."""

    def __init__(self, resolve: Callable[[str, str], Any], stored: Callable[[Any], Any]) -> None:
        self._resolve, self._stored = resolve, stored
        self._stack: list[Any] = []
        self._below: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._made: dict[int, Any] = {}

    def read(self, data: Any) -> Any:
        for opcode, argument, _ in pickletools.genops(data):
            self._step(opcode.name, argument)
        return self._stack.pop()

    def _marked(self) -> list[Any]:
        items, self._stack = self._stack, self._below.pop()
        return items

    def _taken(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _push_made(self, value: Any) -> None:
        self._made[id(value)] = value
        self._stack.append(value)

    def _target(self) -> Any:
        if id(self._stack[-1]) not in self._made:
            raise UnsafeFile("load: the file changes an object that is not its own")
        return self._stack[-1]

    def _step(self, name: str, argument: Any) -> None:
        if name in _LITERALS:
            self._stack.append(argument)
        elif name.endswith("PUT") or name == "MEMOIZE":
            self._memo[len(self._memo) if argument is None else argument] = self._stack[-1]
        elif name.endswith("GET"):
            self._stack.append(self._memo[argument])
        elif name in _EMPTY:
            self._push_made(_EMPTY[name]())
        elif name == "MARK":
            self._below.append(self._stack)
            self._stack = []
        elif name in _GATHERED:
            self._push_made(_GATHERED[name](self._marked()))
        elif name in ("TUPLE1", "TUPLE2", "TUPLE3"):
            self._push_made(tuple(self._taken(int(name[-1]))))
        elif name in ("APPEND", "APPENDS"):
            items = self._taken(1) if name == "APPEND" else self._marked()
            self._target().extend(items)
        elif name in ("SETITEM", "SETITEMS"):
            items = self._taken(2) if name == "SETITEM" else self._marked()
            for key, value in zip(items[::2], items[1::2], strict=True):
                self._target()[key] = value
        elif name == "ADDITEMS":
            items = self._marked()
            self._target().update(items)
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            path = argument.split(" ") if name == "GLOBAL" else self._taken(2)
            self._stack.append(self._resolve(*path))
        elif name == "BINPERSID":
            self._stack.append(self._stored(self._stack.pop()))
        elif name in ("REDUCE", "NEWOBJ"):
            self._push_made(_made(name, *self._taken(2)))
        elif name == "BUILD":
            state = self._stack.pop()
            _fill(self._target(), state)
        elif name == "POP":
            self._stack.pop()
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise UnsafeFile(f"load: the file uses the pickle opcode {name}")


def _made(opcode: str, maker: Any, args: tuple[Any, ...]) -> Any:
    if opcode == "REDUCE" and isinstance(maker, Builder):
        return maker.call(*args)
    if opcode == "NEWOBJ" and isinstance(maker, type):
        return maker.__new__(maker, *args)
    raise UnsafeFile(f"load: the file calls {maker!r}")


def _fill(target: Any, state: Any) -> None:
    if isinstance(target, np.dtype):
        # NumPy's own method would let the file mark numbers as pointers.
        if state[1] == ">":
            raise UnsafeFile("load: the file holds a big-endian array")
    elif hasattr(target, "__setstate__"):
        target.__setstate__(state)
    else:
        vars(target).update(state)
