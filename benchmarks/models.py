"""Whole models beside onnxruntime, OpenVINO, onnxruntime-web and rten.

Each runtime gets the same ONNX file with its dynamic shapes, the same inputs, equal threads and its
default options, but that OpenVINO is held to float32. A time is the median of at least three
calls after a first one, with inputs and outputs copied as each API does it; in WebAssembly, a batch
of 8 that takes over a second is timed once, after batch 1. A decoder's call is four
successive tokens after 32. The first output is checked against onnxruntime's: to 1e-4 of its
largest value (1e-3 for Piper, where onnxruntime is itself up to 1.5e-4 from a float64 run), or for
int8 to a cosine of 0.99. A peer that fails is left out, with a note.

The part "fp16" adds, for float models, tenvoy with `precision="preferred_fp16"` against the same
float32 peers, checked to 1% of the largest value and a cosine of 0.9999. Where the processor has
bfloat16 instructions, a further table is against OpenVINO in those, checked to a cosine of 0.99.

Load time is from the path to the first result at batch 1, on one thread, with the file cached.
Peak memory is the resident peak of the whole process that does this (Linux only). Both are the
median of three new processes.
"""

import json
import os
import re
import statistics
import tempfile
from pathlib import Path

from harness import Row, arguments, in_node, on_host, print_ratios, print_table
from model_runs import (
    BFLOAT16,
    ROUNDED,
    check,
    cold_start,
    has_bfloat16,
    load_cases,
    time_runtime,
    write_cases,
)
from rten_peer import build as build_rten
from support.models import model_path

LARGE = ("minilm", "minilm_int8", "resnet50", "mobilenetv2", "piper", "vit", "whisper_encoder")
LARGE += ("detr", "wav2vec2", "distilgpt2", "distilgpt2_4bit")
SMALL = ("mlp", "silero_vad", "forest")
PARTS = ("native", "web", "fp16", "extra", "load", "small")

# The least geometric mean and the least ratio of any model that each table aims at.
TARGETS = {
    "Pyodide": (2.1, 1.5),
    "wasmtime": (1.65, 1.3),
    "native, 1 thread": (1.35, 1.0),
    "native, 2 threads": (1.35, 1.0),
    "Pyodide, preferred_fp16": (2.7, 1.5),
    "wasmtime, preferred_fp16": (2.3, 1.3),
    "native, 1 thread, preferred_fp16": (1.6, 1.0),
    "native, 2 threads, preferred_fp16": (1.6, 1.0),
    "load and first result": (2.0, 1.3),
    "small models": (2.0, 1.3),
    "peak memory": (1.3, 1.0),
}


def time_ort_web(model, cases_file, threads, most):
    cases = load_cases(cases_file)[:most]
    job = {"path": str(model_path(model)), "threads": threads, "cases": [c.steps for c in cases]}
    results = in_node(Path(__file__).with_name("models_ort_web.mjs"), job)
    for case, result in zip(cases, results, strict=True):
        check(model, result["output"], case.expected)
    return [result["seconds"] for result in results]


def median_start(runtime, model, path):
    samples = [on_host("native", cold_start, runtime, model, path) for _ in range(3)]
    return [statistics.median(figures) for figures in zip(*samples, strict=True)]


