"""Follows what Python does with the sizes of dynamic axes.

Arithmetic gives another size. A comparison gives the example's answer and, unless that is proved
for all sizes, a check that goes into the file. Taking a plain value pins the sizes, and then the
axes cannot be dynamic.
"""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any, NamedTuple

from ..._core.sizes import Size, always_equal, at_example, stretched
from .algebra import Algebra, key_of, lone_atom, terms_of

_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "ge": ">=", "gt": ">", "le": "<="}
_INFIXES = {"quotient": "//", "remainder": "%", "add": "+", "sub": "-", "mul": "*", "truediv": "/"}
_ROUNDINGS = (math.floor, math.ceil, math.trunc, round)
# A higher power of a size could pass the 64 bits of the file's integers.
_MAX_POWER = 3
_MAX_INTEGER = 2**63 - 1
# A formula in a message shows operations within one another to this depth.
_SHOWN_DEPTH = 3


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"line {self.line} of {self.file}"


class Check(NamedTuple):
    """A comparison, named as in `operator`, that must be true for the file to be right."""

    comparison: str
    a: Any
    b: Any
    place: Place | None


class Sizes(Algebra):
    def __init__(self) -> None:
        super().__init__()
        self.is_open = True
        self.names: dict[int, str] = {}
        self.checks: dict[Hashable, Check] = {}
        # Why the axes cannot vary.
        self.pinning: str | None = None
        # Set while nodes are written, when the model's own code is no longer running.
        self.place: Place | None = None

    def axis(self, name: str, value: int, axis: int, example: int) -> Any:
        """The size of a dynamic axis of an input."""
        size = self.atom("axis", value, axis, example=example)
        self.names[len(self.atoms) - 1] = name
        return size

    def measured(self, value: int, axis: int, example: int) -> Any:
        """A size with no formula, which the file reads from the tensor."""
        return self.atom("measured", value, axis, example=example)

    def current_place(self) -> Place | None:
        """The innermost line of the user's model or, in one of our modules, of ours."""
        frame: FrameType | None = sys._getframe(1)
        found = self.place
        while frame is not None and self.place is None:
            module = frame.f_globals.get("__name__", "")
            if module == f"{__package__}.export":
                break
            here = Place(frame.f_code.co_filename, frame.f_lineno)
            if module.partition(".")[0] not in ("tenvoy", "numpy"):
                return here
            found = here if found is None and module.startswith("tenvoy.nn") else found
            frame = frame.f_back
        return found

    def fix(self, reason: str, place: Place | None = None) -> None:
        """Notes that a line, by default the current one, is right only for the example's sizes."""
        if self.pinning is None and self.names:
            self.pinning = f"{place or self.current_place() or 'the model'} {reason}"

    def pin(self, size: Size) -> None:
        if self.pinning is None:
            self.fix(
                f"takes the plain value of the size {self.text(size)}, as len(), int(), range(), "
                "print(), math and NumPy do. Write x.shape[0] for len(x) and n ** 0.5 for "
                "math.sqrt(n), and use tensor ops in place of a loop"
            )

    def compute(self, function: Callable[..., Any], *operands: Any) -> Any:
        if function is stretched:
            return self._stretched(*operands)
        # This raises where the plain call would, as on a division by zero.
        example, name = function(*at_example(operands)), function.__name__
        is_whole = all(isinstance(number, int) for number in operands)
        if name in _OPPOSITES:
            holding = name if example else _OPPOSITES[name]
            (self._require_of_integers if is_whole else self._check)(holding, *operands)
            return example
        if function is divmod:
            return operands[0] // operands[1], operands[0] % operands[1]
        result = None
        if is_whole and type(example) is int and abs(example) <= _MAX_INTEGER:
            result = self._on_integers(name, *operands)
        elif function in _ROUNDINGS and len(operands) == 1:
            result = self.atom(name, *operands, example=example)
        elif type(example) is float:
            result = self._on_floats(name, example, *operands)
        if result is None:
            self.pin(next(number for number in operands if type(number) is Size))
        return example if result is None else result

    def _on_integers(self, name: str, a: Any, b: Any = None) -> Any:
        """None if the file cannot compute it."""
        if b is None:
            if name == "abs":
                return self.greatest(a, -a)
            return self.sum(-(name == "invert"), a, -1) if name in ("neg", "invert") else a
        if name in ("add", "sub"):
            return self.sum(a, b, 1 if name == "add" else -1)
        if name == "mul":
            return self.product(a, b)
        if name in ("floordiv", "mod") and b != 0:
            return self.quotient(a, b) if name == "floordiv" else self.remainder(a, b)
        if name == "and_" and type(b) is Size:
            a, b = b, a
        if type(b) is Size:
            return None
        if name == "pow" and b <= _MAX_POWER:
            return math.prod([a] * b)
        if name in ("lshift", "rshift"):
            return a * 2**b if name == "lshift" else a // 2**b
        if name == "and_" and b >= 0 and b & (b + 1) == 0:
            return a % (b + 1)
        return a // -b * -b if name == "and_" and b < 0 and -b & ~b == 0 else None

    def _on_floats(self, name: str, example: float, a: Any, b: Any = None) -> Any:
        if name in ("neg", "pos"):
            return a * (-1.0 if name == "neg" else 1.0)
        if name == "abs":
            return self.atom(name, a, example=example)
        # The comparisons keep from the file the sizes at which Python would raise.
        if name == "pow":
            is_followed = a >= 0 if b >= 0 else a > 0
        else:
            is_followed = name in ("add", "sub", "mul") or (name == "truediv" and b != 0)
        return self.atom(name, a, b, example=example) if is_followed else None

    def _stretched(self, a: Any, b: Any) -> Any:
        if stretched(*at_example((a, b))) is None:
            return None
        if always_equal(a, b) or always_equal(b, 1):
            return a
        if always_equal(a, 1):
            return b
        if type(a) is type(b):
            return self.stretched(a, b)
        size, fixed = (a, b) if type(a) is Size else (b, a)
        # An axis that meets a fixed size can only be that or 1, so it is hardly dynamic.
        if (found := lone_atom(size)) and found[0] in self.names:
            self._require_of_integers("eq", size, size.example)
        return fixed

    def proves(self, number: Any) -> bool:
        """Whether `number >= 0` at every size. The file may have to refuse an empty axis for it."""
        if self.is_nonnegative(number):
            return True
        if not self.is_nonnegative(number, least=1):
            return False
        for atom in sorted(self.axes_in(number)):
            self._at_least_zero(self.polynomial({(atom,): 1, (): -1}))
        return True

    def least(self, a: Any, b: Any) -> Any:
        """`min`, with no check of which is less."""
        if self.proves(b - a) or self.proves(a - b):
            return a if self.is_nonnegative(b - a) else b
        return self.atom("min", a, b, example=min(at_example((a, b))))

    def greatest(self, a: Any, b: Any) -> Any:
        """`max`, with no check of which is greater."""
        if self.proves(a - b) or self.proves(b - a):
            return a if self.is_nonnegative(a - b) else b
        return self.atom("max", a, b, example=max(at_example((a, b))))

    def _require_of_integers(self, comparison: str, a: Any, b: Any) -> None:
        # No size reaches the ends of the integers, which stand for "to the end" in slices.
        if any(type(number) is int and abs(number) >= _MAX_INTEGER for number in (a, b)):
            return
        gap = a - b if at_example(a) >= at_example(b) else b - a
        if type(gap) is not Size:
            return
        if comparison == "eq":
            if not (self.is_nonnegative(gap) and self.is_nonnegative(-gap)):
                self._check("eq", a, b)
                self._narrow(gap)
                self._narrow(-gap)
            return
        slack = gap if comparison in ("le", "ge") else gap - 1
        if not self.proves(slack):
            self._check(comparison, a, b)
            if comparison != "ne" or self.is_nonnegative(gap):
                self._narrow(slack)

    def _at_least_zero(self, number: Any) -> None:
        if not self.is_nonnegative(number):
            self._check("gt", number + 1, 0)
            self._narrow(number)

    def _check(self, comparison: str, a: Any, b: Any) -> None:
        key = comparison, key_of(a), key_of(b)
        if key not in self.checks:
            self.checks[key] = Check(comparison, a, b, self.current_place())

    def _narrow(self, number: Any) -> None:
        """Takes in that the file ensures `number >= 0`."""
        if (found := lone_atom(number)) is None:
            return
        atom, factor, offset = found
        if factor > 0:
            self.limit(atom, -(offset // factor), math.inf)
        else:
            self.limit(atom, -math.inf, offset // -factor)
        low, high = self.bounds(self.polynomial({(atom,): 1}), least=1)
        if atom in self.names and low >= high:
            self.fix(f"works only where {self.names[atom]} is {int(high)}")

    def name_of(self, size: Any) -> str | None:
        """The name of the dynamic axis that has this very size."""
        found = lone_atom(size)
        return self.names.get(found[0]) if found and found[1:] == (1, 0) else None

    def described(self, check: Check) -> str:
        """It goes into the file, so it leaves out the folders of the model's source."""
        comparison, a, b, place = check
        needed = f"the export needs {self.text(a)} {_SIGNS[comparison]} {self.text(b)}"
        if place is None:
            return needed
        return f"{needed}, for {place._replace(file=os.path.basename(place.file))}"

    def text(self, number: Any, depth: int = _SHOWN_DEPTH) -> str:
        if type(number) is not Size:
            return str(number)
        terms = [
            " * ".join([str(factor)] * (factor != 1 or not product) + self._texts(product, depth))
            for product, factor in sorted(terms_of(number).items(), reverse=True)
        ]
        whole = " + ".join(terms).replace("+ -", "- ")
        return f"({whole})" if len(terms) > 1 and depth < _SHOWN_DEPTH else whole

    def _texts(self, atoms: tuple[int, ...], depth: int) -> list[str]:
        texts = []
        for atom in atoms:
            kind, operands, _ = self.atoms[atom]
            if atom in self.names or kind == "measured" or not depth:
                texts.append(self.names.get(atom, f"size_{atom}"))
                continue
            parts = [self.text(operand, depth - 1) for operand in operands]
            inner = (f" {_INFIXES[kind]} " if kind in _INFIXES else ", ").join(parts)
            texts.append(f"({inner})" if kind in _INFIXES else f"{kind}({inner})")
        return texts
