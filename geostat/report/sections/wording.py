"""Figures as the report prints them."""

import math
from collections.abc import Sequence

import numpy as np

from geostat._types import Label
from geostat.deferral.summary import rate
from geostat.inference.interval import Interval
from geostat.report.study import Study
from geostat.tables import percent

MOST_CLASSES_SHOWN = 8


def level(study: Study) -> str:
    return rate(study.settings.confidence)


def share(interval: Interval) -> str:
    if math.isnan(interval.low):
        return percent(interval.estimate)
    digits = 1 if interval.high >= 0.01 else 3
    return (
        f"{interval.estimate:.{digits}%} [{100 * interval.low:.{digits}f}, {100 * interval.high:.{digits}f}]"
    )


def in_words(interval: Interval, study: Study) -> str:
    return (
        f"{percent(interval.estimate)} ({level(study)} interval {percent(interval.low)} to "
        f"{percent(interval.high)})"
    )


def shown_classes(study: Study) -> tuple[Sequence[tuple[int, Label]], str]:
    """The classes that a table has room for, with their positions, and a note if some are left out."""
    classes = list(enumerate(study.final.sample.classes))
    if len(classes) <= MOST_CLASSES_SHOWN:
        return classes, ""
    order = np.argsort([line["recall"].estimate for line in study.final.classes], kind="stable")
    note = (
        f" These are the {MOST_CLASSES_SHOWN} classes of lowest recall; report.json has all {len(classes)}."
    )
    return [classes[j] for j in sorted(order[:MOST_CLASSES_SHOWN])], note
