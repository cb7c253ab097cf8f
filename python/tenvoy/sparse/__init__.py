"""Sparse tensors: N-dimensional coordinates, with optional dense trailing axes.

Absent entries are zeros, and each result equals the dense one. With `stored_only=True` an op keeps
its first operand's pattern, or reduces the stored entries alone.
"""

# The type comes first: its methods are the functions of the modules below.
from .._released import publish as _publish

from ._tensor import SparseTensor  # isort: skip
from ._arithmetic import add, divide, multiply, subtract
from ._convert import asarray, coo, diag, eye
from ._manipulation import broadcast_to, concat, reshape, tile, transpose
from ._matmul import matmul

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
