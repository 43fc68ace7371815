"""The neutral zone: a rule that defers the cases whose reliability score is below a threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from geostat import sql
from geostat._types import Data, FloatArray, IntArray, Label
from geostat.deployable import DEFERRED
from geostat.exceptions import InputError
from geostat.inputs.columns import list_names
from geostat.inputs.event import most_probable, tie_order
from geostat.inputs.options import check_choice, check_fraction, check_positive
from geostat.inputs.precision import tie_margin
from geostat.inputs.scores import Scores
from geostat.rules import zone_summary
from geostat.rules.base import FittedRule
from geostat.rules.certify import MAIN_DOUBT
from geostat.rules.guarantee import AUTOMATED_ERROR, Basis, Guarantee
from geostat.simplex import reliability_score, reliability_to_confidence
from geostat.tables import Summary, count

if TYPE_CHECKING:
    from geostat.rules.evaluation import Decided, ZoneEvaluation
    from geostat.rules.search import Search

METHODS = ("certified", "plugin")
ESTIMANDS = ("row", "group")


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A threshold on R for all cases, or for those of one predicted class. None defers them all.

    Attributes
    ----------
    threshold, alpha
        The least R that is automated, and the error allowed.
    cases, automated, errors
        The rows that it was chosen on, and what it did there. If nothing was certified, they describe the
        threshold that came closest.
    cases_needed, groups_needed
        Then, roughly how many rows would do at its rates, and in how many groups like those seen. Under a
        shared threshold, a level that was not the one to fail needs just its ``cases``.
    """

    threshold: float | None
    alpha: float | None
    cases: float
    automated: float
    errors: float
    cases_needed: int | None = None
    groups_needed: int | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must lie between 0 and 1, not {self.threshold!r}.")
        if self.alpha is not None:
            check_fraction("alpha", self.alpha)

    @property
    def cut(self) -> float:
        """The threshold, or infinity if there is none."""
        return math.inf if self.threshold is None else self.threshold


