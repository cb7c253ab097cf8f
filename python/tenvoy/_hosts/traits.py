"""What the engine declares of each op. `rust/tensor/src/traits.rs` has the definitions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple


class OpTraits(NamedTuple):
    # Its outputs may share the memory of its first input.
    view: bool
    writes: Literal["nothing", "first", "intofirst", "intolast", "several"]
    # It draws from its attribute `seed`.
    random: bool
    # The shapes of its outputs depend on the elements of its inputs from this one on.
    shaped_by: int | None
    # It reads its input's shape, and none of its elements.
    measures: bool
    # No gradient flows through it.
    stepwise: bool
    # Its width in mixed precision.
    precision: Literal["either", "half", "single"]

    def written(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> list[int]:
        """The positions of the inputs that this call overwrites. An absent input is None."""
        if self.writes == "several":
            # There are pairs to copy and a flag, then six inputs for each weight, four written.
            first = 2 * attrs.get("copies", 0) + 1
            parts = (start + part for start in range(first, len(inputs), 6) for part in range(4))
            return [*range(0, first - 1, 2), *(at for at in parts if inputs[at] is not None)]
        if self.writes == "first" or (self.writes != "nothing" and attrs.get("into")):
            return [len(inputs) - 1 if self.writes == "intolast" else 0]
        return []


class TraitTable(dict[str, OpTraits]):
    """The traits by op name, and the sets that every eager op is looked up in."""

    def __init__(self, rows: Sequence[Sequence[Any]]) -> None:
        super().__init__((name, OpTraits(*fields)) for name, *fields in rows)
        self.views = frozenset(name for name, op in self.items() if op.view)
        # The others write only when given `into`.
        self.writers = frozenset(n for n, op in self.items() if op.writes in ("first", "several"))
