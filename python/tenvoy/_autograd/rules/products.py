"""Gradients of matrix products, dense and sparse, and of convolutions."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence
from typing import Any

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from .table import Call, Family, Parts, conj, reshape, summed_to, transposed

family = Family()

_GEOMETRY = ("strides", "dilations", "groups")


@family.composite("matmul", "conv", "conv_transpose")
def _unfused(name: str, *inputs: Any, **attrs: Any) -> list[Tensor] | None:
    activation, arguments = attrs.pop("activation", None), attrs.pop("activation_args", None)
    if activation is None:
        return None
    return [apply(activation, apply(name, *inputs, **attrs), *(arguments or ()))]


def _right_gradient(x: Tensor, g: Tensor, b: Tensor, scale: dict[str, Any]) -> Tensor:
    """`x.mT @ g`, in the memory order of the weight if `b` is a weight's transpose."""
    node = getattr(b._autograd, "node", None)
    if node is not None and node.name == "permute" and b.ndim > 1:
        return transposed(apply("matmul", transposed(g), x, **scale))
    return apply("matmul", transposed(x), g, **scale)


@family.rule("matmul")
def _matmul(g: Tensor, op: Call) -> Parts:
    a, b = op.inputs[:2]
    scale = {"alpha": op.attrs["alpha"]} if op.get("alpha", 1) != 1 else {}
    if a.ndim == b.ndim == g.ndim == 2 and g.shape == (a.shape[0], b.shape[1]):
        return [
            lambda: apply("matmul", g, transposed(conj(b)), **scale),
            lambda: _right_gradient(conj(a), g, b, scale),
            g,
            g,
        ]
    left = a.shape if a.ndim > 1 else (1, *a.shape)
    right = b.shape if b.ndim > 1 else (*b.shape, 1)
    batch = _broadcast(left[:-2], right[:-2])
    product_shape = (*batch, *left[-2:-1][: a.ndim - 1], *right[-1:][: b.ndim - 1])
    # A bias or residual may have made the result larger than the product.
    matrices = reshape(summed_to(g, product_shape), (*batch, left[-2], right[-1]))

    def for_a() -> Tensor:
        part = apply("matmul", matrices, transposed(conj(reshape(b, right))), **scale)
        return part if a.ndim > 1 else reshape(part, (*batch, left[-1]))

    def for_b() -> Tensor:
        x, dy = conj(reshape(a, left)), matrices
        if len(right) == 2:
            rows = math.prod(left[:-1])
            x, dy = reshape(x, (rows, left[-1])), reshape(dy, (rows, right[-1]))
        part = _right_gradient(x, dy, b, scale)
        return part if b.ndim > 1 else reshape(part, part.shape[:-1])

    return [for_a, for_b, g, g]


@family.rule("linear")
def _linear(g: Tensor, op: Call) -> Parts:
    x, weight = op.inputs[:2]
    # A bias may have made the result larger than the product.
    dy = summed_to(g, (*x.shape[:-1], weight.shape[0]))

    def for_weight() -> Tensor:
        left, right = dy, conj(x)
        if x.ndim != 2:
            rows = math.prod(x.shape[:-1])
            left, right = (reshape(part, (rows, part.shape[-1])) for part in (left, right))
        return apply("matmul", transposed(left), right)

    return [lambda: apply("matmul", dy, conj(weight)), for_weight, g]


def _broadcast(a: Sequence[int], b: Sequence[int]) -> list[int]:
    a, b = [1] * (len(b) - len(a)) + list(a), [1] * (len(a) - len(b)) + list(b)
    return [n if m == 1 else m for m, n in zip(a, b, strict=True)]


@family.rule("einsum")
def _einsum(g: Tensor, op: Call) -> Parts:
    *terms, result = _spelled_out(op)

    def part(index: int) -> Tensor:
        x = op.inputs[index]
        others = [(terms[i], conj(y)) for i, y in enumerate(op.inputs) if i != index]
        factors, wanted = [(result, g), *others], ""
        spare = (letter for letter in string.ascii_letters if letter not in "".join(terms))
        for letter, size in zip(terms[index], x.shape, strict=True):
            if letter in wanted:
                positions = apply("arange", on=g._engine, start=0, stop=size, step=1)
                same = reshape(positions, (size, 1)) == positions
                wanted += next(spare)
                factors.append((letter + wanted[-1], apply("cast_like", same, g)))
            else:
                wanted += letter
                if all(letter not in term for term, _ in factors):
                    ones = apply("full", on=g._engine, shape=[size], value=1, dtype=g.dtype)
                    factors.append((letter, ones))
        equation = ",".join(term for term, _ in factors) + "->" + wanted
        return apply("einsum", *[factor for _, factor in factors], equation=equation)

    return [functools.partial(part, index) for index in range(len(terms))]


