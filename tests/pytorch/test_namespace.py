"""`tenvoy.torch` against real PyTorch, and beside the rest of tenvoy."""

import io
import re
import sys

import numpy as np
import pytest

import tenvoy as tv
from pytorch import differential, layer_cases, tensor_cases
from tenvoy import torch
from tenvoy.torch import nn

CASES = tensor_cases.tensor_cases([name[:-1] for name in dir(torch.Tensor) if name[-1] == "_"])
SPACES = """torch torch.Tensor torch.nn torch.nn.functional torch.optim torch.autograd torch.fft
    torch.linalg torch.distributions torch.utils.data torch.special""".split()


def public(space):
    found = eval(space)
    return [name for name in getattr(found, "__all__", dir(found)) if name[0] != "_"]


LACKING = f"[n for s, names in { {s: public(s) for s in SPACES} }.items() for n in names "
LACKING += "if not hasattr(eval(s), n)]"
SOURCES = (*CASES, LACKING)


@pytest.mark.parametrize("source", CASES)
def test_it_gives_what_pytorch_does(source):
    differential.check(torch, source, SOURCES, aliasing=True)


def test_every_public_name_is_pytorchs_and_has_a_case():
    # PyTorch has the module `optim.optimizer`, but not as an attribute.
    assert differential.expected(SOURCES, True)[LACKING]["values"] == ["install", "optimizer"]
    words = set(re.findall(r"\w+", " ".join([*CASES, *layer_cases.ALL])))
    # Files and exports have tests of their own, and one rule makes all the forms that end in "_".
    words |= {"install", "load", "save", "serialization", "onnx", *(f"{word}_" for word in words)}
    words |= {"function", "optimizer", "lr_scheduler", "parallel"}
    assert {name for space in SPACES for name in public(space)} - words == set()


def test_what_it_lacks_says_so():
    with pytest.raises(AttributeError, match=r"tenvoy\.torch\.nn has no 'CTCLoss'"):
        _ = nn.CTCLoss
    with pytest.raises(TypeError, match="interpolation"):
        torch.quantile(torch.ones(2), 0.5, interpolation="lower")
    with pytest.raises(RuntimeError, match="only the device"):
        nn.Linear(1, 1).to("cuda")


def test_install_answers_the_imports(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    torch.install()
    try:
        scope = {}
        exec("import torch.nn.functional as F, torch.backends.cudnn, torch.utils.data", scope)
        exec("from torch.optim.lr_scheduler import StepLR", scope)
        exec("from torch.nn.utils.rnn import pad_sequence", scope)
        assert (scope["torch"], scope["F"]) == (torch, nn.functional)
        with pytest.raises(ImportError, match=r"has no torch\.jit"):
            exec("import torch.jit")
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "torch"]:
            del sys.modules[name]


def test_memory_and_the_tape_are_shared_with_tenvoy():
    own = tv.ones(2, tv.float32, requires_grad=True)
    theirs = torch.as_tensor(own)
    assert tv.asarray(theirs) is own
    (tv.nn.functional.relu(theirs * 3) + theirs).sum().backward()
    assert theirs.grad.tolist() == [4, 4]
    assert isinstance(tv.nn.Sequential(tv.nn.Linear(2, 1))(theirs), tv.Tensor)


def test_a_training_step_compiles():
    def losses(wrap):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(True), nn.Linear(4, 2))
        optimizer, x = torch.optim.Adam(model.parameters(), 0.1), torch.randn(3, 8)

        @wrap
        def step(x):
            optimizer.zero_grad()
            loss = model(x.t().contiguous().view(x.size(1), -1)).max(1).values.square().mean()
            loss.backward()
            optimizer.step()
            return loss

        found = [step(x) for _ in range(6)]
        assert all(isinstance(loss, torch.Tensor) for loss in found)
        return [loss.item() for loss in found], getattr(step, "replays", 0)

    compiled, replays = losses(tv.compile)
    assert (compiled, replays) == (pytest.approx(losses(lambda f: f)[0], 1e-3), 4)


def test_a_model_exports():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.out = nn.Conv2d(1, 2, 3), nn.Linear(8, 3)

        def forward(self, x):
            return self.out(torch.relu(self.conv(x)).reshape(x.size(0), -1))[:, 1:].softmax(dim=1)

    model, file, x = Net(), io.BytesIO(), torch.randn(5, 1, 4, 4)
    torch.onnx.export(model, (x[:2],), file, input_names=["x"], dynamic_axes={"x": {0: "n"}})
    (y,) = tv.load(file.getvalue()).predict([x.numpy()]).values()
    np.testing.assert_allclose(y, model(x).detach().numpy(), atol=1e-5)
