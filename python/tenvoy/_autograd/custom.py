"""Functions whose gradients their users write."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from .._core.dispatch import start_recording
from .._core.mode import grad_enabled
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.errors import InputError, InputTypeError
from .rules import Call
from .rules.table import zeros
from .tape import Node

Function = TypeVar("Function", bound=Callable[..., Any])


def attach(
    name: str,
    inputs: Sequence[Any],
    outputs: Sequence[Tensor],
    rule: Callable[[Call], Sequence[Any]] | None,
) -> list[Tensor]:
    """New tensors on the memory of `outputs`, whose gradients `rule` takes back to `inputs`.

    The rule gives a gradient or None for each input. With no rule, `backward` raises here.
    """
    attached = [output.detach() for output in outputs]
    if grad_enabled.get() and any(map(_is_on_tape, inputs)):
        start_recording()
        # The brackets keep a user's name apart from those of the ops.
        node = Node(f"{name}()", {}, list(inputs), attached)
        node.rule = None if rule is None else lambda _, op: _checked(op, rule(op))
        node.custom = True
    return attached


def _is_on_tape(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _checked(op: Call, parts: Sequence[Any]) -> list[Tensor | None]:
    """What a user's rule gave, as tensors that the tape can sum to their inputs' shapes."""
    if len(parts) != len(op.inputs):
        raise InputError(
            f"backward: the gradient of {op.name} gave {len(parts)} results "
            f"for {len(op.inputs)} arguments"
        )
    checked: list[Tensor | None] = []
    for index, (part, x) in enumerate(zip(parts, op.inputs, strict=True)):
        if part is None or not _is_on_tape(x):
            checked.append(None)
            continue
        gradient = as_tensor(part, x._engine)
        pairs = zip(x.shape[::-1], gradient.shape[::-1], strict=False)
        if gradient.ndim < x.ndim or any(own not in (1, given) for own, given in pairs):
            raise InputError(
                f"backward: the gradient of {op.name} gave {list(gradient.shape)} "
                f"for argument {index}, of {list(x.shape)}"
            )
        if not isinstance(part, Tensor):
            # It was computed off the tape, so its own derivative is unknown, not zero.
            sources = [*op.inputs, *op.gradients]
            (gradient,) = attach(f"the array from {op.name[:-2]}", sources, [gradient], None)
        checked.append(gradient)
    return checked


def custom_gradient(gradient: Callable[..., Any]) -> Callable[[Function], Function]:
    """A decorator that gives a function a gradient of your own, in place of that of its ops.

    The function gets its arguments detached, so it may use NumPy or ops that have no gradient. It
    returns a tensor or a tuple of them.

    Args:
        gradient: Called as `gradient(g, y, *args, **kwargs)` with the result `y` and its gradient
            `g`, which are tuples if the function returns one. It gives the gradient of the only
            positional argument, or a tuple with a gradient or None for each. If it is written in
            tensor ops, higher derivatives work too.

    Example:
        >>> @tv.custom_gradient(lambda g, y, x: g)
        ... def round_straight_through(x):
        ...     return tv.round(x)
        >>> x = tv.asarray(0.7, requires_grad=True)
        >>> tv.grad(round_straight_through(x) * 3, x)[0].item()
        3.0
    """

    def decorate(function: Function) -> Function:
        name = getattr(function, "__name__", type(function).__name__)

        @functools.wraps(function)
        def with_gradient(*args: Any, **kwargs: Any) -> Any:
            result = function(*(x.detach() if _is_on_tape(x) else x for x in args), **kwargs)
            several = isinstance(result, tuple | list)
            outputs = list(result) if several else [result]
            if not all(isinstance(y, Tensor) for y in outputs):
                raise InputTypeError(f"{name}: a function with a custom gradient returns tensors")
            if grad_enabled.get() and any(y.requires_grad for y in outputs):
                raise InputError(
                    f"{name}: it uses a tensor that requires a gradient and is no positional "
                    "argument, which its custom gradient would miss; pass it in, or detach() it"
                )

            def rule(op: Call) -> Sequence[Any]:
                pairs = zip(op.gradients, op.outputs, strict=True)
                g = tuple(zeros(y, y.shape) if part is None else part for part, y in pairs)
                y = tuple(op.outputs)
                parts = gradient(*((g, y) if several else (g[0], y[0])), *op.inputs, **kwargs)
                return parts if isinstance(parts, tuple | list) else [parts]

            attached = attach(name, args, outputs, rule)
            return tuple(attached) if several else attached[0]

        return cast(Function, with_gradient)

    return decorate
