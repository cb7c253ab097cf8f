"""A training step as one function of tensors, whose only write is its last op."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._autograd.backward import gradients_of
from .._core.dispatch import apply
from .._core.mode import enable_grad, no_grad
from .._core.tensor import Tensor
from .._core.updates import update
from .._hosts.dtypes import float32, int64
from .._hosts.errors import InputError
from .._onnx.outline import STATE_KEY, Outline
from .._tracing.compile import Compiled
from ..optim._whole_steps import WholeSteps
from .borrowing import Borrower
from .forward import Forward
from .objective import Objective

FIRST_LOSS_SCALE, MAX_LOSS_SCALE = 128, 65536
# The loss scale doubles after this many steps with no overflow.
CLEAN_RUN = 1000


class VirtualBatch(NamedTuple):
    size: int = 1
    # Gradients are summed if a rate was given for them, and otherwise averaged over the terms.
    summed: bool = False
    momentum: float | None = None


class Trainer:
    def __init__(
        self, outline: Outline, objective: Objective, optimizer: WholeSteps, level: str, seed: int
    ) -> None:
        self.outline, self.objective, self.optimizer = outline, objective, optimizer
        self.level, self.seed = level, seed
        # The learning rate that holds outside a virtual batch with a rate of its own.
        self.own_rate = optimizer.lr
        # The engine counts the steps in the write that changes the weights. Python's own count is
        # in doubt from the start of a step until its end, which Ctrl-C may keep it from reaching.
        self._counter = apply("full", on=outline.engine, shape=[], value=0, dtype=int64)
        self._steps, self._in_doubt = 0, False
        self.batch = VirtualBatch()
        # A step at which a virtual batch began, and the sums of the current one's gradients and of
        # their shares.
        self._batch_start = 0
        self.sums: dict[Tensor, Tensor] = {}
        self.total = self._number(0)
        self.loss_scale, self.clean_steps = self._number(FIRST_LOSS_SCALE), self._number(0)
        self._program = outline.pruned(objective.needed)
        self.inputs_read = outline.inputs_read(self._program)
        self._borrower = Borrower(outline.engine)
        self.compiled = Compiled(self._step, warns=callable(objective.loss))

    def _number(self, value: float) -> Tensor:
        return apply("full", on=self.outline.engine, shape=[], value=value, dtype=float32)

    def _guarded(self) -> list[Any]:
        numbers = [self._counter, self.total, self.loss_scale, self.clean_steps]
        return [
            self.outline.weights,
            self.objective,
            self.optimizer.state,
            self.optimizer.param_groups,
            self.sums,
            *numbers,
        ]

    @property
    def steps(self) -> int:
        """How many training steps have been taken."""
        if self._in_doubt:
            return int(self.outline.engine.to_numpy(self._counter._handle))
        return self._steps

    @property
    def pending(self) -> int:
        """How many of those steps belong to the virtual batch that is not yet applied."""
        return (self.steps - self._batch_start) % self.batch.size

    def resume(self, steps: int, pending: int) -> None:
        update([(self._counter, steps)])
        self._steps, self._batch_start = steps, steps - pending

    def restart_batch(self) -> None:
        self._batch_start = self.steps

    def seed_of(self, draw: int) -> int:
        """It depends on no other state, so a resumed or repeated step draws the same."""
        digest = hashlib.sha256(f"{self.seed} {self._steps} {draw}".encode()).digest()
        return int.from_bytes(digest[:8]) >> 1

    def gradients(self, feeds: Mapping[str, Tensor], labels: Any) -> dict[Tensor, Tensor]:
        self._steps = self.steps
        return self._differentiated(feeds, labels, self.batch, ())[1]

    def _differentiated(
        self,
        feeds: Mapping[str, Tensor],
        labels: Any,
        batch: VirtualBatch,
        borrowed: Sequence[Tensor],
    ) -> tuple[Tensor, dict[Tensor, Tensor], Forward]:
        def momentum(own: float) -> float:
            return own / batch.size if batch.momentum is None else batch.momentum

        forward = Forward(self.outline, self.level, self.seed_of, momentum)
        with enable_grad():
            outputs = forward.run(self._program, feeds)
            with self._borrower.lending(borrowed):
                loss = self.objective(outputs, labels)
        if not loss.requires_grad:
            raise InputError("the loss does not depend on any trainable weight")
        scale = None if self.level == "O0" else self.loss_scale
        with no_grad():
            found = [(x, g) for x, g in gradients_of([loss], [scale]) if x in self.optimizer.state]
            gradients = {weight: g if scale is None else g / scale for weight, g in found}
        return loss.detach(), gradients, forward

    def _step(
        self,
        feeds: Mapping[str, Tensor],
        labels: Any,
        batch: VirtualBatch,
        closes: bool,
        borrowed: Sequence[Tensor],
    ) -> Tensor:
        loss, gradients, forward = self._differentiated(feeds, labels, batch, borrowed)
        with no_grad():
            weights = set(self.outline.weights.values())
            copies = {held: new for held, new in forward.statistics.items() if held in weights}
            if batch.size > 1:
                share = 1 if batch.summed else self.objective.terms(feeds, labels)
                copies.update(
                    (self.sums[w], self.sums[w] + g * share) for w, g in gradients.items()
                )
                copies[self.total] = self.total + share
            enabled = None
            if self.level != "O0":
                # Infinity times zero is NaN, so this is zero only if all is finite.
                probes = [apply("sum", g * 0, dtype=float32) for g in (loss, *gradients.values())]
                enabled = apply("sum", apply("stack", *probes)) == 0
                copies = {held: apply("where", enabled, new, held) for held, new in copies.items()}
                copies.update(self._rescaled(enabled))
            if batch.size > 1:
                gradients, enabled = (
                    self._closed(copies, gradients, batch) if closes else ({}, None)
                )
            copies[self._counter] = self._counter + 1
            self.outline.allowance.check()
            self.optimizer._apply(gradients, copies.items(), enabled)
        return loss

    def _rescaled(self, finite: Tensor) -> dict[Tensor, Tensor]:
        clean = apply("where", finite, self.clean_steps + 1, 0)
        factor = apply("where", finite, apply("where", clean >= CLEAN_RUN, 2, self._number(1)), 0.5)
        scale = apply("clip", self.loss_scale * factor, 1, MAX_LOSS_SCALE)
        return {self.loss_scale: scale, self.clean_steps: clean % CLEAN_RUN}

    def _closed(
        self, copies: dict[Tensor, Any], weights: Any, batch: VirtualBatch
    ) -> tuple[dict[Tensor, Tensor], Tensor]:
        """The gradients of a whole virtual batch, and whether it has any. Empties its sums."""
        total = copies.get(self.total, self.total)
        sums = {weight: copies.get(self.sums[weight], self.sums[weight]) for weight in weights}
        copies.update(dict.fromkeys([self.total, *map(self.sums.__getitem__, weights)], 0))
        return sums if batch.summed else {w: g / total for w, g in sums.items()}, total > 0

    def step(self, feeds: Mapping[str, Tensor], labels: Any) -> Tensor:
        taken, closes = self.steps, self.pending + 1 == self.batch.size
        borrowed, are_others = self._borrower.arguments()
        if are_others:
            self.compiled.forget()
        self._steps, self._in_doubt = taken, True
        loss = self.compiled(feeds, labels, self.batch, closes, borrowed)
        self._steps, self._in_doubt = taken + 1, False
        return loss

    def loss(self, feeds: Mapping[str, Tensor], labels: Any) -> Tensor:
        """With layers as in inference, and no change to anything."""
        with no_grad():
            outputs = Forward(self.outline, self.level, self.seed_of).run(self._program, feeds)
            with self._borrower.lending():
                return self.objective(outputs, labels)

    def set_batch(self, batch: VirtualBatch) -> None:
        """Applies what is pending first."""
        weights = self.optimizer.state if batch.size > 1 else {}
        with no_grad():
            sums = {
                w: apply("full_like", w, value=0, dtype=w.dtype if w.itemsize > 2 else float32)
                for w in self.outline.timed(weights)
            }
            if self.sums:
                copies: dict[Tensor, Any] = {}
                gradients, enabled = self._closed(copies, self.sums, self.batch)
                self.optimizer._apply(gradients, copies.items(), enabled)
        self.batch, self.sums, self._batch_start = batch, sums, self.steps

    def state(self) -> dict[str, Tensor]:
        """All that a resumed run needs beyond the weights, under names that no model has."""
        names = {weight: name for name, weight in self.outline.weights.items()}
        state = {
            "total": self.total,
            "loss_scale": self.loss_scale,
            "clean_steps": self.clean_steps,
        }
        for weight, parts in self.optimizer.state.items():
            state.update((f"{part}/{names[weight]}", held) for part, held in parts.items())
        state.update((f"sum/{names[weight]}", held) for weight, held in self.sums.items())
        return {f"{STATE_KEY}/{name}": held for name, held in state.items()}
