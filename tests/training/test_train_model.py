import asyncio
import functools
import io
import itertools
import os
import pickle
import types
from pathlib import Path

import numpy as np
import pytest

import tenvoy as tv
from support.oracle import oracle
from tenvoy._hosts import allowance
from training.oracles import described, in_onnxruntime, parsed


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def dense_weights():
    return {"w1": normal(1, 8, 6) / 2, "b1": normal(2, 8), "w2": normal(3, 8, 3) / 2}


DENSE = "a = Gemm<transB=1>(x, w1, b1) hidden = Tanh(a) y = MatMul(hidden, w2)"


@functools.cache
def mlp(opset=18):
    return parsed(f"mlp (float[n, 6] x) => (float[n, 3] y) {{ {DENSE} }}", dense_weights(), opset)


@functools.cache
def with_modes():
    """With batch norm and dropout, and a bias that is stored once for two uses."""
    graph = """modes (float[n, 6] x) => (float[n, 3] y) {
        mean = Identity(shift)
        a = Gemm<transB=1>(x, w1, b1)
        b = BatchNormalization<momentum=0.8>(a, scale, shift, mean, variance)
        c = Dropout(b, ratio)
        y = MatMul(c, w2)
    }"""
    ones = np.ones(8, np.float32)
    return parsed(
        graph,
        {
            **dense_weights(),
            "scale": ones,
            "shift": ones * 0,
            "variance": ones,
            "ratio": np.array(0.25, "f4"),
        },
    )


def batch(seed, rows=8):
    x = normal(seed, rows, 6)
    return {"x": x}, x[:, :3].argmax(axis=1)


def load(data=None, **options):
    return tv.load_train(data or mlp(), **{"loss": "cross_entropy", **options})


def exported(model, *args, **options):
    file = io.BytesIO()
    model.export_model(file, *args, **options)
    return file.getvalue()


def assert_close(found, expected, tolerance=1e-5):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], tolerance, tolerance, err_msg=name)


def test_a_step_is_gradient_descent_on_the_loss():
    model = load(optimizer="sgd", learning_rate=0.5, loss="mse")
    for seed in range(4):
        weights, x, target = model.get_weights(), normal(seed, 5, 6), normal(9, 5, 3)
        hidden = np.tanh(x @ weights["w1"].T + weights["b1"])
        error = hidden @ weights["w2"] - target
        back = 2 * error / error.size @ weights["w2"].T * (1 - hidden**2)
        gradients = {
            "w1": back.T @ x,
            "b1": back.sum(axis=0),
            "w2": hidden.T @ (2 * error / error.size),
        }
        assert_close(model.gradients([x], target), gradients)
        assert model.run_step({"x": x.astype(float)}, target.tolist()) == pytest.approx(
            np.mean(error**2), rel=1e-5
        )
        assert_close(
            model.get_weights(), {name: w - 0.5 * gradients[name] for name, w in weights.items()}
        )
    np.testing.assert_allclose(
        in_onnxruntime(exported(model), {"x": x})[0][0], model.predict([x])["y"], atol=1e-5
    )


def test_every_source_loads_plain_and_async(tmp_path):
    path = tmp_path / "mlp.onnx"
    path.write_bytes(mlp())
    descriptor = os.open(path, os.O_RDONLY)
    models = [
        tv.load_train(source, loss="mse") for source in (path, mlp(), io.BytesIO(mlp()), descriptor)
    ]
    os.close(descriptor)
    assert [model.trainable for model in models] == [["w1", "b1", "w2"]] * 4


@oracle
def with_external_weights(data):
    import onnx

    model, files = onnx.load_from_string(data), {}
    for tensor in model.graph.initializer:
        files[tensor.name] = tensor.raw_data
        onnx.external_data_helper.set_external_data(tensor, tensor.name)
        tensor.ClearField("raw_data")
    return model.SerializeToString(), files


def test_external_data_may_be_given_as_bytes():
    data, files = with_external_weights(mlp())
    assert_close(load(data, external_data=files).get_weights(), dense_weights(), 0)


@pytest.mark.hosts("native", "wasmtime")
def test_async_loading_and_prediction():
    async def run():
        model = await tv.load_train_async(mlp(), loss="mse")
        return await model.predict_async(batch(0)[0])

    assert asyncio.run(run())["y"].shape == (8, 3)


