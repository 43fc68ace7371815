import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import geostat as gs
from geostat import metrics
from geostat.cli import main
from geostat.exceptions import CalibrationWarning, InputError
from geostat.inputs.sample import read_sample
from geostat.integrations.dask import DaskCalibrationModel

Model = gs.GeometricCalibrationModel
SURVEY = json.loads((Path(__file__).parents[1] / "fixtures" / "peers" / "survey.json").read_text())
VISITS = gs.datasets.load_rand_visits().frame[:3000]
EVENT, RISK = (VISITS.label == "many").to_numpy(), 0.01 + 0.98 * VISITS.many.to_numpy()
WEIGHTS = 1 + 4 * (np.arange(1, 3001) % 3 == 0) + 2 * (VISITS.health == "good").to_numpy()
DESIGNS = {
    "weighted": {"sampling_weights": WEIGHTS},
    "clustered": {"sampling_weights": WEIGHTS, "groups": VISITS.group.to_numpy()},
    "stratified": {"prevalence": {1: 0.05, 0: 0.95}},
}
DATA = gs.datasets.simulate(1500, classes=["a", "b", "c"], A=[[0.7, 0], [0, 0.7]], spread=4.0)
W = np.random.default_rng(0).integers(1, 4, 1500)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_fit_has_the_estimates_and_errors_of_rs_survey(name):
    cov_type = "cluster" if name == "clustered" else "HC0"
    results = Model(EVENT, RISK, reference=0, **DESIGNS[name]).fit(0, 0, cov_type=cov_type)
    assert_allclose(results.params[::-1], SURVEY[name]["params"], rtol=1e-7)
    assert_allclose(results.bse[::-1], SURVEY[name]["bse"], rtol=1e-6)


@pytest.mark.parametrize("name", DESIGNS)
def test_a_mean_and_a_ratio_have_the_estimates_and_errors_of_rs_survey(name):
    # With groups geostat uses the jackknife, and survey linearisation.
    tolerance = 0.01 if name == "clustered" else 1e-3
    line = metrics.evaluate(EVENT, RISK, **DESIGNS[name]).loc["brier_score"]
    assert line.estimate == pytest.approx(SURVEY[name]["brier"][0])
    assert (line.high - line.low) / 2 / 1.9615 == pytest.approx(SURVEY[name]["brier"][1], rel=tolerance)
    line, (ratio, se) = (
        metrics.class_calibration(EVENT, RISK, **DESIGNS[name]).loc[1],
        SURVEY[name]["observed_expected"],
    )
    assert line.observed_expected == pytest.approx(ratio)
    assert np.log(line.observed_expected_high / ratio) / 1.9615 == pytest.approx(se / ratio, rel=tolerance)


def test_the_auroc_has_the_variance_of_rs_proc():
    (area, variance), table = SURVEY["auroc"], metrics.class_discrimination(EVENT, RISK)
    limits = expit(logit(area) + stats.norm.ppf([0.5, 0.025, 0.975]) * variance**0.5 / (area * (1 - area)))
    assert_allclose(table.loc[1, ["auroc", "auroc_low", "auroc_high"]], limits, rtol=1e-9)
    assert table.attrs["method"]["auroc"][1] == "DeLong, logit"


def numbers(found):
    if isinstance(found, pd.DataFrame):
        return found.select_dtypes("number").to_numpy()
    return getattr(found, "pvalue", None) or getattr(found, "high", found)


ESTIMATES = {
    "log_loss": metrics.log_loss,
    "brier_score": metrics.brier_score,
    "calibration_error": metrics.calibration_error,
    "decomposition": metrics.score_decomposition,
    "curve": gs.deferral.risk_coverage_curve,
    "temperature": lambda *a, **k: gs.calibrators.fit_temperature(*a, **k).temperature,
    "isotonic": lambda *a, **k: gs.calibrators.fit_isotonic(*a, **k).predict(DATA.probs),
    "fit": lambda *a, **k: Model(*a, **k).fit(0, 0).params,
    "evaluate": lambda *a, **k: metrics.evaluate(*a, **k).estimate[:4],
    "classes": lambda *a, **k: metrics.class_discrimination(*a, **k)[["precision", "recall", "auroc"]],
    "slopes": lambda *a, **k: metrics.class_calibration(*a, **k)[["slope", "observed_expected"]],
}
INFERENCES = {
    "evaluate": metrics.evaluate,
    "interval": metrics.calibration_error_interval,
    "noise": metrics.calibration_error_if_calibrated,
    "table": metrics.calibration_table,
    "breakdown": metrics.class_breakdown,
    "discrimination": metrics.class_discrimination,
    "calibration": metrics.class_calibration,
    "cumulative": gs.diagnostics.cumulative_test,
    "kernel": gs.diagnostics.kernel_test,
    "fit": lambda *a, **k: Model(*a, **k).fit().conf_int(),
    "regularized": lambda *a, **k: Model(*a, **k).fit_regularized().params,
    "platt": lambda *a, **k: gs.calibrators.fit_platt(*a, **k).slope,
    "zone": lambda *a, **k: gs.deferral.fit_neutral_zone(*a, alpha=0.15, **k).threshold,
    "compare": lambda *a, **k: gs.compare(*a, methods=["intercept", "scalar"], **k).differences,
}


