"""A neutral zone on the scale of one event's risk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit

from geostat import sql
from geostat._types import IntArray, Label
from geostat.calibrators import GeometricCalibrator, TemperatureCalibrator
from geostat.deployable import DEFERRED
from geostat.exceptions import InputError
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.precision import least_reaching, tie_margin
from geostat.inputs.scores import Scores
from geostat.rules.base import FittedRule
from geostat.rules.guarantee import (
    NPV,
    PPV,
    SENSITIVITY,
    SPECIFICITY,
    Guarantee,
    describe_need,
    evidence_table,
    rate,
)
from geostat.tables import Summary, Table, count

if TYPE_CHECKING:
    from geostat.rules.evaluation import Decided, RuleEvaluation
    from geostat.rules.search import Search

RATES = {each.key: each for each in (SENSITIVITY, NPV, SPECIFICITY, PPV)}
OF_RULING_OUT, OF_RULING_IN = ("sensitivity", "npv"), ("specificity", "ppv")
PREDICTIVE_VALUES = ("npv", "ppv")


@dataclass(frozen=True, kw_only=True)
class Promise:
    """One target of a triage rule, and its evidence.

    Attributes
    ----------
    measure, target
        ``"sensitivity"``, ``"npv"``, ``"specificity"`` or ``"ppv"``, and the least value asked of it.
    met
        Whether some threshold certified it. It is a guarantee only if it is among the rule's
        ``held_promises``, since a side decides only when all its targets are met together.
    cases, errors
        The counts that it was tested on, at the threshold or at the one that came closest.
    needed
        If it was not met, roughly how many events, or non-events, or for a predictive value rows, would do.
        None if there is no such estimate.
    groups_needed
        The number of groups like those seen that would hold them.
    """

    measure: str
    target: float
    met: bool
    cases: float
    errors: float
    needed: int | None = None
    groups_needed: int | None = None

    def __post_init__(self) -> None:
        check_choice("measure", self.measure, RATES)
        check_fraction(f"min_{self.measure}", self.target)


@dataclass(frozen=True, kw_only=True, repr=False)
class TriageRule(FittedRule["RuleEvaluation"]):
    """Rules the ``event`` out below one risk, and in from another, and defers between.

    Made by ``fit_triage``. With more than two classes, a case that is ruled out is decided as ``"not
    <event>"``.

    Attributes
    ----------
    event
        The class that is ruled out or in.
    out_below, in_from
        The two thresholds on its risk. None means that this side decides nothing.
    promises, delta
        A ``Promise`` for each target, and the chance allowed that any is broken.

    Examples
    --------
    >>> import geostat as gs
    >>> rule = gs.decisions.fit_triage([1] * 29 + [0] * 29, [0.6] * 29 + [0.1] * 29, min_sensitivity=0.9)
    >>> rule.summary().tables[1].rows
    [['Sensitivity', 'at least 90%', 'yes', '0 of 29 events']]
    """

    _kind = "triage"

    event: Label
    out_below: float | None
    in_from: float | None
    promises: Sequence[Promise]
    delta: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "event", self.classes[self._schema.position(self.event, "event")])
        object.__setattr__(self, "promises", tuple(self.promises))
        check_fraction("delta", self.delta)
        if not 0 <= self.rule_out <= self.rule_in:
            raise InputError(
                f"rule_out, {self.rule_out:g}, must lie between 0 and rule_in, {self.rule_in:g}."
            )

    @property
    def rule_out(self) -> float:
        """Cases below this risk are ruled out. It is 0 if none are."""
        return self.out_below or 0.0

    @property
    def rule_in(self) -> float:
        """Cases from this risk on are ruled in. It is infinite if none are."""
        return math.inf if self.in_from is None else self.in_from

    @property
    def certified(self) -> bool:
        """Whether some cases are decided under a guarantee."""
        return self.out_below is not None or self.in_from is not None

    @property
    def held_promises(self) -> list[Promise]:
        """The targets of the sides that decide."""
        pairs = zip(self.promises, self._targets, strict=True)
        return [promise for promise, target in pairs if target.is_certified]

    def summary(self) -> Summary:
        """The rule on one page.

        Returns
        -------
        Summary
            Its thresholds as risks, its evidence, and what it does and does not guarantee.
        """
        tables = [
            Table("", (), [("Rule", self._describe())], text_columns=2),
            evidence_table([replace(target, need="") for target in self._targets], self._counts_note),
        ]
        advice = " Use fresh rows: adding to these spends delta twice."
        notes = self._warning_notes + [self._failure(each, advice) for each in self.promises if not each.met]
        if self._guarantees:
            held = " and ".join(guarantee.statement for guarantee in self._guarantees)
            notes += [
                f"With probability at least {rate(1 - self.delta)} over the draw of these rows, {held}. "
                + self._basis.explain(),
                f"{self._basis.assumptions()} A deferred case counts as neither missed nor wrongly ruled in. "
                "A predictive value holds only at this prevalence.",
            ]
        state = "certified" if self.certified else "not certified"
        return Summary(f"Triage for {self.event}, {state}", tables, notes)

    def _failure(self, promise: Promise, advice: str = "") -> str:
        name, side = RATES[promise.measure].name, "out" if promise.measure in OF_RULING_OUT else "in"
        text = f"The {name} of {rate(promise.target)} cannot be certified, so no case is ruled {side}. "
        if promise.needed is None:
            return text + "No threshold here is clearly good enough, so more rows may not help."
        text += f"It needs {_need(promise)}"
        if self.n_groups is not None:
            text += f", and there are {self.n_groups:,} groups. More rows in the same groups will not do"
        return f"{text}.{advice}"

    @property
    def _event(self) -> Label:
        return self.event

    @property
    def _decisions(self) -> Sequence[Label]:
        return self.classes if len(self.classes) == 2 else (f"not {self.event}", self.event)

    @property
    def _right_decisions(self) -> tuple[int, ...]:
        place = self.decisions.index(self.event)
        return tuple(place if name == self.event else 1 - place for name in self.classes)

    def _choose(self, calibrated: Scores) -> IntArray:
        risk, event = calibrated.values[:, self.classes.index(self.event)], self.decisions.index(self.event)
        out_below, in_from = self._cuts
        return np.select([risk < out_below, risk >= in_from], [1 - event, event], DEFERRED)

    def _choose_sql(self, q: list[str]) -> list[sql.Step]:
        risk, event = q[self.classes.index(self.event)], self.decisions.index(self.event)
        cases = []
        if self.out_below is not None:
            cases.append((f"{risk} < {sql.number(self._cuts[0])}", 1 - event))
        if self.in_from is not None:
            cases.append((f"{risk} >= {sql.number(self._cuts[1])}", event))
        return [{"choice": sql.first_place(cases)}]

    @cached_property
    def _cuts(self) -> tuple[float, float]:
        """The two thresholds, moved so that a risk that ties with one reaches it."""
        out_below, in_from = self.rule_out, self.rule_in
        targets = {promise.measure for promise in self.promises} & set(OF_RULING_IN)
        # A threshold that was given is a short decimal. One that the first release searched for is not, and
        # lies directly above the risk of a non-event, whose ties must stay below it.
        short = float(f"{in_from:.10g}")
        if self.ties_tested or targets != {"specificity"} or in_from == short:
            return float(least_reaching(out_below)), float(least_reaching(in_from))
        if out_below == in_from:
            # The two met, away from the cases that bound either, so a tie stays on the side that it was on.
            meeting = float(in_from + np.sign(in_from - short) * tie_margin(in_from))
            return meeting, meeting
        return float(least_reaching(out_below)), float(in_from + tie_margin(in_from))

    @classmethod
    def _from_dict(cls, content: dict[str, Any]) -> Self:
        return super()._from_dict(content | {"promises": [Promise(**each) for each in content["promises"]]})

    @property
    def _targets(self) -> list[Guarantee]:
        targets = []
        for promise in self.promises:
            threshold = self.out_below if promise.measure in OF_RULING_OUT else self.in_from
            status = "unmet" if threshold is None else "certified"
            method = "Learn-then-Test" if promise.measure in PREDICTIVE_VALUES else "order statistic"
            own = RATES[promise.measure]
            evidence = f"{count(promise.errors)} of {count(promise.cases)} {own.among}"
            need = "" if promise.met else _need(promise)
            targets.append(
                Guarantee(
                    own, promise.target, self.delta, status, method, self._basis, evidence=evidence, need=need
                )
            )
        return targets

    def _describe(self, event: int | None = None) -> str:
        subject = "its risk" if self.calibrator is None else "its calibrated risk"
        clauses = []
        if self.out_below is not None:
            clauses.append(f"ruled out if {subject} is below {_risk(self.rule_out)}")
            subject = "that"
        if self.in_from is not None:
            clauses.append(f"ruled in if {subject} is at least {_risk(self.rule_in)}")
        if not clauses:
            return "Every case is deferred to a person."
        if self.rule_out < self.rule_in:
            clauses.append("and otherwise deferred to a person")
        text = f"The event is {', '.join(clauses)}."
        if own := _before_calibration(
            self, [cut for cut in (self.out_below, self.in_from) if cut is not None]
        ):
            text += f" In the classifier's own risks, that is {' and '.join(map(_risk, own))}."
        return text

    def _shortfalls(self) -> list[str]:
        return [self._failure(promise) for promise in self.promises if not promise.met]

    def _evaluate(self, decided: "Decided", alpha: float) -> "RuleEvaluation":
        measures = decided.event_measures(alpha) | {
            "ruled_out": decided.share(decided.ruled_out, alpha),
            "ruled_in": decided.share(decided.ruled_in, alpha),
            "deferral_rate": decided.deferral_rate(alpha),
        }
        return decided.evaluation(f"Triage for {self.event}", measures, alpha)

    def _search(self) -> "Search":
        from geostat.rules.triage_fitting import TriageSearch

        targets = {promise.measure: promise.target for promise in self.promises}
        return TriageSearch(event=self.event, targets=targets, delta=self.delta)


def _need(promise: Promise) -> str:
    if promise.needed is None:
        return "fewer errors" if promise.cases else f"some {RATES[promise.measure].among}"
    unit = "rows" if promise.measure in PREDICTIVE_VALUES else RATES[promise.measure].among
    return describe_need(promise.needed, promise.groups_needed, unit)


def _risk(value: float) -> str:
    return f"{100 * min(value, 1.0):.4g}%"


def _before_calibration(rule: TriageRule, cuts: Sequence[float]) -> list[float]:
    """The inputs that a rising map of two classes takes to these risks, if there are such."""
    fitted = rule.calibrator
    if not isinstance(fitted, GeometricCalibrator | TemperatureCalibrator) or fitted._needs:
        return []
    if len(rule.classes) > 2 or rule.scale == "logit":
        return []
    event, risks = rule.classes.index(rule.event), expit(np.linspace(-20, 20, 8001))
    table = np.column_stack([risks, 1 - risks] if event == 0 else [1 - risks, risks])
    calibrated = fitted._calibrate(Scores(table, fitted._schema, None, False))[:, event]
    if not calibrated[0] < min(cuts) <= max(cuts) < calibrated[-1]:
        return []
    return [float(np.interp(cut, calibrated, risks)) for cut in cuts]
