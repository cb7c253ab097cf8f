"""Walks the tape from a result back to its leaves."""

from __future__ import annotations

import functools
import heapq
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._core.dispatch import TensorLike, apply
from .._core.history import Hooks, current_trace, history_of
from .._core.mode import enable_grad, grad_enabled, set_grad_enabled
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.errors import InputError, InputTypeError, UnsupportedError
from .overwrites import Overwritten
from .rules import COMPOSED_FORMS, Call, fitted
from .tape import Edge, Node, edge_of, frozen


def backward(
    result: Tensor | Sequence[Tensor],
    gradient: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Sequence[Tensor] = (),
) -> None:
    """Adds to the `grad` of each leaf behind one or several results, or of `inputs` alone."""
    retained = create_graph if retain_graph is None else retain_graph
    found = gradients_of(*_paired(result, gradient), retained, inputs, create_graph)
    with set_grad_enabled(create_graph):
        # A rule's result may be a view, or be another leaf's too.
        totals = [apply("copy", g) if x.grad is None else x.grad + g for x, g in found]
    for (x, _), total in zip(found, totals, strict=True):
        x.grad = total


def grad(
    result: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    gradient: TensorLike | Sequence[TensorLike | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> list[Tensor]:
    """The gradient of `result` with respect to each of `inputs`, whose `grad` is left alone.

    Args:
        result: A tensor, or several whose gradients are summed.
        inputs: Leaves or computed tensors. One that `result` does not depend on gets zeros.
        gradient: The weight of each element of `result`, or a list of them for several results.
            It may be left out for a result of one real element.
        retain_graph: Keeps the tape for another call. It defaults to `create_graph`.
        create_graph: Puts the gradients on the tape, so that they can be differentiated too.

    Example:
        >>> x = tv.asarray(2.0, requires_grad=True)
        >>> (slope,) = tv.grad(x**3, x, create_graph=True)
        >>> tv.grad(slope, x)[0].item()
        12.0
    """
    listed = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    if not all(isinstance(x, Tensor) and x.requires_grad for x in listed):
        raise InputError("grad: each input must be a tensor that requires a gradient")
    retained = create_graph if retain_graph is None else retain_graph
    pairs = gradients_of(*_paired(result, gradient), retained, listed, create_graph)
    found = {id(x): g for x, g in pairs}
    with set_grad_enabled(create_graph):
        return [
            apply("copy", found[id(x)]) if id(x) in found else apply("full_like", x, value=0)
            for x in listed
        ]


def _paired(result: Any, gradient: Any) -> tuple[Sequence[Tensor], Sequence[Any]]:
    """One result or several, and a gradient or None for each."""
    if isinstance(result, Tensor):
        return [result], [gradient]
    if not isinstance(result, list | tuple) or not all(isinstance(y, Tensor) for y in result):
        raise InputTypeError(f"backward: expected tensors, got {type(result).__name__}")
    gradients = [None] * len(result) if gradient is None else gradient
    if not isinstance(gradients, list | tuple) or len(gradients) != len(result):
        raise InputError(f"backward: {len(result)} results need a list of as many gradients")
    return result, gradients


def pulled_back(
    function: Callable[..., Any], inputs: Sequence[Any], gradients: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """For a rule: runs `function(*inputs)` on the tape, and gives each input's gradient.

    `gradients` are those of the function's outputs.
    """
    create_graph = grad_enabled.get()
    with enable_grad():
        # The walk ends at these stand-ins, so it leaves alone what the inputs came from.
        given = [apply("identity", x) if getattr(x, "requires_grad", False) else x for x in inputs]
        pairs = zip(function(*given), gradients, strict=False)
        used = [(y, g) for y, g in pairs if g is not None and y.requires_grad]
    wanted = [x for x in given if getattr(x, "requires_grad", False)]
    results, seeds = [y for y, _ in used], [g for _, g in used]
    found = {id(x): g for x, g in gradients_of(results, seeds, create_graph, wanted, create_graph)}
    return [found.get(id(x)) for x in given]


def gradients_of(
    results: Sequence[Tensor],
    gradients: Sequence[TensorLike | None],
    retain_graph: bool = False,
    wanted: Sequence[Tensor] = (),
    create_graph: bool = False,
) -> list[tuple[Tensor, Tensor]]:
    """Each leaf or retained tensor that a gradient reaches, with that gradient.

    If some tensors are `wanted`, only the ops between them and the results are differentiated.
    """
    with set_grad_enabled(create_graph):
        seeds = [_seed(y, g) for y, g in zip(results, gradients, strict=True)]
        walk = _Walk(results, wanted)
        for result, seed in zip(results, seeds, strict=True):
            if walk.takes(edge := edge_of(result)):
                walk.send(edge, seed)
        return walk.run(retain_graph, create_graph)


def nodes_behind(results: Sequence[Tensor], after: int) -> list[Node]:
    """The nodes that `results` come from whose order is above `after`, earliest first."""
    pending = [edge_of(result) for result in results]
    nodes: set[Node] = set()
    while pending:
        edge = pending.pop()
        if type(edge) is tuple and edge[0].order > after and edge[0] not in nodes:
            nodes.add(edge[0])
            pending += edge[0].edges
    return sorted(nodes, key=operator.attrgetter("order"))


class _Walk:
    """One pass over the tape, latest node first, so that each has all its gradients in time."""

    def __init__(self, results: Sequence[Tensor], wanted: Sequence[Tensor]) -> None:
        self._queue: list[tuple[int, Node]] = []
        self._waiting: dict[Node, list[Any]] = {}
        self._leaves: dict[int, tuple[Tensor, Tensor]] = {}
        self._overwritten = Overwritten()
        # The wanted tensors, by the node that gave them. Leaves stand under None.
        self._wanted: dict[Node | None, list[Tensor]] = {}
        for x in wanted:
            self._wanted.setdefault(history_of(x).node if x.requires_grad else None, []).append(x)
        self._wanted_leaves = set(map(id, self._wanted.get(None, ())))
        # The nodes whose rules lead to a wanted tensor. None stands for all.
        self._needed: set[Node] | None = None
        if wanted:
            self._needed = set()
            earliest = min(-1 if node is None else node.order for node in self._wanted)
            for node in nodes_behind(results, earliest):
                # A freed node has forgotten where it led, so reaching it is an error.
                if node.log is None or any(map(self.takes, node.edges)):
                    self._needed.add(node)

    def takes(self, edge: Edge) -> bool:
        """Whether a gradient that goes along `edge` is of any use."""
        if edge is None or self._needed is None:
            return edge is not None
        if isinstance(edge, tuple):
            return edge[0] in self._needed or edge[0] in self._wanted
        return id(edge) in self._wanted_leaves

    def send(self, edge: Any, gradient: Tensor) -> None:
        if type(edge) is not tuple:
            known = self._leaves.get(id(edge))
            self._leaves[id(edge)] = edge, gradient if known is None else known[1] + gradient
            return
        node, output = edge
        sums = self._waiting.get(node)
        if sums is None:
            if node.log is None and (self._needed is None or node in self._needed):
                raise InputError(
                    f"backward: an earlier backward freed the tape at {node.name}; "
                    "pass it retain_graph=True, or detach() what is carried over"
                )
            sums = self._waiting[node] = [None] * node.output_count
            heapq.heappush(self._queue, (-node.order, node))
        sums[output] = gradient if sums[output] is None else sums[output] + gradient

    def run(self, retain_graph: bool, create_graph: bool) -> list[tuple[Tensor, Tensor]]:
        found: dict[int, tuple[Tensor, Any]] = {}
        queue, needed, trace = self._queue, self._needed, current_trace.get()
        while queue:
            node = heapq.heappop(queue)[1]
            sums = self._waiting.pop(node)
            if node.hooks is not None:
                sums = [_hooked(node.hooks.get(index), g) for index, g in enumerate(sums)]
            if node.retained or node in self._wanted:
                for kept in (*self._wanted.get(node, ()), *map(operator.call, node.retained)):
                    # A write since `retain_grad` has given the tensor another node.
                    if kept is not None and (history := history_of(kept)).node is node:
                        found[id(kept)] = kept, sums[history.output]
            if needed is None or node in needed:
                if trace is not None and node.order < trace.start:
                    trace.refuse("its backward reaches ops that ran before the call")
                self._differentiate(node, sums, create_graph)
                if not retain_graph:
                    node.free()
        leaves = [(x, _hooked(history_of(x).hooks, g)) for x, g in self._leaves.values()]
        return [*(pair for pair in found.values() if pair[1] is not None), *leaves]

    def _differentiate(self, node: Node, gradients: list[Any], create_graph: bool) -> None:
        """Sends each of the node's inputs its gradient."""
        if node.rule is None:
            raise UnsupportedError(f"backward: {node.name} has no gradient")
        inputs, outputs = node.inputs, node.outputs_on_tape() if create_graph else node.outputs
        if node.log is not None and node.log.next and self._overwritten.rewind(node.log):
            saved = [value for value in (*inputs, *outputs) if isinstance(value, Tensor)]
            # A stale tensor is an error only if the rule computes with it.
            stale = {id(tensor): frozen(tensor) for tensor in self._overwritten.among(saved)}
            for tensor in stale.values():
                history_of(tensor).stale = node.name
            inputs, outputs = ([stale.get(id(v), v) for v in part] for part in (inputs, outputs))
        parts: Sequence[Any]
        if create_graph and node.name in COMPOSED_FORMS:
            form = functools.partial(COMPOSED_FORMS[node.name], node.name, **node.attrs)
            parts = pulled_back(form, inputs, gradients)
        else:
            first = gradients[0]
            if first is None:
                first = next(gradient for gradient in gradients if gradient is not None)
            parts = node.rule(first, Call(node.name, inputs, outputs, node.attrs, gradients))
        takes_all = self._needed is None
        for edge, value, part in zip(node.edges, inputs, parts, strict=False):
            if edge is not None and part is not None and (takes_all or self.takes(edge)):
                gradient = part if isinstance(part, Tensor) else part()
                if gradient is not None:
                    self.send(edge, fitted(gradient, value))


def _hooked(hooks: Hooks | None, gradient: Any) -> Any:
    """The gradient as the hooks leave it."""
    if not hooks or gradient is None:
        return gradient
    if (trace := current_trace.get()) is not None:
        trace.refuse("its backward runs a hook")
    # A hook may write to what it is given, which may be another tensor's gradient too.
    gradient = apply("copy", gradient)
    for hook in list(hooks.values()):
        changed = hook(gradient)
        if changed is not None:
            if not isinstance(changed, Tensor) or changed.shape != gradient.shape:
                raise InputError(f"backward: a hook must give None or a tensor of {gradient.shape}")
            gradient = fitted(changed, gradient)
    return gradient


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
