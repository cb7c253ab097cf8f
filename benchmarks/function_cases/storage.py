"""Containers, files and the command line."""

import contextlib
import io
import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from support import ROOT

from .table import Case, Family

_FOLDER = tempfile.TemporaryDirectory()


def file(xp: Any, name: str) -> str:
    return str(Path(_FOLDER.name, name))


def slots(xp: Any, x: Any) -> Any:
    array = xp.TensorArray(x.dtype, len(x))
    array.scatter(range(len(x)), x)
    return array


_EMPTY = "xp.TensorArray(x.dtype, rows)"
# A list of arrays is the nearest thing that NumPy has, though it checks nothing.
TENSOR_ARRAY = [
    Case("a = slots(x); a.read(2)", numpy="a = list(x); a[2]"),
    Case("a = slots(x); a.read_many(range(rows))", numpy="a = list(x); [v for v in a]"),
    Case("a = slots(x); a.gather()", numpy="a = list(x); np.stack(a)"),
    Case("a = slots(x); a.concat()", numpy="a = list(x); np.concat(a)"),
    Case(f"{_EMPTY}.write(2, x) => 0", numpy="([None] * rows).insert(2, x) => 0"),
    Case(f"a = list(x); {_EMPTY}.write_many(range(rows), a) => 0", numpy="a = list(x); a[:] => 0"),
    Case(f"{_EMPTY}.scatter(range(rows), x) => 0", numpy="list(x) => 0"),
    Case(f"{_EMPTY}.split([1] * rows, x) => 0", numpy="np.split(x, rows) => 0"),
]

_RAW = "t = xp.TensorData.of('t', image, 'NCHW'); "
TENSOR_DATA = [
    Case("xp.TensorData.of('t', x)", numpy="x.copy()"),
    Case(
        f"{_RAW}t.get_data() => np.frombuffer(got, 'f4')",
        numpy="image.tobytes() => np.frombuffer(got, 'f4')",
    ),
    Case(
        f"{_RAW}data = t.get_data(); t.set_data(data) => t.tensor().ravel()",
        numpy="data = image.tobytes(); np.frombuffer(data, 'f4').copy()",
    ),
    Case(f"{_RAW}t.to_format('NHWC')", numpy="image.transpose(0, 2, 3, 1).copy()"),
]

_WEIGHTS = "w, path = {'x': x, 'y': y, 'i': i}, file('weights'); "
_OURS = _WEIGHTS + "xp.safetensors.save(w, path, {'a': 'b'}); "
_THEIRS = _WEIGHTS + "xp.save_file(w, path, {'a': 'b'}); "
SAFETENSORS = [
    Case(
        _WEIGHTS + "xp.safetensors.save(w, path) => xp.safetensors.load(path)['y']",
        safetensors=_WEIGHTS + "xp.save_file(w, path) => xp.load_file(path)['y']",
    ),
    Case(_OURS + "xp.safetensors.load(path)['y']", safetensors=_THEIRS + "xp.load_file(path)['y']"),
    Case(
        _OURS + "xp.safetensors.metadata(path) => got['a'] == 'b'",
        safetensors=_THEIRS + "xp.safe_open(path, 'np').metadata() => got['a'] == 'b'",
    ),
]

_MODEL = str(ROOT / "examples/digits.onnx")


def pixels(xp: Any, x: Any) -> str:
    """A file with a batch of about as many elements as `x`."""
    np.save(file(xp, "in.npy"), np.resize(np.asarray(x), (x.size // 64, 64)))
    return file(xp, "in.npy")


def tenvoy(xp: Any, *arguments: str) -> str:
    from tenvoy.cli import main

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([word.replace("MODEL", _MODEL) for word in arguments]) == 0
    return printed.getvalue()


def predict(xp: Any, inputs: str, model: str = _MODEL) -> Any:
    if xp.__name__ == "tenvoy":
        session = xp.ort.InferenceSession(model)
    else:
        session = xp.InferenceSession(model)
    return session.run(None, {session.get_inputs()[0].name: np.load(inputs)})[0]


def quantize(xp: Any, out: str) -> None:
    from onnxruntime.quantization import quantize_dynamic

    logging.disable(logging.WARNING)
    quantize_dynamic(_MODEL, out)


_FILES = "given, out = pixels(p), file('out.npz'); "
_SAVED = " => next(iter(np.load(out).values()))"
COMMANDS = [
    Case(
        _FILES + "tenvoy('run', 'MODEL', given, '-o', out)" + _SAVED,
        onnxruntime=_FILES + "np.savez(out, predict(given))" + _SAVED,
    ),
    Case(
        _FILES + "tenvoy('quantize', 'MODEL', out) => predict(given, out)",
        0.1,
        onnxruntime=_FILES + "quantize(out) => predict(given, out)",
    ),
    Case("tenvoy('inspect', 'MODEL') => 0"),
    Case("tenvoy('devices') => 0"),
]

_LAYER = "layer, path = xp.nn.Linear(columns, 8), file('layer.onnx'); "
_TUNED = _LAYER + "xp.export(layer, x, path); m = xp.load_train(path, loss='mse'); "
MODELS = [
    Case(
        _LAYER + "xp.export(layer, x, path) => 0",
        torch=_LAYER + "xp.onnx.export(layer, (x,), path, dynamo=False) => 0",
    ),
    Case(_TUNED + "xp.load_train(path, loss='mse') => 0"),
    *(
        Case(f"{_TUNED}feeds, w = [x], m.get_weights(); m.{call} => 0")
        for call in (
            "run_step(feeds, y[:, :8])",
            "gradients(feeds, y[:, :8])",
            "get_weights()",
            "update_weights(w)",
            "export_model(path)",
            "export_weights(path)",
        )
    ),
]

FAMILIES = [
    Family(
        "TensorArray",
        ["TensorArray"],
        TENSOR_ARRAY,
        {"reads or drops a field": "clear_and_close size"},
        [slots],
    ),
    Family("TensorData", ["TensorData"], TENSOR_DATA),
    Family("safetensors", ["safetensors"], SAFETENSORS, helpers=[file]),
    # `tenvoy bench` runs for a set time.
    Family("commands", [], COMMANDS, helpers=[file, pixels, predict, quantize, tenvoy]),
    Family("export", [], MODELS, helpers=[file]),
]
