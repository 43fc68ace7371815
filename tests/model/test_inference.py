"""Estimates, covariances, tests and intervals, against statsmodels and the formulas."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import null_space
from scipy.special import expit, logit, softmax
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.iolib.summary2 import summary_col

import geostat as gs
from geostat.exceptions import CalibrationWarning, InferenceError, InputError

Model = gs.GeometricCalibrationModel


def rows(c=3, n=900, group_size=3, **options):
    truth = {"A": 0.8 * np.eye(c - 1) + 0.03, "b": np.full(c - 1, 0.1)}
    data = gs.datasets.simulate(n, classes=c, group_size=group_size, **(truth | options))
    return data.labels.to_numpy(), data.probs.to_numpy(), np.arange(n) // group_size


def design(probs):
    return np.column_stack([np.log(probs[:, :-1] / probs[:, -1:]), np.ones(len(probs))])


def peer(labels, probs):
    # Its reference is the first label.
    return MNLogit((labels + 1) % probs.shape[1], design(probs))


def wald(effect, covariance):
    return effect @ np.linalg.solve(covariance, effect)


@pytest.mark.parametrize("c", [2, 3, 5])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
def test_parameters_and_covariance_agree_with_mnlogit(c, cov_type):
    labels, probs, groups = rows(c)
    grouping = {"groups": groups} if cov_type == "cluster" else {}
    keywords = {"cov_kwds": grouping} if grouping else {}
    expected = peer(labels, probs).fit(cov_type=cov_type, tol=1e-12, disp=False, **keywords)
    results = Model(labels, probs, **grouping).fit(0, 0, cov_type=cov_type)
    assert_allclose(results.params, expected.params.ravel("F"), atol=1e-8)
    assert_allclose(results.cov_params(), expected.cov_params(), rtol=1e-6, atol=1e-10)
    assert results.llf == pytest.approx(expected.llf)


def test_the_likelihood_and_its_derivatives_agree_with_mnlogit():
    labels, probs, _ = rows()
    model, expected, theta = Model(labels, probs), peer(labels, probs), np.linspace(-1, 1, 6)
    assert model.loglike(theta) == pytest.approx(expected.loglike(theta))
    assert_allclose(model.score(theta), expected.score(theta))
    assert_allclose(model.information(theta), -expected.hessian(theta))


@pytest.mark.parametrize(("penalty_scale", "factor"), [("sum", 1), ("mean", 900)])
@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("fix_trace", [False, True])
def test_the_penalised_sandwich_follows_its_formula(penalty_scale, factor, clustered, fix_trace):
    labels, probs, groups = rows()
    model = Model(labels, probs, groups=groups if clustered else None)
    results = model.fit(2, 0.5, penalty_scale=penalty_scale, fix_trace=fix_trace)
    theta, expected = results.params.to_numpy(), peer(labels, probs)
    scores = expected.score_obs(theta) - expected.score_obs(theta).mean(axis=0)
    scores = scores.reshape(300, 3, 6).sum(axis=1) if clustered else scores
    free = null_space(np.eye(2, 3).reshape(1, 6)) if fix_trace else np.eye(6)
    curvature = -expected.hessian(theta) + factor * np.diag([4, 4, 1, 4, 4, 1])
    bread = free @ np.linalg.inv(free.T @ curvature @ free) @ free.T
    correction = 300 / 299 * 899 / (900 - free.shape[1]) if clustered else 1
    assert_allclose(results.cov_params(), correction * bread @ scores.T @ scores @ bread, rtol=1e-7)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("penalty_scale", ["sum", "mean"])
def test_a_weight_equals_repeating_the_row(clustered, penalty_scale):
    labels, probs, groups = rows()
    weights = np.random.default_rng(0).integers(0, 4, 900)
    repeat = np.repeat(np.arange(900), weights)
    weighted, repeated = (
        model.fit(penalty_scale=penalty_scale)
        for model in (
            Model(labels, probs, freq_weights=weights, groups=groups if clustered else None),
            Model(labels[repeat], probs[repeat], groups=groups[repeat] if clustered else None),
        )
    )
    assert_allclose(weighted.params, repeated.params, atol=1e-9)
    assert_allclose(weighted.cov_params(), repeated.cov_params(), rtol=1e-7)
    assert weighted.summary().tables[1:] == repeated.summary().tables[1:]


def test_without_a_penalty_the_reference_class_changes_no_answer():
    labels, probs, _ = rows(4)
    first, last = (Model(labels, probs, reference=reference).fit(0, 0) for reference in (1, 3))
    assert list(first.b.index) == [0, 2, 3]
    assert_allclose(first.get_prediction().conf_int(), last.get_prediction().conf_int(), atol=1e-8)
    assert first.test_identity().statistic == pytest.approx(last.test_identity().statistic)
    assert first.test_temperature().statistic == pytest.approx(last.test_temperature().statistic)


def test_the_two_tests_are_the_wald_tests_that_they_name():
    results = Model(*rows()[:2]).fit()
    temperature = "A[0,0] = A[1,1], A[0,1] = 0, A[1,0] = 0, b[0] = 0, b[1] = 0"
    identity = wald(results.params.to_numpy() - np.eye(2, 3).ravel(), results.cov_params())
    assert results.test_identity().statistic == pytest.approx(identity)
    assert results.test_identity().pvalue == pytest.approx(stats.chi2.sf(identity, 6))
    assert results.test_temperature().pvalue == pytest.approx(results.wald_test(temperature).pvalue)
    assert results.test_temperature().df == 5


def test_many_groups_get_t_and_hotelling_references():
    labels, probs, groups = rows(n=1200)
    results = Model(labels, probs, groups=groups).fit()
    chi2 = wald(results.params.to_numpy() - np.eye(2, 3).ravel(), results.cov_params())
    expected = stats.f.sf(chi2 * (400 - 6) / (6 * 399), 6, 400 - 6)
    assert results.test_identity().pvalue == pytest.approx(expected)
    assert results.f_test((np.eye(6), np.eye(2, 3).ravel())).pvalue == pytest.approx(expected)
    assert_allclose(results.conf_int(0.1)[1], results.params + stats.t.ppf(0.95, 399) * results.bse)


def test_few_groups_get_the_rao_scott_test():
    labels, probs, groups = rows(group_size=15)
    with pytest.warns(CalibrationWarning, match="60 groups"):
        results = Model(labels, probs, groups=groups).fit(0, 0, cov_type="cluster")
    theta = results.params.to_numpy()
    information, effect = -peer(labels, probs).hessian(theta), theta - np.eye(2, 3).ravel()
    effects = np.linalg.eigvals(information @ results.cov_params().to_numpy()).real
    df, test = effects.sum() ** 2 / (effects**2).sum(), results.test_identity()
    assert test.pvalue == pytest.approx(stats.f.sf(effect @ information @ effect / effects.sum(), df, 59))
    assert "Rao-Scott" in results.summary().tables[2].note


def test_few_informative_rows_get_the_larger_of_two_p_values():
    hypothesis, chosen = (np.eye(6), np.eye(2, 3).ravel()), set()
    for seed in range(6):
        model = Model(*rows(n=150, group_size=1, rng=seed)[:2])
        pvalues = [model.fit(cov_type=name).wald_test(hypothesis).pvalue for name in ("HC0", "nonrobust")]
        test = model.fit().test_identity()
        assert test.pvalue == pytest.approx(max(pvalues))
        chosen.add(test.covariance)
    assert chosen == {"HC0", "nonrobust"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::geostat.exceptions.CalibrationWarning")
def test_the_identity_test_keeps_its_size_with_twenty_groups():
    samples = (rows(n=1000, group_size=50, A=None, b=None, rng=seed) for seed in range(200))
    pvalues = [Model(y, p, groups=groups).fit().test_identity().pvalue for y, p, groups in samples]
    assert 0.01 <= np.mean(np.array(pvalues) < 0.05) <= 0.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:cov_type=.HC0. treats the rows")
def test_intervals_cover_with_300_patients_of_5_rows_only_if_the_groups_are_given():
    truth, covered = np.array([0.83, 0.03, 0.1, 0.03, 0.83, 0.1]), {"cluster": [], "HC0": []}
    for seed in range(200):
        labels, probs, groups = rows(n=1500, group_size=5, correlation=0.98, rng=seed)
        model = Model(labels, probs, groups=groups)
        for cov_type, hits in covered.items():
            low, high = model.fit(cov_type=cov_type).conf_int().to_numpy().T
            hits.append((low <= truth) & (truth <= high))
    assert np.mean(covered["cluster"]) == pytest.approx(0.95, abs=0.025)
    assert np.mean(covered["HC0"]) < 0.75


def test_identity_contrasts_give_the_summary_z_values_for_four_classes():
    data = gs.datasets.simulate(900, classes=["very fast", "fast", "M-1", "long"])
    results = Model(data.labels, data.probs).fit()
    test = results.t_test((np.eye(12), np.eye(3, 4).ravel()))
    assert_allclose(test.tvalue, results.tvalues)
    assert_allclose(test.pvalue, results.pvalues)
    for name, _, _, null, z, *_ in results.summary().tables[1].rows:
        assert results.t_test(f"{name} = {null}").tvalue.item() == pytest.approx(float(z), abs=0.005)
    assert results.params["A[very fast,M-1]"] == results.A.loc["very fast", "M-1"]


def test_labelled_contrasts_are_matched_by_name():
    results = Model(*rows()[:2]).fit()
    contrast = pd.Series({"b[1]": 1.0, "b[0]": -1.0})
    assert results.t_test(contrast).pvalue == pytest.approx(results.t_test("b[1] = b[0]").pvalue)
    assert results.cov_params(column="b[0]") == pytest.approx(results.bse["b[0]"] ** 2)
    with pytest.raises(InputError, match="No parameter is named 'b\\[2\\]'"):
        results.t_test(pd.Series({"b[2]": 1.0}))
    with pytest.raises(InputError, match="not both"):
        results.cov_params(np.eye(6), column="b[0]")


def test_what_the_structure_fixes_is_not_tested():
    model = Model(*rows(5)[:2])
    temperature, trace = model.fit(structure="temperature"), model.fit(fix_trace=True)
    assert temperature.bse["b[0]"] == 0
    assert np.isnan(temperature.pvalues["b[0]"])
    assert np.isnan(trace.t_test("A[0,0] + A[1,1] + A[2,2] + A[3,3] = 5").pvalue)
    for hypotheses in ("b[0] = 5, A[0,0] = 1", "A[0,0] = 1, A[1,1] = 2"):
        with pytest.raises(InferenceError, match="Leave those out"):
            temperature.wald_test(hypotheses)
    with pytest.raises(InferenceError, match="not a wider family"):
        temperature.test_temperature()


@pytest.mark.parametrize("options", [{"penalty_scale": "mean"}, {"lambda1": 100, "lambda2": 0}])
def test_a_penalty_that_bends_a_temperature_refuses_the_temperature_test(options):
    labels, probs, _ = rows(n=5000, group_size=1, A=2.5 * np.eye(2), b=None)
    with pytest.raises(InferenceError, match="true temperature away"):
        Model(labels, probs).fit(**options).test_temperature()


@pytest.mark.filterwarnings("ignore::geostat.exceptions.OverfitWarning")
def test_fewer_groups_than_restrictions_cannot_test_them():
    labels, probs, groups = rows(group_size=180)
    with pytest.warns(CalibrationWarning, match="only 5 groups"):
        results = Model(labels, probs, groups=groups).fit()
    for test in (results.test_identity, lambda: results.wald_test(np.eye(6))):
        with pytest.raises(InferenceError, match="5 groups are too few"):
            test()


def test_summary_col_takes_the_results():
    model = Model(*rows()[:2])
    results = [model.fit(), model.fit(structure="diagonal")]
    table = summary_col(results, model_names=["full", "diagonal"]).tables[0]
    assert isinstance(results[0], LikelihoodModelResults)
    assert table.loc["A[1,0]"].tolist() == [f"{results[0].A.iloc[1, 0]:.4f}", "0.0000"]
    assert table.iloc[1, 0] == f"({results[0].bse.iloc[0]:.4f})"


def test_prediction_intervals_follow_the_delta_method_on_the_log_odds():
    labels, probs, _ = rows(4)
    results, new = Model(labels, probs).fit(), probs[:5]

    def log_odds(theta):
        return logit(softmax(np.column_stack([design(new) @ theta.reshape(3, 4).T, np.zeros(5)]), axis=1))

    theta = results.params.to_numpy()
    slopes = np.stack([log_odds(theta + h) - log_odds(theta - h) for h in 1e-5 * np.eye(12)], -1) / 2e-5
    se = np.sqrt(np.einsum("nja,ab,njb->nj", slopes, results.cov_params(), slopes))
    limits = expit(log_odds(theta)[..., None] + stats.norm.ppf([0.05, 0.95]) * se[..., None])
    prediction = results.get_prediction(new)
    assert_allclose(prediction.conf_int(0.1), limits, rtol=1e-6)
    assert_allclose(prediction.predicted, results.predict(new))
    assert_allclose(prediction.se, se * prediction.predicted * (1 - prediction.predicted), rtol=1e-6)


def test_prediction_intervals_stay_inside_the_unit_interval_at_a_vertex():
    labels, probs, _ = rows()
    results = Model(labels, np.log(probs), scale="logit").fit()
    prediction = results.get_prediction([[0, 800, 0], [0, -1e6, 40], [0, 0, 0]])
    low, high = np.moveaxis(prediction.conf_int(), -1, 0)
    assert ((low >= 0) & (low <= prediction.predicted) & (prediction.predicted <= high) & (high <= 1)).all()


def test_prediction_intervals_come_back_in_the_kind_that_went_in():
    data = gs.datasets.simulate(500, classes=["no", "yes"])
    results, new = Model(data.labels, data.probs).fit(), data.probs[10:13]
    table = results.get_prediction(new).conf_int()
    pd.testing.assert_frame_equal(results.get_prediction(new["yes"]).conf_int(), table["yes"])
    assert results.get_prediction(new).summary_frame().loc[(11, "no"), "ci_upper"] == table["no", "upper"][11]
    assert_allclose(table["no", "lower"], 1 - table["yes", "upper"])


@pytest.mark.filterwarnings("ignore:There are only 9 groups")
def test_cr2_and_its_degrees_of_freedom_are_those_of_clubsandwich():
    peer = json.loads((Path(__file__).parents[1] / "fixtures/peers/cr2.json").read_text())
    model = Model(peer["y"], peer["z"], scale="logit", reference=0, groups=peer["group"])
    results = model.fit(0, 0, cov_type="CR2")
    se, df = np.flip(peer["step"]["se"]), np.flip(peer["step"]["df"])
    assert_allclose(results.bse, se, rtol=1e-7)
    assert_allclose(results.conf_int()[1] - results.params, stats.t.ppf(0.975, df) * se, rtol=1e-7)
    assert_allclose(results.t_test(np.eye(2)).df_denom, df, rtol=1e-7)
    # On a glm, clubSandwich adjusts the raw residuals and not Pearson's, which is close but not the same.
    assert_allclose(results.bse, np.flip(peer["glm"]["se"]), rtol=0.03)


def test_cr2_does_not_depend_on_the_reference_class():
    labels, probs, groups = rows(3, 1500, 10)
    errors = [
        Model(labels, probs, groups=groups, reference=k)
        .fit(0, 0, cov_type="CR2")
        .get_prediction(probs[:5])
        .se
        for k in (0, 2)
    ]
    assert_allclose(*errors, rtol=1e-6)


@pytest.mark.parametrize("c", [2, 3])
def test_aic_and_bic_are_those_of_statsmodels(c):
    labels, probs, _ = rows(c)
    ours, theirs = Model(labels, probs).fit(0, 0), peer(labels, probs).fit(disp=False)
    assert (ours.aic, ours.bic) == pytest.approx((theirs.aic, theirs.bic), rel=1e-10)
    assert Model(labels, probs).fit().aic == pytest.approx(theirs.aic, abs=1e-3)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_aic_and_bic_are_refused_where_the_map_maximises_no_likelihood(criterion):
    labels, probs, groups = rows()
    for results in [
        Model(labels, probs, groups=groups).fit(),
        Model(labels, probs, sampling_weights=1 + groups % 2).fit(),
        Model(labels, probs).fit(100, 100),
        Model(labels, probs).fit_regularized(),
    ]:
        with pytest.raises(InferenceError, match="AIC and BIC need"):
            getattr(results, criterion)
        assert not hasattr(results, criterion)
