"""Functions that rearrange elements. Each gives a view unless it says otherwise."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from .._core.arguments import (
    END,
    Ints,
    integer,
    integers,
    is_several,
    position,
    resolved_axes,
    resolved_axis,
)
from .._core.dispatch import WEAK_TYPES, apply, apply_many, engine_of, is_recorded
from .._core.sizes import at_example, same_shape, stretched
from .._core.tensor import Tensor
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import integer_range
from .._hosts.errors import InputError
from .type_functions import result_type

if TYPE_CHECKING:
    from .._core.dispatch import TensorLike

__all__ = [
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "cat",
    "concat",
    "copy",
    "diagonal",
    "diff",
    "expand_dims",
    "flip",
    "matrix_transpose",
    "moveaxis",
    "pad",
    "permute_dims",
    "ravel",
    "repeat",
    "reshape",
    "roll",
    "split",
    "squeeze",
    "stack",
    "swapaxes",
    "tile",
    "unstack",
]


def copy(x: TensorLike, /) -> Tensor:
    """A row-major copy."""
    return apply("copy", x)


def reshape(x: TensorLike, /, shape: Ints, *, copy: bool | None = None) -> Tensor:
    """The elements in another shape, of which one size may be -1. A copy if the strides need it.

    `copy=True` always copies, and `copy=False` raises where no view is possible.

    >>> tv.reshape(tv.arange(6), (-1, 3)).tolist()
    [[0, 1, 2], [3, 4, 5]]
    """
    sizes = integers("reshape", shape)
    if copy is False:
        x = as_tensor(x)
        x._engine.run("reshape", x._handle, shape=at_example(sizes), view_only=True)
    return apply("reshape", apply("copy", x) if copy else x, shape=sizes)


def ravel(x: TensorLike, /) -> Tensor:
    """The elements as a vector; a copy if the strides need it."""
    return apply("reshape", x, shape=[-1])


def permute_dims(x: TensorLike, /, axes: Ints | None = None) -> Tensor:
    """Axis `i` of the result is axis `axes[i]` of `x`. By default the axes are reversed."""
    x = as_tensor(x)
    if axes is None:
        return x.T
    return apply("permute", x, axes=resolved_axes("permute_dims", axes, x.ndim))


def swapaxes(x: TensorLike, axis1: int, axis2: int, /) -> Tensor:
    """`x` with two axes exchanged."""
    x = as_tensor(x)
    first, second = (resolved_axis("swapaxes", axis, x.ndim) for axis in (axis1, axis2))
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return apply("permute", x, axes=order)


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """`x` with its last two axes exchanged."""
    x = as_tensor(x)
    if x.ndim < 2:
        raise InputError(f"matrix_transpose: expected matrices, got shape {x.shape}")
    return apply("permute", x, axes=[*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def moveaxis(x: TensorLike, source: Ints, destination: Ints, /) -> Tensor:
    """`x` with some axes in new places, and the rest in their order."""
    x = as_tensor(x)
    sources, places = (resolved_axes("moveaxis", axes, x.ndim) for axes in (source, destination))
    if len(sources) != len(places):
        raise InputError(f"moveaxis: cannot move axes {source} to {destination}")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return apply("permute", x, axes=order)


def expand_dims(x: TensorLike, /, axis: Ints = 0) -> Tensor:
    """`x` with axes of size 1 at these places of the result."""
    return apply("unsqueeze", x, axes=integers("expand_dims", axis))


def squeeze(x: TensorLike, /, axis: Ints | None = None) -> Tensor:
    """`x` without these axes of size 1, or without all such."""
    return apply("squeeze", x, axes=None if axis is None else integers("squeeze", axis))


def flip(x: TensorLike, /, axis: Ints | None = None) -> Tensor:
    """`x` reversed along these axes, or along all."""
    return apply("flip", x, axes=None if axis is None else integers("flip", axis))


def diagonal(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The diagonal of two axes, `offset` above the main one, as the last axis."""
    return apply("diagonal", x, offset=position("diagonal", offset), axis1=axis1, axis2=axis2)


def broadcast_to(x: TensorLike, /, shape: Ints) -> Tensor:
    """`x` stretched to `shape`. A stretched view cannot be written to."""
    return apply("broadcast_to", x, shape=integers("broadcast_to", shape))


