"""Gradients of matrix products, dense and sparse, and of convolutions."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence
from typing import Any

from ..._core.dispatch import apply
from ..._core.tensor import Tensor
from .table import Call, Family, Parts, conj, listed, reshape, summed_to, transposed

family = Family()

_GEOMETRY = ("strides", "dilations", "groups")


@family.composite("matmul", "conv", "conv_transpose")
def _unfused(name: str, *inputs: Any, **attrs: Any) -> list[Tensor] | None:
    activation, arguments = attrs.pop("activation", None), attrs.pop("activation_args", None)
    if activation is None:
        return None
    return [apply(activation, apply(name, *inputs, **attrs), *(arguments or ()))]


def _is_transposed(x: Tensor) -> bool:
    node = getattr(x._autograd, "node", None)
    return node is not None and node.name == "permute"


@family.rule("matmul")
def _matmul(g: Tensor, op: Call) -> Parts:
    a, b = op.inputs[:2]
    scale = {"alpha": op.attrs["alpha"]} if op.get("alpha", 1) != 1 else {}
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
        if _is_transposed(b) and b.ndim > 1:
            # In the memory order of the weight behind the transpose.
            return transposed(apply("matmul", transposed(dy), x, **scale))
        part = apply("matmul", transposed(x), dy, **scale)
        return part if b.ndim > 1 else reshape(part, part.shape[:-1])

    return [for_a, for_b, g, g]


def _broadcast(a: Sequence[int], b: Sequence[int]) -> list[int]:
    a, b = [1] * (len(b) - len(a)) + list(a), [1] * (len(a) - len(b)) + list(b)
    return [n if m == 1 else m for m, n in zip(a, b, strict=True)]


@family.rule("einsum")
def _einsum(g: Tensor, op: Call) -> Parts:
    terms, result = _spelled_out(op.attrs["equation"], [x.ndim for x in op.inputs])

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


def _spelled_out(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The terms and the result of an equation, with letters for its ellipses."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    hidden = [
        rank - len(term) + 3 if "..." in term else 0
        for term, rank in zip(terms, ranks, strict=True)
    ]
    letters = "".join(letter for letter in string.ascii_letters if letter not in equation)
    letters = letters[: max(hidden)]
    if not arrow:
        result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    terms = [
        t.replace("...", letters[len(letters) - n :]) for t, n in zip(terms, hidden, strict=True)
    ]
    return terms, result.replace("...", letters)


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


def _each_axis(op: Call, name: str, count: int, default: int) -> list[int]:
    values = listed(op.get(name, [])) or [default]
    return values * (count // len(values))


def _spans(op: Call, positions: Sequence[int], kernel: Sequence[int]) -> list[int]:
    """How far that many windows reach along each axis."""
    strides, dilations = (_each_axis(op, name, len(kernel), 1) for name in _GEOMETRY[:2])
    return [
        (count - 1) * stride + (taps - 1) * dilation + 1
        for count, stride, taps, dilation in zip(positions, strides, kernel, dilations, strict=True)
    ]


def _leading_pads(op: Call, totals: Sequence[int], automatic: bool) -> list[int]:
    mode = op.get("auto_pad", "explicit")
    if automatic or mode.startswith("same"):
        return [total // 2 if mode == "same_upper" else total - total // 2 for total in totals]
    return (
        _each_axis(op, "pads", 2 * len(totals), 0)[: len(totals)]
        if mode == "explicit"
        else [0] * len(totals)
    )


def _channel_sums(g: Tensor) -> Tensor:
    return apply("sum", g, axes=[0, *range(2, g.ndim)])


def _input_gradient(op: Call, g: Tensor, w: Tensor, x: Tensor) -> Tensor:
    """The transposed convolution of `g` that has the size of the input `x`."""
    spans = _spans(op, g.shape[2:], w.shape[2:])
    excess = [span - n for span, n in zip(spans, x.shape[2:], strict=True)]
    before = _leading_pads(op, [max(total, 0) for total in excess], False)
    # Negative where the last windows stop short of the input's end.
    after = [total - pad for total, pad in zip(excess, before, strict=True)]
    shared = {name: op.attrs[name] for name in _GEOMETRY if name in op.attrs}
    return apply("conv_transpose", g, w, pads=before + after, **shared)


@family.rule("conv")
def _conv(g: Tensor, op: Call) -> Parts:
    x, w = op.inputs[:2]
    return [
        lambda: _input_gradient(op, g, conj(w), x),
        lambda: apply("conv_weight_grad", conj(x), g, kernel_shape=[*w.shape[2:]], **_window(op)),
        lambda: _channel_sums(g),
        g,
    ]


@family.rule("conv_weight_grad")
def _conv_weight_grad(g: Tensor, op: Call) -> Parts:
    x, dy = op.inputs
    return [
        lambda: _input_gradient(op, conj(dy), g, x),
        lambda: apply("conv", conj(x), g, **_window(op)),
    ]


def _window(op: Call) -> dict[str, Any]:
    return {name: op.attrs[name] for name in (*_GEOMETRY, "pads", "auto_pad") if name in op.attrs}


@family.rule("conv_transpose")
def _conv_transpose(g: Tensor, op: Call) -> Parts:
    x, w = op.inputs[:2]
    kernel = w.shape[2:]
    excess = [s - n for s, n in zip(_spans(op, x.shape[2:], kernel), g.shape[2:], strict=True)]
    grown = _each_axis(op, "output_padding", len(kernel), 0)
    totals = [total + extra for total, extra in zip(excess, grown, strict=True)]
    before = _leading_pads(op, totals, bool(op.get("output_shape", [])))
    after = [total - pad for total, pad in zip(excess, before, strict=True)]
    window = {**_window(op), "pads": before + after, "auto_pad": "explicit"}
    return [
        lambda: apply("conv", g, conj(w), **window),
        lambda: apply("conv_weight_grad", g, conj(x), kernel_shape=list(kernel), **window),
        lambda: _channel_sums(g),
        g,
    ]


@family.composite("grouped_matmul")
def _grouped_matmul(
    name: str, x: Tensor, weights: Tensor, groups: Tensor, bias: Any = None
) -> list[Tensor]:
    y = (x[:, None, None] @ apply("gather", weights, groups, axis=0))[:, :, 0]
    return [y if bias is None else y + apply("gather", bias, groups, axis=0)]


@family.rule("determinant")
def _determinant(g: Tensor, op: Call) -> Parts:
    """Each cofactor is the determinant with one row made a unit vector, singular or not."""
    x = op.inputs[0]
    units = apply("eye", on=g._engine, shape=[x.shape[-1]] * 2, dtype=g.dtype)
    rows = [
        apply(
            "determinant",
            apply("where", units[row, :, None] == 1, units[:, None], x[..., None, :, :]),
        )
        for row in range(x.shape[-1])
    ]
    return [apply("stack", *rows, axis=-2) * g[..., None, None] if rows else x]
