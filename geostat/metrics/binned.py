"""Right-closed bins of forecasts, the binned calibration error, and the table behind it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import gammaln, xlog1py, xlogy

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, IntArray, IntervalKind, Label, Prevalence
from geostat.exceptions import InputError
from geostat.inference.design import Numbers, measured_design_effect, sum_by
from geostat.inference.proportions import cell_limits
from geostat.inputs.event import event_column
from geostat.inputs.options import check_choice, check_count, check_fraction
from geostat.inputs.sample import Sample, for_inference, read_sample
from geostat.simplex import fisher_rao_distance

Kind = Literal["event", "top", "classwise", "full"]
Discrepancy = (
    Literal["l1", "squared_l2", "total_variation", "fisher_rao"] | Callable[[FloatArray, FloatArray], float]
)

BINS = 15
# 1 - 0.7 is a hair above 0.3, and must fall in the same bin.
_ROUNDING = 1e-15


@shared
def calibration_error(
    labels: Data,
    probs: Data,
    *,
    kind: Kind | None = None,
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
        ``"event"`` bins the event's probability, and is the default for two classes. ``"top"`` bins the
        largest probability, and is the default for more; errors in opposite directions can cancel in it.
        ``"classwise"`` bins each class's probability, and averages over classes. ``"full"`` bins every
        coordinate at once.
    bins
        The number of bins, which are closed on the right.
    binning
        Whether bins have equal width or equal mass. The estimator's consistency is established only for
        bins that do not depend on the data, so only for ``"width"``.
    discrepancy
        The distance d, by name or as a function of the observed and the forecast vector. Unless the kind
        is ``"full"``, those are ``(p, 1 - p)``, and l1 and squared l2 count the first coordinate only, as the
        usual ECE does.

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
    >>> [round(calibration_error(labels, probs, kind=kind), 4) for kind in (None, "top")]
    [0.2, 0.0]
    """
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, allow_censored=True
    )
    return float(np.mean([cells.error(discrepancy) for cells in partitions(sample, kind, bins, binning)]))


@shared
def calibration_error_if_calibrated(
    labels: Data,
    probs: Data,
    *,
    kind: Literal["event", "top", "classwise"] | None = None,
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
    if kind is not None:
        check_choice("kind", kind, ("event", "top", "classwise"))
    check_count("bins", bins, most=1_000_000)
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, groups, allow_censored=True
    )
    return float(
        np.mean([error_if_calibrated(sample, column, bins) for column in event_columns(sample, kind)])
    )


