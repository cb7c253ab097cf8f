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
    np.testing.assert_allclose(weight.numpy(), start.T[::2] - 0.5, atol=1e-3)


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
    np.testing.assert_array_equal(model.weight.numpy(), twin.weight.numpy())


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
    assert np.mean(y.numpy() == 0) == pytest.approx(0.25, abs=0.02)
    assert y.mean().item() == pytest.approx(1, abs=0.03)
    np.testing.assert_allclose(x.grad, y.numpy())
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


@pytest.mark.parametrize("lambd", [-1, float("nan")])
def test_softshrink_refuses_a_size_that_is_no_distance(lambd):
    with pytest.raises(tv.InputError, match="lambd"):
        F.softshrink(tv.ones(3), lambd)


def test_class_weights():
    scores, weight, labels = np.log([[0.5, 0.5], [0.25, 0.75]]), [1.0, 3.0], [0, 1]
    expected = -(np.log(0.5) + 3 * np.log(0.75)) / 4
    assert F.cross_entropy(scores, labels, weight).item() == pytest.approx(expected)


def test_a_fused_activation_equals_the_separate_one():
    x, w = cases.inputs_for([(1, 2, 5, 5), (3, 2, 2, 2)])
    np.testing.assert_allclose(
        F.conv(x, w * 4, activation="relu6"), F.relu6(F.conv2d(x, w * 4)), atol=1e-6
    )


def test_schedules_match_pytorch(pytorch):
    for name, rates in cases.schedules(tv).items():
        np.testing.assert_allclose(rates, pytorch[name], 1e-9, err_msg=name)


def test_a_schedule_resumes_from_its_state_dict():
    def made():
        optimizer = tv.optim.SGD(nn.Linear(1, 1).parameters(), 1.0)
        return optimizer, tv.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)

    first, second = made(), made()
    for _ in range(4):
        first[1].step()
    for old, new in zip(first, second, strict=True):
        new.load_state_dict(old.state_dict())
    second[1].step()
    assert second[0].lr == pytest.approx(0.5)


def test_a_second_schedule_starts_from_the_optimizers_own_rate():
    optimizer = tv.optim.SGD(nn.Linear(1, 1).parameters(), 1.0)
    tv.optim.lr_scheduler.LinearLR(optimizer, 0.25)
    assert tv.optim.lr_scheduler.LambdaLR(optimizer, lambda _: 0.5).get_last_lr() == [0.5]


def test_a_child_may_override_train():
    class Frozen(nn.BatchNorm1d):
        def train(self, mode=True):
            return super().train(False)

    model = nn.Sequential(nn.Dropout(), Frozen(2)).train()
    assert [module.training for module in model] == [True, False]


def test_settings_of_a_module_may_change_even_when_compiled():
    loss = nn.L1Loss()
    compiled, x = tv.compile(lambda x: loss(x, x * 2)), tv.asarray([1.0, 3.0])
    assert [compiled(x).item() for _ in range(3)] == [2] * 3
    loss.reduction = "sum"
    assert compiled(x).item() == 4


@pytest.mark.filterwarnings("ignore::tenvoy.CompileWarning")
def test_a_hook_sees_each_call_even_when_compiled():
    model, seen, x = nn.Sequential(nn.Linear(2, 2), nn.ReLU()), [], tv.ones((1, 2))
    compiled = tv.compile(model)
    for layer, hook in enumerate([lambda module, given, y: seen.append(y), lambda *_: -x]):
        for _ in range(3):
            compiled(x)
        handle = model[layer].register_forward_hook(hook)
        results = [compiled(x).min().item() for _ in range(4)]
        handle.remove()
    assert (len(seen), results) == (4, [-1] * 4)
    assert compiled(x).min().item() >= 0


def test_a_parameter_is_not_replaced_by_what_would_not_be_trained():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="weight takes a Parameter"):
        layer.weight = layer.weight * 2
    layer.weight.data = np.eye(2)
    layer.weight.data -= 1
    assert layer.state_dict()["weight"].tolist() == [[0, -1], [-1, 0]]
    with pytest.raises(tv.UnsupportedError, match="proj_size"):
        nn.LSTM(2, 2, proj_size=1)


