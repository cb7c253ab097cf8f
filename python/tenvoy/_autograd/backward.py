"""Walks the tape from a result back to its leaves."""

from __future__ import annotations

import heapq
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .._core.dispatch import TensorLike, apply
from .._core.history import current_trace, history_of
from .._core.mode import no_grad
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.errors import InputError, UnsupportedError
from .overwrites import Overwritten
from .rules import Call, fitted
from .tape import Edge, Node, edge_of, frozen


def backward(result: Tensor, gradient: TensorLike | None, retain_graph: bool) -> None:
    found = gradients_of([result], [gradient], retain_graph)
    with no_grad():
        # A rule's result may be a view, or be another leaf's too.
        totals = [apply("copy", g) if x.grad is None else x.grad + g for x, g in found]
    for (x, _), total in zip(found, totals, strict=True):
        x.grad = total


def grad(
    result: Tensor,
    inputs: Tensor | Iterable[Tensor],
    gradient: TensorLike | None = None,
    retain_graph: bool = False,
) -> list[Tensor]:
    """The gradient of `result` with respect to each of `inputs`, whose `grad` is left alone."""
    listed = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    if not all(isinstance(x, Tensor) and x.requires_grad for x in listed):
        raise InputError("grad: each input must be a tensor that requires a gradient")
    found = {id(x): g for x, g in gradients_of([result], [gradient], retain_graph, listed)}
    with no_grad():
        return [
            apply("copy", found[id(x)]) if id(x) in found else apply("full_like", x, value=0)
            for x in listed
        ]


def gradients_of(
    results: Sequence[Tensor],
    gradients: Sequence[TensorLike | None],
    retain_graph: bool = False,
    wanted: Sequence[Tensor] = (),
) -> list[tuple[Tensor, Tensor]]:
    """Each leaf, retained or `wanted` tensor that a gradient reaches, with that gradient."""
    computed: dict[Node | None, list[Tensor]] = {}
    for x in wanted:
        computed.setdefault(history_of(x).node, []).append(x)
    found: dict[int, tuple[Tensor, Any]] = {}
    waiting: dict[Node, list[Any]] = {}
    # Latest first, so that a node has all its gradients before its turn.
    queue: list[tuple[int, Node]] = []

    def send(edge: Edge, gradient: Tensor) -> None:
        if isinstance(edge, Tensor):
            known = found.get(id(edge))
            found[id(edge)] = edge, gradient if known is None else known[1] + gradient
        elif edge is not None:
            node, output = edge
            if node.log is None:
                raise InputError(
                    f"backward: an earlier backward freed the tape at {node.name}; "
                    "pass it retain_graph=True, or detach() what is carried over"
                )
            if node not in waiting:
                waiting[node] = [None] * len(node.outputs)
                heapq.heappush(queue, (-node.order, node))
            sums = waiting[node]
            sums[output] = gradient if sums[output] is None else sums[output] + gradient

    overwritten, trace = Overwritten(), current_trace.get()
    with no_grad():
        for result, gradient in zip(results, gradients, strict=True):
            seed = _seed(result, gradient)
            send(edge_of(result), seed)
        while queue:
            node = heapq.heappop(queue)[1]
            if trace is not None and node.order < trace.start:
                trace.refuse("its backward reaches ops that ran before the call")
            sums = waiting.pop(node)
            for kept in (*computed.get(node, ()), *map(operator.call, node.retained)):
                # A write since `retain_grad` has given the tensor another node.
                if kept is not None and (history := history_of(kept)).node is node:
                    found[id(kept)] = kept, sums[history.output]
            for edge, part in _input_gradients(node, sums, overwritten):
                send(edge, part)
            if not retain_graph:
                node.free()
    return [(x, gradient) for x, gradient in found.values() if gradient is not None]


def _seed(result: Tensor, gradient: TensorLike | None) -> Tensor:
    if not result.requires_grad:
        raise InputError("backward: the tensor was computed from none that requires a gradient")
    shape = result.shape
    if gradient is None:
        if math.prod(shape) != 1 or result.dtype.kind == "c":
            raise InputError(f"backward: a result of {result.dtype}{list(shape)} needs `gradient`")
        return apply("full", on=result._engine, shape=shape, value=1, dtype=result.dtype)
    gradient = as_tensor(gradient, result._engine)
    if gradient.shape != shape:
        raise InputError(f"backward: a gradient of {list(gradient.shape)} for {list(shape)}")
    return fitted(gradient, result)


def _input_gradients(
    node: Node, gradients: list[Any], overwritten: Overwritten
) -> Iterator[tuple[Edge, Tensor]]:
    if node.rule is None:
        raise UnsupportedError(f"backward: {node.name} has no gradient")
    inputs, outputs = node.inputs, node.outputs
    if node.log is not None and node.log.next and overwritten.rewind(node.log):
        saved = [value for value in (*inputs, *outputs) if isinstance(value, Tensor)]
        # A stale tensor is an error only if the rule computes with it.
        stale = {id(tensor): frozen(tensor) for tensor in overwritten.among(saved)}
        for tensor in stale.values():
            history_of(tensor).stale = node.name
        inputs, outputs = ([stale.get(id(v), v) for v in values] for values in (inputs, outputs))
    first = next(gradient for gradient in gradients if gradient is not None)
    parts = node.rule(first, Call(node.name, inputs, outputs, node.attrs, gradients))
    for edge, value, part in zip(node.edges, inputs, parts, strict=False):
        if edge is not None and part is not None:
            gradient = part if isinstance(part, Tensor) else part()
            if gradient is not None:
                yield edge, fitted(gradient, value)
