"""The decompositions against NumPy, with residuals held to the bounds of LAPACK's own tests."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenvoy as tv
from support.arrays import scattered
from support.exact import random_array
from support.onnx_text import parsed
from support.oracle import oracle
from tenvoy import linalg

DTYPES = ["float32", "float64", "complex64", "complex128"]
# LAPACK's tests pass a residual of up to this many times `size * epsilon * norm`.
THRESHOLD = 30
# These lie on both sides of each size at which an algorithm changes.
SIZES = [1, 2, 3, 5, 8, 9, 16, 17, 40, 81, 150]
SHAPES = [(n, n) for n in SIZES] + [(1, 4), (4, 1), (7, 3), (20, 33), (140, 30), (61, 130)]


def H(x):
    return x.conj().mT


def normal(rng, shape, dtype):
    parts = rng.standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if dtype[0] == "c" else parts[0]).astype(dtype)


def with_values(rng, shape, dtype, values):
    u, v = (np.linalg.qr(normal(rng, (n, len(values)), dtype))[0] for n in shape)
    return (u * values) @ H(v)


def matrices(shape, dtype, full_rank=False):
    """A stack of one shape: random, ill-conditioned, clustered, tiny, huge, and of low rank."""
    rng, count, info = np.random.default_rng(shape), min(shape), np.finfo(dtype)
    random = normal(rng, shape, dtype)
    kinds = [
        random,
        with_values(rng, shape, dtype, np.geomspace(1, info.eps**0.7, count)),
        with_values(rng, shape, dtype, 1 + np.arange(count) % 2 + np.arange(count) * info.eps),
        random * info.tiny**0.8,
        random * info.max**0.8,
        np.eye(*shape),
    ]
    if not full_rank:
        kinds += [with_values(rng, shape, dtype, np.arange(count) % 3), np.ones(shape)]
        kinds += [random * 0, np.eye(*shape, k=-1), random * np.geomspace(1, 1e-25, shape[1])]
    return np.stack(kinds).astype(dtype)


def norm(x):
    return abs(x).sum(axis=-2).max(axis=-1)


def wide(results):
    """The results in the widest dtype, so that the checks add no rounding of their own."""
    return [np.asarray(x).astype(np.result_type(x.dtype.name, "float64")) for x in results]


def assert_small(residual, scale, like, note):
    bound = THRESHOLD * max(like.shape[-2:]) * float(np.finfo(like.dtype).eps) * scale
    assert np.all(norm(residual) <= bound), (note, like.shape, norm(residual), bound)


def assert_orthonormal(columns, like, note):
    assert_small(H(columns) @ columns - np.eye(columns.shape[-1]), 1, like, note)


@pytest.mark.parametrize("dtype", DTYPES)
def test_solutions_and_inverses(dtype):
    for size in SIZES:
        a = matrices((size, size), dtype, full_rank=True)
        for count in (1, 6, 21):
            b = normal(np.random.default_rng(0), (size, count), dtype)
            (x,) = wide([linalg.solve(a, b)])
            assert_small(a @ x - b, norm(a) * norm(x), a, "solve")
        (inverse,) = wide([linalg.inv(a)])
        assert_small(a @ inverse - np.eye(size), norm(a) * norm(inverse), a, "inv")
        sign, log = wide(linalg.slogdet(a))
        expected = np.linalg.slogdet(a.astype(x.dtype))
        assert_allclose(sign, expected.sign, 1e-4)
        assert_allclose(log, expected.logabsdet, 1e-5, 1e-4)
        tame = a[0] / (size / np.e) ** 0.5
        assert_allclose(linalg.det(tame), np.linalg.det(tame), 1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
def test_triangles(dtype):
    for size, upper in itertools.product(SIZES, (False, True)):
        rng, kept = np.random.default_rng(size), np.triu if upper else np.tril
        root = normal(rng, (2, size, size + 1), dtype)
        a, b = root @ H(root), normal(rng, (size, 5), dtype)
        unread = np.where(kept(np.ones((size, size))), 0, np.nan).astype(dtype)
        factor = np.asarray(linalg.cholesky(a + unread, upper=upper))
        assert_array_equal(factor, kept(factor))
        assert_small((H(factor) @ factor if upper else factor @ H(factor)) - a, norm(a), a, upper)
        (x,) = wide([linalg.solve_triangular(factor + unread, b, upper=upper)])
        assert_small(factor @ x - b, norm(factor) * norm(x), a, "solve_triangular")
        unit = np.where(np.eye(size), 1, factor / size)
        (x,) = wide([linalg.solve_triangular(factor / size, b, upper=upper, unit_diagonal=True)])
        assert_small(unit @ x - b, norm(unit) * norm(x), a, "unit_diagonal")


@pytest.mark.parametrize("dtype", DTYPES)
def test_qr(dtype):
    for shape, mode in itertools.product(SHAPES, ("reduced", "complete")):
        a = matrices(shape, dtype)
        q, r = wide(linalg.qr(a, mode))
        assert_small(q @ r - a, norm(a), a, mode)
        assert_orthonormal(q, a, mode)
        assert_array_equal(r, np.triu(r))
        assert_allclose(r[0], np.linalg.qr(a[0], mode).R, 0, 1e-4)
    assert_array_equal(linalg.qr(a, "r"), linalg.qr(a).R)


@pytest.mark.parametrize("dtype", DTYPES)
def test_svd(dtype):
    for number, shape in enumerate(SHAPES):
        a, count = matrices(shape, dtype), min(shape)
        u, s, vh = wide(linalg.svd(a, full_matrices=number % 3 > 0))
        assert_small((u[..., :count] * s[:, None]) @ vh[:, :count] - a, norm(a), a, "svd")
        assert_orthonormal(u, a, "u")
        assert_orthonormal(H(vh), a, "v")
        assert np.all(s[:, :-1] >= s[:, 1:])
        assert np.all(s >= 0)
        assert_small((s - wide([linalg.svdvals(a)])[0])[:, None], norm(a), a, "svdvals")


@pytest.mark.parametrize("dtype", DTYPES)
def test_eigh(dtype):
    for size in SIZES:
        a = matrices((size, size), dtype)
        # Wilkinson's matrix has pairs of nearly equal eigenvalues.
        wilkinson = np.diag(abs(np.arange(size) - size // 2) / 2) + np.eye(size, k=1)
        a = np.concatenate([a, wilkinson[None].astype(dtype), a[:2] @ H(a[:2])])
        a = a + H(a)
        w, v = wide(linalg.eigh(np.tril(a)))
        assert_small(a @ v - v * w[:, None], norm(a), a, "eigh")
        assert_orthonormal(v, a, "eigh")
        assert np.all(w[:, :-1] <= w[:, 1:])
        assert_small((w - wide([linalg.eigvalsh(np.triu(a), "U")])[0])[:, None], norm(a), a, "U")


def test_two_diagonals_with_zeros_ties_and_any_scales():
    """These are the matrices on which a QR iteration stalls, if it can."""
    rng = np.random.default_rng(0)
    sizes = [0.0, 1.0, 1.0, 1 + 2e-16, 1e-8, 1e-17, 1e-70, 1e-139, 1e-160, 1e-310]
    for size in (2, 3, 4, 7, 30):
        a = rng.choice(sizes, (4000 // size, size, size)) * rng.choice([-1, 1], (size, size))
        a = np.triu(np.tril(a, 1))
        a[:, 0, 0] = 1
        u, s, vh = wide(linalg.svd(a))
        assert_small((u * s[:, None]) @ vh - a, norm(a), a, "svd")
        assert_orthonormal(u, a, "u")
        assert_orthonormal(H(vh), a, "v")
        a = a + H(a)
        w, v = wide(linalg.eigh(a))
        assert_small(a @ v - v * w[:, None], norm(a), a, "eigh")
        assert_orthonormal(v, a, "eigh")


def test_matrices_with_many_equal_values():
    rng = np.random.default_rng(0)
    for size in (*range(20, 120, 3), 202, 256, 297):
        for values in (np.arange(size) % 7, np.arange(size) % 2 * rng.random(size)):
            a = with_values(rng, (size, size), "float64", values)
            u, s, vh = wide(linalg.svd(a))
            assert_small((u * s) @ vh - a, norm(a), a, "svd")
            assert_allclose(s, np.sort(values)[::-1], 0, 1e-12)


def test_a_graded_matrix_keeps_its_small_values():
    rng = np.random.default_rng(0)
    for scales in (np.geomspace(1, 1e-30, 12), np.geomspace(1e-30, 1, 12)):
        a = (np.diag(1 + rng.random(12)) + np.diag(rng.random(11) / 2, 1)) * scales[:, None] ** 0.5
        a *= scales**0.5
        assert_allclose(linalg.svdvals(a), np.linalg.svd(a, compute_uv=False), 1e-10)
        assert_allclose(linalg.eigvalsh(a + a.T), np.linalg.eigvalsh(a + a.T), 1e-10)


@pytest.mark.parametrize("dtype", DTYPES)
def test_eig(dtype):
    for size in SIZES:
        # A cycle is the classic case in which the plain shifts make no progress.
        cycle = np.roll(np.eye(size, dtype=dtype), 1, 0)
        a = np.concatenate([matrices((size, size), dtype), cycle[None]])
        a = a if size < 100 else a[[0, 1, 7, 9, -1]]
        w, v = wide(linalg.eig(a))
        assert_small(a @ v - v * w[:, None], norm(a) * norm(v), a, "eig")
        assert_allclose(np.linalg.norm(v, axis=-2), 1, 1e-5)
        gaps = abs(np.asarray(linalg.eigvals(a[0]))[:, None] - np.linalg.eigvals(a[0]))
        assert max(gaps.min(0).max(), gaps.min(1).max()) < 1e-4


def test_eig_balances_a_badly_scaled_matrix():
    rng = np.random.default_rng(0)
    a, scales = rng.standard_normal((6, 6)), 1e12 ** np.arange(6)
    found = np.sort_complex(linalg.eigvals(a * scales / scales[:, None]))
    assert_allclose(found, np.sort_complex(np.linalg.eigvals(a)), 1e-10)
    order = rng.permutation(12)
    jordan = (2 * np.eye(12) + np.eye(12, k=1))[order][:, order]
    assert_array_equal(linalg.eigvals(jordan), np.full(12, 2 + 0j))


@pytest.mark.parametrize("dtype", DTYPES)
def test_least_squares_match_numpy(dtype):
    rng, tolerance = np.random.default_rng(0), np.finfo(dtype).eps ** 0.6
    for shape, period in itertools.product([(3, 3), (9, 4), (4, 9), (70, 20), (20, 70)], (99, 3)):
        a = with_values(rng, shape, dtype, np.arange(1, min(shape) + 1) % period).astype(dtype)
        b = normal(rng, (shape[0], 2), dtype)
        for sides in (b, b[:, 0]):
            pairs = zip(linalg.lstsq(a, sides, 1e-5), np.linalg.lstsq(a, sides, 1e-5), strict=True)
            for found, expected in pairs:
                assert found.shape == expected.shape
                assert_allclose(found, expected, tolerance, tolerance)
        assert_allclose(linalg.pinv(a), np.linalg.pinv(a, rtol=None), 0, tolerance, strict=True)
        assert linalg.matrix_rank(a).item() == np.linalg.matrix_rank(a)


def test_the_other_options_match_numpy():
    rng = np.random.default_rng(0)
    a, b = random_array(rng, (2, 3, 3), "complex128"), rng.standard_normal((4, 1, 3, 2))
    whole = np.array([[2, 1], [1, 3]])
    calls = [
        lambda m, t: m.solve(t(a), t(b)),
        lambda m, t: m.solve(t(a[0]), t(b)),
        lambda m, t: m.solve(t(a), t(b[0, 0, :, 0])),
        lambda m, t: m.solve(t(whole), [1, 2]),
        lambda m, t: m.solve(t(whole.astype("float32")), t(whole)),
        lambda m, t: m.matrix_power(t(a), -3),
        lambda m, t: m.matrix_power(t(whole), -1),
        lambda m, t: m.det(t(whole > 1)),
        lambda m, t: m.det(np.diag([1e200, 1e200, 1e-200, 1e-150])),
        lambda m, t: m.svd(t(a), compute_uv=False),
        lambda m, t: m.pinv(t(a), rtol=t(np.array([0.0, 0.6]))),
        lambda m, t: m.pinv(t(np.tril(a.real)), 0.3, True),
        lambda m, t: m.matrix_rank(t(a), rtol=t(np.array([0.0, 0.6]))) * 1.0,
        lambda m, t: m.matrix_rank(t(a.real), 1.5, True) * 1.0,
        *(lambda m, t, p=p: m.cond(t(a), p) for p in (None, -2, 1, np.inf, "fro")),
        lambda m, t: m.cond(np.ones((2, 2)), 1),
        lambda m, t: m.cond(np.zeros((2, 2))),
    ]
    for number, call in enumerate(calls):
        expected = np.asarray(call(np.linalg, np.asarray))
        found = call(linalg, lambda x: scattered(rng, x))
        assert_allclose(found, expected, 1e-10, 1e-12, err_msg=str(number), strict=True)
    assert_array_equal(linalg.inv(np.float16([[2, 0], [0, 4]])), np.float16([[0.5, 0], [0, 0.25]]))


FUNCTIONS = "cholesky det eig eigh eigvalsh inv pinv qr slogdet svd svdvals".split()


def outcome(module, name, a):
    """The results as arrays, or None for NumPy's error."""
    try:
        results = getattr(module, name)(a)
    except np.linalg.LinAlgError:
        return None
    return [np.asarray(x) for x in (results if isinstance(results, tuple) else [results])]


