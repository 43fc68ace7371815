import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics as sk

import geostat as gs
from geostat import metrics
from geostat.inputs.sample import read_sample
from geostat.metrics import binary
from geostat.metrics.ranking import auroc_interval

DATA = gs.datasets.simulate(3000, A=0.6 * np.eye(2), b=[0.4, 0])
LABELS, PROBS = DATA.labels.to_numpy(), DATA.probs.to_numpy()


def test_discrimination_agrees_with_scikit_learn_on_tied_and_weighted_rows():
    rng = np.random.default_rng(0)
    probs, weights = rng.multinomial(10, PROBS) / 10, rng.integers(1, 4, 3000)
    table = metrics.class_discrimination(LABELS, probs, freq_weights=weights)
    expected = sk.precision_recall_fscore_support(LABELS, probs.argmax(1), sample_weight=weights)
    np.testing.assert_allclose(table[["precision", "recall", "f1", "count"]].T, expected, atol=1e-10, rtol=0)
    areas = [sk.roc_auc_score(j == LABELS, probs[:, j], sample_weight=weights) for j in range(3)]
    np.testing.assert_allclose(table["auroc"], areas, atol=1e-10, rtol=0)


def test_the_auroc_interval_is_delongs_on_the_log_odds():
    event, score = LABELS == 0, PROBS[:, 0]
    wins = score[event, None] > score[~event]
    area = wins.mean()
    se = np.sqrt(sum(stats.sem(wins.mean(axis)) ** 2 for axis in (0, 1)))
    low, high = expit(logit(area) + stats.norm.ppf([0.025, 0.975]) * se / (area * (1 - area)))
    found = auroc_interval(score, event, read_sample(LABELS, PROBS).design, 0.05)
    assert (found.low, found.high) == pytest.approx((low, high), abs=1e-12)
    assert found.method == "DeLong, logit"


def test_a_perfect_ranking_of_few_cases_is_not_taken_as_certain():
    line = metrics.class_discrimination([0] * 50 + [1] * 5, np.linspace(0.1, 0.9, 55)).loc[1]
    assert line[["auroc", "auroc_low", "auroc_high"]].tolist() == pytest.approx([1, 0.025**0.2, 1])


@pytest.mark.parametrize("cases", [1, 4])
def test_one_patient_says_almost_nothing_of_the_auroc(cases):
    labels = np.isin(np.arange(100), 80 + np.arange(cases))
    line = metrics.class_discrimination(labels, np.linspace(0.1, 0.9, 100), groups=np.arange(100) // 4).loc[1]
    assert line["auroc_low"] < 0.05


@pytest.mark.parametrize("groups", [None, np.arange(3000) // 5])
def test_intercept_and_slope_agree_with_statsmodels(groups):
    table = metrics.class_calibration(LABELS, PROBS, groups=groups)
    options = (
        {"cov_type": "HC0"} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    )
    for j in range(3):
        x, event = logit(PROBS[:, j]), 1.0 * (j == LABELS)
        for name, design, offset in [("slope", sm.add_constant(x), None), ("intercept", np.ones(3000), x)]:
            fit = sm.GLM(event, design, sm.families.Binomial(), offset=offset).fit(tol=1e-13, **options)
            value, low, high = table.loc[j, [name, f"{name}_low", f"{name}_high"]]
            assert value == pytest.approx(fit.params[-1], abs=1e-8)
            assert [low, high] == pytest.approx(
                fit.conf_int()[-1]
                if groups is None
                else fit.t_test(np.eye(len(fit.params))[-1], use_t=True).conf_int()[0],
                abs=1e-7,
            )


def test_the_ratio_for_a_rare_event_has_about_poissons_limits():
    line = metrics.class_calibration([1, 0], [0.001, 0.001], freq_weights=[20, 9980]).loc[1]
    found = line[["observed_expected", "observed_expected_low", "observed_expected_high"]]
    assert found.tolist() == pytest.approx([2, *stats.gamma.ppf([0.025, 0.975], [20, 21]) / 10], rel=0.06)


def test_an_absent_class_keeps_its_line():
    labels, probs = [0] * 5 + [2] * 5, PROBS[:10]
    line = metrics.class_discrimination(labels, probs).loc[1]
    assert line["count"] == 0
    assert line[["recall", "auroc"]].isna().all()
    line = metrics.class_calibration(labels, probs).loc[1]
    assert line[["intercept", "slope"]].isna().all()
    assert line["observed_expected"] == 0 < line["observed_expected_high"]


def test_a_class_that_every_case_has_gets_the_interval_of_a_count():
    line = metrics.class_calibration([1] * 40, [[0.9, 0.1]] * 40, classes=[0, 1]).loc[1]
    assert line["observed_expected"] == line["observed_expected_high"] == pytest.approx(10)
    assert line["observed_expected_low"] == pytest.approx(0.025 ** (1 / 40) / 0.1)


@pytest.mark.parametrize(("label", "risk"), [(1, 0.1), (0, 0.9)])
@pytest.mark.parametrize("measure", [binary.brier_score, binary.log_loss])
def test_a_loss_allows_for_the_outcome_that_the_sample_lacks(label, risk, measure):
    one = binary.one_class(read_sample([label] * 40, [[1 - risk, risk]] * 40, classes=[0, 1]), 1)
    found = measure(one, 0.05)
    assert found.low < 0.95 * found.estimate


def test_a_separated_class_has_no_slope():
    assert metrics.class_calibration([0, 0, 1, 1], [0.1, 0.2, 0.7, 0.8])["slope"].isna().all()


def test_the_breakdown_averages_to_the_overall_figures():
    table = metrics.class_breakdown(LABELS, PROBS)
    found = table["count"] @ table[["log_loss_given_true_class", "brier_given_true_class"]] / 3000
    brier = sum(sk.brier_score_loss(j == LABELS, p) for j, p in enumerate(np.asarray(PROBS).T))
    assert found.tolist() == pytest.approx([sk.log_loss(LABELS, PROBS), brier])
    for name, function in [
        ("classwise_ece", metrics.calibration_error),
        ("ece_if_calibrated", metrics.calibration_error_if_calibrated),
    ]:
        assert table[name].mean() == pytest.approx(function(LABELS, PROBS, kind="classwise"))


def test_a_loss_given_the_true_class_rewards_a_false_forecast():
    honest, biased = (metrics.class_breakdown([0, 1], [p, p]).loc[1] for p in (0.5, 0.9))
    assert biased["log_loss_given_true_class"] < honest["log_loss_given_true_class"]
