"""Predictions and scores for data larger than memory."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd

from geostat._types import Data, Missing
from geostat.calibrators.base import as_calibrator
from geostat.deployable import Deployable
from geostat.exceptions import InputError
from geostat.inputs.columns import as_label
from geostat.inputs.options import check_count
from geostat.inputs.scores import read_scores
from geostat.integrations.dask.partitions import (
    Partitions,
    find_columns,
    find_covariates,
    make_reader,
    named_in_text,
    open_frame,
)
from geostat.rules.base import as_deployable, parts_of


def predict(
    calibrator: Any, data: Data, columns: Any = None, *, decisions: bool = False
) -> dd.DataFrame | dd.Series:
    """Calibrated probabilities as a lazy Dask frame, with the index and partitions of ``data``.

    Parameters
    ----------
    calibrator
        Fitted results, any calibrator, however it was fitted, or a rule.
    data
        A Dask frame, or the path of Parquet files.
    columns
        The columns of scores. By default they are found by name, as any covariates are.
    decisions
        With a rule, add the columns ``decision``, which is missing for a deferred case, and ``deferred``.

    Returns
    -------
    Dask DataFrame or Series
        A column for each class, named in text as Parquet requires; or a Series, for one column of scores.

    Examples
    --------
    >>> from geostat.calibrators import GeometricCalibrator
    >>> halve = GeometricCalibrator(A=[[0.5]], b=[0.0], classes=["no", "yes"])
    >>> frame = dd.from_pandas(pd.DataFrame({"no": [0.1], "yes": [0.9]}), npartitions=1)
    >>> predict(halve, frame).compute().round(2).to_dict("list")
    {'no': [0.25], 'yes': [0.75]}
    """
    fitted, frame = as_deployable(calibrator), open_frame(data)
    if decisions and parts_of(fitted)[0] is None:
        raise InputError("decisions=True needs a rule, such as a neutral zone, in place of the calibrator.")
    covariates = find_covariates(frame, fitted._needs)
    if columns is None:
        names = [name for name in frame.columns if name not in covariates]
    else:
        names = find_columns(frame, columns, "columns")
    order = fitted._schema.locate([as_label(name) for name in names])
    if order is not None:
        names = [names[place] for place in order]
    frame = frame[list(dict.fromkeys([*names, *covariates]))]
    apply = partial(_apply, fitted, names, decisions)
    meta = named_in_text(apply(frame._meta))
    predicted: dd.DataFrame | dd.Series = frame.map_partitions(_predict_partition, apply, meta=meta)
    return predicted


def _apply(fitted: Deployable, names: list[Any], decisions: bool, part: pd.DataFrame) -> Data:
    scores = read_scores(
        part[names], classes=fitted._schema, scale=fitted.scale, covariates=part, needs=fitted._needs
    )
    calibrated = fitted._calibrated(scores)
    table = scores.wrap(calibrated.values)
    if not decisions:
        return table
    table = pd.DataFrame(table)
    for name, column in fitted._decision_outputs(calibrated).items():
        if name in table.columns:
            raise InputError(f"A class is called {name!r}. Use map_partitions(rule.decide).")
        if isinstance(column, pd.Categorical):
            # One type for every partition, even one that is all deferred.
            column = pd.array(list(column.categories)).take(column.codes, allow_fill=True)
        table[name] = column
    return table


def score(
    data: Data,
    label: Any,
    columns: Any,
    *,
    calibrator: Any = None,
    bins: int = 15,
    classes: Iterable[Any] | None = None,
    freq_weights: Any = None,
    missing: Missing = "raise",
) -> pd.Series:
    """Accuracy, log loss, Brier score and ECE, of the probabilities as given or as calibrated.

    Parameters
    ----------
    data
        A Dask frame, or the path of Parquet files.
    label, columns
        The names of the column of labels, and of the columns of scores.
    calibrator
        Fitted results or a calibrator, to apply first.
    bins
        The number of equal-width, right-closed bins of the ECE.
    classes, freq_weights, missing
        As for ``DaskCalibrationModel``.

    Returns
    -------
    Series
        ``accuracy``, ``log_loss``, ``brier_score`` and ``ece``, without intervals. The ECE is top-label, or
        with two classes that of the event's probability.

    Examples
    --------
    >>> frame = dd.from_pandas(pd.DataFrame({"y": [1, 0], "risk": [0.9, 0.6]}), npartitions=2)
    >>> float(score(frame, "y", "risk")["accuracy"])
    0.5
    """
    check_count("bins", bins, most=1_000_000)
    fitted, frame = as_calibrator(calibrator), open_frame(data, label, freq_weights)
    if fitted is not None and classes is not None and tuple(map(as_label, classes)) != fitted.classes:
        raise InputError("classes= differs from the calibrator's own classes. Leave it out.")
    schema, scale = (classes, "probability") if fitted is None else (fitted._schema, fitted.scale)
    reader = make_reader(frame, label, columns, schema, scale, freq_weights, None, missing)
    if fitted is not None:
        reader = replace(reader, covariates=find_covariates(frame, fitted._needs))
    totals = Partitions(frame, reader).totals(fitted, bins)
    return pd.Series({name: getattr(totals, name) for name in ("accuracy", "log_loss", "brier_score", "ece")})


def _predict_partition(part: pd.DataFrame, predict: Any, partition_info: Any = None) -> Data:
    try:
        return named_in_text(predict(part))
    except InputError as error:
        # The rows before this partition cannot be counted without reading them.
        raise InputError(f"In partition {partition_info['number']}, counting from 0: {error}") from None
