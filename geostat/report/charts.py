"""Rows of plots as SVG, drawn without pyplot and regardless of the user's style."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geostat._extras import require
from geostat._process_state import MATPLOTLIB_LOCK, ignoring
from geostat.exceptions import CalibrationWarning
from geostat.inference.interval import Interval
from geostat.inputs.sample import Sample
from geostat.metrics.binary import OneClass
from geostat.plots import canvas
from geostat.plots.risk import draw_calibration
from geostat.report.document import Chart

Draw = Callable[..., object]
_WIDTH = 6.7
_MOST_NAMED = 30


def chart(caption: str, *panels: Draw, across: int = 2, height: float = 2.9) -> Chart:
    """Each panel is called with ``ax=``."""
    require("report", "matplotlib")
    from matplotlib import style
    from matplotlib.figure import Figure

    lines = -(-len(panels) // across)
    # Text stays text, so that the viewer's fonts can supply scripts that matplotlib's lacks.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "geostat"}
    with (
        MATPLOTLIB_LOCK,
        style.context(["default", settings]),
        ignoring(UserWarning, "Glyph .* missing from|Matplotlib currently does not support"),
        ignoring(CalibrationWarning),  # The first page carries them.
    ):
        figure = Figure(figsize=(_WIDTH, height * lines), layout="constrained")
        for place, draw in enumerate(panels, 1):
            draw(ax=figure.add_subplot(lines, across, place))
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Chart(text.getvalue()[text.getvalue().index("<svg") :], caption)


def on_sample(plot: Draw, sample: Sample, **options: object) -> Draw:
    """A public plot, given the sample's rows and weights."""
    design, labels = sample.design, sample.outcome or np.array(sample.classes, dtype=object)[sample.labels]
    shares = None if design.prevalence is None else dict(zip(sample.classes, design.prevalence, strict=True))
    weights = {
        "freq_weights": design.counts,
        "sampling_weights": design.sampling_weights,
        "prevalence": shares,
    }
    return partial(plot, labels, sample.probs, **weights, **options)


def calibration_panel(one: OneClass, title: str, tail: float, *, ax: Any) -> None:
    """One stage's risks, on square axes that fit them."""
    draw_calibration({"": one}, 10, tail, ax=ax)
    ax.get_legend().remove()
    ax.set_aspect("equal", anchor="N")
    ticks = ax.get_xticks()
    if len(ticks) > 4:
        ax.set_xticks(ticks[::2], [label.get_text() for label in ax.get_xticklabels()[::2]])
    canvas.label_axes(ax, ax.get_xlabel(), "Observed", title.capitalize())


def interval_panel(
    intervals: Sequence[Interval], names: Sequence[object], title: str, ideal: float | None, *, ax: Any
) -> None:
    """A line for each interval, from the top down."""
    places = range(len(intervals))
    canvas.make_axes(ax)
    ax.hlines(
        places, [i.low for i in intervals], [i.high for i in intervals], color=canvas.SKY, linewidth=1.2
    )
    ax.plot([interval.estimate for interval in intervals], places, ".", color=canvas.BLUE, markersize=4)
    if ideal is not None:
        ax.axvline(ideal, color=canvas.GREY, linewidth=0.8)
    names = names if len(names) <= _MOST_NAMED else []
    ax.set_yticks(range(len(names)), canvas.short_names(names), **canvas.PLAIN)
    ax.set_ylim(len(intervals) - 0.5, -0.5)
    canvas.label_axes(ax, title)


def decisions_panel(table: pd.DataFrame, noun: str, event: int | None, *, ax: Any) -> None:
    """For each true class, the cases decided rightly, deferred and decided wrongly."""
    counts, names = table.to_numpy(), list(table.index)
    if counts.shape[1] != len(counts) + 1:
        # The event against the rest.
        assert event is not None
        counts, names = (
            np.vstack([counts.sum(axis=0) - counts[event], counts[event]]),
            list(table.columns[:-1]),
        )
    right, deferred, total = counts.diagonal(), counts[:, -1], counts.sum(axis=1)
    wrong = total - right - deferred
    shown = np.sort(np.argsort(-wrong / np.maximum(total, 1), kind="stable")[:8])
    ax, left, entries = canvas.make_axes(ax), np.zeros(len(shown)), []
    for name, part, colour in [
        ("right", right, canvas.SKY),
        ("deferred", deferred, canvas.FAINT),
        ("wrong", wrong, canvas.VERMILION),
    ]:
        shares = (part / np.maximum(total, 1))[shown]
        entries.append((ax.barh(range(len(shown)), shares, 0.6, left, color=colour)[0], name))
        left += shares
    for place, j in enumerate(shown):
        gap = "\n" if len(shown) <= 4 else " "
        text = f"{wrong[j]:,.0f} of {total[j]:,.0f}{gap}wrong"
        ax.text(1.02, place, text, va="center", fontsize=canvas.SMALL_SIZE)
    ax.set_yticks(range(len(shown)), canvas.short_names([names[j] for j in shown], 16), **canvas.PLAIN)
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5 - 0.2 * len(shown)))
    ax.set_xticks([0, 0.5, 1], ["0%", "50%", "100%"])
    canvas.label_axes(ax, f"Share of the class's {noun}")
    canvas.add_legend(
        ax, entries, loc="upper left", ncols=3, handlelength=0.8, columnspacing=0.6, handletextpad=0.3
    )
