import numpy as np
import pytest
from scipy.special import expit

import geostat as gs
from geostat.datasets.simulation import draw_labels
from geostat.exceptions import CalibrationWarning

Model = gs.GeometricCalibrationModel


def votes(n, seed):
    """Two of ten classes share each row, and the labels are drawn from those shares."""
    rng, probs = np.random.default_rng(seed), np.zeros((n, 10))
    pair, share = np.argsort(rng.random((n, 10)))[:, :2], rng.choice([0.6, 0.7, 0.8, 0.9], n)
    np.put_along_axis(probs, pair, np.column_stack([share, 1 - share]), axis=1)
    return draw_labels(probs, rng.random(n)), probs


@pytest.mark.parametrize("n", [500, 3000])
def test_the_regularized_fit_does_no_harm_at_true_zeros(n):
    labels, probs = votes(20_000, 0)
    calibrated = Model(*votes(n, 1)).fit_regularized().predict(probs)
    assert gs.metrics.log_loss(labels, calibrated) < 1.02 * gs.metrics.log_loss(labels, probs)


def test_a_floor_that_was_given_is_kept():
    assert Model(*votes(500, 1), floor=0.01).fit_regularized().calibrator.floor == 0.01


@pytest.mark.parametrize(
    "fit", [lambda *rows: Model(*rows).fit(), gs.calibrators.fit_temperature, gs.calibrators.fit_platt]
)
def test_a_fit_that_its_floor_harms_says_so(fit):
    with pytest.warns(CalibrationWarning, match="zeros look true.*fit_regularized"):
        fit(*votes(3000, 1))


def test_calibrated_votes_have_slopes_of_one():
    table = gs.metrics.class_calibration(*votes(20_000, 2))
    assert table.slope.mean() == pytest.approx(1, abs=0.05)
    assert table.intercept.abs().max() < 0.15


@pytest.mark.parametrize(("dtype", "floor"), [(np.float32, 2.0**-25), (np.float16, 2.0**-12)])
def test_the_floor_of_a_saturated_probability_follows_the_precision_near_one(dtype, floor):
    rng = np.random.default_rng(0)
    logits = 20 * rng.standard_normal(5000)
    risk = expit(logits).astype(dtype)
    calibrator = Model(rng.random(5000) < expit(logits / 4), risk).fit().calibrator
    assert floor <= calibrator.floor <= 2 * floor
    # Small risks are exact, so the floor leaves them apart.
    assert np.diff(calibrator.predict([1e-20, 1e-10]))[0] > 0


def test_isotonic_knots_that_nearly_coincide_do_not_overflow():
    assert 0 <= gs.calibrators.fit_isotonic([0, 1, 1], [0, 1e-310, 0.9]).predict([5e-311])[0] <= 1