@oracle
def in_numpy(name, a):
    with np.errstate(all="ignore"):
        return outcome(np.linalg, name, a)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_empty_singular_and_misshapen_input_is_as_in_numpy(name):
    empty = [np.zeros(shape) for shape in ((0, 0), (2, 0, 0), (0, 2, 2), (0, 3), (3, 0))]
    for a in (*empty, np.zeros((2, 2)), np.diag([1.0, 0, 2]), np.eye(2, 3), np.ones(3)):
        found, expected = outcome(linalg, name, a), in_numpy(name, a)
        assert (found is None) == (expected is None), a.shape
        for x, y in zip(found or [], expected or [], strict=True):
            assert x.shape == y.shape
            assert_allclose(np.sort(abs(x), None), np.sort(abs(y), None), atol=1e-15)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_is_not_finite_gives_nan_or_an_error(name):
    for size, value, dtype in itertools.product((3, 40), (np.nan, np.inf), ("f8", "c16")):
        a = np.eye(size, dtype=dtype) + 1
        a[2, 1] = a[1, 2] = value
        found = outcome(linalg, name, a)
        if np.isinf(value):
            # An infinity can cancel, as in the inverse, but its answer must come.
            assert (found is None) == (name in ("cholesky", "eig")), size
        else:
            assert found is None or any(np.isnan(x).any() for x in found), size
            assert (found is None) == (name in ("eig", "pinv", "svd", "svdvals"))


