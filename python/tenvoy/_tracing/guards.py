"""Finds the Python state that a function can read, and tells when any of it has changed."""

from __future__ import annotations

import array
import builtins
import collections
import dis
import functools
import gc
import itertools
import operator
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from .._core.history import history_of
from .._core.tensor import Tensor
from .._hosts import Engine
from .._hosts.dtypes import DType

MAX_WATCHED = 1_000_000

_MISSING = object()
_NUMBERS = (bool, int, float, complex, str, bytes, np.generic)
_UNCHANGING = (*_NUMBERS, type(None), range, slice, DType, np.dtype, np.ufunc, Engine)
# Their code is taken to depend on its arguments alone,
_TRUSTED = frozenset({*sys.stdlib_module_names, "numpy", "tenvoy"})
# but for these, whose answers differ from call to call.
_VOLATILE = """random _random secrets uuid time datetime _datetime os posix nt io _io queue _queue
    contextvars _contextvars socket subprocess pathlib numpy.random ctypes _ctypes mmap sqlite3
    multiprocessing""".split()
_READERS = (input, np.load, np.loadtxt, np.genfromtxt, np.fromfile)
_DICT_VIEWS: tuple[type, ...] = (MappingProxyType, *map(type, ({}.keys(), {}.values(), {}.items())))
_ANY_ATTRIBUTE = frozenset({"getattr", "hasattr", "vars", "__dict__", "attrgetter", "asdict"})


class _Uses(NamedTuple):
    attributes: frozenset[str]
    # A global or closure variable, then the attributes taken from it one after another.
    chains: frozenset[tuple[str, ...]]
    imports: frozenset[str]


@functools.lru_cache(maxsize=4096)
def _uses(code: CodeType) -> _Uses:
    attributes: set[str] = set()
    chains: list[tuple[str, ...]] = []
    imports, in_chain = set(), False
    for instruction in dis.get_instructions(code):
        kind, name = instruction.opname, instruction.argval
        if kind.endswith(("_ATTR", "_METHOD")):
            attributes.add(name)
            if in_chain:
                chains[-1] += (name,)
        elif kind != "EXTENDED_ARG":
            in_chain = kind.endswith(("_GLOBAL", "_DEREF")) or kind == "LOAD_NAME"
            if in_chain and (not kind.endswith("_DEREF") or name in code.co_freevars):
                chains.append((name,))
            else:
                in_chain = False
            if kind == "IMPORT_NAME":
                imports.add(name)
    for inner in (_uses(const) for const in code.co_consts if isinstance(const, CodeType)):
        attributes |= inner.attributes
        chains += inner.chains
        imports |= inner.imports
    return _Uses(frozenset(attributes), frozenset(chains), frozenset(imports))


