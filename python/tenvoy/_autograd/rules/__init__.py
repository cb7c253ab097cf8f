"""The gradient of each primitive op, written in ops."""

from . import elementwise, images, movement, network, products, recurrent, reductions, signal
from .table import COMPOSITES, CONSTANT_OPS, RULES, Call, Rule, fitted

__all__ = [
    "COMPOSITES",
    "CONSTANT_OPS",
    "RULES",
    "Call",
    "Rule",
    "elementwise",
    "fitted",
    "images",
    "movement",
    "network",
    "products",
    "recurrent",
    "reductions",
    "signal",
]
