"""Times every public function beside its fastest peer, on each host.

The cases are in function_cases/. Each runs on about 100 and about 300,000 elements; a time is the
median of three or more samples, after a call whose result is checked against every peer's. A public
name with neither a case nor a stated reason is an error.

Every library gets one thread, or natively `--threads`, of which NumPy's and SciPy's own loops use
only one. They run in processes apart,
so that no idle threads spin in another's time. SciPy, onnxruntime, and PyTorch and safetensors (in
the interpreter that TENVOY_TORCH_PYTHON names) run natively. Pyodide has none of those, so there
they stand in only where NumPy has no such function. tfjs's kernels run in Node on one thread; one
that takes over 0.1 s there is timed once. Commands are called in a running interpreter.

The filter matches "family: case". The tables give the peer's time over tenvoy's.
"""

import os
import pickle
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from harness import arguments, duration, in_node, median_time, on_host, print_table

# The harness comes first: it puts the tests' listings on the path.
from function_cases import FAMILIES, kernels  # isort: skip
from function_cases.operands import SIZES
from function_cases.table import prepare

BUDGET = 0.0015
KERNELS = "kernels"


Sizes = tuple[str, ...]
# The shape and some elements of each output.
Digest = list[tuple[tuple[int, ...], Any]]
# By family, case and size, and then by library: the seconds and the result.
Timings = dict[tuple[str, str, str], dict[str, tuple[float, Digest]]]


