"""Intervals for the binned calibration error that stay valid at and near zero."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Prevalence
from geostat.exceptions import InputError
from geostat.inference.design import crossed, design_effect, student_quantile, sum_by
from geostat.inference.interval import Interval
from geostat.inputs.options import check_fraction
from geostat.inputs.sample import Sample, for_inference, read_sample
from geostat.metrics.binned import (
    Cells,
    Kind,
    interval_cells,
    outcome_weights,
    partitions,
    variance_if_calibrated,
)

# The covariance of the bins' gaps is dense, with a row for each occupied bin of each class.
_MAX_GAPS = 3000


@shared
def calibration_error_interval(
    labels: Data,
    probs: Data,
    *,
    alpha: float = 0.05,
    kind: Kind = "top",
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
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    return l2_interval(measure_gaps(for_inference(sample), kind, bins), alpha)


@dataclass(frozen=True)
class Gaps:
    """The mean residual of each event in each cell, and how it varies from sample to sample."""

    mass: FloatArray  # The weight of each gap in the error.
    gap: FloatArray
    square: FloatArray  # An unbiased estimate of the true gap's square, or 0 if there is none.
    is_alone: FloatArray  # 1 where the cell holds a single row or group.
    covariance: FloatArray
    padded_variance: FloatArray  # Agresti and Coull's: as if each cell had two more events and non-events.
    mass_variance: float  # What the cells' random sizes add to the variance of the squared error.
    units: float
    largest: float  # The largest squared error that there can be.
    influence: FloatArray  # Of each row on the squared error, up to a factor.

    @property
    def upper_covariance(self) -> FloatArray:
        """For upper limits, which must allow for errors that neither the sample nor the forecasts show."""
        unseen = np.maximum(self.padded_variance - self.covariance.diagonal(), 0.0)
        return np.asarray(self.covariance + np.diag(unseen))


def measure_gaps(sample: Sample, kind: str, bins: int, column: int | None = None) -> Gaps:
    """With a ``column``, those of that class alone."""
    parts, count = [], 0
    if column is None:
        divisions: Iterable[Cells] = partitions(sample, kind, bins, "width")
    else:
        divisions = [interval_cells(sample, column, bins, "width")]
    for cells in divisions:
        count += cells.lower.size
        if count > _MAX_GAPS:
            raise InputError(
                f"The interval takes at most {_MAX_GAPS:,} occupied bins, counted once for each class. "
                'Use fewer bins, or kind="top".'
            )
        parts.append(_one_partition(cells, sample))
    mass, gap, square, is_alone, least, padded = np.concatenate([part[0] for part in parts], axis=1)
    influence = sparse.hstack([part[1] for part in parts], format="csr")
    covariance = (influence.T @ influence).toarray()
    # A cell with no surprises in it shows no variance, though its forecasts say that it has some.
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), least))
    design, (row_errors, row_influence) = sample.design, np.mean([part[2] for part in parts], axis=0)
    spread = float(design.unit_counts @ design.unit_sums(row_errors - sample.mean(row_errors)) ** 2)
    mass, spread, largest = mass / len(parts), spread / sample.nobs**2, 2.0 if kind == "full" else 1.0
    units = design.kish_effective_size
    return Gaps(mass, gap, square, is_alone, covariance, padded, spread, units, largest, row_influence)


def _one_partition(cells: Cells, sample: Sample) -> tuple[Sequence[FloatArray], Any, Sequence[FloatArray]]:
    """Each gap's summaries; each unit's influence on each; each row's squared error, and influence."""
    residual, design = cells.outcome - cells.forecast, sample.design
    gap = cells.means(residual)
    n_events = gap.shape[1]
    if sample.groups is None:
        unit, cell = np.arange(len(residual)), cells.cell
        sizes, repeats = design.case_weights, design.row_counts
        sums = sizes[:, None] * residual
    else:
        member, unit, cell = crossed(sample.groups, cells.cell)
        sums = np.column_stack([np.bincount(member, sample.weights * column) for column in residual.T])
        sizes, repeats = sum_by(member, sample.weights), np.ones(len(unit))

    own = np.column_stack([sum_by(cell, repeats * column**2) for column in sums.T])
    cross_pairs = cells.size**2 - np.bincount(cell, repeats * sizes**2)
    is_alone = cross_pairs <= 1e-12 * cells.size**2
    divisor = np.where(is_alone, np.inf, cross_pairs)[:, None]
    square = ((gap * cells.size[:, None]) ** 2 - own) / divisor

    centred = (sums - sizes[:, None] * gap[cell]) * np.sqrt(repeats[:, None] / divisor[cell])
    columns = cell[:, None] * n_events + np.arange(n_events)
    shape = (int(unit.max()) + 1, gap.size)
    influence = sparse.csr_array((centred.ravel(), (np.repeat(unit, n_events), columns.ravel())), shape=shape)

    size = cells.size[:, None]
    if sample.groups is not None:
        # A cell of a few groups that happen to agree does not show how far a group's rows move together.
        # The pseudo-events are small ones, since every cell gets its own.
        iid, squares = (cells.totals(design.case_weights[:, None] * v) for v in (residual**2, 1.0))
        typical, step = sum_by(cell, sizes**2)[:, None] / squares, 0.3 * squares / size
        size = size / design_effect(own, iid, typical, step, design.intraclass_correlation)
    null = [sum_by(cells.cell, variance_if_calibrated(sample, column)) for column in cells.columns]
    least = np.column_stack(null) / (cells.size[:, None] * size)
    if_event, if_not = np.transpose([[w.max() for w in outcome_weights(sample, j)] for j in cells.columns])
    padded = (cells.means(cells.outcome) * size + 2 * if_event) / (size + 2 * (if_event + if_not))
    padded *= (1 - padded) * ((1 - padded) * if_event + padded * if_not) / size
    mass, alone = (np.repeat(values, n_events) for values in (cells.size / sample.nobs, 1.0 * is_alone))
    summaries = (mass, gap.ravel(), square.ravel(), alone, least.ravel(), padded.ravel())
    by_row = np.maximum(square, 0).sum(axis=1)[cells.cell], np.einsum("ij,ij->i", gap[cells.cell], residual)
    return summaries, influence, by_row


