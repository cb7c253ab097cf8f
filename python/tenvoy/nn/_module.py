"""`Module`, which holds weights and other modules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from .._core.dispatch import TensorLike, apply
from .._core.history import history_of
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, asarray
from .._core.updates import clear_gradients, copy_all
from .._hosts.dtypes import DTypeLike, as_dtype
from .._hosts.errors import InputError, InputTypeError

__all__ = ["Module", "Parameter"]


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


class Hook:
    """A function that sees a module's calls, until `remove`."""

    def __init__(self, module: Module, function: Callable[..., Any]) -> None:
        self.module, self.function = module, function

    def remove(self) -> None:
        self.module._hooks = tuple(hook for hook in self.module._hooks if hook is not self)


class Module:
    """Subclasses keep parameters and modules as attributes, and define `forward`."""

    training = True
    # The attributes that are buffers, and whether each belongs in the state dict.
    _buffers: Mapping[str, bool] = {}
    _hooks: tuple[Hook, ...] = ()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The module's computation."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self.forward(*args, **kwargs)
        for hook in self._hooks:
            changed = hook.function(self, args, result)
            result = result if changed is None else changed
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        # The weight would quietly drop out of training and of the state dict.
        if isinstance(self.__dict__.get(name), Parameter) and not (
            value is None or _is_parameter(value)
        ):
            given = type(value).__name__
            raise InputTypeError(f"{name} takes a Parameter or None, not this {given}")
        object.__setattr__(self, name, value)

    def register_forward_hook(self, hook: Callable[[Any, tuple[Any, ...], Any], Any]) -> Hook:
        """Calls `hook(module, inputs, result)` after each call. It may give another result."""
        self._hooks += (Hook(self, hook),)
        return self._hooks[-1]

    def _register(self, name: str, part: Any) -> None:
        if not name or "." in name or callable(getattr(type(self), name, None)):
            raise InputError(f"the name {name!r} is empty, has a dot or is taken by a method")
        setattr(self, name, part)

    def add_module(self, name: str, module: Module | None) -> None:
        """As setting the attribute."""
        self._register(name, module)

    def register_parameter(self, name: str, parameter: Parameter | None) -> None:
        """As setting the attribute."""
        if parameter is not None and not _is_parameter(parameter):
            raise InputTypeError(f"{name} takes a Parameter or None")
        self._register(name, parameter)

    def register_buffer(
        self, name: str, tensor: TensorLike | None, persistent: bool = True
    ) -> None:
        """Adds a tensor that is not trained, but is moved and, if `persistent`, saved."""
        self._register(name, None if tensor is None else as_tensor(tensor))
        self._buffers = {**self._buffers, name: persistent}

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules that this one holds itself, compiled or not."""
        parts = ((name, getattr(held, "__wrapped__", held)) for name, held in self.__dict__.items())
        return ((name, part) for name, part in parts if isinstance(part, Module))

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
                    if (_is_parameter(held) or persistent is not None) and wanted(persistent):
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
        if not isinstance(state, Mapping):
            given = type(state).__name__
            raise InputTypeError(f"load_state_dict: expected tensors by name, got a {given}")
        own = self._state()
        # A file keeps a shared weight under one of its names, and older ones have no batch count.
        found = {id(tensor) for name, tensor in own.items() if name in state}
        missing = [name for name, tensor in own.items() if id(tensor) not in found]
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
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def requires_grad_(self, required: bool = True) -> Self:
        """Freezes or thaws every parameter."""
        for parameter in list(self.parameters()):
            parameter.requires_grad_(required)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Sets each parameter's `grad` to None, or else fills it with zeros."""
        clear_gradients(self.parameters(), set_to_none)

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Calls `function` on each module within, then on this one."""
        for child in list(self.children()):
            child.apply(function)
        function(self)
        return self

    def to(self, device: str | DTypeLike | None = None, dtype: DTypeLike | None = None) -> Self:
        """Moves parameters and buffers to a device, and casts the floats. Gradients are dropped.

        Every device is a "cpu", so that one moves nothing.
        """
        if device == "cpu":
            device = None
        elif device is not None and device not in ("native", "wasm"):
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

    def float(self) -> Self:
        """`to(float32)`."""
        return self.to("float32")

    def double(self) -> Self:
        """`to(float64)`."""
        return self.to("float64")

    def half(self) -> Self:
        """`to(float16)`."""
        return self.to("float16")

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


def _is_parameter(held: Any) -> bool:
    return isinstance(held, Parameter) or (isinstance(held, Tensor) and history_of(held).leaf)


def _once(named: Iterable[tuple[str, Any]]) -> Iterator[Any]:
    seen = set()
    for name, item in named:
        if id(item) not in seen:
            seen.add(id(item))
            yield name, item
