"""The formulas that are proved are the formulas that run."""

import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import geostat as gs
from geostat.proofs import exact, formulas


def symbols(c):
    A, b = formulas.map_parameters(c)
    return formulas.vector("p", c, positive=True), formulas.vector("y", c, real=True), A, b


def sample(c, n=40):
    rng = np.random.default_rng(c)
    return np.arange(n) % c, rng.dirichlet(np.ones(c), n), rng.normal(size=c * (c - 1))


def total(expr, c, labels, probs, theta):
    """The sum over rows of an expression in p, y, A and b."""
    p, y, A, b = symbols(c)
    function = sp.lambdify([list(p), list(y), list(A.row_join(b))], expr, cse=True)
    return np.squeeze(sum(function(row, np.eye(c)[k], theta) for k, row in zip(labels, probs, strict=True)))


@pytest.mark.parametrize(("c", "reference"), [(2, 1), (2, 0), (3, 2), (4, 1)])
def test_the_map(c, reference):
    (p, _, A, b), (_, probs, theta) = symbols(c), sample(c)
    function = sp.lambdify([list(p), list(A.row_join(b))], list(formulas.calibration_map(p, A, b, reference)))
    matrix = theta.reshape(c - 1, c)
    calibrator = gs.calibrators.GeometricCalibrator(
        A=matrix[:, :-1], b=matrix[:, -1], classes=list(range(c)), reference=reference
    )
    assert_allclose(calibrator.predict(probs), [function(row, theta) for row in probs], rtol=1e-11)
    ratios = sp.lambdify([list(p)], list(formulas.alr(p, reference)))
    assert_allclose(gs.simplex.alr(probs, reference=reference), [ratios(row) for row in probs], rtol=1e-11)


@pytest.mark.parametrize("c", [2, 3, 4])
def test_the_likelihood_score_and_hessian(c):
    (p, y, A, b), (labels, probs, theta) = symbols(c), sample(c)
    q, z = formulas.calibration_map(p, A, b), formulas.alr(p)
    model = gs.GeometricCalibrationModel(labels, probs)
    for method, expr in [
        (model.loglike, formulas.log_loss(y, q)),
        (model.score, formulas.score(q[:-1, :], y[:-1, :], z)),
        (model.hessian, formulas.hessian(q[:-1, :], z)),
    ]:
        assert_allclose(-method(theta), total(expr, c, labels, probs, theta), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(("scale", "factor"), [("sum", 1), ("mean", 300)])
def test_the_fit_is_stationary_for_the_symbolic_objective(scale, factor):
    (p, y, A, b), data = symbols(3), gs.datasets.simulate(300, A=[[0.5, 0.0], [0.1, 0.7]])
    labels, probs = np.asarray(data.labels), np.asarray(data.probs)
    theta = (
        gs.GeometricCalibrationModel(labels, probs).fit(2 / factor, 5 / factor, penalty_scale=scale).params
    )
    row = formulas.log_loss(y, formulas.calibration_map(p, A, b)) + formulas.penalty(A, b, 2, 5) / 300
    gradient = sp.Matrix([row]).jacobian(list(A.row_join(b)))
    assert_allclose(total(gradient, 3, labels, probs, theta.to_numpy()), 0, atol=1e-5)


def test_the_proper_scores():
    (p, y, _, _), (labels, probs, theta) = symbols(3), sample(3)
    for metric, loss in [
        (gs.metrics.log_loss, formulas.log_loss),
        (gs.metrics.brier_score, formulas.brier_loss),
    ]:
        assert metric(labels, probs) == pytest.approx(total(loss(y, p), 3, labels, probs, theta) / 40)


def test_the_distance_and_the_reliability_score():
    (p, y, _, _), (_, probs, _) = symbols(3), sample(3)
    distance = sp.lambdify([list(p), list(y)], formulas.distance(p, y))
    assert_allclose(gs.simplex.fisher_rao_distance(probs, probs[::-1]), distance(probs.T, probs[::-1].T))
    score = sp.lambdify(p[0], formulas.reliability(p[0], sp.Rational(3, 2)))
    assert_allclose(gs.simplex.reliability_score(probs, sensitivity=1.5), score(probs.max(axis=1)))


@pytest.mark.parametrize("c", [None, 2, 3, 100])
@pytest.mark.parametrize("sensitivity", [0.5, 1.0, 3.0])
def test_the_range_the_tail_bound_and_the_sample_size(c, sensitivity):
    lam, t, delta = sp.symbols("lambda t delta", positive=True)
    proxy, options = formulas.variance_proxy(lam, c), {"sensitivity": sensitivity, "n_classes": c}
    parts = [formulas.least_reliability(lam, c), proxy, formulas.tail_bound(t, 500, proxy)]
    function = sp.lambdify([lam, t, delta], [*parts, formulas.sample_size(t, delta, proxy)])
    for precision, risk in [(0.1, 0.01), (0.05, 0.2)]:
        low, variance, tail, size = function(sensitivity, precision, risk)
        assert gs.planning.reliability_range(**options) == pytest.approx((low, 1))
        assert gs.planning.sub_gaussian_variance(**options) == pytest.approx(variance)
        assert gs.planning.reliability_tail_bound(precision, n=500, **options) == pytest.approx(tail)
        assert gs.planning.reliability_sample_size(precision, risk, **options) == math.ceil(size)


def test_the_default_sample_size_is_the_corrected_one():
    size = formulas.sample_size(sp.Rational(1, 10), sp.Rational(1, 100), formulas.variance_proxy(1))
    assert gs.planning.reliability_sample_size() == exact.ceiling(size) == 243


@pytest.mark.parametrize("loss", formulas.MARGIN_LOSSES)
def test_the_margin_losses(loss):
    eta, h = sp.symbols("eta h", real=True)
    etas, scores = np.linspace(0.02, 0.98, 13), np.linspace(3, -3, 13)
    risk = np.vectorize(sp.lambdify([eta, h], formulas.conditional_risk(loss, eta, h)))
    best = sp.lambdify(eta, formulas.minimizer(loss, eta))
    assert_allclose(gs.surrogate.conditional_risk(etas, scores, loss=loss), risk(etas, scores))
    assert_allclose(gs.surrogate.conditional_minimizer(etas, loss=loss), best(etas), atol=1e-15)
    result = gs.surrogate.surrogate_bound(etas, scores, loss=loss)
    assert (result.exponent, result.constant) == tuple(map(float, formulas.SURROGATE_CONSTANTS[loss]))
    excess = sp.lambdify([eta, h], formulas.zero_one_risk(eta, h) - formulas.bayes_risk(eta))
    assert result.excess == pytest.approx(excess(etas, scores).mean())
