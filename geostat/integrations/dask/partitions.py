"""A Dask frame, checked once, whose partitions can be visited as samples and added up."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import dask
import dask.dataframe
import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray, Label
from geostat.calibrators.base import Calibrator, as_forecast
from geostat.exceptions import InputError
from geostat.inference.design import SamplingDesign
from geostat.inputs.columns import Schema, as_label, list_names, make_schema
from geostat.inputs.options import check_choice
from geostat.inputs.sample import NO_ROWS, Sample
from geostat.inputs.scores import SCALES, RowNamer, Scores, unchecked_scores
from geostat.inputs.transform import LogTransform, lower_limits
from geostat.inputs.vectors import are_whole, match_labels, read_rows, unknown_label
from geostat.metrics.scores import ScoreTotals, score_totals

# Dask annotates too little of its interface for strict checking.
_dask: Any = dask
_FAN_IN = 8

Task = Any
CHANGED = (
    "The data changed between two passes over them. Leave the files alone while the model is in use, and "
    "give any random step that makes the frame a seed."
)


def is_lazy(data: Data) -> bool:
    """Whether ``data`` is a Dask frame or Series, or names Parquet files."""
    return _names_files(data) or isinstance(data, _dask.dataframe.DataFrame | _dask.dataframe.Series)


def open_frame(data: Data, *wanted: Any) -> Data:
    """The frame, with its index as a column too if that is one of the ``wanted`` names."""
    frame = _as_frame(data)
    name = frame.index.name
    is_wanted = name is not None and any(pd.api.types.is_scalar(each) and each == name for each in wanted)
    return frame.map_partitions(_with_index, name) if is_wanted and name not in frame.columns else frame


def named_in_text(table: Data) -> Data:
    """Parquet takes no number as a column's name."""
    return table.rename(columns=str) if table.ndim == 2 else table.rename(str(table.name))


def _with_index(part: pd.DataFrame, name: Any) -> pd.DataFrame:
    part = part.copy(deep=False)
    part[name] = part.index
    return part


def _as_frame(data: Data) -> Data:
    if not is_lazy(data):
        raise InputError(
            f"data must be a Dask frame or the path of Parquet files, not a {type(data).__name__}. "
            "Data in memory need no Dask: use gs.GeometricCalibrationModel and gs.metrics."
        )
    if not _names_files(data):
        return data.to_frame() if data.ndim == 1 else data
    paths = [os.fspath(path) for path in data] if isinstance(data, list | tuple) else os.fspath(data)
    try:
        return _dask.dataframe.read_parquet(paths)
    except (FileNotFoundError, ValueError) as error:
        raise InputError(f"Cannot read Parquet files at {paths!r}: {error.__cause__ or error}") from error


def find_columns(frame: Data, wanted: Data, argument: str) -> list[Any]:
    """One column name, or several, as a list."""
    names = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else wanted
    if isinstance(names, set | frozenset | pd.Series) or _dask.is_dask_collection(names):
        raise InputError(f"{argument} must name columns of the data, in order, and not hold values.")
    return [find_name(frame, name, argument) for name in names]


def find_covariates(frame: Data, needs: Sequence[str]) -> list[Any]:
    """The columns that a map or a rule needs, whose names it keeps as text."""
    by_text = {str(name): name for name in frame.columns}
    return [find_name(frame, by_text.get(name, name), "covariates") for name in needs]


def find_name(frame: Data, name: Data, argument: str) -> Any:
    if not pd.api.types.is_scalar(name):
        raise InputError(f"{argument} must be the name of a column of the data.")
    if name not in frame.columns:
        raise InputError(
            f"{argument}: the data has no column {name!r}; its columns are {list_names(list(frame.columns))}."
        )
    return name


def defer(function: Callable[..., Any], *arguments: Any) -> Task:
    return _dask.delayed(function, traverse=False)(*arguments)


def gather(tasks: Sequence[Task]) -> list[Any]:
    return list(_dask.compute(*tasks))


def add_up(tasks: Sequence[Task]) -> Any:
    """The sum of the results, along a fixed tree, so that it does not depend on which task ends first."""
    while len(tasks) > 1:
        tasks = [defer(_sum, *tasks[start : start + _FAN_IN]) for start in range(0, len(tasks), _FAN_IN)]
    return tasks[0].compute()


