"""How `models.py` opens, checks and times one model in one runtime."""

import functools
import importlib
import pickle
import re
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness import HOST, median_time
from rten_peer import open_rten
from support.models import feeds, model_path, next_token_feeds

PROMPT_TOKENS, DECODED_TOKENS = 32, 4
# The two runtimes that compute in 16 bits.
ROUNDED, BFLOAT16 = "tenvoy, preferred_fp16", "OpenVINO, bf16"


class Case(NamedTuple):
    #: The inputs of the predictions that make one timed call.
    steps: list
    #: onnxruntime's first output for the last of them.
    expected: np.ndarray


def open_tenvoy(path, threads, precision="enforce_fp32"):
    import tenvoy as tv

    model = tv.load(path, threads=threads, precision=precision)
    return model.predict, model.outputs[0].name


def ort_session(path, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(path, options)


def open_onnxruntime(path, threads):
    run = ort_session(path, threads).run
    return lambda inputs: run(None, inputs), 0


def has_bfloat16():
    import openvino

    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def open_openvino(path, threads, precision="f32"):
    import openvino

    options = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    }
    request = openvino.Core().compile_model(path, "CPU", options).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True), 0


# Each gives a function from inputs to outputs, and the key of the first output.
RUNTIMES = {
    "tenvoy": open_tenvoy,
    "onnxruntime": open_onnxruntime,
    "OpenVINO": open_openvino,
    "rten": open_rten,
    ROUNDED: functools.partial(open_tenvoy, precision="preferred_fp16"),
    BFLOAT16: functools.partial(open_openvino, precision="bf16"),
}


def write_cases(model, batches, file):
    """Gives the cases' labels."""
    session = ort_session(model_path(model), 0)
    names = [output.name for output in session.get_outputs()]
    cases = []
    for batch in batches:
        steps = [feeds(model, batch)]
        if model.startswith("distilgpt2"):
            steps = [feeds(model, batch, PROMPT_TOKENS)]
            for _ in range(DECODED_TOKENS):
                outputs = dict(zip(names, session.run(None, steps[-1]), strict=True))
                steps.append(next_token_feeds(steps[-1], outputs))
            del steps[0]
        cases.append(Case(steps, session.run(None, steps[-1])[0]))
    Path(file).write_bytes(pickle.dumps(cases, protocol=4))
    return [model if batch == 1 else f"{model}, batch {batch}" for batch in batches]


def load_cases(file):
    return pickle.loads(Path(file).read_bytes())


def check(model, output, expected, runtime=None):
    if output.shape not in (expected.shape, (expected.size,)):
        raise AssertionError(f"{model}: shape {output.shape} is not {expected.shape}")
    a, b = output.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    error = np.abs(a - b).max() / max(np.abs(b).max(), 1e-30)
    if model.endswith("int8") or runtime == BFLOAT16:
        most_error, least_cosine = np.inf, 0.99
    elif runtime == ROUNDED:
        most_error, least_cosine = 0.01, 0.9999
    else:
        most_error, least_cosine = 1e-3 if model == "piper" else 1e-4, 0
    if not error <= most_error:
        raise AssertionError(f"{model}: an error of {error:.2g} is over {most_error}")
    if a @ b < least_cosine * np.linalg.norm(a) * np.linalg.norm(b):
        raise AssertionError(f"{model}: the cosine is under {least_cosine}")


def time_runtime(runtime, model, path, cases_file, threads, most):
    """Seconds for each of the first `most` cases; `None` if OpenVINO or rten fails."""
    try:
        predict, first = RUNTIMES[runtime](path, threads)
        cases = enumerate(load_cases(cases_file)[:most])
        return [time_case(runtime, model, predict, first, case, index > 0) for index, case in cases]
    except (RuntimeError, AssertionError) as error:
        if runtime not in ("OpenVINO", BFLOAT16, "rten"):
            raise
        print(f"{runtime} is left out for {model}: {str(error)[-200:].strip()}", file=sys.stderr)
        return None


def time_case(runtime, model, predict, first, case, warm):
    def call():
        for inputs in case.steps:
            outputs = predict(inputs)
        return outputs

    def timed():
        start = time.perf_counter()
        return call(), time.perf_counter() - start

    outputs, seconds = timed()
    check(model, outputs[first], case.expected, runtime)
    # Natively, a first call at a new size can spend most of its time on fresh pages.
    if seconds > 1 and warm and HOST != "native":
        return seconds
    if seconds > 0.1:
        return statistics.median(timed()[1] for _ in range(3))
    return median_time(call, budget=0.25)


def cold_start(runtime, model, path):
    """Seconds to the first result, and the process's peak bytes."""
    inputs = feeds(model)
    module = importlib.import_module(runtime)
    # tenvoy imports its parts on first use, which is no more a part of loading than an import is.
    getattr(module, "load", None)
    start = time.perf_counter()
    predict, _ = RUNTIMES[runtime](path, 1)
    predict(inputs)
    seconds = time.perf_counter() - start
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return seconds, int(peak[1]) * 1024
