"""What deferral does: the paper's Figures 2, 4, 5 and 6.

With a ``zone``, ``probs`` are read as the zone reads them, so through its calibrator if it has one.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from geostat._docstrings import shared
from geostat._types import BoolArray, Data, FloatArray, Prevalence
from geostat.calibrators.base import as_forecast
from geostat.deferral import NeutralZone
from geostat.exceptions import InputError
from geostat.inputs.options import check_choice
from geostat.metrics.decisions import Decisions
from geostat.metrics.ranking import auroc_influence
from geostat.plots import canvas
from geostat.rules.base import DecisionRule
from geostat.rules.curve import running_counts
from geostat.rules.evaluation import confusion_table
from geostat.rules.guarantee import rate

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_MOST_NUMBERED, _MOST_NAMED = 7, 25


def _decide(zone: DecisionRule[Any] | None, covariates: Data, *rows: Any) -> Decisions:
    """With no zone, every case is decided as its most probable class."""
    if not isinstance(zone, DecisionRule | None):
        raise InputError(f"zone must be a neutral zone or another rule, not a {type(zone).__name__}.")
    sample = canvas.read_cases(zone, covariates, rows)
    if zone is None:
        return Decisions(sample, sample.predicted)
    return zone._decided(as_forecast(sample, zone.scale, zone.calibrator))


def _curve(decided: Decisions) -> FloatArray:
    """Rows of (cases automated, errors automated), from the strictest threshold to all cases."""
    _, *counts = running_counts(decided.scores, ~decided.sample.correct, decided.sample.weights)
    return np.column_stack(counts)[canvas.thinned(len(counts[0]))]


def _point(decided: Decisions, wrong: BoolArray) -> FloatArray:
    """The same two counts at the zone's own threshold."""
    automated = decided.sample.weights * ~decided.deferred
    return np.array([[automated.sum(), automated @ wrong]])


