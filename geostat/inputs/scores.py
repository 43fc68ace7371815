"""Read a classifier's outputs from any container, and check that they are probabilities or logits."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, get_args

import numpy as np
import pandas as pd

from geostat._types import BoolArray, Data, FloatArray, IntArray, Label, Scale
from geostat.exceptions import InputError, warn
from geostat.inputs.columns import Schema, as_label, make_schema
from geostat.inputs.containers import alignment, as_array, column_names, pandas_index, table_column
from geostat.inputs.covariates import Covariates, read_covariates
from geostat.inputs.precision import as_written, complement

RowNamer = Callable[[int], str]

SCALES: tuple[str, ...] = get_args(Scale)
LOGIT_REMEDY = (
    'If a class column is missing, add it. If these are logits, pass scale="logit" to the model, or apply a '
    'softmax first. For percentages, divide by 100 or pass scale="percent"; and to divide each row by its '
    'sum, as for a language model\'s options, scale="unnormalized".'
)

# Squares and sums of larger logits would swamp the other rows in double precision.
LARGEST_LOGIT = 1e8
# Sums this close to 1 are left alone: dividing would move values across bin edges and break ties.
_EXACT = 1e-12
# Covers float16, bfloat16 and values such as 1.00001.
SUM_SLACK = 0.01 + 1e-6
NEGATIVE_SLACK = 1e-4


@dataclass(frozen=True)
class Scores:
    """One row for each case and one column for each class, with what is needed to answer in kind."""

    values: FloatArray
    schema: Schema
    index: Any  # The pandas index, if pandas came in.
    is_vector: bool  # Only the second of two classes was given.
    first_row: int | None = None  # Where these rows start, if they are part of a larger table.
    covariates: Covariates = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release's pickles have no covariates.
        vars(self).update({"covariates": {}} | state)

    def take(self, rows: IntArray | BoolArray | slice) -> "Scores":
        """Some rows, with their index and covariates. A slice keeps its rows' numbers, for messages."""
        first_row = self.first_row
        if isinstance(rows, slice):
            first_row = (first_row or 0) + (rows.start or 0)
        index = None if self.index is None else self.index[rows]
        covariates = {name: column[rows] for name, column in self.covariates.items()}
        return Scores(self.values[rows], self.schema, index, self.is_vector, first_row, covariates)

    def with_covariates(
        self, frame: Data, needs: Sequence[str] | None = None, factors: Collection[str] = ()
    ) -> "Scores":
        """With the columns of ``read_covariates``. Two pandas objects are aligned by their index."""
        covariates = read_covariates(frame, needs, factors)
        if not covariates:
            return self
        if len(frame) != len(self.values):
            raise InputError(
                f"There are {len(frame):,} rows of covariates for {len(self.values):,} rows of "
                "probabilities. Pass one for each row."
            )
        index = pandas_index(frame)
        if index is not None and self.index is not None and not index.equals(self.index):
            order = alignment(index, self.index, "covariates")
            covariates = {name: column[order] for name, column in covariates.items()}
        return replace(self, covariates=covariates)

    def name_row(self, row: int) -> str:
        number = row + (self.first_row or 0)
        if self.index is None or (label := as_label(self.index[row])) == number:
            return f"Row {number}"
        return f"Row {number} (index {label!r})"

    def checked(self, scale: str, name_row: RowNamer | None = None) -> "Scores":
        """With checked logits, or on any other scale, probabilities."""
        return replace(self, values=_CHECKS[scale](self.values, name_row or self.name_row))

    def wrap_rows(self, values: Data, name: object) -> Data:
        """One value for each row, as a Series if pandas came in."""
        return values if self.index is None else pd.Series(values, index=self.index, name=name)

    def wrap(self, values: FloatArray) -> Data:
        """One value for each row and class, in the shape and kind that came in."""
        if self.is_vector:
            return self.wrap_rows(values[:, 1], self.schema.classes[1])
        if self.index is None:
            return values
        return pd.DataFrame(values, index=self.index, columns=list(self.schema.classes))


