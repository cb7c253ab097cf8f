"""`torch.save` and `torch.load`, and the pickles of release 0.1.0."""

import copy
import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import tenvoy as tv
from pytorch import differential
from tenvoy import torch
from tenvoy.torch import nn

CHECKPOINT = """
import io
model = fix(nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)))
optimizer = optim.Adam(model.parameters())
model(k(4, 2)).square().sum().backward()
a = k(3, 4)
views = a.t(), a[1:, ::2], a[0].expand(2, 4), a[2, 3], a[:0], a.bfloat16(), a > 0, z(2).detach()
others = np.ones(2), np.float64(2), a.shape, torch.half, {1}, 1j, nn.Parameter(a).requires_grad
saved = {"model": model.state_dict(), "views": views, "others": others}
"""
WRITE = (
    f"{CHECKPOINT}f = io.BytesIO(); torch.save(saved, f); saved, np.frombuffer(f.getvalue(), 'u1')"
)


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    return io.BytesIO(file.getvalue())


def test_each_side_reads_what_the_other_wrote():
    values, data = differential.outcome(torch, WRITE, False)["values"]
    read = f"import io; torch.load(io.BytesIO({data.tobytes()}), weights_only=False)"
    written, read_there = differential.in_pytorch((WRITE, read), False)
    differential.assert_same(values, read_there["values"])
    read_here = torch.load(io.BytesIO(written["values"][1].tobytes()), map_location="cpu")
    differential.assert_same(differential.described(read_here, []), written["values"][0])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.head = nn.TransformerEncoderLayer(2, 1, 2, 0.0), nn.Linear(2, 2)
        self.head.weight = self.layer.linear1.weight

    def forward(self, x):
        return self.head(self.layer(x))


def test_a_whole_module_loads_once_it_is_allowed():
    model, x = Net(), torch.randn(3, 2)
    with pytest.raises(pickle.UnpicklingError, match="Net, and loading runs no code"):
        torch.load(saved(model))
    loaded = torch.load(saved(model), weights_only=False)
    for twin in loaded, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert twin.head.weight is twin.layer.linear1.weight
        assert twin(x).equal(model(x))
    with torch.serialization.safe_globals([nn.Linear]):
        assert torch.load(saved(model.head)).bias.equal(model.head.bias)


def test_loading_calls_nothing_that_a_file_names(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match="runs no code"):
        torch.load(saved(Maker()), weights_only=False)
    assert not list(tmp_path.iterdir())
    with pytest.raises(pickle.UnpicklingError, match="not numbers"):
        torch.load(saved(np.array([None])))
    with pytest.raises(pickle.UnpicklingError, match="no whole file"):
        torch.load(io.BytesIO(saved([1]).getvalue()[:-30]))


def test_layers_optimizers_and_schedules_of_the_first_release_go_on():
    """The file holds what 0.1.0 pickled, and the results that it then gave."""
    stored = pickle.loads(Path(__file__).with_name("layers_0.1.0.pickle").read_bytes())
    for layer, inputs, result in stored["layers"]:
        y = layer(*inputs)
        y = y[0] if isinstance(y, tuple) else y
        np.testing.assert_allclose(y.numpy(), result, 1e-3, 1e-4, err_msg=repr(layer))
    for weight, optimizer, schedule, result in stored["runs"]:
        for _ in range(3):
            optimizer.zero_grad()
            (weight**3).sum().backward()
            optimizer.step()
            schedule.step(*[1.0] * isinstance(schedule, tv.optim.lr_scheduler.ReduceLROnPlateau))
        np.testing.assert_allclose(weight.numpy(), result, 1e-5)
