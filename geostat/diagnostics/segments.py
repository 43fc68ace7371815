"""The segments that an audit searches, and each one's path of cumulative differences."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from geostat._types import FloatArray, IntArray
from geostat.diagnostics.cumulative import bennett_factor
from geostat.exceptions import InputError
from geostat.inference.design import crossed, sum_by
from geostat.inputs.covariates import subgroup_factors
from geostat.inputs.sample import Sample
from geostat.metrics.binned import event as forecast_and_outcome
from geostat.metrics.binned import outcome_weights, variance_if_calibrated

MOST_SEGMENTS = 20_000
# Each distinct row of covariates is held once for every covariate and every pair of them.
_MOST_MEMBERSHIPS = 30_000_000
# A path is read after each of this many bins of the risk.
_BINS = 32
_BLOCK_CELLS = 2_000_000


class Paths:
    """Every segment's running sum of outcome less risk, as sparse sums.

    Rows that agree in all their levels and their bin of risk form a cell. Sums are taken from rows to
    cells, and from cells to each segment's bins, so a simulated row is touched once.
    """

    def __init__(self, sample: Sample, column: int | None, bands: int, min_cases: int) -> None:
        self.design = design = sample.design
        self.risk, self.outcome = forecast_and_outcome(sample, column)
        self.row_variance = variance_if_calibrated(sample, column)
        self.outcome_weights = outcome_weights(sample, column)
        shares = np.arange(1, _BINS + 1) / _BINS
        edges = np.quantile(self.risk, shares, weights=design.row_counts, method="inverted_cdf")
        self.bin = np.searchsorted(edges, self.risk)
        factors = subgroup_factors(sample.covariates, design.row_counts, bands)
        self.cell = self.bin
        for factor in factors.values():
            self.cell = crossed(self.cell, factor.codes.astype(np.intp))[0]
        first = np.unique(self.cell, return_index=True)[1]
        self.cell_bin, self.cell_sizes = self.bin[first], sum_by(self.cell, design.row_counts)
        by_cell = {name: factor[first] for name, factor in factors.items()}
        self.names, self.members = _segments(by_cell, self.cell_sizes, min_cases)
        segment, cell = self.members.nonzero()
        shape = len(self.names) * _BINS, len(first)
        self.to_bins = csr_array((np.ones(len(cell)), (segment * _BINS + self.cell_bin[cell], cell)), shape)

    def to_cells(self, values: FloatArray, unit: IntArray | None = None) -> csr_array:
        """Cells by units, which are rows unless ``unit`` gives each row's."""
        unit = np.arange(len(values)) if unit is None else unit
        return csr_array((values, (self.cell, unit)))

    def in_bins(self, values: FloatArray) -> FloatArray:
        """The rows' values, added up for each segment and bin."""
        return np.asarray(self.to_bins @ sum_by(self.cell, values)).reshape(-1, _BINS)

    def ranges(self, cell_sums: FloatArray) -> FloatArray:
        """From cells by draws, the range of each segment's path in each draw."""
        steps = (self.to_bins @ cell_sums).reshape(len(self.names), _BINS, -1)
        total, highest, lowest = np.zeros((3, *steps[:, 0].shape))
        for place in range(_BINS):
            total += steps[:, place]
            np.maximum(highest, total, out=highest)
            np.minimum(lowest, total, out=lowest)
        return np.asarray(highest - lowest)

    @cached_property
    def residuals(self) -> FloatArray:
        return np.asarray(self.design.weights * (self.outcome - self.risk))

    @cached_property
    def variance(self) -> FloatArray:
        """Of each segment's total, if its rows are calibrated and independent."""
        return np.asarray(np.maximum(self.in_bins(self.row_variance).sum(axis=1), 1e-12))

    @cached_property
    def jump(self) -> FloatArray:
        """The third moment of each segment's steps, over their variance."""
        if_event, if_not = self.outcome_weights
        lopsidedness = np.abs((1 - self.risk) * if_event - self.risk * if_not)
        third = self.in_bins(self.row_variance * lopsidedness).sum(axis=1)
        return np.asarray(np.maximum(third, 1e-12) / self.variance)

    def statistics(self, ranges: FloatArray, variance: FloatArray, jump: FloatArray) -> FloatArray:
        """Ranges in standard deviations, discounted where a few rare events could make them."""
        spread = ranges / np.sqrt(variance)[:, None]
        return np.asarray(spread * bennett_factor(ranges * (jump / variance)[:, None]))

    def observed(self, variance: FloatArray, jump: FloatArray) -> FloatArray:
        return self.statistics(self.ranges(sum_by(self.cell, self.residuals)[:, None]), variance, jump)[:, 0]

    def blocks(self, resamples: int) -> Iterator[int]:
        size = max(_BLOCK_CELLS // max(len(self.risk), len(self.names) * _BINS), 4)
        return (min(size, resamples - start) for start in range(0, resamples, size))

    def describe(self) -> pd.DataFrame:
        weights = self.design.weights
        size, residual = self.in_bins(weights), self.in_bins(self.residuals)
        path = np.cumsum(np.column_stack([np.zeros(len(size)), residual]), axis=1)
        start, stop = np.sort([path.argmin(axis=1), path.argmax(axis=1)], axis=0)
        is_inside = (start[:, None] <= np.arange(_BINS)) & (np.arange(_BINS) < stop[:, None])
        # A path that never moves departs nowhere, and is described as a whole.
        is_inside = (is_inside | (start == stop)[:, None]) & (self.in_bins(self.design.row_counts) > 0)
        edges = pd.Series(self.risk).groupby(self.bin).agg(["min", "max"]).reindex(range(_BINS))
        with np.errstate(invalid="ignore"):  # A segment may hold only censored cases.
            table = {
                "cases": self.members @ self.cell_sizes,
                "observed": self.in_bins(weights * self.outcome).sum(axis=1) / size.sum(axis=1),
                "expected": self.in_bins(weights * self.risk).sum(axis=1) / size.sum(axis=1),
                "risk_from": np.where(is_inside, edges["min"], np.inf).min(axis=1),
                "risk_to": np.where(is_inside, edges["max"], -np.inf).max(axis=1),
                "gap": residual.sum(axis=1, where=is_inside) / size.sum(axis=1, where=is_inside),
            }
        return pd.DataFrame(table, index=pd.Index(self.names, name="segment"))


def _segments(
    factors: dict[str, pd.Categorical], sizes: FloatArray, min_cases: int
) -> tuple[list[str], csr_array]:
    """The segments' names, and which cells each holds. One that holds all of a larger one is left out."""
    if len(sizes) * len(factors) * (len(factors) + 1) / 2 > _MOST_MEMBERSHIPS:
        raise InputError(
            f"The pairs of {len(factors)} covariates are too many to search in this many rows. Pass fewer "
            "covariates, or a random sample of the rows."
        )
    names, cells, segments = ["all cases"], [np.arange(len(sizes))], [np.zeros(len(sizes), dtype=np.intp)]

    def add(part: IntArray, parent_sizes: FloatArray | float) -> IntArray:
        part_sizes = sum_by(part, sizes)
        is_kept = (part_sizes >= min_cases) & (part_sizes < parent_sizes)
        cells.append(np.flatnonzero(is_kept[part]))
        segments.append((len(names) + np.cumsum(is_kept) - 1)[part[cells[-1]]])
        return np.flatnonzero(is_kept)

    codes = {name: factors[name].codes.astype(np.intp) for name in sorted(factors)}
    titles = {name: [f"{name} = {level}" for level in factors[name].categories] for name in codes}
    for name, own in codes.items():
        names += [titles[name][level] for level in add(own, sizes.sum())]
    for first, second in combinations(codes, 2):
        pair, j, k = crossed(codes[first], codes[second])
        smaller = np.minimum(sum_by(codes[first], sizes)[j], sum_by(codes[second], sizes)[k])
        names += [f"{titles[first][j[each]]}, {titles[second][k[each]]}" for each in add(pair, smaller)]
        if len(names) > MOST_SEGMENTS:
            raise InputError(
                f"There are more than {MOST_SEGMENTS:,} segments. Raise min_cases, or pass fewer covariates."
            )
    places = np.concatenate(segments), np.concatenate(cells)
    return names, csr_array((np.ones(len(places[0])), places))
