"""The trace of an export, whose tensors have symbolic shapes.

Each op runs on the example as it would outside an export, so its errors and its views are the real
ones. The recorder then notes how the file is to compute the same at any size.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.dispatch import apply
from ..._core.history import History, history_of
from ..._core.mode import no_grad
from ..._core.sizes import Size, at_example, same_shape
from ..._core.tensor import Tensor
from ..._hosts import Engine, Handle
from ..._hosts.dtypes import BY_CODE
from ..._hosts.errors import InputError, UnsupportedError
from ..._tracing.memory import ViewStep, family, view_of
from ..._tracing.trace import Trace
from .rules import DECOMPOSITIONS, RULES
from .site import Layout, Site
from .sizes import Place, Sizes

CHANGES_ITSELF = "it draws random numbers or changes its own tensors, as in training mode"


class Recorder(Trace):
    scope: Sizes

    def __init__(self) -> None:
        super().__init__()
        self.scope = Sizes()
        self.inputs: list[int] = []
        self.sites: list[Site] = []
        self.layouts: dict[int, Layout] = {}
        self._axes: dict[str, Any] = {}
        self._symbolic: list[weakref.ref[Tensor]] = []
        self._held_families: set[object] = set()
        # The tensors that are row-major at every size.
        self._packed: weakref.WeakSet[History] = weakref.WeakSet()
        # The families in which some view is a view only at some sizes, and where that was taken.
        self._doubtful: dict[object, Place | None] = {}
        # For each family, the root of each write to it; and how many of those a tensor reflects.
        self._writes: dict[object, list[History]] = {}
        self._reflected: weakref.WeakKeyDictionary[History, int] = weakref.WeakKeyDictionary()

    def add_input(self, example: Tensor, axes: Mapping[int, str]) -> Tensor:
        """A copy of `example` whose `axes` are dynamic. Call it before `recording`."""
        x = apply("copy", example)
        value, shape = super().value_of(x), list(x.shape)
        for axis, name in axes.items():
            if not shape[axis]:
                raise UnsupportedError(f"export: the example is empty along {name!r}")
            size = self.scope.axis(name, value, axis, shape[axis])
            shape[axis] = self._axes.setdefault(name, size)
            # Runtimes do not hold axes of one name to one size, so the comparison is a check.
            if size != shape[axis]:
                raise InputError(f"export: the examples give {name!r} two sizes")
        self.inputs.append(value)
        self._packed.add(history_of(x))
        self._shape(x, shape)
        self._bind(x, value)
        return x

    def refuse(self, reason: str) -> None:
        if self.refusal is None:
            place = self.scope.current_place()
            self.refusal = reason if place is None else f"{reason}, at {place}"

    def close(self) -> None:
        """Leaves plain shapes in any tensors that the model has kept."""
        self.scope.is_open = False
        for kept in self._symbolic:
            if (tensor := kept()) is not None:
                tensor._layout = None

    def _shape(self, tensor: Tensor, shape: Sequence[Any]) -> None:
        if Size in map(type, shape):
            tensor._layout = tensor.dtype.code, tuple(shape)
            self._symbolic.append(weakref.ref(tensor))

    def _bind(self, tensor: Tensor, value: int) -> int:
        code, shape = tensor._describe()
        if code in BY_CODE:
            self.layouts[value] = BY_CODE[code], shape
        self._reflected[history_of(tensor)] = len(self._writes.get(family(tensor), ()))
        return super()._bind(tensor, value)

    def evaluate(self, engine: Engine, name: str, attrs: Any, operands: list[Any]) -> list[Handle]:
        attrs = {key: at_example(value) for key, value in attrs.items()}
        return super().evaluate(engine, name, attrs, at_example(operands))

    def value_of(self, operand: Any) -> int:
        if type(operand) is Size:
            self.program.constants[value := self._new_value()] = operand
            return value
        if isinstance(operand, Tensor):
            self._refresh(operand)
        value = super().value_of(operand)
        if value in self.externals and value not in self.inputs:
            # The file holds the model's tensors as they are now.
            self._fixed.add(value)
            self._held_families.add(family(operand))
        return value

    def add(
        self, name: str, attrs: dict[str, Any], inputs: Sequence[Any], outputs: Sequence[Tensor]
    ) -> None:
        values = [self.value_of(x) for x in inputs]
        attrs = {key: _own(value) for key, value in attrs.items() if key != "into"}
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        with no_grad():
            parts = DECOMPOSITIONS[name](name, *inputs, **attrs) if name in DECOMPOSITIONS else None
            parts = [parts] if isinstance(parts, Tensor) else parts
            for output, part in zip(outputs, parts or (), strict=False):
                self._stand_for(output, part)
        if parts is not None:
            keeps_order = all(history_of(part) in self._packed for part in parts)
        else:
            keeps_order = name in RULES and RULES[name].keeps_order
            self._add_site(name, attrs, values, outputs)
        is_view = bool(outputs) and outputs[0]._engine.traits[name].view
        is_new_vector = not is_view and all(len(y._describe()[1]) < 2 for y in outputs)
        follows_packed = keeps_order and all(history_of(x) in self._packed for x in tensors)
        if name == "copy" or is_new_vector or follows_packed:
            self._packed.update(map(history_of, outputs))
        if is_view and isinstance(inputs[0], Tensor):
            self.viewed.add(family(inputs[0]))
            self._note_views(name, attrs, inputs, outputs)

    def _stand_for(self, output: Tensor, part: Tensor) -> None:
        """Has the file compute `output` as it does `part`."""
        part = part if part.dtype is output.dtype else apply("cast", part, dtype=output.dtype)
        self._shape(output, part.shape)
        self._bind(output, self.value_of(part))

    def name_layer(self, name: str, inputs: Sequence[Any], output: Tensor, **attrs: Any) -> None:
        self._add_site(name, attrs, [self.value_of(x) for x in inputs], [output])

    def _add_site(
        self, name: str, attrs: dict[str, Any], values: list[int], outputs: Sequence[Tensor]
    ) -> None:
        rule, held = RULES.get(name), [self.program.constants.get(value, ...) for value in values]
        has_sizes = any(map(_has_size, attrs.values()))
        is_fixed = self._fixed.issuperset(values) and not has_sizes
        if rule is None and is_fixed:
            # ONNX lacks the op, but its results are the same at each run.
            for output in outputs:
                self.add_constant(output, copy=output._describe()[0] in BY_CODE)
            return
        if rule is None and outputs:
            shaped_by = outputs[0]._engine.traits[name].shaped_by
            if shaped_by is not None and not self._fixed.issuperset(values[shaped_by:]):
                self.refuse(f"the shape that {name} gives depends on a tensor's elements")
        results = [self._bind(output, self._new_value()) for output in outputs]
        self._fixed.update(results if is_fixed else ())
        known = {"constants": held, "layouts": self.layouts, "sizes": self.scope}
        site = Site(name, attrs, values, results, rule=rule, **known)  # type: ignore[arg-type]
        self.sites += [site] if results else []
        if has_sizes or _has_size(site.shapes()):
            self._follow_shapes(site, outputs)

    def _follow_shapes(self, site: Site, outputs: Sequence[Tensor]) -> None:
        found = site.rule.shape(site) if site.rule and site.rule.shape else None
        for index, (output, value) in enumerate(zip(outputs, site.outputs, strict=True)):
            example = at_example(output.shape)
            shape = found[index] if isinstance(found, tuple) else found or [None] * len(example)
            sizes = [
                self.scope.measured(value, axis, example[axis]) if size is None else size
                for axis, size in enumerate(shape)
            ]
            if at_example(sizes) != list(example):
                self.scope.fix(f"gives {site.op} sizes that cannot be followed")
                sizes = list(example)
            self._shape(output, sizes)
            self._bind(output, value)

    def _is_view(self, name: str, source: Tensor, output: Tensor) -> bool:
        """Whether `output` is a view at every size. The example may be empty or a special case."""
        if output.dtype is not source.dtype:
            return False
        is_packed = source.ndim < 2 or history_of(source) in self._packed
        # Of the view ops that export, only these two copy when the strides do not suit them.
        if name != "einsum" and (name != "reshape" or is_packed):
            return True
        if not _has_size([source.shape, self.path_of(source).root.shape]):
            return super()._is_view(name, source, output)
        self._doubtful[family(source)] = self.scope.current_place()
        return False

    def _refresh(self, tensor: Tensor) -> None:
        """Takes a view from its root again, if that was written since."""
        writes, history = self._writes.get(family(tensor), ()), history_of(tensor)
        if not (roots := writes[self._reflected.get(history, 0) :]):
            return
        self._reflected[history] = len(writes)
        root, steps = self.path_of(tensor)
        if family(tensor) in self._doubtful and any(r is not history_of(root) for r in roots):
            self.scope.fix(
                "has a reshape that may be a view at some sizes and a copy at others, which a "
                "later write tells apart. Reshape a copy",
                self._doubtful[family(tensor)],
            )
        if steps and history_of(root) in roots:
            with no_grad():
                self._bind(tensor, self.value_of(view_of(root, steps)))

    def add_write(
        self, name: str, attrs: dict[str, Any], inputs: Sequence[Any], written: Sequence[Tensor]
    ) -> None:
        if name != "assign":
            return self.refuse(CHANGES_ITSELF)
        destination, new = inputs
        root, steps = self.path_of(destination)
        self.value_of(root)
        if family(root) in self._held_families:
            return self.refuse(CHANGES_ITSELF)
        self._note_write(destination)
        with no_grad():
            if not isinstance(new, Tensor) or new.dtype is not root.dtype:
                new = apply("cast", new, on=root._engine, dtype=root.dtype)
            if not same_shape(new.shape, destination.shape):
                new = apply("broadcast_to", new, shape=destination.shape)
            value = self.value_of(_with_part_replaced(root, steps, new))
        if family(root) in self.viewed:
            self._writes.setdefault(family(root), []).append(history_of(root))
        self._bind(root, value)
        return None

    def add_overlay(self, view: Tensor, destination: Tensor, differentiable: bool) -> None:
        """`_refresh` follows a write into the views. The tape does so for the example alone."""
        if differentiable:
            self.scope.fix("takes a gradient through a write to a view")


def _with_part_replaced(root: Tensor, steps: Sequence[ViewStep], part: Tensor) -> Tensor:
    """The same steps, taken on the positions of the elements, say where the part goes."""
    moves = [step for step in steps if step.op not in ("identity", "cast", "cast_like")]
    if not moves:
        return part
    positions = apply("arange", on=root._engine, start=0, stop=root.size, step=1, dtype="int64")
    chosen = view_of(apply("reshape", positions, shape=root.shape), moves)
    flat = (apply("reshape", x, shape=[x.size]) for x in (root, chosen, part))
    return apply("reshape", apply("scatter_elements", *flat, axis=0), shape=root.shape)


def _own(value: Any) -> Any:
    """An attribute, with any size that is left from another export made plain."""
    if isinstance(value, list | tuple):
        return [_own(item) for item in value]
    return value.operand() if type(value) is Size else value


def _has_size(value: Any) -> bool:
    return any(map(_has_size, value)) if isinstance(value, list | tuple) else type(value) is Size
