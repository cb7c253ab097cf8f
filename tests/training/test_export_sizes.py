"""An exported file is right at every size that it accepts."""

import builtins
import concurrent.futures
import io
import math
import pickle
import threading

import numpy as np
import pytest

import tenvoy as tv
from support import HOST
from tenvoy import nn
from training import pytorch_cases as cases
from training.oracles import described, tried_in_onnxruntime

F = nn.functional
SIZES = (1, 2, 3, 8, 21, 1024, 1500)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def exported(function, example, **options):
    file = io.BytesIO()
    tv.export(function, example, file, **{"dynamic_axes": {"x": {0: "n"}}, **options})
    return file.getvalue()


def accepted(function, data, rest=(3,), sizes=SIZES):
    """The sizes at which the file runs. At each, both runtimes give what the function does."""
    feeds, ours, right = [{"x": normal(size, *rest)} for size in sizes], tv.load(data), []
    for size, feed, theirs in zip(sizes, feeds, tried_in_onnxruntime(data, *feeds), strict=True):
        if isinstance(theirs, str):
            with pytest.raises(tv.TenvoyError):
                ours.predict(feed)
            continue
        with tv.no_grad():
            expected = cases.flat(function(tv.array(feed["x"])))
        for found in (theirs, ours.predict(feed).values()):
            for a, b in zip(found, expected, strict=True):
                np.testing.assert_allclose(a, b.numpy(), 1e-3, 1e-3, err_msg=size, strict=True)
        right.append(size)
    return right


