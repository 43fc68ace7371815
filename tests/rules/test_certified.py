import numpy as np
import pandas as pd
import pytest
from mapie.risk_control import BinaryRisk, MultiClassificationLTTController
from scipy import stats

import geostat as gs
from geostat.deferral import fit_neutral_zone
from geostat.exceptions import InputError
from geostat.inference.design import SamplingDesign
from geostat.rules import certify
from geostat.rules.search import last_of
from geostat.rules.tally import Tally

# Many of these zones decide nearly everything as one class, from one column of high scores, on purpose.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fit_triage", "ignore:.*never below 0.5", "ignore:.*read as two cases"
)


def binary(rng, n, error_given_doubt):
    """Forecasts of class 1 whose doubt is uniform on (0, 0.5)."""
    doubt = rng.uniform(0, 0.5, n)
    return rng.random(n) > error_given_doubt(doubt), 1 - doubt


def most_lenient_certified(pvalues, levels):
    return last_of(certify.rejections(pvalues, levels))


def true_risk(zone, error_given_doubt):
    doubts = np.linspace(0, min(max(1 - zone.confidence_threshold, 0), 0.5), 2001)
    return error_given_doubt(doubts).mean() if zone.certified else 0.0


@pytest.mark.parametrize(("alpha", "needed"), [(0.05, 59), (0.01, 299)])
@pytest.mark.parametrize("confidence", [0.6, 0.999])
def test_flawless_cases_certify_exactly_when_the_binomial_tail_allows(alpha, needed, confidence):
    short, enough = (fit_neutral_zone([1] * n, [confidence] * n, alpha=alpha) for n in (needed - 1, needed))
    assert enough.certified
    assert not enough.defer([confidence]).any()
    assert not short.certified
    assert short.cases_needed == needed
    assert f"at least {needed} automated cases" in " ".join(str(short).split())


def test_a_fixed_threshold_gets_all_of_delta():
    labels, probs = [1] * 59 + [0, 1] * 200, [0.99] * 59 + [0.6] * 400
    assert fit_neutral_zone(labels, probs, threshold=0.5).threshold == 0.5
    assert not fit_neutral_zone(labels[1:], probs[1:], threshold=0.5).certified


def test_an_uncertified_zone_defers_even_a_certain_case():
    zone = fit_neutral_zone([0, 1] * 100, [0.9] * 200)
    assert zone.threshold == np.inf
    assert zone.decide([1.0, 0.0]).tolist() == [None, None]
    assert zone.cases_needed is None


def test_the_cases_said_to_be_needed_do_certify_at_the_same_rates():
    labels, probs = np.arange(100) >= 3, np.full(100, 0.99)
    needed = fit_neutral_zone(labels, probs).cases_needed
    assert needed > 100
    assert fit_neutral_zone(np.arange(needed) >= 0.03 * needed, np.full(needed, 0.99)).certified


@pytest.mark.parametrize("n", [10, 59, 100, 10**6])
def test_the_starts_spend_delta_and_no_more(n):
    shares = certify.shares(0.05, 0.05, n)
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1, abs=1e-12)
    assert len(shares) == len(certify.grid(0.05, 1.0))
    assert (np.diff(certify.grid(0.05, 1.0)) <= 0).all()


def test_a_rejection_hands_its_level_on_and_a_failure_loses_it():
    levels = np.array([0.02, 0.0, 0.03, 0.0])
    assert most_lenient_certified(np.array([0.01, 0.02, 0.04, 0.05]), levels) == 3
    assert most_lenient_certified(np.array([0.01, 0.03, 0.04, 0.0]), levels) == 0
    assert most_lenient_certified(np.array([0.5, 0.0, 0.5, 0.0]), levels) is None


@pytest.mark.filterwarnings("ignore:Fixed sequence testing requires")
def test_one_start_with_all_of_delta_is_mapies_fixed_sequence():
    data = gs.datasets.simulate(2000, spread=4.0)
    labels, probs, grid = data.labels.to_numpy(), data.probs.to_numpy(), np.linspace(0.4, 0.98, 30)
    accuracy = BinaryRisk(lambda y, called: y == called, lambda y, called: ~np.isnan(called), True)
    peer = MultiClassificationLTTController(
        lambda p: p, [accuracy], [0.95], 0.95, list_predict_params=grid, fwer_method="fixed_sequence"
    ).calibrate(probs, labels)
    tally = Tally(
        probs.max(axis=1), probs.argmax(axis=1) != labels, grid[::-1], SamplingDesign(labels)
    ).counts(0.05)
    pvalues = tally.pvalues(0.05, 1.0)
    np.testing.assert_allclose(pvalues, stats.binom.cdf(tally.events, tally.total, 0.05), rtol=1e-9)
    place = most_lenient_certified(pvalues, np.eye(30)[0] * 0.05)
    assert grid[::-1][place] == peer.valid_predict_params.min()


