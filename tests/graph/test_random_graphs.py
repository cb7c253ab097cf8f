"""Optimised and unoptimised runs agree on random graphs that are full of near misses."""

import numpy as np
import pytest

from graph.building import Graph, assert_optimizing_changes_nothing, serialize
from graph.motifs import MOTIFS, conv, dense

# What may stand in for an op without changing any shape, or leaving any function's domain.
LOOKALIKES = {"Erf": "Tanh", "Tanh": "Erf", "Relu": "Abs", "Max": "Min", "Sigmoid": "Softsign"}


class SlyGraph(Graph):
    """Now and then swaps operands or changes an op, a number or an axis."""

    def node(self, op, *inputs, **attrs):
        change = self.rng.integers(40)
        if change < 8 and op in ("Add", "Mul"):
            inputs = inputs[::-1]
        elif change < 12 and op in ("Add", "Mul", "Div"):
            inputs = [x * 1.01 if isinstance(x, float) else x for x in inputs]
        elif change < 14 and op in LOOKALIKES and self.dtype == "float32":
            op = LOOKALIKES[op]
        elif change < 4 and op == "Softmax":
            attrs = {"axis": int(self.rng.integers(2)) - 2}
        return super().node(op, *inputs, **attrs)


def constant(g):
    shape = [g.rng.choice([1, g.size]) for _ in range(g.rng.integers(4))]
    return g.rng.uniform(0.5, 1.5, [1] * g.rng.integers(2) + shape) * g.rng.choice([-1, 1])


def step(g, x, other):
    """A value of the input's shape."""
    kind = g.rng.integers(10)
    if kind < 3:
        return MOTIFS[g.rng.choice(list(MOTIFS))][0](g, x)
    if kind < 5:
        return g.node(g.rng.choice(["Add", "Sub", "Mul", "Div"]), x, constant(g))
    simple = [
        lambda: g.node(g.rng.choice(["Add", "Add", "Sub", "Max"]), x, other),
        lambda: g.node(g.rng.choice(["Relu", "Tanh", "Sigmoid", "Neg", "Identity"]), x),
        lambda: g.Transpose(x, perm=[0, *(1 + g.rng.permutation(3)).tolist()]),
        lambda: [conv, dense][g.rng.integers(2)](g, x),
        # A product that broadcasting then enlarges.
        lambda: g.ReduceMean(x, axes=[int(g.rng.integers(3))]) @ g.weights(g.size, g.size) + other,
    ]
    return simple[kind - 5]()


def random_graph(seed, dtype):
    rng = np.random.default_rng(seed)
    g = SlyGraph(rng, int(rng.choice([1, 3, 4, 9])), dtype)
    values = [g.input]
    for _ in range(rng.integers(2, 9)):
        x, other = (values[-min(rng.geometric(p), len(values))] for p in (0.8, 0.4))
        values.append(step(g, x, other))
    # A constant of higher rank must raise the result's.
    last = values[-1] * np.ones([1] * 5) if rng.random() < 0.2 else values[-1]
    exposed = [g.values[index] for index in rng.integers(len(g.values), size=rng.integers(3))]
    return g, list(dict.fromkeys([last, *exposed]))


@pytest.mark.parametrize(
    ("dtype", "count", "tolerance"), [("float32", 300, 2e-4), ("float64", 100, 1e-7)]
)
def test_optimizing_changes_no_result(dtype, count, tolerance):
    graphs = [random_graph(seed, dtype) for seed in range(count)]
    models = serialize([graph.parts(outputs) for graph, outputs in graphs])
    for seed, ((graph, _), model) in enumerate(zip(graphs, models, strict=True)):
        samples = [graph.sample(batch) for batch in (2, 2, 1, 3)]
        assert_optimizing_changes_nothing(model, samples, tolerance, f"seed {seed}")
