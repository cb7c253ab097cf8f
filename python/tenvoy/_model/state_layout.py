"""Which outputs of a model a state carries to which inputs, and what those start as."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._hosts.dtypes import numpy_dtype
from .._hosts.errors import InputError, InputTypeError
from .feeds import listed
from .narrow import stand_in
from .values import TensorInfo


def _partners(name: str) -> Iterator[str]:
    """What exporters call the output that goes with a carried input."""
    if "past" in name:
        yield name.replace("past_key_values", "present")
        yield name.replace("past", "present")
    yield from (f"{name}N", f"new_{name}", f"next_{name}")
    if re.fullmatch("[hc]0?", name):
        yield f"{name[0]}n"


def carried_pairs(
    inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo], carry: Mapping[str, str] | None
) -> dict[int, int]:
    """The place of each carried input, and of the output that it comes from."""
    takes, gives = ({info.name: at for at, info in enumerate(side)} for side in (inputs, outputs))
    if carry is None:
        found = {
            at: [gives[other] for other in _partners(name) if other in gives and other != name]
            for name, at in takes.items()
        }
        return {at: places[0] for at, places in found.items() if places}
    if not isinstance(carry, Mapping):
        raise InputTypeError(f"carry must map the names of outputs to inputs, not {carry!r}")
    pairs: dict[int, int] = {}
    for source, target in carry.items():
        for name, known, side in ((source, gives, "output"), (target, takes, "input")):
            if name not in known:
                raise InputError(
                    f"carry maps outputs to inputs, and the model has no {side} {name!r}: "
                    f"its {side}s are {listed(known)}"
                )
        if takes[target] in pairs:
            raise InputError(f"carry maps two outputs to the input {target!r}")
        pairs[takes[target]] = gives[source]
    return pairs


def first_value(info: TensorInfo, fed: Sequence[tuple[TensorInfo, tuple[int, ...]]]) -> Any:
    """Zeros for a carried input, given the other inputs and the shapes that they are fed in.

    Of the axes that vary, the batch takes its size from those inputs, and the others start empty.
    """
    if info.containers:
        return [] if info.containers[0] == "sequence" else None
    if info.shape is None or info.dtype is None:
        raise InputError(f"the model gives no shape for {info.name!r}: feed it in the first call")
    sizes = [size if isinstance(size, int) else 0 for size in info.shape]
    varying = [axis for axis, size in enumerate(info.shape) if not isinstance(size, int)]
    named = {
        name: size
        for other, shape in fed
        for name, size in zip(other.shape or (), shape, strict=False)
        if isinstance(name, str)
    }
    first, shape = next(((it.shape, shape) for it, shape in fed if it.shape and shape), ((0,), ()))
    if shared := [axis for axis in varying if info.shape[axis] in named]:
        sizes[shared[0]] = named[str(info.shape[shared[0]])]
    # Without a name to go by, a batch leads the other inputs, and here follows at most the layers.
    elif varying and varying[0] < 2 and not isinstance(first[0], int):
        sizes[varying[0]] = shape[0]
    return np.zeros(sizes, numpy_dtype(stand_in(info.dtype)))
