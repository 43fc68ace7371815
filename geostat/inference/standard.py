"""The intervals that other software gives: Wilson's, the percentile bootstrap, and survey linearisation."""

from collections.abc import Callable
from itertools import islice

import numpy as np
from scipy.special import expit, logit, ndtri

from geostat._types import BoolArray, FloatArray
from geostat.exceptions import warn
from geostat.inference.design import Numbers, SamplingDesign, student_quantile, sum_by
from geostat.inference.interval import Interval, transformed, without_limits

RESAMPLES = 1000
# Beyond this the resamples take long, and large-sample formulas give the same answer.
MOST_ROWS_TO_RESAMPLE = 20_000
# With fewer than these, standard intervals run short; see validation/failure_search.py.
_FEW_EVENTS, _FEW_GROUPS = 100, 50
# With fewer than this, no interval has much to go on.
_VERY_FEW_GROUPS = 5

Statistic = Callable[[SamplingDesign], float]


def interval_cautions(design: SamplingDesign, scores: FloatArray) -> list[str]:
    """Why the intervals of this sample may mislead. ``scores`` has a column for each class."""
    cautions, units = [], design.kish_effective_size
    if design.n_groups is not None and design.n_groups > 1 and units < _VERY_FEW_GROUPS:
        worth = ""
        if units < design.n_groups - 1:
            worth = f", so unequal that they count as {units:.1f}"
        cautions.append(
            f"There are only {design.n_groups:,} groups{worth}. Intervals rest on how the groups differ, so "
            "they are very wide and unsure. If the numbers start again within each stratum or site, as a "
            "survey's PSUs do, pass a column that joins the two."
        )
    if not design.is_standard:
        return cautions
    share = design.effective_size / design.nobs
    followed = design.row_counts * (design.weights > 0)
    classes = sum_by(design.labels, followed)
    rarest = float(classes[classes > 0].min())
    errors = float(followed @ (scores.argmax(axis=1) != design.labels))
    if design.prevalence is None:
        rarest, errors = rarest * share, errors * share
    if min(rarest, errors) < _FEW_EVENTS:
        scarce = "cases of the rarest class" if rarest <= errors else "wrong predictions"
        reason = f"the sample is worth only {min(rarest, errors):.0f} {scarce}"
    elif design.n_groups is not None and units < _FEW_GROUPS:
        reason = f"the sample is worth only {units:.0f} groups"
    else:
        return cautions
    return [
        *cautions,
        f"Standard intervals can cover less often than stated here, since {reason}. The default, "
        'intervals="adjusted", allows for that.',
    ]


def wald_interval(
    estimate: float, variance: float, alpha: float, method: str, df: float = np.inf
) -> Interval:
    margin = float(student_quantile(df + 1, alpha)) * variance**0.5
    return Interval(estimate, estimate - margin, estimate + margin, method)


def _wilson(rate: float, n: float, alpha: float, method: str) -> Interval:
    z = float(ndtri(1 - alpha / 2))
    centre = (rate + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * (max(rate * (1 - rate), 0.0) / n + z**2 / (4 * n**2)) ** 0.5 / (1 + z**2 / n)
    return Interval(rate, min(max(centre - margin, 0.0), rate), max(min(centre + margin, 1.0), rate), method)


def standard_proportion(event: BoolArray, among: BoolArray, design: SamplingDesign, alpha: float) -> Interval:
    """Wilson's limits; or with weights or groups, those of ``svyciprop`` in R's survey, on the log-odds."""
    total = float(design.weights @ among)
    rate = float(design.weights @ (event & among)) / total
    if design.is_simple:
        return _wilson(rate, total, alpha, "Wilson")
    if not 1e-12 < rate < 1 - 1e-12:
        # The log-odds are infinite, and the sample shows no variance.
        size = total**2 / float(design.unit_counts @ design.unit_sums(among) ** 2)
        return _wilson(rate, size, alpha, "Wilson, at Kish's size")
    errors = design.case_errors(among * (event - rate) / (total * rate * (1 - rate)))
    found = transformed(survey_interval(logit(rate), errors, design, alpha, survey_df(design, among)), expit)
    return Interval(rate, found.low, found.high, f"{found.method}, logit")


def survey_interval(
    estimate: float, errors: FloatArray, design: SamplingDesign, alpha: float, df: float | None = None
) -> Interval:
    """Taylor linearisation, from what one case of each row adds to the estimate's error."""
    df = survey_df(design) if df is None else df
    if df < 1:
        return without_limits(estimate)
    totals = design.unit_totals(errors)
    correction = design.bessel_correction if design.n_groups is None else 1 / (1 - 1 / design.n_groups)
    variance = float(design.unit_counts @ (correction * totals**2))
    return wald_interval(estimate, variance, alpha, "survey linearisation", df)


def survey_df(design: SamplingDesign, among: BoolArray | None = None) -> float:
    """The units that have rows ``among`` these, less the strata."""
    rows = slice(None) if among is None else among
    if design.groups is not None:
        return len(np.unique(design.groups[rows])) - 1.0
    strata = 1 if design.prevalence is None else len(np.unique(design.labels[rows]))
    return float(design.row_counts[rows].sum()) - strata


def standard_interval(
    statistic: Statistic, influence: FloatArray, design: SamplingDesign, alpha: float
) -> Interval:
    """For a smooth statistic with no formula of its own: the bootstrap, or with a design, linearisation."""
    if design.is_simple and can_resample(design):
        return percentile_interval(statistic(design), bootstrap(statistic, design), alpha)
    return survey_interval(statistic(design), design.case_errors(influence), design, alpha)


def standard_ratio(top: FloatArray, bottom: FloatArray, design: SamplingDesign, alpha: float) -> Interval:
    """For the ratio of two weighted sums."""

    def ratio(resample: SamplingDesign) -> float:
        return float((resample.weights @ top) / (resample.weights @ bottom))

    return standard_interval(ratio, (top - ratio(design) * bottom) / (design.weights @ bottom), design, alpha)


def can_resample(design: SamplingDesign) -> bool:
    return design.is_standard and len(design.labels) <= MOST_ROWS_TO_RESAMPLE


def bootstrap(statistic: Callable[[SamplingDesign], Numbers], design: SamplingDesign) -> FloatArray:
    """The statistic on each resample. The seed is fixed, so two statistics of one design are paired."""
    resamples = islice(design.resamples(np.random.default_rng(0)), RESAMPLES)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.array([statistic(resample) for resample in resamples])


def percentile_interval(estimate: float, replicates: FloatArray, alpha: float) -> Interval:
    """Resamples on which the statistic is undefined, such as those with no event, are left out."""
    defined = replicates[np.isfinite(replicates)]
    if len(defined) < 2:
        return without_limits(estimate)
    low, high = np.quantile(defined, [alpha / 2, 1 - alpha / 2])
    return Interval(estimate, float(low), float(high), "percentile bootstrap")


def percentile_distance(estimate: float, replicates: FloatArray, alpha: float) -> Interval:
    """For a calibration error, to which each resample adds noise of its own."""
    if np.nanmean(replicates) - estimate > 0.25 * np.nanstd(replicates):
        warn(
            "A calibration error here is partly noise, which the bootstrap adds again, so its standard "
            'interval lies too high and cannot reach 0. The default, intervals="adjusted", allows for that.'
        )
    return percentile_interval(estimate, replicates, alpha)
