"""A log's periods, and what happened in each. These figures describe; they raise no alarm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from geostat._types import BoolArray, Data, FloatArray, Label
from geostat.exceptions import InputError
from geostat.inference.interval import UNDEFINED, Interval, clipped, without_limits
from geostat.inference.means import mean_interval
from geostat.inference.proportions import proportion_interval
from geostat.inputs.columns import Schema
from geostat.inputs.event import default_event
from geostat.inputs.options import check_choice, check_count
from geostat.inputs.precision import reaches
from geostat.inputs.sample import Sample, for_inference
from geostat.metrics.binary import one_class
from geostat.metrics.decisions import Cut
from geostat.metrics.forecasts import Forecasts
from geostat.metrics.measures import (
    AT_THRESHOLD,
    OF_RULE,
    ONE_CLASS,
    OVERALL,
    describe_methods,
    measure_all,
    measure_frame,
    select,
    show,
)
from geostat.monitoring.cases import Cases
from geostat.tables import Table, count

Period: TypeAlias = Literal["day", "week", "month", "quarter", "year"] | int
_FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_MOST_PERIODS = 5000
ALPHA = 0.05
_OF_RULE = select(OF_RULE, "deferral_rate", "automated_error")
_OVERALL = select(OVERALL, "accuracy", "log_loss", "brier_score", "l2_error")
_RISK = select(ONE_CLASS, "auroc", "observed_expected", "slope")
_AT_THRESHOLD = select(AT_THRESHOLD, "sensitivity", "specificity", "ppv", "npv")
_TITLES = {key: each.title for key, each in (_OF_RULE | _OVERALL | _RISK | _AT_THRESHOLD).items()}
_COUNTS = {"cases": "cases", "labels_due": "labels due", "labels_missing": "not come", "labels_lost": "lost"}
_EXPECTED = "expected if still calibrated"
_MOST_PERIODS_SHOWN, _MOST_CLASSES_SHOWN = 24, 4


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
            "period, or correct any time that is wrong."
        )


def period_table(
    log: Cases,
    due: BoolArray,
    periods: Mapping[str, slice],
    schema: Schema,
    decisions: tuple[int, ...] | None,
    event: int | None = None,
    threshold: float | None = None,
    lost: BoolArray | None = None,
) -> pd.DataFrame:
    """``decisions`` gives, for each class, the rule's right decision. It is None with no rule."""
    if event is None and len(schema.classes) == 2:
        event = default_event(schema.classes)
    figures = _Figures(schema, decisions, event, threshold)
    counts = {"cases": np.full(len(log), True), "labels_due": due, "labels_missing": due & ~log.is_labelled}
    if lost is not None:
        counts["labels_lost"], due = lost, due & ~lost
    lines: dict[tuple[str, str], Interval] = {}
    for name, rows in periods.items():
        lines |= {(name, key): without_limits(counted[rows].sum()) for key, counted in counts.items()}
        found = figures.measure(log[rows], due[rows]) if len(due[rows]) else {}
        lines |= {(name, key): found.get(key, UNDEFINED) for key in figures.keys}
    return measure_frame(lines, ["period", "measure"])


@dataclass(frozen=True)
class _Figures:
    """Those of one period."""

    schema: Schema
    decisions: tuple[int, ...] | None
    event: int | None
    threshold: float | None

    @property
    def keys(self) -> list[str]:
        keys = [] if self.decisions is None else [*_OF_RULE]
        keys += [f"{kind}_share[{name}]" for kind in ("expected", "observed") for name in self.schema.classes]
        keys += _OVERALL
        if self.event is not None:
            keys += _RISK
        if self.threshold is not None:
            keys += _AT_THRESHOLD
        expected = ("automated_error", "accuracy", "log_loss", "brier_score", "auroc", *_AT_THRESHOLD)
        return keys + [f"expected_{key}" for key in expected if key in keys]

    def measure(self, cases: Cases, due: BoolArray) -> dict[str, Interval]:
        with np.errstate(invalid="ignore"):
            found = {
                f"expected_{key}": Interval(value, np.nan, np.nan, _EXPECTED)
                for key, value in self._expected(cases).items()
            }
        design = cases.as_sample(self.schema).design
        if design.n_units >= 2:
            found["deferral_rate"] = proportion_interval(cases.deferred, None, design, ALPHA)
            for name, column in zip(self.schema.classes, cases.probs.T, strict=True):
                found[f"expected_share[{name}]"] = clipped(mean_interval(column, design, ALPHA), 0.0, 1.0)
        # The labels that have come so far are no random sample of those that are due.
        missing, automated = due & ~cases.is_labelled, due & ~cases.deferred
        if (
            self.decisions is not None
            and not (missing & automated).any()
            and (audit := _usable(cases[automated], self.schema))
        ):
            wrong = cases.choices[automated] != np.take(self.decisions, audit.labels)
            found["automated_error"] = proportion_interval(
                wrong, None, audit.design, ALPHA, assume_unseen_clusters=True
            )
        weights = _inverse_chances(cases.deferred, due)
        if (
            not missing.any()
            and weights is not None
            and (sample := _usable(cases[due], self.schema, weights))
        ):
            found |= self._with_labels(sample)
        return found

    def _with_labels(self, sample: Sample) -> dict[str, Interval]:
        found = measure_all(_OVERALL, Forecasts(sample), ALPHA)
        for j, name in enumerate(sample.classes):
            found[f"observed_share[{name}]"] = proportion_interval(
                sample.labels == j, None, sample.design, ALPHA
            )
        if self.event is not None and 0 < np.count_nonzero(sample.labels == self.event) < len(sample.labels):
            one = one_class(sample, self.event)
            found |= measure_all(_RISK, one, ALPHA)
            if self.threshold is not None:
                found |= measure_all(_AT_THRESHOLD, Cut.at(one, self.threshold), ALPHA)
        return found

    def _expected(self, cases: Cases) -> dict[str, float]:
        """The figures of cases whose labels are drawn from their own probabilities."""
        probs = cases.probs
        found = {
            "accuracy": probs.max(axis=1).mean(),
            "log_loss": special.entr(probs).sum() / len(probs),
            "brier_score": 1 - np.square(probs).sum() / len(probs),
        }
        if self.decisions is not None:
            automated = ~cases.deferred
            is_wrong = cases.choices[automated, None] != np.array(self.decisions)
            found["automated_error"] = probs[automated][is_wrong].sum() / automated.sum()
        if self.event is None:
            return found
        risks, counts = np.unique(probs[:, self.event], return_counts=True)
        events, others = counts * risks, counts * (1 - risks)
        found["auroc"] = events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum())
        if self.threshold is not None:
            is_positive = reaches(risks, self.threshold)
            found["sensitivity"] = events[is_positive].sum() / events.sum()
            found["specificity"] = others[~is_positive].sum() / others.sum()
            found["ppv"] = events[is_positive].sum() / counts[is_positive].sum()
            found["npv"] = others[~is_positive].sum() / counts[~is_positive].sum()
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


