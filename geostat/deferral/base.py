"""What every decision rule has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, IntArray, Label, Prevalence, Scale
from geostat.calibrators.base import Calibrator, as_forecast, calibrate, read_with, schema_of
from geostat.exceptions import InputError
from geostat.inputs.columns import Schema, as_label
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, for_inference
from geostat.inputs.scores import Scores, read_scores
from geostat.tables import Summarised

DEFERRED = -1
Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True, repr=False)
class DecisionRule(Summarised, ABC, Generic[Result]):
    """Decides each case as a class, or defers it to a person.

    With a ``calibrator``, every method takes the classifier's own outputs, and calibrates them first.

    Attributes
    ----------
    classes, columns
        The classes in order, and the names that their columns had, if those differ.
    calibrator
        The map that is applied first, if any.
    metadata
        What ``gs.save`` was given to keep with it.

    Examples
    --------
    >>> import geostat as gs
    >>> rule = gs.decisions.cost_rule([[0, 1], [1, 0]], deferral_cost=0.2, classes=["no", "yes"])
    >>> risks = [0.1, 0.5, 0.9]
    >>> rule.decide(risks).tolist(), rule.defer(risks).tolist(), rule.predict(risks).tolist()
    (['no', None, 'yes'], [False, True, False], [0.1, 0.5, 0.9])
    >>> round(float(rule.evaluate(["no", "no", "no"], risks).to_frame()["estimate"]["expected_cost"]), 3)
    0.4
    """

    classes: Sequence[Label]
    columns: Sequence[Label] | None = None
    calibrator: Calibrator | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(map(as_label, self.classes)))
        object.__setattr__(self, "columns", tuple(map(as_label, self.columns)) if self.columns else None)
        if self.calibrator is not None and self.calibrator.classes != self.classes:
            raise InputError("The rule and its calibrator must have the same classes.")

    @property
    def scale(self) -> Scale:
        """The scale of the input, such as ``"probability"`` or ``"logit"``."""
        return "probability" if self.calibrator is None else self.calibrator.scale

    @property
    def decisions(self) -> Sequence[Label]:
        """What ``decide`` can give, besides None."""
        return self.classes

    def predict(self, probs: Data) -> FloatArray | pd.DataFrame | pd.Series:
        """The probabilities that the rule judges: the calibrator's, if it has one.

        Parameters
        ----------
        probs
            The classifier's outputs, as at the fit. Named columns are matched by name.

        Returns
        -------
        ndarray, DataFrame or Series
            In the shape and kind of ``probs``.
        """
        scores, calibrated = self._read(probs)
        return scores.wrap(calibrated.copy())

    def defer(self, probs: Data) -> BoolArray | pd.Series:
        """For each case, whether it goes to a person.

        Parameters
        ----------
        probs
            The classifier's outputs, as at the fit. Named columns are matched by name.

        Returns
        -------
        ndarray or Series
            Of booleans.
        """
        scores, calibrated = self._read(probs)
        return scores.wrap_rows(self._choose(calibrated) == DEFERRED, "defer")

    def decide(self, probs: Data) -> np.ndarray | pd.Series:
        """For each case, the class that is decided, or None if it is deferred.

        Parameters
        ----------
        probs
            The classifier's outputs, as at the fit. Named columns are matched by name.

        Returns
        -------
        ndarray or Series
            Of objects.
        """
        scores, calibrated = self._read(probs)
        decisions = self._outcomes[self._choose(calibrated)]
        if scores.index is None:
            return decisions
        return pd.Series(decisions, index=scores.index, name="decision", dtype=object)

    @shared
    def evaluate(
        self,
        labels: Data,
        probs: Data,
        *,
        freq_weights: Data = None,
        sampling_weights: Data = None,
        prevalence: Prevalence | None = None,
        groups: Data = None,
        alpha: float = 0.05,
    ) -> Result:
        """What the rule does on rows that it was not fitted on, with intervals of level ``1 - alpha``.

        Returns
        -------
        ZoneEvaluation or RuleEvaluation
            With ``summary()`` and ``to_frame()``.
        """
        sample = read_with(self, labels, probs, None, freq_weights, sampling_weights, prevalence, groups)
        return evaluate_rule(self, as_forecast(sample, self.scale, self.calibrator), alpha)

    @abstractmethod
    def _choose(self, calibrated: FloatArray) -> IntArray:
        """The place of each row's decision in ``decisions``, or ``DEFERRED``."""

    @abstractmethod
    def _evaluate(self, calibrated: Sample, alpha: float) -> Result: ...

    @cached_property
    def _outcomes(self) -> np.ndarray:
        return np.array([*self.decisions, None], dtype=object)

    @cached_property
    def _schema(self) -> Schema:
        return schema_of(self)

    def _read(self, probs: Data) -> tuple[Scores, FloatArray]:
        scores = read_scores(probs, classes=self._schema, scale=self.scale)
        return scores, scores.values if self.calibrator is None else calibrate(self.calibrator, scores)


def choose(rule: DecisionRule[Result], calibrated: FloatArray) -> IntArray:
    """``decide``, as places in ``decisions``, for probabilities that are already checked and calibrated."""
    return rule._choose(calibrated)


def evaluate_rule(rule: DecisionRule[Result], calibrated: Sample, alpha: float) -> Result:
    check_fraction("alpha", alpha)
    return rule._evaluate(for_inference(calibrated), alpha)
