import numpy as np
import pytest

from geostat.exceptions import CalibrationWarning
from geostat.inputs.event import default_event, most_probable
from geostat.inputs.sample import choose_event, predicted_labels_caution, read_sample

PAIRS = [
    (0, 1),
    (-1, 1),
    ("0.0", "1.0"),
    (False, True),
    ("FALSE", "TRUE"),
    ("No", "Yes"),
    ("N", "Y"),
    ("negative", "positive"),
    ("p0", "p1"),
    (".pred_no", ".pred_yes"),
]


@pytest.mark.parametrize("pair", PAIRS, ids=str)
def test_the_yes_of_a_pair_is_the_event_and_loses_a_tie_in_either_order(pair):
    assert (default_event(pair), default_event(pair[::-1])) == (1, 0)
    tie = np.array([[0.5, 0.5], [0.6, 0.4]])
    assert (most_probable(tie, pair).tolist(), most_probable(tie, pair[::-1]).tolist()) == ([0, 0], [1, 0])


@pytest.mark.parametrize("pair", [("died", "survived"), (11, 10), (2, 1), ("day", "dan")], ids=str)
def test_of_other_names_the_second_is_the_event(pair):
    assert default_event(pair) == default_event(pair[::-1]) == 1


def test_a_single_column_is_the_risk_of_its_own_class():
    assert choose_event(read_sample([0, 1, 1], [0.7, 0.2, 0.1], [1, 0]), None) == 1


def cohort(second, classes):
    return read_sample([classes[0]] * (100 - second) + [classes[1]] * second, [[0.3, 0.7]] * 100, classes)


def test_a_guessed_event_that_is_clearly_common_warns_until_it_is_named():
    with pytest.warns(CalibrationWarning, match="'survived' was taken as the event, but 80%"):
        choose_event(cohort(80, ["died", "survived"]), None)
    assert choose_event(cohort(80, ["died", "survived"]), "survived") == 1
    assert choose_event(cohort(60, ["died", "survived"]), None) == 1
    assert choose_event(cohort(80, ["no", "yes"]), None) == 1


def test_labels_that_are_the_predictions_are_noticed():
    rng = np.random.default_rng(0)
    risk = rng.random(500)
    assert "most probable class in all 500 rows" in predicted_labels_caution(read_sample(risk > 0.5, risk))
    assert "One threshold" in predicted_labels_caution(read_sample(risk > 0.2, risk))
    assert predicted_labels_caution(read_sample(rng.random(500) < risk, risk)) is None
    sure = np.where(risk > 0.5, 0.999, 0.001)
    assert predicted_labels_caution(read_sample(risk > 0.5, sure)) is None
