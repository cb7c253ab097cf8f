"""Matrix decompositions against the NumPy of the same interpreter, on equal threads.

Matrices are float64, of 100 to 1,000 rows, and batches of 2,000 with 3 or 8. `lstsq` has twice as
many rows as columns. Each result is checked against NumPy's, through what the signs and order of
its vectors do not change, and the median time is reported.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

import tenvoy as tv
from harness import Row, arguments, median_times, on_host, print_ratios

SHAPES = {"100": (100, 100), "300": (300, 300), "1000": (1000, 1000)}
SHAPES_OF_BATCHES = {"2000x3": (2000, 3, 3), "2000x8": (2000, 8, 8)}


def operands(shape: tuple[int, ...]) -> dict[str, list[Any]]:
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal(shape), rng.standard_normal((*shape[:-1], 4))
    definite = a @ a.mT + np.eye(shape[-1])
    found = {name: [a] for name in ("slogdet", "inv", "qr", "svdvals", "svd", "eig")}
    found |= {"solve": [a, b], "cholesky": [definite], "eigvalsh": [definite], "eigh": [definite]}
    if len(shape) == 2:
        found["lstsq"] = [np.vstack([a, rng.standard_normal(shape)]), np.vstack([b, b])]
    return found


def digest(result: Any) -> list[float]:
    parts = result if isinstance(result, tuple) else [result]
    return [float(np.sum(np.abs(np.asarray(part)))) for part in parts]


def measure(pattern: str) -> list[tuple[str, float, float]]:
    figures = []
    for size, shape in (SHAPES | SHAPES_OF_BATCHES).items():
        for name, arrays in operands(shape).items():
            if re.search(pattern, label := f"{name} {size}"):
                results: dict[str, Any] = {}

                def run(side: str, function: Any, inputs: Any, results: Any = results) -> Any:
                    return lambda: results.update({side: function(*inputs)})

                runs: dict[str, Callable[[], object]] = {
                    "tenvoy": run("tenvoy", getattr(tv.linalg, name), [*map(tv.asarray, arrays)]),
                    "NumPy": run("NumPy", getattr(np.linalg, name), arrays),
                }
                if size != "1000":
                    # V8 optimises WebAssembly only once it has run a while, on both sides.
                    median_times(runs, 0.1)
                seconds = median_times(runs, 0.05, samples=1 if size == "1000" else 3)
                ours, theirs = digest(results["tenvoy"]), digest(results["NumPy"])
                np.testing.assert_allclose(ours, theirs, rtol=1e-6, err_msg=label)
                figures.append((label, seconds["tenvoy"], seconds["NumPy"]))
    return figures


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--threads", type=int, default=1, help="for both sides, natively")
    args = parser.parse_args()
    for host in args.hosts:
        threads = args.threads if host == "native" else 1
        figures = on_host(host, measure, args.filter, threads=threads)
        rows = [Row(label, ours, {"NumPy": theirs}) for label, ours, theirs in figures]
        print_ratios(f"Decompositions, {host}, {threads} thread(s)", rows)


if __name__ == "__main__":
    main()
