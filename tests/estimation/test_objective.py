"""The blocked sums, against the formulas written out a row at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from geostat.estimation.parameters import Layout
from geostat.estimation.rows import MemoryRows, Need
from geostat.inference.design import SamplingDesign


def problem(n, c, weighted=True):
    rng = np.random.default_rng([n, c])
    x = np.vstack([2 * rng.standard_normal((c - 1, n)), np.ones(n)])
    weights = rng.integers(1, 4, n).astype(float) if weighted else None
    groups = np.unique(np.minimum(rng.integers(0, 60, n), 40), return_inverse=True)[1]
    labels = rng.integers(0, c, n)
    return MemoryRows(
        Layout(c), x, labels, weights, SamplingDesign(labels, weights, groups=groups)
    ), rng.standard_normal(c * (c - 1)) / 2


def written_out(rows, theta):
    x, (c, n) = rows.x.T, rows.x.shape
    logs = log_softmax(np.column_stack([x @ theta.reshape(c - 1, c).T, np.zeros(n)]), axis=1)
    q, y = np.exp(logs)[:, :-1], np.eye(c)[rows.labels, :-1]
    scores = np.einsum("nj,nk->njk", q - y, x).reshape(n, -1)
    return -logs[np.arange(n), rows.labels], scores, q[:, :, None] * (np.eye(c - 1) - q[:, None, :])


@pytest.mark.parametrize(("n", "c"), [(1, 2), (30_000, 2), (30_000, 3), (700, 4), (9000, 7)])
@pytest.mark.parametrize("weighted", [False, True])
def test_sums_follow_their_formulas(n, c, weighted):
    rows, theta = problem(n, c, weighted)
    losses, scores, spread = written_out(rows, theta)
    w = rows.weights if weighted else np.ones(n)
    hessian = np.einsum("n,njk,an,bn->jakb", w, spread, rows.x, rows.x, optimize=True)
    sums = rows.sums(theta, Need.SCORE_PRODUCTS)
    assert sums.loss == pytest.approx(w @ losses)
    assert_allclose(sums.gradient, w @ scores, atol=1e-12 * n)
    assert_allclose(sums.hessian, hessian.reshape(theta.size, -1), atol=1e-12 * n)
    assert_allclose(sums.score_products, (scores.T * w) @ scores, atol=1e-12 * n)


def test_derivatives_agree_with_differences():
    rows, theta = problem(200, 3)
    sums = rows.sums(theta, Need.HESSIAN)
    for j, step in enumerate(1e-5 * np.eye(theta.size)):
        up, down = (rows.sums(theta + sign * step, Need.GRADIENT) for sign in (1, -1))
        assert (up.loss - down.loss) / 2e-5 == pytest.approx(sums.gradient[j], rel=1e-6)
        assert_allclose((up.gradient - down.gradient) / 2e-5, sums.hessian[j], atol=1e-5)


def test_a_group_that_spans_several_blocks_is_summed_once():
    rows, theta = problem(20_000, 7)
    mean = np.linspace(-1, 1, theta.size)
    totals = np.zeros((rows.design.groups.max() + 1, theta.size))
    np.add.at(totals, rows.design.groups, (written_out(rows, theta)[1] - mean) * rows.weights[:, None])
    assert_allclose(rows.cluster_products(theta, mean), totals.T @ totals, rtol=1e-9)


def test_the_loss_of_a_hopeless_row_is_exact():
    rows = MemoryRows(Layout(2), np.array([[5000.0], [1.0]]), np.array([1]))
    assert rows.sums(np.array([1.0, 0.0]), Need.HESSIAN).loss == 5000
