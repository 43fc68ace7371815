"""Intervals for the binned calibration error that stay valid at and near zero."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, IntervalKind, Prevalence
from geostat.exceptions import InputError
from geostat.inference.design import (
    PSEUDO_EVENTS,
    SamplingDesign,
    crossed,
    design_effect,
    student_quantile,
    sum_by,
)
from geostat.inference.interval import Interval
from geostat.inference.standard import bootstrap, can_resample, percentile_distance, percentile_interval
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, for_inference, read_sample
from geostat.metrics.binned import (
    Cells,
    Kind,
    outcome_weights,
    partitions,
    variance_if_calibrated,
)

# The covariance of the bins' gaps is dense, with a row for each occupied bin of each class.
MOST_GAPS = 3000


@shared
def calibration_error_interval(
    labels: Data,
    probs: Data,
    *,
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
    kind: Kind | None = None,
    bins: int = 15,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> Interval:
    """The debiased l2 calibration error over equal-width bins.

    The target is ``sqrt(sum_B P(B) |E[outcome - forecast | B]|^2)``, with the square averaged over classes
    for ``kind="classwise"``. It is at most the unbinned error. The estimate multiplies only residuals of
    different rows (or groups), which removes the bias of the square.

    Parameters
    ----------
    kind, bins
        As in ``calibration_error``.

    Returns
    -------
    Interval
        The errors under which the estimate would not be surprising, which can include 0. These limits are
        geostat's own, and their coverage is measured, not proved.

    References
    ----------
    Kumar, Liang and Ma (2019), Verified uncertainty calibration, for the debiased square.

    Examples
    --------
    >>> result = calibration_error_interval([1] * 600 + [0] * 400, [0.7] * 1000)
    >>> round(result.estimate, 2), round(result.low, 2), round(result.high, 2)
    (0.1, 0.07, 0.13)
    """
    check_fraction("alpha", alpha)
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, groups, allow_censored=True
    )
    sample = for_inference(sample).with_intervals(intervals)
    return l2_interval(measure_gaps(sample, partitions(sample, kind, bins, "width")), alpha)


@dataclass(frozen=True)
class Gaps:
    """The mean residual of each event in each cell, and how it varies from sample to sample."""

    divisions: list[Cells]
    design: SamplingDesign
    mass: FloatArray  # The weight of each gap in the error.
    gap: FloatArray
    square: FloatArray  # An unbiased estimate of the true gap's square, or 0 if there is none.
    is_alone: FloatArray  # 1 where the cell holds a single row or group.
    covariance: FloatArray
    padded_variance: FloatArray  # Agresti and Coull's: as if each cell had two more events and non-events.
    mass_variance: float  # What the cells' random sizes add to the variance of the squared error.
    unseen: float  # What three more cases of a thinly sampled class could add to the squared error.
    influence: FloatArray  # Of each row on the squared error, up to a factor.

    @property
    def units(self) -> float:
        return self.design.kish_effective_size

    @property
    def largest(self) -> float:
        """The largest squared error that there can be."""
        return min(len(self.divisions[0].columns), 2.0)

    @cached_property
    def replicates(self) -> dict[str, FloatArray]:
        """The ECE and the l2 error in each of the bootstrap's resamples."""

        def errors(resample: SamplingDesign) -> FloatArray:
            found = np.zeros(2)
            for cells in self.divisions:
                size = np.maximum(sum_by(cells.cell, resample.weights), 1e-100)
                sums = np.array(
                    [sum_by(cells.cell, resample.weights * column) for column in cells.residual.T]
                )
                found += np.abs(sums).sum(), (sums**2 / size).sum()
            return found / (len(self.divisions) * resample.nobs)

        ece, squares = bootstrap(errors, self.design).T
        # A resample's square holds the sample's noise, and as much again of its own.
        bias = self.mass @ (self.gap**2 - self.square)
        return {"ece": ece, "l2_error": np.sqrt(np.maximum(squares - 2 * bias, 0.0))}

    @property
    def upper_covariance(self) -> FloatArray:
        """For upper limits, which must allow for errors that neither the sample nor the forecasts show."""
        unseen = np.maximum(self.padded_variance - self.covariance.diagonal(), 0.0)
        return np.asarray(self.covariance + np.diag(unseen))


