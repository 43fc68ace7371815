from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

import geostat as gs
from geostat.inference.means import mean_interval
from geostat.inference.proportions import proportion_interval
from geostat.inputs.sample import read_sample
from geostat.metrics.evaluation import evaluate_change


def rows(n, groups=None):
    return read_sample([0] * n, [0.5] * n, groups=groups).design


def test_symmetric_values_get_students_interval():
    values = np.linspace(1, 4, 12)
    found = mean_interval(values, rows(12), 0.1)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(0.9))


def test_equal_groups_get_the_interval_of_their_means():
    values = np.random.default_rng(0).exponential(size=60)
    grouped = mean_interval(values, rows(60, np.arange(60) // 5), 0.05)
    assert astuple(grouped) == pytest.approx(
        astuple(mean_interval(values.reshape(12, 5).mean(1), rows(12), 0.05))
    )


@pytest.mark.parametrize("groups", [None, np.arange(20)])
@pytest.mark.parametrize("events", [0, 3, 20])
def test_proportions_get_clopper_and_pearsons_limits(events, groups):
    found = proportion_interval(np.arange(20) < events, None, rows(20, groups), 0.05)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(events, 20).proportion_ci(), abs=1e-10)


def test_with_no_events_each_group_counts_as_one_row():
    found = proportion_interval(np.zeros(100, dtype=bool), None, rows(100, np.arange(100) // 10), 0.05)
    assert found.high == pytest.approx(1 - 0.025**0.1)


def test_large_groups_that_do_not_differ_cost_little():
    hit = np.random.default_rng(0).random(30_000) < 0.2
    grouped, plain = (
        proportion_interval(hit, None, rows(30_000, g), 0.05) for g in (np.arange(30_000) % 30, None)
    )
    assert 1 < (grouped.high - grouped.low) / (plain.high - plain.low) < 1.6


def test_a_sample_with_no_errors_still_allows_for_about_three():
    table = gs.metrics.evaluate([1] * 100, [0.9] * 100)
    for name, cost in [("log_loss", np.log(9)), ("brier_score", 1.6)]:
        estimate, low, high = table.loc[name]
        assert low == pytest.approx(estimate)
        assert high - estimate == pytest.approx(3 * cost / 100, rel=0.01)


@pytest.mark.parametrize("size", [1, 5])
def test_losses_and_their_difference_are_covered_when_errors_are_rare(size):
    """The number of errors among 100 independent units decides everything, so coverage is an exact sum."""
    groups, covered = np.arange(100 * size) // size, np.zeros(2)
    before, after = (-0.98 * np.log(p) - 0.02 * np.log(1 - p) for p in (0.999, 0.98))
    for errors in range(12):
        samples = [
            read_sample(groups >= errors, np.full(len(groups), p), groups=groups) for p in (0.999, 0.98)
        ]
        change = evaluate_change(*samples, 0.05)
        pairs = [(change.before["log_loss"], before), (change.difference["log_loss"], after - before)]
        covered += stats.binom.pmf(errors, 100, 0.02) * np.array([i.low <= t <= i.high for i, t in pairs])
    assert covered.min() > 0.95


def test_certain_forecasts_that_were_all_right_put_no_limit_on_the_log_loss():
    table = gs.metrics.evaluate([0, 1] * 10, [0.0, 1.0] * 10)
    np.testing.assert_equal(table.loc["log_loss"].tolist(), [0, np.nan, np.nan])
    assert table.attrs["method"]["log_loss"] == "none"
    assert (table.loc[["brier_score", "ece", "l2_error"], "high"] > 0.1).all()
