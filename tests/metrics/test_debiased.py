from itertools import product

import calibration as peer
import numpy as np
import pytest
from scipy import stats

import geostat as gs
from geostat.exceptions import InputError
from geostat.metrics import calibration_error_interval

DATA = gs.datasets.simulate(300, A=0.3 * np.eye(2), group_size=3)
LABELS, PROBS = DATA.labels.to_numpy(), DATA.probs.to_numpy()


@pytest.mark.parametrize(("kind", "mode"), [("top", "top-label"), ("classwise", "marginal")])
def test_the_estimate_is_kumars_when_forecasts_are_constant_within_bins(kind, mode):
    probs = np.random.default_rng(0).multinomial(5, PROBS) / 5
    theirs = peer.lower_bound_scaling_ce(probs, LABELS, 2, True, 15, peer.get_equal_prob_bins, mode)
    assert theirs > 0.1
    assert calibration_error_interval(LABELS, probs, kind=kind).estimate == pytest.approx(theirs, abs=1e-10)


@pytest.mark.parametrize("size", [1, 3])
def test_the_square_is_the_mean_product_of_residuals_from_different_groups(size):
    groups, cell = np.arange(300) // size, np.ceil(PROBS.max(1) * 5)
    residual = (PROBS.argmax(1) == LABELS) - PROBS.max(1)
    expected = 0.0
    for rows in (cell == value for value in set(cell)):
        apart = groups[rows, None] != groups[rows]
        expected += rows.mean() * np.outer(residual[rows], residual[rows])[apart].mean()
    found = calibration_error_interval(LABELS, PROBS, bins=5, groups=groups if size > 1 else None)
    assert found.estimate**2 == pytest.approx(expected, abs=1e-12)


def test_one_bin_of_many_rows_gives_the_limits_of_a_proportion():
    found = calibration_error_interval([1, 0], [0.9, 0.9], freq_weights=[600_000, 400_000])
    margin = 1.96 * np.sqrt(0.24 / 1e6)
    assert (found.low, found.high) == pytest.approx((0.3 - margin, 0.3 + margin), abs=1e-5)


def test_forecasts_that_match_the_frequencies_give_zero_with_room_above():
    found = calibration_error_interval([1] * 80 + [0] * 20, [0.8] * 100)
    assert found.estimate == found.low == 0
    # A gap of 2.96 standard errors shows as less than one, and so as a square below 0, 2.5% of the time.
    assert found.high == pytest.approx(2.96 * np.sqrt(82 * 22 / 104**2 / 100), rel=0.05)


def test_rows_alone_in_their_cells_cannot_show_that_the_error_is_small():
    found = calibration_error_interval(LABELS, PROBS, kind="full", bins=10_000)
    assert found.low == 0
    assert found.high >= gs.metrics.brier_score(LABELS, PROBS) ** 0.5


def test_the_interval_widens_with_its_level():
    wide, narrow = (calibration_error_interval(LABELS, PROBS, alpha=alpha) for alpha in (0.01, 0.2))
    assert wide.low < narrow.low < narrow.estimate < narrow.high < wide.high


@pytest.mark.parametrize(("error", "size"), list(product((0.0, 0.02, 0.1), (1, 5))))
def test_the_interval_covers_at_and_near_zero(error, size):
    """Each group's rows are copies, and every forecast is too high by the same amount."""
    rng, groups, covered = np.random.default_rng(0), np.arange(300 * size) // size, []
    for _ in range(200):
        probs = rng.uniform(0.55, 0.98, 300)
        labels, probs = rng.random(300) < probs - error, np.column_stack([1 - probs, probs])
        found = calibration_error_interval(labels[groups], probs[groups], groups=groups if size > 1 else None)
        covered.append(found.low <= error <= found.high)
        assert found.high - found.low < 0.25
    assert np.mean(covered) >= 0.93


def test_too_many_bins_are_refused():
    data = gs.datasets.simulate(2000, classes=10)
    with pytest.raises(InputError, match="at most 3,000 occupied bins"):
        calibration_error_interval(data.labels, data.probs, kind="full")


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("confidence", [0.9999, 1.0])
def test_saturated_forecasts_are_covered_however_few_errors_show(confidence, size):
    """The number of errors among 200 independent units decides everything, so coverage is an exact sum."""
    units, counts = np.arange(200 * size) // size, np.arange(45)
    options = {"probs": np.full(len(units), confidence), "groups": units if size > 1 else None}
    tables = np.array([gs.metrics.evaluate(units >= k, **options).loc[["l2_error", "ece"]] for k in counts])
    for rate in np.linspace(0.001, 0.1, 100):
        error = rate - (1 - confidence)
        covers = (tables[:, :, 1] <= error) & (error <= tables[:, :, 2])
        assert (stats.binom.pmf(counts, 200, rate) @ covers).min() > 0.93, rate
