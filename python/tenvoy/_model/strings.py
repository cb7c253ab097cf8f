"""Strings and maps at a model's boundary.

The engine holds a string as its index in the model's vocabulary, which a call extends with the
strings that it is fed or makes. A map is a vector of keys and a vector, or rows, of values.
"""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._hosts import Engine, Handle
from .._hosts.dtypes import string
from .._hosts.errors import InputError, InputTypeError, MemoryLimitError, ModelError, TenvoyError
from .._hosts.limits import in_time
from .values import TensorInfo, converted

# What Python takes for a dict, and for each of its entries.
_BYTES_PER_MAP, _BYTES_PER_ENTRY = 256, 96
# Rows become lists this many entries at a time, so that the deadline can come between.
_ENTRIES_PER_STEP = 1 << 16


def needs_translation(infos: Sequence[TensorInfo]) -> bool:
    return any(info.dtype is string or info.key_dtype is not None for info in infos)


def _map_bytes(value: Any, containers: tuple[str, ...], deadline: float) -> int:
    """The memory that an output's maps will take as dicts. Checks that it has its declared form."""
    match containers, value:
        case (_, None) | ((), np.ndarray()):
            return 0
        case ("optional", *inner), _:
            return _map_bytes(value, tuple(inner), deadline)
        case ("map",) | ("sequence", "map"), [np.ndarray(shape=[size]), np.ndarray(shape=shape)]:
            if shape[len(containers) - 1 :] == (size,):
                return int(math.prod(shape[:-1]) * (_BYTES_PER_MAP + size * _BYTES_PER_ENTRY))
        case ("sequence", *inner), list() if "map" not in inner:
            return sum(
                _map_bytes(item, tuple(inner), deadline) for item in in_time(value, deadline)
            )
    raise ModelError(f"an output is not the {' of '.join(containers) or 'tensor'} that it declares")


class Translator:
    """Turns one loaded model's inputs into numbers, and its outputs back."""

    def __init__(
        self, description: dict[str, Any], inputs: list[TensorInfo], outputs: list[TensorInfo]
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        self.has_table: bool = description["has_string_table"]
        self._vocabulary = np.array(description["strings"], object)
        self._indices = {text: index for index, text in enumerate(description["strings"])}
        self._text_inputs, self._text_outputs = (
            [at for at, info in enumerate(infos) if needs_translation([info])]
            for infos in (self._inputs, self._outputs)
        )

    @property
    def is_needed(self) -> bool:
        return bool(self.has_table or self._text_inputs or self._text_outputs)

    def call(self, engine: Engine, run: Handle, model: Handle, inputs: list[Any]) -> list[Any]:
        """As `Engine.call` of the op that runs a model."""
        added: dict[str, int] = {}
        deadline = engine.next_deadline()
        outputs = engine.call(run, model, *self.encoded(inputs, added))
        return self.decoded(outputs, added, engine.memory_limit, deadline)

    def decoded(
        self, outputs: list[Any], added: dict[str, int], memory_limit: float, deadline: float
    ) -> list[Any]:
        size = sum(
            _map_bytes(outputs[at], self._outputs[at].containers, deadline)
            for at in self._text_outputs
        )
        if size > memory_limit:
            raise MemoryLimitError(f"maps of {size} bytes pass the memory limit of {memory_limit}")
        further = json.loads(outputs.pop().tobytes()) if self.has_table else list(added)
        table = self._vocabulary
        if further and self._text_outputs:
            table = np.concatenate([table, np.array(further, object)])
        for at in self._text_outputs:
            info = self._outputs[at]
            outputs[at] = self._decoded(outputs[at], info, info.containers, table, deadline)
        return outputs

    def encoded(self, inputs: Sequence[Any], added: dict[str, int]) -> list[Any]:
        """The inputs as the engine takes them. Strings that the model lacks go to `added`."""
        values = list(inputs)
        for at in self._text_inputs:
            values[at] = self._encoded(values[at], self._inputs[at], added)
        if self.has_table:
            values.append(np.frombuffer(json.dumps(list(added)).encode(), np.uint8))
        return values

    def _encoded(self, value: Any, info: TensorInfo, added: dict[str, int]) -> Any:
        """Containers other than maps have been checked."""
        if not info.containers:
            return self._indices_of(value, info, added) if info.dtype is string else value
        inner = dataclasses.replace(info, containers=info.containers[1:])
        if info.containers[0] == "optional":
            return None if value is None else self._encoded(value, inner, added)
        if info.containers[0] == "sequence":
            return [self._encoded(item, inner, added) for item in value]
        # onnxruntime also takes a list of one map.
        if isinstance(value, list | tuple | np.ndarray) and len(value) == 1:
            value = value[0]
        if not isinstance(value, Mapping):
            raise InputTypeError(f"input {info.name!r} is a map, not {type(value).__name__}")
        keys = dataclasses.replace(inner, dtype=info.key_dtype)
        parts = [(list(value), keys), (list(value.values()), inner)]
        return [self._encoded(converted(items, of), of, added) for items, of in parts]

    def _indices_of(self, value: Any, info: TensorInfo, added: dict[str, int]) -> NDArray[np.int64]:
        array = np.asarray(value, object)
        known = self._indices

        def index(item: Any) -> int:
            if not isinstance(item, str | bytes):
                given = f"{type(item).__name__} {item!r:.40}"
                raise InputTypeError(f"input {info.name!r} must hold strings, not the {given}")
            try:
                text = item.decode() if isinstance(item, bytes) else item.encode().decode()
            except UnicodeError as error:
                raise InputError(f"input {info.name!r} is not valid text: {error}") from None
            found = known.get(text)
            return added.setdefault(text, len(known) + len(added)) if found is None else found

        items = array.ravel().tolist()
        indices = [(type(item) is str and known.get(item)) or index(item) for item in items]
        return np.array(indices, np.int64).reshape(array.shape)

    def _decoded(
        self,
        value: Any,
        info: TensorInfo,
        containers: tuple[str, ...],
        table: NDArray[Any],
        deadline: float,
    ) -> Any:
        if value is None:
            return None
        if not containers:
            return self._strings_at(value, table) if info.dtype is string else value
        if containers[0] == "optional":
            return self._decoded(value, info, containers[1:], table, deadline)
        if containers[-1] != "map":
            items = in_time(value, deadline)
            return [self._decoded(item, info, containers[1:], table, deadline) for item in items]
        keys, values = value
        keys = (self._strings_at(keys, table) if info.key_dtype is string else keys).tolist()
        values = self._decoded(values, info, (), table, deadline)
        if len(containers) == 1:
            return dict(zip(keys, values.tolist(), strict=True))
        step = 1 + _ENTRIES_PER_STEP // max(len(keys), 1)
        rows = (
            row for at in range(0, len(values), step) for row in values[at : at + step].tolist()
        )
        return [dict(zip(keys, row)) for row in in_time(rows, deadline)]  # noqa: B905

    def _strings_at(self, indices: NDArray[np.int64], table: NDArray[Any]) -> NDArray[Any]:
        try:
            return table[indices, ...] if indices.ndim else np.array(table[indices], object)
        except IndexError:
            raise TenvoyError("an output that is declared as strings holds numbers") from None
