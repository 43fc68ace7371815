"""What a rule does on labelled rows: one computation, and the two records that users are handed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import BoolArray, FloatArray, IntArray, Label
from geostat.inference.interval import UNDEFINED, Interval
from geostat.inference.proportions import proportion_interval
from geostat.inputs.sample import Sample, for_inference
from geostat.metrics.binary import OneClass, one_class
from geostat.metrics.decisions import Cut, Decisions
from geostat.metrics.measures import (
    AT_THRESHOLD,
    OF_RULE,
    describe_methods,
    describe_rows,
    interval_frame,
    measure_all,
    measure_frame,
    numeric_frame,
    show,
)
from geostat.rules.base import DecisionRule
from geostat.rules.curve import curve_of
from geostat.rules.guarantee import Guarantee
from geostat.tables import Summarised, Summary, Table, count

_MOST_CLASSES_SHOWN = 8
_OF_EVERY_CLASS = (
    "This zone decides only some classes. But the error with no deferral, and the lines below it, take each "
    "case as its most probable class, whichever that is. So they do not say how many answers would be wrong "
    "if all were kept."
)
_TITLES = {key: each.title for key, each in OF_RULE.items()}
_TITLES |= {key: each.title for key, each in AT_THRESHOLD.items()}
_TITLES |= {"ruled_out": "Share ruled out", "ruled_in": "Share ruled in"}


@dataclass(frozen=True)
class Decided(Decisions):
    """Calibrated rows with a rule's choices. With an ``event``, each choice rules it out or in, or defers."""

    rule: DecisionRule[Any] = field(kw_only=True)
    event: int | None = None

    @property
    def decisions(self) -> Sequence[Label]:
        return self.rule.decisions

    @property
    def wrong(self) -> BoolArray:
        return np.asarray(self.choices != np.array(self.rule._right_decisions)[self.sample.labels])

    @cached_property
    def scores(self) -> FloatArray:
        return self.rule._reliability(self.sample.probs)

    @property
    def is_event(self) -> BoolArray:
        return np.asarray(self.sample.labels == self.event)

    @property
    def ruled_in(self) -> BoolArray:
        assert self.event is not None
        return np.asarray(self.choices == self.rule._right_decisions[self.event])

    @property
    def ruled_out(self) -> BoolArray:
        return ~self.ruled_in & ~self.deferred

    @cached_property
    def _one(self) -> OneClass:
        assert self.event is not None
        return one_class(self.sample, self.event)

    def share(self, rows: BoolArray, alpha: float) -> Interval:
        design = self.sample.design.at_entry
        weights = design.case_weights[rows], design.case_weights[~rows]
        return proportion_interval(rows, None, design, alpha, weights)

    def event_measures(self, alpha: float) -> dict[str, Interval]:
        """Those of ruling out and of ruling in. A deferred case is neither."""
        out, into = (Cut(self._one, rows, is_certified=True) for rows in (~self.ruled_out, self.ruled_in))
        cuts = {"sensitivity": out, "npv": out, "specificity": into, "ppv": into}
        return {key: AT_THRESHOLD[key].compute(cut, alpha) for key, cut in cuts.items()}

    def main_measures(self, alpha: float) -> dict[str, Interval]:
        """The figures that any rule has, those of the event, and any other that the rule has a target for."""
        keys = ("deferral_rate", "automated_error", "error_capture")
        found = {key: OF_RULE[key].compute(self, alpha) for key in keys}
        if self.event is not None:
            found |= self.event_measures(alpha)
        for target in self.rule._targets:
            if target.key not in found:
                found[target.key] = self.guaranteed_rate(
                    replace(target, decided_as=None, true_class=None, level=None), alpha
                )
        return found

    def guaranteed_rate(self, guarantee: Guarantee, alpha: float) -> Interval:
        if guarantee.level is not None:
            part = self.of_level(guarantee)
            return UNDEFINED if part is None else part.guaranteed_rate(replace(guarantee, level=None), alpha)
        if guarantee.key == "automated_error":
            name = guarantee.decided_as
            return self.automated_error(alpha, None if name is None else self.decisions.index(name))
        if guarantee.key in AT_THRESHOLD:
            return self.event_measures(alpha)[guarantee.key]
        among, wrong = guarantee.errors(self)
        counted = wrong if guarantee.rate.is_error else ~wrong
        return proportion_interval(counted, among, self.sample.design, alpha, assume_unseen_clusters=True)

    def of_level(self, guarantee: Guarantee) -> "Decided | None":
        """The rows of its level, if there are enough for an interval."""
        rows = guarantee.rows_of_level(self)
        if not rows.any() or (part := self.sample.subpopulation(rows)).design.n_units < 2:
            return None
        return replace(self, sample=for_inference(part), choices=self.choices[rows])

    def _parts(self, alpha: float) -> dict[tuple[str, str], Interval]:
        """The rates that are guaranteed for one class or one level, and each level's share deferred."""
        found = {}
        for target in self.rule._targets:
            if target.true_class is not None:
                found[target.part, target.key] = self.guaranteed_rate(target, alpha)
            elif target.level is not None and (part := self.of_level(target)) is not None:
                found[" = ".join(target.level), "deferral_rate"] = part.deferral_rate(alpha)
                found[target.part, target.key] = part.guaranteed_rate(replace(target, level=None), alpha)
        return found

    @property
    def titles(self) -> dict[str, str]:
        """Of the measures, by key."""
        return {target.key: target.rate.title for target in self.rule._targets} | _TITLES

    @property
    def confusion(self) -> pd.DataFrame:
        return confusion_table(self.sample, self.choices, self.decisions)

    def evaluation(
        self, name: str, measures: Mapping[str, Interval], alpha: float, **titles: str
    ) -> "RuleEvaluation":
        heading = f"{name} on {describe_rows(self.sample.design)}"
        return RuleEvaluation(
            measures, self.confusion, alpha, self.titles | titles, heading, self._parts(alpha)
        )

    def zone_evaluation(self, sensitivity: float, alpha: float, *, is_restricted: bool) -> "ZoneEvaluation":
        return ZoneEvaluation(
            **measure_all(OF_RULE, self, alpha),
            confusion=self.confusion,
            per_class=self._per_class(alpha),
            curve=curve_of(self.sample, self.scores, sensitivity),
            alpha=alpha,
            nobs=self.sample.nobs,
            n_groups=self.sample.n_groups,
            _rows=describe_rows(self.sample.design),
            _notes=[_OF_EVERY_CLASS] if is_restricted else [],
        )

    def _per_class(self, alpha: float) -> pd.DataFrame:
        sample, deferred, rows = self.sample, self.deferred, {}
        for j, name in enumerate(sample.classes):
            true, right, weights = sample.labels == j, self.choices == j, sample.design.weights_if(j)
            everyone = np.full(len(true), True)
            # For each rate: the decisions that count, and those that it is among.
            rates = {
                "deferral_rate": (deferred, everyone),
                "recall_automated": (right, ~deferred),
                "recall_deferred_wrong": (right, everyone),
                "recall_deferred_right": (right | deferred, everyone),
            }
            rows[name] = {
                key: proportion_interval(
                    hit, true & among, sample.design, alpha, (weights[hit], weights[among & ~hit])
                )
                for key, (hit, among) in rates.items()
            }
            rows[name]["automated_error"] = self.automated_error(alpha, j)
        table = interval_frame(rows).rename_axis("class")
        table.insert(0, "count", sample.class_counts)
        return table


