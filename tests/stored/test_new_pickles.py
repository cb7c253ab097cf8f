"""A new pickle names only public paths, so that moving a private file never breaks one."""

import inspect
import io
import pickle
from pathlib import Path

import numpy as np
import pytest

import tenvoy as tv
from tenvoy import nn
from tenvoy.optim import lr_scheduler

NET = Path(__file__).with_name("58a6190") / "net.onnx"
X = np.zeros((2, 1, 6, 6), np.float32)


def private_names(value):
    """Also checks that the pickle opens again."""
    named = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    assert type(Noting(io.BytesIO(pickle.dumps(value))).load()) is type(value)
    return {name for name in named if name.startswith("tenvoy") and "._" in name}


def classes(module, base):
    found = (getattr(module, name) for name in dir(module) if not name.startswith("_"))
    return [kind for kind in found if isinstance(kind, type) and issubclass(kind, base)]


def made(kind, **given):
    """An instance with those of `given` that it takes. Its other required arguments are 2."""
    arguments = {
        p.name: given.get(p.name, 2)
        for p in inspect.signature(kind).parameters.values()
        if p.kind is p.POSITIONAL_OR_KEYWORD and (p.name in given or p.default is p.empty)
    }
    return kind(**arguments)


def raised(call):
    with pytest.raises(tv.TenvoyError) as caught:
        call()
    return caught.value


def hooked():
    layer = nn.Linear(2, 2)
    layer.register_forward_hook(print)
    return layer


def trained():
    model = tv.load_train(NET, tv.devices()[-1], loss=nn.CrossEntropyLoss())
    model.resize({"x": X.shape})
    model.run_step([X], [0, 1])
    return model


VALUES = {
    "tensors": lambda: [tv.ones(2), tv.ones(2, dtype=tv.bfloat16), nn.Parameter(tv.ones(2))],
    "dtypes": lambda: [tv.float32, tv.bool, tv.bfloat16, tv.finfo(tv.float16), tv.iinfo(tv.int8)],
    "results": lambda: [tv.unique_all(tv.ones(2)), tv.top_k(tv.ones(2), 1)],
    "sparse": lambda: tv.sparse.eye(3),
    "generator": lambda: tv.random.Generator(0),
    "functions": lambda: [tv.exp, tv.add, tv.linalg.norm, tv.fft.fft, nn.functional.relu],
    "devices": tv.devices,
    "raw tensors": lambda: tv.TensorData("x", (2,), tv.float32),
    "errors": lambda: [kind("why") for kind in classes(tv, Exception)],
    "raised errors": lambda: [raised(lambda: tv.ones(2)[3]), raised(lambda: tv.asarray("a"))],
    "hooks": hooked,
    "loading's report": lambda: nn.ReLU().load_state_dict({}),
    "model": lambda: tv.load(NET),
    "descriptions": lambda: tv.load(NET).inputs,
    "profile": lambda: tv.load(NET).profile([X], runs=1),
    "trained model": trained,
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    assert not private_names(VALUES[name]())


def test_every_module():
    given = {
        "encoder_layer": nn.TransformerEncoderLayer(2, 1, 2),
        "decoder_layer": nn.TransformerDecoderLayer(2, 1, 2),
        "unflattened_size": (1, 2),
    }
    modules = [made(kind, **given) for kind in classes(nn, nn.Module)]
    assert len(modules) > 60
    assert not private_names(modules)


def test_every_optimizer_and_schedule():
    weights, schedule = list(nn.Linear(2, 2).parameters()), lr_scheduler.LRScheduler
    kinds = set(classes(tv.optim, tv.optim.Optimizer)) - {tv.optim.Optimizer}
    values = [made(kind, params=weights) for kind in kinds]
    for kind in set(classes(lr_scheduler, schedule)) - {schedule}:
        optimizer = tv.optim.SGD(weights, lr=0.1)
        parts = [lr_scheduler.StepLR(optimizer, 1) for _ in range(2)]
        given = {"milestones": [1], "lr_lambda": abs, "total_steps": 9, "schedulers": parts}
        values.append(made(kind, optimizer=optimizer, **given))
    assert len(values) > 8
    assert not private_names(values + [value.state_dict() for value in values])
