"""`torch.nn.Module` and `Parameter`."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, Self

import tenvoy as tv

from ...nn._module import IncompatibleKeys, Weight
from .._tensor import Tensor, target_dtype
from .._translation import for_torch, wrap
from .._types import check_device


class Parameter(Tensor, Weight):
    """A tensor that a module trains. It shares the memory of `data`."""

    __module__ = "tenvoy.torch.nn"

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        own = tv.asarray(Tensor() if data is None else data)
        self._tensor = own.detach().requires_grad_(requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class _Parts(MutableMapping[str, Any]):
    """A module's attributes of one kind, as the dict that PyTorch keeps them in."""

    def __init__(self, module: Module, kind: type) -> None:
        self._module, self._kind = module, kind

    def _parts(self) -> dict[str, Any]:
        return {n: part for n, part in vars(self._module).items() if isinstance(part, self._kind)}

    def __getitem__(self, name: str) -> Any:
        return self._parts()[name]

    def __setitem__(self, name: str, part: Any) -> None:
        setattr(self._module, str(name), part)

    def __delitem__(self, name: str) -> None:
        delattr(self._module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts())

    def __len__(self) -> int:
        return len(self._parts())


class _Loaded(IncompatibleKeys):
    def __repr__(self) -> str:
        return super().__repr__() if any(self) else "<All keys matched successfully>"


class Module(tv.nn.Module):
    """`tenvoy.nn.Module`, whose parameters and buffers are PyTorch's tensors."""

    __module__ = "tenvoy.torch.nn"

    def __init__(self) -> None:
        # A layer's own constructor comes next in line, and only that layer's class calls it.
        pass

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, tv.nn.Parameter):
            own, value = value, object.__new__(Parameter)
            value._tensor = own
        elif isinstance(value, tv.Tensor):
            value = wrap(value)
        super().__setattr__(name, value)

    @property
    def _modules(self) -> _Parts:
        return _Parts(self, tv.nn.Module)

    @property
    def _parameters(self) -> _Parts:
        return _Parts(self, Parameter)

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> Any:
        return collections.OrderedDict(super().state_dict(prefix=prefix, keep_vars=keep_vars))

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> _Loaded:
        try:
            return _Loaded(*super().load_state_dict(state_dict, strict))
        except tv.InputError as error:
            raise for_torch(error) from None

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Casts the floats to a dtype, or to that of a tensor. A device must be the CPU."""
        return tv.nn.Module.to(self, dtype=target_dtype(args, kwargs))

    def type(self, dst_type: Any) -> Self:
        """`to` a dtype, or that of a type such as `torch.FloatTensor`."""
        return self.to(getattr(dst_type, "dtype", dst_type))

    def cuda(self, device: Any = None) -> None:
        """Raises, since there is no GPU."""
        check_device("cuda")
