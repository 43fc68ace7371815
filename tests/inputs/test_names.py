"""Columns' names are honoured or refused, and the scale is the one that was asked for."""

import numpy as np
import pandas as pd
import pytest

import geostat as gs
from geostat.exceptions import CalibrationWarning, InputError
from geostat.inputs.sample import read_sample

RNG = np.random.default_rng(0)
RISK = RNG.uniform(0.02, 0.98, 400)
EVENT = (RNG.random(400) < RISK).astype(int)
PAIRS = np.column_stack([1 - RISK, RISK])


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("p0", None),
        ("prob_0", None),
        ("P(False)", None),
        ("p_well", ["well", "ill"]),
        ("not_ill", ["well", "ill"]),
    ],
)
@pytest.mark.parametrize("is_table", [True, False])
def test_one_column_named_for_the_first_class_is_refused(name, classes, is_table):
    column = pd.Series([0.9, 0.7, 0.8, 0.2], name=name)
    with pytest.raises(InputError, match="for the first class"):
        gs.metrics.brier_score([0, 0, 1, 1], column.to_frame() if is_table else column, classes=classes)


@pytest.mark.parametrize("name", ["p1", "model_0", "score"])
def test_any_other_single_column_is_the_second_class(name):
    column = pd.DataFrame({name: [0.1, 0.3, 0.2, 0.8]})
    assert gs.metrics.brier_score([0, 0, 1, 1], column) == pytest.approx(2 * (0.01 + 0.09 + 0.64 + 0.04) / 4)


@pytest.mark.parametrize(
    ("columns", "classes", "order"),
    [
        (["p2", "p0", "p1"], [0, 1, 2], [1, 2, 0]),
        (["p1", "p2", "p3"], [0, 1, 2], [0, 1, 2]),
        (["Dog score", "P(cat)", "fox"], ["cat", "dog", "fox"], [1, 0, 2]),
        (["x", "y", "z"], ["cat", "dog", "fox"], [0, 1, 2]),
    ],
)
def test_columns_go_to_the_classes_that_they_are_named_for(columns, classes, order):
    row = np.array([0.5, 0.3, 0.2])
    sample = read_sample(classes[:1], pd.DataFrame([row], columns=columns), classes)
    assert sample.probs[0].tolist() == row[order].tolist()


def test_a_column_in_another_classs_place_is_refused():
    with pytest.raises(InputError, match="'p_dog' is named for the class 'dog'"):
        read_sample(
            ["cat"], pd.DataFrame([[0.5, 0.3, 0.2]], columns=["p_dog", "x", "y"]), ["cat", "dog", "fox"]
        )


def test_a_map_fitted_on_a_named_column_finds_it_again():
    fitted = gs.calibrators.fit_temperature(EVENT, pd.Series(RISK, name="score"))
    expected = fitted.predict(RISK)
    for others in ({"stage_1": EVENT}, {"a": EVENT, "b": 1 - RISK}):
        np.testing.assert_array_equal(fitted.predict(pd.DataFrame({**others, "score": RISK})), expected)
    pair = fitted.predict(pd.DataFrame({"rest": 1 - RISK, "score": RISK}))
    np.testing.assert_allclose(pair, np.column_stack([1 - expected, expected]))
    with pytest.raises(InputError, match="no column for 'score'"):
        fitted.predict(pd.DataFrame({"a": RISK, "b": RISK, "c": RISK}))


def test_two_values_that_sum_to_one_may_be_one_row():
    results = gs.GeometricCalibrationModel(EVENT, PAIRS).fit()
    for fitted in (results, results.calibrator):
        with pytest.warns(CalibrationWarning, match=r"read as two cases.*\[row\]"):
            found = fitted.predict(np.array([0.97, 0.03]))
        np.testing.assert_allclose(found, results.predict([[0.03, 0.97], [0.97, 0.03]])[:, 1])
    assert results.predict([0.97, 0.04]).shape == (2,)
    assert gs.GeometricCalibrationModel(EVENT, RISK).fit().calibrator.predict([0.97, 0.03]).shape == (2,)


def test_a_confidence_in_labels_that_are_mostly_right_gets_no_warning(recwarn):
    gs.metrics.log_loss(np.arange(100) % 5 > 0, np.linspace(0.55, 0.99, 100))
    assert not recwarn


def test_a_column_that_is_never_below_a_half_may_be_the_winners_score():
    with pytest.warns(CalibrationWarning, match="whichever class won"):
        gs.metrics.log_loss(EVENT, PAIRS.max(axis=1))


@pytest.mark.parametrize(
    ("scale", "scores"),
    [
        ("percent", 100 * PAIRS),
        ("percent", 100 * RISK),
        ("unnormalized", PAIRS * RNG.uniform(0.1, 9, (400, 1))),
    ],
)
def test_a_scale_gives_the_fit_of_the_probabilities_and_is_saved(scale, scores, tmp_path):
    for fit in ("fit", "fit_regularized"):
        expected = getattr(gs.GeometricCalibrationModel(EVENT, PAIRS), fit)()
        results = getattr(gs.GeometricCalibrationModel(EVENT, scores, scale=scale), fit)()
        gs.save(results, tmp_path / "map.json")
        for fitted in (results, gs.load(tmp_path / "map.json")):
            found = fitted.predict(scores[:5]).reshape(5, -1)[:, -1]
            np.testing.assert_allclose(found, expected.predict(PAIRS[:5])[:, 1], atol=1e-7)


@pytest.mark.parametrize(
    ("scores", "scale", "message"),
    [
        ([[0.2, 0.1], [0.0, 0.0]], "unnormalized", "Row 1 sums to 0"),
        ([[0.2, 0.1], [-0.3, -2.0]], "unnormalized", 'Row 1.*scale="logit"'),
        ([20.0, 70.0], "unnormalized", 'scale="percent"'),
        ([[20, 80], [0.3, 0.7]], "percent", "Row 1 sums to 0.01"),
    ],
)
def test_scores_that_do_not_suit_their_scale_are_refused(scores, scale, message):
    with pytest.raises(InputError, match=message):
        read_sample([0, 1], scores, scale=scale)


def test_probabilities_given_as_percentages_are_warned_of():
    with pytest.warns(CalibrationWarning, match="all 1 or less"):
        read_sample(EVENT, RISK, scale="percent")
