"""Kernels that make, rearrange, index and count."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import tenvoy as tv

from .._core.dispatch import apply, apply_many
from .._core.fusion import fused
from .._core.tensor import Tensor
from .._hosts.errors import InputError, InputIndexError
from ._geometry import has_channels_last
from ._table import as_float, as_int32, channels_first, channels_last, kernel, one_of

Ints = Sequence[int]

kernel("Concat")(lambda *tensors, axis=0: tv.concat(tensors, axis))
kernel("Pack")(lambda *tensors, axis=0: tv.stack(tensors, axis))
kernel("Unpack")(lambda value, *, axis=0: list(tv.unstack(value, axis)))
kernel("ExpandDims")(lambda input, *, dim=0: tv.expand_dims(input, dim))
kernel("Reshape")(lambda x, *, shape: tv.reshape(x, shape))
kernel("Reverse")(lambda x, *, dims=None: tv.flip(x, dims))
kernel("Transpose")(lambda x, *, perm=None: tv.permute_dims(x, perm))
kernel("OnesLike")(lambda x: tv.ones_like(x))
kernel("ZerosLike")(lambda x: tv.zeros_like(x))


@kernel("BroadcastTo")
def broadcast_to(x: Tensor, *, shape: Ints, inputShape: Ints | None = None) -> Tensor:
    if inputShape is not None and tuple(inputShape) != x.shape:
        raise InputError(f"inputShape is {list(inputShape)}, but x has shape {list(x.shape)}")
    return tv.broadcast_to(x, shape)


@kernel("Tile")
def tile(x: Tensor, *, reps: Ints) -> Tensor:
    if len(reps) != x.ndim:
        raise InputError(f"reps {list(reps)} must have a count for each axis of {list(x.shape)}")
    return tv.tile(x, reps)


@kernel("Fill")
def fill(*, shape: Ints, value: Any, dtype: Any = None, device: str) -> Tensor:
    inferred = tv.bool if isinstance(value, bool) else tv.float32
    return tv.full(shape, value, dtype or inferred, device=device)


@kernel("Range")
def count(
    *, start: float, stop: float, step: float = 1, dtype: Any = "float32", device: str
) -> Tensor:
    counting_down = stop < start and step == 1
    return tv.arange(start, stop, -1 if counting_down else step, device=device).astype(dtype)


@kernel("LinSpace")
def linspace(*, start: float, stop: float, num: int, device: str) -> Tensor:
    return tv.linspace(start, stop, num, dtype=tv.float32, device=device)


@kernel("Diag")
def diag(x: Tensor) -> Tensor:
    return tv.reshape(tv.diag(tv.ravel(x)), x.shape * 2)


@kernel("OneHot")
def one_hot(
    indices: Tensor, *, depth: int, onValue: float = 1, offValue: float = 0, dtype: Any = "int32"
) -> Tensor:
    hot = apply("one_hot", indices, depth=depth, axis=-1, wrap_negative=False)
    if (onValue, offValue) == (1, 0):
        return tv.astype(hot, dtype)
    on, off = (tv.full((), value, dtype, device=hot.device) for value in (onValue, offValue))
    return tv.where(hot, on, off)


@kernel("Slice")
def slice_by_size(x: Tensor, *, begin: Any, size: Any = -1) -> Tensor:
    def filled(values: Any, default: int) -> list[int]:
        given = list(values) if isinstance(values, Sequence) else [values]
        return given + [default] * (x.ndim - len(given))

    axes = list(zip(filled(begin, 0), filled(size, -1), x.shape, strict=True))
    starts = [start for start, _, _ in axes]
    ends = [limit if length == -1 else start + length for start, length, limit in axes]
    if not all(0 <= a <= b <= limit for a, b, limit in zip(starts, ends, x.shape, strict=True)):
        raise InputIndexError(f"begin {begin} and size {size} reach outside {list(x.shape)}")
    return apply("slice", x, starts=starts, ends=ends)


@kernel("StridedSlice")
def strided_slice(
    x: Tensor,
    *,
    begin: Ints,
    end: Ints,
    strides: Ints | None = None,
    beginMask: int = 0,
    endMask: int = 0,
    ellipsisMask: int = 0,
    newAxisMask: int = 0,
    shrinkAxisMask: int = 0,
) -> Tensor:
    def entry(bit: int, start: int, stop: int, step: int) -> Any:
        if (ellipsisMask | newAxisMask) & bit:
            return ... if ellipsisMask & bit else None
        if shrinkAxisMask & bit:
            return start
        return slice(None if beginMask & bit else start, None if endMask & bit else stop, step)

    spec = zip(begin, end, strides or [1] * len(begin), strict=True)
    return x[tuple(entry(1 << index, *bounds) for index, bounds in enumerate(spec))]


@kernel("SplitV")
def split(x: Tensor, *, numOrSizeSplits: Any, axis: int = 0) -> list[Tensor]:
    if not isinstance(numOrSizeSplits, Sequence):
        return list(tv.split(x, numOrSizeSplits, axis))
    rest = x.shape[axis] - sum(numOrSizeSplits) - 1
    return apply_many(
        "split", x, axis=axis, sizes=[rest if n == -1 else n for n in numOrSizeSplits]
    )


def _flat(paddings: Sequence[Ints]) -> list[int]:
    return [before for before, _ in paddings] + [after for _, after in paddings]


@kernel("PadV2")
def pad(x: Tensor, *, paddings: Sequence[Ints], constantValue: float = 0) -> Tensor:
    return apply("pad", x, pads=_flat(paddings), value=constantValue)


@kernel("MirrorPad")
def mirror_pad(x: Tensor, *, paddings: Sequence[Ints], mode: str) -> Tensor:
    skipped = one_of("mode", mode, {"reflect": 1, "symmetric": 0})
    pads = _flat(paddings)
    if not all(
        0 <= margin <= size - skipped for margin, size in zip(pads, x.shape * 2, strict=True)
    ):
        raise InputError(f"paddings {paddings} are too wide to {mode} {list(x.shape)}")
    return apply("pad", x, pads=pads, mode=mode)


@kernel("SpaceToBatchND")
def space_to_batch(x: Tensor, *, blockShape: Ints, paddings: Sequence[Ints]) -> Tensor:
    rank = len(blockShape)
    x = apply("pad", x, pads=_flat(paddings), axes=list(range(1, rank + 1)))
    space, rest = x.shape[1 : rank + 1], x.shape[rank + 1 :]
    if any(size % block for size, block in zip(space, blockShape, strict=True)):
        raise InputError(f"blocks of {list(blockShape)} do not divide the padded {list(space)}")
    pairs = [(size // block, block) for size, block in zip(space, blockShape, strict=True)]
    x = tv.reshape(x, (x.shape[0], *(n for pair in pairs for n in pair), *rest))
    x = tv.moveaxis(x, tuple(range(2, 2 * rank + 1, 2)), tuple(range(rank)))
    return tv.reshape(x, (math.prod(x.shape[: rank + 1]), *x.shape[rank + 1 :]))


@kernel("BatchToSpaceND")
def batch_to_space(x: Tensor, *, blockShape: Ints, crops: Sequence[Ints]) -> Tensor:
    rank, batch = len(blockShape), x.shape[0] // math.prod(blockShape)
    space = [size * block for size, block in zip(x.shape[1:], blockShape, strict=False)]
    blocks = tv.reshape(x, (*blockShape, batch, *x.shape[1:]))
    blocks = tv.moveaxis(blocks, tuple(range(rank)), tuple(range(2, 2 * rank + 1, 2)))
    whole = tv.reshape(blocks, (batch, *space, *x.shape[rank + 1 :]))
    return apply("pad", whole, pads=[-n for n in _flat(crops)], axes=list(range(1, rank + 1)))


@kernel("DepthToSpace")
def depth_to_space(x: Tensor, *, blockSize: int, dataFormat: str = "NHWC") -> Tensor:
    if not has_channels_last(dataFormat):
        return channels_first(depth_to_space(channels_last(x), blockSize=blockSize))
    batch, height, width, channels = x.shape
    depth = channels // max(blockSize, 1) ** 2
    blocks = tv.swapaxes(tv.reshape(x, (batch, height, width, blockSize, blockSize, depth)), 2, 3)
    return tv.reshape(blocks, (batch, height * blockSize, width * blockSize, depth))


def _not_negative(indices: Tensor) -> Tensor:
    """The engine would count these from the end."""
    if indices.size and (least := int(tv.min(indices))) < 0:
        raise InputIndexError(f"index {least} is negative")
    return indices


@kernel("GatherV2")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0, batchDims: int = 0) -> Tensor:
    paired = batchDims + indices.ndim if batchDims < 0 else batchDims
    return apply("gather", x, _not_negative(indices), axis=axis, batch_dims=paired)


kernel("GatherNd")(lambda params, indices: tv.gather_nd(params, _not_negative(indices)))


def _coordinates(indices: Tensor) -> Tensor:
    return _not_negative(indices if indices.ndim > 1 else tv.reshape(indices, (-1, 1)))


@kernel("ScatterNd")
def scatter(indices: Tensor, updates: Tensor, *, shape: Ints) -> Tensor:
    zeros = tv.zeros(shape, updates.dtype, device=updates.device)
    return tv.scatter_nd(zeros, _coordinates(indices), updates, reduction="add")


@kernel("SparseToDense")
def sparse_to_dense(
    sparseIndices: Tensor, sparseValues: Tensor, defaultValue: Any = 0, *, outputShape: Ints
) -> Tensor:
    indices = _coordinates(sparseIndices)
    default = tv.asarray(defaultValue, device=indices.device).astype(sparseValues.dtype)
    values = tv.broadcast_to(sparseValues, indices.shape[:1])
    return tv.scatter_nd(tv.broadcast_to(default, outputShape), indices, values)


def _sum_by_id(values: Tensor, ids: Tensor, size: int) -> Tensor:
    """Ids outside `range(size)` go to one more row, which is cut off."""
    rest = values.shape[ids.ndim :]
    ids = ids if ids.dtype is tv.int32 and size < 2**31 else tv.astype(ids, tv.int64)
    rows = tv.ravel(
        fused(lambda ids, size: ((ids >= 0) & (ids < size)).where(ids, size), ids, size)
    )
    sums = tv.zeros((size + 1, *rest), values.dtype, device=values.device)
    return tv.index_add(sums, rows, tv.reshape(values, (ids.size, *rest)))[:size]


@kernel("UnsortedSegmentSum")
def segment_sum(x: Tensor, segmentIds: Tensor, *, numSegments: int) -> Tensor:
    return _sum_by_id(x, segmentIds, numSegments)


@kernel("Bincount")
def bincount(x: Tensor, weights: Tensor | None = None, *, size: int) -> Tensor:
    if weights is None or weights.size == 0:
        weights = tv.ones_like(x, tv.int32 if weights is None else weights.dtype)
    return _sum_by_id(tv.reshape(weights, x.shape), _not_negative(x), size)


@kernel("DenseBincount")
def dense_bincount(
    x: Tensor, weights: Tensor | None = None, *, size: int, binaryOutput: bool = False
) -> Tensor:
    if x.ndim not in (1, 2):
        raise InputError(f"x must have 1 or 2 dimensions, not shape {list(x.shape)}")
    rows = math.prod(x.shape[:-1])
    starts = tv.reshape(tv.arange(rows, device=x.device) * size, (*x.shape[:-1], 1))
    inputs = _not_negative(x), starts, size, rows * size
    bins = fused(lambda x, starts, size, spare: (x < size).where(x + starts, spare), *inputs)
    if binaryOutput:
        dtype = tv.int32 if weights is None else weights.dtype
        counts = tv.astype(bincount(bins, size=rows * size) > 0, dtype)
    else:
        counts = bincount(bins, weights, size=rows * size)
    return tv.reshape(counts, (*x.shape[:-1], size))


@kernel("Unique")
def unique(x: Tensor, *, axis: int = 0) -> list[Tensor]:
    values, _, inverse, _ = apply_many("unique", x, axis=axis, sorted=False, equal_nan=True)
    return [values, as_int32(inverse)]


@kernel("TopK")
def top_k(x: Tensor, *, k: int = 1, sorted: bool = True) -> list[Tensor]:
    """Sorted order is also one of the orders that `sorted=False` allows."""
    values, indices = tv.top_k(x, k)
    return [values, as_int32(indices)]


@kernel("Multinomial")
def multinomial(
    logits: Tensor, *, numSamples: int, seed: float | None = None, normalized: bool = False
) -> Tensor:
    rows, classes = logits.shape
    chances = as_float(logits) if normalized else apply("softmax", as_float(logits), axis=-1)
    totals = apply("cumsum", chances, axis=1, dtype="float64")
    key = None if seed is None else int.from_bytes(float(seed).hex().encode())
    source = tv.random.default_rng(key)
    draws = source.random((rows, numSamples), dtype=tv.float64, device=logits.device)
    # With row i spread over [i, i + 1], one search serves them all.
    row = tv.arange(rows, device=logits.device)[:, None]
    found = tv.searchsorted(tv.ravel(totals / totals[:, -1:] + row), draws + row, side="right")
    return as_int32(tv.minimum(found - row * classes, classes - 1))
