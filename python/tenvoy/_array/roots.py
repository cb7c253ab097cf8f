"""The root that ends a norm or a deviation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._core.dispatch import apply

if TYPE_CHECKING:
    from .._core.tensor import Tensor


def safe_root(total: Tensor, degree: float = 2) -> Tensor:
    """As in PyTorch, its gradient at zero is zero rather than NaN."""

    def root(x: Tensor) -> Tensor:
        return apply("sqrt", x) if degree == 2 else apply("pow", x, 1 / degree)

    if not total.requires_grad or degree < 0:
        return root(total)
    zero = total == 0
    return apply("where", zero, 0, root(apply("where", zero, 1, total)))
