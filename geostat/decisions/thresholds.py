"""What calling a case positive from some risk on would do."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, Label, Prevalence
from geostat.exceptions import InputError
from geostat.inference.interval import Interval, mover_difference, transformed
from geostat.inference.proportions import proportion_interval
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import read_sample
from geostat.metrics.measures import Measure, by_key, measure_all, measure_frame
from geostat.metrics.one_class import OneClass, read_event

MOST_THRESHOLDS = 1000


@shared
def threshold_measures(
    labels: Data,
    probs: Data,
    thresholds: float | Iterable[float],
    event: Label | None = None,
    *,
    alpha: float = 0.05,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> pd.DataFrame:
    """Sensitivity, specificity, predictive values and net benefit, where a risk >= threshold is positive.

    Parameters
    ----------
    thresholds
        Risks between 0 and 1, fixed before the rows were seen. For one chosen from them, use ``fit_triage``.

    Returns
    -------
    DataFrame
        Indexed by threshold and measure: ``sensitivity``, ``specificity``, ``ppv``, ``npv``, ``net_benefit``
        (true positives less false ones times the threshold's odds, for each case) and
        ``standardized_net_benefit`` (for each event).

    References
    ----------
    Vickers and Elkin (2006), Decision curve analysis.

    Examples
    --------
    >>> table = threshold_measures([0, 0, 0, 1, 1], [0.1, 0.1, 0.3, 0.1, 0.6], [0.2])
    >>> table.loc[0.2, "estimate"][["sensitivity", "npv", "net_benefit"]].round(3).tolist()
    [0.5, 0.667, 0.15]
    """
    check_fraction("alpha", alpha)
    cuts = read_thresholds(thresholds)
    one = read_event(
        read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence, groups), event
    )
    lines = {
        (cut, key): found
        for cut in cuts
        for key, found in measure_all(AT_THRESHOLD, Cut.at(one, cut), alpha).items()
    }
    return measure_frame(lines, ["threshold", "measure"])


def read_thresholds(thresholds: float | Iterable[float]) -> list[float]:
    given = (
        list(thresholds)
        if isinstance(thresholds, Iterable) and not isinstance(thresholds, str)
        else [thresholds]
    )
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
        return self._share(self.positive, self.one.event, alpha, 0, 0)

    def specificity(self, alpha: float) -> Interval:
        return self._share(~self.positive, ~self.one.event, alpha, 1, 1)

    def ppv(self, alpha: float) -> Interval:
        return self._share(self.one.event, self.positive, alpha, 0, 1)

    def npv(self, alpha: float) -> Interval:
        return self._share(~self.one.event, ~self.positive, alpha, 1, 0)

    def net_benefit(self, alpha: float) -> Interval:
        """From the limits of the true and the false positives, which stay sound when either are few."""
        design, event = self.one.sample.design, self.one.event
        if design.prevalence is not None:
            return transformed(self.standardized_net_benefit(alpha), lambda value: value * design.mean(event))
        true, false = self.positive & event, self.positive & ~event
        harm = transformed(self._share(false, None, alpha, 1, 1), lambda share: share * self.odds)
        return mover_difference(harm, self._share(true, None, alpha, 0, 0), design.correlation(true, false))

    def standardized_net_benefit(self, alpha: float) -> Interval:
        """The sensitivity, less the odds times the false positives for each event."""
        design, event = self.one.sample.design, self.one.event
        false, rate = self.positive & ~event, design.mean(event)
        if design.prevalence is not None:
            harm = transformed(
                self.specificity(alpha), lambda value: (1 - value) * self.odds * (1 - rate) / rate
            )
        else:
            share = self._share(false, false | event, alpha, 1, 0)
            harm = transformed(share, lambda value: self.odds * value / (1 - value) if value < 1 else np.inf)
        found = self.sensitivity(alpha)
        influences = event * (self.positive - found.estimate), false - event * design.mean(false) / rate
        return mover_difference(harm, found, design.correlation(*influences))

    def _share(self, hit: BoolArray, among: BoolArray | None, alpha: float, *kinds: int) -> Interval:
        """``kinds`` say whether a hit, and a miss, is an event (0) or not (1)."""
        one = self.one
        weights = one.outcome_weights[kinds[0]], one.outcome_weights[kinds[1]]
        return proportion_interval(
            hit, among, one.sample.design, alpha, weights, assume_unseen_clusters=self.is_certified
        )


def _net_benefit_difference(first: Cut, second: Cut, alpha: float) -> Interval:
    change = 1.0 * second.positive - first.positive
    return second.one.mean_interval(change, -second.odds * change, alpha, is_sparse=True)


AT_THRESHOLD: dict[str, Measure[Cut]] = by_key(
    Measure("sensitivity", "Sensitivity", "high", Cut.sensitivity),
    Measure("specificity", "Specificity", "high", Cut.specificity),
    Measure("ppv", "Positive predictive value (PPV)", "high", Cut.ppv),
    Measure("npv", "Negative predictive value (NPV)", "high", Cut.npv),
    Measure("net_benefit", "Net benefit", "high", Cut.net_benefit, _net_benefit_difference),
    Measure("standardized_net_benefit", "Standardized net benefit", "high", Cut.standardized_net_benefit),
)