def read_scores(
    data: Data,
    *,
    classes: Iterable[Any] | Schema | None = None,
    scale: str = "probability",
    covariates: Data = None,
    needs: Sequence[str] | None = None,
    factors: Collection[str] = (),
) -> Scores:
    """Checked scores. ``classes`` names the columns, or is a fitted schema for them to match."""
    if isinstance(classes, Schema) and (row := _one_row(data, len(classes.classes))) is not None:
        scores = Scores(as_written(row), classes, None, False)
        if not needs_no_check(scores.values.tolist()[0], scale):
            scores = scores.checked(scale)
    else:
        scores = unchecked_scores(data, classes, scale).checked(scale)
        if scores.is_vector and len(scores.values) == 2 and isinstance(classes, Schema) and scale != "logit":
            _warn_of_one_row(scores, data)
    if covariates is None and not needs:
        return scores
    return scores.with_covariates(covariates, needs, factors)


def _warn_of_one_row(scores: Scores, data: Data) -> None:
    first, second = scores.values[:, 1]
    is_single = scores.schema.from_vector or scores.schema.single_column is not None
    if not is_single and abs(first + second - 1) < 1e-6 and column_names(data) is None:
        warn(
            f"[{first:.4g}, {second:.4g}] was read as two cases, each with its probability of "
            f"{scores.schema.classes[1]!r}, but it sums to 1. If it is one case, wrap it in a list: [row]."
        )


def _one_row(data: Data, width: int) -> FloatArray | None:
    """A single case as a plain list or array. A server sends these, and should not wait for the rest."""
    if type(data) is np.ndarray:
        is_row = data.shape == (1, width) and data.dtype.kind == "f"
        return np.asarray(data, dtype=np.float64) if is_row else None
    is_row = type(data) is list and len(data) == 1 and type(data[0]) is list and len(data[0]) == width
    return np.array(data) if is_row and set(map(type, data[0])) == {float} else None


def unchecked_scores(
    data: Data, classes: Iterable[Any] | Schema | None, scale: str, first_row: int | None = None
) -> Scores:
    index, names = pandas_index(data), column_names(data)
    if names is None:
        values, schema = _read_array(data, classes, first_row or 0)
    else:
        own = [as_label(name) for name in names]
        schema = _schema_for(own, classes, len(own))
        values = _table_values(data, own, schema, first_row or 0)
    width = values.shape[1]
    if max(width, 2) != len(schema.classes):
        raise InputError(
            f"Expected a column for each of {len(schema.classes)} classes, but got {width}. To pass one "
            "case, wrap it in a list: [row]."
        )
    values = as_written(values)
    if width == 1:
        values = _both_classes(values[:, 0], scale)
    return Scores(values, schema, index, width == 1, first_row)


def _schema_for(names: list[Label] | None, classes: Iterable[Any] | Schema | None, width: int) -> Schema:
    if width == 0:
        raise InputError("The probabilities have no columns. Pass one for each class.")
    return classes if isinstance(classes, Schema) else make_schema(names, classes, width)


def _read_array(
    data: Data, classes: Iterable[Any] | Schema | None, first_row: int
) -> tuple[FloatArray, Schema]:
    """Anything but a table. A vector is the second class of many cases, unless its names say otherwise."""
    values, name, index = _as_floats(data, None, first_row), getattr(data, "name", None), pandas_index(data)
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2:
        raise InputError(
            f"The probabilities have {values.ndim} dimensions. Pass a table with a row for each case and a "
            "column for each class."
        )
    names: list[Label] = []
    if isinstance(name, str) and name and values.shape[1] == 1:
        names = [name]
    schema = _schema_for(names or None, classes, values.shape[1])
    if len(schema.classes) == 2:
        if names:
            schema.check_single_column(names[0])
        wanted = schema.column_names
        if index is not None and len(index) == 2 and isinstance(wanted[0], str) and set(index) == set(wanted):
            raise InputError("This Series is one case, indexed by class. Pass a table: row.to_frame().T.")
    return values, schema


