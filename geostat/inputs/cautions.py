"""Scores that pass every check, and yet are probably not what they are read as."""

from geostat._types import IntArray
from geostat.inputs.scores import Scores

# Fewer rows than this can look so by chance.
_ENOUGH_ROWS = 10
# Where the second class is this common, high scores suit it, as a confidence suits "the label was right".
_CLEAR_MAJORITY = 2 / 3


def winners_score_caution(scores: Scores, labels: IntArray, scale: str) -> str | None:
    """One column that is never below 0.5, though the first class is common."""
    if not scores.is_vector or scale == "logit" or len(labels) < _ENOUGH_ROWS:
        return None
    second = scores.values[:, 1]
    if second.min() < 0.5 or second.min() == second.max() or not 0 < labels.mean() < _CLEAR_MAJORITY:
        return None
    return (
        "The one column of probabilities is never below 0.5, so it may be the score of whichever class won, "
        f"as PyCaret's prediction_score is. It was read as the probability of {scores.schema.classes[1]!r}. "
        "If it is the winner's score, use 1 - score where the other class won."
    )


def percent_caution(scores: Scores, scale: str) -> str | None:
    """One column of percentages that is never above 1. With more columns, their sum would tell."""
    if scale != "percent" or not scores.is_vector or len(scores.values) < _ENOUGH_ROWS:
        return None
    if scores.values[:, 1].max() > 0.01:
        return None
    return (
        "These percentages are all 1 or less, and were divided by 100. Check that they are not probabilities."
    )