def l2_interval(gaps: Gaps, alpha: float) -> Interval:
    """The errors under which the debiased square would not be surprising."""
    estimate, z = float(gaps.mass @ gaps.square), float(student_quantile(gaps.units, alpha))
    # A lone row or group cannot be debiased: it counts as no error below, and as all it shows above.
    lone = float(gaps.mass @ (gaps.is_alone * gaps.gap**2))
    low = _invert(gaps, gaps.covariance, estimate, z)
    # An estimate below zero is noise. Inverting it as it stands would give a falsely tight upper limit.
    high = _invert(gaps, gaps.upper_covariance, max(estimate, 0.0) + lone, -z)
    point = float(np.clip(estimate, 0, gaps.largest))
    return Interval(
        point**0.5, min(low, point) ** 0.5, max(high, point) ** 0.5, "debiased, by test inversion"
    )


def _invert(gaps: Gaps, covariance: FloatArray, estimate: float, z: float) -> float:
    """The squared error theta under which the estimate stands at the normal quantile z.

    The estimate is a noncentral quadratic form in the gaps' errors, whose law is matched to three
    cumulants. With M the covariance, scaled by the root of each mass, and u the direction of the true
    gaps, its variance is ``2 tr M^2 + 4 theta u'Mu`` and its third cumulant ``8 tr M^3 + 24 theta u'M^2 u``.
    """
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
    covariance = gaps.covariance * gaps.mass * gaps.mass[:, None]
    sd = np.sqrt(covariance.diagonal())
    rho = np.clip(covariance / np.maximum(np.outer(sd, sd), 1e-300), -1, 1)
    noise_variance = 2 / np.pi * float(sd @ (rho * np.arcsin(rho) + np.sqrt(1 - rho**2) - 1) @ sd)
    z = float(student_quantile(gaps.units, alpha))
    noise = np.sqrt(2 / np.pi) * sd.sum() + np.sqrt(noise_variance) * _skewed_quantile(z, 1.0)
    size = np.abs(gaps.gap)
    estimate = float(gaps.mass @ size)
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
