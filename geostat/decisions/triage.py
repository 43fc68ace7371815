"""A neutral zone on the scale of one event's risk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from geostat._types import FloatArray, IntArray, Label
from geostat.calibrators import GeometricCalibrator, TemperatureCalibrator
from geostat.calibrators.base import calibrate, schema_of
from geostat.decisions.evaluation import RuleEvaluation
from geostat.decisions.thresholds import AT_THRESHOLD, Cut
from geostat.deferral.base import DEFERRED, DecisionRule
from geostat.deferral.evaluation import confusion_table
from geostat.deferral.summary import basis_of_promise, rate
from geostat.exceptions import InputError
from geostat.inference.proportions import proportion_interval
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.sample import Sample
from geostat.inputs.scores import Scores
from geostat.metrics.measures import describe_rows
from geostat.metrics.one_class import one_class
from geostat.tables import Summary, Table, count

# For each target: whether it is for ruling out, whom it is a share of, and its name in a sentence.
TARGETS = {
    "sensitivity": (True, "events", "sensitivity"),
    "npv": (True, "cases ruled out", "NPV"),
    "specificity": (False, "non-events", "specificity"),
    "ppv": (False, "cases ruled in", "PPV"),
}
_SHARES = {"ruled_out": "Share ruled out", "ruled_in": "Share ruled in", "deferral_rate": "Share deferred"}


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
    """

    measure: str
    target: float
    met: bool
    cases: float
    errors: float
    needed: int | None = None

    def __post_init__(self) -> None:
        check_choice("measure", self.measure, TARGETS)
        check_fraction(f"min_{self.measure}", self.target)