@shared
def calibration_table(
    labels: Data,
    probs: Data,
    *,
    kind: Kind | None = None,
    bins: int = 15,
    binning: Literal["width", "mass"] = "width",
    discrepancy: Discrepancy = "l1",
    alpha: float = 0.05,
    intervals: IntervalKind = "adjusted",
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
       count  forecast  observed    low  high
    0    2.0       0.1       1.0  0.158   1.0
    """
    check_fraction("alpha", alpha)
    sample = read_sample(
        labels, probs, classes, freq_weights, sampling_weights, prevalence, groups, allow_censored=True
    )
    if sample.design.n_units > 1:
        sample = for_inference(sample)
    sample = sample.with_intervals(intervals)
    parts = [
        cell_table(cells, sample, discrepancy, alpha) for cells in partitions(sample, kind, bins, binning)
    ]
    table = pd.concat(parts, ignore_index=True)
    table["contribution"] /= len(parts)
    table.insert(0, "kind", kind or default_kind(sample))
    return table


@dataclass(frozen=True)
class Cells:
    """Rows sorted into the occupied cells of a partition, with one event or one for each class."""

    columns: Sequence[int | None]  # The class of each event, or None for the top label's being right.
    cell: IntArray  # Each row's cell.
    forecast: FloatArray  # Rows x events.
    outcome: BoolArray
    weights: FloatArray | None
    size: FloatArray  # Each cell's weight, which is never 0.
    lower: FloatArray  # Cells x events.
    upper: FloatArray

    def totals(self, values: FloatArray | BoolArray) -> FloatArray:
        """Each cell's weighted sum of each column."""
        columns = values.T if self.weights is None else values.T * self.weights
        return np.column_stack([np.bincount(self.cell, column, len(self.size)) for column in columns])

    def means(self, values: FloatArray | BoolArray) -> FloatArray:
        return np.asarray(self.totals(values) / self.size[:, None])

    @cached_property
    def residual(self) -> FloatArray:
        return self.outcome - self.forecast

    @cached_property
    def gap(self) -> FloatArray:
        return self.means(self.residual)

    def error(self, discrepancy: Discrepancy) -> float:
        each = gaps(self.means(self.outcome), self.means(self.forecast), discrepancy)
        return float(self.size @ each / self.size.sum())


def default_kind(sample: Sample) -> str:
    """With two classes, a shift towards one of them cancels in the top label's error."""
    return "event" if len(sample.classes) == 2 else "top"


def describe_kind(classes: Sequence[Label], column: int | None) -> str:
    """What a calibration error is about, for a table's heading."""
    return "top-label" if column is None else f"risk of {classes[column]}"


def event_columns(sample: Sample, kind: str | None) -> Sequence[int | None]:
    """The yes-or-no forecasts that a kind of calibration is about. None stands for the top label."""
    kind, n_classes = kind or default_kind(sample), len(sample.classes)
    if kind == "top":
        return [None]
    if kind == "classwise":
        return range(n_classes)
    if n_classes > 2:
        raise InputError(f'kind="event" is for two classes, and there are {n_classes}. Use kind="classwise".')
    return [event_column(sample.scores)]


def event(sample: Sample, column: int | None) -> tuple[FloatArray, BoolArray]:
    """The forecast and the outcome of one class, or with None, of the top label's being right."""
    if column is None:
        # Rounded, so that the confidences 0.82 and 1 - 0.18 are a tie.
        return sample.confidence.round(15), sample.correct
    return np.ascontiguousarray(sample.probs[:, column]), sample.labels == column


def outcome_weights(sample: Sample, column: int | None) -> tuple[FloatArray, FloatArray]:
    """The weight that each case would have if that event occurred, and if it did not."""
    classes = sample.predicted if column is None else column
    return sample.design.weights_if(classes), sample.design.weights_if(classes, other=True)


def variance_if_calibrated(sample: Sample, column: int | None) -> FloatArray:
    """Each row's part in the variance of the weighted sum of outcome less forecast."""
    p, (if_event, if_not) = event(sample, column)[0], outcome_weights(sample, column)
    variance = sample.weights * p * np.maximum(1 - p, 0.0)
    return variance * ((1 - p) * if_event + p * if_not) if sample.design.is_weighted else variance


def partitions(sample: Sample, kind: str | None, bins: int, binning: str) -> Iterator[Cells]:
    if kind is not None:
        check_choice("kind", kind, get_args(Kind))
    check_choice("binning", binning, ("width", "mass"))
    check_count("bins", bins, most=1_000_000)
    if kind == "full":
        yield _simplex_cells(sample, bins, binning)
    else:
        yield from (interval_cells(sample, column, bins, binning) for column in event_columns(sample, kind))


def interval_cells(sample: Sample, column: int | None, bins: int, binning: str) -> Cells:
    (forecast, outcome), weights = event(sample, column), sample.design.unequal_weights
    cell, edges = bin_numbers(forecast, weights, bins, binning)
    cell, occupied, size = occupied_cells(cell, weights)
    lower, upper = edges[occupied, None], edges[occupied + 1, None]
    return Cells([column], cell, forecast[:, None], outcome[:, None], weights, size, lower, upper)


def occupied_cells(cell: IntArray, weights: FloatArray | None) -> tuple[IntArray, IntArray, FloatArray]:
    """The rows' cells numbered anew, their old numbers, and their weights. A row of no weight may move."""
    size = sum_by(cell, weights)
    occupied = np.flatnonzero(size)
    if len(occupied) < len(size):
        cell = np.maximum(np.cumsum(size > 0) - 1, 0)[cell]
    return cell, occupied, size[occupied]


def bin_numbers(
    values: FloatArray, weights: FloatArray | None, bins: int, binning: str
) -> tuple[IntArray, FloatArray]:
    """Each value's bin, and the edges. Bins are ``(lower, upper]``, and the first also holds 0."""
    if binning == "width":
        numbers = ((values - _ROUNDING) * bins).astype(np.intp)
        return np.minimum(numbers, bins - 1, out=numbers), np.arange(bins + 1) / bins
    edges = np.concatenate([[0.0], _equal_mass_edges(values, weights, bins), [1.0]])
    return np.searchsorted(edges[1:-1], values, side="left"), edges


def _equal_mass_edges(values: FloatArray, weights: FloatArray | None, bins: int) -> FloatArray:
    """The last value in each bin but the top one. Rows that tie with an edge stay in the lower bin."""
    order = np.argsort(values)
    mass = np.arange(1.0, len(values) + 1) if weights is None else np.cumsum(weights[order])
    filled = np.arange(1, bins)
    if (mass == np.rint(mass)).all():
        # Whole rows are dealt out as evenly as can be, with the larger bins first.
        each, extra = divmod(mass[-1], bins)
        targets = filled * each + np.minimum(filled, extra)
    else:
        targets = filled * mass[-1] / bins
    return np.unique(values[order[np.searchsorted(mass, targets)]])


def _simplex_cells(sample: Sample, bins: int, binning: str) -> Cells:
    """The grid that bins every coordinate. Only its occupied cells are ever formed."""
    weights = sample.design.unequal_weights
    columns = [bin_numbers(column, weights, bins, binning) for column in sample.probs.T]
    cell = np.zeros(len(sample.labels), dtype=np.intp)
    for numbers, _ in columns:
        if cell.max() > 2**62 // bins:
            cell = np.unique(cell, return_inverse=True)[1]
        cell = cell * bins + numbers
    _, first, cell = np.unique(cell, return_index=True, return_inverse=True)
    cell, occupied, size = occupied_cells(cell, weights)
    lower, upper = (
        np.column_stack([edges[numbers[first[occupied]] + side] for numbers, edges in columns])
        for side in (0, 1)
    )
    return Cells(range(len(columns)), cell, sample.probs, sample.one_hot, weights, size, lower, upper)


def cell_table(cells: Cells, sample: Sample, discrepancy: Discrepancy, alpha: float) -> pd.DataFrame:
    forecast, observed = cells.means(cells.forecast), cells.means(cells.outcome)
    n_cells, n_events = forecast.shape
    limits = [
        cell_limits(outcome, cells.cell, sample.design, alpha, outcome_weights(sample, column))
        for outcome, column in zip(cells.outcome.T, cells.columns, strict=True)
    ]
    low, high, method = (np.column_stack(each).ravel() for each in zip(*limits, strict=True))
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
            "low": low,
            "high": high,
            "contribution": np.repeat(share, n_events),
            "method": method,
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


def error_if_calibrated(sample: Sample, column: int | None, bins: int) -> float:
    """The l1 ECE that a class's forecasts, or the top label's, would average if they were calibrated."""
    size, expected, _, effect = bin_totals(sample, column, bins)
    return chance_error(size, expected, effect)


def bin_totals(
    sample: Sample, column: int | None, bins: int
) -> tuple[FloatArray, FloatArray, FloatArray, Numbers | None]:
    """Each bin's weight, summed forecast and events, and the design's effect on their variance."""
    (forecast, outcome), weights = event(sample, column), sample.weights
    cell = bin_numbers(forecast, None, bins, "width")[0]
    size, expected, observed = (
        sum_by(cell, v, bins) for v in (weights, weights * forecast, weights * outcome)
    )
    effect: Numbers | None = None
    if sample.groups is not None:
        centred = outcome - forecast - ((observed - expected) / np.maximum(size, 1e-100))[cell]
        effect = measured_design_effect(centred, sample.design, cell)
    if sample.design.is_weighted:
        plain = np.maximum(sum_by(cell, weights * forecast * (1 - forecast), bins), 1e-300)
        effect = sum_by(cell, variance_if_calibrated(sample, column), bins) / plain * (effect or 1.0)
    return size, expected, observed, effect


def chance_error(size: FloatArray, expected: FloatArray, design_effect: Numbers | None) -> float:
    """The expected ECE if each label were drawn from its row's own probabilities.

    A bin's events are then close to binomial, whose mean absolute deviation is de Moivre's
    ``2 k C(n, k) p^k (1 - p)^(n - k + 1)`` with ``k = floor(n p) + 1``.
    """
    used = size > 0
    effect = np.broadcast_to(1.0 if design_effect is None else np.maximum(design_effect, 1e-12), size.shape)
    n, p = np.maximum(size[used] / effect[used], 1.0), np.minimum(expected[used] / size[used], 1.0)
    k = np.minimum(np.floor(n * p) + 1, np.ceil(n))
    log_terms = gammaln(n + 1) - gammaln(k) - gammaln(n - k + 1) + xlogy(k, p) + xlog1py(n - k + 1, -p)
    return float(2 * (np.exp(log_terms) / n) @ size[used] / size.sum())
