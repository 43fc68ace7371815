"""The binned calibration error, and the table behind it."""

from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Prevalence
from geostat.exceptions import InputError
from geostat.inference.proportions import count_events, proportion_method
from geostat.inputs.options import check_choice, check_count, check_fraction
from geostat.inputs.sample import Sample, for_inference, read_sample
from geostat.metrics.binning import Cells, Kind, event_columns, outcome_weights, partitions
from geostat.metrics.totals import error_if_calibrated
from geostat.simplex import fisher_rao_distance

Discrepancy = (
    Literal["l1", "squared_l2", "total_variation", "fisher_rao"] | Callable[[FloatArray, FloatArray], float]
)


@shared
def calibration_error(
    labels: Data,
    probs: Data,
    *,
    kind: Kind = "top",
    bins: int = 15,
    binning: Literal["width", "mass"] = "width",
    discrepancy: Discrepancy = "l1",
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
) -> float:
    """The binned calibration error: ``sum_B (N_B / n) d(mean outcome in B, mean forecast in B)``.

    In a finite sample it is mostly noise. Read it beside ``calibration_error_if_calibrated``, or use
    ``calibration_error_interval``.

    Parameters
    ----------
    kind
        ``"top"`` bins the largest probability (ties go to the first class). ``"classwise"`` bins each
        class's probability, and averages over classes. ``"full"`` bins every coordinate at once.
    bins
        The number of bins, which are closed on the right.
    binning
        Whether bins have equal width or equal mass. The estimator's consistency is established only for
        bins that do not depend on the data, so only for ``"width"``.
    discrepancy
        The distance d, by name or as a function of the observed and the forecast vector. For ``"top"`` and
        ``"classwise"`` those are ``(p, 1 - p)``, and l1 and squared l2 count the first coordinate only, as
        the usual ECE does.

    Returns
    -------
    float
        With the defaults, the usual expected calibration error (ECE).

    References
    ----------
    Vaicenavicius et al. (2019), Evaluating model calibration in classification.

    Examples
    --------
    >>> labels, probs = [0] * 10 + [1] * 6 + [0] * 4, [0.2] * 10 + [0.8] * 10
    >>> [round(calibration_error(labels, probs, kind=kind), 4) for kind in ("top", "classwise")]
    [0.0, 0.2]
    """
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence)
    errors = [
        cells.size @ gaps(cells.means(cells.outcome), cells.means(cells.forecast), discrepancy) / sample.nobs
        for cells in partitions(sample, kind, bins, binning)
    ]
    return float(np.mean(errors))


@shared
def calibration_error_if_calibrated(
    labels: Data,
    probs: Data,
    *,
    kind: Literal["top", "classwise"] = "top",
    bins: int = 15,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> float:
    """The l1 ECE that a perfectly calibrated model would average on these forecasts.

    Each equal-width bin's events are taken as binomial, which is exact if its forecasts are equal and
    too high if not, or if a ``prevalence`` fixes the classes' sizes. The labels are used only to measure how
    much a group's rows vary together.

    Parameters
    ----------
    kind, bins
        As in ``calibration_error``.

    Returns
    -------
    float
        The level of noise to read an ECE against.

    Examples
    --------
    >>> round(calibration_error_if_calibrated([0, 1], [0.5, 0.5]), 4)
    0.25
    """
    check_choice("kind", kind, ("top", "classwise"))
    check_count("bins", bins, most=1_000_000)
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    return float(
        np.mean([error_if_calibrated(sample, column, bins) for column in event_columns(sample, kind)])
    )


@shared
def calibration_table(
    labels: Data,
    probs: Data,
    *,
    kind: Kind = "top",
    bins: int = 15,
    binning: Literal["width", "mass"] = "width",
    discrepancy: Discrepancy = "l1",
    alpha: float = 0.05,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
) -> pd.DataFrame:
    """The occupied bins behind ``calibration_error``, whose value is the sum of ``contribution``.

    Parameters
    ----------
    kind, bins, binning, discrepancy
        As in ``calibration_error``.

    Returns
    -------
    DataFrame
        Each line has the ``kind``, the ``class``, the ``bin`` with its ``lower`` and ``upper`` edges, the
        ``count``, the mean ``forecast``, the ``observed`` frequency, and its limits ``low`` and ``high`` with
        their ``method``. For ``kind="full"`` a bin has a line for each class.

    Examples
    --------
    >>> calibration_table([1, 1], [0.1, 0.1])[["count", "forecast", "observed", "low", "high"]].round(3)
       count  forecast  observed  low   high
    0    2.0       0.9       0.0  0.0  0.842
    """
    check_fraction("alpha", alpha)
    sample = read_sample(labels, probs, classes, freq_weights, sampling_weights, prevalence, groups)
    sample = for_inference(sample) if sample.design.n_units > 1 else sample
    parts = [
        cell_table(cells, sample, discrepancy, alpha) for cells in partitions(sample, kind, bins, binning)
    ]
    table = pd.concat(parts, ignore_index=True)
    table["contribution"] /= len(parts)
    table.insert(0, "kind", kind)
    return table


def cell_table(cells: Cells, sample: Sample, discrepancy: Discrepancy, alpha: float) -> pd.DataFrame:
    forecast, observed = cells.means(cells.forecast), cells.means(cells.outcome)
    n_cells, n_events = forecast.shape
    limits = []
    for outcome, column in zip(cells.outcome.T, cells.columns, strict=True):
        counts = count_events(outcome, cells.cell, slice(None), sample.design, alpha)
        limits.append(counts.limits(alpha, *(each.max() for each in outcome_weights(sample, column))))
    low, high = np.transpose(limits, (1, 2, 0))
    share = cells.size / sample.nobs * gaps(observed, forecast, discrepancy) / n_events
    return pd.DataFrame(
        {
            "class": [None if j is None else sample.classes[j] for j in cells.columns] * n_cells,
            "bin": np.repeat(np.arange(n_cells), n_events),
            "lower": cells.lower.ravel(),
            "upper": cells.upper.ravel(),
            "count": np.repeat(np.bincount(cells.cell, sample.design.row_counts), n_events),
            "forecast": forecast.ravel(),
            "observed": observed.ravel(),
            "low": low.ravel(),
            "high": high.ravel(),
            "contribution": np.repeat(share, n_events),
            "method": proportion_method(sample.design),
        }
    )


def gaps(observed: FloatArray, forecast: FloatArray, discrepancy: Discrepancy) -> FloatArray:
    """The discrepancy in each cell, from cells x events arrays of means."""
    if not callable(discrepancy):
        check_choice("discrepancy", discrepancy, ("l1", "squared_l2", "total_variation", "fisher_rao"))
    if discrepancy in ("l1", "squared_l2"):
        return np.asarray((np.abs(observed - forecast) ** (1 if discrepancy == "l1" else 2)).sum(axis=1))
    if observed.shape[1] == 1:
        observed, forecast = (np.column_stack([p, np.maximum(1 - p, 0)]) for p in (observed, forecast))
    if callable(discrepancy):
        values = [discrepancy(*pair) for pair in zip(observed, forecast, strict=True)]
        if not all(isinstance(value, Real) and float(value) >= 0 for value in values):
            raise InputError("discrepancy must return one number, 0 or more, for two probability vectors.")
        return np.array(values, dtype=np.float64)
    if discrepancy == "fisher_rao":
        return fisher_rao_distance(observed, forecast)
    return np.asarray(np.abs(observed - forecast).sum(axis=1) / 2)
