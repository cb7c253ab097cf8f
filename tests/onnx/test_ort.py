"""One program, run on onnxruntime and on `tv.ort`."""

from pathlib import Path

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import assert_same
from support.onnx_text import parsed
from support.oracle import oracle

EXPORTS = Path(__file__).parent / "exports"
X = np.ones((2, 3), np.float32)
TEXT = """g (float[n, 3] x, float[2, 3] k) => (float[n, 3] y, double[n, 3] z) {
    y = Add(x, k)
    z = Cast<to = 11>(x)
}"""


def program(ort, model, feeds):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(model, sess_options=options, providers=["CPUExecutionProvider"])
    meta = session.get_modelmeta()
    described = session.get_inputs() + session.get_overridable_initializers()
    facts = {
        "inputs": [(arg.name, arg.type, arg.shape) for arg in described],
        "outputs": [(arg.name, arg.type, len(arg.shape)) for arg in session.get_outputs()],
        "meta": (meta.producer_name, meta.graph_name, meta.domain, meta.custom_metadata_map),
        "providers": session.get_providers(),
    }
    backwards = [arg.name for arg in session.get_outputs()][::-1]
    return facts, session.run(None, feeds) + session.run(backwards, feeds, ort.RunOptions())


@oracle
def on_onnxruntime(model, feeds):
    import onnxruntime

    return program(onnxruntime, model, feeds)


@pytest.mark.parametrize("name", ["bert_opset14", "logistic", "random_forest", None])
def test_only_the_import_changes(name):
    if name:
        with np.load(EXPORTS / f"{name}.npz") as file:
            feeds = {key[3:]: file[key] for key in file if key.startswith("in:")}
        model = str(EXPORTS / f"{name}.onnx")
    else:
        model, feeds = parsed(TEXT, constants={"k": X}), {"x": X, "k": -X}
    (facts, outputs), expected = program(tv.ort, model, feeds), on_onnxruntime(model, feeds)
    assert facts == expected[0]
    assert_same(outputs, expected[1], 1e-4)


def test_options_have_their_effect_or_say_that_they_have_none(caplog):
    model, ort = parsed(TEXT, constants={"k": X}), tv.ort
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    options.enable_mem_pattern = False
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(
            model, options, ["CUDAExecutionProvider", "CPUExecutionProvider"]
        )
    assert "enable_mem_pattern" in caplog.text
    assert session.get_inputs()[0].shape == [2, 3]
    with pytest.raises(tv.InputError, match="wrong size"):
        session.run(None, {"x": X[:1]})
    with pytest.raises(tv.InputError, match="no output 'w'"):
        session.run(["w"], {"x": X})
    with pytest.raises(tv.InputError, match="terminate"):
        session.run(None, {"x": X}, ort.RunOptions(terminate=True))
    with pytest.raises(tv.UnsupportedError, match="enable_profiling"):
        ort.InferenceSession(model, ort.SessionOptions(enable_profiling=True))
    with pytest.raises(AttributeError):
        options.intra_op_threads = 2
