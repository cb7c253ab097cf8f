"""Sparse tensors: N-dimensional coordinates, with optional dense trailing axes.

Absent entries are zeros, and each result equals the dense one. With `stored_only=True` an op keeps
its first operand's pattern, or reduces the stored entries alone.
"""

from .._released import publish as _publish
from ._convert import asarray, coo, diag, eye
from ._functions import add, concat, divide, matmul, multiply, subtract
from ._manipulation import broadcast_to, reshape, tile, transpose
from ._tensor import SparseTensor

__all__ = [
    "SparseTensor",
    "add",
    "asarray",
    "broadcast_to",
    "concat",
    "coo",
    "diag",
    "divide",
    "eye",
    "matmul",
    "multiply",
    "reshape",
    "subtract",
    "tile",
    "transpose",
]

_publish(globals())
