"""The reliability diagram and the plot of cumulative differences, as given or before and after a map."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, IntArray, Label, Prevalence
from geostat.calibrators.base import as_calibrator, as_forecast
from geostat.diagnostics.cumulative import critical_range, cumulative_path, path_test
from geostat.exceptions import InputError
from geostat.inputs.event import event_column
from geostat.inputs.options import check_choice, check_count, check_fraction
from geostat.inputs.sample import Sample, for_inference
from geostat.metrics.binned import cell_table, event, interval_cells
from geostat.plots import canvas

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_STRIP = 0.075  # The height of one stage's counts, below the frequency 0.
_MOST_NUMBERED = 15  # More bins than this leave no room for their counts in figures.
_GRID = 400
_LEAST_ROWS = 10  # The curve stops where it would rest on fewer.
_STRETCHES = 1000


@dataclass(frozen=True)
class Stage:
    """The yes-or-no forecasts that a plot shows."""

    name: str
    colour: str
    marker: str  # With the line style, it tells stages apart in print.
    linestyle: str
    sample: Sample
    column: int | None  # None stands for the top label.

    @property
    def subject(self) -> str:
        return (
            "Top label"
            if self.column is None
            else f"Class {canvas.short_name(self.sample.classes[self.column])}"
        )


@shared
def reliability_diagram(
    labels: Data,
    probs: Data,
    *,
    calibrator: Any = None,
    covariates: Data = None,
    target: Label | None = None,
    kind: Literal["top"] | None = None,
    bins: int = 10,
    alpha: float = 0.05,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Observed frequency against forecast. Calibrated forecasts lie on the diagonal.

    The points, their bands and the counts below them are those of ``metrics.calibration_table``. Each
    band covers its own bin's frequency with chance ``1 - alpha``, so among many bins one may miss by
    chance. The curve is a local linear smooth of the unbinned rows, and has no band.

    Parameters
    ----------
    calibrator
        A calibrator or fitted results, to draw the rows before and after it. ``probs`` are then on its
        scale, and should be rows that it was not fitted on.
    covariates
        The columns that the calibrator was fitted with, if any.
    target
        The class to draw. By default, the event of two classes, and with more, the top label.
    kind
        ``"top"`` draws the top label for two classes too. Errors in opposite directions can then cancel.
    bins
        The number of equal-width, right-closed bins, at most 100.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(500, A=[[0.5, 0], [0, 0.5]])
    >>> ax = gs.plots.reliability_diagram(data.labels, data.probs, calibrator=data.true_map)
    """
    check_count("bins", bins, most=100)
    check_fraction("alpha", alpha)
    rows = labels, probs, classes, freq_weights, sampling_weights, prevalence, groups
    stages = _read_stages(calibrator, covariates, target, kind, *rows)
    is_top = stages[0].column is None
    tables = [_table(stage, bins, alpha) for stage in stages]
    # A confidence is at least 1 / c, so the space to the left of it would be wasted.
    left = min(float(table["lower"].min()) for table in tables) if is_top else 0.0
    left = min(left, 0.5)

    ax = canvas.make_axes(ax)
    ax.plot([left, 1], [left, 1], color=canvas.GREY, linewidth=0.7, zorder=1)
    entries = [(_draw_stage(ax, s, table), s.name) for s, table in zip(stages, tables, strict=True)]
    _draw_counts(ax, stages, tables, left, numbered=bins * (1 - left) <= _MOST_NUMBERED)
    ax.set(xlim=(left - 0.02, 1.02), ylim=(-0.04 - _STRIP * len(stages), 1.03), yticks=np.linspace(0, 1, 6))
    ax.spines["left"].set_bounds(0, 1)
    x, y = ("Confidence", "Share correct") if is_top else ("Forecast", "Observed frequency")
    canvas.label_axes(ax, x, f"{y}, with {100 * (1 - alpha):g}% bands", stages[0].subject)
    if len(stages) > 1:
        canvas.add_legend(ax, entries, loc="upper left")
    return ax


