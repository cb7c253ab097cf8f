"""Fixed costs on each host: a tiny op, start-up, a fresh model, and how late a deadline is met.

A tiny op is `a + b` on 8 floats, beside NumPy in the same interpreter. Start-up is `import tenvoy`
plus a first op in a new process that has imported NumPy, with the caches warm. A fresh model is
`load` plus one prediction of the example digit classifier. Lateness is the worst of three calls,
each for a loop that never ends, one huge product and one long Fourier transform, from the deadline
to the exception. Growth is the time to load a chain of 100,000 nodes, ten times a large model's,
over that of 10,000.
"""

import functools
import gzip
import re
import time

import numpy as np

from harness import arguments, duration, median_time, median_times, on_host, print_table
from support import ROOT
from support.onnx_text import parsed
from support.unruly_models import unruly


def start_up():
    start = time.perf_counter()
    import tenvoy as tv

    x = tv.asarray([1.0])
    assert (x + x).tolist() == [2.0]
    return duration(time.perf_counter() - start)


def tiny_op():
    import tenvoy as tv

    a = np.arange(8, dtype=np.float32)
    x = tv.asarray(a)
    np.testing.assert_array_equal(x + x, a + a)
    ours, numpy = median_times({"tenvoy": lambda: x + x, "numpy": lambda: a + a}, 0.15).values()
    return f"{duration(ours)} ({ours / numpy:.1f}x NumPy's time)"


def fresh_model():
    import tenvoy as tv

    model, image = (ROOT / "examples" / "digits.onnx").read_bytes(), np.ones((1, 64), np.float32)
    tv.load(model)
    return duration(median_time(lambda: tv.load(model).predict([image]), 0.1))


def lateness():
    import tenvoy as tv

    late = []
    for name, n in [("count", 2**62), ("product", 8000), ("spectrum", 1 << 25)] * 3:
        model = tv.load(unruly(name), timeout=0.1)
        start = time.perf_counter()
        try:
            model.predict([np.array(n, np.int64)])
        except tv.DeadlineError:
            late.append(time.perf_counter() - start - 0.1)
    assert len(late) == 9
    return duration(max(late))


def growth():
    import tenvoy as tv

    def chain(nodes):
        ops = (["MatMul", "Add", "Tanh", "Mul"] * nodes)[:nodes]
        lines = [f"x{n + 1} = {op} (x{n}{', x0' * (op != 'Tanh')})" for n, op in enumerate(ops)]
        return parsed(f"chain (float[8, 8] x0) => (float[8, 8] x{nodes}) {{ {' '.join(lines)} }}")

    loads = {nodes: functools.partial(tv.load, chain(nodes)) for nodes in (10_000, 100_000)}
    small, large = median_times(loads, 0.1).values()
    return f"{duration(large)} ({large / small:.1f}x)"


def measure(names):
    return [globals()[name]() for name in names]


if __name__ == "__main__":
    args = arguments(__doc__).parse_args()
    cases = ["start_up", "tiny_op", "fresh_model", "lateness", "growth"]
    cases = [name for name in cases if re.search(args.filter, name)]
    rows = []
    for host in args.hosts:
        on_host(host, start_up)
        rows.append([host, *on_host(host, measure, cases)])
    print_table("Fixed costs", ["host", *(name.replace("_", " ") for name in cases)], rows)
    modules = sorted((ROOT / "python" / "tenvoy" / "_hosts").glob("*.wasm"))
    sizes = [[path.name, f"{len(gzip.compress(path.read_bytes())) / 1e6:.2f}"] for path in modules]
    print_table("Modules", ["module", "MB gzipped"], sizes)