@shared
def confusion_matrix(
    labels: Data,
    probs: Data,
    *,
    zone: DecisionRule[Any] | None = None,
    covariates: Data = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Decisions against true classes, shaded by the share of each row.

    Parameters
    ----------
    zone
        A rule whose decisions to draw, with a deferred column. Its calibrator is applied to ``probs``.
    covariates
        The columns that the zone was fitted with, if any.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> ax = gs.plots.confusion_matrix([0, 1, 1], [0.2, 0.4, 0.9])
    """
    rows = labels, probs, classes, freq_weights, sampling_weights, prevalence, None
    decided = _decide(zone, covariates, *rows)
    table = confusion_table(decided.sample, decided.choices, None if zone is None else zone.decisions)
    if zone is None:
        table = table.iloc[:, :-1]
    counts = table.to_numpy()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    ax = canvas.make_axes(ax)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if len(table) <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else canvas.INK
            ax.text(
                column, row, f"{value:,.0f}", ha="center", va="center", color=colour, size=canvas.SMALL_SIZE
            )
    else:
        bar = ax.figure.colorbar(image, ax=ax, fraction=0.05)
        bar.ax.tick_params(labelsize=canvas.SMALL_SIZE)
        bar.set_label("share of the true class", size=canvas.SMALL_SIZE)
    if len(table) <= _MOST_NAMED:
        across, down = (canvas.short_names(axis, 14) for axis in (table.columns, table.index))
        upright = sum(map(len, across)) > 32 or len(across) * max(map(len, across)) > 45
        size = canvas.SMALL_SIZE - 1.5 if len(table) > 14 else canvas.SMALL_SIZE
        ax.set_xticks(range(len(across)), across, rotation=90 if upright else 0, size=size, **canvas.PLAIN)
        ax.set_yticks(range(len(down)), down, size=size, **canvas.PLAIN)
    if zone:
        ax.axvline(len(table.columns) - 1.5, color=canvas.INK, linewidth=0.8)
    canvas.label_axes(ax, "Decision", "True class")
    return ax


@shared
def reliability_histogram(
    labels: Data,
    probs: Data,
    *,
    zone: DecisionRule[Any] | None = None,
    covariates: Data = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The reliability scores of right and of wrong predictions.

    Parameters
    ----------
    zone
        A rule whose thresholds to mark. Its calibrator is applied to ``probs``.
    covariates
        The columns that the zone was fitted with, if any.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(500)
    >>> ax = gs.plots.reliability_histogram(data.labels, data.probs)
    """
    rows = labels, probs, classes, freq_weights, sampling_weights, prevalence, None
    decided = _decide(zone, covariates, *rows)
    sample, ax = decided.sample, canvas.make_axes(ax)
    edges = np.linspace(min(float(decided.scores.min()), 0.9), 1, 31)
    entries: list[tuple[Artist, str]] = []
    styles: dict[str, dict[str, Any]] = {
        "right": {"fill": True, "color": canvas.BLUE, "alpha": 0.45},
        "wrong": {"edgecolor": canvas.VERMILION, "hatch": "////", "linewidth": 1.1},
    }
    for kind, (name, style) in zip([sample.correct, ~sample.correct], styles.items(), strict=True):
        counts = np.histogram(decided.scores[kind], edges, weights=sample.weights[kind])[0]
        entries.append((ax.stairs(counts, edges, **style), f"{name} ({counts.sum():,.0f})"))
    cuts = []
    if isinstance(zone, NeutralZone):
        cuts = [rule.threshold for rule in zone.rules if rule.threshold is not None]
    lines = [ax.axvline(max(cut, edges[0]), color=canvas.INK, linestyle="--", linewidth=0.9) for cut in cuts]
    entries += [(line, "threshold") for line in lines[:1]]
    ax.set_ylim(0, ax.get_ylim()[1] * 1.25)
    canvas.label_axes(ax, "Reliability score R", "Cases")
    canvas.add_legend(
        ax, entries, loc="upper center", ncols=2, frameon=True, edgecolor="none", framealpha=0.9
    )
    return ax


@shared
def error_detection(
    labels: Data,
    probs: Data,
    *,
    kind: Literal["roc", "precision_recall"] = "roc",
    zone: DecisionRule[Any] | None = None,
    covariates: Data = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """How well a low reliability score finds the errors.

    Parameters
    ----------
    kind
        The curve to draw.
    zone
        A rule whose point to mark. Its calibrator is applied to ``probs``.
    covariates
        The columns that the zone was fitted with, if any.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(500)
    >>> ax = gs.plots.error_detection(data.labels, data.probs, kind="precision_recall")
    """
    check_choice("kind", kind, ("roc", "precision_recall"))
    rows = labels, probs, classes, freq_weights, sampling_weights, prevalence, None
    decided = _decide(zone, covariates, *rows)
    sample, ax = decided.sample, canvas.make_axes(ax)
    n, n_errors = _curve(decided)[-1]
    if not 0 < n_errors < n:
        raise InputError(
            "Error detection needs both right and wrong predictions, and these rows have one kind."
        )

    def coordinates(counts: FloatArray) -> tuple[FloatArray, FloatArray]:
        deferred, caught = n - counts[:, 0], n_errors - counts[:, 1]
        if kind == "roc":
            return (deferred - caught) / (n - n_errors), caught / n_errors
        return caught / n_errors, caught / np.where(deferred > 0, deferred, np.nan)

    line = ax.plot(*coordinates(np.vstack([[0, 0], _curve(decided)])), color=canvas.BLUE)[0]
    chance = ax.plot([0, 1], [0, 1] if kind == "roc" else [n_errors / n] * 2, ":", color=canvas.GREY)[0]
    area = auroc_influence(-decided.scores, ~sample.correct, sample.weights)[0]
    entries: list[tuple[Artist, str]] = [(line, f"by R (AUROC {area:.3f})"), (chance, "at random")]
    if zone:
        entries.append((_mark(ax, *coordinates(_point(decided, ~sample.correct))), "the zone"))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if kind == "roc":
        canvas.label_axes(ax, "Share of right predictions deferred", "Share of errors deferred")
    else:
        canvas.label_axes(ax, "Share of errors deferred", "Error among deferred cases")
    canvas.add_legend(ax, entries, loc="lower right" if kind == "roc" else "best")
    return ax


@shared
def risk_coverage(
    labels: Data,
    probs: Data,
    *,
    zone: DecisionRule[Any] | None = None,
    covariates: Data = None,
    classes: Iterable[Any] | None = None,
    freq_weights: Data = None,
    sampling_weights: Data = None,
    prevalence: Prevalence | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The error among automated cases against the share deferred.

    Parameters
    ----------
    zone
        A rule whose point to mark, and its alpha if it has just one. Its calibrator is applied to ``probs``.
    covariates
        The columns that the zone was fitted with, if any.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(500)
    >>> ax = gs.plots.risk_coverage(data.labels, data.probs)
    """
    rows = labels, probs, classes, freq_weights, sampling_weights, prevalence, None
    decided = _decide(zone, covariates, *rows)
    ax, curve = canvas.make_axes(ax), _curve(decided)
    n, n_errors = curve[-1]
    # The first few cases make the error jump between 0 and 1.
    automated, errors = curve[curve[:, 0] >= min(10, n)].T
    line = ax.plot(
        1 - automated / n, errors / automated, color=canvas.BLUE, marker="." if len(errors) < 30 else ""
    )
    chance = ax.axhline(n_errors / n, color=canvas.GREY, linestyle=":")
    entries: list[tuple[Artist, str]] = [(line[0], "by R"), (chance, "at random")]
    if zone:
        if isinstance(zone, NeutralZone) and len(zone.rules) == 1 and zone.alpha is not None:
            target = ax.axhline(zone.alpha, color=canvas.INK, linestyle="--", linewidth=0.9)
            entries.append((target, f"alpha, {rate(zone.alpha)}"))
        automated, errors = _point(decided, decided.wrong).T
        if automated[0]:
            entries.append((_mark(ax, 1 - automated / n, errors / automated), "the zone"))
    ax.set(xlim=(-0.02, 1.02), ylim=(0, max(ax.get_ylim()[1] * 1.25, 0.01)))
    canvas.label_axes(ax, "Share deferred", "Error among automated cases")
    canvas.add_legend(ax, entries, loc="upper center", ncols=2)
    return ax


def _mark(ax: "Axes", x: FloatArray, y: FloatArray) -> "Artist":
    return ax.plot(x, y, "o", color=canvas.VERMILION, markeredgecolor="white", zorder=3, clip_on=False)[0]
