"""What `load_train` trains, and with which loss."""

import io
import json
import warnings

import numpy as np
import pytest

import tenvoy as tv
from support import ROOT
from support.oracle import oracle
from tenvoy import nn
from tenvoy._core.dispatch import apply
from training.oracles import described, in_onnxruntime, parsed
from training.test_train_model import assert_close, batch, exported, load, normal, paused

EXPORTS = ROOT / "tests" / "onnx" / "exports"


def weighted_cross_entropy(scores, labels, weight):
    logs = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
    return -(logs[range(len(labels)), labels] * weight[labels]).sum() / weight[labels].sum()


@pytest.mark.parametrize("device", [device.name for device in tv.devices()])
def test_a_loss_may_hold_a_tensor_of_any_device(device):
    weight = tv.asarray(np.float32([1, 2, 5]), device=device, copy=True)
    model = load(loss=nn.CrossEntropyLoss(weight=weight))
    with warnings.catch_warnings(action="error", category=tv.CompileWarning):
        for step in range(8):
            feeds, labels = batch(step)
            weight[step % 3] += 1
            expected = weighted_cross_entropy(model.predict(feeds)["y"], labels, weight.numpy())
            model.train_mode = step != 6
            assert model.run_step(feeds, labels) == pytest.approx(expected, rel=1e-5)


def test_a_step_whose_loss_holds_and_makes_tensors_is_compiled():
    weight = tv.asarray(np.float32([1, 2, 5]))
    model = load(loss=lambda y, _: (y * weight * tv.arange(3)).sum(), learning_rate=0)
    for step in range(6):
        weight[1] = step
        expected = (model.predict(batch(0)[0])["y"] @ np.float32([0, step, 10])).sum()
        assert model.run_step(batch(0)[0]) == pytest.approx(expected, rel=1e-5)
    assert model._trainer.compiled.replays >= 2


@pytest.mark.filterwarnings("ignore::tenvoy.CompileWarning")
def test_a_loss_may_hold_a_module_and_write_to_its_own_tensors():
    head, total = nn.Linear(3, 1), tv.zeros(())

    def loss(y, _):
        value = head(y).mean()
        total[...] += value.detach()
        return value

    model, feeds = load(loss=loss, optimizer="sgd", learning_rate=0.1), batch(0)[0]
    hidden = model.predict(feeds, outputs="hidden")["hidden"]
    expected = np.outer(hidden.mean(axis=0), head.weight.detach().numpy())
    np.testing.assert_allclose(model.gradients(feeds)["w2"], expected, atol=1e-6)
    total[...] = 0
    assert sum(model.run_step(feeds) for _ in range(5)) == pytest.approx(total.item(), rel=1e-5)
    assert head.weight.grad is None


def test_scalars_are_trained_when_they_are_picked():
    graph = """g (float[n, 6] x) => (float[n, 3] y) {
        a = MatMul(x, w)  b = Mul(a, heat)  y = Add(b, val_7)
    }"""
    numbers = {"heat": np.array(2, "f4"), "val_7": np.array(1, "f4")}
    data = parsed(graph, {"w": normal(0, 6, 3), **numbers})
    assert load(data).trainable == ["w"]
    assert load(data, trainable=lambda name: True).trainable == ["w", "heat"]
    assert load(data, trainable=["val_7"]).trainable == ["val_7"]
    model = load(data, trainable="he*")
    model.run_step(*batch(0))
    assert model.get_weights()["heat"] != 2


@oracle
def with_scopes(data, scopes):
    import onnx

    model = onnx.load_from_string(data)
    model.ir_version = 10
    for node, path in zip(model.graph.node, scopes, strict=True):
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(path))
    return model.SerializeToString()


def test_patterns_match_the_modules_that_torch_notes():
    graph = "g (float[n, 6] x) => (float[n, 3] y) { a = MatMul(x, val_1) y = MatMul(a, val_2) }"
    data = parsed(graph, {"val_1": normal(0, 6, 6), "val_2": normal(1, 6, 3)})
    data = with_scopes(data, [["", f"layer.{n}", f"layer.{n}.fc", "linear"] for n in (4, 5)])
    for pattern in ("*layer.5*", "layer.5.fc", "layer.5.*.weight"):
        assert load(data, trainable=pattern).trainable == ["val_2"]
    resumed = tv.load_train(exported(load(data, trainable="*.5.*"), inference_only=False))
    assert [line.split() for line in resumed.summary().splitlines()] == [
        "training 1 of 2 weights: 18 of 54 numbers".split(),
        ["frozen", "[6,", "6]", "val_1", "(layer.4.fc.weight)"],
        ["trained", "[6,", "3]", "val_2", "(layer.5.fc.weight)"],
    ]
    assert "layer.5.fc.weight" in resumed._repr_html_()


