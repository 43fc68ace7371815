"""What each threshold of a sequence automates, with the p-value of "its error is above alpha"."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from geostat._types import BoolArray, FloatArray, IntArray
from geostat.inference.design import SamplingDesign, sum_by
from geostat.inference.proportions import Counts, betting_pvalues
from geostat.rules.certify import POWER, cases_for_power

_NEXT_ERRORS = 10


class Need(NamedTuple):
    """The most promising threshold, and the cases and groups that would certify it at its rates."""

    place: int
    cases: int | None = None
    groups: int | None = None


@dataclass(frozen=True)
class Trial:
    """One target, tested on one sample at each threshold.

    ``error_weight`` is the most that one more error could weigh, and ``cases`` the size that advice scales.
    """

    counts: Counts
    pvalues: FloatArray
    alpha: float
    error_weight: FloatArray | float
    cases: float
    n_groups: int | None
    is_binomial: bool = True

    def need(self, levels: FloatArray) -> Need:
        """A search certifies something just when a start is rejected at its own level, so only they count."""
        counts, rate, alpha = self.counts, self.counts.rate, self.alpha
        if counts.events[-1] == 0:
            levels = np.append(levels[:-1], levels.sum())
        # A handful of cases at the very top says nothing of the rates that a larger sample would have.
        starts = np.flatnonzero((levels > 0) & (rate < alpha) & (counts.total >= min(10, self.cases)))
        if not (len(starts) and self.is_binomial and self.cases):
            return Need(int(np.argmin(self.pvalues)))
        # How many independent, automated cases each case is worth.
        worth = counts.total / (counts.effect * self.error_weight * self.cases)
        divergence = special.rel_entr(rate, alpha) + special.rel_entr(1 - rate, 1 - alpha)
        place = int(starts[np.argmin(-np.log(levels[starts]) / (divergence * worth)[starts])])
        independent = cases_for_power(alpha, float(levels[place]), float(rate[place]), 1.0, POWER)
        if independent is None:
            return Need(place)
        cases = max(math.ceil(independent / worth[place] - 1e-9), math.floor(self.cases) + 1)
        if self.n_groups is None:
            return Need(place, cases)
        # The design effect stays as it is only if the groups keep their size, and grow in number.
        return Need(place, cases, math.ceil(self.n_groups * cases / self.cases - 1e-9))


@dataclass(frozen=True)
class Tally:
    """A row is automated by the ``thresholds``, which fall, that its score reaches."""

    scores: FloatArray
    wrong: BoolArray
    thresholds: FloatArray
    design: SamplingDesign

    def error_trial(self, alpha: float, delta: float, error_weights: FloatArray, cases: float) -> Trial:
        """Of the share of automated rows that are wrong. ``error_weights`` are the rows' as errors."""
        return self._trial(self.counts(delta), alpha, error_weights, cases)

    def share_trial(self, alpha: float, delta: float, error_weights: FloatArray) -> Trial:
        """Of the share of wrong rows that are automated."""
        cases = float(self.design.row_counts @ (self.wrong & (self.design.weights > 0)))
        return self._trial(self.share_of_wrong(delta), alpha, error_weights, cases)

    def _trial(self, counts: Counts, alpha: float, error_weights: FloatArray, cases: float) -> Trial:
        follow_up, error_weight = self.design.follow_up, self._heaviest_error(error_weights)
        trial = Trial(
            counts, counts.pvalues(alpha, error_weight), alpha, error_weight, cases, self.design.n_groups
        )
        if follow_up is None or follow_up.reaches_horizon:
            return trial
        # The weights then stand for too few cases without the event, so nothing can be shown.
        return replace(trial, pvalues=np.ones(len(self.thresholds)), is_binomial=False)

    def _heaviest_error(self, weights: FloatArray) -> FloatArray | float:
        """The most that one more error could weigh at each threshold.

        Where sampling weights vary with the score, that is the largest among the rows that it automates. The
        rows as far as the next few errors count too, in case it is the errors that were sampled less.
        """
        if self.design.sampling_weights is None:
            return float(weights.max())
        order = np.argsort(-self.scores)
        rising = -self.scores[order]
        errors = np.append(
            0.0, np.cumsum((self.design.row_counts * self.wrong * (self.design.weights > 0))[order])
        )
        automated = np.searchsorted(rising, -self.thresholds, side="right")
        reach = np.minimum(np.searchsorted(errors, errors[automated] + _NEXT_ERRORS), len(order))
        with_ties = np.searchsorted(rising, rising[reach - 1], side="right")
        return np.asarray(np.maximum.accumulate(weights[order])[with_ties - 1])

    def counts(self, delta: float) -> Counts:
        """The automated errors as events, with each threshold's design effect."""
        design, wrong = self.design, self.wrong
        if design.unequal_weights is None:
            errors, right = (
                (len(part) - np.searchsorted(np.sort(part), self.thresholds)).astype(np.float64)
                for part in (self.scores[wrong], self.scores[~wrong])
            )
            counts = Counts(errors, right, errors, right)
        else:
            powers = (design.weights, design.weights * design.case_weights)
            counts = Counts(
                *(self._running(self._first, v * side) for v in powers for side in (wrong, ~wrong))
            )
        if design.groups is None:
            return counts
        (size, size_before), (errors, errors_before) = map(
            self._in_groups, (design.weights, design.weights * wrong)
        )
        first = self._first[self._order]
        nn = self._running(first, size**2 - size_before**2)
        ne = self._running(first, size * errors - size_before * errors_before)
        ee = self._running(first, errors**2 - errors_before**2)
        variance = ee - 2 * counts.rate * ne + counts.rate**2 * nn
        return counts.with_groups(variance, nn, min(delta, 0.25), correlation=None)

    def with_share_error(self, pvalues: FloatArray, alpha: float, covariance: FloatArray) -> FloatArray:
        """The p-values, once the error of the estimated class shares that weight the rows is allowed for.

        What is tested is ``g = sum_k share_k m_k``, where m_k is class k's mean of
        ``automated x (wrong - alpha)``. Each p-value implies a standard error of g, and ``m' covariance m``
        is added to its square.
        """
        design, size = self.design, len(self.thresholds) + 1
        own = design.weights / sum_by(design.labels, design.weights)[design.labels]
        automated, errors = (
            sum_by(design.labels * size + self._first, v, len(covariance) * size)
            .reshape(-1, size)
            .cumsum(axis=1)[:, :-1]
            for v in (own, own * self.wrong)
        )
        means, z = errors - alpha * automated, -special.ndtri(np.maximum(pvalues, 1e-300))
        gap = sum_by(design.labels, design.weights) @ means / design.nobs
        ratio = np.maximum((means * (covariance @ means)).sum(axis=0), 0) / np.maximum(gap**2, 1e-100)
        z = np.maximum(z, 0.0)
        return np.asarray(np.maximum(special.ndtr(-z / np.sqrt(1 + z**2 * ratio)), pvalues))

    def share_of_wrong(self, delta: float) -> Counts:
        """Among the ``wrong`` rows alone, those that are automated as events."""
        design, first = self.design, self._first
        weights = design.weights * self.wrong
        events, squares = (self._running(first, v) for v in (weights, weights * design.case_weights))
        others, other_squares = (
            np.cumsum(sum_by(first, v, len(events) + 1)[::-1])[-2::-1]
            for v in (weights, weights * design.case_weights)
        )
        counts = Counts(events, others, squares, other_squares)
        if design.groups is None:
            return counts
        sizes, (errors, before) = sum_by(design.groups, weights), self._in_groups(weights)
        ne = self._running(first, weights * sizes[design.groups])
        ee, nn = self._running(first[self._order], errors**2 - before**2), np.full(len(events), sizes @ sizes)
        return counts.with_groups(ee - 2 * counts.rate * ne + counts.rate**2 * nn, nn, min(delta, 0.25), None)

    def group_pvalues(self, alpha: float) -> FloatArray:
        """Each group counts once, by its mean of ``automated x (wrong - alpha)``, which is bounded."""
        groups, counts = self.design.groups, self.design.row_counts
        assert groups is not None
        after, before = self._in_groups(
            counts / sum_by(groups, counts)[groups] * (self.wrong - alpha) / (1 - alpha)
        )
        first = self._first[self._order]
        return betting_pvalues(
            lambda stake: self._running(first, np.log1p(-stake * after) - np.log1p(-stake * before))
        )

    @cached_property
    def _first(self) -> IntArray:
        """The first threshold that automates each row."""
        return np.searchsorted(-self.thresholds, -self.scores)

    @cached_property
    def _order(self) -> IntArray:
        assert self.design.groups is not None
        return np.argsort(self.design.groups * (len(self.thresholds) + 1) + self._first)

    def _running(self, first: IntArray, values: FloatArray) -> FloatArray:
        return np.cumsum(sum_by(first, values, len(self.thresholds) + 1)[:-1])

    def _in_groups(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each group's running sum after, and before, each of its rows, in order of automation."""
        assert self.design.groups is not None
        values, opens = values[self._order], np.diff(self.design.groups[self._order], prepend=-1) != 0
        total = np.cumsum(values)
        after = total - (total - values)[opens][np.cumsum(opens) - 1]
        return after, after - values