def measure_gaps(sample: Sample, divisions: Iterable[Cells]) -> Gaps:
    """With several partitions, the error is the mean of theirs."""
    design, kept, summaries, errors = sample.design, [], [], []
    row_squares, row_influence = np.zeros((2, len(sample.labels)))
    for cells in divisions:
        kept.append(cells)
        if sum(each.lower.size for each in kept) > MOST_GAPS:
            raise InputError(
                f"The interval takes at most {MOST_GAPS:,} occupied bins, counted once for each class. "
                'Use fewer bins, or kind="top".'
            )
        square, is_alone, own_errors, size = _debiased_squares(cells, design)
        mass = np.broadcast_to(cells.size[:, None] / sample.nobs, square.shape)
        columns = (mass, cells.gap, square, is_alone, *_least_variances(cells, sample, size))
        summaries.append([column.ravel() for column in columns])
        errors.append(own_errors)
        row_squares += np.maximum(square, 0).sum(axis=1)[cells.cell]
        row_influence += np.vecdot(cells.gap[cells.cell], cells.residual)
    mass, gap, square, is_alone, least, padded = np.concatenate(summaries, axis=1)
    by_unit = sparse.hstack(errors, format="csr")
    covariance = (by_unit.T @ by_unit).toarray()
    # A cell with no surprises in it shows no variance, though its forecasts say that it has some.
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), least))
    deviations = design.unit_sums(row_squares - sample.mean(row_squares)) / (len(kept) * sample.nobs)
    mass_variance = float(design.unit_counts @ deviations**2)
    unseen = float(np.mean([_unseen_square(cells, sample) for cells in kept]))
    return Gaps(
        kept,
        design,
        mass / len(kept),
        gap,
        square,
        is_alone,
        covariance,
        padded,
        mass_variance,
        unseen,
        row_influence,
    )


def _debiased_squares(cells: Cells, design: SamplingDesign) -> tuple[FloatArray, FloatArray, Any, FloatArray]:
    """Each gap's square, from the products of different units' residuals.

    Also which cells hold a single unit, what each unit adds to each gap's error, and each cell's effective
    size under the groups.
    """
    residual, gap = cells.residual, cells.gap
    # A part is the share of one unit that lies in one cell.
    if design.groups is None:
        part = unit = np.arange(len(residual))
        cell, repeats, weights = cells.cell, design.row_counts, design.case_weights
    else:
        part, unit, cell = crossed(design.groups, cells.cell)
        repeats, weights = np.ones(len(unit)), design.weights
    sizes = sum_by(part, weights)
    sums = np.column_stack([sum_by(part, weights * column) for column in residual.T])

    own_products = np.column_stack([sum_by(cell, repeats * column**2) for column in sums.T])
    own_pairs = sum_by(cell, repeats * sizes**2)
    is_alone = cells.size**2 - own_pairs <= 1e-12 * cells.size**2
    pairs = np.where(is_alone, np.inf, cells.size**2 - own_pairs)[:, None]
    square = ((gap * cells.size[:, None]) ** 2 - own_products) / pairs

    if design.censoring is None:
        centred = (sums - sizes[:, None] * gap[cell]) * np.sqrt(repeats[:, None] / pairs[cell])
        columns = cell[:, None] * gap.shape[1] + np.arange(gap.shape[1])
        errors = sparse.csr_array((centred.ravel(), (np.repeat(unit, gap.shape[1]), columns.ravel())))
    else:
        # Through the weights, every case bears on every gap.
        centred = (residual - gap[cells.cell]) / np.sqrt(pairs[cells.cell])
        influences = (column * (cells.cell == k) for k in range(len(gap)) for column in centred.T)
        totals = np.column_stack([design.unit_totals(design.case_errors(each)) for each in influences])
        errors = sparse.csr_array(totals * np.sqrt(design.unit_counts)[:, None])

    size = cells.size[:, None]
    if design.groups is not None:
        # A cell of a few groups that happen to agree does not show how far a group's rows move together.
        # The pseudo-events are small ones, since every cell gets its own.
        iid, squares = (cells.totals(design.case_weights[:, None] * v) for v in (residual**2, 1.0))
        typical, step = own_pairs[:, None] / squares, 0.3 * squares / size
        size = size / design_effect(own_products, iid, typical, step, design.intraclass_correlation)
    return square, np.broadcast_to(1.0 * is_alone[:, None], gap.shape), errors, size


def _unseen_square(cells: Cells, sample: Sample) -> float:
    """Sampled by class, a bin can show only its light cases, and lack the heavy ones that would spoil it."""
    if sample.design.class_weights is None:
        return 0.0
    size, rises = cells.size[:, None], []
    heaviest = np.transpose([[w.max() for w in outcome_weights(sample, j)] for j in cells.columns])
    for outcome, weight in zip((1.0, 0.0), PSEUDO_EVENTS * heaviest, strict=True):
        total = size * cells.gap + weight * (outcome - cells.means(cells.forecast))
        rises.append(total**2 / (size + weight) - size * cells.gap**2)
    return max(float(np.max(rises)), 0.0) / sample.nobs


