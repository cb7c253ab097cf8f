"""Sparse ops against SciPy's CSR arrays.

The matrices are square, with 10 entries a row on average: uniform, banded, or with rows and columns
drawn from a power law. Values are float64. Each result is checked against SciPy's, and the median
time is reported. SciPy always runs natively on its one thread; so does tenvoy, unless `--threads`
gives it more natively. Pyodide has no SciPy here, so its figures are compared with a separate run.

Operands are built beforehand, so each side has its compressed form; "construct" times that step,
from unsorted entries with repeats up to a first product with a vector. "transpose" sorts the
entries on both sides. SciPy's sparse product leaves rows unsorted, while tenvoy's is sorted.

By default the sizes are 10^4 to 10^6 entries, and 10^7 for the native uniform case. `--sizes`
runs the given powers of ten for every case.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenvoy as tv
import tenvoy.sparse
from harness import Row, arguments, median_times, on_host, print_ratios

KINDS = ("uniform", "banded", "power-law")
Cases = dict[str, Callable[[], Any]]


def entries(kind: str, nnz: int, seed: int) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    rng, n = np.random.default_rng(seed), nnz // 10
    indices = rng.integers(n, size=(2, nnz), dtype=np.int32)
    if kind == "banded":
        indices[1] = (indices[0] + indices[1] % 33 - 16).clip(0, n - 1)
    if kind == "power-law":
        # Degrees have a tail of exponent 3, and the hubs are scattered.
        for axis in range(2):
            ranks = (n * rng.random(nnz) ** 2).astype(np.int32)
            indices[axis] = rng.permutation(n).astype(np.int32)[ranks]
    return indices, rng.random(nnz) + 0.5


def shared_cases(a: Any, b: Any, vector: Any, matrix: Any, build: Callable[[], Any]) -> Cases:
    n = a.shape[0]
    rows = a[: min(n, 20_000)]
    return {
        "construct": lambda: build() @ vector,
        "s @ vector": lambda: a @ vector,
        "vector @ s": lambda: vector @ a,
        "s @ dense 16": lambda: a @ matrix,
        "dense 16 @ s": lambda: matrix.T @ a,
        "s[:20000] @ s": lambda: rows @ b,
        "s + s": lambda: a + b,
        "s * s": lambda: a * b,
        "s * row": lambda: a * vector,
        "s * 2": lambda: a * 2.0,
        "sum rows": lambda: a.sum(axis=1),
        "sum columns": lambda: a.sum(axis=0),
        "max rows": lambda: a.max(axis=1),
        "slice rows": lambda: a[n // 4 : n // 2],
        "slice columns": lambda: a[:, n // 4 : n // 2],
    }


def tenvoy_cases(first: Any, second: Any, matrix: NDArray[np.float64]) -> Cases:
    shape = (len(matrix),) * 2
    indices, values = tv.asarray(first[0].T), tv.asarray(first[1])
    a, b = tv.sparse.coo(indices, values, shape), tv.sparse.coo(second[0].T, second[1], shape)
    dense = tv.asarray(matrix[:, 0].copy()), tv.asarray(matrix)
    return shared_cases(a, b, *dense, lambda: tv.sparse.coo(indices, values, shape)) | {
        "transpose": lambda: sorted_now(a.T),
        "concat": lambda: tv.sparse.concat([a, b]),
    }


def sorted_now(x: Any) -> Any:
    """A transpose sorts its entries when they are first read."""
    x.values  # noqa: B018
    return x


def scipy_cases(first: Any, second: Any, matrix: NDArray[np.float64]) -> Cases:
    import scipy.sparse as sp

    def build(parts: Any = first) -> Any:
        return sp.coo_array((parts[1], tuple(parts[0])), (len(matrix),) * 2).tocsr()

    a, b = build(), build(second)
    return shared_cases(a, b, matrix[:, 0].copy(), matrix, build) | {
        "transpose": lambda: a.T.tocsr(),
        "concat": lambda: sp.vstack([a, b], format="csr"),
    }


def digest(result: Any) -> NDArray[np.float64]:
    """Random projections, which depend on every value and its position."""
    rng = np.random.default_rng(0)
    if len(result.shape) == 1:
        result = result.toarray() if hasattr(result, "toarray") else np.asarray(result)
    weights = rng.random(result.shape[-1])
    # NumPy's own products would leave BLAS threads spinning through the timing that follows.
    plain = isinstance(result, np.ndarray)
    projected = np.einsum("...i,i", result, weights) if plain else np.asarray(result @ weights)
    if projected.ndim:
        projected = np.einsum("i,ij", projected, rng.random((len(projected), 2)))
    return np.asarray(projected)


def measure(problems: list[tuple[str, int]], pattern: str, sides: list[str]) -> dict[str, Any]:
    """For each case, each side's seconds and the digest of its result."""
    figures = {}
    for kind, power in problems:
        matrix = np.random.default_rng(2).random((10 ** (power - 1), 16))
        data = entries(kind, 10**power, 0), entries(kind, 10**power, 1), matrix
        cases = {side: (tenvoy_cases if side == "tenvoy" else scipy_cases)(*data) for side in sides}
        for name in cases[sides[0]]:
            label = f"{name}, {kind} 1e{power}"
            if re.search(pattern, label):
                runs = {side: cases[side][name] for side in sides}
                digests = {side: digest(run()) for side, run in runs.items()}
                seconds = median_times(runs, budget=0.02, samples=5 if power < 7 else 3)
                figures[label] = {side: (seconds[side], digests[side]) for side in sides}
    return figures


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, help="powers of ten of the entry count")
    parser.add_argument("--threads", type=int, default=1, help="natively; the peer uses one")
    args = parser.parse_args()
    for host in args.hosts:
        problems = [(kind, power) for power in args.sizes or (4, 5, 6) for kind in KINDS]
        problems += [("uniform", 7)] if host == "native" and not args.sizes else []
        threads = args.threads if host == "native" else 1
        sides = ["tenvoy"] if host == "pyodide" else ["tenvoy", "SciPy"]
        figures = on_host(host, measure, problems, args.filter, sides, threads=threads)
        if host == "pyodide":
            for label, theirs in on_host(
                "native", measure, problems, args.filter, ["SciPy"]
            ).items():
                figures[label] |= theirs
        rows = []
        for label, figure in figures.items():
            (ours, our_digest), (theirs, their_digest) = figure["tenvoy"], figure["SciPy"]
            np.testing.assert_allclose(our_digest, their_digest, rtol=1e-10, err_msg=label)
            rows.append(Row(label, ours, {"SciPy": theirs}))
        print_ratios(f"Sparse, {host}, {threads} thread(s)", rows)


if __name__ == "__main__":
    main()
