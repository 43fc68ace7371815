"""The guarantees that are proved are those of the code that runs."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import stats

import geostat as gs
from geostat.inference.proportions import Counts
from geostat.monitoring.evidence import rank_density, shiryaev_roberts
from geostat.monitoring.limits import MeanLimit
from geostat.proofs import formulas
from geostat.proofs.terms import j, k
from geostat.proofs.theorems import ONE_MORE_TRIAL, share
from validation.finite_models import Model, of_first_draw

ALPHA, DELTA = sp.Rational(1, 5), sp.Rational(1, 10)


def most_errors_allowed(n):
    """The proved test, in exact arithmetic. It is -1 where nothing can be certified."""
    return sum(bool(formulas.binomial_cdf(errors, n, ALPHA) <= DELTA) for errors in range(n + 1)) - 1


def test_the_binomial_tail_is_the_one_that_the_proof_defines():
    (recursion,) = ONE_MORE_TRIAL.goal.conclusions
    for events, n in itertools.product(range(5), range(4)):
        spelled = recursion.xreplace({j: events, k: n, share: ALPHA}).args
        left, right = (side.replace(recursion.lhs.func, formulas.binomial_cdf) for side in spelled)
        assert left == right


@pytest.mark.parametrize("n", [1, 7, 40])
def test_the_certificates_p_value_is_that_tail(n):
    errors = np.arange(n + 1.0)
    found = Counts(errors, n - errors, errors, n - errors).pvalues(float(ALPHA), 1.0)
    assert_allclose(
        found, [float(formulas.binomial_cdf(each, n, ALPHA)) for each in range(n + 1)], rtol=1e-11
    )


@pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
@pytest.mark.parametrize("n", [10, 11, 45])
def test_a_threshold_is_certified_just_when_the_proved_test_passes(n):
    def is_certified(errors):
        labels, risks = [0] * errors + [1] * (n - errors) + [0], [0.99] * n + [0.5]
        options = {"alpha": float(ALPHA), "delta": float(DELTA), "threshold": 0.5, "classes": [0, 1]}
        return gs.deferral.fit_neutral_zone(labels, risks, **options).certified

    certified = [errors for errors in range(n + 1) if is_certified(errors)]
    assert certified == list(range(most_errors_allowed(n) + 1))
    assert stats.binom.pmf(certified, n, float(ALPHA)).sum() <= DELTA


@pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
@pytest.mark.parametrize("decimals", [1, 12], ids=["ties", "no ties"])
@pytest.mark.parametrize("n", [10, 11, 18, 120])
def test_the_triage_threshold_is_the_proved_order_statistic(n, decimals):
    risks = np.random.default_rng(n).uniform(0.1, 0.9, 2 * n).round(decimals)
    labels, rank = np.arange(2 * n) % 2, most_errors_allowed(n) + 1
    target = {"delta": float(DELTA)}
    out = gs.decisions.fit_triage(labels, risks, min_sensitivity=float(1 - ALPHA), **target).out_below
    into = gs.decisions.fit_triage(labels, risks, min_specificity=float(1 - ALPHA), **target).in_from
    if rank == 0:
        assert (out, into) == (None, None)
    else:
        assert out == pytest.approx(np.sort(risks[labels == 1])[rank - 1], abs=1e-15)
        # A risk at the threshold is ruled in, so this one lies between its order statistic and the next risk.
        assert np.array_equal(risks >= into, risks > np.sort(risks[labels == 0])[-rank])
        assert np.sum(risks[labels == 0] >= into) < rank


@pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
def test_a_shared_threshold_is_certified_just_when_the_largest_p_value_passes():
    sizes = {"east": 18, "west": 32}
    wards = pd.DataFrame({"ward": np.repeat(list(sizes), list(sizes.values()))})
    options = {"alpha": float(ALPHA), "delta": float(DELTA), "threshold": 0.5, "classes": [0, 1]}
    for errors in itertools.product(range(3), range(2, 5)):
        labels = np.concatenate(
            [np.arange(n) >= wrong for n, wrong in zip(sizes.values(), errors, strict=True)]
        ).astype(int)
        zone = gs.deferral.fit_neutral_zone(
            labels, [0.99] * 50, covariates=wards, by="ward", shared_threshold=True, **options
        )
        largest = max(
            formulas.binomial_cdf(wrong, n, ALPHA) for n, wrong in zip(sizes.values(), errors, strict=True)
        )
        assert zone.certified == bool(largest <= DELTA), errors


@pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
@pytest.mark.parametrize("n", [10, 11, 18, 120])
def test_the_threshold_of_prediction_sets_is_the_proved_order_statistic(n):
    rng = np.random.default_rng(n)
    probs, labels = rng.dirichlet(np.ones(3), n), np.arange(n) % 3
    true, rank = probs[range(n), labels], most_errors_allowed(n) + 1
    sets = gs.deferral.fit_prediction_sets(labels, probs, coverage=float(1 - ALPHA), delta=float(DELTA))
    threshold = np.sort(true)[rank - 1] if rank else 0
    assert np.array_equal(sets.members(probs), probs >= threshold)


@pytest.mark.parametrize(("bound", "is_share"), [(0.05, True), (0.9, True), (0.8, False), (1.25, False)])
def test_the_monitors_bets_against_a_limit_meet_the_proofs_hypotheses(ledger, bound, is_share):
    """A case has the risk 1/2, or for a share it is always counted, and its limit is only just kept."""
    counted = 1.0 if is_share else 0.5
    excess, rate = np.array([0, 1]) - bound * counted, bound * counted
    limit = MeanLimit("", "", bound, terms=None, is_share=is_share)
    for factors in np.exp(limit.against(excess)):
        stake = factors[1] - factors[0]
        assert_allclose(factors, 1 + stake * excess)
        values = {"t": 0, "lambda": stake, "b": bound, "X": of_first_draw(excess), "Z": of_first_draw(excess)}
        assert Model(values, (1 - rate, rate)).judge(ledger["limit-factor"].goals[0].spelled_out()) is True


@pytest.mark.parametrize(("c", "reference"), [(2, 0), (2, 1), (4, 1)])
def test_a_new_class_mix_moves_b_as_proved_and_is_bayess_rule(c, reference):
    rng = np.random.default_rng(c)
    (source, target), probs = rng.dirichlet(np.ones(c), 2), rng.dirichlet(np.ones(c), 20)
    before = gs.calibrators.GeometricCalibrator(
        A=rng.normal(size=(c - 1, c - 1)),
        b=rng.normal(size=c - 1),
        classes=list(range(c)),
        reference=reference,
    )
    after = gs.calibrators.shift_prevalence(before, dict(enumerate(source)), dict(enumerate(target)))
    expected = [
        float(formulas.shifted_intercept(b, source[[each, reference]], target[[each, reference]]))
        for b, each in zip(before.b, np.delete(range(c), reference), strict=True)
    ]
    assert_allclose(after.b, expected, rtol=1e-12)
    assert np.array_equal(after.A, before.A)
    weights = before.predict(probs) * target / source
    assert_allclose(after.predict(probs), weights / weights.sum(axis=1, keepdims=True), rtol=1e-10)


@pytest.mark.parametrize("deferral_cost", [None, 0.35])
def test_the_cost_rule_meets_the_proofs_hypothesis_against_any_rival(ledger, deferral_cost):
    rng = np.random.default_rng(0)
    costs, probs = rng.uniform(0.5, 2, (3, 3)) * (1 - np.eye(3)), rng.dirichlet(np.ones(3) / 2, 30)
    expected = probs @ np.column_stack([costs, np.full(3, deferral_cost or 1e6)])
    taken = [
        3 if each is None else each for each in gs.decisions.cost_rule(costs, deferral_cost).decide(probs)
    ]
    assert len(set(taken)) == (4 if deferral_cost else 3)
    rival = rng.dirichlet(np.ones(4), 30)
    values = {"n": 4, "B": of_first_draw(expected[range(30), taken])}
    values |= {"L": lambda m, case: expected[case[0], m - 1], "w": lambda m, case: rival[case[0], m - 1]}
    assert Model(values, (1 / 30,) * 30, length=4).judge(ledger["bayes-rule"].goals[0].spelled_out()) is True


@pytest.mark.parametrize("threshold", [0.125, 0.5, 0.75])
def test_net_benefit_is_the_event_rate_less_the_cost_rules_cost(threshold):
    risks = np.arange(1, 64) / 64
    labels, treated = (np.random.default_rng(0).random(63) < risks).astype(int), risks >= threshold
    rule = gs.decisions.cost_rule([[0, formulas.threshold_odds(threshold)], [1, 0]])
    assert list(rule.decide(risks)) == list(treated)
    benefit = gs.decisions.threshold_measures(labels, risks, threshold).loc[
        (threshold, "net_benefit"), "estimate"
    ]
    true, false = np.mean(treated * labels), np.mean(treated * (1 - labels))
    assert benefit == pytest.approx(formulas.net_benefit(true, false, threshold))
    cost = rule.evaluate(labels, risks).to_frame().loc["expected_cost", "estimate"]
    assert cost == pytest.approx(labels.mean() - benefit)


def test_the_detector_is_the_proved_recursion():
    factors = np.random.default_rng(0).lognormal(size=(3, 50))
    expected = [list(itertools.accumulate(row, formulas.shiryaev_roberts, initial=0))[1:] for row in factors]
    assert_allclose(np.exp(shiryaev_roberts(np.log(factors))), expected, rtol=1e-11)


def test_over_every_path_of_a_coin_the_mean_and_the_false_alarms_are_as_proved():
    horizon, chance = 12, 0.2
    paths = np.array(list(itertools.product([0, 1], repeat=horizon)))
    weights = np.where(paths, chance, 1 - chance).prod(axis=1)
    statistic = np.exp(shiryaev_roberts(np.log(np.where(paths, 3.0, 0.5))))
    assert_allclose(weights @ statistic, np.arange(1, horizon + 1))
    for delta in (0.01, 0.05, 0.3):
        assert 0 < weights @ (statistic.max(axis=1) >= formulas.alarm_level(horizon, delta)) <= delta


def test_the_monitors_factors_have_mean_1_on_a_uniform_rank_and_its_line_is_the_proved_level():
    rng = np.random.default_rng(0)
    density = rank_density(np.arange(20), *rng.dirichlet(np.ones(20) / 4, 2))
    assert density.min() > 0
    assert density.mean() == pytest.approx(1)
    risk = rng.random(1200)
    labels = (rng.random(1200) < risk).astype(int)
    reference = labels[:900], risk[:900]
    watch = gs.monitoring.monitor(labels[900:], risk[900:], reference=reference, horizon=2000, delta=0.02)
    level = formulas.alarm_level(2000, 0.02 / watch.evidence.shape[1])
    assert watch.alarm_line == pytest.approx(math.log10(level))