def smooth_curve(
    forecast: FloatArray, outcome: BoolArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Gaussian local linear regression of the outcome on the forecast. It is NaN where rows are few."""
    # Pooling on a fine grid first makes the cost linear in the rows.
    cell = np.rint(forecast * _GRID).astype(np.intp)
    size, expected, observed = (np.bincount(cell, weights * v) for v in (1.0, forecast, outcome))
    size, expected, observed = (v[size > 0] for v in (size, expected, observed))
    x = np.linspace(forecast.min(), forecast.max(), 101)
    bandwidth = max(0.4 * size.sum() ** -0.2, 0.02)
    distance = (expected / size - x[:, None]) / bandwidth
    kernel = np.exp(-(distance**2) / 2)
    s0, s1, s2 = ((kernel * distance**k) @ size for k in range(3))
    t0, t1 = ((kernel * distance**k) @ (observed - expected) for k in range(2))
    # The residual is what is smoothed, so this ridge pulls an ill-determined slope to the diagonal's.
    s2 = s2 + 1.0
    gap = (s2 * t0 - s1 * t1) / np.maximum(s0 * s2 - s1**2, 1e-300)
    is_supported = (np.abs(distance) <= 1.5) @ size >= _LEAST_ROWS
    return x, np.where(is_supported, np.clip(x + gap, 0.0, 1.0), np.nan)


def _table(stage: Stage, bins: int, alpha: float) -> pd.DataFrame:
    cells = interval_cells(stage.sample, stage.column, bins, "width")
    return cell_table(cells, stage.sample, "l1", alpha)


def _draw_stage(ax: "Axes", stage: Stage, table: pd.DataFrame) -> "Artist":
    x, name = table["forecast"].to_numpy(), stage.name
    ax.vlines(
        x, table["low"], table["high"], color=stage.colour, alpha=0.3, linewidth=3.5, gid=f"{name}-bands"
    )
    curve = smooth_curve(*event(stage.sample, stage.column), stage.sample.weights)
    ax.plot(*curve, color=stage.colour, linestyle=stage.linestyle, linewidth=1.1, gid=f"{name}-curve")
    style: dict[str, Any] = {"marker": stage.marker, "markersize": 3.5, "linestyle": "", "zorder": 3}
    return ax.plot(x, table["observed"].to_numpy(), color=stage.colour, gid=f"{name}-bins", **style)[0]


def _draw_counts(
    ax: "Axes", stages: list[Stage], tables: list[pd.DataFrame], left: float, numbered: bool
) -> None:
    tallest = max(table["count"].max() for table in tables)
    for place, (stage, table) in enumerate(zip(stages, tables, strict=True)):
        base = -0.03 - _STRIP * (place + 1)
        middles, widths = (table["lower"] + table["upper"]) / 2, table["upper"] - table["lower"]
        heights = 0.92 * _STRIP * table["count"] / tallest
        ax.bar(middles, heights, 0.94 * widths, base, color=stage.colour, alpha=0.35, linewidth=0)
        if numbered:
            size = min(canvas.SMALL_SIZE - 1, 75 * widths.max() / (1 - left))
            for middle, count in zip(middles, table["count"], strict=True):
                y = base + 0.4 * _STRIP
                ax.text(middle, y, _brief(count), ha="center", va="center", fontsize=size, color=canvas.INK)
    canvas.margin_note(ax, "rows", -0.03 - _STRIP * len(stages) / 2, canvas.INK)


def _brief(count: float) -> str:
    """A count in at most four characters."""
    for unit, suffix in [(1e9, "G"), (1e6, "M"), (1e3, "k")]:
        if count >= 0.9995 * unit:
            digits = 1 if count < 9.95 * unit else 0
            return f"{count / unit:.{digits}f}{suffix}"
    return f"{count:.0f}"


@shared
def cumulative_differences(
    labels: Data,
    probs: Data,
    *,
    calibrator: Any = None,
    covariates: Data = None,
    target: Label | None = None,
    kind: Literal["top"] | None = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The running sum of outcome less forecast, over the number of rows, in rising order of forecast.

    The slope over any stretch is the mean miscalibration there: the path falls where forecasts are too
    high. The bar beside a path is the range that chance allows, so ``diagnostics.cumulative_test``
    rejects at the 5% level just when the path is taller than its bar. For a class, the p-value and the
    bar are that class's alone, with no allowance for looking at several.

    Parameters
    ----------
    calibrator
        A calibrator or fitted results, to draw the rows before and after it. ``probs`` are then on its
        scale, and should be rows that it was not fitted on.
    covariates
        The columns that the calibrator was fitted with, if any.
    target
        The class to draw. By default, the event of two classes, and with more, the top label.
    kind
        ``"top"`` draws the top label for two classes too. Errors in opposite directions can then cancel.

    Returns
    -------
    Axes
        Those drawn on.

    References
    ----------
    Arrieta-Ibarra et al. (2022), Metrics of calibration for probabilistic predictions.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(500)
    >>> ax = gs.plots.cumulative_differences(data.labels, data.probs, target=0)
    """
    rows = labels, probs, classes, freq_weights, sampling_weights, prevalence, groups
    stages = _read_stages(calibrator, covariates, target, kind, *rows)
    is_top = stages[0].column is None
    ax = canvas.make_axes(ax)
    ax.hlines(0, 0, 1, color=canvas.GREY, linewidth=0.7)
    entries = []
    for place, stage in enumerate(stages):
        path, n = cumulative_path(stage.sample, stage.column), stage.sample.nobs
        shown = _outline(path.total)
        x, y = path.share[shown], path.total[shown] / n
        (line,) = ax.plot(x, y, color=stage.colour, linestyle=stage.linestyle, linewidth=1.1, gid=stage.name)
        middle, half = (y.max() + y.min()) / 2, critical_range(path, 0.05) / n / 2
        style: dict[str, Any] = {"color": stage.colour, "alpha": 0.5, "gid": f"{stage.name}-allowance"}
        ax.vlines(1.04 + 0.035 * place, middle - half, middle + half, linewidth=3.5, **style)
        pvalue = path_test(path)[1]
        verdict = "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.3f}"
        entries.append((line, verdict if len(stages) == 1 else f"{stage.name}, {verdict}"))
    note: dict[str, Any] = {"rotation": 90, "ha": "left", "va": "center", "fontsize": canvas.SMALL_SIZE}
    ax.text(
        1.0, 0.5, "bar: range that chance allows (95%)", color=canvas.GREY, transform=ax.transAxes, **note
    )
    ax.set(xlim=(-0.02, 1.04 + 0.035 * len(stages)), xticks=np.linspace(0, 1, 6))
    ax.spines["bottom"].set_bounds(0, 1)
    # The legend gets room of its own above the paths.
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.1 * len(stages) * (high - low))
    order = "confidence" if is_top else "forecast"
    canvas.label_axes(
        ax, f"Share of rows, by rising {order}", "Cumulative (outcome less forecast) / n", stages[0].subject
    )
    canvas.add_legend(ax, entries, loc="upper left")
    return ax