@pytest.mark.parametrize(
    "law",
    [lambda d: d, lambda d: np.sqrt(d) / 2, lambda d: 0.101 + 0 * d, lambda d: 0.105 + 0.05 * np.cos(40 * d)],
    ids=["calibrated", "over-confident", "just above alpha", "not monotone"],
)
@pytest.mark.slow
def test_the_promise_is_broken_no_more_often_than_delta(law):
    rng = np.random.default_rng(0)
    zones = (fit_neutral_zone(*binary(rng, 1000, law), alpha=0.1, delta=0.1) for _ in range(300))
    assert sum(true_risk(zone, law) > 0.1 for zone in zones) <= stats.binom.isf(0.01, 300, 0.1)


def test_it_automates_most_of_what_an_oracle_could():
    # The risk at a doubt of d is d / 2, so the oracle stops at 0.2.
    zone = fit_neutral_zone(*binary(np.random.default_rng(1), 50_000, lambda d: d), alpha=0.1)
    assert 0.18 < 1 - zone.confidence_threshold < 0.2


@pytest.mark.slow
def test_groups_restore_the_promise_that_repeated_rows_break():
    rng, broken = np.random.default_rng(2), []
    for _ in range(200):
        labels, probs = (np.repeat(part, 5) for part in binary(rng, 300, lambda d: d))
        zones = (fit_neutral_zone(labels, probs, alpha=0.1, groups=g) for g in (np.arange(1500) // 5, None))
        broken.append([true_risk(zone, lambda d: d) > 0.1 for zone in zones])
    with_groups, without = np.mean(broken, axis=0)
    assert with_groups <= 0.065 < 0.12 < without


def test_groups_of_one_row_change_nothing_but_the_wording():
    labels, probs = binary(np.random.default_rng(3), 3000, lambda d: d)
    plain, grouped = (fit_neutral_zone(labels, probs, alpha=0.1, groups=g) for g in (None, np.arange(3000)))
    assert grouped.threshold == plain.threshold
    assert "exact in finite" in " ".join(plain.summary().notes)
    assert "asymptotic" in " ".join(grouped.summary().notes)


@pytest.mark.parametrize("method", ["certified", "plugin"])
@pytest.mark.parametrize("grouped", [False, True])
def test_weights_equal_repeats_in_any_order(method, grouped):
    rng = np.random.default_rng(4)
    labels, probs = binary(rng, 1500, lambda d: d)
    probs, weights, groups = probs.round(2), rng.integers(0, 4, 1500), rng.integers(900, size=1500)
    rows = rng.permutation(np.repeat(np.arange(1500), weights))
    options = {"alpha": 0.15, "method": method}
    weighted = fit_neutral_zone(
        labels, probs, freq_weights=weights, groups=groups if grouped else None, **options
    )
    assert weighted.threshold < 1
    assert weighted == fit_neutral_zone(
        labels[rows], probs[rows], groups=groups[rows] if grouped else None, **options
    )


def test_sensitivity_moves_the_threshold_but_no_decision():
    data = gs.datasets.simulate(3000, spread=4.0)
    one, two = (fit_neutral_zone(data.labels, data.probs, sensitivity=s) for s in (1.0, 2.0))
    assert two.threshold == pytest.approx(one.threshold**2)
    pd.testing.assert_series_equal(one.defer(data.probs), two.defer(data.probs))


def test_each_predicted_class_keeps_its_own_alpha():
    data = gs.datasets.simulate(60_000, classes=["a", "b", "c"], spread=3.0)
    alphas = {"c": 0.1, "a": 0.02, "b": 0.05}
    zone = fit_neutral_zone(data.labels, data.probs, alpha=alphas)
    fresh = gs.datasets.simulate(200_000, classes=["a", "b", "c"], spread=3.0, rng=1)
    errors = zone.evaluate(fresh.labels, fresh.probs).per_class["automated_error"]
    assert all(0.7 * alpha < errors[name] < alpha for name, alpha in alphas.items())
    assert zone.threshold["a"] > zone.threshold["b"] > zone.threshold["c"]


def test_classes_share_delta():
    # Two classes at delta / 2 need log(0.025) / log(0.95) = 71.9 cases each.
    labels, probs = [1] * 72 + [0] * 71, [0.9] * 72 + [0.1] * 71
    assert fit_neutral_zone(labels, probs, alpha={0: 0.05, 1: 0.05}).decide([0.9, 0.1]).tolist() == [1, None]


def test_a_class_that_is_never_predicted_is_deferred():
    zone = fit_neutral_zone([1] * 500, [0.9] * 500, alpha={0: 0.05, 1: 0.05}, groups=np.arange(500))
    assert zone.defer([0.0, 0.9]).tolist() == [True, False]
    assert "only 0 cases" in " ".join(zone.summary().notes)


def test_the_rows_that_fitted_the_calibrator_are_refused():
    data = gs.datasets.simulate(500)
    results = gs.GeometricCalibrationModel(data.labels, data.probs).fit()
    for rows in (slice(None), slice(None, None, -1), slice(100, 300)):
        with pytest.raises(InputError, match="100% of their rows in common"):
            fit_neutral_zone(data.labels[rows], data.probs[rows], calibrator=results)


def test_a_partial_overlap_with_those_rows_is_a_warning():
    data = gs.datasets.simulate(900)
    results = gs.GeometricCalibrationModel(data.labels[:500], data.probs[:500]).fit()
    with pytest.warns(gs.exceptions.CalibrationWarning, match="about 20% of their rows"):
        fit_neutral_zone(data.labels[400:], data.probs[400:], calibrator=results)


@pytest.mark.slow
def test_rare_groups_that_fail_whole_do_not_break_the_promise():
    # The true error is 1.6% + 98.4% x 3.5% = 5.04%, so any certificate is wrong.
    rng, groups, certified = np.random.default_rng(5), np.repeat(np.arange(140), 2), []
    for _ in range(400):
        errors = np.where(rng.random(140) < 0.016, 200, rng.binomial(200, 0.035, 140))
        weights = np.column_stack([errors, 200 - errors]).ravel()
        zone = fit_neutral_zone([0, 1] * 140, [0.99] * 280, threshold=0, freq_weights=weights, groups=groups)
        certified.append(zone.certified)
    assert np.mean(certified) <= 0.05


def test_the_automated_error_allows_for_failing_groups_that_were_not_seen():
    # If 2.1% of groups failed whole, none of 140 would be seen in 0.979^140 = 5% of samples.
    cases, groups = ([0, 1] * 140, [0.99] * 280), np.repeat(np.arange(140), 2)
    zone = fit_neutral_zone(*cases, method="plugin", deferral_rate=0.0)
    found = zone.evaluate(*cases, freq_weights=[7, 193] * 140, groups=groups)
    assert 0.021 + 0.979 * 0.035 < found.automated_error.high < 0.08
    assert found.per_class.automated_error_high[1] == found.automated_error.high


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 5}, "alpha must be above 0 and below 1"),
        ({"delta": 0}, "delta must be"),
        ({"method": "conformal"}, "method must be one of"),
        ({"alpha": {0: 0.1}}, "no value for class 1"),
        ({"alpha": {"cat": 0.1}}, "not one of the classes"),
        ({"deferral_rate": 0.3}, 'Pass method="plugin"'),
        ({"deferral_rate": 0.3, "method": "plugin", "alpha": 0.1}, "only one of them"),
        ({"threshold": 0.5, "method": "plugin"}, "value to certify"),
        ({"deferral_rate": 0.3, "method": "plugin", "alpha": 0.05}, "only one of them"),
        ({"estimand": "group"}, "needs groups="),
        ({"estimand": "patient"}, "estimand must be one of"),
        ({"estimand": "group", "groups": [0, 1], "sampling_weights": [1, 2]}, "drawn at random"),
        ({"sensitivity": 1e6}, "between 0.001 and 100"),
        ({"calibrator": "platt"}, "calibrator or fitted results"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_neutral_zone([0, 1], [0.2, 0.8], **options)
