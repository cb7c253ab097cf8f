"""The masks and positions that a decoder takes beside its tokens."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._hosts.dtypes import numpy_dtype
from .narrow import stand_in
from .values import TensorInfo

#: The input by which a merged model is told whether it has a past.
BRANCH_INPUT = "use_cache_branch"

# Each takes the input, the batch, how many tokens came before, and how many there are in all.
Maker = Callable[[TensorInfo, int, int, int], NDArray[Any]]


def _mask(info: TensorInfo, batch: int, _: int, total: int) -> NDArray[Any]:
    """A mask of a fixed length has zeros after the tokens."""
    fixed = info.shape[-1] if info.shape else None
    length = max(fixed, total) if isinstance(fixed, int) else total
    return np.broadcast_to(np.arange(length) < total, (batch, length))


def _positions(info: TensorInfo, batch: int, past: int, total: int) -> NDArray[Any]:
    rank = 2 if info.shape is None else len(info.shape)
    # Models with images have a set of positions for each direction, which are the same for text.
    sets = [size if isinstance(size, int) else 3 for size in (info.shape or ())[:-2]]
    return np.broadcast_to(np.arange(past, total), (*sets, batch, total - past)[-rank:])


def _number(value: Callable[[int, int], int]) -> Maker:
    def make(info: TensorInfo, batch: int, past: int, total: int) -> NDArray[Any]:
        shape = (1,) if info.shape is None else info.shape
        sizes = [size if isinstance(size, int) else batch for size in shape]
        return np.full(sizes, value(past, total))

    return make


_MAKERS: dict[str, Maker] = {
    "position_ids": _positions,
    "cache_position": _positions,
    BRANCH_INPUT: _number(lambda past, total: past > 0),
    "past_sequence_length": _number(lambda past, total: past),
    "total_sequence_length": _number(lambda past, total: total),
    "seqlens_k": _number(lambda past, total: total - 1),
}


class DecoderInputs:
    """What the inputs of a decoder that are not carried mean, going by their usual names."""

    def __init__(self, inputs: Sequence[TensorInfo]) -> None:
        named = {info.name: info for info in inputs}
        # A model that holds its encoder too gives the plain names to the encoder's inputs.
        prefix = "decoder_" if "decoder_input_ids" in named else ""
        self.mask_name = f"{prefix}attention_mask"
        makers = _MAKERS | {self.mask_name: _mask}
        self._made = [(named[name], make) for name, make in makers.items() if name in named]
        #: The inputs that follow from where the tokens are.
        self.made_names = {info.name for info, _ in self._made}
        integers = [
            info
            for info in inputs
            if info.name not in makers and info.shape and info.dtype and info.dtype.kind in "iu"
        ]
        #: The input of token ids, if there is one.
        self.tokens = named.get(f"{prefix}input_ids", integers[0] if integers else None)
        self.has_branches = BRANCH_INPUT in named

    def around(self, batch: int, past: int, count: int) -> dict[str, NDArray[Any]]:
        """The inputs for `count` tokens that follow `past` others."""
        return {
            info.name: in_dtype_of(info, make(info, batch, past, past + count))
            for info, make in self._made
        }


def in_dtype_of(info: TensorInfo, array: NDArray[Any]) -> NDArray[Any]:
    return array if info.dtype is None else array.astype(numpy_dtype(stand_in(info.dtype)))


def constant_inputs(inputs: Sequence[TensorInfo], feeds: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs that are the same in every step of a generation, and that need not be fed."""
    made = {}
    for info in inputs:
        if info.name in ("num_logits_to_keep", "logits_to_keep"):
            made[info.name] = in_dtype_of(info, np.ones([1] * len(info.shape or ()), np.int64))
        elif info.name == "encoder_attention_mask" and "encoder_hidden_states" in feeds:
            shape = np.shape(feeds["encoder_hidden_states"])[:2]
            made[info.name] = in_dtype_of(info, np.ones(shape, np.int64))
    return made
