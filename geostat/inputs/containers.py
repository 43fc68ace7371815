"""Arrow, polars and torch objects as NumPy's and pandas' own, with the values that a plain list would have.

They are known by their methods, so that none of those libraries is imported.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from geostat._types import Data, IntArray
from geostat.exceptions import InputError


def column_names(table: Data) -> list[Any] | None:
    """None for what is not a table. A table that is not in memory is refused."""
    if isinstance(table, pd.DataFrame):
        return list(table.columns)
    if isinstance(table, Mapping):
        raise InputError("A dict is not a table. Pass pd.DataFrame(your_dict), or a list with each row.")
    if hasattr(type(table), "column_names") and hasattr(type(table), "to_pandas"):
        return list(table.column_names)
    if not hasattr(type(table), "columns"):
        return None
    if not hasattr(type(table), "to_numpy"):
        raise InputError(
            "The table is not a pandas, polars or Arrow data frame in memory. Call .collect(), .compute() "
            "or .to_pandas() on it, or, for data larger than memory, use geostat.integrations.dask."
        )
    return list(table.columns)


def pandas_index(data: Data) -> pd.Index | None:
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else None


def as_pandas_table(table: Data) -> pd.DataFrame:
    names = column_names(table)
    if names is None:
        raise InputError(
            f"Expected a data frame or the path of a file, not a {type(table).__name__}. Put the labels "
            "and the probabilities in one table, and name their columns."
        )
    if isinstance(table, pd.DataFrame):
        return table
    series = {}
    for place in range(len(names)):
        column = table_column(table, place)
        if column.ndim > 1:
            column = _objects(list(column))
        series[place] = pd.Series(column, dtype=column.dtype)
    return pd.DataFrame(series).set_axis(names, axis=1)


def table_column(table: Data, place: int) -> np.ndarray:
    """A column of an Arrow or polars table."""
    return as_array(table.column(place) if hasattr(table, "column_names") else table[:, place])


def as_array(data: Data) -> np.ndarray:
    """A column or a tensor. Whole numbers beside a missing value stay whole, and the missing one is None."""
    if hasattr(type(data), "detach"):
        return _tensor(data)
    if hasattr(type(data), "to_pylist"):
        if data.null_count or not str(data.type).startswith(("int", "uint", "float", "double", "bool")):
            return _objects(data.to_pylist())
        return np.asarray(data)
    if isinstance(data, list | tuple):
        return _unboxed(_objects(data))
    if isinstance(data, pd.Categorical):
        data = pd.Series(data)
    if not hasattr(type(data), "to_numpy"):
        return _unboxed(np.asarray(data))
    array = np.asarray(data.to_numpy())
    if array.dtype.kind == "f" and "float" not in str(getattr(data, "dtype", "float")).lower():
        array = _objects(list(data))
    return _unboxed(array)


def alignment(own: pd.Index, target: pd.Index, name: str, *, may_reorder: bool = True) -> IntArray:
    """Where each row of ``target`` stands in ``own``."""
    if may_reorder and own.is_unique and target.is_unique:
        order = own.get_indexer(target)
        if (order >= 0).all():
            return np.asarray(order)
    raise InputError(
        f"The index of the {name} does not match that of the other inputs, so rows cannot be paired. "
        "Give them one index, or pass .to_numpy() to pair by position."
    )


def _unboxed(array: np.ndarray) -> np.ndarray:
    """Tensors and Arrow scalars among objects are equal to nothing but themselves, so take their values."""
    if array.dtype != object or array.ndim != 1:
        return array
    kinds = [kind for kind in set(map(type, array)) if not issubclass(kind, np.generic)]
    if any(hasattr(kind, "as_py") or hasattr(kind, "tolist") for kind in kinds):
        return _objects([_value(item) for item in array])
    return array


def _value(item: Any) -> Any:
    if hasattr(item, "detach"):
        return _tensor(item).tolist()
    if hasattr(item, "as_py"):
        return item.as_py()
    return item.tolist() if hasattr(item, "tolist") else item


def _tensor(tensor: Any) -> np.ndarray:
    try:
        plain = tensor.detach().cpu()
        # NumPy has no bfloat16.
        return np.asarray((plain.double() if plain.is_floating_point() else plain).numpy())
    except (TypeError, RuntimeError) as error:
        raise InputError(f"The tensor cannot be read ({error}). Pass a dense one that holds data.") from None


def _objects(items: Any) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items))
