"""Limits and tests for a rate: Clopper and Pearson's, their forms for weights and groups, and betting."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from geostat._types import BoolArray, FloatArray, IntArray
from geostat.exceptions import InputError
from geostat.inference.design import (
    Numbers,
    SamplingDesign,
    crossed,
    design_effect,
    korn_graubard_factor,
    sum_by,
)
from geostat.inference.interval import UNDEFINED, Interval
from geostat.inference.standard import standard_proportion

# For errors at the rate r under the limit alpha, the best stake is 1 - r / alpha.
STAKES = (0.15, 0.3, 0.5, 0.75, 0.99)
_MOST_CELLS = 1000


@dataclass(frozen=True)
class Counts:
    """For each of several proportions, the summed weights and squared weights of its events and others.

    Clopper and Pearson's upper limit is a quantile of ``A / (A + B)``, where each event, and one more,
    adds an exponential variable to A, and each other case adds one to B. With weights the variables are
    weighted, the extra one by the largest weight that an event could have, and A and B are each matched to
    a gamma law, as Fay and Feuer (1997) do for one weighted count. A design ``effect`` scales the variances.
    """

    events: FloatArray
    others: FloatArray
    event_squares: FloatArray
    other_squares: FloatArray
    effect: Numbers = 1.0

    @property
    def total(self) -> FloatArray:
        return self.events + self.others

    @property
    def rate(self) -> FloatArray:
        return self.events / np.maximum(self.total, 1e-300)

    @property
    def iid_variance(self) -> FloatArray:
        """Of the weighted sum of ``event - rate``, if the cases were independent."""
        return (1 - self.rate) ** 2 * self.event_squares + self.rate**2 * self.other_squares

    @property
    def one_more_case(self) -> FloatArray:
        """The variance that a case of typical weight can add."""
        return ((self.event_squares + self.other_squares) / self.total) ** 2

    def pvalues(self, rate: float, event_weight: Numbers) -> FloatArray:
        """Against a true proportion of at least ``rate``. With equal weights, the binomial tail."""
        a, b, ratio = self._gamma_laws(event_weight)
        return np.where(self.others > 0, special.betaincc(a, b, rate / (rate + (1 - rate) * ratio)), 1.0)

    def limits(
        self, alpha: float, event_weight: Numbers, other_weight: Numbers
    ) -> tuple[FloatArray, FloatArray]:
        a, b, ratio = self._gamma_laws(event_weight)
        u = special.betaincinv(a, b, 1 - alpha / 2)
        high = np.where(self.others > 0, u * ratio / (u * ratio + 1 - u), 1.0)
        mirror = Counts(self.others, self.events, self.other_squares, self.event_squares, self.effect)
        b, a, ratio = mirror._gamma_laws(other_weight)
        u = special.betaincinv(a, b, alpha / 2)
        return np.where(self.events > 0, u / (u + (1 - u) * ratio), 0.0), high

    def with_groups(
        self, cluster_variance: FloatArray, squared_sizes: FloatArray, alpha: float, correlation: float | None
    ) -> "Counts":
        """At Korn and Graubard's effective size, which is never below that for groups whose rows all agree.

        A ``correlation`` of None assumes unseen clusters: three whole groups of events, not three events.
        """
        squares = np.maximum(self.event_squares + self.other_squares, 1e-100)
        total = np.maximum(self.total, 1e-100)
        size, weight = np.maximum(squared_sizes / squares, 1.0), squares / total
        if correlation is None:
            weight, correlation = weight * np.sqrt(size), 1.0
        effect = design_effect(cluster_variance, self.iid_variance, size, weight, correlation)
        units = total**2 / np.maximum(squared_sizes, 1e-100)
        # A lone group shows nothing of how groups differ.
        effect = np.where(
            units > 1 + 1e-9, np.minimum(effect * korn_graubard_factor(units, alpha), size), size
        )
        return replace(self, effect=effect)

    def _gamma_laws(self, event_weight: Numbers) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The shapes of A and B, and the ratio of their scales."""
        extra = event_weight * np.maximum(self.effect, 1.0)
        mean, others = self.events + extra, np.maximum(self.others, 1e-100)
        first = (self.effect * self.event_squares + extra**2) / mean
        second = np.maximum(self.effect * self.other_squares / others, 1e-100)
        return mean / first, others / second, first / second


def binomial_limits(events: Numbers, n: Numbers, alpha: float) -> tuple[FloatArray, FloatArray]:
    events, others = np.asarray(events), np.asarray(n - events)
    return Counts(events, others, events, others).limits(alpha, 1.0, 1.0)


def proportion_method(design: SamplingDesign) -> str:
    name = "Clopper-Pearson" if design.groups is None else "Korn-Graubard"
    return f"weighted {name}" if design.is_weighted else name


def count_events(
    event: BoolArray,
    cell: IntArray,
    rows: BoolArray | slice,
    design: SamplingDesign,
    alpha: float,
    assume_unseen_clusters: bool = False,
) -> Counts:
    """The counts in each ``cell`` of the chosen ``rows``, with the design's effect on them."""
    event, cell, weights = event[rows], cell[rows], design.weights[rows]
    squares = weights * design.case_weights[rows]
    counts = Counts(
        events=sum_by(cell, weights * event),
        others=sum_by(cell, weights * ~event),
        event_squares=sum_by(cell, squares * event),
        other_squares=sum_by(cell, squares * ~event),
    )
    if design.groups is not None:
        variance, squared_sizes = _cluster_moments(counts, event, cell, weights, design.groups[rows])
        correlation = None if assume_unseen_clusters else design.intraclass_correlation
        return counts.with_groups(variance, squared_sizes, alpha, correlation)
    if design.prevalence is not None and design.sampling_weights is None:
        sizes = sum_by(design.labels, design.counts)
        return _with_strata(counts, weights * (event - counts.rate[cell]), cell, design.labels[rows], sizes)
    return counts


