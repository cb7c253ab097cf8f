"""One op on its way to ONNX, and the form of the rules that take it there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from ..._autograd.rules.table import listed
from ..._core.sizes import Size
from ..._core.tensor import Tensor
from ..._hosts.dtypes import DType
from ..._hosts.errors import UnsupportedError
from .sizes import Sizes
from .writer import Writer

OPSET, IR_VERSION = 18, 8

# Each size is an integer, a `Size`, or None if the file is to read it from the tensor.
Shape = list[Any]
Layout = tuple[DType, tuple[Any, ...]]
Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    # Adds the op's nodes, and gives the name of each output.
    write: Callable[[Site], str | list[str]]
    # Gives the shape of all outputs, or a tuple with that of each. It is asked only if the op
    # meets a dynamic size. Without it, the file reads every size from the tensor.
    shape: Callable[[Site], Shape | tuple[Shape, ...]] | None = None
    # Whether the result is row-major whenever the inputs are, so that reshaping it never copies.
    keeps_order: bool = False


class Family:
    """The export rules of related ops. An op has a rule, a decomposition or both."""

    def __init__(self) -> None:
        self.rules: dict[str, Rule] = {}
        self.decompositions: dict[str, Callable[..., Any]] = {}

    def writes(self, *names: str, **traits: Any) -> Callable[[Function], Function]:
        """Enters a `Rule` whose `write` is the decorated function."""

        def enter(write: Function) -> Function:
            self.rules.update(dict.fromkeys(names, Rule(write, **traits)))
            return write

        return enter

    def decomposes(self, *names: str) -> Callable[[Function], Function]:
        """Enters a function that computes an op with other ops, or gives None to use its rule.

        It takes the op's name, then its inputs and attributes.
        """

        def enter(function: Function) -> Function:
            self.decompositions.update(dict.fromkeys(names, function))
            return function

        return enter


class Site:
    """One op of the trace. Its `values` and `outputs` are the numbers of values."""

    writer: Writer

    def __init__(
        self,
        op: str,
        attrs: dict[str, Any],
        values: Sequence[int],
        outputs: Sequence[int],
        *,
        rule: Rule | None,
        constants: list[Any],
        layouts: dict[int, Layout],
        sizes: Sizes,
    ) -> None:
        self.op, self.attrs, self.values, self.outputs = op, attrs, values, outputs
        self.rule, self.layouts, self.sizes = rule, layouts, sizes
        # For each input: its number or constant tensor, None if it is absent, or else `...`.
        self.constants = constants
        self.place = sizes.current_place()
        self._unread: set[str] = set()

    def begin(self, writer: Writer) -> None:
        """Makes the site ready to be written."""
        self.writer, self.node, self.vector = writer, writer.node, writer.vector
        self.dtype = self.layouts[self.outputs[0]][0]
        self._unread = {name for name, value in self.attrs.items() if value is not None}

    def attr(self, name: str, default: Any = None) -> Any:
        """An attribute, which may hold sizes that are known only when the model runs."""
        self._unread.discard(name)
        value = self.attrs.get(name)
        return default if value is None else value

    def fixed(self, name: str, default: Any = None) -> Any:
        """An attribute that ONNX cannot compute."""
        value = self.attr(name, default)
        if Size in map(type, listed(value)):
            self.sizes.fix(f"gives {self.op} a {name} that depends on a size")
        if isinstance(value, list | tuple):
            return [item.example if type(item) is Size else item for item in value]
        return value.example if type(value) is Size else value

    def dtype_of(self, index: int) -> DType | None:
        """None for a Python number or an absent input."""
        layout = self.layouts.get(self.values[index]) if index < len(self.values) else None
        return layout[0] if layout else None

    def shape(self, index: int = 0) -> tuple[Any, ...]:
        layout = self.layouts.get(self.values[index]) if index < len(self.values) else None
        return layout[1] if layout else ()

    def shapes(self) -> list[tuple[Any, ...]]:
        return [self.shape(index) for index in range(len(self.values))]

    def result_shape(self, index: int = 0) -> tuple[Any, ...]:
        """An output's shape. While the rule is asked for that, it is the example's."""
        return self.layouts[self.outputs[index]][1]

    def unless_dynamic(self, axis: int, *causes: Any) -> Any:
        """The size of an axis of the result, if these numbers decide it and all are plain."""
        return None if Size in map(type, causes) else self.result_shape()[axis]

    def input(self, index: int = 0, dtype: DType | None = None) -> str:
        held: Any = self.constants[index] if index < len(self.constants) else None
        if held is None:
            return ""
        if held is not ... and not isinstance(held, Tensor):
            return self.writer.number(held, dtype or self.dtype)
        names, value = self.writer.names, self.values[index]
        if value not in names and isinstance(held, Tensor):
            names[value] = self.writer.constant(held)
        suits = dtype is None or dtype is self.dtype_of(index)
        return names[value] if suits else self.writer.cast(names[value], dtype or self.dtype)

    def inputs(self, dtype: DType | None = None) -> list[str]:
        return [self.input(index, dtype) for index in range(len(self.constants))]

    def check_attributes(self) -> None:
        if self._unread:
            raise UnsupportedError(f"export: ONNX has no {sorted(self._unread)} for {self.op}")

    def written(self) -> list[str]:
        """Adds the op's nodes, and gives the names of its outputs."""
        assert self.rule is not None
        outputs = self.rule.write(self)
        self.check_attributes()
        return listed(outputs)
