"""The built-in data are what their descriptions say."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.datasets import randhie

import geostat as gs
from geostat.exceptions import InputError


def test_the_rand_rows_are_a_half_of_the_source_and_visibly_miscalibrated():
    data, visits = gs.datasets.load_rand_visits(), randhie.load_pandas().data["mdvis"]
    shares = [(visits == 0).mean(), visits.between(1, 3).mean(), (visits >= 4).mean()]
    assert len(data.frame) == pytest.approx(len(visits) / 2, rel=0.03)
    assert_allclose(data.labels.value_counts(normalize=True)[list(data.classes)], shares, atol=0.02)
    assert gs.metrics.calibration_error(data.labels, data.probs) > 0.08
    assert data.true_map is None


def test_a_fit_on_some_rand_people_helps_the_others():
    frame, classes = gs.datasets.load_rand_visits().frame, ["none", "few", "many"]
    train, test = frame[frame["group"] % 2 == 0], frame[frame["group"] % 2 == 1]
    results = gs.GeometricCalibrationModel(train["label"], train[classes], groups=train["group"]).fit()
    assert (
        results.evaluate(test["label"], test[classes], groups=test["group"]).difference["log_loss"].high < 0
    )


@pytest.mark.parametrize("group_size", [1, 5])
def test_simulated_labels_follow_the_true_map(group_size):
    A, b = [[0.6, 0.2], [-0.1, 1.3]], [0.4, -0.3]
    data = gs.datasets.simulate(60_000, classes=["x", "y", "z"], A=A, b=b, group_size=group_size)
    results = gs.GeometricCalibrationModel(data.labels, data.probs, groups=data.groups).fit()
    assert (np.abs(results.params - np.column_stack([A, b]).ravel()) < 3.5 * results.bse).all()
    assert_allclose(data.true_map.A, A)
    assert "Simulated" in repr(data)


def test_a_groups_logits_have_the_stated_spread_and_correlation():
    data = gs.datasets.simulate(20_000, classes=2, spread=3, group_size=2, correlation=0.6)
    pairs = np.log(data.probs[0] / data.probs[1]).to_numpy().reshape(-1, 2)
    assert_allclose(np.cov(pairs.T), 18 * np.array([[1, 0.6], [0.6, 1]]), rtol=0.05)


def test_a_seed_fixes_the_rows():
    first, again, other = (gs.datasets.simulate(50, rng=seed).frame for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


def test_the_aav_preset_has_the_papers_map_shares_and_accuracy():
    data = gs.datasets.simulate_aav(n_train=60_000)[0]
    results = gs.GeometricCalibrationModel(data.labels, data.probs).fit()
    assert (np.abs(results.params - [0.988, -0.002, -0.017, -0.044, 1.238, 0.636]) < 3.5 * results.bse).all()
    assert_allclose(
        data.labels.value_counts(normalize=True)[list(data.classes)], [0.42, 0.18, 0.39], atol=0.01
    )
    assert (data.probs.idxmax(axis=1) == data.labels).mean() == pytest.approx(0.83, abs=0.01)
    assert "Simulated" in data.description


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"classes": 1}, "at least 2"),
        ({"classes": "abc"}, "list of names"),
        ({"classes": ["label", "other"]}, "other class names"),
        ({"A": np.eye(3)}, r"shape \(2, 2\)"),
        ({"correlation": 1}, "correlation must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        gs.datasets.simulate(**{"n": 10, **arguments})


def test_booleans_can_name_the_simulated_classes():
    data = gs.datasets.simulate(50, classes=[False, True])
    assert list(data.probs.columns) == [False, True]
    assert gs.metrics.log_loss(data.labels, data.probs) == gs.metrics.log_loss(
        data.labels.astype(int), gs.datasets.simulate(50, classes=2).probs
    )
