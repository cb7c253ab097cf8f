"""Views, joins and repeats."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import tenvoy as tv

from ..._core.arguments import resolved_axis
from ..._core.dispatch import apply
from ..._core.history import current_trace
from ..._core.sizes import at_example
from ..._hosts.devices import choice
from ..._hosts.dtypes import DType
from .conventions import Table, Tensor, cast, promote_types, sizes_of, table


def stride(input: Tensor, dim: int | None = None) -> Any:
    """How far the first element moves when each axis loses its first position."""
    if (trace := current_trace.get()) is not None:
        trace.reads_layout = True
    engine, handle, shape = input._engine, input._handle, [*map(at_example, input.shape)]
    long = [axis for axis, size in enumerate(shape) if size > 1 and 0 not in shape]
    rests = [engine.run("slice", handle, starts=[1], ends=[shape[a]], axes=[a])[0] for a in long]
    first, *starts = engine.to_numpy(engine.run("memory_spans", handle, *rests)[0])[:, 0].tolist()
    steps = _packed_strides(shape)
    for axis, start in zip(long, starts, strict=True):
        steps[axis] = (start - first) // input.dtype.itemsize
    return tuple(steps) if dim is None else steps[dim]


def _packed_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def is_contiguous(input: Tensor) -> bool:
    return list(stride(input)) == _packed_strides([*map(at_example, input.shape)])


def contiguous(input: Tensor) -> Tensor:
    return input if is_contiguous(input) else tv.reshape(input, input.shape, copy=True)


def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    return tv.reshape(input, sizes_of(sizes, shape))


def view(input: Tensor, *sizes: Any, size: Any = None, dtype: DType | None = None) -> Tensor:
    if dtype is not None or (sizes and isinstance(sizes[0], DType)):
        return apply("bitcast", input, dtype=dtype or sizes[0])
    return input.view(sizes_of(sizes, size))


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    return input.flatten(start_dim, end_dim)


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    axis = resolved_axis("unflatten", dim, input.ndim)
    return tv.reshape(input, (*input.shape[:axis], *sizes, *input.shape[axis + 1 :]))


def squeeze(input: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    """An axis that is longer than 1 stays."""
    axes = sizes_of(dims, dim) or range(input.ndim)
    shape = input.shape or (1,)
    ones = [axis for axis in axes if shape[resolved_axis("squeeze", axis, len(shape))] == 1]
    return apply("squeeze", input, axes=ones) if ones and input.ndim else apply("identity", input)


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    return tv.expand_dims(input, dim)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return tv.swapaxes(input, dim0, dim1)


def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise tv.InputError(f"t: expected at most 2 axes, got {list(input.shape)}")
    return input.T


def permute(input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    return tv.permute_dims(input, sizes_of(axes, dims))


def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    return tv.moveaxis(input, source, destination)


def expand(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    return input.expand(sizes_of(sizes, size))


def tile(input: Tensor, *counts: Any, dims: Any = None) -> Tensor:
    return tv.tile(input, sizes_of(counts, dims))


def repeat(input: Tensor, *counts: Any, repeats: Any = None) -> Tensor:
    listed = sizes_of(counts, repeats)
    if len(listed) < input.ndim:
        raise tv.InputError(f"repeat: {listed} has fewer counts than {list(input.shape)} has axes")
    return tv.tile(input, listed)


def repeat_interleave(input: Tensor, repeats: Any = None, dim: int | None = None) -> Tensor:
    if repeats is None:
        input, repeats = tv.arange(len(input), device=input.device), input
    return tv.repeat(input, repeats, dim)


def flip(input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    """A copy, since PyTorch has no negative strides."""
    return tv.reshape(tv.flip(input, tuple(sizes_of(axes, dims))), input.shape, copy=True)


def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    return tv.roll(input, shifts, dims)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    turned = flip(input, [[], dims[1:], dims, dims[:1]][k % 4])
    return transpose(turned, *dims) if k % 2 else turned


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    size = input.shape[resolved_axis("narrow", dim, input.ndim)]
    start = start + size if start < 0 else start
    if not 0 <= start <= start + length <= size:
        raise tv.InputError(f"narrow: {length} from {start} do not fit in {size}")
    return input[(slice(None),) * (dim % input.ndim) + (slice(start, start + length),)]


def select(input: Tensor, dim: int, index: int) -> Tensor:
    return input[(slice(None),) * resolved_axis("select", dim, input.ndim) + (index, ...)]


def split(input: Tensor, split_size_or_sections: Any = None, dim: int = 0, **named: Any) -> Any:
    given = named.pop("split_size", split_size_or_sections)
    return input.split(given, dim, **named)


def chunk(input: Tensor, chunks: int, dim: int = 0) -> Any:
    return input.chunk(chunks, dim)


def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> Any:
    cuts = indices_or_sections
    cuts = cuts.tolist() if isinstance(cuts, Tensor) else cuts
    if isinstance(cuts, Sequence):
        return tuple(tv.split(input, cuts, dim))
    each, longer = divmod(input.shape[dim], cuts)
    return input.split([each + (part < longer) for part in range(cuts)], dim)


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    axis = resolved_axis("unfold", dimension, input.ndim)
    if size > input.shape[axis]:
        raise tv.InputError(f"unfold: a window of {size} does not fit in {input.shape[axis]}")
    starts = tv.arange(0, input.shape[axis] - size + 1, step, device=input.device)
    windows = tv.take(input, starts[:, None] + tv.arange(size, device=input.device), axis)
    return tv.moveaxis(windows, axis + 1, -1)


def _alike(tensors: Sequence[Tensor]) -> list[Tensor]:
    if not isinstance(tensors, Sequence) or not tensors:
        raise tv.InputTypeError("expected a list or a tuple of at least one tensor")
    *_, dtype = itertools.accumulate({x.dtype for x in tensors}, promote_types)
    return [cast(x, dtype) for x in tensors]


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """An empty vector joins with anything, which lets a loop start from `torch.tensor([])`."""
    parts = _alike(tensors)
    if any(x.ndim > 1 for x in parts):
        parts = [x for x in parts if x.ndim != 1 or x.shape[0]]
    return tv.concat(parts, dim)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return tv.stack(_alike(tensors), dim)


def _at_least(rank: int) -> Any:
    def raised(*tensors: Any) -> Any:
        parts = [x[(None,) * max(min(rank, 2) - x.ndim, 0) + (...,)] for x in sizes_of(tensors)]
        parts = [x[..., None] if x.ndim < rank else x for x in parts]
        return parts[0] if isinstance(tensors[0], Tensor) and len(parts) == 1 else tuple(parts)

    return raised


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    return cat([x.reshape(-1, 1) if x.ndim < 2 else x for x in tensors], 1)


def meshgrid(*tensors: Any, indexing: Any = None) -> Any:
    """Views, where NumPy's are copies."""
    vectors = sizes_of(tensors)
    axes = list(range(len(vectors)))
    if choice("indexing", indexing or "ij", ("ij", "xy")) == "xy":
        axes[:2] = axes[1::-1]
    shapes = [[-1 if axis == own else 1 for axis in range(len(axes))] for own in axes]
    return tuple(tv.broadcast_arrays(*map(tv.reshape, vectors, shapes)))


