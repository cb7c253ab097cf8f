"""Losses that keep scores or distances a margin apart. Their labels are mostly 1 or -1."""

from __future__ import annotations

from ..._core.dispatch import TensorLike, apply
from ..._core.tensor import Tensor
from ..._core.transfer import as_tensor
from ._losses import binary_cross_entropy_with_logits, chosen, like, reduced, scaled
from ._norms import pairwise_distance

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
]


def _hinge(x: Tensor) -> Tensor:
    """Unlike `relu`, it passes the gradient at zero, as PyTorch's losses do."""
    return apply("where", x < 0, 0, x)


def margin_ranking_loss(
    input1: TensorLike,
    input2: TensorLike,
    target: TensorLike,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far `input1` falls short of leading `input2` by `margin`, or of trailing it."""
    lead = apply("subtract", input1, input2)
    losses = _hinge(margin - like(target, lead) * lead)
    return reduced(losses, chosen(size_average, reduce, reduction))


def hinge_embedding_loss(
    x: TensorLike,
    target: TensorLike,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A distance `x` where the label is 1, and how far it is below `margin` where it is -1."""
    x = as_tensor(x)
    target = like(target, x)
    losses = apply("where", target == -1, 0, x) + apply("where", target == 1, 0, _hinge(margin - x))
    return reduced(losses, chosen(size_average, reduce, reduction))


def cosine_embedding_loss(
    input1: TensorLike,
    input2: TensorLike,
    target: TensorLike,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """1 less the cosine where the label is 1, and its excess over `margin` where it is -1."""
    a, b = (apply("sum_square", part, axes=[-1]) + 1e-12 for part in (input1, input2))
    cosine = apply("sum", apply("multiply", input1, input2), axes=[-1]) / apply("sqrt", a * b)
    target = like(target, cosine)
    apart = apply("where", target == -1, _hinge(cosine - margin), 0)
    losses = apply("where", target == 1, 1 - cosine, apart)
    return reduced(losses, chosen(size_average, reduce, reduction))


def triplet_margin_loss(
    anchor: TensorLike,
    positive: TensorLike,
    negative: TensorLike,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far `negative` falls short of being `margin` further from `anchor` than `positive` is.

    With `swap`, the distance to `negative` is from the nearer of the other two.
    """
    near, far = (pairwise_distance(anchor, other, p, eps) for other in (positive, negative))
    if swap:
        far = apply("minimum", far, pairwise_distance(positive, negative, p, eps))
    return reduced(_hinge(margin + near - far), chosen(size_average, reduce, reduction))


def soft_margin_loss(
    x: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * x))`."""
    x = as_tensor(x)
    return reduced(apply("softplus", -like(target, x) * x), chosen(size_average, reduce, reduction))


def multilabel_soft_margin_loss(
    x: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean of `binary_cross_entropy_with_logits` over the classes, along the last axis."""
    losses = binary_cross_entropy_with_logits(x, target, weight, reduction="none")
    return reduced(apply("mean", losses, axes=[-1]), chosen(size_average, reduce, reduction))


def multi_margin_loss(
    x: TensorLike,
    target: TensorLike,
    p: int = 1,
    margin: float = 1.0,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean `p`-th power of how far the label's score is from leading each other by `margin`."""
    x = as_tensor(x)
    labels = apply("checked_indices", as_tensor(target, x._engine), size=x.shape[-1])
    own = apply("one_hot", labels, depth=x.shape[-1], axis=-1) != 0
    gaps = apply("relu", margin - x.gather(-1, labels[..., None]) + x)
    losses = apply("mean", apply("where", own, 0, gaps**p), axes=[-1])
    losses = scaled(losses, None if weight is None else like(weight, x)[labels])
    return reduced(losses, chosen(size_average, reduce, reduction))
