"""The plots of a risk model: its calibration, ROC and decision curves."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Label, Prevalence
from geostat.calibrators.base import as_calibrator, as_forecast
from geostat.exceptions import InputError, warn
from geostat.inputs.options import check_count, check_fraction
from geostat.inputs.precision import least_reaching
from geostat.metrics.binary import OneClass, read_event
from geostat.metrics.binned import cell_table, interval_cells
from geostat.metrics.decisions import Cut, read_thresholds
from geostat.metrics.loess import ERRATIC
from geostat.metrics.measures import RISK, show
from geostat.plots import canvas
from geostat.rules.curve import running_counts

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_BAND_POINTS = 27
_LINES = ("-", "--", "-.", ":")
Risks = Mapping[str, OneClass]


@shared
def calibration_curve(
    labels: Data,
    probs: Data,
    event: Label | None = None,
    *,
    calibrator: Any = None,
    covariates: Data = None,
    bins: int = 10,
    alpha: float = 0.05,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Observed against predicted risk: the loess curve with its pointwise band, and groups of equal size.

    Below are the risks of the events, upwards, and of the non-events, downwards. The axes end near the 99th
    percentile of the risks.

    Parameters
    ----------
    calibrator
        A calibrator or fitted results. The plot is then of the calibrated risks, with the curve from before.
    covariates
        The columns that the calibrator was fitted with, if any.
    bins
        The number of groups, at most 100.

    Returns
    -------
    Axes
        Those drawn on.

    References
    ----------
    Austin and Steyerberg (2019), The Integrated Calibration Index.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(500, classes=2)
    >>> ax = gs.plots.calibration_curve(data.labels, data.probs)
    """
    check_count("bins", bins, most=100)
    check_fraction("alpha", alpha)
    design = classes, freq_weights, sampling_weights, prevalence, groups
    risks = _read(labels, probs, event, calibrator, covariates, *design)
    return draw_calibration(risks, bins, alpha, ax=ax)


