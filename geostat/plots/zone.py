"""The neutral zone on the simplex of three classes."""

from typing import TYPE_CHECKING

import numpy as np

from geostat._docstrings import shared
from geostat._types import Data
from geostat.deferral import NeutralZone
from geostat.exceptions import InputError
from geostat.plots import canvas
from geostat.plots.triangle import CORNERS, check_three_classes, draw_triangle, project

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_MOST_POINTS = 2000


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
            # Class j's corner, cut at its threshold, and below 1/2 also where a rival overtakes it.
            top = max(least, 1 / 3)
            edge = max(top, 0.5)
            rival = min(top, 1 - top)
            side = [(edge, 1 - edge, 0.0), (top, rival, 1 - top - rival)]
            outline = np.array([(1.0, 0.0, 0.0), *side, *((a, c, b) for a, b, c in reversed(side))])
            ax.fill(
                *project(np.roll(outline, j, axis=1)).T, facecolor="white", edgecolor=canvas.ORANGE, lw=0.8
            )
    if probs is not None:
        points = np.asarray(zone.predict(probs))
        points = project(points[:: -(-len(points) // _MOST_POINTS) or 1])
        entries.append(
            (
                ax.scatter(points[:, 0], points[:, 1], s=3, color=canvas.BLUE, alpha=0.5, lw=0, zorder=2),
                "cases",
            )
        )
    draw_triangle(ax, zone.classes)
    canvas.add_legend(ax, entries, loc="upper right", markerscale=2)
    return ax