def _asked(name: str, operands: Sequence[Tensor], **attrs: Any) -> list[list[int]]:
    """What the engine works out from the operands' shapes. The question is no step of a trace."""
    engine = operands[0]._engine
    answers = engine.run(name, *[x._handle for x in operands], **attrs)
    return [engine.to_numpy(answer).tolist() for answer in answers]


def _spelled_out(op: Call) -> list[str]:
    """The terms of an equation and then its result, with a letter for every axis."""
    terms = _asked("einsum_labels", op.inputs, equation=op.attrs["equation"])
    labels = sorted({label for term in terms for label in term})
    letters = dict(zip(labels, string.ascii_letters, strict=False))
    return ["".join(letters[label] for label in term) for term in terms]


@family.rule("sparse_matmul")
def _sparse_matmul(g: Tensor, op: Call) -> Parts:
    matrix, values, dense = op.inputs
    flipped = bool(op.get("transposed", False))

    def for_values() -> Tensor:
        pair = (conj(dense), g) if flipped else (g, conj(dense))
        return apply("sparse_sampled_matmul", matrix, *pair)

    return [
        None,
        for_values,
        lambda: apply("sparse_matmul", matrix, conj(values), g, transposed=not flipped),
    ]


@family.rule("sparse_sampled_matmul")
def _sparse_sampled_matmul(g: Tensor, op: Call) -> Parts:
    matrix, by_row, by_column = op.inputs
    return [
        None,
        lambda: apply("sparse_matmul", matrix, g, conj(by_column)),
        lambda: apply("sparse_matmul", matrix, g, conj(by_row), transposed=True),
    ]


@family.rule("sparse_coalesce")
def _sparse_coalesce(g: Tensor, op: Call) -> Parts:
    return [None, apply("gather", g, apply("searchsorted", op.outputs[0], op.inputs[0]), axis=0)]


def _window(op: Call, x: Tensor, w: Tensor) -> dict[str, Any]:
    """The op's window over `x`, with pads that reach exactly as far as the first and last taps.

    A convolution and a transposed one with this window undo each other's change of size.
    """
    given = {name: value for name, value in op.attrs.items() if name != "kernel_shape"}
    (pads,) = _asked("conv_pads", [x, w], transposed=op.name == "conv_transpose", **given)
    return {**{name: given[name] for name in _GEOMETRY if name in given}, "pads": pads}


def _channel_sums(g: Tensor) -> Tensor:
    return apply("sum", g, axes=[0, *range(2, g.ndim)])


@family.rule("conv")
def _conv(g: Tensor, op: Call) -> Parts:
    x, w = op.inputs[:2]
    window = _window(op, x, w)
    return [
        lambda: apply("conv_transpose", g, conj(w), **window),
        lambda: apply("conv_weight_grad", conj(x), g, kernel_shape=[*w.shape[2:]], **window),
        lambda: _channel_sums(g),
        g,
    ]


@family.rule("conv_transpose")
def _conv_transpose(g: Tensor, op: Call) -> Parts:
    x, w = op.inputs[:2]
    window = _window(op, x, w)
    return [
        lambda: apply("conv", g, conj(w), **window),
        lambda: apply("conv_weight_grad", g, conj(x), kernel_shape=[*w.shape[2:]], **window),
        lambda: _channel_sums(g),
        g,
    ]


@family.rule("conv_weight_grad")
def _conv_weight_grad(g: Tensor, op: Call) -> Parts:
    x, dy = op.inputs
    window = _window(op, x, g)
    return [
        lambda: apply("conv_transpose", conj(dy), g, **window),
        lambda: apply("conv", conj(x), g, **window),
    ]


@family.composite("grouped_matmul")
def _grouped_matmul(
    name: str, x: Tensor, weights: Tensor, groups: Tensor, bias: Any = None
) -> list[Tensor]:
    y = (x[:, None, None] @ apply("gather", weights, groups, axis=0))[:, :, 0]
    return [y if bias is None else y + apply("gather", bias, groups, axis=0)]
