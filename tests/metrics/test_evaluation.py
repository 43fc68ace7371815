from dataclasses import astuple, is_dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import geostat as gs
from geostat import diagnostics, metrics
from geostat.exceptions import InputError

TRAIN, TEST = (gs.datasets.simulate(n, A=0.6 * np.eye(2), rng=n) for n in (1500, 2000))
LABELS, PROBS = TEST.labels.to_numpy(), TEST.probs.to_numpy()
RESULTS = gs.GeometricCalibrationModel(TRAIN.labels, TRAIN.probs).fit()

WITH_INFERENCE = [
    metrics.evaluate,
    metrics.calibration_error_interval,
    partial(metrics.calibration_error_interval, kind="classwise"),
    partial(metrics.calibration_error_interval, kind="full", bins=3),
    metrics.class_discrimination,
    metrics.class_calibration,
    diagnostics.cumulative_test,
    diagnostics.kernel_test,
]
WITH_GROUPS = [
    *WITH_INFERENCE,
    metrics.calibration_table,
    metrics.calibration_error_if_calibrated,
    metrics.class_breakdown,
]


def numbers(result):
    if isinstance(result, pd.DataFrame):
        return result.drop(columns="class", errors="ignore").select_dtypes("number").to_numpy()
    return [v for v in astuple(result) if isinstance(v, float)] if is_dataclass(result) else result


def test_the_estimates_are_those_of_the_single_metrics():
    frame = RESULTS.evaluate(LABELS, PROBS).to_frame()
    for stage, probs in [("before", PROBS), ("after", RESULTS.predict(PROBS))]:
        assert frame[stage].to_dict() == pytest.approx(
            {
                "accuracy": np.mean(probs.argmax(1) == LABELS),
                "log_loss": metrics.log_loss(LABELS, probs),
                "brier_score": metrics.brier_score(LABELS, probs),
                "ece": metrics.calibration_error(LABELS, probs),
                "ece_if_calibrated": metrics.calibration_error_if_calibrated(LABELS, probs),
                "l2_error": metrics.calibration_error_interval(LABELS, probs).estimate,
            }
        )
    np.testing.assert_allclose(frame["difference"], frame["after"] - frame["before"], atol=1e-12)


def test_the_difference_of_losses_has_the_paired_t_interval():
    found = RESULTS.evaluate(LABELS, PROBS).difference["log_loss"]
    losses = [metrics.row_scores(LABELS, probs) for probs in (RESULTS.predict(PROBS), PROBS)]
    low, high = stats.ttest_rel(*losses).confidence_interval()
    assert (found.low, found.high, found.method) == (pytest.approx(low), pytest.approx(high), "Student t")


def test_accuracy_that_no_row_changes_still_has_an_interval():
    results = gs.GeometricCalibrationModel(TRAIN.labels, TRAIN.probs).fit(structure="temperature")
    margin = stats.norm.ppf(0.975) / 2002  # Agresti and Min's, with one case in all that changes.
    assert astuple(results.evaluate(LABELS, PROBS).difference["accuracy"]) == pytest.approx(
        (0, -margin, margin)
    )