def test_containers_keep_all_that_is_added():
    tail = nn.Sequential(nn.ReLU(), nn.Tanh(), nn.ELU())[1:].append(nn.Flatten())
    assert [name for name, _ in tail.named_children()] == ["1", "2", "3"]
    weights = nn.ParameterList([nn.Parameter(np.ones(2))]).append(nn.Parameter(np.ones(3)))
    assert [(name, w.size) for name, w in weights.named_parameters()] == [("0", 2), ("1", 3)]
    table = nn.Embedding.from_pretrained(np.eye(3))
    assert (table([2]).tolist(), table.weight.requires_grad) == ([[0, 0, 1]], False)


def test_in_place_writes_over_its_input_and_channels_drop_whole():
    x = tv.asarray([-1.0, 2.0])
    assert F.relu(x, inplace=True) is x
    assert x.tolist() == [0, 2]
    tv.random.seed(0)
    sums = F.dropout2d(np.ones((4, 8, 3, 3)), 0.5).sum(axis=(2, 3))
    assert set(sums.ravel().tolist()) == {0, 18}


def test_norms_of_half_precision_do_not_overflow():
    x = tv.asarray([[300, 400], [0, 0]], tv.float16)
    np.testing.assert_allclose(F.normalize(x), [[0.6, 0.8], [0, 0]], atol=1e-3)
    np.testing.assert_allclose(F.cosine_similarity(x, x[:1, ::-1]), [0.96, 0], atol=2e-3)
    weight = nn.Parameter(x)
    weight.grad = x.copy()
    assert nn.utils.clip_grad_norm_(weight, 5).item() == 500
    np.testing.assert_allclose(weight.grad[0], [3, 4], 1e-3)


def test_zero_grad_may_keep_the_tensors_and_step_takes_a_closure():
    weight = nn.Parameter(np.ones(2))
    optimizer = tv.optim.SGD([weight], 0.5)
    assert optimizer.step(lambda: weight.sum().backward() or 7) == 7
    optimizer.zero_grad(set_to_none=False)
    assert (weight.tolist(), weight.grad.tolist()) == ([0.5, 0.5], [0, 0])


def test_kaiming_follows_its_mode_and_activation():
    tv.random.seed(0)
    weight = nn.init.kaiming_normal_(tv.zeros((400, 50)), mode="fan_out", nonlinearity="tanh")
    assert weight.std().item() == pytest.approx(5 / 3 / 20, rel=0.03)


def test_what_would_quietly_differ_from_pytorch_is_refused():
    x, attention = np.ones((3, 2, 4), np.float32), nn.MultiheadAttention(4, 2)
    with pytest.raises(TypeError, match="boolean or float"):
        attention(x, x, x, np.ones((2, 3), np.int64))
    with pytest.raises(TypeError, match="boolean or float"):
        F.scaled_dot_product_attention(x, x, x, np.eye(2, dtype=np.uint8))
    with pytest.raises(tv.InputError, match=r"\[1, 3\], not \[2, 3\]"):
        attention(x, x, x, np.ones((1, 3), bool))
    with pytest.raises(tv.InputError, match="needs dim"):
        nn.Softmax()(x)


def test_an_infinite_weight_stays_infinite():
    for make in (tv.optim.SGD, tv.optim.AdamW):
        mask = nn.Parameter([0, -np.inf])
        F.softmax(mask)[0].backward()
        make([mask]).step()
        assert mask.tolist() == [0, -np.inf]


def test_the_mean_loss_of_a_large_half_precision_batch_is_finite():
    loss = F.cross_entropy(np.zeros((100_000, 2), np.float16), np.zeros(100_000, np.uint8))
    assert (loss.dtype, loss.item()) == (tv.float16, pytest.approx(np.log(2), 1e-3))