def _cluster_moments(
    counts: Counts, event: BoolArray, cell: IntArray, weights: FloatArray, groups: IntArray
) -> tuple[FloatArray, FloatArray]:
    """For each cell, the variance over its groups, allowing for their leverage, and their squared sizes."""
    member, _, own_cell = crossed(groups, cell)
    residuals = sum_by(member, weights * (event - counts.rate[cell]))
    sizes = sum_by(member, weights)
    leverage = np.minimum(sizes / counts.total[own_cell], 1 - 1e-12)
    return sum_by(own_cell, residuals**2 / (1 - leverage)), sum_by(own_cell, sizes**2)


def _with_strata(
    counts: Counts, residuals: FloatArray, cell: IntArray, strata: IntArray, sizes: FloatArray
) -> Counts:
    """Fixing the strata's sizes takes away the variance between them."""
    member, stratum, own_cell = crossed(strata, cell)
    between = sum_by(own_cell, sum_by(member, residuals) ** 2 / sizes[stratum])
    return replace(counts, effect=1 - between / (counts.iid_variance + counts.one_more_case))


def _with_estimated_weights(
    counts: Counts, event: BoolArray, among: BoolArray | None, design: SamplingDesign
) -> Counts:
    """Censoring weights that are estimated adapt to the sample, which takes some variance away."""
    residuals = event - counts.rate[0]
    if among is not None:
        residuals = residuals * among
    variance = design.row_counts @ design.case_errors(residuals) ** 2
    ratio = (variance + counts.one_more_case) / (counts.iid_variance + counts.one_more_case)
    return replace(counts, effect=counts.effect * ratio)


def proportion_interval(
    event: BoolArray,
    among: BoolArray | None,
    design: SamplingDesign,
    alpha: float,
    weights: tuple[FloatArray, FloatArray] | None = None,
    *,
    assume_unseen_clusters: bool = False,
) -> Interval:
    """The share of events ``among`` some rows. Exact for independent rows of equal weight.

    ``weights`` are those that each case would have as an event, and as a non-event, where the class decides.
    """
    if among is not None and not design.weights[among].any():
        return UNDEFINED
    if design.is_standard:
        return standard_proportion(event, np.ones_like(event) if among is None else among, design, alpha)
    rows, cell = slice(None) if among is None else among, np.zeros(len(event), dtype=np.intp)
    counts = count_events(event, cell, rows, design, alpha, assume_unseen_clusters)
    if design.censoring is not None:
        counts = _with_estimated_weights(counts, event, among, design)
    event_weight, other_weight = (float(each.max()) for each in weights or (design.case_weights,) * 2)
    low, high = counts.limits(alpha, event_weight, other_weight)
    return Interval(float(counts.rate[0]), float(low[0]), float(high[0]), proportion_method(design))


def cell_limits(
    event: BoolArray,
    cell: IntArray,
    design: SamplingDesign,
    alpha: float,
    weights: tuple[FloatArray, FloatArray],
) -> tuple[FloatArray, FloatArray, list[str]]:
    """``proportion_interval`` in every cell: the lower and upper limits, and the methods."""
    n_cells = int(cell.max()) + 1
    if not design.is_standard and design.censoring is None:
        counts = count_events(event, cell, slice(None), design, alpha)
        return *counts.limits(alpha, weights[0].max(), weights[1].max()), [
            proportion_method(design)
        ] * n_cells
    if n_cells > _MOST_CELLS:
        raise InputError(
            f"There are {n_cells:,} occupied bins. With standard intervals or censoring, use at most "
            f"{_MOST_CELLS:,}."
        )
    found = [proportion_interval(event, cell == k, design, alpha, weights) for k in range(n_cells)]
    low, high = np.transpose([(each.low, each.high) for each in found])
    return low, high, [each.method for each in found]


def betting_pvalues(log_capital: Callable[[float], FloatArray]) -> FloatArray:
    """P-values for the mean of bounded values, valid in finite samples (Waudby-Smith and Ramdas, 2024).

    If independent values are at most 1 and have a mean of at least 0, then ``prod(1 - stake x value)`` has a
    mean of at most 1 for any stake up to 1, and so has a mixture over stakes. By Markov's inequality its
    reciprocal is a p-value. The stakes are fixed, so the order of the values does not matter.

    ``log_capital`` gives, for a stake, the sum of ``log(1 - stake x value)`` under each hypothesis.
    """
    mixture = special.logsumexp([log_capital(stake) for stake in STAKES], axis=0) - np.log(len(STAKES))
    return np.asarray(np.exp(-np.maximum(mixture, 0.0)))


def flawless_values_needed(alpha: float, delta: float) -> int:
    """The fewest groups with no error that can show a rate of at most alpha."""
    sizes = np.arange(1, 3 * np.log(len(STAKES) / delta) / alpha)
    pvalues = betting_pvalues(lambda stake: sizes * np.log1p(stake * alpha / (1 - alpha)))
    return int(sizes[np.argmax(pvalues <= delta)])
