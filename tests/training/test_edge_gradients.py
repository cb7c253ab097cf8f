"""Gradients at zeros, infinities, ties and ignored entries."""

import numpy as np
import pytest

import tenvoy as tv
from tenvoy._core.dispatch import apply
from training import edge_cases

INF = np.inf


def gradient(function, *values):
    x = tv.asarray(np.array(values, np.float64), requires_grad=True)
    return tv.grad(tv.sum(function(x)), x)[0].tolist()


def test_gradients_are_pytorchs_wherever_it_has_one():
    with np.load(edge_cases.FIXTURE) as stored:
        for name, case in edge_cases.cases(tv).items():
            expected, found = stored[name], edge_cases.gradients(tv, *case)
            defined = ~np.isnan(expected)
            assert defined.any(), name
            np.testing.assert_allclose(found[defined], expected[defined], 1e-7, 1e-12, err_msg=name)


def test_log_sums_have_their_limits_at_infinities():
    def chained(x):
        return tv.logaddexp(tv.logaddexp(x[0], x[1]), x[2])

    for function in (chained, tv.logsumexp, lambda x: apply("log_cumsum_exp", x)[-1]):
        assert gradient(function, -INF, -INF, 2) == pytest.approx([0, 0, 1])
    for function in (chained, tv.logsumexp):
        assert gradient(function, INF, 1, -INF) == [1, 0, 0]
    assert gradient(tv.logsumexp, -INF, -INF) == [0.5, 0.5]
    masked_row = gradient(lambda x: tv.logsumexp(tv.logsumexp(x, axis=1)), [-INF, -INF], [1, 1])
    assert masked_row == [[0, 0], [0.5, 0.5]]


def test_a_product_needs_no_division():
    assert gradient(tv.prod, INF, 2, 3) == [6, INF, INF]
    assert gradient(tv.prod, 1e-200, 1e-200, 1e200) == pytest.approx([1, 1, 0])


def test_a_singular_matrix_has_its_cofactors_for_a_gradient():
    for rows, cofactors in [
        ([[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (np.diag([1, 2, 0]), np.diag([0, 0, 2])),
        (np.ones((3, 3)), np.zeros((3, 3))),
        (np.zeros((2, 2)), np.zeros((2, 2))),
        ([[0]], [[1]]),
    ]:
        np.testing.assert_allclose(gradient(tv.linalg.det, *rows), cofactors, atol=1e-15)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_an_ignored_entry_gets_no_gradient_whatever_it_holds(reduction):
    def loss(x):
        labels = np.array([1, 9, 9])
        return apply("class_loss", x, labels, logits=True, ignore=9, reduction=reduction)

    found = gradient(loss, [0, 0, -INF], [-INF, -INF, -INF], [np.nan, INF, 0])
    np.testing.assert_allclose(found, [[0.5, -0.5, 0], [0, 0, 0], [0, 0, 0]])
