"""The members of `Tensor` that concern gradients."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, cast

from .._hosts.errors import InputError, InputTypeError
from .above import above
from .history import Hooks, current_trace, history_of

if TYPE_CHECKING:
    from .dispatch import TensorLike
    from .tensor import Tensor


class HookHandle:
    """What `register_hook` returns. As a `with` block, it removes the hook at the block's end."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks, self.key = hooks, object()

    def remove(self) -> None:
        """Stops the hook from being called."""
        self._hooks.pop(self.key, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


class GradientMembers:
    __slots__ = ()

    _autograd: Any

    @property
    def requires_grad(self) -> bool:
        """Whether `backward` gives this tensor, or those it was computed from, a gradient."""
        history = self._autograd
        if history is None:
            return False
        if history.seen is not None and history.seen.next is not None:
            above.recorder().catch_up(self)
        return bool(history.leaf or history.node is not None)

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        self.requires_grad_(required)

    def requires_grad_(self, required: bool = True) -> Self:
        """Sets whether this tensor collects a gradient, and returns it."""
        tensor = cast("Tensor", self)
        if not self.is_leaf:
            if not required:
                raise InputError("requires_grad: this tensor is computed; use detach()")
        elif required and tensor.dtype.kind not in "fc":
            raise InputTypeError(f"requires_grad: {tensor.dtype} tensors have no gradients")
        elif required or self._autograd is not None:
            tensor._start_recording()
            history_of(tensor).leaf = bool(required)
        return self

    @property
    def is_leaf(self) -> bool:
        """False if this tensor was computed from one that requires a gradient."""
        return not self.requires_grad or self._autograd.node is None

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that `backward` has given this leaf; see `retain_grad`."""
        tensor = cast("Tensor", self)
        if (trace := current_trace.get()) is not None:
            trace.read_grad(tensor)
        return history_of(tensor).grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        tensor = cast("Tensor", self)
        if grad is not None:
            if not isinstance(grad, GradientMembers):
                raise InputTypeError(f"grad: expected a tensor or None, got {type(grad).__name__}")
            if (grad.shape, grad.dtype) != (tensor.shape, tensor.dtype):
                wanted, given = (f"{t.dtype}{list(t.shape)}" for t in (tensor, grad))
                raise InputError(f"grad: the gradient of {wanted} cannot be {given}")
        if (trace := current_trace.get()) is not None:
            trace.write_grad(tensor)
        history_of(tensor).grad = grad

    def retain_grad(self) -> None:
        """Has `backward` fill the `grad` of this tensor, though it is no leaf."""
        if not self.requires_grad:
            raise InputError("retain_grad: the tensor does not require a gradient")
        if (node := self._autograd.node) is not None:
            node.retained += (weakref.ref(self),)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
        """Calls `hook` with each gradient of this tensor. What it returns replaces the gradient."""
        if not self.requires_grad:
            raise InputError("register_hook: the tensor does not require a gradient")
        history = self._autograd
        if (node := history.node) is None:
            hooks = history.hooks = {} if history.hooks is None else history.hooks
        else:
            node.hooks, node.custom = node.hooks or {}, True
            hooks = node.hooks.setdefault(history.output, {})
        if (trace := current_trace.get()) is not None:
            trace.refuse("it registers a hook")
        handle = HookHandle(hooks)
        hooks[handle.key] = hook
        return handle

    def backward(
        self,
        gradient: TensorLike | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
    ) -> None:
        """Adds this tensor's gradient to the `grad` of each leaf that it was computed from.

        Args:
            gradient: The weight of each element. It may be left out for one real element.
            retain_graph: Keeps the tape for another call. It defaults to `create_graph`.
            create_graph: Puts the gradients on the tape, so that they can be differentiated too.
        """
        above.backward(self, gradient, retain_graph, create_graph)