def broadcast_shapes(*shapes: Ints) -> tuple[int, ...]:
    """The shape that all of these stretch to."""
    result = []
    backwards = [integers("broadcast_shapes", shape)[::-1] for shape in shapes]
    for sizes in itertools.zip_longest(*backwards, fillvalue=1):
        common = 1
        for size in sizes:
            if size < 0 or (common := stretched(common, size)) is None:
                raise InputError(f"cannot broadcast the shapes {', '.join(map(str, shapes))}")
        result.append(common)
    return tuple(result[::-1])


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """Each input, stretched to their common shape."""
    engine = engine_of("broadcast_arrays", arrays)
    tensors = [as_tensor(x, engine) for x in arrays]
    shapes = [x.shape for x in tensors]
    if all(same_shape(shape, shapes[0]) for shape in shapes[1:]):
        return tuple(tensors)
    shape = broadcast_shapes(*shapes)
    return tuple(x if same_shape(x.shape, shape) else broadcast_to(x, shape) for x in tensors)


def _are_alike(values: list[Any]) -> bool:
    """Whether all are tensors of one dtype."""
    dtype = values[0].dtype if isinstance(values[0], Tensor) else None
    for value in values:  # noqa: SIM110, as a generator would take twice as long
        if not isinstance(value, Tensor) or value.dtype is not dtype:
            return False
    return True


def promoted(name: str, operands: Iterable[TensorLike]) -> list[Tensor]:
    """The operands as tensors of their common dtype, which a Python integer widens only to fit."""
    values: list[Any] = list(operands)
    if not values:
        raise InputError(f"{name}: expected at least one tensor")
    if _are_alike(values):
        return values
    engine = engine_of(name, values)
    tensors = [as_tensor(value, engine) for value in values]
    first = tensors[0].dtype
    if all(x.dtype is first for x in tensors):
        return tensors
    pairs = zip(at_example(values), tensors, strict=True)
    dtype = result_type(*(value if type(value) in WEAK_TYPES else x for value, x in pairs))
    if dtype.kind in "iu":
        held = integer_range(dtype)
        if not all(held.start <= n < held.stop for n in values if isinstance(n, int)):
            dtype = result_type(*tensors)
    return [asarray(x, dtype) for x in tensors]


def concat(arrays: Iterable[TensorLike], /, axis: int | None = 0) -> Tensor:
    """A copy of the inputs joined along `axis`; with `None`, of all their elements.

    >>> tv.concat([tv.ones((1, 2)), tv.zeros((1, 1))], axis=1).tolist()
    [[1.0, 1.0, 0.0]]
    """
    parts = promoted("concat", arrays)
    if axis is None:
        return apply("concat", *map(ravel, parts), axis=0)
    return apply("concat", *parts, axis=axis)


def cat(tensors: Iterable[TensorLike], /, dim: int = 0) -> Tensor:
    """`concat`, as PyTorch calls it."""
    return concat(tensors, dim)


def stack(arrays: Iterable[TensorLike], /, axis: int = 0) -> Tensor:
    """A copy of the inputs joined along a new `axis`.

    >>> tv.stack([tv.arange(2), tv.arange(2) + 5], axis=1).tolist()
    [[0, 5], [1, 6]]
    """
    return apply("stack", *promoted("stack", arrays), axis=axis)


def unstack(x: TensorLike, /, axis: int = 0) -> tuple[Tensor, ...]:
    """Each position of `axis`, without that axis."""
    x = as_tensor(x)
    axis = resolved_axis("unstack", axis, x.ndim)
    if not is_recorded(x):
        return tuple(apply_many("unstack", x, axis=axis))
    parts = apply_many("split", x, axis=axis, count=x.shape[axis]) if x.shape[axis] else []
    return tuple(apply("squeeze", part, axes=[axis]) for part in parts)


def split(x: TensorLike, indices_or_sections: Ints, /, axis: int = 0) -> list[Tensor]:
    """`x` cut into so many equal parts, or cut before each of a list of positions."""
    x = as_tensor(x)
    axis = resolved_axis("split", axis, x.ndim)
    if is_several(indices_or_sections):
        cuts = [0, *integers("split", indices_or_sections), END]
        return [sliced(x, axis, start, end) for start, end in itertools.pairwise(cuts)]
    count = integer("split", indices_or_sections)
    if count <= 0 or x.shape[axis] % count:
        raise InputError(f"split: an axis of size {x.shape[axis]} has no {count} equal parts")
    return apply_many("split", x, axis=axis, count=count)