@shared
def roc_curve(
    labels: Data,
    probs: Data,
    event: Label | None = None,
    *,
    thresholds: float | Iterable[float] | None = None,
    alpha: float = 0.05,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Sensitivity against 1 - specificity, with the AUROC and its interval.

    Parameters
    ----------
    probs
        One model's probabilities, or a mapping of names to several.
    thresholds
        Risks to mark on the last model's curve.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(500, classes=2)
    >>> ax = gs.plots.roc_curve(data.labels, data.probs, thresholds=[0.2, 0.5])
    """
    check_fraction("alpha", alpha)
    design = classes, freq_weights, sampling_weights, prevalence, groups
    risks = _read(labels, probs, event, None, None, *design)
    return draw_roc(risks, [] if thresholds is None else read_thresholds(thresholds), alpha, ax=ax)


@shared
def decision_curve(
    labels: Data,
    probs: Data,
    event: Label | None = None,
    *,
    calibrator: Any = None,
    covariates: Data = None,
    thresholds: Iterable[float] | None = None,
    alpha: float = 0.05,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    groups: Data = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Net benefit against the threshold, beside acting on all cases and on none.

    Parameters
    ----------
    probs
        One model's probabilities, or a mapping of names to several. The last has a pointwise band.
    calibrator
        A calibrator or fitted results, to draw one model before and after it.
    covariates
        The columns that the calibrator was fitted with, if any.
    thresholds
        By default, up to the risk whose odds are eight times the event's.

    Returns
    -------
    Axes
        Those drawn on.

    References
    ----------
    Vickers and Elkin (2006), Decision curve analysis.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(500, classes=2)
    >>> ax = gs.plots.decision_curve(data.labels, data.probs)
    """
    check_fraction("alpha", alpha)
    design = classes, freq_weights, sampling_weights, prevalence, groups
    risks = _read(labels, probs, event, calibrator, covariates, *design)
    return draw_decision(risks, None if thresholds is None else read_thresholds(thresholds), alpha, ax=ax)


def draw_calibration(risks: Risks, bins: int, alpha: float, *, ax: "Axes | None") -> "Axes":
    *_, one = risks.values()
    table = cell_table(interval_cells(one.sample, one.column, bins, "mass"), one.sample, "l1", alpha)
    reach = max(each.curve.quantiles(np.array([0.99]))[0] for each in risks.values())
    if any(each.curve.is_erratic for each in risks.values()):
        warn(ERRATIC)
    top = min(1.15 * max(reach, table["observed"].max(), 1e-6), 1.0)
    ax = canvas.make_axes(ax)
    ax.plot([0, top], [0, top], color=canvas.GREY, linewidth=0.7)
    entries: list[tuple[Artist, str]] = []
    for label, each in risks.items():
        first, last = np.minimum(each.curve.quantiles(np.array([0.002, 0.998])), top)
        x = np.linspace(first, last, 101)
        if not each.curve.is_smooth:
            x = each.curve.levels
        y = x + each.curve.gap(x)
        colour, dashes = (canvas.BLUE, "-") if each is one else (canvas.VERMILION, "--")
        (line,) = ax.plot(x, np.clip(y, 0, 1), dashes, color=colour, linewidth=1.2, gid=f"{label}-curve")
        entries.append((line, label or "smooth curve"))
    low, high = np.clip(y + np.outer([-1, 1], one.curve.margin(x, alpha)), 0, 1)
    ax.fill_between(x, low, high, color=canvas.BLUE, alpha=0.15, linewidth=0, gid="band")
    ax.vlines(table["forecast"], table["low"], table["high"], color=canvas.INK, linewidth=0.6)
    points = ax.plot(
        table["forecast"], table["observed"], "o", color=canvas.INK, markersize=2.8, gid="groups"
    )[0]
    _draw_risks(ax, one, top)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.24 * top, 1.02 * top))
    canvas.as_percent(ax.xaxis, top)
    canvas.as_percent(ax.yaxis, top)
    ax.spines["left"].set_bounds(0, top)
    canvas.label_axes(
        ax,
        f"Predicted risk of {canvas.short_name(one.name)}",
        f"Observed, with {100 * (1 - alpha):g}% limits",
    )
    canvas.add_legend(
        ax, [*entries, (points, f"{len(table)} groups")], loc="best", bbox_to_anchor=(0, 0.2, 1, 0.8)
    )
    return ax


def _draw_risks(ax: "Axes", one: OneClass, top: float) -> None:
    edges, base = np.linspace(0, top, 51), -0.13 * top
    for rows, sign, name, colour in [
        (one.event, 1, "events", canvas.VERMILION),
        (~one.event, -1, "others", canvas.GREY),
    ]:
        counts = np.histogram(np.minimum(one.risk[rows], top), edges, weights=one.sample.weights[rows])[0]
        heights = sign * 0.09 * top * counts / (counts.max() or 1.0)
        ax.stairs(base + heights, edges, baseline=base, fill=True, color=colour, gid=name)
        canvas.margin_note(ax, name, base + sign * 0.05 * top, colour)
    if one.risk.max() > top:
        # The last bar also holds the risks beyond the axis.
        label = f"{100 * edges[-2]:.2g}% or more"
        ax.text(top, base + 0.1 * top, label, ha="right", fontsize=canvas.SMALL_SIZE - 1, color=canvas.GREY)


def draw_roc(risks: Risks, marks: Iterable[float], alpha: float, *, ax: "Axes | None") -> "Axes":
    ax = canvas.make_axes(ax)
    ax.plot([0, 1], [0, 1], color=canvas.GREY, linewidth=0.7)
    entries: list[tuple[Artist, str]] = []
    for (name, one), style in zip(risks.items(), _styles(len(risks)), strict=True):
        _, called, events = running_counts(one.risk, one.event, one.sample.weights)
        shown = canvas.thinned(len(called))
        x, y = (np.append(0, (v / v[-1])[shown]) for v in (called - events, events))
        area = show(RISK["auroc"].compute(one, alpha), 2)
        entries.append((ax.plot(x, y, **style)[0], f"{canvas.short_name(name, 14) or 'AUROC'} {area}"))
    for mark in marks:
        cut = Cut.at(one, mark)
        spot = (1 - cut.specificity(alpha).estimate, cut.sensitivity(alpha).estimate)
        ax.plot(*spot, "o", color=canvas.INK, markersize=3)
        offset, side = ((-4, 4), "right") if spot[0] > 0.2 else ((5, -8), "left")
        text = f"risk {100 * mark:.3g}%"
        ax.annotate(text, spot, offset, textcoords="offset points", fontsize=canvas.SMALL_SIZE, ha=side)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    canvas.label_axes(ax, "1 - specificity", "Sensitivity", canvas.event_title(one.name))
    canvas.add_legend(ax, entries, loc="lower right")
    return ax


