"""Guarantees from samples that are weighted, grouped or censored."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import geostat as gs
from geostat.decisions import fit_triage
from geostat.deferral import fit_neutral_zone, fit_prediction_sets
from geostat.exceptions import CalibrationWarning
from geostat.rules import certify


@pytest.mark.parametrize("doubt", [0.001, 0.1, 0.4])
def test_a_perfect_classifier_rules_out_every_control_of_a_case_control_study(doubt):
    event = np.arange(500) % 2 == 1
    rule = fit_triage(event, np.where(event, 1 - doubt, doubt), min_npv=0.99, prevalence={1: 0.03})
    assert rule.decide([doubt, 1 - doubt, 1.0]).tolist() == [0, None, None]


def test_automating_everything_gets_no_more_delta_when_even_all_of_it_would_not_do():
    assert certify.shares(0.05, 0.05, 59)[-1] == pytest.approx(0.95**59 / 0.05)
    assert certify.shares(0.05, 0.05, 58)[-1] == pytest.approx(0.02)


@pytest.mark.filterwarnings("ignore:.*fit_triage")
def test_a_zone_whose_errors_would_be_light_is_not_held_to_its_effective_size():
    """Kish's size is 266, short of the 299 that 1% needs. But an error among the 0s weighs only 0.06."""
    event = np.arange(500) % 2 == 1
    risks = np.where(event, 0.999, 0.001)
    risks[1] = 0.4
    zone = fit_neutral_zone(event, risks, alpha=0.01, automate=[0], prevalence={1: 0.03})
    assert zone.decide([0.001]).tolist() == [0]


def undersampled(chance, n=600, seed=0):
    rng = np.random.default_rng(seed)
    event = np.arange(n) % 2 == 1
    risks = rng.random(n) * np.where(event, 1.0, 0.5)
    chances = chance(event, risks)
    kept = rng.random(n) < chances
    return {"labels": event[kept], "probs": risks[kept], "sampling_weights": 1 / chances[kept]}


def test_a_few_heavy_events_at_the_lowest_risks_are_a_warning_that_is_saved():
    rows = undersampled(lambda event, risks: np.where(event, np.maximum(risks, 0.02), 1.0))
    with pytest.warns(
        CalibrationWarning, match="events with the lowest risks have the largest sampling weights"
    ):
        rule = fit_triage(**rows, min_sensitivity=0.9)
    assert rule.summary().notes[0].startswith("Warning: The events with the lowest")


def test_a_heavy_stratum_that_was_well_sampled_is_no_warning():
    rows = undersampled(lambda _, risks: np.where(risks < 0.2, 0.2, 1.0), n=3000)
    assert fit_triage(**rows, min_sensitivity=0.9).warnings == ()


def test_heavy_cases_far_from_a_threshold_cost_it_nothing():
    """All at 0.9 were sampled, and 5 in 100 are non-events. The 50 of weight 100 cannot be among them."""
    labels = [1] * 95 + [0] * 5 + [0] * 20 + [0] * 50
    risks, weights = [0.9] * 100 + [0.3] * 20 + [0.01] * 50, [1] * 120 + [100] * 50
    assert stats.binom.cdf(5, 100, 0.11) < 0.05 < stats.binom.cdf(5, 100, 0.1)
    for target, is_certified in [(0.89, True), (0.9, False)]:
        rule = fit_triage(labels, risks, min_ppv=target, rule_in=0.5, sampling_weights=weights)
        assert rule.certified == is_certified


def test_heavy_errors_just_beyond_a_threshold_are_allowed_for():
    labels, risks = [1] * 100 + [0] * 20, [0.9] * 100 + [0.45] * 20
    assert not fit_triage(
        labels, risks, min_ppv=0.9, rule_in=0.5, sampling_weights=[1] * 100 + [50] * 20
    ).certified


