"""The gradient of each primitive op, written in ops."""

# Importing a family registers its rules.
from . import (  # noqa: F401
    elementwise,
    images,
    movement,
    network,
    products,
    recurrent,
    reductions,
    signal,
    through_time,
)
from .table import COMPOSITES, RULES, Call, Rule, fitted

__all__ = ["COMPOSITES", "RULES", "Call", "Rule", "fitted"]
