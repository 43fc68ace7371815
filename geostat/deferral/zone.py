"""A fitted deferral rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, IntArray
from geostat.deferral.base import DEFERRED, DecisionRule
from geostat.deferral.evaluation import Decisions, ZoneEvaluation, evaluate_decisions
from geostat.deferral.rule import Rule
from geostat.deferral.summary import zone_summary
from geostat.exceptions import InputError
from geostat.inputs.options import check_choice, check_fraction, check_positive
from geostat.inputs.sample import Sample
from geostat.simplex import reliability_score, reliability_to_confidence
from geostat.tables import Summary

METHODS = ("certified", "plugin")
ESTIMANDS = ("row", "group")


@dataclass(frozen=True, kw_only=True, repr=False)
class NeutralZone(DecisionRule[ZoneEvaluation]):
    """Defers a case when its reliability score is below the threshold. Made by ``fit_neutral_zone``.

    With a ``calibrator``, every method takes the classifier's own outputs, and calibrates them first.

    Attributes
    ----------
    rules
        One threshold with its evidence, or one for each class.
    method, delta, sensitivity, estimand
        As given to the fit.
    n_groups, effective_size
        Of the rows that it was chosen on, if they had groups, or sampling weights.
    prevalence, prevalence_estimated
        The class shares that it is for, if any were given, and whether they were estimates.
    warnings
        Those that its fit gave.

    Examples
    --------
    >>> import geostat as gs
    >>> zone = gs.deferral.fit_neutral_zone([1] * 100, [0.9] * 100)
    >>> zone.summary().title, zone.reliability([1.0]).tolist()
    ('Neutral zone, certified', [1.0])
    """

    rules: Sequence[Rule]
    method: str
    delta: float
    sensitivity: float = 1.0
    n_groups: int | None = None
    estimand: str = "row"
    effective_size: float | None = None
    prevalence: Sequence[float] | None = None
    prevalence_estimated: bool = False
    warnings: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "rules", tuple(self.rules))
        object.__setattr__(self, "warnings", tuple(map(str, self.warnings)))
        object.__setattr__(self, "prevalence", self.prevalence and tuple(self.prevalence))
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

    def reliability(self, probs: Data) -> FloatArray | pd.Series:
        """Each case's score R.

        Parameters
        ----------
        probs
            The classifier's outputs, as at the fit. Named columns are matched by name.

        Returns
        -------
        ndarray or Series
            From 0 to 1.
        """
        scores, calibrated = self._read(probs)
        return scores.wrap_rows(reliability_score(calibrated, sensitivity=self.sensitivity), "reliability")

    def summary(self) -> Summary:
        """The rule, its evidence, and what it does and does not guarantee.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        return zone_summary(self, self._confidences)

    def _choose(self, calibrated: FloatArray) -> IntArray:
        if len(calibrated) == 1:
            # One row that is clear of the threshold needs no R, which would take most of the time.
            row = calibrated.tolist()[0]
            top = max(row)
            best = row.index(top)
            margin = top - self._confidences[best % len(self.rules)]
            if abs(margin) > 1e-9:
                return np.array([best if margin > 0 else DEFERRED])
        predicted, cuts = calibrated.argmax(axis=1), np.array([rule.cut for rule in self.rules])
        scores = reliability_score(calibrated, sensitivity=self.sensitivity)
        return np.where(scores < (cuts if len(cuts) == 1 else cuts[predicted]), DEFERRED, predicted)

    def _evaluate(self, calibrated: Sample, alpha: float) -> ZoneEvaluation:
        return evaluate_decisions(
            Decisions(calibrated, self._choose(calibrated.probs), self.sensitivity), alpha
        )

    @cached_property
    def _confidences(self) -> list[float]:
        return [
            np.inf if cut is None else float(reliability_to_confidence(cut, sensitivity=self.sensitivity))
            for cut in (rule.threshold for rule in self.rules)
        ]

    def _per_rule(self, values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else pd.Series(values, index=list(self.classes))


def check_sensitivity(sensitivity: float) -> None:
    check_positive("sensitivity", sensitivity)
    # Outside these limits, distinct confidences would round to one score.
    if not 0.001 <= sensitivity <= 100:
        raise InputError(f"sensitivity must lie between 0.001 and 100, not {sensitivity!r}.")
