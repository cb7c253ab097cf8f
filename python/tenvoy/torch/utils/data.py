"""`torch.utils.data`: data sets, the orders in which they are read, and batches of them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

import tenvoy as tv

from .. import _modules
from .._generator import Generator
from .._ops import creation, draws, shapes
from .._tensor import Tensor
from .._translation import bare, wrap

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "get_worker_info",
    "random_split",
]

T = TypeVar("T")


class Dataset(Generic[T]):
    """A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__")

    def __add__(self, other: Dataset[T]) -> ConcatDataset[T]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T]):
    """A subclass defines `__iter__`."""


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """The rows of several tensors of one length."""

    def __init__(self, *tensors: Tensor) -> None:
        if len(lengths := set(map(len, tensors))) != 1:
            raise tv.InputError(f"TensorDataset: the tensors have lengths {sorted(lengths)}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[T]):
    """The items of a data set at these indices."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, list):
            return self.dataset[[self.indices[each] for each in index]]
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[T]):
    """Several data sets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        part = bisect.bisect(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def _shuffled(count: int, generator: Generator | None) -> list[int]:
    return list(draws.randperm(count, generator=bare(generator)).tolist())


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Random subsets that do not overlap, of these lengths or of fractions that add up to 1."""
    total, sizes = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        sizes = [math.floor(total * share) for share in lengths]
        for spare in range(total - sum(sizes)):
            sizes[spare % len(sizes)] += 1
    if sum(sizes) != total:
        raise tv.InputError(f"random_split: {list(lengths)} do not add up to {total} or to 1")
    order = iter(_shuffled(total, generator))
    return [Subset(dataset, list(itertools.islice(order, size))) for size in sizes]


class Sampler(Generic[T]):
    """An order of indices. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__")


class SequentialSampler(Sampler[int]):
    """The indices in order."""

    def __init__(self, data_source: Any) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, by default as many as there are."""

    def __init__(
        self,
        data_source: Any,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        if len(self) < 1 or not len(data_source):
            raise tv.InputError("RandomSampler: there is nothing to draw")

    def __iter__(self) -> Iterator[int]:
        count, source = len(self.data_source), bare(self.generator)
        if self.replacement:
            return iter(list(draws.randint(count, [len(self)], generator=source).tolist()))
        rounds = (_shuffled(count, self.generator) for _ in itertools.count())
        return itertools.islice(itertools.chain.from_iterable(rounds), len(self))

    def __len__(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples


class SubsetRandomSampler(Sampler[int]):
    """These indices in random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        return (self.indices[index] for index in _shuffled(len(self), self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, drawn with chances in proportion to `weights`."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights = wrap(creation.as_tensor(bare(weights), tv.float64))
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        drawn = self.weights.multinomial(len(self), self.replacement, generator=self.generator)
        return iter(list(drawn.tolist()))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Another sampler's indices in lists of `batch_size`. `drop_last` drops a shorter one."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        if batch_size < 1:
            raise tv.InputError(f"batch_size must be positive, not {batch_size}")
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        items, least = iter(self.sampler), self.batch_size if self.drop_last else 1
        while len(batch := list(itertools.islice(items, self.batch_size))) >= least:
            yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return int(whole + (rest > 0 and not self.drop_last))


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks a batch's tensors, arrays and numbers, within the containers that hold them."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Tensor | tv.Tensor):
        return wrap(shapes.stack(bare(list(batch))))
    if isinstance(first, np.ndarray):
        return wrap(tv.asarray(np.stack(batch)))
    if isinstance(first, np.generic | int | float):
        return wrap(creation.as_tensor(batch, tv.float64 if isinstance(first, float) else None))
    if isinstance(first, Mapping):
        return {key: default_collate([item[key] for item in batch]) for key in first}
    if not isinstance(first, Sequence):
        raise tv.InputTypeError(f"a batch cannot be made of {type(first).__name__} items")
    parts = [default_collate(part) for part in zip(*batch, strict=True)]
    return getattr(first, "_make", list)(parts)


def _converted(item: Any) -> Any:
    """One item, with tensors for its arrays."""
    if isinstance(item, np.ndarray | np.generic) and item.dtype.kind not in "OSU":
        return wrap(creation.as_tensor(item))
    if isinstance(item, Mapping):
        return {key: _converted(part) for key, part in item.items()}
    is_nested = isinstance(item, list | tuple)
    return getattr(item, "_make", list)(map(_converted, item)) if is_nested else item


def get_worker_info() -> None:
    """None, which means that this is the main process. Loading never happens in another."""


def _rows(dataset: Any, indices: list[Any]) -> Any:
    """A batch of a `TensorDataset`, or a subset of one, by one gather of each tensor; or None."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    if type(dataset) is not TensorDataset or not all(type(x) is Tensor for x in dataset.tensors):
        return None
    return list(dataset[wrap(tv.asarray([*map(int, indices)], tv.int64))])


class DataLoader(Generic[T]):
    """The items of a data set in batches.

    All loading happens in the calling thread, since a browser has no processes. The arguments
    about workers and pinned memory change only the speed in PyTorch, and so not the batches here.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self._streams = isinstance(dataset, IterableDataset)
        orders = bool(shuffle), sampler is not None, batch_sampler is not None, self._streams
        if sum(orders) > 1 or (batch_sampler is not None and (batch_size != 1 or drop_last)):
            raise tv.InputError(
                "DataLoader: shuffle, sampler, batch_sampler and an IterableDataset each fix the "
                "order, and batch_sampler the batches too, so they cannot be combined"
            )
        if self._streams:
            sampler = dataset
        elif sampler is None:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.generator = batch_size, drop_last, generator
        self.collate_fn = collate_fn or (_converted if batch_sampler is None else default_collate)
        self.num_workers, self.pin_memory = num_workers, pin_memory

    def _read(self, index: Any) -> Any:
        # A stream's sampler is the stream itself, whose indices are already its items.
        return index if self._streams else self.dataset[index]

    def __iter__(self) -> Iterator[Any]:
        if self.batch_sampler is None:
            yield from map(self.collate_fn, map(self._read, self.sampler))
            return
        for indices in self.batch_sampler:
            rows = _rows(self.dataset, indices) if self.collate_fn is default_collate else None
            yield rows or self.collate_fn([*map(self._read, indices)])

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)


# Programs name these by the files that PyTorch keeps them in.
_ALL = {name: globals()[name] for name in __all__}
dataloader, dataset, sampler = (
    _modules.module(f"utils.data.{name}", "As `utils.data`.", _ALL)
    for name in ("dataloader", "dataset", "sampler")
)
__path__: list[str] = []
__getattr__ = _modules.lacking(__name__)
