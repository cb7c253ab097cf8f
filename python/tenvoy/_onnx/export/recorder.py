"""Records a model at several sizes of its dynamic axes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ..._hosts.errors import InputError, TenvoyError, UnsupportedError
from ..._tracing import nested
from ..._tracing.program import Step, run_on
from ..._tracing.trace import Trace
from ...nn.functional import batch_norm
from .decompositions import DECOMPOSITIONS
from .sizes import Recorded, same_steps

# For each input, the names of its dynamic axes.
Dynamic = list[dict[int, str]]
# How a model refuses a size.
FAILURES = (TenvoyError, ValueError, IndexError, AssertionError)


def numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{index}" for index in range(count)]


class Recorder:
    def __init__(self, call: Callable[..., Any], inputs: list[Tensor], dynamic: Dynamic) -> None:
        self.call, self._inputs, self._dynamic = call, inputs, dynamic
        # Known after a recording: the names of the results, and the tensors that the model holds.
        self.output_names: list[str] = []
        self.held: list[Tensor] = []
        # Known after `recordings`: the sizes of the first, and each axis's other sizes.
        self.base: dict[str, int] = {}
        self.others: dict[str, list[int]] = {}
        self.example: dict[str, int] = {}
        for x, axes in zip(inputs, dynamic, strict=True):
            for axis, symbol in axes.items():
                if self.example.setdefault(symbol, x.shape[axis]) != x.shape[axis]:
                    raise InputError(f"export: the examples give {symbol!r} two sizes")
                if not x.shape[axis]:
                    raise UnsupportedError(f"export: the example is empty along {symbol!r}")

    def inputs_at(self, sizes: Mapping[str, int]) -> list[Tensor]:
        """The examples, cut or repeated to those sizes."""
        inputs = []
        for x, axes in zip(self._inputs, self._dynamic, strict=True):
            for axis, symbol in axes.items():
                rows = apply("arange", on=x._engine, start=0, stop=sizes[symbol], step=1)
                x = apply("gather", x, rows % x.shape[axis], axis=axis)
            inputs.append(apply("copy", x))
        return inputs

    def _record(self, sizes: Mapping[str, int]) -> Recorded:
        inputs, trace = self.inputs_at(sizes), Trace(DECOMPOSITIONS)
        for x in inputs:
            trace.value_of(x)
        results: list[Any] = []
        with trace.recording():
            result = self.call(*inputs)
            nested.flatten_result(result, results, [])
            values = [trace.final_value(as_tensor(tensor)) for tensor in results]
            program, _, written = trace.finish([as_tensor(tensor) for tensor in results])
        if trace.draws or any(all(tensor is not x for x in inputs) for tensor in written):
            trace.refuse("it draws random numbers or changes its own tensors, as in training mode")
        if trace.refusal or not results:
            raise UnsupportedError(
                "export: no graph can stand for the model, since "
                f"{trace.refusal or 'it returns no tensor'}"
            )
        flat = isinstance(result, dict) and all(
            isinstance(item, Tensor) for item in result.values()
        )
        self.output_names = list(result) if flat else numbered("output", len(results))
        self.held = list(trace.externals.values())[len(inputs) :]
        program = program.pruned(values)
        layouts: dict[int, Any] = {}
        run = run_on(inputs[0]._engine if inputs else results[0]._engine)

        def run_and_note(step: Step, known: dict[int, Any]) -> Sequence[Tensor]:
            if step.op == "batch_norm":
                outputs: Sequence[Tensor] = [
                    batch_norm(*[known[n] for n in step.inputs], **step.attrs)
                ]
            else:
                outputs = run(step, known)
            layouts.update(
                (value, (y.dtype, y.shape)) for value, y in zip(step.outputs, outputs, strict=False)
            )
            return outputs

        program.run([*inputs, *self.held], run_and_note)
        for value, x in (*trace.externals.items(), *program.constants.items()):
            if isinstance(x, Tensor):
                layouts[value] = x.dtype, x.shape
        return Recorded(program, layouts)

    def recordings(self) -> list[Recorded]:
        """At the example's sizes, then with each dynamic axis changed, then with all changed."""
        recordings, failure = [self._record(self.example)], "it runs other ops there"
        # A size of 1 broadcasts, so code may take a path there that suits no other.
        base = self.base = {symbol: max(size, 2) for symbol, size in self.example.items()}
        rebased = base != self.example

        def attempt(sizes: Mapping[str, int]) -> bool:
            nonlocal failure, rebased
            try:
                recorded = self._record(sizes)
            except FAILURES as error:
                failure = str(error)
                return False
            if rebased:
                recordings[0], rebased = recorded, False
            elif same_steps(recordings[0].program, recorded.program):
                recordings.append(recorded)
            else:
                raise UnsupportedError(f"export: the model runs other ops at sizes {dict(sizes)}")
            return True

        if rebased and not attempt(base):
            raise UnsupportedError(f"export: the model fails at sizes {base}: {failure}")
        changed: dict[str, int] = {}
        for symbol, size in base.items():
            # Odd and even sizes tell apart roundings; smaller ones fit a table of positions.
            candidates = [size + 1, 2 * size, size + 3, size - 1, size // 2]
            candidates += [3 * size, size - 3, size // 4]
            working = self.others[symbol] = []
            for other in dict.fromkeys(n for n in candidates if n > 1 and n != size):
                if len(working) < 3 and attempt({**base, symbol: other}):
                    working.append(other)
            if not working:
                raise UnsupportedError(
                    f"export: the model fails at other sizes of {symbol!r}: {failure}"
                )
            changed[symbol] = working[len(changed) % len(working)]
        if len(changed) > 1:
            attempt(changed)
        return recordings
