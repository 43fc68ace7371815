"""Design effects and degrees of freedom."""

import numpy as np
from scipy import special

from geostat._types import FloatArray, IntArray
from geostat.inference.design import SamplingDesign, sum_by

Numbers = FloatArray | float

# A kind of group with a mean count of 3 goes unseen 5% of the time.
PSEUDO_EVENTS = 3.0
LEAST_CORRELATION = 0.05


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
    unit = (
        design.groups if cell is None else np.unique(design.groups * (cell.max() + 1) + cell, False, True)[1]
    )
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
    counts, cell = design.row_counts, np.unique(design.groups * (labels.max() + 1) + labels, False, True)[1]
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