def measure(model, args, cases_file, add):
    """Calls `add(table, case labels, tenvoy's figures, the peers')` for each table of a model."""
    path = str(model_path(model))
    labels = write_cases(model, args.batches if model in LARGE else [1], cases_file)

    def timed(runtime, host="native", threads=1, most=None):
        job = (runtime, model, path, cases_file, threads, most)
        return on_host(host, time_runtime, *job, threads=threads)

    rounds = "fp16" in args.parts and model in LARGE and not model.endswith(("int8", "4bit"))

    def native(table, threads, peers):
        ours, theirs = (
            timed("tenvoy", threads=threads),
            {p: timed(p, threads=threads) for p in peers},
        )
        add(table, labels, ours, theirs)
        if rounds:
            rounded = timed(ROUNDED, threads=threads)
            add(f"{table}, preferred_fp16", labels, rounded, theirs)
            if on_host("native", has_bfloat16) and (seconds := timed(BFLOAT16, threads=threads)):
                add(f"{table}, both in 16 bits", labels, rounded, {BFLOAT16: seconds})

    natively = set(args.parts) if "native" in args.hosts else set()
    if model in SMALL:
        if "small" in natively:
            native("small models", 1, ["onnxruntime"])
        return
    for threads in args.threads if "native" in natively else ():
        native(
            f"native, {threads} thread{'s' * (threads > 1)}", threads, ["onnxruntime", "OpenVINO"]
        )
    if "load" in natively:
        ours, theirs = (median_start(runtime, model, path) for runtime in ("tenvoy", "onnxruntime"))
        for table, our, their in zip(
            ("load and first result", "peak memory"), ours, theirs, strict=True
        ):
            add(table, [model], [our], {"onnxruntime": [their]})
    wasm_hosts = [host for host in args.hosts if host != "native"]
    if "web" in args.parts and wasm_hosts:
        peer = {"onnxruntime-web": time_ort_web(model, cases_file, 1, None)}
        ours = {host: timed("tenvoy", host) for host in wasm_hosts}
        for host, seconds in ours.items():
            table = host.replace("pyodide", "Pyodide")
            add(table, labels, seconds, peer)
            if rounds:
                add(f"{table}, preferred_fp16", labels, timed(ROUNDED, host), peer)
        if "extra" in args.parts and "wasmtime" in ours:
            build_rten()
            if seconds := timed("rten", most=1):
                add("wasmtime, against rten", labels[:1], ours["wasmtime"], {"rten": seconds})
        if "extra" in args.parts and "pyodide" in ours:
            os.environ["TENVOY_SIMD"] = "simd128"
            add("Pyodide, plain SIMD128", labels[:1], timed("tenvoy", "pyodide", most=1), peer)
            del os.environ["TENVOY_SIMD"]


def ratios(rows):
    return [min(row.peers.values()) / row.seconds for row in rows]


def report(tables):
    summary = []
    for title, rows in tables.items():
        if title == "peak memory":
            sizes = [(row.case, row.seconds, *row.peers.values()) for row in rows]
            lines = [
                [case, f"{a / 1e6:.0f} MB", f"{b / 1e6:.0f} MB", f"{b / a:.2f}x"]
                for case, a, b in sizes
            ]
            print_table(title, ["case", "tenvoy", "onnxruntime", "ratio"], lines)
        else:
            print_ratios(title, rows)
        least, case = min(zip(ratios(rows), (row.case for row in rows), strict=True))
        mean = statistics.geometric_mean(ratios(rows))
        targets = "{}x, {}x".format(*TARGETS[title]) if title in TARGETS else ""
        summary.append([title, f"{mean:.2f}x", f"{least:.2f}x ({case})", targets])
    print_table(
        "The best peer over tenvoy", ["measure", "geometric mean", "least", "targets"], summary
    )


def main():
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--json", type=Path, help="write the seconds and bytes here")
    args = parser.parse_args()
    tables = {title: [] for title in TARGETS}

    def add(title, labels, ours, peers):
        for index, label in enumerate(labels):
            theirs = {name: figures[index] for name, figures in peers.items() if figures}
            tables.setdefault(title, []).append(Row(label, ours[index], theirs))

    with tempfile.TemporaryDirectory() as folder:
        for model in (*LARGE, *SMALL):
            if re.search(args.filter, model):
                measure(model, args, str(Path(folder, "cases.pickle")), add)
    tables = {title: rows for title, rows in tables.items() if rows}
    report(tables)
    if args.json:
        plain = {
            title: [{"case": r.case, "tenvoy": r.seconds, **r.peers} for r in rows]
            for title, rows in tables.items()
        }
        args.json.write_text(json.dumps(plain, indent=1))


if __name__ == "__main__":
    main()
