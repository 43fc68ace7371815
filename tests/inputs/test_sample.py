"""Rounding, zeros, missing values, weights, groups and alignment."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geostat as gs
from geostat.exceptions import InputError
from geostat.inputs.sample import read_sample

Model = gs.GeometricCalibrationModel
GOOD = [0.2, 0.3, 0.5]


@pytest.fixture(scope="module")
def data():
    return gs.datasets.simulate(500)


@pytest.mark.parametrize(
    "row",
    [
        [0.33, 0.33, 0.33],
        [1.00001, 0.0, 0.0],
        np.float16([0.1234, 0.4321, 0.4445]),
        np.round(np.full(7, 1 / 7), 2),
    ],
)
def test_rounding_is_undone(row):
    row = np.asarray(row)
    assert_allclose(read_sample([0], row[None]).probs[0], row / row.sum(dtype=float), rtol=1e-3)
    assert read_sample([0], row[None]).probs.sum() == pytest.approx(1, abs=1e-15)


def test_one_column_is_the_second_class():
    assert_array_equal(read_sample([0, 1], [0.25, 1.00001]).probs, [[0.75, 0.25], [0, 1]])
    assert_array_equal(read_sample([0], [3.0], scale="logit").probs, [[0, 3]])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0.3, 0.1, 0.1], "sums to 0.50, not 1. If a class column is missing"),
        ([20, 30, 50], "sums to 100.00.*divide by 100"),
        ([2, 0, -1], 'negative probability -1.*scale="logit"'),
        ([0, 0, 0], "sums to 0.00"),
        ([np.nan, 0.5, 0.5], "missing"),
        ([None, 0.5, 0.5], "missing"),
        ([np.inf, 0.5, 0.5], "infinite"),
        (["x", 0.5, 0.5], "column 0 holds 'x'"),
    ],
)
def test_a_bad_row_is_named_at_fit_and_at_predict(row, message, data):
    with pytest.raises(InputError, match=f"Row 2.*{message}"):
        Model([0, 1, 2], [GOOD, GOOD, row])
    with pytest.raises(InputError, match=f"Row 2.*{message}"):
        Model(data.labels, data.probs).fit().predict([GOOD, GOOD, row])


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e9])
def test_a_masking_logit_is_named(value):
    with pytest.raises(InputError, match=r"Row 1 holds a logit.*pass the softmax"):
        Model([0, 1], [[0, 1], [value, 0]], scale="logit")


def test_a_row_keeps_its_number_and_index_after_others_are_dropped():
    probs = pd.DataFrame([[np.nan] * 3, GOOD, [0.3, 0.1, 0.1]], index=["a", "b", "c"])
    with pytest.raises(InputError, match=r"Row 2 \(index 'c'\) sums"):
        Model([0, 1, 2], probs, missing="drop")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"endog": [0]}, "1 labels for 2 rows"),
        ({"endog": np.eye(2, 3)}, "argmax"),
        ({"endog": [], "exog": []}, "no usable rows"),
        ({"exog": [GOOD, [0.5, 0.5]]}, "not a rectangular table"),
        ({"exog": np.zeros((2, 2, 2))}, "3 dimensions"),
        ({"exog": np.full((2, 2), 0.5j)}, "complex"),
        ({"exog": pl.LazyFrame({"p": [0.5, 0.5]})}, r"\.collect\(\)"),
        ({"freq_weights": [1, -1]}, "Row 1 has the weight -1"),
        ({"freq_weights": [1, np.inf]}, "Row 1 has the weight inf"),
        ({"freq_weights": [0, 0]}, "no usable rows"),
        ({"groups": "patient"}, "only from_formula"),
        ({"scale": "log"}, "scale must be"),
        ({"missing": "ignore"}, "missing must be"),
        ({"reference": "last"}, "not one of the classes 0, 1, 2"),
        ({"floor": 0}, "floor must be above 0 and below 0.33"),
        ({"floor": 0.4}, "floor must be above 0 and below 0.33"),
        ({"floor": 0.01, "scale": "logit"}, "Logits need no floor"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        Model(**{"endog": [0, 1], "exog": [GOOD, GOOD], **arguments})


@pytest.mark.parametrize(
    "gap",
    [
        {"labels": [0, None, 2]},
        {"labels": ["0", np.nan, "2"]},
        {"labels": pd.Series([0, pd.NA, 2], dtype="Int64")},
        {"labels": pl.Series([0, None, 2])},
        {"labels": np.ma.masked_equal([0, 1, 2], 1)},
        {"probs": pd.DataFrame([GOOD, [pd.NA] * 3, GOOD], dtype="Float64")},
        {"probs": np.ma.masked_equal([GOOD, [9, 9, 9], GOOD], 9)},
        {"freq_weights": [1, np.nan, 1]},
        {"groups": ["a", None, "b"]},
    ],
)
def test_a_missing_value_anywhere_is_named_or_dropped(gap):
    arguments = {"labels": [0, 1, 2], "probs": [GOOD] * 3, **gap}
    with pytest.raises(InputError, match=r'Row 1 has a missing value.*missing="drop"'):
        read_sample(**arguments)
    sample = read_sample(**arguments, missing="drop")
    assert (sample.labels.tolist(), sample.n_dropped) == ([0, 2], 1)


@pytest.mark.parametrize("kind", [list, pl.Series, lambda values: pd.Series(values, dtype="Int64")])
def test_long_group_numbers_stay_apart_beside_a_missing_one(kind):
    groups = kind([2**60, None, 2**60 + 1])
    assert read_sample([0, 1, 2], [GOOD] * 3, groups=groups, missing="drop").n_groups == 2


def test_series_are_aligned_by_index_or_refused():
    probs = pd.DataFrame(np.eye(3), index=["a", "b", "c"])
    backwards = pd.Series([2, 1, 0], index=["c", "b", "a"])
    sample = read_sample(backwards, probs, freq_weights=backwards + 1)
    assert (sample.labels.tolist(), sample.design.counts.tolist()) == ([0, 1, 2], [1, 2, 3])
    with pytest.raises(InputError, match="index of the labels"):
        read_sample(pd.Series([0, 1, 2]), probs)
    with pytest.raises(InputError, match="index of the groups"):
        read_sample(backwards, np.eye(3), groups=backwards.sort_index())


def test_zeros_are_raised_to_half_the_smallest_positive_value(data):
    percent = np.floor(data.probs.to_numpy() * 100)
    percent[:, 0] = 100 - percent[:, 1:].sum(axis=1)
    results = Model(data.labels, percent / 100).fit()
    by_hand = Model(data.labels, np.log(np.maximum(percent / 100, 0.005)), scale="logit").fit()
    assert results.calibrator.floor == 0.005
    assert_allclose(results.params, by_hand.params, atol=1e-9)
    assert_allclose(results.predict([[0, 0.001, 0.999]]), by_hand.predict(np.log([[0.005, 0.005, 0.999]])))


def test_data_without_zeros_are_untouched_and_a_later_zero_stays_the_least(data):
    results = Model(data.labels, data.probs).fit(structure="temperature")
    logits = Model(data.labels, np.log(data.probs), scale="logit").fit(structure="temperature")
    tiny = [[1e-200, 0.5, 0.5]]
    assert_allclose(results.predict(tiny), logits.predict(np.log(tiny)), rtol=1e-6)
    zero, small, _ = results.predict([[0, 1e-30, 1]])[0]
    assert 0 < zero < small


def test_a_given_floor_raises_every_value_below_it(data):
    results = Model(data.labels, data.probs, floor=0.05).fit()
    by_hand = Model(data.labels, np.log(np.maximum(data.probs, 0.05)), scale="logit").fit()
    assert_allclose(results.params, by_hand.params, atol=1e-9)
    assert f"{(data.probs < 0.05).sum().sum()} cells raised to 0.05" in results.summary().as_text()


def test_one_hot_forecasts_can_be_fitted():
    labels, predicted = np.repeat([0, 1, 0, 1], [80, 20, 30, 70]), np.repeat([0.0, 1.0], 100)
    assert_allclose(Model(labels, predicted).fit(0, 0).predict([0.0, 1.0]), [0.2, 0.7])
