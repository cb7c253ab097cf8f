"""What shares memory with what, and where a gradient could be lost on the way out."""

import inspect
import random

import numpy as np
import pytest

import tenvoy as tv
from tenvoy.nn import functional as F


@pytest.mark.parametrize("on_tape", [False, True])
def test_one_element_is_a_value_of_its_own(on_tape):
    x = tv.asarray(np.arange(20.0), requires_grad=on_tape) * 1
    x[0], x[1] = x[1], x[0]
    assert x[:2].tolist() == [1, 0]
    random.Random(0).shuffle(x)
    assert sorted(x.tolist()) == list(range(20))
    grid = x.reshape(4, 5)
    elements = [grid[1, 2], grid[np.int64(1), -3], grid[1][2], list(grid[1])[2]]
    view, before = grid[1, 2, ...], grid[1, 2].item()
    grid[1, 2] += 100
    assert [element.item() for element in elements] == [before] * 4
    assert view.item() == before + 100


def convolved(requires_grad=False):
    rng = np.random.default_rng(0)
    weight = tv.asarray(rng.standard_normal((16, 3, 3, 3), np.float32), requires_grad=requires_grad)
    images = rng.standard_normal((2, 3, 12, 12), np.float32)
    return F.max_pool2d(F.conv2d(images, weight).relu(), 2) * 1, weight


VIEWS = {
    "whole": lambda y, view: view(y, -1, 400),
    "row": lambda y, view: view(y[1], -1),
    "channels": lambda y, view: view(y[:, 4:8], 2, -1),
    "twice": lambda y, view: view(view(y, 2, -1)[1:], 20, 20).T,
}


@pytest.mark.parametrize("taken", VIEWS.values(), ids=VIEWS)
def test_a_view_of_a_convolutions_result_follows_writes_both_ways(taken):
    y, _ = convolved()
    array = np.array(y, order="C")
    ours, theirs = taken(y, tv.Tensor.view), taken(array, np.ndarray.reshape)
    for whole, part in ((y, ours), (array, theirs)):
        part[..., :3] = 7
        whole[1] += 1
        part *= 2
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(y, array)


@pytest.mark.parametrize("taken", VIEWS.values(), ids=VIEWS)
def test_gradients_follow_writes_through_such_a_view(taken):
    gradients = []
    for layout in (lambda y: y, tv.copy):
        y, weight = convolved(requires_grad=True)
        y = layout(y)
        part = taken(y, tv.Tensor.view)
        part[..., :3] = 0
        y += 1
        gradients += tv.grad(y.sin().sum() + part.cos().sum(), weight)
    np.testing.assert_allclose(*gradients, rtol=1e-4, atol=1e-4)


def test_a_view_that_pytorch_refuses_is_refused():
    with pytest.raises(tv.InputError, match="no view"):
        tv.arange(6).reshape(2, 3).T.view(-1)


@pytest.mark.parametrize("convert", [np.exp, np.asarray, np.from_dlpack, lambda x: np.array([x])])
def test_numpy_never_drops_a_gradient_silently(convert):
    x = tv.asarray([1.0, 2.0], requires_grad=True)
    for tensor in (x, x * 2, x[:1]):
        with pytest.raises(TypeError, match=r"detach\(\)"):
            convert(tensor)
        with tv.no_grad():
            np.testing.assert_array_equal(convert(tensor), convert(tensor.detach()))
    assert np.sum(x).requires_grad
    assert (np.ones(2) * x).requires_grad


def test_dlpack_exports_with_each_option():
    x = tv.arange(4.0)
    np.testing.assert_array_equal(np.from_dlpack(x), [0, 1, 2, 3])
    for options in ({"max_version": (1, 0)}, {"dl_device": (1, 0)}, {"copy": True}):
        assert type(x.__dlpack__(**options)).__name__ == "PyCapsule"
    with pytest.raises(BufferError, match="device"):
        x.__dlpack__(dl_device=(2, 0))


def test_cpu_names_a_device_everywhere():
    x = tv.ones(2, device="cpu")
    made = [tv.asarray([1], device="cpu"), x.to_device("cpu"), tv.zeros_like(x, device="cpu")]
    made += [x.astype("int8", device="cpu"), tv.fft.fftfreq(4, device="cpu"), x.to("cpu")]
    made += [tv.sparse.eye(2, device="cpu"), tv.random.default_rng(0).normal(size=2, device="cpu")]
    assert {tensor.device for tensor in made} == {tv.ones(1).device}


def test_each_method_shows_its_own_arguments():
    for name, method in inspect.getmembers(tv.Tensor, inspect.isfunction):
        assert not {"args", "kwargs"} & set(inspect.signature(method).parameters), name