def _least_variances(cells: Cells, sample: Sample, size: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each gap's variance if it is 0, and as if its cell had two more events and two more non-events."""
    null = [sum_by(cells.cell, variance_if_calibrated(sample, column)) for column in cells.columns]
    if_event, if_not = np.transpose([[w.max() for w in outcome_weights(sample, j)] for j in cells.columns])
    rate = (cells.means(cells.outcome) * size + 2 * if_event) / (size + 2 * (if_event + if_not))
    padded = rate * (1 - rate) * ((1 - rate) * if_event + rate * if_not) / size
    return np.column_stack(null) / (cells.size[:, None] * size), padded


def l2_interval(gaps: Gaps, alpha: float) -> Interval:
    """The errors under which the debiased square would not be surprising."""
    estimate, z = float(gaps.mass @ gaps.square), float(student_quantile(gaps.units, alpha))
    point = float(np.clip(estimate, 0, gaps.largest))
    if can_resample(gaps.design):
        return percentile_interval(point**0.5, gaps.replicates["l2_error"], alpha)
    # A lone row or group cannot be debiased: it counts as no error below, and as all it shows above.
    lone = float(gaps.mass @ (gaps.is_alone * gaps.gap**2))
    low = _invert(gaps, gaps.covariance, estimate, z)
    # An estimate below zero is noise. Inverting it as it stands would give a falsely tight upper limit.
    high = _invert(gaps, gaps.upper_covariance, max(estimate, 0.0) + lone + gaps.unseen, -z)
    return Interval(
        point**0.5, min(low, point) ** 0.5, max(high, point) ** 0.5, "debiased, by test inversion"
    )


def _invert(gaps: Gaps, covariance: FloatArray, estimate: float, z: float) -> float:
    """The squared error theta under which the estimate stands at the normal quantile z.

    The estimate is a noncentral quadratic form in the gaps' errors, whose law is matched to three
    cumulants. With M the covariance, scaled by the root of each mass, and u the direction of the true
    gaps, its variance is ``2 tr M^2 + 4 theta u'Mu`` and its third cumulant ``8 tr M^3 + 24 theta u'M^2 u``.
    """
    from scipy import optimize

    root = np.sqrt(gaps.mass)
    scaled, seen = covariance * root * root[:, None], root * gaps.gap
    second, third = float(np.vdot(scaled, scaled)), float(np.vdot(scaled @ scaled, scaled))
    # The direction is taken from the observed gaps, blended with that of pure noise so that it is
    # still defined when they are small.
    total = max(float(seen @ seen + np.trace(scaled)), 1e-300)
    pushed = scaled @ seen
    along, along_twice = (float(seen @ pushed) + second) / total, (float(pushed @ pushed) + third) / total
    slope = 4 * along + gaps.mass_variance / total

    def excess(theta: float) -> float:
        sd = float(np.sqrt(2 * second + slope * theta))
        skew = (8 * third + 24 * along_twice * theta) / max(sd**3, 1e-300)
        return theta + sd * _skewed_quantile(z, skew) - estimate

    if excess(0.0) >= 0:
        return 0.0
    if excess(gaps.largest) <= 0:
        return gaps.largest
    return float(optimize.brentq(excess, 0, gaps.largest, xtol=1e-15))


def l1_interval(gaps: Gaps, alpha: float) -> Interval:
    """Conservative limits for the population value of the plain ECE.

    The sample ECE exceeds it by at most the weighted sum of the gaps' absolute errors, and falls short
    by at most a sum of those errors with fixed signs.
    """
    size = np.abs(gaps.gap)
    estimate = float(gaps.mass @ size)
    if can_resample(gaps.design):
        return percentile_distance(estimate, gaps.replicates["ece"], alpha)
    covariance = gaps.covariance * gaps.mass * gaps.mass[:, None]
    sd = np.sqrt(covariance.diagonal())
    rho = np.clip(covariance / np.maximum(np.outer(sd, sd), 1e-300), -1, 1)
    noise_variance = 2 / np.pi * float(sd @ (rho * np.arcsin(rho) + np.sqrt(1 - rho**2) - 1) @ sd)
    z = float(student_quantile(gaps.units, alpha))
    noise = np.sqrt(2 / np.pi) * sd.sum() + np.sqrt(noise_variance) * _skewed_quantile(z, 1.0)
    mass_variance = float(gaps.mass @ (size - estimate) ** 2) / gaps.units
    low = estimate - noise - z * np.sqrt(mass_variance)
    high = estimate + z * np.sqrt(gaps.mass @ np.abs(gaps.upper_covariance) @ gaps.mass + mass_variance)
    return Interval(estimate, max(float(low), 0.0), min(float(high), 1.0), "bound on the gaps' errors")


def _skewed_quantile(z: float, skew: float) -> float:
    """The standardised gamma quantile at the normal quantile z, after Wilson and Hilferty."""
    if skew < 1e-6:
        return z
    skew = min(skew, 8**0.5)
    return float(2 / skew * (max(1 + skew * z / 6 - skew**2 / 36, 0.0) ** 3 - 1))
