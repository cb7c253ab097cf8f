"""How each op is exported. Each family keeps its own table, and they are joined here.

An op that ONNX has gets a rule, which writes its nodes and gives its shape from its inputs'.
Any other gets a decomposition into ops that have rules, from which its shape follows.
"""

from . import (
    complex_parts,
    creation,
    elementwise,
    indexing,
    movement,
    network,
    products,
    reductions,
    windows,
)

_FAMILIES = [
    module.family
    for module in (
        complex_parts,
        creation,
        elementwise,
        indexing,
        movement,
        network,
        products,
        reductions,
        windows,
    )
]
RULES = {name: rule for family in _FAMILIES for name, rule in family.rules.items()}
DECOMPOSITIONS = {
    name: function for family in _FAMILIES for name, function in family.decompositions.items()
}
