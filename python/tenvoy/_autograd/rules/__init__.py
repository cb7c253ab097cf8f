"""The gradient of each op, written in ops, so that it can be differentiated in its turn.

Each file holds one family's rules in its own `Family`, and this one joins them. `table.py` has the
form of a rule and the helpers that rules share.
"""

from . import (
    decompositions,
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
from .table import Call, Family, Rule, fitted

_FAMILIES: list[Family] = [
    decompositions.family,
    elementwise.family,
    images.family,
    movement.family,
    network.family,
    products.family,
    recurrent.family,
    reductions.family,
    signal.family,
    through_time.family,
]
RULES = {name: rule for family in _FAMILIES for name, rule in family.rules.items()}
COMPOSITES = {name: form for family in _FAMILIES for name, form in family.composites.items()}
COMPOSED_FORMS = {
    name: form for family in _FAMILIES for name, form in family.composed_forms.items()
}

__all__ = ["COMPOSED_FORMS", "COMPOSITES", "RULES", "Call", "Rule", "fitted"]
