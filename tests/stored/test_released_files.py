"""Every file that 0.1.0 wrote still opens, whole. README.md says what each holds."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenvoy as tv
from tenvoy import nn

FOLDER = Path(__file__).with_name("58a6190")
EXPECTED = dict(np.load(FOLDER / "expected.npz"))
X, LABELS = EXPECTED["x"], EXPECTED["labels"]


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def assert_gives(output, name, tolerance=1e-5):
    assert_allclose(output, EXPECTED[name], rtol=1e-4, atol=tolerance)


def output_of(net):
    with tv.no_grad():
        return net.eval()(tv.asarray(X, device=net[0].weight.device)).numpy()


@pytest.mark.parametrize(
    "opened", [lambda: tv.load(FOLDER / "net.onnx"), lambda: unpickled("model")]
)
def test_the_model_predicts(opened):
    for model in (opened(), pickle.loads(pickle.dumps(opened()))):
        assert_gives(*model.predict([X]).values(), "y")


def test_the_weights_load_into_a_new_net():
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    net = nn.Sequential(*layers, nn.Linear(8, 3))
    net.load_state_dict(tv.safetensors.load(FOLDER / "net.safetensors"))
    assert_gives(output_of(net), "y")


@pytest.mark.parametrize(
    "opened", [lambda: tv.load_train(FOLDER / "paused.onnx"), lambda: unpickled("train_model")]
)
def test_training_resumes(opened):
    for model in (opened(), pickle.loads(pickle.dumps(opened()))):
        assert_gives([model.run_step([X], LABELS) for _ in range(2)], "next_losses")


def test_the_checkpoint_takes_its_next_step():
    saved = unpickled("checkpoint")
    net = saved["net"]
    optimizer = tv.optim.Adam(net.parameters(), lr=0.01)
    schedule = tv.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    optimizer.load_state_dict(saved["optimizer"])
    schedule.load_state_dict(saved["schedule"])
    assert net.training
    assert "Conv2d" in repr(net)
    assert_gives(output_of(net), "y")
    x = tv.asarray(X, device=net[0].weight.device)
    nn.functional.cross_entropy(net.train()(x), LABELS).backward()
    optimizer.step()
    schedule.step()
    # The bias before the batch norm has only rounding errors for a gradient, which Adam magnifies.
    assert_gives(output_of(net), "y_after_step", 4e-3)
    assert optimizer.param_groups[0]["lr"] == pytest.approx(0.0025)


def test_the_tensors_keep_their_values_and_types():
    saved = unpickled("tensors")
    assert_array_equal(saved["dense"].numpy(), X, strict=True)
    assert (saved["bfloat16"].dtype, saved["bfloat16"].tolist()) == (tv.bfloat16, [1.5, -2])
    assert saved["dtype"] is tv.float16
    assert saved["sparse"].todense().tolist() == [[0, 0, 0, 1], [0, 0, 0, 0], [0, 4, 0, 0]]
