"""Labels meet columns by name, whatever holds them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import geostat as gs
from geostat.exceptions import InputError
from geostat.inputs.sample import read_sample

NAMES = ["low", "mid", "high"]
PROBS = 0.1 + 0.7 * np.eye(3)
FRAME = pd.DataFrame(PROBS, columns=NAMES)


@pytest.mark.parametrize(
    "labels",
    [
        NAMES,
        tuple(NAMES),
        np.array(NAMES),
        np.array(NAMES, dtype=object),
        np.array(NAMES, dtype="S"),
        np.array(NAMES)[:, None],
        pd.Series(NAMES),
        pd.Series(NAMES, dtype="string"),
        pd.Categorical(NAMES, categories=["unused", *sorted(NAMES)]),
        pd.DataFrame({"label": NAMES}),
        pl.Series(NAMES),
        pl.Series(NAMES, dtype=pl.Categorical),
        pl.Series(NAMES, dtype=pl.Enum(sorted(NAMES))),
        pl.DataFrame({"label": NAMES}),
        [0, 1, 2],
        [0.0, 1.0, 2.0],
        np.arange(3, dtype=np.uint8),
        pd.Series([0, 1, 2], dtype="Int64"),
    ],
)
def test_labels_of_any_type_are_matched_to_the_columns_and_not_sorted(labels):
    for probs, classes in [(FRAME, None), (pl.from_pandas(FRAME), None), (PROBS.tolist(), NAMES)]:
        assert gs.metrics.log_loss(labels, probs, classes=classes) == pytest.approx(0.2231, abs=5e-5)


@pytest.mark.parametrize(
    ("labels", "columns", "expected"),
    [
        ([True, False], None, [1, 0]),
        (pd.Series([True, False], dtype="boolean"), ["no", "yes"], [1, 0]),
        ([True, False], [True, False], [0, 1]),
        ([True, False], ["True", "False"], [0, 1]),
        ([1, 0], [1, 0], [0, 1]),
        ([1, 0], ["1", "0"], [0, 1]),
        (["1", "0"], None, [1, 0]),
        ([1, 0], ["p0", "p1"], [1, 0]),
        ([-1, 1], [1, -1], [1, 0]),
    ],
)
def test_numbers_and_booleans_are_names_first(labels, columns, expected):
    assert_array_equal(read_sample(labels, pd.DataFrame(np.eye(2), columns=columns)).labels, expected)


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        ([1, 2, 3], None),
        (NAMES, None),
        ([1, 2, 2], NAMES),
        ([0, 1, 2], [1, 2, 3]),
        ([0, 1, 2], ["p2", "p1", "p0"]),
        ([0, 1.5, 2], None),
        ([True, False], ["yes", "no"]),
        ([1, 0], ["p_positive", "p_negative"]),
        ([1, 0], ["True", "False"]),
    ],
)
def test_labels_with_no_reading_or_two_ask_for_classes(labels, columns):
    with pytest.raises(InputError, match=r"Row \d has the label .*classes="):
        read_sample(labels, pd.DataFrame(np.eye(len(labels)), columns=columns))


def test_classes_may_rename_or_reorder_named_columns():
    renamed = read_sample([3, 1, 2], FRAME, classes=[1, 2, 3])
    assert_array_equal(renamed.labels, [2, 0, 1])
    reordered = read_sample(NAMES, FRAME, classes=NAMES[::-1])
    assert_array_equal(reordered.probs, PROBS[:, ::-1])
    assert reordered.correct.all()


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["a", "b"], "2 names"),
        (["a", "b", "a"], "used twice"),
        ([1, "1", 2], "used twice"),
        ("abc", "list of names"),
        (set(NAMES), "list of names"),
        (["mid", "low", "top"], "another class's name"),
    ],
)
def test_bad_classes_are_refused(classes, message):
    with pytest.raises(InputError, match=message):
        read_sample([0, 1, 2], FRAME, classes=classes)


@pytest.fixture(scope="module")
def fit():
    data = gs.datasets.simulate(300, classes=NAMES, A=[[0.5, 0.2], [0, 1]])
    return gs.GeometricCalibrationModel(data.labels, data.probs).fit(), data.frame.set_axis(range(300, 0, -1))


def test_prediction_matches_columns_by_name_and_keeps_the_index(fit):
    results, frame = fit
    expected = pd.DataFrame(results.predict(frame[NAMES].to_numpy()), index=frame.index, columns=NAMES)
    pd.testing.assert_frame_equal(results.predict(frame[["high", "label", "low", "mid"]]), expected)
    assert_array_equal(results.predict(pl.from_pandas(frame[NAMES[::-1]])), expected)


def test_prediction_refuses_other_columns(fit):
    results, frame = fit
    with pytest.raises(InputError, match="no column for 'mid'"):
        results.predict(frame.rename(columns={"mid": "middle"}))
    with pytest.raises(InputError, match="wrap it in a list"):
        results.predict([0.2, 0.3, 0.5])


@pytest.mark.parametrize(
    "column",
    [pd.Series([0.2, 0.7], name="no"), pl.Series("no", [0.2, 0.7]), pd.DataFrame({"no": [0.2, 0.7]})],
)
def test_a_single_column_named_for_the_first_class_is_refused(column):
    with pytest.raises(InputError, match="single column is read as the second"):
        read_sample(["no", "yes"], column, classes=["no", "yes"])


def test_one_binary_case_as_a_series_is_not_read_as_two_cases():
    identity = gs.calibrators.GeometricCalibrator(A=[[1]], b=[0], classes=["no", "yes"])
    with pytest.raises(InputError, match="one case"):
        identity.predict(pd.Series({"no": 0.3, "yes": 0.7}))


def test_one_column_for_the_first_of_two_named_classes_gets_a_warning():
    risk = np.linspace(0.01, 0.99, 400)
    state = np.where(np.random.default_rng(0).random(400) < risk, "died", "survived")
    with pytest.raises(InputError, match="put last the one whose probability the column holds"):
        gs.metrics.risk_measures(state, risk)
    with pytest.warns(gs.exceptions.CalibrationWarning, match="clearly higher for the cases of 'died'"):
        gs.decisions.fit_triage(state, risk, classes=["died", "survived"], event="died", min_sensitivity=0.8)
    table = gs.metrics.risk_measures(state, risk, classes=["survived", "died"])
    assert table.loc["auroc", "estimate"] == pytest.approx(5 / 6, abs=0.05)


def test_probabilities_in_the_place_of_labels_are_named_as_such():
    with pytest.raises(InputError, match="looks like a probability"):
        gs.metrics.risk_measures([0.2, 0.7, 0.4], [0, 1, 1])
