"""Finds the Python state that a function can read, and tells when any of it has changed."""

from __future__ import annotations

import array
import collections
import contextlib
import functools
import gc
import logging
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from inspect import Signature
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any

import numpy as np

from .._core.facade import Facade
from .._core.sizes import Size
from .._core.tensor import Tensor
from .._hosts import Engine
from .._hosts.dtypes import DType
from . import libraries
from .bytecode import Chain, uses
from .libraries import Trust, trust
from .snapshot import Snapshot

# No snapshot is taken of more places than this, or of as much in arrays.
MAX_COST = 200_000
TOO_COSTLY = (
    "the arrays and Python objects that it can reach take too long to check for changes; "
    "pass in what it needs, or hold it as tensors"
)

_ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None), range, object, Size})
_UNCHANGING = (np.number, np.bool_, np.character, np.dtype, DType, Engine, CodeType, Signature)
_BUFFERS = (np.ndarray, np.void, bytearray, memoryview, array.array)
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
_UNWATCHABLE = (Iterator, FrameType, *weakref.ProxyTypes)
_ARRAY_FACTS = ("shape", "ndim", "size")
# The tape calls these on a user's gradient function, in code that is not read here.
_CALLBACKS = ("forward", "backward", "setup_context")
# Attributes that lead to the interpreter's own tables.
_ESCAPES = frozenset({"__globals__", "__subclasses__", "__builtins__", "tofile"})


