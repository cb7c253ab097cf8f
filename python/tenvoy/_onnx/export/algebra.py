"""Arithmetic on symbolic sizes, and what can be proved about them.

An integer size is a polynomial in atoms: the dynamic axes, and results such as `n // 2` that are no
polynomial. So two ways to the same size usually give the same formula. A float is one atom.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from ..._core.sizes import Size, always_equal, at_example

# The coefficient of each product of atoms. An atom is its position in `Algebra.atoms`.
Terms = dict[tuple[int, ...], int]
Interval = tuple[float, float]

# A proof replaces at most this many atoms by their bounds, one within another.
_PROOF_DEPTH = 3


class Atom(NamedTuple):
    """An "axis" of a value of the trace, or an operation on numbers and sizes."""

    kind: str
    operands: tuple[Any, ...]
    example: Any


def terms_of(number: Any) -> Terms:
    if type(number) is Size:
        return dict(number.formula)
    return {(): int(number)} if number else {}


def key_of(number: Any) -> Hashable:
    return number.formula if type(number) is Size else repr(number)


def lone_atom(number: Any) -> tuple[int, int, int] | None:
    """For `factor * atom + offset`: the atom, the factor and the offset."""
    terms = terms_of(number) if type(number) is Size else {}
    offset = terms.pop((), 0)
    if len(terms) != 1:
        return None
    ((product, factor),) = terms.items()
    return (product[0], factor, offset) if len(product) == 1 else None


class Algebra:
    """Each operand is a plain number or one of this algebra's sizes, and so is each result."""

    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        # What the file's checks ensure of an atom.
        self.limits: dict[int, Interval] = {}
        self._positions: dict[Hashable, int] = {}
        self._bounds: dict[tuple[int, int], Interval] = {}

    def atom(self, kind: str, *operands: Any, example: Any) -> Any:
        position = self._positions.setdefault((kind, *map(key_of, operands)), len(self.atoms))
        if position == len(self.atoms):
            self.atoms.append(Atom(kind, operands, example))
        return self.polynomial({(position,): 1})

    def polynomial(self, terms: Terms) -> Any:
        terms = {product: factor for product, factor in terms.items() if factor}
        if terms.keys() <= {()}:
            return terms.get((), 0)
        example = sum(
            factor * math.prod(self.atoms[atom].example for atom in product)
            for product, factor in terms.items()
        )
        return Size(self, frozenset(terms.items()), example)  # type: ignore[arg-type]

    def sum(self, a: Any, b: Any, factor: int = 1) -> Any:
        """`a + factor * b`."""
        terms = terms_of(a)
        for product, coefficient in terms_of(b).items():
            terms[product] = terms.get(product, 0) + factor * coefficient
        return self.polynomial(terms)

    def product(self, a: Any, b: Any) -> Any:
        terms: Terms = {}
        for left, first in terms_of(a).items():
            for right, second in terms_of(b).items():
                product = tuple(sorted(left + right))
                terms[product] = terms.get(product, 0) + first * second
        return self.polynomial(terms)

    def exact_quotient(self, a: Any, b: Any) -> Any:
        """`a / b`, if `b` is one term that divides each term of `a`. Otherwise None."""
        if len(divisors := terms_of(b)) != 1:
            return None
        ((atoms, divisor),) = divisors.items()
        terms: Terms = {}
        for product, factor in terms_of(a).items():
            if factor % divisor or any(product.count(x) < atoms.count(x) for x in atoms):
                return None
            rest = list(product)
            for atom in atoms:
                rest.remove(atom)
            terms[tuple(rest)] = factor // divisor
        return self.polynomial(terms)

    def quotient(self, a: Any, b: Any) -> Any:
        """`a // b`, where `b` is not zero."""
        if (exact := self.exact_quotient(a, b)) is not None:
            return exact
        if type(b) is Size:
            return self.atom("quotient", a, b, example=at_example(a) // b.example)
        if b < 0:
            return self.quotient(-a, -b)
        terms = terms_of(a)
        whole = {p: factor // b for p, factor in terms.items() if not p or factor % b == 0}
        rest = self.sum(a, self.polynomial(whole), -b)
        part = (
            self.atom("quotient", rest, b, example=rest.example // b) if type(rest) is Size else 0
        )
        return self.sum(self.polynomial(whole), part)

    def remainder(self, a: Any, b: Any) -> Any:
        """`a % b`, where `b` is not zero."""
        if type(b) is not Size or self.exact_quotient(a, b) is not None:
            return self.sum(a, self.product(self.quotient(a, b), b), -1)
        return self.atom("remainder", a, b, example=at_example(a) % b.example)

    def stretched(self, a: Any, b: Any) -> Any:
        """What two sizes broadcast to, at any size where they do."""
        for first, second in ((a, b), (b, a)):
            kind, operands, _ = self._only_atom(second) or Atom("", (), None)
            if any(always_equal(first, operand) for operand in operands):
                if kind == "stretched":
                    return second
                # This is a slice of a table by the other's size, which is 1 only if that one is.
                if kind == "min" and any(type(n) is int and n > 1 for n in operands):
                    return first
        example = b.example if a.example == 1 else a.example
        pair = sorted((a, b), key=lambda size: sorted(size.formula))
        return self.atom("stretched", *pair, example=example)

    def _only_atom(self, size: Any) -> Atom | None:
        found = lone_atom(size)
        return self.atoms[found[0]] if found and found[1:] == (1, 0) else None

    def limit(self, atom: int, low: float, high: float) -> None:
        known = self.limits.get(atom, (-math.inf, math.inf))
        self.limits[atom] = max(known[0], low), min(known[1], high)
        self._bounds.clear()

    def bounds(self, number: Any, least: int = 0) -> Interval:
        """The least and greatest values of an integer, if no axis is shorter than `least`."""
        low = high = 0.0
        for product, factor in terms_of(number).items():
            term: Interval = factor, factor
            for atom in product:
                ends = [
                    x * y if x and y else 0 for x in term for y in self._atom_bounds(atom, least)
                ]
                term = min(ends), max(ends)
            low, high = low + term[0], high + term[1]
        return low, high

    def _atom_bounds(self, atom: int, least: int) -> Interval:
        if (atom, least) not in self._bounds:
            low, high = self._own_bounds(self.atoms[atom], least)
            known = self.limits.get(atom, (low, high))
            self._bounds[atom, least] = max(known[0], low), min(known[1], high)
        return self._bounds[atom, least]

    def _own_bounds(self, atom: Atom, least: int) -> Interval:
        if atom.kind in ("axis", "measured"):
            return least if atom.kind == "axis" else 0, math.inf
        if atom.kind not in ("min", "max", "stretched", "quotient", "remainder"):
            return -math.inf, math.inf
        a, b = (self.bounds(operand, least) for operand in atom.operands)
        if atom.kind in ("min", "max"):
            pick = min if atom.kind == "min" else max
            return pick(a[0], b[0]), pick(a[1], b[1])
        if atom.kind == "stretched":
            return max(min(a[0], b[0]), 0), max(a[1], b[1])
        if b[0] < 1:
            return -math.inf, math.inf
        if atom.kind == "remainder":
            return 0, b[1] - 1
        if b[0] < b[1]:
            return min(a[0], 0), max(a[1], 0)
        return a[0] if math.isinf(a[0]) else a[0] // b[0], a[1] if math.isinf(a[1]) else a[1] // b[
            0
        ]

    def is_nonnegative(self, number: Any, least: int = 0, depth: int = _PROOF_DEPTH) -> bool:
        """Whether `number >= 0` is proved, given that no axis is shorter than `least`."""
        if at_example(number) < 0:
            return False
        return self.bounds(number, least)[0] >= 0 or (
            depth > 0
            and any(self.is_nonnegative(n, least, depth - 1) for n in self._harder(number, least))
        )

    def _harder(self, number: Any, least: int) -> Iterator[Any]:
        """Numbers with one atom fewer, any of which is nonnegative only if `number` is."""
        for product, factor in terms_of(number).items():
            if len(product) != 1:
                continue
            kind, operands, _ = self.atoms[product[0]]
            rest = self.sum(number, self.polynomial({product: factor}), -1)
            if kind == ("min" if factor < 0 else "max"):
                yield from (self.sum(rest, operand, factor) for operand in operands)
            elif kind == "remainder" and factor < 0 and self.bounds(operands[1], least)[0] > 0:
                yield self.sum(rest, operands[1] - 1, factor)
            elif kind == "quotient" and type(operands[1]) is int:
                # The quotient times `b` is from `a - b + 1` to `a`. An integer above -1 will do.
                a, b = operands
                yield self.sum(rest * b + b - 1, a if factor < 0 else a - b + 1, factor)

    def axes_in(self, number: Any) -> set[int]:
        """The dynamic axes that a number is computed from."""
        seen: set[int] = set()
        pending = [number]
        while pending:
            if type(size := pending.pop()) is Size:
                new = {atom for product, _ in size.formula for atom in product} - seen
                seen |= new
                pending += [operand for atom in new for operand in self.atoms[atom].operands]
        return {atom for atom in seen if self.atoms[atom].kind == "axis"}
