"""Search subgroups for the worst calibration, with a p-value that allows for the search."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, IntArray, Label, Prevalence, Seed
from geostat.diagnostics.cumulative import bennett_factor
from geostat.exceptions import InputError
from geostat.inference.design import crossed, sum_by
from geostat.inputs.covariates import subgroup_factors
from geostat.inputs.options import check_count
from geostat.inputs.order import canonical_order
from geostat.inputs.sample import Sample, choose_event, for_inference, read_sample
from geostat.metrics.binned import event as forecast_and_outcome
from geostat.metrics.binned import outcome_weights, variance_if_calibrated
from geostat.metrics.measures import describe_rows
from geostat.tables import Summarised, Summary, Table, count, p_value, percent

MOST_SEGMENTS = 20_000
# Each distinct row of covariates is held once for every covariate and every pair of them.
_MOST_MEMBERSHIPS = 30_000_000
# A path is read after each of this many bins of the risk.
_BINS = 32
_BLOCK_CELLS = 2_000_000
_SHOWN = 10


@dataclass(frozen=True, repr=False, eq=False)
class SubgroupAudit(Summarised):
    """What ``subgroup_audit`` returns.

    Attributes
    ----------
    statistic, pvalue
        Those of the worst segment. The p-value allows for every segment that was searched, and is at least
        ``1 / (resamples + 1)``.
    event
        The class whose risk was audited, or None for the confidence in the most probable class.
    method
        How chance was simulated.

    Examples
    --------
    >>> import pandas as pd
    >>> found = subgroup_audit([0, 1] * 50, [0.5] * 100, pd.DataFrame({"shop": ["a", "b"] * 50}))
    >>> found.to_frame()["cases"].tolist(), found.summary().title
    ([50.0, 50.0, 100.0], 'Subgroup audit of the risk of 1, on 100 rows')
    """

    statistic: float
    pvalue: float
    event: Label | None
    method: str
    _segments: pd.DataFrame
    _rows: str

    def to_frame(self) -> pd.DataFrame:
        """A line for each segment, the worst first.

        Returns
        -------
        DataFrame
            Its ``cases``; the ``observed`` share with the event, and the mean risk as ``expected``; the
            ``statistic`` and its adjusted ``pvalue``; and the risks from ``risk_from`` to ``risk_to`` where
            it departs most, with the ``gap`` there of observed less expected.
        """
        return self._segments.copy()

    def summary(self) -> Summary:
        """The ten worst segments.

        Returns
        -------
        Summary
            With their adjusted p-values.
        """
        rows = [
            [
                str(name),
                count(line.cases),
                percent(line.observed),
                percent(line.expected),
                f"{100 * line.gap:+.1f} at {100 * line.risk_from:.3g}-{100 * line.risk_to:.3g}%",
                p_value(line.pvalue),
            ]
            for name, line in self._segments.head(_SHOWN).iterrows()
        ]
        header = ["", "cases", "observed", "expected", "gap, points", "p"]
        notes = [
            f"The p-values allow for searching {len(self._segments):,} segments ({self.method}). The gap is "
            "observed less expected, over the risks where the segment departs most.",
            "The worst segments were picked for looking bad, so their gaps overstate the true ones. Measure "
            "them on other rows.",
        ]
        subject = "the confidence in the top label" if self.event is None else f"the risk of {self.event}"
        return Summary(f"Subgroup audit of {subject}, on {self._rows}", [Table("", header, rows)], notes)


@shared
def subgroup_audit(
    labels: Data,
    probs: Data,
    covariates: Data,
    event: Label | None = None,
    *,
    bands: int = 4,
    min_cases: int = 30,
    resamples: int = 999,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    rng: Seed = 0,
) -> SubgroupAudit:
    """Find the segment of cases that is worst calibrated, and test whether chance could explain it.

    The segments are all cases, each level or band of each covariate, and each pair of those. Each has
    Kuiper's statistic, as in ``cumulative_test``. The largest is compared with its own simulated law: labels
    are redrawn from the probabilities, or with groups or weights, residuals get normal multipliers.

    Parameters
    ----------
    covariates
        A data frame of the columns to search. Text, booleans and categories are factors.
    event
        The class whose risk is audited. By default, the event of two classes, and with more, the confidence
        in the most probable class.
    bands
        A column of numbers is cut into this many bands of about equal size.
    min_cases
        Smaller segments are not searched.
    resamples
        How many times chance is simulated, from 19 to 100,000.

    Returns
    -------
    SubgroupAudit
        The adjusted p-value, and every segment.

    References
    ----------
    Arrieta-Ibarra et al. (2022), Metrics of calibration for probabilistic predictions.

    Westfall and Young (1993), Resampling-Based Multiple Testing, for the single-step maximum.

    Examples
    --------
    >>> import pandas as pd
    >>> shops = pd.DataFrame({"shop": ["a"] * 400 + ["b"] * 100})
    >>> found = subgroup_audit([0, 1] * 200 + [0, 1, 1, 1] * 25, [0.5] * 500, shops)
    >>> found.to_frame().index[0], found.pvalue
    ('shop = b', 0.001)
    """
    check_count("min_cases", min_cases)
    check_count("resamples", resamples, least=19, most=100_000)
    design = freq_weights, sampling_weights, prevalence, groups
    sample = read_sample(labels, probs, classes, *design, covariates=covariates)
    column = None
    if event is not None or len(sample.classes) == 2:
        column = choose_event(sample, event)
    return run_audit(sample, column, rng, bands, min_cases, resamples)


def run_audit(
    sample: Sample,
    column: int | None,
    rng: Seed = 0,
    bands: int = 4,
    min_cases: int = 30,
    resamples: int = 999,
) -> SubgroupAudit:
    """Over the sample's covariates, for the class in ``column``, or with None for the top label."""
    sample = for_inference(sample.take(canonical_order(sample)))
    paths = _Paths(sample, column, bands, min_cases)
    generator = np.random.default_rng(rng)
    if sample.design.is_simple:
        (statistics, maxima), method = _redraw_labels(paths, resamples, generator), "labels redrawn"
    else:
        (statistics, maxima), method = _multiply(paths, resamples, generator), "multiplier bootstrap"
    # A simulated maximum that equals a statistic, but for rounding, counts against it.
    exceeding = resamples - np.searchsorted(np.sort(maxima), statistics * (1 - 1e-9))
    table = paths.describe()
    table.insert(3, "statistic", statistics)
    table.insert(4, "pvalue", (1 + exceeding) / (1 + resamples))
    table = table.sort_values("statistic", ascending=False, kind="stable")
    worst, event = table.iloc[0], None if column is None else sample.classes[column]
    return SubgroupAudit(
        float(worst["statistic"]), float(worst["pvalue"]), event, method, table, describe_rows(sample.design)
    )


