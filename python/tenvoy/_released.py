"""Keeps pickles working while the package's private files move.

A pickle names each class and function by its module. `publish` makes that the public module, so new
pickles never depend on the layout. Release 0.1.0 wrote private names, which `answer_to_old_names`
leads to today's objects.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any

# Each private module of 0.1.0 that a pickle can name, and where its contents are now.
_MOVED = {
    **{
        name: f"_array.{name[1:]}"
        for name in """_blocks _closeness _creation _elementwise _formulas _indexing _inspection
        _manipulation _products _reductions _scaled_products _sorting _statistics _tensor_array
        _type_functions""".split()
    },
    **{name: f"_hosts.{name[1:]}" for name in ("_devices", "_dtypes", "_errors")},
    "_model_source": "_model.source",
    "_model_values": "_model.values",
    "_profile": "_model.profile",
    "_tensor_data": "_model.tensor_data",
    "_transfer": "_core.transfer",
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        moved = _MOVED[self.__name__.removeprefix("tenvoy.")]
        return getattr(importlib.import_module(f"tenvoy.{moved}"), name)


def answer_to_old_names() -> None:
    """`pickle` has no hook for a renamed module, so each old name needs a module of its own."""
    for name in _MOVED:
        sys.modules.setdefault(f"tenvoy.{name}", _OldModule(f"tenvoy.{name}"))


def publish(namespace: Mapping[str, Any], names: Iterable[str] | None = None) -> None:
    """Has the classes and functions that a public module gathers name it as their home."""
    for name in namespace if names is None else names:
        member = namespace[name]
        is_own = isinstance(member, type | FunctionType) and member.__name__ == name
        if is_own and member.__module__.startswith("tenvoy.") and "._" in member.__module__:
            # A static method is pickled by its own module and dotted name.
            methods = [m.__func__ for m in vars(member).values() if isinstance(m, staticmethod)]
            for part in (member, *methods):
                part.__module__ = namespace["__name__"]


def publish_lazy(namespace: Mapping[str, Any]) -> None:
    """As `publish`, for the `__all__` of a private module that `tenvoy` loads only at first use."""
    publish({**namespace, "__name__": "tenvoy"}, namespace["__all__"])