@pytest.mark.parametrize("name", ESTIMATES)
def test_estimates_are_those_of_the_population_that_the_weights_stand_for(name):
    function, rows = ESTIMATES[name], np.repeat(np.arange(1500), W)
    expected = function(DATA.labels.to_numpy()[rows], DATA.probs.iloc[rows].reset_index(drop=True))
    assert_allclose(
        numbers(function(DATA.labels, DATA.probs, sampling_weights=W / 7)), numbers(expected), atol=1e-7
    )


@pytest.mark.parametrize("name", ESTIMATES)
def test_a_prevalence_weights_each_class_to_its_share(name):
    shares = pd.Series({"c": 0.1, "a": 0.7, "b": 0.2})
    weights = DATA.labels.map(shares / DATA.labels.value_counts()).astype(float)
    found, expected = (
        ESTIMATES[name](DATA.labels, DATA.probs, **k)
        for k in ({"prevalence": shares}, {"sampling_weights": weights})
    )
    assert_allclose(numbers(found), numbers(expected), atol=1e-7)


@pytest.mark.parametrize("name", INFERENCES)
def test_multiplying_the_weights_by_a_constant_changes_nothing(name):
    small, large = (
        numbers(INFERENCES[name](DATA.labels, DATA.probs, sampling_weights=W * k)) for k in (1e-6, 1e9)
    )
    assert_allclose(small, large, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "function", [metrics.log_loss, metrics.evaluate, metrics.class_breakdown, INFERENCES["fit"]]
)
def test_fractional_counts_are_read_as_sampling_weights_everywhere(function):
    with pytest.warns(CalibrationWarning, match="read as sampling weights") as caught:
        found = function(DATA.labels, DATA.probs, freq_weights=W / 2)
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(numbers(found), numbers(function(DATA.labels, DATA.probs, sampling_weights=W)), rtol=1e-9)


def test_counts_that_look_like_an_audit_get_a_pointer():
    with pytest.warns(
        CalibrationWarning, match="100 rows have freq_weights of exactly 20.*sampling_weights="
    ):
        results = Model(DATA.labels, DATA.probs, freq_weights=np.repeat([1, 20], [1400, 100])).fit()
    assert "sampling_weights=" in results.warnings[0]


def test_recall_from_a_case_control_sample_is_exact():
    line = metrics.class_discrimination(EVENT, RISK, prevalence={1: 0.01}).loc[1]
    exact = stats.binomtest(int((RISK[EVENT] > 0.5).sum()), int(EVENT.sum())).proportion_ci()
    assert line[["recall_low", "recall_high"]].tolist() == pytest.approx(exact, abs=1e-9)


def test_summaries_give_the_rows_and_kishs_effective_size():
    size, options = f"{W.sum() ** 2 / (W**2).sum():,.0f}", {"sampling_weights": W}
    results = Model(DATA.labels, DATA.probs, **options).fit()
    zone = gs.deferral.fit_neutral_zone(DATA.labels, DATA.probs, alpha=0.15, **options)
    for shown in (
        results,
        zone,
        results.evaluate(DATA.labels, DATA.probs, **options),
        zone.evaluate(DATA.labels, DATA.probs, **options),
    ):
        text = " ".join(shown.summary().as_text().split())
        assert "1,500" in text
        assert f"effective size {size}" in text.replace("size is", "size")
    assert "not proved" in " ".join(zone.summary().notes)


