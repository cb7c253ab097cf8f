"""Recurrent layers, with PyTorch's order of gates: i, f, g, o; and r, z, n."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._core.dispatch import TensorLike, apply, apply_many
from .._core.facade import plain
from .._core.tensor import Tensor
from .._hosts.devices import choice
from .._hosts.dtypes import DTypeLike
from .._hosts.errors import InputError, UnsupportedError
from . import functional
from ._layers import blank, draw, suited
from ._module import Module
from .utils import rnn

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell"]

_PARTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
# By the number of gates: the engine's cell, the order of its gates, and its activations.
_ENGINE_CELLS = {
    1: ("plain", [0], []),
    3: ("gru_reset_after", [1, 0, 2], ["sigmoid", "tanh"]),
    4: ("lstm", [0, 3, 1, 2], ["sigmoid", "tanh", "tanh"]),
}


class _Recurrent(Module):
    _gates: int
    # The hidden state, and for an LSTM the cell.
    _state_count = 1
    hidden_size: int
    nonlinearity = "tanh"
    # The settings that printing shows unless they have these values.
    _usual: Mapping[str, Any] = {"bias": True, "nonlinearity": "tanh"}
    _shown = "{m.input_size}, {m.hidden_size}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1.0 did not keep the argument `bias`."""
        biased = state.get("bias_ih", state.get("bias_ih_l0")) is not None
        vars(self).update({"bias": biased, **state})

    def reset_parameters(self) -> None:
        """Draws the weights again."""
        draw(self.hidden_size, *self.parameters())

    def extra_repr(self) -> str:
        settings = ((name, getattr(self, name), usual) for name, usual in self._usual.items())
        unusual = [f"{name}={value}" for name, value, usual in settings if value != usual]
        return ", ".join([super().extra_repr(), *unusual])

    def _add_weights(self, suffix: str, inputs: int, bias: bool, placement: Any) -> None:
        size = self.hidden_size
        width = self._gates * size
        shapes = [[width, inputs], [width, size], [width], [width]]
        for part, shape in zip(_PARTS, shapes, strict=True):
            wanted = bias or "weight" in part
            setattr(self, part + suffix, blank(shape, *placement) if wanted else None)

    def _weights(self, suffix: str) -> list[Any]:
        return [plain(self.__dict__[part + suffix]) for part in _PARTS]

    def _states(self, given: Any, shape: Sequence[int], like: Tensor) -> list[Tensor]:
        if given is None:
            zeros = apply("full", on=like._engine, shape=shape, value=0, dtype=like.dtype)
            return [zeros] * self._state_count
        states = [suited(state, like) for state in (given if self._state_count > 1 else [given])]
        if [state.shape for state in states] != [tuple(shape)] * self._state_count:
            shapes = [list(state.shape) for state in states]
            raise InputError(
                f"{type(self).__name__}: expected {self._state_count} "
                f"states of {list(shape)}, got {shapes}"
            )
        return states


def _reordered(weight: Tensor | None, order: Sequence[int]) -> Any:
    if weight is None or len(order) == 1:
        return weight
    gates = apply_many("split", weight, axis=0, count=len(order))
    return apply("concat", *[gates[index] for index in order], axis=0)


