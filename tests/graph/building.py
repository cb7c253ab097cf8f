"""Writes small ONNX graphs as Python expressions."""

import numpy as np

import tenvoy as tv
from support.oracle import oracle


class Value:
    def __init__(self, graph, name):
        self.graph, self.name = graph, name

    __array_ufunc__ = None


for method, op in {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "truediv": "Div",
    "pow": "Pow",
    "matmul": "MatMul",
}.items():
    setattr(Value, f"__{method}__", lambda x, y, op=op: x.graph.node(op, x, y))
    setattr(Value, f"__r{method}__", lambda x, y, op=op: x.graph.node(op, y, x))


class Graph:
    """`graph.Relu(x)` adds a node. Floats become constants of the graph's dtype, lists int64."""

    def __init__(self, rng, size, dtype="float32"):
        self.rng, self.size, self.dtype = rng, size, dtype
        self.nodes, self.constants, self.values = [], {}, []
        # [batch, size, size, size]: equal sizes let a confusion of axes run, and show.
        self.input = Value(self, "x")

    def __getattr__(self, op):
        return lambda *inputs, **attrs: self.node(op, *inputs, **attrs)

    def node(self, op, *inputs, **attrs):
        output = Value(self, f"v{len(self.nodes)}")
        self.nodes.append((op, [self.name_of(x) for x in inputs], output.name, attrs))
        self.values.append(output)
        return output

    def name_of(self, operand):
        if isinstance(operand, Value):
            return operand.name
        array = np.asarray(operand)
        if array.dtype != bool:
            array = array.astype(self.dtype if array.dtype.kind == "f" else np.int64)
        self.constants[name := f"c{len(self.constants)}"] = array
        return name

    def weights(self, *shape):
        return self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))

    def sample(self, batch):
        return {"x": self.rng.standard_normal((batch, *[self.size] * 3)).astype(self.dtype)}

    def parts(self, outputs):
        return self.nodes, self.constants, [x.name for x in outputs], self.size, self.dtype

    def serialized(self, *outputs):
        return serialize([self.parts(outputs)])[0]


@oracle
def serialize(graphs):
    from onnx import helper, numpy_helper

    def model(nodes, constants, outputs, size, dtype):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        graph = helper.make_graph(
            [
                helper.make_node(op, inputs, [output], **attrs)
                for op, inputs, output, attrs in nodes
            ],
            "test",
            [helper.make_tensor_value_info("x", code, ["batch", size, size, size])],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(array, name) for name, array in constants.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    return [model(*parts).SerializeToString() for parts in graphs]


def ops_run(model, feeds):
    return [node.op for node in model.profile(feeds, runs=1).nodes]


def assert_close(actual, expected, tolerance, message=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), message
    finite = np.abs(expected[np.isfinite(expected)].astype(np.float64))
    bound = tolerance * max(finite.max(initial=0), 1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, err_msg=message)


def assert_optimizing_changes_nothing(model, samples, tolerance, message=""):
    optimized, plain = tv.load(model), tv.load(model, optimize=False)
    for feeds in samples:
        actual = optimized.predict(feeds)
        for name, expected in plain.predict(feeds).items():
            assert_close(actual[name], expected, tolerance, f"{message} output {name}")