def sliced(x: Tensor, axis: int, start: int, end: int) -> Tensor:
    return apply("slice", x, starts=[start], ends=[end], axes=[axis])


def tile(x: TensorLike, repetitions: Ints, /) -> Tensor:
    """A copy of `x` laid so many times along each of the last axes."""
    x, counts = as_tensor(x), integers("tile", repetitions)
    if len(counts) > x.ndim:
        x = expand_dims(x, range(len(counts) - x.ndim))
    return apply("tile", x, repeats=[1] * (x.ndim - len(counts)) + counts)


def repeat(x: TensorLike, repeats: TensorLike, /, axis: int | None = None) -> Tensor:
    """A copy with each position of `axis`, or each element, repeated by one count or its own."""
    if axis is None:
        return apply("repeat", ravel(x), repeats, axis=0)
    return apply("repeat", x, repeats, axis=axis)


def roll(x: TensorLike, /, shift: Ints, axis: Ints | None = None) -> Tensor:
    """A copy shifted along `axis`, or in row-major order; what leaves comes in at the other end."""
    x, shifts = as_tensor(x), integers("roll", shift)
    if axis is None:
        return reshape(roll(ravel(x), sum(shifts), 0), x.shape)
    axes = [resolved_axis("roll", each, x.ndim) for each in integers("roll", axis)]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise InputError(f"roll: shifts {shift} do not match axes {axis}")
    steps = shifts * len(axes) if len(shifts) == 1 else shifts
    moves = list(zip(steps, itertools.cycle(axes)))
    if not is_recorded(x):
        totals = [sum(step for step, along in moves if along == each) for each in range(x.ndim)]
        return apply(
            "roll", x, shifts=[n % (size or 1) for n, size in zip(totals, x.shape, strict=True)]
        )
    # These ops have gradients, and can be exported.
    rolled = x
    for step, along in moves:
        cut = -step % max(x.shape[along], 1)
        parts = sliced(rolled, along, cut, END), sliced(rolled, along, 0, cut)
        rolled = apply("concat", *parts, axis=along)
    return copy(x) if rolled is x else rolled


def pad(
    x: TensorLike,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    /,
    mode: Literal["constant", "reflect", "symmetric", "edge", "wrap"] = "constant",
    *,
    constant_values: complex = 0,
) -> Tensor:
    """A copy with elements added around it, as in NumPy. A negative width crops.

    `pad_width` is one number, one (before, after) pair, or a pair for each axis.

    >>> tv.pad(tv.asarray([1, 2, 3]), (2, 1), "edge").tolist()
    [1, 1, 1, 2, 3, 3]
    """
    x = as_tensor(x)
    entries: list[Any] = list(pad_width) if isinstance(pad_width, Iterable) else [pad_width]
    nested = any(isinstance(entry, Iterable) for entry in entries) or not entries
    pairs = [integers("pad", entry) for entry in (entries if nested else [entries])]
    pairs *= x.ndim if len(pairs) == 1 else 1
    if len(pairs) != x.ndim or any(len(pair) not in (1, 2) for pair in pairs):
        raise InputError(f"pad: widths {pad_width} do not fit shape {x.shape}")
    pads = [pair[0] for pair in pairs] + [pair[-1] for pair in pairs]
    if mode != "constant" and constant_values != 0:
        raise InputError(f"pad: mode {mode!r} takes no constant_values")
    if type(constant_values) is float or (type(constant_values) is int and not constant_values):
        return apply("pad", x, pads=pads, mode=mode, value=constant_values)
    value = asarray(constant_values, x.dtype, device=x.device)
    if value.size != 1:
        raise InputError(f"pad: constant_values is one number, not {constant_values}")
    return apply("pad", x, value, pads=pads, mode=mode)


def diff(
    x: TensorLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times, after joining on the ends."""
    x = as_tensor(x)
    axis = resolved_axis("diff", axis, x.ndim)
    if integer("diff", n) < 0:
        raise InputError(f"diff: the order {n} is negative")
    if prepend is not None or append is not None:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = promoted("diff", [part for part in (prepend, x, append) if part is not None])
        x = concat([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(min(n, x.shape[axis])):
        name = "not_equal" if x.dtype.kind == "b" else "subtract"
        x = apply(name, sliced(x, axis, 1, END), sliced(x, axis, 0, -1))
    return x
