"""`torch.autograd`: gradients as values, and functions with gradients of their own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tenvoy as tv

from .._autograd.backward import backward as _backward
from .._autograd.backward import gradients_of
from .._autograd.custom import attach
from . import _modules
from ._tensor import Tensor
from ._translation import TorchError, bare, dressed, translated, wrap

__all__ = ["Function", "Variable", "backward", "function", "functional", "grad", "gradcheck"]
__path__: list[str] = []
__getattr__ = _modules.lacking(__name__)

no_grad, enable_grad, set_grad_enabled = tv.no_grad, tv.enable_grad, tv.set_grad_enabled


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, tv.Tensor | Tensor) else list(given)


def _grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` with respect to each of `inputs`, whose `grad` is left alone."""
    results, wanted = bare(_several(outputs)), bare(_several(inputs))
    if not only_inputs or not all(x.requires_grad for x in wanted):
        raise tv.InputError("grad: each input must require a gradient, and only_inputs be true")
    seeds = [None] * len(results) if grad_outputs is None else bare(_several(grad_outputs))
    retained = create_graph if retain_graph is None else retain_graph
    found = {id(x): g for x, g in gradients_of(results, seeds, retained, wanted, create_graph)}
    if not (allow_unused or materialize_grads or all(id(x) in found for x in wanted)):
        raise tv.InputError("grad: an input was not used; allow_unused=True gives None for it")
    with tv.set_grad_enabled(create_graph):
        absent = tv.zeros_like if materialize_grads else lambda x: None
        return tuple(found[id(x)].copy() if id(x) in found else absent(x) for x in wanted)


def _backward_of_several(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Any = None,
) -> None:
    """`Tensor.backward` of one or several tensors together."""
    seeds = None if grad_tensors is None else _several(grad_tensors)
    wanted = () if inputs is None else bare(_several(inputs))
    _backward(_several(tensors), seeds, retain_graph, create_graph, wanted)


grad = translated(_grad, "grad", __name__)
backward = translated(_backward_of_several, "backward", __name__)


def Variable(data: Tensor, requires_grad: bool = False) -> Any:
    """A leaf on the memory of `data`, as programs from before PyTorch 0.4 make it."""
    return data.detach().requires_grad_(requires_grad)


class FunctionCtx:
    """What a `Function` keeps from its forward pass for its backward one."""

    def __init__(self, args: Sequence[Any]) -> None:
        self.needs_input_grad = tuple(isinstance(x, Tensor) and x.requires_grad for x in args)
        self.saved_tensors: tuple[Any, ...] = ()
        self._constant: list[Any] = []
        self._materializes = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`. Using one that was overwritten since then raises."""
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Says that these results have no gradient."""
        self._constant = bare(list(outputs))

    def set_materialize_grads(self, value: bool) -> None:
        """Sets whether a result that got no gradient passes zeros to `backward`, or None."""
        self._materializes = value


class Function:
    """A subclass defines static `forward` and `backward` methods, and is called by `apply`."""

    forward: Any
    backward: Any
    setup_context: Any = None

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward` off the tape, and puts the call there as one op."""
        ctx = FunctionCtx(args)
        with tv.no_grad():
            if cls.setup_context is None:
                result = cls.forward(ctx, *args, **kwargs)
            else:
                result = cls.forward(*args, **kwargs)
                cls.setup_context(ctx, args, result)
        results = bare(list(result) if isinstance(result, tuple) else [result])
        places = [n for n, x in enumerate(results) if isinstance(x, tv.Tensor)]
        outputs, inputs = [results[n] for n in places], bare(list(args))
        # The tape hands the saved tensors back, so the context holds none and makes no cycle.
        saved, ctx.saved_tensors = bare(ctx.saved_tensors), ()
        known = {id(x) for x in (*inputs, *outputs)}
        extra = [x for x in saved if id(x) not in known]
        where = {id(x): n for n, x in reversed([*enumerate([*inputs, *extra, *outputs])])}
        kept, count, given = [where[id(x)] for x in saved], len(results), len(inputs)

        def rule(op: Any) -> list[Any]:
            tensors = [*op.inputs, *op.outputs]
            gradients: list[Any] = [None] * count
            for place, gradient, output in zip(places, op.gradients, op.outputs, strict=True):
                absent = gradient is None and ctx._materializes
                gradients[place] = tv.zeros_like(output) if absent else gradient
            ctx.saved_tensors = dressed(tuple(tensors[n] for n in kept))
            parts = cls.backward(ctx, *dressed(gradients))
            ctx.saved_tensors = ()
            listed = bare(list(parts) if isinstance(parts, tuple) else [parts])
            # As in PyTorch, a result of None for an argument that was left out is allowed.
            if all(part is None for part in listed[given:]):
                listed = listed[:given]
            return [*listed, *[None] * len(extra)]

        attached = attach(cls.__name__, [*inputs, *extra], outputs, rule)
        for place, output, new in zip(places, outputs, attached, strict=True):
            results[place] = output if any(output is x for x in ctx._constant) else new
        ctx._constant = []
        return dressed(tuple(results) if isinstance(result, tuple) else results[0])


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that is not written in differentiable ops, so that a second one raises."""

    @functools.wraps(backward)
    def once(ctx: FunctionCtx, *gradients: Any) -> tuple[Any, ...]:
        with tv.no_grad():
            parts = backward(ctx, *gradients)
        sources = bare([*gradients, *ctx.saved_tensors])
        return tuple(
            None if part is None else wrap(attach("once", sources, [bare(part)], None)[0])
            for part in (parts if isinstance(parts, tuple) else (parts,))
        )

    return once


