"""`create_graph`, hooks, custom gradients and the function transforms, as users call them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenvoy as tv
from support.oracle import oracle
from tenvoy import nn
from tenvoy._autograd.custom import attach


def leaf(*values):
    return tv.asarray(np.array(values, np.float64), requires_grad=True)


def rosenbrock(x):
    return tv.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@tv.custom_gradient(lambda g, y, x: g * y)
def exp_by_numpy(x):
    return tv.asarray(np.exp(x.numpy()))


@tv.custom_gradient(lambda g, y, x: g * y * 2)
def exp_with_twice_the_slope(x):
    return tv.exp(x)


def test_backward_can_leave_gradients_on_the_tape():
    x = leaf(2.0)
    (x**4).backward(create_graph=True)
    (second,) = tv.grad(x.grad, x, create_graph=True)
    assert [x.grad.item(), second.item(), tv.grad(second, x)[0].item()] == [32, 48, 48]
    assert not tv.grad(x**4, x)[0].requires_grad


def test_grad_takes_several_results_and_visits_only_what_it_needs():
    x = leaf(1.0, 2.0)
    (hidden,) = attach("opaque", [x], [x * 3], None)
    results = [tv.sum(hidden**2), hidden]
    assert tv.grad(results, hidden, [None, [1.0, 2.0]], True)[0].tolist() == [7, 14]
    with pytest.raises(tv.UnsupportedError, match=r"opaque\(\) has no gradient"):
        tv.grad(results[0], x)


def test_a_second_derivative_needs_its_tensors_unchanged():
    x = leaf(1.0)
    y = tv.exp(x)
    (slope,) = tv.grad(y, x, create_graph=True)
    with tv.no_grad():
        y += 1
    with pytest.raises(tv.InputError, match="changed in place"):
        slope.backward()


@oracle
def in_scipy(x):
    from scipy import optimize

    return optimize.rosen(x), optimize.rosen_der(x), optimize.rosen_hess(x)


def test_the_transforms_agree_with_scipy():
    x = np.random.default_rng(0).standard_normal(5)
    (value, gradient), expected = tv.value_and_grad(rosenbrock)(x), in_scipy(x)
    assert not value.requires_grad
    assert_allclose(value, expected[0])
    assert_allclose(gradient, expected[1])
    assert_allclose(tv.jacobian(rosenbrock)(x), expected[1])
    assert_allclose(tv.hessian(rosenbrock)(x), expected[2])


def test_the_transforms_keep_the_form_of_arguments_and_results():
    weights, x = {"a": np.ones((2, 3)), "rest": [2.0, np.zeros(0)]}, np.arange(3.0)

    def loss(weights, x, power):
        return tv.sum(weights["a"] @ x) * weights["rest"][0] ** power, "note"

    (value, note), (by_weights, by_x) = tv.value_and_grad(loss, (0, 1), has_aux=True)(
        weights, x, power=2
    )
    assert (value.item(), note, by_x.tolist()) == (24, "note", [8, 8, 8])
    assert [part.tolist() for part in by_weights["rest"]] == [24, []]
    product, constant, empty = tv.jacobian(lambda a: (a @ x, tv.ones(4), a[:0]))(weights["a"])
    assert_allclose(product, np.einsum("ij,k->ijk", np.eye(2), x))
    assert (constant.shape, empty.shape) == ((4, 2, 3), (0, 3, 2, 3))
    blocks = tv.hessian(lambda a, b: a * b + a, (0, 1))(3.0, 4.0)
    assert [[block.item() for block in row] for row in blocks] == [[0, 1], [1, 0]]


def test_a_transform_stays_on_the_tape_of_what_it_closes_over():
    w = leaf(3.0)
    slope = tv.jacobian(lambda x: tv.sum(w * w * x * x))(2.0)
    assert tv.grad(slope, w)[0].item() == 24
    with tv.no_grad():
        assert not tv.jacobian(lambda x: w * x)(2.0).requires_grad
    # Nested transforms must not take one variable for the other.
    nested = tv.jacobian(lambda x: x * tv.jacobian(lambda y: x + y)(x))
    assert nested(1.0).item() == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tv.jacobian(tv.sin, tv.ones(2)), r"jacobian\(f\)\(x\)"),
        (lambda: tv.jacobian(tv.sin, 1)(1.0), "argnums is 1"),
        (lambda: tv.jacobian(tv.sin)(np.int64([1])), "int64"),
        (lambda: tv.jacobian(lambda x: x * 1j)(1.0), "real floats"),
        (lambda: tv.value_and_grad(tv.sin)(np.ones(2)), r"float64\[2\]"),
    ],
)
def test_misused_transforms_name_the_cause(call, message):
    with pytest.raises(tv.InputError, match=message):
        call()


def test_a_custom_gradient_serves_every_order():
    assert_allclose(tv.hessian(lambda x: exp_by_numpy(x * 2))(0.5), 4 * np.e)

    @tv.custom_gradient(lambda g, y, a, n, b: (g[0] * n + g[1] * b, None, g[1] * a))
    def pair(a, n, b):
        return a * n, a * b

    a, b = leaf(1.0, 2.0), leaf(5.0)
    assert [g.tolist() for g in tv.grad(tv.sum(pair(a, 3, b)[1]), [a, b])] == [[5, 5], [3]]


def test_a_custom_gradient_never_loses_a_gradient_in_silence():
    x, w = leaf(1.0, 2.0), leaf(1.0)
    with pytest.raises(tv.InputError, match="no positional"):
        tv.custom_gradient(lambda g, y, x: g)(lambda x: x * w)(x)
    in_numpy = tv.custom_gradient(lambda g, y, x: (g * y).detach().numpy())(tv.exp)
    (slope,) = tv.grad(tv.sum(in_numpy(x)), x, create_graph=True)
    with pytest.raises(tv.UnsupportedError, match="the array from exp"):
        tv.sum(slope * x).backward()
    for wrong, message in ((lambda g, y, x: (g, g), "2 results"), (lambda g, y, x: g[0], "of")):
        with pytest.raises(tv.InputError, match=message):
            tv.sum(tv.custom_gradient(wrong)(tv.exp)(x)).backward()


def test_hooks_see_and_replace_whole_gradients():
    x, seen = leaf(1.0, 2.0), []
    y = x * 2
    y.register_hook(lambda g: g * 10)
    with x.register_hook(lambda g: seen.append(g.tolist())):
        tv.sum(y + y + x).backward()
    tv.sum(x).backward()
    assert (seen, x.grad.tolist()) == ([[41, 41]], [42, 42])


def penalty_of(model):
    def penalty(x):
        x = x.detach().requires_grad_()
        (slope,) = tv.grad(tv.sum(model(x)), x, create_graph=True)
        return tv.sum(slope**2)

    return penalty


@pytest.mark.filterwarnings("error")
def test_derivatives_replay_under_compile():
    model = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.GELU(), nn.Linear(4, 1))
    weight = model[0].weight
    for function in (
        lambda x: tv.grad(penalty_of(model)(x), weight)[0],
        lambda x: tv.value_and_grad(rosenbrock)(x)[1],
        tv.hessian(rosenbrock),
        tv.jacobian(exp_with_twice_the_slope),
    ):
        fast = tv.compile(function)
        for _ in range(4):
            x = tv.asarray(tv.random.standard_normal(3), tv.float32)
            assert_allclose(fast(x), function(x), 1e-3, 1e-4)
        assert fast.replays


@pytest.mark.filterwarnings("error")
def test_a_compiled_function_has_higher_derivatives():
    def energy(x):
        return tv.linalg.slogdet(tv.outer(x, x) + tv.diag(tv.exp(x))).logabsdet

    fast = tv.compile(energy)
    for _ in range(4):
        x = tv.random.standard_normal(3)
        assert_allclose(tv.hessian(fast)(x), tv.hessian(energy)(x), 1e-6, 1e-9)
    assert fast.replays


@pytest.mark.filterwarnings("ignore::tenvoy.CompileWarning")
def test_a_compiled_function_keeps_its_custom_gradient():
    fast = tv.compile(lambda x: exp_with_twice_the_slope(x) + 1)
    for _ in range(4):
        x = leaf(0.0)
        assert tv.grad(fast(x), x)[0].item() == 2


@pytest.mark.parametrize("count", [1, 3, 5])
def test_every_derivative_of_a_scattered_product_of_zeros(count):
    factors, places = leaf(*[0] * count, 7, 2), tv.asarray([0] * count + [1, 0])
    [y] = leaf(5, 3)._apply_many("scatter_elements", places, factors, reduction="mul")
    for index in range(count):
        y = tv.grad(y.sum(), factors, create_graph=True)[0][index]
    assert y.item() == 10


def determinant_slopes(a, order):
    """A determinant is linear in each element, so differences with a step of 1 are exact."""
    if not order:
        return np.linalg.det(a)
    steps = np.eye(a.size).reshape(-1, *a.shape)
    moved = np.array([determinant_slopes(a + step, order - 1) for step in steps])
    return (moved - determinant_slopes(a, order - 1)).reshape(a.shape * order)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_hessian_of_a_determinant_holds_at_every_rank(dtype):
    rng = np.random.default_rng(0)
    hessian = tv.hessian(tv.linalg.det)
    for size in range(1, 5):
        for rank in range(size + 1):
            a = rng.normal(size=(size, rank)) @ rng.normal(size=(rank, size))
            for gap in (0, 1e-12, 1e-6, 1e-3):
                near = (a + gap * rng.normal(size=a.shape)).astype(dtype)
                expected = determinant_slopes(near.astype("f8"), 2)
                tolerance = np.finfo(dtype).eps ** 0.75 * 10 * max(abs(expected).max(), 1)
                assert_allclose(hessian(tv.asarray(near)), expected, 0, tolerance)


@pytest.mark.parametrize("a", [np.eye(3), np.arange(1.0, 10).reshape(3, 3)])
def test_the_third_derivative_of_a_determinant(a):
    found = tv.jacobian(tv.hessian(tv.linalg.det))(tv.asarray(a))
    assert_allclose(found, determinant_slopes(a, 3), atol=1e-9)


def test_the_third_derivative_of_a_determinant_of_low_rank_is_right_or_nan():
    rng = np.random.default_rng(0)
    for a in (np.ones((3, 3)), np.zeros((3, 3)), np.outer(*rng.normal(size=(2, 3)))):
        found = tv.jacobian(tv.hessian(tv.linalg.det))(tv.asarray(a)).numpy()
        assert (np.isnan(found) | np.isclose(found, determinant_slopes(a, 3))).all()


def test_the_cofactors_of_a_complex_batch_have_slopes_at_each_rank():
    real, imaginary = np.random.default_rng(0).normal(size=(2, 3, 2, 3, 3))
    left, right, g = real + 1j * imaginary
    left[0, :, 0] = 0
    x = tv.asarray(left @ right, requires_grad=True)
    [y] = x._apply_many("cofactors")
    [found] = tv.grad(tv.real(y * g.conj()).sum(), x, create_graph=True)
    for a, weights, slopes in zip(left @ right, g, found.detach(), strict=True):
        assert_allclose(slopes, np.tensordot(determinant_slopes(a, 2).conj(), weights), atol=1e-9)
    singular, regular = tv.grad(tv.real(found).sum(), x)[0].numpy()
    assert np.isnan(singular).all()
    assert np.isfinite(regular).all()


@pytest.mark.parametrize("dtype", [tv.float16, tv.bfloat16])
def test_the_hessian_of_a_determinant_in_16_bits(dtype):
    a = np.array([[1.0, 2], [2, 4]])
    found = tv.hessian(tv.linalg.det)(tv.astype(tv.asarray(a), dtype))
    assert_allclose(found.tolist(), determinant_slopes(a, 2), atol=4 * tv.finfo(dtype).eps)
