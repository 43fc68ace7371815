"""Right-closed bins, and the forecasts and outcomes that each notion of calibration puts in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from geostat._types import BoolArray, FloatArray, IntArray
from geostat.inputs.options import check_choice, check_count
from geostat.inputs.sample import Sample

Kind = Literal["top", "classwise", "full"]
KINDS = get_args(Kind)

# 1 - 0.7 is a hair above 0.3, and must fall in the same bin.
_ROUNDING = 1e-15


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


def event_columns(sample: Sample, kind: str) -> Sequence[int | None]:
    """The yes-or-no forecasts that ``"top"`` or ``"classwise"`` calibration is about."""
    return [None] if kind == "top" else range(len(sample.classes))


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


def partitions(sample: Sample, kind: str, bins: int, binning: str) -> Iterator[Cells]:
    check_choice("kind", kind, KINDS)
    check_choice("binning", binning, ("width", "mass"))
    check_count("bins", bins, most=1_000_000)
    if kind == "full":
        yield _simplex_cells(sample, bins, binning)
    else:
        yield from (interval_cells(sample, column, bins, binning) for column in event_columns(sample, kind))


def interval_cells(sample: Sample, column: int | None, bins: int, binning: str) -> Cells:
    (forecast, outcome), weights = event(sample, column), sample.design.unequal_weights
    cell, edges = bin_numbers(forecast, weights, bins, binning)
    size = np.bincount(cell, weights).astype(np.float64)
    occupied = np.flatnonzero(size)
    if len(occupied) < len(size):
        cell = (np.cumsum(size > 0) - 1)[cell]
    lower, upper = edges[occupied, None], edges[occupied + 1, None]
    return Cells([column], cell, forecast[:, None], outcome[:, None], weights, size[occupied], lower, upper)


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
    columns = [bin_numbers(column, sample.design.unequal_weights, bins, binning) for column in sample.probs.T]
    cell = np.zeros(len(sample.labels), dtype=np.intp)
    for numbers, _ in columns:
        if cell.max() > 2**62 // bins:
            cell = np.unique(cell, return_inverse=True)[1]
        cell = cell * bins + numbers
    _, first, cell = np.unique(cell, return_index=True, return_inverse=True)
    lower, upper = (
        np.column_stack([edges[numbers[first] + side] for numbers, edges in columns]) for side in (0, 1)
    )
    size = np.bincount(cell, sample.design.unequal_weights).astype(np.float64)
    return Cells(
        range(len(columns)),
        cell,
        sample.probs,
        sample.one_hot,
        sample.design.unequal_weights,
        size,
        lower,
        upper,
    )
