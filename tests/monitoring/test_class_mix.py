import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import geostat as gs
from geostat.calibrators import GeometricCalibrator, TemperatureCalibrator, shift_prevalence
from geostat.exceptions import CalibrationWarning, EstimationError, InputError
from geostat.inference.design import EstimatedShares
from geostat.monitoring import estimate_prevalence

OLD, NEW = {0: 0.6, 1: 0.3, 2: 0.1}, {0: 0.2, 1: 0.3, 2: 0.5}
SAME = GeometricCalibrator(A=np.eye(2), b=np.zeros(2), classes=range(3))


def draw(n, shares, seed, noise=1.0):
    """The outputs are the true probabilities under the old shares."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n, p=list(shares.values()))
    signal = 2 * np.eye(3)[labels] + noise * rng.standard_normal((n, 3))
    return labels, softmax(2 * signal + np.log(list(OLD.values())), axis=1)


@pytest.mark.parametrize(
    "fitted",
    [
        GeometricCalibrator(A=[[0.8, 0.1], [-0.2, 1.1]], b=[0.3, -0.1], classes=range(3), reference=1),
        TemperatureCalibrator(inverse_temperature=0.7, classes=range(3), floor=0.01, smoothing=0.001),
    ],
)
def test_a_shifted_map_follows_bayes_rule(fitted):
    probs = draw(50, OLD, 0)[1]
    expected = fitted.predict(probs) * [1 / 3, 1, 5]
    assert_allclose(
        shift_prevalence(fitted, OLD, NEW).predict(probs), expected / expected.sum(axis=1, keepdims=True)
    )


def test_only_an_affine_map_can_be_shifted():
    with pytest.raises(InputError, match="Only a geometric or temperature"):
        shift_prevalence(gs.calibrators.fit_isotonic([0, 1], [0.2, 0.8]), {1: 0.5}, {1: 0.1})


def test_with_two_scores_it_is_rogan_and_gladens_estimate_and_variance():
    labels, risk = np.repeat([0, 1], [200, 100]), np.repeat([0.2, 0.8, 0.2, 0.8], [180, 20, 30, 70])
    shares = estimate_prevalence(labels, risk, np.repeat([0.8, 0.2], [100, 300]))
    assert shares.estimate[1] == pytest.approx((0.25 - 0.1) / (0.7 - 0.1))
    variance = (0.25 * 0.75 / 399 + 0.25**2 * 0.21 / 99 + 0.75**2 * 0.09 / 199) / 0.6**2
    # One more case of each class, with a random labelled row's score, which is high for 30% of them.
    variance += (0.25**2 / 100**2 * (0.21 + 0.4**2) + 0.75**2 / 200**2 * (0.21 + 0.2**2)) / 0.6**2
    # And one more new case of each class.
    variance += (0.25**2 + 0.75**2) / 400**2
    assert_allclose(shares.covariance, variance * np.array([[1, -1], [-1, 1]]))
    counted = estimate_prevalence(
        [0, 0, 1, 1], [0.2, 0.8] * 2, np.repeat([0.8, 0.2], [100, 300]), freq_weights=[180, 20, 30, 70]
    )
    pd.testing.assert_frame_equal(counted.to_frame(), shares.to_frame())


def test_a_wrong_map_does_not_bias_the_shares():
    wrong = GeometricCalibrator(A=3 * np.eye(2), b=[2, -1], classes=range(3))
    table = estimate_prevalence(
        *draw(8000, OLD, 0), draw(8000, NEW, 1)[1], calibrator=wrong, alpha=0.01
    ).to_frame()
    assert (table["low"] < list(NEW.values())).all()
    assert (table["high"] > list(NEW.values())).all()
    assert (table["high"] - table["low"]).max() < 0.08


def test_repeating_the_rows_of_each_group_adds_no_precision():
    (labels, probs), new, rows = draw(600, OLD, 0), draw(600, NEW, 1)[1], np.arange(1800) // 3
    once = estimate_prevalence(labels, probs, new, calibrator=SAME)
    thrice = estimate_prevalence(
        labels[rows], probs[rows], new[rows], calibrator=SAME, groups=rows, new_groups=rows
    )
    pd.testing.assert_frame_equal(thrice.to_frame(), once.to_frame())


def test_noisier_outputs_are_not_put_down_to_the_mix_and_the_zone_says_so():
    with pytest.warns(CalibrationWarning, match="class mix alone does not explain"):
        shares = estimate_prevalence(*draw(3000, OLD, 0), draw(3000, NEW, 1, noise=1.5)[1])
    with pytest.warns(CalibrationWarning, match="class mix alone does not explain"):
        zone = gs.deferral.fit_neutral_zone(*draw(3000, OLD, 0), prevalence=shares)
    assert "class mix alone" in zone.summary().notes[0]


def test_the_error_of_estimated_shares_costs_automation(tmp_path):
    rows, shifted = draw(6000, OLD, 0), shift_prevalence(SAME, OLD, NEW)
    estimate, spread = pd.Series(NEW)[[2, 0, 1]], np.outer([1, -1, 0], [1, -1, 0])

    def zone(prevalence):
        return gs.deferral.fit_neutral_zone(*rows, calibrator=shifted, prevalence=prevalence)

    exact, vague = (zone(EstimatedShares(estimate, pd.DataFrame(sd**2 * spread), None)) for sd in (0.0, 0.3))
    assert exact.threshold == zone(NEW).threshold < vague.threshold
    gs.save(vague, tmp_path / "zone.json")
    assert (
        "0 20.0%, 1 30.0%, 2 50.0%, which are estimates" in gs.load(tmp_path / "zone.json").summary().notes[0]
    )


def test_bad_input_is_named():
    (labels, probs), new = draw(300, OLD, 0), draw(300, NEW, 1)[1]
    for arguments, options, message in [
        ((labels % 2, probs, new), {}, "fewer than 5 labelled rows of class 2"),
        ((labels, probs, new[:5]), {}, "In new_probs: There are 5 rows"),
        ((labels, probs, new[:, :2]), {}, "In new_probs: Expected a column"),
        ((labels, probs, new), {"groups": np.arange(300)}, "new_groups="),
    ]:
        with pytest.raises(InputError, match=message):
            estimate_prevalence(*arguments, **options)
    with pytest.raises(EstimationError, match="do not tell some classes apart"):
        estimate_prevalence(
            labels % 2,
            [0.4] * 300,
            [0.4] * 50,
            calibrator=GeometricCalibrator(A=[[1]], b=[0], classes=[0, 1]),
        )


@pytest.mark.filterwarnings("ignore:Always deciding")
def test_a_share_that_may_be_zero_or_six_per_cent_certifies_nothing_blind():
    """The rule never decides the event, so its error is the event's share."""
    shares = EstimatedShares(
        pd.Series([0.9997, 0.0003]), pd.DataFrame(0.03**2 * np.array([[1, -1], [-1, 1]])), None
    )
    rows = (np.arange(2000) < 600, np.full(2000, 0.001))
    assert (
        gs.deferral.fit_neutral_zone(*rows, alpha=0.01, prevalence=shares.estimate.to_dict()).certified
        is True
    )
    assert not gs.deferral.fit_neutral_zone(*rows, alpha=0.01, prevalence=shares).certified