class _Paths:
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


def _redraw_labels(paths: _Paths, resamples: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """The statistics, and their largest under labels drawn from the risks, which makes the test exact."""
    counts, risk = paths.design.counts, paths.risk[:, None]
    to_cells = paths.to_cells(np.ones(len(risk)))
    expected = sum_by(paths.cell, paths.design.row_counts * paths.risk)[:, None]
    maxima = []
    for size in paths.blocks(resamples):
        if counts is None:
            events = (rng.random((len(risk), size)) < risk).astype(np.float64)
        else:
            events = rng.binomial(counts.astype(np.int64)[:, None], np.minimum(risk, 1), (len(risk), size))
        ranges = paths.ranges(to_cells @ events - expected)
        maxima.append(paths.statistics(ranges, paths.variance, paths.jump).max(axis=0))
    return paths.observed(paths.variance, paths.jump), np.concatenate(maxima)


def _multiply(paths: _Paths, resamples: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """The statistics, and their largest when each unit's residuals are multiplied by a normal variable.

    Residuals understate their own variance where rare events happen not to occur. So the simulated paths
    are scaled by the residuals' variance, and the real one by the larger of that and the risks' own.
    """
    design = paths.design
    if design.groups is None:
        to_cells = paths.to_cells(paths.residuals / np.sqrt(design.row_counts))
        expected = paths.variance
    else:
        to_cells = paths.to_cells(paths.residuals, design.groups)
        expected = _exchangeable_variance(paths)
    seen = np.maximum(_residual_variance(paths, to_cells), 1e-12)
    maxima = []
    for size in paths.blocks(resamples):
        ranges = paths.ranges(to_cells @ rng.standard_normal((to_cells.shape[1], size)))
        maxima.append((ranges / np.sqrt(seen)[:, None]).max(axis=0))
    variance, jump = np.maximum(seen, expected), paths.jump
    if design.groups is not None:
        jump = jump * variance / paths.variance
    return paths.observed(variance, jump), np.concatenate(maxima)


def _residual_variance(paths: _Paths, to_cells: csr_array) -> FloatArray:
    """Of each segment's total over the units; or if more, of its two halves, whose errors may cancel."""
    by_bin = paths.in_bins(paths.row_variance)
    middle = (np.cumsum(by_bin, axis=1) < paths.variance[:, None] / 2).sum(axis=1)
    segment, cell = paths.members.nonzero()
    is_low = paths.cell_bin[cell] < middle[segment]
    whole = paths.members @ to_cells
    low = csr_array((is_low.astype(np.float64), (segment, cell)), paths.members.shape) @ to_cells
    return np.asarray(np.maximum(_squares(whole), _squares(low) + _squares(whole - low)))


def _exchangeable_variance(paths: _Paths) -> FloatArray:
    """Of each segment's total, if any two cases of a group are as correlated as they are on the whole."""
    design = paths.design
    assert design.groups is not None
    deviations = np.sqrt(paths.row_variance * design.row_counts)
    products = np.square(sum_by(design.groups, paths.residuals)).sum()
    products -= np.sum(paths.residuals**2 / design.row_counts)
    if_identical = _squares(paths.members @ paths.to_cells(deviations, design.groups))
    # The first segment is all cases.
    correlation = np.clip(products / max(if_identical[0] - paths.variance[0], 1e-12), 0.0, 1.0)
    return np.asarray((1 - correlation) * paths.variance + correlation * if_identical)


def _squares(sums: csr_array) -> FloatArray:
    return np.asarray(sums.power(2).sum(axis=1))
