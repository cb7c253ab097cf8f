"""Arithmetic from codes to codes becomes a table, with the results of the graph as written."""

import numpy as np
import pytest

from support.graphs import assert_same, check, node, ops_run, outputs_of

F = np.float32


def through_codes(source, target, scale="t"):
    codes = f"{target}:codes"
    return [
        node("QuantizeLinear", f"{source} {scale} z", codes),
        node("DequantizeLinear", f"{codes} {scale} z", target),
    ]


TABLE = ["translate_codes"]
# From the floats "a" and "b" to "r", and the ops that are left.
GRAPHS = {
    "requantize": ([node("Identity", "a", "r")], TABLE),
    "hard swish": ([node("HardSwish", "a", "r")], TABLE),
    "silu": ([node("Sigmoid", "a", "g"), *through_codes("g", "h"), node("Mul", "a h", "r")], TABLE),
    "a number": ([node("DequantizeLinear", "code s z", "c"), node("Add", "a c", "r")], TABLE),
    "a bias": (
        [node("DequantizeLinear", "row t z", "c"), node("Add", "c b", "r")],
        ["quantized_add"],
    ),
    "concat": ([node("Concat", "a b", "r", axis=1)], [*TABLE, "concat"]),
    "nearest": ([node("Resize", "b _ twice", "r")], ["resize"]),
    "linear": ([node("Resize", "b _ twice", "r", mode="linear")], None),
    "two sources": ([node("Mul", "a b", "r")], None),
    "a vector": ([node("Mul", "a each", "r")], None),
    "a number that adds axes": ([node("Mul", "a deep", "r")], None),
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_tables(name, dtype):
    middle, ops = GRAPHS[name]
    codes = np.random.default_rng(0).permutation(2 * 23 * 13).astype(dtype).reshape(2, 23, 13)
    feeds = {"p": codes[0], "q": codes[1].T.copy().T}
    constants = {"s": F(0.05), "t": F(0.03), "z": dtype(70), "code": np.array([90], dtype)}
    constants |= {"each": np.arange(13, dtype=F), "deep": F([[[2]]]), "twice": F([2, 2])}
    constants["row"] = codes[0, 0]
    nodes = [node("DequantizeLinear", "p s z", "a"), node("DequantizeLinear", "q t z", "b")]
    model = check([*nodes, *middle, node("QuantizeLinear", "r t z")], feeds, constants, codes=1)
    if ops is None:
        assert "translate_codes" not in ops_run(model, feeds)
    else:
        assert ops_run(model, feeds) == ops
    # The sum of codes rounds in its own way.
    slack = int(name in ("a number", "a bias"))
    assert_same(outputs_of(model, feeds), outputs_of(model, feeds, optimize=False), codes=slack)
