import copy
import pickle

import numpy as np
import pytest

import tenvoy as tv
from tenvoy import nn
from training import pytorch_cases as cases

F = nn.functional


@pytest.fixture(scope="module")
def pytorch():
    return dict(np.load(cases.FIXTURE))


def test_modules_match_pytorch(pytorch):
    for case, (make, specs) in cases.modules(nn).items():
        results = {f"{case}/{name}": x for name, x in cases.module_results(tv, make, specs).items()}
        assert results.keys() == {name for name in pytorch if name.startswith(f"{case}/")}
        for name, found in results.items():
            np.testing.assert_allclose(found, pytorch[name], 2e-4, 5e-5, err_msg=name, strict=True)


def test_modules_give_the_same_without_gradients(pytorch):
    for case, (make, specs) in cases.modules(nn).items():
        module = make()
        state = {name: cases.start_of(name, x.shape) for name, x in module.state_dict().items()}
        module.load_state_dict({name: x for name, x in state.items() if "num_batches" not in name})
        with tv.no_grad():
            for index, y in enumerate(cases.flat(module(*cases.inputs_for(specs)))):
                np.testing.assert_allclose(
                    y, pytorch[f"{case}/output {index}"], 2e-4, 5e-5, err_msg=case
                )


def test_optimizers_match_pytorch(pytorch):
    for name, make in cases.optimizers(tv.optim).items():
        np.testing.assert_allclose(
            cases.optimizer_result(tv, make), pytorch[name], 1e-4, 1e-5, err_msg=name
        )


@pytest.mark.parametrize("dtype", [tv.float16, tv.float32, tv.float64])
def test_optimizers_step_strided_weights_of_any_float(dtype):
    start = np.arange(12.0).reshape(3, 4)
    weight = tv.asarray(start, dtype, copy=True).mT[::2].detach().requires_grad_()
    weight.sum().backward()
    tv.optim.Adam([weight], 0.5).step()
    np.testing.assert_allclose(weight, start.T[::2] - 0.5, atol=1e-3)


def test_an_optimizer_resumes_from_its_state_dict():
    def run(model, optimizer):
        for _ in range(3):
            optimizer.zero_grad()
            tv.sin(model(np.ones((2, 3)))).sum().backward()
            optimizer.step()

    model = nn.Linear(3, 2)
    optimizer = tv.optim.Adam(model.parameters(), 0.1)
    run(model, optimizer)
    twin = pickle.loads(pickle.dumps(model))
    other = tv.optim.Adam(twin.parameters())
    other.load_state_dict(pickle.loads(pickle.dumps(optimizer.state_dict())))
    run(model, optimizer)
    run(twin, other)
    np.testing.assert_array_equal(model.weight, twin.weight)


def test_optimizers_refuse_bad_settings_and_keep_the_old():
    weights = list(nn.Linear(2, 2).parameters())
    for make in (
        lambda: tv.optim.SGD(weights, -1),
        lambda: tv.optim.SGD(weights, nesterov=True),
        lambda: tv.optim.Adam(weights, betas=(1, 0.9)),
        lambda: tv.optim.Adam(weights * 2),
        lambda: tv.optim.Adam([]),
        lambda: tv.optim.Adam([weights[0] * 2]),
        lambda: tv.optim.Adam([{"params": weights, "momentum": 0.9}]),
    ):
        with pytest.raises(tv.InputError):
            make()
    optimizer = tv.optim.SGD(weights, 0.5)
    with pytest.raises(tv.InputError, match="lr"):
        optimizer.lr = float("nan")
    assert optimizer.lr == 0.5


def test_loading_a_state_dict_changes_all_or_nothing():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    before = {name: np.array(x) for name, x in model.state_dict().items()}
    assert list(before) == [
        "0.weight",
        "0.bias",
        "1.weight",
        "1.bias",
        "1.running_mean",
        "1.running_var",
        "1.num_batches_tracked",
    ]
    changed = {name: x + 1 for name, x in before.items()}
    for bad in (
        {**changed, "1.bias": np.zeros(4)},
        {**changed, "extra": 0},
        {"0.bias": np.zeros(3)},
    ):
        with pytest.raises(tv.InputError):
            model.load_state_dict(bad)
        np.testing.assert_equal(
            {name: np.array(x) for name, x in model.state_dict().items()}, before
        )
    assert model.load_state_dict(
        {"0.bias": [1, 2, 3], "extra": 0}, strict=False
    ).unexpected_keys == ["extra"]
    assert model[0].bias.tolist() == [1, 2, 3]


def test_shared_weights_stay_shared():
    model = nn.ModuleDict({"table": nn.Embedding(4, 2), "head": nn.Linear(2, 4, bias=False)})
    model["head"].weight = model["table"].weight
    for each in (model, copy.deepcopy(model), model.to(tv.float64)):
        assert len(list(each.parameters())) == 1
        each.load_state_dict({"table.weight": np.ones((4, 2))})
        assert each["head"].weight.sum().item() == 8
        assert each["head"].weight.requires_grad
    assert model["head"].weight.dtype is tv.float64


def test_dropout_keeps_the_mean_and_only_acts_in_training():
    layer, x = nn.Dropout(0.25), tv.ones(20_000, dtype=tv.float32).requires_grad_()
    y = layer(x)
    y.sum().backward()
    assert np.mean(np.asarray(y) == 0) == pytest.approx(0.25, abs=0.02)
    assert y.mean().item() == pytest.approx(1, abs=0.03)
    np.testing.assert_allclose(x.grad, y)
    assert layer.eval()(x) is x


def test_labels_and_shapes_are_checked():
    scores = np.zeros((2, 3), np.float32)
    for labels in ([0, 3], [-1, 0]):
        with pytest.raises(IndexError, match=r"not in 0\.\.3"):
            F.cross_entropy(scores, labels)
        with pytest.raises(IndexError, match=r"not in 0\.\.3"):
            nn.Embedding(3, 2)(labels)
    with pytest.raises(TypeError, match="integers"):
        F.cross_entropy(scores, [0.0, 1.0])
    with pytest.raises(tv.InputError, match=r"\[2, 1\].*\[2\]"):
        F.mse_loss(np.zeros((2, 1)), np.zeros(2))


def test_class_weights():
    scores, weight, labels = np.log([[0.5, 0.5], [0.25, 0.75]]), [1.0, 3.0], [0, 1]
    expected = -(np.log(0.5) + 3 * np.log(0.75)) / 4
    assert F.cross_entropy(scores, labels, weight).item() == pytest.approx(expected)


def test_a_fused_activation_equals_the_separate_one():
    x, w = cases.inputs_for([(1, 2, 5, 5), (3, 2, 2, 2)])
    np.testing.assert_allclose(
        F.conv(x, w * 4, activation="relu6"), F.relu6(F.conv2d(x, w * 4)), atol=1e-6
    )
