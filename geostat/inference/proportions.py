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
_MOST_CELLS = 100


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
        size, typical = np.maximum(squared_sizes / squares, 1.0), squares / total
        # Pseudo-events far heavier than the real ones would drown what those show of the groups.
        sides = (self.event_squares, self.events), (self.other_squares, self.others)
        own = [np.divide(sums, seen, out=typical.copy(), where=seen > 0) for sums, seen in sides]
        weights = np.array([typical, np.minimum(*own)])
        if correlation is None:
            weights, correlation = weights * np.sqrt(size), 1.0
        effect = np.max(
            design_effect(cluster_variance, self.iid_variance, size, weights, correlation), axis=0
        )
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


def count_events(event: BoolArray, cell: IntArray, rows: BoolArray | slice, design: SamplingDesign) -> Counts:
    """The weighted counts in each ``cell`` of the chosen ``rows``."""
    event, cell, weights = event[rows], cell[rows], design.weights[rows]
    squares = weights * design.case_weights[rows]
    return Counts(
        events=sum_by(cell, weights * event),
        others=sum_by(cell, weights * ~event),
        event_squares=sum_by(cell, squares * event),
        other_squares=sum_by(cell, squares * ~event),
    )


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

    ``weights`` are those of the cases that could be one more event, and of those that could be one more
    non-event, were they so. By default any case could be either.
    """
    if among is None:
        among = np.ones(len(event), dtype=bool)
    if not design.weights @ among > 0:
        return UNDEFINED
    if design.is_standard:
        return standard_proportion(event, among, design, alpha)
    counts = count_events(event, np.zeros(len(event), dtype=np.intp), among, design)
    if design.groups is not None or design.has_fitted_weights:
        errors = design.case_errors(among * (event - counts.rate[0]))
        # Weights that are fitted to the sample take some of its variance away.
        variance, padding = design.row_counts @ errors**2, counts.one_more_case
        saving = (variance + padding) / (counts.iid_variance + padding)
        if design.groups is not None:
            sizes = design.unit_sums(among)
            leverage = np.minimum(sizes / counts.total, 1 - 1e-12)
            variance = (design.unit_totals(errors) ** 2 / (1 - leverage)).sum()
            correlation = None if assume_unseen_clusters else design.intraclass_correlation
            counts = counts.with_groups(variance / saving, sizes @ sizes, alpha, correlation)
        counts = replace(counts, effect=counts.effect * saving)
    heaviest = [
        each.max(initial=0.0) or design.case_weights.max() for each in weights or (design.case_weights,) * 2
    ]
    low, high = counts.limits(alpha, *heaviest)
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
    if n_cells <= _MOST_CELLS:
        cells = (cell == k for k in range(n_cells))
        found = [
            proportion_interval(event, rows, design, alpha, (weights[0][rows], weights[1][rows]))
            for rows in cells
        ]
        low, high = np.transpose([(each.low, each.high) for each in found])
        return low, high, [each.method for each in found]
    if design.is_standard:
        raise InputError(f"Standard intervals take at most {_MOST_CELLS} occupied bins, not {n_cells:,}.")
    # All at once, with the weights taken as fixed and the heaviest of all as the unseen one.
    counts = count_events(event, cell, slice(None), design)
    if design.groups is not None:
        part, _, own_cell = crossed(design.groups, cell)
        residuals, sizes = (sum_by(part, design.weights * v) for v in (event - counts.rate[cell], 1.0))
        leverage = np.minimum(sizes / counts.total[own_cell], 1 - 1e-12)
        variance = sum_by(own_cell, residuals**2 / (1 - leverage))
        counts = counts.with_groups(
            variance, sum_by(own_cell, sizes**2), alpha, design.intraclass_correlation
        )
    return *counts.limits(alpha, weights[0].max(), weights[1].max()), [proportion_method(design)] * n_cells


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
