"""The attention and rotary ops against NumPy in float64."""

import numpy as np
import pytest

import tenvoy as tv
from tenvoy._core.dispatch import apply


def reference(q, k, v, mask=None, scale=None, causal=False, causal_offset=None, softcap=0):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    if q.ndim > 2:
        k, v = (np.repeat(x, max(q.shape[-3] // x.shape[-3], 1), -3) for x in (k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        queries, keys = scores.shape[-2:]
        offset = keys - queries if causal_offset is None else causal_offset
        scores = np.where(np.tri(queries, keys, offset, bool), scores, -np.inf)
    highest = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(np.isneginf(highest), 0, highest))
    total = weights.sum(-1, keepdims=True)
    return weights / np.where(total == 0, 1, total) @ v


def attention(*operands, **attrs):
    tensors = [x if x is None or isinstance(x, tv.Tensor) else tv.asarray(x) for x in operands]
    return np.asarray(apply("attention", *tensors, **attrs))


def scrambled(rng, array):
    """The same elements, in a random memory order."""
    order = rng.permutation(array.ndim)
    stored = tv.asarray(np.ascontiguousarray(array.transpose(order)))
    return apply("permute", stored, axes=np.argsort(order).tolist())


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12), ("float16", 4e-3)]
)
def test_random_shapes_masks_and_layouts(dtype, tolerance):
    rng = np.random.default_rng(0)
    for _ in range(60):
        batch, shared, group = rng.integers(1, 3, 3)
        queries, keys = rng.choice([1, 3, 5, 24, 49]), rng.choice([1, 7, 16, 33, 530])
        depth, width = rng.choice([1, 8, 19, 64], 2)
        q = rng.standard_normal((batch, shared * group, queries, depth)).astype(dtype)
        k = rng.standard_normal((rng.choice([1, batch]), shared, keys, depth)).astype(dtype)
        v = rng.standard_normal((batch, shared, keys, width)).astype(dtype)
        full = (batch, shared * group, queries, keys)
        shape = [rng.choice([1, size]) for size in full][rng.integers(0, 4) :]
        mask = [None, rng.random(shape) < 0.7, rng.standard_normal(shape).astype(dtype)][
            rng.integers(3)
        ]
        attrs = [
            {},
            {"scale": 0.3, "softcap": 2.0},
            {"causal": True},
            {"causal": True, "causal_offset": int(rng.integers(-3, 4))},
        ][rng.integers(4)]
        operands = [x if x is None else scrambled(rng, x) for x in (q, k, v, mask)]
        result = attention(*operands, **attrs)
        assert result.dtype == dtype
        np.testing.assert_allclose(
            result, reference(q, k, v, mask, **attrs), atol=tolerance, rtol=0
        )


def test_long_causal_sequence_with_growing_scores():
    rng = np.random.default_rng(1)
    q, k, v = rng.standard_normal((3, 1100, 8), np.float32)
    k *= np.linspace(0, 20, 1100, dtype=np.float32)[:, None]
    expected = reference(q, k, v, causal=True)
    np.testing.assert_allclose(attention(q, k, v, causal=True), expected, atol=1e-4)


def test_nan_stays_in_its_row():
    q, k, v = np.ones((3, 6, 4), np.float32)
    q[2, 1] = np.nan
    assert np.isnan(attention(q, k, v)).all(-1).tolist() == [row == 2 for row in range(6)]


def test_empty_axes():
    for queries, keys, depth, width in 2 - 2 * np.eye(4, dtype=int):
        q, k, v = (
            np.ones((2, *s), np.float32) for s in [(queries, depth), (keys, depth), (keys, width)]
        )
        np.testing.assert_array_equal(attention(q, k, v, scale=1), reference(q, k, v, scale=1))


def test_mismatched_operands():
    x = np.ones((3, 2, 4), np.float32)
    for operands in [
        (x, x[..., :3], x),
        (x, x, x[:, :1]),
        (x, x[:2], x),
        (x[0, 0], x, x),
        (x, x, x, x),
    ]:
        with pytest.raises(tv.InputError, match=r"attention: .*(do not fit|cannot broadcast)"):
            attention(*operands)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_is_a_complex_product(interleaved):
    rng = np.random.default_rng(2)
    for size, pairs in [(8, 4), (11, 3), (64, 32)]:
        x = rng.standard_normal((2, 3, 5, size), np.float32)
        angles = rng.standard_normal((2, 1, 5, pairs), np.float32)
        halves = (slice(0, pairs), slice(pairs, 2 * pairs))
        real, imaginary = (
            (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)) if interleaved else halves
        )
        turned = (x[..., real] + 1j * x[..., imaginary]) * np.exp(1j * angles)
        expected = x.copy()
        expected[..., real], expected[..., imaginary] = turned.real, turned.imag
        operands = (scrambled(rng, a) for a in (x, np.cos(angles), np.sin(angles)))
        result = apply("rotary", *operands, interleaved=interleaved)
        np.testing.assert_allclose(np.asarray(result), expected, atol=1e-5)
