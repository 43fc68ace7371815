"""Limits for a mean, and for any estimate whose error is a weighted sum of the rows' influence values.

An accurate classifier's figures rest on a handful of errors, and a sample that happens to have few of them
understates both its loss and its variance. Where that can be so, the limits allow for one
pseudo-observation: one more error than was seen, as Clopper and Pearson's do for a count.
"""

from dataclasses import dataclass, replace

import numpy as np

from geostat._types import BoolArray, FloatArray
from geostat.inference.design import SamplingDesign, design_effect, student_quantile, sum_by
from geostat.inference.interval import Interval, clipped, without_limits
from geostat.inference.standard import standard_interval

# How far one more unlikely outcome would move the estimate: down, and up.
PseudoObservation = tuple[float, float]

# Cochran's rule allows 0.2. A count of 44 events has this skewness, and Student's limits cover it 94.4%.
MOST_SKEWNESS = 0.15
# Two models "differ in few cases" below this share.
_FEW_DIFFER = 0.2
# What one such case is taken to change its loss by, at least.
UNSEEN_LOG_LOSS, UNSEEN_BRIER = 2.0, 1.0


def pseudo_observation(
    change: FloatArray, chance: FloatArray, weights_if: FloatArray, design: SamplingDesign
) -> PseudoObservation:
    """The root-mean-square fall and rise, if each row's less likely outcome makes this ``change``.

    Rows count by the root of that outcome's forecast ``chance``, which lets logits be twice too large, and by
    the weight that the case would then have, since the heavy outcomes are those that go unseen.
    """
    weights = design.weights * weights_if * np.sqrt(np.maximum(chance, 0.0))
    weights = weights if weights.any() else np.broadcast_to(design.weights, weights.shape)
    change = np.where(weights > 0, change * weights_if, 0.0)
    down, up = (np.average(side(change, 0.0) ** 2, weights=weights) for side in (np.minimum, np.maximum))
    return float(down**0.5), float(up**0.5)


def unseen_difference(differs: BoolArray, steps: FloatArray, design: SamplingDesign) -> float:
    """One more case on which two models differ, if few do. Otherwise 0.

    A sample may hold none of those cases, and then shows no variance. ``steps`` say what each case would add
    if it were one of them.
    """
    if design.mean(differs) > _FEW_DIFFER:
        return 0.0
    return float(steps.max())


@dataclass(frozen=True)
class Spread:
    """The sampling error of an estimate."""

    variance: float
    third_moment: float
    iid_variance: float
    units: float  # Kish's effective number, by their shares of the information.
    design: SamplingDesign

    @classmethod
    def of(
        cls, influence: FloatArray, design: SamplingDesign, information: FloatArray | None = None
    ) -> "Spread":
        return cls.of_errors(design.case_errors(influence), design, information)

    @classmethod
    def of_errors(
        cls, errors: FloatArray, design: SamplingDesign, information: FloatArray | None = None
    ) -> "Spread":
        """Taylor linearisation; with groups, a one-step jackknife, since a large one pulls the estimate."""
        shares = design.unit_sums(np.ones(len(errors)) if information is None else information)
        shares = shares / (design.unit_counts @ shares)
        if design.n_groups is None:
            deviations = errors * np.sqrt(design.bessel_correction)
        else:
            left = np.maximum(1 - shares, 1e-12)
            deviations = design.unit_totals(errors) / left * np.sqrt(1 - 1 / design.n_groups)
        spread = cls.of_deviations(errors, deviations, shares, design)
        if design.prevalence is None:
            return spread
        # Satterthwaite's, over strata: the variance may rest on the few cases of one class.
        parts = sum_by(design.labels, design.row_counts * errors**2)
        df = parts.sum() ** 2 / max(float(parts**2 @ (1 / (design.stratum_units - 1))), 1e-300)
        return replace(spread, units=min(spread.units, max(float(df), 1.0) + 1))

    @classmethod
    def of_deviations(
        cls, errors: FloatArray, deviations: FloatArray, shares: FloatArray, design: SamplingDesign
    ) -> "Spread":
        counts, squares = design.unit_counts, deviations**2
        return cls(
            variance=float(counts @ squares),
            third_moment=float(counts @ (squares * deviations)),
            iid_variance=float(design.row_counts @ errors**2),
            units=1 / float(counts @ shares**2),
            design=design,
        )

    def clustered(self, step: float) -> float:
        """The step of one event, times how many such events come together."""
        design = self.design
        size = design.effective_size / design.kish_effective_size
        if design.groups is None or not step**2 > 0:
            return step
        effect = design_effect(self.variance, self.iid_variance, size, step, design.intraclass_correlation)
        return step * float(effect)

    def is_near_normal(self, pseudo: PseudoObservation) -> bool:
        """Whether the skewness is small, also with a pseudo-observation on either side."""
        steps = (-self.clustered(pseudo[0]), self.clustered(pseudo[1]), 0.0)
        return all(
            abs(self.third_moment + step**3) <= MOST_SKEWNESS * (self.variance + step**2) ** 1.5
            for step in steps
        )

    def margins(self, alpha: float, pseudo: PseudoObservation) -> tuple[float, float, str]:
        """How far the limits lie below and above the estimate, and the method's name."""
        t, design = float(student_quantile(self.units, alpha)), self.design
        if design.n_groups:
            name = "cluster jackknife t"
        elif design.is_weighted:
            name = "linearised t"
        else:
            name = "Student t"
        if self.is_near_normal(pseudo):
            return t * self.variance**0.5, t * self.variance**0.5, name
        below, above = (t * (self.variance + step**2) ** 0.5 + step for step in map(self.clustered, pseudo))
        return below, above, f"{name}, with a pseudo-observation"


