"""Gradients of matrix decompositions and solvers, as PyTorch defines them.

A Hermitian input gets a Hermitian gradient. Vectors have one only where their values are distinct,
and complex ones only for a loss that does not depend on their phase.
"""

from __future__ import annotations

import math
from typing import Any

from ..._array.type_functions import finfo
from ..._core.dispatch import apply, apply_many
from ..._core.tensor import Tensor
from ..._hosts.errors import UnsupportedError
from .table import (
    Call,
    Family,
    Parts,
    builds_graph,
    conj,
    product_of_rest,
    transposed,
    where,
    zeros,
)

family = Family()


def _adjoint(x: Tensor) -> Tensor:
    return transposed(conj(x))


def _skew(x: Tensor) -> Tensor:
    return x - _adjoint(x)


def _triangle(x: Tensor, upper: bool, diagonal: bool = True) -> Tensor:
    return apply("trilu", x, upper=upper, k=0 if diagonal else 1 if upper else -1)


def _on_diagonal(square: Tensor) -> Tensor:
    return apply("eye", on=square._engine, shape=square.shape[-2:], dtype="bool")


def _diagonal(x: Tensor) -> Tensor:
    return apply("diagonal", x, axis1=-2, axis2=-1)


def _below(upper: Tensor, x: Tensor) -> Tensor:
    """The inverse of an upper triangle times `x`."""
    return apply("solve_triangular", upper, x, upper=True, checked=False)


def _after(x: Tensor, upper: Tensor) -> Tensor:
    """`x` times the inverse of an upper triangle's adjoint."""
    return _adjoint(_below(upper, _adjoint(x)))


@family.composite("qr", "svd", "eigh", "eig")
def _with_vectors(name: str, x: Tensor, vectors: bool = True, **attrs: Any) -> list[Tensor] | None:
    """The gradient of the values needs the vectors."""
    return None if vectors else [apply(name, x, **attrs)]


@family.rule("cholesky")
def _cholesky(g: Tensor, op: Call) -> Parts:
    r = op.outputs[0]
    product = r @ _adjoint(g)
    middle = _triangle(product, False) + _adjoint(_triangle(product, False, diagonal=False))
    return [_after(_below(r, middle * 0.5), r)]


@family.rule("inverse")
def _inverse(g: Tensor, op: Call) -> Parts:
    y = _adjoint(op.outputs[0])
    return [-(y @ g @ y)]


@family.rule("solve")
def _solve(g: Tensor, op: Call) -> Parts:
    for_b = apply("solve", _adjoint(op.inputs[0]), g)
    return [lambda: -for_b @ _adjoint(op.outputs[0]), for_b]


@family.rule("solve_triangular")
def _solve_triangular(g: Tensor, op: Call) -> Parts:
    upper, unit = op.get("upper", False), op.get("unit", False)
    for_b = apply(op.name, _adjoint(op.inputs[0]), g, upper=not upper, unit=unit, checked=False)
    return [lambda: _triangle(-for_b @ _adjoint(op.outputs[0]), upper, not unit), for_b]


@family.rule("determinant")
def _determinant(g: Tensor, op: Call) -> Parts:
    return [g[..., None, None] * conj(apply("cofactors", op.inputs[0]))]


def _cofactors_by_inverse(g: Tensor, a: Tensor) -> Tensor:
    """The two terms cancel as the matrix nears a singular one, and their digits are lost."""
    inverse, y = transposed(apply("inverse", a, checked=False)), apply("cofactors", a)
    total = apply("sum", g * y, axes=[-2, -1], keepdims=True)
    return total * inverse - inverse @ transposed(g) @ y


