"""Rows of plots as SVG, drawn without pyplot and regardless of the user's style."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from geostat._extras import require
from geostat.exceptions import CalibrationWarning
from geostat.inference.interval import Interval
from geostat.inputs.sample import Sample
from geostat.plots import canvas
from geostat.report.content import Chart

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
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        warnings.simplefilter("ignore", CalibrationWarning)  # The first page carries them.
        figure = Figure(figsize=(_WIDTH, height * lines), layout="constrained")
        for place, draw in enumerate(panels, 1):
            draw(ax=figure.add_subplot(lines, across, place))
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Chart(text.getvalue()[text.getvalue().index("<svg") :], caption)


def on_sample(plot: Draw, sample: Sample, **options: object) -> Draw:
    """A public plot, given the sample's rows and weights."""
    design, labels = sample.design, np.array(sample.classes, dtype=object)[sample.labels]
    shares = None if design.prevalence is None else dict(zip(sample.classes, design.prevalence, strict=True))
    weights = {
        "freq_weights": design.counts,
        "sampling_weights": design.sampling_weights,
        "prevalence": shares,
    }
    return partial(plot, labels, sample.probs, **weights, **options)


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
    ax.set_yticks(range(len(names)), [canvas.short_name(name) for name in names], **canvas.PLAIN)
    ax.set_ylim(len(intervals) - 0.5, -0.5)
    canvas.label_axes(ax, title)