def test_the_summary_names_the_ece_and_shows_what_a_calibrated_model_scores():
    text = repr(RESULTS.evaluate(LABELS, PROBS, groups=np.arange(2000) // 4))
    assert all(part in text for part in ("errors (top-label)", "if calibrated", "2,000 rows in 500 groups"))


def test_an_infinite_loss_has_no_limits_and_is_explained():
    found = RESULTS.evaluate([1, 0, 2], [[1, 0, 0], [0.5, 0.5, 0], [0.2, 0.2, 0.6]])
    np.testing.assert_equal(astuple(found.difference["log_loss"]), (-np.inf, np.nan, np.nan))
    assert "infinite" in repr(found)


@pytest.mark.parametrize("groups", [None, np.arange(150) // 3])
@pytest.mark.parametrize("function", WITH_GROUPS)
def test_a_weight_is_a_repeated_row(function, groups):
    weights = np.random.default_rng(0).integers(0, 4, 150)
    rows = np.repeat(np.arange(150), weights)
    weighted = function(LABELS[:150], PROBS[:150], freq_weights=weights, groups=groups)
    repeated = function(LABELS[rows], PROBS[rows], groups=None if groups is None else groups[rows])
    np.testing.assert_allclose(numbers(weighted), numbers(repeated), atol=1e-7)


@pytest.mark.parametrize(
    "function", [metrics.evaluate, metrics.class_discrimination, metrics.class_calibration]
)
def test_copying_rows_within_groups_adds_no_precision(function):
    rows = np.repeat(np.arange(2000), 4)
    tables = function(LABELS[rows], PROBS[rows], groups=rows), function(LABELS, PROBS)
    grouped, plain = (t.filter(like="high").to_numpy() - t.filter(like="low").to_numpy() for t in tables)
    np.testing.assert_allclose(grouped, plain, rtol=0.06)


@pytest.mark.parametrize("function", WITH_GROUPS)
def test_names_are_matched_to_columns(function):
    names = np.array(["low", "mid", "high"])
    named = function(names[LABELS[:200]], pd.DataFrame(PROBS[:200], columns=names))
    np.testing.assert_allclose(numbers(named), numbers(function(LABELS[:200], PROBS[:200])))


@pytest.mark.parametrize("function", [*WITH_GROUPS, metrics.log_loss, metrics.calibration_error])
def test_bad_rows_and_labels_are_refused(function):
    for row in ([0.3, 0.1, 0.1], [np.nan, 0.5, 0.5]):
        with pytest.raises(InputError, match="Row 1"):
            function([0, 1], [[0.5, 0.25, 0.25], row])
    with pytest.raises(InputError, match="classes="):
        function([1, 2, 3], np.eye(3))


@pytest.mark.parametrize("function", WITH_INFERENCE)
def test_inference_needs_two_units(function):
    with pytest.raises(InputError, match="at least two groups"):
        function([0, 1], [0.3, 0.6], groups=["a", "a"])


@pytest.mark.parametrize("groups", [None, [0, 0, 0, 1]])
@pytest.mark.parametrize(
    "probs",
    [np.eye(3)[[0, 0, 1, 1]], np.eye(3)[[2, 2, 0, 0]], np.full((4, 3), 1 / 3), [[1, 1e-300, 1e-170]] * 4],
)
@pytest.mark.parametrize("function", WITH_GROUPS)
@pytest.mark.filterwarnings("ignore:There are only 2 groups")
def test_degenerate_rows_give_ordered_limits_and_no_numerical_warning(function, probs, groups):
    result = function([0, 0, 1, 1], probs, groups=groups)
    if isinstance(result, pd.DataFrame):
        assert not (result.filter(regex="low$").to_numpy() > result.filter(regex="high$").to_numpy()).any()
    else:
        assert not np.isnan(numbers(result)).any()


def test_a_zero_that_has_not_yet_come_true_leaves_the_log_loss_without_an_upper_limit():
    found = gs.metrics.evaluate([1, 0, 1, 1, 0] * 20, [0.7, 0.0, 0.6, 0.8, 0.4] * 20).loc["log_loss"]
    assert 0 < found["low"] < found["estimate"] < 1
    assert found["high"] == np.inf


@pytest.mark.parametrize(
    ("evaluate", "proportion"),
    [
        (metrics.evaluate, "accuracy"),
        (
            lambda *cases: gs.deferral.fit_neutral_zone(*cases, alpha=0.3).evaluate(*cases).to_frame(),
            "deferral_rate",
        ),
    ],
)
def test_a_line_of_an_evaluation_is_three_numbers_and_its_method_is_named(evaluate, proportion):
    table = evaluate(LABELS, PROBS)
    assert table.dtypes.to_dict() == dict.fromkeys(["estimate", "low", "high"], float)
    assert list(table.attrs["method"]) == list(table.index)
    assert table.attrs["method"][proportion] == "Clopper-Pearson"