def _cofactors_by_svd(g: Tensor, a: Tensor) -> Tensor:
    """This never divides, but can itself be differentiated only at distinct singular values."""
    values, u, vh = apply_many("svd", a)
    if builds_graph():
        # Complex vectors have no derivative at a value of zero either, since their phase is free.
        levels = apply("pad", values, pads=[0, int(a.dtype.kind == "c")], axes=[-1])
        close = levels[..., :-1] - levels[..., 1:] <= values[..., :1] * finfo(a).eps ** 0.5
        repeated = apply("any", close, axes=[-1], keepdims=True)[..., None]
        # Rounding parts equal values slightly, so the derivative would be finite but wrong.
        # The root of zero adds nothing to the vectors, and makes that derivative NaN.
        u = u + where(repeated, apply("sqrt", where(repeated, u - u.detach(), 1)), 0)
    own, turned = _on_diagonal(a), _adjoint(u) @ g @ _adjoint(vh)
    rows = where(own, 1, values[..., None, :])
    # Each is the product of all the values but those of its row and its column.
    minors = where(own, 0, product_of_rest(rows))
    along = apply("sum", minors * _diagonal(turned)[..., None, :], axes=[-1], keepdims=True)
    middle = where(own, along, -minors * transposed(turned))
    turned_back: Tensor = conj(u) @ middle @ conj(vh)
    return apply("determinant", u @ vh)[..., None, None] * turned_back


@family.rule("cofactors")
def _cofactors(g: Tensor, op: Call) -> Parts:
    a = conj(op.inputs[0])
    if not a.size:
        return [g]
    size, inverse_size = (
        apply("max", abs(part), axes=[-2, -1], keepdims=True)
        for part in (a.detach(), apply("inverse", a.detach(), checked=False))
    )
    # At this condition number, the inverse loses a quarter of the digits with each derivative.
    delicate = ~(size * inverse_size < finfo(a).eps ** -0.25) & (size < math.inf)
    # Each form gets a harmless matrix in place of those that the other serves.
    count, own = a.shape[-1], _on_diagonal(a)
    steps = apply("arange", on=a._engine, start=1, stop=count + 1, step=1, dtype=size.dtype)
    harmless = where(own, 2 ** (steps / count - 0.5), 0)
    by_svd = _cofactors_by_svd(g, where(delicate, a, harmless))
    return [where(delicate, by_svd, _cofactors_by_inverse(g, where(delicate, harmless, a)))]


@family.rule("log_determinant")
def _log_determinant(g: Tensor, op: Call) -> Parts:
    (for_sign, for_log), sign = op.gradients, op.outputs[0]
    if for_sign is not None and sign.dtype.kind == "c":
        turn = apply("imag", for_sign * conj(sign)) * 1j
        for_log = turn if for_log is None else for_log + turn
    if for_log is None:
        return [zeros(g, ())]
    return [for_log[..., None, None] * _adjoint(apply("inverse", op.inputs[0], checked=False))]


@family.rule("qr")
def _qr(g: Tensor, op: Call) -> Parts:
    (r, q), (rows, columns) = op.outputs, op.inputs[0].shape[-2:]
    if r.shape[-2] > columns:
        raise UnsupportedError('backward: qr of a tall matrix has no gradient in mode "complete"')
    for_r, for_q = (
        zeros(y, y.shape) if part is None else part
        for part, y in zip(op.gradients, op.outputs, strict=True)
    )
    mixed = for_r @ _adjoint(r) - _adjoint(q) @ for_q
    if rows >= columns:
        half = _triangle(mixed, True)
        hermitian = half + _adjoint(half)
        return [_after(q @ where(_on_diagonal(mixed), hermitian * 0.5, hermitian) + for_q, r)]
    half = _triangle(_skew(-mixed), False)
    square = _after(q @ where(_on_diagonal(half), half * 0.5, half), r[..., :rows])
    return [apply("pad", square, pads=[0, columns - rows], axes=[-1]) + q @ for_r]


def _over_gaps(x: Tensor, values: Tensor, diagonal: Any) -> Tensor:
    """`x[i, j] / (values[j] - values[i])`, with a vector or zeros on the diagonal."""
    own = _on_diagonal(x)
    gaps = where(own, 1, values[..., None, :] - values[..., None])
    return where(own, 0 if diagonal is None else diagonal[..., None], x / gaps)


