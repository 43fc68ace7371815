import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from geostat.exceptions import InputError
from geostat.inputs.covariates import as_factor, as_numbers, check_levels, level_codes, read_covariates
from geostat.inputs.sample import read_sample
from geostat.inputs.scores import read_scores

COLUMNS = {"sex": ["m", None, "f", "m"], "age": [30, 41, None, 25], "smokes": [True, False, None, True]}
LABELS, RISKS = [0, 1, 1, 0], [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns).convert_dtypes()]
)
def test_text_and_booleans_are_factors_and_numbers_are_numbers(make):
    found = read_sample(LABELS, RISKS, covariates=make(COLUMNS)).covariates
    assert list(found["sex"]) == ["m", "(missing)", "f", "m"]
    assert list(found["sex"].categories) == ["f", "m", "(missing)"]
    assert list(found["smokes"]) == ["true", "false", "(missing)", "true"]
    np.testing.assert_array_equal(found["age"], [30, 41, np.nan, 25])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": pd.Categorical(["high", "low"], ["low", "unused", "high"])}),
        pl.DataFrame({"x": pl.Series(["high", "low"], dtype=pl.Enum(["low", "unused", "high"]))}),
    ],
)
def test_a_category_keeps_the_order_of_the_levels_that_occur(frame):
    assert list(read_covariates(frame)["x"].categories) == ["low", "high"]


def test_a_level_has_one_name_however_it_is_stored():
    assert list(as_factor(np.array([10.0, 2.0, np.nan])).categories) == ["2", "10", "(missing)"]
    assert list(as_factor(np.array([1, "1", 1.0, " "], dtype=object))) == ["1", "1", "1", "(missing)"]
    assert list(as_factor(np.float32([0.1]))) == ["0.1"]
    ids = read_covariates(pd.DataFrame({"x": [2**60, 2**60 + 1]}), factors=["x"])["x"]
    assert list(ids) == [str(2**60), str(2**60 + 1)]


def test_a_column_is_read_as_it_was_fitted():
    assert level_codes(np.array([2.0, 7.0, np.nan]), ["(missing)", "2"]).tolist() == [1, -1, 0]
    np.testing.assert_array_equal(as_numbers(as_factor(np.array(["1.5", ""])), "x"), [1.5, np.nan])
    with pytest.raises(InputError, match="'x' must be a number, but row 1 has 'old'"):
        as_numbers(as_factor(np.array(["1.5", "old"])), "x")


def test_covariates_follow_their_rows():
    frame = pd.DataFrame(COLUMNS, index=list("abcd"))
    sample = read_sample(
        LABELS,
        pd.Series(RISKS, frame.index),
        freq_weights=[0, 1, 1, 1],
        covariates=frame[::-1],
        missing="drop",
    )
    assert sample.covariates["age"].tolist() == [41, 25]
    assert list(sample.take(np.array([1])).covariates["sex"]) == ["m"]


def test_labels_and_covariates_in_different_orders_are_refused_beside_an_array():
    with pytest.raises(InputError, match="index of the covariates"):
        read_sample(pd.Series(LABELS), RISKS, covariates=pd.DataFrame(COLUMNS)[::-1])


def test_needed_columns_are_picked_by_name_and_a_missing_one_is_named():
    frame = pd.DataFrame(COLUMNS).assign(day=pd.Timestamp("2025-01-01"))
    assert list(read_scores(RISKS, covariates=frame, needs=["age", "sex"]).covariates) == ["age", "sex"]
    with pytest.raises(InputError, match="no column 'site'"):
        read_scores(RISKS, covariates=frame, needs=["site"])
    with pytest.raises(InputError, match="needs the covariates 'site'"):
        read_scores(RISKS, needs=["site"])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (np.ones((4, 2)), "must be a pandas, polars or Arrow data frame"),
        (pd.DataFrame({"x": [1, 2]}), "2 rows of covariates for 4"),
        (pd.DataFrame({"x": [1, 2, np.inf, 3]}), "infinite in row 2"),
        (pd.DataFrame({"x": pd.date_range("2025", periods=4)}), "dates or times"),
        (pl.DataFrame({"x": [[1], [2], [3], [4, 5]]}), "lists or records"),
        (pd.DataFrame(np.ones((4, 2)), columns=["x", "x"]), "used twice"),
        (pd.DataFrame(np.ones((4, 101))), "at most 100"),
    ],
)
def test_a_frame_that_cannot_be_covariates_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        read_scores(RISKS, covariates=frame)


def test_an_id_and_too_many_levels_are_told_apart():
    check_levels({"x": as_factor(np.arange(1000) % 200)})
    with pytest.raises(InputError, match="as an id has"):
        check_levels({"x": as_factor(np.arange(100))})
    with pytest.raises(InputError, match="201 levels, and the limit is 200"):
        check_levels({"x": as_factor(np.arange(1000) % 201)})