def jacobian(func: Callable[..., Any], inputs: Any, create_graph: bool = False) -> Any:
    """The derivative of each element of each result by each element of each input."""
    with tv.enable_grad():
        keeps = [create_graph and x.requires_grad for x in _several(inputs)]
        given = [
            x[...] if k else Variable(x, True) for x, k in zip(_several(inputs), keeps, strict=True)
        ]
        outputs, blocks = func(*given), []
        for y in _several(outputs):
            rows = [
                grad(part, given, None, True, create_graph, materialize_grads=True)
                if part.requires_grad
                else [x.new_zeros(x.shape) for x in given]
                for part in y.reshape(-1)
            ]
            columns = zip(given, zip(*rows, strict=True), strict=True)
            block = tuple(wrap(tv.stack(bare(g))).reshape(y.shape + x.shape) for x, g in columns)
            blocks.append(block[0] if isinstance(inputs, Tensor) else block)
    return blocks[0] if isinstance(outputs, Tensor) else tuple(blocks)


def hessian(func: Callable[..., Any], inputs: Any, create_graph: bool = False) -> Any:
    """The second derivatives of a function that gives one number."""

    def slopes(*given: Tensor) -> Any:
        found = grad(func(*given), given, create_graph=True, materialize_grads=True)
        return found[0] if isinstance(inputs, Tensor) else found

    return jacobian(slopes, inputs, create_graph)


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether the gradients of a real function agree with central differences."""
    given = _several(inputs)
    for index, x in enumerate(given):
        if not (isinstance(x, Tensor) and x.requires_grad):
            continue

        def flat(moved: Tensor, index: int = index, x: Tensor = x) -> Any:
            results = func(*given[:index], moved.reshape(x.shape), *given[index + 1 :])
            return wrap(tv.concat(bare(_several(results)), None))

        start = x.detach().reshape(-1)
        steps = wrap(tv.eye(len(start), dtype=bare(x.dtype)) * eps)
        rows = [(flat(start + step) - flat(start - step)) / (2 * eps) for step in steps]
        if not jacobian(flat, start).allclose(wrap(tv.stack(bare(rows), 1)), rtol, atol):
            if raise_exception:
                raise TorchError(
                    f"gradcheck: input {index}'s gradient is not its finite difference"
                )
            return False
    return True


function = _modules.module(
    "autograd.function",
    "Functions with gradients of their own.",
    {"Function": Function, "FunctionCtx": FunctionCtx, "once_differentiable": once_differentiable},
)
functional = _modules.module(
    "autograd.functional", "Whole derivatives.", {"jacobian": jacobian, "hessian": hessian}
)