def _home(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__
    named = isinstance(thing, type | FunctionType | BuiltinFunctionType)
    return str(getattr(thing if named else type(thing), "__module__", None))


def _trusted(thing: Any) -> bool:
    return _home(thing).partition(".")[0] in _TRUSTED


class Guards:
    """A snapshot of all that `roots` lead to.

    Of an object, only the attributes that some reachable code names are followed. An object with
    a `_guarded` method gives its own list instead.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        roots = list(roots)
        self._names: set[str] = set()
        # Each pass may find code that names more attributes.
        known = -1
        while known < len(self._names):
            known = len(self._names)
            self._walk(roots)
        self._saved = self._read()
        self._contents = [self._bytes(buffer) for buffer in self._buffers]

    def _walk(self, roots: list[Any]) -> None:
        # Why the state cannot be watched.
        self.refusal: str | None = None
        self.tensors: dict[int, Tensor] = {}
        self._collections: list[Iterable[Any]] = []
        self._owners: list[Any] = []
        self._attributes: list[str] = []
        self._scopes: list[dict[str, Any]] = []
        self._variables: list[str] = []
        self._buffers: list[Any] = []
        visited: dict[int, Any] = {}
        pending, count = list(roots), 0
        while pending and self.refusal is None:
            thing, count = pending.pop(), count + 1
            if count > MAX_WATCHED:
                self.refusal = f"it can reach more than {MAX_WATCHED} Python objects"
            elif not isinstance(thing, _UNCHANGING) and id(thing) not in visited:
                visited[id(thing)] = thing
                pending += self._watch(thing)

    def _attribute(self, owner: Any, name: str) -> Any:
        self._owners.append(owner)
        self._attributes.append(name)
        return getattr(owner, name, None)

    def _variable(self, scope: dict[str, Any], name: str) -> None:
        self._scopes.append(scope)
        self._variables.append(name)

    def _collection(self, items: Iterable[Any]) -> Iterable[Any]:
        # The marker keeps apart the ends of neighbours.
        self._collections += (items, (_MISSING,))
        return items

    def _watch(self, thing: Any) -> Iterator[Any]:
        """Notes where `thing` may change, and yields what it holds."""
        home = _home(thing)
        volatile = any(home == name or home.startswith(name + ".") for name in _VOLATILE)
        if volatile or any(thing is reader for reader in _READERS) or isinstance(thing, Iterator):
            name = getattr(thing, "__name__", None) or f"a {type(thing).__name__}"
            self.refusal = f"it uses {name}, which may answer differently each time"
        elif isinstance(thing, Tensor):
            self.tensors[id(thing)] = thing
            self._attribute(thing, "_handle")
            self._attribute(history_of(thing), "leaf")
            self._attribute(history_of(thing), "node")
        elif isinstance(thing, np.ndarray | bytearray | memoryview | array.array):
            self._buffers.append(thing)
            if isinstance(thing, np.ndarray) and thing.dtype == object:
                yield from thing.flat
        elif isinstance(thing, _DICT_VIEWS):
            yield _viewed(thing)
        elif isinstance(thing, weakref.ref):
            yield thing()
        elif hasattr(type(thing), "_guarded"):
            yield from thing._guarded()
        elif isinstance(thing, FunctionType):
            yield from self._function(thing)
        elif isinstance(thing, MethodType | staticmethod | classmethod):
            yield from (thing.__func__, getattr(thing, "__self__", None))
        elif isinstance(thing, BuiltinFunctionType):
            yield thing.__self__
        elif isinstance(thing, property):
            yield from (thing.fget, thing.fset)
        elif isinstance(thing, functools.partial):
            yield from (thing.func, thing.args, thing.keywords)
        elif isinstance(thing, type):
            yield from self._class(thing)
        elif not (isinstance(thing, ModuleType) and _trusted(thing)):
            if isinstance(thing, dict):
                base: Any = collections.OrderedDict
                base = base if isinstance(thing, base) else dict
                yield from self._collection(base.keys(thing))
                yield from self._collection(base.values(thing))
            elif isinstance(thing, list | tuple | set | frozenset | collections.deque):
                yield from self._collection(thing)
            yield from self._instance(thing)

    def _function(self, function: FunctionType) -> Iterator[Any]:
        code, uses = function.__code__, _uses(function.__code__)
        trusted = function.__globals__.get("__name__", "").partition(".")[0] in _TRUSTED
        self._names |= uses.attributes - _ANY_ATTRIBUTE if trusted else uses.attributes
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        variables = {}
        for name, cell in cells.items():
            if not _is_empty(cell):
                variables[name] = self._attribute(cell, "cell_contents")
        yield from variables.values()
        if trusted:
            return
        self._attribute(function, "__code__")
        yield from (self._attribute(function, name) for name in ("__defaults__", "__kwdefaults__"))
        yield from self._instance(function)
        yield from map(sys.modules.get, uses.imports)
        for name, *path in uses.chains:
            if name in _ANY_ATTRIBUTE or name in ("globals", "eval"):
                self._names.add("getattr")
            if name not in cells:
                self._variable(function.__globals__, name)
                variables[name] = function.__globals__.get(name, vars(builtins).get(name))
            yield (thing := variables.get(name))
            for attribute in path:
                if isinstance(thing, ModuleType) and _trusted(thing):
                    yield (thing := self._attribute(thing, attribute))

    def _named(self, name: Any) -> bool:
        return name in self._names or not _ANY_ATTRIBUTE.isdisjoint(self._names)

    def _class(self, kind: type) -> Iterator[Any]:
        """The methods of the standard library's classes are read too, for the fields they name."""
        library = _home(kind).partition(".")[0]
        # A logger leads to files, but gives the function nothing from them.
        if library in ("builtins", "logging", "numpy"):
            return
        yield from kind.__bases__
        members, foreign = _viewed(vars(kind)), library in _TRUSTED and library != "tenvoy"
        if library not in _TRUSTED:
            # A new attribute may hide one of a base.
            self._collection(members.keys())
        for name, member in list(members.items()):
            is_method = isinstance(member, FunctionType)
            used = is_method and name != "__init__" if name.startswith("__") else self._named(name)
            if used and not foreign:
                self._variable(members, name)
            if used and (not foreign or is_method or isinstance(member, property)):
                yield member

    def _instance(self, thing: Any) -> Iterator[Any]:
        kind = type(thing)
        yield kind
        own, is_module = getattr(thing, "__dict__", {}), hasattr(kind, "state_dict")
        for name, value in list(own.items()):
            # A module's parts are found by their type, not by their names.
            is_part = (
                value is None or isinstance(value, Tensor) or hasattr(type(value), "state_dict")
            )
            named = self._named(name) and not str(name).startswith("__")
            if named or (is_module and is_part) or name == "__wrapped__":
                self._variable(own, name)
                yield value
        if _home(kind) != "builtins":
            # A new attribute may hide one of the class.
            self._collection(own.keys())
            for name in self._names:
                slot = isinstance(getattr(kind, name, None), MemberDescriptorType)
                if slot and not name.startswith("__"):
                    yield self._attribute(thing, name)

    def _read(self) -> list[Any]:
        missing = itertools.repeat(_MISSING)
        return [
            *itertools.chain.from_iterable(self._collections),
            *map(getattr, self._owners, self._attributes, missing),
            *map(dict.get, self._scopes, self._variables, missing),
        ]

    @staticmethod
    def _bytes(buffer: Any) -> tuple[Any, ...]:
        view = np.asarray(buffer)
        return view.shape, view.dtype, view.tobytes()

    def hold(self) -> bool:
        now, saved = self._read(), self._saved
        if len(now) != len(saved):
            return False
        if not all(map(operator.is_, now, saved)) and not all(map(_same, now, saved)):
            return False
        return not self._buffers or list(map(self._bytes, self._buffers)) == self._contents


def _viewed(view: Any) -> Any:
    """The dict behind a view of it."""
    return gc.get_referents(view)[0]


def _is_empty(cell: Any) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return True
    return False


def _same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    # The text tells 0.0 from -0.0.
    return isinstance(a, _NUMBERS) and repr(a) == repr(b)
