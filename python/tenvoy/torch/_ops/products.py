"""Products of vectors and matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tenvoy as tv

from ..._core.dispatch import binary_function
from ...nn import functional
from .conventions import Table, Tensor, promoted, sizes_of, table
from .pointwise import add

_product = binary_function("matmul")


def matmul(input: Any, other: Any) -> Any:
    if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
        # A sparse operand has a product of its own.
        return input @ other if isinstance(other, Tensor) else other.__rmatmul__(input)
    if input.dtype is other.dtype:
        return _product(input, other)
    return _product(*promoted(input, other))


def _of_ranks(name: str, *ranks: int) -> Callable[..., Tensor]:
    """A product that does not broadcast. Its second operand has a name of its own in each."""

    def product(input: Tensor, *rest: Tensor, **named: Tensor) -> Any:
        (other,) = (*rest, *named.values())
        if (input.ndim, other.ndim) != ranks:
            shapes = f"{list(input.shape)} and {list(other.shape)}"
            raise tv.InputError(f"{name}: expected {ranks[0]} and {ranks[1]} axes, got {shapes}")
        return matmul(input, other)

    return product


def _added(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def added(input: Tensor, a: Tensor, b: Tensor, /, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        scaled = product(a, b) * alpha
        return add(scaled, input, alpha=beta) if beta else scaled

    return added


def einsum(equation: str, *operands: Any) -> Tensor:
    return tv.einsum(equation, *promoted(*sizes_of(operands)))


def inner(input: Tensor, other: Tensor) -> Tensor:
    return tv.tensordot(input, other, ([-1], [-1]) if input.ndim and other.ndim else 0)


def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """By default along the first axis of size 3."""
    return tv.linalg.cross(input, other, axis=input.shape.index(3) if dim is None else dim)


def block_diag(*tensors: Tensor) -> Tensor:
    blocks = [x if x.ndim == 2 else x.reshape(1, -1) for x in promoted(*tensors)]
    widths = [x.shape[1] for x in blocks]
    margins = [(sum(widths[:n]), sum(widths[n + 1 :])) for n in range(len(blocks))]
    return tv.concat([functional.pad(*pair) for pair in zip(blocks, margins, strict=True)])


_RANKS = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}
_PRODUCTS = {name: _of_ranks(name, *ranks) for name, ranks in _RANKS.items()}

BOTH: Table = {
    **_PRODUCTS,
    "addmm": _added(_PRODUCTS["mm"]),
    "addmv": _added(_PRODUCTS["mv"]),
    "baddbmm": _added(_PRODUCTS["bmm"]),
    "kron": lambda input, other: tv.kron(*promoted(input, other)),
    "outer": lambda input, vec2: tv.outer(*promoted(input, vec2)),
    "trace": lambda input: tv.trace(input),
    **table(globals(), "cross inner matmul"),
}
FUNCTIONS: Table = {
    "cdist": lambda x1, x2, p=2.0: tv.cdist(x1, x2, p),
    "tensordot": lambda a, b, dims=2: tv.tensordot(a, b, dims),
    **table(globals(), "block_diag einsum"),
    **table(vars(functional), "cosine_similarity pairwise_distance"),
}
METHODS: Table = {}
