"""NumPy references for products, convolution and pooling, and a way to call those ops."""

import math

import numpy as np

import tenvoy as tv
from tenvoy import _hosts
from tenvoy._core.dispatch import apply, apply_many

_erf = np.vectorize(math.erf, otypes=[float])

ACTIVATIONS = [
    (None, [], lambda x: x),
    ("relu", [], lambda x: np.maximum(x, 0)),
    ("clip", [-0.5, 2.0], lambda x: np.clip(x, -0.5, 2)),
    ("leaky_relu", [0.1], lambda x: np.where(x < 0, 0.1 * x, x)),
    ("sigmoid", [], lambda x: 0.5 + np.tanh(x / 2) / 2),
    ("tanh", [], np.tanh),
    ("gelu", [], lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2),
    ("silu", [], lambda x: x * (0.5 + np.tanh(x / 2) / 2)),
    ("hard_swish", [], lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
]


def _operands(values):
    e = _hosts.shared_engine(None)
    return [tv.Tensor(e, e.from_numpy(v)) if isinstance(v, np.ndarray) else v for v in values]


def run(op, *inputs, **attrs):
    outputs = [np.asarray(output) for output in apply_many(op, *_operands(inputs), **attrs)]
    return outputs[0] if len(outputs) == 1 else outputs


def packed(op, weights, **attrs):
    return apply(op, *_operands([weights]), **attrs)


def random_array(rng, shape, dtype):
    kind = np.dtype(dtype).kind
    if kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype))
    values = rng.standard_normal(shape)
    if kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values > 1 if kind == "b" else values).astype(dtype)


def assert_close(actual, expected):
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
        tolerance = min(100 * float(np.finfo(expected.dtype).eps), 4e-3) * largest
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def taps(padded, kernel, strides, dilations):
    """Each tap, and the view of the padded input that it reads."""
    geometry = list(zip(padded.shape[2:], kernel, strides, dilations, strict=True))
    for tap in np.ndindex(*kernel):
        spans = [
            slice(t * d, size - (k - 1 - t) * d, s)
            for t, (size, k, s, d) in zip(tap, geometry, strict=True)
        ]
        yield tap, padded[(..., *spans)]


def pad(x, pads, value=0):
    rank = x.ndim - 2
    widths = [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)]
    return np.pad(x, widths, constant_values=value)


def conv(x, w, strides, dilations, pads, groups):
    wide = np.float64 if x.dtype.kind == "f" else x.dtype
    grouped = w.astype(wide).reshape(groups, -1, *w.shape[1:])
    total = 0
    for tap, view in taps(pad(x.astype(wide), pads), w.shape[2:], strides, dilations):
        columns = view.reshape(len(x), groups, w.shape[1], math.prod(view.shape[2:]))
        total = total + grouped[(..., *tap)] @ columns
    return total.reshape(len(x), len(w), *view.shape[2:]).astype(x.dtype)


def random_geometry(rng, rank, most_taps=4):
    """A kernel shape, an input size that fits it, and the window's attributes."""
    kernel = rng.integers(1, most_taps + 1, rank)
    dilations = rng.choice([1, 1, 2, 3], rank)
    size = (kernel - 1) * dilations + rng.integers(1, [40, 9, 4][rank - 1], rank)
    size[-1] += rng.choice([0, 0, 30, 150]) // rank
    attrs = {
        "strides": rng.choice([1, 1, 2, 3], rank).tolist(),
        "dilations": dilations.tolist(),
        "pads": rng.integers(0, np.tile(kernel, 2)).tolist(),
    }
    return kernel.tolist(), size.tolist(), attrs
