"""Covariance, histograms, interpolation, distances and their kin, against NumPy and SciPy."""

import numpy as np
import pytest

import tenvoy as tv
from support.oracle import oracle


def same(ours, theirs, rtol=1e-10, atol=1e-12):
    assert ours.shape == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol, atol)


@oracle
def from_scipy(module, name, *args, **options):
    import importlib

    return getattr(importlib.import_module(f"scipy.{module}"), name)(*args, **options)


@pytest.mark.parametrize("seed", range(12))
def test_covariance(seed):
    rng = np.random.default_rng(seed)
    rowvar = bool(seed % 2)
    shape = [(7,), (3, 7), (2, 7)][seed % 3][:: 1 if rowvar else -1]
    m = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if seed > 8 else 0)
    y = rng.standard_normal(shape) if seed % 4 == 1 else None
    options = {"bias": seed % 5 == 0, "ddof": 2 if seed == 7 else None}
    options["fweights"] = rng.integers(1, 4, 7) if seed % 4 > 1 else None
    options["aweights"] = rng.random(7) if seed % 3 == 0 else None
    same(tv.cov(m, y, rowvar, **options), np.cov(m, y, rowvar, **options))
    same(tv.corrcoef(m, y, rowvar), np.corrcoef(m, y, rowvar))


def test_histogram():
    rng = np.random.default_rng(0)
    samples = [rng.standard_normal((30, 5)), rng.integers(0, 10, 90), np.ones(4), np.zeros(0)]
    for x in [*samples, np.float32(samples[0])]:
        for options in [
            {},
            {"bins": 3, "range": (0, 9)},
            {"bins": [-1, 0, 0.5, 9], "weights": rng.random(x.shape)},
            {"bins": 4, "density": x.size > 0},
        ]:
            for pair in zip(tv.histogram(x, **options), np.histogram(x, **options), strict=True):
                same(*pair, rtol=1e-5, atol=1e-6)
    assert tv.histogram([1, np.nan, np.inf], 2, (0, 2))[0].tolist() == [0, 1]
    with pytest.raises(tv.InputError, match="not finite"):
        tv.histogram([1, np.nan])


def test_interpolation():
    at = np.array([[-9, 0, 0.5, 1, 2.5], [3, 4, np.nan, np.inf, -np.inf]])
    for points in [([0, 1, 3], [5, -1, 2]), ([1], [4]), ([0, 1, 1, 3], [0, 1, 7, 2j])]:
        for options in [{}, {"left": -7, "right": 8}]:
            if len(points[0]) > 1 or not options:
                same(tv.interp(at[:1], *points, **options), np.interp(at[:1], *points, **options))
    same(tv.interp(at, [0, 1, 3], [5, -1, 2]), np.interp(at, [0, 1, 3], [5, -1, 2]))
    angles = ([190, -190, 350, -350], [5, 10, 3, 4])
    same(tv.interp(at[0] * 99, *angles, period=360), np.interp(at[0] * 99, *angles, period=360))
    same(tv.interp(2, [0, 4], [0, 1]), 0.5)


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-12), ("float32", 1e-5)])
def test_distances(dtype, rtol):
    rng = np.random.default_rng(0)
    for depth in (3, 40):
        a, b = (rng.standard_normal((rows, depth)).astype(dtype) + 100 for rows in (300, 110))
        b[5] = a[7]
        for p in (2, 1, 3, np.inf):
            same(
                tv.cdist(a, b, p),
                from_scipy("spatial.distance", "cdist", a, b, "minkowski", p=p),
                rtol,
            )
        same(tv.cdist(np.stack([a, a]), b, "euclidean")[1], tv.cdist(a, b), rtol)
        x = tv.asarray(a[:9], requires_grad=True)
        assert np.isfinite(tv.grad(tv.cdist(x, x).sum(), x)[0]).all()


def test_the_gamma_functions():
    x = np.concatenate([np.linspace(-7.3, 40, 101), [1e-9, 1, 2, 1e12, 0, np.inf, np.nan]])
    same(tv.lgamma(x), from_scipy("special", "gammaln", x))
    same(tv.digamma(x), from_scipy("special", "digamma", x))
    assert [tv.lgamma(tv.ones(1, dtype)).dtype for dtype in ("f4", "i1")] == ["f4", "f8"]
    for order in (1, 2, 5):
        (ours,) = tv.asarray(x[:-3])._apply_many("log_gamma", derivative=order + 1)
        same(ours, from_scipy("special", "polygamma", order, x[:-3]), 1e-8)


def test_kron_where_and_nan_to_num():
    rng = np.random.default_rng(0)
    for shapes in [((2, 3), (4, 1)), ((3,), (2, 2, 2)), ((), (2,)), ((0, 2), (3, 3))]:
        a, b = map(rng.standard_normal, shapes)
        same(tv.kron(a, b), np.kron(a, b))
    flags = rng.random((3, 4)) > 0.5
    np.testing.assert_array_equal(tv.stack(tv.where(flags)), np.where(flags))
    with pytest.raises(tv.InputError, match="both"):
        tv.where(flags, 1)
    x = np.float32([[np.nan, np.inf, -np.inf], [1, np.nan, np.inf]])
    given = {"nan": [1, 2, 3], "posinf": np.array([[4.0], [5.0]])}
    assert tv.nan_to_num(x, **given).dtype is tv.float32
    same(tv.nan_to_num(x, **given), np.nan_to_num(x, **given))
