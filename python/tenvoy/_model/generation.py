"""Runs a decoder token by token."""

from __future__ import annotations

import itertools
import math
import numbers
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._hosts.errors import InputError, InputTypeError
from .feeds import listed
from .generated_inputs import constant_inputs
from .lane import Lane, Turn
from .state import Resident, Snapshot, State

if TYPE_CHECKING:
    from .model import Model

# A long prompt is read in pieces of this many tokens, which bounds the memory of a step.
_PIECE = 256


def generate(
    model: Model,
    tokens: Any,
    max_new_tokens: int | None,
    sampling: Mapping[str, Any],
    seed: int | None,
    stop: Iterable[int] | int,
    state: State | None,
    feeds: Mapping[str, Any] | None,
) -> Iterator[int]:
    """Checks the arguments now, and gives an iterator that runs the model as it is read."""
    if state is not None and not (isinstance(state, State) and state._model is model):
        raise InputError("state must come from this model's stateful()")
    if not isinstance(feeds, Mapping | None):
        raise InputTypeError(f"feeds must be a dict of inputs by name, not {type(feeds).__name__}")
    generation = _Generation(state or State(model, None), feeds or {}, sampling)
    prompt, stops = _token_ids("tokens", tokens), set(_token_ids("stop", stop))
    if not (prompt or generation.state._snapshot.unread):
        raise InputError("there are no tokens to go on from")
    count = _integer("max_new_tokens", max_new_tokens, least=0)
    return generation.tokens(prompt, count, stops, random.Random(_integer("seed", seed, least=0)))


def sampling_options(
    temperature: float | None, top_k: int | None, top_p: float | None
) -> dict[str, Any]:
    """The engine's attributes. Either of the limits asks for sampling, by default at 1."""
    for name, value in (("temperature", temperature), ("top_p", top_p)):
        if not isinstance(value, numbers.Real | None):
            raise InputTypeError(f"{name} must be a number, not {value!r}")
    if temperature is None:
        temperature = float(top_k is not None or top_p is not None)
    if not 0 <= temperature < math.inf:
        raise InputError(f"temperature must be finite and not negative, not {temperature}")
    if top_p is not None and not 0 < top_p <= 1:
        raise InputError(f"top_p must be above 0 and at most 1, not {top_p}")
    # As in Hugging Face's and llama.cpp's settings, 0 keeps every token.
    top_k = min(_integer("top_k", top_k, least=0) or 0, 2**31 - 1) or None
    return {"temperature": float(temperature), "top_k": top_k, "top_p": float(top_p or 1)}


def _integer(name: str, value: int | None, least: int) -> int | None:
    if not isinstance(value, numbers.Integral | None):
        raise InputTypeError(f"{name} must be an integer, not {value!r}")
    if value is not None and value < least:
        raise InputError(f"{name} must be {least} or more, not {value}")
    return None if value is None else int(value)


def _token_ids(name: str, tokens: Any) -> tuple[int, ...]:
    if isinstance(tokens, str | bytes):
        raise InputTypeError(f"{name} must be token ids, not text: encode it with a tokenizer")
    is_lazy = isinstance(tokens, Iterable) and not hasattr(tokens, "__array__")
    try:
        array = np.asarray(() if tokens is None else list(tokens) if is_lazy else tokens)
    except ValueError:
        raise InputError(f"{name} must be one sequence of token ids") from None
    if array.size and array.dtype.kind not in "iu":
        raise InputTypeError(f"{name} must be integers, not {array.dtype}")
    if array.ndim > 1 and array.shape[:-1] != (1,):
        raise InputError(f"{name} must be one sequence of token ids, not of shape {array.shape}")
    if array.size and array.min() < 0:
        raise InputError(f"{name} holds {array.min()}, which is not a token id")
    return tuple(array.reshape(-1).tolist())


class _Generation:
    def __init__(self, state: State, feeds: Mapping[str, Any], sampling: Mapping[str, Any]) -> None:
        self.state, self._sampling, decoder = state, sampling, state._decoder
        if decoder.tokens is None or not state.outputs:
            names = listed(info.name for info in state.inputs)
            raise InputError(f"the model is not a decoder: none of {names} takes token ids")
        self._tokens = decoder.tokens
        own = {self._tokens.name, *decoder.made_names, *state.carry.values()}
        if taken := [name for name in feeds if name in own]:
            raise InputError(f"generate makes the input {taken[0]!r} itself: leave it out of feeds")
        self._feeds = constant_inputs(state.inputs, feeds) | dict(feeds)
        self._are_feeds_resident = False
        outputs = [info.name for info in state.outputs]
        self._logits = "logits" if "logits" in outputs else outputs[0]

    def tokens(
        self, prompt: tuple[int, ...], count: int | None, stops: set[int], rng: random.Random
    ) -> Iterator[int]:
        state = self.state
        # Only the state holds earlier snapshots, so that the engine can grow their caches in place.
        before = state._snapshot
        after = before._replace(unread=before.unread + prompt)
        if count == 0:
            state._advance(before, after)
        for _ in itertools.count() if count is None else range(count):
            after, token = self._read(after, rng.random())
            if token not in stops:
                after = after._replace(unread=(*after.unread, token))
            if not state._advance(before, after):
                raise InputError("another call has changed the state during this generation")
            if token in stops:
                return
            before = after
            yield token

    def _read(self, snapshot: Snapshot, draw: float) -> tuple[Snapshot, int]:
        """Has the model read the unread tokens, and gives the token that it draws after them."""
        run, tokens = self.state._model._lanes.run, snapshot.unread
        if not self.state._pairs:
            # A model without a cache reads all the tokens again each time.
            fresh = Snapshot(snapshot.pin)
            after, token = run(self._step, Turn(pin=fresh.pin), fresh, tokens, draw)
            return Snapshot(after.pin, unread=tokens), token
        while True:
            size = self._piece_size(snapshot) or len(tokens)
            piece, tokens = tokens[:size], tokens[size:]
            snapshot, token = run(self._step, Turn(pin=snapshot.pin), snapshot, piece, draw)
            if not tokens:
                return snapshot, token

    def _piece_size(self, snapshot: Snapshot) -> int | None:
        if self._tokens.shape and self._tokens.shape[-1] == 1:
            return 1
        if self.state._decoder.has_branches:
            # A merged model's branch with a past is made for one token, and may lack a causal mask.
            return 1 if snapshot.length else None
        return _PIECE

    def _step(
        self, lane: Lane, snapshot: Snapshot, piece: tuple[int, ...], draw: float
    ) -> tuple[Snapshot, int]:
        if not self._are_feeds_resident:
            values, shapes = self.state._in_engine(lane, self._feeds)
            for name, shape in shapes.items():
                self._feeds[name] = Resident(lane.engine.from_numpy(values[name]), shape)
            self._are_feeds_resident = True
        is_flat = self._tokens.shape is not None and len(self._tokens.shape) == 1
        feeds = self._feeds | {self._tokens.name: piece if is_flat else [piece]}
        step = self.state._step
        snapshot, (token,) = step(lane, snapshot, feeds, [self._logits], draw, self._sampling)
        return snapshot, int(token)