def test_a_python_loss_sees_changes_to_what_it_reads():
    weight = 1.0
    model = load(loss=lambda y, labels: (y * labels["sign"]).mean() * weight, learning_rate=0)
    losses = [model.run_step(batch(0)[0], {"sign": -1.0}) for _ in range(4)]
    weight = 3.0
    assert model.run_step(batch(0)[0], {"sign": -1.0}) == pytest.approx(3 * losses[-1])


def test_the_graphs_own_loss_is_found_and_left_out_of_inference():
    graph = f"""own (float[n, 6] x, float[n, 3] target) => (float cost) {{
        {DENSE} my_error = Sub(y, target) my_square = Mul(my_error, my_error)
        cost = ReduceMean<keepdims=0>(my_square)
    }}"""
    data, x, target = parsed(graph, dense_weights()), normal(0, 4, 6), normal(1, 4, 3)
    own, named = tv.load_train(data, loss_names=["my_", "cost"]), load(loss="mse")
    assert tv.load_train(data, loss="cost").run_step([x, target]) == pytest.approx(
        load(loss="mse").run_step([x], target)
    )
    for _ in range(4):
        assert own.run_step([x, target]) == pytest.approx(named.run_step([x], target), rel=1e-5)
    assert_close(own.predict({"x": x}), named.predict([x]))
    facts = described(exported(own))
    assert (list(facts["inputs"]), list(facts["outputs"]), facts["ops"]) == (
        ["x"],
        ["y"],
        ["Gemm", "Tanh", "MatMul"],
    )


@pytest.mark.parametrize("trainable", [["w2"], "*2", lambda name: name == "w2"])
def test_only_the_chosen_weights_change(trainable):
    model = load(trainable=trainable)
    model.run_step(*batch(0))
    assert [
        name for name, w in model.get_weights().items() if (w != dense_weights()[name]).any()
    ] == ["w2"]


def test_train_mode_drives_batch_norm_and_dropout():
    model, (feeds, labels) = load(with_modes(), learning_rate=0), batch(0)
    assert model.trainable == ["w1", "b1", "w2", "scale", "shift"]
    before = model.get_weights()
    model.train_mode = False
    assert model.run_step(feeds, labels) == model.run_step(feeds, labels)
    assert_close(model.get_weights(), before, 0)
    model.train_mode = True
    assert len({model.run_step(feeds, labels) for _ in range(5)}) == 5
    a, kept = feeds["x"] @ before["w1"].T + before["b1"], 0.8**5
    moved = {
        "mean": (1 - kept) * a.mean(axis=0),
        "variance": kept + (1 - kept) * a.var(axis=0, ddof=1),
    }
    assert_close(model.get_weights(), before | moved)
    data = exported(model)
    assert "Dropout" not in described(data)["ops"]
    np.testing.assert_allclose(
        in_onnxruntime(data, feeds)[0][0], model.predict(feeds)["y"], atol=1e-5
    )


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "adamw"},
        {"optimizer": "sgd", "optimizer_options": {"momentum": 0.9}, "optimization_level": "O2"},
    ],
)
def test_stopping_and_resuming_equals_an_unbroken_run(options):
    def run(model, steps):
        for step in steps:
            model.run_step(*batch(step))
        return model

    unbroken, stopped = (
        load(with_modes(), learning_rate=0.02, seed=5, trainable=["w*", "scale"], **options)
        for _ in range(2)
    )
    for model in (unbroken, stopped):
        model.setup_virtual_batch(2)
    data = exported(run(stopped, range(7)), inference_only=False)
    in_onnxruntime(data, batch(0)[0])
    expected = run(unbroken, range(14)).get_weights(optimizer_state=True)
    for resumed in (tv.load_train(data), pickle.loads(pickle.dumps(stopped))):
        assert_close(
            run(resumed, range(7, 14)).get_weights(optimizer_state=True),
            expected,
            2e-3 if "optimization_level" in options else 1e-5,
        )
    assert described(exported(resumed))["weights"].keys() == resumed.get_weights().keys() - {
        "ratio"
    }


def test_a_resumed_run_may_train_other_weights_with_other_settings():
    data = exported(paused(), inference_only=False)
    model = tv.load_train(data, trainable="*", optimizer_options={"amsgrad": True})
    assert model.steps == 3
    model.run_step(*batch(3))
    assert (model.get_weights()["b1"] != dense_weights()["b1"]).any()


def paused():
    model = load(
        with_modes(), optimizer="adamw", learning_rate=0.02, seed=5, trainable=["w*", "s*"]
    )
    model.setup_virtual_batch(2)
    for step in range(3):
        model.run_step(*batch(step))
    return model


