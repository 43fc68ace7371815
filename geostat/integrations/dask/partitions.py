"""A Dask frame, checked once, whose partitions can be visited as samples."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from geostat._types import Data, Label
from geostat.calibrators.base import Calibrator, as_forecast
from geostat.exceptions import InputError
from geostat.inputs.columns import Schema, as_label, make_schema
from geostat.inputs.labels import match_labels, unknown_label
from geostat.inputs.options import check_choice
from geostat.inputs.probabilities import SCALES
from geostat.inputs.sample import NO_ROWS, Sample
from geostat.inputs.scores import unchecked_scores
from geostat.integrations.dask import frames
from geostat.integrations.dask.reading import CHANGED, Reader, Survey
from geostat.metrics.totals import ScoreTotals, score_totals


def make_reader(
    frame: Data,
    label: Any,
    columns: Any,
    classes: Iterable[Any] | Schema | None,
    scale: str,
    freq_weights: Any,
    groups: Any,
    missing: str,
) -> Reader:
    """Check all that can be checked without reading a row."""
    check_choice("scale", scale, SCALES)
    check_choice("missing", missing, ("raise", "drop"))
    names = frames.find_columns(frame, columns, "columns")
    if not isinstance(classes, Schema):
        classes = make_schema([as_label(name) for name in names], classes, len(names))
    unchecked_scores(pd.DataFrame(columns=names), classes, scale)
    freq_weights, groups = (
        None if name is None else frames.find_name(frame, name, argument)
        for name, argument in ((freq_weights, "freq_weights"), (groups, "groups"))
    )
    return Reader(
        frames.find_name(frame, label, "label"), names, freq_weights, groups, classes, scale, missing
    )


class Partitions:
    """Making one reads every row, and raises the error that the same rows would raise in memory."""

    def __init__(self, frame: Data, reader: Reader, floor: float | None = None) -> None:
        self.reader, self._floor = reader, floor
        self.has_numbered_groups = reader.groups is not None and frame.dtypes[reader.groups].kind in "iu"
        self._parts = frame[reader.used].to_delayed()
        found = frames.gather([frames.defer(partial(reader.try_survey, floor), part) for part in self._parts])
        self.lengths: list[int] = [length for length, _ in found]
        self.surveys: list[Survey] = [survey or self._placed(k) for k, (_, survey) in enumerate(found)]
        self.n_rows = sum(survey.n_rows for survey in self.surveys)
        if self.n_rows == 0:
            raise InputError(NO_ROWS)
        self._positions = self._match_labels()

    def tasks(self, function: Callable[[Sample], Any]) -> list[frames.Task]:
        """``function`` of each partition that has usable rows."""
        return self._tasks(partial(_without_groups, function))

    def grouped_tasks(self, function: Callable[[Sample], Data]) -> list[frames.Task]:
        """A ``group_frame`` for each partition, from a function that gives a line for each of its groups."""
        return self._tasks(partial(_by_group, function, self.has_numbered_groups))

    def totals(self, calibrator: Calibrator | None, bins: int = 15) -> ScoreTotals:
        totals: ScoreTotals = frames.add_up(self.tasks(partial(_totals, self.reader.scale, calibrator, bins)))
        return totals

    def _tasks(self, function: Callable[[Sample, Data], Any]) -> list[frames.Task]:
        return [
            frames.defer(partial(_visit, function, self.reader, self._positions, survey.n_rows), part)
            for part, survey in zip(self._parts, self.surveys, strict=True)
            if survey.n_rows
        ]

    def _placed(self, k: int) -> Survey:
        """Partition k surveyed again, with its rows numbered as in the whole data."""
        task = frames.defer(partial(self.reader.survey, self._floor, sum(self.lengths[:k])), self._parts[k])
        survey: Survey = task.compute()
        return survey

    def _match_labels(self) -> dict[Label, int]:
        """Whether integers are positions depends on every label, so no partition can settle it alone."""
        distinct = list(dict.fromkeys(label for survey in self.surveys for label in survey.labels))
        positions = {}
        for label, column in zip(distinct, match_labels(distinct, self.reader.schema), strict=True):
            if column is None:
                k = next(k for k, survey in enumerate(self.surveys) if label in survey.labels)
                place = self._placed(k).labels.get(label)
                raise unknown_label(place, label, self.reader.schema) if place else InputError(CHANGED)
            positions[label] = column
        return positions


def _visit(
    function: Callable[[Sample, Data], Any],
    reader: Reader,
    positions: dict[Label, int],
    n_rows: int,
    part: pd.DataFrame,
) -> Any:
    return function(*reader.sample(positions, n_rows, part))


def _without_groups(function: Callable[[Sample], Any], sample: Sample, groups: Data) -> Any:
    return function(sample)


def _by_group(function: Callable[[Sample], Data], whole_numbers: bool, sample: Sample, groups: Data) -> Data:
    codes, names = pd.factorize(groups)
    return frames.group_frame(
        names, function(replace(sample, design=replace(sample.design, groups=codes))), whole_numbers
    )


def _totals(scale: str, calibrator: Calibrator | None, bins: int, sample: Sample) -> ScoreTotals:
    return score_totals(as_forecast(sample, scale, calibrator), bins)
