"""Modules that only hold other modules, or parameters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .._hosts.errors import InputTypeError
from ._module import Module, Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterList", "Sequential"]


class _List(Module):
    _kind: type

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self.extend(items)

    def _items(self) -> list[tuple[str, Any]]:
        return [(name, item) for name, item in vars(self).items() if isinstance(item, self._kind)]

    def append(self, item: Any) -> Self:
        """Adds one at the end."""
        numbers = [int(name) for name, _ in self._items() if name.isdecimal()]
        setattr(self, str(max(len(self), max(numbers, default=-1) + 1)), _checked(item, self._kind))
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        """Adds several at the end."""
        for item in list(items):
            self.append(item)
        return self

    __iadd__ = extend

    def __iter__(self) -> Iterator[Any]:
        return (item for _, item in self._items())

    def __len__(self) -> int:
        return len(self._items())

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._items()[index][1]
        part = object.__new__(type(self))
        vars(part).update(self._items()[index], training=self.training)
        return part

    def __setitem__(self, index: int, item: Any) -> None:
        setattr(self, self._items()[index][0], _checked(item, self._kind))


class ModuleList(_List):
    """Modules under the names "0", "1" and so on."""

    _kind = Module


class ParameterList(_List):
    """Parameters under the names "0", "1" and so on."""

    _kind = Parameter


class Sequential(ModuleList):
    """Runs modules one after another. They are numbered, or named by one dict."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        for module in modules:
            if isinstance(module, Mapping):
                for name, part in module.items():
                    self.add_module(name, _checked(part))
            else:
                self.append(module)

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x


class ModuleDict(Module):
    """Modules by name."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        for name, module in (modules or {}).items():
            self[name] = module

    def __setitem__(self, name: str, module: Module) -> None:
        self.add_module(name, _checked(module))

    def __getitem__(self, name: str) -> Module:
        return dict(self.named_children())[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.named_children())

    def __len__(self) -> int:
        return len(list(self.children()))

    def keys(self) -> Iterator[str]:
        """The names."""
        return iter(self)

    items = Module.named_children
    values = Module.children


def _checked(item: Any, kind: type = Module) -> Any:
    if not isinstance(item, kind):
        raise InputTypeError(f"expected a {kind.__name__}, got {type(item).__name__}")
    return item