@family.rule("svd")
def _svd(g: Tensor, op: Call) -> Parts:
    (values, u, vh), (for_values, for_u, for_vh) = op.outputs, op.gradients
    (rows, columns), count = op.inputs[0].shape[-2:], values.shape[-1]
    # The vectors that only complete a basis have no gradient.
    u, vh = u[..., :count], vh[..., :count, :]
    across, down = values[..., None, :], values[..., None]
    if for_u is None and for_vh is None:
        return [(u * for_values[..., None, :]) @ vh]
    turns: Any = 0
    if for_u is not None:
        for_u = for_u[..., :count]
        left = _skew(_adjoint(u) @ for_u)
        turns = left * across
    if for_vh is not None:
        for_vh = for_vh[..., :count, :]
        turns = down * _skew(vh @ _adjoint(for_vh)) + turns
        if for_u is not None and u.dtype.kind == "c":
            phases = _diagonal(left) / (values * 2)
            for_values = phases if for_values is None else for_values + phases
    sums = where(_on_diagonal(turns), 1, across + down)
    middle = _over_gaps(turns / sums, values, for_values)
    if rows > columns and for_u is not None:
        outside = for_u / across
        return [(u @ (middle - _adjoint(u) @ outside) + outside) @ vh]
    if rows < columns and for_vh is not None:
        outside = for_vh / down
        return [u @ ((middle - outside @ _adjoint(vh)) @ vh + outside)]
    return [u @ middle @ vh]


@family.rule("eigh")
def _eigh(g: Tensor, op: Call) -> Parts:
    (values, v), (for_values, for_v) = op.outputs, op.gradients
    if for_v is None:
        return [(v * for_values[..., None, :]) @ _adjoint(v)]
    return [v @ _over_gaps(_skew(_adjoint(v) @ for_v) * 0.5, values, for_values) @ _adjoint(v)]


@family.rule("eig")
def _eig(g: Tensor, op: Call) -> Parts:
    (values, v), (for_values, for_v) = op.outputs, op.gradients
    adjoint = _adjoint(v)
    if for_v is None:
        return [apply("solve", adjoint, for_values[..., None] * adjoint)]
    # Each vector keeps its length, so the part of its gradient along it does not count.
    along = apply("real", apply("sum", conj(v) * for_v, axes=[-2], keepdims=True))
    middle = _over_gaps(adjoint @ (for_v - v * along), conj(values), for_values)
    return [apply("solve", adjoint, middle @ adjoint)]


def _through_pseudo_inverse(g: Tensor, a: Tensor, inverse: Tensor) -> Tensor:
    """This holds while the rank stays the same, at repeated singular values too."""
    if a.shape[-2] < a.shape[-1]:
        # The products below are square in the number of columns, which must be the lesser.
        return _adjoint(_through_pseudo_inverse(_adjoint(g), _adjoint(a), _adjoint(inverse)))
    adjoint, back = _adjoint(inverse), inverse @ _adjoint(g)
    off_range = (_adjoint(g) - a @ back) @ (inverse @ adjoint)
    return off_range + adjoint @ (back - back @ (inverse @ a) - _adjoint(back))


@family.rule("least_squares")
def _least_squares(g: Tensor, op: Call) -> Parts:
    (a, cutoff, b), (for_x, _, for_values) = op.padded(3), op.gradients
    inverse = op.outputs[0] if b is None else apply(op.name, a, cutoff)

    def for_a() -> Tensor:
        total: Any = 0
        if for_x is not None:
            total = _through_pseudo_inverse(for_x if b is None else for_x @ _adjoint(b), a, inverse)
        if for_values is not None:
            _, u, vh = apply_many("svd", a)
            total = (u * for_values[..., None, :]) @ vh + total
        return total  # type: ignore[no-any-return]

    return [for_a, None, None if for_x is None else lambda: _adjoint(inverse) @ for_x]
