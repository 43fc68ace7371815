"""With two classes, every measure is about the event, and says so."""

import numpy as np
import pandas as pd
import pytest

import geostat as gs
from geostat import metrics
from geostat.exceptions import InputError

RNG = np.random.default_rng(0)
RISK = RNG.uniform(0.3, 0.7, 20_000)
EVENT = RNG.random(20_000) < RISK - 0.25


def test_risks_that_are_all_25_points_too_high_have_an_error_of_25_points():
    table = metrics.evaluate(EVENT, RISK)
    errors = [
        metrics.calibration_error(EVENT, RISK),
        metrics.calibration_error_interval(EVENT, RISK).estimate,
        metrics.calibration_table(EVENT, RISK)["contribution"].sum(),
        *table.estimate[["ece", "l2_error"]],
    ]
    assert errors == pytest.approx([0.25] * 5, abs=0.01)
    assert metrics.calibration_error_interval(EVENT, RISK, kind="top").low == 0


def test_the_summary_of_a_fit_has_the_events_error_and_the_usual_accuracy():
    results = gs.GeometricCalibrationModel(EVENT, RISK).fit()
    text = str(results.summary())
    assert f"{metrics.calibration_error(EVENT, RISK):.4f}" in text
    assert f"{np.mean((RISK > 0.5) == EVENT):.4f}" in text
    assert "errors (risk of" in str(results.evaluate(EVENT, RISK))


def test_a_table_of_errors_names_its_kind():
    assert metrics.evaluate(EVENT, RISK).attrs["kind"] == "event"
    assert set(metrics.calibration_table(EVENT, RISK)["kind"]) == {"event"}
    three = metrics.evaluate([0, 1, 2, 0], np.full((4, 3), 1 / 3))
    assert (three.attrs["kind"], three.columns.name) == ("top", "ECE: top-label")
    with pytest.raises(InputError, match='kind="event" is for two classes, and there are 3'):
        metrics.calibration_error([0, 1, 2], np.eye(3), kind="event")


@pytest.mark.parametrize("columns", [["no", "yes"], ["yes", "no"]])
def test_a_table_of_one_class_names_its_event_in_any_order_of_columns(columns):
    labels = np.where(EVENT[:600], "yes", "no")
    probs = pd.DataFrame({"yes": RISK[:600], "no": 1 - RISK[:600]})[columns]
    sites = metrics.site_measures(labels, probs, np.arange(600) % 3)
    risks = metrics.risk_measures(labels, probs)
    for table in (risks, gs.decisions.threshold_measures(labels, probs, 0.5), sites.sites, sites.pooled):
        assert table.attrs["event"] == "yes"
        assert "event: yes" in str(table)
    assert risks.estimate["observed_expected"] == pytest.approx(EVENT[:600].sum() / RISK[:600].sum())
    assert metrics.calibration_table(labels, probs)["class"].unique().tolist() == ["yes"]


@pytest.mark.parametrize(
    ("labels", "risks", "threshold", "event"),
    [
        ([1, 1, 0, 0], np.float32([0.7, 0.7, 0.1, 0.1]), 0.7, None),
        ([1, 1, 0, 0], np.float32([5 / 6, 5 / 6, 0.1, 0.1]), 5 / 6, None),
        ([0, 0, 1, 1], [0.9, 0.9, 0.95, 0.95], 0.1, 0),
    ],
)
def test_a_risk_that_ties_with_the_threshold_reaches_it(labels, risks, threshold, event):
    found = gs.decisions.threshold_measures(labels, risks, threshold, event).loc[threshold, "estimate"]
    assert (found["sensitivity"], found["specificity"]) == (1, 1)


def test_the_rates_at_a_few_distinct_risks_are_not_called_loess():
    coarse, fine = (metrics.risk_measures(EVENT, RISK.round(digits)).method["ici"] for digits in (1, 2))
    assert (coarse, fine) == ("rates at each risk, by test inversion", "loess, by test inversion")