def test_a_stored_file_of_version_1_resumes():
    """The file is `paused()`, exported with `inference_only=False`."""
    stored, fresh = tv.load_train(Path(__file__).with_name("paused_v1.onnx")), paused()
    for model in (stored, fresh):
        model.run_step(*batch(3))
    assert_close(stored.get_weights(optimizer_state=True), fresh.get_weights(optimizer_state=True))


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_virtual_batches_equal_one_large_batch(optimizer):
    small, large = (load(optimizer=optimizer, learning_rate=0.05) for _ in range(2))
    small.setup_virtual_batch(3)
    for step in range(5):
        feeds, labels = batch(step, 11)
        # Padding, which at last fills one of the small batches.
        labels[:step] = -100
        large.run_step(feeds, labels)
        for rows in (slice(0, 4), slice(4, 8), slice(8, 11)):
            small.run_step([feeds["x"][rows]], labels[rows])
        assert_close(small.get_weights(), large.get_weights())


def test_virtual_batches_of_unequal_sequences_equal_one_large_batch():
    graph = "tokens (float[n, t, 6] x) => (float[n, t, 3] y) { y = MatMul(x, w) }"
    data, x, y = parsed(graph, {"w": normal(0, 6, 3)}), normal(1, 2, 7, 6), normal(2, 2, 7, 3)
    small, large = (load(data, loss="mse", optimizer="sgd", learning_rate=0.5) for _ in range(2))
    small.setup_virtual_batch(2)
    large.run_step([x], y)
    for part in (slice(0, 2), slice(2, 7)):
        small.run_step([x[:, part]], y[:, part])
    assert_close(small.get_weights(), large.get_weights())


def test_a_virtual_batch_with_its_own_rate_sums_and_ends_cleanly():
    model = load(optimizer="sgd", learning_rate=0.5)
    model.setup_virtual_batch(4, learning_rate=0.1)
    gradients = [model.gradients(*batch(step)) for step in range(2)]
    for step in range(2):
        model.run_step(*batch(step))
    assert_close(model.get_weights(), dense_weights(), 0)
    assert model.learning_rate == 0.1
    model.setup_virtual_batch(1)
    assert model.learning_rate == 0.5
    assert_close(
        model.get_weights(),
        {name: w - 0.1 * sum(g[name] for g in gradients) for name, w in dense_weights().items()},
    )


def test_a_virtual_batch_sets_the_momentum_of_batch_norm():
    feeds, labels = batch(0)
    mean = (feeds["x"] @ dense_weights()["w1"].T + dense_weights()["b1"]).mean(axis=0)
    for momentum, share in ((None, 0.05), (0.5, 0.5)):
        model = load(with_modes())
        model.setup_virtual_batch(4, momentum=momentum)
        model.run_step(feeds, labels)
        np.testing.assert_allclose(model.get_weights()["mean"], share * mean, atol=1e-5)


def test_each_level_computes_in_its_own_precision():
    def gradient(**options):
        model = load(with_modes(), seed=0, **options)
        model.update_weights({"scale": 1 + normal(4, 8) / 4})
        return model.gradients(*batch(0))["w1"]

    exact, mixed, half = (gradient(optimization_level=level) for level in ("O0", "O2", "O3"))
    assert 0 < abs(mixed - exact).max() < 1e-2
    assert 0 < abs(half - mixed).max() < 1e-2
    np.testing.assert_array_equal(gradient(optimization_level="AUTO"), exact)
    np.testing.assert_array_equal(gradient(precision="preferred_fp16"), mixed)


def test_an_overflow_abandons_the_step_and_a_clean_run_doubles_the_scale():
    model, feeds = load(with_modes(), loss="mse", optimization_level="O2"), batch(0)[0]
    before = model.get_weights()
    for scale in (64, 32, 16, 8):
        model.run_step(feeds, np.full((8, 3), 1e7))
        assert model.loss_scale == scale
    assert_close(model.get_weights(), before, 0)
    model.update_weights({"tenvoy.training/clean_steps": 998})
    for scale in (8, 16, 16):
        model.run_step(feeds, np.zeros((8, 3)))
        assert model.loss_scale == scale
    assert (model.get_weights()["w1"] != before["w1"]).any()


