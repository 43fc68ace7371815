"""Read a classifier's outputs from a list, an array, or a pandas or polars table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray, Label
from geostat.exceptions import InputError
from geostat.inputs.columns import Schema, as_label, make_schema
from geostat.inputs.probabilities import RowNamer, as_logits, as_probabilities, needs_no_check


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
        check = as_logits if scale == "logit" else as_probabilities
        return replace(self, values=check(self.values, name_row or self.name_row))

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
    return unchecked_scores(data, classes, scale).checked(scale)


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
    if hasattr(type(data), "columns") and not hasattr(type(data), "to_numpy"):
        raise InputError(
            "The probabilities are not a pandas or polars data frame in memory. Call .collect(), .compute() "
            "or .to_pandas() on them, or, for data larger than memory, use geostat.integrations.dask."
        )
    series_name = None if hasattr(data, "columns") else getattr(data, "name", None)
    index = data.index if isinstance(data, pd.DataFrame | pd.Series) else None
    names = [as_label(name) for name in data.columns] if hasattr(data, "columns") else None
    if names is None:
        data = _as_floats(data, None, first_row or 0)
        if data.ndim not in (1, 2):
            raise InputError(
                f"The probabilities have {data.ndim} dimensions. Pass a table with a row for each case "
                "and a column for each class."
            )
    width = 1 if len(data.shape) == 1 else data.shape[1]
    if width == 0:
        raise InputError("The probabilities have no columns. Pass one for each class.")
    schema = classes if isinstance(classes, Schema) else make_schema(names, classes, width)
    if names is not None:
        order = schema.locate(names)
        if order is not None:
            data = data.iloc[:, order] if index is not None else data[:, order]
            names = [names[place] for place in order]
        data = _as_floats(data, names, first_row or 0)
    is_vector = data.ndim == 1 or data.shape[1] == 1
    if is_vector:
        if names is None and len(schema.classes) == 2:
            _check_series(series_name, index, schema)
        second = data.reshape(-1)
        data = np.column_stack([np.zeros_like(second) if scale == "logit" else 1 - second, second])
    if data.shape[1] != len(schema.classes):
        raise InputError(
            f"Expected a column for each of {len(schema.classes)} classes, but got "
            f"{1 if is_vector else data.shape[1]}. To pass one case, wrap it in a list: [row]."
        )
    return Scores(data, schema, index, is_vector, first_row)


def _check_series(name: object, index: Data, schema: Schema) -> None:
    """A vector is the second class of many cases, so refuse one whose names say otherwise."""
    if isinstance(name, str):
        schema.check_single_column(name)
    wanted = schema.columns or schema.classes
    if index is not None and len(index) == 2 and isinstance(wanted[0], str) and set(index) == set(wanted):
        raise InputError("This Series is one case, indexed by class. Pass it as a table: row.to_frame().T.")


def _as_floats(data: Data, names: Sequence[Label] | None, first_row: int = 0) -> FloatArray:
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    if isinstance(data, np.ndarray) and data.dtype.kind == "c":
        raise InputError("The probabilities are complex numbers. Pass real ones.")
    try:
        if isinstance(data, pd.DataFrame | pd.Series):
            return np.asarray(data.to_numpy(dtype=np.float64, na_value=np.nan))
        return np.asarray(data.to_numpy() if hasattr(data, "to_numpy") else data, dtype=np.float64)
    except (TypeError, ValueError):
        return _cell_by_cell(data, names, first_row)


def _cell_by_cell(data: Data, names: Sequence[Label] | None, first_row: int) -> FloatArray:
    """The slow path, which turns missing values into NaN and finds the cell that is not a number."""
    cells = np.asarray(data.to_numpy() if hasattr(data, "to_numpy") else data, dtype=object)
    values = np.empty(cells.shape)
    for place, cell in np.ndenumerate(cells):
        if not place or np.ndim(cell):
            raise InputError(
                "The probabilities are not a rectangular table. Pass a list, array or data frame with "
                "one value for each class in every row."
            )
        try:
            values[place] = np.nan if pd.isna(cell) else float(cell)
        except (TypeError, ValueError):
            column = "" if len(place) == 1 else f", column {names[place[1]] if names else place[1]!r}"
            raise InputError(
                f"Row {first_row + place[0]}{column} holds {cell!r}, which is not a number. "
                "Pass only the columns of probabilities."
            ) from None
    return values
