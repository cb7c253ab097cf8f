"""What quantizing did to a model's products."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ..._model.text import inert
from ..._released import publish_lazy

__all__ = ["QuantizationReport"]

_NAMES_SHOWN = 3


@dataclass(frozen=True, repr=False)
class QuantizationReport:
    """Which matrix products and convolutions became integer ones. Printing it gives a summary."""

    #: The names of the nodes that now multiply integer weights.
    quantized: list[str]
    #: Why each of the others still multiplies floats, by its name.
    kept_float: dict[str, str]

    def __repr__(self) -> str:
        by_reason = defaultdict(list)
        for name, reason in self.kept_float.items():
            by_reason[reason].append(name)
        total = len(self.quantized) + len(self.kept_float)
        lines = [f"{len(self.quantized)} of {total} products are quantized"]
        for reason, names in by_reason.items():
            shown = ", ".join(inert(name[:200]) for name in names[:_NAMES_SHOWN])
            more = ", ..." if len(names) > _NAMES_SHOWN else ""
            lines.append(f"{len(names)} stayed float, since {reason}: {shown}{more}")
        return "\n".join(lines)


publish_lazy(globals())
