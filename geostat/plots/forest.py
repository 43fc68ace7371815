"""Forest plots: estimates with their intervals, one to a line."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from geostat._docstrings import shared
from geostat._types import BoolArray, FloatArray, IntArray, Label
from geostat.exceptions import InferenceError, InputError
from geostat.inputs.options import check_choice, check_fraction
from geostat.metrics.measures import AT_THRESHOLD, ONE_CLASS, OVERALL, RISK, Measure
from geostat.metrics.sites import POOLED, SiteMeasures
from geostat.metrics.subgroups import SubgroupMeasures
from geostat.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from geostat.model import GeometricCalibrationResults

_MOST_SITES = 50  # More are drawn without their names.
_MOST_LEVELS = 60
_SHARE = (-0.02, 1.01)
_MOST_NAMED = 20
_MOST_SHIFTS = 40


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
    pooled, k = sites.pooled.loc[measure], len(table)
    ax = canvas.make_axes(ax)
    _draw_forest(
        ax, table, np.arange(k), "sites", *_scale_of(RISK[measure]), pooled[["low", "high"]].tolist()
    )
    diamond = pooled[["low", "estimate", "high", "estimate"]].tolist()
    ax.fill(diamond, k + 0.5 + np.array([0, -0.35, 0, 0.35]), color=canvas.INK)
    ax.hlines(k + 1.5, *pooled[["prediction_low", "prediction_high"]], color=canvas.VERMILION, linewidth=2)
    names = _with_events(events["estimate"]) if k <= _MOST_SITES else []
    ax.set_yticks([*range(len(names)), k + 0.5, k + 1.5], [*names, "Pooled", "A new site"], **canvas.PLAIN)
    ax.set_ylim(k + 2.2, -0.7)
    canvas.label_axes(ax, RISK[measure].title, "Site (events)", canvas.event_title(sites.event))
    return ax


@shared
def subgroup_forest(
    subgroups: SubgroupMeasures,
    measure: str | None = None,
    *,
    differences: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """One measure in each level of each covariate, with its interval and the level's number of events.

    Parameters
    ----------
    subgroups
        What ``metrics.subgroup_measures`` returns, with up to 60 levels.
    measure
        The one to draw, such as ``"sensitivity"``. By default, the AUROC, or with no event, the accuracy.
    differences
        Whether to draw each level less its reference level.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.load_rand_heavy_use()
    >>> found = gs.metrics.subgroup_measures(data.labels, data.probs, data.frame[["coinsurance"]])
    >>> ax = gs.plots.subgroup_forest(found, "observed_expected")
    """
    if not isinstance(subgroups, SubgroupMeasures):
        raise InputError(f"Pass what subgroup_measures returns, not a {type(subgroups).__name__}.")
    keys = [key for key in subgroups.levels.index.unique("measure") if key not in ("cases", "events")]
    measure = next(iter(keys), "") if measure is None else measure
    check_choice("measure", measure, keys)
    unit, known = ("cases", OVERALL) if subgroups.event is None else ("events", ONE_CLASS)
    table, sizes = (subgroups.levels.xs(key, level="measure") for key in (measure, unit))
    if len(table) > _MOST_LEVELS:
        raise InputError(f"{len(table):,} levels are too many to name. Draw up to {_MOST_LEVELS} at a time.")
    title, ideal, bounds = subgroups._titles[measure], None, _SHARE
    if differences:
        is_reference = [subgroups.reference[column] == level for column, level in table.index]
        table = subgroups.differences.reindex([(*key, measure) for key in table.index]).set_axis(table.index)
        table.loc[is_reference, "estimate"] = 0.0
        title, ideal, bounds = f"{title},\nless the reference level", 0.0, (-np.inf, np.inf)
    elif record := known.get(measure) or AT_THRESHOLD.get(measure):
        ideal, bounds = _scale_of(record)
    # Each column's name has a line of its own, above its levels.
    column, columns = pd.factorize(table.index.get_level_values("column"))
    y = np.arange(len(table)) + column + 1
    headings = y[np.unique(column, return_index=True)[1]] - 1
    ax = canvas.make_axes(ax, height=max(3.0, 1 + 0.14 * y[-1]))
    _draw_forest(ax, table, y, "levels", ideal, bounds)
    names = [*_with_events(sizes["estimate"].droplevel("column")), *canvas.short_names(columns)]
    ax.set_yticks([*y, *headings], names, **canvas.PLAIN)
    for label in ax.get_yticklabels()[len(y) :]:
        label.set_fontweight("bold")
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(y[-1] + 0.7, -0.7)
    canvas.label_axes(ax, title, f"Level ({unit})", canvas.event_title(subgroups.event))
    return ax


def _scale_of(measure: Measure[Any]) -> tuple[float | None, tuple[float, float]]:
    """Its ideal value, if it has one, and how far an axis for it may reach."""
    ideal = None if isinstance(measure.best, str) else measure.best
    if measure.is_share:
        return ideal, _SHARE
    return ideal, (-0.02 if measure.key == "observed_expected" else -np.inf, np.inf)


def _draw_forest(
    ax: "Axes",
    table: pd.DataFrame,
    y: IntArray,
    gid: str,
    ideal: float | None,
    bounds: tuple[float, float],
    keep: Sequence[float] = (),
) -> None:
    """A table of measures at the heights ``y``, on axes that also hold the values in ``keep``."""
    # One line with hardly any events would otherwise squeeze the rest.
    limits = table[["low", "high"]].replace([-np.inf, np.inf], np.nan).quantile([0.2, 0.8])
    seen = np.array([*table["estimate"], *limits.to_numpy().flat, *keep, ideal], dtype=np.float64)
    seen = seen[np.isfinite(seen)]
    left, right = (seen.min(), seen.max()) if len(seen) else (0.0, 1.0)
    margin = 0.3 * (right - left) + 0.01
    left, right = np.clip([left - margin, right + margin], *bounds)
    ax.hlines(y, table["low"].clip(lower=left), table["high"].clip(upper=right), color=canvas.BLUE, lw=0.9)
    ax.plot(table["estimate"].to_numpy(), y, "s", color=canvas.BLUE, markersize=3, gid=gid)
    for end, is_cut, marker in [(left, table["low"] < left, "<"), (right, table["high"] > right, ">")]:
        if is_cut.any():
            ax.plot([end] * is_cut.sum(), y[is_cut], marker, color=canvas.BLUE, markersize=2.5, clip_on=False)
    for height in y[table["estimate"].isna()].tolist():
        ax.text((left + right) / 2, height, "not estimable", color=canvas.GREY, **canvas.CENTRED)
    if ideal is not None:
        ax.axvline(ideal, color=canvas.GREY, linewidth=0.7, zorder=0)
    ax.set_xlim(left, right)


def _with_events(events: pd.Series) -> list[str]:
    names = canvas.short_names(events.index, 16)
    return [f"{name} ({n:,.0f})" for name, n in zip(names, events, strict=True)]


@shared
def coefficients(
    results: "GeometricCalibrationResults", *, alpha: float = 0.05, ax: "Axes | None" = None
) -> "Axes":
    """Each entry of A and b less its value in the identity map, with its interval.

    Entries that the structure fixes are left out. More than 20 are condensed into three strips (A's
    diagonal, the rest of A, and b), which count the intervals that exclude the identity. Intervals are
    one at a time, so about ``alpha`` of them do that by chance: ``test_identity`` tests them together.
    A fit that has no valid intervals shows its estimates alone, and says so.

    Parameters
    ----------
    results
        What ``fit``, ``fit_update`` or ``fit_regularized`` returns.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(1000)
    >>> ax = gs.plots.coefficients(gs.GeometricCalibrationModel(data.labels, data.probs).fit())
    """
    check_fraction("alpha", alpha)
    if not (hasattr(results, "calibrator") and hasattr(results, "conf_int")):
        raise InputError(f"Pass the results of fit or fit_regularized, not {type(results).__name__}.")
    layout = results._layout
    identity = layout.null
    change = results.params.to_numpy() - identity
    try:
        limits = results.conf_int(alpha).to_numpy() - identity[:, None]
        title = f"Coefficients, {100 * (1 - alpha):g}% intervals"
    except InferenceError:
        limits, title = np.full((len(change), 2), np.nan), "Estimates only: no valid intervals"
    is_free = (change != 0) | (limits[:, 1] > limits[:, 0])
    shown = np.flatnonzero(is_free) if is_free.any() else np.arange(len(change))
    excludes = (limits[:, 0] > 0) | (limits[:, 1] < 0)

    ax = canvas.make_axes(ax)
    ax.axvline(0, color=canvas.GREY, linewidth=0.7)
    if len(shown) <= _MOST_NAMED:
        y = np.arange(len(shown), dtype=np.float64)
        terms = tuple(canvas.short_name(name, 18) for name in layout.terms)
        every_name = replace(layout, terms=terms).names(
            [canvas.short_name(name, 11) for name in results.b.index]
        )
        names = [every_name[place] for place in shown]
        colours = np.where(excludes[shown], canvas.VERMILION, canvas.BLUE).tolist()
        if not np.isnan(limits).all():
            ax.hlines(y, limits[shown, 0], limits[shown, 1], colors=colours, linewidth=1.1, gid="intervals")
    else:
        family = np.select([identity == 1, layout.in_a, layout.in_b], [0, 1, 2], 3)[shown]
        y, names = _strips(family, None if np.isnan(limits).all() else excludes[shown])
    _draw_points(ax, change[shown], y, excludes[shown])
    ax.set_yticks(range(len(names)), names, **canvas.PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    key = "\n(diamond: interval excludes 0)" if excludes.any() else ""
    canvas.label_axes(ax, f"Estimate less identity{key}", title=title)
    return ax


@shared
def covariate_shifts(
    results: "GeometricCalibrationResults",
    *,
    event: Label | None = None,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Axes":
    """How far each level of a covariate moves the log-odds: the results' own ``covariate_shifts``.

    A level to the right of 0 has more events than the average level, at the same score. Of more than 40
    levels, those with the largest shifts are drawn.

    Parameters
    ----------
    results
        What ``fit`` or ``fit_regularized`` returns, for a model with covariates.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(1000, classes=2)
    >>> sites = pd.DataFrame({"site": ["north", "south"] * 500})
    >>> results = gs.GeometricCalibrationModel(data.labels, data.probs, covariates=sites).fit()
    >>> ax = gs.plots.covariate_shifts(results)
    """
    if not hasattr(results, "covariate_shifts"):
        raise InputError(f"Pass the results of fit or fit_regularized, not {type(results).__name__}.")
    table, name = results.covariate_shifts(alpha), results.calibrator.classes[results._event(event)]
    if name not in table.index.get_level_values("class"):
        # Of two classes, the other one's log-odds move the other way.
        table = table.assign(shift=-table["shift"], low=-table["high"], high=-table["low"])
    elif len(results.calibrator.classes) > 2:
        table = table.xs(name, level="class", drop_level=False)
    title = f"{100 * (1 - alpha):g}% intervals" if table["low"].notna().any() else "Estimates only"
    if len(table) > _MOST_SHIFTS:
        title += f"; the largest {_MOST_SHIFTS} of {len(table):,}"
        table = table.iloc[np.sort(np.argsort(-table["shift"].abs().to_numpy())[:_MOST_SHIFTS])]
    y = np.arange(len(table), dtype=np.float64)
    ax = canvas.make_axes(ax)
    ax.axvline(0, color=canvas.GREY, linewidth=0.7)
    ax.hlines(y, table["low"], table["high"], color=canvas.BLUE, linewidth=0.9, gid="intervals")
    ax.plot(table["shift"].to_numpy(), y, "s", color=canvas.BLUE, markersize=3, gid="estimates")
    names = [
        f"{canvas.short_name(column, 12)}: {canvas.short_name(level, 18)}" for column, level, _ in table.index
    ]
    ax.set_yticks(y, names, **canvas.PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    canvas.label_axes(ax, f"Shift in the log-odds of {canvas.short_name(name, 12)}", title=title)
    if len(names) > _MOST_NAMED:
        ax.tick_params(axis="y", labelsize=canvas.SMALL_SIZE * _MOST_NAMED / len(names))
    return ax


def _strips(family: IntArray, excludes: BoolArray | None) -> tuple[FloatArray, list[str]]:
    """Each entry's height, in the order of the parameters within its strip, and the strips' labels."""
    y, names = np.zeros(len(family)), list[str]()
    for number, name in enumerate(["A, diagonal", "A, the rest", "b", "covariates"]):
        members = family == number
        if size := int(members.sum()):
            y[members] = len(names) + 0.7 * ((np.arange(size) + 0.5) / size - 0.5)
            if excludes is None:
                names.append(f"{name}\n{size:,} entries")
            else:
                names.append(f"{name}\n{excludes[members].sum():,} of {size:,} differ")
    return y, names


def _draw_points(ax: "Axes", x: FloatArray, y: FloatArray, excludes: BoolArray) -> None:
    size = float(np.clip(25 / np.sqrt(len(x)), 1.5, 4.0))
    style: dict[str, Any] = {"linestyle": "", "markersize": size, "markeredgewidth": 0}
    style["rasterized"] = len(x) > 2000
    ax.plot(x[~excludes], y[~excludes], marker="o", color=canvas.BLUE, gid="estimates", **style)
    ax.plot(x[excludes], y[excludes], marker="D", color=canvas.VERMILION, gid="differing", **style)
