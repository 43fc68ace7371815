"""Covariates in the model: against statsmodels, and the laws that a map with them must obey."""

import pickle
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, softmax
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.iolib.summary2 import summary_col

import geostat as gs
from geostat.exceptions import (
    CalibrationWarning,
    EstimationError,
    InferenceError,
    InputError,
    SeparationError,
)

Model = gs.GeometricCalibrationModel


def cohort(c=2, n=3000, seed=0, effect=0.6):
    """At the site "c" the first class is more likely than its score says, and so it is with age."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"site": rng.choice(list("abc"), n), "age": rng.normal(50, 10, n).round()})
    logits = rng.standard_normal((n, c))
    true = logits.copy()
    true[:, 0] += effect * ((frame["site"] == "c") + (frame["age"] - 50) / 20)
    return (true + rng.gumbel(size=(n, c))).argmax(axis=1), softmax(logits, axis=1), frame


def peer(labels, probs, frame, interactions=False):
    z = np.log(probs[:, :-1] / probs[:, -1:])
    terms = np.column_stack([frame["site"] == "b", frame["site"] == "c", frame["age"]])
    slopes = [term[:, None] * z for term in terms.T if interactions]
    # Its reference is the first label.
    return MNLogit((labels + 1) % probs.shape[1], np.column_stack([z, np.ones(len(z)), terms, *slopes]))


@pytest.mark.parametrize(("c", "interactions"), [(2, False), (2, True), (3, False), (3, True)])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
def test_estimates_errors_and_predictions_are_those_of_mnlogit(c, interactions, cov_type):
    labels, probs, frame = cohort(c)
    grouping = {"groups": np.arange(3000) // 5} if cov_type == "cluster" else {}
    ours = Model(labels, probs, covariates=frame, **grouping).fit(
        0, 0, cov_type=cov_type, interactions=interactions
    )
    options = {"cov_kwds": grouping} if grouping else {}
    theirs = peer(labels, probs, frame, interactions).fit(disp=False, tol=1e-12, cov_type=cov_type, **options)
    assert_allclose(ours.params, theirs.params.T.ravel(), atol=1e-8)
    assert_allclose(ours.bse, theirs.bse.T.ravel(), atol=1e-8)
    assert_allclose(ours.predict(probs, covariates=frame), np.roll(theirs.predict(), -1, axis=1), atol=1e-9)
    assert ours.llf == pytest.approx(theirs.llf) == ours.model.loglike(ours.params)
    assert_allclose(ours.model.predict(ours.params), ours.predict(), atol=1e-12)


def test_many_rows_of_one_factor_reach_the_minimum_from_a_subsample():
    labels, probs, frame = cohort(n=70_000)
    model = Model(labels, probs, covariates=frame[["site"]])
    results = model.fit(0, 0)
    # The score equations: each level's fitted probabilities add up to its cases.
    assert_allclose(pd.Series(results.predict()[:, 1] - labels).groupby(frame["site"]).sum(), 0, atol=1e-6)


def test_parameters_have_names_that_hypotheses_and_tables_can_use():
    labels, probs, frame = cohort()
    model = Model(labels, probs, covariates=frame)
    offsets, slopes = model.fit(), model.fit(interactions=True)
    assert list(offsets.params.index) == ["A[0,0]", "b[0]", "b[0]:site[b]", "b[0]:site[c]", "b[0]:age"]
    assert list(slopes.params.index[5:]) == ["A[0,0]:site[b]", "A[0,0]:site[c]", "A[0,0]:age"]
    for results in (offsets, slopes):
        assert results.t_test("b[0]:site[c] = 0").pvalue == pytest.approx(results.pvalues["b[0]:site[c]"])
        assert "b[0]:site[c]" in results.summary().as_text()
    assert "A[0,0]:age" in summary_col([offsets, slopes]).as_text()


@pytest.mark.parametrize("interactions", [False, True])
def test_a_covariates_test_is_walds_on_all_its_terms(interactions):
    labels, probs, frame = cohort(3, 6000, effect=0.1)
    results = Model(labels, probs, covariates=frame).fit(0, 0, interactions=interactions)
    theirs = peer(labels, probs, frame, interactions).fit(disp=False, cov_type="HC0")
    for name, line in results.test_covariates().iterrows():
        own = results.params.index.str.contains(name)
        effect = theirs.params.T.ravel()[own]
        chi2 = effect @ np.linalg.solve(theirs.cov_params()[np.ix_(own, own)], effect)
        assert line.tolist() == pytest.approx([chi2, own.sum(), stats.chi2.sf(chi2, own.sum())], rel=1e-6)


def test_a_covariate_with_more_terms_than_groups_is_not_tested_and_the_others_are():
    labels, probs, frame = cohort()
    with pytest.warns(CalibrationWarning, match="only 2 groups"):
        results = Model(labels, probs, covariates=frame, groups=np.arange(3000) % 2).fit()
    with pytest.warns(CalibrationWarning, match="'site' is not tested"):
        assert results.test_covariates()["pvalue"].isna().tolist() == [True, False]


FITS = {
    "fit": lambda model: model.fit(1, 1, interactions=True),
    "regularized": lambda model: model.fit_regularized(),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_predictions_ignore_a_numbers_units_and_origin_and_the_order_of_levels(fit):
    labels, probs, frame = cohort(3, 1500)
    other = pd.DataFrame(
        {"age": 2020 - frame["age"] / 12, "site": pd.Categorical(frame["site"], list("cab"))}
    )
    first, second = (fit(Model(labels, probs, covariates=each)) for each in (frame, other))
    assert_allclose(first.predict(), second.predict(), atol=1e-5)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_doubling_a_weight_equals_repeating_the_row(fit):
    labels, probs, frame = cohort(n=1500)
    counts = np.arange(1500) % 3
    rows = np.repeat(np.arange(1500), counts)
    weighted = fit(Model(labels, probs, covariates=frame, freq_weights=counts))
    repeated = fit(Model(labels[rows], probs[rows], covariates=frame.iloc[rows]))
    assert_allclose(weighted.params, repeated.params, atol=1e-6)
    assert_allclose(weighted.covariate_shifts(), repeated.covariate_shifts(), atol=1e-6)


@pytest.mark.parametrize("design", ["sampling_weights", "prevalence"])
def test_design_based_errors_are_the_sandwich_of_the_weighted_scores(design):
    labels, probs, frame = cohort(n=6000)
    weights = (
        1.0 + np.arange(6000) % 3
        if design == "sampling_weights"
        else np.array([0.8, 0.2])[labels] / np.bincount(labels)[labels]
    )
    options = {design: weights if design == "sampling_weights" else {1: 0.2}}
    results = Model(labels, probs, covariates=frame, **options).fit(0, 0, cov_type="HC0")
    x, q = peer(labels, probs, frame).exog, results.predict()[:, 0]
    scores = pd.DataFrame(x * (weights * (q - (labels == 0)))[:, None])
    assert_allclose(scores.sum() / weights.sum(), 0, atol=1e-8)
    strata = labels if design == "prevalence" else np.zeros(6000)
    meat = sum(len(part) * part.cov().to_numpy() for _, part in scores.groupby(strata))
    bread = np.linalg.inv(x.T * (weights * q * (1 - q)) @ x)
    assert_allclose(results.cov_params(), bread @ meat @ bread, rtol=1e-6)


@pytest.mark.parametrize("cov_type", ["HC3", "jackknife", "CR2"])
def test_the_small_sample_covariances_approach_the_sandwich(cov_type):
    labels, probs, frame = cohort(3)
    groups, plain = (None, "HC0") if cov_type == "HC3" else (np.arange(3000) // 20, "cluster")
    model = Model(labels, probs, covariates=frame, groups=groups)
    assert_allclose(model.fit(cov_type=cov_type).bse, model.fit(cov_type=plain).bse, rtol=0.05)


def test_a_small_level_among_many_rows_calls_for_hc3():
    labels, probs, frame = cohort()
    assert Model(labels, probs, covariates=frame).fit().cov_type == "HC0"
    frame.loc[:29, "site"] = "a rare first level"
    assert Model(labels, probs, covariates=frame).fit().cov_type == "HC3"


def test_a_scalar_structure_gives_each_term_one_slope():
    labels, probs, frame = cohort(3)
    results = Model(labels, probs, covariates=frame).fit(structure="scalar", interactions=True)
    assert results.params["A[0,0]:age"] == results.params["A[1,1]:age"] != 0 == results.params["A[0,1]:age"]
    assert results.test_covariates()["df"].tolist() == [6, 3]


def test_a_predictions_error_is_the_delta_methods():
    labels, probs, frame = cohort()
    results = Model(labels, probs, covariates=frame).fit(interactions=True)
    x, q = peer(labels, probs, frame, True).exog[:20], results.predict()[:20, 0]
    expected = q * (1 - q) * np.sqrt(np.vecdot(x @ results.cov_params().to_numpy(), x))
    assert_allclose(results.get_prediction(probs[:20], covariates=frame[:20]).se[:, 0], expected)


def test_a_shift_is_the_events_log_odds_from_the_mean_level():
    labels, probs, frame = cohort()
    results = Model(labels, probs, covariates=frame).fit(interactions=True)
    typical = [expit(logit(probs[:, 1]).mean())] * 3
    sites = pd.DataFrame({"site": list("abc"), "age": 50})
    odds = logit(results.predict(typical, covariates=sites))
    shifts = results.covariate_shifts()
    sizes = frame["site"].value_counts().sort_index()
    assert_allclose(shifts.loc["site", "shift"], odds - np.average(odds, weights=sizes))
    assert shifts.loc["site", "cases"].tolist() == sizes.tolist()
    older = logit(results.predict(typical, covariates=sites.assign(age=50 + frame["age"].std(ddof=0))))
    assert_allclose(shifts.loc["age", "shift"], (older - odds)[0])
    offsets = Model(labels, probs, covariates=frame).fit()
    ends = -offsets.conf_int().loc["b[0]:age"] * frame["age"].std(ddof=0)
    assert_allclose(offsets.covariate_shifts().loc["age", ["high", "low"]].iloc[0], ends)


@pytest.mark.parametrize("fit", [Model.fit, Model.fit_regularized])
@pytest.mark.parametrize(
    ("change", "message"), [({"site": "new"}, "did not see: 'new'"), ({"age": np.nan}, "missing")]
)
def test_a_new_level_or_a_missing_number_gets_the_overall_map(fit, change, message):
    labels, probs, frame = cohort(3, 1500)
    results = fit(Model(labels, probs, covariates=frame))
    new = pd.concat([frame[:2].assign(**change), frame[2:4]])
    with pytest.warns(CalibrationWarning, match=message):
        predicted = results.predict(probs[:4], covariates=new)
    assert_allclose(predicted[:2], fit(Model(labels, probs)).predict(probs[:2]), atol=1e-12)
    assert_allclose(predicted[2:], results.predict()[2:4], atol=1e-12)


def test_a_missing_level_is_a_level():
    labels, probs, frame = cohort()
    gaps = frame.assign(site=frame["site"].where(frame["site"] != "c"))
    results = Model(labels, probs, covariates=gaps).fit()
    expected = Model(labels, probs, covariates=frame).fit().params["b[0]:site[c]"]
    assert results.params["b[0]:site[(missing)]"] == pytest.approx(expected)


LABELS, PROBS, FRAME = cohort(n=600)


@pytest.mark.parametrize(
    ("extra", "error", "message"),
    [
        (FRAME["site"] == "c", EstimationError, r"collinear: x\[true\] is determined by 'site', so"),
        (2 * FRAME["age"] + 1, EstimationError, "collinear: x is determined by 'age', so"),
        (logit(PROBS[:, 0]), EstimationError, "determined by the classifier's log-ratios"),
        (1e12 + np.arange(600), EstimationError, "Subtract its mean"),
        (0.1, InputError, "'x' has the same value in every row"),
        ("one", InputError, "'x' has the same value in every row"),
        (
            np.where((LABELS == 1) & (np.arange(600) < 9), "rare", "usual"),
            SeparationError,
            "'x' is 'rare' has the class 1",
        ),
        (np.arange(600).astype(str), InputError, "as an id has"),
        (FRAME["age"].where(np.arange(600) != 7), InputError, "Row 7 has no value of the covariate 'x'"),
    ],
)
def test_what_cannot_be_estimated_is_named(extra, error, message):
    with pytest.raises(error, match=message):
        Model(LABELS, PROBS, covariates=FRAME.assign(x=extra)).fit()


def test_a_level_that_lacks_one_of_three_classes_is_named():
    labels, probs, frame = cohort(3)
    frame.loc[np.flatnonzero(labels != 1)[:40], "site"] = "d"
    model = Model(labels, probs, covariates=frame)
    with pytest.warns(CalibrationWarning, match=r"site\[d\] has no 1"):
        model.fit()
    with pytest.raises(SeparationError, match=r"site\[d\] has no 1"):
        model.fit(0, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.fit().predict(PROBS), InputError, "needs the covariates 'site', 'age'"),
        (lambda m: m.fit().predict(PROBS, covariates=FRAME[["age"]]), InputError, "no column 'site'"),
        (lambda m: m.fit().predict(covariates=FRAME), InputError, "Pass the probabilities"),
        (lambda m: m.fit().evaluate(LABELS, PROBS), InputError, "needs the covariates"),
        (lambda m: m.fit_update(), InputError, "takes no covariates"),
        (lambda m: m.fit(structure="temperature"), InputError, "no intercept"),
        (lambda m: m.fit(structure="intercept", interactions=True), InputError, "lets the slopes vary"),
        (lambda m: m.fit(min_eigenvalue=0.1, interactions=True), InputError, "each case has its own"),
        (lambda m: m.fit_regularized().test_covariates(), InferenceError, "same rows"),
        (lambda m: Model(LABELS, PROBS).fit(interactions=True), InputError, "Pass covariates="),
        (lambda m: Model(LABELS, PROBS).fit().test_covariates(), InputError, "has no covariates"),
        (
            lambda m: Model(LABELS, PROBS).fit().predict(PROBS, covariates=FRAME),
            InputError,
            "reads no covariates",
        ),
    ],
)
def test_an_option_is_honoured_or_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(Model(LABELS, PROBS, covariates=FRAME))


@pytest.mark.parametrize("fit", [Model.fit, Model.fit_regularized])
def test_too_many_parameters_are_refused(fit):
    labels, probs, _ = cohort(20, 1000)
    with pytest.raises(InputError, match="at most 2,500"):
        fit(Model(labels, probs, covariates=pd.DataFrame({"x": (np.arange(1000) % 150).astype(str)})))


def test_a_formula_takes_covariates_by_name():
    data = FRAME.assign(y=LABELS, risk=PROBS[:, 1])
    results = Model.from_formula("y ~ risk", data, covariates=["site", "age"]).fit()
    assert_allclose(results.params, Model(LABELS, PROBS, covariates=FRAME).fit().params, atol=1e-9)
    with pytest.raises(InputError, match="label 'y' cannot be a covariate"):
        Model.from_formula("y ~ risk", data, covariates=["y"])


def test_a_covariate_in_the_formula_is_not_silently_taken_as_a_class():
    data = FRAME.assign(y=LABELS, score=logit(PROBS[:, 1]), logit0=0.0, logit1=logit(PROBS[:, 1]))
    with pytest.warns(CalibrationWarning, match=r"'age', 'score' were read as the scores of 2.*covariates="):
        Model.from_formula("y ~ age + score", data, scale="logit")
    with pytest.raises(InputError, match="covariates="):
        Model.from_formula("y ~ age + score", data)
    with warnings.catch_warnings(action="error"):
        Model.from_formula("y ~ logit0 + logit1", data, scale="logit")
        Model.from_formula("y ~ age + score", data, scale="logit", classes=[0, 1])


def test_evaluate_scores_each_row_by_its_own_map():
    results = Model(LABELS, PROBS, covariates=FRAME).fit()
    labels, probs, frame = cohort(seed=1)
    expected = gs.metrics.log_loss(labels, results.predict(probs, covariates=frame))
    assert results.evaluate(labels, probs, covariates=frame).after["log_loss"].estimate == pytest.approx(
        expected
    )


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_results_are_saved_pickled_and_plotted(fit, tmp_path):
    labels, probs, frame = cohort(3, 1500)
    results = fit(Model(labels, probs, covariates=frame))
    gs.save(results, tmp_path / "map.json")
    for copy in (gs.load(tmp_path / "map.json"), pickle.loads(pickle.dumps(results))):
        assert (copy.predict(probs, covariates=frame[["age", "site"]]) == results.predict()).all()
    assert gs.load(tmp_path / "map.json") == results.calibrator
    ax = gs.plots.covariate_shifts(results, event=0)
    assert_allclose(ax.lines[-1].get_xdata(), results.covariate_shifts().xs(0, level="class")["shift"])
    assert ax.get_yticklabels()[2].get_text() == "site: c"
    assert "covariates" in gs.plots.coefficients(results).get_yticklabels()[-1].get_text()


def test_the_plot_of_the_other_class_is_the_mirror_image():
    results = Model(LABELS, PROBS, covariates=FRAME).fit()
    first, second = (gs.plots.covariate_shifts(results, event=k).lines[-1].get_xdata() for k in (0, 1))
    assert_allclose(first, -second)
    assert first[2] > 0


def test_the_summary_says_where_a_shift_is_an_extrapolation():
    labels, probs, frame = cohort()
    assert "extrapolation" not in Model(labels, probs, covariates=frame).fit().summary().as_text()
    frame.loc[probs[:, 0] > 0.93, "site"] = "a high one"
    notes = Model(labels, probs, covariates=frame).fit().summary().notes
    assert any("'site[a high one]' are far from the mean" in note for note in notes)


def test_a_frozen_map_with_covariates_opens_whole():
    frozen = gs.load(Path(__file__).parents[1] / "fixtures/version-3/covariates.json")
    cases = pd.DataFrame({"site": ["north", None, "south", "west"], "age": [0, 0, 10, 10]})
    with pytest.warns(CalibrationWarning, match="'west'"):
        risks = frozen.predict([expit(2.0)] * 4, covariates=cases)
    # The log-ratio is that of "well", -2. The overall map halves it; the common terms add 0.25 z + 0.1.
    common = 0.75 * -2 + 0.1
    assert_allclose(-logit(risks), [common, common + 1, common + 0.25 * -2 - 0.5 + 10 * 0.01, -1])


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_its_sql_gives_what_predict_gives(fit):
    labels, probs, frame = cohort(3, 1500)
    results = fit(Model(labels, probs, covariates=frame.replace({"site": {"b": "it's", "a": None}})))
    cases = pd.DataFrame({"site": ["it's", None, "c", "new", "c"], "age": [30, 40, 50, 60, None]})
    with pytest.warns(CalibrationWarning):
        expected = results.predict(probs[:5], covariates=cases)
    with closing(sqlite3.connect(":memory:")) as database:
        cases.join(pd.DataFrame(probs[:5], columns=list("pqr"))).to_sql("predictions", database)
        found = pd.read_sql(gs.to_sql(results, columns=list("pqr")), database)
    assert_allclose(found.filter(like="calibrated"), expected, atol=1e-12)


def test_a_level_with_one_group_is_refused_and_one_with_few_calls_for_the_jackknife():
    labels, probs, frame = cohort(n=1500)
    with pytest.raises(InputError, match=r"'site' is 'a' are all in one group.*not as both"):
        Model(labels, probs, covariates=frame, groups=frame["site"]).fit()
    groups = np.arange(1500) % 150
    # The rare level has many rows, so it is only its groups that are few.
    model = Model(
        labels,
        probs,
        covariates=pd.DataFrame({"is_rare": groups < 20}),
        groups=groups,
        freq_weights=np.full(1500, 10),
    )
    assert model.fit().cov_type == "jackknife"
    with pytest.warns(CalibrationWarning, match="count as only 20"):
        model.fit(cov_type="cluster")


def test_a_new_class_mix_moves_every_cases_odds_alike():
    results = Model(LABELS, PROBS, covariates=FRAME).fit(interactions=True)
    shifted = gs.calibrators.shift_prevalence(results, {1: 0.5}, {1: 0.2})
    assert_allclose(
        logit(shifted.predict(PROBS, covariates=FRAME)[:, 1]), logit(results.predict()[:, 1]) - np.log(4)
    )


@pytest.mark.parametrize("c", [2, 3])
@pytest.mark.parametrize("coding", [lambda y: y, lambda y: y.astype(str), lambda y: 1.0 * (y != 1)])
def test_the_outcome_is_refused_as_a_covariate(c, coding):
    labels, probs, frame = cohort(c, n=400)
    table = frame.assign(outcome=coding(labels))
    with pytest.raises(InputError, match="'outcome' tells the classes apart"):
        Model(labels, probs, covariates=table)
    with pytest.raises(InputError, match="'outcome' tells the classes apart"):
        gs.calibrate_and_certify(labels, probs, covariates=table, by="site")
    with pytest.raises(InputError, match="'outcome' tells the classes apart"):
        gs.diagnostics.subgroup_audit(labels, probs, table)


def test_a_rule_is_not_certified_within_each_true_class():
    labels, probs, frame = cohort(n=400)
    with pytest.raises(InputError, match="'outcome' tells the classes apart"):
        gs.deferral.fit_neutral_zone(labels, probs, covariates=frame.assign(outcome=labels), by="outcome")


@pytest.mark.filterwarnings("ignore:Censoring depends on")
def test_the_time_followed_is_refused_as_a_covariate():
    days, lost = np.random.default_rng(0).exponential(size=(2, 400))
    frame = pd.DataFrame({"days": np.minimum(days, lost)})
    outcome = gs.censored(frame["days"], days < lost, horizon=0.5)
    with pytest.raises(InputError, match="'days' tells the classes apart"):
        Model(outcome, np.linspace(0.3, 0.5, 400), covariates=frame)


def test_a_covariate_that_errs_once_is_not_taken_for_the_outcome():
    labels, probs, _ = cohort(n=400)
    test = np.append(1 - labels[0], labels[1:])
    frame = pd.DataFrame({"number": test, "text": test.astype(str)})
    assert Model(labels, probs, covariates=frame).fit_regularized().nobs == 400
