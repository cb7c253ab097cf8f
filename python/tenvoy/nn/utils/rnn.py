"""Batches of sequences of unequal length: padded, or packed for a recurrent layer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core.dispatch import TensorLike, apply
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor, asarray
from ..._hosts.devices import choice
from ..._hosts.errors import InputError

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class PackedSequence(NamedTuple):
    """The first step of every sequence, then the second of those that have one, and so on.

    `batch_sizes` counts the sequences at each step. They stand longest first: `sorted_indices`
    gives their places in the batch, if that had another order, and `unsorted_indices` the inverse.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None


def _places(packed: PackedSequence) -> tuple[NDArray[Any], NDArray[Any]]:
    """The step, and the place in the batch, of each row of the data."""
    counts = as_tensor(packed.batch_sizes).numpy()
    steps, ranks = np.nonzero(np.arange(counts[0]) < counts[:, None])
    order = packed.sorted_indices
    return steps, ranks if order is None else as_tensor(order).numpy()[ranks]


def packed_like(packed: PackedSequence, padded: Tensor) -> PackedSequence:
    """The same steps of another `[length, batch, ...]` tensor."""
    return packed._replace(data=padded[_places(packed)])


def pack_padded_sequence(
    x: TensorLike, lengths: TensorLike, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Packs `[length, batch, ...]`. With `enforce_sorted`, the `lengths` must not rise."""
    x = as_tensor(x)
    x = x.swapaxes(0, 1) if batch_first else x
    sizes = asarray(lengths, "int64").numpy()
    if (
        sizes.shape != x.shape[1:2]
        or not sizes.size
        or not 0 < sizes.min() <= sizes.max() <= len(x)
    ):
        given = f"{x.shape[1]} sequences of 1 to {len(x)} steps"
        raise InputError(f"pack_padded_sequence: {sizes.tolist()} are not the lengths of {given}")
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise InputError(
            "pack_padded_sequence: sort the longest first, or set enforce_sorted=False"
        )
    order = np.argsort(-sizes, stable=True)
    counts = (sizes > np.arange(sizes.max())[:, None]).sum(axis=1)
    parts = [counts] if enforce_sorted else [counts, order, np.argsort(order)]
    return packed_like(PackedSequence(x, *(asarray(p, "int64", device=x.device) for p in parts)), x)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undoes `pack_padded_sequence`: the padded batch, and each sequence's length."""
    data, (steps, places) = as_tensor(sequence.data), _places(sequence)
    lengths = np.bincount(places.astype(np.intp))
    if total_length is not None and total_length < lengths.max():
        raise InputError(f"pad_packed_sequence: {lengths.max()} steps exceed {total_length}")
    # Each position reads its row of the data, or the row of padding that follows them.
    rows = np.full((total_length or lengths.max(), len(lengths)), len(data), np.int64)
    rows[steps, places] = np.arange(len(data))
    data = apply("pad", data, pads=[0, 1], axes=[0], value=padding_value)
    return data[rows.T if batch_first else rows], asarray(lengths, "int64", device=data.device)


def pad_sequence(
    sequences: Iterable[TensorLike],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks tensors of `[length, ...]` as `[longest, batch, ...]`, or with the batch first."""
    parts = [*map(as_tensor, sequences)]
    if not parts:
        raise InputError("pad_sequence: there are no sequences")
    side = -1 if choice("padding_side", padding_side, ("right", "left")) == "left" else 1
    longest = max(map(len, parts))
    padded = [
        apply("pad", part, pads=[0, longest - len(part)][::side], axes=[0], value=padding_value)
        for part in parts
    ]
    return apply("stack", *padded, axis=0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: TensorLike, lengths: TensorLike, batch_first: bool = False
) -> list[Tensor]:
    """Undoes `pad_sequence`."""
    rows = as_tensor(padded_sequences).unbind(0 if batch_first else 1)
    return [row[:length] for row, length in zip(rows, as_tensor(lengths).tolist(), strict=True)]


def pack_sequence(sequences: Sequence[TensorLike], enforce_sorted: bool = True) -> PackedSequence:
    """`pack_padded_sequence` of `pad_sequence`."""
    lengths = [len(as_tensor(part)) for part in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undoes `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
