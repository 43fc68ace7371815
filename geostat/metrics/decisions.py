"""The measures of decisions: calling a case positive from some risk on, and deferring it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray
from geostat.deployable import DEFERRED
from geostat.exceptions import InputError
from geostat.inference.interval import Interval, mover_difference, mover_ratio, transformed
from geostat.inference.means import mean_interval
from geostat.inference.proportions import proportion_interval
from geostat.inference.standard import standard_ratio
from geostat.inputs.options import check_fraction
from geostat.inputs.precision import reaches
from geostat.inputs.sample import Sample
from geostat.metrics.binary import OneClass
from geostat.metrics.binned import outcome_weights
from geostat.metrics.ranking import auroc_interval
from geostat.simplex import reliability_score

MOST_THRESHOLDS = 1000


def read_thresholds(thresholds: float | Iterable[float]) -> list[float]:
    if isinstance(thresholds, str) or not isinstance(thresholds, Iterable):
        thresholds = [thresholds]
    given = list(thresholds)
    if not 0 < len(given) <= MOST_THRESHOLDS:
        raise InputError(f"Give from 1 to {MOST_THRESHOLDS:,} thresholds; there are {len(given):,}.")
    for threshold in given:
        check_fraction("A threshold, which is a risk such as 0.1,", threshold)
    return list(dict.fromkeys(map(float, given)))


@dataclass(frozen=True)
class Cut:
    """The cases that are called positive. With ``is_certified``, limits allow for unseen clusters.

    ``odds`` are what a false positive costs in true ones, which only net benefit needs.
    """

    one: OneClass
    positive: BoolArray
    is_certified: bool = False
    odds: float = np.nan

    @classmethod
    def at(cls, one: OneClass, threshold: float) -> "Cut":
        return cls(one, reaches(one.risk, threshold), odds=threshold / (1 - threshold))

    def sensitivity(self, alpha: float) -> Interval:
        return self.one.share_of(True, self.positive, alpha, is_certified=self.is_certified)

    def specificity(self, alpha: float) -> Interval:
        return self.one.share_of(False, ~self.positive, alpha, is_certified=self.is_certified)

    def ppv(self, alpha: float) -> Interval:
        return self.one.event_share(self.positive, alpha, is_certified=self.is_certified)

    def npv(self, alpha: float) -> Interval:
        missed = self.one.event_share(~self.positive, alpha, is_certified=self.is_certified)
        return transformed(missed, lambda share: 1 - share)

    def net_benefit(self, alpha: float) -> Interval:
        """From the limits of the true and the false positives, which stay sound when either are few."""
        design, event = self.one.sample.design, self.one.event
        if design.is_standard:
            return mean_interval(self._benefits, design, alpha)
        if design.prevalence is not None:
            return transformed(self.standardized_net_benefit(alpha), lambda value: value * design.mean(event))
        true, false = self.positive & event, self.positive & ~event
        gain, alarms = (
            proportion_interval(rows, None, design, alpha, (weights[self.positive], design.case_weights))
            for rows, weights in zip((true, false), self.one.outcome_weights, strict=True)
        )
        harm = transformed(alarms, lambda share: share * self.odds)
        return mover_difference(harm, gain, design.correlation(true, false))

    def net_benefit_change(self, second: "Cut", alpha: float) -> Interval:
        change, (if_event, if_not) = 1.0 * second.positive - self.positive, second.one.outcome_weights
        steps = np.maximum(if_event, second.odds * if_not)
        return second.one.mean_interval(change, -second.odds * change, alpha, steps)

    def standardized_net_benefit(self, alpha: float) -> Interval:
        """The sensitivity, less the odds times the false positives for each event."""
        design, event = self.one.sample.design, self.one.event
        if design.is_standard:
            return standard_ratio(self._benefits, event.astype(np.float64), design, alpha)
        false, rate = self.positive & ~event, design.mean(event)
        if design.prevalence is not None:
            harm = transformed(
                self.specificity(alpha), lambda value: (1 - value) * self.odds * (1 - rate) / rate
            )
        else:
            if_event, if_not = self.one.outcome_weights
            share = proportion_interval(
                false, false | event, design, alpha, (if_not[self.positive], if_event)
            )
            harm = transformed(share, lambda value: self.odds * value / (1 - value) if value < 1 else np.inf)
        found = self.sensitivity(alpha)
        influences = event * (self.positive - found.estimate), false - event * design.mean(false) / rate
        return mover_difference(harm, found, design.correlation(*influences))

    @property
    def _benefits(self) -> FloatArray:
        return np.asarray(self.positive * np.where(self.one.event, 1.0, -self.odds))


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

    @property
    def wrong(self) -> BoolArray:
        return np.asarray(self.choices != self.sample.labels)

    def automated_error(self, alpha: float, column: int | None = None) -> Interval:
        """Among all automated cases, or those decided as one class. It is what a guarantee is about."""
        among = ~self.deferred if column is None else self.choices == column
        if_right, if_wrong = outcome_weights(self.sample, column)
        weights = if_wrong[among], if_right[among]
        return proportion_interval(
            self.wrong, among, self.sample.design, alpha, weights, assume_unseen_clusters=True
        )

    def deferral_rate(self, alpha: float) -> Interval:
        design = self.sample.design.at_entry
        weights = design.case_weights[self.deferred], design.case_weights[~self.deferred]
        return proportion_interval(self.deferred, None, design, alpha, weights)

    def overall_error(self, alpha: float) -> Interval:
        weights = outcome_weights(self.sample, None)[::-1]
        return proportion_interval(~self.sample.correct, None, self.sample.design, alpha, weights)

    def error_capture(self, alpha: float) -> Interval:
        if_wrong = outcome_weights(self.sample, None)[1]
        weights = if_wrong[self.deferred], if_wrong[~self.deferred]
        return proportion_interval(self.deferred, ~self.sample.correct, self.sample.design, alpha, weights)

    def lift(self, alpha: float) -> Interval:
        return mover_ratio(self.error_capture(alpha), self.deferral_rate(alpha))

    def auroc(self, alpha: float) -> Interval:
        return auroc_interval(doubt(self.sample.probs), ~self.sample.correct, self.sample.design, alpha)


def doubt(probs: FloatArray) -> FloatArray:
    """One less the reliability score, to rank cases by. Cases that differ only by rounding error tie."""
    return (1 - reliability_score(probs)).astype(np.float32).astype(np.float64)
