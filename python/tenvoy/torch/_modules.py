"""Makes the namespace's small modules, and has `import torch` find all of them."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import tenvoy as tv

HOME = "tenvoy.torch"


def lacking(home: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module, which tells that a name may be PyTorch's all the same."""

    def refuse(name: str) -> Any:
        raise AttributeError(f"{home} has no {name!r}: it holds only a part of PyTorch")

    return refuse


def module(name: str, doc: str, members: Mapping[str, Any]) -> Any:
    """A module that only gathers names, which `import` finds as it does a file."""
    made = sys.modules[f"{HOME}.{name}"] = ModuleType(f"{HOME}.{name}", doc)
    vars(made).update(members, __path__=[], __getattr__=lacking(made.__name__))
    return made


def unavailable(name: str, reason: str) -> type:
    """A name that programs import, and only use on machines that have a GPU or many nodes."""

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise tv.UnsupportedError(f"{name}: {reason}")

    return type(name, (), {"__init__": refuse, "__doc__": f"Raises when called: {reason}."})


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers for `torch` and the modules within it with those of `tenvoy.torch`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "torch":
            return None
        if f"tenvoy.{name}" not in sys.modules and not importlib.util.find_spec(f"tenvoy.{name}"):
            raise ModuleNotFoundError(f"{HOME} stands in for torch, and has no {name}", name=name)
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        # `import` gives whatever is under the name once this returns.
        sys.modules[module.__name__] = importlib.import_module(f"tenvoy.{module.__name__}")


_ALIAS = _Alias()


def install() -> None:
    """Makes `import torch`, `import torch.nn as nn` and their kin give this package from now on.

    Raises:
        UnsupportedError: If real PyTorch has already been imported.
    """
    if sys.modules.get("torch", sys.modules[HOME]) is not sys.modules[HOME]:
        raise tv.UnsupportedError("install: PyTorch is already imported; call install() first")
    if _ALIAS not in sys.meta_path:
        sys.meta_path.insert(0, _ALIAS)