def test_errors_name_the_cause_and_are_numpys_too():
    twins = np.random.default_rng(0).standard_normal((3, 9, 9))
    twins[1, 7] = twins[1, 2]
    with pytest.raises(np.linalg.LinAlgError, match=r"singular \(matrix 1 of") as caught:
        linalg.solve(twins, np.ones(9))
    assert type(pickle.loads(pickle.dumps(caught.value))) is linalg.LinAlgError
    with pytest.raises(tv.LinAlgError, match="order 30 is not positive"):
        linalg.cholesky(np.diag(29.0 - np.arange(40)))
    with pytest.raises(tv.LinAlgError, match="singular"):
        linalg.solve_triangular(np.zeros((2, 2)), np.ones(2))
    with pytest.raises(tv.InputError, match="do not fit"):
        linalg.solve(np.eye(3), np.ones(2))
    with pytest.raises(tv.InputError, match="mode"):
        linalg.qr(np.eye(2), "raw")


def test_a_models_determinant_keeps_to_its_limits():
    model = parsed("""g (int64[2] shape) => (double y) {
        x = ConstantOfShape <value = double[1] {1}> (shape)
        y = Det (x)
    }""")
    # The matrix fits this much memory, but not together with its factors.
    tight = tv.load(model, memory_limit=100 << 20)
    with pytest.raises(tv.MemoryLimitError):
        tight.predict([np.int64([3000, 3000])])
    assert tight.predict([np.int64([1, 1])])["y"] == 1
    with pytest.raises(tv.DeadlineError):
        tv.load(model, threads=1, timeout=0.1).predict([np.int64([4000, 4000])])
