"""The pieces of the regularised estimator, each against a dense or numerical reference."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import norm

from geostat.estimation.posterior import ExactCurvature, Observations, PooledCurvature, Prior
from geostat.estimation.shrinkage import LaplaceEvidence, Solver, maximize_evidence, shrink
from geostat.inputs.sample import read_sample
from geostat.inputs.transform import LogTransform

LOGITS = LogTransform("logit")
PRECISIONS = np.array([0.7, 3.0, 20.0, 1.5])


def draw(n, c, seed=0):
    rng = np.random.default_rng(seed)
    logits = 2 * rng.standard_normal((n, c))
    true = logits @ (0.6 * np.eye(c) + 0.3 * rng.standard_normal((c, c)) / np.sqrt(c))
    labels = (true + 0.5 * rng.standard_normal(c) + rng.gumbel(size=(n, c))).argmax(axis=1)
    return labels, logits, rng.integers(1, 4, n).astype(float)


def likelihood_of(labels, logits, weights):
    return Observations.of(logits, LOGITS, labels, weights).likelihood(0.0)


def parts(c):
    """Which of a, v, M and b each parameter belongs to."""
    return np.append(0, np.column_stack([2 - np.eye(c, dtype=int), np.full(c, 3)]))


def plain_loss(theta, labels, logits, weights):
    c = logits.shape[1]
    u, rest = logits - logits.mean(axis=1, keepdims=True), theta[1:].reshape(c, c + 1)
    logs = log_softmax((1 + theta[0]) * u + u @ rest[:, :-1].T + rest[:, -1], axis=1)
    return -weights @ logs[np.arange(len(u)), labels] - 0.5 * np.average(logs.mean(axis=1), weights=weights)


def differences(function, theta):
    return np.array([function(theta + h) - function(theta - h) for h in 1e-5 * np.eye(len(theta))]) / 2e-5


def somewhere(c, n=200):
    likelihood = likelihood_of(*draw(n, c))
    return likelihood, likelihood.at(0.1 * np.random.default_rng(1).standard_normal(1 + c * (c + 1)))


@pytest.mark.parametrize(("n", "c"), [(20_000, 2), (50, 4), (1100, 40)])
def test_the_loss_is_the_log_loss_with_half_a_row_spread_evenly(n, c):
    likelihood, point = somewhere(c, n)
    assert len(likelihood.blocks) == (1 if n == 50 else 2)
    assert point.loss == pytest.approx(plain_loss(point.theta, *draw(n, c)), rel=1e-12)


@pytest.mark.parametrize("c", [2, 4])
def test_the_derivatives_match_differences(c):
    likelihood, point = somewhere(c)
    gradient = differences(lambda theta: plain_loss(theta, *draw(200, c)), point.theta)
    hessian = differences(lambda theta: likelihood.at(theta).gradient, point.theta)
    np.testing.assert_allclose(point.gradient, gradient, atol=1e-6)
    np.testing.assert_allclose(ExactCurvature(likelihood, point).hessian, hessian, atol=1e-5)
    np.testing.assert_allclose(likelihood.hessian_times(point, gradient), hessian @ gradient, atol=1e-2)


def test_the_exact_posterior_is_the_dense_inverse():
    likelihood, point = somewhere(3)
    exact = ExactCurvature(likelihood, point)
    matrix, posterior = exact.hessian + np.diag(PRECISIONS[parts(3)]), exact.with_prior(PRECISIONS)
    assert posterior.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert posterior.variances == pytest.approx(np.bincount(parts(3), np.linalg.inv(matrix).diagonal()))
    assert posterior.solve(point.gradient) == pytest.approx(np.linalg.solve(matrix, point.gradient))


def test_the_pooled_posterior_is_its_blocks_written_out():
    likelihood, point = somewhere(5)
    ((x, w, q),) = likelihood.rows(point)
    hessian, information = ExactCurvature(likelihood, point).hessian, q * (1 - q) * w
    totals = information.sum(axis=1)
    means = information @ x.T / totals[:, None]
    pooled = np.average([np.cov(x, aweights=row, bias=True) for row in information], axis=0, weights=totals)
    blocks = [h * (np.outer(m, m) + pooled) for h, m in zip(totals, means, strict=True)]
    prior = np.diag(PRECISIONS[parts(5)])
    inverse = np.linalg.inv(block_diag(hessian[0, 0], *blocks) + prior)
    alike = np.vstack([np.zeros(6), np.tile(np.eye(6), (5, 1))])
    flat = np.column_stack([alike, np.append(1, -np.eye(5, 6))])
    np.testing.assert_allclose(hessian @ flat, 0, atol=1e-9)
    on_flat = flat @ np.linalg.solve(flat.T @ prior @ flat, flat.T)
    beside = np.eye(len(prior)) - on_flat @ prior

    posterior = PooledCurvature(likelihood, point).with_prior(PRECISIONS)
    assert posterior.log_determinant == pytest.approx(-np.linalg.slogdet(inverse)[1])
    assert posterior.variances == pytest.approx(np.bincount(parts(5), inverse.diagonal()))
    assert posterior.solve(point.theta) == pytest.approx(
        (on_flat + beside @ inverse @ beside.T) @ point.theta
    )


def test_the_evidence_is_close_to_the_integral_over_the_prior():
    labels, logits, weights = draw(60, 2)
    likelihood = likelihood_of(labels, logits, weights)
    mode = Solver(likelihood, lambda: None).tune(likelihood.at(np.zeros(7)), None, fineness=100)
    # With two classes the map is a slope and an intercept on the log-odds, so a grid can integrate it.
    a, v, m, b = mode.prior.deviations
    slopes, shifts = np.meshgrid(np.linspace(-1, 3, 201), np.linspace(-3, 3, 201))
    odds = slopes[..., None] * (logits[:, 1] - logits[:, 0]) + shifts[..., None]
    share = 0.5 / weights.sum()
    log_likelihood = ((labels + share / 2) * odds - (1 + share) * np.logaddexp(0, odds)) @ weights
    log_prior = norm.logpdf(slopes, 1, np.sqrt(a**2 + (v**2 + m**2) / 2)) + norm.logpdf(shifts, 0, b * 2**0.5)
    integral = logsumexp(log_likelihood + log_prior) + np.log(0.02 * 0.03)
    assert mode.evidence - mode.prior.log_density == pytest.approx(integral, abs=0.05)


def test_the_strengths_maximise_the_evidence():
    likelihood, point = somewhere(4)
    exact = ExactCurvature(likelihood, point)

    def at(levels):
        return LaplaceEvidence.of(point, exact, Prior.of(4, likelihood.spread, levels))

    start = np.full(4, 0.3)
    assert at(start).slope == pytest.approx(differences(lambda levels: at(levels).value, start), abs=1e-5)
    best = minimize(lambda levels: -at(levels).value, start, method="Nelder-Mead")
    found = maximize_evidence(point, exact, at(start), np.full(4, 5.0), 1e-9)
    assert found.prior.levels == pytest.approx(best.x, abs=1e-3)


@pytest.mark.parametrize("start", [-50.0, 0.0, 1.0, 1e4])
def test_the_temperature_is_found_from_any_start(start):
    rows = draw(300, 3)
    loss = likelihood_of(*rows).of_temperature()
    best = minimize_scalar(lambda a: plain_loss(np.append(a - 1, np.zeros(12)), *rows))
    assert loss.minimize(start, rough=True) == pytest.approx((best.x, best.fun), abs=2e-3)
    assert loss.minimize(start) == pytest.approx((best.x, best.fun), abs=1e-6)


@pytest.mark.parametrize("c", [3, 14])
def test_the_map_is_the_posterior_mode_at_the_chosen_strengths(c):
    labels, logits, weights = draw(600, c)
    likelihood = likelihood_of(labels, logits, weights)
    mode = Solver(likelihood, lambda: None).tune(likelihood.at(np.zeros(1 + c * (c + 1))), None, fineness=30)
    precisions = mode.prior.precisions[parts(c)]

    def objective(theta):
        point = likelihood.at(theta)
        return point.loss + precisions @ theta**2 / 2, point.gradient + precisions * theta

    best = minimize(objective, np.zeros_like(mode.theta), jac=True, method="L-BFGS-B", tol=1e-14)
    assert objective(mode.theta)[0] == pytest.approx(best.fun, abs=0.01)


def test_the_pooled_hessian_leads_to_nearly_the_map_of_the_exact_one(monkeypatch):
    labels, logits, _ = draw(1500, 14)
    sample = read_sample(labels, logits, scale="logit")
    pooled = shrink(sample, LOGITS)
    monkeypatch.setattr("geostat.estimation.posterior.MAX_EXACT_CLASSES", 14)
    exact = shrink(sample, LOGITS)
    x = np.column_stack([logits - logits.mean(axis=1, keepdims=True), np.ones(1500)])
    gap = softmax(x @ pooled.matrix.T, axis=1) - softmax(x @ exact.matrix.T, axis=1)
    assert 0 < np.abs(gap).max() < 0.02
    assert pooled.effective.sum() == pytest.approx(exact.effective.sum(), rel=0.15)


@pytest.mark.parametrize("reference", [0, 2, 3])
def test_the_log_ratio_parameters_give_the_same_probabilities(reference):
    labels, logits, _ = draw(300, 4)
    fit = shrink(read_sample(labels, logits, scale="logit"), LOGITS)
    direct = (logits - logits.mean(axis=1, keepdims=True)) @ fit.matrix[:, :-1].T + fit.matrix[:, -1]
    x = np.column_stack([np.delete(logits - logits[:, [reference]], reference, axis=1), np.ones(300)])
    mapped = np.insert(x @ fit.log_ratio_parameters(reference).reshape(3, 4).T, reference, 0.0, axis=1)
    np.testing.assert_allclose(softmax(mapped, axis=1), softmax(direct, axis=1), atol=1e-12)
