"""A monitor's evidence against its alarm line."""

from typing import TYPE_CHECKING

import numpy as np

from geostat._docstrings import shared
from geostat.exceptions import InputError
from geostat.monitoring.watch import DETECTORS, Watch
from geostat.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 1000


@shared
def monitoring_evidence(watch: Watch, *, ax: "Axes | None" = None) -> "Axes":
    """Each detector's evidence, on a log scale, with the alarm line and a dot at each alarm.

    Parameters
    ----------
    watch
        What ``monitoring.monitor`` returns.

    Returns
    -------
    Axes
        A line ends where its detector waits for a label.

    Examples
    --------
    >>> import geostat as gs
    >>> from matplotlib.figure import Figure
    >>> risk = np.random.default_rng(0).random(1000)
    >>> watch = gs.monitoring.monitor(None, risk[500:], reference=(None, risk[:500]))
    >>> monitoring_evidence(watch, ax=Figure().subplots()).get_xlabel()
    'Case'
    """
    if not isinstance(watch, Watch):
        raise InputError(f"watch must be what monitor returns, not a {type(watch).__name__}.")
    ax, table, entries = canvas.make_axes(ax), watch.evidence, []
    x, top = table.index.to_numpy(), 1.6 * watch.alarm_line
    for (name, read), colour, style in zip(
        watch.cases_read.items(), canvas.PALETTE, ("-", "--", "-.", ":"), strict=False
    ):
        # The highest of each run of cases, so that thinning hides no crossing.
        starts = np.unique(np.linspace(0, read, _MOST_POINTS, endpoint=False).astype(np.intp))[:read]
        peaks = np.maximum.reduceat(table[name].to_numpy()[:read], starts)
        (line,) = ax.plot(
            x[starts], np.minimum(peaks, 0.99 * top), style, color=colour, linewidth=1, gid=name
        )
        entries.append((line, DETECTORS[name]))
        if name in watch.alarms.index:
            ax.plot(x[[watch.alarms.loc[name, "case"]]], [watch.alarm_line], "o", color=colour, markersize=4)
    entries.append((ax.axhline(watch.alarm_line, color=canvas.INK, linewidth=0.8), "Alarm line"))
    ax.set_ylim(0, top)
    if x.dtype.kind == "M":
        from matplotlib import dates

        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
        ax.xaxis.get_offset_text().set_fontsize(canvas.SMALL_SIZE)
    canvas.add_legend(ax, entries, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    canvas.label_axes(ax, str(table.index.name).capitalize(), "Evidence (log10)")
    return ax
