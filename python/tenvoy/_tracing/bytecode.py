"""Reads from a function's bytecode which variables and attributes it can touch."""

from __future__ import annotations

import dis
import functools
import itertools
from types import CodeType
from typing import NamedTuple

# Attributes that lead to others whose names the code need not hold.
_REFLECTIVE = frozenset({"format", "format_map"})
_HARMLESS_DUNDERS = frozenset(
    "__init__ __post_init__ __new__ __call__ __name__ __qualname__ __class__ __setattr__ "
    "__delattr__ __getitem__ __setitem__ __len__ __iter__ __enter__ __exit__".split()
)


class Chain(NamedTuple):
    """A global or closure variable, and the attributes taken from it one after another."""

    variable: str
    is_global: bool
    attributes: tuple[str, ...]


class Uses(NamedTuple):
    attributes: frozenset[str]
    chains: frozenset[Chain]
    imports: frozenset[str]
    # It may read an attribute that it does not name, as a class pattern in `match` does.
    reflects: bool
    # It has an `except` or `finally` block, so it may go on after an op has failed.
    catches: bool


@functools.lru_cache(maxsize=4096)
def uses(code: CodeType) -> Uses:
    """What `code` and the functions defined in it use."""
    attributes: set[str] = set()
    chains: list[Chain] = []
    imports, in_chain = set(), False
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for instruction in instructions:
        kind, name = instruction.opname, instruction.argval
        if kind.endswith(("_ATTR", "_METHOD")):
            attributes.add(name)
            if in_chain:
                chains[-1] = chains[-1]._replace(attributes=(*chains[-1].attributes, name))
            continue
        is_global = kind.endswith(("_GLOBAL", "_GLOBALS")) or kind == "LOAD_NAME"
        in_chain = is_global or kind.endswith("DEREF")
        if in_chain:
            chains.append(Chain(name, is_global, ()))
        elif kind == "IMPORT_NAME":
            imports.add(name)
        elif kind == "IMPORT_FROM":
            attributes.add(name)
    kinds = [instruction.opname for instruction in instructions]
    reflects = "MATCH_CLASS" in kinds or any(map(_is_reflective, attributes))
    catches = any(
        first == "PUSH_EXC_INFO" and second != "WITH_EXCEPT_START"
        for first, second in itertools.pairwise(kinds)
    )
    for inner in (uses(const) for const in code.co_consts if isinstance(const, CodeType)):
        attributes |= inner.attributes
        chains += inner.chains
        imports |= inner.imports
        reflects, catches = reflects or inner.reflects, catches or inner.catches
    outside = (chain for chain in chains if chain.is_global or chain.variable in code.co_freevars)
    return Uses(frozenset(attributes), frozenset(outside), frozenset(imports), reflects, catches)


def _is_reflective(name: str) -> bool:
    is_dunder = name.startswith("__") and name.endswith("__")
    return name in _REFLECTIVE or (is_dunder and name not in _HARMLESS_DUNDERS)