def period_tables(reference: pd.DataFrame, periods: pd.DataFrame, event: Label | None) -> list[Table]:
    """The latest periods below the reference, a few measures to a table. One that none has is left out."""
    names, keys = (list(periods.index.unique(level)) for level in ("period", "measure"))
    shown = ["reference", *names[-_MOST_PERIODS_SHOWN:]]
    periods = pd.concat([reference, periods]).loc[shown]
    lines = {key: Interval(*line) for key, *line in periods.itertuples()}
    estimates = periods["estimate"].unstack()

    def table(title: str, columns: Mapping[str, str], note: str = "") -> Table:
        columns = {key: text for key, text in columns.items() if key in keys and estimates[key].notna().any()}
        rows = [[name, *(_cell(lines.get((name, key), UNDEFINED), key) for key in columns)] for name in shown]
        return Table(title, ["period", *columns.values()], rows, note)

    def titled(*wanted: str) -> dict[str, str]:
        return {key: _TITLES[key] for key in wanted}

    notes = [
        "Brackets hold 95% intervals, each on its own: over many periods, one in 20 misses by chance. A "
        "figure that needs labels is n/a until all those due in its period have come, or are lost."
    ]
    if len(shown) <= len(names):
        notes.insert(0, f"The last {len(shown) - 1} of {len(names):,} periods.")
    shares = [key for key in keys if key.startswith("expected_share")]
    if len(shares) > _MOST_CLASSES_SHOWN:
        moved = (estimates[shares] - estimates.loc["reference", shares]).abs().max().fillna(0)
        shares = list(moved.nlargest(_MOST_CLASSES_SHOWN).index)
        notes.append("The classes shown are those whose mean probability moved most from the reference.")
    elif len(shares) == 2:
        shares = shares[1:] if event is None else [f"expected_share[{event}]"]
    tables = [table("Cases", _COUNTS, " ".join(notes)), table("Decisions", titled(*_OF_RULE))]
    for key in shares:
        pair = {key: "mean probability", key.replace("expected", "observed", 1): "share of the labels"}
        tables.append(table(f"Class {key.removeprefix('expected_share[')[:-1]}", pair))
    of_event = "" if event is None else f" of {event!r}"
    tables.append(table(f"Risks{of_event}", titled(*_RISK)))
    tables.append(table(f"At the threshold for the risk{of_event}", {key: key for key in _AT_THRESHOLD}))
    methods = describe_methods(
        (_TITLES[key], line.method) for (_, key), line in lines.items() if key in _TITLES
    )
    kind = "the event's risk" if len(shares) == 1 else "the top label"
    scores = titled("accuracy", "log_loss") | {"l2_error": f"Calibration error (l2) of {kind}"}
    tables.append(table("Scores", scores, methods))
    if estimates["accuracy"].isna().any():
        expected = {
            "expected_automated_error": "automated error",
            "expected_accuracy": "accuracy",
            "expected_log_loss": "log loss",
            "expected_auroc": "AUROC",
        }
        note = (
            "These need no labels, because they assume that the probabilities are still calibrated. They "
            "cannot show that they are, so they raise no alarm and clear none."
        )
        tables.append(table("What the probabilities themselves expect", expected, note))
    return [each for each in tables if len(each.header) > 1]


def _cell(interval: Interval, key: str) -> str:
    if np.isnan(interval.estimate):
        return "n/a"
    return count(interval.estimate) if key in _COUNTS else show(interval)
