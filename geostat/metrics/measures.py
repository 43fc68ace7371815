"""The list of measures, and tables of their intervals.

Evaluations, comparisons, guarantees, a plan's limits, the monitor and the coverage study all read this list.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any, Generic, Literal, TypeVar

import numpy as np
import pandas as pd

from geostat._types import Label
from geostat.inference.design import SamplingDesign
from geostat.inference.interval import Interval
from geostat.metrics import binary
from geostat.metrics.binary import OneClass
from geostat.metrics.decisions import Cut, Decisions
from geostat.metrics.forecasts import Forecasts
from geostat.tables import count, number

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Measure(Generic[Subject]):
    """One figure about a subject, such as a set of forecasts or one class's risks."""

    key: str
    title: str
    best: Literal["low", "high"] | float  # The direction that is better, or the ideal value.
    compute: Callable[[Subject, float], Interval]  # From the subject and alpha.
    # The second subject's value less the first's, on the same rows.
    compare: Callable[[Subject, Subject, float], Interval] | None = None
    # The names by which a plan bounds it. One that ends in _increase bounds the change that the map makes,
    # and one that ends in _second bounds how much worse it is than a second model's.
    limits: tuple[str, ...] = ()
    limit_title: str = ""  # Where the title would be unclear in a list of limits.
    is_share: bool = True  # Whether it lies between 0 and 1.


def by_key(*measures: Measure[Subject]) -> dict[str, Measure[Subject]]:
    return {measure.key: measure for measure in measures}


def select(measures: Mapping[str, Measure[Subject]], *keys: str) -> dict[str, Measure[Subject]]:
    return {key: measures[key] for key in keys}


# fmt: off
OVERALL: dict[str, Measure[Forecasts]] = by_key(
    Measure("accuracy", "Accuracy", "high", Forecasts.accuracy, Forecasts.accuracy_change,
            limits=("min_accuracy", "max_accuracy_below_second")),
    Measure("log_loss", "Log loss", "low", Forecasts.log_loss, Forecasts.log_loss_change,
            limits=("max_log_loss", "max_log_loss_increase", "max_log_loss_above_second"), is_share=False),
    Measure("brier_score", "Brier score", "low", Forecasts.brier_score, Forecasts.brier_change,
            limits=("max_brier_score",), limit_title="Brier score, summed over classes", is_share=False),
    Measure("ece", "ECE", "low", Forecasts.ece, Forecasts.ece_change,
            limits=("max_ece",), limit_title="Calibration error (ECE)"),
    Measure("ece_if_calibrated", "ECE if calibrated", "low", Forecasts.noise, Forecasts.noise_change),
    Measure("l2_error", "Debiased l2 error", "low", Forecasts.l2_error, Forecasts.l2_change,
            limits=("max_calibration_error",), limit_title="Calibration error (l2)"),
)
ONE_CLASS: dict[str, Measure[OneClass]] = by_key(
    Measure("precision", "Precision", "high", binary.precision),
    Measure("recall", "Recall", "high", binary.recall, limits=("min_class_recall",)),
    Measure("f1", "F1", "high", binary.f1),
    Measure("auroc", "AUROC", "high", binary.auroc, binary.auroc_change,
            limits=("min_auroc", "max_auroc_below_second")),
    Measure("average_precision", "Average precision", "high", binary.average_precision),
    Measure("intercept", "Calibration intercept", 0.0, partial(binary.coefficient, "intercept"),
            is_share=False),
    Measure("slope", "Calibration slope", 1.0, partial(binary.coefficient, "slope"),
            limits=("min_calibration_slope", "max_calibration_slope"), is_share=False),
    Measure("observed_expected", "Observed / expected (O:E)", 1.0, binary.observed_expected,
            limits=("min_observed_expected", "max_observed_expected"), is_share=False),
    Measure("log_loss", "Log loss (one class)", "low", binary.log_loss, binary.log_loss_change,
            is_share=False),
    Measure("brier_score", "Brier score (one class)", "low", binary.brier_score, binary.brier_change),
    Measure("scaled_brier", "Scaled Brier score", "high", binary.scaled_brier, is_share=False),
    Measure("ici", "Mean calibration error (ICI)", "low", partial(binary.curve_distance, None),
            binary.ici_change),
    Measure("e50", "Median calibration error (E50)", "low", partial(binary.curve_distance, 0.5)),
    Measure("e90", "90th percentile of it (E90)", "low", partial(binary.curve_distance, 0.9)),
    Measure("l2_error", "Debiased l2 error", "low", binary.l2_error),
    Measure("ece", "ECE", "low", binary.ece),
)
AT_THRESHOLD: dict[str, Measure[Cut]] = by_key(
    Measure("sensitivity", "Sensitivity", "high", Cut.sensitivity, limits=("min_sensitivity",)),
    Measure("specificity", "Specificity", "high", Cut.specificity, limits=("min_specificity",)),
    Measure("ppv", "Positive predictive value (PPV)", "high", Cut.ppv, limits=("min_ppv",)),
    Measure("npv", "Negative predictive value (NPV)", "high", Cut.npv, limits=("min_npv",)),
    Measure("net_benefit", "Net benefit", "high", Cut.net_benefit, Cut.net_benefit_change,
            limits=("min_net_benefit",), is_share=False),
    Measure("standardized_net_benefit", "Standardized net benefit", "high", Cut.standardized_net_benefit,
            is_share=False),
)
OF_RULE: dict[str, Measure[Decisions]] = by_key(
    Measure("deferral_rate", "Share deferred", "low", Decisions.deferral_rate, limits=("max_deferral_rate",)),
    Measure("automated_error", "Error among automated cases", "low", Decisions.automated_error,
            limits=("max_automated_error",)),
    Measure("overall_error", "Error with no deferral", "low", Decisions.overall_error),
    Measure("error_capture", "Share of errors deferred", "high", Decisions.error_capture,
            limits=("min_error_capture",)),
    Measure("lift", "Lift over deferring at random", "high", Decisions.lift, is_share=False),
    Measure("auroc", "Error-detection AUROC", "high", Decisions.auroc),
)
# fmt: on

