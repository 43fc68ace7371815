"""Every interval allows for censoring weights' being estimated."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import geostat as gs
from geostat.inference.censoring import Censoring
from geostat.inference.design import SamplingDesign

RNG = np.random.default_rng(0)
RISK = expit(RNG.normal(0, 1.2, 3000))
END, LOSS = np.ceil(RNG.exponential(-10 / np.log1p(-RISK))), np.ceil(RNG.exponential(10, 3000))
TIME, STATUS = np.minimum(END, LOSS), 1 * (END <= LOSS)
OUTCOME = gs.censored(TIME, STATUS, horizon=10.5)
IS_LOST = (STATUS == 0) & (TIME < 10.5)
EVENT = (STATUS == 1) & (TIME < 10.5)
SURVIVAL = stats.ecdf(stats.CensoredData.right_censored(TIME, STATUS == 0)).sf


@pytest.mark.parametrize("has_strata", [False, True])
def test_a_cases_error_is_the_derivative_of_the_estimate_in_its_weight(has_strata):
    n, values = 120, RISK[:120] * EVENT[:120]
    strata = np.arange(n) % 2 if has_strata else None
    censoring = Censoring(np.where(TIME > 10.5, np.inf, TIME)[:n], IS_LOST[:n], strata)
    design = SamplingDesign(1 * EVENT[:n], sampling_weights=1.0 + np.arange(n) % 3, censoring=censoring)
    mean = design.mean(values)
    moved = [replace(design, counts=1 + 1e-6 * (np.arange(n) == row)).mean(values) for row in range(n)]
    assert_allclose(design.case_errors((values - mean) / n), (np.array(moved) - mean) / 1e-6, atol=1e-8)


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined at some observations")
@pytest.mark.parametrize("intervals", ["adjusted", "standard"])
def test_the_events_rate_has_kaplan_and_meiers_estimate_and_greenwoods_error(intervals):
    rate, ends = 1 - SURVIVAL.evaluate(10.5), SURVIVAL.confidence_interval()
    width = ends.high.evaluate(10.5) - ends.low.evaluate(10.5)
    flat = np.full(3000, 0.5)
    ppv = gs.decisions.threshold_measures(OUTCOME, flat, 0.1, intervals=intervals).loc[0.1, "ppv"]
    ratio = gs.metrics.class_calibration(OUTCOME, flat, intervals=intervals).iloc[1].filter(like="observed")
    cell = gs.metrics.calibration_table(OUTCOME, flat, intervals=intervals).iloc[0]
    for estimate, low, high in (ppv.iloc[:3], ratio / 2, cell[["observed", "low", "high"]]):
        assert estimate == pytest.approx(rate)
        assert high - low == pytest.approx(width, rel=0.04)


@pytest.mark.slow
def test_the_expected_events_are_those_of_all_cases_and_their_error_is_the_jackknifes():
    def log_ratio(rows):
        survival = stats.ecdf(stats.CensoredData.right_censored(TIME[rows], STATUS[rows] == 0)).sf
        return np.log((1 - survival.evaluate(10.5)) / RISK[rows].mean())

    found = gs.metrics.risk_measures(OUTCOME[:500], RISK[:500]).loc["observed_expected"]
    left_out = [log_ratio(np.delete(np.arange(500), row)) for row in range(500)]
    assert np.log(found.estimate) == pytest.approx(log_ratio(slice(500)))
    assert np.log(found.high / found.low) / 2 / 1.965 == pytest.approx(
        np.sqrt(499 * np.var(left_out)), rel=0.02
    )


@pytest.mark.filterwarnings("ignore:Censoring depends on the risk")
def test_an_infinite_loss_of_a_lost_case_counts_for_nothing():
    certain = np.where(IS_LOST, 1.0, RISK)
    for measure in (gs.metrics.log_loss, gs.metrics.calibration_error):
        assert measure(OUTCOME, certain) == pytest.approx(measure(OUTCOME, RISK))
    for table in (gs.metrics.score_decomposition, gs.metrics.class_breakdown):
        assert_allclose(table(OUTCOME, certain), table(OUTCOME, RISK))
    assert_allclose(
        gs.metrics.evaluate(OUTCOME, certain).estimate, gs.metrics.evaluate(OUTCOME, RISK).estimate
    )


def test_each_site_has_its_own_censoring_weights():
    sites = np.arange(3000) % 3
    found = gs.metrics.site_measures(OUTCOME, RISK, sites)
    alone = gs.metrics.risk_measures(OUTCOME[sites == 1], RISK[sites == 1])
    for key, pooled in found.pooled.iterrows():
        assert found.sites.loc[(1, key)].iloc[:3].tolist() == pytest.approx(alone.loc[key].iloc[:3].tolist())
        assert pooled.estimate == pytest.approx(
            found.sites.xs(key, level="measure").estimate.mean(), abs=0.01
        )
