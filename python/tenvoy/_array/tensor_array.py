"""A list of write-once tensor slots, as loops in TensorFlow graphs use."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from .._core.arguments import integer, integers
from .._core.dispatch import apply, apply_many
from .._core.tensor import Tensor
from .._core.transfer import asarray
from .._hosts import shared_engine
from .._hosts.dtypes import DTypeLike, as_dtype
from .._hosts.errors import InputError, InputIndexError, InputTypeError
from . import creation, manipulation

__all__ = ["TensorArray"]

_ids = itertools.count()


class TensorArray:
    """Slots that are each written once. Tensors are held and returned by reference.

    `size` bounds the indices unless `dynamic_size`. In `element_shape`, -1 matches any size. Left
    out, it is the first tensor's shape, unless `identical_element_shapes` is false. With
    `clear_after_read`, a slot can be read once. With a `device`, what is written moves there. A
    call that fails changes nothing.
    """

    def __init__(
        self,
        dtype: DTypeLike,
        size: int = 0,
        *,
        element_shape: Sequence[int | None] | None = None,
        identical_element_shapes: bool = True,
        dynamic_size: bool = False,
        clear_after_read: bool = False,
        name: str = "",
        device: str | None = None,
    ) -> None:
        self.name = name
        self.dtype = as_dtype(dtype)
        self.max_size = integer("TensorArray", size)
        self.identical_element_shapes = identical_element_shapes
        self.dynamic_size = dynamic_size
        self.clear_after_read = clear_after_read
        self.id = next(_ids)
        self.closed = False
        self.element_shape: tuple[int, ...] | None = None
        if element_shape is not None:
            sizes = [-1 if size is None else size for size in element_shape]
            self.element_shape = tuple(integers("TensorArray", sizes))
        if self.max_size < 0:
            raise InputError(self._message(f"size {size} is negative"))
        self._device = shared_engine(device).device if device else None
        # `None` marks a slot that was read and cleared.
        self._slots: dict[int, Tensor | None] = {}
        self._read: set[int] = set()
        self._size = 0

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"size={self._size}"
        return f"TensorArray({self.dtype}, {state}, element_shape={self.element_shape})"

    def __len__(self) -> int:
        return self._size

    def size(self) -> int:
        """One more than the highest index written."""
        return self._size

    def read(self, index: int) -> Tensor:
        """The tensor in a slot."""
        chosen = [integer("TensorArray", index)]
        (tensor,) = self._peek(chosen)
        self._mark_read(chosen)
        return tensor

    def read_many(self, indices: Iterable[int]) -> list[Tensor]:
        """The tensors in several slots."""
        chosen = integers("TensorArray", indices)
        tensors = self._peek(chosen)
        self._mark_read(chosen)
        return tensors

    def write(self, index: int, tensor: Any) -> None:
        """Fills a slot."""
        chosen = self._writable([index], 1)
        tensor = self._converted(tensor)
        self._store(chosen, [tensor], [tensor.shape])

    def write_many(self, indices: Iterable[int], tensors: Iterable[Any]) -> None:
        """Fills a slot with each tensor."""
        values = list(tensors)
        chosen = self._writable(indices, len(values))
        values = [*map(self._converted, values)]
        self._store(chosen, values, [x.shape for x in values])

    def gather(
        self, indices: Iterable[int] | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Reads slots, by default all, and stacks them along a new first axis."""
        chosen = range(self._size) if indices is None else integers("TensorArray", indices)
        return self._joined(chosen, dtype, stacked=True)

    def concat(self, dtype: DTypeLike | None = None) -> Tensor:
        """Reads all slots and joins them along their first axis."""
        return self._joined(range(self._size), dtype, stacked=False)

    def scatter(self, indices: Iterable[int], tensor: Any) -> None:
        """Writes each row of `tensor` to the slot at its index."""
        self._check_open()
        whole = self._converted(tensor)
        rows = manipulation.unstack(whole)
        self._store(self._writable(indices, len(rows)), rows, [whole.shape[1:]] if rows else [])

    def split(self, lengths: Iterable[int], tensor: Any) -> None:
        """Cuts `tensor` along its first axis into the first slots, each in the element shape."""
        self._check_open()
        whole, sizes = self._converted(tensor), integers("TensorArray", lengths)
        if whole.shape[:1] != (sum(sizes),):
            raise InputError(
                self._message(f"lengths {sizes} do not add up to shape {list(whole.shape)}")
            )
        if len(sizes) != self.max_size and not self.dynamic_size:
            raise InputError(
                self._message(f"{len(sizes)} lengths do not fill size {self.max_size}")
            )
        pieces = apply_many("split", whole, axis=0, sizes=sizes) if sizes else []
        if (shape := self.element_shape) is not None:
            pieces = [
                p if _matches(p.shape, shape) else manipulation.reshape(p, shape) for p in pieces
            ]
        self.write_many(range(len(pieces)), pieces)

    def clear_and_close(self) -> None:
        """Lets go of every tensor, and refuses further use. Those that you hold stay valid."""
        self._slots, self._read, self._size, self.closed = {}, set(), 0, True

    def _message(self, text: str) -> str:
        return f"TensorArray {self.name!r}: {text}" if self.name else f"TensorArray: {text}"

    def _check_open(self) -> None:
        if self.closed:
            raise InputError(self._message("it has been closed"))

    def _check_dtype(self, dtype: DTypeLike) -> None:
        if as_dtype(dtype) is not self.dtype:
            raise InputTypeError(self._message(f"its dtype is {self.dtype}, not {as_dtype(dtype)}"))

    def _converted(self, value: Any) -> Tensor:
        """Numbers and lists have no dtype of their own, so they take the array's."""
        if isinstance(value, Tensor) and value.dtype is self.dtype and not self._device:
            return value
        if hasattr(value, "dtype"):
            self._check_dtype(value.dtype)
        return asarray(value, self.dtype, device=self._device)

    def _writable(self, indices: Iterable[int], count: int) -> list[int]:
        """The indices for so many tensors, checked against the size."""
        self._check_open()
        chosen = integers("TensorArray", indices)
        if len(chosen) != count:
            raise InputError(self._message(f"there are {len(chosen)} indices for {count} tensors"))
        for index in chosen:
            if index < 0 or (index >= self.max_size and not self.dynamic_size):
                message = f"index {index} is outside size {self.max_size}"
                raise InputIndexError(self._message(message))
        return chosen

    def _store(
        self, indices: list[int], tensors: Sequence[Tensor], shapes: list[tuple[int, ...]]
    ) -> None:
        """`shapes` may stop where the rest repeat the last."""
        wanted = self.element_shape
        for index, shape in zip(indices, shapes, strict=False):
            if wanted is None and self.identical_element_shapes:
                wanted = shape
            if wanted is not None and shape != wanted and not _matches(shape, wanted):
                misfit = f"{list(shape)} does not match the element shape {list(wanted)}"
                raise InputError(self._message(f"at index {index}, shape {misfit}"))
        slots, written = self._slots, {}
        for index, tensor in zip(indices, tensors, strict=True):
            if index in slots or index in written:
                state = "read" if index in self._read else "written"
                raise InputError(self._message(f"index {index} has already been {state}"))
            written[index] = tensor
        slots.update(written)
        self.element_shape = wanted
        if indices:
            self._size = max(self._size, max(indices) + 1)

    def _peek(self, indices: Sequence[int]) -> list[Tensor]:
        self._check_open()
        slots, tensors, cleared = self._slots, [], set()
        for index in indices:
            tensor = slots.get(index)
            if tensor is None or index in cleared:
                raise self._unreadable(index)
            tensors.append(tensor)
            if self.clear_after_read:
                cleared.add(index)
        return tensors

    def _unreadable(self, index: int) -> InputError:
        if not 0 <= index < self._size:
            return InputIndexError(self._message(f"index {index} is outside size {self._size}"))
        state = "was cleared when it was read" if index in self._slots else "has not been written"
        return InputError(self._message(f"index {index} {state}"))

    def _mark_read(self, indices: Sequence[int]) -> None:
        self._read.update(indices)
        if self.clear_after_read:
            self._slots.update(dict.fromkeys(indices))

    def _joined(self, indices: Sequence[int], dtype: DTypeLike | None, stacked: bool) -> Tensor:
        self._check_open()
        self._check_dtype(dtype or self.dtype)
        if not (tensors := self._peek(indices)):
            element = [max(size, 0) for size in self.element_shape or ()]
            shape = (0, *element[0 if stacked else 1 :])
            return creation.zeros(shape, self.dtype, device=self._device)
        joined = apply("stack" if stacked else "concat", *tensors, axis=0)
        self._mark_read(indices)
        return joined


def _matches(shape: Sequence[int], pattern: Sequence[int]) -> bool:
    return len(shape) == len(pattern) and all(
        want in (-1, size) for size, want in zip(shape, pattern, strict=True)
    )
