"""Small ONNX models from plain lists, and onnxruntime's results for them."""

import numpy as np

import tenvoy as tv
from support.oracle import oracle


def node(op, inputs, outputs="y", **attrs):
    """`op` starts with its domain, if any. Names are parted by spaces; "_" is an absent input."""
    return op, [name.strip("_") for name in inputs.split()], outputs.split(), attrs


@oracle
def model_of(nodes, feeds, constants=None, outputs=None, opsets=None):
    """The outputs, untyped, are the last node's unless named. A dict is fed as a map."""
    from onnx import helper, numpy_helper

    def code(array):
        array = np.asarray(array)
        return helper.np_dtype_to_tensor_dtype(
            np.dtype(object) if array.dtype.kind == "U" else array.dtype
        )

    def declared(name, value):
        if not isinstance(value, dict):
            return helper.make_tensor_value_info(name, code(value), [None] * value.ndim)
        values = np.array(list(value.values()))
        element = code(values.astype(np.float32) if values.dtype.kind == "f" else values)
        kind = helper.make_map_type_proto(
            code(list(value)), helper.make_tensor_type_proto(element, [])
        )
        return helper.make_value_info(name, kind)

    def made(op, inputs, outputs, attrs):
        domain, _, name = op.rpartition(".")
        attrs = {
            k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v
            for k, v in attrs.items()
        }
        return helper.make_node(name, inputs, outputs, domain=domain, **attrs)

    graph = helper.make_graph(
        [made(*parts) for parts in nodes],
        "test",
        [declared(*feed) for feed in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs or nodes[-1][2]],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    versions = {"": 21, "com.microsoft": 1, "ai.onnx.ml": 3} | (opsets or {})
    imports = [helper.make_opsetid(*pair) for pair in versions.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString()


@oracle
def onnxruntime_outputs(model, feeds, optimize=False):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def outputs_of(model, feeds, **options):
    return list(tv.load(model, **options).predict(feeds).values())


def ops_run(model, feeds):
    """The engine's ops that the optimised model runs, in order."""
    return [step.op for step in tv.load(model).profile(feeds, runs=1).nodes]


def assert_same(actual, expected, tolerance=1e-5, codes=0):
    """Floats agree within `tolerance` of the largest, and bytes within `codes`."""
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, tolerance, codes)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        np.testing.assert_allclose(list(actual.values()), list(expected.values()), 0, tolerance)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=1e-30)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)
        elif expected.itemsize == 1:
            np.testing.assert_allclose(actual.astype(int), expected, rtol=0, atol=codes)
        else:
            np.testing.assert_array_equal(actual, expected)


def check(nodes, feeds, constants=None, *, tolerance=1e-5, codes=0, **model_options):
    """Compares with onnxruntime, with and without the optimiser, and gives the model."""
    model = model_of(nodes, feeds, constants, **model_options)
    expected = onnxruntime_outputs(model, feeds)
    for optimize in [False, True]:
        assert_same(outputs_of(model, feeds, optimize=optimize), expected, tolerance, codes)
    return model
