"""No decision depends on whether a score passed through float32 or through text."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import geostat as gs
from geostat.calibrators import GeometricCalibrator
from geostat.decisions import Promise, TriageRule, cost_rule, fit_triage
from geostat.deferral import NeutralZone, Rule, fit_neutral_zone, fit_prediction_sets
from geostat.inputs.precision import matched, reaches
from geostat.inputs.scores import read_scores

CLASSES = ["well", "ill"]
STEEP = GeometricCalibrator(A=[[1.7]], b=[0.2], classes=CLASSES, floor=0.01)
STORED = {
    "float32": lambda risks: risks.astype(np.float32),
    "float32, widened": lambda risks: risks.astype(np.float32).astype(np.float64),
    "float32 as text": lambda risks: np.array([float(f"{np.float32(risk):.9g}") for risk in risks]),
    "one less the other class": lambda risks: 1 - (1 - risks).astype(np.float32),
}
RULES = {
    "triage at given risks": lambda *rows, **options: fit_triage(
        *rows, min_sensitivity=0.6, min_specificity=0.6, rule_out=1 / 3, rule_in=0.7, **options
    ),
    "searched triage": lambda *rows, **options: fit_triage(
        *rows, min_sensitivity=0.9, min_specificity=0.9, **options
    ),
    "triage of the first class": lambda *rows, **options: fit_triage(
        *rows, "well", min_sensitivity=0.9, min_specificity=0.9, **options
    ),
    "zone": lambda *rows, **options: fit_neutral_zone(*rows, alpha=0.4 / 3, **options),
    "plug-in zone": lambda *rows, **options: fit_neutral_zone(*rows, alpha=0.15, method="plugin", **options),
    "sets": lambda *rows, **options: fit_prediction_sets(*rows, coverage=0.9, **options),
    "costs": lambda *_, calibrator, classes: replace(
        cost_rule([[0, 5], [1, 0]], 0.7, classes=classes), calibrator=calibrator
    ),
}


def coarse(steps, n=3000):
    rng = np.random.default_rng(steps)
    risks = rng.integers(0, steps + 1, n) / steps
    return np.where(rng.random(n) < risks, "ill", "well"), risks


@pytest.mark.parametrize(("scale", "top"), [("probability", 1), ("percent", 100), ("logit", 100)])
def test_every_score_of_four_decimals_is_read_from_float32_to_the_last_bit(scale, top):
    scores = np.arange(0, top * 10_000 + 1, 1 if top == 1 else 37) / 10_000
    for stored in (scores.astype(np.float32), scores.astype(np.float32).astype(np.float64)):
        assert_array_equal(read_scores(stored, scale=scale).values, read_scores(scores, scale=scale).values)


def test_other_scores_are_read_as_they_are_and_the_callers_array_is_left_alone():
    scores = np.append(np.random.default_rng(0).random(1000), [0.7 + 1e-9, 1 - 1e-9, np.float32(0.7)])
    given = scores.copy()
    assert read_scores(given).values[:, 1].tolist() == [*scores[:-1], 0.7]
    assert_array_equal(given, scores)


def test_one_column_is_read_as_the_two_that_it_stands_for():
    assert read_scores([0.9, 0.7, 0.2]).values.tolist() == [[0.1, 0.9], [0.3, 0.7], [0.8, 0.2]]


def test_one_float32_row_gets_the_numbers_of_its_decimals():
    assert_array_equal(STEEP.predict(np.float32([[0.3, 0.7]])), STEEP.predict([[0.3, 0.7]]))


def test_scores_that_really_differ_from_a_threshold_do_not_reach_it():
    for threshold, below in [(0.7, 0.699999), (1e-9, 0.999e-9), (1 - 1e-9, 1 - 1.01e-9)]:
        assert reaches(np.array([below, threshold]), threshold).tolist() == [False, True]


def test_a_log_is_matched_to_its_references_ties_and_to_nothing_else():
    sevenths = np.arange(8.0)[:, None] / 7
    log = np.append(sevenths.astype(np.float32), [[0.5]], axis=0)
    assert_array_equal(matched(log, sevenths), np.append(sevenths, [[0.5]], axis=0))


@pytest.mark.parametrize("calibrator", [None, STEEP], ids=["raw", "calibrated"])
@pytest.mark.parametrize("steps", [10, 12])
@pytest.mark.parametrize("kind", RULES)
def test_a_rule_decides_alike_however_the_scores_are_stored(kind, steps, calibrator):
    labels, risks = coarse(steps)
    options, levels = {"calibrator": calibrator, "classes": CLASSES}, np.unique(risks)
    rule = RULES[kind](labels, risks, **options)
    expected = rule.decide(levels).tolist()
    assert len(set(expected)) > 1
    for name, store in STORED.items():
        assert rule.decide(store(levels)).tolist() == expected, name
        assert RULES[kind](labels, store(risks), **options).decide(levels).tolist() == expected, name


@pytest.mark.parametrize("kind", RULES)
def test_sql_and_apply_decide_float32_as_python_decides_the_decimals(kind, in_sql, applied):
    levels = np.append(np.arange(11) / 10, np.arange(13) / 12)
    rule = RULES[kind](*coarse(10), calibrator=None, classes=CLASSES)
    frame, expected = pd.DataFrame({"ill": levels.astype(np.float32)}), rule.decide(levels).tolist()
    assert in_sql(rule, frame, columns=["ill"])["decision"].tolist() == expected
    assert applied(rule, frame)["decision"].tolist() == expected


def test_sql_calibrates_float32_decimals_as_the_decimals(in_sql):
    risks = np.arange(1, 10_000, 7) / 10_000
    found = in_sql(STEEP, pd.DataFrame({"ill": risks.astype(np.float32)}), columns=["ill"])
    assert found["calibrated_ill"].tolist() == pytest.approx(STEEP.predict(risks).tolist(), abs=1e-12)


def test_a_risk_at_a_given_threshold_is_ruled_in_and_not_ruled_out():
    rule = RULES["triage at given risks"](*coarse(30), classes=CLASSES)
    assert rule.decide(np.float32([0.3, 1 / 3, 2 / 3, 0.7])).tolist() == ["well", None, None, "ill"]


def test_a_searched_threshold_lies_between_two_coarse_scores():
    # Non-events have the risk k / 10 with a chance of (10 - k) / 55, so 5.5% reach 0.8, and 10.9% reach 0.7.
    rule = fit_triage(*coarse(10, 20_000), min_specificity=0.9, classes=CLASSES)
    assert rule.rule_in == pytest.approx(0.75)


def test_a_plugin_zone_keeps_or_defers_tied_confidences_together():
    """The confidences of 1/6 and 5/6 differ in the last digit. Each alone has no error, or only errors."""
    labels, risks = [0, 1] * 5 + [0] * 10 + [0] * 10, [0.01, 0.99] * 5 + [1 / 6] * 10 + [5 / 6] * 10
    for own, scores in [(labels, risks), (1 - np.array(labels), 1 - np.array(risks))]:
        zone = fit_neutral_zone(own, scores, alpha=0.1, method="plugin")
        assert zone.defer(scores).tolist() == [False] * 10 + [True] * 20


@pytest.mark.parametrize("score", [0.3, 0.5, 1 / 3, 5 / 6])
def test_the_first_releases_threshold_just_above_a_score_never_rules_that_score_in(score, in_sql):
    promise = Promise(measure="specificity", target=0.9, met=True, cases=100, errors=3)
    in_from = float(np.nextafter(score * (1 + 2e-12), 1))
    rule = TriageRule(
        classes=[0, 1], event=1, out_below=None, in_from=in_from, promises=[promise], delta=0.05
    )
    risks = np.array([score, np.float32(score), score + 1e-5])
    assert rule.decide(risks).tolist() == [None, None, 1]
    assert in_sql(rule, pd.DataFrame({"p": risks}), columns=["p"])["decision"].tolist() == [None, None, 1]
    assert replace(rule, in_from=0.3).decide([0.3]).tolist() == [1]


@pytest.mark.parametrize(("meeting", "decision"), [(0.5 + 1e-12, 0), (0.5 - 1e-12, 1)])
def test_the_first_releases_thresholds_that_met_keep_a_score_on_its_side(meeting, decision):
    promises = [
        Promise(measure=measure, target=0.7, met=True, cases=100, errors=3)
        for measure in ("sensitivity", "specificity")
    ]
    rule = TriageRule(
        classes=[0, 1], event=1, out_below=meeting, in_from=meeting, promises=promises, delta=0.05
    )
    assert rule.decide([0.5, 0.5 + 3e-8, 0.5 - 3e-8]).tolist() == [decision] * 3


def test_the_first_releases_zone_that_stopped_at_a_round_confidence_defers_its_ties():
    """The search for 20% starts at a confidence of 85%, and ends there only if those ties then fail."""
    threshold = float(gs.simplex.confidence_to_reliability(0.85))
    rule = Rule(threshold=threshold, alpha=0.2, cases=500, automated=300, errors=30)
    zone = NeutralZone(classes=[0, 1], rules=[rule], method="certified", delta=0.05)
    assert zone.decide([0.15, 0.85, 0.8501]).tolist() == [None, None, 1]
    assert replace(zone, ties_tested=True).decide([0.15, 0.85, 0.8499]).tolist() == [0, 1, None]