def test_with_no_notes_a_matrix_goes_by_a_bias_of_its_own():
    graph = """g (float[n, 6] x) => (float[n, 6] y) {
        a = MatMul(x, val_1)  b = Add(a, "first.bias")  c = MatMul(b, val_2)
        d = Add(c, "shared.bias")  e = MatMul(d, val_3)  y = Add(e, "shared.bias")
    }"""
    weights = {f"val_{n}": normal(n, 6, 6) for n in (1, 2, 3)}
    data = parsed(graph, weights | {"first.bias": normal(4, 6), "shared.bias": normal(5, 6)})
    assert load(data, trainable="first.*").trainable == ["val_1", "first.bias"]
    assert load(data, trainable="shared.*").trainable == ["shared.bias"]


def test_a_pattern_picks_the_matrices_of_a_real_layer():
    path = EXPORTS / "bert_opset14.onnx"
    model = tv.load_train(path, loss="mse", trainable=["*layer*.1.*"])
    weights = model.get_weights()
    assert sum(weights[name].ndim == 2 for name in model.trainable) == 6
    assert all(weights[name].ndim == 1 for name in load(path, trainable="*.bias").trainable)


def test_a_shape_alone_passes_no_gradient():
    graph = """g (float[n, 6] x) => (float[n, 6] y) {
        eye = EyeLike(A)  B = Add(A, eye)  y = MatMul(x, B)
    }"""
    x, a = normal(0, 4, 6), normal(1, 6, 6)
    model = load(parsed(graph, {"A": a}), loss=lambda y, _: y.sum())
    assert_close(model.gradients([x]), {"A": x.T @ np.ones((4, 6))})


STATISTICS = {
    "mean": normal(1, 6),
    "variance": 1 + normal(2, 6) ** 2,
    "scale": normal(3, 6),
    "shift": normal(4, 6),
}


def test_layers_with_modes_train_inside_a_branch_and_are_exported_for_inference():
    graph = """g (float[n, 6] x, bool flag) => (float[n, 6] y) {
        y = If(flag) <
            else_branch = b () => (float[n, 6] q) { q = Identity(x) },
            then_branch = a () => (float[n, 6] p) {
                h, m, v = BatchNormalization<training_mode=1>(x, scale, shift, mean, variance)
                p = Dropout(h, ratio, flag)
            }>
    }"""
    data = parsed(graph, STATISTICS | {"ratio": np.array(0.5, "f4")})
    model, feeds = load(data, loss="mse"), {"x": normal(0, 8, 6), "flag": np.array(True)}
    assert load(data, trainable="*").trainable == model.trainable == ["scale", "shift"]
    model.run_step(feeds, feeds["x"])
    moved = 0.9 * STATISTICS["mean"] + 0.1 * feeds["x"].mean(axis=0)
    np.testing.assert_allclose(model.get_weights()["mean"], moved, atol=1e-6)
    (expected,) = in_onnxruntime(exported(model), feeds)[0]
    np.testing.assert_allclose(model.predict(feeds)["y"], expected, atol=1e-5)
    assert expected.all()


def test_the_engines_own_forms_are_those_of_inference():
    graph = """g (float[n, 6, t] x) => (float[n, 6, t] y) {
        h = BatchNormalization<epsilon=0.25>(x, scale, shift, mean, variance)  y = Dropout(h)
    }"""
    x = normal(0, 2, 6, 3)
    found = apply("dropout", apply("batch_norm", x, *STATISTICS.values(), epsilon=0.25), 0.5)
    expected = in_onnxruntime(parsed(graph, STATISTICS), {"x": x})[0][0]
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-5)


@oracle
def damaged_copies(data):
    """The file with each stored setting replaced or gone, and with each tensor renamed."""
    import onnx

    original, copies = onnx.load_from_string(data), []
    stored = json.loads(original.metadata_props[0].value)
    changes = [{key: odd} for key in stored for odd in (-1, "?", [[]], {"?": 1}, 1e400, 10**400)]
    changes += [
        {"settings": {**stored["settings"], key: odd}}
        for key in stored["settings"]
        for odd in ("?", [], {})
    ]
    fewer = [{key: stored[key] for key in stored if key != gone} for gone in stored]
    for settings in [*(stored | change for change in changes), *fewer]:
        model = onnx.load_from_string(data)
        model.metadata_props[0].value = json.dumps(settings)
        copies.append((settings["seed"] != stored["seed"] if "seed" in settings else False, model))
    for index, tensor in enumerate(original.graph.initializer):
        for name in ("", tensor.name + "?", "tenvoy.training/total"):
            model = onnx.load_from_string(data)
            model.graph.initializer[index].name = name
            copies += [(False, model)] * (name != tensor.name)
    return [model.SerializeToString() for is_only_the_seed, model in copies if not is_only_the_seed]


def test_a_damaged_resumable_file_is_refused():
    data = exported(paused(), inference_only=False)
    assert "Dropout" in described(data)["ops"]
    # An engine on wasm is slow to make, so it takes a sample.
    for copy in damaged_copies(data)[:: 1 if tv.ones(1).device == "native" else 5]:
        with pytest.raises((tv.ModelError, tv.UnsupportedError)):
            tv.load_train(io.BytesIO(copy))
