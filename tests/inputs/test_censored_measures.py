import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import geostat as gs
from geostat.exceptions import CalibrationWarning

PEERS = Path(__file__).parent.parent / "fixtures" / "peers"
R = json.loads((PEERS / "censoring.json").read_text())["mgus2"]
DCURVES = json.loads((PEERS / "censored_net_benefit.json").read_text())
MGUS = pd.read_csv(PEERS / "mgus2.csv")
STATES = pd.DataFrame({0: 1 - MGUS.malignancy - MGUS.death, 1: MGUS.malignancy, 2: MGUS.death})
OUTCOME = gs.censored(MGUS.time, MGUS.status, 120)


@pytest.mark.parametrize(("cause", "name"), [(1, "malignancy"), (2, "death")])
def test_the_auroc_the_brier_score_and_their_differences_are_riskregressions(cause, name):
    outcome = gs.censored(MGUS.time, MGUS.status, 120.5, event=cause)
    models = {"model": MGUS[name], "flat": np.floor(10 * MGUS[name]) / 10}
    found = gs.compare_models(outcome, models)
    for key, change in [("auroc", "auroc_change"), ("brier_score", "brier_change")]:
        assert found.scores.loc[("model", key), "estimate"] == pytest.approx(R[name][key][0], abs=1e-9)
        assert found.differences.loc[("flat", key), "estimate"] == pytest.approx(R[name][change][0], abs=1e-9)


@pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
@pytest.mark.parametrize(("cause", "key"), [(1, "auroc"), (1, "brier_score"), (2, "brier_score")])
def test_the_standard_errors_are_riskregressions(cause, key):
    outcome, name = gs.censored(MGUS.time, MGUS.status, 120.5), ["", "malignancy", "death"][cause]
    line = gs.metrics.risk_measures(outcome, STATES, cause, intervals="standard").loc[key]
    assert (line.high - line.low) / 3.92 == pytest.approx(R[name][key][1], rel=0.05)


def test_the_observed_share_is_the_cumulative_incidence_and_the_expected_one_is_of_all_cases():
    ratio = gs.metrics.risk_measures(OUTCOME, STATES, 2).loc["observed_expected", "estimate"]
    assert ratio == pytest.approx(R["incidence"]["estimate"][1] / MGUS.death.mean(), abs=1e-9)
    levels = gs.metrics.subgroup_measures(OUTCOME, STATES, MGUS[["sex"]], 2).levels["estimate"]
    expected = R["by_sex"]["F"]["estimate"][1] / MGUS.death[MGUS.sex == "F"].mean()
    assert levels["sex", "F", "observed_expected"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("place", [0, 1])
def test_the_net_benefit_is_dcurves_when_censoring_is_estimated_among_the_positives(place):
    risk, threshold = MGUS.malignancy + MGUS.death, DCURVES["thresholds"][place]
    outcome = gs.censored(MGUS.time, MGUS.status > 0, 120, by=risk >= threshold)
    found = gs.decisions.threshold_measures(outcome, risk, threshold).loc[(threshold, "net_benefit")]
    assert found["estimate"] == pytest.approx(DCURVES["net_benefit"][place], abs=1e-9)


@pytest.mark.parametrize(
    "compute",
    [
        gs.metrics.risk_measures,
        gs.metrics.evaluate,
        lambda *rows: gs.compare(*rows, methods=["temperature"]).scores,
        lambda *rows: gs.diagnostics.subgroup_audit(*rows, MGUS[["sex"]], resamples=19).to_frame(),
        lambda *rows: gs.metrics.subgroup_measures(*rows, MGUS[["sex"]], threshold=0.5).levels,
    ],
)
def test_with_nobody_censored_the_results_are_those_of_plain_labels(compute):
    died = (MGUS.status == 2) & (MGUS.time <= 120)
    outcome = gs.censored(MGUS.time.where(died, 200), died, 120)
    pd.testing.assert_frame_equal(compute(outcome, MGUS.death), compute(died, MGUS.death), check_exact=True)


def test_cross_validation_finds_that_a_map_mends_risks_that_are_too_low():
    low = STATES * [1, 0.3, 0.3]
    found = gs.compare(OUTCOME, low.div(low.sum(axis=1), axis=0))
    assert not found.failures
    assert np.isfinite(found.to_frame().drop("isotonic")).all(axis=None)
    assert (found.differences.loc[["geometric", "regularized", "platt"], "brier_score_high"] < 0).all()


@pytest.mark.filterwarnings("ignore:Censoring depends on")
def test_a_subgroup_that_does_not_reach_the_horizon_has_no_figures():
    late = pd.DataFrame({"late": MGUS.time < 60})
    with pytest.warns(CalibrationWarning, match="followed to the horizon"):
        found = gs.metrics.subgroup_measures(OUTCOME, STATES, late, 2)
    assert found.levels.loc["late", "true"]["estimate"][2:].isna().all()


def test_the_decision_curve_acts_on_all_at_the_cumulative_incidence():
    ax = gs.plots.decision_curve(OUTCOME, STATES, 2, thresholds=[0.2, 0.5], ax=Figure().subplots())
    (on_all,) = (line for line in ax.lines if line.get_gid() == "all")
    rate = R["incidence"]["estimate"][1]
    assert on_all.get_ydata() == pytest.approx([rate - (1 - rate) / 4, 2 * rate - 1])


@pytest.mark.parametrize(
    "name",
    [
        "calibration_curve",
        "roc_curve",
        "reliability_diagram",
        "cumulative_differences",
        "risk_coverage",
        "error_detection",
    ],
)
def test_a_plot_does_not_move_with_the_risk_of_a_case_that_was_censored_at_once(name):
    def drawn(extra):
        outcome = gs.censored([*MGUS.time, 0], [*MGUS.status, 0], 120, event=2)
        ax = getattr(gs.plots, name)(outcome, [*MGUS.death, extra], ax=Figure().subplots())
        return np.concatenate([np.asarray(line.get_ydata(), dtype=float) for line in ax.lines])

    np.testing.assert_allclose(drawn(MGUS.death[0]), drawn(MGUS.death[1]), atol=2e-3)


def test_a_table_says_how_many_were_censored():
    lost = ((MGUS.status == 0) & (MGUS.time < 120)).sum()
    found = gs.compare_models(OUTCOME, {"a": STATES, "b": STATES})
    assert f"{lost} censored before time 120" in found.summary().title


@pytest.mark.parametrize(
    "fit", [gs.calibrators.fit_isotonic, gs.calibrators.fit_platt, gs.calibrators.fit_temperature]
)
def test_a_simple_map_of_a_constant_risk_gives_the_cumulative_incidence(fit):
    outcome = gs.censored(MGUS.time, MGUS.status, 120, event=2)
    mapped = fit(outcome, np.full(len(MGUS), 0.8)).predict([0.8])
    assert mapped == pytest.approx([R["incidence"]["estimate"][1]], abs=1e-3)
