"""PyTorch's functions, written on tenvoy's own tensors and dtypes.

Each file here turns PyTorch's arguments and conventions into calls of the array functions. None
of them sees a facade: `_translation.py` takes those off the arguments and puts them on the results.
`FUNCTIONS` become `torch.name`, and `METHODS` become `Tensor.name`.
"""

from collections.abc import Callable
from typing import Any

from . import creation, decompositions, draws, indexing, pointwise, products, reductions, shapes

Table = dict[str, Callable[..., Any]]

_FAMILIES = creation, decompositions, draws, indexing, pointwise, products, reductions, shapes
_BOTH: Table = {name: f for family in _FAMILIES for name, f in family.BOTH.items()}
FUNCTIONS: Table = _BOTH | {n: f for family in _FAMILIES for n, f in family.FUNCTIONS.items()}
METHODS: Table = _BOTH | {n: f for family in _FAMILIES for n, f in family.METHODS.items()}

# The methods that also have a form that ends in "_" and writes over its tensor.
_ONLY_NEW = """allclose angle conj equal isclose isfinite isinf isnan log_softmax logaddexp maximum
    minimum signbit softmax""".split()
IN_PLACE = (
    *(name for name in pointwise.BOTH if name not in _ONLY_NEW),
    *"""addmm addmv baddbmm cumprod cumsum index_add index_copy index_fill index_put masked_fill
    masked_scatter scatter scatter_add scatter_reduce tril triu""".split(),
)