@dataclass(frozen=True, repr=False, eq=False)
class RuleEvaluation(Summarised):
    """What ``evaluate`` returns for any rule but a plain zone. Each measure is also an attribute.

    Attributes
    ----------
    measures
        For triage: ``sensitivity`` and ``npv`` of ruling out, ``specificity`` and ``ppv`` of ruling in, and
        the shares ``ruled_out``, ``ruled_in`` and ``deferral_rate``. For costs: ``expected_cost``, the
        ``baseline_cost`` of the best rule that ignores the classifier, their ``cost_difference``, and
        ``deferral_rate``. For the others: ``deferral_rate``, ``automated_error`` and ``error_capture``, and
        the rates that are guaranteed. Prediction sets add their mean ``size``.
    confusion
        True classes down, and decisions across, with a last column ``deferred``.
    alpha
        Intervals have the level ``1 - alpha``.

    Examples
    --------
    >>> import geostat as gs
    >>> found = gs.decisions.cost_rule([[0, 1], [9, 0]]).evaluate([0, 0, 0, 1], [0.05, 0.05, 0.3, 0.6])
    >>> float(found.to_frame().loc["expected_cost", "estimate"]), found.summary().title
    (0.25, 'Cost rule on 4 rows')
    """

    measures: Mapping[str, Interval]
    confusion: pd.DataFrame
    alpha: float
    _titles: Mapping[str, str]
    _heading: str
    _parts: Mapping[tuple[str, str], Interval] | None = None

    @property
    def parts(self) -> pd.DataFrame | None:
        """If there is a guarantee for each level or class, its rate there, by ``part`` and ``measure``."""
        return measure_frame(self._parts, ["part", "measure"]) if self._parts else None

    def __getattr__(self, name: str) -> Interval:
        if name in vars(self).get("measures", ()):
            return self.measures[name]
        raise AttributeError(f"This evaluation has no measure {name!r}.")

    def to_frame(self) -> pd.DataFrame:
        """The measures as one table.

        Returns
        -------
        DataFrame
            A line for each, with ``estimate``, ``low``, ``high`` and ``method``.
        """
        return measure_frame(self.measures, ["measure"])

    def summary(self) -> Summary:
        """The evaluation on one page.

        Returns
        -------
        Summary
            The measures with their methods, and the decisions against the true classes.
        """
        tables = [_measures_table(self.measures, self._titles, self.alpha, digits=4)]
        if self._parts:
            rows = [[part, self._titles[key], show(found, 4)] for (part, key), found in self._parts.items()]
            note = "These intervals are not adjusted for their number."
            tables.append(Table("Each part", ["cases", *tables[0].header], rows, note, text_columns=2))
        return Summary(self._heading, [*tables, *confusion_summary(self.confusion)])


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
    _notes: Sequence[str] = ()

    def to_frame(self) -> pd.DataFrame:
        """A line for each overall figure.

        Returns
        -------
        DataFrame
            With ``estimate``, ``low`` and ``high``. The methods are in ``attrs["method"]``.
        """
        return numeric_frame(self._measures)

    def summary(self) -> Summary:
        """The figures on one page.

        Returns
        -------
        Summary
            With each interval's method.
        """
        table = _measures_table(self._measures, _TITLES, self.alpha, digits=3)
        return Summary(
            f"Neutral zone on {self._rows}", [table, *confusion_summary(self.confusion)], list(self._notes)
        )

    @property
    def _measures(self) -> dict[str, Interval]:
        return {key: getattr(self, key) for key in OF_RULE}


def _measures_table(
    measures: Mapping[str, Interval], titles: Mapping[str, str], alpha: float, digits: int
) -> Table:
    rows = [[titles[key], show(interval, digits)] for key, interval in measures.items()]
    methods = describe_methods((titles[key].split(" (")[0], each.method) for key, each in measures.items())
    return Table("", ["", f"estimate [{100 * (1 - alpha):g}% interval]"], rows, methods)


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
    if len(confusion) > _MOST_CLASSES_SHOWN:
        return []
    lines = [[str(name), *map(count, line)] for name, *line in confusion.itertuples()]
    return [Table("Decisions", ["true class", *map(str, confusion.columns)], lines)]
