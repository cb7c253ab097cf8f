"""`Module`, which holds weights and other modules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self, TypeVar

from .._core.dispatch import TensorLike, apply
from .._core.facade import Facade, plain
from .._core.history import history_of
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, asarray
from .._core.updates import clear_gradients, copy_all
from .._hosts.dtypes import DTypeLike, as_dtype
from .._hosts.errors import InputError, InputTypeError

__all__ = ["Hook", "Module", "Parameter"]

T = TypeVar("T")


class Weight:
    """What `Parameter` has in common with that of `tenvoy.torch`, which is a facade."""

    __slots__ = ()


class Parameter(Tensor, Weight):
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
    """A function that sees a module's calls, until `remove` or the end of a `with` block."""

    before = with_kwargs = False

    def __init__(
        self, module: Module, function: Callable[..., Any], before: bool, with_kwargs: bool
    ) -> None:
        self.module, self.function = module, function
        self.before, self.with_kwargs = before, with_kwargs

    def remove(self) -> None:
        """Stops the calls."""
        self.module._hooks = tuple(hook for hook in self.module._hooks if hook is not self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


class Module:
    """Subclasses keep parameters and modules as attributes, and define `forward`."""

    training = True
    # The attributes that are buffers, and whether each belongs in the state dict.
    _buffers: Mapping[str, bool] = {}
    _hooks: tuple[Hook, ...] = ()
    # What `extra_repr` shows, as a format of the module `m`.
    _shown = ""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The module's computation."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._hooks:
            return self.forward(*args, **kwargs)
        for hook in self._hooks:
            if hook.before and hook.with_kwargs:
                args, kwargs = hook.function(self, args, kwargs) or (args, kwargs)
            elif hook.before and (changed := hook.function(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        result = self.forward(*args, **kwargs)
        for hook in self._hooks:
            if not hook.before:
                changed = hook.function(self, args, *[kwargs] * hook.with_kwargs, result)
                result = result if changed is None else changed
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        # The weight would quietly drop out of training and of the state dict.
        if isinstance(self.__dict__.get(name), Weight) and not (
            value is None or _is_parameter(value)
        ):
            given = type(value).__name__
            raise InputTypeError(f"{name} takes a Parameter or None, not this {given}")
        object.__setattr__(self, name, value)

    @staticmethod
    def _kin(part: T) -> T:
        """The form of a layer's class, or of a function, that takes this module's tensors."""
        return part

    def _hook(self, hook: Hook, prepend: bool) -> Hook:
        self._hooks = (hook, *self._hooks) if prepend else (*self._hooks, hook)
        return hook

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Calls `hook(module, inputs, result)` after each call. It may give another result."""
        return self._hook(Hook(self, hook, False, with_kwargs), prepend)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Calls `hook(module, inputs)` before each call. It may give other inputs."""
        return self._hook(Hook(self, hook, True, with_kwargs), prepend)

    def _register(self, name: str, part: Any) -> None:
        if not name or "." in name or callable(getattr(type(self), name, None)):
            raise InputError(f"the name {name!r} is empty, has a dot or is taken by a method")
        setattr(self, name, part)

    def add_module(self, name: str, module: Module | None) -> None:
        """As setting the attribute."""
        self._register(name, module)

    register_module = add_module

    def register_parameter(self, name: str, parameter: Parameter | None) -> None:
        """As setting the attribute."""
        if parameter is not None and not _is_parameter(parameter):
            raise InputTypeError(f"{name} takes a Parameter or None")
        self._register(name, parameter)

    def register_buffer(
        self, name: str, tensor: TensorLike | None, persistent: bool = True
    ) -> None:
        """Adds a tensor that is not trained, but is moved and, if `persistent`, saved."""
        is_ready = tensor is None or isinstance(tensor, Facade)
        self._register(name, tensor if is_ready else as_tensor(tensor))
        self._buffers = {**self._buffers, name: persistent}

    def get_submodule(self, target: str) -> Module:
        """The module within this one that has a dotted name, such as "encoder.layers.0"."""
        found: Module = self._find(target, lambda part: isinstance(part, Module), "module")
        return found

    def get_parameter(self, target: str) -> Any:
        """The parameter that has a dotted name."""
        return self._find(target, _is_parameter, "parameter")

    def get_buffer(self, target: str) -> Any:
        """The buffer that has a dotted name."""
        return self._find(target, lambda part: any(part is b for b in self.buffers()), "buffer")

    def _find(self, target: str, fits: Callable[[Any], bool], kind: str) -> Any:
        part = functools.reduce(getattr, target.split(".") if target else (), self)
        if not fits(part):
            raise AttributeError(f"{target!r} is not a {kind}")
        return part

    def _children(self) -> Iterator[tuple[str, Module]]:
        """The modules that this one holds itself, compiled or not, under each of their names."""
        parts = ((name, getattr(held, "__wrapped__", held)) for name, held in self.__dict__.items())
        return ((name, part) for name, part in parts if isinstance(part, Module))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules that this one holds itself, each once."""
        return _once(self._children())

    def children(self) -> Iterator[Module]:
        """The modules that this one holds itself, each once."""
        return (child for _, child in self.named_children())

    def _tree(self, path: str = "", above: tuple[Module, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Each module under each of its names, which end with a dot."""
        yield path, self
        for name, child in self._children():
            if child is not self and child not in above:
                yield from child._tree(f"{path}{name}.", (*above, self))

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all within it, by default each once."""
        named = ((path[:-1], module) for path, module in self._tree(prefix and f"{prefix}."))
        return _once(named) if remove_duplicate else named

    def modules(self) -> Iterator[Module]:
        """This module and all within it, each once."""
        return (module for _, module in self.named_modules())

    def _tensors(
        self, wanted: Callable[[bool | None], bool], prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """`wanted` is asked about None for a parameter, and about `persistent` for a buffer."""
        for path, module in self._tree(prefix) if recurse else [(prefix, self)]:
            own, buffers = module.__dict__, module._buffers
            if wanted(None):
                for name, held in list(own.items()):
                    if _is_parameter(held) and name not in buffers:
                        yield path + name, held
            for name, persistent in buffers.items():
                if isinstance(own.get(name), Tensor | Facade) and wanted(persistent):
                    yield path + name, own[name]

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The parameters here and, if `recurse`, within; by default each once."""
        named = self._tensors(lambda kept: kept is None, prefix and f"{prefix}.", recurse)
        return _once(named) if remove_duplicate else named

    def parameters(self, recurse: bool = True) -> Iterator[Tensor]:
        """The parameters here and, if `recurse`, within; each once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers here and, if `recurse`, within; by default each once."""
        named = self._tensors(lambda kept: kept is not None, prefix and f"{prefix}.", recurse)
        return _once(named) if remove_duplicate else named

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers here and, if `recurse`, within; each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _state(self) -> dict[str, Tensor]:
        return dict(self._tensors(lambda persistent: persistent is not False))

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """The parameters and persistent buffers by name. They share the module's memory."""
        state = self._state().items()
        return {prefix + name: held if keep_vars else held.detach() for name, held in state}

    def load_state_dict(
        self, state: Mapping[str, TensorLike], strict: bool = True
    ) -> IncompatibleKeys:
        """Copies tensors or arrays in by name: all of them, or on any error none."""
        if not isinstance(state, Mapping):
            given = type(state).__name__
            raise InputTypeError(f"load_state_dict: expected tensors by name, got a {given}")
        own = {name: plain(held) for name, held in self._state().items()}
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

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or thaws every parameter."""
        for parameter in list(self.parameters()):
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Sets each parameter's `grad` to None, or else fills it with zeros."""
        clear_gradients(map(plain, self.parameters()), set_to_none)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on each module within, then on this one."""
        for child in list(self.children()):
            child.apply(fn)
        fn(self)
        return self

    def to(self, device: str | DTypeLike | None = None, dtype: DTypeLike | None = None) -> Self:
        """Moves parameters, their gradients and buffers to a device, and casts the floats.

        Every device is a "cpu", so that one moves nothing.
        """
        if device == "cpu":
            device = None
        elif device is not None and device not in ("native", "wasm"):
            device, dtype = None, as_dtype(device)
        place: Any = device

        def converted(t: Tensor) -> Tensor:
            return asarray(t.detach(), dtype if t.dtype.kind == "f" else None, device=place)

        tensors = [plain(held) for _, held in _once(self._tensors(lambda _: True))]
        moved = [(converted(t), None if t.grad is None else converted(t.grad)) for t in tensors]
        for tensor, (new, grad) in zip(tensors, moved, strict=True):
            if (new._engine, new.dtype) != (tensor._engine, tensor.dtype):
                trained = tensor.requires_grad
                Tensor.__init__(tensor, new._engine, new._handle)
                tensor.requires_grad_(trained).grad = grad
        return self

    def cpu(self) -> Self:
        """This module: every device runs on the CPU."""
        return self

    def float(self) -> Self:
        """`to(float32)`."""
        return self.to(dtype=as_dtype("float32"))

    def double(self) -> Self:
        """`to(float64)`."""
        return self.to(dtype=as_dtype("float64"))

    def half(self) -> Self:
        """`to(float16)`."""
        return self.to(dtype=as_dtype("float16"))

    def bfloat16(self) -> Self:
        """`to(bfloat16)`."""
        return self.to(dtype=as_dtype("bfloat16"))

    def extra_repr(self) -> str:
        """The settings that printing the module shows."""
        return self._shown.format(m=self)

    def _listed_children(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._children()]

    def __repr__(self) -> str:
        lines, children = self.extra_repr().splitlines(), self._listed_children()
        body = "".join(lines)
        if children or len(lines) > 1:
            body = "\n".join(["", *lines, *children]).replace("\n", "\n  ") + "\n"
        return f"{type(self).__name__}({body})"


def _is_parameter(held: Any) -> bool:
    return isinstance(held, Weight) or (isinstance(held, Tensor) and history_of(held).leaf)


def _once(named: Iterable[tuple[str, Any]]) -> Iterator[Any]:
    seen = set()
    for name, item in named:
        if id(item) not in seen:
            seen.add(id(item))
            yield name, item
