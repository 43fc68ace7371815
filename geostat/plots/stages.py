"""The yes-or-no forecasts that a plot shows: as given, or before and after a calibrator."""

from dataclasses import dataclass

from geostat._types import BoolArray, FloatArray, Label
from geostat.calibrators.base import Calibrator, as_forecast
from geostat.inputs.sample import Sample, for_inference
from geostat.metrics.binning import event
from geostat.plots.canvas import BLUE, VERMILION, short_name


@dataclass(frozen=True)
class Stage:
    name: str
    colour: str
    marker: str  # With the line style, it tells stages apart in print.
    linestyle: str
    sample: Sample
    column: int | None  # None stands for the top label.

    @property
    def forecast(self) -> FloatArray:
        return event(self.sample, self.column)[0]

    @property
    def outcome(self) -> BoolArray:
        return event(self.sample, self.column)[1]

    @property
    def subject(self) -> str:
        return "Top label" if self.column is None else f"Class {short_name(self.sample.classes[self.column])}"


def read_stages(sample: Sample, calibrator: Calibrator | None, target: Label | None) -> list[Stage]:
    column = None if target is None else sample.scores.schema.position(target, "target")
    if calibrator is None:
        return [Stage("forecasts", BLUE, "o", "-", for_inference(sample), column)]
    before, after = (
        for_inference(as_forecast(sample, calibrator.scale, each)) for each in (None, calibrator)
    )
    return [
        Stage("before", VERMILION, "s", "--", before, column),
        Stage("after", BLUE, "o", "-", after, column),
    ]
