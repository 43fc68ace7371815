import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from statsmodels.stats.proportion import proportion_confint

import geostat as gs
from geostat.exceptions import InputError
from geostat.inputs.sample import read_sample
from geostat.splitting import split_by_group

DATA = gs.datasets.simulate(1500, A=[[0.5, 0.1], [0.0, 0.5]], b=[1.0, 0.0], spread=3.0, group_size=3)
LABELS, PROBS, GROUPS = DATA.labels.to_numpy(), DATA.probs.to_numpy(), DATA.groups.to_numpy()


def test_the_scores_are_those_of_a_cross_validation_written_out():
    fold, held_out = (
        split_by_group(read_sample(LABELS, PROBS, groups=GROUPS), [1] * 5, 0),
        np.empty_like(PROBS),
    )
    areas, captured = [], 0
    for rows in (fold == k for k in range(5)):
        assert not set(GROUPS[rows]) & set(GROUPS[~rows])
        held_out[rows] = gs.GeometricCalibrationModel(LABELS[~rows], PROBS[~rows]).fit().predict(PROBS[rows])
        wrong, confidence = held_out[rows].argmax(axis=1) != LABELS[rows], held_out[rows].max(axis=1)
        areas.append(roc_auc_score(wrong, -confidence))
        captured += wrong[np.argsort(confidence)[:90]].sum()
    found = gs.compare(LABELS, PROBS, groups=GROUPS, methods=["geometric"], deferral_rate=0.3)
    line, errors = found.scores.loc["geometric"], (held_out.argmax(axis=1) != LABELS).sum()
    expected = [errors, log_loss(LABELS, held_out), np.mean(areas), captured / errors]
    assert line[["errors", "log_loss", "auroc", "error_capture"]].tolist() == pytest.approx(expected)
    assert found.differences.loc["geometric", "log_loss"] == pytest.approx(
        expected[1] - log_loss(LABELS, PROBS)
    )


def test_the_true_family_beats_a_temperature():
    found = gs.compare(LABELS, PROBS, groups=GROUPS, baseline="temperature", progress=False)
    assert list(found.to_frame().index) == [
        "uncalibrated",
        "temperature",
        "platt",
        "isotonic",
        "geometric",
        "regularized",
    ]
    assert (found.differences.loc[["geometric", "regularized"], "log_loss_high"] < 0).all()
    assert found.differences.loc["uncalibrated", "log_loss_low"] > 0
    assert "1,500 rows in 500 groups" in str(found)


def test_tied_cases_are_deferred_in_proportion():
    found = gs.compare([0, 1, 1, 1] * 50, [0.7] * 200, methods=["uncalibrated"], deferral_rate=0.3)
    assert found.scores.loc["uncalibrated", ["auroc", "error_capture"]].tolist() == pytest.approx([0.5, 0.3])


def test_a_method_that_cannot_be_fitted_is_reported_and_the_rest_go_on():
    probs = np.linspace(0.01, 0.99, 60)
    found = gs.compare(probs > 0.5, probs, methods=["temperature", "platt"])
    assert list(found.scores.index) == ["uncalibrated", "platt"]
    assert "separation" in found.failures["temperature"]


def test_weights_equal_repeats():
    weights = np.arange(200) % 3
    weighted = gs.compare(LABELS[:200], PROBS[:200], freq_weights=weights, methods=["platt"])
    repeated = gs.compare(
        LABELS[:200].repeat(weights), PROBS[:200].repeat(weights, axis=0), methods=["platt"]
    )
    pd.testing.assert_frame_equal(weighted.scores, repeated.scores)


@pytest.mark.parametrize("options", [{"methods": ["beta"]}, {"folds": 1}, {"groups": np.arange(1500) % 3}])
def test_an_impossible_comparison_is_refused(options):
    with pytest.raises(InputError, match=r"must be|too few"):
        gs.compare(LABELS, PROBS, **options)


def test_models_of_many_classes_are_compared_overall_when_no_event_is_named():
    labels, old, new = [0, 1, 2, 0] * 25, [[0.5, 0.25, 0.25]] * 100, [[0.25, 0.5, 0.25]] * 100
    found = gs.compare_models(labels, {"old": old, "new": new})
    changes = found.differences.loc["new", "estimate"]
    assert changes[["accuracy", "log_loss", "brier_score"]].tolist() == pytest.approx(
        [-0.25, np.log(2) / 4, 0.125]
    )
    assert (found.event, found.threshold, found.summary().title) == (None, None, "All classes on 100 rows")
    with pytest.raises(InputError, match="pass event="):
        gs.compare_models(labels, {"old": old, "new": new}, threshold=0.3)


@pytest.mark.filterwarnings("ignore:A calibration error here is partly noise")
def test_both_comparisons_give_the_standard_intervals_on_request():
    data = gs.datasets.simulate(600, classes=2)
    models = {"old": data.probs[1].round(1).clip(0.01, 0.99), "new": data.probs[1]}
    paired = gs.compare_models(data.labels, models, intervals="standard")
    alone = gs.metrics.risk_measures(data.labels, models["new"], intervals="standard")
    assert paired.scores.loc["new", "auroc"].tolist() == alone.loc["auroc"].tolist()
    scores = gs.compare(data.labels, data.probs, methods=["temperature"], intervals="standard").scores
    line = scores.loc["uncalibrated"]
    wilson = proportion_confint(600 - line.errors, 600, method="wilson")
    assert [line.accuracy_low, line.accuracy_high] == pytest.approx(wilson)


def test_covariates_add_one_method_and_leave_the_others_without_them():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": ["new", *rng.choice(["a", "b"], 999)]})
    risk = rng.uniform(0.3, 0.7, 1000)
    labels = rng.random(1000) < risk + np.where(frame.site == "a", 0.25, -0.25)
    found = gs.compare(labels, risk, methods=["uncalibrated"], baseline="regularized", covariates=frame)
    # Errors of 0.25 add 2 x 0.25^2 to the Brier score, and only the site can remove them.
    changes = found.differences["brier_score"]
    assert changes.to_dict() == pytest.approx({"uncalibrated": 0, "covariates": -0.125}, abs=0.02)
    with pytest.raises(InputError, match="needs a data frame"):
        gs.compare(labels, risk, methods=["covariates"])
