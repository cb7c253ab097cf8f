"""Runs an outline's primitive ops one by one, so that the tape sees them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._core.dispatch import apply, apply_many
from .._core.history import current_trace
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._hosts.dtypes import DType, float16, float32
from .._hosts.engine import NOTHING
from .._hosts.errors import TenvoyError
from .._onnx.outline import Outline
from .._tracing.program import Program, Step, attribute
from ..nn.functional._layers import dropped
from ..nn.functional._norms import batch_norm, batch_statistics, by_batch
from . import control

# What Python takes for each element of a tensor that becomes an attribute.
_BYTES_PER_NUMBER = 64


class Forward:
    """One pass. `level` is "O0", "O2" or "O3".

    In training, `seeds` gives the seed of the pass's nth random op, and `statistics` collects the
    new value of each running statistic. `momentum` gives the share by which one moves.
    """

    def __init__(
        self,
        outline: Outline,
        level: str,
        seeds: Callable[[int], int],
        momentum: Callable[[float], float] | None = None,
    ) -> None:
        self._outline, self._level, self._seeds, self._momentum = outline, level, seeds, momentum
        self._training, self._draws = momentum is not None, 0
        self.allowance = outline.allowance
        self._weights = set(outline.weights.values())
        self.statistics: dict[Tensor, Tensor] = {}

    def run(self, program: Program, feeds: Mapping[str, Tensor]) -> list[Tensor]:
        outline = self._outline
        if (trace := current_trace.get()) is not None:
            for held in (
                *outline.constants,
                *map(outline.weights.__getitem__, sorted(outline.settings)),
            ):
                trace.add_constant(held, copy=False)
        inputs = [*map(feeds.get, outline.input_names), *outline.weights.values()]
        outputs = program.run(inputs, self.run_step)
        return outputs if self._level == "O0" else [_cast(y, float16, float32) for y in outputs]

    def run_body(self, body: Program, inputs: Sequence[Any]) -> list[Any]:
        self.allowance.check()
        return body.run(inputs, self.run_step)

    def scalar(self, value: int) -> Tensor:
        return apply(
            "full",
            on=self._outline.engine,
            shape=[],
            value=value,
            dtype="bool" if type(value) is bool else "int64",
        )

    def run_step(self, step: Step, values: dict[int, Any]) -> Sequence[Any]:
        if (trace := current_trace.get()) is not None:
            trace.label = step.name
        is_kept = trace is not None or self._training
        self.allowance.spend(control.BYTES_PER_VALUE * len(step.outputs) * is_kept)
        for value in step.computed.values():
            self.allowance.check(_BYTES_PER_NUMBER * getattr(values[value], "size", 0))
        try:
            return self._run(step, [values[value] for value in step.inputs], values)
        except TenvoyError as error:
            if "(node " in str(error):
                raise
            raise type(error)(f'{error} (node "{step.name}")') from None
        finally:
            if trace is not None:
                trace.label = ""

    def _run(self, step: Step, inputs: list[Any], values: dict[int, Any]) -> Sequence[Any]:
        attrs = {
            **step.attrs,
            **{name: attribute(values[value]) for name, value in step.computed.items()},
        }
        if step.op in control.OPS:
            return control.OPS[step.op](self, *inputs, **attrs)
        if step.op == "batch_norm":
            return [self._batch_norm(inputs, attrs)]
        if step.op == "dropout":
            x, ratio = inputs[0], float(inputs[1]) if self._training else 0
            return [dropped(x, ratio, self._seed(), x.shape) if ratio else x]
        if step.op == "next_seed":
            return [self._seed()]
        if self._level != "O0":
            inputs = _mixed(step.op, self._outline.engine.traits[step.op].precision, inputs)
        outputs = apply_many(step.op, *inputs, on=self._outline.engine, **attrs)
        return [None if y._describe()[0] == NOTHING else y for y in outputs]

    def _seed(self) -> int:
        draw = functools.partial(self._seeds, self._draws)
        seed, self._draws = draw(), self._draws + 1
        if (trace := current_trace.get()) is not None:
            trace.drew(seed, draw)
        return seed

    def _is_frozen(self, x: Tensor, mean: Tensor, _: Tensor, scale: Tensor, bias: Tensor) -> bool:
        """Such a batch norm keeps its statistics. With no weights, it follows the layers before."""
        if scale.requires_grad or bias.requires_grad:
            return False
        return scale in self._weights or mean not in self._weights or not x.requires_grad

    def _batch_norm(self, inputs: list[Tensor], attrs: Mapping[str, Any]) -> Tensor:
        narrowed = self._level == "O3"
        casts = (float32, float16) if narrowed else (float16, float32)
        x, mean, variance, scale, bias = (_cast(part, *casts) for part in inputs)
        epsilon = attrs["epsilon"]
        if self._momentum is None or self._is_frozen(*inputs):
            y = batch_norm(x, mean, variance, scale, bias, False, eps=epsilon)
        else:
            y = by_batch(x, scale, bias, epsilon)
            share = self._momentum(1 - attrs["momentum"])
            with no_grad():
                for running, now in zip(inputs[1:3], batch_statistics(x), strict=True):
                    old = self.statistics.get(running, running)
                    self.statistics[running] = old + (now - old) * share
        return y if narrowed else _cast(y, y.dtype, inputs[0].dtype)


def _cast(x: Any, source: DType, target: DType) -> Any:
    wanted = isinstance(x, Tensor) and x._describe()[0] == source.code and source is not target
    return apply("cast", x, dtype=target) if wanted else x


def _mixed(op: str, precision: str, inputs: list[Any]) -> list[Any]:
    if precision == "half":
        # A mask's large numbers stay as they are.
        count = 3 if op == "attention" else len(inputs)
        return [*(_cast(x, float32, float16) for x in inputs[:count]), *inputs[count:]]
    if precision == "single" or any(
        isinstance(x, Tensor) and x._describe()[0] == float32.code for x in inputs
    ):
        return [_cast(x, float16, float32) for x in inputs]
    return inputs