@dataclass(frozen=True, kw_only=True, repr=False)
class NeutralZone(FittedRule["ZoneEvaluation"]):
    """Defers a case when its reliability score is below the threshold. Made by ``fit_neutral_zone``.

    With a ``calibrator``, every method takes the classifier's own outputs, and calibrates them first.

    Attributes
    ----------
    rules
        One threshold with its evidence, or one for each class.
    method, delta, sensitivity, estimand
        As given to the fit.
    automate
        The only classes that its one threshold decides, or None for all.
    automated_as
        How many of the rows that it was chosen on it decides as each class.

    Examples
    --------
    >>> import geostat as gs
    >>> zone = gs.deferral.fit_neutral_zone([1] * 100, [0.9] * 100)
    >>> zone.summary().title, zone.reliability([1.0]).tolist()
    ('Neutral zone, certified', [1.0])
    """

    _kind = "zone"

    rules: Sequence[Rule]
    method: str
    delta: float
    sensitivity: float = 1.0
    estimand: str = "row"
    automate: Sequence[Label] | None = None
    automated_as: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "rules", tuple(self.rules))
        if self.automate is not None:
            names = (self.classes[self._schema.position(name, "automate")] for name in self.automate)
            object.__setattr__(self, "automate", tuple(names))
        if self.automated_as is not None:
            object.__setattr__(self, "automated_as", tuple(self.automated_as))
        check_choice("method", self.method, METHODS)
        check_choice("estimand", self.estimand, ESTIMANDS)
        check_fraction("delta", self.delta)
        check_sensitivity(self.sensitivity)
        if len(self.rules) not in (1, len(self.classes)):
            raise InputError("A zone needs one rule, or one for each class.")

    @property
    def threshold(self) -> Any:
        """The least R that is automated; infinite if nothing is. With an alpha for each class, a Series."""
        return self._per_rule([rule.cut for rule in self.rules])

    @property
    def confidence_threshold(self) -> Any:
        """The threshold as the least largest probability that is automated."""
        return self._per_rule(self._confidences)

    @property
    def alpha(self) -> Any:
        """The error allowed. None for a class that is never automated, or with a deferral rate."""
        return self._per_rule([rule.alpha for rule in self.rules])

    @property
    def certified(self) -> bool:
        """Whether some cases are automated under a guarantee."""
        return self.method == "certified" and any(rule.threshold is not None for rule in self.rules)

    @property
    def cases_needed(self) -> Any:
        """Roughly the rows that would certify alpha, where these did not.

        It is None where a threshold was found, and where no threshold's error was below alpha.
        """
        return self._per_rule([rule.cases_needed for rule in self.rules])

    def reliability(self, probs: Data, *, covariates: Data = None) -> FloatArray | pd.Series:
        """Each case's score R.

        Parameters
        ----------
        probs
            The classifier's outputs, as at the fit. Named columns are matched by name.
        covariates
            A frame with the other columns that the map reads, if any.

        Returns
        -------
        ndarray or Series
            From 0 to 1.
        """
        calibrated = self._read(probs, covariates)
        return calibrated.wrap_rows(self._reliability(calibrated.values), "reliability")

    def summary(self) -> Summary:
        """The rule, its evidence, and what it does and does not guarantee.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        return zone_summary.summarize(self)

    def _reliability(self, calibrated: FloatArray) -> FloatArray:
        return reliability_score(calibrated, sensitivity=self.sensitivity)

    def _choose(self, calibrated: Scores) -> IntArray:
        probs = calibrated.values
        if len(probs) == 1:
            # One row that is clear of the threshold needs no R, which would take most of the time.
            row = probs.tolist()[0]
            top = max(row)
            best = row.index(top)
            margin = self._most_doubts[best] - (1 - top)
            if abs(margin) > 1e-9 and row.count(top) == 1:
                return np.array([best if margin > 0 else DEFERRED])
        return self._choices(most_probable(probs, self.classes), self._reliability(probs))

    def _choices(self, predicted: IntArray, scores: FloatArray) -> IntArray:
        least = least_reliability(np.array(self._most_doubts), self.sensitivity)
        return np.where(scores < least[predicted], DEFERRED, predicted)

    def _choose_sql(self, q: list[str]) -> list[sql.Step]:
        """By the sum of the other probabilities, which keeps its digits where the confidence is near 1."""
        cases = [
            (f"best = {j} AND {sql.add(q[:j] + q[j + 1 :])} <= {sql.number(doubt)}", j)
            for j, doubt in enumerate(self._most_doubts)
            if doubt >= 0
        ]
        best = sql.place_of_largest(q, tie_order(self.classes))
        return [{"best": best}, {"choice": sql.first_place(cases)}]

    @cached_property
    def _most_doubts(self) -> list[float]:
        """For each predicted class, the most that the others may sum to. It is -1 if all are deferred."""
        doubts = []
        for rule in self._class_rules:
            doubt = -1.0 if rule.threshold is None else float(most_doubt(rule.threshold, self.sensitivity))
            if not self.ties_tested and self.method == "certified" and rule.alpha is not None:
                # The search's main start can be a round number. It ended there if the ties just beyond
                # failed.
                start = MAIN_DOUBT * rule.alpha
                if abs(doubt - start) < 1.001 * tie_margin(start):
                    doubt = float(start - tie_margin(start))
            doubts.append(doubt)
        return doubts

    def _to_dict(self) -> dict[str, Any]:
        content = super()._to_dict()
        for rule, confidence in zip(content["rules"], self._confidences, strict=True):
            # For whoever applies the file without geostat, and might take R for a probability.
            rule["confidence"] = rule["threshold"] and confidence
        return content

    @classmethod
    def _from_dict(cls, content: dict[str, Any]) -> Self:
        rules = [{key: rule[key] for key in rule if key != "confidence"} for rule in content["rules"]]
        return super()._from_dict(content | {"rules": [Rule(**rule) for rule in rules]})

    @property
    def _basis(self) -> Basis:
        return replace(super()._basis, estimand=self.estimand)

    @property
    def _targets(self) -> list[Guarantee]:
        method = "Learn-then-Test, by betting" if self.estimand == "group" else "Learn-then-Test"
        names = [None] if len(self.rules) == 1 else self.classes
        targets = []
        for name, rule in zip(names, self.rules, strict=True):
            if rule.alpha is None:
                continue
            target = Guarantee(
                AUTOMATED_ERROR, rule.alpha, self.delta, self.method, method, self._basis, name
            )
            if rule.threshold is None:
                targets.append(replace(target, status="unmet", need=zone_summary.need(rule, self, name)))
            else:
                targets.append(replace(target, evidence=f"{count(rule.errors)} of {count(rule.automated)}"))
        return targets

    def _describe(self, event: int | None = None) -> str:
        return zone_summary.describe(self, event)

    def _shortfalls(self) -> list[str]:
        if self.method == "plugin":
            return ["The threshold is a plug-in one, and has no guarantee."]
        if not self.certified:
            return ["No threshold could be certified, so every case is deferred."]
        if unmet := [target.decided_as for target in self._targets if not target.is_certified]:
            names = list_names(unmet)
            return [f"No threshold could be certified for {names}, so those predictions are all deferred."]
        return []

    def _methods(self) -> list[tuple[str, str]]:
        return [] if self.method == "plugin" else [("Certifying the threshold", self._targets[0].method)]

    def _cautions(self, decided: "Decided") -> list[str]:
        return zone_summary.hidden_misses(self, decided)

    def _evaluate(self, decided: "Decided", alpha: float) -> "ZoneEvaluation":
        return decided.zone_evaluation(self.sensitivity, alpha, is_restricted=self.automate is not None)

    def _search(self) -> "Search":
        from geostat.rules.zone_search import ZoneSearch

        return ZoneSearch(
            alphas=[rule.alpha for rule in self.rules],
            automate=self.automate,
            delta=self.delta,
            estimand=self.estimand,
            sensitivity=self.sensitivity,
        )

    @property
    def _class_rules(self) -> Sequence[Rule]:
        """The rule for each predicted class."""
        if len(self.rules) > 1:
            return self.rules
        never = Rule(threshold=None, alpha=None, cases=0.0, automated=0.0, errors=0.0)
        return [self.rules[0] if name in (self.automate or self.classes) else never for name in self.classes]

    @cached_property
    def _confidences(self) -> list[float]:
        return [
            np.inf if cut is None else float(reliability_to_confidence(cut, sensitivity=self.sensitivity))
            for cut in (rule.threshold for rule in self.rules)
        ]

    def _per_rule(self, values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else pd.Series(values, index=list(self.classes))


def most_doubt(threshold: FloatArray | float, sensitivity: float) -> FloatArray:
    """The largest value of 1 - confidence that reaches a threshold on R, with ties."""
    # The last term covers the rounding of an R that is very near 1.
    angle = -np.log(np.maximum(threshold, 1e-300)) / (2 * sensitivity) + 1e-12
    doubt = np.sin(np.minimum(angle, np.pi / 2)) ** 2
    return np.asarray(doubt + tie_margin(doubt))


def least_reliability(doubt: FloatArray, sensitivity: float) -> FloatArray:
    """The R of that doubt. No R is as high as that of a negative one."""
    angle = np.arcsin(np.sqrt(np.clip(doubt, 0.0, 1.0)))
    return np.where(doubt < 0, np.inf, np.exp(-2 * sensitivity * angle))


def check_sensitivity(sensitivity: float) -> None:
    check_positive("sensitivity", sensitivity)
    # Outside these limits, distinct confidences would round to one score.
    if not 0.001 <= sensitivity <= 100:
        raise InputError(f"sensitivity must lie between 0.001 and 100, not {sensitivity!r}.")
