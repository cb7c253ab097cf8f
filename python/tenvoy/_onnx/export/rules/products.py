"""Matrix products, dense and sparse, and Einstein sums."""

from __future__ import annotations

from typing import Any

from ...._autograd.rules import COMPOSITES
from ...._core.dispatch import apply
from ...._core.sizes import always_equal, same_shape, stretched
from ...._core.tensor import Tensor
from ...._hosts.dtypes import float32
from ..site import Family, Shape, Site
from .shapes import common_shape, require

family = Family()


def _product(site: Site) -> Shape:
    a, b = site.shape(0), site.shape(1)
    require(a[-1] == b[-2:][0])
    shape = [*common_shape([a[:-2], b[:-2]]), *a[-2:-1], *b[1:][-1:]]
    return common_shape([shape, site.shape(2)])


@family.writes("matmul", shape=_product)
def _matmul(site: Site) -> str:
    a, b, bias = (site.input(index, site.dtype) for index in range(3))
    alpha, weight = site.attr("alpha", 1), site.writer.transposes.get(b)
    is_unscaled = always_equal(alpha, 1)
    plain = is_unscaled and site.dtype is float32 and len(site.shape()) == 2
    if weight and plain and (not bias or same_shape(site.shape(2), site.shape(1)[1:])):
        return site.node("Gemm", a, weight, bias, transB=1)
    product = site.node("MatMul", a, b)
    if not is_unscaled:
        product = site.node("Mul", product, site.writer.number(alpha, site.dtype))
    result = site.node("Add", product, bias) if bias else product
    if weight and is_unscaled:
        site.writer.projections[result] = a, weight, bias
    return result


@family.decomposes("matmul", "conv", "conv_transpose")
def _unfused(
    name: str, a: Any, b: Any, bias: Any = None, residual: Any = None, **attrs: Any
) -> Any:
    if residual is None or attrs.get("activation"):
        return COMPOSITES[name](name, a, b, bias, residual, **attrs)
    return apply(name, a, b, bias, **attrs) + residual


def _summed(site: Site) -> Shape:
    given, arrow, wanted = (
        site.fixed("equation").replace(" ", "").replace("...", ".").partition("->")
    )
    sizes: dict[str, Any] = {}
    batches = []
    for labels, shape in zip(given.split(","), site.shapes(), strict=True):
        before, _, after = labels.partition(".")
        end = len(shape) - len(after)
        batches.append(shape[len(before) : end])
        for label, size in zip(before + after, (*shape[: len(before)], *shape[end:]), strict=True):
            sizes[label] = stretched(sizes.get(label, 1), size)
    if not arrow:
        wanted = "." + "".join(sorted(label for label in sizes if given.count(label) == 1))
    batch = common_shape(batches)
    return [size for label in wanted for size in (batch if label == "." else [sizes[label]])]


@family.writes("einsum", shape=_summed)
def _einsum(site: Site) -> str:
    return site.node("Einsum", *site.inputs(site.dtype), equation=site.fixed("equation"))


@family.decomposes("sparse_matmul")
def _sparse_matmul(
    name: str, matrix: Tensor, values: Tensor, dense: Tensor, transposed: bool = False
) -> Tensor:
    """Each entry scales one row of `dense` and adds it to one row of the result."""
    engine, rest = dense._engine, dense.shape[1:]
    # The engine keeps the matrix's shape to itself, but shows the height in a product.
    product = engine.run(name, matrix._handle, values._handle, dense._handle, transposed=transposed)
    height = engine.describe(product[0])[1][0]

    def indices(count: int, columns: bool) -> Tensor:
        numbers = apply("arange", on=engine, start=0, stop=count, step=1, dtype="int64")
        return apply("sparse_spread", matrix, numbers, columns=columns)

    rows = apply("gather", dense, indices(int(dense.shape[0]), not transposed), axis=0)
    terms = rows * apply("reshape", values, shape=[values.size, *[1] * len(rest)])
    blank = apply("full", on=engine, shape=[height, *rest], value=0, dtype=terms.dtype)
    return apply("index_add", blank, indices(height, transposed), terms, axis=0)