# By what they are taken on.
MEASURES: dict[str, Mapping[str, Measure[Any]]] = {
    "rule": OF_RULE,
    "threshold": AT_THRESHOLD,
    "overall": OVERALL,
    "class": ONE_CLASS,
}

# The lines of the tables about one class.
DISCRIMINATION = select(ONE_CLASS, "precision", "recall", "f1", "auroc")
CALIBRATION = select(ONE_CLASS, "intercept", "slope", "observed_expected")
ERRORS = select(ONE_CLASS, "l2_error", "ece")
RISK = select(ONE_CLASS, "auroc", "average_precision", "observed_expected", "intercept", "slope")
RISK |= select(ONE_CLASS, "brier_score", "scaled_brier", "ici", "e50", "e90")


@dataclass(frozen=True)
class Limit:
    """What a plan may bound.

    ``scope`` is a key of ``MEASURES``; or ``"change"``, for an overall measure's change; or ``"error"``, for
    the worst of the overall calibration error and each class's; or ``"second"``, for how much worse the
    measure is than a second model's.
    """

    measure: Measure[Any]
    scope: str
    side: str  # "min" or "max".
    title: str

    @property
    def is_share(self) -> bool:
        return self.measure.is_share

    @property
    def is_by_class(self) -> bool:
        return ONE_CLASS.get(self.measure.key) is self.measure


def _limit(name: str, measure: Measure[Any], scope: str) -> Limit:
    title = measure.limit_title or measure.title
    if name.endswith("_increase"):
        scope, title = "change", f"Change in {measure.title.lower()}"
    elif name.endswith("_second"):
        scope, title = "second", f"{title} {name.split('_')[-2]} the second model's"
    elif measure.key in ERRORS:
        scope = "error"
    return Limit(measure, scope, name.partition("_")[0], title)


