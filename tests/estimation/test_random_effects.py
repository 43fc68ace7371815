"""Covariates' effects, shrunk by the evidence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax, logit, softmax

import geostat as gs
from geostat.estimation import random_effects
from geostat.estimation.rows import Need

Model = gs.GeometricCalibrationModel


def sites(n, c, n_sites, offsets, slopes=0.0, seed=0):
    rng = np.random.default_rng(seed)
    site, logits = rng.integers(n_sites, size=n), rng.standard_normal((n, c))
    true = logits * (1 + slopes * rng.standard_normal((n_sites, 1)))[site]
    true += offsets / np.sqrt(2) * rng.standard_normal((n_sites, c))[site]
    labels = (true + rng.gumbel(size=(n, c))).argmax(axis=1)
    return labels, softmax(logits, axis=1), pd.DataFrame({"site": site.astype(str)})


@pytest.mark.parametrize("c", [2, 4])
def test_the_loss_and_its_derivatives_are_those_of_the_model(c):
    rng = np.random.default_rng(c)
    mapped, labels, weights = rng.standard_normal((c - 1, 90)), rng.integers(c, size=90), rng.random(90)
    terms = np.column_stack([np.eye(2)[rng.integers(2, size=90)], rng.standard_normal(90), np.ones(90)])
    likelihood = random_effects._Likelihood(mapped, labels, weights, csr_array(terms), lambda: None)
    theta = rng.standard_normal(4 * c) / 4
    offsets, slopes = likelihood.effects(theta)
    logs = log_softmax(np.vstack([mapped * (1 + terms @ slopes) + offsets @ terms.T, np.zeros(90)]), axis=0)
    sums = likelihood.sums(theta, Need.HESSIAN)
    assert sums.loss == pytest.approx(-weights @ logs[labels, np.arange(90)])
    for j, step in enumerate(1e-5 * np.eye(theta.size)):
        up, down = (likelihood.sums(theta + sign * step, Need.GRADIENT) for sign in (1, -1))
        assert (up.loss - down.loss) / 2e-5 == pytest.approx(sums.gradient[j], abs=1e-6)
        assert_allclose((up.gradient - down.gradient) / 2e-5, sums.hessian[j], atol=1e-6)


def test_the_deviation_maximises_the_integrated_likelihood():
    # With every score alike there is no slope, and each site's integral is over one offset.
    rng = np.random.default_rng(0)
    site = np.arange(3000) % 30
    # The second half mirrors the first, so that the sites share no offset.
    half = rng.random((100, 15)) > expit(0.5 * rng.standard_normal(15))
    labels = np.hstack([half, ~half]).ravel().astype(int)
    events, (nodes, masses) = np.bincount(site, labels == 0), np.polynomial.hermite_e.hermegauss(80)

    def loss(sd):
        logs = np.outer(events, sd * nodes) - 100 * np.logaddexp(0, sd * nodes)
        return 5 * sd[0] - np.log(np.exp(logs) @ masses).sum()

    terms, owners = csr_array(np.eye(30)[site]), np.zeros(30, dtype=int)
    found = random_effects.shrink_effects(
        np.zeros((1, 3000)), labels, np.ones(3000), terms, owners, lambda: None
    )
    assert found.deviations[0] == pytest.approx([minimize(loss, [0.2], bounds=[(0.1, 1)]).x[0], 0], abs=0.01)


@pytest.mark.parametrize("c", [2, 4])
def test_the_deviations_find_those_that_made_the_sites(c):
    labels, probs, frame = sites(20_000, c, 60, offsets=0.5, slopes=0.25)
    shrinkage = Model(labels, probs, covariates=frame).fit_regularized().shrinkage["prior_sd"]
    assert shrinkage[["site: offsets", "site: slopes"]].tolist() == pytest.approx([0.5, 0.25], rel=0.25)


def test_a_useless_covariate_mostly_leaves_the_map_as_it_was_thanks_to_the_prior(monkeypatch):
    def untouched():
        fits = (Model(y, p, covariates=x).fit_regularized() for y, p, x in samples)
        return sum(not fit.covariate_shifts()[["shift", "slope"]].to_numpy().any() for fit in fits)

    samples = [sites(300, 2, 10, offsets=0.0, seed=seed) for seed in range(20)]
    assert untouched() >= 15
    monkeypatch.setattr(random_effects, "_PRIOR_RATE", 0.0)
    assert untouched() <= 12


def test_the_order_of_the_classes_changes_nothing():
    labels, probs, frame = sites(2000, 3, 8, offsets=0.7, slopes=0.3)
    first, second = (Model(labels, probs, covariates=frame, reference=k).fit_regularized() for k in (0, 2))
    assert first.covariate_shifts()["shift"].abs().max() > 0.3
    assert_allclose(first.predict(), second.predict(), atol=1e-6)
    assert_allclose(first.covariate_shifts()["shift"], second.covariate_shifts()["shift"], atol=1e-6)


def test_copies_of_a_row_in_one_group_are_no_evidence_of_an_effect():
    labels, probs, frame = sites(400, 2, 10, offsets=0.0)
    rows = np.repeat(np.arange(400), 10)
    shifts = [
        Model(labels[rows], probs[rows], covariates=frame.iloc[rows], groups=groups)
        .fit_regularized()
        .covariate_shifts()
        for groups in (rows, None)
    ]
    assert shifts[0]["shift"].abs().max() < 0.05 < 0.2 < shifts[1]["shift"].abs().max()


def test_what_the_plain_fit_refuses_is_shrunk():
    labels, probs, frame = sites(1000, 2, 4, offsets=1.0)
    frame.loc[np.flatnonzero(labels)[:3], "site"] = "all events"
    frame = frame.assign(copy=frame["site"], constant=1.0, one="level")
    shifts = Model(labels, probs, covariates=frame).fit_regularized().covariate_shifts()["shift"]
    assert np.abs(shifts).max() < 2
    assert shifts["constant"].item() == shifts["one"].item() == 0


def test_the_common_slope_is_refitted_where_a_covariate_follows_the_scores():
    # Within a site the true slope is 0.4. The sites' means make it about 0.8 over all rows.
    rng = np.random.default_rng(0)
    site, own = rng.integers(6, size=10_000), rng.standard_normal(10_000)
    mean = np.linspace(-1.5, 1.5, 6)[site]
    labels, frame = (
        rng.random(10_000) < expit(0.4 * own + 1.2 * mean),
        pd.DataFrame({"site": site.astype(str)}),
    )
    results = Model(labels, mean + own, scale="logit", covariates=frame).fit_regularized()
    within = logit(results.predict()) - pd.Series(logit(results.predict())).groupby(site).transform("mean")
    assert np.polyfit(own, within, 1)[0] == pytest.approx(0.4, abs=0.06)
    assert results.shrinkage.loc["site: slopes", "prior_sd"] < 0.1