class Guards:
    """A snapshot of all that `roots` lead to.

    An object's attribute is followed if any reachable code names it. If any may read attributes
    without naming them, as `getattr` does, all are. An object with a `_guarded` method gives its
    own list instead. Whatever is not understood is a reason to refuse.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        # Why the state cannot be watched.
        self.refusal: str | None = None
        # Whether the function may go on after an op has failed.
        self.catches = False
        self._names: set[str] = set(_CALLBACKS)
        self._users_names: set[str] = set()
        self._reflects = False
        # Whether it may make an object of a class that it does not name, as `type(self)()` does.
        self._constructs = False
        roots, known = list(roots), None
        # Each pass may find code that names more attributes.
        while self.refusal is None and known != (known := self._knowledge()):
            self._walk(roots)
        if self.refusal is None:
            self.snapshot.take()

    def _knowledge(self) -> tuple[int, ...]:
        return len(self._names), len(self._users_names), self._reflects, self._constructs

    def _walk(self, roots: list[Any]) -> None:
        self.snapshot = Snapshot()
        self.tensors: dict[int, Tensor] = {}
        self._classes: set[type] = set()
        visited: dict[int, Any] = {}
        pending = list(roots)
        while pending and self.refusal is None:
            thing = pending.pop()
            if type(thing) not in _ATOMS and id(thing) not in visited:
                visited[id(thing)] = thing
                for part in self._held_by(thing):
                    if self.snapshot.cost > MAX_COST:
                        break
                    pending.append(part)
                if self.snapshot.cost > MAX_COST:
                    self.refusal = TOO_COSTLY

    def _refuse(self, thing: Any) -> None:
        is_named = isinstance(thing, type | FunctionType | BuiltinFunctionType | ModuleType)
        name = getattr(thing, "__qualname__", thing.__name__) if is_named else None
        name = name or f"a {type(thing).__name__}"
        self.refusal = self.refusal or f"it uses {name}, which may answer differently each time"

    def _held_by(self, thing: Any) -> Iterator[Any]:
        """Notes where `thing` may change, and yields what it holds."""
        kind, watch = type(thing), self.snapshot
        if issubclass(kind, _UNCHANGING):
            return
        if issubclass(kind, Tensor):
            yield from self._tensor(thing)
        elif issubclass(kind, Facade):
            yield watch.attribute(thing, "_tensor")
            yield getattr(thing, "__dict__", None)
        elif hasattr(kind, "_guarded"):
            yield from thing._guarded()
        elif issubclass(kind, _BUFFERS):
            watch.buffer(thing)
            if issubclass(kind, np.ndarray) and thing.dtype.hasobject:
                yield from watch.result(lambda: tuple(thing.ravel().tolist()))
            yield getattr(thing, "__dict__", None)
        elif kind is threading.Event or issubclass(kind, threading.local):
            yield from self._shared_by_threads(thing)
        elif issubclass(kind, _UNWATCHABLE) or (level := trust(thing)) is Trust.NONE:
            self._refuse(thing)
        elif issubclass(kind, ModuleType):
            yield from self._module(thing, level)
        else:
            self._reflects |= level is Trust.PURE and libraries.reflects(thing)
            self.catches |= thing is contextlib.suppress or kind is contextlib.suppress
            if kind is FunctionType:
                yield from self._function(thing, level)
            elif issubclass(kind, type):
                yield from self._class(thing)
                yield from self._constructors(thing)
            else:
                yield from self._object(thing, level)

    def _tensor(self, tensor: Tensor) -> Iterator[Any]:
        self.tensors[id(tensor)] = tensor
        self.snapshot.tensor(tensor)
        yield getattr(tensor, "__dict__", None)

    def _shared_by_threads(self, thing: Any) -> Iterator[Any]:
        if type(thing) is threading.Event:
            self.snapshot.result(thing.is_set)
            return
        # Each thread has attributes of its own, so they are fetched again at each check.
        yield self.snapshot.result(lambda: tuple(vars(thing).items()))
        for kind in type(thing).__mro__[:-2]:
            yield from self._members(kind, trust(kind))

    def _function(self, function: FunctionType, level: Trust) -> Iterator[Any]:
        code, used, watch = function.__code__, uses(function.__code__), self.snapshot
        self._names |= used.attributes
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        closure = {name: watch.attribute(cell, "cell_contents") for name, cell in _filled(cells)}
        # This one is only for `super()`.
        closure.pop("__class__", None)
        if level is not Trust.READ:
            if any(chain.variable == "open" for chain in used.chains) and level is Trust.PURE:
                self._refuse(function)
            yield from closure.values()
            return
        if escapes := _ESCAPES & used.attributes:
            self.refusal = self.refusal or f"it uses {min(escapes)}"
        self._users_names |= used.attributes
        self._reflects |= used.reflects
        self.catches |= used.catches
        # The methods that `dataclasses` writes only compare classes.
        if not (code.co_filename == "<string>" and code.co_name.startswith("__")):
            names_type = any(chain.variable == "type" for chain in used.chains)
            self._constructs |= names_type or "__class__" in used.attributes
        watch.attribute(function, "__code__")
        yield from (watch.attribute(function, name) for name in ("__defaults__", "__kwdefaults__"))
        yield from self._attributes(vars(function), lambda name: name == "__wrapped__")
        package = function.__globals__.get("__package__") or ""
        for name in _importable(used.imports, package):
            yield watch.variable(sys.modules, name)
        for chain in used.chains:
            yield self._end_of(chain, function, closure)

    def _end_of(self, chain: Chain, function: FunctionType, closure: dict[str, Any]) -> Any:
        """Follows `np.linalg.norm` through its modules, so that the rest of them is left alone."""
        watch, name = self.snapshot, chain.variable
        if not chain.is_global:
            thing = closure.get(name)
        elif (thing := watch.variable(function.__globals__, name)) is None:
            thing = watch.variable(function.__builtins__, name)
        for attribute in chain.attributes:
            if type(thing) is np.ndarray and attribute in _ARRAY_FACTS:
                return watch.attribute(thing, attribute)
            if not issubclass(type(thing), ModuleType):
                break
            thing = watch.attribute(thing, attribute)
        return thing

    def _module(self, module: ModuleType, level: Trust) -> Iterator[Any]:
        """A module that is passed around, so that any code may take attributes from it."""
        if level is Trust.READ:
            yield from self._attributes(vars(module), lambda name: name == "__getattr__")
        elif self._reflects and module.__name__ in ("numpy", "builtins"):
            # A computed name may lead to their parts that are not pure.
            self._refuse(module)
        else:
            for name in self._users_names:
                if not name.startswith("__"):
                    yield self.snapshot.variable(vars(module), name)

    def _is_named(self, name: Any) -> bool:
        return not str(name).startswith("__") and (self._reflects or name in self._names)

    def _attributes(self, own: dict[str, Any], also: Any) -> Iterator[Any]:
        # A new attribute may hide one of the class.
        self.snapshot.collection(own.keys())
        for name in list(own):
            if self._is_named(name) or also(name):
                yield self.snapshot.variable(own, name)

    def _class(self, kind: type) -> Iterator[Any]:
        """The members of a class, of its bases and of its own class."""
        for base in kind.__mro__:
            if base not in self._classes:
                self._classes.add(base)
                if (level := trust(base)) is Trust.NONE:
                    self._refuse(base)
                elif libraries.library(base) not in ("builtins", "logging", "numpy"):
                    yield from self._members(base, level)
                    if level is Trust.READ:
                        yield from self._class(type(base))

    def _members(self, kind: type, level: Trust) -> Iterator[Any]:
        members = _behind(vars(kind))
        if level is Trust.READ:
            self.snapshot.collection(members.keys())
            if self._constructs:
                yield from self._constructors(kind)
        for name, member in list(members.items()):
            is_method = type(member) in (FunctionType, property, staticmethod, classmethod)
            if name.startswith("__") and name.endswith("__"):
                # Operators call these without naming them.
                is_used = (is_method or callable(member)) and not name.startswith(_NOT_OPERATORS)
            else:
                is_used = self._is_named(name) and not name.startswith("_abc_")
            if not is_used or (level is Trust.PURE and not is_method):
                continue
            if level is not Trust.PURE:
                self.snapshot.variable(members, name)
            if type(member) is FunctionType and trust(member) is not Trust.READ:
                # Only the fields that it names matter, whatever library it is from.
                yield from self._function(member, Trust.OWN if level is Trust.OWN else Trust.PURE)
            else:
                yield member
            if type(member) is classmethod and level is Trust.READ:
                yield from self._constructors(kind)

    def _constructors(self, kind: type) -> Iterator[Any]:
        """What runs when an object is made, which matters only if the function can make one."""
        for base in kind.__mro__:
            if trust(base) is Trust.READ:
                members = _behind(vars(base))
                yield from (self.snapshot.variable(members, name) for name in _CONSTRUCTORS)

    def _object(self, thing: Any, level: Trust) -> Iterator[Any]:
        kind, watch = type(thing), self.snapshot
        if kind is BuiltinFunctionType:
            yield None if isinstance(thing.__self__, ModuleType) else thing.__self__
        elif issubclass(kind, logging.Logger):
            # A logger leads to files, but gives the function nothing from them.
            watch.result(thing.getEffectiveLevel)
        elif kind is functools.cached_property:
            yield thing.func
        elif kind is np.ufunc:
            if "(vectorized)" in thing.__name__:
                self._refuse(thing)
        else:
            yield from self._class(kind)
            yield from self._contents(thing, level)
            yield from self._fields(thing, level)

    def _contents(self, thing: Any, level: Trust) -> Iterator[Any]:
        """What an object holds apart from its attributes."""
        kind, watch = type(thing), self.snapshot
        if issubclass(kind, dict):
            base: Any = collections.OrderedDict
            base = base if issubclass(kind, base) else dict
            yield from watch.collection(base.keys(thing))
            yield from watch.collection(base.values(thing))
            if issubclass(kind, collections.defaultdict):
                yield watch.attribute(thing, "default_factory")
        elif issubclass(kind, _SEQUENCES):
            base = next(base for base in _SEQUENCES if issubclass(kind, base))
            if base in (tuple, frozenset):
                yield from base.__iter__(thing)
            elif kind is base:
                yield from watch.collection(thing)
            else:
                yield from watch.result(lambda: tuple(base.__iter__(thing)))
        elif issubclass(kind, weakref.ref):
            yield watch.result(thing)
        elif kind is CellType or (level is Trust.PURE and hasattr(kind, "cache_info")):
            if trust(getattr(thing, "__wrapped__", None)) is not Trust.OWN:
                yield from watch.result(lambda: tuple(gc.get_referents(thing)))
        elif libraries.library(kind) != "numpy" and any(
            map(libraries.is_compiled, kind.__mro__[:-1])
        ):
            # A method, a partial function or a view of a dict never changes what it holds.
            own = getattr(thing, "__dict__", None)
            yield from (part for part in gc.get_referents(thing) if part is not own)

    def _fields(self, thing: Any, level: Trust) -> Iterator[Any]:
        kind: Any = type(thing)
        watch = self.snapshot
        has_slots, ours = _layout_of(kind)
        if level is Trust.READ:
            watch.attribute(thing, "__class__")
        for name in has_slots:
            if level is not Trust.READ or self._is_named(name):
                yield watch.attribute(thing, name)
        if not kind.__dictoffset__ or (level is Trust.PURE and callable(thing) and not vars(thing)):
            return
        own = vars(thing) if level is Trust.OWN else watch.attribute(thing, "__dict__")
        is_module = hasattr(kind, "state_dict")

        def is_read(name: Any) -> bool:
            if level is Trust.PURE:
                return not str(name).startswith("__") or name == "__wrapped__"
            return name in ours or name == "__wrapped__" or (is_module and _is_part(own[name]))

        yield from self._attributes(own, is_read)


_CONSTRUCTORS = ("__init__", "__post_init__")
_NOT_OPERATORS = (*_CONSTRUCTORS, "__init_subclass__", "__annotate", "__del__", "__class__")


@functools.lru_cache(maxsize=1024)
def _layout_of(kind: type) -> tuple[list[str], frozenset[str]]:
    """The names of a class's slots, and of the attributes that our own bases of it use."""
    slots: list[str] = []
    ours: set[str] = set()
    for base in kind.__mro__:
        members = vars(base)
        if "__slots__" in members:
            slots += [name for name in members if type(members[name]) is MemberDescriptorType]
        if trust(base) is Trust.OWN:
            methods = (member for member in members.values() if type(member) is FunctionType)
            ours.update(*(uses(method.__code__).attributes for method in methods))
    return slots, frozenset(ours)


def _is_part(value: Any) -> bool:
    """A module finds its weights and its modules by their types, not by their names."""
    kind = type(value)
    is_module = hasattr(kind, "state_dict") or hasattr(kind, "_guarded")
    return value is None or is_module or issubclass(kind, Tensor)


def _importable(names: Iterable[str], package: str) -> set[str]:
    """The modules that importing these names may bind, whether absolutely or relatively."""
    bound = set()
    for name in names:
        parts = name.split(".")
        bound |= {".".join(parts[: count + 1]) for count in range(len(parts))}
        parts = package.split(".") if package else []
        bound |= {".".join([*parts[: n + 1], name]).rstrip(".") for n in range(len(parts))}
    return bound


def _filled(cells: Iterable[tuple[str, CellType]]) -> Iterator[tuple[str, CellType]]:
    for name, cell in cells:
        with contextlib.suppress(ValueError):
            _ = cell.cell_contents
            yield name, cell


def _behind(view: Any) -> Any:
    """The dict behind a class's read-only view of its members."""
    return gc.get_referents(view)[0]
