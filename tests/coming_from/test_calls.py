"""Each name of TensorArray and of MindSpore Lite's model API, against NumPy."""

import asyncio
import inspect
import os

import numpy as np
import pytest

import tenvoy as tv
from support import HOST
from support.listings.calls import MINDSPORE, MINDSPORE_NATIVE, TENSOR_ARRAY
from support.oracle import oracle


def same(actual, expected, tolerance=1e-5):
    actual = np.asarray(actual)
    return actual.shape == expected.shape and np.allclose(actual, expected, tolerance, tolerance)


def fails(call):
    with pytest.raises(tv.InputError):
        call()
    return True


def awaited(coroutine):
    if HOST != "pyodide":
        return asyncio.run(coroutine)
    # Pyodide's loop cannot be entered from here, and these calls only give way to it.
    try:
        while True:
            coroutine.send(None)
    except StopIteration as done:
        return done.value


def check(call, **names):
    names |= {"tv": tv, "np": np, "same": same, "fails": fails}
    exec(call.tenvoy if " = " in call.tenvoy else f"got = {call.tenvoy}", names)
    if inspect.iscoroutine(names.get("got")):
        names["got"] = awaited(names["got"])
    assert eval(call.holds, names)


@pytest.mark.parametrize("call", TENSOR_ARRAY, ids=lambda call: call.name)
def test_tensor_array(call):
    for dtype in (tv.float32, tv.float16, tv.int32, tv.uint8, tv.bool, tv.complex64):
        rows = np.arange(6).reshape(2, 3).astype(dtype.name)
        array = tv.TensorArray(dtype, 4)
        array.scatter([0, 1], rows)
        check(call, dtype=dtype, rows=rows, array=array, empty=tv.TensorArray(dtype, 2))


@oracle
def linear_model(w, with_loss):
    from onnx import TensorProto, helper, numpy_helper

    def value(name, shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    nodes, outputs = [helper.make_node("MatMul", ["x", "w"], ["y"])], [value("y", ["n", 4])]
    if with_loss:
        nodes.append(helper.make_node("ReduceMean", ["y"], ["cost"], "penalty", keepdims=0))
        outputs.append(value("cost", []))
    weights = [numpy_helper.from_array(w, "w")]
    graph = helper.make_graph(nodes, "linear", [value("x", ["n", 8])], outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


@pytest.mark.parametrize("call", MINDSPORE + MINDSPORE_NATIVE, ids=lambda call: call.name)
def test_mindspore(call, tmp_path):
    rng = np.random.default_rng(0)
    x, w, y = (rng.standard_normal(shape, np.float32) for shape in [(3, 8), (8, 4), (3, 4)])
    data, path, out = (
        linear_model(w, "penalty" in call.tenvoy),
        tmp_path / "m.onnx",
        tmp_path / "out",
    )
    path.write_bytes(data)
    pixels = np.arange(12, dtype=np.int16).reshape(1, 2, 2, 3)
    tensor = tv.TensorData("t", pixels.shape, tv.int16, "NHWC")
    tensor.set_data(pixels.tobytes())
    names = {
        **{"x": x, "w": w, "y": y, "grad": 2 * x.T @ (x @ w - y) / y.size},
        **{"data": data, "path": path, "out": out, "pixels": pixels, "tensor": tensor},
        "cores": sorted(os.sched_getaffinity(0))[:1] if hasattr(os, "sched_getaffinity") else [0],
        "model": tv.load(data),
        "m": tv.load_train(data, loss="mse", optimizer="sgd", learning_rate=0.1),
        "exported": lambda error: same(tv.load(out).predict([x])["y"], x @ w, error),
    }
    names["model"].resize({"x": x.shape})
    with path.open("rb") as file:
        if call in MINDSPORE_NATIVE and HOST != "native":
            with pytest.raises(tv.UnsupportedError):
                check(call, **names)
        else:
            check(call, descriptor=file.fileno(), **names)
