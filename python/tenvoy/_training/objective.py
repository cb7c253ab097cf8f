"""What a model is trained to lower: a named loss, a Python function, or one of its outputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._core.dispatch import apply
from .._core.tensor import Tensor
from .._hosts.errors import InputError, InputTypeError
from .._onnx.outline import Outline
from ..nn import functional
from .selection import learnable

# Parts of the names that mark a node or an output as the model's own loss.
_USUAL_MARKS = ("loss_fct", "_loss_fn", "SigmoidCrossEntropy")
_IGNORED_LABEL = -100
_LOSS_OPS = ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")


def _by_class(loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """Takes the classes along axis 1, or along the last one, as language models have them."""

    def either_layout(scores: Tensor, labels: Tensor) -> Tensor:
        shape = scores.shape
        if len(shape) < 3 or labels.shape != shape[:-1]:
            return loss(scores, labels)
        if labels.shape == shape[:1] + shape[2:]:
            raise InputError(
                f"scores of {list(shape)} may have their classes along "
                "two axes; give a function as the loss"
            )
        return loss(
            apply("reshape", scores, shape=[-1, shape[-1]]), apply("reshape", labels, shape=[-1])
        )

    return either_layout


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross_entropy": _by_class(functional.cross_entropy),
    "nll": _by_class(functional.nll_loss),
    "mse": functional.mse_loss,
    "l1": functional.l1_loss,
    "huber": functional.huber_loss,
    "smooth_l1": functional.smooth_l1_loss,
    "kl_div": functools.partial(functional.kl_div, reduction="batchmean"),
    "bce": functional.binary_cross_entropy,
    "bce_with_logits": functional.binary_cross_entropy_with_logits,
}


class Objective:
    def __init__(
        self, outline: Outline, loss: str | Callable[..., Tensor] | None, marks: Sequence[str]
    ) -> None:
        outputs = outline.output_names
        if loss is not None and marks:
            raise InputError("loss_names finds the model's own loss, so it excludes loss")
        marks = [*([marks] if isinstance(marks, str) else marks), *_USUAL_MARKS]
        marked = [
            node
            for node in outline.nodes
            if node.op_type in _LOSS_OPS
            or any(mark in name for mark in marks for name in (node.name, *node.message.outputs))
        ]
        if loss is None:
            own = [name for node in marked for name in node.message.outputs[:1]]
            loss = next(filter(set(outputs).__contains__, [*own, "loss"]), None)
        if not (callable(loss) or (isinstance(loss, str) and loss in (*outputs, *LOSSES))):
            raise InputError(
                f"loss must be a function, one of {list(LOSSES)} or one "
                f"of the outputs {outputs}, not {loss!r}"
            )
        self.loss = loss
        self.is_output = loss in outputs
        # The outputs that training computes, and those of the model once it is trained.
        self.needed: list[Any] = (
            [loss] if self.is_output else outputs if callable(loss) else outputs[:1]
        )
        self.predicted = [name for name in outputs if name != loss]
        if not self.predicted:
            self.predicted = _scores(outline, [node.message for node in marked]) or outputs

    def _guarded(self) -> list[Any]:
        return [self.loss]

    def terms(self, feeds: Mapping[str, Tensor], labels: Any) -> Tensor | int:
        """In proportion to how many terms the loss is the mean of; if unknown, the rows."""
        if self.is_output or callable(self.loss) or self.loss == "kl_div":
            return next((x.shape[0] for x in feeds.values() if x.ndim), 1)
        if self.loss in ("cross_entropy", "nll") and labels.dtype.kind != "f":
            return apply("sum", labels.long() != _IGNORED_LABEL, dtype="float32")
        return int(labels.size)

    def __call__(self, outputs: Sequence[Tensor], labels: Any) -> Tensor:
        if callable(self.loss):
            given = (
                outputs[0] if len(outputs) == 1 else dict(zip(self.needed, outputs, strict=True))
            )
            value = self.loss(given, labels)
            if not isinstance(value, Tensor):
                raise InputTypeError(
                    f"the loss function gave a {type(value).__name__}, not a tensor"
                )
        elif self.is_output != (labels is None):
            raise InputError(
                f"the loss {self.loss!r} takes "
                f"{'its labels among the inputs' if self.is_output else 'labels'}"
            )
        else:
            value = outputs[0] if self.is_output else LOSSES[self.loss](outputs[0], labels)
        return apply("mean", value) if value.ndim else value


def _scores(outline: Outline, loss_nodes: Sequence[Any]) -> list[str]:
    """What the weights give to the nodes of the loss."""
    learned = {name for name in learnable(outline) if outline.weights[name].ndim}
    for node in outline.nodes:
        if not learned.isdisjoint(node.message.inputs):
            learned.update(node.message.outputs)
    learned -= {*outline.weights, *(name for node in loss_nodes for name in node.outputs)}
    return list(
        dict.fromkeys(name for node in loss_nodes for name in node.inputs if name in learned)
    )
