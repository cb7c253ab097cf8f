"""Views that the strides do not allow.

A convolution leaves its channels last in memory, where PyTorch's are first, so `view` can be asked
for a shape that only PyTorch's layout has. It then gives a mirror: a copy that is kept equal to its
source by repeating each write to one of them on the other. The tape and the tracer see those as
ordinary writes.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from .dispatch import apply, start_recording
from .history import Link, history_of
from .tensor import Tensor

# By `id`, since tensors compare element by element.
live: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def mirror(source: Tensor, reshaped: Tensor) -> Tensor:
    """Ties `reshaped`, a copy of `source` in another shape, to it."""
    start_recording()
    history = history_of(reshaped)
    history.seen, history.origin = Link(), source
    live[id(reshaped)] = reshaped
    return reshaped


def reflect(destinations: Sequence[Tensor]) -> None:
    """Repeats a write that has just been made on each mirror or source that it concerns."""
    written = {id(seen.family) for x in destinations if (seen := history_of(x).seen)}
    for copy in filter(None, live.valuerefs()):
        if (reshaped := copy()) is None or (source := history_of(reshaped).origin) is None:
            continue
        for changed, other in ((reshaped, source), (source, reshaped)):
            if (seen := history_of(changed).seen) and id(seen.family) in written:
                # The write below must not come back.
                history_of(reshaped).origin = None
                try:
                    apply("assign", other, apply("reshape", changed, shape=other.shape))
                finally:
                    history_of(reshaped).origin = source
