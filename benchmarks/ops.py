"""Times every op family against NumPy, on each host.

Each case of op_cases.py runs at about 10, 10^4 and 10^7 elements, contiguous and strided. Both
libraries run in one process on the same values, and allocate their results. Each has one thread,
unless `--threads` gives tenvoy more natively. The NumPy beside wasmtime is the native one.
After a checked call, a time is the median of three or more, or the first of them alone where that
took over 40 ms. The tables give NumPy's time over tenvoy's; their means leave matmul out.

Products and convolutions are also timed against tfjs-wasm in Node, on one thread with channels
last, and a tiny a + b against the PyTorch of the interpreter in TENVOY_TORCH_PYTHON.
"""

import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from harness import (
    Row,
    arguments,
    duration,
    in_node,
    median_time,
    median_times,
    on_host,
    print_ratios,
    print_table,
)
from op_cases import CASES, LAYOUTS, SHAPES, Arrays, Case, Operands

SLOW = 0.04
Times = tuple[float, float]

# The op, the shapes of its input and weights as tfjs has them, and the stride.
PRODUCTS = {
    "matmul 512x512x512": ("matmul", (512, 512), (512, 512), 1),
    "matmul 128x384x1536": ("matmul", (128, 384), (384, 1536), 1),
    "conv 3x3, 64 channels": ("conv", (1, 58, 58, 64), (3, 3, 64, 64), 1),
    "conv 7x7 on an image": ("conv", (1, 229, 229, 3), (7, 7, 3, 64), 2),
    "conv 1x1, 256 channels": ("conv", (1, 28, 28, 256), (1, 1, 256, 256), 1),
    "conv 3x3, depthwise": ("depthwise", (1, 58, 58, 144), (3, 3, 144, 1), 1),
}

TORCH_ADD = """
import timeit, torch
a, b = torch.ones(10), torch.ones(10)
print(sorted(timeit.repeat(lambda: a + b, number=5000, repeat=21))[10] / 5000)
"""


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = run()
    return result, time.perf_counter() - start


