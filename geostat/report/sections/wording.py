"""Figures as the report prints them."""

import math
from collections.abc import Sequence

import numpy as np

from geostat._types import Label
from geostat.deferral.summary import rate
from geostat.inference.interval import Interval
from geostat.report.assessment import Stage
from geostat.report.limits import LIMITS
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


def headline_class(stage: Stage) -> int:
    """The event, or the class whose calibration error is most surely large."""
    if stage.event is not None:
        return stage.event
    errors = [stage.of_class(j, "l2_error") for j in range(len(stage.ones))]
    return max(range(len(errors)), key=lambda j: (errors[j].low, errors[j].estimate))


def shown_classes(study: Study) -> tuple[Sequence[tuple[int, Label]], str]:
    """The classes that a table has room for, with their positions, and a note if some are left out."""
    classes = list(enumerate(study.test.final.sample.classes))
    if len(classes) <= MOST_CLASSES_SHOWN:
        return classes, ""
    test = study.test
    worst = [headline_class(stage) for stage in (test.before, test.final)]
    if study.deferral is not None:
        errors = study.deferral.per_class["automated_error_low"].fillna(0).to_numpy()
        worst += np.argsort(-errors, kind="stable")[:2].tolist()
    for key in dict.fromkeys(
        LIMITS[name].measure.key for name in study.plan.limits if LIMITS[name].scope == "class"
    ):
        lows, highs = np.nan_to_num(
            [(line[key].low, line[key].high) for line in test.final.classes], nan=1.0
        ).T
        worst += [int(lows.argmin()), int(highs.argmax())]
    worst += np.argsort([line["recall"].estimate for line in test.final.classes], kind="stable").tolist()
    chosen = sorted(list(dict.fromkeys(worst))[:MOST_CLASSES_SHOWN])
    note = (
        f" These are the {MOST_CLASSES_SHOWN} worst classes, in calibration, errors or recall; report.json "
        f"has all {len(classes)}."
    )
    return [classes[j] for j in chosen], note
