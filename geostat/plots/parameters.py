"""The fitted coefficients against the identity map."""

from typing import TYPE_CHECKING, Any

import numpy as np

from geostat._docstrings import shared
from geostat._types import BoolArray, FloatArray, IntArray
from geostat.estimation.parameters import identity_parameters, intercept_mask
from geostat.exceptions import InferenceError, InputError
from geostat.inputs.options import check_fraction
from geostat.plots.canvas import BLUE, GREY, PLAIN, VERMILION, label_axes, make_axes, short_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from geostat.model import GeometricCalibrationResults

_MOST_NAMED = 20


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
    c = len(results.calibrator.classes)
    identity = identity_parameters(c)
    change = results.params.to_numpy() - identity
    try:
        limits = results.conf_int(alpha).to_numpy() - identity[:, None]
        title = f"Coefficients, {100 * (1 - alpha):g}% intervals"
    except InferenceError:
        limits, title = np.full((len(change), 2), np.nan), "Estimates only: no valid intervals"
    is_free = (change != 0) | (limits[:, 1] > limits[:, 0])
    shown = np.flatnonzero(is_free) if is_free.any() else np.arange(len(change))
    excludes = (limits[:, 0] > 0) | (limits[:, 1] < 0)

    ax = make_axes(ax)
    ax.axvline(0, color=GREY, linewidth=0.7)
    if len(shown) <= _MOST_NAMED:
        y = np.arange(len(shown), dtype=np.float64)
        every_name = _names(results)
        names = [every_name[place] for place in shown]
        colours = [VERMILION if flag else BLUE for flag in excludes[shown]]
        if not np.isnan(limits).all():
            ax.hlines(y, limits[shown, 0], limits[shown, 1], colors=colours, linewidth=1.1, gid="intervals")
    else:
        family = np.where(identity == 1, 0, np.where(intercept_mask(c), 2, 1))[shown]
        y, names = _strips(family, None if np.isnan(limits).all() else excludes[shown])
    _draw_points(ax, change[shown], y, excludes[shown])
    ax.set_yticks(range(len(names)), names, **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    key = "\n(diamond: interval excludes 0)" if excludes.any() else ""
    label_axes(ax, f"Estimate less identity{key}", title=title)
    return ax


def _names(results: "GeometricCalibrationResults") -> list[str]:
    others = [short_name(name, 11) for name in results.b.index]
    return [name for j in others for name in [*(f"A[{j},{k}]" for k in others), f"b[{j}]"]]


def _strips(family: IntArray, excludes: BoolArray | None) -> tuple[FloatArray, list[str]]:
    """Each entry's height, in the order of the parameters within its strip, and the strips' labels."""
    y, names = np.zeros(len(family)), list[str]()
    for number, name in enumerate(["A, diagonal", "A, the rest", "b"]):
        members = family == number
        if size := int(members.sum()):
            y[members] = len(names) + 0.7 * ((np.arange(size) + 0.5) / size - 0.5)
            tally = (
                f"{size:,} entries" if excludes is None else f"{excludes[members].sum():,} of {size:,} differ"
            )
            names.append(f"{name}\n{tally}")
    return y, names


def _draw_points(ax: "Axes", x: FloatArray, y: FloatArray, excludes: BoolArray) -> None:
    size = float(np.clip(25 / np.sqrt(len(x)), 1.5, 4.0))
    style: dict[str, Any] = {"linestyle": "", "markersize": size, "markeredgewidth": 0}
    style["rasterized"] = len(x) > 2000
    ax.plot(x[~excludes], y[~excludes], marker="o", color=BLUE, gid="estimates", **style)
    ax.plot(x[excludes], y[excludes], marker="D", color=VERMILION, gid="differing", **style)
