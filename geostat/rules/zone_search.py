"""The search for a neutral zone's thresholds: certified, or plugged in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray, Label
from geostat.exceptions import InputError
from geostat.inference.design import sum_by
from geostat.inputs.options import check_choice, check_fraction
from geostat.inputs.sample import Sample
from geostat.rules import certify
from geostat.rules.base import FittedRule
from geostat.rules.curve import running_counts
from geostat.rules.search import Search, last_of, passed_in_all
from geostat.rules.tally import Need, Tally, Trial
from geostat.rules.zone import (
    METHODS,
    NeutralZone,
    Rule,
    check_sensitivity,
    least_reliability,
    most_doubt,
)
from geostat.simplex import reliability_score


@dataclass(frozen=True, kw_only=True)
class ZoneSearch(Search):
    """``alphas`` holds one for all the classes in ``automate``, or one for each class."""

    alphas: Sequence[float | None]
    automate: Sequence[Label] | None = None
    estimand: str = "row"
    method: str = "certified"
    sensitivity: float = 1.0
    threshold: float | None = None
    deferral_rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("method", self.method, METHODS)
        check_sensitivity(self.sensitivity)
        if self.threshold is not None:
            check_fraction("threshold", self.threshold, allow_zero=True)
            if self.method != "certified":
                raise InputError('threshold= is a value to certify. Leave it out, or use method="certified".')
        if self.deferral_rate is not None:
            check_fraction("deferral_rate", self.deferral_rate, allow_zero=True)
            if self.method != "plugin":
                raise InputError(
                    'A deferral rate promises nothing about errors. Pass method="plugin" with it.'
                )
            if self.automate is not None:
                raise InputError("automate= defers whole classes, whatever the deferral_rate. Give only one.")
        if self.by is not None and self.method != "certified":
            raise InputError('by= asks for a guarantee in each level, which method="plugin" cannot give.')

    @property
    def _each_delta(self) -> float:
        return self.delta / sum(alpha is not None for alpha in self.alphas)

    def fewest_cases(self) -> int:
        return certify.flawless_cases_needed(max(alpha or 0.0 for alpha in self.alphas), self._each_delta)

    def first_errors(self, calibrated: Sample) -> dict[str, tuple[FloatArray, BoolArray]]:
        if self.method == "plugin":
            return {}
        return {"most confident errors": (calibrated.confidence, ~calibrated.correct)}

    def rules(self, parts: Sequence[Sample]) -> list[FittedRule[Any]]:
        classes = parts[0].classes
        if len(self.alphas) == 1:
            columns = [[classes.index(name) for name in self.automate or classes]]
        else:
            columns = [[j] for j in range(len(classes))]
        predictions = [_Predictions.of(part, self.sensitivity, self.estimand) for part in parts]
        by_class = [
            self._rules([each.only(own) for each in predictions], alpha)
            for own, alpha in zip(columns, self.alphas, strict=True)
        ]
        zones: list[FittedRule[Any]] = []
        for each, rules in zip(predictions, zip(*by_class, strict=True), strict=True):
            zone = NeutralZone(
                **self.record(each.sample),
                rules=rules,
                method=self.method,
                delta=float(self.delta),
                sensitivity=float(self.sensitivity),
                estimand=self.estimand,
                automate=self.automate,
            )
            # The first place counts the deferred.
            counts = sum_by(zone._choices(each.predicted, each.scores) + 1, each.weights, len(classes) + 1)
            zones.append(replace(zone, automated_as=counts[1:].tolist()))
        return zones

    def _rules(self, parts: Sequence["_Predictions"], alpha: float | None) -> list[Rule]:
        """One threshold, with its evidence in each part."""
        if alpha is None:
            return [Rule(threshold=None, alpha=None, cases=p.cases, automated=0.0, errors=0.0) for p in parts]
        if self.method == "plugin":
            return [self._plugin_rule(part, alpha) for part in parts]
        if self.threshold is None:
            thresholds = certify.grid(alpha, self.sensitivity)
        else:
            thresholds = np.array([float(self.threshold)])
        cuts = self._cuts(thresholds)
        trials = [self._trial(part, cuts, alpha) for part in parts]
        fewest = min(part.flawless_units for part in parts)
        found, rules = last_of(passed_in_all(trials, self._levels(alpha, fewest))), []
        for part, trial in zip(parts, trials, strict=True):
            need = self._need(part, trial, alpha) if found is None else Need(found)
            automated = part.weights * (part.scores >= cuts[need.place])
            rules.append(
                Rule(
                    threshold=None if found is None else float(thresholds[found]),
                    alpha=alpha,
                    cases=part.cases,
                    automated=float(automated.sum()),
                    errors=float(automated @ part.wrong),
                    cases_needed=need.cases,
                    groups_needed=need.groups,
                )
            )
        return rules

    def _need(self, part: "_Predictions", trial: Trial, alpha: float) -> Need:
        """A part that could be certified alone needs no more cases than it has."""
        alone = last_of(passed_in_all([trial], self._levels(alpha, part.flawless_units)))
        if alone is None:
            return trial.need(self._levels(alpha, math.inf))
        return Need(alone, math.floor(part.cases))

    def _levels(self, alpha: float, units: float) -> FloatArray:
        """The part of delta that each threshold brings."""
        if self.threshold is not None:
            return np.array([self._each_delta])
        if self.estimand == "group":
            # The betting test gains nothing from the share that lets a flawless sample certify.
            units = math.inf
        return self._each_delta * certify.shares(alpha, self._each_delta, units)

    def _cuts(self, thresholds: FloatArray) -> FloatArray:
        """The least R that each threshold automates."""
        return least_reliability(most_doubt(thresholds, self.sensitivity), self.sensitivity)

    def _trial(self, part: "_Predictions", cuts: FloatArray, alpha: float) -> Trial:
        tally = Tally(part.scores, part.wrong, cuts, part.sample.design)
        trial = tally.error_trial(alpha, self._each_delta, part.error_weights, part.cases)
        if self.estimand == "group":
            return replace(trial, pvalues=tally.group_pvalues(alpha), is_binomial=False)
        if self.estimated is None:
            return trial
        schema = part.sample.scores.schema
        order = np.argsort(
            [schema.position(name, "prevalence's key") for name in self.estimated.estimate.index]
        )
        covariance = self.estimated.covariance.to_numpy()[np.ix_(order, order)]
        return replace(
            trial, pvalues=tally.with_share_error(trial.pvalues, alpha, covariance), is_binomial=False
        )

    def _plugin_rule(self, part: "_Predictions", alpha: float) -> Rule:
        rows = part.rows & (part.weights > 0)
        levels, automated, errors = running_counts(part.scores[rows], part.wrong[rows], part.weights[rows])
        last_tie = np.searchsorted(-levels, -self._cuts(levels), side="right") - 1
        automated, errors = automated[last_tie], errors[last_tie]
        if self.deferral_rate is None:
            places = np.flatnonzero(errors <= alpha * automated * (1 + 1e-12))[-1:]
        else:
            deferred = automated[-1] - automated
            places = np.flatnonzero(deferred <= self.deferral_rate * automated[-1] * (1 + 1e-12))[:1]
        return Rule(
            threshold=float(levels[places[0]]) if len(places) else None,
            alpha=alpha if self.deferral_rate is None else None,
            cases=part.cases,
            automated=float(automated[places].sum()),
            errors=float(errors[places].sum()),
        )


@dataclass(frozen=True)
class _Predictions:
    """Each row's most probable class, its R, and what it counts for. R is -1 in a row that is left out."""

    sample: Sample
    predicted: IntArray
    scores: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, sample: Sample, sensitivity: float, estimand: str) -> "_Predictions":
        weights = sample.weights
        if estimand == "group" and sample.groups is not None:
            weights = weights / sum_by(sample.groups, weights)[sample.groups]
        scores = reliability_score(sample.probs, sensitivity=sensitivity)
        return cls(sample, sample.predicted, scores, weights)

    def only(self, columns: Sequence[int]) -> "_Predictions":
        if len(columns) == len(self.sample.classes):
            return self
        return replace(self, scores=np.where(np.isin(self.predicted, columns), self.scores, -1.0))

    @cached_property
    def rows(self) -> BoolArray:
        return np.asarray(self.scores >= 0)

    @property
    def wrong(self) -> BoolArray:
        return np.asarray(self.predicted != self.sample.labels)

    @cached_property
    def cases(self) -> float:
        return float(self.weights @ self.rows)

    @cached_property
    def error_weights(self) -> FloatArray:
        """What each row would weigh, had it been wrongly predicted as a class that is left in."""
        predicted = np.where(self.rows, self.predicted, self.predicted[self.rows.argmax()])
        return self.sample.design.weights_if(predicted, other=True)

    @cached_property
    def flawless_units(self) -> float:
        """The independent cases that these rows would be worth if all were right."""
        design, weights = self.sample.design, self.weights * self.rows
        if not weights.any():
            return 0.0
        units = self.cases / float(self.error_weights.max())
        if design.groups is None:
            return units
        return (
            units
            * float(weights @ design.case_weights)
            / float(np.square(sum_by(design.groups, weights)).sum())
        )
