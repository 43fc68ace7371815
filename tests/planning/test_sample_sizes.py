import numpy as np
import pytest
from scipy import stats

import geostat as gs
from geostat import planning
from geostat.exceptions import InputError


def fit(n, rng, **law):
    data = gs.datasets.simulate(n, rng=rng, **law)
    return gs.GeometricCalibrationModel(data.labels, data.probs, groups=data.groups).fit()


@pytest.mark.parametrize(("n_classes", "needed"), [(None, 243), (3, 193), (2, 167)])
def test_the_corrected_sample_size_is_the_least_that_meets_the_tail_bound(n_classes, needed):
    assert planning.reliability_sample_size(precision=0.1, delta=0.01, n_classes=n_classes) == needed
    before, at = (planning.reliability_tail_bound(0.1, n, n_classes=n_classes) for n in (needed - 1, needed))
    assert at <= 0.01 < before


def power_by_enumeration(n, alpha, rate):
    errors = np.arange(n + 1)
    return stats.binom.pmf(errors, n, rate)[stats.binom.cdf(errors, n, alpha) <= 0.05].sum()


@pytest.mark.parametrize(("alpha", "rate"), [(0.05, 0.01), (0.05, 0.03), (0.2, 0.1)])
def test_the_planned_size_is_just_past_the_last_dip_in_power(alpha, rate):
    n = planning.certification_sample_size(alpha, error_rate=rate)
    powers = [power_by_enumeration(size, alpha, rate) for size in range(n - 1, n + 150)]
    assert powers[0] < 0.8 <= min(powers[1:])
    assert planning.certification_power(n, alpha, error_rate=rate) == pytest.approx(powers[1])


def test_a_random_number_of_automated_cases_is_averaged_over():
    # With no errors, the test succeeds exactly when 59 or more cases are automated.
    assert planning.certification_power(120, automated_share=0.5) == pytest.approx(
        stats.binom.sf(58, 120, 0.5)
    )
    n = planning.certification_sample_size(automated_share=0.5, power=0.9)
    assert stats.binom.sf(58, n - 1, 0.5) < 0.9 <= stats.binom.sf(58, n, 0.5)


@pytest.mark.slow
def test_the_search_has_the_power_planned_for_it():
    plan = {"error_rate": 0.02, "automated_share": 0.6, "search": True}
    n, rng, hits = planning.certification_sample_size(0.05, **plan), np.random.default_rng(0), []
    for _ in range(600):
        sure = rng.random(n) < 0.6
        labels = rng.random(n) > np.where(sure, 0.02, 0.45)
        probs = np.where(sure[:, None], [0.035, 0.965], [0.45, 0.55])
        hits.append(gs.deferral.fit_neutral_zone(labels, probs).certified)
    assert np.mean(hits) == pytest.approx(planning.certification_power(n, 0.05, **plan), abs=0.04)


def test_an_error_rate_at_alpha_cannot_be_planned_for():
    with pytest.raises(InputError, match="No sample can certify"):
        planning.certification_sample_size(0.05, error_rate=0.05)


def test_a_study_of_the_planned_size_has_the_planned_width():
    n = planning.interval_sample_size(fit(20_000, 0), 0.1, parameters="b[0]")
    assert np.ptp(fit(n, 1).conf_int().loc["b[0]"].to_numpy()) == pytest.approx(0.1, rel=0.05)


@pytest.mark.slow
def test_a_study_of_the_planned_size_has_the_planned_power():
    law, rng = {"classes": 2, "b": [0.3]}, np.random.default_rng(0)
    n = planning.identity_test_sample_size(fit(300_000, rng, **law))
    assert np.mean([fit(n, rng, **law).test_identity().pvalue < 0.05 for _ in range(300)]) == pytest.approx(
        0.8, abs=0.06
    )


def test_a_pilot_with_no_clear_effect_is_refused():
    with pytest.raises(InputError, match="no clear miscalibration"):
        planning.identity_test_sample_size(fit(2000, 0))


def test_a_pilot_that_its_penalty_has_shrunk_is_refused():
    data = gs.datasets.simulate(300)
    pilot = gs.GeometricCalibrationModel(data.labels, data.probs).fit(10.0, 10.0)
    with pytest.raises(InputError, match="smaller penalty"):
        planning.interval_sample_size(pilot, 0.1)


def test_validation_sizes_are_those_of_pmvalsampsize():
    size = gs.planning.validation_sample_size
    assert size(0.018, 0.8, observed_expected_width=1.0, slope_width=None, auroc_width=None) == 905
    assert size(0.018, 0.8, observed_expected_width=None, slope_width=None) == 4252


def test_the_slopes_size_gives_its_interval_the_planned_width():
    n, rng = (
        gs.planning.validation_sample_size(0.3, 0.75, observed_expected_width=None, slope_width=0.05),
        np.random.default_rng(0),
    )
    event, distance = rng.random(n) < 0.3, 2**0.5 * stats.norm.ppf(0.75)
    risk = stats.logistic.cdf(stats.logistic.ppf(0.3) + distance * rng.normal(distance * (event - 0.5)))
    line = gs.metrics.risk_measures(event, risk).loc["slope"]
    assert line.high - line.low == pytest.approx(0.05, rel=0.03)
