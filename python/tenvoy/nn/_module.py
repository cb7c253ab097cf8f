"""`Module`, which holds weights and other modules, and the plain containers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from .._autograd.history import history_of, no_grad
from .._dispatch import TensorLike, apply
from .._dtypes import DTypeLike, as_dtype
from .._errors import InputError
from .._tensor import Tensor
from .._transfer import as_tensor, asarray
from .._updates import copy_all

__all__ = ["Module", "ModuleDict", "ModuleList", "Parameter", "Sequential"]


class Parameter(Tensor):
    """A tensor that a module trains: it is found by being one of the module's attributes."""

    __slots__ = ()

    def __init__(self, data: TensorLike, requires_grad: bool = True) -> None:
        with no_grad():
            own = apply("copy", as_tensor(data))
        super().__init__(own._engine, own._handle)
        self.requires_grad_(requires_grad)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameter, (self.detach(), self.requires_grad)


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """Subclasses keep parameters and modules as attributes, and define `forward`."""

    training = True
    # The attributes that are buffers, and whether each belongs in the state dict.
    _buffers: Mapping[str, bool] = {}

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The module's computation."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def register_buffer(
        self, name: str, tensor: TensorLike | None, persistent: bool = True
    ) -> None:
        """Adds a tensor that is not trained, but is moved and, if `persistent`, saved."""
        self._buffers = {**self._buffers, name: persistent}
        setattr(self, name, None if tensor is None else as_tensor(tensor))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules that this one holds itself."""
        return ((name, part) for name, part in self.__dict__.items() if isinstance(part, Module))

    def children(self) -> Iterator[Module]:
        """The modules that this one holds itself."""
        return (child for _, child in self.named_children())

    def _tree(self, path: str = "", above: tuple[Module, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Each module under each of its names, which end with a dot."""
        yield path, self
        for name, child in self.named_children():
            if child is not self and child not in above:
                yield from child._tree(f"{path}{name}.", (*above, self))

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module and all within it, each once."""
        return _once((path[:-1], module) for path, module in self._tree())

    def modules(self) -> Iterator[Module]:
        """This module and all within it, each once."""
        return (module for _, module in self.named_modules())

    def _tensors(self, wanted: Callable[[bool | None], bool]) -> Iterator[tuple[str, Tensor]]:
        """`wanted` is asked about None for a parameter, and about `persistent` for a buffer."""
        for path, module in self._tree():
            for name, held in module.__dict__.items():
                if isinstance(held, Tensor):
                    persistent = module._buffers.get(name)
                    trained = isinstance(held, Parameter) or history_of(held).leaf
                    if (trained or persistent is not None) and wanted(persistent):
                        yield path + name, held

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """The parameters here and within, each once."""
        return _once(self._tensors(lambda persistent: persistent is None))

    def parameters(self) -> Iterator[Tensor]:
        """The parameters here and within, each once."""
        return (parameter for _, parameter in self.named_parameters())

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """The buffers here and within, each once."""
        return _once(self._tensors(lambda persistent: persistent is not None))

    def buffers(self) -> Iterator[Tensor]:
        """The buffers here and within, each once."""
        return (buffer for _, buffer in self.named_buffers())

    def _state(self) -> dict[str, Tensor]:
        return dict(self._tensors(lambda persistent: persistent is not False))

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and persistent buffers by name. They share the module's memory."""
        return {name: tensor.detach() for name, tensor in self._state().items()}

    def load_state_dict(
        self, state: Mapping[str, TensorLike], strict: bool = True
    ) -> IncompatibleKeys:
        """Copies tensors or arrays in by name: all of them, or on any error none."""
        own = self._state()
        # A file keeps a shared weight under one of its names, and older ones have no batch count.
        given = {id(tensor) for name, tensor in own.items() if name in state}
        missing = [name for name, tensor in own.items() if id(tensor) not in given]
        missing = [name for name in missing if not name.endswith("num_batches_tracked")]
        unexpected = [name for name in state if name not in own]
        if strict and (missing or unexpected):
            raise InputError(f"load_state_dict: missing {missing}, unexpected {unexpected}")
        copy_all(
            "load_state_dict", {name: (own[name], state[name]) for name in state if name in own}
        )
        return IncompatibleKeys(missing, unexpected)

    def train(self, mode: bool = True) -> Self:
        """Sets `training`, which dropout and batch norm read, here and within."""
        self.training = mode
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def requires_grad_(self, required: bool = True) -> Self:
        """Freezes or thaws every parameter."""
        for parameter in list(self.parameters()):
            parameter.requires_grad_(required)
        return self

    def zero_grad(self) -> None:
        """Sets each parameter's `grad` to None."""
        for parameter in self.parameters():
            parameter.grad = None

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Calls `function` on each module within, then on this one."""
        for module in reversed(list(self.modules())):
            function(module)
        return self

    def to(self, device: str | DTypeLike | None = None, dtype: DTypeLike | None = None) -> Self:
        """Moves parameters and buffers to a device, and casts the floats. Gradients are dropped."""
        if device is not None and device not in ("native", "wasm"):
            device, dtype = None, as_dtype(device)
        tensors = [tensor for _, tensor in _once(self._tensors(lambda _: True))]
        place: Any = device
        moved = [
            asarray(t.detach(), dtype if t.dtype.kind == "f" else None, device=place)
            for t in tensors
        ]
        for tensor, new in zip(tensors, moved, strict=True):
            if (new._engine, new.dtype) != (tensor._engine, tensor.dtype):
                trained = tensor.requires_grad
                Tensor.__init__(tensor, new._engine, new._handle)
                tensor.requires_grad_(trained)
        return self

    def __repr__(self) -> str:
        own = self.__dict__.items()
        parts = [
            f"{name}={held.dtype}{list(held.shape)}"
            for name, held in own
            if isinstance(held, Parameter)
        ]
        lines = "".join(f"\n{name}: {child!r}" for name, child in self.named_children())
        body = lines.replace("\n", "\n  ") + "\n" if lines else ""
        return f"{type(self).__name__}({', '.join(parts)}{body})"


def _once(named: Iterable[tuple[str, Any]]) -> Iterator[Any]:
    seen = set()
    for name, item in named:
        if id(item) not in seen:
            seen.add(id(item))
            yield name, item


class ModuleList(Module):
    """Modules under the names "0", "1" and so on."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self.extend(modules)

    def append(self, module: Module) -> Self:
        """Adds a module at the end."""
        setattr(self, str(len(self)), _checked(module))
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Adds modules at the end."""
        for module in modules:
            self.append(module)
        return self

    def __iter__(self) -> Iterator[Module]:
        return self.children()

    def __len__(self) -> int:
        return len(list(self.children()))

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return list(self)[index]
        part = type(self)()
        part.__dict__.update(list(self.named_children())[index], training=self.training)
        return part

    def __setitem__(self, index: int, module: Module) -> None:
        setattr(self, list(self.named_children())[index][0], _checked(module))


class Sequential(ModuleList):
    """Runs modules one after another. They are numbered, or named by one dict."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        for module in modules:
            if isinstance(module, Mapping):
                self.__dict__.update((name, _checked(part)) for name, part in module.items())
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
        if hasattr(type(self), name):
            raise InputError(f"ModuleDict: the name {name!r} is taken by a method")
        setattr(self, name, _checked(module))

    def __getitem__(self, name: str) -> Module:
        return dict(self.named_children())[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.named_children())

    def __len__(self) -> int:
        return len(list(self.children()))

    items = Module.named_children
    values = Module.children
    keys = __iter__


def _checked(module: Module) -> Module:
    if not isinstance(module, Module):
        raise InputError(f"expected a module, got {type(module).__name__}")
    return module
