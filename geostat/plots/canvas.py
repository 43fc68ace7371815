"""What the plots share: reading the cases, colours, axes, and text that is never read as markup.

Styles are set on each artist, so that the user's rcParams are left as they were.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from geostat._extras import require
from geostat._types import Data, IntArray
from geostat.calibrators.base import read_with
from geostat.exceptions import InputError
from geostat.inputs.sample import Sample
from geostat.tables import printable

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
INK, GREY, FAINT = "#222222", "#777777", "#DDDDDD"

FIGURE_SIZE = (3.3, 3.0)
LABEL_SIZE, SMALL_SIZE = 8.0, 7.0

# Keywords for any text that may hold a user's name, in which "$" would start a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": SMALL_SIZE - 1}


def read_cases(fitted: Any, covariates: Data, rows: tuple[Any, ...]) -> Sample:
    if fitted is None and covariates is not None:
        raise InputError("covariates= is for a calibrator or a rule that needs them, and none was given.")
    labels, probs, classes, counts, weights, prevalence, groups = rows
    return read_with(
        fitted, labels, probs, classes, counts, weights, prevalence, groups, covariates, allow_censored=True
    )


def make_axes(ax: "Axes | None", height: float = FIGURE_SIZE[1]) -> "Axes":
    """``ax`` in the package's style. Only when it is None is pyplot used, to make a figure."""
    require("plots", "matplotlib")
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(FIGURE_SIZE[0], height), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise InputError(
            f"ax must be one matplotlib Axes, or None for a new figure, not {type(ax).__name__}."
        )
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=SMALL_SIZE, length=2.5, pad=2)
    return ax


def short_name(name: object, most: int = 24) -> str:
    """A name on one line. A long one loses its middle, since names often differ only at an end."""
    text = printable(str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def short_names(names: Iterable[object], most: int = 24) -> list[str]:
    """The shortest cut, from ``most`` characters on, that keeps the names apart."""
    names = list(names)
    while len({short_name(name, most) for name in names}) < len({printable(str(name)) for name in names}):
        most += 2
    return [short_name(name, most) for name in names]


def event_title(event: object) -> str:
    """Every plot of one class names it."""
    return "" if event is None else f"Risk of {short_name(event)}"


def label_axes(ax: "Axes", x: str = "", y: str = "", title: str = "") -> None:
    ax.set_xlabel(x, fontsize=LABEL_SIZE, **PLAIN)
    ax.set_ylabel(y, fontsize=LABEL_SIZE, **PLAIN)
    if title:
        ax.set_title(title, fontsize=LABEL_SIZE + 1, **PLAIN)


def add_legend(ax: "Axes", entries: Sequence[tuple["Artist", str]], **options: Any) -> None:
    """A legend of (artist, text) pairs. ``options`` go to matplotlib."""
    options = {"fontsize": SMALL_SIZE, "frameon": False, "handlelength": 1.6, "borderaxespad": 0.2} | options
    # matplotlib drops an entry whose label starts with "_", so the real texts go in afterwards.
    legend = ax.legend([artist for artist, _ in entries], ["-"] * len(entries), **options)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN)


def margin_note(ax: "Axes", text: str, y: float, colour: str) -> None:
    """Words to the left of the axes, for a strip below the plot."""
    place = ("axes fraction", "data"), "offset points"
    ax.annotate(text, (0, y), (-3, 0), *place, color=colour, ha="right", va="center", size=SMALL_SIZE - 1)


def thinned(length: int, most: int = 1000) -> IntArray:
    """Evenly spaced places on a long curve, with both its ends."""
    return np.unique(np.linspace(0, length - 1, most).round().astype(np.intp))


def as_percent(axis: "Axis", top: float) -> None:
    """Round ticks from 0 to ``top``, in per cent."""
    from matplotlib.ticker import MaxNLocator

    candidates = MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(0, top)
    ticks = [tick for tick in candidates if 0 <= tick <= top * 1.001]
    axis.set_ticks(ticks, [f"{100 * tick:g}%" for tick in ticks], **PLAIN)
