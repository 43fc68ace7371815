"""What a map of three classes does to the simplex."""

from typing import TYPE_CHECKING, Any

import numpy as np

from geostat._docstrings import shared
from geostat.calibrators.base import as_calibrator
from geostat.exceptions import InputError
from geostat.plots.canvas import BLUE, GREY, label_axes, make_axes
from geostat.plots.triangle import check_three_classes, draw_triangle, lattice, project

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    ax = make_axes(ax)
    draw_triangle(ax, calibrator.classes)
    ax.plot(*start.T, linestyle="", marker="o", markersize=2, markeredgewidth=0, color=GREY, zorder=2.5)
    to_scale: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
    ax.quiver(*start.T, *move.T, color=BLUE, width=0.004, headwidth=4.5, minlength=0, zorder=2, **to_scale)
    label_axes(ax, title="From forecast to calibrated")
    return ax
