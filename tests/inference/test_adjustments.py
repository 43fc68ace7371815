"""geostat's own adjustments, each held to its formula in docs/methods.md."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

import geostat as gs
from geostat.comparison import _fold_factor
from geostat.inference.design import SamplingDesign, design_effect, error_correlation
from geostat.inference.means import paired_proportions_interval
from geostat.inference.proportions import proportion_interval
from geostat.inputs.sample import for_inference, read_sample
from geostat.metrics.binned import partitions
from geostat.metrics.debiased import l2_interval, measure_gaps
from geostat.metrics.forecasts import Forecasts


def test_three_pseudo_events_pull_a_design_effect_towards_their_own():
    assert design_effect(2.0, 2.0, 11.0, 1.0, 1.0) == pytest.approx((2 + 3 * 11) / (2 + 3))
    assert design_effect(2.0, 2.0, 11.0, 1.0, 0.1) == pytest.approx((2 + 3 * 2) / (2 + 3))


def test_errors_are_taken_to_be_as_alike_as_the_labels_or_the_scores():
    rng, groups = np.random.default_rng(0), np.arange(20_000) // 10
    labels, design = rng.integers(2, size=20_000), SamplingDesign(groups, groups=groups)
    scores = 0.5**0.5 * (rng.standard_normal(2000)[groups] + rng.standard_normal(20_000))
    assert error_correlation(scores, labels, design) == pytest.approx(6 / np.pi * np.arcsin(0.25), abs=0.03)
    assert error_correlation(scores, groups % 2, design) == pytest.approx(1)
    assert error_correlation(rng.random(20_000), labels, design) == 0.05


def test_a_weighted_proportion_allows_for_an_error_at_the_largest_weight():
    weights = np.repeat([1.0, 20.0], [300, 35])
    found = proportion_interval(
        np.zeros(335, dtype=bool), None, SamplingDesign(np.arange(335) % 2, sampling_weights=weights), 0.05
    )
    # P(20 E > odds x G) = E exp(-odds G / 20), for an exponential E and the gamma G of the right cases.
    scale = (weights**2).sum() / weights.sum()
    odds = 20 / scale * (0.025 ** (-scale / weights.sum()) - 1)
    assert found.high == pytest.approx(odds / (1 + odds))


def test_paired_proportions_get_agresti_and_mins_limits():
    change = np.repeat([1.0, -1.0, 0.0], [16, 9, 61])
    found = paired_proportions_interval(change, SamplingDesign(np.zeros(86, dtype=int)), 0.05)
    margin = stats.norm.ppf(0.975) * np.sqrt(26 - 7**2 / 88) / 88
    assert (found.low, found.high, found.method) == (
        pytest.approx(7 / 88 - margin),
        pytest.approx(7 / 88 + margin),
        "Agresti-Min",
    )


def test_few_misranked_cases_widen_delongs_interval():
    rng = np.random.default_rng(0)
    event = np.arange(400) < 25
    score = rng.standard_normal(400) + 1.5 * event
    wins = score[event, None] > score[~event]
    area = wins.mean()
    parts = [
        (wins.mean(axis) - area) / np.sqrt(n * (n - 1)) / (area * (1 - area))
        for axis, n in [(1, 25), (0, 375)]
    ]
    variance = sum((part**2).sum() for part in parts)
    t, step = stats.t.ppf(0.975, 24), 2 / 25
    below = t * np.sqrt(variance + step**2) + step
    assert gs.metrics.class_discrimination(event, expit(score)).loc[1, "auroc_low"] == pytest.approx(
        expit(logit(area) - below)
    )


def test_a_bin_with_no_events_has_the_variance_of_its_forecasts():
    """No event among 100 risks of 1% happens 37% of the time, so it shows no miscalibration."""
    assert gs.metrics.calibration_error_interval([0] * 100, [0.01] * 100).low == 0


def test_being_confident_and_right_on_few_rows_does_not_show_calibration():
    """A true error of 2% gives no error in 100 rows 13% of the time."""
    assert gs.metrics.calibration_error_interval([1] * 100, [0.9999] * 100).high > 0.02


def test_one_rare_event_is_no_more_surprising_than_its_own_chance():
    assert gs.diagnostics.cumulative_test([1] + [0] * 99, [0.001] * 100).pvalue > 1 - 0.999**100


def test_the_absence_of_rare_events_does_not_alarm_the_kernel_test():
    assert gs.diagnostics.kernel_test([0] * 100, np.linspace(0.005, 0.015, 100)).pvalue > 0.05


def test_errors_that_move_against_each_other_add_their_margins():
    """The gaps are 0.1 and -0.1, so more events raise one error just as they lower the other."""
    labels = np.arange(4000) % 10 < 7
    results = gs.GeometricCalibrationModel(np.arange(4000) % 10 < 8, [0.6] * 4000).fit(
        0, 0, structure="intercept"
    )
    change = results.evaluate(labels, [0.6] * 4000)
    before, after, difference = (
        stage["l2_error"] for stage in (change.before, change.after, change.difference)
    )
    assert (difference.low, difference.high) == pytest.approx(
        (after.low - before.high, after.high - before.low)
    )


def test_errors_that_move_together_get_the_margins_of_independent_ones():
    """The gaps are 0.1 and 0.2, so more events raise both errors alike."""
    labels = np.arange(4000) % 10 < 7
    first, second = (Forecasts(read_sample(labels, np.full(4000, risk))) for risk in (0.6, 0.5))
    before, after, difference = first.l2_error(0.05), second.l2_error(0.05), first.l2_change(second, 0.05)
    margin = np.hypot(after.high - after.estimate, before.estimate - before.low)
    assert difference.high - difference.estimate == pytest.approx(margin)


@pytest.mark.parametrize("folds", [2, 4, 5, 10, 20, 100])
@pytest.mark.parametrize("parameters", [1, 2, 3, 6, 90])
def test_the_factor_for_folds_covers_the_limit_law_of_a_needless_map(folds, parameters):
    rng = np.random.default_rng(0)
    a, b = rng.chisquare(parameters, 100_000), rng.chisquare(parameters * (folds - 1), 100_000)
    statistic = (a - b / (folds - 1)) / np.sqrt(a + b / (folds - 1) ** 2)
    assert np.mean(abs(statistic) < 1.96 * _fold_factor(folds)) > 0.947


@pytest.mark.parametrize(("folds", "factor"), [(4, 2**0.5), (5, 1.5), (12, 2)])
def test_differences_across_folds_have_wider_margins(folds, factor):
    data = gs.datasets.simulate(3000, A=[[0.6, 0], [0, 0.6]])
    found = gs.compare(data.labels, data.probs, methods=["scalar"], folds=folds).differences.loc["scalar"]
    fitted = gs.GeometricCalibrationModel(data.labels, data.probs).fit(structure="scalar")
    plain = fitted.evaluate(data.labels, data.probs).difference["brier_score"]
    assert (found.brier_score_high - found.brier_score_low) / (plain.high - plain.low) == pytest.approx(
        factor, rel=0.02
    )


def test_an_audit_with_no_heavy_event_allows_for_one():
    """One more event of weight 20, ranked among the heavy non-events, lowers the AUROC by a tenth."""
    risk = np.append(np.linspace(0.01, 0.1, 90), np.linspace(0.2, 0.9, 300))
    event, weights = (np.arange(390) >= 90) & (np.arange(390) % 3 == 0), np.repeat([20.0, 1.0], [90, 300])
    seen = gs.metrics.risk_measures(event, risk, sampling_weights=weights).loc["auroc"]
    with_one = gs.metrics.risk_measures(event | (np.arange(390) == 45), risk, sampling_weights=weights)
    assert seen["low"] < with_one.loc["auroc", "estimate"] < 0.9 < seen["estimate"]


def test_models_that_agree_on_every_case_may_differ_on_one_more():
    """Where 5% of events change, a sample with 15 events shows none of them 46% of the time."""
    risk, event = np.linspace(0.01, 0.1, 500), np.arange(500) % 33 == 32
    found = gs.compare_models(event, {"old": risk, "new": risk}, threshold=0.05).differences.loc["new"]
    steps = {"auroc": 0.25 / 15, "net_benefit": 1 / 500, "brier_score": 0.5 / 500, "log_loss": 2 / 500}
    for key, step in steps.items():
        margin = step * (1 + stats.t.ppf(0.975, 14 if key == "auroc" else 499))
        assert found.loc[key, ["low", "high"]].tolist() == pytest.approx([-margin, margin])


def test_models_that_differ_on_every_case_get_no_unseen_difference():
    rng = np.random.default_rng(0)
    risk, event = rng.uniform(0.3, 0.7, 2000), rng.random(2000) < 0.5
    rival = risk + 1e-4 * rng.standard_normal(2000)
    found = gs.compare_models(event, {"old": risk, "new": rival}).differences.loc["new", "brier_score"]
    paired = stats.ttest_rel((event - rival) ** 2, (event - risk) ** 2).confidence_interval()
    assert [found.low, found.high] == pytest.approx(paired)


def test_a_cell_allows_only_for_the_weights_that_could_enter_it():
    """Every case above the threshold was labelled, so its PPV is a plain proportion."""
    risk = np.append(np.linspace(0.001, 0.1, 100), np.linspace(0.2, 0.6, 200))
    event, weights = np.arange(300) % 4 == 0, np.repeat([100.0, 1.0], [100, 200])
    found = gs.decisions.threshold_measures(event, risk, 0.2, sampling_weights=weights).loc[0.2, "ppv"]
    assert [found.low, found.high] == pytest.approx(stats.binomtest(50, 200).proportion_ci())


def test_weights_that_follow_the_risk_are_not_taken_to_follow_the_class():
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(-5, 3, 20_000))
    chance = np.clip(2 * risk, 0.02, 1)
    event, kept = rng.random(20_000) < risk, rng.random(20_000) < chance
    assert (
        read_sample(event[kept], risk[kept], sampling_weights=1 / chance[kept]).design.class_weights is None
    )


@pytest.mark.filterwarnings("ignore:Most of the risks are crowded")
def test_tiny_risks_with_no_event_do_not_show_that_the_curve_is_as_close():
    """Among 1,000 cases, a true risk of 0.1% gives no event 37% of the time."""
    risk = np.append(np.linspace(1e-7, 1e-6, 1000), np.linspace(0.3, 0.7, 100))
    event = (risk > 0.1) & (np.arange(1100) % 2 == 0)
    assert gs.metrics.risk_measures(event, risk).high["e50"] > 0.001


@pytest.mark.parametrize("events", [3, 8, 20])
def test_few_events_give_observed_over_expected_about_poissons_limits(events):
    found = gs.metrics.class_calibration(np.arange(10_000) < events, np.full(10_000, 0.001)).loc[1]
    exact = stats.gamma.ppf([0.025, 0.975], [events, events + 1]) / 10
    assert found[["observed_expected_low", "observed_expected_high"]].tolist() == pytest.approx(
        exact, rel=0.15
    )


def test_a_moderate_auroc_gets_delongs_interval_however_few_the_events():
    rng = np.random.default_rng(1)
    event = np.arange(400) < 20
    score = rng.standard_normal(400) + 0.5 * event
    wins = score[event, None] > score[~event]
    area, error = wins.mean(), np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    margin = stats.t.ppf(0.975, 19) * error / (area * (1 - area))
    found = gs.metrics.class_discrimination(event, expit(score)).loc[1, ["auroc_low", "auroc_high"]]
    assert found.tolist() == pytest.approx(expit(logit(area) + np.array([-margin, margin])))


def test_a_perfect_ranking_allows_for_events_that_are_ranked_last():
    found = gs.metrics.risk_measures(np.arange(200) >= 150, np.linspace(0.01, 0.99, 200)).loc[
        "average_precision"
    ]
    assert (found.estimate, found.high) == (1, 1)
    assert 0.85 < found.low < 0.025 ** (1 / 50)


def test_a_bin_of_cases_alone_may_lack_its_controls():
    """Among the 95% of the population that are controls, 1.5% at a risk of 99.9% go unseen in 100 often."""
    event, risk = np.arange(200) < 100, np.repeat([0.999, 1e-4], 100)
    share = 0.95 * 0.015
    error = (0.999 - 0.05 / (0.05 + share)) * np.sqrt(0.05 + share)
    found = gs.metrics.calibration_error_interval(event, risk, prevalence={True: 0.05})
    sample = for_inference(read_sample(event, risk, prevalence={True: 0.05}))
    gaps = measure_gaps(sample, partitions(sample, None, 15, "width"))
    assert gaps.unseen == pytest.approx((0.05 * 0.001 - 0.0285 * 0.999) ** 2 / 0.0785, rel=1e-3)
    assert found.high > error
    assert found.high**2 > l2_interval(replace(gaps, unseen=0.0), 0.05).high ** 2 + gaps.unseen


def test_changes_among_the_cases_do_not_show_that_no_control_changes():
    """A control weighs 49 times as much as a case, and one in 500 of them may be decided differently too."""
    event, old = np.arange(1000) < 500, np.full(1000, 0.1)
    new = np.where(np.arange(1000) < 30, 0.9, old)
    before, after = (read_sample(event, risk, prevalence={True: 0.02}) for risk in (old, new))
    found = Forecasts(before).accuracy_change(Forecasts(after), 0.05)
    assert found.low < found.estimate - 0.98 / 500


def test_a_difference_of_aurocs_in_an_audit_allows_for_a_heavy_event():
    rng = np.random.default_rng(0)
    risk = np.append(rng.uniform(0.01, 0.1, 300), rng.uniform(0.1, 0.3, 300))
    rival = expit(logit(risk) + rng.standard_normal(600))
    event, weights = (np.arange(600) >= 300) & (np.arange(600) % 10 == 0), np.repeat([30.0, 1.0], 300)

    def difference(labels):
        models = {"old": risk, "new": rival}
        return gs.compare_models(labels, models, sampling_weights=weights).differences.loc["new", "auroc"]

    seen, with_one = (
        difference(event),
        [difference(event | (np.arange(600) == row)).estimate for row in range(6)],
    )
    assert seen.low < min(with_one) < max(with_one) < seen.high


def test_the_intercept_in_an_audit_allows_for_an_event_among_the_heavy_rows():
    """100 rows of weight 50 show no event, though two in 100 may be. That is 100 events more."""
    event = np.arange(400) < 150
    risk, weights = np.repeat([0.5, 1e-4], [300, 100]), np.repeat([1.0, 50.0], [300, 100])
    table = gs.metrics.risk_measures(event, risk, sampling_weights=weights)
    assert weights @ expit(logit(risk) + table.loc["intercept", "high"]) > 150 + 100


def test_differences_among_the_light_rows_do_not_show_that_no_heavy_row_differs():
    """Thirty rows of weight 1 differ, and so may one in 100 of those of weight 50."""
    rng = np.random.default_rng(0)
    old, weights = np.repeat([0.5, 0.01], [400, 100]), np.repeat([1.0, 50.0], [400, 100])
    event, new = rng.random(500) < old, np.where(np.arange(500) < 30, 0.51, old)
    before, after = (Forecasts(read_sample(event, risk, sampling_weights=weights)) for risk in (old, new))
    found = before.log_loss_change(after, 0.05)
    assert found.low < found.estimate - 2 * 50 / weights.sum()


def test_heavy_rows_that_cannot_be_events_do_not_hide_how_light_events_cluster():
    """Each of 200 groups has 20 heavy rows, and 20 light ones that are all events in every tenth group."""
    group, is_light = np.repeat(np.arange(200), 40), np.tile(np.arange(40) < 20, 200)
    event, weights = is_light & (group % 10 == 0), np.where(is_light, 1.0, 50.0)
    design = SamplingDesign(1 * is_light * (np.arange(8000) % 2), None, weights, None, group)
    design = replace(design, intraclass_correlation=0.05)
    light = design.case_weights[is_light]
    found = proportion_interval(event, None, design, 0.05, (light, light))
    error = np.sqrt(0.1 * 0.9 / 200) / 51
    assert found.high - found.low > 0.95 * 3.92 * error