def _outline(values: FloatArray) -> IntArray:
    """The ends and each short stretch's extremes, which look the same as a long path and keep its range."""
    if len(values) <= 4 * _STRETCHES:
        return np.arange(len(values))
    stretches = np.array_split(np.arange(len(values)), _STRETCHES)
    kept = [rows[[0, int(values[rows].argmin()), int(values[rows].argmax()), -1]] for rows in stretches]
    return np.unique(np.concatenate(kept))


def _read_stages(
    fitted: Any, covariates: Data, target: Label | None, kind: str | None, *rows: Any
) -> list[Stage]:
    if kind is not None:
        check_choice("kind", kind, ("top",))
        if target is not None:
            raise InputError('kind="top" is about no one class. Leave target= or kind= out.')
    calibrator, column = as_calibrator(fitted), None
    sample = canvas.read_cases(calibrator, covariates, rows)
    if target is not None:
        column = sample.scores.schema.position(target, "target")
    elif kind is None and len(sample.classes) == 2:
        column = event_column(sample.scores)
    if calibrator is None:
        return [Stage("forecasts", canvas.BLUE, "o", "-", for_inference(sample), column)]
    before, after = (
        for_inference(as_forecast(sample, calibrator.scale, each)) for each in (None, calibrator)
    )
    return [
        Stage("before", canvas.VERMILION, "s", "--", before, column),
        Stage("after", canvas.BLUE, "o", "-", after, column),
    ]
