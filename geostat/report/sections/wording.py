"""The words and figures that several sections print alike."""

import math

import numpy as np

from geostat._types import BoolArray
from geostat.inference.interval import Interval
from geostat.metrics.measures import LIMITS
from geostat.report.assessment import Stage
from geostat.report.study import Study
from geostat.rules.guarantee import rate
from geostat.tables import count, percent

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
    errors = [stage.of_class(j, "l2_error") for j in range(len(stage.binary))]
    return max(range(len(errors)), key=lambda j: (errors[j].low, errors[j].estimate))


def how_many(study: Study, rows: BoolArray) -> str:
    """The cases that were seen in these rows of the test part, whatever their sampling weights."""
    return count(float(study.test.given.design.row_counts @ rows))


def in_prose(value: object) -> str:
    """An option's value, without Python's brackets and quotation marks."""
    if hasattr(value, "items"):
        return ", ".join(f"{key} {in_prose(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        is_table = any(isinstance(each, list | tuple) for each in value)
        return (" / " if is_table else ", ").join(map(in_prose, value))
    return "yes" if value is True else str(value)


def acting_from(study: Study, threshold: float) -> str:
    kind = "risk" if study.calibrator is None else "calibrated risk"
    return f"Acting from a {kind} of {rate(threshold)}"


def shown_classes(study: Study) -> tuple[list[int], str]:
    """The columns of the classes that a table has room for, and a note if some are left out."""
    test, c = study.test, len(study.test.given.classes)
    if c <= MOST_CLASSES_SHOWN:
        return list(range(c)), ""
    worst, lines = [headline_class(stage) for stage in (test.before, test.final)], test.final.by_class
    if study.zone is not None:
        errors = test.evaluation.per_class["automated_error_low"].fillna(0).to_numpy()
        worst += np.argsort(-errors, kind="stable")[:2].tolist()
    for key in (LIMITS[name].measure.key for name in study.plan.limits if LIMITS[name].scope == "class"):
        lows, highs = np.nan_to_num([(line[key].low, line[key].high) for line in lines], nan=1.0).T
        worst += [int(lows.argmin()), int(highs.argmax())]
    worst += np.argsort([line["recall"].estimate for line in lines], kind="stable").tolist()
    note = (
        f" These are the {MOST_CLASSES_SHOWN} worst classes, in calibration, errors or recall; report.json "
        f"has all {c}."
    )
    return sorted(list(dict.fromkeys(worst))[:MOST_CLASSES_SHOWN]), note
