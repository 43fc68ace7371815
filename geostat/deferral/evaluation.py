"""What a deferral rule does on labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from geostat._types import BoolArray, FloatArray, IntArray, Label
from geostat.deferral.base import DEFERRED
from geostat.deferral.curve import curve_of
from geostat.inference.interval import Interval, mover_ratio
from geostat.inference.proportions import proportion_interval
from geostat.inputs.sample import Sample
from geostat.metrics.binning import outcome_weights
from geostat.metrics.measures import (
    Measure,
    by_key,
    describe_methods,
    describe_rows,
    interval_frame,
    measure_all,
    numeric_frame,
    show,
)
from geostat.metrics.ranking import auroc_interval
from geostat.simplex import reliability_score
from geostat.tables import Summarised, Summary, Table, count

_MOST_CLASSES_SHOWN = 8


@dataclass(frozen=True)
class Decisions:
    """Calibrated rows, and the column that a rule chose for each."""

    sample: Sample
    choices: IntArray
    sensitivity: float = 1.0

    @property
    def deferred(self) -> BoolArray:
        return np.asarray(self.choices == DEFERRED)

    @cached_property
    def scores(self) -> FloatArray:
        return reliability_score(self.sample.probs, sensitivity=self.sensitivity)

    def automated_error(self, alpha: float, column: int | None = None) -> Interval:
        """Among all automated cases, or those decided as one class. It is what a certificate is about."""
        design, wrong = self.sample.design, self.choices != self.sample.labels
        among = ~self.deferred if column is None else self.choices == column
        weights = None if column is None else outcome_weights(self.sample, column)[::-1]
        return proportion_interval(wrong, among, design, alpha, weights, assume_unseen_clusters=True)

    def deferral_rate(self, alpha: float) -> Interval:
        return proportion_interval(self.deferred, None, self.sample.design, alpha)

    def overall_error(self, alpha: float) -> Interval:
        weights = outcome_weights(self.sample, None)[::-1]
        return proportion_interval(~self.sample.correct, None, self.sample.design, alpha, weights)

    def error_capture(self, alpha: float) -> Interval:
        return proportion_interval(self.deferred, ~self.sample.correct, self.sample.design, alpha)

    def lift(self, alpha: float) -> Interval:
        return mover_ratio(self.error_capture(alpha), self.deferral_rate(alpha))

    def auroc(self, alpha: float) -> Interval:
        return auroc_interval(-self.scores, ~self.sample.correct, self.sample.design, alpha)


ZONE: dict[str, Measure[Decisions]] = by_key(
    Measure("deferral_rate", "Share deferred", "low", Decisions.deferral_rate),
    Measure("automated_error", "Error among automated cases", "low", Decisions.automated_error),
    Measure("overall_error", "Error with no deferral", "low", Decisions.overall_error),
    Measure("error_capture", "Share of errors deferred", "high", Decisions.error_capture),
    Measure("lift", "Lift over deferring at random", "high", Decisions.lift),
    Measure("auroc", "Error-detection AUROC", "high", Decisions.auroc),
)


@dataclass(frozen=True, repr=False, eq=False)
class ZoneEvaluation(Summarised):
    """A zone's performance. The rates are ``Interval``s: exact for independent rows, and widened for groups.

    Attributes
    ----------
    deferral_rate, automated_error, overall_error
        The share deferred, the error among the rest, and the error if none were deferred.
    error_capture, lift
        The share of errors that is deferred, and that over the deferral rate.
    auroc
        How well a low R picks out errors. It is the same for the confidence, and for every sensitivity.
    confusion
        True classes down, and automated decisions across, with a last column ``deferred``. With
        sampling weights, these are the counts that a random sample of the same size would have.
    per_class
        For each true class, its ``deferral_rate`` and its recall: among automated cases
        (``recall_automated``), and with the deferred counted as wrong or as right (``recall_deferred_wrong``,
        ``recall_deferred_right``). ``automated_error`` is among the cases decided as that class.
    curve
        The risk-coverage curve, as ``risk_coverage_curve`` gives it.
    alpha, nobs, n_groups
        One less the intervals' level, the number of cases, and that of any groups.

    Examples
    --------
    >>> import geostat as gs
    >>> zone = gs.deferral.fit_neutral_zone([1] * 100, [0.9] * 100)
    >>> found = zone.evaluate([1, 1, 1, 0], [0.9] * 4)
    >>> found.summary().title, float(found.to_frame().loc["automated_error", "estimate"])
    ('Neutral zone on 4 rows', 0.25)
    """

    deferral_rate: Interval
    automated_error: Interval
    overall_error: Interval
    error_capture: Interval
    lift: Interval
    auroc: Interval
    confusion: pd.DataFrame
    per_class: pd.DataFrame
    curve: pd.DataFrame
    alpha: float
    nobs: float
    n_groups: int | None
    _rows: str = ""

    def to_frame(self) -> pd.DataFrame:
        """A line for each overall figure.

        Returns
        -------
        DataFrame
            With ``estimate``, ``low`` and ``high``. The methods are in ``attrs["method"]``.
        """
        return numeric_frame({key: getattr(self, key) for key in ZONE})

    def summary(self) -> Summary:
        """The figures on one page.

        Returns
        -------
        Summary
            With each interval's method.
        """
        rows = [[each.title, show(getattr(self, key))] for key, each in ZONE.items()]
        methods = describe_methods((each.title, getattr(self, key).method) for key, each in ZONE.items())
        tables = [Table("", ["", f"estimate [{100 * (1 - self.alpha):g}% interval]"], rows, methods)]
        tables += confusion_summary(self.confusion)
        return Summary(f"Neutral zone on {self._rows}", tables)


def evaluate_decisions(decisions: Decisions, alpha: float) -> ZoneEvaluation:
    sample = decisions.sample
    return ZoneEvaluation(
        **measure_all(ZONE, decisions, alpha),
        confusion=confusion_table(sample, decisions.choices),
        per_class=_per_class(decisions, alpha),
        curve=curve_of(sample, decisions.scores, decisions.sensitivity),
        alpha=alpha,
        nobs=sample.nobs,
        n_groups=sample.n_groups,
        _rows=describe_rows(sample.design),
    )


def confusion_table(
    sample: Sample, choices: IntArray, decisions: Sequence[Label] | None = None
) -> pd.DataFrame:
    names, last = decisions or sample.classes, "deferred"
    while last in names:
        last = f"({last})"
    shape = len(sample.classes), len(names) + 1
    counts = np.bincount(sample.labels * shape[1] + choices % shape[1], sample.weights, shape[0] * shape[1])
    return pd.DataFrame(
        (counts if sample.design.is_weighted else counts.astype(np.int64)).reshape(shape),
        index=pd.Index(sample.classes, name="true"),
        columns=pd.Index([*names, last], name="decision"),
    )


def confusion_summary(confusion: pd.DataFrame) -> list[Table]:
    """The table, if there is room for it."""
    lines = [[str(name), *map(count, line)] for name, *line in confusion.itertuples()]
    table = Table("Decisions", ["true class", *map(str, confusion.columns)], lines)
    return [table] * (len(confusion) <= _MOST_CLASSES_SHOWN)


def _per_class(decisions: Decisions, alpha: float) -> pd.DataFrame:
    sample, deferred, rows = decisions.sample, decisions.deferred, {}
    for j, name in enumerate(sample.classes):
        true, right, weights = sample.labels == j, decisions.choices == j, sample.design.weights_if(j)
        rates = {
            "deferral_rate": (deferred, true),
            "recall_automated": (right, true & ~deferred),
            "recall_deferred_wrong": (right, true),
            "recall_deferred_right": (right | deferred, true),
        }
        rows[name] = {
            key: proportion_interval(*pair, sample.design, alpha, (weights, weights))
            for key, pair in rates.items()
        }
        rows[name]["automated_error"] = decisions.automated_error(alpha, j)
    table = interval_frame(rows).rename_axis("class")
    table.insert(0, "count", sample.class_counts)
    return table
