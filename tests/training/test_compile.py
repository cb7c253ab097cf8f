import copy
import random
import time
import types

import numpy as np
import pytest

import tenvoy as tv
from tenvoy import nn

pytestmark = pytest.mark.filterwarnings("error")

F = nn.functional
FACTOR = 2.0


def batch(seed, *shape):
    return tv.asarray(np.random.default_rng(seed).standard_normal(shape, np.float32))


def warmed(function, *arguments):
    fast = tv.compile(function)
    for _ in range(3):
        fast(*arguments)
    assert fast.replays == 1
    return fast


def training_step(model, optimizer):
    def step(x, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    return step


MODELS = {
    "cnn": lambda: nn.Sequential(
        nn.Conv2d(2, 4, 3, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Dropout(0.3),
        nn.Flatten(),
        nn.Linear(16, 3),
    ),
    "transformer": lambda: nn.Sequential(
        nn.Flatten(1, 2),
        nn.TransformerEncoderLayer(6, 2, 8, batch_first=True, activation="gelu"),
        nn.Flatten(),
        nn.Linear(72, 3),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_compiled_step_trains_as_the_eager_one(name):
    original = MODELS[name]()
    results = []
    for wrap in (lambda step: step, tv.compile):
        model = copy.deepcopy(original)
        optimizer = tv.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        step = wrap(training_step(model, optimizer))
        tv.random.seed(1)
        losses = []
        for index in range(12):
            rows = 5 if index % 3 else 4
            optimizer.lr = 0.1 / (index + 1)
            losses.append(step(batch(index, rows, 2, 6, 6), np.arange(rows) % 3).item())
        results.append(
            [losses, *model.state_dict().values(), *(w.grad for w in model.parameters())]
        )
    assert step.replays == 8
    for eager, compiled in zip(*results, strict=True):
        np.testing.assert_allclose(compiled, eager, 1e-3, 1e-5)


def test_gradients_accumulate_across_replays():
    w = tv.asarray([1.0, 2.0], requires_grad=True)
    fast = tv.compile(lambda x: (w * x).sum().backward())
    for _ in range(6):
        fast(tv.asarray([1.0, 3.0]))
    assert fast.replays == 3
    assert w.grad.tolist() == [6, 18]
    w.grad = None
    fast(tv.asarray([2.0, 2.0]))
    assert w.grad.tolist() == [2, 2]


def test_a_replayed_result_has_gradients():
    model = MODELS["cnn"]()
    fast = warmed(model, batch(0, 4, 2, 6, 6))
    found = []
    for function in (model, fast):
        tv.random.seed(0)
        found.append(
            tv.grad(tv.sin(function(batch(1, 4, 2, 6, 6))).sum(), list(model.parameters()))
        )
    assert fast.replays == 2
    for eager, compiled in zip(*found, strict=True):
        np.testing.assert_allclose(compiled, eager, 1e-4, 1e-6)


def test_writes_reach_arguments_views_and_held_tensors():
    held = tv.zeros((2, 3))
    row = held[1]

    def function(x, y):
        row[1:] += x[:2]
        x *= 2
        return held.sum() + y

    fast, x = tv.compile(function), tv.ones(3)
    assert [fast(x, tv.zeros(3))[0].item() for _ in range(5)] == [2, 6, 14, 30, 62]
    assert fast.replays == 3
    assert (x.tolist(), held[1].tolist()) == ([32] * 3, [0, 31, 31])
    # Now the second argument sees the write to the first.
    assert fast(x, x[::-1])[0].item() == 126 + 64


def test_two_optimizer_steps_and_a_read_after_them():
    def run(wrap):
        w = tv.asarray([1.0, -2.0], requires_grad=True)
        optimizer = tv.optim.Adam([w], 0.1)

        def twice():
            for _ in range(2):
                optimizer.zero_grad()
                (w * w).sum().backward()
                optimizer.step()
            return w.detach() + 0

        step = wrap(twice)
        return [step().tolist() for _ in range(5)]

    np.testing.assert_allclose(run(tv.compile), run(lambda function: function), 1e-12)


def test_results_are_fresh_and_keep_their_nesting():
    x = tv.ones(2)
    fast = warmed(lambda x, n: {"same": x, "pair": (tv.zeros(2), [x + n, None, "text"])}, x, 1)
    first = fast(x, 1)
    first["pair"][0][0] = 5
    second = fast(x, 1)
    assert second["same"] is x
    assert second["pair"][0].tolist() == [0, 0]
    assert second["pair"][1][1:] == [None, "text"]


def test_changed_python_state_is_never_replayed(monkeypatch):
    options, table, array = types.SimpleNamespace(scale=1.0), {"shift": [0.0]}, np.zeros(2)
    offset, layer = 0.0, nn.Dropout(1.0).eval()
    bias = tv.zeros(2)

    def helper(x):
        return x * FACTOR * options.scale

    def function(x, flip=False):
        y = layer(helper(x)) + offset + table["shift"][0] + array + bias
        return -y if flip else y

    x = tv.ones(2)
    fast = warmed(function, x)

    def agrees(**options):
        for _ in range(3):
            assert fast(x, **options).tolist() == function(x, **options).tolist()

    agrees(flip=True)
    monkeypatch.setitem(globals(), "FACTOR", 3.0)
    agrees()
    options.scale = 5.0
    agrees()
    offset = 1.0
    agrees()
    table["shift"][0] = 7.0
    agrees()
    array[1] = 4
    agrees()
    bias = tv.ones(2)
    agrees()
    layer.train()
    agrees()
    assert fast.replays == 9


def test_state_that_the_function_does_not_read_costs_no_recording():
    class Trainer:
        def __init__(self):
            self.model, self.history = nn.Linear(2, 1), []

        @tv.compile
        def predict(self, x):
            return self.model(x)

    trainer = Trainer()
    for _ in range(5):
        trainer.history.append(trainer.predict(np.ones((1, 2))).item())
    assert Trainer.predict.replays == 3


counter = iter(range(10**6))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x + 1 if x.sum() > 0 else x - 1, "reads a tensor"),
        (lambda x: x * float(x[0]), "reads a tensor"),
        (lambda x: tv.asarray(np.asarray(x) * 2), "reads a tensor"),
        (lambda x: x[x > 0].sum(), "shape"),
        (lambda x: x + 0 * random.random(), "Random"),
        (lambda x: x + 0 * np.random.rand(), "Random"),
        (lambda x: x + 0 * time.time(), "time"),
        (lambda x: x + 0 * next(counter), "iterator"),
    ],
)
def test_what_no_graph_can_stand_for_runs_as_written(function, reason):
    fast = tv.compile(function)
    fast(tv.ones(2))
    inputs = [tv.asarray(values) for values in ([2.0, 1.0], [-3.0, 1.0], [-1.0, -1.0])]
    with pytest.warns(tv.CompileWarning, match=reason) as warnings:
        found = [fast(x).tolist() for x in inputs]
    assert found == [function(x).tolist() for x in inputs]
    assert [warning.filename for warning in warnings] == [__file__]


def test_python_side_effects_keep_happening():
    calls = []
    fast = tv.compile(lambda x: (calls.append(1), x * len(calls))[1])
    with pytest.warns(tv.CompileWarning, match="keep changing"):
        assert [fast(tv.ones(())).item() for _ in range(20)] == list(range(1, 21))


def test_a_failed_replay_changes_nothing():
    model = MODELS["cnn"]()
    x = batch(0, 4, 2, 6, 6)
    fast = warmed(
        training_step(model, tv.optim.Adam(model.parameters())), x, tv.asarray([0, 1, 2, 0])
    )
    before = [np.array(held) for held in model.state_dict().values()]
    with pytest.raises(IndexError, match="7 is not in"):
        fast(x, tv.asarray([0, 1, 7, 0]))
    np.testing.assert_equal([np.array(held) for held in model.state_dict().values()], before)
    assert np.isfinite(fast(x, tv.asarray([0, 1, 2, 0])).item())


def test_a_held_sparse_matrix_trains_in_a_compiled_step():
    dense = np.array([[0, 2.0, 0], [1, 0, 3]])
    matrix, w = tv.sparse.asarray(dense), tv.ones((3, 2)).requires_grad_()
    fast = tv.compile(lambda x: tv.grad(((matrix @ w) * x).sum(), [w])[0])
    for seed in range(6):
        np.testing.assert_allclose(fast(batch(seed, 2, 2)), dense.T @ np.asarray(batch(seed, 2, 2)))
    assert fast.replays >= 2


def test_a_compiled_module_keeps_its_methods_and_its_place_in_another():
    outer = tv.nn.Module()
    outer.part = tv.compile(tv.nn.Sequential(tv.nn.Linear(2, 2), tv.nn.Dropout()))
    assert list(outer.state_dict()) == ["part.0.weight", "part.0.bias"]
    outer.eval()
    assert not outer.part.training
    assert len(list(outer.part.parameters())) == 2
