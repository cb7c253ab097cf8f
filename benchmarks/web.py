"""Whole models in WebAssembly on several threads, and in browsers, beside onnxruntime-web.

The rules are those of `models.py`, at batch 1. Both sides get equal threads. A browser runs
onnxruntime-web and then tenvoy in Pyodide, each in a new process, in a worker of an isolated page.
WebKitGTK has no `SharedArrayBuffer`, so it runs one thread only.
"""

import json
import re
import statistics
import tempfile
from pathlib import Path

import numpy as np

from harness import Row, arguments, on_host, print_ratios, print_table
from model_runs import check, load_cases, time_runtime, write_cases
from models import LARGE, time_ort_web
from support.in_browser import BROWSERS, run_javascript, run_python
from support.models import model_path

# onnxruntime-web has no kernel for 4-bit weights.
MODELS = [model for model in LARGE if not model.endswith("4bit")]

ORT_WEB = """import * as ort from "/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";
const TYPES = { float32: Float32Array, int64: BigInt64Array, int32: Int32Array, bool: Uint8Array };
export default async function () {
    const { threads, steps } = await (await fetch("/job.json")).json();
    ort.env.wasm.numThreads = threads;
    const session = await ort.InferenceSession.create("/model.onnx");
    for (const inputs of steps) {
        for (const [name, [dtype, shape, file]] of Object.entries(inputs)) {
            const data = new TYPES[dtype](await (await fetch(file)).arrayBuffer());
            inputs[name] = new ort.Tensor(dtype, data, shape);
        }
    }
    const times = [];
    let output;
    while (times.length < CALLS) {
        const start = performance.now();
        for (const inputs of steps) output = (await session.run(inputs))[session.outputNames[0]];
        times.push((performance.now() - start) / 1000);
    }
    return [times, [...output.data]];
}"""
TENVOY = """
import json, time, numpy as np, tenvoy as tv

job = json.load(open("job.json"))
model = tv.load("model.onnx", threads=job["threads"])
read = lambda dtype, shape, file: np.fromfile(file, dtype).reshape(shape)
steps = [{name: read(*array) for name, array in inputs.items()} for inputs in job["steps"]]
times = []
while len(times) < CALLS:
    start = time.perf_counter()
    for inputs in steps:
        output = model.predict(inputs)[model.outputs[0].name]
    times.append(time.perf_counter() - start)
json.dumps([times, output.ravel().tolist()])
"""
# A browser compiles hot code again while the first calls run, so those are not counted.
WARM_CALLS, TIMED_CALLS = 3, 5


def time_in_browser(browser, model, case, threads):
    """Seconds for tenvoy, and for onnxruntime-web."""
    files = {"model.onnx": model_path(model)}

    def described(array):
        files[name := f"{len(files)}.bin"] = array.tobytes()
        return [array.dtype.name, array.shape, name]

    steps = [{name: described(array) for name, array in inputs.items()} for inputs in case.steps]
    files["job.json"] = json.dumps({"threads": threads, "steps": steps})
    seconds = []
    for run, program in [(run_python, TENVOY), (run_javascript, ORT_WEB)]:
        program = program.replace("CALLS", str(WARM_CALLS + TIMED_CALLS))
        times, output = run(browser, program, files, isolated=True, in_worker=True)
        check(model, np.array(output), case.expected)
        seconds.append(statistics.median(times[WARM_CALLS:]))
    return seconds


def measure(model, args, cases_file):
    """Yields the host, the threads, and the seconds of tenvoy and of onnxruntime-web."""
    write_cases(model, [1], cases_file)
    hosts = [host for host in args.hosts if host != "native"]
    for threads in args.threads:
        if hosts:
            [peer] = time_ort_web(model, cases_file, threads, 1)
        for host in hosts:
            job = ("tenvoy", model, str(model_path(model)), cases_file, threads, 1)
            yield host, threads, on_host(host, time_runtime, *job, threads=threads)[0], peer
        for browser in args.browsers:
            if threads == 1 or browser != "webkit":
                [case] = load_cases(cases_file)
                yield browser, threads, *time_in_browser(browser, model, case, threads)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--browsers", nargs="*", choices=BROWSERS, default=["webkit"])
    args = parser.parse_args()
    tables = {}
    with tempfile.TemporaryDirectory() as folder:
        for model in filter(re.compile(args.filter).search, MODELS):
            for host, threads, ours, peer in measure(model, args, str(Path(folder, "cases"))):
                row = Row(model, ours, {"onnxruntime-web": peer})
                tables.setdefault((host, threads), []).append(row)
    gains = []
    for (host, threads), rows in sorted(tables.items()):
        print_ratios(f"{host}, {threads} thread{'s' * (threads > 1)}", rows)
        for one, many in zip(tables.get((host, 1), ()) if threads > 1 else (), rows, strict=False):
            gains.append([host, one.case, str(threads), f"{one.seconds / many.seconds:.2f}x"])
    if gains:
        print_table("tenvoy's gain over one thread", ["host", "model", "threads", "gain"], gains)


if __name__ == "__main__":
    main()