def cartesian_prod(*tensors: Tensor) -> Tensor:
    return stack(meshgrid(*tensors), -1).reshape(-1, len(tensors)) if tensors[1:] else tensors[0]


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return tv.diagonal(input, offset, dim1, dim2)


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    return tv.diag(input, diagonal) if input.ndim == 1 else tv.diagonal(input, diagonal).copy()


def diag_embed(input: Tensor) -> Tensor:
    places = tv.eye(input.shape[-1], dtype=tv.bool, device=input.device)
    return apply("where", places, input[..., None], tv.zeros_like(input[..., None]))


BOTH: Table = {
    "broadcast_to": lambda input, size: expand(input, size),
    "clone": lambda input: input.copy(),
    "detach": lambda input: input.detach(),
    "fliplr": lambda input: flip(input, 1),
    "flipud": lambda input: flip(input, 0),
    "ravel": lambda input: contiguous(input).reshape(-1),
    "tril": lambda input, diagonal=0: tv.tril(input, diagonal),
    "triu": lambda input, diagonal=0: tv.triu(input, diagonal),
    "unbind": lambda input, dim=0: input.unbind(dim),
    **table(
        globals(),
        """chunk diag diag_embed diagonal flatten flip moveaxis=movedim movedim narrow permute
        repeat_interleave reshape roll rot90 select split squeeze swapaxes=transpose t tensor_split
        swapdims=transpose tile transpose unflatten unsqueeze""",
    ),
}
FUNCTIONS: Table = {
    **{f"atleast_{rank}d": _at_least(rank) for rank in (1, 2, 3)},
    "broadcast_tensors": lambda *tensors: tuple(tv.broadcast_arrays(*tensors)),
    "dstack": lambda tensors: cat(_at_least(3)(tensors), 2),
    "hstack": lambda tensors: tv.hstack(_alike(tensors)),
    "vstack": lambda tensors: tv.vstack(_alike(tensors)),
    **table(globals(), "cartesian_prod cat column_stack concat=cat concatenate=cat meshgrid stack"),
}
METHODS: Table = {
    "expand_as": lambda input, other: expand(input, other.shape),
    "reshape_as": lambda input, other: reshape(input, other.shape),
    "view_as": lambda input, other: view(input, other.shape),
    **table(globals(), "contiguous expand is_contiguous repeat stride unfold view"),
}
