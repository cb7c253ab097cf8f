"""Random numbers: their definition, their distributions, and sameness across hosts."""

import hashlib

import numpy as np
import pytest

import tenvoy as tv
from support.arrays import INTEGERS, assert_matches
from support.oracle import oracle
from tenvoy._core.dispatch import apply


def splitmix64(state, count):
    """The generator of Steele, Lea and Flood."""
    z = np.uint64(state) + np.arange(1, count + 1, dtype="uint64") * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


def test_values_follow_from_splitmix64():
    words, draw = splitmix64(0, 6400), {"shape": [6400], "seed": 0}
    assert_matches(apply("random_integers", high=0, dtype="uint64", **draw), words)
    uniform = (words >> np.uint64(12)) / 2.0**52
    assert_matches(apply("random_uniform", dtype="float64", **draw), uniform)
    singles = ((words.view("uint32")[:6400] >> 8) / 2.0**24).astype("float32")
    assert_matches(apply("random_uniform", **draw), singles)
    for dtype, values in [("float64", uniform), ("float32", singles.astype("float64"))]:
        radii, angles = values.reshape(-1, 2, 16).transpose(1, 0, 2)
        pairs = np.sqrt(-2 * np.log(1 - radii)) * np.exp(2j * np.pi * (angles - 0.5))
        expected = np.stack([pairs.real, pairs.imag], 1).ravel().astype(dtype)
        assert_matches(apply("random_normal", dtype=dtype, **draw), expected, dtype, 16, 4)


def digest_of_draws():
    rng, digest = tv.random.Generator(2024), hashlib.sha256()
    for dtype in ("float16", "float32", "float64"):
        digest.update(np.asarray(rng.normal(0.3, 1.7, 50_001, dtype=dtype)).tobytes())
        digest.update(np.asarray(rng.uniform(-0.3, 1.7, 50_001, dtype=dtype)).tobytes())
    for high in (7, 2**40 + 1, 2**63 - 5):
        digest.update(np.asarray(rng.integers(-3, high, 5001)).tobytes())
    digest.update(np.asarray(rng.permutation(1000)).tobytes())
    return digest.hexdigest()[:16]


def test_every_host_and_simd_level_gives_the_same_bits():
    assert digest_of_draws() == "66de508c42333de9"


@oracle
def fit(values, distribution):
    from scipy import stats

    return stats.kstest(values, distribution).pvalue


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_distributions(dtype):
    rng = tv.random.default_rng(1)
    normal = np.asarray(rng.normal(2, 3, 100_000, dtype=dtype))
    assert fit((normal - 2) / 3, "norm") > 0.001
    assert fit((np.asarray(rng.uniform(-1, 3, 100_000, dtype=dtype)) + 1) / 4, "uniform") > 0.001
    for lag in (1, 2, 16, 32):
        assert abs(np.corrcoef(normal[lag:], normal[:-lag])[0, 1]) < 0.015


def test_half_precision_stays_below_one():
    for dtype in (tv.float16, tv.bfloat16):
        assert 0.99 < float(tv.max(tv.random.Generator(2).random(20_000, dtype=dtype))) < 1


def test_integers_cover_their_range_evenly():
    rng = tv.random.Generator(3)
    for dtype in INTEGERS:
        info = np.iinfo(dtype)
        for low, high in [
            (info.max - 4, info.max + 1),
            (info.min, info.max + 1),
            (1, info.max // 3 * 2),
        ]:
            values = np.asarray(rng.integers(low, high, 5000, dtype=dtype))
            assert values.dtype == dtype
            assert low <= int(values.min()) <= int(values.max()) < high
            places = [(int(value) - low + 0.5) / (high - low) for value in values]
            assert np.mean(places) == pytest.approx(0.5, abs=0.02)


def test_seeding():
    tv.random.seed(5)
    first, second = tv.random.random(4), tv.random.random(4)
    assert not tv.any(first == second)
    assert_matches(tv.random.Generator(5).random(4), first)
    assert not tv.any(tv.random.Generator().random(4) == tv.random.Generator().random(4))
    assert not tv.all(apply("random_normal", shape=[4]) == apply("random_normal", shape=[4]))


def test_permutation_and_shapes():
    rng = tv.random.Generator(6)
    order = np.asarray(rng.permutation(50))
    assert sorted(order) == list(range(50)) != list(order)
    rows = np.asarray(rng.permutation(np.arange(20).reshape(10, 2)))
    assert sorted(rows.tolist()) == np.arange(20).reshape(10, 2).tolist()
    assert (rng.random().shape, rng.standard_normal((0, 3)).shape) == ((), (0, 3))


def test_bad_arguments():
    for call, message in [
        (lambda: tv.random.integers(5, 5), "not a range"),
        (lambda: tv.random.integers(300, dtype=tv.uint8), "not a range of uint8"),
        (lambda: tv.random.random(3, dtype=tv.int32), "not a float dtype"),
        (lambda: tv.random.random(-1), "negative"),
        (lambda: tv.random.normal(0, -1), "negative"),
        (lambda: tv.random.uniform(1, 0), "finite range"),
    ]:
        with pytest.raises(tv.InputError, match=message):
            call()


def test_choices_follow_their_chances():
    rng, chances = tv.random.default_rng(0), [0.5, 0, 0.2, 0.3]
    counts = np.bincount(rng.choice(4, 20_000, p=chances).tolist())
    np.testing.assert_allclose(counts / 20_000, chances, atol=0.015)
    firsts = [rng.choice(4, 3, replace=False, p=chances).tolist() for _ in range(300)]
    assert all(sorted(drawn) == [0, 2, 3] for drawn in firsts)
    assert abs(np.mean([drawn[0] == 0 for drawn in firsts]) - 0.5) < 0.1
    assert rng.choice(tv.eye(3), (2, 5)).shape == (2, 5, 3)
    with pytest.raises(tv.InputError, match="cannot draw 4 from 3"):
        rng.choice(4, 4, replace=False, p=chances)
    x = tv.arange(50)
    rng.shuffle(x)
    assert sorted(x.tolist()) == list(range(50)) != x.tolist()
    assert set(rng.integers(1, 3, 100, endpoint=True).tolist()) == {1, 2, 3}


def test_parameters_may_be_tensors():
    rng = tv.random.default_rng(1)
    normal = np.asarray(rng.normal([0, 10], [1, 3], (20_000, 2)))
    np.testing.assert_allclose([normal.mean(0), normal.std(0)], [[0, 10], [1, 3]], atol=0.1)
    uniform = np.asarray(rng.uniform(1, [2, 5], (20_000, 2)))
    np.testing.assert_allclose([uniform.min(0), uniform.max(0)], [[1, 1], [2, 5]], atol=0.01)
    assert rng.normal(np.zeros((2, 1)), np.ones(3)).shape == (2, 3)