def test_updating_weights_changes_all_or_nothing():
    model = load()
    for bad in ({}, {"b1": np.zeros(8), "other": 0}, {"b1": np.zeros(8), "w2": np.zeros((3, 8))}):
        with pytest.raises(tv.InputError):
            model.update_weights(bad)
    assert_close(model.get_weights(), dense_weights(), 0)
    for _ in range(3):
        assert model.predict(batch(0)[0])["y"].any()
    model.update_weights([tv.TensorData("w2", (8, 3), tv.float32)])
    assert not model.predict(batch(0)[0])["y"].any()


def test_a_step_past_a_limit_leaves_the_weights_whole():
    wide = {"w1": normal(1, 512, 6), "b1": normal(2, 512), "w2": normal(3, 512, 3)}
    data = parsed(f"wide (float[n, 6] x) => (float[n, 3] y) {{ {DENSE} }}", wide)
    model = load(data, memory_limit=64 << 20)
    for step in range(3):
        model.run_step(*batch(step))
    before = model.get_weights(optimizer_state=True)
    with pytest.raises(tv.MemoryLimitError):
        model.run_step(*batch(0, 20_000))
    assert_close(model.get_weights(optimizer_state=True), before, 0)
    assert np.isfinite(model.run_step(*batch(0)))


LOOP = """looped (float[n, 6] x, int64 trips) => (float[n, 6] y) {
    y = Loop(trips, "", x) <body = step (int64 i, bool go, float[n, 6] h)
        => (bool again, float[n, 6] next) {
        again = Identity(go) a = MatMul(h, w) next = Tanh(a)
    }>
}"""


def test_a_step_past_its_deadline_leaves_the_weights_whole(monkeypatch):
    # A clock that gains a second at each reading.
    monkeypatch.setattr(
        allowance, "time", types.SimpleNamespace(monotonic=itertools.count().__next__)
    )
    model, x = load(parsed(LOOP, {"w": normal(0, 6, 6)}), loss="mse", timeout=300), normal(1, 2, 6)
    with pytest.raises(tv.DeadlineError):
        model.run_step([x, 10**12], x)
    assert_close(model.get_weights(), {"w": normal(0, 6, 6)}, 0)
    assert np.isfinite(model.run_step([x, 2], x))


def test_loading_many_weights_keeps_to_the_deadline(monkeypatch):
    names = [f"w{n}" for n in range(200)]
    graph = f"many (float[1] x) => (float[1] y) {{ y = Sum(x, {', '.join(names)}) }}"
    data = parsed(graph, dict.fromkeys(names, np.ones(1, np.float32)))
    clock = types.SimpleNamespace(monotonic=itertools.count().__next__)
    monkeypatch.setattr(allowance, "time", clock)
    with pytest.raises(tv.DeadlineError):
        load(data, timeout=100)


@pytest.mark.parametrize(
    "nodes",
    [
        "wide = Expand(x, size)  parts = SplitToSequence(wide)  y = SequenceAt(parts, zero)",
        "wide = Expand(zero, size)  y = Reshape(x, wide)",
        "y = Expand(x, size)",
    ],
)
def test_pythons_share_of_a_call_keeps_to_the_memory_limit(nodes):
    graph = f"g (float[1] v) => (float[n] y) {{ x = Mul(v, w) {nodes} }}"
    numbers = {"size": np.int64([1 << 27]), "zero": np.array(0, np.int64), "w": normal(0, 1)}
    with pytest.raises(tv.MemoryLimitError):
        load(parsed(graph, numbers), memory_limit=64 << 20).predict([[1.0]])


def test_gradients_pass_through_loops_whose_length_is_an_input():
    model, x = (
        load(parsed(LOOP, {"w": normal(0, 6, 6)}), loss="mse", learning_rate=0),
        normal(1, 2, 6),
    )
    for trips in (2, 2, 2, 3):
        w, h = tv.asarray(normal(0, 6, 6), requires_grad=True), x
        for _ in range(trips):
            h = tv.tanh(h @ w)
        loss = ((h - x) ** 2).mean()
        assert_close(model.gradients([x, trips], x), {"w": np.asarray(tv.grad(loss, [w])[0])})
        assert model.run_step([x, trips], x) == pytest.approx(loss.item(), rel=1e-5)


def test_resize_and_raw_inputs():
    model = load()
    with pytest.raises(tv.InputError, match="resize"):
        model.get_inputs()
    model.resize({"x": (8, 6)})
    with pytest.raises(tv.InputError):
        model.resize({"x": (8, 5)})
    assert (model.inputs[0].shape, model.outputs[0].shape) == ((8, 6), (8, 3))
    (raw,), (feeds, labels) = model.get_inputs(), batch(0)
    raw.set_data(feeds["x"].tobytes())
    assert model.run_step([raw], labels) == load().run_step(feeds, labels)
    with pytest.raises(tv.InputError, match="shape"):
        model.run_step(*batch(0, 3))


