"""Maps and zones of three classes on a triangle, whose corners are the lower left, lower right and top."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from geostat._docstrings import shared
from geostat._types import Data, FloatArray, Label
from geostat.calibrators.base import as_calibrator
from geostat.deferral import NeutralZone
from geostat.exceptions import InputError
from geostat.plots import canvas

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_MOST_POINTS = 2000
CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, 3**0.5 / 2]])


@shared
def simplex_map(calibrator: Any, *, ax: "Axes | None" = None) -> "Axes":
    """An arrow from each of a grid of probability vectors to its calibrated value, at true length.

    Arrows that point inwards soften an over-confident classifier, and one that crosses a dotted line changes
    the predicted class. The grid covers the whole simplex, so where the classifier puts no rows the arrows
    are extrapolation.

    Parameters
    ----------
    calibrator
        A calibrator or fitted results, for three classes.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> ax = gs.plots.simplex_map(gs.datasets.simulate(1, A=[[0.5, 0], [0, 0.5]]).true_map)
    """
    calibrator = as_calibrator(calibrator)
    if calibrator is None:
        raise InputError("calibrator must be a geostat calibrator or fitted results, not None.")
    check_three_classes(calibrator.classes)
    grid = lattice(8, inset=0.35)
    start = project(grid)
    move = project(calibrator.predict(np.log(grid) if calibrator.scale == "logit" else grid)) - start

    ax = canvas.make_axes(ax)
    draw_triangle(ax, calibrator.classes)
    ax.plot(
        *start.T, linestyle="", marker="o", markersize=2, markeredgewidth=0, color=canvas.GREY, zorder=2.5
    )
    to_scale: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
    ax.quiver(
        *start.T, *move.T, color=canvas.BLUE, width=0.004, headwidth=4.5, minlength=0, zorder=2, **to_scale
    )
    canvas.label_axes(ax, title="From forecast to calibrated")
    return ax


@shared
def simplex_zone(zone: NeutralZone, probs: Data = None, *, ax: "Axes | None" = None) -> "Axes":
    """The calibrated probabilities that a zone defers, shaded.

    R depends only on the largest probability, so the zone's edges are straight.

    Parameters
    ----------
    zone
        One for three classes.
    probs
        Cases as the zone takes them, of which up to 2,000 are drawn.

    Returns
    -------
    Axes
        Those drawn on.

    Examples
    --------
    >>> import geostat as gs
    >>> data = gs.datasets.simulate(2000, spread=4.0)
    >>> ax = gs.plots.simplex_zone(gs.deferral.fit_neutral_zone(data.labels, data.probs), data.probs)
    """
    if not isinstance(zone, NeutralZone):
        raise InputError(f"zone must be what fit_neutral_zone returns, not a {type(zone).__name__}.")
    check_three_classes(zone.classes)
    ax = canvas.make_axes(ax)
    entries: list[tuple[Artist, str]] = [
        (ax.fill(*CORNERS.T, color=canvas.ORANGE, alpha=0.35, lw=0)[0], "deferred")
    ]
    for j, least in enumerate(np.broadcast_to(zone.confidence_threshold, 3)):
        if least <= 1:
            corner = project(np.roll(_automated_corner(least), j, axis=1))
            ax.fill(*corner.T, facecolor="white", edgecolor=canvas.ORANGE, lw=0.8)
    if probs is not None:
        points = np.asarray(zone.predict(probs))
        x, y = project(points[:: math.ceil(len(points) / _MOST_POINTS) or 1]).T
        entries.append((ax.scatter(x, y, s=3, color=canvas.BLUE, alpha=0.5, lw=0, zorder=2), "cases"))
    draw_triangle(ax, zone.classes)
    canvas.add_legend(ax, entries, loc="upper right", markerscale=2)
    return ax


def _automated_corner(threshold: float) -> FloatArray:
    """The first class's corner, cut at its threshold, and below 1/2 also where a rival overtakes it."""
    top = max(threshold, 1 / 3)
    edge, rival = max(top, 0.5), min(top, 1 - top)
    side = np.array([(edge, 1 - edge, 0.0), (top, rival, 1 - top - rival)])
    return np.vstack([(1.0, 0.0, 0.0), side, side[::-1][:, [0, 2, 1]]])


def check_three_classes(classes: Sequence[Label]) -> None:
    if len(classes) != 3:
        raise InputError(
            f"The simplex can be drawn only for 3 classes, and there are {len(classes)}. "
            "Use reliability_diagram, which takes any number."
        )


def project(probs: FloatArray) -> FloatArray:
    """The (x, y) of each probability vector along the last axis."""
    return np.asarray(probs @ CORNERS)


def lattice(steps: int, inset: float = 0.0) -> FloatArray:
    """Evenly spaced probability vectors, the outermost of which are ``inset`` steps from the edges."""
    counts = np.array([(i, j, steps - i - j) for i in range(steps + 1) for j in range(steps + 1 - i)])
    return np.asarray((counts + inset) / (steps + 3 * inset), dtype=np.float64)


def draw_triangle(ax: "Axes", classes: Sequence[Label]) -> None:
    """The outline, the classes' names, and dotted lines where the most probable class changes."""
    ax.plot(*CORNERS[[0, 1, 2, 0]].T, color=canvas.INK, linewidth=0.8, zorder=3)
    for middle in (1 - np.eye(3)) / 2:
        ends = project(np.array([middle, np.full(3, 1 / 3)]))
        ax.plot(*ends.T, color=canvas.GREY, linewidth=0.7, linestyle=":", zorder=1.5)
    places = [((0, -4), "left", "top"), ((0, -4), "right", "top"), ((0, 3), "center", "bottom")]
    for name, (x, y), (offset, across, up) in zip(classes, CORNERS, places, strict=True):
        style = {"ha": across, "va": up, "fontsize": canvas.LABEL_SIZE, **canvas.PLAIN}
        ax.annotate(canvas.short_name(name, 20), (x, y), offset, textcoords="offset points", **style)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.08, 0.94), aspect="equal")
    ax.set_axis_off()
