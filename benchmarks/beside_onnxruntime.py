"""Times ONNX files on each host beside onnxruntime, or beside onnxruntime-web in WebAssembly."""

from pathlib import Path

import numpy as np

from harness import Row, in_node, median_time, on_host, print_ratios
from support import CACHE


def model_file(label):
    """Where a case's model is kept."""
    (CACHE / "models").mkdir(parents=True, exist_ok=True)
    return CACHE / "models" / f"{label.replace(' ', '_')}.onnx"


def is_close(ours, theirs):
    return np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max()


def time_cases(runtime, cases, threads):
    """Each case's seconds and last output."""
    results = []
    for _, path, feeds in cases:
        if runtime == "tenvoy":
            import tenvoy as tv

            model = tv.load(path, threads=threads)
            run, last = (lambda: model.predict(feeds)), model.outputs[-1].name  # noqa: B023
        else:
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = threads, 4
            session = onnxruntime.InferenceSession(path, options)
            run, last = (lambda: session.run(None, feeds)), -1  # noqa: B023
        results.append((median_time(run, budget=0.1), run()[last]))
    return results


def compare(cases, hosts, agree=is_close):
    """`cases` are `(label, path, feeds)`; `agree(ours, theirs)` checks the last outputs."""

    def table(title, host, threads, peer, seconds):
        ours = on_host(host, time_cases, "tenvoy", cases, threads, threads=threads)
        rows = []
        for case, (our, output), their, wanted in zip(cases, ours, seconds, expected, strict=True):
            assert agree(output.astype(np.float64), wanted), f"{case[0]} differs on {host}"
            rows.append(Row(case[0], our, {peer: their}))
        print_ratios(title, rows)

    for threads in [1, 2] if "native" in hosts else [1]:
        peer = on_host("native", time_cases, "onnxruntime", cases, threads, threads=threads)
        seconds, expected = zip(*peer, strict=True)
        if "native" in hosts:
            table(f"native, threads: {threads}", "native", threads, "onnxruntime", seconds)
    if wasm_hosts := [host for host in hosts if host != "native"]:
        jobs = [{"path": path, "feeds": feeds} for _, path, feeds in cases]
        seconds = in_node(Path(__file__).with_suffix(".mjs"), jobs)
        for host in wasm_hosts:
            table(host, host, 1, "onnxruntime-web", seconds)
