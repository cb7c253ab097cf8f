"""Says how far each library's code can be trusted by a compiled function.

The lists name what is known to be safe. Any other part of the standard library, and any other
compiled extension, may read state that nobody can watch, so its callers are not replayed.
"""

from __future__ import annotations

import enum
import functools
import sys
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any


class Trust(enum.Enum):
    # tenvoy's own code, which tells the trace of any state of its own that it reads.
    OWN = enum.auto()
    # Its results depend on its arguments alone.
    PURE = enum.auto()
    # Python code from anywhere else, which is read to see what it uses.
    READ = enum.auto()
    NONE = enum.auto()


_PURE = frozenset(
    """abc argparse array bisect builtins cmath collections configparser contextlib copy dataclasses
    enum fractions functools heapq itertools json logging math ml_dtypes numbers numpy operator
    pprint re reprlib sre statistics string struct textwrap types typing warnings weakref
    weakrefset""".split()
)
# Functions of those libraries, and of ours, that use files, clocks or the interpreter's state.
_IMPURE_NAMES = frozenset(
    """ArgumentParser DataSource __import__ breakpoint datetime64 eval exec fromfile fromregex
    genfromtxt get_printoptions geterr globals id input load load_async load_train loadtxt memmap
    metadata open open_memmap save savetxt savez savez_compressed""".split()
)
# These read attributes whose names need not stand in their caller's code.
_REFLECTIVE_LIBRARIES = frozenset({"copy", "dataclasses", "json", "pprint", "string"})
_REFLECTIVE_NAMES = frozenset(
    "attrgetter delattr dir getattr hasattr locals methodcaller setattr vars".split()
)
_HEAP_TYPE = 1 << 9


def home(thing: Any) -> str:
    """The module that defines `thing`, or its class."""
    kind = type(thing)
    if kind is FunctionType:
        # `functools.wraps` copies `__module__`, but not the globals.
        return str(thing.__globals__.get("__name__"))
    if issubclass(kind, ModuleType):
        return str(vars(thing).get("__name__"))
    if kind is BuiltinFunctionType and thing.__module__ is None:
        return home(thing.__self__)
    is_named = kind is BuiltinFunctionType or issubclass(kind, type)
    return str(getattr(thing if is_named else kind, "__module__", None))


def library(thing: Any) -> str:
    return home(thing).partition(".")[0]


@functools.lru_cache(maxsize=1024)
def _trust_in(module: str) -> Trust:
    package = module.partition(".")[0]
    if package == "tenvoy":
        return Trust.OWN
    if module.startswith(("numpy.random", "numpy.ctypeslib")):
        return Trust.NONE
    is_standard = package in sys.stdlib_module_names
    # The C half of a standard module has an underscore before its name.
    if (package.removeprefix("_") if is_standard else package) in _PURE:
        return Trust.PURE
    return Trust.NONE if is_standard else Trust.READ


def trust(thing: Any) -> Trust:
    kind, found = type(thing), _trust_in(home(thing))
    if found is Trust.READ:
        is_opaque = kind is BuiltinFunctionType or (issubclass(kind, type) and is_compiled(thing))
        return Trust.NONE if is_opaque else found
    if issubclass(kind, type) and thing.__module__ == "builtins" and thing.__flags__ & _HEAP_TYPE:
        # An extension's class that names no module of its own.
        return Trust.NONE
    if found is Trust.PURE and _is_users_class(thing if issubclass(kind, type) else kind):
        return Trust.READ
    return Trust.NONE if _name(thing) in _IMPURE_NAMES else found


def _is_users_class(kind: type) -> bool:
    """A class that a library makes for its caller, as `make_dataclass` does, may bear its name."""
    is_listed = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    return bool(kind.__flags__ & _HEAP_TYPE) and not is_listed and not is_compiled(kind)


def reflects(thing: Any) -> bool:
    """Whether this function or class of a trusted library may read any attribute of an object."""
    is_accessor = library(thing) in ("builtins", "operator", "_operator")
    names = {_name(thing), type(thing).__name__}
    return library(thing) in _REFLECTIVE_LIBRARIES or (
        is_accessor and not _REFLECTIVE_NAMES.isdisjoint(names)
    )


def _name(thing: Any) -> str | None:
    """The name of a function or class. A method's has its class's name before it."""
    is_named = isinstance(thing, FunctionType | BuiltinFunctionType | type)
    return thing.__qualname__ if is_named else None


def is_compiled(kind: type) -> bool:
    """Whether C code defines this class, so that its instances hold more than their attributes."""
    members = vars(kind)
    return getattr(members.get("__new__"), "__self__", None) is kind or any(
        type(member) in (WrapperDescriptorType, MethodDescriptorType)
        and member.__objclass__ is kind
        for member in members.values()
    )