LIMITS = {
    name: _limit(name, measure, scope)
    for scope, measures in MEASURES.items()
    for measure in measures.values()
    for name in measure.limits
}


def measure_all(
    measures: Mapping[str, Measure[Subject]], subject: Subject, alpha: float
) -> dict[str, Interval]:
    return {key: measure.compute(subject, alpha) for key, measure in measures.items()}


def compare_all(
    measures: Mapping[str, Measure[Subject]], first: Subject, second: Subject, alpha: float
) -> dict[str, Interval]:
    return {key: each.compare(first, second, alpha) for key, each in measures.items() if each.compare}


def measure_frame(intervals: Mapping[Any, Interval], names: Iterable[str] = ()) -> pd.DataFrame:
    """A line for each interval, with ``estimate``, ``low``, ``high`` and ``method``."""
    lines = [(*astuple(interval), interval.method) for interval in intervals.values()]
    table = pd.DataFrame(
        lines, index=pd.Index(list(intervals)), columns=["estimate", "low", "high", "method"]
    )
    return table.rename_axis(names) if (names := list(names)) else table


def about_event(table: pd.DataFrame, event: Label) -> pd.DataFrame:
    """With the event in ``attrs["event"]``, and in the corner of the printed table."""
    table.attrs["event"] = event
    return table.rename_axis(columns=f"event: {event}")


def numeric_frame(intervals: Mapping[str, Interval]) -> pd.DataFrame:
    """``measure_frame`` with the methods in ``attrs["method"]``, for tables promised to hold only numbers."""
    table = measure_frame(intervals)
    table.attrs["method"] = table.pop("method").to_dict()
    return table


def interval_frame(rows: Mapping[Any, Mapping[str, Interval]]) -> pd.DataFrame:
    """The columns ``name``, ``name_low`` and ``name_high``, and the methods in ``attrs["method"][name]``."""
    columns, methods = {}, {}
    for name in next(iter(rows.values()), {}):
        intervals = {row: line[name] for row, line in rows.items()}
        columns[name] = [each.estimate for each in intervals.values()]
        columns[f"{name}_low"] = [each.low for each in intervals.values()]
        columns[f"{name}_high"] = [each.high for each in intervals.values()]
        methods[name] = {row: each.method for row, each in intervals.items()}
    table = pd.DataFrame(columns, index=list(rows))
    table.attrs["method"] = methods
    return table


def interval_in(line: Mapping[str, float], name: str) -> Interval:
    """One interval out of a line of ``interval_frame``."""
    return Interval(line[name], line[f"{name}_low"], line[f"{name}_high"])


def show(interval: Interval, digits: int = 3) -> str:
    estimate, low, high = (f"{v:z.{digits}f}" if abs(v) < 1e6 else number(v) for v in astuple(interval))
    return estimate if np.isnan(interval.low) else f"{estimate} [{low}, {high}]"


def describe_methods(intervals: Iterable[tuple[str, str]]) -> str:
    """From pairs of a title and a method, each method with what it was used for."""
    uses: dict[str, dict[str, None]] = {}
    for title, method in intervals:
        if method not in ("", "none"):
            uses.setdefault(method, {})[title] = None
    return "Methods: " + "; ".join(f"{method} ({', '.join(titles)})" for method, titles in uses.items()) + "."


def describe_rows(design: SamplingDesign, noun: str = "rows", groups: str = "groups") -> str:
    text = f"{count(design.nobs)} {noun}"
    if design.n_groups is not None:
        text += f" in {design.n_groups:,} {groups}"
    if design.censoring is not None:
        lost = design.row_counts[design.censoring.is_lost].sum()
        text += f", {count(lost)} censored before time {design.censoring.horizon:g}"
    if design.is_weighted:
        text += f", weighted (effective size {design.effective_size:,.0f})"
    return text
