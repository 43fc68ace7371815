"""Which class is the event. The library, the command line, plans and plots all ask here."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from geostat._types import FloatArray, IntArray, Label
from geostat.exceptions import InputError
from geostat.inference.design import SamplingDesign
from geostat.inputs.columns import is_whole_number, label_key, list_names, named_classes
from geostat.inputs.scores import Scores

# Of each pair, the second is the event.
_PAIRS = (
    ("0", "1"),
    ("-1", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("negative", "positive"),
    ("neg", "pos"),
)
# An event is clearly the common class if its share is this many standard errors above one half.
_CLEARLY = 3.0


def event_column(scores: Scores, event: Label | None = None) -> int:
    """The column of the class that was named, or else of the default event of two classes.

    A single column is the risk of its own class. Otherwise the names decide, and failing that the order.
    """
    schema = scores.schema
    if event is not None:
        return schema.position(event, "event")
    if len(schema.classes) > 2:
        raise InputError(
            f"There are {len(schema.classes)} classes, so pass event= with one of "
            f"{list_names(schema.classes)}."
        )
    if scores.is_vector or schema.single_column is not None:
        return 1
    return default_event(schema.classes)


def default_event(classes: Sequence[Label]) -> int:
    """The column of the event among two classes, where there are no scores to ask."""
    named = conventional_event(tuple(classes))
    return 1 if named is None else named


@lru_cache(maxsize=64)
def conventional_event(classes: tuple[Label, ...]) -> int | None:
    """The column of the 1, true, yes or positive, if the classes are such a pair, as "p0" and "p1" are."""
    if len(classes) != 2:
        return None
    keys = tuple(map(label_key, classes))
    for pair in _PAIRS:
        if set(keys) == set(pair):
            return keys.index(pair[1])
    if all(map(is_whole_number, keys)):
        return None
    for pair in _PAIRS:
        # A single letter inside a longer name is no evidence.
        if pair != ("n", "y") and set(named := named_classes(keys, pair)) == {0, 1}:
            return named.index(1)
    return None


def guessed_event_caution(scores: Scores, design: SamplingDesign) -> str | None:
    """For when no event was named: the default rests on no convention, and is clearly the common class."""
    classes = scores.schema.classes
    if len(classes) != 2:
        return None
    column = event_column(scores)
    if conventional_event(classes) == column:
        return None
    share = design.mean(design.labels == column)
    standard_error = 0.5 / design.effective_size**0.5 if design.prevalence is None else 0.0
    if share <= 0.5 + _CLEARLY * standard_error:
        return None
    return (
        f"No event was named, so {classes[column]!r} was taken as the event, but {share:.0%} of the cases "
        f"have it, and an event is usually the rarer class. Name the event: {classes[1 - column]!r}, or "
        f"{classes[column]!r} if that is meant."
    )


def tie_order(classes: Sequence[Label]) -> list[int]:
    """The columns in the order in which they win a tie: as given, but 0 before 1 and no before yes."""
    if len(classes) == 2 and conventional_event(tuple(classes)) == 0:
        return [1, 0]
    return list(range(len(classes)))


def most_probable(probs: FloatArray, classes: Sequence[Label]) -> IntArray:
    """The column of each row's most probable class, with ties settled by ``tie_order``."""
    if len(classes) == 2 and tie_order(classes)[0] == 1:
        return np.asarray(1 - probs[:, ::-1].argmax(axis=1))
    return np.asarray(probs.argmax(axis=1))