def test_ten_flawless_cases_do_not_pin_a_class_down():
    labels = np.arange(1000) < 10
    table = estimate_prevalence(
        labels, np.where(labels, 0.9, 0.1), np.repeat([0.9, 0.1], [5000, 5000])
    ).to_frame()
    # A sensitivity of 85% gives ten right answers a fifth of the time, and would make the share 0.5 / 0.85.
    assert table.loc[1, "high"] > 0.5 / 0.85


def scored(rng, n, share, distance):
    labels = rng.random(n) < share
    return labels, expit(distance * (rng.standard_normal(n) + distance * (labels - 0.5)))


@pytest.mark.slow
@pytest.mark.parametrize(("share", "distance"), [(0.1, 1.5), (0.03, 4.0)])
def test_the_share_of_forty_new_rows_is_covered(share, distance):
    """At 95%, 13 or more misses in 120 have a chance under 1%."""
    rng, same, misses = np.random.default_rng(0), GeometricCalibrator(A=[[1]], b=[0], classes=[0, 1]), 0
    for _ in range(120):
        old, new = scored(rng, 500, 0.5, distance), scored(rng, 40, share, distance)[1]
        with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
            line = estimate_prevalence(*old, new, calibrator=same).to_frame().iloc[1]
        misses += not line["low"] <= share <= line["high"]
    assert misses < 13


def test_with_few_rows_no_labelled_row_is_judged_by_a_map_that_saw_it(monkeypatch):
    from geostat.model import fitting

    labels, probs = draw(90, OLD, 0)
    sizes, fit_map = [], fitting.fit_map

    def counted(sample, *arguments, **options):
        sizes.append(len(sample.labels))
        return fit_map(sample, *arguments, **options)

    monkeypatch.setattr(fitting, "fit_map", counted)
    new, order = draw(300, NEW, 1)[1], np.random.default_rng(0).permutation(90)
    shares = estimate_prevalence(labels, probs, new)
    assert sizes == [60, 60, 60]
    assert_allclose(estimate_prevalence(labels[order], probs[order], new[::-1]).estimate, shares.estimate)
