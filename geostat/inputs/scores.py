"""Read a classifier's outputs from a list, an array, or a tensor, or a pandas, polars or Arrow table."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, Label
from geostat.exceptions import InputError, warn
from geostat.inputs.columns import Schema, as_label, make_schema
from geostat.inputs.containers import as_array, column_names, table_column
from geostat.inputs.probabilities import RowNamer, needs_no_check, on_scale


@dataclass(frozen=True)
class Scores:
    """One row for each case and one column for each class, with what is needed to answer in kind."""

    values: FloatArray
    schema: Schema
    index: Any  # The pandas index, if pandas came in.
    is_vector: bool  # Only the second of two classes was given.
    first_row: int | None = None  # Where these rows start, if they are part of a larger table.

    def name_row(self, row: int) -> str:
        number = row + (self.first_row or 0)
        if self.index is None or (label := as_label(self.index[row])) == number:
            return f"Row {number}"
        return f"Row {number} (index {label!r})"

    def checked(self, scale: str, name_row: RowNamer | None = None) -> "Scores":
        return replace(self, values=on_scale(self.values, scale, name_row or self.name_row))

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
    data: Data, *, classes: Iterable[Any] | Schema | None = None, scale: str = "probability"
) -> Scores:
    """Checked scores. ``classes`` names the columns, or is a fitted schema for them to match."""
    if isinstance(classes, Schema) and (row := _one_row(data, len(classes.classes))) is not None:
        scores = Scores(row, classes, None, False)
        return scores if needs_no_check(row.tolist()[0], scale) else scores.checked(scale)
    scores = unchecked_scores(data, classes, scale).checked(scale)
    if scores.is_vector and len(scores.values) == 2 and isinstance(classes, Schema) and scale != "logit":
        _warn_of_one_row(scores, data)
    return scores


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
        return (
            np.asarray(data, dtype=np.float64)
            if data.shape == (1, width) and data.dtype.kind == "f"
            else None
        )
    is_row = type(data) is list and len(data) == 1 and type(data[0]) is list and len(data[0]) == width
    return np.array(data) if is_row and set(map(type, data[0])) == {float} else None


def unchecked_scores(
    data: Data, classes: Iterable[Any] | Schema | None, scale: str, first_row: int | None = None
) -> Scores:
    index, names = data.index if isinstance(data, pd.DataFrame | pd.Series) else None, column_names(data)
    if names is None:
        name = getattr(data, "name", None)
        data = _as_floats(data, None, first_row or 0)
        if data.ndim not in (1, 2):
            raise InputError(
                f"The probabilities have {data.ndim} dimensions. Pass a table with a row for each case "
                "and a column for each class."
            )
        width = 1 if data.ndim == 1 else data.shape[1]
        own: list[Label] | None = [name] if isinstance(name, str) and name and width == 1 else None
    else:
        own, width = [as_label(name) for name in names], len(names)
    if width == 0:
        raise InputError("The probabilities have no columns. Pass one for each class.")
    schema = classes if isinstance(classes, Schema) else make_schema(own, classes, width)
    if names is not None:
        data = _table_values(data, own or [], schema, first_row or 0)
    is_vector = data.ndim == 1 or data.shape[1] == 1
    if is_vector:
        if names is None and len(schema.classes) == 2:
            _check_series(own[0] if own else None, index, schema)
        data = _both_classes(data.reshape(-1), scale)
    if data.shape[1] != len(schema.classes):
        raise InputError(
            f"Expected a column for each of {len(schema.classes)} classes, but got "
            f"{1 if is_vector else data.shape[1]}. To pass one case, wrap it in a list: [row]."
        )
    return Scores(data, schema, index, is_vector, first_row)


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
        is_numeric = all(column.dtype.kind in "fiub" for column in columns)
        chosen = np.column_stack(columns if is_numeric else [column.astype(object) for column in columns])
    return _as_floats(chosen, [names[place] for place in places], first_row)


def _both_classes(second: FloatArray, scale: str) -> FloatArray:
    if scale == "unnormalized":
        raise InputError(
            'One column has no sum to be divided by. Give a column for each class; or pass scale="percent" '
            'for percentages, or scale="logit" for log-odds.'
        )
    first = np.zeros_like(second) if scale == "logit" else (100 if scale == "percent" else 1) - second
    return np.column_stack([first, second])


def _check_series(name: object, index: Data, schema: Schema) -> None:
    """A vector is the second class of many cases, so refuse one whose names say otherwise."""
    if isinstance(name, str):
        schema.check_single_column(name)
    wanted = schema.classes if schema.single_column is not None else schema.columns or schema.classes
    if index is not None and len(index) == 2 and isinstance(wanted[0], str) and set(index) == set(wanted):
        raise InputError("This Series is one case, indexed by class. Pass it as a table: row.to_frame().T.")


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
    first = data[0] if len(data) else None
    first = first[0] if isinstance(first, list | tuple) and first else first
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