@dataclass(frozen=True, kw_only=True, repr=False)
class TriageRule(DecisionRule[RuleEvaluation]):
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
    n_groups, effective_size
        Of the rows that certified it: their groups, and Kish's size if they were weighted. Otherwise None.

    Examples
    --------
    >>> import geostat as gs
    >>> rule = gs.decisions.fit_triage([1] * 29 + [0] * 29, [0.6] * 29 + [0.1] * 29, min_sensitivity=0.9)
    >>> rule.summary().tables[1].rows
    [['Sensitivity', 'at least 90%', 'yes', '0 of 29 events']]
    """

    event: Label
    out_below: float | None
    in_from: float | None
    promises: Sequence[Promise]
    delta: float
    n_groups: int | None = None
    effective_size: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "event", self.classes[schema_of(self).position(self.event, "event")])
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
        return [
            p
            for p in self.promises
            if (self.out_below if TARGETS[p.measure][0] else self.in_from) is not None
        ]

    @property
    def decisions(self) -> Sequence[Label]:
        """What a case can be decided as."""
        return self.classes if len(self.classes) == 2 else (f"not {self.event}", self.event)

    def summary(self) -> Summary:
        """The rule on one page.

        Returns
        -------
        Summary
            Its thresholds as risks, its evidence, and what it does and does not guarantee.
        """
        rows = [
            [
                AT_THRESHOLD[p.measure].title,
                f"at least {rate(p.target)}",
                "yes" if p in self.held_promises else "no",
                f"{count(p.errors)} of {count(p.cases)} {TARGETS[p.measure][1]}",
            ]
            for p in self.promises
        ]
        note = "The counts are from the rows that tested the thresholds; use evaluate() on others."
        if self.effective_size is not None:
            note += (
                f" They are weighted to the population, and the effective size is {self.effective_size:,.0f}."
            )
        tables = [
            Table("", (), [("Rule", describe_triage(self))], text_columns=2),
            Table("", ["", "target", "certified", "wrong"], rows, note),
        ]
        notes = [self._failure(promise) for promise in self.promises if not promise.met]
        if self.certified:
            held = " and ".join(
                f"the {TARGETS[p.measure][2]} is at least {rate(p.target)}" for p in self.held_promises
            )
            notes += [
                f"With probability at least {rate(1 - self.delta)} over the draw of these rows, {held}. "
                + basis_of_promise(self.n_groups, self.effective_size is not None).replace(
                    ' estimand="group" needs no such assumption.', ""
                ),
                "A deferred case counts as neither missed nor wrongly ruled in. The rows must be independent "
                "draws from the population that the rule will meet, new to the classifier and the "
                "calibrator, and the targets fixed beforehand. A predictive value holds only at this "
                "prevalence.",
            ]
        return Summary(f"Triage for {self.event}, {'' if self.certified else 'not '}certified", tables, notes)

    def _failure(self, promise: Promise) -> str:
        is_out, whom, name = TARGETS[promise.measure]
        text = f"The {name} of {rate(promise.target)} cannot be certified, "
        text += f"so no case is ruled {'out' if is_out else 'in'}. "
        if promise.needed is None:
            return text + "No threshold here is clearly good enough, so more rows may not help."
        unit = whom if promise.measure in ("sensitivity", "specificity") else "rows"
        return (
            text
            + f"It needs about {promise.needed:,} {unit}. Use fresh rows: adding to these spends delta twice."
        )

    def _choose(self, calibrated: FloatArray) -> IntArray:
        risk, event = calibrated[:, self.classes.index(self.event)], self.decisions.index(self.event)
        return np.select([risk < self.rule_out, risk >= self.rule_in], [1 - event, event], DEFERRED)

    def _evaluate(self, calibrated: Sample, alpha: float) -> RuleEvaluation:
        one, choices = one_class(calibrated, self.classes.index(self.event)), self._choose(calibrated.probs)
        cuts = {
            True: Cut(one, one.risk >= self.rule_out, is_certified=True),
            False: Cut(one, one.risk >= self.rule_in, is_certified=True),
        }
        measures = {
            key: AT_THRESHOLD[key].compute(cuts[is_out], alpha) for key, (is_out, *_) in TARGETS.items()
        }
        for key, rows in zip(
            _SHARES, (~cuts[True].positive, cuts[False].positive, choices == DEFERRED), strict=True
        ):
            measures[key] = proportion_interval(rows, None, calibrated.design, alpha)
        titles = {key: AT_THRESHOLD[key].title for key in TARGETS} | _SHARES
        heading = f"Triage for {self.event} on {describe_rows(calibrated.design)}"
        return RuleEvaluation(
            measures, confusion_table(calibrated, choices, self.decisions), alpha, titles, heading
        )


def describe_triage(rule: TriageRule) -> str:
    def risk(value: float) -> str:
        return f"{100 * min(value, 1.0):.4g}%"

    kind = "risk" if rule.calibrator is None else "calibrated risk"
    parts = [f"ruled out if its {kind} is below {risk(rule.rule_out)}"] * (rule.out_below is not None)
    parts += [f"ruled in if {'that' if parts else f'its {kind}'} is at least {risk(rule.rule_in)}"] * (
        rule.in_from is not None
    )
    if not parts:
        return "Every case is deferred to a person."
    rest = ", and otherwise deferred to a person" * (rule.rule_out < rule.rule_in)
    given = _before_calibration(rule, [cut for cut in (rule.out_below, rule.in_from) if cut is not None])
    own = f" In the classifier's own risks, that is {' and '.join(map(risk, given))}." * bool(given)
    return f"The event is {', '.join(parts)}{rest}.{own}"


def _before_calibration(rule: TriageRule, cuts: Sequence[float]) -> list[float]:
    """The inputs that a rising map of two classes takes to these risks, if there are such."""
    fitted = rule.calibrator
    if (
        not isinstance(fitted, GeometricCalibrator | TemperatureCalibrator)
        or len(rule.classes) > 2
        or rule.scale == "logit"
    ):
        return []
    event, risks = rule.classes.index(rule.event), expit(np.linspace(-20, 20, 8001))
    table = np.column_stack([risks, 1 - risks] if event == 0 else [1 - risks, risks])
    calibrated = calibrate(fitted, Scores(table, schema_of(fitted), None, False))[:, event]
    if not calibrated[0] < min(cuts) <= max(cuts) < calibrated[-1]:
        return []
    return [float(np.interp(cut, calibrated, risks)) for cut in cuts]