class _Cell(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._add_weights("", input_size, bias, (device, dtype))
        self.reset_parameters()

    def _start(self, x: TensorLike, state: Any) -> list[Tensor]:
        """What the input and the hidden state give the gates, and then the states."""
        w_input, w_hidden, b_input, b_hidden = self._weights("")
        x = suited(x, w_input)
        states = self._states(state, [*x.shape[:-1], self.hidden_size], x)
        given = functional.linear(x, w_input, b_input)
        return [given, functional.linear(states[0], w_hidden, b_hidden), *states]


class _Layers(_Recurrent):
    proj_size = 0
    _usual: Mapping[str, Any] = {
        "num_layers": 1,
        "bias": True,
        "batch_first": False,
        "dropout": 0,
        "bidirectional": False,
    }

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if proj_size:
            raise UnsupportedError(f"{type(self).__name__}: there is no proj_size other than 0")
        if min(hidden_size, num_layers) < 1:
            raise InputError(f"{type(self).__name__}: hidden_size and num_layers must be positive")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.batch_first, self.dropout, self.bidirectional = batch_first, dropout, bidirectional
        self.bias = bias
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            inputs = len(suffixes) * hidden_size if layer else input_size
            for suffix in suffixes:
                self._add_weights(suffix, inputs, bias, (device, dtype))
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Nothing to do: in PyTorch this lays the weights out for a GPU."""

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def forward(self, x: TensorLike | rnn.PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at each step, and each layer's and direction's final state."""
        if not isinstance(x, rnn.PackedSequence):
            return self._sequences(x, hx, self.batch_first, None)
        padded, lengths = rnn.pad_packed_sequence(x)
        y, states = self._sequences(padded, hx, False, lengths)
        return rnn.packed_like(x, y), states

    def _sequences(
        self, x: TensorLike, hx: Any, batch_first: bool, lengths: Tensor | None
    ) -> tuple[Tensor, Any]:
        x = suited(x, self._weights("_l0")[0])
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size:
            raise InputError(
                f"{type(self).__name__}({self.input_size}) cannot take an input of {list(x.shape)}"
            )
        batched, ways = x.ndim == 3, 1 + self.bidirectional
        if batched and batch_first:
            x = apply("permute", x, axes=[1, 0, 2])
        states = self._states(hx, [self.num_layers * ways, *x.shape[1:-1], self.hidden_size], x)
        if not batched:
            x, *states = (apply("unsqueeze", part, axes=[1]) for part in (x, *states))
        finals = []
        for layer in range(self.num_layers):
            x = functional.dropout(x, self.dropout, self.training and layer > 0)
            own = [
                apply("slice", s, starts=[layer * ways], ends=[(layer + 1) * ways]) for s in states
            ]
            x, *final = self._run(x, own, self._suffixes(layer), lengths)
            finals.append(final)
        states = [apply("concat", *parts, axis=0) for parts in zip(*finals, strict=True)]
        if not batched:
            x, *states = (apply("squeeze", part, axes=[1]) for part in (x, *states))
        elif batch_first:
            x = apply("permute", x, axes=[1, 0, 2])
        return x, tuple(states) if self._state_count > 1 else states[0]

    def _run(
        self, x: Tensor, states: Sequence[Tensor], suffixes: Sequence[str], lengths: Tensor | None
    ) -> list[Tensor]:
        """One layer on `[length, batch, size]`, with one suffix for each direction."""
        cell, order, activations = _ENGINE_CELLS[self._gates]
        activations = activations or [self.nonlinearity]
        curves = {"activations": activations, "activation_args": [0, 0] * len(activations)}
        results = []
        for way, suffix in enumerate(suffixes):
            w_input, w_hidden, b_input, b_hidden = (
                _reordered(part, order) for part in self._weights(suffix)
            )
            bias, own = None if b_input is None else b_input + b_hidden, None
            if self._gates == 3 and bias is not None:
                # The reset gate multiplies the last third of the recurrent bias.
                gates = 2 * self.hidden_size
                bias, own = apply("concat", bias[:gates], b_input[gates:], axis=0), b_hidden[gates:]
            inputs = (
                functional.linear(x, w_input, bias),
                w_hidden.mT,
                own,
                lengths,
                *(s[way] for s in states),
            )
            results.append(
                apply_many("recurrent", *inputs, on=None, cell=cell, reverse=bool(way), **curves)
            )
        outputs, *finals = zip(*results, strict=True)
        return [
            apply("concat", *outputs, axis=-1),
            *(apply("stack", *final, axis=0) for final in finals[: self._state_count]),
        ]


class RNN(_Layers):
    """Plain recurrent layers on `[length, batch, size]` unless `batch_first`."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **options: Any,
    ) -> None:
        self.nonlinearity = choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        super().__init__(input_size, hidden_size, num_layers, *args, **options)


class GRU(_Layers):
    """Gated recurrent layers on `[length, batch, size]` unless `batch_first`."""

    _gates = 3


class LSTM(_Layers):
    """Long short-term memory on `[length, batch, size]` unless `batch_first`. A state is (h, c)."""

    _gates, _state_count = 4, 2


class RNNCell(_Cell):
    """One step of an `RNN`."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.nonlinearity = choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        super().__init__(input_size, hidden_size, bias, device, dtype)

    def forward(self, x: TensorLike, hx: Any = None) -> Tensor:
        given, recalled, _ = self._start(x, hx)
        return apply(self.nonlinearity, given + recalled)


class GRUCell(_Cell):
    """One step of a `GRU`."""

    _gates = 3

    def forward(self, x: TensorLike, hx: Any = None) -> Tensor:
        *sums, hidden = self._start(x, hx)
        given, recalled = (apply_many("split", part, axis=-1, count=3) for part in sums)
        reset, keep = (functional.sigmoid(given[gate] + recalled[gate]) for gate in range(2))
        new = functional.tanh(given[2] + reset * recalled[2])
        return new + keep * (hidden - new)


class LSTMCell(_Cell):
    """One step of an `LSTM`."""

    _gates, _state_count = 4, 2

    def forward(self, x: TensorLike, hx: Any = None) -> tuple[Tensor, Tensor]:
        given, recalled, _, memory = self._start(x, hx)
        admit, retain, new, emit = apply_many("split", given + recalled, axis=-1, count=4)
        sigmoid, tanh = functional.sigmoid, functional.tanh
        memory = sigmoid(retain) * memory + sigmoid(admit) * tanh(new)
        return sigmoid(emit) * tanh(memory), memory