def mean_interval(
    values: FloatArray, design: SamplingDesign, alpha: float, pseudo: PseudoObservation = (0.0, 0.0)
) -> Interval:
    """Student's interval over the units. ``pseudo`` is on the scale of one row's weighted value."""
    with np.errstate(invalid="ignore"):
        mean, n = design.mean(values), design.nobs
    if not np.isfinite(mean) or design.n_units < 2:
        return without_limits(mean)
    if design.is_standard:
        return standard_interval(lambda resample: resample.mean(values), (values - mean) / n, design, alpha)
    below, above, method = Spread.of((values - mean) / n, design).margins(
        alpha, (pseudo[0] / n, pseudo[1] / n)
    )
    return Interval(mean, mean - below, mean + above, method)


def difference_interval(
    change: FloatArray, design: SamplingDesign, alpha: float, pseudo: PseudoObservation, steps: FloatArray
) -> Interval:
    """For the mean ``change`` from one model to another. ``steps`` are those of ``unseen_difference``."""
    size = np.abs(np.where(design.weights > 0, change, 0.0))
    unseen = unseen_difference(size > 1e-12, np.maximum(steps, design.case_weights * size), design)
    return mean_interval(change, design, alpha, (max(pseudo[0], unseen), max(pseudo[1], unseen)))


def paired_proportions_interval(change: FloatArray, design: SamplingDesign, alpha: float) -> Interval:
    """The share of rows that gain (1) less the share that lose (-1), with half a case added to each cell.

    References
    ----------
    Agresti and Min (2005), Simple improved confidence intervals for comparing matched proportions.
    """
    if design.is_standard:
        return clipped(mean_interval(change, design, alpha), -1.0, 1.0)
    mean, n = design.mean(change), design.nobs
    if design.is_simple:
        centre = mean * n / (n + 2)
        variance = ((design.mean(change != 0) * n + 1) / (n + 2) - centre**2) / (n + 2)
        units, method = np.inf, "Agresti-Min"
    else:
        spread = Spread.of((change - mean) / n, design)
        heaviest = (
            unseen_difference(change != 0, design.heaviest_weights, design) or design.case_weights.max()
        )
        step = spread.clustered(heaviest / n)
        centre, variance = mean, spread.variance + step**2
        units, method = spread.units, "Agresti-Min, design-based"
    margin = float(student_quantile(units, alpha)) * variance**0.5
    return clipped(Interval(mean, min(centre - margin, mean), max(centre + margin, mean), method), -1.0, 1.0)