def check(name: str, actual: Any, expected: Any) -> None:
    """Compares up to about 10^4 evenly spread elements."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, name
    picks = np.arange(0, expected.size, expected.size // 10_000 | 1)
    actual, expected = actual.flat[picks], expected.flat[picks] + 0.0
    assert abs(actual - expected).max(initial=0) <= 1e-3 * abs(expected).max(initial=0), name


def time_case(case: Case, ours: Operands, theirs: Operands) -> Times:
    import tenvoy as tv

    runs: dict[str, Callable[[], object]] = {
        "tenvoy": partial(case.run, tv, ours),
        "numpy": partial(case.numpy or case.run, np, theirs),
    }
    (actual, first), (expected, second) = map(timed, runs.values())
    if case.exact:
        check(case.name, actual, expected)
    else:
        assert abs(float(tv.mean(actual))) < 5 / np.sqrt(expected.size), case.name
    del actual, expected
    if min(first, second) < 0.001:
        times = median_times(runs, budget=0.004)
        return times["tenvoy"], times["numpy"]
    return settled_time(runs["tenvoy"]), settled_time(runs["numpy"])


def settled_time(run: Callable[[], object]) -> float:
    first = timed(run)[1]
    return first if first > SLOW else statistics.median([first, timed(run)[1], timed(run)[1]])


def time_cases(pattern: str, sizes: list[str]) -> dict[tuple[str, str, str], Times]:
    import tenvoy as tv

    times = {}
    for size in sizes:
        for layout in LAYOUTS:
            arrays = Arrays(size, layout)
            ours, theirs = Operands(tv, arrays), Operands(np, arrays)
            for case in CASES:
                if re.search(pattern, f"{case.name} {layout}"):
                    times[case.name, size, layout] = time_case(case, ours, theirs)
    return times


def print_cases(host: str, times: dict[tuple[str, str, str], Times]) -> None:
    columns = list(dict.fromkeys(key[1:] for key in times))
    names = list(dict.fromkeys(key[0] for key in times))

    def cell(pair: Times | None) -> str:
        return f"{pair[1] / pair[0]:.2f}x ({duration(pair[0])})" if pair else ""

    def summary(combine: Callable[[list[float]], float], *wanted: str) -> str:
        chosen = (
            pair
            for key, pair in times.items()
            if set(wanted) <= set(key[1:]) and key[0] != "matmul"
        )
        ratios = [theirs / ours for ours, theirs in chosen]
        return f"{combine(ratios):.2f}x" if ratios else ""

    rows = [[name, *(cell(times.get((name, *column))) for column in columns)] for name in names]
    rows.append(["geometric mean", *(summary(statistics.geometric_mean, *c) for c in columns)])
    rows.append(["least", *(summary(min, *column) for column in columns)])
    print_table(f"Against NumPy, {host}", ["case", *map(" ".join, columns)], rows)
    if large := summary(statistics.geometric_mean, "1e7"):
        print(f"\nOn large inputs: {large} in geometric mean, {summary(min, '1e7')} at least.")


def time_tiny_add() -> dict[str, float]:
    import tenvoy as tv

    x, y = np.ones((2, 10), np.float32)
    a, b = tv.asarray(x), tv.asarray(y)
    check("a + b", a + b, x + y)
    return median_times({"tenvoy": lambda: a + b, "numpy": lambda: x + y}, budget=0.1)


def print_tiny_add(hosts: list[str]) -> None:
    rows = []
    for host in hosts:
        times = on_host(host, time_tiny_add)
        if host == "native" and (python := os.environ.get("TENVOY_TORCH_PYTHON")):
            times["pytorch"] = float(subprocess.check_output([python, "-c", TORCH_ADD]))
        ours = times.pop("tenvoy")
        rows += [
            [host, peer, duration(ours), duration(t), f"{ours / t:.2f}x"]
            for peer, t in times.items()
        ]
    print_table("A tiny a + b", ["host", "peer", "tenvoy", "the peer", "tenvoy's cost"], rows)


def time_products(cases: list[dict[str, Any]], outputs: list[Any]) -> list[float]:
    import tenvoy as tv
    from tenvoy.nn.functional import conv

    times = []
    for case, expected in zip(cases, outputs, strict=True):
        x, w = tv.asarray(case["x"]), tv.asarray(case["w"])
        run: Callable[[], Any] = partial(tv.matmul, x, w)
        if case["op"] != "matmul":
            depthwise = case["op"] == "depthwise"
            x, expected = tv.permute_dims(x, (0, 3, 1, 2)), expected.transpose(0, 3, 1, 2)
            w = tv.copy(tv.permute_dims(w, (2, 3, 0, 1) if depthwise else (3, 2, 0, 1)))
            run = partial(conv, x, w, stride=case["stride"], groups=x.shape[1] if depthwise else 1)
        check(case["op"], run(), expected)
        times.append(median_time(run))
    return times


def print_products(hosts: list[str], names: list[str]) -> None:
    rng, cases = np.random.default_rng(0), []
    for name in names:
        op, *shapes, stride = PRODUCTS[name]
        x, w = (rng.standard_normal(shape, np.float32) for shape in shapes)
        cases.append({"op": op, "x": x, "w": w, "stride": stride})
    peer = in_node(Path(__file__).with_name("ops_tfjs.mjs"), cases)
    for host in hosts:
        times = on_host(host, time_products, cases, [result["output"] for result in peer])
        rows = zip(names, times, ({"tfjs-wasm": result["seconds"]} for result in peer), strict=True)
        print_ratios(f"Against tfjs-wasm, {host}, 1 thread", [Row(*row) for row in rows])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--threads", type=int, default=1, help="natively; the peer uses one")
    args = parser.parse_args()
    for host in args.hosts:
        threads = args.threads if host == "native" else 1
        if times := on_host(host, time_cases, args.filter, args.sizes, threads=threads):
            print_cases(host, times)
    if re.search(args.filter, "tiny"):
        print_tiny_add(args.hosts)
    if names := [name for name in PRODUCTS if re.search(args.filter, f"tfjs {name}")]:
        print_products(args.hosts, names)


if __name__ == "__main__":
    main()
