"""A tensor as text."""

from __future__ import annotations

import numpy as np

from .. import _hosts
from .._core import transfer
from .._core.tensor import Tensor


def described(x: Tensor) -> str:
    """The elements under NumPy's print options, and what they do not show."""
    options = np.get_printoptions()
    abridged = x.size > options["threshold"]
    values = transfer.readable(_corners(x, options["edgeitems"]) if abridged else x)
    prefix = f"{type(x).__name__}("
    threshold = 0 if abridged else None
    parts = [np.array2string(values, separator=", ", prefix=prefix, threshold=threshold)]
    if abridged or (not x.size and x.ndim > 1):
        parts.append(f"shape={x.shape}")
    parts.append(f"dtype={x.dtype}")
    if x.device != _hosts.resolve_device(None):
        parts.append(f"device={x.device!r}")
    if x.requires_grad:
        parts.append("requires_grad=True")
    return f"{prefix}{', '.join(parts)})"


def _corners(x: Tensor, edge: int) -> Tensor:
    """The ends of each long axis and one position between, so that little leaves the engine."""
    engine, handle = x._engine, x._handle
    # Views first: the tensor may be a broadcast that is too large to copy.
    long = [axis for axis, size in enumerate(x.shape) if size > 2 * edge + 1]

    def ends(handle: _hosts.Handle, axes: list[int]) -> _hosts.Handle:
        if not axes:
            return handle
        axis, size = axes[0], x.shape[axes[0]]
        sizes = [edge + 1, size - 2 * edge - 1, edge]
        head, _, tail = engine.run("split", handle, axis=axis, sizes=sizes)
        return engine.run("concat", ends(head, axes[1:]), ends(tail, axes[1:]), axis=axis)[0]

    return Tensor(engine, ends(handle, long))
