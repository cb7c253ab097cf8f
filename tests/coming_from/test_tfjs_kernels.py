"""Each of tfjs's kernels against tfjs itself."""

from pathlib import Path

import numpy as np
import pytest

import tenvoy as tv
from support.in_node import in_node
from support.listings.tfjs import CASES


def mapped(function, inputs):
    if isinstance(inputs, list):
        return [function(array) for array in inputs]
    return {name: function(array) for name, array in inputs.items()}


def as_json(array):
    flat = np.ascontiguousarray(array).reshape(-1)
    data = flat.view(np.float32) if array.dtype == np.complex64 else flat.astype(float)
    return {
        "dtype": array.dtype.name,
        "shape": array.shape,
        "data": [str(v).replace("inf", "Infinity") for v in data],
    }


def from_json(tensor):
    values = np.array([float(value) for value in tensor["values"]], np.float64)
    if tensor["dtype"] == "complex64":
        values = values.view(np.complex128)
    return values.astype(tensor["dtype"]).reshape(tensor["shape"])


@pytest.fixture(scope="module")
def expected():
    """The outputs of each case."""
    requests = [
        {
            "name": case.name,
            "inputs": mapped(as_json, case.inputs),
            "attrs": {
                name: value for name, value in (case.attrs or {}).items() if value is not None
            },
        }
        for case in CASES
        if case.expected is None
    ]
    answers = iter(in_node(Path(__file__).with_name("run_kernels.mjs"), requests))
    return [
        [*map(from_json, next(answers))] if case.expected is None else [case.expected]
        for case in CASES
    ]


def test_every_kernel_has_a_case():
    assert sorted({case.name for case in CASES}) == tv.kernels.names()
    assert len(tv.kernels.names()) == 158


def run(case, widths):
    inputs = mapped(
        lambda array: array.astype(widths.get(array.dtype.name, array.dtype)), case.inputs
    )
    outputs = tv.kernels.run(case.name, inputs, case.attrs)
    return [np.asarray(output) for output in (outputs if isinstance(outputs, list) else [outputs])]


@pytest.mark.parametrize("name", sorted({case.name for case in CASES}))
def test_kernel(name, expected):
    others = [
        ({"float32": "float64", "int32": "int64", "complex64": "complex128"}, 1e-5),
        ({"float32": "float16", "int32": "int16"}, 1e-2),
    ]
    for case, wanted in zip(CASES, expected, strict=True):
        if case.name != name:
            continue
        assert [output.dtype for output in run(case, {})] == [array.dtype for array in wanted]
        for widths, tolerance in [({}, 1e-5), *others]:
            for actual, array in zip(run(case, widths), wanted, strict=True):
                assert actual.shape == array.shape
                np.testing.assert_allclose(
                    actual, array, rtol=tolerance, atol=tolerance, err_msg=str(case.attrs)
                )


def test_inputs_as_people_give_them():
    x = np.float32([1, 2])
    for inputs in ([x, 2 * x], {"tensors": [x, 2 * x]}, {"1": 2 * x, "0": x}):
        assert tv.kernels.run("Concat", inputs).tolist() == [1, 2, 2, 4]
    for other in (3, [3, 3], [3.0, 3.0], np.int32([3, 3])):
        total = tv.kernels.run("Add", {"a": x, "b": other})
        assert (total.tolist(), total.dtype) == ([4, 5], tv.float32)
    assert tv.kernels.run("Neg", {"x": [1, 2]}).dtype == tv.int32


def test_multinomial_draws_each_row_anew_with_the_right_odds():
    logits = np.log(np.float32([[0.1, 0.2, 0.7]] * 2))
    attrs = {"numSamples": 5000, "seed": 3}
    draws = np.asarray(tv.kernels.run("Multinomial", {"logits": logits}, attrs))
    np.testing.assert_allclose(np.bincount(draws.ravel()) / draws.size, [0.1, 0.2, 0.7], atol=0.02)
    assert (draws[0] != draws[1]).any()
    np.testing.assert_array_equal(tv.kernels.run("Multinomial", {"logits": logits}, attrs), draws)


def test_a_fractional_seed_draws_the_same_on_every_host():
    inputs, attrs = {"logits": np.zeros((1, 8))}, {"numSamples": 8, "seed": 0.1}
    assert tv.kernels.run("Multinomial", inputs, attrs).tolist() == [[4, 3, 1, 3, 3, 5, 2, 6]]


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("Relu", {"x": [1.0]}, {"alpha": 1}, "alpha.*Relu takes x"),
        ("Add", {"a": [1.0]}, {}, "Add takes a, b"),
        ("Conv2D", {"x": np.ones((1, 4, 4, 2)), "filter": np.ones((2, 2, 3, 1))}, {}, "3 channels"),
        ("MaxPool", {"x": np.ones((1, 4, 4, 2))}, {"filterSize": 2, "pad": "full"}, "'full'"),
        ("GatherV2", {"x": [1, 2], "indices": [-1]}, {}, "index -1"),
        ("ScatterNd", {"indices": [[0, 2]], "updates": [1]}, {"shape": [2, 2]}, "index 2"),
        ("MirrorPad", {"x": [1, 2]}, {"paddings": [[2, 0]], "mode": "reflect"}, "too wide"),
        ("Slice", {"x": [1, 2]}, {"begin": [1], "size": [2]}, "reach outside"),
    ],
)
def test_bad_input_names_the_kernel_and_the_cause(name, inputs, attrs, message):
    with pytest.raises(tv.InputError, match=f"{name}: .*{message}"):
        tv.kernels.run(name, inputs, attrs)
