"""The plot of cumulative differences."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, IntArray, Label, Prevalence
from geostat.calibrators.base import as_calibrator, read_with
from geostat.diagnostics.cumulative import critical_range, cumulative_path, path_test
from geostat.plots.canvas import GREY, SMALL_SIZE, add_legend, label_axes, make_axes
from geostat.plots.stages import read_stages

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRETCHES = 1000


@shared
def cumulative_differences(
    labels: Data,
    probs: Data,
    *,
    calibrator: Any = None,
    target: Label | None = None,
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
    target
        A class, or None for the top label.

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
    fitted = as_calibrator(calibrator)
    stages = read_stages(
        read_with(fitted, labels, probs, classes, freq_weights, sampling_weights, prevalence, groups),
        fitted,
        target,
    )
    ax = make_axes(ax)
    ax.hlines(0, 0, 1, color=GREY, linewidth=0.7)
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
    note: dict[str, Any] = {"rotation": 90, "ha": "left", "va": "center", "fontsize": SMALL_SIZE}
    ax.text(1.0, 0.5, "bar: range that chance allows (95%)", color=GREY, transform=ax.transAxes, **note)
    ax.set(xlim=(-0.02, 1.04 + 0.035 * len(stages)), xticks=np.linspace(0, 1, 6))
    ax.spines["bottom"].set_bounds(0, 1)
    # The legend gets room of its own above the paths.
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.1 * len(stages) * (high - low))
    order = "confidence" if target is None else "forecast"
    label_axes(
        ax, f"Share of rows, by rising {order}", "Cumulative (outcome less forecast) / n", stages[0].subject
    )
    add_legend(ax, entries, loc="upper left")
    return ax


def _outline(values: FloatArray) -> IntArray:
    """The ends and each short stretch's extremes, which look the same as a long path and keep its range."""
    if len(values) <= 4 * _STRETCHES:
        return np.arange(len(values))
    stretches = np.array_split(np.arange(len(values)), _STRETCHES)
    kept = [rows[[0, int(values[rows].argmin()), int(values[rows].argmax()), -1]] for rows in stretches]
    return np.unique(np.concatenate(kept))
