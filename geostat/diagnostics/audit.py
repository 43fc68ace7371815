"""Search subgroups for the worst calibration, with a p-value that allows for the search."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Label, Prevalence, Seed
from geostat.diagnostics.segments import Paths
from geostat.inference.design import sum_by
from geostat.inputs.covariates import check_not_outcome
from geostat.inputs.options import check_count
from geostat.inputs.order import canonical_order
from geostat.inputs.sample import Sample, choose_event, for_inference, read_sample
from geostat.metrics.measures import describe_rows
from geostat.tables import Summarised, Summary, Table, count, p_value, percent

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
    >>> shops = pd.DataFrame({"shop": ["a"] * 40 + ["b"] * 60})
    >>> found = subgroup_audit([0, 1] * 50, [0.5] * 100, shops)
    >>> sorted(found.to_frame()["cases"].tolist()), found.summary().title
    ([40.0, 60.0, 100.0], 'Subgroup audit of the risk of 1, on 100 rows')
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
        if self._segments.loc["all cases", "pvalue"] <= 0.05:
            notes.append(
                "All cases together are miscalibrated, which shows in every large segment. To find what is "
                "particular to a subgroup, recalibrate first, and audit rows that the map was not fitted on."
            )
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
    sample = read_sample(labels, probs, classes, *design, covariates=covariates, allow_censored=True)
    check_not_outcome(sample.covariates, sample.labels, sample.weights)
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
    paths = Paths(sample, column, bands, min_cases)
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


def _redraw_labels(paths: Paths, resamples: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """The statistics, and their largest under labels drawn from the risks, which makes the test exact."""
    counts, risk = paths.design.counts, paths.risk[:, None]
    to_cells = paths.to_cells(np.ones(len(risk)))
    expected = sum_by(paths.cell, paths.design.row_counts * paths.risk)[:, None]
    maxima = []
    for size in paths.blocks(resamples):
        if counts is None:
            events = (rng.random((len(risk), size)) < risk).astype(np.float64)
        else:
            trials = counts.astype(np.int64)[:, None]
            events = rng.binomial(trials, np.minimum(risk, 1), (len(risk), size)).astype(np.float64)
        ranges = paths.ranges(to_cells @ events - expected)
        maxima.append(paths.statistics(ranges, paths.variance, paths.jump).max(axis=0))
    return paths.observed(paths.variance, paths.jump), np.concatenate(maxima)


def _multiply(paths: Paths, resamples: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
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


def _residual_variance(paths: Paths, to_cells: csr_array) -> FloatArray:
    """Of each segment's total over the units; or if more, of its two halves, whose errors may cancel."""
    by_bin = paths.in_bins(paths.row_variance)
    middle = (np.cumsum(by_bin, axis=1) < paths.variance[:, None] / 2).sum(axis=1)
    segment, cell = paths.members.nonzero()
    is_low = paths.cell_bin[cell] < middle[segment]
    whole = paths.members @ to_cells
    low = csr_array((is_low.astype(np.float64), (segment, cell)), paths.members.shape) @ to_cells
    return np.asarray(np.maximum(_squares(whole), _squares(low) + _squares(whole - low)))


def _exchangeable_variance(paths: Paths) -> FloatArray:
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
