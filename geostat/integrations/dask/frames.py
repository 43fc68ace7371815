"""Dask frames, and the two ways to add up what their partitions give."""

import operator
import os
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import dask
import dask.dataframe
import numpy as np
import pandas as pd

from geostat._types import Data, FloatArray
from geostat.exceptions import InputError
from geostat.inputs.columns import as_label, list_names

# Dask annotates too little of its interface for strict checking.
_dask: Any = dask
_FAN_IN = 8

Task = Any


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
