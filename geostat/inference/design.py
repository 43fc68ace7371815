"""How the rows were sampled (counts, weights, strata, clusters, censoring), and the effect on variances."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from geostat._types import BoolArray, FloatArray, IntArray, IntervalKind
from geostat.inference.censoring import Censoring, KaplanMeier

Numbers = FloatArray | float

# With fewer independent units than this, large-sample formulas are not relied on.
FEW_UNITS = 100
# A kind of group with a mean count of 3 goes unseen 5% of the time.
PSEUDO_EVENTS = 3.0
LEAST_CORRELATION = 0.05
# As a share of the largest. Lighter cases count for nothing either way, and their powers would underflow.
_LEAST_WEIGHT = 1e-30


def sum_by(part: IntArray, values: FloatArray | BoolArray | None, size: int = 0) -> FloatArray:
    """``np.bincount`` with weights, which NumPy's own types take for a count."""
    return np.asarray(np.bincount(part, values, size), dtype=np.float64)


def crossed(first: IntArray, second: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """The pairs of codes that occur: each row's pair, and each pair's first and second code."""
    size = int(second.max()) + 1
    pairs, member = np.unique(first * size + second, return_inverse=True)
    return member, pairs // size, pairs % size


@dataclass(frozen=True, eq=False)
class SamplingDesign:
    """A row stands for ``counts`` cases. A unit, which is independent of the others, is a group or a case.

    With ``prevalence``, the classes are strata, and each is weighted to its share of the population.
    Weights average 1 over the cases, so their sum is ``nobs``, and never the population's size.
    With ``censoring``, a case that was lost keeps its row, with the weight 0 and a label that means nothing.
    """

    labels: IntArray
    counts: FloatArray | None = None
    sampling_weights: FloatArray | None = None
    prevalence: FloatArray | None = None
    groups: IntArray | None = None  # From 0, with no gap.
    class_factors: FloatArray | None = None  # The part of each sampling weight that its class decided.
    # How alike a group's rows are taken to be, where too few events were seen to tell.
    intraclass_correlation: float = 1.0
    censoring: Censoring | None = None
    intervals: IntervalKind = "adjusted"
    row_ranks: IntArray | None = None  # The order in which to resample, which the rows' contents fix.

    @property
    def is_standard(self) -> bool:
        return self.intervals == "standard"

    @property
    def is_weighted(self) -> bool:
        """Whether cases had unequal chances of inclusion, or of being followed."""
        return self.sampling_weights is not None or self.prevalence is not None or self.censoring is not None

    @property
    def has_fitted_weights(self) -> bool:
        """Whether the weights depend on the sample, through its classes' sizes or its censoring."""
        return self.prevalence is not None or self.censoring is not None

    @property
    def is_simple(self) -> bool:
        """Whether the cases are a simple random sample."""
        return not self.is_weighted and self.groups is None

    @property
    def nobs(self) -> float:
        return float(len(self.labels) if self.counts is None else self.counts.sum())

    @cached_property
    def n_groups(self) -> int | None:
        return None if self.groups is None else int(self.groups.max(initial=-1)) + 1

    @property
    def n_units(self) -> float:
        return self.n_groups or self.nobs

    @cached_property
    def row_counts(self) -> FloatArray:
        return np.ones(len(self.labels)) if self.counts is None else self.counts

    @property
    def at_entry(self) -> "SamplingDesign":
        """The design before anyone was lost, for what is known of every case, such as its risk."""
        return self if self.censoring is None else self._uncensored

    @cached_property
    def _uncensored(self) -> "SamplingDesign":
        return replace(self, censoring=None)

    @cached_property
    def follow_up(self) -> KaplanMeier | None:
        return None if self.censoring is None else KaplanMeier(self.censoring, self.at_entry.weights)

    @cached_property
    def case_weights(self) -> FloatArray:
        """The weight of one case of each row."""
        if self.follow_up is not None:
            return self.at_entry.case_weights * self.follow_up.factors
        weights = np.ones(len(self.labels)) if self.sampling_weights is None else self.sampling_weights
        if not self.is_weighted:
            return weights
        weights = np.maximum(weights / weights.max(initial=0.0), _LEAST_WEIGHT)
        if self.prevalence is not None:
            totals = sum_by(self.labels, self.row_counts * weights)
            weights = weights * self.prevalence[self.labels] / totals[self.labels]
        return np.asarray(weights * (self.nobs / float(self.row_counts @ weights or 1.0)))

    @cached_property
    def weights(self) -> FloatArray:
        """The weight of each row in an estimate."""
        return self.row_counts * self.case_weights if self.is_weighted else self.row_counts

    @property
    def unequal_weights(self) -> FloatArray | None:
        """``weights``, or None if all are 1, for which NumPy has faster paths."""
        return self.weights if self.is_weighted else self.counts

    @property
    def effective_size(self) -> float:
        """Kish's effective number of cases under the weights, with groups left out of account."""
        return self.nobs**2 / float(self.weights @ self.case_weights) if self.is_weighted else self.nobs

    @cached_property
    def kish_effective_size(self) -> float:
        """How many equal, independent units the rows are worth if each group acts as one."""
        if self.groups is None:
            return self.effective_size
        return self.nobs**2 / float(np.square(sum_by(self.groups, self.unequal_weights)).sum())

    @property
    def has_few_groups(self) -> bool:
        return self.groups is not None and self.kish_effective_size < FEW_UNITS

    @cached_property
    def class_weights(self) -> FloatArray | None:
        """The factor of a case's weight that its class decides, or None if the class plays no part."""
        if self.prevalence is None:
            return self.class_factors
        given = self.row_counts * (1.0 if self.sampling_weights is None else self.sampling_weights)
        factors = self.prevalence / sum_by(self.labels, given / given.max())
        return np.asarray(factors * (1.0 if self.class_factors is None else self.class_factors))

    def weights_if(self, classes: IntArray | int, *, other: bool = False) -> FloatArray:
        """Each case's weight had it been of these classes; with ``other``, of the heaviest other class."""
        if self.follow_up is not None:
            return self._weights_if_followed(classes, other=other)
        if (factors := self.class_weights) is None:
            return self.case_weights
        second, first = np.argsort(factors)[-2:]
        new = factors[np.where(classes == first, second, first) if other else classes]
        return np.asarray(self.case_weights * new / factors[self.labels])

    @property
    def heaviest_weights(self) -> FloatArray:
        """The most that a case with each row's scores could weigh, whatever its class."""
        return np.maximum(self.case_weights, self.weights_if(self.labels, other=True))

    def _weights_if_followed(self, classes: IntArray | int, *, other: bool) -> FloatArray:
        """An event's time is not given, so a case has the factor that is typical of its class."""
        assert self.follow_up is not None
        at_horizon = self.follow_up.factors_at_horizon
        size = max(int(self.labels.max()), int(np.max(classes)), 1) + 1
        seen = sum_by(self.labels, self.weights * self.follow_up.factors, size)
        most = sum_by(self.labels, self.weights * at_horizon, size)
        shares = np.divide(seen, most, out=np.ones(size), where=most > 0)
        second, first = np.argsort(shares)[-2:]
        share = shares[np.where(classes == first, second, first) if other else classes]
        return np.asarray(
            self.at_entry.weights_if(classes, other=other) * np.maximum(share * at_horizon, 1.0)
        )

    def case_errors(self, influence: FloatArray) -> FloatArray:
        """What one case of each row adds to the error of the weighted sum of ``influence``.

        Every variance starts here, so all of them allow for strata and for estimated censoring weights.
        """
        if self.follow_up is None:
            return self.case_weights * self.centred(influence)
        weighted = self.case_weights * self._known(influence)
        return weighted + self.at_entry.case_weights * self.follow_up.martingale_term(
            self.row_counts * weighted
        )

    def unit_totals(self, per_case: FloatArray) -> FloatArray:
        """The sum over each group, or else the value of one case of each row."""
        return per_case if self.groups is None else sum_by(self.groups, self.row_counts * per_case)

    def unit_sums(self, values: FloatArray | BoolArray) -> FloatArray:
        """The weighted sum over each group, or else the weighted value of one case of each row."""
        return self.unit_totals(self.case_weights * values)

    @property
    def unit_counts(self) -> FloatArray:
        """How many units each of ``unit_sums`` stands for."""
        return self.row_counts if self.n_groups is None else np.ones(self.n_groups)

    def centred(self, values: FloatArray) -> FloatArray:
        """Less the mean of the row's stratum, since what differs between strata is not left to chance."""
        if self.prevalence is None:
            return values
        totals, sizes = sum_by(self.labels, self.weights * values), sum_by(self.labels, self.weights)
        return np.asarray(values - totals[self.labels] / sizes[self.labels])

    @property
    def bessel_correction(self) -> FloatArray | float:
        """``n / (n - 1)`` for the cases of each row's stratum."""
        n = self.nobs if self.prevalence is None else sum_by(self.labels, self.counts)[self.labels]
        return np.asarray(n / np.maximum(n - 1, 1))

    @cached_property
    def stratum_units(self) -> FloatArray:
        """The cases, or the groups, that hold each class."""
        c = 0 if self.prevalence is None else len(self.prevalence)
        if self.groups is None or not c:
            return sum_by(self.labels, self.counts, c)
        return sum_by(np.unique(self.groups * c + self.labels) % c, None, c)

    def mean(self, values: FloatArray | BoolArray) -> float:
        return float(np.average(self._known(values), weights=self.unequal_weights))

    def _known(self, values: FloatArray | BoolArray) -> FloatArray | BoolArray:
        """With 0 for the lost, whose made-up label may have given them an infinite loss."""
        return values if self.censoring is None else np.where(self.censoring.is_lost, 0.0, values)

    def correlation(self, first: FloatArray | BoolArray, second: FloatArray | BoolArray) -> float:
        """That of the sampling errors of two weighted means."""
        u, v = (
            self.unit_totals(self.case_errors(np.asarray(values - self.mean(values), float)))
            for values in (first, second)
        )
        uv, uu, vv = (float(self.unit_counts @ product) for product in (u * v, u * u, v * v))
        return float(np.clip(uv / max(uu * vv, 1e-300) ** 0.5, -1, 1))

    def take(self, rows: IntArray | BoolArray | slice) -> "SamplingDesign":
        """A random part of the sample, which stands for the same population."""
        counts = None if self.counts is None else self.counts[rows]
        weights = None if self.sampling_weights is None else self.sampling_weights[rows]
        groups = None if self.groups is None else pd.factorize(self.groups[rows], sort=True)[0]
        censoring = None
        if self.censoring is not None and self.censoring.is_lost[rows].any():
            censoring = self.censoring.take(rows)
        return replace(
            self,
            row_ranks=None if self.row_ranks is None else self.row_ranks[rows],
            labels=self.labels[rows],
            counts=counts,
            sampling_weights=weights,
            groups=groups,
            intraclass_correlation=1.0,
            censoring=censoring,
        )

    def resamples(self, rng: np.random.Generator) -> Iterator["SamplingDesign"]:
        """The same rows, counted as often as the bootstrap draws them: whole groups, or cases by stratum."""
        while self.groups is not None:
            yield replace(self, counts=self.row_counts * _draw(self.unit_counts, rng)[self.groups])
        order = np.arange(len(self.labels)) if self.row_ranks is None else np.argsort(self.row_ranks)
        strata = [order]
        if self.prevalence is not None:
            strata = [order[self.labels[order] == label] for label in pd.unique(self.labels[order])]
        while True:
            counts = np.zeros(len(order))
            for rows in strata:
                counts[rows] = _draw(self.row_counts[rows], rng)
            yield replace(self, counts=counts)

    def without_strata(self) -> "SamplingDesign":
        """With the weights fixed, for a subpopulation, whose class shares are not the whole's."""
        if self.prevalence is None:
            return self
        return replace(
            self, sampling_weights=self.case_weights, prevalence=None, class_factors=self.class_weights
        )


def _draw(counts: FloatArray, rng: np.random.Generator) -> FloatArray:
    """How often each is drawn, in as many draws as there are cases."""
    n = round(counts.sum())
    if n == len(counts):
        return sum_by(rng.integers(n, size=n), None, n)
    return rng.multinomial(n, counts / n).astype(np.float64)


@dataclass(frozen=True, repr=False, eq=False)
class EstimatedShares:
    """An ``estimate`` for each class, and the ``covariance`` of its error. A ``caution`` doubts them both."""

    estimate: pd.Series
    covariance: pd.DataFrame
    caution: str | None


def design_effect(
    cluster_variance: Numbers,
    iid_variance: Numbers,
    cluster_size: Numbers,
    event_size: Numbers = 0.0,
    correlation: float = 1.0,
) -> FloatArray:
    """Kish's design effect, shrunk towards that of a given intraclass correlation.

    Returns
    -------
    ndarray
        ``clip((V_cluster + k s^2 d) / (V_iid + k s^2), 1, m)``, with m the size-weighted mean cluster size,
        s what one event adds to the total, and ``d = 1 + (m - 1) correlation``.

    Notes
    -----
    A few events say little of how events cluster. The k = 3 pseudo-events are geostat's own, and
    validation/adjustments.py measures them.
    """
    pseudo = PSEUDO_EVENTS * np.square(event_size) + 1e-300
    prior = 1 + (cluster_size - 1) * correlation
    return np.asarray(
        np.clip((cluster_variance + pseudo * prior) / (iid_variance + pseudo), 1.0, cluster_size)
    )


def measured_design_effect(values: FloatArray, design: SamplingDesign, cell: IntArray | None = None) -> float:
    """How much grouping inflates the variance of the sum of ``values``, or of their sums in each ``cell``."""
    if design.groups is None:
        return 1.0
    unit = design.groups if cell is None else crossed(design.groups, cell)[0]
    weighted = design.weights * values
    grouped, iid = np.square(sum_by(unit, weighted)).sum(), weighted @ (design.case_weights * values)
    return float(design_effect(grouped, iid, design.nobs, correlation=0.0)) if iid > 1e-12 else 1.0


def intraclass_correlation(values: FloatArray, design: SamplingDesign) -> float:
    """The correlation of the ranks of ``values`` over pairs of cases that share a group."""
    assert design.groups is not None
    counts, n, level = design.row_counts, design.nobs, np.unique(values, return_inverse=True)[1]
    sizes = sum_by(level, counts)
    ranks = (np.cumsum(sizes) - sizes / 2)[level] / n - 0.5
    pairs, spread = _pairs(design.groups, counts), float(counts @ ranks**2)
    if pairs <= 0 or spread < 1e-12 * n:
        return 1.0
    products = float(np.square(sum_by(design.groups, counts * ranks)).sum()) - spread
    return float(np.clip(products / pairs * n / spread, LEAST_CORRELATION, 1.0))


def error_correlation(fit: FloatArray, labels: IntArray, design: SamplingDesign) -> float:
    """How alike a group's errors are taken to be: as its labels are, or as how well they ``fit``, if more.

    For normal variables, no functions of two are more correlated than they are themselves.
    """
    assert design.groups is not None
    counts, cell = design.row_counts, crossed(design.groups, labels)[0]
    agreement = _pairs(cell, counts) / max(_pairs(design.groups, counts), 1.0)
    chance = float(np.square(sum_by(labels, counts) / design.nobs).sum())
    kappa = (agreement - chance) / (1 - chance) if chance < 1 - 1e-12 else 1.0
    return max(intraclass_correlation(fit, design), kappa)


def _pairs(part: IntArray, counts: FloatArray) -> float:
    return float(np.square(sum_by(part, counts)).sum() - counts.sum())


def student_quantile(units: Numbers, alpha: float) -> FloatArray:
    """The two-sided quantile for a variance that is estimated from so many effective units."""
    return np.asarray(special.stdtrit(np.maximum(units - 1, 1), 1 - alpha / 2))


def korn_graubard_factor(units: Numbers, alpha: float) -> FloatArray:
    """``(t / z)^2``, by which a design effect allows for being estimated (Korn and Graubard, 1998)."""
    return np.asarray((student_quantile(units, alpha) / special.ndtri(1 - alpha / 2)) ** 2)


def satterthwaite_df(variance: FloatArray, fourth_powers: FloatArray, design: SamplingDesign) -> FloatArray:
    """``2 V^2 / Var(V)``, for a variance V that adds up the units' squared deviations.

    ``Var(V)`` is estimated from the spread of those squares. The answer is at most Kish's size, less one.
    """
    most, spread = max(design.kish_effective_size - 1, 1.0), fourth_powers - variance**2 / design.n_units
    df = np.divide(
        2 * variance**2, spread, out=np.full(len(spread), most), where=spread > 2 * variance**2 / most
    )
    return np.asarray(np.maximum(df, 1.0))
