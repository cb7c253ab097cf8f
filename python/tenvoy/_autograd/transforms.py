"""Turns a function into one that gives its derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._core.dispatch import apply
from .._core.mode import enable_grad, grad_enabled, set_grad_enabled
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.errors import InputError, InputTypeError
from .backward import grad, nodes_behind
from .rules.table import reshape, zeros
from .tape import edge_of, next_order


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives the value of `function`, which is one real number, and its gradient.

    Args:
        function: What to differentiate.
        argnums: The position of the argument to differentiate by, or several for a tuple of
            gradients. Such an argument is a tensor, an array, a float, or lists, tuples and dicts
            of them, and its gradient has the same form.
        has_aux: Whether `function` returns a pair of the value and anything else. The pair then
            stands in the value's place.

    Example:
        >>> value, slope = tv.value_and_grad(lambda x: x**3)(2.0)
        >>> value.item(), slope.item()
        (8.0, 12.0)
    """
    _check("value_and_grad", function, argnums)

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        run = _Run("value_and_grad", function, argnums, args, kwargs)
        if has_aux and not (isinstance(run.result, tuple | list) and len(run.result) == 2):
            raise InputError("value_and_grad: with has_aux, the function must return a pair")
        value = run.result[0] if has_aux else run.result
        if not isinstance(value, Tensor) or value.size != 1 or value.dtype.kind != "f":
            given = (
                f"{value.dtype}{list(value.shape)}" if isinstance(value, Tensor) else repr(value)
            )
            raise InputError(f"value_and_grad: expected one float in a tensor, got {given}")
        gradients = run.shaped(run.gradients(value, None, again=False))
        return _mapped(run.released, run.result), gradients

    return differentiated


def jacobian(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that gives the derivative of each element of `function`'s real result.

    For a result `y` and an argument `x` it has the shape `y.shape + x.shape`, and takes one
    backward pass for each element of `y`.

    Args:
        function: It returns a tensor, or lists, tuples and dicts of them.
        argnums: As for `value_and_grad`.

    Example:
        >>> tv.jacobian(lambda x: x * x)(tv.asarray([1.0, 2.0])).tolist()
        [[2.0, 0.0], [0.0, 4.0]]
    """
    _check("jacobian", function, argnums)

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        run = _Run("jacobian", function, argnums, args, kwargs)

        def of(y: Any) -> Any:
            if not isinstance(y, Tensor) or y.dtype.kind != "f":
                given = y.dtype if isinstance(y, Tensor) else type(y).__name__
                raise InputTypeError(f"jacobian: the result must be real floats, not {given}")
            places = reshape(apply("arange", on=y._engine, start=0, stop=y.size, step=1), y.shape)
            rows = [run.gradients(y, places == place, again=True) for place in range(y.size)]
            with set_grad_enabled(run.stays_on_tape):
                return run.shaped(
                    reshape(
                        apply("stack", *(row[index] for row in rows), axis=0), y.shape + x.shape
                    )
                    if rows
                    else zeros(x, y.shape + x.shape)
                    for index, x in enumerate(run.inputs)
                )

        return _mapped(of, run.result)

    return differentiated


def hessian(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that gives the second derivatives of `function`.

    For a result `y` and an argument `x` they have the shape `y.shape + x.shape + x.shape`.

    Args:
        function: What to differentiate.
        argnums: As for `value_and_grad`. Several give a tuple of tuples.

    Example:
        >>> tv.hessian(lambda x: x[0] ** 2 * x[1])(tv.asarray([1.0, 2.0])).tolist()
        [[4.0, 2.0], [2.0, 0.0]]
    """
    _check("hessian", function, argnums)
    return jacobian(jacobian(function, argnums), argnums)


def _check(name: str, function: Any, argnums: Any) -> None:
    positions = argnums if isinstance(argnums, tuple | list) else [argnums]
    if not callable(function) or not positions or not all(type(n) is int for n in positions):
        raise InputTypeError(
            f"{name}: expected a function and the positions of its arguments; "
            f"the arguments go to the result, as in {name}(f)(x)"
        )


def _mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """Nested lists, tuples and dicts, with each of their other items changed."""
    if isinstance(tree, dict):
        return {key: _mapped(change, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [_mapped(change, item) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    return change(tree)


class _Run:
    """One call of a function on the tape, with stand-ins for the arguments that vary."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        argnums: int | Sequence[int],
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> None:
        positions = [argnums] if isinstance(argnums, int) else argnums
        if not all(-len(args) <= position < len(args) for position in positions):
            raise InputError(f"{name}: argnums is {argnums}, but {len(args)} arguments were given")
        if len({position % len(args) for position in positions}) < len(positions):
            raise InputError(f"{name}: argnums {argnums} names an argument twice")
        self.inputs: list[Tensor] = []
        own_leaves: list[Tensor] = []

        def stand_in(given: Any) -> Tensor:
            x = as_tensor(given)
            if x.dtype.kind not in "fc":
                raise InputTypeError(f"{name}: cannot differentiate by an argument of {x.dtype}")
            if not x.requires_grad:
                x = x.detach().requires_grad_()
                own_leaves.append(x)
            self.inputs.append(apply("identity", x))
            return self.inputs[-1]

        start, args = next_order(), list(args)
        with enable_grad():
            for position in positions:
                args[position] = _mapped(stand_in, args[position])
            varied = tuple(args[position] for position in positions)
            # This copy of the form is safe from a function that changes its lists and dicts.
            self._form = _mapped(id, varied[0] if isinstance(argnums, int) else varied)
            self.result = function(*args, **kwargs)
        # If an outer tape can reach the result, it must be able to reach the derivatives too.
        self.stays_on_tape = grad_enabled.get() and self._has_outer_source(start, own_leaves)

    def _has_outer_source(self, start: int, own_leaves: Sequence[Tensor]) -> bool:
        results: list[Any] = []
        _mapped(results.append, self.result)
        tensors = [y for y in results if isinstance(y, Tensor) and y.requires_grad]
        edges = [edge for node in nodes_behind(tensors, start) for edge in node.edges]
        own = set(map(id, own_leaves))
        return any(
            edge[0].order < start if isinstance(edge, tuple) else id(edge) not in own
            for edge in (*edges, *map(edge_of, tensors))
            if edge is not None
        )

    def gradients(self, y: Tensor, seed: Tensor | None, again: bool) -> list[Tensor]:
        if not y.requires_grad or not self.inputs:
            return [zeros(x, x.shape) for x in self.inputs]
        return grad(y, self.inputs, seed, again or self.stays_on_tape, self.stays_on_tape)

    def shaped(self, derivatives: Iterable[Tensor]) -> Any:
        """One derivative for each input, in the form of the arguments."""
        found = dict(zip(map(id, self.inputs), derivatives, strict=True))
        return _mapped(found.__getitem__, self._form)

    def released(self, value: Any) -> Any:
        """A part of the result, off the tape unless an outer one needs it."""
        return value.detach() if isinstance(value, Tensor) and not self.stays_on_tape else value
