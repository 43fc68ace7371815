"""The measures of decisions: calling a case positive from some risk on, and deferring it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray
from geostat.exceptions import InputError
from geostat.inference.interval import Interval, mover_difference, mover_ratio, transformed
from geostat.inference.means import mean_interval
from geostat.inference.proportions import proportion_interval
from geostat.inference.standard import standard_ratio
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample
from geostat.metrics.binary import OneClass
from geostat.metrics.binned import outcome_weights
from geostat.metrics.ranking import auroc_interval
from geostat.simplex import reliability_score

DEFERRED = -1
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
        return cls(one, one.risk >= threshold, odds=threshold / (1 - threshold))

    def sensitivity(self, alpha: float) -> Interval:
        return self._share(self.positive, self.one.event, alpha, hit_is_event=True, miss_is_event=True)

    def specificity(self, alpha: float) -> Interval:
        return self._share(~self.positive, ~self.one.event, alpha)

    def ppv(self, alpha: float) -> Interval:
        return self._share(self.one.event, self.positive, alpha, hit_is_event=True)

    def npv(self, alpha: float) -> Interval:
        return self._share(~self.one.event, ~self.positive, alpha, miss_is_event=True)

    def net_benefit(self, alpha: float) -> Interval:
        """From the limits of the true and the false positives, which stay sound when either are few."""
        design, event = self.one.sample.design, self.one.event
        if design.is_standard:
            return mean_interval(self._benefits, design, alpha)
        if design.prevalence is not None:
            return transformed(self.standardized_net_benefit(alpha), lambda value: value * design.mean(event))
        true, false = self.positive & event, self.positive & ~event
        harm = transformed(self._share(false, None, alpha), lambda share: share * self.odds)
        gain = self._share(true, None, alpha, hit_is_event=True, miss_is_event=True)
        return mover_difference(harm, gain, design.correlation(true, false))

    def net_benefit_change(self, second: "Cut", alpha: float) -> Interval:
        change = 1.0 * second.positive - self.positive
        return second.one.mean_interval(change, -second.odds * change, alpha, is_sparse=True)

    def standardized_net_benefit(self, alpha: float) -> Interval:
        """The sensitivity, less the odds times the false positives for each event."""
        design, event = self.one.sample.design, self.one.event
        if design.is_standard:
            return standard_ratio(self._benefits, 1.0 * event, design, alpha)
        false, rate = self.positive & ~event, design.mean(event)
        if design.prevalence is not None:
            harm = transformed(
                self.specificity(alpha), lambda value: (1 - value) * self.odds * (1 - rate) / rate
            )
        else:
            share = self._share(false, false | event, alpha, miss_is_event=True)
            harm = transformed(share, lambda value: self.odds * value / (1 - value) if value < 1 else np.inf)
        found = self.sensitivity(alpha)
        influences = event * (self.positive - found.estimate), false - event * design.mean(false) / rate
        return mover_difference(harm, found, design.correlation(*influences))

    @property
    def _benefits(self) -> FloatArray:
        return np.asarray(self.positive * np.where(self.one.event, 1.0, -self.odds))

    def _share(
        self,
        hit: BoolArray,
        among: BoolArray | None,
        alpha: float,
        *,
        hit_is_event: bool = False,
        miss_is_event: bool = False,
    ) -> Interval:
        """Whether a hit or a miss is an event says what one more of them would weigh."""
        if_event, if_not = self.one.outcome_weights
        weights = (if_event if hit_is_event else if_not, if_event if miss_is_event else if_not)
        return proportion_interval(
            hit, among, self.one.sample.design, alpha, weights, assume_unseen_clusters=self.is_certified
        )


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
        return proportion_interval(self.deferred, None, self.sample.design.at_entry, alpha)

    def overall_error(self, alpha: float) -> Interval:
        weights = outcome_weights(self.sample, None)[::-1]
        return proportion_interval(~self.sample.correct, None, self.sample.design, alpha, weights)

    def error_capture(self, alpha: float) -> Interval:
        return proportion_interval(self.deferred, ~self.sample.correct, self.sample.design, alpha)

    def lift(self, alpha: float) -> Interval:
        return mover_ratio(self.error_capture(alpha), self.deferral_rate(alpha))

    def auroc(self, alpha: float) -> Interval:
        return auroc_interval(-self.scores, ~self.sample.correct, self.sample.design, alpha)