def draw_decision(
    risks: Risks, thresholds: Iterable[float] | None, alpha: float, *, ax: "Axes | None"
) -> "Axes":
    last = list(risks.values())[-1]
    rate = last.sample.mean(last.event)
    eight_times_the_odds = 8 * rate / (1 + 7 * rate)
    x = np.sort(list(thresholds or np.linspace(0, eight_times_the_odds, 81)[1:]))
    ax = canvas.make_axes(ax)
    entries: list[tuple[Artist, str]] = []
    for (name, one), style in zip(risks.items(), _styles(len(risks)), strict=True):
        (line,) = ax.plot(x, _net_benefit(one, x), gid=name or "model", **style)
        entries.append((line, canvas.short_name(name) or "the model"))
    few = np.unique(np.append(x[:: math.ceil(len(x) / _BAND_POINTS)], x[-1]))
    limits = [Cut.at(last, float(threshold)).net_benefit(alpha) for threshold in few]
    ax.fill_between(
        few, [i.low for i in limits], [i.high for i in limits], color=canvas.BLUE, alpha=0.15, linewidth=0
    )
    (on_all,) = ax.plot(x, rate - (1 - rate) * x / (1 - x), color=canvas.GREY, linewidth=0.9, gid="all")
    entries += [(on_all, "act on all"), (ax.axhline(0, color=canvas.INK, linewidth=0.7), "act on none")]
    ax.set(xlim=(0, x[-1]), ylim=(-0.25 * rate, 1.25 * rate))
    canvas.as_percent(ax.xaxis, float(x[-1]))
    canvas.label_axes(ax, "Threshold risk", "Net benefit", canvas.event_title(last.name))
    canvas.add_legend(ax, entries, loc="upper right")
    return ax


def _net_benefit(one: OneClass, thresholds: FloatArray) -> FloatArray:
    levels, called, events = running_counts(one.risk, one.event, one.sample.weights)
    place = np.searchsorted(-levels, -least_reaching(thresholds), side="right")
    true, false = (np.append(0, v)[place] for v in (events, called - events))
    return np.asarray((true - false * thresholds / (1 - thresholds)) / one.sample.nobs)


def _styles(n: int) -> list[dict[str, Any]]:
    """The last is solid and blue."""
    return [
        {"color": canvas.PALETTE[k % 6], "linestyle": _LINES[k % 4], "linewidth": 1.2}
        for k in reversed(range(n))
    ]


def _read(
    labels: Data, probs: Data, event: Label | None, calibrator: Any, covariates: Data, *design: Any
) -> Risks:
    fitted, samples, risks = as_calibrator(calibrator), {}, {}
    if not isinstance(probs, Mapping):
        probs = {"": probs}
    if not probs:
        raise InputError("probs names no model. Pass at least one.")
    for name, own in probs.items():
        sample = canvas.read_cases(fitted, covariates, (labels, own, *design))
        if fitted is None:
            samples[str(name)] = sample
        else:
            samples[f"{name} before".strip()] = as_forecast(sample, fitted.scale)
            samples[f"{name} after".strip()] = as_forecast(sample, fitted.scale, fitted)
    # The first settles the event for all, whatever the order of the others' columns.
    for name, sample in samples.items():
        risks[name] = read_event(sample, event)
        event = risks[name].name
    return risks