def test_an_export_is_pruned_to_named_tensors():
    model, feeds = load(), batch(0)[0]
    data, weights = exported(model, outputs=["hidden"]), dense_weights()
    assert list(described(data)["weights"]) == ["w1", "b1"]
    np.testing.assert_allclose(
        in_onnxruntime(data, feeds)[0][0],
        np.tanh(feeds["x"] @ weights["w1"].T + weights["b1"]),
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("opset", "quantization"), [(9, "weight"), (11, "weight"), (11, "full"), (21, "full")]
)
def test_quantization_suits_the_models_opset(opset, quantization):
    model, feeds = load(mlp(opset)), batch(0)[0]
    data = exported(model, quantization, calibration=[feeds] if quantization == "full" else None)
    assert all(w.dtype == np.int8 for w in described(data)["weights"].values() if w.size > 8)
    np.testing.assert_allclose(
        in_onnxruntime(data, feeds)[0][0], model.predict(feeds)["y"], atol=0.1
    )


def test_the_weight_blob(tmp_path):
    model, path, weights = load(), tmp_path / "net.bin", dense_weights()
    model.export_weights(path)
    assert path.read_bytes() == b"".join(w.tobytes() for w in weights.values())
    model.export_weights(path, float16=True, changeable=["w2"])
    w1, b1, w2 = (w.astype("<f2").tobytes() for w in weights.values())
    assert path.read_bytes() == w1 + b1 + np.int32([8, 3]).tobytes() + w2
    model.update_weights({"w2": np.full((8, 3), 1e6)})
    with pytest.raises(tv.InputError, match="too large"):
        model.export_weights(path, float16=True)
    assert [len(file.read_bytes()) for file in tmp_path.iterdir()] == [len(w1 + b1 + w2) + 8]


def test_bad_requests_name_their_cause(tmp_path):
    model = load()
    requests = {
        "loss must be": lambda: load(loss="hinge"),
        "optimizer must be": lambda: load(optimizer="lion"),
        "matches none": lambda: load(trainable=["w3"]),
        "optimization_level": lambda: load(optimization_level="O1"),
        "optimizer_options": lambda: load(optimizer_options={"momentum": 0.9}),
        "lr must be": lambda: setattr(model, "learning_rate", -1),
        "dict by name": lambda: model.update_weights([np.zeros(8)]),
        "takes labels": lambda: model.run_step(batch(0)[0]),
        "missing": lambda: model.run_step({}, [0]),
        "calibration": lambda: exported(model, "full"),
        "no batches": lambda: exported(model, "full", calibration=[]),
        "neither quantized": lambda: exported(model, "weight", False),
        "outputs must be": lambda: exported(model, outputs=["y", "nowhere"]),
        "not a regular file": lambda: model.export_model(tmp_path),
        "no weights named": lambda: model.export_weights(io.BytesIO(), changeable=["w3"]),
    }
    for cause, request in requests.items():
        with pytest.raises(tv.InputError, match=cause):
            request()
    with pytest.raises(tv.ModelError):
        load(mlp()[:-20])
    with pytest.raises(tv.ModelError, match="damaged"):
        load(exported(model, inference_only=False).replace(b'"steps"', b'"stops"'))


def test_a_batch_norm_without_weights_trains_and_a_mask_does_not():
    graph = """plain (float[n, 6] x) => (float[n, 3] y) {
        scale = Constant<value = float[3] {1, 1, 1}>()
        shift = Constant<value = float[3] {0, 0, 0}>()
        a = MatMul(x, w)
        b = BatchNormalization<momentum=0.0>(a, scale, shift, mean, variance)
        y = Add(b, mask)
    }"""
    weights = {"w": normal(1, 6, 3), "mask": np.float32([0, 0, -np.inf])}
    data = parsed(graph, weights | {"mean": np.zeros(3, "f4"), "variance": np.ones(3, "f4")})
    model, feeds = load(data), batch(0)[0]
    assert model.trainable == ["w"]
    model.run_step(feeds, np.zeros(8, np.int64))
    mean = (feeds["x"] @ weights["w"]).mean(axis=0)
    np.testing.assert_allclose(model.get_weights()["mean"], mean, atol=1e-5)