def written_in_parts(x):
    y, n = x * 2, x.shape[0]
    column = y[:, 1]
    y[n // 2 :] += 1
    y[-1, ::2] = n
    y.reshape(-1)[0] = 9
    tv.diagonal(y)[...] *= 3
    return y, column


def padded_to_blocks(x):
    return F.pad(x, (0, 0, 0, -x.shape[0] % 8)).reshape(-1, 8, 3).sum(axis=1)


MATRIX = np.array([[0, 2, 0], [1, 0, 3], [0, 0, 0], [4, 0, 0]], np.float32)
EVERYWHERE = {
    "half": lambda x: x[: x.shape[0] // 2],
    "roll": lambda x: (tv.roll(x, 5, 0), tv.roll(x, x.shape[0] // 2, 0), tv.roll(x, -1)),
    "padding": padded_to_blocks,
    "chunk of columns": lambda x: x.chunk(2, 1),
    "writes": written_in_parts,
    "floats": lambda x: x[: math.ceil(x.shape[0] * 0.3)] * x.shape[0] ** -0.5 / (x.size / 7),
    "sizes as tensors": lambda x: (tv.asarray(x.shape), tv.full((2,), x.shape[0]) + x.size),
    "sizes among tensors": lambda x: tv.stack([x.sum(), x.shape[0]]),
    "types of sizes": lambda x: x * isinstance(x.shape[0], int),
    "view": lambda x: x.view(x.shape[0], 3, 1).expand(-1, -1, x.shape[0] % 3 + 1),
    "sparse product": lambda x: (tv.sparse.asarray(MATRIX) @ x.T, x @ tv.sparse.asarray(MATRIX).T),
    "constant op that ONNX lacks": lambda x: x * tv.cumulative_prod(tv.ones(3, tv.float32) * 2),
    "unused op that ONNX lacks": lambda x: (tv.cumulative_prod(x, axis=0), x + 1)[1],
    "pooling": lambda x: F.adaptive_avg_pool1d(x.T[None], 3),
}


@pytest.mark.parametrize("name", EVERYWHERE)
def test_arithmetic_on_sizes_goes_into_the_graph(name):
    function = EVERYWHERE[name]
    assert accepted(function, exported(function, normal(6, 3))) == list(SIZES)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x * 2 if x.shape[0] - 1 else x, SIZES[1:]),
        (lambda x: x[: min(x.shape[0], 1024)], SIZES[:-1]),
        (lambda x: x * 2 if x.shape[0] % 2 else x, (2, 8, 1024, 1500)),
        (lambda x: x * 2 if x.size / 3 > 2.5 else x, SIZES[2:]),
        (lambda x: x.chunk(2), SIZES[1:]),
        (lambda x: x.split(1024)[-1], SIZES[:-1]),
        (lambda x: x[4], SIZES[3:]),
        (lambda x: (x > 0).astype(tv.uint8) * x.shape[0], SIZES[:-2]),
        (lambda x: x / (12 // (x.shape[0] - 2) + 20), (1, *SIZES[2:])),
    ],
)
def test_a_comparison_of_sizes_becomes_a_check(function, expected):
    assert accepted(function, exported(function, normal(6, 3))) == list(expected)


def test_a_failed_check_names_its_condition_and_line():
    data = exported(lambda x: x * 2 if x.shape[0] < 100 else x, normal(6, 3))
    message = r"needs n < 100, for line \d+ of test_export_sizes.py"
    with pytest.raises(tv.TenvoyError, match=message):
        tv.load(data).predict([normal(100, 3)])
    assert "needs n < 100" in tried_in_onnxruntime(data, {"x": normal(100, 3)})[0]


def test_squeezing_every_axis_fails_where_the_rank_would_change():
    def function(x):
        return x.squeeze().sum(axis=-2)

    data = exported(function, normal(2, 1, 3, 5))
    assert accepted(function, data, (1, 3, 5), (1, 2, 5)) == [2, 5]


def test_axes_of_one_name_must_have_one_size():
    axes = {"x": {0: "n"}, "y": {0: "n"}}
    data = exported(lambda x, y: x / y.shape[0], (normal(4), normal(4)), dynamic_axes=axes)
    same, different = ({"x": normal(2), "y": normal(size)} for size in (2, 3))
    found = tried_in_onnxruntime(data, same, different)
    np.testing.assert_allclose(found[0][0], normal(2) / 2)
    assert "needs n == n" in found[1]


def in_blocks(x):
    return sum(x[start : start + 1024].sum() for start in range(0, x.shape[0], 1024))


def written_through_a_copy_or_view(x):
    x.T.reshape(-1)[0] = 9
    return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[: min(int(x.shape[0]), 1024)],
        lambda x: x / math.sqrt(x.shape[0]),
        lambda x: x * np.minimum(x.shape[0], 100).item(),
        lambda x: x * {6: 1}.get(x.shape[0], 2),
        lambda x: x * len(f"{x.shape}"),
        lambda x: x * len([0] * x.shape[0]),
        lambda x: x * x.shape[0].bit_length(),
        lambda x: x * pickle.loads(pickle.dumps(x.shape[0])),
        lambda x: tv.stack(tv.unstack(x)[::2]),
        in_blocks,
        written_through_a_copy_or_view,
    ],
)
def test_a_plain_size_is_refused_or_keeps_a_default_axis_fixed(function):
    with pytest.raises(tv.UnsupportedError, match=r"line \d+ of .*test_export_sizes.py"):
        exported(function, normal(6, 3))
    data = exported(function, normal(6, 3), dynamic_axes=None)
    assert described(data)["inputs"] == {"x": [6, 3]}
    assert accepted(function, data, sizes=(1, 6, 1500)) == [6]


def test_exports_at_one_time_leave_each_other_and_the_builtins_alone():
    before, weight, refusals = dict(vars(builtins)), tv.full(3, 2.0, tv.float32), []

    def export_another():
        try:
            exported(lambda x: in_blocks(x * weight), np.ones((4, 3), "f4"))
        except tv.UnsupportedError as error:
            refusals.append(error)

    def function(x):
        y = x * weight
        assert vars(builtins) == before
        if HOST == "pyodide":
            export_another()
        else:
            (thread := threading.Thread(target=export_another)).start()
            thread.join()
        return (y * weight)[: x.shape[0] // 2]

    assert accepted(function, exported(function, normal(6, 3))) == list(SIZES)
    assert len(refusals) == 1 + len(SIZES)


def test_a_tensor_that_the_trace_did_not_see_computed_is_refused():
    def elsewhere(x):
        if HOST == "pyodide":
            return nn.Parameter(x * 2) + 1
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: x * 2).result() + 1

    with pytest.raises(tv.UnsupportedError, match="computed outside the export"):
        exported(elsewhere, normal(6, 3))


def test_what_a_model_keeps_from_an_export_goes_on_working():
    class Cached(nn.Module):
        length = 0

        def forward(self, x):
            if x.shape[0] > self.length:
                self.length = x.shape[0]
                self.places = tv.arange(self.length, dtype=tv.float32)[:, None]
            return x + self.places[: x.shape[0]] / self.length * self.length

    model = Cached()
    data = exported(model, normal(6, 3))
    assert repr((model.length, model.places.shape)) == "(6, (6, 1))"
    assert tv.zeros(model.length)[: model.length - 1].shape == (5,)
    assert accepted(model, exported(model, normal(4, 3))) == [1, 2, 3]
    assert accepted(model, data) == list(SIZES)


def test_plain_networks_need_no_checks():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 2)
    facts = described(exported(nn.Sequential(*layers), normal(1, 3, 6, 6)))
    assert set(facts["ops"]) == {
        *("Conv", "BatchNormalization", "MaxPool", "Constant", "Reshape", "Gemm", "Identity")
    }
    assert facts["outputs"] == {"output": ["n", 2]}


def test_gradients_export_with_their_sizes():
    def slope(x):
        with tv.enable_grad():
            x = x.detach().requires_grad_()
            return tv.grad((tv.tanh(x) * x.sum(axis=0)).mean(), [x])[0]

    assert accepted(slope, exported(slope, normal(6, 3)), sizes=(2, 9)) == [2, 9]