def digest(result: Any) -> Digest:
    if isinstance(result, tuple | list):
        return [part for item in result[:20] for part in digest(item)]
    array = np.asarray(result.detach() if hasattr(result, "detach") else result)
    return [(array.shape, array.flat[:: array.size // 500 | 1] + 0.0)]


def time_functions(libraries: Sequence[str], pattern: str, sizes: Sizes) -> Timings:
    timings: Timings = {}
    for family in FAMILIES:
        for case in family.cases:
            for size in sizes if re.search(pattern, f"{family.name}: {case.label}") else ():
                for library in filter(case.code.__contains__, libraries):
                    run, result = prepare(family, case, library, size)
                    timing = timings.setdefault((family.name, case.label, size), {})
                    outputs = digest(result)
                    del result
                    timing[library] = median_time(run, BUDGET), outputs
    return timings


def chosen_kernels(pattern: str, sizes: Sizes) -> dict[tuple[str, str, str], Any]:
    return {
        (KERNELS, name, size): (name, *case)
        for size in sizes
        for name, case in kernels.cases(size).items()
        if re.search(pattern, f"{KERNELS}: {name}")
    }


def time_kernels(pattern: str, sizes: Sizes) -> Timings:
    import tenvoy as tv

    timings: Timings = {}
    for key, (name, arrays, attrs) in chosen_kernels(pattern, sizes).items():
        if isinstance(arrays, list):
            inputs: Any = list(map(tv.asarray, arrays))
        else:
            inputs = {label: tv.asarray(array) for label, array in arrays.items()}
        run = partial(tv.kernels.run, name, inputs, attrs)
        outputs = digest(run())
        timings[key] = {"tenvoy": (median_time(run, BUDGET), outputs)}
    return timings


@cache
def time_tfjs(pattern: str, sizes: Sizes) -> Timings:
    # FromPixels needs a browser.
    cases = {
        key: case for key, case in chosen_kernels(pattern, sizes).items() if key[1] != "FromPixels"
    }
    request = {"cases": {" ".join(key): case for key, case in cases.items()}, "budget": BUDGET}
    results = in_node(Path(__file__).with_name("functions_tfjs.mjs"), request) if cases else {}
    return {
        tuple(label.split()): {"tfjs": (result["seconds"], digest(result["outputs"]))}
        for label, result in results.items()
    }


def time_natively(libraries: Sequence[str], pattern: str, sizes: Sizes, threads: int) -> Timings:
    return on_host("native", time_functions, libraries, pattern, sizes, threads=threads)


@cache
def time_native_peers(threads: int, pattern: str, sizes: Sizes) -> list[Timings]:
    command = [os.environ.get("TENVOY_TORCH_PYTHON", sys.executable), __file__, "--as-peer"]
    request = pickle.dumps((["torch", "safetensors"], pattern, sizes, threads))
    return [
        time_natively(["scipy", "onnxruntime"], pattern, sizes, threads),
        pickle.loads(subprocess.check_output(command, input=request)),
    ]


def time_host(host: str, pattern: str, sizes: Sizes, threads: int) -> Timings:
    timed = partial(on_host, host, threads=threads)
    timings = timed(time_functions, ["tenvoy"], pattern, sizes)
    timings |= timed(time_kernels, pattern, sizes)
    numpy = timed(time_functions, ["numpy"], pattern, sizes)
    others = [time_tfjs(pattern, sizes), *time_native_peers(threads, pattern, sizes)]
    for key, own in timings.items():
        own |= numpy.get(key, {})
        if host != "pyodide" or key not in numpy:
            for theirs in others:
                own |= theirs.get(key, {})
    return timings


def disagreements(timings: Timings) -> list[str]:
    tolerances = {(f.name, case.label): case.tolerance for f in FAMILIES for case in f.cases}

    def close(ours: Any, theirs: Any, tolerance: float) -> bool:
        limit = tolerance * abs(theirs[1]).max(initial=0)
        return ours[0] == theirs[0] and bool((abs(ours[1] - theirs[1]) <= limit).all())

    wrong = []
    for key, libraries in timings.items():
        ours, tolerance = libraries["tenvoy"][1], tolerances.get(key[:2], 1e-3)
        for library, (_, theirs) in libraries.items():
            pairs = zip(ours, theirs, strict=False)
            if len(ours) != len(theirs) or not all(close(*pair, tolerance) for pair in pairs):
                wrong.append(f"{' '.join(key)} differs from {library}")
    return wrong


def report(host: str, timings: Timings, below: float) -> None:
    ratios: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    listed, alone = [], []
    for (family, label, size), libraries in timings.items():
        seconds = {library: timing[0] for library, timing in libraries.items()}
        ours, name = seconds.pop("tenvoy"), f"{family}: `{label}`"
        if not seconds:
            alone.append([name, size, duration(ours)])
            continue
        peer = min(seconds, key=seconds.__getitem__)
        ratio = seconds[peer] / ours
        ratios[family][size].append(ratio)
        if ratio < below:
            times = [duration(ours), f"{peer} {duration(seconds[peer])}", f"{ratio:.2f}x"]
            listed.append((size, ratio, [name, size, *times]))

    def summary(values: list[float]) -> str:
        slower = sum(ratio < 1 for ratio in values)
        return f"{statistics.geometric_mean(values):.2f}x ({slower} of {len(values)} under 1x)"

    header = ["case", "size", "tenvoy", "fastest peer", "ratio"]
    print_table(f"Under {below:g}x, {host}", header, [row for *_, row in sorted(listed)])
    if alone:
        print_table(f"With no peer, {host}", header[:3], alone)
    sizes = list(dict.fromkeys(key[2] for key in timings))
    ratios["all"] = {size: [r for f in ratios.values() for r in f[size]] for size in sizes}
    rows = [[name, *(summary(by_size[size]) for size in sizes)] for name, by_size in ratios.items()]
    print_table(f"Geometric means, {host}", ["family", *sizes], rows if len(rows) > 1 else [])


def uncovered() -> list[str]:
    import tenvoy as tv

    missing = [name for family in FAMILIES for name in family.uncovered()]
    return missing + sorted(set(tv.kernels.names()) - kernels.cases("small").keys())


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--below", type=float, default=1, help="list the ratios under this")
    parser.add_argument("--threads", type=int, default=1, help="for every library, natively")
    args = parser.parse_args()
    faults = [f"{name} has neither a case nor a reason" for name in uncovered()]
    for host in args.hosts:
        timings = time_host(
            host, args.filter, tuple(args.sizes), args.threads if host == "native" else 1
        )
        faults += [f"{host}: {fault}" for fault in disagreements(timings)]
        report(host, timings, args.below)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    if sys.argv[1:] == ["--as-peer"]:
        pickle.dump(time_natively(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    else:
        main()
