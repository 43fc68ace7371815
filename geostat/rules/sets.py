"""Prediction sets: for each case, the classes that it may be of."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geostat import sql
from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, IntArray, Prevalence
from geostat.calibrators.base import as_forecast
from geostat.deployable import DEFERRED
from geostat.exceptions import InputError
from geostat.inference.design import sum_by
from geostat.inference.means import mean_interval
from geostat.inputs.columns import list_names
from geostat.inputs.options import check_fraction
from geostat.inputs.precision import least_reaching
from geostat.inputs.sample import Sample
from geostat.inputs.scores import Scores
from geostat.rules.base import FittedRule
from geostat.rules.guarantee import Guarantee, Rate, describe_need, evidence_table, rate
from geostat.rules.search import Search, first_only, last_of, passed_in_all, read_for_rule
from geostat.rules.tally import Need, Tally
from geostat.tables import Summary, Table, count, number

if TYPE_CHECKING:
    from geostat.rules.evaluation import Decided, RuleEvaluation


@dataclass(frozen=True, kw_only=True, repr=False)
class PredictionSets(FittedRule["RuleEvaluation"]):
    """Keeps each class whose probability reaches a threshold. Made by ``fit_prediction_sets``.

    As a rule, it decides a case whose set holds one class, and defers every other.

    Attributes
    ----------
    thresholds
        One for all classes, or one for each. With None, nothing was certified, and the class is in every set.
    coverage, delta
        As given to the fit.
    cases, missed
        For each threshold, the rows that chose it, and those whose true class it leaves out.
    needed
        For each threshold that is None, roughly the cases that would do, or with groups, the groups.

    Examples
    --------
    >>> sets = fit_prediction_sets([1] * 99 + [0], [0.8] * 99 + [0.7], coverage=0.9)
    >>> sets.members([0.9, 0.5, 0.1]).tolist(), sets.summary().title
    ([[False, True], [False, False], [True, False]], 'Prediction sets, certified')
    """

    _kind = "sets"

    thresholds: Sequence[float | None]
    coverage: float
    delta: float | None
    cases: Sequence[float]
    missed: Sequence[float]
    needed: Sequence[int | None]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction("coverage", self.coverage)
        for name in ("thresholds", "cases", "missed", "needed"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if len(self.thresholds) not in (1, len(self.classes)):
            raise InputError("Prediction sets need one threshold, or one for each class.")

    @property
    def certified(self) -> bool:
        """Whether some class can be left out of a set under a guarantee at ``delta``."""
        return bool(self._guarantees)

    def members(self, probs: Data, *, covariates: Data = None) -> BoolArray | pd.DataFrame:
        """Whether each class is in each case's set.

        Parameters
        ----------
        probs
            The classifier's outputs, as at the fit. Named columns are matched by name.
        covariates
            A frame with the other columns that the map reads, if any.

        Returns
        -------
        ndarray or DataFrame
            Booleans, with a column for each class. A set can be empty, if every class is improbable.
        """
        calibrated = self._read(probs, covariates)
        members = self._members(calibrated.values)
        if calibrated.index is None:
            return members
        return pd.DataFrame(members, index=calibrated.index, columns=list(self.classes))

    def summary(self) -> Summary:
        """The sets on one page.

        Returns
        -------
        Summary
            The thresholds, their evidence, and what they do and do not guarantee.
        """
        notes = [*self._warning_notes, *self._shortfalls()]
        whose = "cases" if len(self.thresholds) == 1 else "the cases of each class"
        claim = f"the set holds the true class in at least {rate(self.coverage)} of {whose}"
        if self.delta is None:
            state, how = (
                "split conformal",
                ", ".join(filter(None, ["split conformal", self._basis.qualifier])),
            )
            promise = f"On average over the draw of these rows, {claim} ({how})."
        else:
            state = "certified" if self.certified else "not certified"
            promise = (
                f"With probability at least {rate(1 - self.delta)} over the draw of these rows, {claim}. "
                + self._basis.explain()
            )
        if any(target.is_in_force for target in self._targets):
            notes += [
                promise,
                f"{self._basis.assumptions()} It says nothing of a single case or a subgroup. Nor does it "
                "hold among the deferred cases alone, or among those whose set has one class: for that, use "
                "a zone.",
            ]
        tables = [
            Table("", (), [("Rule", self._describe())], text_columns=2),
            evidence_table(self._targets, self._counts_note),
        ]
        return Summary(f"Prediction sets, {state}", tables, notes)

    @cached_property
    def _cuts(self) -> FloatArray:
        thresholds = np.array([threshold or 0.0 for threshold in self.thresholds])
        return np.broadcast_to(least_reaching(thresholds), len(self.classes))

    def _members(self, calibrated: FloatArray) -> BoolArray:
        return np.asarray(calibrated >= self._cuts)

    def _choose(self, calibrated: Scores) -> IntArray:
        members = self._members(calibrated.values)
        return np.where(members.sum(axis=1) == 1, members.argmax(axis=1), DEFERRED)

    def _decision_outputs(self, calibrated: Scores) -> dict[str, Any]:
        columns = zip(self.classes, self._members(calibrated.values).T, strict=True)
        return super()._decision_outputs(calibrated) | {f"in_set_{name}": column for name, column in columns}

    def _members_sql(self, q: list[str]) -> list[str]:
        pairs = zip(q, map(sql.number, self._cuts), strict=True)
        return [f"CASE WHEN {v} >= {cut} THEN 1 WHEN {v} < {cut} THEN 0 END" for v, cut in pairs]

    def _choose_sql(self, q: list[str]) -> list[sql.Step]:
        members = sql.names("member", len(q))
        only = sql.first_place([(f"{name} = 1", j) for j, name in enumerate(members)])
        choice = f"CASE WHEN {sql.add(members)} = 1 THEN {only} END"
        return [dict(zip(members, self._members_sql(q), strict=True)), {"choice": choice}]

    def _decision_outputs_sql(self, q: list[str]) -> sql.Step:
        columns = zip(self.classes, self._members_sql(q), strict=True)
        return super()._decision_outputs_sql(q) | {f"in_set_{name}": column for name, column in columns}

    def _missed(self, decided: "Decided") -> tuple[BoolArray, BoolArray]:
        labels = decided.sample.labels
        return np.full(len(labels), True), decided.sample.probability_of(labels) < self._cuts[labels]

    @property
    def _targets(self) -> list[Guarantee]:
        coverage = Rate("coverage", "coverage", "Coverage", "cases", self._missed, includes_deferred=True)
        asked = Guarantee(
            coverage, self.coverage, self.delta or 1.0, method="order statistic", basis=self._basis
        )
        if self.delta is None:
            asked = replace(asked, status="plugin", method="split conformal")
        names, targets = [None] if len(self.thresholds) == 1 else self.classes, []
        for j, name in enumerate(names):
            target = replace(
                asked, true_class=name, evidence=f"{count(self.missed[j])} of {count(self.cases[j])}"
            )
            if self.thresholds[j] is None:
                target = replace(target, status="unmet", need=self._need(self.needed[j]))
            targets.append(target)
        return targets

    def _need(self, needed: int | None) -> str:
        if needed is None:
            return "more cases"
        return describe_need(needed, None if self.n_groups is None else needed, "cases")

    def _describe(self, event: int | None = None) -> str:
        least = number(self.thresholds[0] or 0.0) if len(self.thresholds) == 1 else "its own threshold"
        kind = "probability" if self.calibrator is None else "calibrated probability"
        return (
            f"A case's set holds each class whose {kind} is at least {least}. It is decided if that is one "
            "class, and otherwise deferred."
        )

    def _shortfalls(self) -> list[str]:
        found = []
        if self.delta is None:
            found.append(
                "Split conformal sets fall short of their coverage in up to about half of all samples."
            )
        unmet = [target.true_class for target in self._targets if not target.is_in_force]
        if unmet == [None]:
            found.append("There are too few cases to leave any class out, so every set holds them all.")
        elif unmet:
            found.append(
                f"There are too few cases to leave out {list_names(unmet)}, which every set therefore holds."
            )
        return found

    def _methods(self) -> list[tuple[str, str]]:
        return [("The sets' thresholds", self._targets[0].method)]

    def _evaluate(self, decided: "Decided", alpha: float) -> "RuleEvaluation":
        sizes = self._members(decided.sample.probs).sum(axis=1).astype(np.float64)
        measures = decided.main_measures(alpha)
        # A set with one class fewer, or one more, may be too rare to have been seen.
        size = mean_interval(sizes, decided.sample.design.at_entry, alpha, (1.0, 1.0))
        measures = {"coverage": measures.pop("coverage"), "size": size, **measures}
        return decided.evaluation("Prediction sets", measures, alpha, size="Mean size of a set")

    def _search(self) -> Search:
        per_class, is_conformal = len(self.thresholds) > 1, self.delta is None
        return SetSearch(
            coverage=self.coverage, delta=self.delta or 0.05, per_class=per_class, is_conformal=is_conformal
        )


@shared
def fit_prediction_sets(
    labels: Data,
    probs: Data,
    coverage: float = 0.95,
    delta: float | None = 0.05,
    per_class: bool = False,
    calibrator: Any = None,
    *,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    covariates: Data = None,
) -> PredictionSets:
    """Find the least probability that keeps a class on a case's shortlist.

    The rows must be ones that neither the classifier nor the calibrator was fitted on.

    Parameters
    ----------
    coverage
        The least share of cases whose set holds their true class.
    delta
        The chance allowed that the true coverage is lower. With None, the coverage holds only on average over
        samples (split conformal prediction), and the sets are a little smaller.
    per_class
        Whether it must hold for the cases of each true class. The classes then share delta.
    calibrator
        A calibrator or fitted results. ``probs`` are then the classifier's own outputs. A good map makes the
        sets smaller; the guarantee does not depend on it.
    covariates
        A frame with the other columns that the calibrator reads, if any.

    Returns
    -------
    PredictionSets
        With ``members``, ``evaluate`` and ``summary``.

    References
    ----------
    Sadinle, Lei and Wasserman (2019), Least ambiguous set-valued classifiers with bounded error levels.
    Vovk (2012), Conditional validity of inductive conformal predictors.

    Examples
    --------
    >>> risks = np.linspace(0.2, 0.9, 59)
    >>> fit_prediction_sets([1] * 59, risks).thresholds, fit_prediction_sets([1] * 58, risks[1:]).thresholds
    ((0.2,), (None,))
    """
    check_fraction("coverage", coverage)
    design = freq_weights, sampling_weights, prevalence, groups
    sample, fitted = read_for_rule(labels, probs, calibrator, classes, design, covariates)
    search = SetSearch(
        coverage=float(coverage),
        delta=0.05 if delta is None else delta,
        per_class=per_class,
        is_conformal=delta is None,
    )
    sets: PredictionSets = search.run(as_forecast(sample, "probability", fitted), fitted)
    return sets


@dataclass(frozen=True, kw_only=True)
class SetSearch(Search):
    coverage: float
    per_class: bool
    is_conformal: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.estimated is not None and not self.per_class:
            raise InputError(
                "The coverage over all classes can be certified only for a known mix. Give --prevalence."
            )

    def first_errors(self, calibrated: Sample) -> dict[str, tuple[FloatArray, BoolArray]]:
        true = calibrated.probability_of(calibrated.labels)
        return {"cases whose true class is least probable": (-true, calibrated.weights > 0)}

    def rules(self, parts: Sequence[Sample]) -> list[FittedRule[Any]]:
        (sample,) = parts
        columns = range(len(sample.classes)) if self.per_class else [None]
        found = [self._threshold(sample, column, self.delta / len(columns)) for column in columns]
        thresholds, cases, missed, needed = zip(*found, strict=True)
        sets = PredictionSets(
            **self.record(sample),
            thresholds=thresholds,
            coverage=self.coverage,
            delta=None if self.is_conformal else float(self.delta),
            cases=cases,
            missed=missed,
            needed=needed,
        )
        return [sets]

    def _threshold(
        self, sample: Sample, column: int | None, delta: float
    ) -> tuple[float | None, float, float, int | None]:
        """The highest that leaves out few enough true classes, with the cases, the missed and the needed."""
        design, alpha = sample.design, 1 - self.coverage
        rows = design.weights > 0
        if column is not None:
            rows &= sample.labels == column
        if not rows.any():
            return None, 0.0, 0.0, None
        if column is None:
            # However sure a case is of one class, it would be missed if it were of another.
            scores = sample.probability_of(sample.labels)
            heaviest = max(design.weights_if(sample.labels, other=other).max() for other in (False, True))
            weights = np.full(len(scores), heaviest)
        else:
            # The other classes' rows show what a case of this one would weigh at their scores.
            scores, weights = sample.probs[:, column], design.weights_if(column)
        candidates = np.unique(scores[rows])
        tally = Tally(-scores, rows, np.nextafter(-least_reaching(candidates), np.inf), design)
        trial, levels = tally.share_trial(alpha, delta, weights), first_only(delta, len(candidates))
        counts = trial.counts
        if self.is_conformal:
            # The new case, or its whole group, is counted as missed, and as heavy as any.
            heaviest = float(weights.max())
            if design.groups is not None:
                heaviest = max(heaviest, float(sum_by(design.groups, design.weights * rows).max()))
            place = last_of(counts.events + heaviest <= alpha * (counts.total + heaviest) * (1 + 1e-12))
            growth = heaviest * self.coverage / (alpha * counts.total[0])
            need = Need(0, *(int(np.ceil(growth * n - 1e-9)) for n in (trial.cases, design.n_units)))
        else:
            place = last_of(passed_in_all([trial], levels))
            need = trial.need(levels) if place is None else Need(place)
        if place is None:
            return None, float(counts.total[0]), 0.0, need.cases if design.groups is None else need.groups
        return float(candidates[place]), float(counts.total[place]), float(counts.events[place]), None
