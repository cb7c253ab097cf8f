"""The form of a case, and how its code becomes a call."""

import importlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .operands import SIZES, operand

# What `xp` is in each library's code.
MODULES = {
    "tenvoy": "tenvoy",
    "numpy": "numpy",
    "scipy": "scipy",
    "torch": "torch",
    "safetensors": "safetensors.numpy",
    "onnxruntime": "onnxruntime",
}
# Stands for tenvoy's own code.
SAME = "same"


class Case:
    """Each library's code, as `setup; timed => compared`, where only `timed` is needed.

    Code sees `xp`, the operands, the sizes and its family's helpers; `compared` also sees `got`.
    Results may differ by `tolerance` times the largest element.
    """

    def __init__(self, code: str, tolerance: float = 1e-3, **peers: str) -> None:
        self.label = _parts(code)[1].replace("xp.", "")
        self.tolerance = tolerance
        self.code = {"tenvoy": code} | {k: code if v == SAME else v for k, v in peers.items()}


def shared(code: str, tolerance: float = 1e-3, **peers: str) -> Case:
    """A case that NumPy and PyTorch write as tenvoy does, unless `peers` says otherwise."""
    return Case(code, tolerance, **{"numpy": SAME, "torch": SAME, **peers})


def each(make: Callable[..., Case], template: str, names: str, **peers: str) -> list[Case]:
    """A case for each name, which takes the place of `#`."""
    return [
        make(template.replace("#", name), **{k: v.replace("#", name) for k, v in peers.items()})
        for name in names.split()
    ]


class Family(NamedTuple):
    name: str
    # Dotted paths, within tenvoy, of the modules and classes whose public names it covers.
    owners: Sequence[str]
    cases: Sequence[Case]
    # Each reason, and the names that have no case because of it.
    untimed: Mapping[str, str] = {}
    # Functions for the code, which get `xp` as their first argument.
    helpers: Sequence[Callable[..., Any]] = ()

    def uncovered(self) -> list[str]:
        import tenvoy

        code = " ".join(case.code["tenvoy"] for case in self.cases)
        known = {*re.findall(r"\.(\w+)", code), *" ".join(self.untimed.values()).split()}
        missing = []
        for path in self.owners:
            owner = tenvoy
            for step in filter(None, path.split(".")):
                owner = getattr(owner, step)
            names = [name for name in getattr(owner, "__all__", dir(owner)) if name[0] != "_"]
            members = {name: getattr(owner, name) for name in names}
            # Another name for the same function needs no case of its own.
            covered = {id(member) for name, member in members.items() if name in known}
            missing += [
                f"{path}.{name}".lstrip(".")
                for name, member in members.items()
                if callable(member) and id(member) not in covered and not _holds_values(member)
            ]
        return missing


def _holds_values(member: Any) -> bool:
    """Errors and named results compute nothing."""
    kinds = (BaseException, Warning, tuple)
    return isinstance(member, type) and (issubclass(member, kinds) or is_dataclass(member))


def _parts(code: str) -> tuple[str, str, str]:
    call, _, compared = code.partition(" => ")
    setup, _, timed = call.rpartition("; ")
    return setup, timed, compared or "got"


def prepare(family: Family, case: Case, library: str, size: str) -> tuple[Callable[[], Any], Any]:
    """The call to time, and what its first result gives to compare."""
    xp = importlib.import_module(MODULES[library])
    convert = xp.asarray if library in ("tenvoy", "torch") else np.asarray
    scope = {"xp": xp, "np": np, **SIZES[size]._asdict()}
    scope |= {helper.__name__: partial(helper, xp) for helper in family.helpers}
    if library in ("tenvoy", "torch"):
        scope["F"] = xp.nn.functional
    for name in set(re.findall(r"(?<![.\w])\w+", case.code[library])):
        if (array := operand(name, size)) is not None:
            scope[name] = convert(array.copy())
    setup, timed, compared = _parts(case.code[library])
    exec(setup, scope)
    run = eval(f"lambda: {timed}", scope)
    return run, eval(compared, scope | {"got": run()})