def from_tasks(tasks: Sequence[Task], meta: Data) -> Data:
    return _dask.dataframe.from_delayed(tasks, meta=meta, verify_meta=False)


def group_frame(names: Data, totals: FloatArray, whole_numbers: bool) -> pd.DataFrame:
    """A line of ``totals`` for each group, under a key whose type is the same in every partition."""
    frame = pd.DataFrame(totals, columns=[f"total{j}" for j in range(totals.shape[1])])
    if whole_numbers:
        return frame.assign(group=np.asarray(names).astype(np.int64))
    return frame.assign(group=pd.array([str(as_label(name)) for name in names], dtype="string[pyarrow]"))


def group_products(tasks: Sequence[Task], width: int, whole_numbers: bool) -> tuple[int, FloatArray]:
    """The number of groups, and the sum of u u', where u adds up a group's lines in every ``group_frame``.

    The lines are shuffled by group, so that no one machine needs to hold every group.
    """
    lines = from_tasks(tasks, group_frame([], np.empty((0, width)), whole_numbers))
    shuffled = lines.shuffle(on="group", ignore_index=True)
    products = add_up([defer(_products, part) for part in shuffled.to_delayed()])
    return round(products[-1, -1]), products[:-1, :-1]


def _products(lines: pd.DataFrame) -> FloatArray:
    # The column of ones counts the groups.
    totals = lines.groupby("group", sort=False).sum().assign(one=1.0).to_numpy(dtype=np.float64)
    return np.asarray(totals.T @ totals)


def _sum(*terms: Any) -> Any:
    return reduce(operator.add, terms)


def _names_files(data: Data) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else data
    return isinstance(first, str | os.PathLike)


@dataclass(frozen=True)
class Contents:
    """What the first pass finds in a partition's usable rows."""

    n_rows: int
    nobs: float
    labels: dict[Label, str]  # Each distinct label, and the name of its first row.
    limits: FloatArray
    n_small: int  # Cells below the given floor, or else too small to have a logarithm.
    has_whole_weights: bool
    sums_to_one: bool


@dataclass(frozen=True)
class Reader:
    """Which column holds what. It is sent to the workers, so it holds no rows."""

    label: Any
    columns: list[Any]
    freq_weights: Any
    groups: Any
    schema: Schema
    scale: str
    missing: str
    covariates: Sequence[Any] = ()

    @property
    def used(self) -> list[Any]:
        names = [self.label, *self.columns, self.freq_weights, self.groups, *self.covariates]
        return [name for name in dict.fromkeys(names) if name is not None]

    def try_to_inspect(self, floor: float | None, part: pd.DataFrame) -> tuple[int, Contents | None]:
        """The length and contents. A fault is not yet raised, since no partition knows where it starts."""
        try:
            return len(part), self.inspect(floor, 0, part)
        except InputError:
            return len(part), None

    def inspect(self, floor: float | None, first_row: int, part: pd.DataFrame) -> Contents:
        (scores, vectors, _, name_row), names = self._read(part, first_row)
        values, weights = scores.values, vectors.get("freq_weights")
        # Each class has at most a few spellings, so any labels past these cannot be the first stranger.
        firsts = pd.Series(vectors["labels"]).drop_duplicates().iloc[: 4 * values.shape[1]]
        counter = LogTransform(floor=floor or float(np.finfo(np.float64).tiny))
        return Contents(
            n_rows=len(values),
            nobs=float(len(values) if weights is None else weights.sum()),
            labels={as_label(names[int(code)]): name_row(row) for row, code in firsts.items()},
            limits=lower_limits(values),
            n_small=0 if self.scale == "logit" else counter.count_floored(values),
            has_whole_weights=weights is None or are_whole(weights),
            sums_to_one=self.scale == "logit"
            and bool(values.min(initial=0.0) >= 0 and np.allclose(values.sum(axis=1), 1, atol=0.01)),
        )

    def sample(self, positions: Mapping[Label, int], n_rows: int, part: pd.DataFrame) -> tuple[Sample, Data]:
        """The usable rows, without their groups, and the group of each."""
        try:
            (scores, vectors, kept, _), names = self._read(part, 0)
        except InputError as error:
            raise InputError(CHANGED) from error
        lookup = np.array([positions.get(as_label(name), -1) for name in names], dtype=np.intp)
        labels = lookup[vectors["labels"].astype(np.intp, copy=False)]
        if len(labels) != n_rows or labels.min(initial=0) < 0:
            raise InputError(CHANGED)
        return Sample(scores, SamplingDesign(labels, vectors.get("freq_weights")), kept), vectors.get(
            "groups"
        )

    def _read(
        self, part: pd.DataFrame, first_row: int
    ) -> tuple[tuple[Scores, dict[str, Data], BoolArray | None, RowNamer], Data]:
        """Checked rows whose labels are codes, and the label behind each code."""
        codes, names = pd.factorize(part[self.label])
        given = {
            "labels": codes if codes.min(initial=0) >= 0 else np.where(codes < 0, np.nan, codes),
            "freq_weights": None if self.freq_weights is None else part[self.freq_weights],
            "groups": None if self.groups is None else part[self.groups],
        }
        scores = unchecked_scores(part[self.columns], self.schema, self.scale, first_row)
        scores = scores.with_covariates(part, [str(name) for name in self.covariates])
        return read_rows(given, scores, self.scale, self.missing), names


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
    names = find_columns(frame, columns, "columns")
    if not isinstance(classes, Schema):
        classes = make_schema([as_label(name) for name in names], classes, len(names))
    unchecked_scores(pd.DataFrame(columns=names), classes, scale)
    freq_weights, groups = (
        None if name is None else find_name(frame, name, argument)
        for name, argument in ((freq_weights, "freq_weights"), (groups, "groups"))
    )
    return Reader(find_name(frame, label, "label"), names, freq_weights, groups, classes, scale, missing)


