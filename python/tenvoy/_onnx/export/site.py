"""One step of a program on its way to ONNX, and the table of what writes each op."""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType
from typing import Any

from ..._autograd.rules.table import listed
from ..._core.tensor import Tensor
from ..._hosts.dtypes import DType
from ..._hosts.errors import UnsupportedError
from ..._tracing.program import Step
from .sizes import Recorded, Size, Varying
from .writer import Writer

OPSET, IR_VERSION = 18, 8


class Site:
    """One step being written."""

    def __init__(
        self, writer: Writer, recorded: Recorded, step: Step, constants: list[Any]
    ) -> None:
        self.writer, self.step, self.constants = writer, step, constants
        self.op, self.node, self.vector = step.op, writer.node, writer.vector
        self.layouts = recorded.layouts
        self.dtype = self.layouts[step.outputs[0]][0]
        self._unread = {name for name, value in step.attrs.items() if value is not None}

    def attr(self, name: str, default: Any = None) -> Any:
        """An attribute, which may hold sizes that are known only when the model runs."""
        self._unread.discard(name)
        value = self.step.attrs.get(name)
        return default if value is None else value

    def fixed(self, name: str, default: Any = None) -> Any:
        value = self.attr(name, default)
        if any(isinstance(item, Size | Varying) for item in listed(value)):
            raise UnsupportedError(f"export: {name} of {self.op} depends on a dynamic axis")
        return value

    def dtype_of(self, index: int) -> DType | None:
        """None for a Python number or an absent input."""
        layout = self.layouts.get(self.step.inputs[index]) if index < len(self.constants) else None
        return layout[0] if layout else None

    def shape(self, index: int = 0) -> tuple[int, ...]:
        return self.layouts.get(self.step.inputs[index], (None, ()))[1]

    def input(self, index: int = 0, dtype: DType | None = None) -> str:
        held: Any = self.constants[index] if index < len(self.constants) else None
        if held is None:
            return ""
        if not isinstance(held, Tensor | EllipsisType):
            return self.writer.number(held, dtype or self.dtype)
        names, value = self.writer.names, self.step.inputs[index]
        if value not in names and isinstance(held, Tensor):
            names[value] = self.writer.constant(held)
        return (
            names[value]
            if dtype in (None, self.dtype_of(index))
            else self.writer.cast(names[value], dtype)
        )

    def inputs(self, dtype: DType | None = None) -> list[str]:
        return [self.input(index, dtype) for index in range(len(self.constants))]

    def check_attributes(self) -> None:
        if self._unread:
            raise UnsupportedError(f"export: ONNX has no {sorted(self._unread)} for {self.op}")

    def written(self) -> list[str]:
        """Adds the step's nodes, and gives the names of its outputs."""
        if self.op not in WRITERS:
            raise UnsupportedError(f"export: ONNX has no form of {self.op}")
        outputs = WRITERS[self.op](self)
        self.check_attributes()
        return listed(outputs)


WRITERS: dict[str, Callable[[Site], Any]] = {}


def writes(*names: str) -> Callable[[Callable[[Site], Any]], None]:
    return lambda function: WRITERS.update(dict.fromkeys(names, function))
