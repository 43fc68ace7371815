import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import geostat as gs
from geostat.deferral import fit_neutral_zone

# Many of these zones decide nearly everything as one class, from one column of high scores, on purpose.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fit_triage", "ignore:.*never below 0.5", "ignore:.*read as two cases"
)

# From the most to the least confident, the third, seventh and last two are wrong.
PROBS = [0.99, 0.97, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65, 0.6]
LABELS = [1, 1, 0, 1, 1, 1, 0, 1, 0, 0]


def plugin(labels=LABELS, probs=PROBS, **options):
    return fit_neutral_zone(labels, probs, method="plugin", **options)


def test_the_plugin_rule_takes_the_smallest_threshold_that_meets_alpha():
    # The running error is 0, 0, 1/3, 1/4, 1/5, 1/6, 2/7, 2/8, 3/9, 4/10.
    assert plugin(alpha=0.25).confidence_threshold == pytest.approx(0.7)
    assert plugin(alpha=0.2).confidence_threshold == pytest.approx(0.8)
    assert plugin(alpha=0.2).threshold == pytest.approx(np.exp(-2 * np.arccos(0.8**0.5)))
    assert not plugin(alpha=0.2).certified


def test_ties_at_the_threshold_stay_together():
    assert plugin([1, 1, 1, 0], [0.9, 0.8, 0.8, 0.8], alpha=0.2).defer([0.9, 0.8]).tolist() == [False, True]
    assert not plugin([1, 1, 1, 0], [0.9, 0.8, 0.8, 0.8], deferral_rate=0.5).defer([0.9, 0.8]).any()


def test_a_deferral_rate_is_met():
    assert plugin(deferral_rate=0.3).defer(PROBS).tolist() == [False] * 7 + [True] * 3


def test_the_evaluation_matches_a_count_by_hand():
    found = plugin(alpha=0.2).evaluate(LABELS, PROBS)
    assert found.to_frame()["estimate"].tolist()[:5] == pytest.approx([0.4, 1 / 6, 0.4, 0.75, 0.75 / 0.4])
    exact = stats.binomtest(1, 6).proportion_ci()
    assert (found.automated_error.low, found.automated_error.high) == pytest.approx(exact)
    assert found.auroc.estimate == pytest.approx(roc_auc_score(1 - np.array(LABELS), -np.array(PROBS)))
    assert found.confusion.to_numpy().tolist() == [[0, 1, 3], [0, 5, 1]]
    assert list(found.confusion.columns) == [0, 1, "deferred"]
    recalls = ["recall_automated", "recall_deferred_wrong", "recall_deferred_right"]
    assert found.per_class.loc[1, recalls].tolist() == pytest.approx([1, 5 / 6, 1])
    assert found.per_class.loc[0, recalls].tolist() == pytest.approx([0, 0, 0.75])
    assert found.curve["error_capture"].tolist()[:3] == [1, 1, 0.75]


def test_rates_of_nothing_are_undefined_rather_than_zero():
    found = fit_neutral_zone(LABELS, PROBS).evaluate(LABELS, PROBS)
    assert found.deferral_rate.estimate == 1
    assert np.isnan(found.automated_error.estimate)
    assert "n/a" in str(found)


def test_groups_widen_the_intervals():
    labels, probs, zone = np.repeat(LABELS * 10, 5), np.repeat(PROBS * 10, 5), plugin(alpha=0.2)
    plain, grouped = (zone.evaluate(labels, probs, groups=g).to_frame() for g in (None, np.arange(500) // 5))
    assert ((grouped.high - grouped.low) > 2 * (plain.high - plain.low)).all()


def test_pandas_in_gives_pandas_out_and_columns_match_by_name():
    probs = pd.DataFrame({"yes": PROBS, "deferred": 1 - np.array(PROBS)}, index=list("abcdefghij"))
    labels = np.where(LABELS, "yes", "deferred")
    zone = plugin(labels, probs, alpha=0.2)
    decisions = zone.decide(probs[["deferred", "yes"]])
    assert decisions.to_dict() == dict(zip(probs.index, ["yes"] * 6 + [None] * 4, strict=True))
    assert list(zone.evaluate(labels, probs).confusion.columns) == ["yes", "deferred", "(deferred)"]


def test_a_zone_with_a_calibrator_takes_the_classifiers_own_outputs():
    halve = gs.calibrators.TemperatureCalibrator(inverse_temperature=0.5, classes=[0, 1], scale="logit")
    data = gs.datasets.simulate(4000, classes=2, spread=5.0, A=[[0.5]])
    logits = np.log(data.probs.to_numpy())
    joined = fit_neutral_zone(data.labels, logits, calibrator=halve)
    apart = fit_neutral_zone(data.labels, halve.predict(logits))
    assert joined.certified
    assert joined.threshold == apart.threshold
    assert (joined.defer(logits) == apart.defer(halve.predict(logits))).all()
