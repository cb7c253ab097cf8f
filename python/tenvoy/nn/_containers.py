"""Modules that only hold other modules, or parameters."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .._core.facade import Facade
from .._core.tensor import Tensor
from .._hosts.errors import InputTypeError
from ._module import Module, Parameter, Weight

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


class _Container(Module):
    _kind: type = Module

    def _items(self) -> list[tuple[str, Any]]:
        return [(name, item) for name, item in vars(self).items() if isinstance(item, self._kind)]

    def _checked(self, item: Any) -> Any:
        if isinstance(item, self._kind):
            return item
        if self._kind is Weight and isinstance(item, Tensor | Facade):
            return self._kin(Parameter)(item)  # type: ignore[arg-type]
        raise InputTypeError(f"{type(self).__name__} cannot hold a {type(item).__name__}")

    def __len__(self) -> int:
        return len(self._items())


class _List(_Container):
    def _like(self, items: Iterable[Any]) -> Self:
        """Another list of these items. A subclass's constructor may take any arguments."""
        other = object.__new__(type(self))
        other.training = self.training
        return other.extend(items)

    def _renumber(self, items: Iterable[Any]) -> None:
        for name, _ in self._items():
            delattr(self, name)
        vars(self).update((str(number), item) for number, item in enumerate(items))

    def append(self, module: Any) -> Self:
        """Adds one at the end."""
        return self.extend([module])

    def extend(self, modules: Iterable[Any]) -> Self:
        """Adds several at the end."""
        numbers = [int(name) for name, _ in self._items() if name.isdecimal()]
        first = max(len(self), max(numbers, default=-1) + 1)
        for number, item in enumerate([*map(self._checked, modules)], first):
            setattr(self, str(number), item)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Any) -> Self:
        """Adds one before position `index`, and numbers them all again."""
        items = list(self)
        items.insert(index, self._checked(module))
        self._renumber(items)
        return self

    def pop(self, key: int | slice) -> Any:
        """Removes and gives what is at `key`, and numbers the rest again."""
        item = self[key]
        del self[key]
        return item

    def __add__(self, other: Iterable[Any]) -> Self:
        return self._like([*self, *other])

    def __iter__(self) -> Iterator[Any]:
        return iter([item for item in vars(self).values() if isinstance(item, self._kind)])

    def __getitem__(self, index: int | slice) -> Any:
        items = list(self)[index]
        return self._like(items) if isinstance(index, slice) else items

    def __setitem__(self, index: int, item: Any) -> None:
        setattr(self, self._items()[index][0], self._checked(item))

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)


class ModuleList(_List):
    """Modules under the names "0", "1" and so on."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def _listed_children(self) -> list[str]:
        lines, first = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            last = first + count - 1
            lines.append(
                f"({first}-{last}): {count} x {text}" if count > 1 else f"({last}): {text}"
            )
            first += count
        return lines


class ParameterList(_List):
    """Parameters under the names "0", "1" and so on."""

    _kind = Weight

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        self.extend(() if values is None else values)


class Sequential(_List):
    """Runs modules one after another. They are numbered, or named by one dict."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        for module in modules:
            if isinstance(module, Mapping):
                for name, part in module.items():
                    self.add_module(name, self._checked(part))
            else:
                self.append(module)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return list(self)[index]
        part = self._like(())
        vars(part).update(self._items()[index])
        return part

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x


class _Dict(_Container):
    def __setitem__(self, key: str, item: Any) -> None:
        self._register(key, self._checked(item))

    def __getitem__(self, key: str) -> Any:
        return dict(self._items())[key]

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> Iterable[str]:
        """The names."""
        return dict(self._items()).keys()

    def values(self) -> Iterable[Any]:
        """What the names hold."""
        return dict(self._items()).values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Each name with what it holds."""
        return dict(self._items()).items()

    def update(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Adds or replaces several, from a mapping or from pairs."""
        for key, item in dict(items).items():
            self[key] = item

    def pop(self, key: str) -> Any:
        """Removes and gives what `key` holds."""
        item = self[key]
        delattr(self, key)
        return item

    def clear(self) -> None:
        """Removes all."""
        for key in self:
            del self[key]


class ModuleDict(_Dict):
    """Modules by name."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        self.update(modules or {})


class ParameterDict(_Dict):
    """Parameters by name. As in PyTorch, those of a plain dict are added in sorted order."""

    _kind = Weight

    def __init__(self, parameters: Mapping[str, Tensor] | None = None) -> None:
        self.update(parameters or {})

    def update(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        super().update(sorted(items.items()) if type(items) is dict else items)
