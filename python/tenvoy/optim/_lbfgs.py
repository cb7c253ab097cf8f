"""Limited-memory BFGS, with PyTorch's rules for stopping and for searching along a line."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core.dispatch import apply
from .._core.facade import plain
from .._core.mode import enable_grad, no_grad
from .._core.tensor import Tensor
from .._core.transfer import as_tensor
from .._hosts.devices import choice
from .._hosts.errors import InputError, InputTypeError
from ..nn.utils._gradients import parameters_to_vector, vector_to_parameters
from ._base import Optimizer, Parameters
from ._whole_steps import within

__all__ = ["LBFGS"]

# Wolfe's constants: the share of the promised fall that a step must achieve, and the share of
# the first slope that may be left.
_FALL, _FLATNESS = 1e-4, 0.9


class _Point(NamedTuple):
    """A trial on the line: how far along it is, and what was found there."""

    distance: float
    loss: float
    slope: float
    gradient: Tensor


def _cubic_minimum(a: _Point, b: _Point, low: float, high: float) -> float:
    """Where, within bounds, the cubic with these two values and slopes is least."""
    a, b = sorted((a, b), key=lambda point: point.distance)
    width = b.distance - a.distance
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
    if not (square := bend * bend - a.slope * b.slope) >= 0:
        return (low + high) / 2
    root = math.sqrt(square)
    divisor = b.slope - a.slope + 2 * root
    best = b.distance - width * (b.slope + root - bend) / divisor if divisor else high
    return min(max(best, low), high)


def _strong_wolfe(
    probe: Callable[[float], _Point], start: _Point, distance: float, finest: float, budget: int
) -> _Point:
    """Finds a point that meets Wolfe's strong conditions, in at most `budget` further trials.

    It gives up on telling apart distances that are closer than `finest`.
    """

    def too_high(point: _Point) -> bool:
        return point.loss > start.loss + _FALL * point.distance * start.slope

    def is_flat(point: _Point) -> bool:
        return abs(point.slope) <= -_FLATNESS * start.slope

    # First go further and further, until two trials enclose such a point.
    last, point, trials = start, probe(distance), 0
    while trials < budget and not (too_high(point) or (trials > 1 and point.loss >= last.loss)):
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        least = point.distance + (point.distance - last.distance) / 100
        last, point = point, probe(_cubic_minimum(last, point, least, 10 * point.distance))
        trials += 1
    best, other = sorted((start if trials == budget else last, point), key=lambda p: p.loss)

    # Then close in. A second trial in a row at the very edge is moved inwards.
    stalled = False
    for _ in range(trials, budget):
        low, high = sorted((best.distance, other.distance))
        if high - low < finest:
            break
        distance, margin = _cubic_minimum(best, other, low, high), (high - low) / 10
        at_edge = min(high - distance, distance - low) < margin
        moves = at_edge and (stalled or distance in (low, high))
        stalled = at_edge and not moves
        point = probe(min(max(distance, low + margin), high - margin) if moves else distance)
        if too_high(point) or point.loss >= best.loss:
            best, other = sorted((best, point), key=lambda p: p.loss)
        elif is_flat(point):
            return point
        else:
            overshot = point.slope * (other.distance - best.distance) >= 0
            best, other = point, best if overshot else other
    return best


def _direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    """Minus the gradient times the inverse Hessian that the kept pairs imply."""
    parts = (map(plain, state[name]) for name in ("old_dirs", "old_stps", "ro"))
    pairs, shares, way = list(zip(*parts, strict=True)), [], -gradient
    for change, move, scale in reversed(pairs):
        shares.append((move @ way) * scale)
        way = way - change * shares[-1]
    way = way * plain(state["H_diag"])
    for change, move, scale in pairs:
        way = way + move * (shares.pop() - (change @ way) * scale)
    return as_tensor(way)


def _largest(x: Tensor) -> float:
    return float(abs(x).max())


class LBFGS(Optimizer):
    """Limited-memory BFGS, for one group of weights. Its `step` needs a closure.

    A step makes up to `max_iter` moves and `max_eval` evaluations, and stops early within the
    tolerances. Each move has length `lr`, unless `line_search_fn` is "strong_wolfe".
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        within("lr", lr)
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def _group(self, items: dict[str, Any]) -> dict[str, Any]:
        if self.param_groups:
            raise InputError("LBFGS takes one group of weights")
        if any(plain(weight).dtype.kind != "f" for weight in items["params"]):
            raise InputTypeError("LBFGS trains only real floats")
        if items["line_search_fn"] is not None:
            choice("line_search_fn", items["line_search_fn"], ("strong_wolfe",))
        return items

    def _remember(self, gradient: Tensor, state: dict[str, Any]) -> None:
        """Keeps the last move and the change of gradient, if they show a positive curvature."""
        change = gradient - plain(state["prev_flat_grad"])
        move = plain(state["d"]) * float(state["t"])
        if (curvature := change @ move) > 1e-10:
            kept = self.param_groups[0]["history_size"]
            for name, new in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
                state[name] = [*state[name], new][-kept:]
            state["H_diag"] = curvature / (change @ change)

    @no_grad
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """`closure` clears the gradients, computes them again and gives the loss.

        The first loss is returned.
        """
        if closure is None:
            raise InputError("LBFGS: step needs a closure that computes the loss")
        group, weights = self.param_groups[0], [*map(plain, self._weights())]
        state, losses = self.state[group["params"][0]], []
        fresh: Any = {"func_evals": 0, "n_iter": 0, "old_dirs": [], "old_stps": [], "ro": []}
        state.update(fresh | {"H_diag": 1} | state)
        fine, flat = group["tolerance_change"], group["tolerance_grad"]

        def evaluate() -> tuple[float, Tensor]:
            losses.append(enable_grad(closure)())
            state["func_evals"] += 1
            parts = [apply("full_like", w, value=0) if w.grad is None else w.grad for w in weights]
            return float(losses[-1]), parameters_to_vector(parts)

        def probe(distance: float) -> _Point:
            vector_to_parameters(origin + way * distance, weights)
            loss, gradient = evaluate()
            return _Point(distance, loss, float(gradient @ way), gradient)

        loss, gradient = evaluate()
        for left in reversed(range(group["max_iter"])):
            if _largest(gradient) <= flat:
                break
            state["n_iter"] += 1
            distance = group["lr"]
            if state["n_iter"] == 1:
                distance *= min(1, 1 / float(abs(gradient).sum()))
            else:
                self._remember(gradient, state)
            way, origin = _direction(gradient, state), parameters_to_vector(weights)
            state.update(d=way, t=distance, prev_flat_grad=gradient, prev_loss=loss)
            start = _Point(0, loss, float(gradient @ way), gradient)
            if start.slope > -fine:
                break
            if group["line_search_fn"] is not None:
                budget = group["max_eval"] - len(losses)
                found = _strong_wolfe(probe, start, distance, 1e-9 / _largest(way), budget)
                distance, loss, _, gradient = found
                state["t"] = distance
            vector_to_parameters(origin + way * distance, weights)
            if group["line_search_fn"] is None and left:
                loss, gradient = evaluate()
            settled = _largest(way) * abs(distance) <= fine or abs(loss - start.loss) < fine
            if settled or len(losses) >= group["max_eval"]:
                break
        return losses[0]
