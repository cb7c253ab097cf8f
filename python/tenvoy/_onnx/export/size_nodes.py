"""Writes the nodes that compute symbolic sizes, and those that check them."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from ..._core.sizes import Size
from ..._hosts.dtypes import DType, float64, int64
from .algebra import Atom, terms_of
from .sizes import Check, Sizes

if TYPE_CHECKING:
    from .writer import Writer

_ON_FLOATS = {
    **{name: name.capitalize() for name in "abs add ceil floor mul pow round sub".split()},
    "truediv": "Div",
    "trunc": "Identity",
}
_COMPARISONS = {"lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}


def dtype_of(*numbers: Any) -> DType:
    return float64 if any(isinstance(number, float) for number in numbers) else int64


class SizeNodes:
    def __init__(self, writer: Writer, sizes: Sizes) -> None:
        self._writer, self._sizes, self._node = writer, sizes, writer.node
        self._atoms: list[str] = []
        self._scalars: dict[Hashable, str] = {}

    def scalar(self, size: Size) -> str:
        """The size as an int64 or a float64 with no axes."""
        if size.formula not in self._scalars:
            terms = []
            for product, factor in sorted(terms_of(size).items()):
                names = [self._atom(atom) for atom in product]
                names += [self._writer.number(factor, int64)] if factor != 1 or not names else []
                terms.append(functools.reduce(functools.partial(self._node, "Mul"), names))
            total = functools.reduce(functools.partial(self._node, "Add"), terms)
            self._scalars[size.formula] = total
        return self._scalars[size.formula]

    def _atom(self, position: int) -> str:
        # An atom's operands come before it, so this order keeps a long chain off the stack.
        self._atoms += [""] * (position + 1 - len(self._atoms))
        for earlier in [] if self._atoms[position] else self._unwritten(position):
            self._atoms[earlier] = self._written(self._sizes.atoms[earlier])
        return self._atoms[position]

    def _unwritten(self, position: int) -> list[int]:
        found, pending = {position}, [position]
        while pending:
            operands = self._sizes.atoms[pending.pop()].operands
            formulas = (operand.formula for operand in operands if type(operand) is Size)
            used = {atom for formula in formulas for product, _ in formula for atom in product}
            pending += (new := [atom for atom in used - found if not self._atoms[atom]])
            found.update(new)
        return sorted(found)

    def _written(self, atom: Atom) -> str:
        (kind, operands, example), writer, node = atom, self._writer, self._node
        if kind in ("axis", "measured"):
            value, axis = operands
            return node("Gather", node("Shape", writer.names[value]), writer.number(axis, int64))
        if kind in _ON_FLOATS:
            result = node(_ON_FLOATS[kind], *(writer.number(n, float64) for n in operands))
            return result if isinstance(example, float) else writer.cast(result, int64)
        a, b = (writer.number(operand, int64) for operand in operands)
        if kind in ("min", "max"):
            return node(kind.capitalize(), a, b)
        zero, one = (writer.number(n, int64) for n in (0, 1))
        if kind == "stretched":
            return node("Where", node("Equal", a, one), b, a)
        if type(operands[1]) is Size:
            # A check refuses zero, but a runtime may divide first, which can end its process.
            b = node("Where", node("Equal", b, zero), one, b)
        rest = node("Mod", a, b)
        return rest if kind == "remainder" else node("Div", node("Sub", a, rest), b)

    def zero_or_failure(self) -> str | None:
        """A zero that cannot be computed unless each check holds. None if there are no checks.

        ONNX has no assertion, so a failed check indexes past the end, in a node named for it.
        """
        zeros = [self._zero(n, check) for n, check in enumerate(self._sizes.checks.values(), 1)]
        return functools.reduce(functools.partial(self._node, "Add"), zeros) if zeros else None

    def _zero(self, number: int, check: Check) -> str:
        writer, dtype = self._writer, dtype_of(check.a, check.b)
        sides = (writer.number(side, dtype) for side in (check.a, check.b))
        answer = self._node(_COMPARISONS.get(check.comparison, "Equal"), *sides)
        failed = answer if check.comparison == "ne" else self._node("Not", answer)
        zero = self._node("Gather", writer.vector([0]), writer.cast(failed, int64))
        writer.label_last(f"check {number}: {self._sizes.described(check)}")
        return zero
