"""Runs a formula, written as a Python expression, as one elementwise op."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from .._hosts.errors import InputTypeError
from .dispatch import Operand, apply
from .tensor import Tensor

# An op's name and operands, which number the inputs and then the steps.
Steps = tuple[tuple[str, tuple[int, ...]], ...]


def _operator(name: str, reflected: bool = False) -> Callable[[Term, Any], Term]:
    return lambda x, other: Term(name, other, x) if reflected else Term(name, x, other)


class Term:
    """A value in a formula. Any elementwise op is a method of its first operand."""

    def __init__(self, name: str, *operands: Term | float) -> None:
        self.name, self.operands = name, operands

    def __getattr__(self, name: str) -> Callable[..., Term]:
        return functools.partial(Term, name, self)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__ = _operator("divide")
    __pow__ = _operator("pow")
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")
    __lt__, __gt__ = _operator("less"), _operator("greater")
    __le__, __ge__ = _operator("less_equal"), _operator("greater_equal")

    def __neg__(self) -> Term:
        return Term("negative", self)


class _Program(NamedTuple):
    # The formula's own numbers, which follow the caller's inputs.
    numbers: tuple[float, ...]
    steps: Steps
    # The steps when a destination is one more input.
    steps_into: Steps


_programs: dict[CodeType | tuple[str, int], _Program] = {}


def _compiled(formula: Callable[..., Term], count: int) -> _Program:
    inputs = [Term("input") for _ in range(count)]
    numbers: list[float] = []
    terms: list[Term] = []

    def visit(value: Term | float) -> None:
        if not isinstance(value, Term):
            numbers.extend([] if value in numbers else [value])
        elif value not in inputs + terms:
            for operand in value.operands:
                visit(operand)
            terms.append(value)

    def steps(values: list[Any]) -> Steps:
        return tuple((term.name, tuple(map(values.index, term.operands))) for term in terms)

    visit(formula(*inputs))
    given = [*inputs, *numbers]
    return _Program(tuple(numbers), steps([*given, *terms]), steps([*given, None, *terms]))


def _run(program: _Program, inputs: tuple[Operand, ...], out: Tensor | None) -> Tensor:
    if out is None:
        return apply("elementwise", *inputs, *program.numbers, steps=program.steps)
    if not isinstance(out, Tensor):
        raise InputTypeError(f"out must be a tensor, not {type(out).__name__}")
    apply("elementwise", *inputs, *program.numbers, out, steps=program.steps_into, into=True)
    return out


def fused(formula: Callable[..., Term], *inputs: Operand, out: Tensor | None = None) -> Tensor:
    """`formula(*inputs)` in one pass. It is read once, so it must use nothing but its arguments."""
    code = formula.__code__
    if code not in _programs:
        _programs[code] = _compiled(formula, len(inputs))
    return _run(_programs[code], inputs, out)


def single(name: str, out: Tensor | None, *inputs: Operand) -> Tensor:
    """One elementwise op, whose result goes to `out` if there is one."""
    if out is None:
        return apply(name, *inputs)
    key = name, len(inputs)
    if key not in _programs:
        _programs[key] = _compiled(functools.partial(Term, name), len(inputs))
    return _run(_programs[key], inputs, out)


def one_pass(formula: Callable[..., Term]) -> Callable[..., Tensor]:
    """As `fused`, but it touches only the arguments that it uses, and a lone op stays itself."""

    @functools.cache
    def program(count: int) -> tuple[list[int], _Program]:
        whole = _compiled(formula, count)
        used = sorted({n for _, operands in whole.steps for n in operands if n < count})

        def narrowed(*terms: Term) -> Term:
            return formula(*map(dict(zip(used, terms, strict=True)).get, range(count)))

        return used, _compiled(narrowed, len(used))

    def run(*arguments: Any) -> Tensor:
        used, (numbers, steps, _) = program(len(arguments))
        inputs = [*map(arguments.__getitem__, used), *numbers]
        if len(steps) > 1:
            return apply("elementwise", *inputs, steps=steps)
        return apply(steps[0][0], *map(inputs.__getitem__, steps[0][1]))

    return run
