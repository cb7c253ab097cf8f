"""The form of a rule, and what rules share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from ..._core.dispatch import apply
from ..._core.mode import grad_enabled
from ..._core.tensor import Tensor


class Call(NamedTuple):
    """An op as it ran. `gradients` has one entry for each output, None if none arrived."""

    name: str
    inputs: Sequence[Any]
    outputs: Sequence[Tensor]
    attrs: dict[str, Any]
    gradients: Sequence[Any]

    def get(self, name: str, default: Any) -> Any:
        value = self.attrs.get(name)
        return default if value is None else value

    def padded(self, count: int) -> list[Any]:
        """The inputs, with None for optional ones that were left off."""
        return [*self.inputs, *[None] * (count - len(self.inputs))]


# For each input: its gradient, a function that gives it if it is needed, or None if it has none.
# The tape sums or stretches it to the input's shape, and casts it to the input's dtype.
Parts = Sequence[Tensor | Callable[[], Tensor | None] | None]
Rule = Callable[[Tensor, Call], Parts]
# Runs a fused op as simpler ones when gradients are needed; None leaves it to its rule.
# It takes the op's name, then its inputs and attributes.
Composite = Callable[..., list[Tensor] | None]


F = TypeVar("F", bound=Callable[..., Any])


class Family:
    """One file's tables, by op name. The folder's `__init__.py` joins them."""

    def __init__(self) -> None:
        self.rules: dict[str, Rule] = {}
        self.composites: dict[str, Composite] = {}
        self.composed_forms: dict[str, Composite] = {}

    def rule(self, *names: str) -> Callable[[F], F]:
        """Declares the gradient of these ops."""
        return _entered(self.rules, names)

    def composite(self, *names: str) -> Callable[[F], F]:
        """Declares the simpler ops that run in place of these whenever a gradient is needed."""
        return _entered(self.composites, names)

    def composed_form(self, *names: str) -> Callable[[F], F]:
        """Declares the simpler ops to differentiate under `create_graph`, in place of the rule."""
        return _entered(self.composed_forms, names)


def _entered(table: dict[str, Any], names: Sequence[str]) -> Callable[[F], F]:
    def enter(function: F) -> F:
        table.update(dict.fromkeys(names, function))
        return function

    return enter


def builds_graph() -> bool:
    """Whether the running rule's own ops go on the tape, to be differentiated in their turn."""
    return grad_enabled.get()


def summed_to(gradient: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Undoes broadcasting."""
    own = gradient.shape
    if own != shape:
        extra = len(own) - len(shape)
        axes = [i for i, n in enumerate(own) if i < extra or (n != 1 and shape[i - extra] == 1)]
        if axes:
            keep = len(axes) > max(extra, 0)
            gradient = apply("sum", gradient, axes=axes, keepdims=keep)
            if keep and extra > 0:
                gradient = reshape(gradient, gradient.shape[extra:])
        if gradient.shape != shape:
            gradient = apply("broadcast_to", gradient, shape=shape)
    return gradient


def fitted(gradient: Tensor, like: Tensor) -> Tensor:
    if (gradient._layout or gradient._describe()) == (like._layout or like._describe()):
        return gradient
    gradient = summed_to(gradient, like.shape)
    if gradient.dtype is not like.dtype:
        if gradient.dtype.kind == "c" and like.dtype.kind != "c":
            gradient = apply("real", gradient)
        gradient = apply("cast", gradient, dtype=like.dtype)
    return gradient


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if x.shape == tuple(shape) else apply("reshape", x, shape=list(shape))


def zeros(like: Tensor, shape: Sequence[int]) -> Tensor:
    return apply("full", on=like._engine, shape=list(shape), value=0, dtype=like.dtype)


def where(condition: Any, a: Any, b: Any) -> Tensor:
    return apply("where", condition, a, b)


def conj(x: Any) -> Any:
    if isinstance(x, Tensor):
        return apply("conj", x) if x.dtype.kind == "c" else x
    return x.conjugate()


def transposed(x: Tensor) -> Tensor:
    last = x.ndim - 1
    return apply("permute", x, axes=[*range(last - 1), last, last - 1])


def product_of_rest(lines: Tensor) -> Tensor:
    """What comes before each element of a line times what comes after. Dividing fails at zeros."""
    before, after = (
        apply("cumprod", lines, axis=-1, exclusive=True, reverse=reverse)
        for reverse in (False, True)
    )
    return before * after


def listed(value: Any) -> list[Any]:
    """An attribute for which one value stands for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def axes_of(axes: Any, rank: int) -> list[int]:
    return (
        list(range(rank)) if axes is None else sorted(axis % max(rank, 1) for axis in listed(axes))
    )