class Partitions:
    """Making one reads every row, and raises the error that the same rows would raise in memory."""

    def __init__(self, frame: Data, reader: Reader, floor: float | None = None) -> None:
        self.reader, self._floor = reader, floor
        self.has_numbered_groups = reader.groups is not None and frame.dtypes[reader.groups].kind in "iu"
        self._parts = frame[reader.used].to_delayed()
        found = gather([defer(partial(reader.try_to_inspect, floor), part) for part in self._parts])
        self.lengths: list[int] = [length for length, _ in found]
        self.contents: list[Contents] = [held or self._placed(k) for k, (_, held) in enumerate(found)]
        self.n_rows = sum(held.n_rows for held in self.contents)
        if self.n_rows == 0:
            raise InputError(NO_ROWS)
        self._positions = self._match_labels()

    def tasks(self, function: Callable[[Sample], Any]) -> list[Task]:
        """``function`` of each partition that has usable rows."""
        return self._tasks(partial(_without_groups, function))

    def grouped_tasks(self, function: Callable[[Sample], Data]) -> list[Task]:
        """A ``group_frame`` for each partition, from a function that gives a line for each of its groups."""
        return self._tasks(partial(_by_group, function, self.has_numbered_groups))

    def totals(self, calibrator: Calibrator | None, bins: int = 15) -> ScoreTotals:
        totals: ScoreTotals = add_up(self.tasks(partial(_totals, self.reader.scale, calibrator, bins)))
        return totals

    def _tasks(self, function: Callable[[Sample, Data], Any]) -> list[Task]:
        return [
            defer(partial(_visit, function, self.reader, self._positions, held.n_rows), part)
            for part, held in zip(self._parts, self.contents, strict=True)
            if held.n_rows
        ]

    def _placed(self, k: int) -> Contents:
        """Partition k inspected again, with its rows numbered as in the whole data."""
        task = defer(partial(self.reader.inspect, self._floor, sum(self.lengths[:k])), self._parts[k])
        held: Contents = task.compute()
        return held

    def _match_labels(self) -> dict[Label, int]:
        """Whether integers are positions depends on every label, so no partition can settle it alone."""
        distinct = list(dict.fromkeys(label for held in self.contents for label in held.labels))
        positions = {}
        for label, column in zip(distinct, match_labels(distinct, self.reader.schema), strict=True):
            if column is None:
                k = next(k for k, held in enumerate(self.contents) if label in held.labels)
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
    return group_frame(
        names, function(replace(sample, design=replace(sample.design, groups=codes))), whole_numbers
    )


def _totals(scale: str, calibrator: Calibrator | None, bins: int, sample: Sample) -> ScoreTotals:
    return score_totals(as_forecast(sample, scale, calibrator), bins)
