"""The sparse functions that ../sparse.py leaves out, beside SciPy's CSR arrays.

The matrix has as many entries as the other operands have elements, 1% of its places when large.
"""

from typing import Any

import numpy as np

from .table import SAME, Case, Family


def scattered(xp: Any, values: Any, rows: int) -> Any:
    size = 10 * rows
    places = np.random.default_rng(0).integers(0, size, (values.size, 2), np.int32)
    if xp.__name__ == "tenvoy":
        return xp.sparse.coo(places, values.ravel() / 8, (size, size))
    return xp.sparse.coo_array((values.ravel() / 8, places.T), (size, size)).tocsr()


def projected(xp: Any, result: Any) -> Any:
    """A few numbers that depend on every entry and its place."""
    if len(result.shape) < 2:
        return result.todense() if hasattr(result, "todense") else result
    return result @ np.linspace(1, 2, result.shape[1], dtype=np.float32)


def _case(code: str, scipy: str = SAME, setup: str = "") -> Case:
    def whole(timed: str) -> str:
        return f"s = scattered(p, rows); {setup}{timed} => projected(got)"

    return Case(whole(code), scipy=whole(code if scipy == SAME else scipy))


_KEEP_ZERO = "ceil expm1 floor log1p sign sin sinh sqrt tan tanh trunc"
_OTHER = "t = scattered(y[1:], rows); "
_DENSE = "d = np.where(np.asarray(x) > 2.9, np.asarray(x), 0); "

CASES = [
    *(_case(f"s.{name}()") for name in _KEEP_ZERO.split()),
    *(_case(f"s.{name}()", f"s.arc{name[1:]}()") for name in ("asin", "asinh", "atan", "atanh")),
    _case("s.abs()", "abs(s)"),
    _case("s.negative()", "-s"),
    _case("s.round()", "s.rint()"),
    _case("s.square()", "s.power(2)"),
    _case("s.relu()", "s.maximum(0)"),
    _case("s.clip(max=0.05)", "s.minimum(0.05)"),
    _case("s.map(xp.sin)", "s.sin()"),
    _case("s.astype(np.float64)"),
    _case("s.copy()"),
    _case("s.diagonal()"),
    *(_case(f"s.{name}(t)", SAME, _OTHER) for name in ("maximum", "minimum")),
    _case("xp.sparse.eye(p.size)", "xp.sparse.eye_array(p.size)"),
    _case("xp.sparse.diag(flat)", "xp.sparse.diags_array(flat)"),
    _case("s[:rows].toarray()"),
    _case("s.subtract(t)", "s - t", _OTHER),
    _case("s.divide(2.0)", "s / 2.0"),
    _case("s.mean(axis=1)"),
    _case("s.min(axis=0)"),
    _case("s.sum_square(axis=1)", "s.power(2).sum(axis=1)"),
    _case("s.mean_square(axis=1)", "s.power(2).mean(axis=1)"),
    _case("(s + s).log_sum()", "np.log((s + s).sum())"),
    _case("s.logsumexp(axis=1)", "np.log(s.expm1().sum(axis=1) + s.shape[1])"),
    _case("s.reshape((5 * rows, -1))"),
    _case("s.tile((2, 1))", "xp.sparse.vstack([s, s])"),
    _case("s[:1].broadcast_to((50, 10 * rows))", "xp.sparse.vstack([s[:1]] * 50)"),
    _case("s.drop_zeros()", "s.eliminate_zeros() or s"),
    _case(
        "s.with_values(s.values)",
        "xp.sparse.csr_array((s.data, s.indices, s.indptr), s.shape)",
    ),
    _case("s[:rows].todense()"),
    _case("xp.sparse.asarray(d)", "xp.sparse.csr_array(d)", _DENSE),
]

FAMILIES = [
    Family(
        "sparse",
        ["sparse", "sparse.SparseTensor"],
        CASES,
        {
            "timed by sparse.py": "SparseTensor add concat coo matmul max multiply sum transpose",
            "SciPy has none, and it is `map` with another function": "isinf isnan",
            "SciPy has none, and it runs the kernel of `sum`": "prod",
            "`matmul`, for SciPy": "matvec rmatvec",
            "needs two devices, or SciPy, which not every host has": "to_device to_scipy",
        },
        (scattered, projected),
    )
]
