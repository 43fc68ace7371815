"""A forest plot of sites."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from geostat._docstrings import shared
from geostat.exceptions import InputError
from geostat.inputs.options import check_choice
from geostat.metrics.risk import RISK
from geostat.metrics.sites import POOLED, SiteMeasures
from geostat.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 50


@shared
def site_forest(
    sites: SiteMeasures,
    measure: Literal["auroc", "observed_expected", "intercept", "slope"] = "auroc",
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each site's interval, with its events; the pooled interval as a diamond; and that for a new site.

    Parameters
    ----------
    sites
        What ``metrics.site_measures`` returns.
    measure
        The one to draw.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(1500, classes=2)
    >>> ax = gs.plots.site_forest(gs.metrics.site_measures(data.labels, data.probs, list("abcde") * 300))
    """
    if not isinstance(sites, SiteMeasures):
        raise InputError(f"sites must be what site_measures returns, not a {type(sites).__name__}.")
    check_choice("measure", measure, POOLED)
    table, events = (sites.sites.xs(key, level="measure") for key in (measure, "events"))
    pooled, k, ideal = sites.pooled.loc[measure], len(table), RISK[measure].best
    ax = canvas.make_axes(ax)
    # One site with hardly any events would otherwise squeeze the rest into a line.
    seen = np.concatenate(
        [
            table["estimate"],
            table[["low", "high"]].replace([-np.inf, np.inf], np.nan).quantile([0.2, 0.8]).to_numpy().ravel(),
            pooled[["low", "high"]],
            [] if isinstance(ideal, str) else [ideal],
        ]
    ).astype(float)
    left, right = (np.nanmin(seen), np.nanmax(seen)) if np.isfinite(seen).any() else (0.0, 1.0)
    left, right = left - 0.3 * (right - left) - 0.01, right + 0.3 * (right - left) + 0.01
    left, right = (
        max(left, -0.02) if measure in ("auroc", "observed_expected") else left,
        min(right, 1.01) if measure == "auroc" else right,
    )
    ax.hlines(
        range(k),
        table["low"].clip(lower=left),
        table["high"].clip(upper=right),
        color=canvas.BLUE,
        linewidth=0.9,
    )
    ax.plot(table["estimate"].to_numpy(), range(k), "s", color=canvas.BLUE, markersize=3, gid="sites")
    for place in np.flatnonzero(table["estimate"].isna()).tolist():
        ax.text(
            (left + right) / 2,
            place,
            "not estimable",
            ha="center",
            va="center",
            fontsize=canvas.SMALL_SIZE - 1,
            color=canvas.GREY,
        )
    ax.fill(
        pooled[["low", "estimate", "high", "estimate"]].tolist(),
        k + 0.5 + np.array([0, -0.35, 0, 0.35]),
        color=canvas.INK,
    )
    ax.hlines(
        k + 1.5, pooled["prediction_low"], pooled["prediction_high"], color=canvas.VERMILION, linewidth=2
    )
    if not isinstance(ideal, str):
        ax.axvline(ideal, color=canvas.GREY, linewidth=0.7, zorder=0)
    names = [
        f"{name} ({n:,.0f})"
        for name, n in zip(canvas.short_names(events.index, 16), events["estimate"], strict=True)
    ] * (k <= _MOST_NAMED)
    ax.set_yticks([*range(len(names)), k + 0.5, k + 1.5], [*names, "Pooled", "A new site"], **canvas.PLAIN)
    ax.set(xlim=(left, right), ylim=(k + 2.2, -0.7))
    canvas.label_axes(ax, RISK[measure].title, "Site (events)")
    return ax
