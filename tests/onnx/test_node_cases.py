"""ONNX's own node cases, judged as its backend runner does. NODE_CASES is a regex to pick some."""

import importlib.util
import os
import re

import numpy as np
import pytest

import tenvoy as tv
from support.onnx_cases import Narrow, node_cases

HAS_ML_DTYPES = importlib.util.find_spec("ml_dtypes") is not None
# The expected values come from NumPy's random stream, so only their shapes and dtypes count.
RANDOM = re.compile(r"test_bernoulli|test_training_dropout(?!_zero_ratio)")
UNSUPPORTED = re.compile(r"test_image_decoder|test_regex_full_match")
# NumPy's float32 transform left 1.9e-7 where the answer is 0, past the cases' tolerance of 1e-7.
NOISY = re.compile(r"test_dft_inverse")
# Run as written, by any runtime, these graphs round `log(1 + tiny)` to 0.
NEED_FUSION = re.compile(r"test_logsoftmax_small_log_probability_float(32|64).*_expanded(_ver18)?$")


def fed(value):
    if not isinstance(value, Narrow):
        return value
    return (
        value.values.astype(getattr(importlib.import_module("ml_dtypes"), value.dtype))
        if HAS_ML_DTYPES
        else value.values
    )


def compare(actual, expected, rtol, atol):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            compare(*pair, rtol, atol)
    elif isinstance(expected, Narrow):
        assert actual.dtype == fed(expected).dtype
        rtol = max(rtol, 2**-6) if expected.dtype == "bfloat16" else rtol
        compare(actual.astype(expected.values.dtype), expected.values, rtol, atol)
    elif expected.dtype.kind in "OU":
        assert (actual.shape, actual.tolist()) == (expected.shape, expected.tolist())
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if not np.array_equal(actual, expected):
            assert expected.dtype.kind in "fc" or rtol == np.inf, (actual, expected)
            if rtol != np.inf:
                np.testing.assert_allclose(actual, expected, rtol, atol)


@pytest.fixture(scope="module")
def cases():
    return node_cases()


@pytest.mark.parametrize("optimize", [True, False])
def test_every_case_passes_or_is_known_to_be_unsupported(cases, optimize):
    assert len(cases) >= 2228
    picked = [case for case in cases if re.search(os.environ.get("NODE_CASES", ""), case[0])]
    picked = [case for case in picked if optimize or not NEED_FUSION.match(case[0])]
    faults = []
    for name, model, inputs, expected, rtol, atol in picked:
        atol = 1e-6 if NOISY.match(name) else atol
        try:
            if UNSUPPORTED.match(name):
                with pytest.raises(tv.UnsupportedError):
                    tv.load(model)
                continue
            outputs = tv.load(model, optimize=optimize).predict([fed(value) for value in inputs])
            compare(list(outputs.values()), expected, np.inf if RANDOM.match(name) else rtol, atol)
        except (AssertionError, tv.TenvoyError) as error:
            faults.append(f"{name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}")
    assert not faults, "\n".join([f"{len(faults)} of {len(picked)} cases fail", *faults])
