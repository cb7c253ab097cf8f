"""RNN, GRU and LSTM with random options, against onnxruntime."""

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import assert_same, check, model_of, node, outputs_of

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SQUASHING = [
    ("Sigmoid", [], []),
    ("HardSigmoid", [0.3], [0.4]),
    ("Softsign", [], []),
    ("Tanh", [], []),
]
ANY = [
    *SQUASHING,
    *[(name, [], []) for name in ("Relu", "Softplus")],
    *[(name, [0.4], []) for name in ("LeakyRelu", "Elu", "ThresholdedRelu")],
    *[(name, [0.6], [0.3]) for name in ("Affine", "ScaledTanh")],
]


def layer(rng, op, dtype=np.float32, extras=True):
    def floats(*shape):
        return (rng.standard_normal(shape) / 2).astype(dtype)

    def maybe():
        return extras and rng.random() < 0.5

    direction = str(rng.choice(["forward", "reverse", "bidirectional"]))
    ways, gates = 1 + (direction == "bidirectional"), GATES[op]
    time, batch, size, hidden = (int(n) for n in rng.integers(1, [6, 4, 9, 20]))
    attrs = {"direction": direction, "hidden_size": hidden}
    feeds = {"x": floats(time, batch, size), "h": floats(ways, batch, hidden)}
    constants = {"w": floats(ways, gates * hidden, size), "r": floats(ways, gates * hidden, hidden)}
    constants["b"] = floats(ways, 2 * gates * hidden)
    if maybe():
        feeds["n"] = rng.integers(0, time + 1, batch).astype(np.int32)
    if maybe():
        attrs["clip"] = 0.7
    if maybe():
        count = max(1, gates - 1)
        pools = [SQUASHING if gates > 1 and i % count == 0 else ANY for i in range(ways * count)]
        chosen = [pool[rng.integers(len(pool))] for pool in pools]
        attrs["activations"] = [name for name, *_ in chosen]
        for at, key in [(1, "activation_alpha"), (2, "activation_beta")]:
            # onnxruntime's RNN alone wants a value even for activations that have none.
            values = [v for c in chosen for v in c[at] or ([0.0] if op == "RNN" else [])]
            attrs |= {key: values} if values else {}
        if op == "RNN" and ways == 2:
            attrs["activations"] = attrs["activations"][:1] * 2
            attrs |= {key: attrs[key][:1] * 2 for key in ("activation_alpha", "activation_beta")}
    inputs = (
        f"x w r {'_' if maybe() else 'b'} {'n' if 'n' in feeds else '_'} {'_' if maybe() else 'h'}"
    )
    if op == "GRU":
        attrs["linear_before_reset"] = int(rng.integers(2))
    if op == "LSTM":
        feeds["c"], constants["p"] = floats(ways, batch, hidden), floats(ways, 3 * hidden)
        inputs += " c p" if maybe() else " c"
        attrs["input_forget"] = int(maybe())
    return node(op, inputs, "y yh yc" if op == "LSTM" else "y yh", **attrs), feeds, constants


@pytest.mark.parametrize("op", GATES)
def test_random_options(op):
    rng = np.random.default_rng(0)
    for _ in range(40):
        recurrent, feeds, constants = layer(rng, op)
        if rng.random() < 0.3:
            feeds, constants = feeds | constants, {}
        check([recurrent], feeds, constants, tolerance=1e-4)


@pytest.mark.parametrize("op", GATES)
def test_other_dtypes_and_the_batch_first_layout_agree(op):
    def outputs(dtype, layout):
        recurrent, feeds, constants = layer(np.random.default_rng(3), op, dtype, extras=False)
        recurrent[3]["layout"] = layout
        feeds = {name: x.swapaxes(0, layout) for name, x in feeds.items()}
        return outputs_of(model_of([recurrent], feeds, constants), feeds)

    y, *last = expected = outputs(np.float32, 0)
    assert_same(
        outputs(np.float32, 1), [y.transpose(2, 0, 1, 3), *(s.swapaxes(0, 1) for s in last)]
    )
    for dtype, tolerance in [(np.float64, 1e-5), (np.float16, 1e-2)]:
        assert_same(outputs(dtype, 0), [x.astype(dtype) for x in expected], tolerance)


def test_a_length_past_the_input_is_an_error():
    feeds = {"x": np.ones((2, 1, 1), np.float32), "n": np.int32([3])}
    model = model_of([node("RNN", "x w w _ n")], feeds, {"w": np.ones((1, 1, 1), np.float32)})
    with pytest.raises(tv.InputError, match="length 3"):
        tv.load(model).predict(feeds)