def _table_values(table: Data, names: list[Label], schema: Schema, first_row: int) -> FloatArray:
    order = schema.locate(names)
    if order == [1] and len(names) == 2 and schema.single_column is not None:
        # A map that was fitted on the second column alone still takes the pair, and answers with a pair.
        with suppress(InputError):
            pair = _columns(table, names, None, first_row)
            if len(pair) and np.allclose(pair.sum(axis=1), 1, rtol=0, atol=0.0101):
                return pair
    return _columns(table, names, order, first_row)


def _columns(table: Data, names: list[Label], order: list[int] | None, first_row: int) -> FloatArray:
    places = range(len(names)) if order is None else order
    if isinstance(table, pd.DataFrame):
        chosen = table if order is None else table.iloc[:, order]
    else:
        columns = [table_column(table, place) for place in places]
        if not all(column.dtype.kind in "fiub" for column in columns):
            columns = [column.astype(object) for column in columns]
        chosen = np.column_stack(columns)
    return _as_floats(chosen, [names[place] for place in places], first_row)


def _both_classes(second: FloatArray, scale: str) -> FloatArray:
    if scale == "unnormalized":
        raise InputError(
            'One column has no sum to be divided by. Give a column for each class; or pass scale="percent" '
            'for percentages, or scale="logit" for log-odds.'
        )
    if scale == "logit":
        return np.column_stack([np.zeros_like(second), second])
    total = 100 if scale == "percent" else 1
    return np.column_stack([complement(second, total), second])


