"""A log's periods, and what happened in each. These figures describe; they raise no alarm."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray
from geostat.exceptions import InputError
from geostat.inference.interval import UNDEFINED, Interval, clipped, without_limits
from geostat.inference.means import mean_interval
from geostat.inference.proportions import proportion_interval
from geostat.inputs.columns import Schema
from geostat.inputs.options import check_choice, check_count
from geostat.inputs.sample import Sample, for_inference
from geostat.metrics.binary import one_class
from geostat.metrics.forecasts import Forecasts
from geostat.metrics.measures import OF_RULE, ONE_CLASS, OVERALL, measure_all, measure_frame, select
from geostat.monitoring.cases import Cases

Period: TypeAlias = Literal["day", "week", "month", "quarter", "year"] | int
_FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_MOST_PERIODS = 5000
ALPHA = 0.05
_OF_RULE = select(OF_RULE, "deferral_rate", "automated_error")
_OVERALL = select(OVERALL, "accuracy", "log_loss", "l2_error")
_RISK = select(ONE_CLASS, "auroc", "observed_expected", "slope")
TITLES = {key: measure.title for key, measure in (_OF_RULE | _OVERALL | _RISK).items()}


def _calendar_period(times: Data) -> Period:
    days = (times[-1] - times[0]) / np.timedelta64(1, "D")
    if days > 92:
        return "month"
    return "week" if days > 14 else "day"


def split_periods(times: Data, n: int, period: Period | None, horizon: int) -> dict[str, slice]:
    """Each period's name and cases. One with no case is kept, since a gap in a log is worth seeing."""
    has_dates = times is not None and times.dtype.kind == "M"
    if period is None:
        period = _calendar_period(times) if has_dates else max(horizon // 20, 500)
    if not isinstance(period, str):
        check_count("period", period)
        _check_number(-(-n // period), f"The log has {n:,} cases")
        return {
            f"{at:,} to {min(at + period, n) - 1:,}": slice(at, at + period) for at in range(0, n, period)
        }
    check_choice("period", period, _FREQUENCIES)
    if not has_dates:
        raise InputError(f"period={period!r} needs dates as times. Give those, or a number of cases.")
    periods = pd.DatetimeIndex(times).to_period(_FREQUENCIES[period])
    _check_number(
        periods[-1].ordinal - periods[0].ordinal + 1, f"The log runs from {periods[0]} to {periods[-1]}"
    )
    span = pd.period_range(periods[0], periods[-1])
    ends = np.searchsorted(periods.asi8, span.asi8, side="right").tolist()
    return dict(zip(map(str, span), map(slice, [0, *ends], ends), strict=False))


def _check_number(periods: int, cause: str) -> None:
    if periods > _MOST_PERIODS:
        raise InputError(
            f"{cause}, which makes {periods:,} periods; the limit is {_MOST_PERIODS:,}. Choose a longer "
            "period."
        )


def period_table(
    log: Cases,
    due: BoolArray,
    periods: Mapping[str, slice],
    schema: Schema,
    decisions: tuple[int, ...] | None,
) -> pd.DataFrame:
    """``decisions`` gives, for each class, the rule's right decision. It is None with no rule."""
    keys = ["cases", "labels_due", "labels_missing"]
    if decisions is not None:
        keys += _OF_RULE
    keys += [f"{kind}_share[{name}]" for kind in ("expected", "observed") for name in schema.classes]
    keys += [*_OVERALL, *(_RISK if len(schema.classes) == 2 else ())]
    lines: dict[tuple[str, str], Interval] = {}
    for name, rows in periods.items():
        found = _measure(log[rows], due[rows], schema, decisions)
        lines |= {(name, key): found.get(key, UNDEFINED) for key in keys}
    return measure_frame(lines, ["period", "measure"])


def _measure(
    cases: Cases, due: BoolArray, schema: Schema, decisions: tuple[int, ...] | None
) -> dict[str, Interval]:
    missing = due & ~cases.is_labelled
    counts = {"cases": len(cases), "labels_due": due.sum(), "labels_missing": missing.sum()}
    found = {key: without_limits(value) for key, value in counts.items()}
    if len(cases) and (whole := cases.as_sample(schema)).design.n_units >= 2:
        found["deferral_rate"] = proportion_interval(cases.deferred, None, whole.design, ALPHA)
        for name, column in zip(schema.classes, cases.probs.T, strict=True):
            found[f"expected_share[{name}]"] = clipped(mean_interval(column, whole.design, ALPHA), 0.0, 1.0)
    # The labels that have come so far are no random sample of those that are due.
    automated = due & ~cases.deferred
    if (
        decisions is not None
        and not (missing & automated).any()
        and (audit := _usable(cases[automated], schema))
    ):
        wrong = cases.choices[automated] != np.take(decisions, audit.labels)
        found["automated_error"] = proportion_interval(
            wrong, None, audit.design, ALPHA, assume_unseen_clusters=True
        )
    weights = _inverse_chances(cases.deferred, due)
    if not missing.any() and weights is not None and (sample := _usable(cases[due], schema, weights)):
        found |= _with_labels(sample)
    return found


def _inverse_chances(deferred: BoolArray, due: BoolArray) -> FloatArray | None:
    """For the cases that are due. None if no label speaks for the deferred, or for the automated."""
    sizes, seen = np.bincount(deferred, minlength=2), np.bincount(deferred[due], minlength=2)
    if (seen < np.minimum(sizes, 2)).any():
        return None
    return np.asarray((sizes / np.maximum(seen, 1))[deferred[due].astype(np.intp)])


def _usable(cases: Cases, schema: Schema, weights: FloatArray | None = None) -> Sample | None:
    if len(cases) < 2:
        return None
    sample = cases.as_sample(schema, weights if weights is not None and np.ptp(weights) else None)
    return for_inference(sample) if sample.design.n_units >= 2 else None


def _with_labels(sample: Sample) -> dict[str, Interval]:
    found = measure_all(_OVERALL, Forecasts(sample), ALPHA)
    for j, name in enumerate(sample.classes):
        found[f"observed_share[{name}]"] = proportion_interval(sample.labels == j, None, sample.design, ALPHA)
    if len(sample.classes) == 2 and sample.class_counts.all():
        found |= measure_all(_RISK, one_class(sample, 1), ALPHA)
    return found
