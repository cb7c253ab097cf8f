"""One program, run on onnxruntime and on `tv.ort`."""

import json
import queue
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


def bound_program(ort, model):
    ort.disable_telemetry_events()
    session = ort.InferenceSession(model, providers=ort.get_available_providers()[-1:])
    session.disable_fallback()
    x, y = X.copy(), np.zeros_like(X)
    value = ort.OrtValue.ortvalue_from_numpy(x)
    facts = [value.shape(), value.data_type(), value.element_type(), value.device_name()]
    facts += [value.is_tensor(), value.tensor_size_in_bytes(), value.data_ptr() == x.ctypes.data]
    results = session.run(None, {"x": value}) + session.run(None, {"x": [[1, 2, 3]] * 2})
    results += [output.numpy() for output in session.run_with_ort_values(["z"], {"x": value})]

    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, 1, y.shape, y.ctypes.data)
    for step in range(2):
        value.update_inplace(X * step)
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        results += [y.copy(), *binding.copy_outputs_to_cpu()]

    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    target = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", target)
    session.run_with_iobinding(binding)
    return facts, [*results, target.numpy().copy(), binding.get_outputs()[0].numpy().copy()]


@oracle
def bound_on_onnxruntime(model):
    import onnxruntime

    return bound_program(onnxruntime, model)


def test_values_and_bindings():
    model = parsed(TEXT, constants={"k": X})
    (facts, results), expected = bound_program(tv.ort, model), bound_on_onnxruntime(model)
    assert facts == expected[0]
    assert_same(results, expected[1])


def test_bad_bindings_are_refused():
    session = tv.ort.InferenceSession(parsed(TEXT, constants={"k": X}))
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    with pytest.raises(tv.InputError, match="no output is bound"):
        session.run_with_iobinding(binding)
    with pytest.raises(tv.UnsupportedError, match="cuda"):
        binding.bind_output("y", "cuda")
    binding.bind_ortvalue_output("y", tv.ort.OrtValue.ortvalue_from_shape_and_type([4, 3], 1))
    with pytest.raises(tv.InputError, match=r"'y' does not fit.*\[2, 3\] in float32\[4, 3\]"):
        session.run_with_iobinding(binding)


def test_a_run_in_the_background_calls_back_with_outputs_or_an_error():
    session, calls = tv.ort.InferenceSession(parsed(TEXT, constants={"k": X})), queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *call: calls.put(call), "tag")
    outputs, *rest = calls.get()
    assert rest == ["tag", ""]
    assert_same(outputs, [2 * X])
    session.run_async(["y"], {}, lambda *call: calls.put(call), None)
    assert "missing" in calls.get()[2]


def test_profiles_and_saved_models(tmp_path):
    options = tv.ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    session = tv.ort.InferenceSession(parsed(TEXT, constants={"k": X}), options)
    outputs = [session.run(None, {"x": X}) for _ in range(2)]
    events = json.loads(Path(session.end_profiling()).read_text())
    names = [event["args"].get("op_name", event["name"]) for event in events]
    assert names == ["model_run", "model_run", "add", "cast"]
    assert session.end_profiling() == ""
    saved = tv.ort.InferenceSession(options.optimized_model_filepath)
    assert_same(saved.run(None, {"x": X}), outputs[0])


def test_options_have_their_effect_or_say_that_they_have_none(caplog):
    model, ort = parsed(TEXT, constants={"k": X}), tv.ort
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    options.add_session_config_entry("session.disable_prepacking", "1")
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(model, options, providers, disabled_optimizers=["Fusion"])
    assert "['session.disable_prepacking', 'disabled_optimizers']" in caplog.text
    assert session.get_inputs()[0].shape == [2, 3]
    with pytest.raises(tv.InputError, match="wrong size"):
        session.run(None, {"x": X[:1]})
    with pytest.raises(tv.InputError, match="no output 'w'"):
        session.run(["w"], {"x": X})
    with pytest.raises(tv.InputError, match="terminate"):
        session.run(None, {"x": X}, ort.RunOptions(terminate=True))
    with pytest.raises(AttributeError):
        options.intra_op_threads = 2