def test_a_diagram_draws_the_populations_frequencies():
    draw = partial(gs.plots.reliability_diagram, [0] * 10 + [1] * 10, [0.25] * 20, target=1)
    ax = draw(prevalence={1: 0.2}, ax=Figure().add_subplot())
    assert next(line for line in ax.lines if line.get_gid() == "forecasts-bins").get_ydata() == pytest.approx(
        [0.2]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prevalence": 0.02}, "each class its share"),
        ({"prevalence": {"a": 0.5}}, "no share for the classes 'b', 'c'"),
        ({"prevalence": {"a": 0.5, "b": 0.2, "c": 0.1}}, "add up to 0.8"),
        ({"prevalence": {"a": 0.5, "b": 0.5}}, "add up to 1"),
        ({"prevalence": {"a": 50, "b": 30, "c": 20}}, "prevalence of 'a' must be above 0 and below 1"),
        ({"prevalence": {"d": 0.5}}, "not one of the classes"),
        (
            {"prevalence": {"a": 0.5, "b": 0.3}, "sampling_weights": DATA.labels != "c"},
            "fewer than two rows of class 'c'",
        ),
        ({"sampling_weights": -W}, "Row 0 has the weight"),
        ({"sampling_weights": W[:5]}, "5 sampling_weights for 1,500 rows"),
    ],
)
def test_a_design_that_cannot_be_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        metrics.evaluate(DATA.labels, DATA.probs, **options)


def test_what_cannot_take_sampling_weights_refuses_them():
    with pytest.raises(InputError, match="ignores how the rows were sampled"):
        Model(DATA.labels, DATA.probs, sampling_weights=W).fit(cov_type="nonrobust")
    with pytest.raises(InputError, match="neither sampling_weights nor prevalence"):
        DaskCalibrationModel("absent.parquet", "label", ["a", "b", "c"], sampling_weights="w")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--sampling-weights", "w"], {"sampling_weights": W}),
        (["--prevalence", "a=0.7, b=0.2"], {"prevalence": {"a": 0.7, "b": 0.2}}),
    ],
)
@pytest.mark.slow
def test_the_flags_give_the_librarys_results(flags, options, tmp_path, capsys):
    DATA.frame.assign(w=W).to_csv(tmp_path / "cases.csv", index=False)

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([*words, str(tmp_path / "cases.csv"), "--label", "label", "--json", *flags])
        assert stop.value.code == 0
        return json.loads(capsys.readouterr().out)

    errors = [line["se"] for line in run("fit")["coefficients"].values()]
    assert_allclose(errors, Model(DATA.labels, DATA.probs, **options).fit().bse)
    loss = metrics.log_loss(DATA.labels, DATA.probs, **options)
    assert run("compare", "--methods", "intercept")["scores"]["uncalibrated"]["log_loss"] == pytest.approx(
        loss
    )
    report = run("validate", "--raw", "-o", str(tmp_path / "raw"))
    assert report["before"]["metrics"]["log_loss"]["estimate"] == pytest.approx(loss)


@pytest.mark.slow
def test_each_part_of_a_study_stands_for_the_population():
    report = gs.validate(
        DATA.frame, label="label", prevalence={"a": 0.7, "b": 0.2}, alpha=0.2, progress=False
    )
    rows = DATA.frame.iloc[report.figures["rows"]["test"]]
    by_class = (rows[["a", "b", "c"]].idxmax(axis=1) == rows.label).groupby(rows.label).mean()
    assert report.figures["before"]["metrics"]["accuracy"]["estimate"] == pytest.approx(
        by_class @ [0.7, 0.2, 0.1]
    )
    assert "effective size" in " ".join(str(report).split())


def test_weights_by_class_and_site_are_told_from_an_audits():
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(-2, 1.2, 6000))
    event, site = rng.random(6000) < risk, rng.choice([1, 0.8], 6000)
    by_class = read_sample(event, risk, sampling_weights=np.where(event, 1, 10) * site).design
    assert by_class.class_weights[0] / by_class.class_weights[1] == pytest.approx(10, rel=0.03)
    assert (
        read_sample(event, risk, sampling_weights=np.where(risk > 0.23, 1, 20)).design.class_weights is None
    )


@pytest.mark.slow
def test_a_small_case_control_study_has_at_least_the_variance_that_its_map_implies():
    """No control here has a high risk, though the map says that some do, and each would weigh much."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        event = np.arange(100) < 50
        risk = expit(2 * rng.normal(2 * event - 1, 1) + logit(0.02))
        low, high = metrics.class_calibration(event, risk, prevalence={1: 0.02}).loc[
            1, ["slope_low", "slope_high"]
        ]
        covered.append(low <= 1 <= high)
    assert np.mean(covered) > 0.93
