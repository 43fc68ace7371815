"""The model on outcomes with follow-up."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import geostat as gs
from geostat.exceptions import InputError

Model = gs.GeometricCalibrationModel


def cohort(n, c=2, seed=0):
    """The scores are twice the true logits. Class 0 has no event by the horizon, 1, and half are censored."""
    rng = np.random.default_rng(seed)
    logits = rng.standard_normal((n, c))
    state = (logits + rng.gumbel(size=(n, c))).argmax(axis=1)
    event, leaving = np.where(state > 0, rng.random(n), 9.0), rng.exponential(1.1, n)
    time, status = np.minimum(event, leaving).round(2), np.where(event <= leaving, state, 0)
    return time, status, softmax(2 * logits, axis=1)


def fit(time, status, probs, cov_type="HC0", **options):
    return Model(gs.censored(time, status, 1), probs, **options).fit(0, 0, cov_type=cov_type)


@pytest.mark.parametrize("method", [Model.fit, Model.fit_regularized, Model.fit_update])
def test_one_map_recovers_every_cumulative_incidence(method):
    time, status, probs = cohort(20_000, 3)
    results = method(Model(gs.censored(time, status, 1), probs))
    assert np.abs(results.predict() - softmax(np.log(probs) / 2, axis=1)).mean() < 0.01
    assert "censored before the horizon" in results.summary().as_text()


def test_with_nobody_censored_it_is_the_fit_to_plain_labels():
    time, status, probs = cohort(500)
    outcome = gs.censored(np.where(status > 0, time, 2.0), status, 1)
    assert Model(outcome, probs).fit().summary().as_text() == Model(status, probs).fit().summary().as_text()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:There are only")
@pytest.mark.parametrize("is_grouped", [False, True])
def test_the_sandwich_is_the_infinitesimal_jackknife_with_the_weights_estimated_anew(is_grouped):
    time, status, probs = cohort(120)
    unit = np.arange(120) // (4 if is_grouped else 1)
    results = fit(
        time, status, probs, "cluster" if is_grouped else "HC0", groups=unit if is_grouped else None
    )
    n = unit.max() + 1
    moved = [fit(time, status, probs, sampling_weights=1 + 1e-5 * (unit == k)).params for k in range(n)]
    influence = (np.array(moved) - results.params.to_numpy()) / 1e-5
    assert_allclose(results.cov_params(), n / (n - 1) * influence.T @ influence, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
def test_the_jackknife_estimates_the_weights_again_without_each_group():
    time, status, probs = cohort(600)
    groups = np.arange(600) % 10
    results = fit(time, status, probs, "jackknife", groups=groups)
    refits = [fit(time[groups != g], status[groups != g], probs[groups != g]).params for g in range(10)]
    deviations = np.array(refits) - results.params.to_numpy()
    assert_allclose(results.cov_params(), 0.9 * deviations.T @ deviations, rtol=1e-5)


@pytest.mark.parametrize("cov_type", ["HC3", "CR2"])
def test_the_small_sample_covariances_approach_the_sandwich_with_covariates_too(cov_type):
    time, status, probs = cohort(3000, 3)
    options = {"covariates": pd.DataFrame({"sex": ["f", "m"] * 1500})}
    if cov_type == "CR2":
        options["groups"] = np.arange(3000) // 5
    plain = fit(time, status, probs, "HC0" if cov_type == "HC3" else "cluster", **options)
    assert_allclose(fit(time, status, probs, cov_type, **options).bse, plain.bse, rtol=0.02)


def test_a_covariance_that_ignores_censoring_is_refused():
    with pytest.raises(InputError, match="sampled or censored"):
        fit(*cohort(300), "nonrobust")


def test_the_baselines_weight_the_rows_as_the_model_does():
    time, status, probs = cohort(4000)
    outcome, model = gs.censored(time, status, 1), Model(gs.censored(time, status, 1), probs)
    temperature = model.fit(0, 0, structure="temperature")
    assert_allclose(gs.calibrators.fit_temperature(outcome, probs).predict(probs), temperature.predict())
    assert_allclose(gs.calibrators.fit_platt(outcome, probs).predict(probs), model.fit().predict(), atol=2e-3)