def sites(n_groups, size=200):
    event = np.arange(n_groups * size) % 2 == 1
    return {"labels": event, "probs": np.where(event, 0.99, 0.01), "groups": np.arange(len(event)) // size}


@pytest.mark.parametrize(
    "fit",
    [
        lambda **rows: fit_triage(**rows, min_sensitivity=0.9),
        lambda **rows: fit_triage(**rows, min_npv=0.9),
        lambda **rows: fit_neutral_zone(**rows, alpha=0.1),
        lambda **rows: fit_prediction_sets(**rows, coverage=0.9),
    ],
    ids=["sensitivity", "npv", "zone", "sets"],
)
def test_with_few_groups_the_advice_is_a_number_of_groups_that_does_certify(fit):
    assert not fit(**sites(10, 2000)).certified
    needed = int(re.search(r"about (\d+) groups", " ".join(str(fit(**sites(10))).split()))[1])
    assert fit(**sites(needed)).certified
    assert not fit(**sites(needed * 3 // 4)).certified


def cohort(n, seed, lost_rate=0.7):
    """The risk by time 1 is uniform, so an event's risk is below t with a chance of t squared."""
    rng = np.random.default_rng(seed)
    risks = rng.random(n)
    ends, lost = rng.exponential(-1 / np.log1p(-risks)), rng.exponential(1 / lost_rate, n)
    return gs.censored(np.minimum(ends, lost), ends <= lost, horizon=1), risks, ends <= 1


FITS = {
    "zone": lambda *rows: fit_neutral_zone(*rows, alpha=0.1),
    "triage": lambda *rows: fit_triage(*rows, min_sensitivity=0.9, min_ppv=0.9),
    "sets": lambda *rows: fit_prediction_sets(*rows, coverage=0.9),
    "workflow": lambda *rows: gs.calibrate_and_certify(*rows, alpha=0.1, fit="full").zone,
}


@pytest.mark.parametrize("kind", FITS)
def test_with_nobody_censored_a_rule_is_that_of_the_plain_labels(kind):
    outcome, risks, event = cohort(2000, 0, lost_rate=1e-9)
    assert (
        FITS[kind](outcome, risks).decide(risks).tolist() == FITS[kind](event, risks).decide(risks).tolist()
    )
    assert "exact in finite" in " ".join(FITS[kind](outcome, risks).summary().notes)


@pytest.mark.parametrize("kind", FITS)
def test_a_censored_guarantee_is_marked_as_measured_also_when_saved(kind, tmp_path):
    outcome, risks, event = cohort(4000, 0)
    gs.save(FITS[kind](outcome, risks), tmp_path / "rule.json")
    rule = gs.load(tmp_path / "rule.json")
    notes = " ".join(rule.summary().notes)
    assert "outcome by 1. " in notes
    assert "measured by simulation but not proved" in notes
    assert "censoring tells nothing" in notes
    found, known = (rule.evaluate(labels, risks).deferral_rate for labels in (outcome, event))
    assert found.estimate == pytest.approx(known.estimate)


def test_with_much_censoring_the_threshold_nears_the_true_one():
    # Below a risk of t the NPV is 1 - t / 2, so 90% holds up to 0.2.
    outcome, risks, _ = cohort(30_000, 1)
    assert 0.17 < fit_triage(outcome, risks, min_npv=0.9).rule_out < 0.2


@pytest.mark.slow
def test_a_censored_guarantee_is_false_no_more_often_than_delta():
    rules = [fit_triage(*cohort(1000, seed)[:2], min_sensitivity=0.9, delta=0.1) for seed in range(300)]
    assert 0 < sum(rule.rule_out**2 > 0.1 for rule in rules) <= stats.binom.isf(0.01, 300, 0.1)


def test_a_rule_that_is_judged_at_another_horizon_says_so():
    time, status = [0.5, 0.7, 3, 3] * 50, [1, 0, 0, 0] * 50
    rule = fit_triage(gs.censored(time, status, 1), [0.5] * 200, min_sensitivity=0.9)
    with pytest.warns(gs.exceptions.CalibrationWarning, match="outcome by 1, and promises nothing .* by 2"):
        rule.evaluate(gs.censored(time, status, 2), [0.5] * 200)


def test_a_review_of_a_censored_rule_says_when_the_follow_up_was_left_out():
    outcome, risks, event = cohort(600, 0)
    rule = fit_triage(outcome, risks, min_sensitivity=0.8)
    report = gs.validate(pd.DataFrame({"y": event, "p": risks}), label="y", probs="p", calibrator=rule)
    assert "outcome by 1, but no follow-up was given" in " ".join(str(report).split())