def _as_floats(data: Data, names: Sequence[Label] | None, first_row: int = 0) -> FloatArray:
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    if not isinstance(data, np.ndarray | pd.DataFrame | pd.Series | list | tuple):
        data = as_array(data)
    if isinstance(data, np.ndarray) and data.dtype.kind == "c":
        raise InputError("The probabilities are complex numbers. Pass real ones.")
    try:
        if isinstance(data, pd.DataFrame | pd.Series):
            return np.asarray(data.to_numpy(dtype=np.float64, na_value=np.nan))
        return np.asarray(_plain_rows(data), dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return _cell_by_cell(data, names, first_row)


def _plain_rows(data: Data) -> Data:
    """A list of tensors, or a column of lists, as nested lists."""
    if isinstance(data, np.ndarray):
        return data.tolist() if data.dtype == object and data.ndim == 1 else data
    first = data
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if hasattr(first, "detach") or hasattr(first, "as_py"):
        return [as_array(row).tolist() if isinstance(row, list | tuple) else row for row in as_array(data)]
    return data


def _cell_by_cell(data: Data, names: Sequence[Label] | None, first_row: int) -> FloatArray:
    """The slow path, which turns missing values into NaN and finds the cell that is not a number."""
    if isinstance(data, pd.Series) and len(data) and np.ndim(data.iloc[0]) == 1:
        return _as_floats(data.tolist(), names, first_row)
    try:
        cells = np.asarray(data.to_numpy() if hasattr(data, "to_numpy") else data, dtype=object)
    except (TypeError, ValueError, RuntimeError):
        cells = np.array(None)
    values = np.empty(cells.shape)
    for place, cell in np.ndenumerate(cells):
        if not place or np.ndim(cell):
            raise InputError(
                "The probabilities are not a rectangular table. Pass a list, array or data frame with "
                "one value for each class in every row."
            )
        try:
            values[place] = np.nan if pd.isna(cell) else float(cell)
        except (TypeError, ValueError, OverflowError):
            column = "" if len(place) == 1 else f", column {names[place[1]] if names else place[1]!r}"
            raise InputError(
                f"Row {first_row + place[0]}{column} holds {cell!r}, which is not a number. "
                "Pass only the columns of probabilities."
            ) from None
    return values


def needs_no_check(row: list[float], scale: str) -> bool:
    """Whether the checks below are sure to leave this row as it is. A NaN fails both sums."""
    if scale == "logit":
        return sum(map(abs, row)) <= LARGEST_LOGIT
    return scale == "probability" and abs(sum(row) - 1) <= _EXACT / 2 and min(row) >= 0


def as_probabilities(
    values: FloatArray, name_row: RowNamer = "Row {}".format, remedy: str = LOGIT_REMEDY
) -> FloatArray:
    """Rows that sum to 1, with rounding undone. ``values`` itself is never changed."""
    lowest = values.min(initial=0.0)
    if lowest < -NEGATIVE_SLACK:
        row = int(np.argmax((values < -NEGATIVE_SLACK).any(axis=1)))
        raise InputError(
            f"{name_row(row)} holds or implies the negative probability {values[row].min():.4g}. {remedy}"
        )
    if lowest < 0:
        values = np.maximum(values, 0.0)
    values = np.ascontiguousarray(values)
    # Adding a few long columns is several times as fast as adding along many short rows.
    totals = reduce(np.add, values.T) if values.shape[1] <= 4 else np.einsum("ij->i", values)
    if max(totals.max(initial=1.0) - 1, 1 - totals.min(initial=1.0)) <= _EXACT:
        return values
    gap = np.abs(totals - 1)
    suspects = np.flatnonzero(~(gap <= SUM_SLACK))
    bad = suspects[~_explained_by_rounding(values[suspects], gap[suspects])]
    if bad.size:
        row = int(bad[0])
        if not np.isfinite(totals[row]):
            raise InputError(f"{name_row(row)} holds a missing or infinite value. Correct or remove the row.")
        raise InputError(f"{name_row(row)} sums to {totals[row]:.2f}, not 1. {remedy}")
    return np.asarray(values / np.where(gap <= _EXACT, 1.0, totals)[:, None])


def _from_percent(values: FloatArray, name_row: RowNamer) -> FloatArray:
    remedy = 'That is after scale="percent" divided it by 100. Check that these are percentages.'
    return as_probabilities(values / 100, name_row, remedy)


def _normalized(values: FloatArray, name_row: RowNamer) -> FloatArray:
    with np.errstate(over="ignore", invalid="ignore"):
        totals = values.sum(axis=1, keepdims=True)
    bad = ~((totals[:, 0] > 0) & (totals[:, 0] < np.inf) & (values >= 0).all(axis=1))
    if bad.any():
        row = int(np.argmax(bad))
        if (values[row] < 0).any():
            raise InputError(
                f"{name_row(row)} holds the negative score {np.nanmin(values[row]):.4g}. If these are logits "
                'or log-probabilities, pass scale="logit".'
            )
        raise InputError(
            f"{name_row(row)} sums to {totals[row, 0]:g}, so it cannot be normalised. Correct or remove the "
            "row."
        )
    return np.ascontiguousarray(values / totals)


def as_logits(values: FloatArray, name_row: RowNamer) -> FloatArray:
    if not max(values.max(initial=0.0), -values.min(initial=0.0)) <= LARGEST_LOGIT:
        row = int(np.argmin((np.abs(values) <= LARGEST_LOGIT).all(axis=1)))
        raise InputError(
            f"{name_row(row)} holds a logit that is missing, infinite or beyond {LARGEST_LOGIT:g} in size. "
            "Correct or remove the row. If such values mask classes, pass the softmax as probabilities."
        )
    return np.ascontiguousarray(values)


def _explained_by_rounding(rows: FloatArray, gap: FloatArray) -> BoolArray:
    """Whether rows of two or three decimals are no further from 1 than such rounding allows."""
    explained = np.zeros(len(rows), dtype=bool)
    for step in (0.01, 0.001):
        with np.errstate(invalid="ignore", over="ignore"):
            on_grid = (np.abs(rows / step - np.rint(rows / step)) < 0.05).all(axis=1)
        explained |= on_grid & (gap <= min(rows.shape[1] * step / 2, 0.25) + 1e-3)
    return explained


_CHECKS: dict[str, Callable[[FloatArray, RowNamer], FloatArray]] = {
    "probability": as_probabilities,
    "logit": as_logits,
    "percent": _from_percent,
    "unnormalized": _normalized,
}
