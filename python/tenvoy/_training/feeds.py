"""Turns what a caller feeds to a model in training into tensors of its engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._core.dispatch import apply
from .._core.tensor import Tensor
from .._core.transfer import moved_to
from .._hosts import Engine
from .._hosts.errors import InputError
from .._model.feeds import listed
from .._model.values import TensorInfo, converted


def _fits(shape: Sequence[int], declared: Sequence[object]) -> bool:
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(n == m for n, m in pairs if isinstance(m, int))


class Feeder:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._last_shapes: dict[str, tuple[int, ...]] = {}

    def tensors(
        self, feeds: Mapping[str, Any], needed: Sequence[str], inputs: Sequence[TensorInfo]
    ) -> dict[str, Tensor]:
        """The feeds that are `needed`, checked against the model's `inputs`."""
        infos = {info.name: info for info in inputs}
        if unknown := [name for name in feeds if name not in infos]:
            raise InputError(
                f"the model has no input {unknown[0]!r}: its inputs are {listed(infos)}"
            )
        if missing := [name for name in needed if name not in feeds]:
            raise InputError(f"these inputs are missing: {listed(missing)}")
        tensors = {}
        for name in needed:
            array, wanted = converted(feeds[name], infos[name]), infos[name].shape
            if wanted is not None and not _fits(array.shape, wanted):
                shapes = f"expected {list(wanted)}, got {list(array.shape)}"
                raise InputError(f"input {name!r} has the wrong shape: {shapes}")
            tensors[name] = moved_to(array, self._engine)
        self._last_shapes.update((name, x.shape) for name, x in tensors.items())
        return tensors

    def labels(self, labels: Any, keeps_tuples: bool) -> Any:
        if isinstance(labels, Mapping):
            return {name: self.labels(part, keeps_tuples) for name, part in labels.items()}
        if isinstance(labels, tuple) and keeps_tuples:
            return tuple(self.labels(part, keeps_tuples) for part in labels)
        return None if labels is None else moved_to(labels, self._engine)

    def stand_ins(self, inputs: Sequence[TensorInfo]) -> dict[str, Tensor]:
        """Zeros of the shapes last seen."""
        feeds = {}
        for info in inputs:
            least = [n if isinstance(n, int) else 1 for n in info.shape or ()]
            shape, dtype = self._last_shapes.get(info.name, least), info.dtype or "float32"
            feeds[info.name] = apply("full", on=self._engine, value=0, dtype=dtype, shape=shape)
        return feeds
